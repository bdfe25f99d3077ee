//! Builds the graph from CLIF.
//!
//! An i128 stays whole in arithmetic, but is split wherever it meets a register or
//! memory: in parameters, calls, loads and stores.

mod blocks;
mod control;
mod memory;
mod scalar;
mod vector;

use crate::cfg::Block;
use crate::dag::{Graph, Label, NOTHING, Node, Op, Place, Value};
use crate::job::Job;
use crate::symbol::{Symbol, SymbolId};
use crate::table::Table;
use crate::target::Release;
use crate::types::Type;
use blocks::{Blocks, Origin};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{self, InstructionData, Opcode, ValueLabel, ValueLabelAssignments};
use cranelift_codegen::{CodegenError, CodegenResult};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Positions in a block are 32 bits wide, and an instruction takes many of them.
const MAX_INSTRUCTIONS: usize = 1 << 24;

type Values = SmallVec<[Value; 8]>;

pub fn run(job: Job) -> CodegenResult<Graph> {
    let func = job.func;
    if func.dfg.num_insts() > MAX_INSTRUCTIONS {
        return Err(CodegenError::CodeTooLarge);
    }
    let Some(entry) = func.layout.entry_block() else {
        return Err(unsupported("a function without a body"));
    };
    let (cfg, blocks) = blocks::plan(func, entry);
    let mut builder = Builder {
        func,
        release: job.target.release,
        accesses_trap: !job.options.assume_no_memory_traps,
        graph: Graph::new(cfg, func.dfg.num_insts()),
        blocks,
        values: Table::filled(NOTHING, func.dfg.num_values()),
        place: Place::default(),
        try_calls: FxHashMap::default(),
        symbols: FxHashMap::default(),
        variables: variables(func),
    };
    builder.params(Block::ENTRY, entry)?;
    for block in builder.graph.cfg.blocks() {
        builder.block(block)?;
    }
    Ok(builder.graph)
}

/// The variables that each value is assigned to.
fn variables(func: &ir::Function) -> FxHashMap<ir::Value, Vec<ValueLabel>> {
    let mut all = FxHashMap::<_, Vec<_>>::default();
    let Some(labels) = &func.dfg.values_labels else {
        return all;
    };
    for (&value, assignments) in labels {
        let chain = std::iter::successors(Some(assignments), |assignments| match assignments {
            ValueLabelAssignments::Alias { value, .. } => labels.get(value),
            ValueLabelAssignments::Starts(_) => None,
        });
        // A chain of aliases cannot be longer than the table without being a cycle.
        if let Some(ValueLabelAssignments::Starts(starts)) = chain.take(labels.len()).last() {
            let variables = all.entry(func.dfg.resolve_aliases(value)).or_default();
            variables.extend(starts.iter().map(|start| start.label));
        }
    }
    all
}

#[cold]
fn unsupported(what: impl std::fmt::Display) -> CodegenError {
    CodegenError::Unsupported(what.to_string())
}

struct Builder<'a> {
    func: &'a ir::Function,
    release: Release,
    accesses_trap: bool,
    graph: Graph,
    blocks: Blocks,
    /// What stands for each CLIF value but the aliases.
    values: Table<Value>,
    place: Place,
    /// By the block that ends in each.
    try_calls: FxHashMap<Block, control::TryCall>,
    symbols: FxHashMap<Symbol, SymbolId>,
    variables: FxHashMap<ir::Value, Vec<ValueLabel>>,
}

