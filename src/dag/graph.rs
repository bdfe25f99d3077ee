//! The nodes of a function, where each stands, and the sharing of equal ones.

use super::{Immediate, NOTHING, Node, Op, Value};
use crate::cfg::{Block, Cfg};
use crate::machine::{Symbol, SymbolId};
use crate::types::Type;
use cranelift_codegen::entity::{EntityRef, PrimaryMap, SecondaryMap};
use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use cranelift_codegen::ir::{self, ValueLabel};
use cranelift_codegen::packed_option::PackedOption;
use rustc_hash::FxHashMap;
use std::cell::Cell;

/// How many equal nodes in other blocks are tried before a new one is made.
const SHARING_ATTEMPTS: usize = 4;

/// Where a node stands.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Place {
    pub block: Block,
    /// Rises through the function. It orders effects and loads, and is a hint for the rest.
    pub position: u32,
    /// The CLIF instruction that the node stems from.
    pub source: PackedOption<ir::Inst>,
}

impl Place {
    /// The distance between CLIF's effects, which leaves rules room to add checks.
    pub const STEP: u32 = 8;

    pub fn start() -> Place {
        Place {
            block: Block::ENTRY,
            position: 0,
            source: None.into(),
        }
    }
}

#[derive(Clone)]
pub(super) struct Entry {
    pub node: Node,
    pub place: Place,
    /// The operands of live nodes that name this one.
    pub uses: u32,
    /// An effect that is part of the function.
    pub pinned: bool,
    /// The graph's clock when the node was made or its use count last changed.
    pub changed_at: u32,
    /// An equal node in some other block, or [`NOTHING`].
    twin: Value,
}

/// Only nodes that an effect needs are *live*. The others cost nothing and count as no
/// use, so a rule may build a result and then drop it.
#[derive(Clone, Default)]
pub struct Graph {
    pub cfg: Cfg,
    pub symbols: PrimaryMap<SymbolId, Symbol>,
    pub jump_tables: Vec<Box<[Block]>>,
    pub value_labels: Vec<(ValueLabel, Value)>,
    pub params: SecondaryMap<Block, Vec<Value>>,
    pub(super) jumps: SecondaryMap<Block, PackedOption<Value>>,
    pub(super) entries: Vec<Entry>,
    /// What each value was replaced with, or itself.
    pub(super) forward: Vec<Value>,
    /// The operands of the nodes that take any number.
    pub(super) lists: Vec<Value>,
    /// Every node that is or was pinned.
    pub(super) effects: Vec<Value>,
    pub(super) clock: u32,
    shared: FxHashMap<Node, Value>,
}

thread_local! {
    /// The largest arenas of the last graph on this thread.
    static SPARE: Cell<(Vec<Entry>, Vec<Value>)> = Cell::default();
}

impl Drop for Graph {
    fn drop(&mut self) {
        self.entries.clear();
        self.forward.clear();
        let arenas = (
            std::mem::take(&mut self.entries),
            std::mem::take(&mut self.forward),
        );
        // This fails only while the thread is ending.
        let _ = SPARE.try_with(|spare| spare.set(arenas));
    }
}

impl Graph {
    pub fn new(cfg: Cfg, expected_nodes: usize) -> Graph {
        let mut graph = Graph::default();
        graph.cfg = cfg;
        (graph.entries, graph.forward) = SPARE.take();
        graph.shared.reserve(expected_nodes);
        graph.add(Node::new(Op::Nop, Type::Void, &[]), Place::start());
        graph
    }

