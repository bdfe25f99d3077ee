//! Puts byte origins to the shuffle search.

use crate::analysis::KnownBits;
use crate::analysis::lanes::{Origin, Origins};
use crate::dag::{Access, Op, Value};
use crate::rules::Rewriter;
use crate::shuffle::positions::{full_bytes, lane_positions, members, negative_bytes};
use crate::shuffle::{Mask, Pick, Plan, Request, Source};
use crate::types::Type::*;
use iced_x86::CpuidFeature;
use smallvec::SmallVec;

/// A request, and the values that its sources stand for.
pub struct Problem {
    pub request: Request,
    pub values: SmallVec<[Value; 4]>,
}

impl Rewriter<'_, '_> {
    /// `None` if there are too many sources. `is_spent` says that nothing else needs a value.
    pub(super) fn problem(
        &mut self,
        origins: &Origins,
        is_spent: impl Fn(&Self, Value) -> bool,
    ) -> Option<Problem> {
        let mut request = Request {
            want: Mask::ANY,
            sources: SmallVec::new(),
            constant: [0; 16],
            float: false,
            is_paired: self.is_among_pairs(),
            quick: !self.job.optimizes() || !self.has_effort_left(),
        };
        let mut values = SmallVec::<[Value; 4]>::new();
        // Among equal plans the search overwrites the first source, which is then the oldest.
        let mut sources = SmallVec::<[Value; 4]>::from_slice(origins.sources());
        sources.sort_unstable();
        for value in sources {
            let known = self.known_in_lanes(value);
            let zeros = full_bytes(known.zeros);
            if zeros != 0 && origins.used(value) & !zeros == 0 {
                continue;
            }
            if values.len() == Pick::CONSTANT_SOURCE {
                return None;
            }
            let (ty, is_spent) = (self.graph.ty(value), is_spent(self, value));
            let mut holds = named_bytes(&known, values.len());
            if !ty.is_vector() {
                let above = !lane_positions(0, ty.bytes() as usize);
                holds = holds.with(above, self.above_scalar(value, origins));
            }
            request.float |= ty.is_float();
            request.sources.push(Source {
                holds,
                nonnegative: negative_bytes(known.zeros),
                gpr: ty.in_gpr().then_some(ty),
                load: self.foldable_size(value).filter(|_| is_spent),
                stays: !is_spent,
            });
            values.push(value);
        }
        let name = |value, index: u8| match values.iter().position(|&other| other == value) {
            Some(source) => request.sources[source].holds[index.into()],
            None => Pick::ZERO,
        };
        request.want = Mask::from_fn(|i| match origins[i] {
            Origin::Any => Pick::ANY,
            Origin::Constant(0) => Pick::ZERO,
            Origin::Constant(byte) => {
                request.constant[i] = byte;
                Pick::byte(16 * Pick::CONSTANT_SOURCE + i)
            }
            Origin::Byte(value, index) => name(value, index),
            Origin::Sign(value, index) => name(value, index).sign(),
        });
        Some(Problem { request, values })
    }

    /// What a vector register holds above a scalar that is brought there for these bytes.
    fn above_scalar(&self, value: Value, origins: &Origins) -> Pick {
        match self.graph.ty(value) {
            I32 | I64 => Pick::ZERO,
            I8 | I16 if origins.contains(&Origin::Constant(0)) => Pick::ZERO,
            F32 | F64 if self.graph.op(value) == Op::Load => Pick::ZERO,
            _ => Pick::ANY,
        }
    }

    /// The vector that has these bytes already.
    pub(super) fn unmoved_source(&mut self, origins: &Origins) -> Option<Value> {
        let &[source] = origins.sources() else {
            return None;
        };
        self.graph.ty(source).is_vector().then_some(())?;
        let holds = named_bytes(&self.known_in_lanes(source), 0);
        let is_in_place = |(&origin, held): (&Origin, Pick)| match origin {
            Origin::Any => true,
            Origin::Constant(byte) => byte == 0 && held == Pick::ZERO,
            Origin::Byte(_, index) => held == holds[index.into()],
            Origin::Sign(_, index) => held == holds[index.into()].sign(),
        };
        (origins.iter().zip(holds.0).all(is_in_place)).then_some(source)
    }

    /// What is known about a value, with the range of a clamp, which takes two nodes to see.
    /// A truncation of such lanes is a pack.
    fn known_in_lanes(&mut self, value: Value) -> KnownBits {
        let known = self.known(value);
        if !matches!(self.graph.op(value), Op::Smin | Op::Smax) {
            return known;
        }
        let outer = self.graph.node(value);
        let inner = self.graph.node(outer.args[0]);
        let opposite = if outer.op == Op::Smin {
            Op::Smax
        } else {
            Op::Smin
        };
        if (inner.op, inner.ty) != (opposite, outer.ty) || !outer.ty.is_vector() {
            return known;
        }
        // The result lies between the bounds, so it starts with the bits that they share.
        let [a, b] = [outer, inner].map(|node| self.known(node.args[1]));
        known.also(KnownBits::lanewise(outer.ty, [a, b], |[a, b]| {
            let signs = KnownBits::with_sign_bits(a.width, a.sign_bits().min(b.sign_bits()));
            signs.also(KnownBits::at_most(a.width, a.possible() | b.possible()))
        }))
    }

    /// The size of a load that an instruction here could take as its operand.
    pub(super) fn foldable_size(&self, value: Value) -> Option<usize> {
        (self.graph.op(value) == Op::Load && self.is_local(value)).then_some(())?;
        let node = self.graph.node(value);
        let size = node.ty.bytes() as usize;
        (size < 16 || self.has(CpuidFeature::AVX) || node.imm::<Access>().aligned).then_some(size)
    }

    pub(super) fn search(&mut self, problem: &Problem, limit: Option<i32>) -> Option<Plan> {
        (self.facts.shuffles).plan(&problem.request, self.job.target, limit)
    }
}

/// Names the bytes of a source, so that those known to be equal can stand for each other.
fn named_bytes(known: &KnownBits, source: usize) -> Mask {
    const TOP_BITS: u128 = u128::from_le_bytes([0x80; 16]);
    let mut holds = Mask::of_source(source);
    if known.repeats == 0 {
        return holds;
    }
    let (zeros, like_previous) = (full_bytes(known.zeros), negative_bytes(known.repeats) << 1);
    // These are the bytes whose bits are all equal.
    for i in members(full_bytes(known.repeats | TOP_BITS)) {
        holds[i] = match (zeros >> i & 1, like_previous >> i & 1) {
            (1, _) => Pick::ZERO,
            (_, 1) => holds[i - 1].sign(),
            _ => holds[i].sign(),
        };
    }
    holds
}
