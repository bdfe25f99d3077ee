//! Moves a loop's test from its top to its bottom, by copying the header in front of the loop.
//!
//! The body is then known to run once it is reached, which lets loads and checks leave it.

use super::form::{self, Loop};
use crate::analysis::weight;
use crate::dag::{Copies, Graph, Op};
use crate::rules::Rewriter;
use crate::watch::Step;

/// The most work that is copied.
const MAX_WEIGHT: u32 = 16;

/// Returns whether any loop was rotated.
pub fn run(rewriter: &mut Rewriter) -> bool {
    let mut loops = form::loops(rewriter.graph);
    loops.retain(|one| {
        suits(rewriter.graph, one) && rewriter.takes(Step::RotateLoop, one.name(rewriter.graph))
    });
    let (graph, mut copies) = (&mut *rewriter.graph, Copies::default());
    for one in &loops {
        let guard = graph.copy(&[one.header], &mut copies).block(one.header);
        graph.redirect(one.preheader, guard, &graph.arguments(one.preheader));
    }
    if !loops.is_empty() {
        graph.mend(copies);
    }
    !loops.is_empty()
}

fn suits(graph: &Graph, one: &Loop) -> bool {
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
        && graph.can_copy(&[header])
}
