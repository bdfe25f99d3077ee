//! Room for a value in some register, before it is known in which.

use super::program::{Mask, class_mask};
use crate::machine::Class;
use crate::machine::reg::{REAL_COUNT, RegSet};
use std::ops::{Index, IndexMut};

/// There are as many as real registers, and sets of them are masks likewise. A value keeps its
/// berth until it is evicted or reaches a join.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Berth(u8);

impl Berth {
    /// It is in no set, and what is written to it in [`ByBerth`] means nothing.
    pub const NONE: Berth = Berth(REAL_COUNT as u8);

    /// [`Berth::NONE`] if the set is empty.
    #[inline]
    pub fn first(set: Mask) -> Berth {
        Berth(set.trailing_zeros() as u8)
    }

    #[inline]
    pub fn all(set: Mask) -> impl Iterator<Item = Berth> {
        RegSet(set).iter().map(|real| Berth(real.index() as u8))
    }

    #[inline]
    pub fn bit(self) -> Mask {
        (1u64 << self.0) as Mask
    }

    /// The berths, and the registers, of its class.
    #[inline]
    pub fn peers(self) -> Mask {
        class_mask(Class::Gpr) << (self.0 & 16)
    }
}

#[derive(Clone, Copy)]
pub struct ByBerth<T>([T; REAL_COUNT + 1]);

impl<T: Copy + PartialEq> ByBerth<T> {
    #[inline]
    pub fn filled(item: T) -> ByBerth<T> {
        ByBerth([item; REAL_COUNT + 1])
    }

    /// The berths of a class that hold `item`. Without branches, this becomes vector code.
    #[inline]
    pub fn holding(&self, item: T, class: Class) -> Mask {
        let first = 16 * class as usize;
        let items = &self.0[first..first + 16];
        let bits: [Mask; 16] = std::array::from_fn(|i| if items[i] == item { 1 << i } else { 0 });
        bits.into_iter().fold(0, |all, bit| all | bit) << first
    }
}

impl<T> Index<Berth> for ByBerth<T> {
    type Output = T;

    #[inline]
    fn index(&self, berth: Berth) -> &T {
        &self.0[usize::from(berth.0)]
    }
}

impl<T> IndexMut<Berth> for ByBerth<T> {
    #[inline]
    fn index_mut(&mut self, berth: Berth) -> &mut T {
        &mut self.0[usize::from(berth.0)]
    }
}
