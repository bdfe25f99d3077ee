//! Emits one instruction in its shortest form, and records what it refers to.

use super::assembler::Label;
use super::{Emitter, x86};
use crate::machine::{Address, Base, Form, Operand, Reg, Slot};
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::ExternalName;
use iced_x86::Code::{self, *};
use iced_x86::CpuidFeature;

/// An explicit operand.
#[derive(Clone, Copy)]
pub enum Arg {
    Reg(Reg),
    Mem(Address),
    Imm(i64),
    /// Memory relative to `rip`, at a label.
    At(Label),
    /// Memory relative to `rip`, for the caller to relocate.
    Rip,
}

impl Arg {
    /// The explicit operand that an allocated operand stands for.
    #[inline]
    pub fn of(operand: Operand) -> Option<Arg> {
        match operand {
            Operand::Mem(address) => Some(Arg::Mem(address)),
            Operand::Imm(value) => Some(Arg::Imm(value.into())),
            Operand::FixedUse(_, real) | Operand::FixedDef(_, real) => Some(Arg::Reg(real)),
            Operand::Use(reg)
            | Operand::LateUse(reg)
            | Operand::Def(reg)
            | Operand::EarlyDef(reg)
            | Operand::Modify { output: reg, .. } => Some(Arg::Reg(reg)),
            Operand::Clobbers(_) => None,
        }
    }

    pub const fn at(base: Reg, disp: i32) -> Arg {
        Arg::Mem(Address::new(Base::Reg(base), disp))
    }
}

impl Emitter<'_> {
    /// Emits an instruction in its shortest encoding.
    pub(super) fn op(&mut self, code: Code, args: &[Arg]) {
        let form = shortest(Form::of(code), args);
        if !self.job.target.supports(form.code) {
            return self.fail(format_args!("the CPU has no {code:?}"));
        }
        let mut relative = None;
        let written = x86::write(self.asm.buffer(), form, args, |arg| match *arg {
            Arg::Mem(address)
                if !matches!(
                    address.base,
                    Base::Constant(_) | Base::Table(_) | Base::Symbol(_)
                ) =>
            {
                Some(self.layout.frame.resolve(address))
            }
            _ => {
                relative = Some(*arg);
                None
            }
        });
        if written.is_none() {
            self.fail(format_args!("cannot encode {code:?} with these operands"));
        } else if let (Some(arg), Some(encoding)) = (relative, &form.encoding) {
            let tail = 4 + u32::from(encoding.immediate_bytes);
            self.refer(arg, tail, form.memory_bytes);
        }
    }

    /// Emits the legacy form, or the VEX form of the same operands if the CPU has AVX.
    pub(super) fn sse(&mut self, legacy: Code, vex: Code, args: &[Arg]) {
        self.op(if self.has_avx() { vex } else { legacy }, args);
    }

    pub(super) fn has_avx(&self) -> bool {
        self.job.target.has(CpuidFeature::AVX)
    }

    /// Fills in a displacement from `rip` that begins `tail` bytes before the instruction ends.
    fn refer(&mut self, arg: Arg, tail: u32, accessed_bytes: u32) {
        let (target, disp) = match arg {
            Arg::At(label) => (label, 0),
            Arg::Mem(Address {
                base: Base::Constant(id),
                disp,
                ..
            }) => (
                self.pool.label(&mut self.asm, id, disp, accessed_bytes),
                disp,
            ),
            Arg::Mem(Address {
                base: Base::Table(index),
                disp,
                ..
            }) => (self.pool.data(&mut self.asm, index), disp),
            Arg::Mem(Address {
                base: Base::Symbol(id),
                disp,
                ..
            }) => {
                let symbol = &self.layout.function.symbols[id];
                let addend = symbol.offset + i64::from(disp) - i64::from(tail);
                let kind = self.job.target.release.near_address;
                return self.relocate(tail, kind, &symbol.name, addend);
            }
            _ => return,
        };
        let field = self.asm.back(tail);
        self.asm.distance(field, target, field, disp - tail as i32);
    }

    /// Records a relocation of the field that begins `tail` bytes back, and clears the field.
    pub(super) fn relocate(&mut self, tail: u32, kind: Reloc, name: &ExternalName, addend: i64) {
        if self.error.is_some() {
            return;
        }
        let field = self.asm.back(tail);
        // Mach-O and COFF add whatever the field holds.
        self.asm.clear(tail);
        self.code.relocations.push(super::code::Relocation {
            offset: field.0,
            kind,
            target: name.clone(),
            addend,
        });
    }
}

/// The form with a shorter immediate, or with none, or with the accumulator implied.
#[inline]
fn shortest(form: &'static Form, args: &[Arg]) -> &'static Form {
    let last = form.slots.len().wrapping_sub(1);
    let (Some(&Slot::Imm(bytes)), Some(&Arg::Imm(value))) = (form.slots.last(), args.get(last))
    else {
        return form;
    };
    if let (Some(code), 2.., Ok(_)) = (form.with_imm8, bytes, i8::try_from(value)) {
        return Form::of(code);
    }
    let accumulator = matches!(args[0], Arg::Reg(reg) if reg.index() == 0);
    Form::of(match form.code {
        Shl_rm32_imm8 if value == 1 => Shl_rm32_1,
        Shl_rm64_imm8 if value == 1 => Shl_rm64_1,
        Shr_rm32_imm8 if value == 1 => Shr_rm32_1,
        Shr_rm64_imm8 if value == 1 => Shr_rm64_1,
        Sar_rm32_imm8 if value == 1 => Sar_rm32_1,
        Sar_rm64_imm8 if value == 1 => Sar_rm64_1,
        _ if !accumulator => return form,
        Add_rm32_imm32 => Add_EAX_imm32,
        Add_rm64_imm32 => Add_RAX_imm32,
        And_rm32_imm32 => And_EAX_imm32,
        And_rm64_imm32 => And_RAX_imm32,
        Or_rm32_imm32 => Or_EAX_imm32,
        Xor_rm32_imm32 => Xor_EAX_imm32,
        Cmp_rm8_imm8 => Cmp_AL_imm8,
        Cmp_rm32_imm32 => Cmp_EAX_imm32,
        Cmp_rm64_imm32 => Cmp_RAX_imm32,
        Test_rm8_imm8 => Test_AL_imm8,
        Test_rm32_imm32 => Test_EAX_imm32,
        _ => return form,
    })
}
