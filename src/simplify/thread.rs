//! Leads a jump past the branch at its target, where the way in decides that branch.

use crate::analysis::{Effort, constants, weight};
use crate::cfg::Block;
use crate::dag::{Copies, Graph, Op, Value};
use crate::rules::Rewriter;
use crate::watch::Step;
use smallvec::SmallVec;

/// The most work that is copied to save a branch.
const MAX_WEIGHT: u32 = 6;
/// Only this many ways in are searched for branches that imply the outcome.
const MAX_SEARCHED: usize = 8;
/// One walk may add this many nodes, and one for every few that there are.
const BASE_BUDGET: usize = 64;

struct Thread {
    block: Block,
    /// The successor that the copy leads to, or `None` if it keeps the branch.
    outcome: Option<usize>,
    preds: Vec<Block>,
}

/// Returns whether any jump was threaded.
pub fn run(rewriter: &mut Rewriter) -> bool {
    let mut budget = BASE_BUDGET + rewriter.graph.len() / 8;
    let mut threads = Vec::new();
    for block in rewriter.graph.cfg.blocks() {
        let Some(cost) = cost_of_copy(rewriter, block) else {
            continue;
        };
        let preds = rewriter.graph.cfg[block].preds.clone();
        let searches = preds.len() <= MAX_SEARCHED;
        let outcomes = preds
            .iter()
            .map(|&pred| (outcome(rewriter, block, pred, searches), pred));
        let mut outcomes: SmallVec<[_; 4]> = outcomes.collect();
        outcomes.retain(|&mut (outcome, pred)| {
            outcome.is_some() || passes_condition(rewriter.graph, block, pred)
        });
        outcomes.sort_unstable();
        for group in outcomes.chunk_by(|a, b| a.0 == b.0 && a.0.is_some()) {
            if budget >= cost && rewriter.takes(Step::ThreadJump, rewriter.graph.terminator(block))
            {
                budget -= cost;
                threads.push(Thread {
                    block,
                    outcome: group[0].0,
                    preds: group.iter().map(|&(_, pred)| pred).collect(),
                });
            }
        }
    }
    let (graph, mut copies) = (&mut *rewriter.graph, Copies::default());
    for Thread {
        block,
        outcome,
        preds,
    } in &threads
    {
        let duplicate = match *outcome {
            Some(index) => graph.copy_decided(&[*block], (*block, index), &mut copies),
            None => graph.copy(&[*block], &mut copies),
        };
        for &pred in preds {
            graph.redirect(pred, duplicate.block(*block), &graph.arguments(pred));
        }
    }
    if !threads.is_empty() {
        graph.mend(copies);
    }
    !threads.is_empty()
}

/// A copy of a loop's header would be a second way into the loop.
fn cost_of_copy(rewriter: &Rewriter, block: Block) -> Option<usize> {
    let graph = &*rewriter.graph;
    let preds = &graph.cfg[block].preds;
    if preds.len() < 2 || graph.is_settled(block) && preds.iter().all(|&p| graph.is_settled(p)) {
        return None;
    }
    let branch = graph.terminator(block);
    if !matches!(graph.op(branch), Op::Brif | Op::BrTable)
        || preds.iter().any(|&pred| pred >= block)
    {
        return None;
    }
    let condition = graph.args(branch)[0];
    let is_saved = |value| value == branch || value == condition && graph.uses(value) == 1;
    let limit = if rewriter.job.may_grow() {
        MAX_WEIGHT
    } else {
        0
    };
    let mut weights = graph
        .nodes(block)
        .filter(|&v| !is_saved(v))
        .map(|v| weight(graph, v));
    let total = weights.try_fold(0, |total, own| {
        Some(total + own).filter(|&sum| sum <= limit)
    })?;
    graph.can_copy(&[block]).then_some(total as usize)
}

fn outcome(rewriter: &mut Rewriter, block: Block, pred: Block, searches: bool) -> Option<usize> {
    let graph = &*rewriter.graph;
    let branch = graph.terminator(block);
    let condition = graph.args(branch)[0];
    let is_own = |value: Value| graph.block(value) == block;
    let argument = |param| {
        if is_own(param) {
            graph.argument(param, pred)
        } else {
            param
        }
    };
    if let Some(operand) = constants::evaluate(graph, condition, &argument) {
        return Some(constants::successor(graph, branch, operand));
    }
    if !searches || graph.op(branch) != Op::Brif {
        return None;
    }
    let on_edge = |value| (!is_own(value) || graph.op(value) == Op::Param).then(|| argument(value));
    let (node, place) = (graph.node(condition), graph.exit(pred));
    let [a, b, _] = node.args;
    let (facts, effort) = (&mut *rewriter.facts, Effort::Ranges);
    let truth = match node.op {
        Op::Icmp if graph.ty(a).in_gpr() => {
            facts.compare_with(effort, graph, node.imm(), [on_edge(a)?, on_edge(b)?], place)
        }
        _ => facts.truth_with(effort, graph, on_edge(condition)?, place),
    };
    truth.map(|truth| usize::from(!truth))
}

/// Whether the block only branches on a condition that `pred` has just computed, as for `&&`.
fn passes_condition(graph: &Graph, block: Block, pred: Block) -> bool {
    let branch = graph.terminator(block);
    let mut tested = graph.args(branch)[0];
    let mut size = 1;
    if graph.op(tested) == Op::Icmp && graph.constant(graph.args(tested)[1]) == Some(0) {
        (tested, size) = (graph.args(tested)[0], 2);
    }
    let is_own = graph.op(tested) == Op::Param && graph.block(tested) == block;
    if !is_own || graph.op(branch) != Op::Brif || graph.nodes(block).count() > size {
        return false;
    }
    let mut passed = graph.argument(tested, pred);
    if graph.op(passed) == Op::Uextend {
        passed = graph.args(passed)[0];
    }
    matches!(graph.op(passed), Op::Icmp | Op::Fcmp) && graph.uses(tested) == 1
}
