//! Builds the graph from CLIF.
//!
//! An i128 stays whole in arithmetic, but is split wherever it meets a register or
//! memory: in parameters, calls, loads and stores.

mod blocks;
mod control;
mod memory;
mod scalar;
mod vector;

use super::{Graph, NOTHING, Node, Op, Place, Value};
use crate::cfg::Block;
use crate::job::Job;
use crate::types::Type;
use blocks::{Blocks, Origin};
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{self, ValueLabelAssignments};
use cranelift_codegen::{CodegenError, CodegenResult};
use smallvec::SmallVec;

/// Positions are 32 bits wide, and an instruction takes a few steps of them.
const MAX_INSTRUCTIONS: usize = 1 << 24;

type Values = SmallVec<[Value; 8]>;

pub fn build(job: Job, domtree: &DominatorTree) -> CodegenResult<Graph> {
    let func = job.func;
    if func.dfg.num_insts() > MAX_INSTRUCTIONS {
        return Err(CodegenError::CodeTooLarge);
    }
    if func.layout.entry_block().is_none() {
        return Err(unsupported("a function without a body"));
    }
    let (cfg, blocks) = blocks::plan(func, domtree);
    let mut builder = Builder {
        func,
        graph: Graph::new(cfg, func.dfg.num_insts()),
        blocks,
        values: SecondaryMap::with_default(NOTHING),
        place: Place::start(),
        last_try_call: None,
    };
    builder.values.resize(func.dfg.num_values());
    for block in builder.graph.cfg.blocks() {
        builder.block(block)?;
    }
    builder.value_labels();
    builder.graph.prune_params();
    Ok(builder.graph)
}

fn unsupported(what: impl std::fmt::Display) -> CodegenError {
    CodegenError::Unsupported(what.to_string())
}

struct Builder<'a> {
    func: &'a ir::Function,
    graph: Graph,
    blocks: Blocks,
    values: SecondaryMap<ir::Value, Value>,
    place: Place,
    /// The `try_call` whose edges are being built.
    last_try_call: Option<control::TryCall>,
}

impl Builder<'_> {
    fn block(&mut self, block: Block) -> CodegenResult<()> {
        self.place.block = block;
        self.place.position += Place::STEP;
        match self.blocks.origins[block] {
            Origin::Edge(call) => self.jump(call),
            Origin::Clif(source) => {
                self.place.source = None.into();
                self.params(source)?;
                for inst in self.func.layout.block_insts(source) {
                    self.place.source = inst.into();
                    self.place.position += Place::STEP;
                    self.instruction(inst)?;
                }
                Ok(())
            }
        }
    }

    fn params(&mut self, source: ir::Block) -> CodegenResult<()> {
        let block = self.place.block;
        if self.blocks.only_entry[block].is_some() {
            return Ok(());
        }
        for &param in self.func.dfg.block_params(source) {
            let ty = self.type_of(param)?;
            self.values[param] = self.assemble(ty, |builder, ty| {
                let index = builder.graph.params[block].len() as u64;
                let value = builder.add(Node::new(Op::Param, ty, &[]).with(index));
                builder.graph.params[block].push(value);
                value
            });
        }
        Ok(())
    }

    fn instruction(&mut self, inst: ir::Inst) -> CodegenResult<()> {
        let dfg = &self.func.dfg;
        if self.control(inst)? || self.memory(inst)? {
            return Ok(());
        }
        let (operands, results) = (dfg.inst_args(inst), dfg.inst_results(inst));
        let args = [0, 1, 2].map(|index| operands.get(index).map_or(NOTHING, |&v| self.value(v)));
        let args = &args[..operands.len().min(3)];
        let built = match self.vector(inst, args)? {
            Some(value) => [value, NOTHING],
            None => self.scalar(inst, args)?,
        };
        for (&result, value) in results.iter().zip(built) {
            self.values[result] = value;
        }
        Ok(())
    }

    fn value_labels(&mut self) {
        let Some(labels) = &self.func.dfg.values_labels else {
            return;
        };
        for (&value, mut assignments) in labels {
            // A chain of aliases cannot be longer than the table without being a cycle.
            for _ in 0..labels.len() {
                match assignments {
                    ValueLabelAssignments::Starts(starts) => {
                        let built = self.value(value);
                        let pairs = starts.iter().map(|start| (start.label, value, built));
                        self.graph.value_labels.extend(pairs);
                        break;
                    }
                    ValueLabelAssignments::Alias { value, .. } => match labels.get(value) {
                        Some(aliased) => assignments = aliased,
                        None => break,
                    },
                }
            }
        }
    }

    fn value(&self, value: ir::Value) -> Value {
        self.values[self.func.dfg.resolve_aliases(value)]
    }

    fn type_of(&self, value: ir::Value) -> CodegenResult<Type> {
        convert_type(self.func.dfg.value_type(value))
    }

    /// Adds a node here. An effect is pinned, and what follows comes after it.
    fn add(&mut self, node: Node) -> Value {
        let value = self.graph.add(node, self.place);
        if node.has_effect() {
            self.graph.pin(value);
            self.place.position += Place::STEP;
        }
        value
    }

    fn op(&mut self, op: Op, ty: Type, operands: &[Value]) -> Value {
        self.add(Node::new(op, ty, operands))
    }

    fn constant(&mut self, ty: Type, bits: u128) -> Value {
        self.graph.add_constant(ty, bits)
    }

    /// An integer at another width, by `extension` if that is wider.
    fn resize(&mut self, value: Value, ty: Type, extension: Op) -> Value {
        match self.graph.ty(value).bits().cmp(&ty.bits()) {
            std::cmp::Ordering::Less => self.op(extension, ty, &[value]),
            std::cmp::Ordering::Equal => value,
            std::cmp::Ordering::Greater => self.op(Op::Ireduce, ty, &[value]),
        }
    }

    /// A value of type `ty` from its parts, each the size of a register.
    fn assemble(&mut self, ty: Type, mut part: impl FnMut(&mut Self, Type) -> Value) -> Value {
        if ty != Type::I128 {
            return part(self, ty);
        }
        let halves = [part(self, Type::I64), part(self, Type::I64)];
        self.op(Op::Iconcat, ty, &halves)
    }

    /// Appends the parts of a value, each the size of a register.
    fn split(&mut self, value: Value, parts: &mut Values) {
        if self.graph.ty(value) == Type::I128 {
            parts.push(self.op(Op::Ireduce, Type::I64, &[value]));
            parts.push(self.op(Op::Ihigh, Type::I64, &[value]));
        } else {
            parts.push(value);
        }
    }
}

fn convert_type(ty: ir::Type) -> CodegenResult<Type> {
    Type::from_clif(ty).ok_or_else(|| unsupported(format_args!("values of type {ty}")))
}
