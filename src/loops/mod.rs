//! Reshapes loops, and moves work out of them.
//!
//! It needs a tidy graph and leaves one. Each step plans for all loops before it changes an edge.
//! A loop with several entries is left alone.

mod counters;
mod delete;
mod form;
mod hoist;
mod indexes;
mod registers;
mod rotate;
mod strength;
mod twins;
mod unroll;
mod unswitch;
mod vectorize;
mod version;
mod widen;

use crate::rules::Rewriter;
use crate::simplify;
use cranelift_codegen::CodegenResult;

/// Unrolling a loop whole may make the one around it innermost. This many levels are tried.
const MAX_ROUNDS: usize = 4;
/// How many nodes the copies of loops may add, beside one for each that there is.
const BASE_BUDGET: usize = 1000;
/// And how many in all, which keeps a huge function's compile time near that of its input.
const MAX_BUDGET: usize = 6000;

pub fn run(rewriter: &mut Rewriter) -> CodegenResult<()> {
    if !rewriter.job.hoists() || !rewriter.graph.cfg.has_cycles() {
        return Ok(());
    }
    let may_grow = rewriter.job.may_grow();
    let mut budget = if may_grow {
        MAX_BUDGET.min(BASE_BUDGET + rewriter.graph.all_nodes().count())
    } else {
        0
    };
    if may_grow && rotate::run(rewriter) {
        for one in form::loops(rewriter.graph) {
            twins::merge(rewriter, &one);
        }
        simplify::changes(rewriter)?;
    }
    for round in 0..MAX_ROUNDS {
        if hoist::run(rewriter) {
            simplify::values(rewriter)?;
        }
        let reshaped = round + 1 < MAX_ROUNDS
            && (delete::run(rewriter)
                | (unroll::whole(rewriter, &mut budget, true)
                    || unswitch::run(rewriter, &mut budget)));
        if !reshaped {
            break;
        }
        simplify::fully(rewriter)?;
    }
    if registers::keep_locations(rewriter) | widen::run(rewriter) {
        simplify::changes(rewriter)?;
        hoist::run(rewriter);
    }
    if may_grow && vectorize::run(rewriter, &mut budget) {
        simplify::values(rewriter)?;
        if unroll::whole(rewriter, &mut budget, false) {
            simplify::fully(rewriter)?;
        }
        hoist::run(rewriter);
    }
    if may_grow && version::run(rewriter, &mut budget) {
        simplify::changes(rewriter)?;
    }
    registers::carry_stores(rewriter);
    strength::run(rewriter);
    match unroll::in_part(rewriter, &mut budget) {
        true => simplify::values(rewriter).map(drop),
        false => simplify::changes(rewriter).map(drop),
    }
}
