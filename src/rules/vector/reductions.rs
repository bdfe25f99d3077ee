//! Finds trees of scalar logic over every lane of a vector.

use super::scalarized::Lanes;
use crate::dag::{Node, Op, Value};
use crate::rules::Rewriter;
use crate::types::{Type, low_bits};
use cranelift_codegen::ir::condcodes::IntCC;
use smallvec::{SmallVec, smallvec};

/// Enough for a tree over sixteen lanes, each behind a compare and an extension.
const MAX_TREE_NODES: usize = 64;

impl Rewriter<'_, '_> {
    pub fn test_of_all_lanes(&mut self, logic: Op, root: Value) -> Option<Value> {
        let mut pending: Lanes = smallvec![root];
        let (mut source, mut seen) = (None, 0);
        for _ in 0..MAX_TREE_NODES {
            let Some(value) = pending.pop() else { break };
            let node = self.graph.node(value);
            let [a, b, _] = node.args;
            match node.op {
                Op::Extractlane if node.ty.in_gpr() => {
                    if *source.get_or_insert((a, node.ty)) != (a, node.ty) {
                        return None;
                    }
                    seen |= 1 << node.imm;
                }
                Op::Uextend | Op::Sextend => pending.push(a),
                Op::Icmp
                    if node.imm::<IntCC>() == IntCC::NotEqual
                        && self.graph.constant(b) == Some(0) =>
                {
                    pending.push(a)
                }
                Op::Bor if logic == Op::Bor => pending.extend([a, b]),
                // Two values that are not zero have a bit in common only if they are truth values.
                Op::Band if logic == Op::Band && self.is_truth(a) && self.is_truth(b) => {
                    pending.extend([a, b]);
                }
                _ => return None,
            }
        }
        let (vector, lane) = source?;
        let lanes = lane.vector()?;
        if !pending.is_empty() || seen != low_bits(lanes.lanes()) {
            return None;
        }
        Some(self.reduced(logic, lanes, vector))
    }

    pub fn compare_of_all_lanes(&mut self, logic: Op, root: Value) -> Option<Value> {
        let mut pending: Lanes = smallvec![root];
        let mut compares = SmallVec::<[(Node, Value); 16]>::new();
        for _ in 0..MAX_TREE_NODES {
            let Some(value) = pending.pop() else { break };
            let node = self.graph.node(value);
            match node.op {
                op if op == logic => pending.extend_from_slice(node.operands()),
                Op::Icmp if self.graph.op(node.args[0]) == Op::Extractlane => {
                    compares.push((self.graph.node(node.args[0]), value));
                }
                _ => return None,
            }
        }
        let ty = compares.first()?.0.ty.vector()?;
        if !pending.is_empty() || compares.len() != ty.lanes() as usize {
            return None;
        }
        compares.sort_by_key(|(extract, _)| extract.imm);
        let compares: Lanes = compares.into_iter().map(|(_, compare)| compare).collect();
        let mask = self.gather_compares(ty, &compares, 1)?;
        Some(self.reduced(logic, ty, mask))
    }

    fn reduced(&mut self, logic: Op, lanes: Type, vector: Value) -> Value {
        self.add(match logic {
            Op::Bor => Node::new(Op::VanyTrue, Type::I8, &[vector]),
            _ => Node::new(Op::VallTrue, Type::I8, &[vector]).with(lanes),
        })
    }

    fn is_truth(&mut self, value: Value) -> bool {
        let ty = self.graph.ty(value);
        !self.is_constant(value) && (self.is_bit(value) || self.is_mask(ty, value))
    }
}
