//! The terms of `isle/prelude/facts.isle`.
//!
//! Guards may run before the rest of a rule has matched, so each accepts any input.

use super::Rewriter;
use crate::analysis::KnownBits;
use crate::dag::{Op, Value};
use crate::types::{Type, low_bits};
use cranelift_codegen::ir::condcodes::IntCC;

impl Rewriter<'_, '_> {
    #[inline(always)]
    pub fn known(&mut self, value: Value) -> KnownBits {
        self.facts.known_bits(self.graph, value)
    }

    /// What holds for every lane, when the value is read as a `ty`.
    #[inline]
    fn known_lane(&mut self, ty: Type, value: Value) -> KnownBits {
        let (known, width) = (self.known(value), ty.lane_bits().max(1));
        match known.width >= width {
            true if ty.is_vector() => known.common_lane(width),
            true if known.width == width => known,
            true => known.field(0, width),
            false => KnownBits::unknown(width),
        }
    }

    pub fn known_zeros(&mut self, ty: Type, value: Value) -> u64 {
        self.known_lane(ty, value).zeros as u64
    }

    pub fn known_ones(&mut self, ty: Type, value: Value) -> u64 {
        self.known_lane(ty, value).ones as u64
    }

    pub fn bits_are_zero(&mut self, ty: Type, value: Value, bits: u64) -> bool {
        self.k_zext(ty, bits) & !self.known_zeros(ty, value) == 0
    }

    pub fn leading_zeros(&mut self, ty: Type, value: Value) -> u64 {
        self.known_lane(ty, value).leading_zeros().into()
    }

    pub fn sign_bits(&mut self, ty: Type, value: Value) -> u64 {
        self.known_lane(ty, value).sign_bits().into()
    }

    pub fn is_mask(&mut self, ty: Type, value: Value) -> bool {
        self.sign_bits(ty, value) == self.bits(ty)
    }

    pub fn is_nonnegative(&mut self, ty: Type, value: Value) -> bool {
        self.leading_zeros(ty, value) > 0
    }

    pub fn is_nonzero(&mut self, value: Value) -> bool {
        self.facts.is_nonzero(self.graph, value)
    }

    pub fn are_disjoint(&mut self, a: Value, b: Value) -> bool {
        self.may_be_set(a) & self.may_be_set(b) == 0
    }

    pub fn is_bit(&mut self, value: Value) -> bool {
        self.may_be_set(value) <= 1
    }

    pub fn may_be_set(&mut self, value: Value) -> u128 {
        self.known(value).possible()
    }

    pub fn may_be_clear(&mut self, value: Value) -> u128 {
        let known = self.known(value);
        !known.ones & low_bits(known.width)
    }

    pub fn known_value(&mut self, value: Value) -> Option<Value> {
        let bits = self.known(value).value()?;
        Some(self.graph.add_constant(self.graph.ty(value), bits))
    }

    pub fn known_order(&mut self, ty: Type, cc: IntCC, a: Value, b: Value) -> Option<u64> {
        // What may be anything is ordered only against the ends of the range.
        let is_equality = matches!(cc, IntCC::Equal | IntCC::NotEqual);
        if !self.is_constant(a) && self.known(b).is_unknown()
            || (is_equality || !self.is_constant(b)) && self.known(a).is_unknown()
        {
            return None;
        }
        let (a, b) = (self.known_lane(ty, a), self.known_lane(ty, b));
        a.compare(cc, b).map(u64::from)
    }

    pub fn never(&mut self, overflows: Op, ty: Type, a: Value, b: Value) -> bool {
        let (a, b) = (self.known_lane(ty, a), self.known_lane(ty, b));
        match overflows {
            Op::UaddOverflows => !a.add_may_wrap(b),
            Op::SaddOverflows => !a.add_may_overflow(b),
            Op::UsubOverflows => a.compare(IntCC::UnsignedLessThan, b) == Some(false),
            Op::SsubOverflows => !a.subtract_may_overflow(b),
            Op::UmulOverflows => !a.multiply_may_wrap(b),
            Op::SmulOverflows => !a.multiply_may_overflow(b),
            _ => false,
        }
    }
}
