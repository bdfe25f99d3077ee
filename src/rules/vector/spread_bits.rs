//! Finds vectors whose lanes are the bits of one scalar.

use super::scalarized::MAX_DEPTH;
use super::vector_of;
use crate::dag::{Node, Op, Value};
use crate::rules::Rewriter;
use crate::types::Type::{self, I8X16};
use cranelift_codegen::ir::condcodes::IntCC;
use smallvec::SmallVec;

impl Rewriter<'_, '_> {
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

    pub fn scalar_spread_by(&mut self, ty: Type, vector: Value, kept: u128) -> Option<Value> {
        let width = ty.lane_bits();
        if !ty.is_vector() || kept != vector_of(ty, |lane| 1u32 << (lane % width)) {
            return None;
        }
        let node = self.graph.node(vector);
        let (holder, picks) = match node.op {
            Op::Shuffle if node.args[0] == node.args[1] => {
                (self.graph.node(node.args[0]), node.imm)
            }
            _ => (node, vector_of(I8X16, |byte| byte)),
        };
        // The byte of the scalar that a byte of the vector is.
        let source = |byte: u32| match (holder.op, I8X16.lane_of(picks, byte) as u32) {
            (Op::Splat, pick @ 0..32) => Some(pick % holder.ty.lane().bytes()),
            (Op::ScalarToVector, pick) => Some(pick).filter(|&p| p < holder.ty.lane().bytes()),
            _ => None,
        };
        let in_place = |lane| source(lane * width / 8) == Some(lane / 8);
        (0..ty.lanes()).all(in_place).then_some(holder.args[0])
    }
}
