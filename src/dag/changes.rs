//! Which nodes and blocks a change concerns, so that nothing else is looked at again.

use super::graph::Entry;
use super::graph::marks::{AWAITS_PHASE, AWAKE, DUE, STALE};
use super::{Graph, Value};
use crate::cfg::Block;
use cranelift_codegen::entity::EntityRef;

/// How many levels of users a pattern can see a node from, for all practical purposes.
const PATTERN_DEPTH: u8 = 2;

impl Graph {
    #[inline]
    pub(super) fn note_change(&mut self, value: Value) {
        self.stir_users(value);
        let entry = &mut self.entries[value.index()];
        entry.marks |= STALE | AWAKE;
        let block = entry.block;
        self.touch(block);
    }

    /// Has a node spelled and filed again, after a change that shows the rules nothing new.
    #[inline]
    pub(super) fn note_renaming(&mut self, value: Value) {
        self.entries[value.index()].marks |= STALE | DUE;
        self.woken.push(value);
    }

    /// The rules have seen as much of a copy as of its original.
    #[inline]
    pub(super) fn note_copy(&mut self, original: Value, copy: Value) {
        let Entry { marks, ripple, .. } = self.entries[original.index()];
        let entry = &mut self.entries[copy.index()];
        (entry.marks, entry.ripple) = (marks & (AWAKE | AWAITS_PHASE), ripple);
        self.note_renaming(copy);
    }

    /// Has the users of a node woken, as far as a pattern reaches.
    #[inline]
    pub(super) fn stir_users(&mut self, value: Value) {
        if std::mem::replace(&mut self.entries[value.index()].ripple, PATTERN_DEPTH) == 0 {
            self.woken.push(value);
        }
    }

    /// Has the rules see a node again, when a walk over the blocks comes to it.
    #[inline]
    pub fn wake(&mut self, value: Value) {
        self.entries[value.index()].marks |= AWAKE;
    }

    /// Has a node seen once more, though nothing has changed, if the new phase may rewrite it.
    #[inline]
    pub fn start_phase(&mut self, value: Value, has_rules: bool) {
        let marks = &mut self.entries[value.index()].marks;
        let awaits = *marks & AWAITS_PHASE != 0;
        *marks |= if awaits { AWAKE } else { 0 } | if has_rules { DUE } else { 0 };
    }

    #[inline]
    pub fn set_awaits_phase(&mut self, value: Value, awaits: bool) {
        let marks = &mut self.entries[value.index()].marks;
        *marks = *marks & !AWAITS_PHASE | if awaits { AWAITS_PHASE } else { 0 };
    }

    /// Whether the node has changed in a way that [`Graph::refresh`] has not seen.
    #[inline]
    pub fn is_stale(&self, value: Value) -> bool {
        self.entries[value.index()].marks & STALE != 0
    }

    /// Whether a node, or a user of it, has still to be seen.
    #[inline]
    pub fn is_unsettled(&self, value: Value) -> bool {
        let entry = &self.entries[value.index()];
        entry.marks & (AWAKE | DUE) | entry.ripple != 0
    }

    /// Returns whether the node is awake and whether it is due, and takes it as seen.
    #[inline]
    pub fn take_marks(&mut self, value: Value) -> (bool, bool) {
        let marks = &mut self.entries[value.index()].marks;
        let before = std::mem::replace(marks, *marks & !(AWAKE | DUE));
        (before & AWAKE != 0, before & DUE != 0)
    }

    /// Passes a change on to the users of a node that stays as it is.
    #[inline]
    pub fn wake_users(&mut self, value: Value) {
        let entry = &mut self.entries[value.index()];
        let (levels, mut next) = (std::mem::take(&mut entry.ripple), entry.users);
        while levels > 0 && next != 0 {
            let link = self.links[next as usize];
            next = link.next;
            let user = &mut self.entries[link.user.index()];
            if user.is_live() {
                if user.marks & AWAKE | user.ripple == 0 {
                    self.woken.push(link.user);
                }
                user.marks |= AWAKE;
                user.ripple = user.ripple.max(levels - 1);
            }
        }
    }

    /// Takes a node off the worklist.
    #[inline]
    pub fn next_woken(&mut self) -> Option<Value> {
        self.woken.pop()
    }

    /// Notes that the nodes or edges of a block have changed.
    #[inline]
    pub(super) fn touch(&mut self, block: Block) {
        if let Some(body) = self.bodies.get_mut(block.index()) {
            body.is_walked = false;
        }
    }

    /// Notes that a block may hold a dead node.
    #[inline]
    pub(super) fn note_garbage(&mut self, block: Block) {
        if let Some(body) = self.bodies.get_mut(block.index()) {
            body.is_swept = false;
        }
    }

    #[inline]
    pub fn is_touched(&self, block: Block) -> bool {
        !self.bodies[block.index()].is_walked
    }

    /// Notes that a walk has passed the block, or has had no reason to.
    #[inline]
    pub fn set_walked(&mut self, block: Block, was_skipped: bool) {
        let body = &mut self.bodies[block.index()];
        (body.is_walked, body.is_settled) = (true, was_skipped);
    }

    /// Whether nothing has changed in or above the block since the walk before the last.
    #[inline]
    pub fn is_settled(&self, block: Block) -> bool {
        let body = &self.bodies[block.index()];
        body.is_walked && body.is_settled
    }
}
