//! Branches around the costly form of an operation, where a cheap one usually gives the same.

use crate::analysis::Facts;
use crate::cfg::Block;
use crate::compose::Composer;
use crate::dag::{Graph, Node, Op, Place, Value, Values};
use crate::rules::Rewriter;
use crate::types::Type;
use crate::watch::Step;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};

pub fn run(rewriter: &mut Rewriter) {
    let divides_slowly = rewriter.job.target.divides_slowly();
    let has_any = |ops: &[Op]| ops.iter().any(|&op| rewriter.graph.may_have(op));
    let divides = divides_slowly && has_any(&[Op::Udiv, Op::Sdiv, Op::Urem, Op::Srem]);
    if !divides && !has_any(&[Op::Fmin, Op::Fmax]) {
        return;
    }
    let mut plans = Vec::new();
    for value in rewriter.graph.values() {
        let graph = &*rewriter.graph;
        let step = match (graph.op(value), graph.ty(value)) {
            (Op::Udiv | Op::Sdiv | Op::Urem | Op::Srem, Type::I64) if divides_slowly => {
                Step::ShortDivision
            }
            (Op::Fmin | Op::Fmax, Type::F32 | Type::F64) => Step::OrderedExtreme,
            _ => continue,
        };
        let pays = graph.is_live(value)
            && !graph.cfg[graph.block(value)].cold
            && match step {
                Step::ShortDivision => may_be_short(graph, rewriter.facts, value),
                _ => is_carried(graph, value),
            };
        let is_paired = plans
            .last()
            .is_some_and(|&(_, first, _)| partner(graph, first) == Some(value));
        let partner = pays.then(|| partner(graph, value)).flatten();
        if pays && !is_paired && rewriter.takes(step, value) {
            plans.push((step, value, partner));
        }
    }
    // From the bottom up, so that no node moves to a new block twice.
    let graph = &mut *rewriter.graph;
    plans.sort_by_key(|&(_, value, _)| std::cmp::Reverse(graph.sequence(value)));
    let paired: Vec<_> = plans.iter().filter_map(|plan| plan.2).collect();
    for &(step, value, partner) in plans.iter().filter(|plan| !paired.contains(&plan.1)) {
        match step {
            Step::ShortDivision => shorten_division(graph, value, partner),
            _ => order_extreme(graph, value),
        }
    }
    if !plans.is_empty() {
        graph.tidy();
    }
}

/// Whether the operands may or may not fit in 32 bits.
fn may_be_short(graph: &Graph, facts: &mut Facts, division: Value) -> bool {
    let [a, b] = [0, 1].map(|index| facts.known_bits(graph, graph.args(division)[index]));
    (a.ones | b.ones) >> 32 == 0 && (a.possible() | b.possible()) >> 32 != 0
}

/// The division just below that the same instruction serves, and that adds no trap of its own.
fn partner(graph: &Graph, division: Value) -> Option<Value> {
    let node = graph.node(division);
    let op = match node.op {
        Op::Udiv => Op::Urem,
        Op::Urem => Op::Udiv,
        Op::Sdiv => Op::Srem,
        _ => return None,
    };
    let is_below = |&other: &Value| {
        graph.block(other) == graph.block(division)
            && graph.comes_before(division, graph.place(other))
    };
    graph.find(Node { op, ..node }).find(is_below)
}

/// Whether each iteration of a loop waits for the last one's result.
fn is_carried(graph: &Graph, extreme: Value) -> bool {
    let mut operands = graph.operands(extreme);
    operands.all(|operand| graph.op(operand) != Op::Const)
        && graph.operands(extreme).any(|operand| {
            graph.op(operand) == Op::Param
                && graph.cfg[graph.block(extreme)].loop_header == Some(graph.block(operand))
        })
}

/// Replaces some nodes by parameters. The nodes run if the condition holds, and else `quick`
/// gives their values. Returns the block of the nodes.
fn fork(
    graph: &mut Graph,
    slow: &[Value],
    condition: Value,
    quick: impl Fn(&mut Composer, Node) -> Value,
) -> Block {
    let place = graph.place(slow[0]);
    let join = graph.split_block(place);
    let end = |block| Place::end(block, place.source);
    let arms = graph.branch(end(place.block), condition);
    arms.into_iter().for_each(|arm| graph.jump(arm, join, &[]));
    for &value in slow {
        let (node, [hard, easy]) = (
            graph.node(value),
            arms.map(|arm| graph.exit(arm).with_source(graph.source(value))),
        );
        let incoming = Values::from_slice(&[
            graph.emit_apart(node, hard),
            quick(&mut Composer::at(graph, easy), node),
        ]);
        let param = graph.add_param(join, node.ty, incoming);
        graph.replace(value, param);
    }
    arms[0]
}

fn shorten_division(graph: &mut Graph, first: Value, partner: Option<Value>) {
    let [a, b, _] = graph.args(first);
    let mut composer = Composer::before(graph, first);
    let either = composer.binary(Op::Bor, a, b);
    let high = composer.with(Op::Ushr, either, 32);
    let is_long = composer.compare_with(IntCC::NotEqual, high, 0);
    let divisions = Values::from_iter([first].into_iter().chain(partner));
    fork(graph, &divisions, is_long, |composer, node| {
        let op = if matches!(node.op, Op::Udiv | Op::Sdiv) {
            Op::Udiv
        } else {
            Op::Urem
        };
        let operands = [a, b].map(|operand| composer.op(Op::Ireduce, Type::I32, &[operand]));
        let result = composer.op(op, Type::I32, &operands);
        composer.op(Op::Uextend, Type::I64, &[result])
    });
}

/// The hardware's minimum and maximum are right unless the two are equal or unordered.
fn order_extreme(graph: &mut Graph, extreme: Value) {
    let compare = Node::new(Op::Fcmp, Type::I8, &graph.args(extreme)[..2]);
    let is_tied = Composer::before(graph, extreme).node(compare.with(FloatCC::UnorderedOrEqual));
    let rare = fork(graph, &[extreme], is_tied, |composer, node| {
        let op = if node.op == Op::Fmin {
            Op::MinOrSecond
        } else {
            Op::MaxOrSecond
        };
        composer.node(Node { op, ..node })
    });
    graph.cfg[rare].cold = true;
}
