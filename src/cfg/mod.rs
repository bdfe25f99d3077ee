//! The control-flow graph that every pass shares, with dominance and loops.
//!
//! An edit leaves the numbers and analyses as they were. Those stay true while edges are only
//! removed, and know nothing of new blocks.

mod analyze;
mod number;

pub use number::permute;

use crate::table::{Table, elements};
use cranelift_codegen::entity::{EntityRef, entity_impl};
use cranelift_codegen::ir;
use smallvec::SmallVec;
use std::ops::{Index, IndexMut};

/// Blocks are numbered in reverse postorder, so the entry is 0 and a dominator comes first.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Default)]
pub struct Block(u32);
entity_impl!(Block, "block");

impl Block {
    pub const ENTRY: Block = Block(0);
}

/// What the vectoriser has made a block for. It is only a hint.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
pub enum Breadth {
    #[default]
    Any,
    /// The iterations that a vector loop leaves over.
    Remainder,
    Vectors,
    Pairs,
}

#[derive(Clone, Default)]
pub struct BlockInfo {
    pub preds: SmallVec<[Block; 4]>,
    /// Without repeats. Only a plain jump leads to a block with several predecessors.
    pub succs: SmallVec<[Block; 4]>,
    /// Where the block stands among the predecessors of its successors.
    pub edge: u32,
    /// The CLIF block whose terminator ends this one.
    pub source: Option<ir::Block>,
    /// Its place in the producer's own order, which often holds what that knows of likelihood.
    /// A block on an edge stands where the edge leads.
    pub rank: u32,
    /// Marked cold in CLIF, or on an edge from or to such a block.
    pub cold: bool,
    pub breadth: Breadth,
    pub idom: Option<Block>,
    /// The header of the innermost natural loop that holds the block, which may be itself.
    pub loop_header: Option<Block>,
    /// For a loop header, the header of the loop around its own.
    pub outer_header: Option<Block>,
    pub loop_depth: u32,
    /// For a loop header, how many blocks its loop has.
    loop_size: u32,
}

/// A block's place in the dominator tree. These lie close together, since queries leap among them.
#[derive(Clone, Copy, Default)]
struct Lineage {
    parent: Block,
    /// Its depth in the tree, and an ancestor from which any other is a few such leaps away.
    depth: u32,
    leap: Block,
    /// Its number in a walk from the top, and how many blocks it dominates.
    preorder: u32,
    size: u32,
}

#[derive(Clone)]
pub struct Cfg {
    blocks: Table<BlockInfo>,
    /// For the blocks that have been analysed.
    tree: Table<Lineage>,
    /// The blocks that an edge leads back to, in order.
    reentered: Table<Block>,
}

elements!(Block, BlockInfo, Lineage, (Block, bool));

/// What is left when one pass hands the graph to the next.
impl Default for Cfg {
    fn default() -> Cfg {
        Cfg {
            blocks: Table::placeholder(),
            tree: Table::placeholder(),
            reentered: Table::placeholder(),
        }
    }
}

impl Index<Block> for Cfg {
    type Output = BlockInfo;

    #[inline]
    fn index(&self, block: Block) -> &BlockInfo {
        &self.blocks[block.index()]
    }
}

impl IndexMut<Block> for Cfg {
    #[inline]
    fn index_mut(&mut self, block: Block) -> &mut BlockInfo {
        &mut self.blocks[block.index()]
    }
}

impl Cfg {
    pub fn with_capacity(blocks: usize) -> Cfg {
        Cfg {
            blocks: Table::with_capacity(blocks),
            tree: Table::new(),
            reentered: Table::new(),
        }
    }

    pub fn add_block(&mut self, rank: u32, cold: bool) -> Block {
        self.blocks.push(BlockInfo {
            rank,
            cold,
            ..BlockInfo::default()
        });
        Block::new(self.len() - 1)
    }

    pub fn connect(&mut self, from: Block, to: Block) {
        self[from].succs.push(to);
        self.enter(from, to);
    }

