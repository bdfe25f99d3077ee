//! A set of small numbers that gives its greatest members quickly.

use crate::table::{Table, elements};

elements!(u64);

pub struct RankSet {
    words: Table<u64>,
    /// One bit for each word that is not zero.
    summary: Table<u64>,
}

impl RankSet {
    pub fn below(limit: usize) -> RankSet {
        RankSet {
            words: Table::filled(0, limit.div_ceil(64)),
            summary: Table::filled(0, limit.div_ceil(64 * 64)),
        }
    }

    #[inline]
    pub fn insert(&mut self, rank: u32) {
        let word = rank as usize / 64;
        self.words[word] |= 1 << (rank % 64);
        self.summary[word / 64] |= 1 << (word % 64);
    }

    /// Returns whether it was a member.
    #[inline]
    pub fn remove(&mut self, rank: u32) -> bool {
        let word = rank as usize / 64;
        let before = self.words[word];
        self.words[word] &= !(1 << (rank % 64));
        self.summary[word / 64] &= !(u64::from(self.words[word] == 0) << (word % 64));
        self.words[word] != before
    }

    #[inline]
    pub fn descending(&self) -> impl Iterator<Item = u32> {
        let (mut group, mut words, mut word, mut bits) = (self.summary.len(), 0, 0, 0);
        std::iter::from_fn(move || {
            if bits == 0 {
                while words == 0 {
                    group = group.checked_sub(1)?;
                    words = self.summary[group];
                }
                word = 64 * group as u32 + take_highest(&mut words);
                bits = self.words[word as usize];
            }
            Some(64 * word + take_highest(&mut bits))
        })
    }
}

#[inline]
fn take_highest(bits: &mut u64) -> u32 {
    let highest = bits.ilog2();
    *bits ^= 1 << highest;
    highest
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn it_agrees_with_an_ordered_set() {
        let mut rng = fastrand::Rng::with_seed(0);
        let (mut set, mut model) = (RankSet::below(10_000), BTreeSet::new());
        for _ in 0..5000 {
            let rank = rng.u32(..100) * 100 + rng.u32(..3);
            if rng.bool() {
                set.insert(rank);
                model.insert(rank);
            } else {
                assert_eq!(set.remove(rank), model.remove(&rank));
            }
            assert!(set.descending().eq(model.iter().rev().copied()));
        }
    }
}
