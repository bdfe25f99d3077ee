//! Locked instructions and compare-and-swap loops.

use super::encode::Arg;
use super::{Emitter, args, reg};
use crate::cond::Cond;
use crate::machine::{Inst, cmpxchg, sized};
use crate::types::Type;
use cranelift_codegen::ir::{AtomicRmwOp as Op, TrapCode};
use iced_x86::Code::{self, *};
use iced_x86::Mnemonic;

const LOCK: u8 = 0xf0;

impl Emitter<'_> {
    pub(super) fn locked(&mut self, code: Code, args: &[Arg], trap: Option<TrapCode>) {
        self.may_trap(trap);
        if code.mnemonic() != Mnemonic::Xchg {
            self.asm.bytes(&[LOCK]);
        }
        self.op(code, args);
    }

    pub(super) fn atomic_loop(&mut self, inst: &Inst, op: Op, ty: Type) {
        let (address, args) = (reg(inst, 0), args(inst));
        let (part, count) = if ty == Type::I128 {
            (Type::I64, 2)
        } else {
            (ty, 1)
        };
        let (operand, rest) = args[1..].split_at(count);
        let (old, new) = rest.split_at(count);
        for index in 0..count {
            let memory = Arg::at(address, 8 * index as i32);
            self.load(part, reg(inst, 1 + count + index), memory, inst.trap);
        }
        let retry = self.asm.here();
        self.in_parts(
            [Mov_r64_rm64; 2],
            new,
            if op == Op::Xchg { operand } else { old },
        );
        match op {
            Op::Xchg => {}
            Op::Add => self.in_parts([Add_r64_rm64, Adc_r64_rm64], new, operand),
            Op::Sub => self.in_parts([Sub_r64_rm64, Sbb_r64_rm64], new, operand),
            Op::And => self.in_parts([And_r64_rm64; 2], new, operand),
            Op::Or => self.in_parts([Or_r64_rm64; 2], new, operand),
            Op::Xor => self.in_parts([Xor_r64_rm64; 2], new, operand),
            Op::Nand => {
                self.in_parts([And_r64_rm64; 2], new, operand);
                self.in_parts([Not_rm64; 2], new, new);
            }
            Op::Umin | Op::Umax | Op::Smin | Op::Smax => {
                let compare = sized(part, [Cmp_r8_rm8, Cmp_r16_rm16, Cmp_r32_rm32, Cmp_r64_rm64]);
                self.in_parts([compare, Sbb_r64_rm64], new, operand);
                self.in_parts([Mov_r64_rm64; 2], &new[1..], &old[1..]);
                let cond = match op {
                    Op::Umin => Cond::Ae,
                    Op::Umax => Cond::B,
                    Op::Smin => Cond::Ge,
                    _ => Cond::L,
                };
                for (&new, &operand) in new.iter().zip(operand) {
                    self.move_if(cond, Type::I64, &[new, operand]);
                }
            }
        }
        self.locked(cmpxchg(ty), &[Arg::at(address, 0), new[0]], inst.trap);
        self.jump_if(Cond::Ne, retry);
    }

    /// Applies the first form to the low parts, and the second to the high ones if there are any.
    fn in_parts(&mut self, forms: [Code; 2], targets: &[Arg], sources: &[Arg]) {
        for ((form, &target), &source) in forms.into_iter().zip(targets).zip(sources) {
            self.op(form, &[target, source]);
        }
    }
}
