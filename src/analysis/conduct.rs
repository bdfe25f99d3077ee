//! What a call is known to do, and what the function itself does as its callers see it.

use super::memory::{self, Location};
use crate::dag::{Graph, Op, Value};
use crate::job::Job;
use crate::summary::{Conduct, Summary};
use cranelift_codegen::ir::Opcode;
use smallvec::SmallVec;

/// The summary of the function that a node calls.
pub fn callee<'a>(graph: &Graph, job: Job<'a>, value: Value) -> Option<&'a Summary> {
    let call = graph.source(value).expand();
    job.callee(call.filter(|_| graph.op(value) == Op::Intrinsic)?)
}

/// Whether a call, an atomic or the like leaves memory as it was.
pub fn only_reads(graph: &Graph, job: Job, value: Value) -> bool {
    callee(graph, job, value).is_some_and(|callee| callee.conduct < Conduct::Anything)
}

pub fn is_return(graph: &Graph, job: Job, value: Value) -> bool {
    let returns = |inst| job.func.dfg.insts[inst].opcode() == Opcode::Return;
    graph.op(value) == Op::Intrinsic && graph.source(value).expand().is_some_and(returns)
}

/// Of the registers and the frame, which are not known yet, it says the worst.
pub fn summarize(graph: &Graph, job: Job) -> Summary {
    let mut conduct = match job.stack_limit() {
        Some(limit) if limit.handler.is_some() => Conduct::Anything,
        None if !graph.cfg.has_cycles() => Conduct::Quiet,
        _ => Conduct::Stops,
    };
    let mut constants: Option<SmallVec<[Option<u128>; 1]>> = None;
    let mut has_other_exit = false;
    for value in graph.cfg.blocks().flat_map(|block| graph.nodes(block)) {
        if is_return(graph, job, value) {
            let returned = || graph.operands(value).map(|result| graph.constant(result));
            let all = constants.get_or_insert_with(|| returned().collect());
            for (known, this) in all.iter_mut().zip(returned()) {
                known.take_if(|known| Some(*known) != this);
            }
        } else if graph.is_pinned(value) && graph.op(value) != Op::Jump {
            let is_last = graph.cfg[graph.block(value)].succs.is_empty()
                && graph.terminator(graph.block(value)) == value;
            has_other_exit |= is_last && graph.op(value) != Op::Trap;
            conduct = conduct.max(of_effect(graph, job, value));
        }
    }
    Summary {
        signature: job.func.signature.clone(),
        conduct,
        constants: constants.filter(|_| !has_other_exit).unwrap_or_default(),
        destroyed: u32::MAX,
        has_frame: true,
    }
}

fn of_effect(graph: &Graph, job: Job, value: Value) -> Conduct {
    match graph.op(value) {
        Op::Intrinsic => callee(graph, job, value).map_or(Conduct::Anything, |it| it.conduct),
        Op::MaskedStore => Conduct::Anything,
        Op::Store if !Location::of(graph, job, value).is_in_frame() => Conduct::Anything,
        _ if memory::may_trap(graph, value) => Conduct::Stops,
        _ => Conduct::Quiet,
    }
}
