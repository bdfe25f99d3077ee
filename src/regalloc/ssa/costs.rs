//! A price for each register of one class.
//!
//! Each operation works on four registers at a time without branching, so that it becomes vector code.

use super::program::Mask;
use crate::machine::Reg;
use std::array::from_fn;
use std::ops::{AddAssign, Index, IndexMut};

type Four = [f32; 4];

/// The expected number of moves that each register would cause.
#[derive(Clone, Copy, Default)]
#[repr(align(16))]
pub struct Costs([Four; 4]);

/// For each set of four registers, one number for its members and another for the rest.
const fn by_set(inside: f32, outside: f32) -> [Four; 16] {
    let (mut table, mut at) = ([[outside; 4]; 16], 0);
    while at < 64 {
        if (at / 4) >> (at % 4) & 1 != 0 {
            table[at / 4][at % 4] = inside;
        }
        at += 1;
    }
    table
}

static MEMBERS: [Four; 16] = by_set(1.0, 0.0);
static BARS: [Four; 16] = by_set(0.0, f32::INFINITY);

impl Costs {
    /// Infinite if the set is empty.
    #[inline]
    pub fn least(&self, among: Mask) -> f32 {
        let [a, b, c, d] = self
            .zip(&Costs::of_set(&BARS, among), |cost, bar| cost + bar)
            .0;
        let [a, b, c, d] = zip(zip(a, b, lesser), zip(c, d, lesser), lesser);
        lesser(lesser(a, c), lesser(b, d))
    }

    /// The registers of the set that cost least.
    #[inline]
    pub fn cheapest(&self, among: Mask) -> Mask {
        self.equal_to(self.least(among)) & among
    }

    /// The first choices, and how much more the second costs.
    #[inline]
    pub fn regret(&self, among: Mask) -> (Mask, f32) {
        let least = self.least(among);
        let best = self.equal_to(least) & among;
        match best & best.wrapping_sub(1) {
            0 => (best, self.least(among & !best) - least),
            _ => (best, 0.0),
        }
    }

    #[inline]
    pub fn charge(&mut self, registers: Mask, extra: f32) {
        let members = Costs::of_set(&MEMBERS, registers);
        *self = self.zip(&members, |cost, member| cost + member * extra);
    }

    #[inline]
    pub fn set(&mut self, registers: Mask, new: f32) {
        let members = Costs::of_set(&MEMBERS, registers);
        *self = self.zip(&members, |cost, member| {
            cost * (1.0 - member) + member * new
        });
    }

    /// A share of what each register costs more than the best of `among`, up to a limit.
    #[inline]
    pub fn share(&self, among: Mask, share: f32, limit: f32) -> Costs {
        let least = self.least(among);
        self.zip(self, |cost, _| lesser((cost - least) * share, limit))
    }

    /// The registers of both classes.
    #[inline]
    fn equal_to(&self, cost: f32) -> Mask {
        let costs = self.0.as_flattened();
        let bits: [Mask; 16] = from_fn(|i| if costs[i] == cost { 1 << i } else { 0 });
        let lanes = bits.into_iter().fold(0, |lanes, bit| lanes | bit);
        lanes | lanes << 16
    }

    /// The set is of one class, which may be either.
    #[inline]
    fn of_set(table: &[Four; 16], set: Mask) -> Costs {
        let four = |first: u32| table[((set | set >> 16) >> first) as usize % 16];
        Costs([four(0), four(4), four(8), four(12)])
    }

    #[inline]
    fn zip(&self, other: &Costs, join: impl Fn(f32, f32) -> f32 + Copy) -> Costs {
        let four = |at: usize| zip(self.0[at], other.0[at], join);
        Costs([four(0), four(1), four(2), four(3)])
    }
}

#[inline]
fn zip(a: Four, b: Four, join: impl Fn(f32, f32) -> f32) -> Four {
    [
        join(a[0], b[0]),
        join(a[1], b[1]),
        join(a[2], b[2]),
        join(a[3], b[3]),
    ]
}

/// One instruction, which `f32::min` is not.
#[inline]
pub fn lesser(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}

impl AddAssign<&Costs> for Costs {
    #[inline]
    fn add_assign(&mut self, other: &Costs) {
        *self = self.zip(other, |a, b| a + b);
    }
}

impl Index<Reg> for Costs {
    type Output = f32;

    #[inline]
    fn index(&self, real: Reg) -> &f32 {
        &self.0.as_flattened()[usize::from(real.encoding())]
    }
}

impl IndexMut<Reg> for Costs {
    #[inline]
    fn index_mut(&mut self, real: Reg) -> &mut f32 {
        &mut self.0.as_flattened_mut()[usize::from(real.encoding())]
    }
}
