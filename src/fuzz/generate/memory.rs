//! Random loads and stores, in bounds unless they are meant to trap.

use super::Generator;
use super::writer::Writer;
use crate::fuzz::operations::INTEGERS;
use crate::fuzz::values::{one_in, pick};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{
    Endianness, InstBuilder, InstructionData, MemFlagsData, Opcode, StackSlotData, StackSlotKind,
    TrapCode, Value,
};

/// An address that no process maps.
const UNMAPPED: i64 = 0x8000;
const SLOT_BYTES: u32 = 48;

/// An address, and the flags and offset of an access to it.
pub struct Location {
    address: Value,
    flags: MemFlagsData,
    offset: i32,
    big_endian: bool,
}

impl Location {
    /// The interpreter reverses the lanes of a big-endian vector too, so it is no oracle there.
    fn flags_for(&self, ty: Type) -> MemFlagsData {
        match self.big_endian && !ty.is_vector() {
            true => self.flags.with_endianness(Endianness::Big),
            false => self.flags,
        }
    }
}

impl Generator<'_> {
    pub fn fill_slot(&mut self) {
        let data = StackSlotData::new(StackSlotKind::ExplicitSlot, SLOT_BYTES, 3);
        let slot = self.out.func.create_sized_stack_slot(data);
        self.slot = Some(slot);
        for offset in (0..SLOT_BYTES as i32).step_by(8) {
            let value = self.out.operand(I64);
            self.out.safeguarded(|out| {
                let address = out.cursor().ins().stack_addr(I64, slot, offset);
                out.cursor()
                    .ins()
                    .store(MemFlagsData::trusted(), value, address, 0);
            });
        }
    }

    /// Somewhere with room for 16 bytes, in one of the shapes that address modes match.
    pub fn location(&mut self) -> Location {
        let mut flags = MemFlagsData::new();
        let style = self.out.rng.u32(..12);
        let index_type = pick(self.out.rng, &INTEGERS[..4]);
        let index = (style >= 6).then(|| self.out.operand(index_type));
        let guard = (style == 11).then(|| self.out.condition());
        let (memory, slot) = (self.memory, self.slot);
        let (address, room) = self.out.safeguarded(|out| match (index, slot) {
            (None, Some(slot)) if style < 3 => (
                out.cursor().ins().stack_addr(I64, slot, 8),
                SLOT_BYTES as i32 - 8,
            ),
            (None, _) => (memory, 64),
            (Some(index), _) => {
                let offset = scaled_index(out, index);
                let mut address = out.cursor().ins().iadd(memory, offset);
                if let Some(guard) = guard.filter(|_| one_in(out.rng, 3)) {
                    let unmapped = out.cursor().ins().iconst(I64, UNMAPPED);
                    address = out
                        .cursor()
                        .ins()
                        .select_spectre_guard(guard, address, unmapped);
                }
                (address, 48)
            }
        });
        let code = match self.out.rng.u8(..4) {
            0 | 1 if guard.is_none() => None,
            2 => Some(TrapCode::unwrap_user(9)),
            _ => Some(TrapCode::HEAP_OUT_OF_BOUNDS),
        };
        let offset = self.out.rng.i32(0..=room - 16) & pick(self.out.rng, &[!0, !3, !15]);
        if address == memory && offset % 16 == 0 && self.out.rng.bool() {
            flags.set_aligned();
        }
        Location {
            address,
            flags: flags.with_trap_code(code),
            offset,
            big_endian: self.menu.big_endian && one_in(self.out.rng, 4),
        }
    }

    pub fn load(&mut self, ty: Type) -> Value {
        let location = self.location();
        self.load_from(&location, ty)
    }

    fn load_from(&mut self, at: &Location, ty: Type) -> Value {
        let extending: &[Opcode] = match ty {
            I16 => &[Opcode::Uload8, Opcode::Sload8],
            I32 | I64 => &[
                Opcode::Uload8,
                Opcode::Sload8,
                Opcode::Uload16,
                Opcode::Sload16,
            ],
            _ => &[Opcode::Load],
        };
        let opcode = match one_in(self.out.rng, 4) {
            true => pick(self.out.rng, extending),
            false => Opcode::Load,
        };
        self.load_by(opcode, at, ty)
    }

    pub fn load_by(&mut self, opcode: Opcode, at: &Location, ctrl: Type) -> Value {
        let ty = opcode.constraints().result_type(0, ctrl);
        let data = InstructionData::Load {
            opcode,
            arg: at.address,
            flags: self
                .out
                .func
                .dfg
                .mem_flags
                .insert_unchecked(at.flags_for(ty)),
            offset: at.offset.into(),
        };
        let load = self.out.build(data, ctrl);
        self.out.func.dfg.first_result(load)
    }

    pub fn store(&mut self, at: &Location, value: Value) {
        let flags = at.flags_for(self.out.type_of(value));
        self.out
            .cursor()
            .ins()
            .store(flags, value, at.address, at.offset);
    }

    pub fn store_any(&mut self) {
        let ty = pick(self.out.rng, self.menu.types);
        let (value, at) = (self.out.operand(ty), self.location());
        if matches!(ty, I32 | I64) && one_in(self.out.rng, 3) {
            self.out
                .cursor()
                .ins()
                .istore16(at.flags_for(ty), value, at.address, at.offset);
        } else {
            self.store(&at, value);
        }
    }

    pub fn modify_in_memory(&mut self) {
        use Opcode::*;
        let opcode = pick(
            self.out.rng,
            &[Iadd, Isub, Band, Bor, Bxor, Ishl, Ushr, Rotl],
        );
        let ty = pick(self.out.rng, &INTEGERS[..4]);
        let (other, at) = (self.out.operand(ty), self.location());
        let mut args = [self.load_from(&at, ty), other];
        match self.out.rng.u32(..8) {
            0 => args.reverse(),
            1 => self.out.pool.push(args[0]),
            2 => self.store_any(),
            _ => {}
        }
        let inst = self.out.build(InstructionData::Binary { opcode, args }, ty);
        let result = self.out.func.dfg.first_result(inst);
        self.store(&at, result);
        if one_in(self.out.rng, 4) {
            self.out.pool.push(result);
        }
    }
}

