//! Takes a branch whose condition does not change out of a loop, with a copy for each outcome.

use super::form::{self, Loop};
use crate::analysis::Shares;
use crate::cfg::Block;
use crate::dag::{Copies, Graph, Op};
use crate::rules::Rewriter;
use crate::watch::Step;

/// In a heavier loop, one branch that is always predicted makes little difference.
const MAX_WEIGHT: u32 = 64;
const LEAST_SHARE: f32 = 0.4;

/// Returns whether any loop was copied.
pub fn run(rewriter: &mut Rewriter, budget: &mut usize) -> bool {
    let loops = form::loops(rewriter.graph);
    let mut shares = None;
    let mut plans = Vec::new();
    for one in loops.iter().filter(|one| one.is_innermost) {
        if let Some((block, weight)) = plan(rewriter.graph, one, &mut shares)
            && weight <= *budget
            && rewriter.takes(Step::UnswitchLoop, rewriter.graph.terminator(block))
        {
            *budget -= weight;
            plans.push((one, block));
        }
    }
    let (graph, mut copies) = (&mut *rewriter.graph, Copies::default());
    for &(one, block) in &plans {
        let twin = graph.copy(&Vec::from_iter(one.blocks()), &mut copies);
        for latch in one.latch.map(|latch| twin.block(latch)).into_iter() {
            graph.redirect(latch, twin.block(one.header), &graph.arguments(latch));
        }
        let (condition, arguments) = (
            graph.args(graph.terminator(block))[0],
            graph.arguments(one.preheader),
        );
        let place = graph.reopen(one.preheader);
        let [if_true, if_false] = graph.branch(place, condition);
        graph.jump(if_true, one.header, &arguments);
        graph.jump(if_false, twin.block(one.header), &arguments);
        graph.decide(block, 0);
        graph.decide(twin.block(block), 1);
    }
    if !plans.is_empty() {
        graph.mend(copies);
    }
    !plans.is_empty()
}

/// The block that ends in the branch, and the weight of the loop.
fn plan(graph: &Graph, one: &Loop, shares: &mut Option<Shares>) -> Option<(Block, usize)> {
    let block = one.blocks().find(|&block| {
        let branch = graph.terminator(block);
        graph.op(branch) == Op::Brif
            && one.is_invariant(graph, graph.args(branch)[0])
            && shares.get_or_insert_with(|| Shares::new(graph)).of(block) >= LEAST_SHARE
    })?;
    let weight = one
        .weight(graph, MAX_WEIGHT)
        .filter(|_| one.latch.is_some())?;
    let is_worthwhile = !graph.cfg[one.header].cold && !one.has_calls(graph);
    (is_worthwhile && graph.can_copy(&Vec::from_iter(one.blocks())))
        .then_some((block, weight as usize))
}
