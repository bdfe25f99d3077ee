//! Questions that the vector rules put to the analysis of byte origins.

use super::vector_of;
use crate::analysis::lanes::{MAX_STEPS, Origin, Origins};
use crate::dag::{Op, Value};
use crate::rules::Rewriter;
use crate::types::Type::{self, I8X16};

const EITHER_HALF: &[u32] = &[0, 1];

impl Rewriter<'_, '_> {
    /// Follows some bytes back, node by node, until `accept` gives an answer.
    fn search_origins<T>(
        &mut self,
        mut bytes: Origins,
        mut accept: impl FnMut(&mut Self, &Origins) -> Option<T>,
    ) -> Option<T> {
        for _ in 0..MAX_STEPS {
            if let Some(answer) = accept(self, &bytes) {
                return Some(answer);
            }
            bytes = bytes.step(self.graph, self.facts)?;
        }
        None
    }

    /// Some bytes of a value, gathered at the start.
    fn bytes_of(value: Value, count: u32, index: impl Fn(u32) -> u32) -> Origins {
        Origins::from_fn(|i| match (i as u32) < count {
            true => Origin::Byte(value, index(i as u32) as u8),
            false => Origin::Any,
        })
    }

    /// The vector and the first byte, if these bytes lie in one piece.
    fn as_run(&self, bytes: &Origins) -> Option<(Value, u32)> {
        let Origin::Byte(source, first) = bytes[0] else {
            return None;
        };
        let follows = |(k, &byte)| byte == Origin::Any || byte == Origin::Byte(source, first + k);
        (self.graph.ty(source).is_vector() && (0..).zip(bytes.iter()).all(follows))
            .then_some((source, first.into()))
    }

    /// The multiplication or shift, and the lane of it, that a lane was moved from.
    pub(super) fn product_origin(
        &mut self,
        ty: Type,
        value: Value,
        lane: u32,
    ) -> Option<(Value, u32)> {
        let size = ty.lane().bytes();
        self.search_origins(
            Self::bytes_of(value, size, |i| lane * size + i),
            |this, bytes| {
                let (source, first) = this.as_run(bytes)?;
                (matches!(this.graph.op(source), Op::Imul | Op::Ishl) && first % size == 0)
                    .then_some((source, first / size))
            },
        )
    }

    /// A vector of these bytes, and how many shuffles it takes. Without `may_shuffle` it
    /// is a constant, or exists already.
    pub(super) fn assemble(&mut self, bytes: Origins, may_shuffle: bool) -> Option<(Value, u32)> {
        let traced = bytes.trace(self.graph, self.facts);
        if let Some(vector) = self.existing(bytes[0], &traced) {
            return Some((vector, 0));
        }
        (may_shuffle || traced.sources().is_empty()).then_some(())?;
        let (vector, _) = (self.vector_from(&traced)).or_else(|| self.vector_from(&bytes))?;
        Some((vector, (!self.is_constant(vector)).into()))
    }

    /// The vector whose bytes come from `traced`, if the `first` of them passed through one.
    fn existing(&mut self, mut first: Origin, traced: &Origins) -> Option<Value> {
        for _ in 0..MAX_STEPS {
            if let Origin::Byte(source, 0) = first
                && self.graph.ty(source).is_vector()
                && Origins::of(self.graph, source).trace(self.graph, self.facts) == *traced
            {
                return Some(source);
            }
            first = first.step(self.graph, self.facts)?;
        }
        None
    }

    /// The narrower vector, and the half of it, that the low halves of the lanes are.
    fn widened_from(&mut self, ty: Type, value: Value, halves: &[u32]) -> Option<(Value, u64)> {
        self.vector(self.graph.ty(value))?;
        let size = ty.narrowed()?.lane().bytes();
        let low_halves = Self::bytes_of(value, 8, |i| i / size * 2 * size + i % size);
        self.search_origins(low_halves, |this, bytes| {
            let (source, first) = this.as_run(bytes)?;
            let half = halves.iter().find(|&&half| first == 8 * half)?;
            Some((source, u64::from(*half)))
        })
    }

    pub fn high_words_widened(&mut self, value: Value) -> Option<Value> {
        let (source, _) = self.widened_from(Type::I32X4, value, &[1])?;
        Some(source)
    }

    pub fn widened_half(&mut self, ty: Type, a: Value, b: Value) -> Option<u64> {
        let (_, half) = self.widened_from(ty, a, EITHER_HALF)?;
        (self.is_constant(b) || self.widened_from(ty, b, EITHER_HALF)?.1 == half).then_some(half)
    }

    pub fn unwidened(&mut self, ty: Type, value: Value) -> Value {
        match (self.graph.constant(value), ty.narrowed()) {
            (Some(bits), Some(narrow)) => {
                let twice = vector_of(narrow, |lane| ty.lane_of(bits, lane % ty.lanes()));
                self.graph.add_constant(narrow, twice)
            }
            _ => self
                .widened_from(ty, value, EITHER_HALF)
                .map_or(value, |(source, _)| source),
        }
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
