//! A price for each register of one class.
//!
//! The loops run over all sixteen without branching, so that they become vector code.

use super::program::Mask;
use crate::machine::Reg;
use std::array::from_fn;
use std::ops::{AddAssign, Index, IndexMut};

/// The expected number of moves that each register would cause.
#[derive(Clone, Copy, Default)]
pub struct Costs([f32; 16]);

impl Costs {
    /// Infinite if the set is empty.
    #[inline]
    pub fn least(&self, among: Mask) -> f32 {
        let costs = self.blend(among, |_| f32::INFINITY, |cost| cost).0;
        let half: [f32; 8] = from_fn(|i| lesser(costs[i], costs[i + 8]));
        let [a, b, c, d] = from_fn(|i| lesser(half[i], half[i + 4]));
        lesser(lesser(a, c), lesser(b, d))
    }

    /// The registers of the set that cost least.
    #[inline]
    pub fn cheapest(&self, among: Mask) -> Mask {
        let least = self.least(among);
        let lanes = (0..16).fold(0, |lanes, i| lanes | Mask::from(self.0[i] == least) << i);
        among & (lanes | lanes << 16)
    }

    /// How much more the second choice costs than the first.
    pub fn regret(&self, among: Mask) -> f32 {
        let best = self.cheapest(among);
        match best & best.wrapping_sub(1) {
            0 => self.least(among & !best) - self.least(among),
            _ => 0.0,
        }
    }

    #[inline]
    pub fn charge(&mut self, registers: Mask, extra: f32) {
        *self = self.blend(registers, |cost| cost, |cost| cost + extra);
    }

    #[inline]
    pub fn set(&mut self, registers: Mask, new: f32) {
        *self = self.blend(registers, |cost| cost, |_| new);
    }

    /// A share of what each register costs more than the best of `among`, up to a limit.
    #[inline]
    pub fn share(&self, among: Mask, share: f32, limit: f32) -> Costs {
        let least = self.least(among);
        Costs(self.0.map(|cost| lesser((cost - least) * share, limit)))
    }

    /// The set is of one class, which may be either.
    #[inline]
    fn blend(&self, set: Mask, outside: impl Fn(f32) -> f32, inside: impl Fn(f32) -> f32) -> Costs {
        let lanes = set | set >> 16;
        Costs(from_fn(|i| match lanes & 1 << i {
            0 => outside(self.0[i]),
            _ => inside(self.0[i]),
        }))
    }
}

/// One instruction, which `f32::min` is not.
fn lesser(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}

impl AddAssign<&Costs> for Costs {
    #[inline]
    fn add_assign(&mut self, other: &Costs) {
        self.0 = from_fn(|i| self.0[i] + other.0[i]);
    }
}

impl Index<Reg> for Costs {
    type Output = f32;

    fn index(&self, real: Reg) -> &f32 {
        &self.0[usize::from(real.encoding())]
    }
}

impl IndexMut<Reg> for Costs {
    fn index_mut(&mut self, real: Reg) -> &mut f32 {
        &mut self.0[usize::from(real.encoding())]
    }
}
