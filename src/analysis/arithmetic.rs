//! How known bits pass through arithmetic, and the comparisons that they decide.
//!
//! Each function takes scalars, or single lanes, of one width.

use super::KnownBits;
use crate::types::low_bits;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};

/// The least and the greatest value, read as signed.
type Range = (i128, i128);

impl KnownBits {
    pub fn unsigned_range(self) -> (u128, u128) {
        (self.ones.max(self.nonzero.into()), self.possible())
    }

    pub fn signed_range(self) -> Range {
        let spare = 128 - self.width;
        let signed = |bits: u128| (bits << spare) as i128 >> spare;
        let sign = 1 << (self.width - 1);
        let limit = low_bits(self.width - self.sign_bits()) as i128;
        let least = signed(self.ones | sign & !self.zeros).max(!limit);
        let greatest = signed(self.possible() & !(sign & !self.ones)).min(limit);
        (least + i128::from(least == 0 && self.nonzero), greatest)
    }

    /// A result that lies in `range` before it wraps.
    pub fn within(width: u32, range: Option<Range>) -> KnownBits {
        let Some((least, greatest)) = range.filter(|&range| fits(width, range)) else {
            return KnownBits::unknown(width);
        };
        let varying = |bits: i128| low_bits(128 - bits.leading_zeros());
        let (shared, bits) = (!varying(least ^ greatest), least as u128);
        let repeats = !varying(least ^ least >> 127 | greatest ^ greatest >> 127);
        KnownBits::new(width, shared & !bits, shared & bits, repeats)
            .nonzero_if(least > 0 || greatest < 0)
    }

    pub fn plus(self, b: KnownBits) -> KnownBits {
        self.plus_carry(b, Some(false))
    }

    pub fn minus(self, b: KnownBits) -> KnownBits {
        self.plus_carry(!b, Some(true))
    }

    pub fn negated(self) -> KnownBits {
        let negated = KnownBits::constant(self.width, 0).minus(self);
        negated.nonzero_if(self.nonzero)
    }

    /// `self + b + carry`, where the carry may be unknown.
    pub fn plus_carry(self, b: KnownBits, carry: Option<bool>) -> KnownBits {
        if self.is_unknown() || b.is_unknown() {
            return KnownBits::unknown(self.width);
        }
        let (least_carry, most_carry) = (carry == Some(true), carry != Some(false));
        let sum = |a: u128, b: u128, carry: bool| a.wrapping_add(b).wrapping_add(carry.into());
        // A carry that is the same with every unknown bit clear and with all set is known.
        let least = sum(self.ones, b.ones, least_carry);
        let most = sum(!self.zeros, !b.zeros, most_carry);
        let known = (self.zeros | self.ones) & (b.zeros | b.ones) & !(least ^ most);
        let by_bits = KnownBits::new(self.width, known & !least, known & least, 0);
        if self.spans_all() || b.spans_all() {
            return by_bits;
        }
        let range = sum_range(self.signed_range(), b.signed_range()).and_then(|(low, high)| {
            (low.checked_add(least_carry.into())).zip(high.checked_add(most_carry.into()))
        });
        by_bits.also(KnownBits::within(self.width, range))
    }

    /// Whether the top two bits are free, so that its range says nothing of a sum.
    #[inline]
    fn spans_all(self) -> bool {
        (self.zeros | self.ones | self.repeats) >> self.width.saturating_sub(2) == 0
    }

    pub fn times(self, b: KnownBits) -> KnownBits {
        let known_low = |x: KnownBits| (x.zeros | x.ones).trailing_ones();
        let exact =
            (known_low(self) + b.trailing_zeros()).min(known_low(b) + self.trailing_zeros());
        let (low, product) = (low_bits(exact), self.ones.wrapping_mul(b.ones));
        let known = KnownBits::new(self.width, low & !product, low & product, 0);
        if self.is_unknown() || b.is_unknown() {
            return known;
        }
        let range = product_range(self.signed_range(), b.signed_range());
        let greatest = self.possible().saturating_mul(b.possible());
        (known.also(KnownBits::within(self.width, range)))
            .also(KnownBits::at_most(self.width, greatest))
    }

    pub fn times_high(self, b: KnownBits) -> KnownBits {
        let product = self.possible().checked_mul(b.possible());
        let greatest = product.map_or(u128::MAX, |bits| bits.unbounded_shr(self.width));
        KnownBits::at_most(self.width, greatest)
    }

    pub fn times_high_signed(self, b: KnownBits) -> KnownBits {
        let high = |product: i128| product.unbounded_shr(self.width);
        let range = product_range(self.signed_range(), b.signed_range());
        KnownBits::within(self.width, range.map(|(low, top)| (high(low), high(top))))
    }

    pub fn magnitude(self) -> KnownBits {
        let (least, greatest) = self.signed_range();
        let limit = least.unsigned_abs().max(greatest.unsigned_abs());
        (self.either(self.negated())).also(KnownBits::at_most(self.width, limit))
    }

    pub fn unsigned_min(self, b: KnownBits) -> KnownBits {
        let limit = self.possible().min(b.possible());
        self.either(b).also(KnownBits::at_most(self.width, limit))
    }

