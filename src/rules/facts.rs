//! The terms of `isle/prelude/facts.isle`.

use super::Rewriter;
use crate::analysis::KnownBits;
use crate::dag::Value;
use crate::types::Type;

impl Rewriter<'_, '_> {
    pub fn known(&mut self, value: Value) -> KnownBits {
        self.facts.known_bits(self.graph, value)
    }

    pub fn known_zeros(&mut self, ty: Type, value: Value) -> u64 {
        in_every_lane(ty, self.known(value).zeros) as u64
    }

    pub fn known_ones(&mut self, ty: Type, value: Value) -> u64 {
        in_every_lane(ty, self.known(value).ones) as u64
    }

    pub fn bits_are_zero(&mut self, ty: Type, value: Value, bits: u64) -> bool {
        self.k_zext(ty, bits) & !self.known_zeros(ty, value) == 0
    }

    pub fn leading_zeros(&mut self, ty: Type, value: Value) -> u64 {
        let zeros = in_every_lane(ty, self.known(value).zeros);
        zeros
            .unbounded_shl(128 - ty.lane_bits())
            .leading_ones()
            .into()
    }

    pub fn sign_bits(&mut self, ty: Type, value: Value) -> u64 {
        self.facts
            .sign_bits(self.graph, value, ty.lane_bits())
            .into()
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
        self.known(a).zeros | self.known(b).zeros == self.graph.ty(a).mask()
    }
}

fn in_every_lane(ty: Type, bits: u128) -> u128 {
    (0..ty.lanes()).fold(ty.lane_mask(), |all, lane| all & ty.lane_of(bits, lane))
}
