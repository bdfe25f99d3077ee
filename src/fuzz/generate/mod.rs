//! Random programs: nested control flow around operations, memory accesses and calls.

mod calls;
mod control;
mod corpus;
mod memory;
pub mod rare;
pub mod writer;

pub use corpus::Corpus;

use crate::fuzz::operations::Operation;
use crate::fuzz::program::{MEMORY_BYTES, Program};
use crate::fuzz::values::{one_in, pick};
use calls::Role;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{Function, InstBuilder, MemFlagsData, StackSlot, TrapCode, Value};
use fastrand::Rng;
use rare::Rare;
use writer::Writer;

const MAX_NESTING: u32 = 3;

/// What one program may be made of.
pub struct Menu<'a> {
    /// Grouped by opcode, so that one with many types is no likelier than another.
    pub operations: Vec<Vec<&'a Operation>>,
    pub types: &'a [Type],
    pub corpus: &'a Corpus,
    /// Whether an oracle can run an operation.
    pub allows: &'a dyn Fn(&Operation) -> bool,
    pub big_endian: bool,
    pub rare: Option<Rare>,
}

pub fn program(rng: &mut Rng, menu: &Menu) -> Program {
    let mut functions = Vec::new();
    let helpers = match menu.rare {
        Some(_) => rng.usize(1..5),
        None if one_in(rng, 4) => rng.usize(1..3),
        None => 0,
    };
    for index in 0..=helpers {
        let role = match menu.rare {
            _ if index == helpers => Role::Main,
            Some(rare) if rare.is_for_stock && one_in(rng, 3) => Role::Thrower,
            _ => Role::Helper,
        };
        let function = function(rng, menu, &functions, role);
        functions.push(function);
    }
    Program { functions }
}

fn function(rng: &mut Rng, menu: &Menu, callees: &[Function], role: Role) -> Function {
    let (name, steps) = match role {
        Role::Main => ("main".to_string(), pick(rng, &[2, 4, 8, 16, 30, 60])),
        Role::Helper => (format!("helper{}", callees.len()), 4),
        Role::Thrower => (format!("thrower{}", callees.len()), 8),
    };
    let signature = calls::signature(rng, menu, callees, role);
    let mut writer = Writer::new(rng, &name, signature);
    let mut generator = Generator {
        memory: writer.pool.remove(0),
        out: writer,
        menu,
        callees,
        slot: None,
    };
    if one_in(generator.out.rng, 4) {
        generator.fill_slot();
    }
    generator.statements(steps, 0);
    generator.leave();
    generator.out.func
}

struct Generator<'a> {
    out: Writer<'a>,
    menu: &'a Menu<'a>,
    callees: &'a [Function],
    memory: Value,
    slot: Option<StackSlot>,
}

impl Generator<'_> {
    fn statements(&mut self, mut steps: u32, depth: u32) {
        while steps > 0 {
            steps -= 1;
            if let Some(rare) = self.menu.rare
                && one_in(self.out.rng, 3)
            {
                match self.callees.is_empty() || self.out.rng.bool() {
                    true => self.rare_statement(rare),
                    false => self.call(),
                }
                continue;
            }
            let nested = self.out.rng.u32(..=steps.min(12));
            match self.out.rng.u32(..100) {
                choice @ 0..10 if depth < MAX_NESTING => {
                    steps -= nested;
                    match choice {
                        0..6 => self.alternatives(nested, depth + 1),
                        _ => self.tangle(nested, depth + 1),
                    }
                }
                10..20 => {
                    let ty = pick(self.out.rng, self.menu.types);
                    let value = self.load(ty);
                    self.out.pool.push(value);
                }
                20..26 => self.store_any(),
                26..29 => self.modify_in_memory(),
                29..31 => self.conditional_trap(),
                31..36 if !self.callees.is_empty() => self.call(),
                36..56 if !self.menu.corpus.is_empty() => self.splice(),
                _ => {
                    let operation = self.any_operation();
                    if (self.menu.allows)(&operation) {
                        self.out.compute(&operation);
                    }
                }
            }
        }
    }

    fn any_operation(&mut self) -> Operation {
        let group = &self.menu.operations[self.out.rng.usize(..self.menu.operations.len())];
        pick(self.out.rng, group).clone()
    }

    /// Values that are never used would be deleted, so the last ones are stored.
    fn leave(&mut self) {
        let kept = if self.out.crowded { 16 } else { 3 };
        self.keep_latest(kept, 0);
        let tail_calls = self.menu.rare.is_some_and(|rare| rare.tail_calls);
        if tail_calls && !one_in(self.out.rng, 3) && self.tail_call() {
            return;
        }
        let returns = &self.out.func.signature.returns;
        let types: Vec<_> = returns.iter().map(|p| p.value_type).collect();
        let results = self.out.operands(&types);
        self.out.cursor().ins().return_(&results);
    }

    fn keep_latest(&mut self, count: usize, scope: usize) {
        let latest = self.out.pool[scope..].iter().rev().take(count);
        for value in latest.copied().collect::<Vec<_>>() {
            let offset = 16 * self.out.rng.i32(0..MEMORY_BYTES as i32 / 16);
            let flags = MemFlagsData::new().with_notrap();
            self.out
                .cursor()
                .ins()
                .store(flags, value, self.memory, offset);
        }
    }

    fn conditional_trap(&mut self) {
        let code = TrapCode::unwrap_user(self.out.rng.u8(1..9));
        let ty = pick(self.out.rng, &[I32, I64]);
        let (a, b) = (self.out.operand(ty), self.out.operand(ty));
        match self.out.rng.u32(..6) {
            0 => {
                let sum = self.out.cursor().ins().uadd_overflow_trap(a, b, code);
                self.out.pool.push(sum);
            }
            1 => {
                let condition = self.out.condition();
                self.out.cursor().ins().trapnz(condition, code);
            }
            _ => {
                let differ = self.out.cursor().ins().icmp(IntCC::NotEqual, a, b);
                self.out.cursor().ins().trapz(differ, code);
            }
        }
    }
}
