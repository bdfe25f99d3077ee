//! Questions that the vector rules put to the analysis of byte origins.

use super::vector_of;
use crate::analysis::lanes::{MAX_STEPS, Origin, Origins, Run};
use crate::dag::{Graph, Op, Value};
use crate::rules::Rewriter;
use crate::types::Type;

const EITHER_HALF: &[u32] = &[0, 1];

impl Rewriter<'_, '_> {
    /// Follows `count` bytes of a value back, node by node, until they lie in one piece of a
    /// vector that `accept` has an answer for.
    fn find_run<T>(
        &mut self,
        value: Value,
        count: u32,
        index: impl Fn(u32) -> u32,
        accept: impl Fn(&Graph, Run) -> Option<T>,
    ) -> Option<T> {
        let mut bytes = Origins::from_fn(|i| match (i as u32) < count {
            true => Origin::Byte(value, index(i as u32) as u8),
            false => Origin::Any,
        });
        for _ in 0..MAX_STEPS {
            if let Some(run) = Run::whole(&bytes[..count as usize])
                && self.graph.ty(run.value).is_vector()
                && let Some(answer) = accept(self.graph, run)
            {
                return Some(answer);
            }
            bytes = bytes.step(self.graph, self.facts)?;
        }
        None
    }

    /// The multiplication or shift, and the lane of it, that a lane was moved from.
    pub(super) fn product_origin(
        &mut self,
        ty: Type,
        value: Value,
        lane: u32,
    ) -> Option<(Value, u32)> {
        let size = ty.lane().bytes();
        let in_lane = |i| lane * size + i;
        self.find_run(value, size, in_lane, |graph, run| {
            (matches!(graph.op(run.value), Op::Imul | Op::Ishl) && run.start % size == 0)
                .then_some((run.value, run.start / size))
        })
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
        let low_halves = |i| i / size * 2 * size + i % size;
        self.find_run(value, 8, low_halves, |_, run| {
            let half = halves.iter().find(|&&half| run.start == 8 * half)?;
            Some((run.value, u64::from(*half)))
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
}
