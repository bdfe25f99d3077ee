//! Gives a last call a return of its own, where the front end has led all paths to one.

use crate::analysis::conduct;
use crate::cfg::Block;
use crate::dag::{Copies, Graph, Op};
use crate::job::Job;
use crate::rules::Rewriter;
use crate::watch::Step;

pub fn run(rewriter: &mut Rewriter) {
    let (graph, job) = (&*rewriter.graph, rewriter.job);
    if job.callees.is_none() || job.has_labels() {
        return;
    }
    let mut plans = Vec::new();
    for exit in graph
        .cfg
        .blocks()
        .filter(|&it| only_returns(graph, job, it))
    {
        let preds = graph.cfg[exit].preds.iter();
        let callers = preds.filter(|&&pred| returns_light_call(graph, job, pred, exit));
        plans.extend(callers.map(|&pred| (pred, exit)));
    }
    plans.retain(|&(pred, _)| rewriter.takes(Step::CopyReturn, rewriter.graph.terminator(pred)));
    let (graph, mut copies) = (&mut *rewriter.graph, Copies::default());
    for &(pred, exit) in &plans {
        let own = graph.copy(&[exit], &mut copies).block(exit);
        graph.redirect(pred, own, &graph.arguments(pred));
    }
    if !plans.is_empty() {
        graph.mend(copies);
    }
}

fn only_returns(graph: &Graph, job: Job, block: Block) -> bool {
    let info = &graph.cfg[block];
    info.succs.is_empty()
        && info.preds.len() > 1
        && (graph.nodes(block)).all(|value| conduct::is_return(graph, job, value))
}

/// Whether `pred` ends in a light call, and `exit` returns nothing but its results.
fn returns_light_call(graph: &Graph, job: Job, pred: Block, exit: Block) -> bool {
    let mut before = graph.nodes_backwards(pred).skip(1);
    let Some(call) = before.find(|&value| graph.op(value) != Op::Result) else {
        return false;
    };
    let is_its_result = |value| {
        graph.block(value) == exit && graph.op(value) == Op::Param && {
            let passed = graph.argument(value, pred);
            graph.op(passed) == Op::Result && graph.args(passed)[0] == call
        }
    };
    conduct::callee(graph, job, call).is_some_and(|callee| callee.is_light())
        && graph.operands(graph.terminator(exit)).all(is_its_result)
}
