//! Finds long multiplication: a product that is put together from those of its factors' halves.
//!
//! Code for targets without a wide multiply does this in many ways. Rather than match each, the
//! search writes a value as a sum of multiples of unknowns, and sees whether the sum is right.

use crate::dag::{Node, Op, Value};
use crate::rules::Rewriter;
use crate::types::Type;
use smallvec::{SmallVec, smallvec};

/// How many levels of a sum are looked into.
const SUM_DEPTH: u32 = 5;
/// How many levels of one of its terms.
const TERM_DEPTH: u32 = 7;

type Terms = SmallVec<[Value; 8]>;

#[derive(Clone, Copy, PartialEq)]
enum Unknown {
    /// A half of the first factor times a half of the second. 0 is the low one.
    Part(u32, u32),
    LowHalf(Value),
    HighHalf(Value),
    /// What is left of a sum that may carry.
    Wrapped(Value, Value),
}

#[derive(Clone, Default)]
struct Linear(SmallVec<[(Unknown, i128); 6]>);

impl Linear {
    fn of(unknown: Unknown, times: i128) -> Linear {
        Linear(smallvec![(unknown, times)])
    }

    fn plus(mut self, other: &Linear, sign: i128) -> Option<Linear> {
        for &(unknown, times) in &other.0 {
            match self.0.iter_mut().find(|term| term.0 == unknown) {
                Some(term) => term.1 = term.1.checked_add(sign * times)?,
                None => self.0.push((unknown, sign * times)),
            }
        }
        Some(self)
    }

    fn scaled(mut self, scale: impl Fn(i128) -> Option<i128>) -> Option<Linear> {
        for term in &mut self.0 {
            term.1 = scale(term.1)?;
        }
        Some(self)
    }

    fn divided(self, by: i128) -> Option<Linear> {
        self.scaled(|times| (times % by == 0).then(|| times / by))
    }
}

/// A value times [`Search::whole`], which keeps the multiples integers, and the value's maximum.
type Exact = (Linear, i128);

/// The steps that long multiplication is made of.
#[derive(Clone, Copy)]
enum Step {
    Part(u32, u32),
    Sum(Value, Value),
    /// That of a sum, as 0 or 1.
    Carry(Value, Value),
    LowHalf(Value),
    HighHalf(Value),
    /// A shift left by half of the width.
    Raised(Value),
    /// The first value raised, over the high half of the second.
    Middle(Value, Value),
}

struct Search<'r, 'a, 'o> {
    rewriter: &'r mut Rewriter<'a, 'o>,
    ty: Type,
    factors: [Value; 2],
}

impl Rewriter<'_, '_> {
    pub fn with_high_product(&mut self, root: Value) -> Option<Value> {
        self.has_half_product(root, SUM_DEPTH).then_some(())?;
        let (ty, mut terms) = (self.graph.ty(root), Terms::new());
        self.gather_addends(root, SUM_DEPTH, &mut terms);
        let factors = terms.iter().find_map(|&term| self.factors(term, 1))?;
        let mut search = Search {
            rewriter: self,
            ty,
            factors,
        };
        let (mut sum, mut others) = (Linear::default(), Terms::new());
        for term in terms {
            match search.exactly(term, TERM_DEPTH) {
                Some((linear, _)) => sum = sum.plus(&linear, 1)?,
                None => others.push(term),
            }
        }
        search.is_high_product(sum)?.then_some(())?;
        others.push(self.add(Node::new(Op::Umulhi, ty, &factors)));
        self.chain(Op::Iadd, ty, others)
    }

    #[inline]
    pub fn as_low_product(&mut self, root: Value) -> Option<Value> {
        let Node { ty, args, .. } = self.graph.node(root);
        self.graph.may_have(Op::Umulhi).then_some(())?;
        let factors = args[..2].iter().find_map(|&term| {
            let part = self.half_of(term, 0).unwrap_or(term);
            self.factors(part, 0)
        })?;
        // While the high half is still done by parts, it needs the carries of this one.
        self.partner(Op::Umulhi, ty, factors[0], factors[1])?;
        let mut search = Search {
            rewriter: self,
            ty,
            factors,
        };
        let rest = (search.modulo_width(root, TERM_DEPTH)?).plus(&search.product(), -1)?;
        let is_product = rest.0.iter().all(|term| term.1 % search.whole() == 0);
        is_product.then(|| self.add(Node::new(Op::Imul, ty, &factors)))
    }

