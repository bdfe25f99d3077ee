//! The terms of `isle/prelude/numbers.isle`.
//!
//! Guards may run before the rest of a rule has matched, so each accepts any input.

use super::Rewriter;
use crate::types::{Type, low_bits};

macro_rules! terms {
    ($($name:ident($($arg:ident: $ty:ty),*) -> $result:ty = $body:expr;)*) => {$(
        #[inline]
        pub fn $name(&self, $($arg: $ty),*) -> $result {
            $body
        }
    )*};
}

impl Rewriter<'_, '_> {
    terms! {
        k_add(a: u64, b: u64) -> u64 = a.wrapping_add(b);
        k_sub(a: u64, b: u64) -> u64 = a.wrapping_sub(b);
        k_mul(a: u64, b: u64) -> u64 = a.wrapping_mul(b);
        k_and(a: u64, b: u64) -> u64 = a & b;
        k_or(a: u64, b: u64) -> u64 = a | b;
        k_xor(a: u64, b: u64) -> u64 = a ^ b;
        k_min(a: u64, b: u64) -> u64 = a.min(b);
        k_not(a: u64) -> u64 = !a;
        k_neg(a: u64) -> u64 = a.wrapping_neg();
        k_shl(a: u64, count: u64) -> u64 = a.unbounded_shl(count.min(64) as u32);
        k_shr(a: u64, count: u64) -> u64 = a.unbounded_shr(count.min(64) as u32);
        k_sar(a: u64, count: u64) -> u64 = (a as i64 >> count.min(63)) as u64;
        k_exact_div(a: u64, b: u64) -> Option<u64> = a.checked_div(b).filter(|q| q * b == a);
        k_trailing_zeros(a: u64) -> u64 = a.trailing_zeros().into();
        low_mask(count: u64) -> u64 = low_bits(count.min(64) as u32) as u64;
        k_sext(ty: Type, a: u64) -> u64 = ty.signed(a.into()) as u64;
        k_zext(ty: Type, a: u64) -> u64 = a & ty.lane_mask() as u64;
        k_eq(a: u64, b: u64) -> bool = a == b;
        k_ne(a: u64, b: u64) -> bool = a != b;
        k_lt(a: u64, b: u64) -> bool = a < b;
        k_le(a: u64, b: u64) -> bool = a <= b;
        fits_imm8(ty: Type, a: u64) -> bool = i8::try_from(ty.signed(a.into())).is_ok();
        fits_imm32(ty: Type, a: u64) -> bool = i32::try_from(ty.signed(a.into())).is_ok();
        power_of_two(a: u64) -> Option<u64> = a.is_power_of_two().then(|| a.ilog2().into());
        low_ones(a: u64) -> Option<u64> = (a & a.wrapping_add(1) == 0).then(|| a.count_ones().into());
        not(a: bool) -> bool = !a;
        either(a: bool, b: bool) -> bool = a || b;
        both(a: bool, b: bool) -> bool = a && b;
    }

    /// A power that is too large gives infinity.
    pub fn float_power_of_two(&self, ty: Type, exponent: u64) -> u64 {
        float_bits(ty, 2f64.powi(exponent as i32))
    }

    pub fn float_of_int(&self, ty: Type, signed: u64) -> u64 {
        float_bits(ty, signed as i64 as f64)
    }
}

fn float_bits(ty: Type, value: f64) -> u64 {
    match ty.lane() {
        Type::F32 => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    }
}
