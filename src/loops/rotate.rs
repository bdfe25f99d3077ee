//! Moves a loop's test from its top to its bottom, by copying the header in front of the loop.
//!
//! The body is then known to run once it is reached, which lets loads and checks leave it.

use super::form::{self, Loop};
use crate::analysis::{constants, weight};
use crate::dag::{Copies, Graph, Op};
use crate::job::Job;
use crate::rules::Rewriter;
use crate::watch::Step;

/// The most work that is copied.
const MAX_WEIGHT: u32 = 16;

/// Returns whether any loop was rotated.
pub fn run(rewriter: &mut Rewriter) -> bool {
    let mut loops = form::loops(rewriter.graph);
    loops.retain(|one| {
        suits(rewriter.graph, rewriter.job, one)
            && rewriter.takes(Step::RotateLoop, one.name(rewriter.graph))
    });
    let (graph, mut copies) = (&mut *rewriter.graph, Copies::default());
    for one in &loops {
        let guard = match first_outcome(graph, one) {
            Some(index) => graph.copy_decided(&[one.header], (one.header, index), &mut copies),
            None => graph.copy(&[one.header], &mut copies),
        };
        let guard = guard.block(one.header);
        graph.redirect(one.preheader, guard, &graph.arguments(one.preheader));
    }
    if !loops.is_empty() {
        graph.mend(copies);
    }
    !loops.is_empty()
}

/// The successor that the header first leads to, if constants say that it is in the loop.
fn first_outcome(graph: &Graph, one: &Loop) -> Option<usize> {
    let branch = graph.terminator(one.header);
    let at_first = |param| match graph.block(param) == one.header {
        true => graph.argument(param, one.preheader),
        false => param,
    };
    let truth = constants::evaluate(graph, graph.args(branch)[0], &at_first)?;
    let index = constants::successor(graph, branch, truth);
    one.contains(graph.cfg[one.header].succs[index])
        .then_some(index)
}

fn suits(graph: &Graph, job: Job, one: &Loop) -> bool {
    let header = one.header;
    let leaves = graph.cfg[header]
        .succs
        .iter()
        .any(|&succ| !one.contains(succ));
    let is_idle = one.latch.is_some_and(|latch| graph.is_empty(latch));
    let is_tested_last = one
        .test(graph)
        .is_some_and(|test| is_idle || test.block != header);
    graph.op(graph.terminator(header)) == Op::Brif
        && leaves
        && !graph.cfg[header].cold
        && one.latch.is_some()
        && !is_tested_last
        && graph
            .nodes(header)
            .map(|value| weight(graph, value))
            .sum::<u32>()
            <= MAX_WEIGHT
        // The layout copies the test of such a loop anyway, but cannot decide it.
        && (first_outcome(graph, one).is_some() || !one.always_calls(graph, job))
        && graph.can_copy(&[header])
}
