//! The control-flow graph that every pass shares, with dominance and loops.
//!
//! An edit leaves the numbers and analyses as they were. Those stay true while edges are only
//! removed, and know nothing of new blocks.

use crate::table::{Table, elements};
use cranelift_codegen::entity::{EntityRef, entity_impl};
use cranelift_codegen::ir;
use cranelift_codegen::packed_option::ReservedValue;
use smallvec::SmallVec;
use std::cmp::Reverse;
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

#[derive(Clone, Default)]
pub struct Cfg {
    blocks: Table<BlockInfo>,
    /// For the blocks that have been analysed.
    tree: Table<Lineage>,
    /// The blocks that an edge leads back to, in order.
    reentered: Table<Block>,
}

elements!(Block, BlockInfo, Lineage, (Block, bool));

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

    /// The blocks that can be reached, in reverse postorder. Where there is a choice, those of a
    /// loop come before its exits, and otherwise they go by rank.
    pub fn reachable(&self) -> Table<Block> {
        let mut order = Table::with_capacity(self.len());
        let (mut seen, mut stack) = (Table::filled(false, self.len()), Table::new());
        let rank = |block: Block| (Reverse(self[block].loop_depth), self[block].rank);
        stack.push((Block::ENTRY, false));
        while let Some((block, expanded)) = stack.pop() {
            if expanded {
                order.push(block);
            } else if !std::mem::replace(&mut seen[block.index()], true) {
                stack.push((block, true));
                let first = stack.len();
                for &succ in &self[block].succs {
                    if !seen[succ.index()] {
                        stack.push((succ, false));
                    }
                }
                match &mut stack[first..] {
                    [] | [_] => {}
                    [a, b] if rank(a.0) <= rank(b.0) => {}
                    [a, b] => std::mem::swap(a, b),
                    many => many.sort_by_key(|&(succ, _)| rank(succ)),
                }
            }
        }
        order.reverse();
        order
    }

    /// The same in the present order, unless an edge leads back other than to a header.
    pub fn still_reachable(&self) -> Option<Table<Block>> {
        let (mut order, mut is_reached) = (
            Table::with_capacity(self.len()),
            Table::filled(false, self.len()),
        );
        is_reached[0] = true;
        for block in self.blocks() {
            if is_reached[block.index()] {
                order.push(block);
                for &succ in &self[block].succs {
                    let was_reached = std::mem::replace(&mut is_reached[succ.index()], true);
                    if succ <= block && !(was_reached && self.loop_contains(succ, block)) {
                        return None;
                    }
                }
            }
        }
        Some(order)
    }

    /// Keeps only the blocks of `order`, which is what [`Cfg::reachable`] gave, numbers them, and
    /// analyses the result. No other block may lead to them. Returns the new number of each old
    /// block, which is the reserved one if it is gone.
    pub fn renumber(&mut self, order: &[Block]) -> Table<Block> {
        let mut numbers = self.arrange(order);
        self.analyze();
        if let Some(grouped) = self.with_loops_together() {
            let again = self.arrange(&grouped);
            self.analyze();
            for number in numbers.iter_mut().filter(|it| !it.is_reserved_value()) {
                *number = again[number.index()];
            }
        }
        numbers
    }

    fn arrange(&mut self, order: &[Block]) -> Table<Block> {
        let mut numbers = Table::filled(Block::reserved_value(), self.len());
        for (number, old) in order.iter().enumerate() {
            numbers[old.index()] = Block::new(number);
        }
        for info in self.blocks.iter_mut() {
            for neighbours in [&mut info.preds[..], &mut info.succs[..]] {
                for neighbour in neighbours {
                    *neighbour = numbers[neighbour.index()];
                }
            }
        }
        permute(&mut self.blocks, &mut numbers.clone());
        numbers
    }

    /// As [`Cfg::renumber`], where the only change is that blocks were appended to their only
    /// predecessors. That leaves the order, the dominators and the loops as they were.
    pub fn close_gaps(&mut self, order: &[Block]) -> Table<Block> {
        let (mut merged, mut kept) = (Table::with_capacity(self.len()), 0);
        for block in self.blocks() {
            let is_kept = order.get(kept) == Some(&block);
            let number = if is_kept {
                Block::new(kept)
            } else {
                merged[self.parent(block).index()]
            };
            merged.push(number);
            kept += usize::from(is_kept);
        }
        let numbers = self.arrange(order);
        let new = |old: Option<Block>| old.map(|old| merged[old.index()]);
        for (block, old) in self.blocks().zip(order) {
            self.tree[block.index()] = self.tree[old.index()];
            self.attach(block, new(self[block].idom));
            let info = &mut self[block];
            (info.loop_header, info.outer_header) = (new(info.loop_header), new(info.outer_header));
            if info.loop_size > 0 {
                let end = order.partition_point(|other| other.0 < old.0 + info.loop_size);
                info.loop_size = end as u32 - block.0;
            }
        }
        self.tree.truncate(order.len());
        for block in self.reentered.iter_mut() {
            *block = merged[block.index()];
        }
        numbers
    }

    /// An order in which nothing stands between the blocks of a loop, unless this is one.
    fn with_loops_together(&self) -> Option<Table<Block>> {
        let is_within = |block: Block| match self.enclosing_loop(block) {
            // An inner loop must lie within it whole.
            Some(header) => {
                let last = self.loop_blocks(block).next_back().unwrap_or(block);
                self.loop_contains(header, block) && self.loop_contains(header, last)
            }
            None => true,
        };
        if !self.has_cycles() || self.blocks().all(is_within) {
            return None;
        }
        let mut order = Table::filled(Block::ENTRY, self.len());
        let (mut next_within, mut next_outside) = (Table::filled(0, self.len()), 0);
        for block in self.blocks() {
            let next = match self.enclosing_loop(block) {
                Some(header) => &mut next_within[header.index()],
                None => &mut next_outside,
            };
            let number = *next;
            *next += self.loop_size(block).max(1);
            order[number] = block;
            next_within[block.index()] = number + 1;
        }
        Some(order)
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

    /// Finds dominators and loops. The blocks must be in reverse postorder.
    pub fn analyze(&mut self) {
        self.reentered.clear();
        self.tree.resize(self.blocks.len(), Lineage::default());
        for block in self.blocks() {
            let (mut idom, mut is_reentered) = (None, false);
            for &pred in &self[block].preds {
                if pred >= block {
                    is_reentered = true;
                } else {
                    idom = Some(idom.map_or(pred, |other| self.common_dominator(other, pred)));
                }
            }
            if is_reentered {
                self.reentered.push(block);
            }
            self.attach(block, idom);
            let info = &mut self[block];
            (info.loop_header, info.outer_header) = (None, None);
            (info.loop_depth, info.loop_size) = (0, 0);
        }
        self.number_dominator_tree();
        if self.has_cycles() {
            let is_natural = |block: Block| {
                let mut preds = self[block].preds.iter();
                preds.all(|&pred| pred < block || self.dominates(block, pred))
            };
            if !self.reentered().all(is_natural) {
                self.settle_irreducible();
            }
            self.find_loops();
        }
    }

    #[inline]
    fn attach(&mut self, block: Block, idom: Option<Block>) {
        self[block].idom = idom;
        let (tree, parent) = (&mut self.tree[..], idom.unwrap_or(Block::ENTRY));
        let near = tree[parent.index()];
        let middle = tree[near.leap.index()];
        let is_even = near.depth - middle.depth == middle.depth - tree[middle.leap.index()].depth;
        let own = &mut tree[block.index()];
        own.parent = parent;
        own.depth = near.depth + u32::from(idom.is_some());
        own.leap = if is_even { middle.leap } else { parent };
    }

    /// Edges that lead back were left out. That changes nothing unless a loop has several entries.
    fn settle_irreducible(&mut self) {
        loop {
            let mut raised = Vec::new();
            for block in self.blocks().skip(1) {
                let preds = self[block].preds.iter();
                let above = self.parent(block);
                let outside = preds.filter(|&&pred| !self.dominates(above, pred));
                let idom = outside.fold(above, |idom, &pred| self.common_dominator(idom, pred));
                raised.extend((idom != above).then_some((block, idom)));
            }
            if raised.is_empty() {
                return;
            }
            raised.sort_by_key(|&(block, _)| Reverse(block));
            for block in self.blocks().skip(1) {
                let bound = raised.pop_if(|(own, _)| *own == block);
                let bound = bound.map_or(self.parent(block), |(_, idom)| idom);
                let earlier = self[block].preds.iter().filter(|&&pred| pred < block);
                let idom = earlier.fold(bound, |idom, &pred| self.common_dominator(idom, pred));
                self.attach(block, Some(idom));
            }
            self.number_dominator_tree();
        }
    }

    fn number_dominator_tree(&mut self) {
        let tree = &mut self.tree[..];
        tree.iter_mut().for_each(|own| own.size = 1);
        // How many of its parent's descendants are numbered from each block on.
        let mut behind = Table::filled(0u32, tree.len());
        for block in (1..tree.len()).rev() {
            let Lineage { parent, size, .. } = tree[block];
            tree[parent.index()].size += size;
            behind[block] = tree[parent.index()].size - 1;
        }
        for block in 1..tree.len() {
            let parent = tree[tree[block].parent.index()];
            tree[block].preorder = parent.preorder + parent.size - behind[block];
        }
    }

    /// Finds inner loops first, and merges each into its header so that no block is walked twice.
    fn find_loops(&mut self) {
        let mut merged_into: Table<Block> = self.blocks().collect();
        let mut pending = Table::new();
        for index in (0..self.reentered.len()).rev() {
            let header = self.reentered[index];
            let preds = self[header].preds.iter().copied();
            pending.extend(preds.filter(|&pred| self.dominates(header, pred)));
            if pending.is_empty() {
                continue;
            }
            let mut size = 1;
            while let Some(mut block) = pending.pop() {
                while merged_into[block.index()] != block {
                    let next = merged_into[block.index()];
                    merged_into[block.index()] = header;
                    block = next;
                }
                if block == header {
                    continue;
                }
                merged_into[block.index()] = header;
                let info = &mut self[block];
                match info.loop_header {
                    Some(_) => info.outer_header = Some(header),
                    None => info.loop_header = Some(header),
                }
                size += info.loop_size.max(1);
                info.preds.iter().for_each(|&pred| pending.push(pred));
            }
            let info = &mut self[header];
            (info.loop_header, info.loop_size) = (Some(header), size);
        }
        for block in self.blocks() {
            self[block].loop_depth = match self[block].loop_header {
                None => 0,
                Some(header) if header != block => self[header].loop_depth,
                Some(_) => 1 + self[block].outer_header.map_or(0, |h| self[h].loop_depth),
            };
        }
    }
}