    /// A quick test, which nearly every sum fails.
    #[inline]
    fn has_half_product(&self, sum: Value, depth: u32) -> bool {
        self.graph.args(sum)[..2]
            .iter()
            .any(|&term| match self.graph.op(term) {
                Op::Iadd => depth > 1 && self.has_half_product(term, depth - 1),
                op => op == Op::Imul && self.graph.op(self.graph.args(term)[0]) == Op::Ushr,
            })
    }

    fn gather_addends(&self, value: Value, depth: u32, terms: &mut Terms) {
        let node = self.graph.node(value);
        if node.op == Op::Iadd && depth > 0 && (value == self.root || self.one_use(value)) {
            self.gather_addends(node.args[0], depth - 1, terms);
            self.gather_addends(node.args[1], depth - 1, terms);
        } else {
            terms.push(value);
        }
    }

    /// The two values whose low (0) or high (1) halves this is the product of.
    fn factors(&self, part: Value, half: u32) -> Option<[Value; 2]> {
        let Node { op, args, .. } = self.graph.node(part);
        (op == Op::Imul).then_some(())?;
        Some([self.half_of(args[0], half)?, self.half_of(args[1], half)?])
    }

    /// The value that this is the low (0) or high (1) half of.
    fn half_of(&self, value: Value, half: u32) -> Option<Value> {
        let Node { op, ty, args, .. } = self.graph.node(value);
        let (bits, inner) = (ty.bits() / 2, self.graph.node(args[0]));
        let whole = match (op, half) {
            (Op::Ushr, 1) if self.lane_constant(args[1])? == u64::from(bits) => args[0],
            (Op::Band, 0) if self.lane_constant(args[1])? == (1 << bits) - 1 => args[0],
            (Op::Uextend, 0) if inner.op == Op::Ireduce && inner.ty.bits() == bits => inner.args[0],
            _ => return None,
        };
        (self.graph.ty(whole) == ty).then_some(whole)
    }
}

