//! Nodes that are one row of the form table, or else a library call.

use super::{Selector, intrinsic};
use crate::cond::Cond;
use crate::dag::{NOTHING, Node, Op, Value};
use crate::machine::reg::{RCX, XMM0};
use crate::machine::{Class, Form, Inst, Kind, Operand, Reg, Slot};
use crate::types::Type;
use cranelift_codegen::ir::LibCall;
use cranelift_codegen::{CodegenError, CodegenResult};
use iced_x86::{Code, CpuidFeature};
use smallvec::SmallVec;

impl Selector<'_> {
    pub(super) fn tabled(&mut self, value: Value, node: &Node) -> CodegenResult<()> {
        let from = self.graph.ty(node.args[0]);
        let Some(form) = Form::for_op(self.job.target, node.op, node.ty, from) else {
            return self.library_call(value, node);
        };
        let (inputs, flags_in) = match node.operands() {
            [inputs @ .., last] if self.graph.ty(*last) == Type::Flags => (inputs, Some(*last)),
            inputs => (inputs, None),
        };
        let (form, imm, inputs) = match self.immediate_form(form, node, inputs) {
            Some((form, imm)) => (form, imm, &inputs[..inputs.len() - 1]),
            None => (form, node.imm as i32, inputs),
        };
        let wants_imm = matches!(form.slots.last(), Some(Slot::Imm(_)));
        if wants_imm && node.op.info().shift && inputs.len() > 1 {
            return Err(self.fault(value, "needs a constant count"));
        }
        let mut inst = match (&*form.slots, inputs) {
            // Nearly all have two operands.
            (&[_, Slot::Imm(_)], &[only]) if form.reads_first => {
                let input = self.reg(only)?;
                Inst::real(
                    form.code,
                    [self.first(form, value, node, input), Operand::Imm(imm)],
                )
            }
            (&[_, _], &[left, right]) if form.reads_first && !form.counts_in_cl && !wants_imm => {
                let (input, other) = (self.reg(left)?, Operand::Use(self.reg(right)?));
                Inst::real(form.code, [self.first(form, value, node, input), other])
            }
            (&[_, _], &[only]) if !form.reads_first && !wants_imm => {
                let input = Operand::Use(self.reg(only)?);
                Inst::real(form.code, [Operand::Def(self.result(value, node)), input])
            }
            _ => {
                let inputs = self.inputs(form, inputs)?;
                Inst::real(form.code, self.operands(form, value, node, &inputs, imm))
            }
        };
        inst.commutative = node.op.info().commutative && inputs.len() >= 2;
        if let Some(flags) = flags_in {
            inst.flags_in = Some(self.flags_use(flags, Cond::B)?);
        }
        if node.ty == Type::Flags {
            inst.flags_out = Some(self.define_flags(value));
        }
        self.push(value, inst);
        Ok(())
    }

    /// The variant that takes the last input as an immediate, if it is a constant that fits.
    fn immediate_form(
        &self,
        form: &'static Form,
        node: &Node,
        inputs: &[Value],
    ) -> Option<(&'static Form, i32)> {
        let (first, last) = match *inputs {
            [first, .., last] if first != last => (first, last),
            _ => return None,
        };
        let bits = self.graph.constant(last)?;
        if !self.graph.ty(first).in_gpr() {
            let counted = node.op.info().shift && matches!(form.slots.last(), Some(Slot::Imm(_)));
            return counted.then_some((form, bits as i32));
        }
        let rorx = self.job.target.has(CpuidFeature::BMI2) && node.ty.bits() >= 32;
        let signed = self.graph.ty(last).signed(bits);
        let (code, imm) = match (node.op, node.ty) {
            (Op::Ishl, Type::I32) => (Code::Shl_rm32_imm8, signed),
            (Op::Ishl, Type::I64) => (Code::Shl_rm64_imm8, signed),
            (Op::Ushr, Type::I32) => (Code::Shr_rm32_imm8, signed),
            (Op::Ushr, Type::I64) => (Code::Shr_rm64_imm8, signed),
            (Op::Sshr, Type::I32) => (Code::Sar_rm32_imm8, signed),
            (Op::Sshr, Type::I64) => (Code::Sar_rm64_imm8, signed),
            (Op::Rotl | Op::Rotr, ty) if rorx => {
                let code = match ty {
                    Type::I32 => Code::VEX_Rorx_r32_rm32_imm8,
                    _ => Code::VEX_Rorx_r64_rm64_imm8,
                };
                let rightwards = if node.op == Op::Rotl { -signed } else { signed };
                (code, rightwards.rem_euclid(ty.bits().into()))
            }
            _ => (form.with_imm?, signed),
        };
        let form = Form::of(code);
        match form.slots.last()? {
            // This is an i8, or a count of which only the low bits matter.
            Slot::Imm(1) => Some((form, (imm as i8).into())),
            _ => Some((form, imm.try_into().ok()?)),
        }
    }

    /// The registers that the form reads. A scalar float form may merge its result into
    /// one more than the node has: the source itself, or zero, so that it waits for no other.
    fn inputs(&mut self, form: &Form, values: &[Value]) -> CodegenResult<SmallVec<[Reg; 4]>> {
        let mut regs = SmallVec::<[Reg; 4]>::new();
        for &value in values {
            regs.push(self.reg(value)?);
        }
        let registers = form
            .slots
            .iter()
            .filter(|slot| !matches!(slot, Slot::Imm(_)));
        if registers.count() - usize::from(!form.reads_first) > regs.len() {
            let merged = match self.out.function.class(regs[0]) {
                Class::Xmm => regs[0],
                Class::Gpr => self.out.constant(Type::F64, 0),
            };
            regs.insert(0, merged);
        }
        Ok(regs)
    }

    /// The register that the instruction writes, which is a spare one if only its flags count.
    #[inline]
    fn result(&mut self, value: Value, node: &Node) -> Reg {
        match node.ty {
            Type::Flags => self.define(NOTHING, self.graph.ty(node.args[0])),
            ty => self.define(value, ty),
        }
    }

    /// The first operand of a form that reads it.
    #[inline]
    fn first(&mut self, form: &Form, value: Value, node: &Node, input: Reg) -> Operand {
        match form.writes_first {
            true => Operand::Modify {
                input,
                output: self.result(value, node),
            },
            false => Operand::Use(input),
        }
    }

    fn operands(
        &mut self,
        form: &Form,
        value: Value,
        node: &Node,
        inputs: &[Reg],
        imm: i32,
    ) -> SmallVec<[Operand; 4]> {
        let mut operands = SmallVec::new();
        let mut inputs = inputs.iter().copied();
        if form.writes_first {
            let output = self.result(value, node);
            operands.push(match form.reads_first.then(|| inputs.next()).flatten() {
                Some(input) => Operand::Modify { input, output },
                None => Operand::Def(output),
            });
        }
        for (position, slot) in form.slots.iter().enumerate().skip(operands.len()) {
            if let Slot::Imm(_) = slot {
                operands.push(Operand::Imm(imm));
            } else if let Some(reg) = inputs.next() {
                let is_count = form.counts_in_cl && position == form.slots.len() - 1;
                operands.push(match is_count {
                    true => Operand::FixedUse(reg, RCX),
                    false => Operand::Use(reg),
                });
            }
        }
        // An input without a slot is the implicit mask of an SSE4.1 blend.
        inputs.for_each(|reg| operands.push(Operand::FixedUse(reg, XMM0)));
        operands
    }

    fn library_call(&mut self, value: Value, node: &Node) -> CodegenResult<()> {
        let libcall = match (node.op, node.ty) {
            (Op::Ceil, Type::F32) => LibCall::CeilF32,
            (Op::Ceil, Type::F64) => LibCall::CeilF64,
            (Op::Floor, Type::F32) => LibCall::FloorF32,
            (Op::Floor, Type::F64) => LibCall::FloorF64,
            (Op::Trunc, Type::F32) => LibCall::TruncF32,
            (Op::Trunc, Type::F64) => LibCall::TruncF64,
            (Op::Nearest, Type::F32) => LibCall::NearestF32,
            (Op::Nearest, Type::F64) => LibCall::NearestF64,
            (Op::Fma, Type::F32) => LibCall::FmaF32,
            (Op::Fma, Type::F64) => LibCall::FmaF64,
            _ => return Err(self.unsupported(value)),
        };
        let mut args = SmallVec::<[Reg; 3]>::new();
        for &operand in node.operands() {
            let mut reg = self.reg(operand)?;
            // The signature follows from the registers' types, and this one may hold a vector.
            if self.out.function.reg_type(reg) != node.ty {
                let whole = std::mem::replace(&mut reg, self.out.new_reg(node.ty));
                let copy = [Operand::Def(reg), Operand::Use(whole)];
                self.out.push(Inst::new(Kind::Copy, copy));
            }
            args.push(reg);
        }
        let result = self.define(value, node.ty);
        intrinsic::libcall(&mut self.out, self.job, libcall, &args, result)
    }

    fn unsupported(&self, value: Value) -> CodegenError {
        let label = self.graph.label(value);
        CodegenError::Unsupported(match self.graph.place(value).source.expand() {
            Some(inst) => {
                let clif = self.job.func.dfg.display_inst(inst);
                format!("x86-64 has no {label}, which `{clif}` needs")
            }
            None => format!("x86-64 has no {label}"),
        })
    }
}
