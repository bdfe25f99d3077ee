//! Turns the lowered graph into machine instructions, in source order.
//!
//! Rules have already chosen the operations, so most nodes map to one row of the form
//! table. Loads stay separate and flags may be clobbered: scheduling settles both.

mod control;
mod flags;
mod intrinsic;
mod memory;
mod multiply;
mod pairs;
mod tabled;
mod upper_halves;

use crate::analysis::Facts;
use crate::cfg::Block;
use crate::dag::{Graph, NOTHING, Node, Op, Value};
use crate::fault::internal_error;
use crate::job::Job;
use crate::machine::{Builder, Class, FlagsId, Function, Inst, Labelled, Reg};
use crate::table::{Table, elements};
use crate::types::Type;
use cranelift_codegen::{CodegenError, CodegenResult};
use rustc_hash::FxHashMap;
use std::ops::{Index, IndexMut};

pub fn run(mut graph: Graph, facts: &mut Facts, job: Job) -> CodegenResult<Function> {
    let mut function = select_blocks(&graph, facts, job)?;
    function.cfg = std::mem::take(&mut graph.cfg);
    function.cfg.sort_predecessors();
    if graph.has_pairs() {
        upper_halves::clear_before_leaving(&mut function);
    }
    Ok(function)
}

fn select_blocks(graph: &Graph, facts: &mut Facts, job: Job) -> CodegenResult<Function> {
    let mut function = Function::new(graph.cfg.len());
    function.symbols = graph.symbols.clone();
    function.tables = graph.tables.clone();
    function.frame.vacated = graph.vacated.clone();
    let mut selector = Selector {
        graph,
        facts,
        job,
        out: Builder {
            function,
            block: Block::ENTRY,
            source: None,
            last_successor: None,
        },
        selected: Selection(Table::filled(Selected::default(), graph.len())),
        constants: FxHashMap::default(),
        divisions: FxHashMap::default(),
        pending: Table::new(),
        has_pairs: graph.has_pairs(),
        pairs: pairs::Pairs::find(graph),
    };

    let mut values = Table::new();
    for block in graph.cfg.blocks() {
        values.clear();
        for value in graph.nodes(block) {
            if selector.stands_alone(value) {
                values.push(value);
            }
        }
        selector.block(block, &values)?;
    }
    if job.has_labels() {
        selector.value_labels();
    }
    Ok(selector.out.function)
}

/// What has been made of a node.
#[derive(Clone, Copy, Default)]
struct Selected {
    /// The block that it was last selected in.
    block: Option<Block>,
    /// For an intrinsic, the first of the registers that it defines, which follow each other.
    reg: Option<Reg>,
    flags: Option<FlagsId>,
    /// The position in its block of the instruction that computes it.
    inst: u32,
    /// Each block that needs its register makes one.
    is_local: bool,
}

elements!(Selected);

struct Selection(Table<Selected>);

impl Index<Value> for Selection {
    type Output = Selected;

    #[inline]
    fn index(&self, value: Value) -> &Selected {
        &self.0[value.as_u32() as usize]
    }
}

impl IndexMut<Value> for Selection {
    #[inline]
    fn index_mut(&mut self, value: Value) -> &mut Selected {
        &mut self.0[value.as_u32() as usize]
    }
}

struct Selector<'a> {
    graph: &'a Graph,
    facts: &'a mut Facts,
    job: Job<'a>,
    out: Builder,
    selected: Selection,
    /// The last register made for each constant, and its block.
    constants: FxHashMap<(u128, Type), (Block, Reg)>,
    divisions: FxHashMap<multiply::DivisionKey, multiply::Division>,
    pending: Table<Value>,
    has_pairs: bool,
    pairs: pairs::Pairs,
}

