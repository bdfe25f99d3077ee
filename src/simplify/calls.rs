//! Uses what is known of the functions that were compiled before.

use crate::analysis::conduct;
use crate::compose::Composer;
use crate::dag::{Node, Op, Value, Values};
use crate::rules::Rewriter;
use crate::summary::Returned;
use crate::watch::Step;

/// Replaces the results that are always the same, or one of the arguments.
pub fn fold_results(rewriter: &mut Rewriter, call: Value) {
    let Some(callee) = conduct::callee(rewriter.graph, rewriter.job, call) else {
        return;
    };
    for result in Values::from_iter(rewriter.graph.users(call)) {
        let Node { op, ty, imm, .. } = rewriter.graph.node(result);
        let (Op::Result, Some(&Some(returned))) = (op, callee.results.get(imm as usize)) else {
            continue;
        };
        // An argument would need a register across a call that stays.
        let pays = matches!(returned, Returned::Constant(_)) || callee.conduct.is_quiet();
        if pays && ty.in_gpr() && rewriter.takes(Step::FoldResult, call) {
            let graph = &mut *rewriter.graph;
            let known = match returned {
                Returned::Constant(bits) => Composer::before(graph, call).int(ty, bits as i64),
                Returned::Argument(index) => {
                    let argument = graph.inputs(call)[index];
                    Composer::before(graph, call).resize(argument, ty, Op::Uextend)
                }
            };
            graph.replace(result, known);
        }
    }
}

/// Removes a call that nothing can observe, and says whether it did.
pub fn drop_if_idle(rewriter: &mut Rewriter, call: Value) -> bool {
    let (graph, job) = (&*rewriter.graph, rewriter.job);
    let is_dropped = conduct::callee(graph, job, call).is_some_and(|it| it.conduct.is_quiet())
        && graph.uses(call) == 0
        && graph
            .source(call)
            .expand()
            .is_some_and(|inst| job.func.debug_tags.get(inst).is_empty())
        && rewriter.takes(Step::DropCall, call);
    if is_dropped {
        rewriter.graph.unpin(call);
    }
    is_dropped
}
