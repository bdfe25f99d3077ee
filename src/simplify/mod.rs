//! Simplifies values, memory and control flow, each of which opens the way for the others.
//!
//! It needs a tidy graph and leaves one.

mod branches;
mod calls;
mod dead_stores;
mod diamonds;
mod forward;
mod join_lanes;
mod merge_stores;
mod params;
mod switches;
mod thread;

pub use branches::bypass_joins;

use crate::analysis::constants;
use crate::cfg::Block;
use crate::dag::{Graph, Op};
use crate::promote;
use crate::rules::{self, Phase, Rewriter};
use crate::table::Table;
use crate::watch::Step;
use cranelift_codegen::CodegenResult;
use cranelift_codegen::entity::EntityRef;
use forward::Memory;

/// How often the blocks are reshaped and walked again. Later rounds find little.
const MAX_ROUNDS: usize = 4;
/// How many blocks above and below a changed one are walked again. Those above tell what memory
/// holds, and those below may know more of it, or of the branches that lead to them.
const REACH: u8 = 3;

pub fn run(rewriter: &mut Rewriter) -> CodegenResult<()> {
    if rewriter.job.hurries() {
        return Ok(());
    }
    if !rewriter.job.optimizes() {
        return rewriter.settle_all(Phase::Combine);
    }
    if !rewriter.job.has_labels() {
        rules::prune_lanes(rewriter.graph);
    }
    fully(rewriter)
}

/// Goes on while slots or parameters become plain values, and once if paths are told apart.
pub fn fully(rewriter: &mut Rewriter) -> CodegenResult<()> {
    for round in 0..MAX_ROUNDS {
        let has_folded = values(rewriter)?;
        let mut has_news = promote::slots(rewriter);
        if rewriter.graph.cfg.len() > 1 {
            has_news |= (round == 0 || has_folded) && params::fold(rewriter);
            has_news |= thread::run(rewriter) && round == 0;
            branches::run(rewriter);
        }
        if !has_news {
            break;
        }
    }
    changes(rewriter)?;
    if rewriter.graph.cfg.has_cycles() {
        rewriter.graph.tidy_fully();
    }
    Ok(())
}

/// Applies the rules to what has changed, and folds the branches that this decides. Returns
/// whether any were, since the graph was last tidied.
pub fn changes(rewriter: &mut Rewriter) -> CodegenResult<bool> {
    rewriter.begin(Phase::Combine);
    rewriter.settle_woken()?;
    for block in rewriter.graph.cfg.blocks() {
        if rewriter.graph.is_touched(block) {
            fold_branch(rewriter, block);
        }
    }
    let has_folded = rewriter.graph.is_reshaped();
    match has_folded {
        true => rewriter.graph.tidy(),
        false => rewriter.graph.start_generation(),
    }
    Ok(has_folded)
}

/// Removes and merges stores. That hides from the other steps what memory holds, so it comes last.
pub fn stores(rewriter: &mut Rewriter) -> CodegenResult<()> {
    for &block in dead_stores::run(rewriter).iter().rev() {
        merge_stores::run(rewriter, block);
    }
    changes(rewriter)?;
    rewriter.graph.tidy_fully();
    Ok(())
}

/// Walks the blocks near a change, with the rules and with what is known of memory, and
/// folds the branches that this decides. Returns whether there were any.
pub fn values(rewriter: &mut Rewriter) -> CodegenResult<bool> {
    rewriter.begin(Phase::Combine);
    let mut memory = Memory::new(rewriter.graph);
    let (mut values, [below, near]) = (Table::new(), nearness(rewriter.graph));
    for block in rewriter.graph.cfg.blocks() {
        if near[block.index()] == 0 && !rewriter.graph.is_touched(block) {
            rewriter.graph.set_walked(block, true);
            continue;
        }
        if is_cut_off(rewriter.graph, block) {
            rewriter.graph.abandon(block);
            continue;
        }
        memory.enter(rewriter, block);
        rewriter.graph.list(block, &mut values);
        for &value in values.iter() {
            if !rewriter.graph.is_live(value) {
                continue;
            }
            match rewriter.graph.op(value) {
                Op::Load | Op::Store | Op::MaskedStore => memory.pass(rewriter, value)?,
                Op::Intrinsic => {
                    calls::fold_results(rewriter, value);
                    if calls::drop_if_idle(rewriter, value) {
                        continue;
                    }
                    memory.pass(rewriter, value)?
                }
                // The branches above may have changed.
                Op::Brif | Op::Trapz | Op::Trapnz if below[block.index()] > 0 => {
                    rewriter.graph.wake(value)
                }
                _ => {}
            }
            if rewriter.graph.is_live(value) && !rewriter.graph.is_stale(value) {
                rewriter.share(value);
            }
            rewriter.settle(value)?;
        }
        fold_branch(rewriter, block);
        memory.leave(block);
        rewriter.graph.set_walked(block, false);
    }
    changes(rewriter)
}

/// For each block, how near it is to a change above it, and to one above or below. 0 is far.
fn nearness(graph: &Graph) -> [Table<u8>; 2] {
    let mut below = Table::filled(REACH, graph.cfg.len());
    for block in graph.cfg.blocks().filter(|&block| !graph.is_touched(block)) {
        let above = graph.cfg[block].idom.map_or(0, |idom| below[idom.index()]);
        below[block.index()] = above.saturating_sub(1);
    }
    let mut near = below.clone();
    for block in graph.cfg.blocks().rev() {
        let passed_up = near[block.index()].saturating_sub(1);
        for pred in graph.cfg[block].preds.iter().filter(|_| passed_up > 0) {
            near[pred.index()] = near[pred.index()].max(passed_up);
        }
    }
    [below, near]
}

fn is_cut_off(graph: &Graph, block: Block) -> bool {
    let from_within = |&pred: &Block| graph.cfg.dominates(block, pred);
    block != Block::ENTRY && graph.cfg[block].preds.iter().all(from_within)
}

#[inline]
fn fold_branch(rewriter: &mut Rewriter, block: Block) {
    let branch = rewriter.graph.terminator(block);
    let node = rewriter.graph.node(branch);
    if matches!(node.op, Op::Brif | Op::BrTable)
        && let Some(operand) = rewriter.graph.constant(node.args[0])
        && rewriter.takes(Step::FoldBranch, branch)
    {
        let index = constants::successor(rewriter.graph, branch, operand);
        rewriter.graph.decide(block, index);
    }
}
