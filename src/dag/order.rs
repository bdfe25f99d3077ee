//! The order of the nodes in a block. Each stands after its operands.

use super::graph::Entry;
use super::{Graph, NOTHING, Op, Value};
use crate::cfg::Block;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir;
use cranelift_codegen::packed_option::PackedOption;
use std::mem::{replace, take};

/// The distance between the positions of appended nodes, which leaves room for others.
const SPACING: u32 = 64;

/// A point in a block, and the CLIF instruction that nodes put there stem from.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub struct Place {
    pub block: Block,
    /// [`NOTHING`] at the very end.
    pub before: Value,
    pub source: PackedOption<ir::Inst>,
}

impl Place {
    pub fn end(block: Block, source: PackedOption<ir::Inst>) -> Place {
        Place {
            block,
            before: NOTHING,
            source,
        }
    }

    pub fn with_source(self, source: PackedOption<ir::Inst>) -> Place {
        Place { source, ..self }
    }
}

impl Graph {
    /// Just before a node, or for a parameter the start of its block.
    #[inline]
    pub fn place(&self, value: Value) -> Place {
        let entry = &self.entries[value.index()];
        Place {
            block: entry.block,
            before: match entry.position {
                0 => self.first(entry.block),
                _ => value,
            },
            source: entry.source,
        }
    }

    pub fn start(&self, block: Block) -> Place {
        Place {
            before: self.first(block),
            ..Place::end(block, None.into())
        }
    }

    /// Just before the terminator.
    #[inline]
    pub fn exit(&self, block: Block) -> Place {
        self.place(self.terminator(block))
    }

    #[inline]
    pub fn terminator(&self, block: Block) -> Value {
        let mut last = self.last(block);
        while last != NOTHING && !self.is_pinned(last) {
            last = self.previous(last);
        }
        last
    }

    /// If not, no conditional trap stands in the block.
    #[inline]
    pub fn may_have_checks(&self, block: Block) -> bool {
        self.bodies.get(block.index()).is_some_and(|b| b.has_checks)
    }

    /// These four give dead nodes too, and [`NOTHING`] beyond the ends.
    #[inline]
    pub fn first(&self, block: Block) -> Value {
        self.bodies.get(block.index()).map_or(NOTHING, |b| b.first)
    }

    #[inline]
    pub fn last(&self, block: Block) -> Value {
        self.bodies[block.index()].last
    }

    #[inline]
    pub fn next(&self, value: Value) -> Value {
        self.entries[value.index()].next
    }

    #[inline]
    pub fn previous(&self, value: Value) -> Value {
        self.entries[value.index()].previous
    }

    /// The live nodes of a block, in order.
    #[inline]
    pub fn nodes(&self, block: Block) -> impl Iterator<Item = Value> {
        self.nodes_from(self.first(block))
    }

    /// The live nodes from `first` to the end of its block.
    #[inline]
    pub fn nodes_from(&self, first: Value) -> impl Iterator<Item = Value> {
        self.live_chain(first, |entry| entry.next)
    }

    /// The live nodes of a block, from the last up.
    #[inline]
    pub fn nodes_backwards(&self, block: Block) -> impl Iterator<Item = Value> {
        self.live_chain(self.last(block), |entry| entry.previous)
    }

    #[inline]
    fn live_chain(
        &self,
        mut next: Value,
        step: impl Fn(&Entry) -> Value,
    ) -> impl Iterator<Item = Value> {
        std::iter::from_fn(move || {
            while next != NOTHING {
                let entry = &self.entries[next.index()];
                let value = replace(&mut next, step(entry));
                if entry.is_live() {
                    return Some(value);
                }
            }
            None
        })
    }

    /// Fills `values` with the parameters and live nodes of a block but its jump, for a walk that edits it.
    #[inline]
    pub fn list(&self, block: Block, values: &mut Vec<Value>) {
        values.clear();
        for &param in self.params(block) {
            values.push(param);
        }
        for value in self
            .nodes(block)
            .filter(|&value| self.op(value) != Op::Jump)
        {
            values.push(value);
        }
    }

    /// Every live node but the parameters and constants, each after its operands.
    pub fn all_nodes(&self) -> impl Iterator<Item = Value> {
        self.cfg.blocks().flat_map(|block| self.nodes(block))
    }

