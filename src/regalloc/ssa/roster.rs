//! A short list of values, in which one is found without a search.

use crate::machine::Reg;
use crate::table::Table;
use std::ops::{Deref, DerefMut};

pub struct Roster<T> {
    members: Vec<(Reg, T)>,
    /// By [`Reg::index`], where each value was last put.
    positions: Table<u32>,
}

impl<T> Roster<T> {
    pub fn new(values: usize) -> Roster<T> {
        Roster {
            members: Vec::with_capacity(32),
            positions: Table::filled(0, values),
        }
    }

    #[inline]
    pub fn position(&self, value: Reg) -> Option<usize> {
        let position = self.positions[value.index()] as usize;
        (self.members.get(position)?.0 == value).then_some(position)
    }

    #[inline]
    pub fn push(&mut self, value: Reg, details: T) {
        self.positions[value.index()] = self.members.len() as u32;
        self.members.push((value, details));
    }

    /// The last member takes its place.
    #[inline]
    pub fn remove(&mut self, position: usize) -> T {
        let (_, details) = self.members.swap_remove(position);
        if let Some((moved, _)) = self.members.get(position) {
            self.positions[moved.index()] = position as u32;
        }
        details
    }

    pub fn retain(&mut self, keep: impl Fn(Reg) -> bool) {
        self.members.retain(|&(value, _)| keep(value));
        for (position, (value, _)) in (0..).zip(&self.members) {
            self.positions[value.index()] = position;
        }
    }

    pub fn clear(&mut self) {
        self.members.clear();
    }
}

impl<T> Deref for Roster<T> {
    type Target = [(Reg, T)];

    #[inline]
    fn deref(&self) -> &[(Reg, T)] {
        &self.members
    }
}

/// For changing the details. The values must stay where they are.
impl<T> DerefMut for Roster<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [(Reg, T)] {
        &mut self.members
    }
}
