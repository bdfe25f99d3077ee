//! Use counts: what is live, and the replacement of one value by another.

use super::graph::list_range;
use super::{Graph, NOTHING, Node, Op, Value};
use cranelift_codegen::entity::EntityRef;

/// Rules tell no greater use counts apart.
const FEW_USES: u32 = 3;

impl Graph {
    /// How many operands of live nodes name `value`.
    #[inline]
    pub fn uses(&self, value: Value) -> u32 {
        self.entries[value.index()].uses
    }

    #[inline]
    pub fn is_live(&self, value: Value) -> bool {
        let entry = &self.entries[value.index()];
        entry.uses > 0 || entry.pinned
    }

    /// A moment to compare [`Graph::changed_at`] with.
    pub fn now(&mut self) -> u32 {
        self.clock += 1;
        self.clock
    }

    /// When the node was made, or last changed in a way that a rule could see.
    #[inline]
    pub fn changed_at(&self, value: Value) -> u32 {
        let entry = &self.entries[value.index()];
        entry.changed_at * u32::from(entry.may_change)
    }

    /// Makes an effect part of the function.
    pub fn pin(&mut self, effect: Value) {
        if !self.is_live(effect) {
            self.count_operands(effect, Self::count_use);
        }
        self.entries[effect.index()].pinned = true;
        self.effects.push(effect);
    }

    /// The effects of the function, in order.
    pub fn effects(&self) -> Vec<Value> {
        let mut effects: Vec<_> = self.unordered_effects().collect();
        effects.sort_by_key(|&effect| self.place(effect).position);
        effects
    }

    pub fn unordered_effects(&self) -> impl DoubleEndedIterator<Item = Value> {
        let all = self.effects.iter().copied();
        all.filter(|effect| self.entries[effect.index()].pinned)
    }

    /// Every live node once, after its operands. Effects are in order.
    pub fn postorder(&self) -> Vec<Value> {
        let mut order = Vec::with_capacity(self.len());
        let mut seen = vec![false; self.len()];
        let mut stack: Vec<_> = (self.effects().into_iter().rev())
            .map(|effect| (effect, false))
            .collect();
        while let Some((value, expanded)) = stack.pop() {
            if expanded {
                order.push(value);
            } else if !std::mem::replace(&mut seen[value.index()], true) {
                stack.push((value, true));
                let unseen = self.operands(value).rev().filter(|v| !seen[v.index()]);
                stack.extend(unseen.map(|operand| (operand, false)));
            }
        }
        order
    }

    /// Moves every use of `old` to `new`. It fails if `new` is computed from `old`.
    #[must_use]
    pub fn replace(&mut self, old: Value, new: Value) -> bool {
        let (uses, new) = (self.uses(old), self.resolve(new));
        if uses > 0 {
            self.acquire(new);
            self.entries[new.index()].uses += uses - 1;
        }
        if self.uses(old) != uses {
            return false;
        }
        let entry = &mut self.entries[old.index()];
        (entry.uses, entry.pinned) = (0, false);
        self.forward[old.index()] = new;
        self.count_operands(old, Self::discount_use);
        true
    }

    /// Changes the operands of a live node.
    pub(super) fn set_node(&mut self, value: Value, node: Node) {
        let before = self.current(value);
        let entry = &mut self.entries[value.index()];
        (entry.node, entry.changed_at) = (node, self.clock);
        let [a, b, c] = node.args;
        if before.args != [a, b, c] && before.args != [b, a, c] {
            node.operands().iter().for_each(|&new| self.acquire(new));
            before.operands().iter().for_each(|&old| self.release(old));
        }
    }

    /// Changes what a parameter is passed on one of its [incoming](Graph::incoming) edges.
    pub fn set_incoming(&mut self, param: Value, edge: usize, argument: Value) {
        let pred = self.cfg[self.place(param).block].preds[edge];
        if let Some(jump) = self.jumps[pred].expand() {
            let slot = list_range(&self.node(jump)).start + self.node(param).imm as usize;
            self.set_listed(slot, argument);
        }
    }

    fn set_listed(&mut self, slot: usize, operand: Value) {
        let before = std::mem::replace(&mut self.lists[slot], operand);
        self.acquire(operand);
        self.release(self.resolve(before));
    }

    fn acquire(&mut self, value: Value) {
        if self.count_use(value) {
            self.count_operands(value, Self::count_use);
        }
    }

    fn release(&mut self, value: Value) {
        if self.discount_use(value) {
            self.count_operands(value, Self::discount_use);
        }
    }

    /// Returns whether the node comes to life.
    #[inline]
    fn count_use(&mut self, value: Value) -> bool {
        let entry = &mut self.entries[value.index()];
        entry.uses += 1;
        if entry.uses <= FEW_USES {
            entry.changed_at = self.clock;
        }
        entry.uses == 1 && !entry.pinned
    }

    /// Returns whether the node dies.
    #[inline]
    fn discount_use(&mut self, value: Value) -> bool {
        let entry = &mut self.entries[value.index()];
        entry.uses -= 1;
        if entry.uses < FEW_USES {
            entry.changed_at = self.clock;
        }
        entry.uses == 0 && !entry.pinned
    }

    /// Applies `count` to the operands of a node, and to those of each for which it says so.
    fn count_operands(&mut self, mut user: Value, count: impl Fn(&mut Self, Value) -> bool) {
        loop {
            for index in 0..self.stored_operands(user).len() {
                let operand = self.resolve(self.stored_operands(user)[index]);
                if count(self, operand) {
                    self.pending.push(operand);
                }
            }
            match self.pending.pop() {
                Some(next) => user = next,
                None => return,
            }
        }
    }

    /// Drops the block arguments that no effect needs, which counting alone misses in loops.
    pub fn prune_params(&mut self) {
        let mut joins = self.cfg.blocks().skip(1);
        if joins.all(|block| self.params[block].is_empty()) {
            return;
        }
        let mut needed = vec![false; self.len()];
        let roots = self.unordered_effects();
        let mut pending: Vec<_> = roots.filter(|&root| self.op(root) != Op::Jump).collect();
        while let Some(value) = pending.pop() {
            let need = |input: Value| {
                if !std::mem::replace(&mut needed[input.index()], true) {
                    pending.push(input);
                }
            };
            match self.op(value) {
                Op::Param => self.incoming(value).for_each(need),
                _ => self.operands(value).for_each(need),
            }
        }
        self.drop_arguments(|_, param| !needed[param.index()]);
    }

    /// Drops the arguments of the parameters that have no use left.
    pub fn prune_unused_params(&mut self) {
        self.drop_arguments(|graph, param| !graph.is_live(param));
    }

    /// It goes from the bottom up, since an argument may be a parameter of an earlier block.
    fn drop_arguments(&mut self, is_needless: impl Fn(&Graph, Value) -> bool) {
        for block in self.cfg.blocks().rev() {
            let Some(jump) = self.jumps[block].expand() else {
                continue;
            };
            let target = self.cfg[block].succs[0];
            for (index, slot) in list_range(&self.node(jump)).enumerate() {
                if is_needless(self, self.params[target][index]) {
                    self.set_listed(slot, NOTHING);
                }
            }
        }
    }
}
