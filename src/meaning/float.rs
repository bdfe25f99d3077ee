//! Bit vectors read as IEEE 754 floats of their own width.

use super::{Bits, Primitive, Rounding, Unknown};
use crate::types::low_bits;
use cranelift_codegen::ir::condcodes::{CondCode, FloatCC};

/// The stored bits of the significand, in a float of this width.
fn fraction_bits(width: u32) -> u32 {
    match width {
        16 => 10,
        32 => 23,
        64 => 52,
        _ => 112,
    }
}

fn bias(width: u32) -> u128 {
    low_bits(width - fraction_bits(width) - 2)
}

fn infinity(width: u32) -> u128 {
    low_bits(width - 1) & !low_bits(fraction_bits(width))
}

impl Bits<'_> {
    fn magnitude(self) -> Self {
        self.low(self.width() - 1)
    }

    pub fn with_sign(self, sign: Self) -> Self {
        self.magnitude().below(sign)
    }

    pub fn is_nan(self) -> Self {
        let magnitude = self.magnitude();
        magnitude.like(infinity(self.width())).ult(magnitude)
    }

    /// A NaN of `width` bits that CLIF allows an operation on `operands` to give: quiet, of
    /// either sign, and with a payload only if one of the operands is not a canonical NaN.
    fn nan(width: u32, operands: &[Self]) -> Self {
        let first = operands[0];
        let has_payload = operands.iter().fold(first.sized(1, 0), |any, &operand| {
            let fraction = operand.low(fraction_bits(operand.width()));
            any | operand.is_nan() & !fraction.equals(fraction.signed_min())
        });
        let payload = first.any(Unknown::Nan, fraction_bits(width) - 1);
        (has_payload.select(payload, payload.like(0)))
            .below(first.sized(width - fraction_bits(width), u128::MAX))
            .below(first.any(Unknown::Nan, 1))
    }

    /// x86-64 has no arithmetic on f16 and f128, so it is left undefined here.
    fn arithmetic(primitive: Primitive, width: u32, operands: &[Self]) -> Self {
        let first = operands[0];
        if !matches!((width, first.width()), (32 | 64, 32 | 64)) {
            return first.any(Unknown::Undefined, width);
        }
        let result = first.apply(primitive, width, &operands[1..]);
        result.is_nan().select(Bits::nan(width, operands), result)
    }

    pub fn fadd(self, other: Self) -> Self {
        Bits::arithmetic(Primitive::Fadd, self.width(), &[self, other])
    }

    pub fn fsub(self, other: Self) -> Self {
        self.fadd(other.fneg())
    }

    /// Operands with the same product and quotient, of which only the first has a sign.
    /// A rule that moves a negation then leaves a solver no arithmetic to look into.
    fn with_one_sign(self, other: Self) -> [Self; 2] {
        [
            self.with_sign(self.sign() ^ other.sign()),
            other.with_sign(self.sized(1, 0)),
        ]
    }

    /// The same for a product, with the lesser magnitude first.
    fn factors(self, other: Self) -> [Self; 2] {
        let (a, b) = (self.magnitude(), other.magnitude());
        a.umin(b)
            .below(self.sign())
            .with_one_sign(a.umax(b).below(other.sign()))
    }

    pub fn fmul(self, other: Self) -> Self {
        Bits::arithmetic(Primitive::Fmul, self.width(), &self.factors(other))
    }

    pub fn fdiv(self, other: Self) -> Self {
        Bits::arithmetic(Primitive::Fdiv, self.width(), &self.with_one_sign(other))
    }

    /// `self * factor + addend`, rounded once.
    pub fn fma(self, factor: Self, addend: Self) -> Self {
        let [a, b] = self.factors(factor);
        Bits::arithmetic(Primitive::Fma, self.width(), &[a, b, addend])
    }

    pub fn sqrt(self) -> Self {
        Bits::arithmetic(Primitive::Sqrt, self.width(), &[self])
    }

    pub fn round(self, mode: Rounding) -> Self {
        Bits::arithmetic(Primitive::Round(mode), self.width(), &[self])
    }

    pub fn fneg(self) -> Self {
        self.with_sign(!self.sign())
    }

    /// CLIF's minimum, which passes a NaN on and puts -0 below +0.
    pub fn fmin(self, other: Self) -> Self {
        self.unless_nan(other, self.precedes(other).select(self, other))
    }

    pub fn fmax(self, other: Self) -> Self {
        self.unless_nan(other, self.precedes(other).select(other, self))
    }

    fn unless_nan(self, other: Self, result: Self) -> Self {
        (self.is_nan() | other.is_nan()).select(Bits::nan(self.width(), &[self, other]), result)
    }

    /// The order of numbers in which -0 is below +0.
    fn precedes(self, other: Self) -> Self {
        let key = |x: Self| x.sign().select(!x, x ^ x.signed_min());
        key(self).ult(key(other))
    }

    pub fn fcompare(self, cc: FloatCC, other: Self) -> Self {
        use FloatCC::*;
        let ordered = !(self.is_nan() | other.is_nan());
        let same = self.equals(other) | (self | other).magnitude().is_zero();
        match cc {
            Ordered => ordered,
            Equal => ordered & same,
            OrderedNotEqual => ordered & !same,
            LessThan => ordered & !same & self.precedes(other),
            LessThanOrEqual => ordered & (same | self.precedes(other)),
            GreaterThan | GreaterThanOrEqual => other.fcompare(cc.swap_args(), self),
            _ => !self.fcompare(cc.complement(), other),
        }
    }

    pub fn float_to_float(self, width: u32) -> Self {
        Bits::arithmetic(Primitive::FromFloat, width, &[self])
    }

    pub fn int_to_float(self, signed: bool, width: u32) -> Self {
        match (width, signed) {
            (32 | 64, true) => self.apply(Primitive::FromSigned, width, &[]),
            (32 | 64, false) => self.apply(Primitive::FromUnsigned, width, &[]),
            _ => self.any(Unknown::Undefined, width),
        }
    }

    /// Truncates to an integer of `width` bits. Also says whether it fits, without which
    /// the integer means nothing.
    pub fn float_to_int(self, signed: bool, width: u32) -> (Self, Self) {
        let (fraction, bias) = (fraction_bits(self.width()), bias(self.width()));
        let exponent = (self.magnitude() >> fraction).zext(16);
        let significand = self.low(fraction).below(self.sized(1, 1));
        let significand = significand.zext(width.max(self.width()));
        let point = exponent.like(bias + u128::from(fraction));
        let (down, up) = (point - exponent, exponent - point);
        let whole = exponent
            .ult(point)
            .select(significand >> down, significand << up);
        let whole = whole.low(width);
        let is_finite = (self.magnitude()).ult(self.magnitude().like(infinity(self.width())));
        let is_short = is_finite & exponent.ult(exponent.like(bias + u128::from(width)));
        let in_range = match signed {
            true => !whole.sign() | self.sign() & whole.equals(whole.signed_min()),
            false => !self.sign() | whole.is_zero(),
        };
        (whole.negated_if(self.sign()), is_short & in_range)
    }

    /// Truncates as `cvttss2si` does: what does not fit gives the least integer.
    pub fn float_to_int_or_min(self, width: u32) -> Self {
        let (int, fits) = self.float_to_int(true, width);
        fits.select(int, int.signed_min())
    }

    pub fn float_to_int_saturating(self, signed: bool, width: u32) -> Self {
        let (int, fits) = self.float_to_int(signed, width);
        let min = if signed {
            int.signed_min()
        } else {
            int.like(0)
        };
        let clamped = fits.select(int, self.sign().select(min, !min));
        self.is_nan().select(int.like(0), clamped)
    }
}
