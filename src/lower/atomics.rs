//! Reads what an atomic update found from the flags of the locked instruction, where those say
//! all that its users want. That saves a `xadd` and a compare, or a whole compare-and-swap loop.

use crate::analysis::demanded;
use crate::compose::Composer;
use crate::cond::Cond;
use crate::dag::{Graph, Node, Op, Value};
use crate::job::Job;
use crate::rules::Rewriter;
use crate::types::Type;
use crate::watch::Step;
use cranelift_codegen::ir::{AtomicRmwOp, InstructionData};

pub fn run(rewriter: &mut Rewriter) {
    let (graph, job) = (&*rewriter.graph, rewriter.job);
    if !graph.has_atomic_updates {
        return;
    }
    let updates: Vec<_> = graph
        .values()
        .filter_map(|old| Some((old, update_of(graph, job, old)?)))
        .collect();
    if updates.is_empty() {
        return;
    }
    let demanded = demanded::everywhere(graph);
    for (old, op) in updates {
        let graph = &*rewriter.graph;
        let (ty, update) = (graph.ty(old), graph.args(old)[0]);
        let (operand, flags) = (
            graph.inputs(update)[1],
            Node::new(Op::LockedFlags, Type::Flags, &[update]),
        );
        if let Some(bit) =
            changed_bit(graph, op, operand).filter(|bit| demanded[old] & !(1 << bit) == 0)
            && rewriter.takes(Step::LockForFlags, old)
        {
            rewriter.facts.forget_users(rewriter.graph, old);
            let mut composer = Composer::before(rewriter.graph, old);
            let was_set = condition(&mut composer, flags.with(u64::from(bit)), Cond::B);
            let wide = composer.resize(was_set, ty, Op::Uextend);
            let in_place = composer.with(Op::Ishl, wide, bit.into());
            rewriter.graph.replace(old, in_place);
        } else if let Some(compare) = matching_compare(rewriter.graph, op, old, operand)
            && rewriter.takes(Step::LockForFlags, old)
        {
            let cond = rewriter.cond_of(rewriter.graph.node(compare).imm());
            let holds = condition(&mut Composer::before(rewriter.graph, old), flags, cond);
            rewriter.graph.replace(compare, holds);
        }
    }
}

/// The operation of the `atomic_rmw` whose result this is.
fn update_of(graph: &Graph, job: Job, old: Value) -> Option<AtomicRmwOp> {
    let is_whole = graph.op(old) == Op::Result
        && graph.is_live(old)
        && graph.inputs(graph.args(old)[0]).len() == 2;
    match job.func.dfg.insts[graph.source(old).expand().filter(|_| is_whole)?] {
        InstructionData::AtomicRmw { op, .. } => Some(op),
        _ => None,
    }
}

fn condition(composer: &mut Composer, flags: Node, cond: Cond) -> Value {
    let flags = composer.node(flags);
    composer.node(Node::new(Op::Setcc, Type::I8, &[flags]).with(cond))
}

/// The only bit that the update can change. There is no `bts` of a byte.
fn changed_bit(graph: &Graph, op: AtomicRmwOp, operand: Value) -> Option<u32> {
    let (ty, bits) = (graph.ty(operand), graph.constant(operand)?);
    let changed = match op {
        AtomicRmwOp::Or | AtomicRmwOp::Xor => bits,
        AtomicRmwOp::And => !bits & ty.mask(),
        _ => return None,
    };
    (changed.is_power_of_two() && ty != Type::I8).then(|| changed.ilog2())
}

/// The only user of the old value, if it compares that with what was subtracted.
fn matching_compare(graph: &Graph, op: AtomicRmwOp, old: Value, operand: Value) -> Option<Value> {
    let compare = graph
        .users(old)
        .next()
        .filter(|&user| graph.op(user) == Op::Icmp && graph.uses(old) == 1)?;
    let [first, second, _] = graph.args(compare);
    let is_subtracted = match op {
        AtomicRmwOp::Sub => second == operand,
        AtomicRmwOp::Add => {
            let sum = graph
                .constant(second)?
                .wrapping_add(graph.constant(operand)?);
            sum & graph.ty(old).mask() == 0
        }
        _ => false,
    };
    (first == old && is_subtracted).then_some(compare)
}