    /// Has the successor of `from` with this index be `to`. The old one is not told.
    pub fn retarget(&mut self, from: Block, index: usize, to: Block) {
        self[from].succs[index] = to;
        self.enter(from, to);
    }

    fn enter(&mut self, from: Block, to: Block) {
        self[from].edge = self[to].preds.len() as u32;
        self[to].preds.push(from);
    }

    /// Takes `from` out of the predecessors of `to`, and puts the last of them in its place.
    pub fn leave(&mut self, from: Block, to: Block) {
        let edge = self[from].edge;
        self[to].preds.swap_remove(edge as usize);
        if let Some(&moved) = self[to].preds.get(edge as usize) {
            self[moved].edge = edge;
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.blocks.len()
    }

    #[inline]
    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = Block> + use<> {
        (0..self.len() as u32).map(Block)
    }

    /// Whether any edge leads back, in a natural loop or not.
    pub fn has_cycles(&self) -> bool {
        !self.reentered.is_empty()
    }

    /// The blocks that an edge leads back to, in order. The headers of loops are among them.
    pub fn reentered(&self) -> impl DoubleEndedIterator<Item = Block> {
        self.reentered.iter().copied()
    }

    pub fn headers(&self) -> impl DoubleEndedIterator<Item = Block> {
        self.reentered().filter(|&block| self.is_header(block))
    }

    /// Every block dominates itself.
    #[inline]
    pub fn dominates(&self, above: Block, below: Block) -> bool {
        let (top, bottom) = (self.lineage(above), self.lineage(below));
        above == below || bottom.preorder.wrapping_sub(top.preorder) < top.size
    }

    #[inline]
    fn lineage(&self, block: Block) -> Lineage {
        self.tree.get(block.index()).copied().unwrap_or_default()
    }

    /// A block's number in a walk of the dominator tree from the top.
    pub fn preorder(&self, block: Block) -> u32 {
        self.lineage(block).preorder
    }

    /// Whether blocks have been added since the last analysis.
    pub fn has_new_blocks(&self) -> bool {
        self.tree.len() < self.len()
    }

    /// The nearest block that dominates both.
    #[inline]
    pub fn common_dominator(&self, mut a: Block, mut b: Block) -> Block {
        while a != b {
            let (mut deeper, mut other) = (self.lineage(a), self.lineage(b));
            if deeper.depth < other.depth {
                (b, deeper, other) = (a, other, deeper);
            }
            if deeper.depth > other.depth {
                let fits = self.lineage(deeper.leap).depth >= other.depth;
                a = if fits { deeper.leap } else { deeper.parent };
            } else if deeper.leap != other.leap {
                (a, b) = (deeper.leap, other.leap);
            } else {
                (a, b) = (deeper.parent, other.parent);
            }
        }
        a
    }

    fn parent(&self, block: Block) -> Block {
        self.lineage(block).parent
    }

    #[inline]
    pub fn is_header(&self, block: Block) -> bool {
        self[block].loop_header == Some(block)
    }

    /// The blocks of a loop, which [`Cfg::renumber`] keeps together.
    pub fn loop_blocks(&self, header: Block) -> impl DoubleEndedIterator<Item = Block> + use<> {
        (header.0..header.0 + self[header].loop_size).map(Block)
    }

    pub fn loop_size(&self, header: Block) -> usize {
        self[header].loop_size as usize
    }

    #[inline]
    pub fn loop_contains(&self, header: Block, block: Block) -> bool {
        block.0.wrapping_sub(header.0) < self[header].loop_size
    }

    /// The innermost loop that holds the block and does not begin with it.
    pub fn enclosing_loop(&self, block: Block) -> Option<Block> {
        match self.is_header(block) {
            true => self[block].outer_header,
            false => self[block].loop_header,
        }
    }

    /// Puts the predecessors of each block in order.
    pub fn sort_predecessors(&mut self) {
        for block in self.blocks() {
            self[block].preds.sort_unstable();
            for edge in 0..self[block].preds.len() {
                let pred = self[block].preds[edge];
                self[pred].edge = edge as u32;
            }
        }
    }
}

#[cfg(test)]
mod tests;
