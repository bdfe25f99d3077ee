//! Branches, traps, calls, and the other instructions that no rule rewrites.

use super::{Builder, Values, convert_type};
use crate::dag::{Node, Op, Value};
use crate::types::Type;
use cranelift_codegen::CodegenResult;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    self, AbiParam, ArgumentExtension, BlockArg, BlockCall, ExceptionTableItem, InstructionData,
    Opcode,
};

/// What the edges out of a `try_call` need in order to name its results.
#[derive(Clone, Copy)]
pub struct TryCall {
    call: Value,
    signature: ir::SigRef,
}

impl Builder<'_> {
    /// Builds the instruction if it is of this kind.
    #[inline]
    pub(super) fn control(
        &mut self,
        inst: ir::Inst,
        data: &InstructionData,
    ) -> CodegenResult<bool> {
        use Opcode::*;
        match *data {
            InstructionData::Binary { .. } => return Ok(false),
            InstructionData::Brif { arg, .. } => {
                let condition = self.condition(self.value(arg));
                self.op(Op::Brif, Type::Void, &[condition]);
                self.bind_direct_successors(inst)?;
            }
            InstructionData::BranchTable { arg, .. } => {
                self.branch_table(inst, self.value(arg));
                self.bind_direct_successors(inst)?;
            }
            InstructionData::Trap { code, .. } => {
                self.add(Node::new(Op::Trap, Type::Void, &[]).with(Some(code)));
            }
            InstructionData::CondTrap { opcode, arg, code } => {
                let op = if opcode == Trapz {
                    Op::Trapz
                } else {
                    Op::Trapnz
                };
                let condition = self.condition(self.value(arg));
                self.add(Node::new(op, Type::Void, &[condition]).with(Some(code)));
            }
            _ => match data.opcode() {
                Nop => {}
                Return | Call | CallIndirect | ReturnCall | ReturnCallIndirect | TryCall
                | TryCallIndirect | AtomicRmw | AtomicCas | AtomicLoad | AtomicStore | Fence
                | Debugtrap | SequencePoint | StackSwitch | GetPinnedReg | SetPinnedReg => {
                    self.intrinsic(inst)?
                }
                TlsValue
                | GetFramePointer
                | GetStackPointer
                | GetReturnAddress
                | GetExceptionHandlerAddress => self.ambient(inst)?,
                _ => return Ok(false),
            },
        }
        Ok(true)
    }

    /// Spells a test against zero as a compare, so that rules about compares apply to it.
    pub(super) fn condition(&mut self, mut value: Value) -> Value {
        if self.graph.op(value) == Op::Uextend {
            value = self.graph.node(value).args[0];
        }
        if matches!(self.graph.op(value), Op::Icmp | Op::Fcmp) {
            return value;
        }
        let zero = self.constant(self.graph.ty(value), 0);
        self.add(Node::new(Op::Icmp, Type::I8, &[value, zero]).with(IntCC::NotEqual))
    }

    pub(super) fn jump(&mut self, call: BlockCall) -> CodegenResult<()> {
        let (info, source) = (
            &self.graph.cfg[self.place.block],
            call.block(&self.func.dfg.value_lists),
        );
        let (target, edge) = (info.succs[0], info.edge as usize);
        if self.blocks.only_target(self.func, call).is_some() {
            self.bind(call)?;
        } else if call.len(&self.func.dfg.value_lists) > 0 {
            self.params(target, source)?;
            let mut parts = Values::new();
            for argument in self.block_arguments(call)? {
                self.split(argument, &mut parts);
            }
            for (index, part) in parts.into_iter().enumerate() {
                (self.graph).set_input(self.graph.params(target)[index], edge, part);
            }
        }
        self.op(Op::Jump, Type::Void, &[]);
        Ok(())
    }

    fn bind_direct_successors(&mut self, inst: ir::Inst) -> CodegenResult<()> {
        let dfg = &self.func.dfg;
        for &call in dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables) {
            if self.blocks.only_target(self.func, call).is_some() {
                self.bind(call)?;
            }
        }
        Ok(())
    }

    /// Lets the parameters of a block with a single entry stand for their arguments.
    pub(super) fn bind(&mut self, call: BlockCall) -> CodegenResult<()> {
        let dfg = &self.func.dfg;
        if call.len(&dfg.value_lists) == 0 {
            return Ok(());
        }
        let params = dfg.block_params(call.block(&dfg.value_lists));
        for (&param, argument) in params.iter().zip(self.block_arguments(call)?) {
            self.values[param.index()] = argument;
        }
        Ok(())
    }

    fn block_arguments(&mut self, call: BlockCall) -> CodegenResult<Values> {
        let dfg = &self.func.dfg;
        let params = dfg.block_params(call.block(&dfg.value_lists));
        let mut arguments = Values::new();
        for (argument, &param) in call.args(&dfg.value_lists).zip(params) {
            let ty = self.type_of(param)?;
            arguments.push(match argument {
                BlockArg::Value(value) => self.value(value),
                BlockArg::TryCallRet(index) => self.try_call_result(ty, index as usize, 0)?,
                BlockArg::TryCallExn(index) => self.try_call_result(ty, usize::MAX, index)?,
            });
        }
        Ok(arguments)
    }

    /// The value after the callee's first `results` results and `payloads` payloads.
    fn try_call_result(&mut self, ty: Type, results: usize, payloads: u32) -> CodegenResult<Value> {
        let caller = self.graph.cfg[self.place.block].preds.first();
        let try_call = (caller.and_then(|block| self.try_calls.get(block).copied()))
            .ok_or_else(|| super::unsupported("a call's result on an edge without a call"))?;
        let returns = &self.func.dfg.signatures[try_call.signature].returns;
        let parts = |param: &AbiParam| 1 + u64::from(param.value_type == ir::types::I128);
        let mut index = returns.iter().take(results).map(parts).sum::<u64>() + u64::from(payloads);
        Ok(self.results(try_call.call, ty, &mut index))
    }

    fn branch_table(&mut self, inst: ir::Inst, index: Value) {
        let table = self.graph.jump_tables.len() as u64;
        (self.graph.jump_tables).push(self.blocks.tables.remove(&inst).unwrap_or_default());
        self.add(Node::new(Op::BrTable, Type::Void, &[index]).with(table));
    }

    fn ambient(&mut self, inst: ir::Inst) -> CodegenResult<()> {
        let (data, result) = (self.func.dfg.insts[inst], self.func.dfg.first_result(inst));
        let subject = match data {
            InstructionData::UnaryGlobalValue { global_value, .. } => global_value.as_u32(),
            InstructionData::ExceptionHandlerAddress { .. } => inst.as_u32(),
            _ => 0,
        };
        let key = (data.opcode() as u64) << 32 | u64::from(subject);
        let ty = self.type_of(result)?;
        self.values[result.index()] = self.add(Node::new(Op::Ambient, ty, &[]).with(key));
        Ok(())
    }

    fn intrinsic(&mut self, inst: ir::Inst) -> CodegenResult<()> {
        let dfg = &self.func.dfg;
        let signature = dfg.call_signature(inst);
        let abi_params: &[AbiParam] = match signature {
            Some(signature) => &dfg.signatures[signature].params,
            None if dfg.insts[inst].opcode() == Opcode::Return => &self.func.signature.returns,
            None => &[],
        };
        let arguments = dfg.inst_args(inst);
        let first_passed = arguments.len().saturating_sub(abi_params.len());
        let mut parts = Values::new();
        for (index, &argument) in arguments.iter().enumerate() {
            let mut value = self.value(argument);
            if index >= first_passed && self.graph.ty(value).in_gpr() {
                value = match abi_params[index - first_passed].extension {
                    ArgumentExtension::None => value,
                    ArgumentExtension::Uext => self.resize(value, Type::I64, Op::Uextend),
                    ArgumentExtension::Sext => self.resize(value, Type::I64, Op::Sextend),
                };
            }
            self.split(value, &mut parts);
        }
        let exceptions = dfg.insts[inst].exception_table();
        for item in exceptions
            .iter()
            .flat_map(|&t| dfg.exception_tables[t].items())
        {
            if let ExceptionTableItem::Context(context) = item {
                parts.push(self.value(context));
            }
        }
        for param in signature.iter().flat_map(|&s| &dfg.signatures[s].returns) {
            convert_type(param.value_type)?;
        }

        self.graph.has_atomic_updates |= dfg.insts[inst].opcode() == Opcode::AtomicRmw;
        let call = self.graph.add_intrinsic(&parts, self.place);
        if let Some(signature) = signature.filter(|_| exceptions.is_some()) {
            (self.try_calls).insert(self.place.block, TryCall { call, signature });
        }
        let mut index = 0;
        for &result in dfg.inst_results(inst) {
            self.values[result.index()] = self.results(call, self.type_of(result)?, &mut index);
        }
        Ok(())
    }

    /// A value from the intrinsic's results, starting at `index`.
    pub(super) fn results(&mut self, intrinsic: Value, ty: Type, index: &mut u64) -> Value {
        self.assemble(ty, |builder, ty| {
            *index += 1;
            builder.add(Node::new(Op::Result, ty, &[intrinsic]).with(*index - 1))
        })
    }
}
