//! Facts about the values of the graph, found on demand and kept.

mod arithmetic;
mod bits;
mod conditions;
pub mod conduct;
pub mod constants;
pub mod demanded;
pub mod interval;
pub mod lanes;
pub mod memory;
mod orders;
mod params;
mod passed;
mod ranges;
pub mod sums;
mod transfer;
mod vector;
mod weights;

pub use bits::KnownBits;
pub use orders::{Effort, joint_condition};
pub use ranges::{Bounds, Range, View, exact};
pub use weights::{Shares, weight};

use crate::dag::{Graph, Op, Value};
use crate::table::{Table, elements};
use bits::{UNKNOWN, position_of_unknown};
use cranelift_codegen::entity::EntityRef;

elements!(i32, KnownBits);

/// What has been found out so far. A fact holds wherever its value is defined, whichever
/// path led there, and stays true when a value is replaced by an equal one.
#[derive(Default)]
pub struct Facts {
    /// One more than each value's index in `found`, or 0. It is negated if more may be known now.
    slots: Table<i32>,
    /// It begins with [`UNKNOWN`], which most values share.
    found: Table<KnownBits>,
    pending: Table<Value>,
    /// What the shuffle search has answered and built.
    pub shuffles: lanes::Memo,
    /// What branches and traps have tested. Unlike the rest, that holds only below them.
    conditions: conditions::Conditions,
    /// What the edges into each parameter allow.
    passed: passed::Memo,
    /// How many more steps the query for a range or an order may take.
    fuel: u32,
}

impl Facts {
    #[inline(always)]
    pub fn known_bits(&mut self, graph: &Graph, value: Value) -> KnownBits {
        *self.look_up(graph, value)
    }

    /// A reference, so that the caller copies only what it reads.
    fn look_up(&mut self, graph: &Graph, value: Value) -> &KnownBits {
        if is_opaque(graph.op(value)) {
            return KnownBits::of_any(graph.ty(value));
        } else if self.slot(value) <= 0 {
            self.search(graph, value);
        }
        &self.found[self.slots[value.index()] as usize - 1]
    }

    /// What is known without a search.
    #[inline]
    fn at_hand(&self, graph: &Graph, value: Value) -> Option<&KnownBits> {
        match is_opaque(graph.op(value)) {
            true => Some(KnownBits::of_any(graph.ty(value))),
            false => self.cached(value),
        }
    }

    #[inline]
    fn slot(&self, value: Value) -> i32 {
        *self.slots.get(value.index()).unwrap_or(&0)
    }

    /// Whether a scalar is never zero.
    pub fn is_nonzero(&mut self, graph: &Graph, value: Value) -> bool {
        self.known_bits(graph, value).nonzero
    }

    #[inline]
    fn cached(&self, value: Value) -> Option<&KnownBits> {
        let slot = self.slot(value);
        (slot > 0).then(|| &self.found[slot as usize - 1])
    }

    /// What has already been found out about a value.
    pub fn found_so_far(&self, value: Value) -> Option<KnownBits> {
        let slot = self.slot(value).unsigned_abs().checked_sub(1)?;
        Some(self.found[slot as usize])
    }

    /// Has a value looked at again, now that its operands may tell more.
    #[inline]
    pub fn reconsider(&mut self, value: Value) {
        if let Some(slot) = self.slots.get_mut(value.index()) {
            *slot = -slot.abs();
        }
    }

    /// Forgets all that follows from a value.
    pub fn forget_users(&mut self, graph: &Graph, value: Value) {
        self.pending.extend(graph.users(value));
        while let Some(user) = self.pending.pop() {
            if self.slot(user) != 0 {
                self.slots[user.index()] = 0;
                self.pending.extend(graph.users(user));
            }
        }
    }

    /// Works through whatever `root` depends on, operands first.
    #[inline(never)]
    fn search(&mut self, graph: &Graph, root: Value) {
        if self.slots.len() < graph.len() {
            if self.found.is_empty() {
                self.found.extend_from_slice(&UNKNOWN);
            }
            self.slots.resize(graph.len() + graph.len() / 2, 0);
        }
        self.pending.push(root);
        while let Some(&value) = self.pending.last() {
            if self.slots[value.index()] <= 0 {
                let Some(found) = self.derive(graph, value) else {
                    continue;
                };
                self.record(value, found);
            }
            self.pending.pop();
        }
    }

    #[inline]
    fn record(&mut self, value: Value, found: KnownBits) {
        let slot = &mut self.slots[value.index()];
        *slot = slot.abs();
        match *slot as usize {
            0 if found.is_unknown() => *slot = position_of_unknown(found.width) as i32 + 1,
            _ if found.is_unknown() => {}
            own if own > UNKNOWN.len() => self.found[own - 1] = found.both(self.found[own - 1]),
            _ => {
                self.found.push(found);
                *slot = self.found.len() as i32;
            }
        }
    }

    /// The fact about a value, or `None` once a missing input has been queued.
    fn derive(&mut self, graph: &Graph, value: Value) -> Option<KnownBits> {
        let node = graph.node(value);
        if node.op == Op::Param {
            return self.derive_param(graph, value);
        }
        let is_unknown = |&operand: &Value| {
            (self.at_hand(graph, operand)).is_some_and(|known| known.is_unknown())
        };
        if transfer::needs_both(node.op) && node.args[..2].iter().any(is_unknown) {
            return Some(KnownBits::unknown(node.ty.bits()));
        }
        let mut inputs = [KnownBits::default(); 3];
        for (input, &operand) in inputs.iter_mut().zip(transfer::inputs(&node)) {
            *input = *self.require(graph, operand)?;
        }
        Some(transfer::apply(&node, &inputs))
    }

    #[inline]
    fn require(&mut self, graph: &Graph, value: Value) -> Option<&KnownBits> {
        if self.at_hand(graph, value).is_none() {
            match graph.constant(value) {
                Some(bits) => self.record(value, KnownBits::constant(graph.ty(value).bits(), bits)),
                None => self.pending.push(value),
            }
        }
        self.at_hand(graph, value)
    }
}

/// Whether nothing is ever known of such a node.
#[inline]
fn is_opaque(op: Op) -> bool {
    matches!(op, Op::Load | Op::Result)
}

#[cfg(test)]
mod tests;
