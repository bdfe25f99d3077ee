//! Random programs: nested control flow around operations, memory accesses and calls.

mod control;
mod corpus;
mod memory;
pub mod writer;

pub use corpus::Corpus;

use crate::fuzz::operations::Operation;
use crate::fuzz::program::{MEMORY_BYTES, Program};
use crate::fuzz::values::{one_in, pick};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{
    AbiParam, ExtFuncData, ExternalName, Function, InstBuilder, MemFlagsData, Signature, StackSlot,
    TrapCode, Value,
};
use cranelift_codegen::isa::CallConv;
use fastrand::Rng;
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
}

pub fn program(rng: &mut Rng, menu: &Menu) -> Program {
    let mut functions = Vec::new();
    let helpers = if one_in(rng, 4) { rng.usize(1..3) } else { 0 };
    for index in 0..=helpers {
        let (name, steps) = match index == helpers {
            true => ("main".to_string(), pick(rng, &[2, 4, 8, 16, 30, 60])),
            false => (format!("helper{index}"), 4),
        };
        let function = function(rng, menu, &functions, &name, steps);
        functions.push(function);
    }
    Program { functions }
}

/// The first parameter of every function is the address of the program's memory.
fn function(rng: &mut Rng, menu: &Menu, callees: &[Function], name: &str, steps: u32) -> Function {
    let conventions = [CallConv::SystemV, CallConv::Fast, CallConv::Tail];
    let mut signature = Signature::new(pick(rng, &conventions));
    signature.params.push(AbiParam::new(I64));
    for _ in 0..pick(rng, &[2, 3, 4, 6, 12]) {
        signature.params.push(abi_param(rng, menu));
    }
    for _ in 0..rng.u32(1..4) {
        signature.returns.push(abi_param(rng, menu));
    }
    let returns: Vec<_> = signature.returns.iter().map(|p| p.value_type).collect();
    let mut writer = Writer::new(rng, name, signature);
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
    generator.finish(&returns);
    generator.out.func
}

fn abi_param(rng: &mut Rng, menu: &Menu) -> AbiParam {
    let param = AbiParam::new(pick(rng, menu.types));
    match rng.u32(..8) {
        0 if matches!(param.value_type, I8 | I16 | I32) => param.uext(),
        1 if matches!(param.value_type, I8 | I16 | I32) => param.sext(),
        _ => param,
    }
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
    fn finish(&mut self, returns: &[Type]) {
        let kept = if self.out.crowded { 16 } else { 3 };
        self.keep_latest(kept, 0);
        let results = self.out.operands(returns);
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

    fn call(&mut self) {
        let callee = &self.callees[self.out.rng.usize(..self.callees.len())];
        let signature = self.out.func.import_signature(callee.signature.clone());
        let target = self.out.func.import_function(ExtFuncData {
            name: ExternalName::testcase(callee.name.to_string().trim_start_matches('%')),
            signature,
            colocated: false,
            patchable: false,
        });
        let types: Vec<_> = (callee.signature.params[1..].iter().map(|p| p.value_type)).collect();
        let args = [&[self.memory], &self.out.operands(&types)[..]].concat();
        let call = if one_in(self.out.rng, 3) {
            let address = (self.out).safeguarded(|out| out.cursor().ins().func_addr(I64, target));
            self.out
                .cursor()
                .ins()
                .call_indirect(signature, address, &args)
        } else {
            self.out.cursor().ins().call(target, &args)
        };
        self.out.pool.extend(self.out.func.dfg.inst_results(call));
    }
}
