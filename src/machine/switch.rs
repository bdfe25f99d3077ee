//! The ways to branch on a `br_table`'s index. Its targets end with the default.

use crate::cfg::Block;
use smallvec::SmallVec;

/// Up to this many conditional branches are shorter and better predicted than a table.
const MAX_TESTS: usize = 3;

/// A set of indices that lead to one block.
#[derive(Clone, Copy)]
pub enum Cases {
    Range {
        start: u32,
        count: u32,
    },
    /// One bit for each index.
    Bits(u64),
}

pub type Tests<T = Block> = SmallVec<[(Cases, T); MAX_TESTS]>;

/// Compares that find every target but the default, if few enough do. They read only 32 bits
/// of the index and no memory, so it need not be clamped.
pub fn ranges<T: Copy + PartialEq>(targets: &[T]) -> Option<Tests<T>> {
    let mut tests = Tests::new();
    let mut start = 0;
    for run in targets.chunk_by(|a, b| a == b) {
        let count = run.len() as u32;
        if Some(&run[0]) != targets.last() {
            if tests.len() == MAX_TESTS {
                return None;
            }
            tests.push((Cases::Range { start, count }, run[0]));
        }
        start += count;
    }
    Some(tests)
}

/// The tests that stand in for a table, if any do.
pub fn tests(targets: &[Block]) -> Option<Tests> {
    ranges(targets).or_else(|| bit_tests(targets))
}

fn bit_tests(targets: &[Block]) -> Option<Tests> {
    let (default, cases) = targets.split_last().filter(|_| targets.len() <= 64)?;
    let mut masks = SmallVec::<[(u64, Block); MAX_TESTS]>::new();
    let numbered = cases.iter().enumerate();
    for (index, target) in numbered.filter(|(_, target)| *target != default) {
        match masks.iter().position(|(_, known)| known == target) {
            Some(position) => masks[position].0 |= 1 << index,
            None if masks.len() == MAX_TESTS => return None,
            None => masks.push((1 << index, *target)),
        }
    }
    let test = |(mask, target): (u64, Block)| {
        let (start, count) = (mask.trailing_zeros(), mask.count_ones());
        match (mask >> start).trailing_ones() == count {
            true => (Cases::Range { start, count }, target),
            false => (Cases::Bits(mask), target),
        }
    };
    Some(masks.into_iter().map(test).collect())
}
