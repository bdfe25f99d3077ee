//! Uses what is known of the functions that were compiled before.

use crate::analysis::conduct;
use crate::compose::Composer;
use crate::dag::{Node, Op, Value, Values};
use crate::rules::Rewriter;
use crate::summary::Conduct;
use crate::watch::Step;

/// Replaces the results that are always the same.
pub fn fold_results(rewriter: &mut Rewriter, call: Value) {
    let Some(callee) = conduct::callee(rewriter.graph, rewriter.job, call) else {
        return;
    };
    for result in Values::from_iter(rewriter.graph.users(call)) {
        let Node { op, ty, imm, .. } = rewriter.graph.node(result);
        if let (Op::Result, Some(&Some(bits))) = (op, callee.constants.get(imm as usize))
            && ty.in_gpr()
            && rewriter.takes(Step::FoldResult, call)
        {
            let constant = Composer::before(rewriter.graph, call).int(ty, bits as i64);
            rewriter.graph.replace(result, constant);
        }
    }
}

/// Removes a call that nothing can observe, and says whether it did.
pub fn drop_if_idle(rewriter: &mut Rewriter, call: Value) -> bool {
    let (graph, job) = (&*rewriter.graph, rewriter.job);
    let is_dropped = conduct::callee(graph, job, call)
        .is_some_and(|it| it.conduct == Conduct::Quiet)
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
