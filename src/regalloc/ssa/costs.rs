//! A price for each register of one class.
//!
//! The loops run over all sixteen without branching, so that they become vector code.

use super::program::Mask;
use crate::machine::Reg;
use std::array::from_fn;
use std::ops::{AddAssign, Index, IndexMut};

/// The expected number of moves that each register would cause.
#[derive(Clone, Copy, Default)]
#[repr(align(16))]
pub struct Costs([f32; 16]);

/// For each set of four registers, all ones in the lanes of its members.
static LANES: [[u32; 4]; 16] = {
    let (mut lanes, mut at) = ([[0; 4]; 16], 0);
    while at < 64 {
        lanes[at / 4][at % 4] = 0u32.wrapping_sub((at as u32 / 4) >> (at % 4) & 1);
        at += 1;
    }
    lanes
};

impl Costs {
    /// Infinite if the set is empty.
    #[inline]
    pub fn least(&self, among: Mask) -> f32 {
        let mut costs = *self;
        costs.blend(among, |cost, member| choose(member, cost, f32::INFINITY));
        let costs = costs.0;
        let half: [f32; 8] = from_fn(|i| lesser(costs[i], costs[i + 8]));
        let [a, b, c, d] = from_fn(|i| lesser(half[i], half[i + 4]));
        lesser(lesser(a, c), lesser(b, d))
    }

    /// The registers of the set that cost least.
    #[inline]
    pub fn cheapest(&self, among: Mask) -> Mask {
        let least = self.least(among);
        let bits: [Mask; 16] = from_fn(|i| if self.0[i] == least { 1 << i } else { 0 });
        let lanes = bits.into_iter().fold(0, |lanes, bit| lanes | bit);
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
        self.blend(registers, |cost, member| cost + choose(member, extra, 0.0));
    }

    #[inline]
    pub fn set(&mut self, registers: Mask, new: f32) {
        self.blend(registers, |cost, member| choose(member, new, cost));
    }

    /// A share of what each register costs more than the best of `among`, up to a limit.
    #[inline]
    pub fn share(&self, among: Mask, share: f32, limit: f32) -> Costs {
        let least = self.least(among);
        Costs(self.0.map(|cost| lesser((cost - least) * share, limit)))
    }

    /// The set is of one class, which may be either.
    #[inline]
    fn blend(&mut self, set: Mask, new: impl Fn(f32, u32) -> f32) {
        let set = (set | set >> 16) as usize;
        for (quarter, costs) in self.0.as_chunks_mut::<4>().0.iter_mut().enumerate() {
            let members = &LANES[set >> (4 * quarter) & 15];
            *costs = from_fn(|i| new(costs[i], members[i]));
        }
    }
}

/// `member` is all ones or all zeros.
#[inline]
fn choose(member: u32, inside: f32, outside: f32) -> f32 {
    f32::from_bits(inside.to_bits() & member | outside.to_bits() & !member)
}

/// One instruction, which `f32::min` is not.
#[inline]
pub fn lesser(a: f32, b: f32) -> f32 {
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

    #[inline]
    fn index(&self, real: Reg) -> &f32 {
        &self.0[usize::from(real.encoding())]
    }
}

impl IndexMut<Reg> for Costs {
    #[inline]
    fn index_mut(&mut self, real: Reg) -> &mut f32 {
        &mut self.0[usize::from(real.encoding())]
    }
}
