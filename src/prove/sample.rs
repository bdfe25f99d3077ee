//! Edge and random inputs.

use super::formula::{Assignment, Formula};
use super::term::Kind;
use crate::types::{Type, low_bits};
use fastrand::Rng;

/// Floats at which rounding and conversion change their behaviour.
const FLOATS: [f64; 16] = [
    0.0,
    0.5,
    1.0,
    1.5,
    2.5,
    128.0,
    256.0,
    32768.0,
    65536.0,
    8388608.0,
    2147483648.0,
    4294967296.0,
    4503599627370496.0,
    9223372036854775808.0,
    f64::INFINITY,
    f64::NAN,
];

pub struct Sampler {
    rng: Rng,
    /// Numbers that the code under test mentions, then the recent samples.
    familiar: Vec<u128>,
}

impl Sampler {
    pub fn new(seed: u64, constants: Vec<u128>) -> Sampler {
        Sampler {
            rng: Rng::with_seed(seed),
            familiar: constants,
        }
    }

    /// A value of `width` bits that is to be read as a `ty`.
    pub fn value(&mut self, width: u32, ty: Type) -> u128 {
        // Vectors are often read in other lanes than their own.
        let own = ty.lane_bits() > 0 && !(ty.is_vector() && self.rng.u8(..4) == 0);
        let lane_bits = if own {
            ty.lane_bits()
        } else {
            8 << self.rng.u32(..4)
        };
        let lane_bits = lane_bits.min(width);
        let is_float = ty.is_float() || ty.is_vector() && self.rng.u8(..4) == 0;
        let lanes = (0..width).step_by(lane_bits as usize);
        let value = lanes.fold(0, |value, start| {
            value | self.lane(lane_bits, is_float) << start
        });
        value & low_bits(width)
    }

    fn lane(&mut self, width: u32, is_float: bool) -> u128 {
        let rng = &mut self.rng;
        let sign = u128::from(rng.bool()) << (width - 1);
        let centre = match (rng.u8(..8), width) {
            (0 | 1, _) => rng.u128(..),
            (2, _) => rng.choice(&self.familiar).copied().unwrap_or(0),
            (3, 32) if is_float => (rng.u32(..) | f32::INFINITY.to_bits()).into(),
            (3, 64) if is_float => (rng.u64(..) | f64::INFINITY.to_bits()).into(),
            (4..7, 32) if is_float => sign | u128::from((float(rng) as f32).to_bits()),
            (4..7, 64) if is_float => sign | u128::from(float(rng).to_bits()),
            (3, _) => sign,
            (4, _) => 1 << rng.u32(..width),
            (5, _) => u128::MAX << rng.u32(..width),
            (6, _) => rng.u128(..=u128::from(2 * width)),
            _ => rng.u128(..) >> (128 - rng.u32(1..=width)),
        };
        let lane = centre.wrapping_add_signed([0, 0, -1, 1][rng.usize(..4)]) & low_bits(width);
        self.familiar.push(lane);
        lane
    }
}

fn float(rng: &mut Rng) -> f64 {
    FLOATS[rng.usize(..FLOATS.len())] * [1.0, 1.0, 1.0, 2.0][rng.usize(..4)]
}

/// Inputs for which the formula is false, if one of so many tries finds any.
pub fn refute(formula: &Formula, tries: usize) -> Option<Assignment> {
    let constants = formula.0.iter().filter_map(|term| match term.kind {
        Kind::Constant(bits) if bits > 1 => Some(bits),
        _ => None,
    });
    let mut sampler = Sampler::new(formula.0.len() as u64, constants.collect());
    let mentioned = sampler.familiar.len();
    let variables: Vec<_> = formula.variables().collect();
    let assignments = std::iter::repeat_with(|| -> Assignment {
        sampler.familiar.truncate(mentioned);
        let values = variables
            .iter()
            .map(|&(_, width, ty)| sampler.value(width, ty));
        values.collect()
    });
    (assignments.take(tries)).find(|assignment| !formula.holds_for(assignment))
}
