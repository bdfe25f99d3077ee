//! Bit vectors of 1 to 128 bits, in any domain.

use super::Primitive;
use crate::types::low_bits;
use std::ops;

/// Why a meaning leaves some bits open.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Unknown {
    /// An undefined flag, or what a register holds above its value.
    Undefined,
    /// The sign or payload of a NaN that an operation makes.
    Nan,
}

/// A kind of value. Each value is known by a handle that only its domain can read.
pub trait Domain {
    fn constant(&self, width: u32, bits: u128) -> u128;
    fn unknown(&self, kind: Unknown, width: u32) -> u128;
    /// A result of `width` bits, where the first operand has `from` bits.
    fn apply(&self, primitive: Primitive, width: u32, from: u32, args: &[u128]) -> u128;
}

/// `+ - * & | ^ !` wrap, and need equal widths. `<<` and `>>` take a number or a value of
/// any width, and give zero from the width on. A truth value is one bit wide.
#[derive(Clone, Copy)]
pub struct Bits<'a> {
    domain: &'a dyn Domain,
    handle: u128,
    width: u32,
}

impl<'a> Bits<'a> {
    pub fn from_handle(domain: &'a dyn Domain, width: u32, handle: u128) -> Self {
        debug_assert!((1..=128).contains(&width), "a value of {width} bits");
        Bits {
            domain,
            handle,
            width,
        }
    }

    pub fn constant(domain: &'a dyn Domain, width: u32, bits: u128) -> Self {
        let handle = domain.constant(width, bits & low_bits(width));
        Bits::from_handle(domain, width, handle)
    }

    pub fn unknown(domain: &'a dyn Domain, kind: Unknown, width: u32) -> Self {
        Bits::from_handle(domain, width, domain.unknown(kind, width))
    }

    pub fn handle(self) -> u128 {
        self.handle
    }

    pub fn width(self) -> u32 {
        self.width
    }

    /// A constant of the same width.
    pub fn like(self, bits: u128) -> Self {
        self.sized(self.width, bits)
    }

    /// A constant of the same domain.
    pub fn sized(self, width: u32, bits: u128) -> Self {
        Bits::constant(self.domain, width, bits)
    }

    /// An unknown value of the same domain.
    pub fn any(self, kind: Unknown, width: u32) -> Self {
        Bits::unknown(self.domain, kind, width)
    }

    pub(super) fn apply(self, primitive: Primitive, width: u32, others: &[Self]) -> Self {
        let mut args = [self.handle; 3];
        for (arg, other) in args[1..].iter_mut().zip(others) {
            *arg = other.handle;
        }
        let handle = (self.domain).apply(primitive, width, self.width, &args[..=others.len()]);
        Bits::from_handle(self.domain, width, handle)
    }

    pub(super) fn binary(self, primitive: Primitive, other: Self) -> Self {
        debug_assert_eq!(self.width, other.width, "the widths for {primitive:?}");
        let compares = matches!(primitive, Primitive::Eq | Primitive::Ult | Primitive::Slt);
        self.apply(primitive, if compares { 1 } else { self.width }, &[other])
    }

    pub fn extract(self, start: u32, width: u32) -> Self {
        debug_assert!(start + width <= self.width, "bits beyond a value's width");
        match width == self.width {
            true => self,
            false => self.apply(Primitive::Extract(start), width, &[]),
        }
    }

    pub fn low(self, width: u32) -> Self {
        self.extract(0, width)
    }

    pub fn high(self, width: u32) -> Self {
        self.extract(self.width - width, width)
    }

    pub fn bit(self, index: u32) -> Self {
        self.extract(index, 1)
    }

    pub fn sign(self) -> Self {
        self.high(1)
    }

    pub fn lane(self, lane_bits: u32, index: u32) -> Self {
        self.extract(lane_bits * index, lane_bits)
    }

    /// The lane that `index` picks, modulo the number of lanes.
    pub fn lane_at(self, lane_bits: u32, index: Self) -> Self {
        if self.width == lane_bits {
            return self;
        }
        let half = self.width / 2;
        let upper = index.bit((half / lane_bits).ilog2());
        (upper.select(self.high(half), self.low(half))).lane_at(lane_bits, index)
    }

    /// This value, with `high` above it.
    pub fn below(self, high: Self) -> Self {
        self.apply(Primitive::Concat, self.width + high.width, &[high])
    }

    /// `count` parts side by side, the first in the lowest bits.
    pub fn join(count: u32, part: impl Fn(u32) -> Self) -> Self {
        (1..count).fold(part(0), |low, index| low.below(part(index)))
    }

    /// Zero-extends or cuts to `width`.
    pub fn zext(self, width: u32) -> Self {
        match width.saturating_sub(self.width) {
            0 => self.low(width),
            extra => self.below(self.sized(extra, 0)),
        }
    }

    /// Sign-extends or cuts to `width`. Of a truth value it makes a mask.
    pub fn sext(self, width: u32) -> Self {
        match width > self.width {
            true => self.apply(Primitive::SignExtend, width, &[]),
            false => self.low(width),
        }
    }

    /// `then` if this truth value holds, else `otherwise`.
    pub fn select(self, then: Self, otherwise: Self) -> Self {
        debug_assert!(self.width == 1 && then.width == otherwise.width);
        self.apply(Primitive::Select, then.width, &[then, otherwise])
    }

    pub fn equals(self, other: Self) -> Self {
        self.binary(Primitive::Eq, other)
    }

    pub fn ult(self, other: Self) -> Self {
        self.binary(Primitive::Ult, other)
    }

    pub fn slt(self, other: Self) -> Self {
        self.binary(Primitive::Slt, other)
    }

    pub fn is_zero(self) -> Self {
        self.equals(self.like(0))
    }

    /// The arithmetic shift, which gives copies of the sign from the width on.
    pub fn sshr(self, count: Self) -> Self {
        self.shift(Primitive::Sshr, count)
    }

    fn shift(self, primitive: Primitive, count: Self) -> Self {
        let count = match count.width > self.width {
            true => count.umin(count.like(self.width.into())),
            false => count,
        };
        self.binary(primitive, count.zext(self.width))
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $how:ident $primitive:ident;)*) => {$(
        impl ops::$trait for Bits<'_> {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                self.$how(Primitive::$primitive, other)
            }
        }
    )*};
}

operators! {
    Add add binary Add;
    Sub sub binary Sub;
    BitAnd bitand binary And;
    BitOr bitor binary Or;
    BitXor bitxor binary Xor;
    Shl shl shift Shl;
    Shr shr shift Ushr;
}

impl ops::Shl<u32> for Bits<'_> {
    type Output = Self;
    fn shl(self, count: u32) -> Self {
        self << self.like(count.min(self.width).into())
    }
}

impl ops::Shr<u32> for Bits<'_> {
    type Output = Self;
    fn shr(self, count: u32) -> Self {
        self >> self.like(count.min(self.width).into())
    }
}

impl ops::Mul for Bits<'_> {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        self.product(other)
    }
}

impl ops::Not for Bits<'_> {
    type Output = Self;
    fn not(self) -> Self {
        self ^ self.like(u128::MAX)
    }
}

impl ops::Neg for Bits<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.like(0) - self
    }
}