    /// The number of nodes, live or not.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = Value> + use<> {
        (0..self.len()).map(Value::new)
    }

    /// What stands for `value` after all replacements so far.
    #[inline]
    pub fn resolve(&self, mut value: Value) -> Value {
        while self.forward[value.index()] != value {
            value = self.forward[value.index()];
        }
        value
    }

    /// The node, with its operands resolved.
    #[inline]
    pub fn node(&self, value: Value) -> Node {
        let mut node = self.entries[value.index()].node;
        let [a, b, c] = node.args;
        node.args = [self.resolve(a), self.resolve(b), self.resolve(c)];
        node
    }

    #[inline]
    pub fn op(&self, value: Value) -> Op {
        self.entries[value.index()].node.op
    }

    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.entries[value.index()].node.ty
    }

    #[inline]
    pub fn place(&self, value: Value) -> Place {
        self.entries[value.index()].place
    }

    #[inline]
    pub fn constant(&self, value: Value) -> Option<u128> {
        let node = &self.entries[value.index()].node;
        (node.op == Op::Const).then_some(node.imm)
    }

    /// The operands of any node, resolved.
    pub fn operands(&self, value: Value) -> impl DoubleEndedIterator<Item = Value> {
        self.stored_operands(value).iter().map(|&v| self.resolve(v))
    }

    pub(super) fn stored_operands(&self, value: Value) -> &[Value] {
        let node = &self.entries[value.index()].node;
        match node.op.info().arity {
            Some(arity) => &node.args[..arity],
            None => &self.lists[list_range(node)],
        }
    }

    /// What each predecessor passes for a block parameter. Nothing, for the entry block.
    pub fn incoming(&self, param: Value) -> impl Iterator<Item = Value> {
        let index = self.node(param).imm::<u64>() as usize;
        let preds = self.cfg[self.place(param).block].preds.iter();
        let jumps = preds.filter_map(|&pred| self.jumps[pred].expand());
        jumps.map(move |jump| self.resolve(self.stored_operands(jump)[index]))
    }

    pub fn add_constant(&mut self, ty: Type, bits: u128) -> Value {
        let node = Node::new(Op::Const, ty, &[]).with(bits);
        self.add(node, Place::start())
    }

    /// Adds a node, or finds an equal pure one that is available at `place`.
    /// An effect counts only once it is [pinned](Graph::pin).
    pub fn add(&mut self, node: Node, mut place: Place) -> Value {
        let node = self.canonical(node);
        if matches!(node.op, Op::Const | Op::Nop) {
            place = Place::start();
        }
        if node.op.is_pure()
            && let Some(equal) = self.available(&node, place.block, None)
        {
            return equal;
        }
        let value = Value::new(self.len());
        self.forward.push(value);
        self.entries.push(Entry {
            node,
            place,
            uses: 0,
            pinned: false,
            changed_at: self.clock,
            twin: NOTHING,
        });
        self.share(value);
        value
    }

    /// Adds and pins an effect that takes any number of operands.
    pub fn add_variadic(&mut self, op: Op, operands: &[Value], place: Place) -> Value {
        let start = self.lists.len() as u64;
        self.lists.extend_from_slice(operands);
        let node = Node::new(op, Type::Void, &[]).with_pair(start, self.lists.len() as u64);
        let value = self.add(node, place);
        if op == Op::Jump {
            self.jumps[place.block] = value.into();
        }
        self.pin(value);
        value
    }

    /// Brings a node up to date after its operands were replaced, and returns an equal
    /// node that can take its place, if there is one.
    pub fn refresh(&mut self, value: Value) -> Option<Value> {
        let stale = self.node(value);
        if stale.args == self.entries[value.index()].node.args {
            return None;
        }
        let node = self.canonical(stale);
        self.set_node(value, node);
        let block = self.place(value).block;
        let equal = self.available(&node, block, Some(value));
        self.share(value);
        equal.filter(|_| node.op.is_pure())
    }

    /// The live nodes that equal `node`, in whichever block. This is how partners meet.
    pub fn find(&self, mut node: Node) -> impl Iterator<Item = Value> {
        self.order_operands(&mut node);
        self.equals(node).filter(|&value| self.is_live(value))
    }

    fn equals(&self, node: Node) -> impl Iterator<Item = Value> {
        let latest = self.shared.get(&node).copied();
        std::iter::successors(latest, |value| {
            Some(self.entries[value.index()].twin).filter(|&twin| twin != NOTHING)
        })
        .take(SHARING_ATTEMPTS)
        .filter(move |&value| {
            self.forward[value.index()] == value && self.entries[value.index()].node == node
        })
    }

    fn available(&self, node: &Node, block: Block, except: Option<Value>) -> Option<Value> {
        // Redoing these costs less than a register that stays occupied between blocks.
        let cheap = matches!(node.op, Op::Iadd | Op::Isub | Op::Band | Op::Bor | Op::Bxor)
            && self.op(node.args[1]) == Op::Const;
        self.equals(*node).find(|&value| {
            let home = self.place(value).block;
            Some(value) != except && (home == block || !cheap && self.cfg.dominates(home, block))
        })
    }

    fn share(&mut self, value: Value) {
        let node = self.entries[value.index()].node;
        let has_partners = node.op.is_pure() || (node.ty.in_gpr() && node.operands().len() == 2);
        if has_partners && node.op != Op::Store {
            let twin = self.shared.insert(node, value);
            self.entries[value.index()].twin = twin.filter(|&t| t != value).unwrap_or(NOTHING);
        }
    }

    /// Gives a node the one spelling that rules may rely on.
    fn canonical(&mut self, mut node: Node) -> Node {
        let info = node.op.info();
        if node.op == Op::Const {
            node.imm &= node.ty.mask();
        }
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

pub(super) fn list_range(node: &Node) -> std::ops::Range<usize> {
    let (start, end) = node.imm_pair::<u64, u64>();
    start as usize..end as usize
}
