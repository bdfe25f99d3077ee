//! Finds dominators and natural loops.

use super::{Block, Cfg, Lineage};
use crate::table::Table;
use cranelift_codegen::entity::EntityRef;
use std::cmp::Reverse;

impl Cfg {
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

    #[inline(always)]
    pub(super) fn attach(&mut self, block: Block, idom: Option<Block>) {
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
