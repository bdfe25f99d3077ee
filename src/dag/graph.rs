//! The nodes of a function.

use super::uses::Link;
use super::{Label, NOTHING, Node, Op, Place, Value};
use crate::cfg::{Block, Cfg};
use crate::symbol::{Symbol, SymbolId};
use crate::table::{Table, elements};
use crate::types::Type;
use cranelift_codegen::entity::{EntityRef, EntitySet, PrimaryMap};
use cranelift_codegen::ir;
use cranelift_codegen::packed_option::PackedOption;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cell::Cell;

pub type Values = SmallVec<[Value; 4]>;

/// A node and all that is kept about it, in one cache line.
#[derive(Clone)]
#[repr(align(64))]
pub(super) struct Entry {
    pub op: Op,
    pub ty: Type,
    pub args: [Value; 3],
    pub imm: u128,
    /// A set of [`marks`].
    pub marks: u8,
    /// How many levels of users have not seen the node as it is now.
    pub ripple: u8,
    pub block: Block,
    /// The CLIF instruction that the node stems from.
    pub source: PackedOption<ir::Inst>,
    /// Its neighbours in the block, or [`NOTHING`].
    pub previous: Value,
    pub next: Value,
    /// Rises through the block. It is 0 for what stands in none: parameters and constants.
    pub position: u32,
    /// The inputs of live nodes that name this one.
    pub uses: u32,
    /// The newest of its [`Link`]s, or 0.
    pub users: u32,
    /// The previous node with the same fingerprint, or [`NOTHING`].
    pub twin: Value,
}

pub(super) mod marks {
    /// An effect that is part of the function.
    pub const PINNED: u8 = 1;
    /// An operand was replaced since the node was last spelled and filed.
    pub const STALE: u8 = 2;
    /// The rules have not seen the node as it is now.
    pub const AWAKE: u8 = 4;
    /// It is to be visited, though the combines have seen it.
    pub const DUE: u8 = 8;
    /// A rule that did not match it might in a later phase.
    pub const AWAITS_PHASE: u8 = 16;
}

impl Entry {
    #[inline]
    pub fn set_node(&mut self, node: Node) {
        (self.op, self.ty, self.args, self.imm) = (node.op, node.ty, node.args, node.imm);
    }

    #[inline]
    pub fn is_live(&self) -> bool {
        self.uses | u32::from(self.marks & marks::PINNED) != 0
    }
}

#[derive(Clone, Default)]
pub(super) struct Body {
    pub params: Values,
    pub first: Value,
    pub last: Value,
    pub labels: Vec<Label>,
    /// Whether a conditional trap has ever stood in it.
    pub has_checks: bool,
    /// Whether none of its nodes is dead.
    pub is_swept: bool,
    /// Whether a walk has passed it since its nodes and edges last changed.
    pub is_walked: bool,
    /// Whether the last walk left it out, too.
    pub is_settled: bool,
}

/// Only nodes that an effect needs are *live*. The others cost nothing and count as no
/// use, so a rule may build a result and then drop it.
#[derive(Clone, Default)]
pub struct Graph {
    pub cfg: Cfg,
    pub symbols: PrimaryMap<SymbolId, Symbol>,
    /// For each index, and then the default, the position of its target among the successors.
    pub jump_tables: Vec<Box<[u32]>>,
    /// The bytes that each `table` node points to.
    pub tables: Vec<Box<[u8]>>,
    /// The slots that became values.
    pub vacated: EntitySet<ir::StackSlot>,
    pub has_atomic_updates: bool,
    /// If not, no load or store can trap.
    pub may_trap_in_memory: bool,
    /// One bit for each operation that a node has ever had.
    seen_ops: [u64; Op::ALL.len().div_ceil(64)],
    /// And for each type.
    seen_types: u32,
    pub(super) bodies: Table<Body>,
    pub(super) entries: Vec<Entry>,
    /// What each value was replaced with, or itself.
    pub(super) forward: Vec<Value>,
    pub(super) links: Vec<Link>,
    /// The inputs of the nodes that take any number.
    pub(super) lists: Table<Values>,
    /// The latest node with each fingerprint.
    pub(super) shared: FxHashMap<u32, Value>,
    /// Each constant, by the halves of its bits and its type.
    pub(super) constants: FxHashMap<(u64, u64, Type), Value>,
    /// The `stack_addr` of each slot, or [`NOTHING`].
    pub(super) slot_addresses: Table<Value>,
    /// The nodes that were woken, and perhaps seen since.
    pub(super) woken: Table<Value>,
    /// The stack of a change to use counts, kept for its capacity.
    pub(super) pending: Table<Value>,
    /// Whether an edge has changed since the blocks were numbered.
    pub(super) reshaped: bool,
    /// Whether each node is in the block that should compute it.
    pub(super) is_placed: bool,
    /// How often the graph has been tidied.
    pub(super) generation: u32,
}