/// An i64 below 200: the index masked, then moved, scaled and extended in any order.
/// A narrow step may wrap before the mask, which an address mode must not lose.
fn scaled_index(out: &mut Writer, mut index: Value) -> Value {
    let mut step = |out: &mut Writer, opcode: Opcode, operand: u128| {
        let ty = out.type_of(index);
        let args = [index, out.constant(ty, operand)];
        let inst = out.build(InstructionData::Binary { opcode, args }, ty);
        index = out.func.dfg.first_result(inst);
        if ty != I64 && one_in(out.rng, 3) {
            index = out.cursor().ins().uextend(I64, index);
        }
    };
    if one_in(out.rng, 4) {
        let count = out.rng.u128(1..4);
        step(out, Opcode::Ishl, count);
    }
    step(out, Opcode::Band, 14);
    if out.rng.bool() {
        let (opcode, small) = (
            pick(out.rng, &[Opcode::Iadd, Opcode::Bor]),
            out.rng.u128(1..4),
        );
        step(out, opcode, small);
    }
    let (count, factor) = (out.rng.u128(..4), pick(out.rng, &[3, 5, 6, 9, 10]));
    match out.rng.u32(..3) {
        0 => step(out, Opcode::Ishl, count),
        1 => step(out, Opcode::Imul, factor),
        _ => {}
    }
    if out.rng.bool() {
        let small = out.rng.u128(..24);
        step(out, Opcode::Iadd, small);
    }
    match out.type_of(index) {
        I64 => index,
        _ => out.cursor().ins().uextend(I64, index),
    }
}
