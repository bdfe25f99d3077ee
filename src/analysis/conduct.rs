//! What a call is known to do, and what the function itself does as its callers see it.

use super::memory::{self, Location};
use crate::cfg::Block;
use crate::dag::{Graph, Op, Value};
use crate::job::Job;
use crate::summary::{Conduct, Returned, Summary};
use crate::types::low_bits;
use cranelift_codegen::ir::{ArgumentPurpose, Opcode};
use smallvec::SmallVec;

/// The summary of the function that a node calls.
pub fn callee<'a>(graph: &Graph, job: Job<'a>, value: Value) -> Option<&'a Summary> {
    let call = graph.source(value).expand();
    job.callee(call.filter(|_| graph.op(value) == Op::Intrinsic)?)
}

/// Whether a call, an atomic or the like leaves memory as it was.
pub fn only_reads(graph: &Graph, job: Job, value: Value) -> bool {
    callee(graph, job, value).is_some_and(|callee| !callee.conduct.writes)
}

pub fn is_return(graph: &Graph, job: Job, value: Value) -> bool {
    let returns = |inst| job.func.dfg.insts[inst].opcode() == Opcode::Return;
    graph.op(value) == Op::Intrinsic && graph.source(value).expand().is_some_and(returns)
}

/// Of the registers and the frame, which are not known yet, it says the worst.
pub fn summarize(graph: &Graph, job: Job) -> Summary {
    let mut conduct = match job.stack_limit() {
        Some(limit) if limit.handler.is_some() => Conduct::ANYTHING,
        limit => Conduct {
            writes: false,
            stops: limit.is_some() || graph.cfg.has_cycles(),
        },
    };
    let mut results: Option<SmallVec<[Option<Returned>; 1]>> = None;
    let mut has_other_exit = false;
    for block in graph.cfg.blocks() {
        let last = graph.terminator(block);
        let returns = is_return(graph, job, last);
        if returns {
            let these = || graph.operands(last).map(|it| returned(graph, job, it));
            let all = results.get_or_insert_with(|| these().collect());
            for (known, this) in all.iter_mut().zip(these()) {
                known.take_if(|known| Some(*known) != this);
            }
        } else {
            has_other_exit |= graph.cfg[block].succs.is_empty() && graph.op(last) != Op::Trap;
        }
        for value in graph.nodes(block) {
            if conduct == Conduct::ANYTHING {
                break;
            } else if graph.is_pinned(value) && !(returns && value == last) {
                let Conduct { writes, stops } = of_effect(graph, job, value);
                conduct.writes |= writes;
                conduct.stops |= stops;
            }
        }
    }
    Summary {
        signature: job.func.signature.clone(),
        conduct,
        results: results.filter(|_| !has_other_exit).unwrap_or_default(),
        destroyed: u32::MAX,
        has_frame: true,
    }
}

fn returned(graph: &Graph, job: Job, mut value: Value) -> Option<Returned> {
    if let Some(bits) = graph.constant(value) {
        return Some(Returned::Constant(bits));
    }
    let signature = &job.func.signature;
    let [result] = signature.returns[..] else {
        return None;
    };
    let bits = result.value_type.bits();
    while graph.ty(value).in_gpr() && graph.ty(value).bits() >= bits {
        let [operand, mask, _] = graph.args(value);
        match graph.op(value) {
            Op::Uextend | Op::Sextend | Op::AnyExtend | Op::Ireduce => value = operand,
            Op::Band if !graph.constant(mask)? & low_bits(bits) == 0 => value = operand,
            // A struct arrives as the address of a copy.
            Op::Param
                if (signature.params.iter()).all(|it| it.purpose == ArgumentPurpose::Normal) =>
            {
                let mut params = graph.params(Block::ENTRY).iter();
                return params.position(|&it| it == value).map(Returned::Argument);
            }
            _ => break,
        }
    }
    None
}

fn of_effect(graph: &Graph, job: Job, value: Value) -> Conduct {
    match graph.op(value) {
        Op::Intrinsic => callee(graph, job, value).map_or(Conduct::ANYTHING, |it| it.conduct),
        Op::MaskedStore => Conduct::ANYTHING,
        op => Conduct {
            writes: op == Op::Store && !Location::of(graph, job, value).is_in_frame(),
            stops: memory::may_trap(graph, value),
        },
    }
}
