//! Gives each node one spelling, and makes equal ones the same.

use super::graph::marks::STALE;
use super::{Access, Graph, Immediate, NOTHING, Node, Op, Place, Value};
use crate::types::Type;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use rustc_hash::FxBuildHasher;
use std::collections::hash_map::Entry;
use std::hash::BuildHasher;

/// How many equal nodes in other blocks are tried before a new one is made.
const SHARING_ATTEMPTS: usize = 4;

impl Graph {
    pub fn add_constant(&mut self, ty: Type, bits: u128) -> Value {
        let (bits, fresh) = (bits & ty.mask(), Value::new(self.len()));
        let key = (bits as u64, (bits >> 64) as u64, ty);
        match self.constants.entry(key) {
            Entry::Occupied(known) => return *known.get(),
            Entry::Vacant(slot) => slot.insert(fresh),
        };
        self.push(
            Node::new(Op::Const, ty, &[]).with(bits),
            Place::default(),
            NOTHING,
        )
    }

    fn add_slot_address(&mut self, node: Node) -> Value {
        let slot = node.imm as usize;
        if self.slot_addresses.len() <= slot {
            self.slot_addresses.resize(slot + 1, NOTHING);
        }
        if self.slot_addresses[slot] == NOTHING {
            self.slot_addresses[slot] = self.push(node, Place::default(), NOTHING);
        }
        self.resolve(self.slot_addresses[slot])
    }

    /// Adds a node, or finds an equal pure one that is available at `place`.
    /// An effect counts only once it is [pinned](Graph::pin).
    pub fn add(&mut self, mut node: Node, mut place: Place) -> Value {
        match node.op {
            Op::Const => return self.add_constant(node.ty, node.imm),
            Op::Nop => return NOTHING,
            Op::StackAddr => return self.add_slot_address(node),
            _ => node = self.spell(node, &mut place),
        }
        self.intern(node, place, true)
    }

    /// Adds and pins a node that no equal one stands for, since that is about to go.
    pub fn emit_apart(&mut self, node: Node, place: Place) -> Value {
        let value = self.intern(node, place, false);
        if node.has_effect() {
            self.pin(value);
        }
        value
    }

    /// A rule may try a node that turns out to need its root. That one stands further down, so
    /// that the block stays in order if it is ever shared.
    #[inline(always)]
    fn spell(&mut self, mut node: Node, place: &mut Place) -> Node {
        let [a, b, c] = node.args;
        node.args = [self.resolve(a), self.resolve(b), self.resolve(c)];
        if place.before != NOTHING {
            for arg in node.args {
                if arg != NOTHING && !self.bring_before(arg, *place) && node.op.is_pure() {
                    place.before = self.next(arg);
                }
            }
        }
        self.canonical(node)
    }

    #[inline(always)]
    fn intern(&mut self, node: Node, place: Place, may_share: bool) -> Value {
        let mut twin = NOTHING;
        if has_partners(&node) {
            let (key, fresh) = (fingerprint(&node), Value::new(self.len()));
            match self.shared.entry(key) {
                Entry::Occupied(mut latest) => twin = latest.insert(fresh),
                Entry::Vacant(slot) => _ = slot.insert(fresh),
            }
            if twin != NOTHING
                && may_share
                && let Some(equal) = self.stand_in(node, twin, place)
            {
                self.shared.insert(key, twin);
                self.bring_before(equal, place);
                return equal;
            }
        }
        self.push(node, place, twin)
    }

    #[inline(always)]
    fn stand_in(&self, node: Node, latest: Value, place: Place) -> Option<Value> {
        let is_local = self.keeps_local(&node);
        let is_near = |equal| !is_local || self.block(equal) == place.block;
        let mut equals = self.equals(node, latest);
        (!node.has_effect())
            .then(|| equals.find(|&equal| self.serves(equal, place) && is_near(equal)))?
    }

    /// Whether a node can stand for an equal one at `place`.
    #[inline]
    fn serves(&self, equal: Value, place: Place) -> bool {
        let node = self.node(equal);
        if node.op.is_pure() {
            return self.cfg.dominates(self.block(equal), place.block);
        }
        (self.is_pinned(equal) || !node.has_effect()) && self.comes_before(equal, place)
    }

    /// From here on, the nodes that are cheaper to redo than to keep are shared only in a block.
    pub fn settle_places(&mut self) {
        self.is_placed = true;
    }

    #[inline]
    fn keeps_local(&self, node: &Node) -> bool {
        self.is_placed && self.is_cheap(node)
    }

    /// Whether redoing a node costs less than a register that stays occupied between blocks.
    #[inline]
    pub fn is_cheap(&self, node: &Node) -> bool {
        matches!(node.op, Op::Iadd | Op::Isub | Op::Band | Op::Bor | Op::Bxor)
            && self.op(node.args[1]) == Op::Const
    }

