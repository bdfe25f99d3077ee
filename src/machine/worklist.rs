//! The blocks that a forward dataflow has yet to visit.

use crate::cfg::Block;
use std::collections::BTreeSet;

/// Gives blocks in sweeps from the top. Going back at once would settle each inner loop anew
/// for every loop around it.
pub struct Worklist {
    pending: BTreeSet<Block>,
    latest: Block,
}

impl Worklist {
    pub fn from_entry() -> Worklist {
        Worklist {
            pending: BTreeSet::from([Block::ENTRY]),
            latest: Block::ENTRY,
        }
    }

    pub fn insert(&mut self, block: Block) {
        self.pending.insert(block);
    }

    pub fn pop(&mut self) -> Option<Block> {
        let onward = self.pending.range(self.latest..).next();
        self.latest = *onward.or(self.pending.first())?;
        self.pending.take(&self.latest)
    }
}
