//! Register allocation: from virtual registers in SSA form to real ones.

mod external;
mod ssa;
#[cfg(test)]
mod tests;

use crate::job::Job;
use crate::machine::{Address, Base, Function, Inst, Kind, Operand, Reg};
use crate::types::Type;
use cranelift_codegen::CodegenResult;

pub fn run(function: &mut Function, job: Job) -> CodegenResult<()> {
    // Only regalloc2 follows values for a debugger.
    if job.options.use_regalloc2 || !function.value_labels.is_empty() {
        external::run(function, job)
    } else {
        ssa::run(function, job)
    }
}

fn is_checked(job: Job) -> bool {
    job.options.verify || job.target.flags.regalloc_checker()
}

fn copy(to: Reg, from: Reg) -> Inst {
    Inst::new(Kind::Copy, [Operand::Def(to), Operand::Use(from)])
}

fn spill_slot(offset: u32) -> Operand {
    Operand::Mem(Address::new(Base::Spills, offset as i32))
}

fn spill(ty: Type, offset: u32, from: Reg) -> Inst {
    Inst::new(Kind::Store(ty), [spill_slot(offset), Operand::Use(from)])
}

fn reload(ty: Type, to: Reg, offset: u32) -> Inst {
    Inst::new(Kind::Load(ty), [Operand::Def(to), spill_slot(offset)])
}

/// Replaces the register that `operand` writes.
fn set_def(operand: &mut Operand, real: Reg) {
    if let Operand::Def(reg)
    | Operand::EarlyDef(reg)
    | Operand::FixedDef(reg, _)
    | Operand::Modify { output: reg, .. } = operand
    {
        *reg = real;
    }
}

fn is_idle_copy(inst: &Inst) -> bool {
    match (&inst.kind, &inst.operands[..]) {
        (Kind::Copy, [to, from]) => to.def() == from.uses().next(),
        _ => false,
    }
}
