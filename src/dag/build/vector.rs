//! Instructions that only vectors have, and the widening of short vectors.

use super::Builder;
use crate::dag::{Node, Op, Value};
use cranelift_codegen::CodegenResult;
use cranelift_codegen::ir::{self, InstructionData, Opcode};

impl Builder<'_> {
    /// The result, unless the operation of the same name already means the right thing.
    pub(super) fn vector(
        &mut self,
        inst: ir::Inst,
        args: &[Value],
    ) -> CodegenResult<Option<Value>> {
        let dfg = &self.func.dfg;
        let ([result], [first, ..]) = (dfg.inst_results(inst), dfg.inst_args(inst)) else {
            return Ok(None);
        };
        let (ty, input) = (self.type_of(*result)?, self.type_of(*first)?);
        let node = match dfg.insts[inst] {
            InstructionData::BinaryImm8 {
                opcode: Opcode::Extractlane,
                imm,
                ..
            } => Node::new(Op::Extractlane, ty, args).with(u64::from(imm)),
            InstructionData::TernaryImm8 { imm, .. } => {
                Node::new(Op::Insertlane, ty, args).with(u64::from(imm))
            }
            data => match data.opcode() {
                Opcode::VallTrue => Node::new(Op::VallTrue, ty, args).with(input),
                Opcode::VhighBits => Node::new(Op::VhighBits, ty, args).with(input),
                Opcode::X86Cvtt2dq => Node::new(Op::Cvtt, ty, args),
                Opcode::Bitcast if ty.is_vector() && input.is_vector() => return Ok(Some(args[0])),
                _ => return Ok(None),
            },
        };
        Ok(Some(self.add(node)))
    }
}
