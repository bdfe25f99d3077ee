//! What is known about the bits of one value, and how it passes through logic and shifts.

use crate::types::{Type, low_bits};
use std::ops::{BitAnd, BitOr, BitXor, Not};

/// What holds in every run for a whole value of up to 128 bits. It does not depend on how
/// a vector is cut into lanes.
#[derive(Clone, Copy, PartialEq, Eq, Default, Debug)]
pub struct KnownBits {
    pub zeros: u128,
    pub ones: u128,
    /// The bits that equal the bit above them. Sign bits, at any lane width, follow from this.
    pub repeats: u128,
    pub nonzero: bool,
    pub width: u32,
}

/// One for each width.
pub(super) static UNKNOWN: [KnownBits; 6] = [
    KnownBits::unknown(0),
    KnownBits::unknown(8),
    KnownBits::unknown(16),
    KnownBits::unknown(32),
    KnownBits::unknown(64),
    KnownBits::unknown(128),
];

#[inline]
pub(super) fn position_of_unknown(width: u32) -> usize {
    (width / 4).checked_ilog2().unwrap_or(0) as usize
}

impl KnownBits {
    #[inline]
    pub const fn unknown(width: u32) -> KnownBits {
        KnownBits {
            zeros: 0,
            ones: 0,
            repeats: 0,
            nonzero: false,
            width,
        }
    }

