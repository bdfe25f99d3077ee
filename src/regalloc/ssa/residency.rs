//! Which values are in registers where, without yet saying in which.

use super::berth::{Berth, ByBerth};
use super::program::{Mask, WishId};
use super::spans::Spans;
use crate::cfg::Block;
use crate::machine::Reg;
use crate::table::{Table, elements};
use std::ops::Range;

/// What an instruction on an edge costs for its size, as a share of the join's frequency.
pub const EDGE_SIZE_COST: f32 = 1.0 / 32.0;

/// A value that is in a register on entry to a block, where some read finds it.
#[derive(Clone, Copy)]
pub struct Entry {
    pub value: Reg,
    pub berth: Berth,
    pub wish: WishId,
}

#[derive(Clone, Copy)]
pub struct Exit {
    /// The berths whose values stay to the end of the block.
    pub wanted: Mask,
    /// Before a join: by the berth of an entry there, the berth that its value comes from.
    pub sources: ByBerth<Berth>,
}

elements!(Entry, Exit);

pub struct Residency {
    pub entries: Table<Entry>,
    entry_spans: Spans,
    exits: Table<Exit>,
    /// Without a plan: by value, the last step that reads it.
    last_reads: Vec<u32>,
}

impl Residency {
    pub fn planned(entries: Table<Entry>, entry_spans: Spans, exits: Table<Exit>) -> Residency {
        Residency {
            entries,
            entry_spans,
            exits,
            last_reads: Vec::new(),
        }
    }

    /// No entries. A block takes over from its one predecessor what may still be read.
    pub fn unplanned(blocks: usize, last_reads: Vec<u32>) -> Residency {
        let mut spans = Spans::with_capacity(blocks);
        (0..blocks).for_each(|_| spans.end_block(0));
        Residency {
            last_reads,
            ..Residency::planned(Table::new(), spans, Table::new())
        }
    }

    /// Whether a value that is no entry is worth its register at `step` all the same.
    #[inline]
    pub fn may_be_read(&self, value: Reg, step: usize) -> bool {
        (self.last_reads.get(value.index())).is_some_and(|&last| last as usize >= step)
    }

    /// Indices into [`Residency::entries`].
    #[inline]
    pub fn entries_of(&self, block: Block) -> Range<usize> {
        self.entry_spans.of(block)
    }

    #[inline]
    pub fn exit(&self, block: Block) -> &Exit {
        &self.exits[block.as_u32() as usize]
    }
}
