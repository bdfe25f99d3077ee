//! Multiplies and divides that give two results, in fixed registers.

use super::Selector;
use crate::cfg::Block;
use crate::dag::{NOTHING, Node, Op, Value};
use crate::machine::Operand::{Def, FixedDef, FixedUse, Use};
use crate::machine::reg::{RAX, RDX};
use crate::machine::{Inst, Kind, Reg, sized};
use crate::types::Type;
use cranelift_codegen::CodegenResult;
use iced_x86::Code::*;
use iced_x86::CpuidFeature;

/// Whether it is signed, the dividend and the divisor.
pub type DivisionKey = (bool, Value, Value);

/// For an i8, both results are in the first register.
#[derive(Clone, Copy)]
pub struct Division {
    block: Block,
    quotient: Reg,
    remainder: Reg,
}

impl Selector<'_> {
    /// Selects one multiply for the node and its partners, unless the ordinary `imul` will do.
    pub(super) fn wide_multiply(&mut self, value: Value, node: &Node) -> CodegenResult<bool> {
        let ty = self.graph.ty(node.args[0]);
        let waiting = |op: Op, ty: Type| match self.partner(node, op, ty) {
            _ if op == node.op => Some(value),
            partner => partner.filter(|&partner| !self.is_ready(partner)),
        };
        let unsigned = (waiting(Op::Umulhi, ty), waiting(Op::UmulFlags, Type::Flags));
        let signed = (waiting(Op::Smulhi, ty), waiting(Op::SmulFlags, Type::Flags));
        let is_signed = match node.op {
            Op::Imul => unsigned == (None, None),
            op => matches!(op, Op::Smulhi | Op::SmulFlags),
        };
        let (high, flags) = if is_signed { signed } else { unsigned };
        if is_signed && high.is_none() && (flags.is_none() || ty != Type::I8) {
            // Flags that were made in another way must not be taken from a `mul` or `mulx`.
            let ordinary = node.op == Op::Imul || self.partner_is_ordinary(node, ty);
            return if ordinary {
                Ok(false)
            } else {
                self.tabled(value, node).map(|()| true)
            };
        }
        let low = waiting(Op::Imul, ty).unwrap_or(NOTHING);

        // Only the explicit operand can be memory.
        let [mut fixed, mut free, _] = node.args;
        if self.graph.op(fixed) == Op::Load || self.graph.op(free) == Op::Const {
            std::mem::swap(&mut fixed, &mut free);
        }
        let (fixed, free) = (self.reg(fixed)?, self.reg(free)?);
        let low_reg = self.define(low, ty);
        let high_reg = self.define(high.unwrap_or(NOTHING), ty);
        let mulx = !is_signed && flags.is_none() && self.job.target.has(CpuidFeature::BMI2);
        let mut inst = if mulx {
            let code = match ty {
                Type::I64 => VEX_Mulx_r64_r64_rm64,
                _ => VEX_Mulx_r32_r32_rm32,
            };
            let operands = [Def(high_reg), Def(low_reg), Use(free), FixedUse(fixed, RDX)];
            Inst::real(code, operands)
        } else {
            let code = match is_signed {
                true => sized(ty, [Imul_rm8, Imul_rm16, Imul_rm32, Imul_rm64]),
                false => sized(ty, [Mul_rm8, Mul_rm16, Mul_rm32, Mul_rm64]),
            };
            let operands = [Use(free), FixedUse(fixed, RAX), FixedDef(low_reg, RAX)];
            let upper = (ty != Type::I8).then_some(FixedDef(high_reg, RDX));
            Inst::real(code, operands.into_iter().chain(upper))
        };
        inst.commutative = true;
        if let Some(flags) = flags {
            self.selected[flags].block = Some(self.out.block);
            inst.flags_out = Some(self.define_flags(flags));
        }
        self.push(low, inst);
        Ok(true)
    }

    /// Whether the product, if this block wants it, comes from the two-operand `imul`.
    fn partner_is_ordinary(&self, node: &Node, ty: Type) -> bool {
        let others = [
            (Op::Umulhi, ty),
            (Op::Smulhi, ty),
            (Op::UmulFlags, Type::Flags),
        ];
        (others.iter()).all(|&(op, ty)| self.partner(node, op, ty).is_none())
    }

    /// A quotient and a remainder share the first divide that dominates both.
    pub(super) fn division(&mut self, value: Value, node: &Node) -> CodegenResult<()> {
        let signed = matches!(node.op, Op::IdivQuotient | Op::IdivRemainder);
        let key = (signed, node.args[0], node.args[1]);
        let division = match self.divisions.get(&key) {
            Some(&done) if self.graph.cfg.dominates(done.block, self.out.block) => done,
            _ => self.divide(node, signed)?,
        };
        self.divisions.insert(key, division);
        if matches!(node.op, Op::DivQuotient | Op::IdivQuotient) {
            self.selected[value].reg = Some(division.quotient);
        } else if node.ty == Type::I8 {
            let quotient = if signed {
                Op::IdivQuotient
            } else {
                Op::DivQuotient
            };
            let free = match self.partner(node, quotient, Type::I8) {
                Some(_) => RDX,
                None => RAX,
            };
            let operands = [
                FixedDef(self.define(value, Type::I8), free),
                FixedUse(division.quotient, RAX),
            ];
            self.push(value, Inst::new(Kind::HighByte, operands));
        } else {
            self.selected[value].reg = Some(division.remainder);
        }
        Ok(())
    }

    fn divide(&mut self, node: &Node, signed: bool) -> CodegenResult<Division> {
        let (ty, [a, b, _]) = (node.ty, node.args);
        let (dividend, divisor) = (self.reg(a)?, self.reg(b)?);
        let quotient = self.out.new_reg(ty.max(Type::I16));
        let remainder = self.out.new_reg(ty);
        let code = match signed {
            true => sized(ty, [Idiv_rm8, Idiv_rm16, Idiv_rm32, Idiv_rm64]),
            false => sized(ty, [Div_rm8, Div_rm16, Div_rm32, Div_rm64]),
        };
        let mut inst = Inst::real(code, [Use(divisor)]);
        if ty == Type::I8 {
            let wide = self.out.new_reg(Type::I32);
            let extend = if signed { Movsx_r32_rm8 } else { Movzx_r32_rm8 };
            let extension = Inst::real(extend, [Def(wide), Use(dividend)]);
            self.out.push(extension);
            let implicit = [FixedUse(wide, RAX), FixedDef(quotient, RAX)];
            inst.operands.extend(implicit);
        } else {
            let known_zeros = self.facts.known_bits(self.graph, a).zeros;
            let upper = if signed && ty.signed(known_zeros) >= 0 {
                let upper = self.out.new_reg(ty);
                let operands = [FixedUse(dividend, RAX), FixedDef(upper, RDX)];
                let extend = sized(ty, [Cbw, Cwd, Cdq, Cqo]);
                self.out.push(Inst::real(extend, operands));
                upper
            } else {
                self.out.constant(ty, 0)
            };
            let inputs = [FixedUse(dividend, RAX), FixedUse(upper, RDX)];
            let outputs = [FixedDef(quotient, RAX), FixedDef(remainder, RDX)];
            inst.operands.extend(inputs);
            inst.operands.extend(outputs);
        }
        inst.trap = node.imm();
        self.out.push(inst);
        Ok(Division {
            block: self.out.block,
            quotient,
            remainder,
        })
    }

    pub(super) fn wide_division(&mut self, value: Value, node: &Node) -> CodegenResult<()> {
        let [high, low, divisor] = node.args;
        let (high, low, divisor) = (self.reg(high)?, self.reg(low)?, self.reg(divisor)?);
        let [quotient, remainder] = [Op::WideQuotient, Op::WideRemainder].map(|op| {
            let partner = self
                .partner(node, op, Type::I64)
                .filter(|&v| !self.is_ready(v));
            let result = if op == node.op { Some(value) } else { partner };
            self.define(result.unwrap_or(NOTHING), Type::I64)
        });
        let inputs = [Use(divisor), FixedUse(low, RAX), FixedUse(high, RDX)];
        let outputs = [FixedDef(quotient, RAX), FixedDef(remainder, RDX)];
        let operands = inputs.into_iter().chain(outputs);
        self.push(value, Inst::real(Div_rm64, operands));
        Ok(())
    }
}
