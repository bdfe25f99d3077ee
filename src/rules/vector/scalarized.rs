//! Turns the same scalar operation on each lane into one on vectors.

use super::vector_of;
use crate::dag::{Node, Op, Value};
use crate::rules::Rewriter;
use crate::types::Type;
use smallvec::{SmallVec, smallvec};

/// How many scalar operations deep a lane is followed.
pub const MAX_DEPTH: u32 = 6;

pub type Lanes = SmallVec<[Value; 16]>;

impl Rewriter<'_, '_> {
    /// The scalars of a vector, if this `insertlane` completes it.
    pub(super) fn inserted_lanes(&self, root: Value) -> Option<Lanes> {
        let ty = self.graph.ty(root);
        let mut lanes: SmallVec<[Option<Value>; 16]> = smallvec![None; ty.lanes() as usize];
        let mut node = self.graph.node(root);
        for _ in 0..lanes.len() {
            if node.op != Op::Insertlane || node.ty != ty {
                break;
            }
            lanes[node.imm as usize].get_or_insert(node.args[1]);
            node = self.graph.node(node.args[0]);
        }
        let first = lanes.iter().position(Option::is_none);
        if let Some(index) = first
            && node.ty == ty
            && (node.op == Op::Splat || (node.op, index) == (Op::ScalarToVector, 0))
        {
            lanes[index] = Some(node.args[0]);
        }
        lanes.into_iter().collect()
    }

    pub fn vectorized(&mut self, root: Value) -> Option<Value> {
        let lanes = self.inserted_lanes(root)?;
        self.gather_operation(self.graph.ty(root), &lanes, MAX_DEPTH)
    }

    /// A vector of these scalars that takes no `insertlane`.
    fn gather(&mut self, ty: Type, lanes: &[Value], depth: u32) -> Option<Value> {
        let nodes: SmallVec<[Node; 16]> = lanes.iter().map(|&v| self.graph.node(v)).collect();
        let first = nodes[0];
        if nodes.iter().all(|node| node.op == Op::Const) {
            let bits = vector_of(ty, |lane| nodes[lane as usize].imm);
            Some(self.graph.add_constant(ty, bits))
        } else if nodes.iter().any(|node| node.ty != ty.lane()) {
            None
        } else if lanes.iter().all(|&lane| lane == lanes[0]) {
            Some(self.add(Node::new(Op::Splat, ty, &lanes[..1])))
        } else if (nodes.iter()).all(|node| (node.op, node.args) == (Op::Extractlane, first.args)) {
            let size = ty.lane().bytes();
            let source = |byte| nodes[(byte / size) as usize].imm as u32 * size + byte % size;
            Some(match (0..16).all(|byte| source(byte) == byte) {
                true => first.args[0],
                false => self.pick_bytes(first.args[0], first.args[0], source),
            })
        } else {
            self.gather_operation(ty, lanes, depth.checked_sub(1)?)
        }
    }

    /// One operand of each of these nodes, as a vector.
    fn gather_operand(
        &mut self,
        ty: Type,
        nodes: &[Value],
        slot: usize,
        depth: u32,
    ) -> Option<Value> {
        let operands: Lanes = nodes
            .iter()
            .map(|&v| self.graph.node(v).args[slot])
            .collect();
        self.gather(ty, &operands, depth)
    }

    /// Whether these are one operation with one immediate, and have no other users.
    fn are_all(&self, op: Op, values: &[Value]) -> bool {
        let imm = self.graph.node(values[0]).imm;
        let alike = |&v: &Value| self.graph.op(v) == op && self.graph.node(v).imm == imm;
        values
            .iter()
            .all(|value| alike(value) && self.one_use(*value))
    }

    /// The mask of these scalar compares.
    pub(super) fn gather_compares(
        &mut self,
        ty: Type,
        compares: &[Value],
        depth: u32,
    ) -> Option<Value> {
        let first = self.graph.node(compares[0]);
        let of_lanes = |&v: &Value| self.graph.ty(self.graph.node(v).args[0]) == ty.lane();
        if !self.are_all(Op::Icmp, compares) || !compares.iter().all(of_lanes) {
            return None;
        }
        let a = self.gather_operand(ty, compares, 0, depth)?;
        let b = self.gather_operand(ty, compares, 1, depth)?;
        Some(self.add(Node::new(Op::Icmp, ty, &[a, b]).with(first.imm)))
    }

    fn gather_selects(&mut self, ty: Type, selects: &[Value], depth: u32) -> Option<Value> {
        let conditions: Lanes = selects
            .iter()
            .map(|&v| self.graph.node(v).args[0])
            .collect();
        let mask = self.gather_compares(ty, &conditions, depth)?;
        let a = self.gather_operand(ty, selects, 1, depth)?;
        let b = self.gather_operand(ty, selects, 2, depth)?;
        Some(self.add(Node::new(Op::Bitselect, ty, &[mask, a, b])))
    }

    /// A lane without the others' operation has it with the operand that changes nothing.
    fn gather_operation(&mut self, ty: Type, lanes: &[Value], depth: u32) -> Option<Value> {
        if self.are_all(Op::Select, lanes) {
            return self.gather_selects(ty, lanes, depth);
        }
        let describe = |&lane: &Value| {
            let op = self.graph.op(lane);
            let (vector_op, neutral) = match op {
                Op::Iadd | Op::Isub | Op::Bor | Op::Bxor | Op::Umax => (op, 0),
                Op::Imul => (op, 1),
                Op::Band | Op::Umin => (op, u64::MAX),
                Op::Ishl => (Op::Psllv, 0),
                Op::Ushr => (Op::Psrlv, 0),
                Op::Sshr => (Op::Psrav, 0),
                _ => return None,
            };
            (self.one_use(lane) && self.native(vector_op, ty)).then_some((op, vector_op, neutral))
        };
        let (op, vector_op, neutral) = lanes.iter().rev().find_map(describe)?;
        let neutral = self.int(ty.lane(), neutral);
        let operands = |&lane: &Value| match self.graph.node(lane) {
            node if node.op == op && self.one_use(lane) => (node.args[0], node.args[1]),
            _ => (lane, neutral),
        };
        let (left, right): (Lanes, Lanes) = lanes.iter().map(operands).unzip();
        let left = self.gather(ty, &left, depth)?;
        if op.info().shift && right.iter().all(|&count| count == right[0]) {
            return Some(self.add(Node::new(op, ty, &[left, right[0]])));
        }
        let mut right = self.gather(ty, &right, depth)?;
        if op.info().shift {
            let modulus = self.int(ty, self.top_bit(ty));
            right = self.add(Node::new(Op::Band, ty, &[right, modulus]));
        }
        Some(self.add(Node::new(vector_op, ty, &[left, right])))
    }
}
