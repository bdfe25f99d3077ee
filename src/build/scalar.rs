//! Arithmetic on scalars, and the same operations on whole vectors.

use super::Builder;
use crate::dag::{NOTHING, Node, Op, Value};
use crate::types::Type;
use cranelift_codegen::ir::{InstructionData, Opcode};

/// The operation with the same name and meaning as the CLIF instruction, if there is one.
fn namesake(opcode: Opcode) -> Option<Op> {
    macro_rules! same {
        ($($name:ident)*) => {
            match opcode {
                $(Opcode::$name => Some(Op::$name),)*
                _ => None,
            }
        };
    }
    same! {
        Iadd Isub Imul Umulhi Smulhi Ineg Iabs Smin Smax Umin Umax Udiv Sdiv Urem Srem
        Band Bor Bxor Bnot Bitselect Bitrev Bswap Clz Cls Ctz Popcnt Bmask
        Fadd Fsub Fmul Fdiv Fma Sqrt Fneg Fabs Fcopysign Fmin Fmax Ceil Floor Trunc Nearest
        Fpromote Fdemote FcvtFromSint FcvtFromUint FcvtToSint FcvtToUint FcvtToSintSat
        FcvtToUintSat Splat ScalarToVector Swizzle Blendv VanyTrue AvgRound UaddSat SaddSat
        UsubSat SsubSat SqmulRoundSat IaddPairwise Snarrow Unarrow Uunarrow SwidenLow
        SwidenHigh UwidenLow UwidenHigh Fvdemote FvpromoteLow X86Pshufb X86Pmulhrsw
        X86Pmaddubsw Ishl Ushr Sshr Rotl Rotr
    }
}

impl Builder<'_> {
    /// The results of an instruction that only computes, unless it is not supported.
    #[inline]
    pub(super) fn scalar(
        &mut self,
        data: &InstructionData,
        ty: Type,
        args: &[Value],
    ) -> Option<[Value; 2]> {
        let dfg = &self.func.dfg;
        let value = match *data {
            InstructionData::UnaryIeee16 { imm, .. } => self.constant(ty, imm.bits().into()),
            InstructionData::UnaryIeee32 { imm, .. } => self.constant(ty, imm.bits().into()),
            InstructionData::UnaryIeee64 { imm, .. } => self.constant(ty, imm.bits().into()),
            InstructionData::UnaryConst {
                constant_handle, ..
            } => {
                let bytes = dfg.constants.get(constant_handle).iter();
                let bits = (0..16).zip(bytes).map(|(i, &b)| u128::from(b) << (8 * i));
                self.constant(ty, bits.sum())
            }
            InstructionData::IntCompare { cond, .. } => {
                self.add(Node::new(Op::Icmp, ty, args).with(cond))
            }
            InstructionData::FloatCompare { cond, .. } => {
                self.add(Node::new(Op::Fcmp, ty, args).with(cond))
            }
            InstructionData::IntAddTrap {
                opcode: Opcode::UaddOverflowTrap,
                code,
                ..
            } => {
                let overflows = self.op(Op::UaddOverflows, Type::I8, args);
                let sum = self.op(Op::Iadd, ty, args);
                self.add(Node::new(Op::Trapnz, Type::Void, &[overflows]).with(Some(code)));
                sum
            }
            _ => match (namesake(data.opcode()), data.opcode()) {
                (Some(op), _) if op.info().shift && self.graph.ty(args[1]) == Type::I128 => {
                    let count = self.op(Op::Ireduce, Type::I64, &args[1..]);
                    self.op(op, ty, &[args[0], count])
                }
                (Some(op), _) => self.op(op, ty, args),
                (_, Opcode::Select) => self.select(Op::Select, ty, args),
                (_, Opcode::SelectSpectreGuard) => self.select(Op::GuardedSelect, ty, args),
                (_, Opcode::Uextend | Opcode::Ireduce) => self.resize(args[0], ty, Op::Uextend),
                (_, Opcode::Sextend) => self.resize(args[0], ty, Op::Sextend),
                (_, Opcode::Bitcast) if self.graph.ty(args[0]) == ty => args[0],
                (_, Opcode::Bitcast) => self.op(Op::Bitcast, ty, args),
                (_, Opcode::Iconcat) => self.concat(ty, args[0], args[1]),
                (_, Opcode::Isplit) => return Some(self.halves(ty, args[0])),
                (_, opcode) => return self.overflowing(opcode, ty, args),
            },
        };
        Some([value, NOTHING])
    }

    fn select(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        let condition = self.condition(args[0]);
        self.op(op, ty, &[condition, args[1], args[2]])
    }

    fn concat(&mut self, ty: Type, low: Value, high: Value) -> Value {
        if ty == Type::I128 {
            return self.op(Op::Iconcat, ty, &[low, high]);
        }
        let [low, high] = [low, high].map(|half| self.op(Op::Uextend, ty, &[half]));
        let count = self.constant(Type::I8, (ty.bits() / 2).into());
        let high = self.op(Op::Ishl, ty, &[high, count]);
        self.op(Op::Bor, ty, &[low, high])
    }

    fn halves(&mut self, half: Type, value: Value) -> [Value; 2] {
        let low = self.op(Op::Ireduce, half, &[value]);
        if half == Type::I64 {
            return [low, self.op(Op::Ihigh, half, &[value])];
        }
        let count = self.constant(Type::I8, half.bits().into());
        let high = self.op(Op::Ushr, self.graph.ty(value), &[value, count]);
        [low, self.op(Op::Ireduce, half, &[high])]
    }

    /// A result and whether it overflowed. A carry that comes in is a second step.
    fn overflowing(&mut self, opcode: Opcode, ty: Type, args: &[Value]) -> Option<[Value; 2]> {
        use Opcode::*;
        let (op, check) = match opcode {
            UaddOverflow | UaddOverflowCin => (Op::Iadd, Op::UaddOverflows),
            SaddOverflow | SaddOverflowCin => (Op::Iadd, Op::SaddOverflows),
            UsubOverflow | UsubOverflowBin => (Op::Isub, Op::UsubOverflows),
            SsubOverflow | SsubOverflowBin => (Op::Isub, Op::SsubOverflows),
            UmulOverflow => (Op::Imul, Op::UmulOverflows),
            SmulOverflow => (Op::Imul, Op::SmulOverflows),
            _ => return None,
        };
        let value = self.op(op, ty, &args[..2]);
        let overflows = self.op(check, Type::I8, &args[..2]);
        let Some(&carry) = args.get(2) else {
            return Some([value, overflows]);
        };
        let carry = self.condition(carry);
        let carry = self.resize(carry, ty, Op::Uextend);
        let again = self.op(check, Type::I8, &[value, carry]);
        // A signed overflow of the first step is undone by one of the second.
        let either = match check {
            Op::SaddOverflows | Op::SsubOverflows => Op::Bxor,
            _ => Op::Bor,
        };
        Some([
            self.op(op, ty, &[value, carry]),
            self.op(either, Type::I8, &[overflows, again]),
        ])
    }
}
