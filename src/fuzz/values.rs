//! Random constants and inputs, drawn mostly from the edges of each type.

use crate::types::low_bits;
use cranelift_codegen::ir::Type;
use fastrand::Rng;

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// True once in `n` times.
pub fn one_in(rng: &mut Rng, n: u32) -> bool {
    rng.u32(..n) == 0
}

fn integer(rng: &mut Rng, bits: u32) -> u128 {
    let bit = rng.u32(..bits);
    let nudge = rng.i128(-1..=1) as u128;
    match rng.u32(..10) {
        0 | 1 => rng.i128(-2..=9) as u128,
        2 => (1u128 << bit).wrapping_add(nudge),
        3 => (1u128 << (bits - 1)).wrapping_add(nudge),
        4 => u128::from(pick(rng, &[8u32, 16, 32, 64, bits])).wrapping_add(nudge),
        5 => low_bits(rng.u32(1..=bits)) << bit,
        6 => low_bits(8 * rng.u32(1..=4)) << (bit & !7),
        7 => (rng.i128(..) >> (127 - bit)) as u128,
        _ => rng.u128(..),
    }
}

fn float(rng: &mut Rng, bits: u32) -> u128 {
    let sign = if rng.bool() { -1.0 } else { 1.0 };
    let (value, nudge) = match rng.u32(..16) {
        0 => (pick(rng, &[f64::INFINITY, f64::NAN, f64::MIN_POSITIVE]), 0),
        1 => return rng.u128(..),
        2..6 => (pick(rng, &[0.0, 0.0, 0.5, 1.0, 1.0, 1.5, 2.0, 2.5]), 0),
        6..9 => {
            let exponent = pick(rng, &[0, 7, 8, 15, 16, 23, 31, 32, 52, 63, 64, 127]);
            (2f64.powi(exponent), rng.i128(-1..=1))
        }
        _ => (f64::from(rng.u32(..)) * 2f64.powi(rng.i32(-36..8)), 0),
    };
    let pattern = match bits {
        32 => ((sign * value) as f32).to_bits().into(),
        _ => u128::from((sign * value).to_bits()),
    };
    pattern.wrapping_add_signed(nudge)
}

/// The bits of a value of any type.
pub fn bits(rng: &mut Rng, ty: Type) -> u128 {
    let width = ty.lane_bits();
    let lane = |rng: &mut Rng| match ty.lane_type().is_float() && matches!(width, 32 | 64) {
        true => float(rng, width) & low_bits(width),
        false => integer(rng, width) & low_bits(width),
    };
    let (uniform, only_masks, first) = (one_in(rng, 3), one_in(rng, 6), lane(rng));
    (0..ty.lane_count()).fold(0, |all, index| {
        let lane = match () {
            () if uniform || ty.lane_count() == 1 => first,
            () if only_masks => pick(rng, &[0, low_bits(width)]),
            () => lane(rng),
        };
        all | lane << (index * width)
    })
}

/// A `shuffle` mask that moves whole elements of some size, often in a regular way.
pub fn shuffle_mask(rng: &mut Rng) -> [u8; 16] {
    let size = pick(rng, &[1, 2, 4, 4, 8]);
    let lanes = 16 / size;
    let (style, start) = (rng.u32(..7), rng.u8(..lanes));
    let picks: Vec<u8> = (0..lanes)
        .map(|lane| match style {
            0 => lane + lanes * rng.u8(..2),
            1 => lane / 2 + lanes * (lane % 2) + start % 2 * lanes / 2,
            2 => lane + start,
            3 => lane * 2 + start % 2,
            4 => rng.u8(..lanes),
            _ => rng.u8(..2 * lanes),
        })
        .collect();
    std::array::from_fn(|byte| picks[byte / usize::from(size)] * size + byte as u8 % size)
}
