//! The least and greatest that an integer can be at a place, given the branches above it.

use super::Facts;
use super::conditions::Relation;
use crate::dag::{Graph, NOTHING, Op, Place, Value};
use crate::types::Type;
use cranelift_codegen::ir::condcodes::IntCC;

/// How many values one query may look at.
pub(super) const FUEL: u32 = 64;
pub(super) const MAX_DEPTH: u32 = 3;

/// A way to read bits as a number.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum View {
    Unsigned,
    Signed,
}

impl View {
    pub const BOTH: [View; 2] = [View::Unsigned, View::Signed];

    /// Equality counts as unsigned.
    pub fn of(cc: IntCC) -> View {
        if cc == cc.unsigned() {
            View::Unsigned
        } else {
            View::Signed
        }
    }

    pub fn limits(self, ty: Type) -> Bounds {
        self.limits_at(ty.bits())
    }

    #[inline]
    fn limits_at(self, width: u32) -> Bounds {
        let top = i128::from(u64::MAX >> 64u32.saturating_sub(width.max(1)));
        match self {
            View::Unsigned => (0, top),
            View::Signed => (!(top >> 1), top >> 1),
        }
    }

    pub fn less_than(self) -> IntCC {
        match self {
            View::Unsigned => IntCC::UnsignedLessThan,
            View::Signed => IntCC::SignedLessThan,
        }
    }
}

/// Both ends are included. They cross only in code that cannot run.
pub type Bounds = (i128, i128);

/// For a type that fits a general register.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Range {
    pub(super) width: u32,
    pub(super) bounds: [Bounds; 2],
}

impl Range {
    #[inline]
    pub(super) fn full(width: u32) -> Range {
        let bounds = [
            View::Unsigned.limits_at(width),
            View::Signed.limits_at(width),
        ];
        Range { width, bounds }
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        *self == Range::full(self.width)
    }

    /// A number within `bounds`, after it has wrapped.
    fn wrapped(width: u32, (least, greatest): Bounds) -> Range {
        if 0 <= least && least <= greatest && greatest <= View::Signed.limits_at(width).1 {
            let bounds = [(least, greatest); 2];
            return Range { width, bounds };
        }
        let in_view = |view: View| {
            let (floor, ceiling) = view.limits_at(width);
            let turns = least.checked_sub(floor)? >> width << width;
            let top = greatest.checked_sub(turns)?;
            (top <= ceiling).then_some((least - turns, top.max(floor)))
        };
        let bounded = |view: View| in_view(view).unwrap_or(view.limits_at(width));
        let bounds = [bounded(View::Unsigned), bounded(View::Signed)];
        Range { width, bounds }
    }

    pub fn bounds(self, view: View) -> Bounds {
        self.bounds[view as usize]
    }

    pub(super) fn within(self, bounds: Bounds) -> Range {
        self.combine(Range::wrapped(self.width, bounds), |a, b| {
            (a.0.max(b.0), a.1.min(b.1))
        })
    }

    pub(super) fn either(self, other: Range) -> Range {
        self.combine(other, |a, b| (a.0.min(b.0), a.1.max(b.1)))
    }

    fn combine(self, other: Range, how: impl Fn(Bounds, Bounds) -> Bounds) -> Range {
        let bounds = [
            how(self.bounds[0], other.bounds[0]),
            how(self.bounds[1], other.bounds[1]),
        ];
        Range { bounds, ..self }
    }

    fn meet(self, other: Range) -> Range {
        let met = self.combine(other, |a, b| (a.0.max(b.0), a.1.min(b.1)));
        met.within(met.bounds[0]).within(met.bounds[1])
    }

    /// What is left of the range where it compares with `other` in this way.
    pub(super) fn given(self, cc: IntCC, other: Range) -> Range {
        let view = View::of(cc);
        let ((least, greatest), (low, high)) = (self.bounds(view), other.bounds(view));
        match cc.unsigned() {
            IntCC::Equal => self.meet(other),
            IntCC::NotEqual if low == high => View::BOTH.into_iter().fold(self, |range, view| {
                let other = Range::wrapped(self.width, (low, high));
                let ((least, greatest), (only, _)) = (range.bounds(view), other.bounds(view));
                range.within((
                    least + i128::from(least == only),
                    greatest - i128::from(greatest == only),
                ))
            }),
            IntCC::UnsignedLessThan => self.within((least, greatest.min(high - 1))),
            IntCC::UnsignedLessThanOrEqual => self.within((least, greatest.min(high))),
            IntCC::UnsignedGreaterThan => self.within((least.max(low + 1), greatest)),
            IntCC::UnsignedGreaterThanOrEqual => self.within((least.max(low), greatest)),
            _ => self,
        }
    }
}

/// The bounds of a sum, difference or product before it wraps.
pub fn exact(op: Op, a: Bounds, b: Bounds) -> Option<Bounds> {
    match op {
        Op::Iadd => Some((a.0 + b.0, a.1 + b.1)),
        Op::Isub => Some((a.0 - b.1, a.1 - b.0)),
        Op::Ishl if b.0 == b.1 && (0..63).contains(&b.0) => {
            exact(Op::Imul, a, (1 << b.0, 1 << b.0))
        }
        Op::Imul => [(a.0, b.0), (a.0, b.1), (a.1, b.0), (a.1, b.1)]
            .into_iter()
            .try_fold((i128::MAX, i128::MIN), |(least, greatest), (x, y)| {
                let product = x.checked_mul(y)?;
                Some((least.min(product), greatest.max(product)))
            }),
        _ => None,
    }
}

