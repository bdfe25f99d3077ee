//! Who uses each value, and what is live.

use super::graph::marks::PINNED;
use super::{Graph, NOTHING, Node, Op, Place, Value};
use crate::cfg::Block;
use cranelift_codegen::entity::EntityRef;

/// Says that an input of `user` named a value. It may since have changed.
#[derive(Clone, Copy, Default)]
pub(super) struct Link {
    pub user: Value,
    /// It means nothing for a node of fixed arity, whose operands may change places.
    slot: u32,
    pub next: u32,
}

/// An input of a live node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Use {
    pub user: Value,
    pub slot: usize,
}

impl Graph {
    /// How many inputs of live nodes name `value`.
    #[inline]
    pub fn uses(&self, value: Value) -> u32 {
        self.entries[value.index()].uses
    }

    #[inline]
    pub fn is_pinned(&self, value: Value) -> bool {
        self.entries[value.index()].marks & PINNED != 0
    }

    #[inline]
    pub fn is_live(&self, value: Value) -> bool {
        self.entries[value.index()].is_live()
    }

    /// The uses of anything but a constant, the newest first. One may come more than once.
    #[inline]
    pub fn each_use(&self, value: Value) -> impl Iterator<Item = Use> {
        self.mentions::<true>(value)
    }

    /// As [`Graph::each_use`], with those by dead nodes.
    pub(super) fn each_mention(&self, value: Value) -> impl Iterator<Item = Use> {
        self.mentions::<false>(value)
    }

    #[inline]
    fn mentions<const LIVE: bool>(&self, value: Value) -> impl Iterator<Item = Use> {
        let mut next = self.entries[value.index()].users;
        std::iter::from_fn(move || {
            while next != 0 {
                let link = self.links[next as usize];
                next = link.next;
                if (!LIVE || self.is_live(link.user))
                    && let Some(slot) = self.slot_of(link, value)
                {
                    let user = link.user;
                    return Some(Use { user, slot });
                }
            }
            None
        })
    }

    #[inline]
    pub fn users(&self, value: Value) -> impl Iterator<Item = Value> {
        self.each_use(value).map(|found| found.user)
    }

    /// The block in which a use needs its value. An argument is needed where it is passed.
    pub fn use_block(&self, Use { user, slot }: Use) -> Block {
        match self.op(user) {
            Op::Param => self.cfg[self.block(user)].preds[slot],
            _ => self.block(user),
        }
    }

    #[inline]
    fn slot_of(&self, link: Link, value: Value) -> Option<usize> {
        let (args, slot) = (self.args(link.user), link.slot as usize);
        if args[0] == NOTHING && self.inputs(link.user).get(slot) == Some(&value)
            || args.get(slot) == Some(&value)
        {
            return Some(slot);
        }
        args.iter().position(|&arg| arg == value)
    }

    #[inline]
    pub(super) fn link(&mut self, user: Value, slot: usize, input: Value) {
        let entry = &mut self.entries[input.index()];
        if !matches!(entry.op, Op::Const | Op::Nop) {
            let next = std::mem::replace(&mut entry.users, self.links.len() as u32);
            let slot = slot as u32;
            self.links.push(Link { user, slot, next });
        }
    }

    /// Makes an effect part of the function.
    pub fn pin(&mut self, effect: Value) {
        let entry = &mut self.entries[effect.index()];
        let was_live = entry.is_live();
        entry.marks |= PINNED;
        if !was_live {
            self.count_inputs(effect, Self::count_use);
        }
    }

    /// Has a node stay only while something uses it.
    pub fn unpin(&mut self, effect: Value) {
        let entry = &mut self.entries[effect.index()];
        let dies = entry.is_live() && entry.uses == 0;
        entry.marks &= !PINNED;
        if dies {
            self.let_die(effect);
        }
    }

    /// Moves every use of `old` to `new`, and removes `old` even if it is an effect. It fails if
    /// `new` is computed from `old`.
    #[must_use]
    pub fn try_replace(&mut self, old: Value, new: Value) -> bool {
        let (uses, new) = (self.uses(old), self.resolve(new));
        self.hold_for(old, new);
        let is_apart = self.uses(old) == uses;
        if is_apart {
            self.hand_over(old, new);
        }
        is_apart
    }

    /// As [`Graph::try_replace`], for a `new` that depends on `old` only around a loop.
    pub fn replace(&mut self, old: Value, new: Value) {
        let new = self.resolve(new);
        self.hold_for(old, new);
        self.hand_over(old, new);
    }

    /// Brings `new` to life with one use, if it is going to have any.
    fn hold_for(&mut self, old: Value, new: Value) {
        if self.uses(old) > 0 {
            self.acquire(new);
        }
    }

    fn hand_over(&mut self, old: Value, new: Value) {
        let was_live = self.is_live(old);
        self.bring_before(new, self.place(old));
        let uses = std::mem::take(&mut self.entries[old.index()].uses);
        self.entries[new.index()].uses += uses.saturating_sub(1);
        self.forward[old.index()] = new;
        self.entries[old.index()].marks &= !PINNED;
        self.move_users(old, new);
        if was_live {
            self.let_die(old);
        }
    }

    /// Dead users change too, so that any of them may come to life.
    fn move_users(&mut self, old: Value, new: Value) {
        let keeps_links = !matches!(self.op(new), Op::Const | Op::Nop);
        let was_param = self.op(old) == Op::Param;
        let mut next = std::mem::take(&mut self.entries[old.index()].users);
        while next != 0 {
            let index = next;
            let link = self.links[index as usize];
            next = link.next;
            let Some(slot) = self.slot_of(link, old) else {
                continue;
            };
            *self.input_mut(link.user, slot) = new;
            // What is known of a parameter is found through those that pass it on.
            match was_param && self.op(link.user) == Op::Param {
                true => self.note_renaming(link.user),
                false => self.note_change(link.user),
            }
            if keeps_links {
                let head = &mut self.entries[new.index()].users;
                self.links[index as usize].next = std::mem::replace(head, index);
            }
        }
    }

