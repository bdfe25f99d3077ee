//! Parameters, jumps, traps, and the hand-over of intrinsics.

use super::{Selector, intrinsic};
use crate::cfg::Block;
use crate::dag::{NOTHING, Node, Op, Value};
use crate::machine::{Inst, Kind, Operand, Reg, Table};
use crate::types::Type;
use cranelift_codegen::{CodegenResult, ir};
use smallvec::SmallVec;

impl Selector<'_> {
    /// Gives registers to the parameters that are in use, and to all of the function's own.
    pub(super) fn parameters(&mut self) -> CodegenResult<()> {
        let graph = self.graph;
        let mut arguments = SmallVec::<[Reg; 8]>::new();
        for block in graph.cfg.blocks() {
            for &param in graph.params(block) {
                if block == Block::ENTRY {
                    arguments.push(self.define(param, graph.ty(param)));
                } else if graph.is_live(param) {
                    let is_pair = self.pairs.contains(param);
                    let reg =
                        self.define(param, if is_pair { Type::Pair } else { graph.ty(param) });
                    self.out.function.blocks[block].params.push(reg);
                }
            }
        }
        intrinsic::entry(&mut self.out, self.job, &arguments)
    }

    pub(super) fn control(&mut self, value: Value, node: &Node) -> CodegenResult<()> {
        let graph = self.graph;
        let inst = match node.op {
            Op::Intrinsic => return self.intrinsic(value),
            Op::Ambient => {
                let inst = (self.out.source).ok_or_else(|| self.fault(value, "has no source"))?;
                let result = self.define(value, node.ty);
                return intrinsic::lower(&mut self.out, self.job, inst, &[], &[result]);
            }
            Op::Result => {
                let nth = |first: Reg| Reg::from_index(first.index() + node.imm as usize);
                self.selected[value].reg = self.selected[node.args[0]].reg.map(nth);
                return Ok(());
            }
            Op::Jump => {
                let mut jump = Inst::new(Kind::Jump, []);
                for &param in graph.params(graph.cfg[self.out.block].succs[0]) {
                    if graph.is_live(param) {
                        let argument = graph.argument(param, self.out.block);
                        jump.operands
                            .push(Operand::Use(match self.pairs.contains(param) {
                                true => self.pair_reg(argument)?,
                                false => self.reg(argument)?,
                            }));
                    }
                }
                jump
            }
            Op::BrTable => {
                let index = Operand::Use(self.reg(node.args[0])?);
                let temporaries =
                    [(); 2].map(|()| Operand::EarlyDef(self.define(NOTHING, Type::I64)));
                let succs = &graph.cfg[self.out.block].succs;
                let positions = graph.jump_tables[node.imm as usize].iter();
                let targets = positions
                    .map(|&position| succs[position as usize])
                    .collect();
                let kind = Kind::JumpTable(Box::new(Table { targets }));
                Inst::new(kind, [index].into_iter().chain(temporaries))
            }
            _ => Inst {
                trap: node.imm(),
                ..Inst::new(Kind::Trap, [])
            },
        };
        self.push(value, inst);
        Ok(())
    }

    fn intrinsic(&mut self, value: Value) -> CodegenResult<()> {
        let graph = self.graph;
        let inst = (self.out.source).ok_or_else(|| self.fault(value, "has no source"))?;
        if graph.may_have(Op::LockedFlags)
            && let Some(flags) = (graph.users(value)).find(|&it| graph.op(it) == Op::LockedFlags)
        {
            return self.locked_for_flags(value, inst, flags);
        }
        let mut args = SmallVec::<[Reg; 8]>::new();
        for operand in graph.operands(value) {
            args.push(self.reg(operand)?);
        }
        let mut results = SmallVec::<[Reg; 2]>::new();
        // Without a result, an atomic operation can be a single locked instruction.
        let is_rmw = self.job.func.dfg.insts[inst].opcode() == ir::Opcode::AtomicRmw;
        let wanted = !is_rmw || graph.uses(value) > 0;
        let dfg = &self.job.func.dfg;
        let plain = dfg.inst_results(inst).iter().map(|&it| dfg.value_type(it));
        for ty in plain.chain(try_call_types(dfg, inst)).filter(|_| wanted) {
            match Type::from_clif(ty) {
                Some(Type::I128) => results.extend([(); 2].map(|()| self.out.new_reg(Type::I64))),
                Some(ty) => results.push(self.out.new_reg(ty)),
                None => return Err(self.fault(value, "has a result of an unknown type")),
            }
        }
        self.selected[value].reg = results.first().copied();
        intrinsic::lower(&mut self.out, self.job, inst, &args, &results)
    }

    fn locked_for_flags(
        &mut self,
        update: Value,
        inst: ir::Inst,
        flags: Value,
    ) -> CodegenResult<()> {
        let (graph, data) = (self.graph, self.job.func.dfg.insts[inst]);
        let (&[address, operand], ir::InstructionData::AtomicRmw { op, .. }) =
            (graph.inputs(update), data)
        else {
            return Err(self.fault(update, "is no atomic update"));
        };
        let ty = graph.ty(operand);
        let subtracted = graph.signed_constant(operand).map(|k| match op {
            ir::AtomicRmwOp::Add => ty.signed(k.wrapping_neg() as u128) as i64,
            _ => k,
        });
        let operand = match (op, subtracted) {
            (ir::AtomicRmwOp::Add | ir::AtomicRmwOp::Sub, Some(k)) => match i32::try_from(k) {
                Ok(imm) => Operand::Imm(imm),
                Err(_) => Operand::Use(self.constant(ty, k as u64 as u128)),
            },
            (ir::AtomicRmwOp::Sub, None) => Operand::Use(self.reg(operand)?),
            _ => Operand::Imm(graph.node(flags).imm as i32),
        };
        let address = self.reg(address)?;
        let locked = intrinsic::locked_for_flags(self.job, inst, op, ty, address, operand);
        let mut locked = locked.map_err(|reason| intrinsic::refusal(self.job, inst, reason))?;
        locked.flags_out = Some(self.define_flags(flags));
        self.push(update, locked);
        Ok(())
    }
}

/// For a `try_call`, the callee's results and then the exception payloads.
fn try_call_types(dfg: &ir::DataFlowGraph, inst: ir::Inst) -> SmallVec<[ir::Type; 4]> {
    let Some(table) = dfg.insts[inst].exception_table() else {
        return SmallVec::new();
    };
    let signature = &dfg.signatures[dfg.exception_tables[table].signature()];
    let payloads = signature.call_conv.exception_payload_types(ir::types::I64);
    let returns = signature.returns.iter().map(|param| param.value_type);
    returns.chain(payloads.iter().copied()).collect()
}
