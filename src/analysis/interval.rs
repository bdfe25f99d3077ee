//! The values for which a compare with a constant holds.

use crate::compose::Composer;
use crate::dag::{Graph, Op, Value};
use crate::types::Type;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};

/// The `size` values of `subject` from `start` up, wrapping at the top. It is never all or none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Interval {
    pub subject: Value,
    pub start: u64,
    pub size: u64,
    pub ty: Type,
}

impl Interval {
    pub fn of(graph: &Graph, condition: Value) -> Option<Interval> {
        let node = graph.node(condition);
        let [mut subject, bound, _] = node.args;
        let ty = graph.ty(subject);
        if node.op != Op::Icmp || !ty.in_gpr() {
            return None;
        }
        let (cc, k) = (node.imm::<IntCC>(), graph.constant(bound)? as u64);
        let least = if cc == cc.unsigned() {
            0
        } else {
            1 << (ty.bits() - 1)
        };
        let below = |cc: IntCC| match cc.unsigned() {
            IntCC::Equal => Some((k, 1)),
            IntCC::UnsignedLessThan => Some((least, k.wrapping_sub(least))),
            IntCC::UnsignedLessThanOrEqual => Some((least, k.wrapping_sub(least).wrapping_add(1))),
            _ => None,
        };
        let (mut start, size) = below(cc).or_else(|| below(cc.complement()))?;
        let [inner, offset, _] = graph.args(subject);
        if let (Op::Iadd, Some(offset)) = (graph.op(subject), graph.constant(offset)) {
            (subject, start) = (inner, start.wrapping_sub(offset as u64));
        }
        let interval = Interval {
            subject,
            start,
            size,
            ty,
        };
        let interval = interval.with(start, size)?;
        Some(if below(cc).is_some() {
            interval
        } else {
            interval.complement()
        })
    }

    fn with(self, start: u64, size: u64) -> Option<Interval> {
        let mask = self.ty.mask() as u64;
        (size & mask != 0).then_some(Interval {
            start: start & mask,
            size: size & mask,
            ..self
        })
    }

    pub fn complement(self) -> Interval {
        let start = self.start.wrapping_add(self.size);
        self.with(start, self.size.wrapping_neg()).unwrap_or(self)
    }

    /// The condition that holds within it.
    pub fn test(self, composer: &mut Composer) -> Value {
        let is_small = self.size <= self.complement().size;
        let (part, cc) = match is_small {
            true => (self, IntCC::UnsignedLessThan),
            false => (self.complement(), IntCC::UnsignedGreaterThanOrEqual),
        };
        let offset = composer.with(Op::Iadd, self.subject, part.start.wrapping_neg() as i64);
        composer.compare_with(cc, offset, part.size as i64)
    }

    /// What both have, if that is one interval.
    pub fn meet(self, other: Interval) -> Option<Interval> {
        // From the start of this one, the other lies here, and once more a whole turn lower.
        let turn = self.ty.mask() as i128 + 1;
        let begin = i128::from(other.start.wrapping_sub(self.start)) & (turn - 1);
        let piece = |begin: i128| {
            let end = (begin + i128::from(other.size)).min(self.size.into());
            (begin.max(0) < end).then(|| (begin.max(0) as u64, (end - begin.max(0)) as u64))
        };
        let (skip, size) = piece(begin).xor(piece(begin - turn))?;
        (self.with(self.start.wrapping_add(skip), size)).filter(|_| self.subject == other.subject)
    }
}
