//! The control-flow graph that every pass shares, with dominance and loops.

use cranelift_codegen::entity::{PrimaryMap, entity_impl};
use cranelift_codegen::ir;
use smallvec::SmallVec;
use std::ops::Index;

/// Blocks are numbered in reverse postorder, so the entry is 0 and a dominator comes first.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Block(u32);
entity_impl!(Block, "block");

impl Block {
    pub const ENTRY: Block = Block(0);
}

#[derive(Clone, Default)]
pub struct BlockInfo {
    pub preds: SmallVec<[Block; 2]>,
    /// Without repeats. Only a plain jump leads to a block with several predecessors.
    pub succs: SmallVec<[Block; 2]>,
    /// The CLIF block, or `None` for a block that was put on an edge.
    pub source: Option<ir::Block>,
    /// Marked cold in CLIF, or on an edge from or to such a block.
    pub cold: bool,
    pub idom: Option<Block>,
    /// The header of the innermost natural loop that holds the block, which may be itself.
    pub loop_header: Option<Block>,
    /// For a loop header, the header of the loop around its own.
    pub outer_header: Option<Block>,
    pub loop_depth: u32,
    /// The preorder numbers of the block's subtree of the dominator tree.
    dominated: std::ops::Range<u32>,
}

#[derive(Clone, Default)]
pub struct Cfg {
    blocks: PrimaryMap<Block, BlockInfo>,
}

impl Index<Block> for Cfg {
    type Output = BlockInfo;

    fn index(&self, block: Block) -> &BlockInfo {
        &self.blocks[block]
    }
}

impl Cfg {
    pub fn with_capacity(blocks: usize) -> Cfg {
        Cfg {
            blocks: PrimaryMap::with_capacity(blocks),
        }
    }

    /// Adds a block. Call it in reverse postorder, then [`Cfg::connect`], then [`Cfg::analyze`].
    pub fn add_block(
        &mut self,
        source: Option<ir::Block>,
        cold: bool,
        idom: Option<Block>,
    ) -> Block {
        self.blocks.push(BlockInfo {
            source,
            cold,
            idom,
            ..BlockInfo::default()
        })
    }

    pub fn connect(&mut self, from: Block, to: Block) {
        self.blocks[from].succs.push(to);
        self.blocks[to].preds.push(from);
    }

    pub fn analyze(&mut self) {
        self.number_dominator_tree();
        self.find_loops();
    }

    pub fn len(&self) -> usize {
        self.blocks.len()
    }

    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = Block> + use<> {
        self.blocks.keys()
    }

    /// Every block dominates itself.
    pub fn dominates(&self, above: Block, below: Block) -> bool {
        self[above].dominated.contains(&self[below].dominated.start)
    }

    fn number_dominator_tree(&mut self) {
        let mut size = vec![1; self.len()];
        for block in self.blocks().rev() {
            if let Some(idom) = self[block].idom {
                size[idom.0 as usize] += size[block.0 as usize];
            }
        }
        let mut next_free = vec![0; self.len()];
        for block in self.blocks() {
            let own_size = size[block.0 as usize];
            let start = self[block].idom.map_or(0, |idom| {
                next_free[idom.0 as usize] += own_size;
                next_free[idom.0 as usize] - own_size
            });
            next_free[block.0 as usize] = start + 1;
            self.blocks[block].dominated = start..start + own_size;
        }
    }

    /// Finds inner loops first, and merges each into its header so that no block is walked twice.
    fn find_loops(&mut self) {
        let mut merged_into: Vec<Block> = self.blocks().collect();
        let mut pending = Vec::new();
        for header in self.blocks().rev() {
            let preds = self[header].preds.iter().copied();
            pending.extend(preds.filter(|&pred| self.dominates(header, pred)));
            if !pending.is_empty() {
                self.blocks[header].loop_header = Some(header);
            }
            while let Some(mut block) = pending.pop() {
                while merged_into[block.0 as usize] != block {
                    let next = merged_into[block.0 as usize];
                    merged_into[block.0 as usize] = header;
                    block = next;
                }
                if block == header {
                    continue;
                }
                merged_into[block.0 as usize] = header;
                let info = &mut self.blocks[block];
                match info.loop_header {
                    Some(_) => info.outer_header = Some(header),
                    None => info.loop_header = Some(header),
                }
                pending.extend_from_slice(&info.preds);
            }
        }
        for block in self.blocks() {
            self.blocks[block].loop_depth = match self[block].loop_header {
                None => 0,
                Some(header) if header != block => self[header].loop_depth,
                Some(_) => 1 + self[block].outer_header.map_or(0, |h| self[h].loop_depth),
            };
        }
    }
}
