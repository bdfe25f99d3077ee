//! Integer arithmetic that is built from the primitives.

use super::{Bits, Primitive};
use cranelift_codegen::ir::condcodes::IntCC;

impl Bits<'_> {
    pub fn signed_min(self) -> Self {
        self.like(1 << (self.width() - 1))
    }

    pub fn compare(self, cc: IntCC, other: Self) -> Self {
        match cc {
            IntCC::Equal => self.equals(other),
            IntCC::NotEqual => !self.equals(other),
            IntCC::SignedLessThan => self.slt(other),
            IntCC::SignedGreaterThanOrEqual => !self.slt(other),
            IntCC::SignedGreaterThan => other.slt(self),
            IntCC::SignedLessThanOrEqual => !other.slt(self),
            IntCC::UnsignedLessThan => self.ult(other),
            IntCC::UnsignedGreaterThanOrEqual => !self.ult(other),
            IntCC::UnsignedGreaterThan => other.ult(self),
            IntCC::UnsignedLessThanOrEqual => !other.ult(self),
        }
    }

    pub fn umin(self, other: Self) -> Self {
        self.ult(other).select(self, other)
    }

    pub fn umax(self, other: Self) -> Self {
        self.ult(other).select(other, self)
    }

    pub fn smin(self, other: Self) -> Self {
        self.slt(other).select(self, other)
    }

    pub fn smax(self, other: Self) -> Self {
        self.slt(other).select(other, self)
    }

    pub fn abs(self) -> Self {
        self.negated_if(self.sign())
    }

    pub fn negated_if(self, condition: Self) -> Self {
        condition.select(-self, self)
    }

    /// The bits of `ones` where this mask is set, and elsewhere those of `zeros`.
    pub fn bitselect(self, ones: Self, zeros: Self) -> Self {
        self & ones | !self & zeros
    }

    /// Clamps a signed value to a narrower signed one.
    pub fn saturate_signed(self, width: u32) -> Self {
        let max = self.like((1 << (width - 1)) - 1);
        self.smin(max).smax(!max).low(width)
    }

    /// Clamps a signed value to a narrower unsigned one.
    pub fn saturate_unsigned(self, width: u32) -> Self {
        (self.smin(self.like((1 << width) - 1)).smax(self.like(0))).low(width)
    }

    /// Whether adding `other`, and perhaps a carry, overflowed as signed in giving `sum`.
    pub fn sum_overflows(self, other: Self, sum: Self) -> Self {
        (self.sign() ^ sum.sign()) & (other.sign() ^ sum.sign())
    }

    /// The low half of the product. On 128 bits it is long multiplication of 64-bit digits,
    /// since no solver can find out for itself that the two agree.
    pub(super) fn product(self, other: Self) -> Self {
        if self.width() < 128 {
            return self.binary(Primitive::Mul, other);
        }
        let (a, b) = (self.low(64), other.low(64));
        (a * b).below(a.umulhi(b) + a * other.high(64) + self.high(64) * b)
    }

    /// Rounds towards zero.
    pub fn sdiv(self, other: Self) -> Self {
        (self.abs().udiv(other.abs())).negated_if(self.sign() ^ other.sign())
    }

    pub fn srem(self, other: Self) -> Self {
        self - self.sdiv(other) * other
    }

    pub fn umulhi(self, other: Self) -> Self {
        let width = self.width();
        if width <= 64 {
            return (self
                .zext(2 * width)
                .binary(Primitive::Mul, other.zext(2 * width)))
            .high(width);
        }
        let digits = |i, j| self.lane(64, i).zext(128) * other.lane(64, j).zext(128);
        let middle = digits(1, 0) + (digits(0, 0) >> 64);
        let carried = digits(0, 1) + middle.low(64).zext(128);
        digits(1, 1) + (middle >> 64) + (carried >> 64)
    }

    pub fn smulhi(self, other: Self) -> Self {
        let width = self.width();
        if width < 64 {
            return (self.sext(2 * width) * other.sext(2 * width)).high(width);
        }
        self.umulhi(other) - (self.sign().sext(width) & other) - (other.sign().sext(width) & self)
    }

    pub fn umul_overflows(self, other: Self) -> Self {
        !self.umulhi(other).is_zero()
    }

    pub fn smul_overflows(self, other: Self) -> Self {
        !(self.smulhi(other)).equals((self * other).sign().sext(self.width()))
    }

    pub fn udiv(self, divisor: Self) -> Self {
        self.binary(Primitive::Udiv, divisor)
    }

    pub fn urem(self, divisor: Self) -> Self {
        self - self.udiv(divisor) * divisor
    }

    /// This count modulo `width`, a power of two.
    pub fn modulo(self, width: u32) -> Self {
        self.low(width.ilog2())
    }

    /// Shifts left by `count` modulo the width, filling from the top of `fill`.
    pub fn funnel_left(self, fill: Self, count: Self) -> Self {
        let count = count.modulo(self.width());
        self << count | fill >> 1 >> !count
    }

    /// Shifts right by `count` modulo the width, filling from the bottom of `fill`.
    pub fn funnel_right(self, fill: Self, count: Self) -> Self {
        let count = count.modulo(self.width());
        self >> count | fill << 1 << !count
    }

    /// Reverses the order of the groups of `group_bits`.
    pub fn reversed(self, group_bits: u32) -> Self {
        let count = self.width() / group_bits;
        Bits::join(count, |index| self.lane(group_bits, count - 1 - index))
    }

    pub fn leading_zeros(self) -> Self {
        let width = self.width();
        (0..width).fold(self.like(width.into()), |count, index| {
            (self.bit(index)).select(self.like((width - 1 - index).into()), count)
        })
    }

    pub fn trailing_zeros(self) -> Self {
        self.reversed(1).leading_zeros()
    }

    pub fn count_ones(self) -> Self {
        self.narrow_count_ones().zext(self.width())
    }

    /// Adds by halves, as code without `popcnt` does, which keeps its proof short.
    fn narrow_count_ones(self) -> Self {
        let half = self.width() / 2;
        if half == 0 {
            return self;
        }
        let count = |part: Self| part.narrow_count_ones().zext(self.width().ilog2() + 1);
        count(self.low(half)) + count(self.high(self.width() - half))
    }
}