elements!(Body, Value, Values);

/// The memory of a larger graph is better left to the passes after it.
const MOST_NODES_KEPT: usize = 1 << 11;

thread_local! {
    /// The arenas of the last graph on this thread.
    static SPARE: Cell<(Vec<Entry>, Vec<Value>, Vec<Link>)> = Cell::default();
}

impl Drop for Graph {
    fn drop(&mut self) {
        if self.entries.capacity() > MOST_NODES_KEPT {
            return;
        }
        self.entries.clear();
        self.forward.clear();
        self.links.clear();
        let arenas = (
            std::mem::take(&mut self.entries),
            std::mem::take(&mut self.forward),
            std::mem::take(&mut self.links),
        );
        // This fails only while the thread is ending.
        let _ = SPARE.try_with(|spare| spare.set(arenas));
    }
}

impl Graph {
    pub fn new(cfg: Cfg, expected_nodes: usize) -> Graph {
        let mut graph = Graph::default();
        graph.bodies.resize_with(cfg.len(), Body::default);
        graph.cfg = cfg;
        let room = expected_nodes + expected_nodes / 2;
        // Growing the spare arenas would copy what they once held.
        (graph.entries, graph.forward, graph.links) = Some(SPARE.take())
            .filter(|(entries, ..)| entries.capacity() >= room)
            .unwrap_or_default();
        graph.entries.reserve(room);
        graph.forward.reserve(room);
        graph.links.reserve(2 * room);
        graph.links.push(Link::default());
        graph.shared.reserve(expected_nodes);
        graph.constants.reserve(expected_nodes / 8 + 8);
        let nothing = Node::new(Op::Nop, Type::Void, &[]);
        graph.push(nothing, Place::default(), NOTHING);
        graph
    }

    /// The number of nodes, live or not.
    #[inline]
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// If not, there is no need to look for such nodes.
    #[inline]
    pub fn may_have(&self, op: Op) -> bool {
        self.seen_ops[op as usize / 64] >> (op as usize % 64) & 1 != 0
    }

    pub fn may_have_vectors(&self) -> bool {
        self.seen_types >> Type::I8X16 as u32 != 0
    }

    /// Whether any value may be a pair of vectors.
    #[inline]
    pub fn has_pairs(&self) -> bool {
        [Op::Pair, Op::UpperHalf, Op::MaskedLoad, Op::MaskedStore]
            .into_iter()
            .any(|op| self.may_have(op))
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = Value> + use<> {
        (0..self.len()).map(Value::new)
    }

    /// The live `stack_addr` nodes.
    pub fn slot_addresses(&self) -> impl Iterator<Item = Value> {
        let all = self.slot_addresses.iter().copied();
        all.filter(|&address| self.is_live(address))
    }

    /// Changes whenever block numbers and dead nodes may have lost their meaning.
    pub fn generation(&self) -> u32 {
        self.generation
    }

    /// What stands for `value` after all replacements so far.
    #[inline]
    pub fn resolve(&self, mut value: Value) -> Value {
        while self.forward[value.index()] != value {
            value = self.forward[value.index()];
        }
        value
    }

    #[inline]
    pub fn node(&self, value: Value) -> Node {
        let entry = &self.entries[value.index()];
        Node {
            op: entry.op,
            ty: entry.ty,
            args: entry.args,
            imm: entry.imm,
        }
    }

    #[inline]
    pub fn args(&self, value: Value) -> [Value; 3] {
        self.entries[value.index()].args
    }

    #[inline]
    pub fn op(&self, value: Value) -> Op {
        self.entries[value.index()].op
    }

    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.entries[value.index()].ty
    }

    #[inline]
    pub fn block(&self, value: Value) -> Block {
        self.entries[value.index()].block
    }

    #[inline]
    pub fn source(&self, value: Value) -> PackedOption<ir::Inst> {
        self.entries[value.index()].source
    }

    #[inline]
    pub fn constant(&self, value: Value) -> Option<u128> {
        let node = &self.entries[value.index()];
        (node.op == Op::Const).then_some(node.imm)
    }

