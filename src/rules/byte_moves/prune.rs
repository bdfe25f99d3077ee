//! The step before the rules that drops unread lanes.

use crate::analysis::lanes::{demanded_bytes, instruction_of};
use crate::dag::{Graph, Node, Op, Value};
use crate::shuffle::Mask;
use crate::shuffle::positions::ALL_BYTES;

/// Drops the shuffles and inserts that change only bytes which no user reads, and the
/// vectors of which none is read. Unlike a rule it sees all users, and through block
/// parameters. Values change in the other bytes, so it must run before any fact is known.
pub fn prune_lanes(graph: &mut Graph) {
    if !graph.may_have_vectors() {
        return;
    }
    let demanded = demanded_bytes(graph);
    for value in graph.values() {
        if !graph.ty(value).is_vector() || !graph.is_live(value) {
            continue;
        }
        let (node, bytes) = (graph.node(value), demanded[value]);
        if bytes == ALL_BYTES || !node.op.is_pure() || node.op == Op::Const {
            continue;
        }
        let replacement = match bytes {
            0 => Some(graph.add_constant(node.ty, 0)),
            _ => operand_in_place(graph, &node, bytes),
        };
        if let Some(replacement) = replacement {
            graph.replace(value, replacement);
        }
    }
}

fn operand_in_place(graph: &Graph, node: &Node, bytes: u16) -> Option<Value> {
    let (instruction, operands) = instruction_of(graph, node)?;
    let picks = instruction.picks()?;
    let in_place = |&slot: &usize| picks.misfits(&Mask::of_source(slot)) & bytes == 0;
    let operand = operands[(0..2).find(in_place)?];
    graph.ty(operand).is_vector().then_some(operand)
}
