//! Demanded bits across blocks: an argument loses the mask or extension that only changes
//! bits which no user of the parameter reads.
//!
//! Unlike a rule, this changes the value of the parameter, so it forgets all facts.

use crate::analysis::Facts;
use crate::analysis::demanded::{bits_read, everywhere};
use crate::dag::{Graph, Op, Use, Value};
use crate::rules::Rewriter;

/// How many uses are looked at before the whole function is.
const MAX_USES: usize = 8;

pub fn trim(rewriter: &mut Rewriter) {
    let graph = &mut *rewriter.graph;
    if !rewriter.job.optimizes() || rewriter.job.has_labels() {
        return;
    }
    let mut trimmable = Vec::new();
    let params = graph.cfg.blocks().flat_map(|block| graph.params(block));
    for param in params.copied().filter(|&param| graph.is_live(param)) {
        let incoming = graph.inputs(param).iter().enumerate();
        trimmable.extend(incoming.filter_map(|(edge, &x)| Some((param, edge, trimmed(graph, x)?))));
    }
    trimmable.retain(|&(param, ..)| !is_read_whole(graph, param));
    if trimmable.is_empty() {
        return;
    }
    let demanded = everywhere(graph);
    trimmable.retain(|&(param, _, (_, kept))| demanded[param] & !kept == 0);
    if !trimmable.is_empty() {
        *rewriter.facts = Facts::default();
    }
    for (param, edge, (source, _)) in trimmable {
        graph.set_input(param, edge, source);
    }
}

/// Whether some user reads every bit, however little of its own result is read.
fn is_read_whole(graph: &Graph, param: Value) -> bool {
    graph
        .each_use(param)
        .take(MAX_USES)
        .any(|Use { user, slot }| {
            let node = graph.node(user);
            node.op != Op::Param
                && (!node.ty.in_gpr() || bits_read(graph, &node, slot, 1).is_none())
        })
}

/// What a mask or extension with no other user is applied to, and the bits that it keeps.
fn trimmed(graph: &Graph, argument: Value) -> Option<(Value, u64)> {
    let node = graph.node(argument);
    let [operand, mask, _] = node.args;
    match node.op {
        _ if !node.ty.in_gpr() || graph.uses(argument) != 1 => None,
        Op::Band => Some((operand, graph.constant(mask)? as u64)),
        Op::Uextend | Op::Sextend if graph.op(operand) == Op::Ireduce => {
            let whole = graph.args(operand)[0];
            (graph.ty(whole) == node.ty).then_some((whole, graph.ty(operand).mask() as u64))
        }
        _ => None,
    }
}
