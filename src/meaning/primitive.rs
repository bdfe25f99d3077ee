//! The few operations that all meanings are made of, and their values on numbers.

use super::{Domain, Unknown};
use crate::types::low_bits;
use std::cell::Cell;

/// In the order of the `roundps` immediate.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Rounding {
    Nearest,
    Down,
    Up,
    TowardsZero,
}

/// The integer operations are SMT-LIB's, even for a zero divisor or a large shift count.
/// The float ones are IEEE 754's on 32 or 64 bits, and give only the positive canonical NaN.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Primitive {
    Add,
    Sub,
    Mul,
    Udiv,
    And,
    Or,
    Xor,
    Shl,
    Ushr,
    Sshr,
    Eq,
    Ult,
    Slt,
    /// The second operand if the first, one bit, is set. Else the third.
    Select,
    /// The bits from this one up.
    Extract(u32),
    /// The first operand goes in the low bits.
    Concat,
    SignExtend,
    Fadd,
    Fmul,
    Fdiv,
    Fma,
    Sqrt,
    Round(Rounding),
    FromFloat,
    FromSigned,
    FromUnsigned,
}

/// A float operation at one precision.
macro_rules! float_result {
    ($float:ty, $primitive:expr, $from:expr, $args:expr) => {{
        let [a, b, c] = $args.map(|bits| <$float>::from_bits(bits as _));
        let result = match $primitive {
            Primitive::Fadd => a + b,
            Primitive::Fmul => a * b,
            Primitive::Fdiv => a / b,
            Primitive::Fma => a.mul_add(b, c),
            Primitive::Sqrt => a.sqrt(),
            Primitive::Round(Rounding::Nearest) => a.round_ties_even(),
            Primitive::Round(Rounding::Down) => a.floor(),
            Primitive::Round(Rounding::Up) => a.ceil(),
            Primitive::Round(Rounding::TowardsZero) => a.trunc(),
            Primitive::FromSigned => signed($args[0], $from) as $float,
            Primitive::FromUnsigned => $args[0] as $float,
            _ if $from == 32 => f32::from_bits($args[0] as u32) as $float,
            _ => f64::from_bits($args[0] as u64) as $float,
        };
        let quiet = 1 << (<$float>::MANTISSA_DIGITS - 2);
        match result.is_nan() {
            true => u128::from(<$float>::INFINITY.to_bits() | quiet),
            false => u128::from(result.to_bits()),
        }
    }};
}

impl Primitive {
    /// The result of `width` bits, where the first operand has `from` bits.
    pub fn evaluate(self, width: u32, from: u32, args: [u128; 3]) -> u128 {
        use Primitive::*;
        let [a, b, c] = args;
        let count = b.min(128) as u32;
        let result = match self {
            Add => a.wrapping_add(b),
            Sub => a.wrapping_sub(b),
            Mul => a.wrapping_mul(b),
            Udiv => a.checked_div(b).unwrap_or(u128::MAX),
            And => a & b,
            Or => a | b,
            Xor => a ^ b,
            Shl => a.unbounded_shl(count),
            Ushr => a.unbounded_shr(count),
            Sshr => signed(a, from).unbounded_shr(count) as u128,
            Eq => (a == b).into(),
            Ult => (a < b).into(),
            Slt => (signed(a, from) < signed(b, from)).into(),
            Select if a != 0 => b,
            Select => c,
            Extract(start) => a >> start,
            Concat => a | b << from,
            SignExtend => signed(a, from) as u128,
            _ if width == 32 => float_result!(f32, self, from, args),
            _ => float_result!(f64, self, from, args),
        };
        result & low_bits(width)
    }
}

fn signed(bits: u128, width: u32) -> i128 {
    (bits << (128 - width)) as i128 >> (128 - width)
}

/// The domain of plain numbers.
pub struct Concrete {
    /// What every unknown value is cut from.
    filler: u128,
    met_unknown: Cell<bool>,
}

impl Concrete {
    /// The number that `compute` gives, and the bits of it that differ when all that is
    /// unknown is taken as zeros and as ones.
    pub fn evaluate(compute: impl Fn(&dyn Domain) -> Option<u128>) -> Option<(u128, u128)> {
        let [zeros, ones] = [0, u128::MAX].map(|filler| Concrete {
            filler,
            met_unknown: Cell::new(false),
        });
        let bits = compute(&zeros)?;
        match zeros.met_unknown.get() {
            true => Some((bits, bits ^ compute(&ones)?)),
            false => Some((bits, 0)),
        }
    }
}

impl Domain for Concrete {
    fn constant(&self, _width: u32, bits: u128) -> u128 {
        bits
    }

    fn unknown(&self, _kind: Unknown, width: u32) -> u128 {
        self.met_unknown.set(true);
        self.filler & low_bits(width)
    }

    fn apply(&self, primitive: Primitive, width: u32, from: u32, args: &[u128]) -> u128 {
        let args = std::array::from_fn(|index| args.get(index).copied().unwrap_or(0));
        primitive.evaluate(width, from, args)
    }
}