impl Builder<'_> {
    fn block(&mut self, block: Block) -> CodegenResult<()> {
        self.place = Place::end(block, None.into());
        let mut next = match self.blocks.origins[block.index()] {
            Origin::Clif(first) => Some(first),
            Origin::Edge(call) => {
                self.place.source = self.graph.exit(self.graph.cfg[block].preds[0]).source;
                return self.jump(call);
            }
        };
        while let Some(source) = next.take() {
            let has_labels = !self.variables.is_empty();
            if has_labels {
                self.label(self.func.dfg.block_params(source));
            }
            for inst in self.func.layout.block_insts(source) {
                self.place.source = inst.into();
                match self.func.dfg.insts[inst] {
                    InstructionData::Jump { destination, .. } => {
                        next = self.blocks.only_target(self.func, destination);
                        match next {
                            Some(_) => self.bind(destination)?,
                            None => self.jump(destination)?,
                        }
                    }
                    // A third of what a plain front end emits.
                    InstructionData::UnaryImm { imm, .. } => {
                        let result = self.func.dfg.first_result(inst);
                        let ty = self.type_of(result)?;
                        self.values[result.index()] = self.constant(ty, imm.bits() as u128);
                    }
                    ref data => self.instruction(inst, data)?,
                }
                if has_labels {
                    self.label(self.func.dfg.inst_results(inst));
                }
            }
        }
        Ok(())
    }

    /// Gives a block its parameters, unless it has them.
    fn params(&mut self, block: Block, source: ir::Block) -> CodegenResult<()> {
        if !self.graph.params(block).is_empty() {
            return Ok(());
        }
        for &param in self.func.dfg.block_params(source) {
            let here = std::mem::replace(&mut self.place, Place::end(block, None.into()));
            let part = |builder: &mut Self, ty| builder.graph.add_open_param(block, ty);
            self.values[param.index()] = self.assemble(self.type_of(param)?, part);
            self.place = here;
        }
        Ok(())
    }

    #[inline]
    fn instruction(&mut self, inst: ir::Inst, data: &InstructionData) -> CodegenResult<()> {
        if self.memory(inst, data)? || self.control(inst, data)? {
            return Ok(());
        }
        let dfg = &self.func.dfg;
        let (operands, results) = (data.arguments(&dfg.value_lists), dfg.inst_results(inst));
        let (mut args, count) = ([NOTHING; 3], operands.len().min(3));
        for (arg, &operand) in args.iter_mut().zip(operands) {
            *arg = self.value(operand);
        }
        let Some(&result) = results.first() else {
            return Err(self.refuse(inst));
        };
        let ty = self.type_of(result)?;
        let has_lanes = ty.is_vector()
            || self.graph.ty(args[0]).is_vector()
            || data.opcode() == Opcode::X86Cvtt2dq;
        let built = match has_lanes.then(|| self.vector(inst, &args[..count])) {
            Some(Ok(Some(value))) => [value, NOTHING],
            Some(Err(error)) => return Err(error),
            _ => self
                .scalar(data, ty, &args[..count])
                .ok_or_else(|| self.refuse(inst))?,
        };
        for (&result, value) in results.iter().zip(built) {
            self.values[result.index()] = value;
        }
        Ok(())
    }

    fn refuse(&self, inst: ir::Inst) -> CodegenError {
        unsupported(format_args!("`{}`", self.func.dfg.display_inst(inst)))
    }

    /// Notes the variables that take these values, which have just been built.
    fn label(&mut self, values: &[ir::Value]) {
        for (&source, variables) in values
            .iter()
            .filter_map(|value| self.variables.get_key_value(value))
        {
            for &variable in variables {
                let value = self.values[source.index()];
                (self.graph).add_label(
                    self.place.block,
                    Label {
                        variable,
                        source,
                        value,
                    },
                );
            }
        }
    }

    #[inline]
    fn value(&self, value: ir::Value) -> Value {
        match self.values[value.index()] {
            NOTHING => self.values[self.func.dfg.resolve_aliases(value).index()],
            built => built,
        }
    }

    #[inline]
    fn type_of(&self, value: ir::Value) -> CodegenResult<Type> {
        convert_type(self.func.dfg.value_type(value))
    }

    /// Adds a node here. An effect is pinned, and what follows comes after it.
    #[inline]
    fn add(&mut self, node: Node) -> Value {
        self.graph.emit(node, self.place)
    }

    #[inline]
    fn op(&mut self, op: Op, ty: Type, operands: &[Value]) -> Value {
        self.add(Node::new(op, ty, operands))
    }

    fn constant(&mut self, ty: Type, bits: u128) -> Value {
        self.graph.add_constant(ty, bits)
    }

    /// An integer at another width, by `extension` if that is wider.
    #[inline]
    fn resize(&mut self, value: Value, ty: Type, extension: Op) -> Value {
        match self.graph.ty(value).bits().cmp(&ty.bits()) {
            std::cmp::Ordering::Less => self.op(extension, ty, &[value]),
            std::cmp::Ordering::Equal => value,
            std::cmp::Ordering::Greater => self.op(Op::Ireduce, ty, &[value]),
        }
    }

    /// A value of type `ty` from its parts, each the size of a register.
    #[inline]
    fn assemble(&mut self, ty: Type, mut part: impl FnMut(&mut Self, Type) -> Value) -> Value {
        if ty != Type::I128 {
            return part(self, ty);
        }
        let halves = [part(self, Type::I64), part(self, Type::I64)];
        self.op(Op::Iconcat, ty, &halves)
    }

    /// Appends the parts of a value, each the size of a register.
    #[inline]
    fn split(&mut self, value: Value, parts: &mut Values) {
        if self.graph.ty(value) == Type::I128 {
            parts.push(self.op(Op::Ireduce, Type::I64, &[value]));
            parts.push(self.op(Op::Ihigh, Type::I64, &[value]));
        } else {
            parts.push(value);
        }
    }
}

#[inline]
fn convert_type(ty: ir::Type) -> CodegenResult<Type> {
    Type::from_clif(ty).ok_or_else(|| unsupported(format_args!("values of type {ty}")))
}
