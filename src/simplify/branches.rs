//! Simplifies branches by the shape of the blocks just below them, from the bottom up.

use super::{diamonds, switches};
use crate::analysis::interval::Interval;
use crate::analysis::weight;
use crate::cfg::Block;
use crate::compose::Composer;
use crate::dag::{Graph, Node, Op, Value, Values};
use crate::rules::Rewriter;
use crate::types::Type;
use crate::watch::Step;

/// The most arguments that one bypass may pass on.
const MAX_BYPASSED: usize = 256;
/// A longer block is no arm of a branch above. It is left for `tidy`, which merges from the top
/// down and so moves each node once.
const MAX_ABSORBED: usize = 32;

/// Returns whether anything changed.
pub fn run(rewriter: &mut Rewriter) -> bool {
    for block in rewriter.graph.cfg.blocks().rev() {
        if rewriter.graph.is_settled(block) {
            continue;
        }
        let branch = rewriter.graph.terminator(block);
        let changed = match rewriter.graph.op(branch) {
            Op::Brif => trap_in_place(rewriter, block).or_else(|| {
                let graph = &*rewriter.graph;
                let ends =
                    [0, 1].map(|arm| graph.op(graph.terminator(graph.cfg[block].succs[arm])));
                match ends {
                    [Op::Jump, Op::Jump] => diamonds::flatten(rewriter, block),
                    [Op::Jump, Op::Brif] => merge_with_next(rewriter, block, 1),
                    [Op::Brif, Op::Jump] => merge_with_next(rewriter, block, 0),
                    _ => None,
                }
            }),
            Op::BrTable => switches::tabulate(rewriter, block),
            Op::Jump if rewriter.graph.cfg[block].preds.len() > 1 => {
                bypass(rewriter, block, false).and(None)
            }
            _ => None,
        };
        if changed.is_some() {
            let is_short = |graph: &Graph, next| graph.nodes(next).nth(MAX_ABSORBED).is_none();
            rewriter.graph.absorb_successors(block, is_short);
        }
    }
    let changed = rewriter.graph.is_reshaped();
    if changed {
        rewriter.graph.tidy();
    }
    changed
}

/// Leads jumps past every empty join, also those that give a loop its one entry and one latch.
pub fn bypass_joins(rewriter: &mut Rewriter) {
    for block in rewriter.graph.cfg.blocks().rev() {
        let graph = &*rewriter.graph;
        if graph.cfg[block].preds.len() > 1 && graph.op(graph.terminator(block)) == Op::Jump {
            bypass(rewriter, block, true);
        }
    }
    if rewriter.graph.is_reshaped() {
        rewriter.graph.tidy();
    }
}

fn bypass(rewriter: &mut Rewriter, block: Block, into_loops: bool) -> Option<()> {
    let graph = &*rewriter.graph;
    let (preds, target) = (&graph.cfg[block].preds, graph.cfg[block].succs[0]);
    let is_latch = graph.cfg.loop_contains(target, block);
    let may_enter = if is_latch {
        into_loops
    } else {
        target > block && !graph.cfg.is_header(target)
    };
    if !may_enter || !graph.is_empty(block) || preds.iter().any(|&pred| pred >= block) {
        return None;
    }
    let arguments = graph.arguments(block);
    let is_own = |value: Value| graph.block(value) == block;
    let passed_on = graph
        .live_params(target)
        .into_iter()
        .filter(|&p| is_own(graph.argument(p, block)));
    let uses: u32 = graph
        .params(block)
        .iter()
        .map(|&param| graph.uses(param))
        .sum();
    if uses as usize != passed_on.count()
        || preds.len() * arguments.len() > MAX_BYPASSED
        || !rewriter.takes(Step::BypassJoin, rewriter.graph.terminator(block))
    {
        return None;
    }
    let graph = &mut *rewriter.graph;
    for pred in graph.cfg[block].preds.clone() {
        let through = |graph: &Graph, value: Value| match graph.op(value) == Op::Param
            && graph.block(value) == block
        {
            true => graph.argument(value, pred),
            false => value,
        };
        let arguments: Values = arguments
            .iter()
            .map(|&value| through(graph, value))
            .collect();
        graph.pass_labels(block, pred, through);
        graph.cfg[pred].cold |= graph.cfg[block].cold;
        graph.redirect(pred, target, &arguments);
    }
    graph.abandon(block);
    Some(())
}

