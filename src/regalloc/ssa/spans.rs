//! Divides one list among the blocks.

use crate::cfg::Block;
use crate::table::Table;
use std::ops::Range;

pub struct Spans(Table<u32>);

impl Spans {
    pub fn with_capacity(blocks: usize) -> Spans {
        let mut bounds = Table::with_capacity(blocks + 1);
        bounds.push(0);
        Spans(bounds)
    }

    /// Gives the next block what the list holds up to `end`.
    #[inline]
    pub fn end_block(&mut self, end: usize) {
        self.0.push(end as u32);
    }

    #[inline]
    pub fn of(&self, block: Block) -> Range<usize> {
        let index = block.as_u32() as usize;
        self.0[index] as usize..self.0[index + 1] as usize
    }
}