    /// Spells and files a node again after its operands were replaced.
    pub fn refresh(&mut self, value: Value) {
        let node = self.canonical(self.node(value));
        if node != self.node(value) {
            self.set_node(value, node);
        }
        self.entries[value.index()].marks &= !STALE;
        if has_partners(&node) {
            let latest = self.shared.insert(fingerprint(&node), value);
            if latest != Some(value) {
                self.entries[value.index()].twin = latest.unwrap_or(NOTHING);
            }
        }
    }

    /// An equal node that can take this one's place.
    #[inline]
    pub fn earlier_equal(&self, value: Value) -> Option<Value> {
        let twin = self.entries[value.index()].twin;
        if twin == NOTHING {
            return None;
        }
        let (node, place) = (self.node(value), self.place(value));
        let is_local = self.keeps_local(&node);
        self.equals(node, twin).find(|&equal| {
            let is_near = self.block(equal) == place.block || !is_local;
            equal != value && is_near && self.is_live(equal) && self.serves(equal, place)
        })
    }

    /// An equal node in a block below, whose place this one can take.
    pub fn later_equal(&self, value: Value) -> Option<Value> {
        let (node, twin) = (self.node(value), self.entries[value.index()].twin);
        if twin == NOTHING || self.keeps_local(&node) {
            return None;
        }
        self.equals(node, twin).find(|&equal| {
            equal != value && self.is_live(equal) && self.serves(value, self.place(equal))
        })
    }

    /// The live nodes that equal `node`, in whichever block. This is how partners meet.
    #[inline]
    pub fn find(&self, mut node: Node) -> impl Iterator<Item = Value> {
        let mut latest = NOTHING;
        if self.may_have(node.op) {
            self.order_operands(&mut node);
            latest = *self.shared.get(&fingerprint(&node)).unwrap_or(&NOTHING);
        }
        (self.equals(node, latest)).filter(|&value| self.is_live(value))
    }

    #[inline]
    fn equals(&self, node: Node, mut next: Value) -> impl Iterator<Item = Value> {
        let mut attempts = 0..SHARING_ATTEMPTS;
        std::iter::from_fn(move || {
            while next != NOTHING && attempts.next().is_some() {
                let value = next;
                next = self.entries[value.index()].twin;
                if self.node(value) == node && self.forward[value.index()] == value {
                    return Some(value);
                }
            }
            None
        })
    }

    /// Gives a node the one spelling that rules may rely on.
    #[inline(always)]
    fn canonical(&mut self, mut node: Node) -> Node {
        let info = node.op.info();
        if info.shift
            && let Some(count) = self.constant(node.args[1])
        {
            node.args[1] = self.add_constant(Type::I8, count & u128::from(node.ty.lane_bits() - 1));
        }
        if info.lanewise && node.ty.is_vector() {
            node.args = self.with_lanes_of(node.ty, node.args);
        }
        self.order_operands(&mut node);
        node
    }

    /// A vector constant takes the type of the node that reads it.
    fn with_lanes_of(&mut self, ty: Type, operands: [Value; 3]) -> [Value; 3] {
        operands.map(|operand| match self.constant(operand) {
            Some(bits) if self.ty(operand).is_vector() => self.add_constant(ty, bits),
            _ => operand,
        })
    }

    /// Constants go second, and other commutative operands in a fixed order.
    #[inline(always)]
    fn order_operands(&self, node: &mut Node) {
        let info = node.op.info();
        if !info.commutative && !info.mirrored {
            return;
        }
        let rank = |value| {
            (
                self.op(value) == Op::Const,
                info.commutative.then_some(value),
            )
        };
        if rank(node.args[0]) > rank(node.args[1]) {
            (node.args[0], node.args[1]) = (node.args[1], node.args[0]);
            match node.op {
                Op::Icmp => node.imm = node.imm::<IntCC>().swap_args().pack(),
                Op::Fcmp => node.imm = node.imm::<FloatCC>().swap_args().pack(),
                _ => {}
            }
        }
    }
}

/// Whether anything may look for the node: to share it, or as a division looks for its remainder.
/// An effect that gives a value does nothing new the second time.
#[inline(always)]
fn has_partners(node: &Node) -> bool {
    match node.op {
        Op::Load => node.imm::<Access>().is_constant(),
        Op::Store => false,
        op => op.is_pure() || op.info().effect && node.ty != Type::Void,
    }
}

/// The same for equal nodes, and seldom for others.
#[inline(always)]
fn fingerprint(node: &Node) -> u32 {
    let number = |index: usize| u64::from(node.args[index].as_u32());
    let (a, b, c) = (number(0), number(1), number(2));
    let head = c << 32 | (node.op as u64) << 8 | node.ty as u64;
    FxBuildHasher.hash_one((head, a << 32 | b, node.imm)) as u32
}