impl Search<'_, '_, '_> {
    fn half(&self) -> i128 {
        1 << (self.ty.bits() / 2)
    }

    fn whole(&self) -> i128 {
        1 << self.ty.bits()
    }

    fn product(&self) -> Linear {
        let part = |(a, b)| (Unknown::Part(a, b), self.half().pow(a + b));
        let parts = [(0, 0), (0, 1), (1, 0), (1, 1)].map(part);
        Linear(SmallVec::from_slice(&parts))
    }

    fn step(&mut self, value: Value) -> Option<Step> {
        let rewriter = &*self.rewriter;
        let Node { op, args, .. } = rewriter.graph.node(value);
        let ([a, b, c], inner) = (args, rewriter.graph.node(args[0]));
        let [x, y] = self.factors;
        let part = |a, b| Some(Step::Part(self.which_half(a, x)?, self.which_half(b, y)?));
        let is_half = |count| rewriter.lane_constant(count) == Some((self.ty.bits() / 2).into());
        match op {
            Op::Imul => part(a, b).or_else(|| part(b, a)),
            Op::Iadd => Some(Step::Sum(a, b)),
            Op::Bor => self.rewriter.are_disjoint(a, b).then_some(Step::Sum(a, b)),
            Op::Ushr => rewriter.half_of(value, 1).map(Step::HighHalf),
            Op::Ishl => is_half(b).then_some(Step::Raised(a)),
            Op::Shld => is_half(c).then_some(Step::Middle(a, b)),
            Op::Shrd => is_half(c).then_some(Step::Middle(b, a)),
            Op::UaddOverflows if rewriter.graph.ty(a) == self.ty => Some(Step::Carry(a, b)),
            Op::Uextend if inner.op == Op::UaddOverflows => self.step(a),
            _ => rewriter.half_of(value, 0).map(Step::LowHalf),
        }
    }

    fn exactly(&mut self, value: Value, depth: u32) -> Option<Exact> {
        let step = self.step(value)?;
        self.exact_step(step, depth.checked_sub(1)?)
    }

    fn exact_step(&mut self, step: Step, depth: u32) -> Option<Exact> {
        let (half, whole) = (self.half(), self.whole());
        let alone = |unknown| Linear::of(unknown, whole);
        Some(match step {
            Step::Part(a, b) => (alone(Unknown::Part(a, b)), (half - 1).pow(2)),
            Step::Sum(a, b) | Step::Carry(a, b) => {
                let (x, y) = (self.exactly(a, depth)?, self.exactly(b, depth)?);
                let (sum, most) = (x.0.plus(&y.0, 1)?, x.1 + y.1);
                let wrapped = alone(Unknown::Wrapped(a.min(b), a.max(b)));
                match step {
                    Step::Carry(..) => (sum.plus(&wrapped, -1)?.divided(whole)?, 1),
                    _ if most < whole => (sum, most),
                    _ => (wrapped, whole - 1),
                }
            }
            Step::LowHalf(a) => match self.exactly(a, depth)? {
                (linear, most) if most < half => (linear, most),
                _ => (alone(Unknown::LowHalf(a)), half - 1),
            },
            Step::HighHalf(a) => {
                let (linear, most) = self.exactly(a, depth)?;
                let linear = linear.plus(&alone(Unknown::LowHalf(a)), -1)?;
                (linear.divided(half)?, most / half)
            }
            Step::Raised(a) => {
                let (linear, most) = self.exact_step(Step::LowHalf(a), depth)?;
                (linear.scaled(|times| times.checked_mul(half))?, most * half)
            }
            Step::Middle(a, b) => {
                let above = self.exact_step(Step::Raised(a), depth)?;
                let below = self.exact_step(Step::HighHalf(b), depth)?;
                (above.0.plus(&below.0, 1)?, above.1 + below.1)
            }
        })
    }

    /// Whether a result of [`Search::exactly`] is the product, less something under a whole.
    fn is_high_product(&self, sum: Linear) -> Option<bool> {
        let mut most: i128 = 0;
        for (unknown, times) in self.product().plus(&sum, -1)?.0 {
            let bound = match unknown {
                Unknown::LowHalf(_) | Unknown::HighHalf(_) => self.half(),
                Unknown::Part(..) | Unknown::Wrapped(..) => self.whole(),
            };
            (times >= 0).then_some(())?;
            most = most.checked_add(times.checked_mul(bound - 1)?)?;
        }
        Some(most < self.whole())
    }

    /// The product of a half of each factor. A mask that no user needs may be gone, which
    /// leaves the whole factor.
    fn parts(&self, a: Value, b: Value) -> Option<Linear> {
        let halves = |value, factor| match self.which_half(value, factor) {
            Some(half) => Some(half..half + 1),
            None => (value == factor).then_some(0..2),
        };
        let (first, second) = (halves(a, self.factors[0])?, halves(b, self.factors[1])?);
        let lowest = first.start + second.start;
        let pairs = first.flat_map(|a| second.clone().map(move |b| (a, b)));
        let part = |(a, b)| (Unknown::Part(a, b), self.half().pow(a + b - lowest));
        Some(Linear(pairs.map(part).collect()))
    }

    fn which_half(&self, value: Value, factor: Value) -> Option<u32> {
        (0..2).find(|&half| self.rewriter.half_of(value, half) == Some(factor))
    }

    /// The value, give or take multiples of [`Search::whole`].
    fn modulo_width(&mut self, value: Value, depth: u32) -> Option<Linear> {
        let (half, whole, depth) = (self.half(), self.whole(), depth.checked_sub(1)?);
        let node = self.rewriter.graph.node(value);
        if let (Op::Imul, [a, b, _]) = (node.op, node.args) {
            return self.parts(a, b).or_else(|| self.parts(b, a));
        }
        match self.step(value)? {
            Step::Sum(a, b) => {
                (self.modulo_width(a, depth)?).plus(&self.modulo_width(b, depth)?, 1)
            }
            Step::Part(..) | Step::Carry(..) | Step::Middle(..) => None,
            Step::LowHalf(a) => {
                (self.modulo_width(a, depth)?).plus(&Linear::of(Unknown::HighHalf(a), half), -1)
            }
            Step::HighHalf(a) => Some(Linear::of(Unknown::HighHalf(a), 1)),
            Step::Raised(a) => {
                (self.modulo_width(a, depth)?).scaled(|times| Some(times % whole * half))
            }
        }
    }
}