impl Selector<'_> {
    /// Whether a node is selected in its own place, and not just where it is used.
    #[inline]
    fn stands_alone(&self, value: Value) -> bool {
        match self.graph.op(value) {
            Op::Symbol => self.near_symbol(value).is_none() || self.is_hoisted_symbol(value),
            // Its users read its operands.
            Op::Address => false,
            op => !op.floats() && !self.is_made_in_each_block(value),
        }
    }

    /// Whether a loop needs the address in a register. The allocator makes it again if need be.
    fn is_hoisted_symbol(&self, value: Value) -> bool {
        let (graph, depth) = (self.graph, |value| {
            self.graph.cfg[self.graph.block(value)].loop_depth
        });
        let is_indexed =
            |user| graph.op(user) != Op::Address || graph.constant(graph.args(user)[1]) != Some(0);
        let wants_register = |user| graph.op(user) != Op::Load && is_indexed(user);
        graph
            .users(value)
            .any(|user| depth(user) > depth(value) && wants_register(user))
    }

    #[inline]
    fn is_made_in_each_block(&self, value: Value) -> bool {
        self.graph.ty(value) == Type::Flags
    }

    /// Whether the current block has selected it.
    #[inline]
    fn is_ready(&self, value: Value) -> bool {
        self.selected[value].block == Some(self.out.block)
    }

    fn block(&mut self, block: Block, values: &[Value]) -> CodegenResult<()> {
        self.out.block = block;
        self.out.last_successor = self.graph.cfg[block].succs.last().copied();
        let code = &mut self.out.function.blocks[block];
        code.reserve(block, values.len() + values.len() / 2 + 1);
        if block == Block::ENTRY {
            self.parameters()?;
        }
        (values.iter()).try_for_each(|&value| self.select_after_operands(value))
    }

    fn select_after_operands(&mut self, mut value: Value) -> CodegenResult<()> {
        loop {
            if !self.is_ready(value) {
                // The order of the graph sees to every other operand.
                let is_due = |&&it: &&Value| self.is_made_in_each_block(it) && !self.is_ready(it);
                if let Some(&operand) = self.graph.inputs(value).iter().find(is_due) {
                    self.pending.push(std::mem::replace(&mut value, operand));
                    continue;
                }
                self.select(value)?;
            }
            match self.pending.pop() {
                Some(user) => value = user,
                None => return Ok(()),
            }
        }
    }

    #[inline]
    fn select(&mut self, value: Value) -> CodegenResult<()> {
        self.out.source = self.graph.source(value).expand();
        self.selected[value].block = Some(self.out.block);
        match self.has_pairs && self.select_for_pairs(value)? {
            true => Ok(()),
            false => self.select_single(value),
        }
    }

    fn select_single(&mut self, value: Value) -> CodegenResult<()> {
        let node = self.graph.node(value);
        let [a, ..] = node.args;
        let from = self.graph.ty(a);
        match node.op {
            // The flags of a locked instruction were selected with it.
            Op::LockedFlags => Ok(()),
            Op::Ireduce | Op::AnyExtend if from.in_gpr() => self.alias(value, a),
            Op::Bitcast if from.in_xmm() && node.ty.in_xmm() => self.alias(value, a),
            Op::Extractlane if node.ty.is_float() && node.imm == 0 => self.alias(value, a),
            Op::InVector if from.in_xmm() => self.alias(value, a),
            Op::Bitcast | Op::InVector | Op::ScalarToVector if self.load_in_place(value, &node) => {
                Ok(())
            }
            Op::Load | Op::Store | Op::Lea | Op::Symbol | Op::Table => self.memory(value, &node),
            Op::MaskedLoad | Op::MaskedStore => self.masked(value, &node),
            Op::Setcc | Op::Cmov | Op::GuardedCmov | Op::TrapIf | Op::Jcc => {
                self.flags_user(value, &node)
            }
            Op::Jump | Op::BrTable | Op::Trap | Op::Intrinsic | Op::Ambient | Op::Result => {
                self.control(value, &node)
            }
            Op::DivQuotient | Op::DivRemainder | Op::IdivQuotient | Op::IdivRemainder => {
                self.division(value, &node)
            }
            Op::Shuffle => {
                let operands = [self.reg(a)?, self.reg(node.args[1])?];
                let result = self.define(value, node.ty);
                self.out.gather_bytes(result, operands, node.imm);
                Ok(())
            }
            Op::WideQuotient | Op::WideRemainder => self.wide_division(value, &node),
            Op::Imul | Op::Umulhi | Op::Smulhi | Op::UmulFlags | Op::SmulFlags
                if from.in_gpr() && self.wide_multiply(value, &node)? =>
            {
                Ok(())
            }
            _ if node.ty == Type::Flags => self.flags_producer(value, &node),
            _ => self.tabled(value, &node),
        }
    }

    /// The register that holds an operand.
    #[inline]
    fn reg(&mut self, value: Value) -> CodegenResult<Reg> {
        match self.pairs.stand_in(value) {
            Some(reg) => Ok(reg),
            None => match self.selected[value] {
                Selected {
                    reg: Some(reg),
                    is_local: false,
                    ..
                } => Ok(reg),
                _ => self.made_for_user(value),
            },
        }
    }

    fn made_for_user(&mut self, value: Value) -> CodegenResult<Reg> {
        if let Some(bits) = self.graph.constant(value) {
            return Ok(self.constant(self.graph.ty(value), bits));
        }
        if matches!(self.graph.op(value), Op::StackAddr | Op::Symbol) && !self.is_ready(value) {
            self.selected[value].is_local = true;
            self.memory(value, &self.graph.node(value))?;
        }
        (self.selected[value].reg).ok_or_else(|| self.fault(value, "has no register"))
    }

    fn constant(&mut self, ty: Type, bits: u128) -> Reg {
        let key = match Class::of(ty) {
            Class::Xmm if ty.bits() == 128 => (bits, Type::I8X16),
            _ => (bits, ty),
        };
        match self.constants.get(&key) {
            Some(&(block, reg)) if block == self.out.block => reg,
            _ => {
                let reg = self.out.constant(ty, bits);
                self.constants.insert(key, (self.out.block, reg));
                reg
            }
        }
    }

    /// A new register for the node's value, or a spare one for [`NOTHING`].
    #[inline]
    fn define(&mut self, value: Value, ty: Type) -> Reg {
        let reg = self.out.new_reg(ty);
        if value != NOTHING {
            self.selected[value].reg = Some(reg);
            self.selected[value].block = Some(self.out.block);
        }
        reg
    }

    fn alias(&mut self, value: Value, same: Value) -> CodegenResult<()> {
        self.selected[value].reg = Some(self.reg(same)?);
        Ok(())
    }

    #[inline]
    fn push(&mut self, value: Value, inst: Inst) {
        self.selected[value].inst = self.out.push_at(inst);
    }

    /// The live node in this block that differs from `node` only in operation and type.
    fn partner(&self, node: &Node, op: Op, ty: Type) -> Option<Value> {
        let mut equal = self.graph.find(Node { op, ty, ..*node });
        equal.find(|&value| self.graph.block(value) == self.out.block)
    }

    fn value_labels(&mut self) {
        for block in self.graph.cfg.blocks() {
            let labels = self.graph.labels(block).iter().map(|label| Labelled {
                block,
                label: label.variable,
                source: label.source,
                reg: self.selected[self.graph.resolve(label.value)].reg,
            });
            self.out.function.value_labels.extend(labels);
        }
    }

    #[cold]
    fn fault(&self, value: Value, what: &str) -> CodegenError {
        internal_error(format_args!("{} {what}", self.graph.describe(value)))
    }
}
