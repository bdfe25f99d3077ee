//! The nodes of a function, and where each stands.

use super::{NOTHING, Node, Op, Value};
use crate::cfg::{Block, Cfg};
use crate::machine::{Symbol, SymbolId};
use crate::types::Type;
use cranelift_codegen::entity::{EntityRef, PrimaryMap, SecondaryMap};
use cranelift_codegen::ir::{self, ValueLabel};
use cranelift_codegen::packed_option::PackedOption;
use rustc_hash::FxHashMap;
use std::cell::Cell;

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
    /// The graph's clock when the node was made, or last changed in a way that a rule could see.
    pub changed_at: u32,
    /// False for constants, whose use counts would keep every node near them awake.
    pub may_change: bool,
    /// The previous node with the same fingerprint, or [`NOTHING`].
    pub twin: Value,
}

/// Only nodes that an effect needs are *live*. The others cost nothing and count as no
/// use, so a rule may build a result and then drop it.
#[derive(Clone, Default)]
pub struct Graph {
    pub cfg: Cfg,
    pub symbols: PrimaryMap<SymbolId, Symbol>,
    pub jump_tables: Vec<Box<[Block]>>,
    pub value_labels: Vec<(ValueLabel, ir::Value, Value)>,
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
    /// The latest node with each fingerprint.
    pub(super) shared: FxHashMap<u32, Value>,
    /// The stack of a change to use counts, kept for its capacity.
    pub(super) pending: Vec<Value>,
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
        graph.params.resize(cfg.len());
        graph.jumps.resize(cfg.len());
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

    /// The node as it was last [refreshed](Graph::refresh). A sweep does that before it shows a
    /// node to the rules, and leaves no live one behind.
    #[inline]
    pub fn node(&self, value: Value) -> Node {
        self.entries[value.index()].node
    }

    /// The node, with its operands resolved.
    #[inline]
    pub fn current(&self, value: Value) -> Node {
        self.resolved(self.node(value))
    }

    #[inline]
    pub(super) fn resolved(&self, mut node: Node) -> Node {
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
    #[inline]
    pub fn operands(&self, value: Value) -> impl DoubleEndedIterator<Item = Value> {
        self.stored_operands(value).iter().map(|&v| self.resolve(v))
    }

    #[inline]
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

    /// Adds a node, whether or not there is an equal one.
    #[inline]
    pub(super) fn push(&mut self, node: Node, place: Place, twin: Value) -> Value {
        let value = Value::new(self.len());
        self.forward.push(value);
        self.entries.push(Entry {
            node,
            place,
            uses: 0,
            pinned: false,
            changed_at: self.clock,
            may_change: !matches!(node.op, Op::Const | Op::Nop),
            twin,
        });
        value
    }

    /// Adds and pins an effect that takes any number of operands.
    pub fn add_variadic(&mut self, op: Op, operands: &[Value], place: Place) -> Value {
        let start = self.lists.len() as u64;
        self.lists.extend_from_slice(operands);
        let node = Node::new(op, Type::Void, &[]).with_pair(start, self.lists.len() as u64);
        let value = self.push(node, place, NOTHING);
        if op == Op::Jump {
            self.jumps[place.block] = value.into();
        }
        self.pin(value);
        value
    }
}

pub(super) fn list_range(node: &Node) -> std::ops::Range<usize> {
    let (start, end) = node.imm_pair::<u64, u64>();
    start as usize..end as usize
}
