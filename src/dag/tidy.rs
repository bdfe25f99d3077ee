//! Clears away what edits leave behind, and numbers the blocks again.

use super::{Graph, NOTHING, Node, Op, Value};
use crate::cfg::Block;
use crate::types::Type;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::packed_option::ReservedValue;

impl Graph {
    /// Whether an edge has changed since the graph was last tidied.
    pub fn is_reshaped(&self) -> bool {
        self.reshaped
    }

    /// Removes dead nodes and unreachable blocks, and merges the blocks that only follow each
    /// other. A value that is dead now must not be used again.
    pub fn tidy(&mut self) {
        let mut order = Vec::new();
        if self.reshaped {
            order = self.abandon_unreachable();
            order.retain(|&block| {
                self.absorb_successors(block, |_, _| true);
                self.first(block) != NOTHING
            });
        }
        if self.cfg.has_cycles() {
            self.break_dead_cycles();
        }
        self.cfg.blocks().for_each(|block| self.bury_dead(block));
        if self.reshaped {
            self.renumber(order);
        }
        self.start_generation();
    }

    /// Says that what was noted of branches may be out of date.
    pub fn start_generation(&mut self) {
        self.generation += 1;
    }

    /// Returns the other blocks, in reverse postorder.
    pub(super) fn abandon_unreachable(&mut self) -> Vec<Block> {
        let order = self.cfg.reachable();
        if order.len() < self.cfg.len() {
            let mut reached = vec![false; self.cfg.len()];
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
        let mut met_by = vec![NOTHING; self.len()];
        let (mut pending, mut web, mut budget) = (Vec::new(), Vec::new(), 4 * self.len());
        for block in self.cfg.blocks() {
            let is_reentered = self.cfg[block].preds.iter().any(|&pred| pred >= block);
            for index in (0..self.params(block).len()).filter(|_| is_reentered) {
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
        entry.node = Node::new(Op::Nop, Type::Void, &[]);
        (entry.block, entry.position) = (Block::ENTRY, 0);
    }

    /// What is left in a block that is not in `order` is then in none.
    pub(super) fn renumber(&mut self, order: Vec<Block>) {
        let order = self.cfg.renumber(order);
        let mut old = std::mem::take(&mut self.bodies);
        self.bodies = (order.iter())
            .map(|block| std::mem::take(&mut old[block.index()]))
            .collect();
        let kept = self.bodies.iter().enumerate();
        let kept = kept.filter(|&(number, _)| order[number].index() != number);
        let kept = kept.map(|(number, body)| (Block::new(number), body));
        let dropped = old.iter().map(|body| (Block::reserved_value(), body));
        for (block, body) in kept.chain(dropped) {
            for param in &body.params {
                self.entries[param.index()].block = block;
            }
            let mut value = body.first;
            while value != NOTHING {
                self.entries[value.index()].block = block;
                value = self.entries[value.index()].next;
            }
        }
        self.reshaped = false;
    }
}
