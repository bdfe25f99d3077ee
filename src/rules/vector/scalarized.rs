//! The terms of `isle/combine/vector_scalarized.isle`.

use super::vector_of;
use crate::dag::{Node, Op, Value};
use crate::rules::Rewriter;
use crate::types::{Type, low_bits};
use cranelift_codegen::ir::condcodes::IntCC;
use smallvec::{SmallVec, smallvec};

/// How many scalar operations deep a lane is followed.
const MAX_DEPTH: u32 = 6;
/// Enough for a tree over sixteen lanes, each behind a compare and an extension.
const MAX_TREE_NODES: usize = 64;

type Lanes = SmallVec<[Value; 16]>;

impl Rewriter<'_, '_> {
    /// The scalars of a vector, if this `insertlane` completes it.
    fn inserted_lanes(&self, root: Value) -> Option<Lanes> {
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
    fn gather_compares(&mut self, ty: Type, compares: &[Value], depth: u32) -> Option<Value> {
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

    pub fn spread_bits(&mut self, root: Value) -> Option<Value> {
        let (lanes, ty) = (self.inserted_lanes(root)?, self.graph.ty(root));
        let as_masks = lanes.iter().all(|&lane| self.is_mask(ty.lane(), lane));
        if !as_masks && !lanes.iter().all(|&lane| self.is_bit(lane)) {
            return None;
        }
        let origins: SmallVec<[_; 16]> = lanes.iter().map(|&v| self.bit_origin(v, 0)).collect();
        let scalar = origins[0].0;
        if origins.iter().any(|&(other, _)| other != scalar) || origins[0] == origins[1] {
            return None;
        }
        let (width, size) = (ty.lane_bits(), ty.lane().bytes());
        let index = |lane: u32| origins[lane as usize].1;
        let from = self.graph.ty(scalar);
        let spread = if (0..ty.lanes()).all(|lane| index(lane) < width) {
            let lane = match from.bits().cmp(&width) {
                std::cmp::Ordering::Less => self.add(Node::new(Op::Uextend, ty.lane(), &[scalar])),
                std::cmp::Ordering::Equal => scalar,
                std::cmp::Ordering::Greater => {
                    self.add(Node::new(Op::Ireduce, ty.lane(), &[scalar]))
                }
            };
            self.add(Node::new(Op::Splat, ty, &[lane]))
        } else {
            let whole = self.add(Node::new(Op::ScalarToVector, from.vector()?, &[scalar]));
            self.pick_bytes(whole, whole, |byte| {
                index(byte / size) / width * size + byte % size
            })
        };
        let bits = vector_of(ty, |lane| 1u64 << (index(lane) % width));
        let bits = self.graph.add_constant(ty, bits);
        let tested = self.add(Node::new(Op::Band, ty, &[spread, bits]));
        let mask = self.add(Node::new(Op::Icmp, ty, &[tested, bits]).with(IntCC::Equal));
        let kept = self.int(ty, if as_masks { u64::MAX } else { 1 });
        Some(self.add(Node::new(Op::Band, ty, &[mask, kept])))
    }

    /// The earliest bit of a scalar in a general register that this bit is a copy of.
    fn bit_origin(&mut self, value: Value, bit: u32) -> (Value, u32) {
        let mut origin = (value, bit);
        for _ in 0..MAX_DEPTH {
            match self.bit_copied_into(origin.0, origin.1) {
                Some(earlier) if self.graph.ty(earlier.0).in_gpr() => origin = earlier,
                _ => break,
            }
        }
        origin
    }

    fn bit_copied_into(&mut self, value: Value, bit: u32) -> Option<(Value, u32)> {
        let node = self.graph.node(value);
        let (input, constant) = (node.args[0], self.graph.constant(node.args[1]));
        let (top, count) = (
            self.graph.ty(input).bits().checked_sub(1)?,
            constant.map(|k| k as u32),
        );
        let tests_for_nonzero = match node.op {
            Op::Icmp => node.imm::<IntCC>() == IntCC::NotEqual && constant == Some(0) && bit == 0,
            op => op == Op::Bmask,
        };
        let earlier = match node.op {
            Op::Ireduce | Op::Uextend => bit,
            Op::Sextend => bit.min(top),
            Op::Ushr => bit + count?,
            Op::Sshr => (bit + count?).min(top),
            Op::Ishl => bit.checked_sub(count?)?,
            Op::Band if constant? >> bit & 1 != 0 => bit,
            Op::Ineg if bit == 0 => 0,
            _ if tests_for_nonzero => {
                let possible = self.may_be_set(input);
                possible.is_power_of_two().then(|| possible.ilog2())?
            }
            _ => return None,
        };
        (earlier <= top).then_some((input, earlier))
    }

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
