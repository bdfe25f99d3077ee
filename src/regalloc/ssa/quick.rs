//! Stands in for liveness and residency where compile time counts most.
//!
//! Each value that another block reads is stored, and a join finds everything in memory. Between
//! joins, registers are a cache.

use super::liveness::Liveness;
use super::program::{NextUse, Program};
use super::residency::Residency;
use crate::machine::Function;

/// A value gives up its register if this many instructions come before its next read.
const REACH: u32 = 64;

/// Also sets `next` and `keep` in every touch.
pub fn plan(function: &Function, program: &mut Program) -> (Liveness, Residency) {
    let mut shared = vec![false; program.values.len()];
    let mut last_reads = vec![0; program.values.len()];
    let mut next_reads = vec![NextUse::NEVER.0; program.values.len()];
    // A definition comes before all of its reads, so it finds them all recorded.
    for block in program.cfg.blocks().rev() {
        let steps = program.blocks[block].steps.clone();
        for &value in program.arguments(block) {
            let (index, jump) = (value.index(), steps.end as u32 - 1);
            shared[index] |= program.values[index].block != block;
            last_reads[index] = last_reads[index].max(jump);
            next_reads[index] = jump;
        }
        for now in steps.rev() {
            for touch in &mut program.touches[program.steps[now].touches()] {
                let (index, now) = (touch.value.index(), now as u32);
                shared[index] |= program.values[index].block != block;
                last_reads[index] = last_reads[index].max(now);
                let next = std::mem::replace(&mut next_reads[index], now);
                touch.keep = next - now <= REACH;
                // A loop may read a shared value again after the last read that is seen here.
                touch.next = NextUse(next.min(NextUse::NEVER.0 - u32::from(shared[index])));
            }
        }
    }
    let residency = Residency::unplanned(program.blocks.len(), last_reads);
    (Liveness::assume(function, shared), residency)
}