/// Moves each item to its new number, and drops those that have none. This uses up `numbers`.
pub fn permute<T>(items: &mut Vec<T>, numbers: &mut [Block]) {
    let kept = numbers.iter().filter(|it| !it.is_reserved_value()).count();
    for place in 0..items.len() {
        while let target = numbers[place]
            && !target.is_reserved_value()
            && target.index() != place
        {
            items.swap(place, target.index());
            numbers.swap(place, target.index());
        }
    }
    items.truncate(kept);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_cfg(seed: u64) -> Cfg {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut cfg = Cfg::default();
        let count = rng.usize(2..24);
        (0..count).for_each(|_| _ = cfg.add_block(rng.u32(..8), false));
        for to in 1..count {
            cfg.connect(
                Block::new(rng.usize(to.saturating_sub(3)..to)),
                Block::new(to),
            );
        }
        for _ in 0..rng.usize(..count) {
            let (from, to) = (
                Block::new(rng.usize(..count)),
                Block::new(rng.usize(1..count)),
            );
            if !cfg[from].succs.contains(&to) {
                cfg.connect(from, to);
            }
        }
        cfg.renumber(&cfg.reachable());
        cfg
    }

    fn reaches(cfg: &Cfg, from: Block, to: Block, avoiding: Block) -> bool {
        let (mut seen, mut pending) = (vec![avoiding], vec![from]);
        while let Some(block) = pending.pop() {
            if !seen.contains(&block) {
                seen.push(block);
                pending.extend(&cfg[block].succs);
            }
        }
        seen[1..].contains(&to)
    }

    /// Appends each block to the one that only it follows, and that only leads to it.
    fn contracted(mut cfg: Cfg) -> Cfg {
        let mut order = Vec::new();
        for block in cfg.blocks() {
            match cfg[block].preds[..] {
                [pred] if cfg[pred].succs.len() == 1 => {
                    cfg[pred].succs = std::mem::take(&mut cfg[block].succs);
                    for succ in cfg[pred].succs.clone() {
                        let edges = cfg[succ].preds.iter_mut();
                        edges
                            .filter(|from| **from == block)
                            .for_each(|from| *from = pred);
                    }
                }
                _ => order.push(block),
            }
        }
        cfg.close_gaps(&order);
        cfg
    }

    #[test]
    fn dominators_and_loops_meet_their_definitions() {
        let random = (0..1000).map(random_cfg);
        for cfg in random.clone().chain(random.map(contracted)) {
            for (a, b) in cfg.blocks().flat_map(|a| cfg.blocks().map(move |b| (a, b))) {
                assert_eq!(cfg.dominates(a, b), !reaches(&cfg, Block::ENTRY, b, a));
                let shared = |&c: &Block| cfg.dominates(c, a) && cfg.dominates(c, b);
                assert_eq!(Some(cfg.common_dominator(a, b)), cfg.blocks().rfind(shared));
                let mut latches = cfg[a].preds.iter().filter(|&&pred| cfg.dominates(a, pred));
                let inside = latches.any(|&latch| a == b || reaches(&cfg, b, latch, a));
                assert_eq!(cfg.loop_contains(a, b), inside);
            }
        }
    }
}