/// Where a block that does nothing leads.
pub fn onward(graph: &Graph, block: Block) -> Option<Block> {
    let only_jumps = graph.op(graph.terminator(block)) == Op::Jump && graph.is_empty(block);
    only_jumps.then(|| graph.cfg[block].succs[0])
}

/// Whether two jumps to one block pass the same.
pub fn pass_the_same(graph: &Graph, a: Block, b: Block) -> bool {
    let params = graph.live_params(graph.cfg[a].succs[0]);
    params
        .iter()
        .all(|&param| graph.argument(param, a) == graph.argument(param, b))
}

fn trap_in_place(rewriter: &mut Rewriter, block: Block) -> Option<()> {
    let graph = &*rewriter.graph;
    graph.may_have(Op::Trap).then_some(())?;
    let trap_in = |arm: Block| {
        let last = onward(graph, arm).unwrap_or(arm);
        Some(graph.terminator(last))
            .filter(|&trap| graph.op(trap) == Op::Trap && graph.is_empty(last))
    };
    let (index, trap) =
        (0..2).find_map(|index| Some((index, trap_in(graph.cfg[block].succs[index])?)))?;
    let branch = graph.terminator(block);
    rewriter.takes(Step::BranchToTrap, branch).then_some(())?;
    let graph = &mut *rewriter.graph;
    let check = Node::new(
        [Op::Trapnz, Op::Trapz][index],
        Type::Void,
        &graph.args(branch)[..1],
    );
    let place = graph.place(branch).with_source(graph.source(trap));
    graph.emit(check.with(graph.node(trap).imm), place);
    let arm = graph.cfg[block].succs[index];
    graph.decide(block, 1 - index);
    graph.abandon(arm);
    Some(())
}

/// Two tests of one value that leave for the same place are one, if what stays is one range. The
/// second is in the successor with the index `first`.
fn merge_with_next(rewriter: &mut Rewriter, block: Block, first: usize) -> Option<()> {
    let graph = &*rewriter.graph;
    let (next, exit) = (
        graph.cfg[block].succs[first],
        graph.cfg[block].succs[1 - first],
    );
    let join = onward(graph, exit)?;
    let staying = |block: Block, index: usize| {
        let interval = Interval::of(graph, graph.args(graph.terminator(block))[0])?;
        Some([interval, interval.complement()][index])
    };
    let is_light = |value| {
        graph.op(value).is_pure() && weight(graph, value) <= 1 || graph.op(value) == Op::Brif
    };
    let (second, joint) = (0..2).find_map(|second| {
        let other_exit = graph.cfg[next].succs[1 - second];
        let fits = onward(graph, other_exit) == Some(join)
            && graph.nodes(next).nth(3).is_none()
            && graph.nodes(next).all(is_light)
            && pass_the_same(graph, exit, other_exit);
        fits.then_some(())?;
        Some((second, staying(block, first)?.meet(staying(next, second)?)?))
    })?;
    rewriter
        .takes(Step::MergeBranches, graph.terminator(block))
        .then_some(())?;
    let graph = &mut *rewriter.graph;
    let branch = graph.terminator(next);
    let joint = if second == 0 {
        joint
    } else {
        joint.complement()
    };
    let condition = joint.test(&mut Composer::before(graph, branch));
    graph.set_input(branch, 0, condition);
    graph.decide(block, first);
    graph.blur_labels(exit, block);
    graph.abandon(exit);
    Some(())
}