    /// A constant in a general register, read as signed.
    #[inline]
    pub fn signed_constant(&self, value: Value) -> Option<i64> {
        let node = &self.entries[value.index()];
        (node.op == Op::Const && node.ty.in_gpr()).then(|| {
            let spare = 64 - node.ty.bits();
            (node.imm as i64) << spare >> spare
        })
    }

    /// What must be computed before the node. A parameter has nothing of the kind.
    #[inline]
    pub fn operands(&self, value: Value) -> impl DoubleEndedIterator<Item = Value> {
        let is_param = self.op(value) == Op::Param;
        let operands = if is_param { &[] } else { self.inputs(value) };
        operands.iter().copied()
    }

    /// The operands of a node, or what each predecessor passes for a parameter.
    #[inline]
    pub fn inputs(&self, value: Value) -> &[Value] {
        let node = &self.entries[value.index()];
        match node.op.info().arity {
            Some(arity) => &node.args[..arity],
            None => &self.lists[node.imm as usize],
        }
    }

    /// A block's parameters, dead ones included.
    #[inline]
    pub fn params(&self, block: Block) -> &[Value] {
        &self.bodies[block.index()].params
    }

    pub fn live_params(&self, block: Block) -> Values {
        let all = self.params(block).iter().copied();
        all.filter(|&param| self.is_live(param)).collect()
    }

    /// What the jump that ends `pred` passes for a parameter.
    #[inline]
    pub fn argument(&self, param: Value, pred: Block) -> Value {
        self.inputs(param)[self.cfg[pred].edge as usize]
    }

    /// Adds a node, whether or not there is an equal one.
    #[inline(always)]
    pub(super) fn push(&mut self, node: Node, place: Place, twin: Value) -> Value {
        let value = Value::new(self.len());
        let floats = node.op.floats();
        self.seen_ops[node.op as usize / 64] |= 1 << (node.op as usize % 64);
        self.seen_types |= 1 << node.ty as u32;
        self.forward.push(value);
        self.entries.push(Entry {
            op: node.op,
            ty: node.ty,
            args: node.args,
            imm: node.imm,
            marks: if floats || matches!(node.op, Op::Jump | Op::Result) {
                0
            } else {
                marks::AWAKE
            },
            ripple: 0,
            block: place.block,
            source: place.source,
            previous: NOTHING,
            next: NOTHING,
            position: 0,
            uses: 0,
            users: 0,
            twin,
        });
        for (slot, operand) in node.args.into_iter().enumerate() {
            if operand != NOTHING {
                self.link(value, slot, operand);
            }
        }
        if !floats && node.op != Op::Param {
            self.insert(value, place);
        }
        value
    }

    pub(super) fn push_variadic(&mut self, node: Node, inputs: Values, place: Place) -> Value {
        let value = self.push(node.with(self.lists.len() as u64), place, NOTHING);
        for (slot, &input) in inputs.iter().enumerate() {
            self.link(value, slot, input);
        }
        self.lists.push(inputs);
        value
    }

    /// Adds and pins a CLIF instruction that no rule rewrites.
    pub fn add_intrinsic(&mut self, operands: &[Value], place: Place) -> Value {
        let node = Node::new(Op::Intrinsic, Type::Void, &[]);
        let value = self.push_variadic(node, Values::from_slice(operands), place);
        self.pin(value);
        value
    }

    /// Adds a parameter, with what each predecessor passes for it.
    pub fn add_param(&mut self, block: Block, ty: Type, incoming: Values) -> Value {
        let place = Place::end(block, None.into());
        let param = self.push_variadic(Node::new(Op::Param, ty, &[]), incoming, place);
        self.bodies[block.index()].params.push(param);
        self.entries[param.index()].marks |= marks::STALE;
        self.touch(block);
        self.note_garbage(block);
        param
    }

    /// Adds a parameter whose arguments are still to be [set](Graph::set_input).
    pub fn add_open_param(&mut self, block: Block, ty: Type) -> Value {
        let open = Values::from_elem(NOTHING, self.cfg[block].preds.len());
        self.add_param(block, ty, open)
    }

    /// Adds a node, and pins it if it has an effect.
    #[inline]
    pub fn emit(&mut self, node: Node, place: Place) -> Value {
        let value = self.add(node, place);
        if node.has_effect() {
            self.pin(value);
        }
        value
    }
}
