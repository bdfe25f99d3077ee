//! Removes the loops that are known to end and do nothing but count.

use super::counters::{Affine, Repeats, is_affine};
use super::form::{self, Loop, Test};
use crate::compose::Composer;
use crate::dag::{Graph, Op, Use, Value};
use crate::rules::Rewriter;
use crate::watch::Step;

/// Returns whether any loop went.
pub fn run(rewriter: &mut Rewriter) -> bool {
    let mut tests = Vec::new();
    for one in form::loops(rewriter.graph) {
        tests.extend(compute_results(rewriter, &one));
    }
    for test in &tests {
        rewriter.graph.decide(test.block, 1 - test.stay);
    }
    if !tests.is_empty() {
        rewriter.graph.tidy_fully();
    }
    !tests.is_empty()
}

/// Each value of the loop that is used after it, with that use.
pub fn results(graph: &Graph, one: &Loop) -> Vec<(Value, Use)> {
    let params = one.blocks().flat_map(|block| graph.live_params(block));
    let uses = |value| graph.each_use(value).map(move |found| (value, found));
    let all = params.chain(one.nodes(graph)).flat_map(uses);
    all.filter(|&(_, found)| !one.contains(graph.use_block(found)))
        .collect()
}

/// Has all that the loop leaves behind computed before it, so that one iteration will do.
fn compute_results(rewriter: &mut Rewriter, one: &Loop) -> Option<Test> {
    let graph = &mut *rewriter.graph;
    let is_idle = |value| !graph.is_pinned(value) || matches!(graph.op(value), Op::Jump | Op::Brif);
    if !one.nodes(graph).all(is_idle) || one.exits(graph).count() > 1 || !one.has_one_cycle(graph) {
        return None;
    }
    let results = results(graph, one);
    if !results
        .iter()
        .all(|&(value, _)| is_affine(graph, one, value))
    {
        return None;
    }
    let repeats = Repeats::certain(graph, rewriter.facts, one)?;
    rewriter
        .takes(Step::DeleteLoop, repeats.test.branch)
        .then_some(())?;
    let graph = &mut *rewriter.graph;
    for (value, Use { user, slot }) in results {
        let (affine, place) = (Affine::of(graph, one, value)?, one.entry(graph));
        let last = affine.after(&mut Composer::at(graph, place), repeats.count);
        match graph.op(user) {
            Op::Param => graph.set_input(user, slot, last),
            _ => graph.replace_operand(user, value, last),
        }
    }
    Some(repeats.test)
}
