//! The addresses that a loop's accesses step through.

use super::Refusal;
use super::checks::Checks;
use crate::analysis::memory::{self, Location};
use crate::analysis::sums::Sum;
use crate::compose::Composer;
use crate::dag::{Access, Graph, Op, Value};
use crate::job::Job;
use crate::loops::counters::Affine;
use crate::loops::form::Loop;
use crate::types::Type;

/// Larger steps could overflow the arithmetic of the checks.
const MAX_STEP: u64 = 1 << 16;

/// `start + step * iteration`, and what is accessed there.
#[derive(Clone)]
pub struct Stream {
    /// The load or store.
    pub access: Value,
    pub location: Location,
    pub ty: Type,
    pub start: Sum,
    pub step: i64,
}

impl Stream {
    /// An index that is extended counts as stepping evenly, and `checks` gets to test that.
    pub fn of(
        graph: &mut Graph,
        job: Job,
        one: &Loop,
        access: Value,
        checks: &mut Checks,
    ) -> Result<Stream, Refusal> {
        let address = Sum::of(graph, memory::address(graph, access), |_| true);
        let (mut start, mut step) = (Sum::zero(Type::I64), 0i64);
        start.constant = address
            .constant
            .wrapping_add(graph.node(access).imm::<Access>().offset.into());
        for &(term, factor) in &address.terms {
            let (first, stride) =
                linear(graph, one, term, checks).ok_or("an address does not step by a constant")?;
            start.add(&first, factor);
            step = step.wrapping_add(stride.wrapping_mul(factor));
        }
        let location = Location::of(graph, job, access);
        let stream = Stream {
            access,
            location,
            ty: graph.ty(access),
            start,
            step,
        };
        Some(stream)
            .filter(|_| step.unsigned_abs() < MAX_STEP)
            .ok_or("an address takes long steps")
    }

    pub fn bytes(&self) -> i64 {
        self.ty.bytes().into()
    }

    /// How far `other` is ahead in each iteration, if that is a small constant.
    pub fn distance_to(&self, other: &Stream) -> Option<i64> {
        let distance = other.start.constant.wrapping_sub(self.start.constant);
        let is_parallel = self.start.terms == other.start.terms && self.step == other.step;
        (is_parallel && i32::try_from(distance).is_ok()).then_some(distance)
    }

    pub fn is_same(&self, other: &Stream) -> bool {
        self.distance_to(other) == Some(0) && self.ty == other.ty
    }

    /// Its address in an iteration.
    pub fn address(
        &self,
        composer: &mut Composer,
        entry: crate::dag::Place,
        iteration: Value,
    ) -> Value {
        let terms = Sum {
            constant: 0,
            ..self.start.clone()
        };
        let base = terms.compute(&mut Composer::at(composer.graph, entry));
        let moved = composer.with(Op::Imul, iteration, self.step);
        let address = composer.binary(Op::Iadd, base, moved);
        composer.with(Op::Iadd, address, self.start.constant)
    }
}

fn linear(graph: &mut Graph, one: &Loop, term: Value, checks: &mut Checks) -> Option<(Sum, i64)> {
    let is_extension =
        matches!(graph.op(term), Op::Uextend | Op::Sextend) && !one.is_invariant(graph, term);
    let (affine, offset) = match is_extension {
        true => checks.indexes.assume(graph, one, term)?,
        false => (Affine::of(graph, one, term)?, 0),
    };
    let mut start = Sum::of(graph, affine.start, |_| true);
    start.constant = start.constant.wrapping_add(offset);
    Some((start, graph.signed_constant(affine.step)?))
}
