//! Gives each node one spelling, and makes equal ones the same.

use super::{Graph, Immediate, NOTHING, Node, Op, Place, Value};
use crate::cfg::Block;
use crate::types::Type;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;

/// How many equal nodes in other blocks are tried before a new one is made.
const SHARING_ATTEMPTS: usize = 4;

impl Graph {
    pub fn add_constant(&mut self, ty: Type, bits: u128) -> Value {
        let node = Node::new(Op::Const, ty, &[]).with(bits & ty.mask());
        self.intern(node, Place::start())
    }

    /// Adds a node, or finds an equal pure one that is available at `place`.
    /// An effect counts only once it is [pinned](Graph::pin).
    pub fn add(&mut self, node: Node, place: Place) -> Value {
        match node.op {
            Op::Const => self.add_constant(node.ty, node.imm),
            Op::Nop => self.intern(node, Place::start()),
            _ => {
                let node = self.canonical(self.resolved(node));
                self.intern(node, place)
            }
        }
    }

    fn intern(&mut self, node: Node, place: Place) -> Value {
        if !has_partners(&node) {
            return self.push(node, place, NOTHING);
        }
        let key = fingerprint(&node);
        let latest = self.shared.get(&key).copied();
        if let Some(equal) = self.available(&node, latest, place.block, None) {
            return equal;
        }
        let value = self.push(node, place, latest.unwrap_or(NOTHING));
        self.shared.insert(key, value);
        value
    }

    /// Brings a node up to date after its operands were replaced, and returns an equal
    /// node that can take its place, if there is one.
    #[inline]
    pub fn refresh(&mut self, value: Value) -> Option<Value> {
        let current = self.current(value);
        if current.args == self.node(value).args {
            return None;
        }
        self.respell(value, current)
    }

    fn respell(&mut self, value: Value, current: Node) -> Option<Value> {
        let node = self.canonical(current);
        self.set_node(value, node);
        if !has_partners(&node) {
            return None;
        }
        let latest = self.shared.insert(fingerprint(&node), value);
        let latest = latest.filter(|&latest| latest != value);
        self.entries[value.index()].twin = latest.unwrap_or(NOTHING);
        self.available(&node, latest, self.place(value).block, Some(value))
    }

    /// The live nodes that equal `node`, in whichever block. This is how partners meet.
    pub fn find(&self, mut node: Node) -> impl Iterator<Item = Value> {
        self.order_operands(&mut node);
        let latest = self.shared.get(&fingerprint(&node)).copied();
        (self.equals(node, latest)).filter(|&value| self.is_live(value))
    }

    #[inline]
    fn equals(&self, node: Node, latest: Option<Value>) -> impl Iterator<Item = Value> {
        std::iter::successors(latest, |value| {
            Some(self.entries[value.index()].twin).filter(|&twin| twin != NOTHING)
        })
        .take(SHARING_ATTEMPTS)
        .filter(move |&value| self.forward[value.index()] == value && self.node(value) == node)
    }

    #[inline]
    fn available(
        &self,
        node: &Node,
        latest: Option<Value>,
        block: Block,
        except: Option<Value>,
    ) -> Option<Value> {
        if latest.is_none() || !node.op.is_pure() {
            return None;
        }
        // Redoing these costs less than a register that stays occupied between blocks.
        let cheap = matches!(node.op, Op::Iadd | Op::Isub | Op::Band | Op::Bor | Op::Bxor)
            && self.op(node.args[1]) == Op::Const;
        self.equals(*node, latest).find(|&value| {
            let home = self.place(value).block;
            let reaches = home == block || !cheap && self.cfg.dominates(home, block);
            Some(value) != except && reaches
        })
    }

    /// Gives a node the one spelling that rules may rely on.
    #[inline]
    fn canonical(&mut self, mut node: Node) -> Node {
        let info = node.op.info();
        if info.shift
            && let Some(count) = self.constant(node.args[1])
        {
            node.args[1] = self.add_constant(Type::I8, count % u128::from(node.ty.lane_bits()));
        }
        if info.lanewise && node.ty.is_vector() {
            for arg in &mut node.args {
                if let Some(bits) = self.constant(*arg)
                    && self.ty(*arg).is_vector()
                {
                    *arg = self.add_constant(node.ty, bits);
                }
            }
        }
        self.order_operands(&mut node);
        node
    }

    /// Constants go second, and other commutative operands in a fixed order.
    #[inline]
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
            node.args.swap(0, 1);
            match node.op {
                Op::Icmp => node.imm = node.imm::<IntCC>().swap_args().pack(),
                Op::Fcmp => node.imm = node.imm::<FloatCC>().swap_args().pack(),
                _ => {}
            }
        }
    }
}

/// Whether anything may look for the node: to share it, or as a division looks for its remainder.
fn has_partners(node: &Node) -> bool {
    node.op.is_pure() || node.ty.in_gpr() && node.operands().len() == 2 && node.op != Op::Store
}

/// The same for equal nodes, and seldom for others.
fn fingerprint(node: &Node) -> u32 {
    let [a, b, c] = node.args.map(|arg| u64::from(arg.as_u32()));
    let head = c << 32 | (node.op as u64) << 8 | node.ty as u64;
    FxBuildHasher.hash_one((head, a << 32 | b, node.imm)) as u32
}
