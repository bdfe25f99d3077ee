//! The constants by which a multiplication divides, after Granlund and Montgomery.

use crate::rules::Rewriter;
use crate::types::Type;

/// The least `shift` of at least `least`, and the factor, for which `x * factor >> shift` is
/// `x / divisor` for every `x` of `bits` bits.
fn reciprocal(divisor: u64, bits: u32, least: u32) -> Option<(u128, u32)> {
    let divisor = Some(u128::from(divisor)).filter(|&divisor| divisor > 1)?;
    (least.max(bits)..128).find_map(|shift| {
        let factor = (1u128 << shift).div_ceil(divisor);
        (factor * divisor - (1 << shift) <= 1 << (shift - bits)).then_some((factor, shift))
    })
}

impl Rewriter<'_, '_> {
    /// The factor and shift together, which `factor_and_shift` takes apart. The factor may have
    /// 65 bits.
    pub fn reciprocal(&self, divisor: u64, bits: u64, least_shift: u64) -> Option<u128> {
        let (factor, shift) = reciprocal(divisor, bits.min(64) as u32, least_shift as u32)?;
        Some(factor << 8 | u128::from(shift))
    }

    pub fn factor_and_shift(&self, reciprocal: u128) -> (u64, u64, u64) {
        let factor = reciprocal >> 8;
        let bits = 128 - factor.leading_zeros();
        (factor as u64, bits.into(), reciprocal as u8 as u64)
    }

    /// Newton's iteration doubles the right bits each time.
    pub fn odd_inverse(&self, odd: u64) -> u64 {
        let improve = |x: u64, _| x.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(x)));
        (0..5).fold(odd, improve)
    }

    pub fn k_div(&self, a: u64, b: u64) -> u64 {
        a.checked_div(b).unwrap_or(0)
    }

    pub fn k_abs(&self, ty: Type, a: u64) -> u64 {
        ty.signed(a.into()).unsigned_abs() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::reciprocal;

    #[test]
    fn reciprocals_divide_every_value_of_ten_bits() {
        for (divisor, least) in (2..1024).flat_map(|divisor| [(divisor, 0), (divisor, 16)]) {
            let (factor, shift) = reciprocal(divisor, 10, least).unwrap();
            assert!((0..1024).all(|x| (x * factor) >> shift == x / u128::from(divisor)));
        }
    }
}
