//! The instructions that either allocator inserts, edits and drops.

use crate::machine::{Address, Base, Inst, Kind, Operand, Reg};
use crate::types::Type;

#[inline]
pub fn copy(to: Reg, from: Reg) -> Inst {
    Inst::new(Kind::Copy, [Operand::Def(to), Operand::Use(from)])
}

#[inline]
pub fn spill_slot(offset: u32) -> Operand {
    Operand::Mem(Address::new(Base::Spills, offset as i32))
}

#[inline]
pub fn spill(ty: Type, offset: u32, from: Reg) -> Inst {
    Inst::new(Kind::Store(ty), [spill_slot(offset), Operand::Use(from)])
}

#[inline]
pub fn reload(ty: Type, to: Reg, offset: u32) -> Inst {
    Inst::new(Kind::Load(ty), [Operand::Def(to), spill_slot(offset)])
}

/// Replaces the register that `operand` writes.
#[inline]
pub fn set_def(operand: &mut Operand, real: Reg) {
    if let Operand::Def(reg)
    | Operand::EarlyDef(reg)
    | Operand::FixedDef(reg, _)
    | Operand::Modify { output: reg, .. } = operand
    {
        *reg = real;
    }
}

pub fn is_idle_copy(inst: &Inst) -> bool {
    match (&inst.kind, &inst.operands[..]) {
        (Kind::Copy, [to, from]) => to.def() == from.uses().next(),
        _ => false,
    }
}