    fn input_mut(&mut self, user: Value, slot: usize) -> &mut Value {
        let node = &mut self.entries[user.index()];
        match node.op.info().arity {
            Some(_) => &mut node.args[slot],
            None => &mut self.lists[node.imm as usize][slot],
        }
    }

    /// Changes one operand of a node, or one argument of a parameter.
    pub fn set_input(&mut self, user: Value, slot: usize, input: Value) {
        if self.swap_input(user, slot, input) {
            self.note_change(user);
        }
    }

    /// As [`Graph::set_input`], for another name of the same value.
    pub(super) fn rename_input(&mut self, user: Value, slot: usize, input: Value) {
        if self.swap_input(user, slot, input) {
            match self.op(input) == Op::Param || self.op(user) == Op::Param {
                true => self.note_renaming(user),
                false => self.note_change(user),
            }
        }
    }

    /// Returns whether the input is another.
    fn swap_input(&mut self, user: Value, slot: usize, input: Value) -> bool {
        let before = std::mem::replace(self.input_mut(user, slot), input);
        if before != input {
            self.link(user, slot, input);
            if self.is_live(user) {
                self.acquire(input);
                self.release(before);
            }
        }
        before != input
    }

    pub fn replace_operand(&mut self, user: Value, old: Value, new: Value) {
        for slot in 0..self.inputs(user).len() {
            if self.inputs(user)[slot] == old {
                self.set_input(user, slot, new);
            }
        }
    }

    /// Gives a parameter its argument on a new edge.
    pub(super) fn push_argument(&mut self, param: Value, argument: Value) {
        let list = self.node(param).imm as usize;
        self.lists[list].push(argument);
        self.link(param, self.lists[list].len() - 1, argument);
        self.note_change(param);
        if self.is_live(param) {
            self.acquire(argument);
        }
    }

    /// Takes away an argument, and puts the last one in its place.
    pub(super) fn remove_argument(&mut self, param: Value, edge: usize) {
        let list = self.node(param).imm as usize;
        let argument = self.lists[list].swap_remove(edge);
        if let Some(&moved) = self.lists[list].get(edge) {
            self.link(param, edge, moved);
        }
        self.note_change(param);
        if self.is_live(param) {
            self.release(argument);
        }
    }

    /// Changes the immediates or the spelling of a node. Only constants among its operands may
    /// be new.
    pub fn set_node(&mut self, value: Value, node: Node) {
        let before = self.node(value);
        self.entries[value.index()].set_node(node);
        let [a, b, c] = node.args;
        if self.is_live(value) && before.args != [a, b, c] && before.args != [b, a, c] {
            node.operands().iter().for_each(|&new| self.acquire(new));
            before.operands().iter().for_each(|&old| self.release(old));
        }
        if before.imm != node.imm {
            self.note_change(value);
        }
    }

    /// Moves a node to where it may equal another. Its users see no change.
    pub fn relocate(&mut self, value: Value, place: Place) {
        self.move_to(value, place);
        self.note_renaming(value);
        self.wake(value);
    }

    fn acquire(&mut self, value: Value) {
        if value != NOTHING && self.count_use(value) {
            self.count_inputs(value, Self::count_use);
        }
    }

    fn release(&mut self, value: Value) {
        if value != NOTHING && self.discount_use(value) {
            self.let_die(value);
        }
    }

    /// Takes back the uses that a node has made.
    fn let_die(&mut self, value: Value) {
        self.note_garbage(self.block(value));
        self.count_inputs(value, Self::discount_use);
    }

    /// Returns whether the node comes to life.
    #[inline]
    fn count_use(&mut self, value: Value) -> bool {
        let entry = &mut self.entries[value.index()];
        let was_live = entry.is_live();
        entry.uses += 1;
        !was_live
    }

    /// Returns whether the node dies.
    #[inline]
    fn discount_use(&mut self, value: Value) -> bool {
        let entry = &mut self.entries[value.index()];
        entry.uses -= 1;
        if entry.uses == 1 && entry.position != 0 {
            // The last user may now absorb it.
            self.stir_users(value);
            return false;
        }
        let (dies, block) = (!entry.is_live(), entry.block);
        if dies {
            self.note_garbage(block);
        }
        dies
    }

    /// Applies `count` to the inputs of a node, and to those of each for which it says so.
    fn count_inputs(&mut self, mut user: Value, count: impl Fn(&mut Self, Value) -> bool) {
        let pass_on = |graph: &mut Self, input: Value| {
            if input != NOTHING && count(graph, input) && graph.op(input) != Op::Const {
                graph.pending.push(input);
            }
        };
        loop {
            let node = self.node(user);
            if node.op.info().arity.is_some() {
                node.args.into_iter().for_each(|arg| pass_on(self, arg));
            } else {
                for slot in 0..self.lists[node.imm as usize].len() {
                    let input = self.lists[node.imm as usize][slot];
                    pass_on(self, input);
                }
            }
            match self.pending.pop() {
                Some(next) => user = next,
                None => return,
            }
        }
    }

    /// The one value that a parameter is passed, other than itself.
    pub fn only_argument(&self, param: Value) -> Option<Value> {
        let mut others = self.inputs(param).iter().filter(|&&input| input != param);
        let first = *others.next()?;
        (first != NOTHING && others.all(|&other| other == first)).then_some(first)
    }
}
