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
/// How many blocks before a changed one are walked again, for what they know of memory.
const LEAD_IN: u8 = 6;
/// The need of a block in or below a change.
const CHANGED: u8 = LEAD_IN + 1;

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

/// Goes on while slots become values or paths are told apart, which a new walk can build on.
pub fn fully(rewriter: &mut Rewriter) -> CodegenResult<()> {
    for round in 0..MAX_ROUNDS {
        let has_folded = values(rewriter)?;
        let mut has_news = promote::slots(rewriter);
        if rewriter.graph.cfg.len() > 1 {
            has_news |= (round == 0 || has_folded) && params::fold(rewriter);
            has_news |= thread::run(rewriter);
            branches::run(rewriter);
        }
        if !has_news {
            break;
        }
    }
    if !changes(rewriter)? && rewriter.graph.cfg.has_cycles() {
        rewriter.graph.tidy();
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
    rewriter.graph.tidy();
    Ok(())
}

/// Walks the blocks in or below a change, with the rules and with what is known of memory, and
/// folds the branches that this decides. Returns whether there were any.
pub fn values(rewriter: &mut Rewriter) -> CodegenResult<bool> {
    rewriter.begin(Phase::Combine);
    let mut memory = Memory::new(rewriter.graph);
    let (mut values, needs) = (Table::new(), needs_of_walk(rewriter.graph));
    for block in rewriter.graph.cfg.blocks() {
        if needs[block.index()] == 0 && !rewriter.graph.is_touched(block) {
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
                Op::Brif | Op::Trapz | Op::Trapnz if needs[block.index()] == CHANGED => {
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

/// For each block, how much a walk needs it. That is 0 if it is far from any change.
fn needs_of_walk(graph: &Graph) -> Table<u8> {
    let mut needs = Table::filled(CHANGED, graph.cfg.len());
    if graph.is_touched(Block::ENTRY) {
        return needs;
    }
    for block in graph.cfg.blocks().filter(|&block| !graph.is_touched(block)) {
        needs[block.index()] = graph.cfg[block].idom.map_or(0, |idom| needs[idom.index()]);
    }
    for block in graph.cfg.blocks().rev() {
        let passed_up = needs[block.index()].saturating_sub(1);
        for pred in graph.cfg[block].preds.iter().filter(|_| passed_up > 0) {
            needs[pred.index()] = needs[pred.index()].max(passed_up);
        }
    }
    needs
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