    /// What holds for every value of a type.
    #[inline]
    pub fn of_any(ty: Type) -> &'static KnownBits {
        &UNKNOWN[position_of_unknown(ty.bits())]
    }

    /// Cuts the sets to the width, and adds what follows from them.
    #[inline]
    pub fn new(width: u32, zeros: u128, ones: u128, repeats: u128) -> KnownBits {
        let all = low_bits(width);
        let (zeros, ones) = (zeros & all, ones & all);
        KnownBits {
            zeros,
            ones,
            repeats: (repeats | zeros & zeros >> 1 | ones & ones >> 1) & all >> 1,
            nonzero: ones != 0,
            width,
        }
    }

    pub fn constant(width: u32, bits: u128) -> KnownBits {
        KnownBits::new(width, !bits, bits, 0)
    }

    /// A value whose top `count` bits are equal.
    pub fn with_sign_bits(width: u32, count: u32) -> KnownBits {
        KnownBits::new(width, 0, 0, !low_bits(width.saturating_sub(count)))
    }

    /// 0 or -1.
    pub fn mask(width: u32) -> KnownBits {
        KnownBits::with_sign_bits(width, width)
    }

    /// An unsigned value that is no greater than `limit`.
    pub fn at_most(width: u32, limit: u128) -> KnownBits {
        KnownBits::new(width, !low_bits(128 - limit.leading_zeros()), 0, 0)
    }

    /// A vector or scalar from each of its lanes.
    pub fn from_lanes(ty: Type, mut lane: impl FnMut(u32) -> KnownBits) -> KnownBits {
        (1..ty.lanes()).fold(lane(0), |low, index| low.concat(lane(index)))
    }

    /// Applies `operation` to the lanes of `ty` in the same position of each input.
    #[inline(always)]
    pub fn lanewise<const N: usize>(
        ty: Type,
        inputs: [KnownBits; N],
        operation: impl Fn([KnownBits; N]) -> KnownBits,
    ) -> KnownBits {
        match ty.is_vector() {
            true => KnownBits::in_each_lane(ty, inputs, operation),
            false => operation(inputs),
        }
    }

    fn in_each_lane<const N: usize>(
        ty: Type,
        inputs: [KnownBits; N],
        operation: impl Fn([KnownBits; N]) -> KnownBits,
    ) -> KnownBits {
        let lane = |index| operation(inputs.map(|input| input.lane(ty, index)));
        match inputs.iter().all(|input| input.lanes_agree(ty)) {
            true => lane(0).splat(ty),
            false => KnownBits::from_lanes(ty, lane),
        }
    }

    fn lanes_agree(self, ty: Type) -> bool {
        let inner_repeats = self.repeats & ty.splat(ty.lane_mask() >> 1);
        [self.zeros, self.ones, inner_repeats]
            .iter()
            .all(|&bits| bits == bits.rotate_left(ty.lane_bits()))
    }

    /// What follows from two facts about one value.
    pub fn both(self, other: KnownBits) -> KnownBits {
        let (zeros, ones) = (self.zeros | other.zeros, self.ones | other.ones);
        // They contradict each other only in code that cannot run.
        if other == self || zeros & ones != 0 {
            return self;
        }
        let mut known = KnownBits::new(self.width, zeros, ones, self.repeats | other.repeats);
        known.nonzero |= self.nonzero | other.nonzero;
        known
    }

    #[inline]
    pub fn is_unknown(self) -> bool {
        self.zeros | self.ones | self.repeats == 0 && !self.nonzero
    }

    /// The value, if every bit is known.
    #[inline]
    pub fn value(self) -> Option<u128> {
        (self.zeros | self.ones == low_bits(self.width)).then_some(self.ones)
    }

    /// The bits that may be set, which is also the greatest unsigned value.
    #[inline]
    pub fn possible(self) -> u128 {
        !self.zeros & low_bits(self.width)
    }

    pub fn leading_zeros(self) -> u32 {
        self.possible().leading_zeros() - (128 - self.width)
    }

    pub fn trailing_zeros(self) -> u32 {
        self.zeros.trailing_ones()
    }

    /// How many top bits equal the sign, the sign included.
    #[inline]
    pub fn sign_bits(self) -> u32 {
        1 + self.repeats.unbounded_shl(129 - self.width).leading_ones()
    }

    /// What holds for a value that is one or the other.
    #[inline]
    pub fn either(self, other: KnownBits) -> KnownBits {
        KnownBits {
            zeros: self.zeros & other.zeros,
            ones: self.ones & other.ones,
            repeats: self.repeats & other.repeats,
            nonzero: self.nonzero && other.nonzero,
            width: self.width,
        }
    }

    /// Two facts about one value, together.
    pub fn also(self, other: KnownBits) -> KnownBits {
        let (zeros, ones) = (self.zeros | other.zeros, self.ones | other.ones);
        KnownBits::new(self.width, zeros, ones, self.repeats | other.repeats)
            .nonzero_if(self.nonzero || other.nonzero)
    }

    #[inline]
    pub fn nonzero_if(mut self, nonzero: bool) -> KnownBits {
        self.nonzero |= nonzero;
        self
    }

    /// The `width` bits from `offset` upwards.
    pub fn field(self, offset: u32, width: u32) -> KnownBits {
        let [zeros, ones, repeats] = self.sets().map(|bits| bits.unbounded_shr(offset));
        let field = KnownBits::new(width, zeros, ones, repeats);
        field.nonzero_if(self.nonzero && field.possible().unbounded_shl(offset) == self.possible())
    }

    pub fn lane(self, ty: Type, index: u32) -> KnownBits {
        self.field(index * ty.lane_bits(), ty.lane_bits())
    }

    /// What holds for every lane of this width.
    pub fn common_lane(mut self, width: u32) -> KnownBits {
        while self.width > width {
            let half = self.width / 2;
            self = self.field(0, half).either(self.field(half, half));
        }
        self
    }

    /// This value with `high` above it.
    pub fn concat(self, high: KnownBits) -> KnownBits {
        let [zeros, ones, repeats] = high.sets().map(|bits| bits.unbounded_shl(self.width));
        let (zeros, ones, repeats) = (self.zeros | zeros, self.ones | ones, self.repeats | repeats);
        KnownBits::new(self.width + high.width, zeros, ones, repeats)
            .nonzero_if(self.nonzero || high.nonzero)
    }

    pub fn splat(self, ty: Type) -> KnownBits {
        let [zeros, ones, repeats] = self.sets().map(|bits| ty.splat(bits));
        KnownBits::new(ty.bits(), zeros, ones, repeats)
    }

    pub fn zero_extend(self, width: u32) -> KnownBits {
        let zeros = self.zeros | !low_bits(self.width);
        KnownBits::new(width, zeros, self.ones, self.repeats).nonzero_if(self.nonzero)
    }

    pub fn sign_extend(self, width: u32) -> KnownBits {
        let from_sign = !low_bits(self.width.saturating_sub(1));
        let extend = |bits| bits | if bits & from_sign != 0 { from_sign } else { 0 };
        let repeats = self.repeats | from_sign;
        KnownBits::new(width, extend(self.zeros), extend(self.ones), repeats)
            .nonzero_if(self.nonzero)
    }

    /// A count of the width or more leaves zero.
    pub fn shift_left(self, count: u32) -> KnownBits {
        let count = count.min(self.width);
        KnownBits::constant(count, 0).concat(self.field(0, self.width - count))
    }

    /// A count of the width or more leaves zero.
    pub fn shift_right(self, count: u32) -> KnownBits {
        let count = count.min(self.width);
        (self.field(count, self.width - count)).zero_extend(self.width)
    }

    /// A count of the width or more leaves the sign.
    pub fn shift_right_signed(self, count: u32) -> KnownBits {
        let count = count.min(self.width - 1);
        (self.field(count, self.width - count)).sign_extend(self.width)
    }

    pub fn rotate_right(self, count: u32) -> KnownBits {
        let count = count % self.width;
        let rotated = (self.field(count, self.width - count)).concat(self.field(0, count));
        rotated.nonzero_if(self.nonzero)
    }

    /// The value with its bits moved about by `permute`, which works on all 128.
    pub fn reversed(self, permute: fn(u128) -> u128) -> KnownBits {
        let [zeros, ones] = [self.zeros, self.ones].map(|bits| permute(bits) >> (128 - self.width));
        KnownBits::new(self.width, zeros, ones, 0).nonzero_if(self.nonzero)
    }

    fn sets(self) -> [u128; 3] {
        [self.zeros, self.ones, self.repeats]
    }
}

impl Not for KnownBits {
    type Output = KnownBits;

    fn not(self) -> KnownBits {
        KnownBits::new(self.width, self.ones, self.zeros, self.repeats)
    }
}

impl BitAnd for KnownBits {
    type Output = KnownBits;

    fn bitand(self, b: KnownBits) -> KnownBits {
        let (zeros, ones) = (self.zeros | b.zeros, self.ones & b.ones);
        KnownBits::new(self.width, zeros, ones, self.repeats & b.repeats)
    }
}

impl BitOr for KnownBits {
    type Output = KnownBits;

    fn bitor(self, b: KnownBits) -> KnownBits {
        let (zeros, ones) = (self.zeros & b.zeros, self.ones | b.ones);
        KnownBits::new(self.width, zeros, ones, self.repeats & b.repeats)
            .nonzero_if(self.nonzero || b.nonzero)
    }
}

impl BitXor for KnownBits {
    type Output = KnownBits;

    fn bitxor(self, b: KnownBits) -> KnownBits {
        let zeros = self.zeros & b.zeros | self.ones & b.ones;
        let ones = self.zeros & b.ones | self.ones & b.zeros;
        KnownBits::new(self.width, zeros, ones, self.repeats & b.repeats)
    }
}
