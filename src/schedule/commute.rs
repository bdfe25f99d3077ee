//! Exchanges the two sources of an instruction without changing its result.

use crate::cond::Cond;
use crate::machine::{Inst, Kind, Operand};
use iced_x86::Code;

/// The position of the first of two neighbouring operands that may change places.
pub fn commuting_pair(inst: &Inst) -> Option<usize> {
    let commutes = match inst.kind {
        Kind::MoveIf(_) => {
            (inst.flags_in).is_some_and(|read| !matches!(read.cond, Cond::FloatEq | Cond::FloatNe))
        }
        _ => inst.commutative || mirrored_shift(inst).is_some(),
    };
    let first = match inst.operands.first().filter(|_| commutes)? {
        Operand::Def(_) => 1,
        _ => 0,
    };
    match inst.operands.get(first..first + 2)? {
        [Operand::Modify { .. } | Operand::Use(_), Operand::Use(_)] => Some(first),
        _ => None,
    }
}

/// Does nothing to an instruction without a [`commuting_pair`].
pub fn commute(inst: &mut Inst) {
    let Some(first) = commuting_pair(inst) else {
        return;
    };
    let Operand::Use(mut second) = inst.operands[first + 1] else {
        return;
    };
    inst.operands[first].map_uses(|reg| std::mem::replace(&mut second, reg));
    inst.operands[first + 1] = Operand::Use(second);
    if let Some((code, count)) = mirrored_shift(inst) {
        (inst.kind, inst.operands[2]) = (Kind::Real(code), Operand::Imm(count));
    } else if let (Kind::MoveIf(_), Some(read)) = (&inst.kind, &mut inst.flags_in) {
        read.cond = read.cond.opposite();
    }
}

/// The double shift in the other direction that takes the same bits from the two sources.
fn mirrored_shift(inst: &Inst) -> Option<(Code, i32)> {
    let (code, bits) = match inst.kind {
        Kind::Real(Code::Shld_rm32_r32_imm8) => (Code::Shrd_rm32_r32_imm8, 32),
        Kind::Real(Code::Shrd_rm32_r32_imm8) => (Code::Shld_rm32_r32_imm8, 32),
        Kind::Real(Code::Shld_rm64_r64_imm8) => (Code::Shrd_rm64_r64_imm8, 64),
        Kind::Real(Code::Shrd_rm64_r64_imm8) => (Code::Shld_rm64_r64_imm8, 64),
        _ => return None,
    };
    match inst.operands[2] {
        Operand::Imm(count) if (1..bits).contains(&count) && inst.flags_out.is_none() => {
            Some((code, bits - count))
        }
        _ => None,
    }
}