    pub fn unsigned_max(self, b: KnownBits) -> KnownBits {
        (!(!self).unsigned_min(!b)).nonzero_if(self.nonzero || b.nonzero)
    }

    /// The signed minimum or maximum, whichever `pick` is.
    pub fn signed_extreme(self, b: KnownBits, pick: fn(i128, i128) -> i128) -> KnownBits {
        let (x, y) = (self.signed_range(), b.signed_range());
        let range = (pick(x.0, y.0), pick(x.1, y.1));
        (self.either(b)).also(KnownBits::within(self.width, Some(range)))
    }

    /// The value, read as signed, clamped to `least..=greatest` and cut to `width`.
    pub fn saturated(self, width: u32, least: i128, greatest: i128) -> KnownBits {
        let (low, high) = self.signed_range();
        if least <= low && high <= greatest {
            return self.field(0, width);
        }
        let range = (low.clamp(least, greatest), high.clamp(least, greatest));
        KnownBits::within(self.width, Some(range)).field(0, width)
    }

    pub fn quotient(self, divisor: KnownBits) -> KnownBits {
        KnownBits::at_most(self.width, self.possible() / divisor.ones.max(1))
    }

    pub fn remainder(self, divisor: KnownBits) -> KnownBits {
        let limit = self.possible().min(divisor.possible().saturating_sub(1));
        KnownBits::at_most(self.width, limit)
    }

    pub fn signed_quotient(self, divisor: KnownBits) -> KnownBits {
        let ((least, greatest), (smallest, _)) = (self.signed_range(), divisor.signed_range());
        let step = smallest.max(1);
        let range = match smallest >= 0 {
            true => Some((least.min(0) / step, greatest.max(0) / step)),
            false => (least.checked_abs())
                .map(|m| m.max(greatest))
                .map(|m| (-m, m)),
        };
        KnownBits::within(self.width, range)
    }

    pub fn signed_remainder(self, divisor: KnownBits) -> KnownBits {
        let ((least, greatest), (low, high)) = (self.signed_range(), divisor.signed_range());
        let limit = (low.unsigned_abs().max(high.unsigned_abs())).saturating_sub(1) as i128;
        let range = (least.clamp(-limit, 0), greatest.clamp(0, limit));
        KnownBits::within(self.width, Some(range))
    }

    /// The result of `icmp`, if it is the same for all values.
    pub fn compare(self, cc: IntCC, b: KnownBits) -> Option<bool> {
        match cc {
            IntCC::Equal => self.equals(b),
            IntCC::UnsignedLessThan => less(self.unsigned_range(), b.unsigned_range()),
            IntCC::SignedLessThan => less(self.signed_range(), b.signed_range()),
            IntCC::UnsignedGreaterThan | IntCC::SignedGreaterThan => {
                b.compare(cc.swap_args(), self)
            }
            _ => self.compare(cc.complement(), b).map(|holds| !holds),
        }
    }

    fn equals(self, b: KnownBits) -> Option<bool> {
        let excludes = |x: KnownBits, y: KnownBits| {
            let steps = y.ones & y.zeros >> 1 | y.zeros & y.ones >> 1;
            x.zeros & y.ones != 0 || x.repeats & steps != 0 || x.nonzero && y.possible() == 0
        };
        match excludes(self, b) || excludes(b, self) {
            true => Some(false),
            false => self.value().and(b.value()).map(|_| true),
        }
    }

    pub fn add_may_wrap(self, b: KnownBits) -> bool {
        self.possible() > low_bits(self.width) - b.possible()
    }

    pub fn add_may_overflow(self, b: KnownBits) -> bool {
        let range = sum_range(self.signed_range(), b.signed_range());
        !range.is_some_and(|range| fits(self.width, range))
    }

    pub fn subtract_may_overflow(self, b: KnownBits) -> bool {
        let (x, y) = (self.signed_range(), b.signed_range());
        let range = x.0.checked_sub(y.1).zip(x.1.checked_sub(y.0));
        !range.is_some_and(|range| fits(self.width, range))
    }

    pub fn multiply_may_wrap(self, b: KnownBits) -> bool {
        let product = self.possible().checked_mul(b.possible());
        product.is_none_or(|product| product > low_bits(self.width))
    }

    pub fn multiply_may_overflow(self, b: KnownBits) -> bool {
        let range = product_range(self.signed_range(), b.signed_range());
        !range.is_some_and(|range| fits(self.width, range))
    }
}

fn fits(width: u32, (least, greatest): Range) -> bool {
    let limit = low_bits(width - 1) as i128;
    !limit <= least && greatest <= limit
}

fn sum_range(x: Range, y: Range) -> Option<Range> {
    x.0.checked_add(y.0).zip(x.1.checked_add(y.1))
}

fn product_range(x: Range, y: Range) -> Option<Range> {
    let corners = [(x.0, y.0), (x.0, y.1), (x.1, y.0), (x.1, y.1)];
    (corners.iter()).try_fold((i128::MAX, i128::MIN), |(least, greatest), &(a, b)| {
        let product = a.checked_mul(b)?;
        Some((least.min(product), greatest.max(product)))
    })
}

fn less<T: Ord>(x: (T, T), y: (T, T)) -> Option<bool> {
    if x.1 < y.0 {
        Some(true)
    } else {
        (x.0 >= y.1).then_some(false)
    }
}
