//! Gantry's own allocator, which relies on SSA form.
//!
//! It first decides which values are in registers where ([`planner`]), then which
//! registers they would like ([`wishes`]), and then assigns them in one walk ([`assign`]).
//! Each part is linear in the instructions and the blocks' live sets, which are bounded.

mod assign;
mod assigner;
mod berth;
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
mod plan;
mod planner;
mod program;
mod quick;
mod registers;
mod residency;
mod rewrite;
mod slots;
mod spans;
mod wishes;

use super::labels;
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
    allocate(function, frequencies, Limits::USUAL, job)
}

fn allocate(
    function: &mut Function,
    frequencies: Frequencies,
    limits: Limits,
    job: Job,
) -> CodegenResult<()> {
    let labels = labels::assignments(function, job);
    let mut program = Program::new(function, frequencies, job);
    let (liveness, residency, wishes);
    if job.hurries() {
        (liveness, residency) = quick::plan(function, &mut program);
        wishes = Wishes::none();
    } else {
        liveness = Liveness::compute(&mut program, limits);
        let mut plan = planner::run(function, &mut program, &liveness).trim(&program);
        wishes = Wishes::gather(function, &mut program, &mut plan);
        residency = plan;
    }
    let mut edits = assign::run(function, &program, &liveness, &residency, &wishes, &labels)?;
    drop((residency, wishes));
    let slots = Slots::assign(&program, (!job.hurries()).then_some(&liveness), &mut edits);
    rewrite::run(function, &program, edits, &slots, &labels);
    function.cfg = program.cfg;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Options;
    use crate::regalloc::tests::{check, random_function, with_job};

    #[test]
    fn values_that_no_list_has_room_for_are_kept() {
        with_job(&Options::default(), ("regalloc_checker", "true"), |job| {
            for seed in 0..100 {
                let before = random_function(seed);
                let mut after = before.clone();
                let limits = Limits {
                    per_step: 0,
                    per_block: [0, 2, 6, 20][seed as usize % 4],
                };
                allocate(&mut after, Frequencies::estimate(&before), limits, job).unwrap();
                if let Err(fault) = check(&before, after, job) {
                    panic!("seed {seed}: {fault}");
                }
            }
        });
    }
}
