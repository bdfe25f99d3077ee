//! Clears away what edits leave behind, and numbers the blocks again.

use super::{Graph, NOTHING, Node, Op, Value};
use crate::cfg::{self, Block, Cfg};
use crate::table::Table;
use crate::types::Type;
use cranelift_codegen::entity::EntityRef;

impl Graph {
    /// Whether an edge has changed since the graph was last tidied.
    pub fn is_reshaped(&self) -> bool {
        self.reshaped
    }

    /// Removes dead nodes and unreachable blocks, and merges the blocks that only follow each
    /// other. A value that is dead now must not be used again.
    pub fn tidy(&mut self) {
        let order = self.reshaped.then(|| self.abandon_unreachable());
        self.tidy_to(order, Cfg::renumber);
    }

    /// As [`Graph::tidy`], and also removes the values that only feed each other around a loop.
    pub fn tidy_fully(&mut self) {
        let order = self.reshaped.then(|| self.abandon_unreachable());
        if self.cfg.has_cycles() {
            self.break_dead_cycles();
        }
        self.tidy_to(order, Cfg::renumber);
    }

    /// As [`Graph::tidy`], for blocks that have just been numbered.
    pub(super) fn tidy_numbered(&mut self) {
        let is_absorbed = |block: Block| match self.cfg[block].preds[..] {
            [pred] => self.op(self.terminator(pred)) == Op::Jump,
            _ => false,
        };
        let merges = self.cfg.blocks().any(is_absorbed);
        self.tidy_to(merges.then(|| self.cfg.blocks().collect()), Cfg::close_gaps);
    }

    /// `order` has the blocks that are reached, unless they stay as they are.
    pub(super) fn tidy_to(
        &mut self,
        mut order: Option<Table<Block>>,
        number: fn(&mut Cfg, &[Block]) -> Table<Block>,
    ) {
        if let Some(order) = &mut order {
            order.retain(|&block| {
                self.absorb_successors(block, |_, _| true);
                self.first(block) != NOTHING
            });
        }
        for block in self.cfg.blocks() {
            if !std::mem::replace(&mut self.bodies[block.index()].is_swept, true) {
                self.bury_dead(block);
            }
        }
        if let Some(order) = order {
            let numbers = number(&mut self.cfg, &order);
            self.renumber(numbers);
        }
        self.start_generation();
    }

    /// Says that what was noted of branches may be out of date.
    pub fn start_generation(&mut self) {
        self.generation += 1;
    }

    /// Returns the other blocks, in reverse postorder.
    pub(super) fn abandon_unreachable(&mut self) -> Table<Block> {
        let kept = (!self.cfg.has_new_blocks()).then(|| self.cfg.still_reachable());
        let order = kept.flatten().unwrap_or_else(|| self.cfg.reachable());
        if order.len() < self.cfg.len() {
            let mut reached = Table::filled(false, self.cfg.len());
            order.iter().for_each(|block| reached[block.index()] = true);
            for block in self.cfg.blocks().filter(|block| !reached[block.index()]) {
                self.abandon(block);
            }
        }
        order
    }

    /// Drops the parameters that only feed each other, which counting misses. A search from one
    /// that is needed soon meets an effect.
    fn break_dead_cycles(&mut self) {
        // For each value, the parameter whose search has met it.
        let mut met_by = Table::filled(NOTHING, self.len());
        let (mut pending, mut web, mut budget) = (Table::new(), Table::new(), 4 * self.len());
        for block in self.cfg.blocks() {
            let count = self.params(block).len();
            if count == 0 || self.cfg[block].preds.iter().all(|&pred| pred < block) {
                continue;
            }
            for index in 0..count {
                let param = self.params(block)[index];
                pending.clear();
                pending.extend(self.is_live(param).then_some(param));
                let mut is_needed = pending.is_empty();
                web.clear();
                while !is_needed && let Some(value) = pending.pop() {
                    web.extend((self.op(value) == Op::Param).then_some(value));
                    is_needed = self.users(value).any(|user| {
                        budget = budget.saturating_sub(1);
                        let before = std::mem::replace(&mut met_by[user.index()], param);
                        pending.extend((before != param).then_some(user));
                        // An earlier parameter that is still live was found to be needed.
                        let is_settled = before == user && user != param;
                        self.is_pinned(user) || is_settled || budget == 0
                    });
                }
                met_by[param.index()] = param;
                for &dead in web.iter().filter(|_| !is_needed) {
                    (0..self.inputs(dead).len())
                        .for_each(|edge| self.set_input(dead, edge, NOTHING));
                }
            }
        }
    }

    fn bury_dead(&mut self, block: Block) {
        let mut value = self.first(block);
        while value != NOTHING {
            let next = self.next(value);
            if !self.is_live(value) {
                self.unlink(value);
                self.bury(value);
            }
            value = next;
        }
        // The function's own parameters are known by their position.
        if block != Block::ENTRY && !self.params(block).is_empty() {
            let mut params = std::mem::take(&mut self.bodies[block.index()].params);
            params.retain(|&mut param| {
                let is_live = self.is_live(param);
                if !is_live {
                    self.bury(param);
                }
                is_live
            });
            self.bodies[block.index()].params = params;
        }
    }

    /// Makes sure that a dead node is never found again.
    pub(super) fn bury(&mut self, value: Value) {
        let entry = &mut self.entries[value.index()];
        entry.set_node(Node::new(Op::Nop, Type::Void, &[]));
        (entry.block, entry.position) = (Block::ENTRY, 0);
    }

    /// Follows the blocks to their new numbers. What is left in one that has none is then in none.
    pub(super) fn renumber(&mut self, mut numbers: Table<Block>) {
        for (old, (body, &block)) in self.bodies.iter().zip(numbers.iter()).enumerate() {
            if block == Block::new(old) {
                continue;
            }
            for param in &body.params {
                self.entries[param.index()].block = block;
            }
            let mut value = body.first;
            while value != NOTHING {
                let entry = &mut self.entries[value.index()];
                (entry.block, value) = (block, entry.next);
            }
        }
        cfg::permute(&mut self.bodies, &mut numbers);
        self.reshaped = false;
    }
}
