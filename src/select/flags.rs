//! The instructions that make flags, and those that read them.

use super::Selector;
use crate::cond::Cond;
use crate::dag::{NOTHING, Node, Op, Trap, Value};
use crate::machine::{FlagsId, FlagsUse, Inst, Kind, Operand};
use crate::types::Type;
use cranelift_codegen::CodegenResult;
use iced_x86::Code;

impl Selector<'_> {
    /// Where the block also wants the result of the same instruction, one serves both.
    pub(super) fn flags_producer(&mut self, value: Value, node: &Node) -> CodegenResult<()> {
        let result_op = match node.op {
            Op::Cmp => Op::Isub,
            Op::AddFlags => Op::Iadd,
            Op::NegFlags => Op::Ineg,
            Op::AdcFlags => Op::Adc,
            Op::SbbFlags => Op::Sbb,
            Op::SmulFlags => Op::Imul,
            _ => return self.tabled(value, node),
        };
        let Some(result) = self.partner(node, result_op, self.graph.ty(node.args[0])) else {
            return self.tabled(value, node);
        };
        if !self.is_ready(result) {
            self.select(result)?;
        }
        self.share_flags(value, result);
        Ok(())
    }

    /// Takes the flags from the instruction that was selected for `result`.
    pub(super) fn share_flags(&mut self, flags: Value, result: Value) {
        let position = self.selected[result].inst as usize;
        let new = self.define_flags(flags);
        let inst = &mut self.out.function.blocks[self.out.block].insts[position];
        self.selected[flags].flags = Some(*inst.flags_out.get_or_insert(new));
    }

    pub(super) fn define_flags(&mut self, value: Value) -> FlagsId {
        let flags = self.out.function.new_flags();
        self.selected[value].flags = Some(flags);
        flags
    }

    pub(super) fn flags_use(&self, value: Value, cond: Cond) -> CodegenResult<FlagsUse> {
        let flags = self.selected[value].flags;
        let flags = flags.ok_or_else(|| self.fault(value, "gives no flags"))?;
        Ok(FlagsUse { flags, cond })
    }

    pub(super) fn flags_user(&mut self, value: Value, node: &Node) -> CodegenResult<()> {
        let [flags, mut if_true, mut if_false] = node.args;
        let (mut cond, trap) = node.imm_pair::<Cond, Trap>();
        let mut inst = match node.op {
            Op::Jcc => Inst::new(Kind::Branch, []),
            Op::TrapIf => Inst::new(Kind::TrapIf, []),
            Op::Setcc => return self.set_if(value, flags, cond),
            _ => {
                let ty = match node.ty {
                    Type::I8 | Type::I16 => Type::I32,
                    ty => ty,
                };
                // Two `cmov`s can test either of two flags, but not both.
                if cond == Cond::FloatEq {
                    (cond, if_true, if_false) = (Cond::FloatNe, if_false, if_true);
                }
                let (input, taken) = (self.reg(if_false)?, self.reg(if_true)?);
                let output = self.define(value, node.ty);
                let operands = [Operand::Modify { input, output }, Operand::Use(taken)];
                Inst::new(Kind::MoveIf(ty), operands)
            }
        };
        inst.flags_in = Some(self.flags_use(flags, cond)?);
        inst.trap = trap;
        self.push(value, inst);
        Ok(())
    }

    fn set_if(&mut self, value: Value, flags: Value, cond: Cond) -> CodegenResult<()> {
        let mut set = |value: Value, cond: Cond| -> CodegenResult<_> {
            let reg = self.define(value, Type::I8);
            let mut inst = Inst::new(Kind::SetIf, [Operand::Def(reg)]);
            inst.flags_in = Some(self.flags_use(flags, cond)?);
            self.out.push(inst);
            Ok(reg)
        };
        let (first, second, join) = match cond {
            Cond::FloatEq => (Cond::E, Cond::Np, Code::And_r8_rm8),
            Cond::FloatNe => (Cond::Ne, Cond::P, Code::Or_r8_rm8),
            _ => return set(value, cond).map(drop),
        };
        let (input, other) = (set(NOTHING, first)?, set(NOTHING, second)?);
        let output = self.define(value, Type::I8);
        let operands = [Operand::Modify { input, output }, Operand::Use(other)];
        self.push(value, Inst::real(join, operands));
        Ok(())
    }
}
