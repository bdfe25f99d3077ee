//! Use counts: what is live, and the replacement of one value by another.

use super::graph::list_range;
use super::{Graph, NOTHING, Node, Op, Value};
use cranelift_codegen::entity::EntityRef;
use smallvec::{SmallVec, smallvec};

type Stack = SmallVec<[Value; 16]>;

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

    /// A moment to ask [`Graph::changed_since`] about.
    pub fn now(&mut self) -> u32 {
        self.clock += 1;
        self.clock
    }

    /// Whether the node, or one up to `depth` operands away, is new or has gained or lost a use.
    pub fn changed_since(&self, moment: u32, value: Value, depth: u32) -> bool {
        let entry = &self.entries[value.index()];
        let deeper = |operand| self.changed_since(moment, operand, depth - 1);
        entry.node.op != Op::Const
            && (entry.changed_at >= moment || depth > 0 && self.operands(value).any(deeper))
    }

    /// Makes an effect part of the function.
    pub fn pin(&mut self, effect: Value) {
        if !self.is_live(effect) {
            self.acquire(self.operands(effect).collect());
        }
        self.entries[effect.index()].pinned = true;
        self.effects.push(effect);
    }

    /// The effects of the function, in order.
    pub fn effects(&self) -> Vec<Value> {
        let all = self.effects.iter().copied();
        let mut effects: Vec<_> = all.filter(|v| self.entries[v.index()].pinned).collect();
        effects.sort_by_key(|&effect| self.place(effect).position);
        effects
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
        let uses = self.uses(old);
        if uses > 0 {
            self.acquire(smallvec![new]);
            self.entries[new.index()].uses += uses - 1;
        }
        if self.uses(old) != uses {
            return false;
        }
        let entry = &mut self.entries[old.index()];
        (entry.uses, entry.pinned) = (0, false);
        self.forward[old.index()] = new;
        self.release(self.operands(old).collect());
        true
    }

    /// Changes the operands of a live node.
    pub(super) fn set_node(&mut self, value: Value, node: Node) {
        let before = self.operands(value).collect();
        let entry = &mut self.entries[value.index()];
        (entry.node, entry.changed_at) = (node, self.clock);
        self.acquire(self.operands(value).collect());
        self.release(before);
    }

    /// Changes what a parameter is passed on one of its [incoming](Graph::incoming) edges.
    pub fn set_incoming(&mut self, param: Value, edge: usize, argument: Value) {
        let pred = self.cfg[self.place(param).block].preds[edge];
        if let Some(jump) = self.jumps[pred].expand() {
            let slot = list_range(&self.node(jump)).start + self.node(param).imm as usize;
            let before = std::mem::replace(&mut self.lists[slot], argument);
            self.acquire(smallvec![argument]);
            self.release(smallvec![self.resolve(before)]);
        }
    }

    fn acquire(&mut self, mut values: Stack) {
        while let Some(value) = values.pop() {
            if !self.is_live(value) {
                values.extend(self.operands(value));
            }
            let entry = &mut self.entries[value.index()];
            (entry.uses, entry.changed_at) = (entry.uses + 1, self.clock);
        }
    }

    fn release(&mut self, mut values: Stack) {
        while let Some(value) = values.pop() {
            let entry = &mut self.entries[value.index()];
            (entry.uses, entry.changed_at) = (entry.uses - 1, self.clock);
            if !self.is_live(value) {
                values.extend(self.operands(value));
            }
        }
    }

    /// Drops the block arguments that no effect needs, which counting alone misses in loops.
    pub fn prune_params(&mut self) {
        if self.cfg.len() == 1 {
            return;
        }
        let mut needed = vec![false; self.len()];
        let mut pending = self.effects();
        pending.retain(|&effect| self.op(effect) != Op::Jump);
        while let Some(value) = pending.pop() {
            if !std::mem::replace(&mut needed[value.index()], true) {
                match self.op(value) {
                    Op::Param => pending.extend(self.incoming(value)),
                    _ => pending.extend(self.operands(value)),
                }
            }
        }
        for block in self.cfg.blocks() {
            let Some(jump) = self.jumps[block].expand() else {
                continue;
            };
            let target = self.cfg[block].succs[0];
            for (index, slot) in list_range(&self.node(jump)).enumerate() {
                if !needed[self.params[target][index].index()] {
                    let argument = std::mem::replace(&mut self.lists[slot], NOTHING);
                    self.acquire(smallvec![NOTHING]);
                    self.release(smallvec![self.resolve(argument)]);
                }
            }
        }
    }
}
