//! Gantry's own allocator, which relies on SSA form.
//!
//! It first decides which values are in registers where ([`residency`]), then which
//! registers they would like ([`wishes`]), and then assigns them in one walk ([`assign`]).
//! Each part is linear in the instructions and the blocks' live sets.

mod assign;
mod check;
mod constraints;
mod edits;
mod frequency;
mod hoist;
mod liveness;
mod program;
mod residency;
mod rewrite;
mod shuffle;
mod slots;
mod wishes;

use crate::job::Job;
use crate::machine::{Address, Base, Function, Inst, Kind, Operand, Reg};
use crate::pipeline::internal_error;
use crate::schedule::{Memory, fold_operand};
use crate::types::Type;
use cranelift_codegen::CodegenResult;
use program::Program;

pub fn run(function: &mut Function, job: Job) -> CodegenResult<()> {
    let frequencies = frequency::Frequencies::estimate(function);
    if job.optimizes() {
        hoist::constants(function, &frequencies);
    }
    let before = super::is_checked(job).then(|| function.clone());
    let mut program = Program::new(function, frequencies, job);
    let liveness = liveness::Liveness::compute(&mut program);
    let mut residency = residency::Residency::plan(function, &mut program, &liveness);
    let wishes = wishes::Wishes::gather(function, &mut program, &mut residency);
    let mut edits = assign::run(function, &program, &liveness, &residency, &wishes)?;
    let slots = slots::Slots::assign(&program, &liveness, &mut edits);
    let provenance = rewrite::run(function, &program, edits, &slots);
    function.cfg = program.cfg;
    before.map_or(Ok(()), |before| {
        check::run(&before, function, &provenance)
            .map_err(|fault| internal_error(format_args!("after allocate, {fault}")))
    })
}

/// Makes `inst` read `value` from its home in memory, if it can. A
/// slot's offset is filled in later.
fn read_from_home(function: &Function, program: &Program, inst: &mut Inst, value: Reg) -> bool {
    let memory = |address, ty: Type| Memory {
        address,
        bytes: ty.bytes(),
        may_narrow: true,
        aligned: address.base == Base::Spills && ty.bytes() == 16,
    };
    let memory = match (program.constant(value), program.recipe(value)) {
        (Some(id), _) => Memory::of_constant(function, value, id),
        (_, Some(recipe)) => match (&recipe.kind, recipe.operands[1]) {
            (&Kind::Load(ty), Operand::Mem(address)) => Some(memory(address, ty)),
            _ => None,
        },
        _ => Some(memory(
            Address::new(Base::Spills, 0),
            program.value(value).spill_type,
        )),
    };
    memory.is_some_and(|memory| fold_operand(inst, value, memory))
}
