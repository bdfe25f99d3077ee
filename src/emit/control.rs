//! Terminators, and the instructions that read a condition.

use super::assembler::{Label, conditional};
use super::encode::Arg;
use super::{Emitter, reg};
use crate::cfg::Block;
use crate::cond::Cond;
use crate::finish::Spot;
use crate::machine::switch::{self, Cases};
use crate::machine::{Address, Base, Class, Inst, Kind, Reg};
use crate::types::Type;
use cranelift_codegen::ir::{RelSourceLoc, TrapCode};
use iced_x86::Code::*;

/// The `ud2` of a conditional trap, which waits for a place where no code falls through.
#[derive(Clone, Copy)]
pub struct TrapStub {
    label: Label,
    code: TrapCode,
    location: RelSourceLoc,
}

impl Emitter<'_> {
    pub(super) fn terminator(&mut self, inst: &Inst, block: Block, spot: Spot) {
        let successors = self.layout.successors(block);
        let onward = match (&inst.kind, successors, inst.flags_in) {
            (Kind::Jump, &[target], _) => Some(target),
            (Kind::Branch, &[taken, other], Some(read)) => {
                Some(self.branch(read.cond, [taken, other], block, spot))
            }
            (Kind::JumpTable(table), ..) => self.switch(inst, &table.targets, block, spot),
            (Kind::Call(call), [handlers @ .., normal], _) => {
                self.call(inst, call, handlers);
                handlers.iter().for_each(|&to| self.edge(to.into()));
                Some(*normal)
            }
            _ => {
                self.exit(inst, block);
                None
            }
        };
        match onward {
            Some(target) if Some(target) == spot.next => return self.fall_edge(target.into()),
            Some(target) if self.layout.duplicates(spot, target) => {
                self.fall_into_new_block();
                let copied = spot.copied + self.layout.insts(target).len();
                return self.block(target, Spot { copied, ..spot });
            }
            Some(target) => {
                self.edge(target.into());
                self.asm.jump(None, target.into());
            }
            None => {}
        }
        self.end_labels();
        self.write_stubs();
    }

    /// A terminator that never falls through.
    fn exit(&mut self, inst: &Inst, block: Block) {
        match inst.kind {
            Kind::Trap => {
                self.may_trap(inst.trap);
                self.op(Ud2, &[]);
            }
            Kind::Return => {
                self.epilogue();
                self.ret();
            }
            Kind::TailCall(callee, bytes) => self.tail_call(inst, callee, bytes),
            _ => self.fail(format_args!("{block} ends in `{inst}`")),
        }
    }

    /// Branches to one of two blocks, and returns the other.
    fn branch(&mut self, cond: Cond, [taken, other]: [Block; 2], from: Block, spot: Spot) -> Block {
        // With a jump either way, the one that is taken every iteration should be first.
        // But a copy is on its way to a dispatch, and only turns off to what is cold.
        let prefers_other = match spot.copied {
            0 => cond == Cond::FloatEq || other <= from,
            _ => self.layout.is_cold(other),
        };
        if Some(taken) == spot.next || Some(other) != spot.next && prefers_other {
            self.branch_edge(cond.opposite(), other.into());
            taken
        } else {
            self.branch_edge(cond, taken.into());
            other
        }
    }

    /// Returns the block that is left to go to, if the switch is made of tests.
    fn switch(
        &mut self,
        inst: &Inst,
        targets: &[Block],
        block: Block,
        spot: Spot,
    ) -> Option<Block> {
        let [index, first, second] = [0, 1, 2].map(|position| reg(inst, position));
        let Some(mut tests) = switch::tests(targets) else {
            self.jump_table(block, [index, first, second]);
            targets.iter().for_each(|&to| self.edge(to.into()));
            return None;
        };
        let default = *targets.last()?;
        tests.sort_by_key(|&(_, target)| Some(target) == spot.next);
        let Some((&(last_cases, last), others)) = tests.split_last() else {
            return Some(default);
        };
        for &(cases, target) in others {
            let cond = self.test_cases(cases, index, first);
            self.branch_edge(cond, target.into());
        }
        let cond = self.test_cases(last_cases, index, first);
        Some(self.branch(cond, [last, default], block, spot))
    }

    /// Returns the condition that holds if the index is among the cases.
    fn test_cases(&mut self, cases: Cases, index: Reg, scratch: Reg) -> Cond {
        let (value, temporary) = (Arg::Reg(index), Arg::Reg(scratch));
        let compare = |this: &mut Self, reg, with: u32| {
            this.op(Cmp_rm32_imm32, &[reg, Arg::Imm(with.into())]);
        };
        match cases {
            Cases::Range { start: 0, count: 1 } => self.op(Test_rm32_r32, &[value, value]),
            Cases::Range { start, count: 1 } => compare(self, value, start),
            Cases::Range { start: 0, count } => compare(self, value, count),
            Cases::Range { start, count } => {
                self.op(Lea_r32_m, &[temporary, Arg::at(index, -(start as i32))]);
                compare(self, temporary, count);
            }
            Cases::Bits(mask) => {
                self.integer(scratch, mask as i64);
                self.op(Bt_rm64_r64, &[temporary, value]);
            }
        }
        match cases {
            Cases::Range { count: 1, .. } => Cond::E,
            _ => Cond::B,
        }
    }

    fn jump_table(&mut self, block: Block, [index, table, target]: [Reg; 3]) {
        let label = self.pool.table(&mut self.asm, block);
        let entry = Address {
            index: Some(index),
            shift: 2,
            ..Address::new(Base::Reg(table), 0)
        };
        let (table, target) = (Arg::Reg(table), Arg::Reg(target));
        self.op(Lea_r64_m, &[table, Arg::At(label)]);
        self.op(Movsxd_r64_rm32, &[target, Arg::Mem(entry)]);
        self.op(Add_r64_rm64, &[target, table]);
        self.op(Jmp_rm64, &[target]);
    }

    pub(super) fn jump_if(&mut self, cond: Cond, target: Label) {
        match cond {
            Cond::FloatNe => {
                self.asm.jump(Some(Cond::Ne), target);
                self.asm.jump(Some(Cond::P), target);
            }
            Cond::FloatEq => self.unless(Cond::Ne, |this| this.jump_if(Cond::Np, target)),
            _ => self.asm.jump(Some(cond), target),
        }
    }

    /// Emits code that is skipped if `cond` holds.
    pub(super) fn unless(&mut self, cond: Cond, body: impl FnOnce(&mut Self)) {
        let after = self.asm.here();
        self.jump_if(cond, after);
        body(self);
        self.asm.bind(after);
    }

    pub(super) fn conditional(&mut self, inst: &Inst, args: &[Arg]) {
        match (&inst.kind, inst.flags_in.map(|read| read.cond), inst.trap) {
            (Kind::SetIf, Some(cond), _) => self.op(conditional(Seto_rm8, Setno_rm8, cond), args),
            (Kind::TrapIf, Some(cond), Some(code)) => self.trap_if(cond, code),
            (Kind::MoveIf(_), Some(cond), None) if reg(inst, 0).real_class() == Class::Xmm => {
                self.unless(cond.opposite(), |this| this.copy(reg(inst, 0), args[1]));
            }
            (&Kind::MoveIf(ty), Some(cond), None) => self.move_if(cond, ty, args),
            _ => self.fail(format_args!("`{inst}` is malformed")),
        }
    }

    pub(super) fn move_if(&mut self, cond: Cond, ty: Type, args: &[Arg]) {
        match (cond, ty) {
            (Cond::FloatNe, _) => {
                self.move_if(Cond::Ne, ty, args);
                self.move_if(Cond::P, ty, args);
            }
            (_, Type::I64) => self.op(conditional(Cmovo_r64_rm64, Cmovno_r64_rm64, cond), args),
            _ => self.op(conditional(Cmovo_r32_rm32, Cmovno_r32_rm32, cond), args),
        }
    }

    pub(super) fn trap_if(&mut self, cond: Cond, code: TrapCode) {
        let location = self.open.location;
        let same = |stub: &&TrapStub| stub.code == code && stub.location == location;
        let label = match self.stubs.last().filter(same) {
            Some(stub) => stub.label,
            None => {
                let label = self.asm.here();
                self.stubs.push(TrapStub {
                    label,
                    code,
                    location,
                });
                label
            }
        };
        self.jump_if(cond, label);
    }

    /// Placed at the first chance, a stub is often within reach of a short jump.
    pub(super) fn write_stubs(&mut self) {
        for index in 0..self.stubs.len() {
            let stub = self.stubs[index];
            self.set_location(stub.location);
            self.asm.bind(stub.label);
            self.may_trap(Some(stub.code));
            self.op(Ud2, &[]);
        }
        self.stubs.clear();
        self.set_location(RelSourceLoc::default());
    }
}
