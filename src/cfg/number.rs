//! Numbers the blocks in reverse postorder, with those of each loop together.

use super::{Block, Cfg};
use crate::table::Table;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::packed_option::ReservedValue;
use std::cmp::Reverse;

impl Cfg {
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
            self.carry_analyses(&grouped, &again);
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
        for index in 0..self.reentered.len() {
            let header = self.reentered[index];
            let before = |end: u32| order.partition_point(|block| block.0 < end) as u32;
            self[header].loop_size = before(header.0 + self[header].loop_size) - before(header.0);
        }
        let numbers = self.arrange(order);
        self.carry_analyses(order, &merged);
        numbers
    }

    /// Puts dominators and loops in terms of the new numbers. `heirs` has the block that
    /// stands for each old one.
    fn carry_analyses(&mut self, order: &[Block], heirs: &[Block]) {
        let new = |old: Option<Block>| old.map(|old| heirs[old.index()]);
        self.tree = order.iter().map(|old| self.tree[old.index()]).collect();
        for block in self.blocks() {
            self.attach(block, new(self[block].idom));
            let info = &mut self[block];
            (info.loop_header, info.outer_header) = (new(info.loop_header), new(info.outer_header));
        }
        for block in self.reentered.iter_mut() {
            *block = heirs[block.index()];
        }
        self.reentered.sort_unstable();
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
