//! What a value comes to, if some parameters are taken to be constants.

use crate::dag::{Graph, Op, Value};
use crate::meaning;
use crate::types::Type;

/// How many levels of operands are looked into.
const MAX_DEPTH: u32 = 4;

/// `argument` says what a parameter stands for.
pub fn evaluate(graph: &Graph, value: Value, argument: &impl Fn(Value) -> Value) -> Option<u128> {
    within(graph, value, argument, MAX_DEPTH)
}

fn within(
    graph: &Graph,
    value: Value,
    argument: &impl Fn(Value) -> Value,
    depth: u32,
) -> Option<u128> {
    let node = graph.node(value);
    match node.op {
        Op::Const => Some(node.imm),
        Op::Param => graph.constant(argument(value)),
        Op::GuardedSelect => None,
        _ if depth == 0 || !node.op.is_pure() || !node.ty.in_gpr() => None,
        _ => {
            let mut operands = [(Type::Void, 0); 3];
            for (known, &operand) in operands.iter_mut().zip(node.operands()) {
                *known = (
                    graph.ty(operand),
                    within(graph, operand, argument, depth - 1)?,
                );
            }
            meaning::compute(node, &operands[..node.operands().len()])
        }
    }
}

/// The position of the successor that a `brif` or `br_table` goes to, given its operand.
pub fn successor(graph: &Graph, branch: Value, operand: u128) -> usize {
    let node = graph.node(branch);
    match node.op {
        Op::BrTable => {
            let table = &graph.jump_tables[node.imm as usize];
            table[operand.min(table.len() as u128 - 1) as usize] as usize
        }
        _ => usize::from(operand == 0),
    }
}