impl Facts {
    pub(super) fn start_query(&mut self, graph: &Graph, place: Place) {
        self.conditions.note_up_to(graph, place);
        self.passed.keep_for(graph.generation());
        self.fuel = FUEL;
    }

    pub fn range(&mut self, graph: &Graph, value: Value, place: Place) -> Range {
        self.start_query(graph, place);
        self.range_within(graph, value, place, MAX_DEPTH)
    }

    /// Whether a sum, difference, product or shift gives the same number as it would with more
    /// bits. A constant that is added counts as signed in either view.
    pub fn is_exact(&mut self, graph: &Graph, value: Value, view: View, place: Place) -> bool {
        self.start_query(graph, place);
        self.is_exact_within(graph, value, view, place, MAX_DEPTH)
    }

    pub(super) fn is_exact_within(
        &mut self,
        graph: &Graph,
        value: Value,
        view: View,
        place: Place,
        depth: u32,
    ) -> bool {
        let (op, [a, b, _]) = (graph.op(value), graph.args(value));
        if !matches!(op, Op::Iadd | Op::Isub | Op::Imul | Op::Ishl) {
            return false;
        }
        let left = self.range_within(graph, a, place, depth).bounds(view);
        let right = match (op, graph.signed_constant(b)) {
            (Op::Iadd, Some(k)) => (k.into(), k.into()),
            _ => self.range_within(graph, b, place, depth).bounds(view),
        };
        let (floor, ceiling) = view.limits(graph.ty(value));
        exact(op, left, right)
            .is_some_and(|(least, greatest)| floor <= least && greatest <= ceiling)
    }

    pub(super) fn range_within(
        &mut self,
        graph: &Graph,
        value: Value,
        place: Place,
        depth: u32,
    ) -> Range {
        let ty = graph.ty(value);
        if let Some(k) = graph.signed_constant(value) {
            return Range::wrapped(ty.bits(), (k.into(), k.into()));
        }
        let known = self.known_bits(graph, value);
        let mut range = Range::full(ty.bits());
        if !known.is_unknown() {
            let (least, greatest) = known.unsigned_range();
            range.bounds = [(least as i128, greatest as i128), known.signed_range()];
        }
        if self.fuel == 0 {
            return range;
        }
        self.fuel -= 1;
        if depth > 0
            && let Some(derived) = self.derive_range(graph, value, place, depth - 1)
            && !derived.is_full()
        {
            range = range.meet(derived);
        }
        let relations = self.conditions.relations(graph, value, place);
        match relations.is_empty() {
            true => range,
            false => self.narrow(graph, range, &relations, place, depth.min(1)),
        }
    }

    pub(super) fn narrow(
        &mut self,
        graph: &Graph,
        mut range: Range,
        relations: &[Relation],
        place: Place,
        depth: u32,
    ) -> Range {
        for &(cc, other) in relations {
            let other = match other {
                NOTHING => Range::wrapped(range.width, (0, 0)),
                _ if depth == 0 && graph.op(other) != Op::Const => Range::full(range.width),
                _ => self.range_within(graph, other, place, depth.saturating_sub(1)),
            };
            range = range.given(cc, other);
        }
        range
    }

    fn derive_range(
        &mut self,
        graph: &Graph,
        value: Value,
        place: Place,
        depth: u32,
    ) -> Option<Range> {
        use Op::*;
        let (op, ty, [a, b, c]) = (graph.op(value), graph.ty(value), graph.args(value));
        let divisor = graph.signed_constant(b).filter(|&k| k > 0).map(i128::from);
        let mut of = |operand| self.range_within(graph, operand, place, depth);
        let each_end =
            |(least, greatest): Bounds, f: &dyn Fn(i128) -> i128| (f(least), f(greatest));
        let view = match op {
            Sextend | Sshr | SignedQuotient | Smin | Smax => View::Signed,
            _ => View::Unsigned,
        };
        let bounds = match op {
            Param => return self.param_range(graph, value, depth),
            Select => return Some(of(b).either(of(c))),
            Iadd | Isub | Imul | Ishl => {
                let a = Some(of(a)).filter(|a| !a.is_full())?;
                let b = Some(of(b)).filter(|b| !b.is_full())?;
                let mut range = Range::full(ty.bits());
                for view in View::BOTH {
                    if let Some(bounds) = exact(op, a.bounds(view), b.bounds(view)) {
                        range = range.within(bounds);
                    }
                }
                return Some(range);
            }
            Ireduce if graph.ty(a).in_gpr() => {
                return Some(
                    of(a)
                        .bounds
                        .into_iter()
                        .fold(Range::full(ty.bits()), Range::within),
                );
            }
            Uextend | Sextend => of(a).bounds(view),
            Ushr | Sshr => divisor.map(|count| each_end(of(a).bounds(view), &|x| x >> count))?,
            Quotient | SignedQuotient => {
                divisor.map(|k| each_end(of(a).bounds(view), &|x| x / k))?
            }
            Remainder | Urem => (0, of(b).bounds(view).1 - 1),
            Band => (0, of(a).bounds(view).1.min(of(b).bounds(view).1)),
            Smin | Umin | Smax | Umax => {
                let pick = if matches!(op, Smin | Umin) {
                    i128::min
                } else {
                    i128::max
                };
                let (a, b) = (of(a).bounds(view), of(b).bounds(view));
                (pick(a.0, b.0), pick(a.1, b.1))
            }
            _ => return None,
        };
        Some(Range::wrapped(ty.bits(), bounds))
    }
}
