//! Turns a form and its operands into one iced-x86 instruction.

use super::Emitter;
use super::assembler::Label;
use crate::machine::reg::{R13, RBP, RSP};
use crate::machine::{Address, Base, Class, Form, Operand, Reg, Slot};
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::ExternalName;
use iced_x86::Code::{self, *};
use iced_x86::{CpuidFeature, Instruction, OpKind, Register};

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
        self.op_with(code, args, |_| {});
    }

    /// Emits the legacy form, or the VEX form of the same operands if the CPU has AVX.
    pub(super) fn sse(&mut self, legacy: Code, vex: Code, args: &[Arg]) {
        self.op(if self.has_avx() { vex } else { legacy }, args);
    }

    pub(super) fn has_avx(&self) -> bool {
        self.job.target.has(CpuidFeature::AVX)
    }

    /// As [`Emitter::op`], after `adjust` has added prefixes.
    pub(super) fn op_with(&mut self, code: Code, args: &[Arg], adjust: impl Fn(&mut Instruction)) {
        let form = shortest(Form::of(code), args);
        if !self.job.target.supports(form.code) {
            return self.fail(format_args!("the CPU has no {code:?}"));
        }
        if args.len() < form.slots.len() {
            return self.fail(format_args!("{code:?} lacks operands"));
        }
        let mut instruction = Instruction::default();
        instruction.set_code(form.code);
        let mut relative = None;
        for ((index, &slot), &arg) in (0..).zip(form.slots).zip(args) {
            match arg {
                Arg::Reg(reg) => instruction.set_op_register(index, register(reg, slot)),
                Arg::Imm(value) => {
                    instruction.set_op_kind(index, form.immediate);
                    instruction.set_immediate_i64(index, value);
                }
                Arg::Mem(address)
                    if !matches!(
                        address.base,
                        Base::Constant(_) | Base::Table(_) | Base::Symbol(_)
                    ) =>
                {
                    set_address(&mut instruction, index, self.layout.frame.resolve(address));
                }
                _ => {
                    instruction.set_op_kind(index, OpKind::Memory);
                    instruction.set_memory_base(Register::RIP);
                    instruction.set_memory_displ_size(8);
                    relative = Some(arg);
                }
            }
        }
        adjust(&mut instruction);
        let length = self.encode(&instruction);
        if let (Some(arg), 1..) = (relative, length) {
            let tail = length - self.asm.fields().displacement_offset() as u32;
            self.refer(arg, tail, form.memory_bytes);
        }
    }

    /// Returns the instruction's length, or 0 after a failure.
    pub(super) fn encode(&mut self, instruction: &Instruction) -> u32 {
        self.asm.encode(instruction).unwrap_or_else(|error| {
            self.fail(format_args!(
                "cannot encode {:?}: {error}",
                instruction.code()
            ));
            0
        })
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
        self.asm.distance(field, field, field, 0);
        self.code.relocations.push(super::code::Relocation {
            offset: field.0,
            kind,
            target: name.clone(),
            addend,
        });
    }
}

/// The form with a shorter immediate, or with none, or with the accumulator implied.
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

/// A register of the wrong class, or a virtual one, becomes one that the encoder refuses.
fn register(reg: Reg, slot: Slot) -> Register {
    let (Slot::Reg(class, bytes) | Slot::RegOrMem(class, bytes)) = slot else {
        return Register::None;
    };
    let number = u32::from(reg.encoding());
    match (class, bytes) {
        _ if !reg.is_real() || reg.real_class() != class => Register::None,
        (Class::Xmm, 32) => Register::YMM0 + number,
        (Class::Xmm, _) => Register::XMM0 + number,
        // `ah` to `bh` come between `bl` and `spl`.
        (_, 1) if number >= 4 => Register::SPL + (number - 4),
        (_, 1) => Register::AL + number,
        (_, 2) => Register::AX + number,
        (_, 4) => Register::EAX + number,
        _ => Register::RAX + number,
    }
}

fn set_address(instruction: &mut Instruction, operand: u32, address: Address) {
    let Address {
        disp, index, shift, ..
    } = address;
    let (base, index, shift) = match (address.base, index) {
        // Without a base there is always a four-byte displacement.
        (Base::None, Some(_)) if shift == 0 => (index, None, 0),
        (Base::None, Some(_)) if shift == 1 => (index, index, 0),
        // `rsp` cannot be an index, and `rbp` and `r13` as bases need a displacement.
        (Base::Reg(base), Some(other))
            if shift == 0 && (other == RSP || disp == 0 && [RBP, R13].contains(&base)) =>
        {
            (index, Some(base), 0)
        }
        (Base::Reg(base), _) => (Some(base), index, shift),
        _ => (None, index, shift),
    };
    let wide = |reg: Reg| Register::RAX + u32::from(reg.encoding());
    instruction.set_op_kind(operand, OpKind::Memory);
    instruction.set_memory_base(base.map_or(Register::None, wide));
    instruction.set_memory_index(index.map_or(Register::None, wide));
    instruction.set_memory_index_scale(if index.is_some() { 1 << shift } else { 1 });
    instruction.set_memory_displacement64(i64::from(disp) as u64);
    // The encoder widens a one-byte displacement that does not fit.
    instruction.set_memory_displ_size(if base.is_none() {
        8
    } else {
        u32::from(disp != 0)
    });
}
