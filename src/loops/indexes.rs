//! Narrow indexes that are extended in a loop, and the tests before it that they do not wrap.

use super::counters::Affine;
use super::form::Loop;
use crate::analysis::sums::Sum;
use crate::analysis::{Bounds, View};
use crate::compose::Composer;
use crate::dag::{Graph, Op, Value};
use crate::types::Type;
use cranelift_codegen::ir::condcodes::IntCC;

/// With more iterations than this, a test could itself overflow.
pub const MAX_ITERATIONS: i64 = 1 << 31;

/// `base + offset + step * iteration` stays within limits, for a range of offsets.
struct Index {
    base: Value,
    step: Value,
    limits: Bounds,
    offsets: (i64, i64),
}

#[derive(Default)]
pub struct Indexes(Vec<Index>);

impl Indexes {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// What an extension to i64 gives if the conditions hold: a counter plus a constant. That stays
    /// apart, so that neighbouring elements are seen to be.
    pub fn assume(
        &mut self,
        graph: &mut Graph,
        one: &Loop,
        extension: Value,
    ) -> Option<(Affine, i64)> {
        let (op, entry) = (graph.op(extension), one.entry(graph));
        let view = if op == Op::Sextend {
            View::Signed
        } else {
            View::Unsigned
        };
        let narrow = Affine::of(graph, one, graph.args(extension)[0])?;
        let mut start = Sum::of(graph, narrow.start, |_| true);
        let offset = if start.terms.is_empty() {
            0
        } else {
            std::mem::take(&mut start.constant)
        };
        let mut composer = Composer::at(graph, entry);
        let base = start.compute(&mut composer);
        let [base, step] = [(op, base), (Op::Sextend, narrow.step)]
            .map(|(op, value)| composer.op(op, Type::I64, &[value]));
        let limits = view.limits(start.ty);
        match self
            .0
            .iter_mut()
            .find(|index| (index.base, index.step, index.limits) == (base, step, limits))
        {
            Some(Index { offsets, .. }) => {
                *offsets = (offsets.0.min(offset), offsets.1.max(offset))
            }
            None => self.0.push(Index {
                base,
                step,
                limits,
                offsets: (offset, offset),
            }),
        }
        Some((Affine { start: base, step }, offset))
    }

    /// `last` is the number of the last iteration. It must be below [`MAX_ITERATIONS`].
    pub fn conditions(&self, composer: &mut Composer, last: Value) -> Vec<Value> {
        let mut all = Vec::new();
        for &Index {
            base,
            step,
            limits,
            offsets,
        } in &self.0
        {
            let end = Affine { start: base, step }.after(composer, last);
            let (floor, ceiling) = (limits.0 as i64 - offsets.0, limits.1 as i64 - offsets.1);
            let step = composer.graph.signed_constant(step);
            let [falls, rises] = [-1, 1].map(|sign| step.is_none_or(|step| step.signum() == sign));
            let tests = [
                (falls, end, IntCC::SignedGreaterThanOrEqual, floor),
                (rises, end, IntCC::SignedLessThanOrEqual, ceiling),
                (
                    offsets.0 < 0 && (rises || !falls),
                    base,
                    IntCC::SignedGreaterThanOrEqual,
                    floor,
                ),
                (
                    offsets.1 > 0 && (falls || !rises),
                    base,
                    IntCC::SignedLessThanOrEqual,
                    ceiling,
                ),
            ];
            let needed = tests.into_iter().filter(|test| test.0);
            all.extend(needed.map(|(_, value, cc, limit)| composer.compare_with(cc, value, limit)));
        }
        all
    }
}