    /// The effects of the function, in order.
    pub fn effects(&self) -> impl Iterator<Item = Value> {
        self.all_nodes().filter(|&value| self.is_pinned(value))
    }

    /// Whether a block does nothing but leave.
    #[inline]
    pub fn is_empty(&self, block: Block) -> bool {
        self.nodes_backwards(block).nth(1).is_none()
    }

    /// Sorts nodes in the order of the function.
    pub fn sequence(&self, value: Value) -> (Block, u32) {
        (self.block(value), self.entries[value.index()].position)
    }

    /// Whether every path to `place` has passed the node.
    #[inline]
    pub fn comes_before(&self, value: Value, place: Place) -> bool {
        let entry = &self.entries[value.index()];
        match entry.block == place.block {
            true if place.before == NOTHING => true,
            true => entry.position < self.entries[place.before.index()].position,
            false => self.cfg.dominates(entry.block, place.block),
        }
    }

    /// Moves a node, which keeps its source. Its operands and users must allow that.
    pub fn move_to(&mut self, value: Value, place: Place) {
        if place.before != value {
            self.unlink(value);
            self.insert(value, place);
        }
    }

    /// Moves all nodes of `from` to the end of `block`.
    pub(super) fn append_nodes(&mut self, block: Block, from: Block) {
        let source = &mut self.bodies[from.index()];
        let (first, last) = (take(&mut source.first), take(&mut source.last));
        if first == NOTHING {
            return;
        }
        let has_checks = source.has_checks;
        let body = &mut self.bodies[block.index()];
        (body.is_walked, body.is_swept) = (false, false);
        body.has_checks |= has_checks;
        let previous = replace(&mut body.last, last);
        match previous {
            NOTHING => body.first = first,
            _ => self.entries[previous.index()].next = first,
        }
        self.entries[first.index()].previous = previous;
        let (mut value, mut position) = (first, self.entries[previous.index()].position);
        while value != NOTHING {
            let entry = &mut self.entries[value.index()];
            position += SPACING;
            (entry.block, entry.position, value) = (block, position, entry.next);
        }
    }

    /// Moves a pure node that stands later in the same block up to `place`, with what it needs.
    /// It fails for one that needs the very node at `place`, or a later one that cannot move.
    #[inline(always)]
    pub(super) fn bring_before(&mut self, value: Value, place: Place) -> bool {
        let entry = &self.entries[value.index()];
        entry.block != place.block
            || place.before == NOTHING
            || entry.position < self.entries[place.before.index()].position
            || self.bring_up(value, place)
    }

    fn bring_up(&mut self, value: Value, place: Place) -> bool {
        let can_move = self.op(value).is_pure()
            && value != place.before
            && (self.node(value).operands().iter()).all(|&arg| self.bring_before(arg, place));
        if can_move {
            self.move_to(value, place);
        }
        can_move
    }

    #[inline]
    pub(super) fn insert(&mut self, value: Value, place: Place) {
        let (body, next) = (&mut self.bodies[place.block.index()], place.before);
        (body.is_walked, body.is_swept) = (false, false);
        body.has_checks |= matches!(self.entries[value.index()].op, Op::Trapz | Op::Trapnz);
        let previous = match next {
            NOTHING => replace(&mut body.last, value),
            _ => replace(&mut self.entries[next.index()].previous, value),
        };
        match previous {
            NOTHING => body.first = value,
            _ => self.entries[previous.index()].next = value,
        }
        let step = if next == NOTHING { SPACING } else { 1 };
        let mut position = self.entries[previous.index()].position + step;
        let entry = &mut self.entries[value.index()];
        (entry.block, entry.position) = (place.block, position);
        (entry.previous, entry.next) = (previous, next);
        let mut later = next;
        while later != NOTHING && self.entries[later.index()].position <= position {
            position += 1;
            self.entries[later.index()].position = position;
            later = self.next(later);
        }
    }

    pub(super) fn unlink(&mut self, value: Value) {
        let (previous, next) = (self.previous(value), self.next(value));
        let body = &mut self.bodies[self.entries[value.index()].block.index()];
        match previous {
            NOTHING => body.first = next,
            _ => self.entries[previous.index()].next = next,
        }
        match next {
            NOTHING => body.last = previous,
            _ => self.entries[next.index()].previous = previous,
        }
    }
}
