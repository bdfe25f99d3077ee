//! Gantry's own allocator, which relies on SSA form.
//!
//! It first decides which values are in registers where ([`residency`]), then which
//! registers they would like ([`wishes`]), and then assigns them in one walk ([`assign`]).
//! Each part is linear in the instructions and the blocks' live sets, which are bounded.

mod assign;
mod assigner;
mod check;
mod constants;
mod constraints;
mod costs;
mod edits;
mod frequency;
mod home;
mod joins;
mod live_sets;
mod liveness;
mod offsets;
mod parallel_moves;
mod planner;
mod program;
mod quick;
mod registers;
mod residency;
mod rewrite;
mod roster;
mod slots;
mod spans;
mod wishes;

use super::labels;
use crate::fault::internal_error;
use crate::job::Job;
use crate::machine::Function;
use crate::options::Lever;
use cranelift_codegen::CodegenResult;
use frequency::Frequencies;
use live_sets::Limits;
use liveness::Liveness;
use program::Program;
use slots::Slots;
use wishes::Wishes;

pub fn run(function: &mut Function, job: Job) -> CodegenResult<()> {
    let frequencies = match job.hurries() {
        true => Frequencies::uniform(function),
        false => Frequencies::estimate(function),
    };
    if job.hoists() && job.uses(Lever::Cleanup) {
        constants::hoist(function, &frequencies);
    }
    if job.optimizes() && job.uses(Lever::Cleanup) {
        offsets::recompute(function);
    }
    let before = job.checks_allocation().then(|| function.clone());
    let provenance = allocate(function, frequencies, Limits::USUAL, job)?;
    before.map_or(Ok(()), |before| {
        check::run(&before, function, &provenance)
            .map_err(|fault| internal_error(format_args!("after allocate, {fault}")))
    })
}

fn allocate(
    function: &mut Function,
    frequencies: Frequencies,
    limits: Limits,
    job: Job,
) -> CodegenResult<rewrite::Provenance> {
    let labels = labels::assignments(function, job);
    let mut program = Program::new(function, frequencies, job);
    let (liveness, residency, wishes);
    if job.hurries() {
        (liveness, residency) = quick::plan(function, &mut program);
        wishes = Wishes::none();
    } else {
        liveness = Liveness::compute(&mut program, limits);
        let mut plan = planner::plan(function, &mut program, &liveness);
        wishes = Wishes::gather(function, &mut program, &mut plan);
        residency = plan;
    }
    let mut edits = assign::run(function, &program, &liveness, &residency, &wishes, &labels)?;
    let slots = Slots::assign(&program, (!job.hurries()).then_some(&liveness), &mut edits);
    let provenance = rewrite::run(function, &program, edits, &slots, &labels);
    function.cfg = program.cfg;
    Ok(provenance)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Options;
    use crate::machine::reg::RBP;
    use crate::machine::{Base, Operand};
    use crate::regalloc::tests::{random_function, with_job};

    #[test]
    fn values_that_no_list_has_room_for_are_kept() {
        with_job(
            &Options::default(),
            ("regalloc_algorithm", "backtracking"),
            |job| {
                for seed in 0..100 {
                    let before = random_function(seed);
                    let mut after = before.clone();
                    let limits = Limits {
                        per_step: 0,
                        per_block: [0, 2, 6, 20][seed as usize % 4],
                    };
                    let provenance =
                        allocate(&mut after, Frequencies::estimate(&before), limits, job);
                    if let Err(fault) = check::run(&before, &after, &provenance.unwrap()) {
                        panic!("seed {seed}: {fault}");
                    }
                }
            },
        );
    }

    /// Nothing is ever put in `rbp`, so any instruction that reads it instead is wrong.
    #[test]
    fn checker_notices_a_wrong_source() {
        with_job(
            &Options::default(),
            ("regalloc_algorithm", "backtracking"),
            |job| {
                let mut noticed = 0;
                for before in (0..40).map(random_function).filter(|f| f.reg_count() < 200) {
                    let mut after = before.clone();
                    let provenance = allocate(
                        &mut after,
                        Frequencies::estimate(&before),
                        Limits::USUAL,
                        job,
                    )
                    .unwrap();
                    check::run(&before, &after, &provenance).unwrap();
                    let places = after
                        .blocks
                        .iter()
                        .flat_map(|(block, code)| (0..code.insts.len()).map(move |at| (block, at)));
                    for (block, at) in places {
                        let mut broken = after.clone();
                        let inst = &mut broken.blocks[block].insts[at];
                        let is_spill = matches!(inst.operands.first(), Some(Operand::Mem(address)) if address.base == Base::Spills);
                        // A value may be stored on a path that never reads it back.
                        if let Some(Operand::Use(source)) =
                            inst.operands.get_mut(1).filter(|_| !is_spill)
                        {
                            *source = RBP;
                            assert!(
                                check::run(&before, &broken, &provenance).is_err(),
                                "{block}, {at}:\n{broken}"
                            );
                            noticed += 1;
                        }
                    }
                }
                assert!(noticed > 50);
            },
        );
    }
}
