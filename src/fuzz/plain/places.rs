//! Records in slots, pointers, and the fields that they lead to.

use super::locals::{Home, Local};
use super::{Author, INPUTS, INTEGERS, MEMORY_BYTES};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Opcode, StackSlot, Value};

/// Pointers into memory keep to its last bytes, so that they overlap, and a wider access faults.
const BUSY_BYTES: i64 = 96;

/// A slot whose every byte has been written.
#[derive(Clone, Copy)]
pub struct Record {
    pub slot: StackSlot,
    pub bytes: i64,
}

/// A variable that always holds the address of `room` bytes.
#[derive(Clone, Copy)]
pub struct Pointer {
    pub local: Local,
    pub room: i64,
}

/// Bytes that may be read and written.
#[derive(Clone, Copy)]
pub struct Place {
    pub address: Value,
    pub room: i64,
}

impl Author<'_> {
    pub(super) fn declare_record(&mut self) {
        let bytes = self.pick(&[4, 8, 8, 12, 16, 16, 24, 32, 64]);
        let record = Record {
            slot: self.slot(bytes),
            bytes,
        };
        let source = self.one_in(3).then(|| self.place(bytes));
        let mut at = 0;
        while at < bytes {
            let ty = match bytes - at {
                left if left > 24 => self.pick(&[I64, I32X4]),
                left => self.field_type(left),
            };
            let flags = self.flags();
            let value = match source {
                Some(place) => self.out.ins().load(ty, flags, place.address, at as i32),
                None if self.rng.bool() => self.any_constant(ty),
                None => {
                    let value = self.leaf(I64);
                    self.reinterpret(value, ty)
                }
            };
            let address = self.out.ins().stack_addr(I64, record.slot, at as i32);
            self.out.ins().store(flags, value, address, 0);
            at += i64::from(ty.bytes());
        }
        self.scope.records.push(record);
    }

    /// Declares a pointer, or points one somewhere else.
    pub(super) fn repoint(&mut self) {
        match self.rng.choice(&self.scope.pointers).copied() {
            Some(Pointer { local, room }) if !self.one_in(4) => {
                let assign = |author: &mut Self| {
                    let address = author.pointer_to(room);
                    author.write(local, address);
                };
                match self.rng.bool() {
                    true => assign(self),
                    false => {
                        let condition = self.condition();
                        self.when(condition, assign);
                    }
                }
            }
            _ => {
                let room = self.pick(&[4, 8, 16]);
                let address = self.pointer_to(room);
                let local = self.local(address);
                self.scope.pointers.push(Pointer { local, room });
            }
        }
    }

    /// An address that is to be kept or passed on.
    pub(super) fn pointer_to(&mut self, room: i64) -> Value {
        if self.habits.pointers && self.scope.records.is_empty() && self.rng.bool() {
            self.declare_record();
        }
        let place = match self.habits.pointers {
            true => self.place(room),
            false => self.place_in_memory(room),
        };
        let offset = self.offset_in(place, room);
        self.displace(place.address, offset)
    }

    pub(super) fn displace(&mut self, address: Value, offset: i64) -> Value {
        match offset {
            0 => address,
            _ => self.with_constant(Opcode::Iadd, address, offset),
        }
    }

    pub(super) fn whole(&mut self, record: Record) -> Place {
        Place {
            address: self.out.ins().stack_addr(I64, record.slot, 0),
            room: record.bytes,
        }
    }

    /// A place of at least `room` bytes, which is at most 64.
    pub(super) fn place(&mut self, room: i64) -> Place {
        let place = self.named_place(room);
        match self.rng.u32(..24) {
            0 | 1 if place.room >= 2 * room => self.indexed(place, room),
            2 if self.habits.pointers => {
                let local = self.integer_local();
                let (condition, other) = (self.read(local), self.named_place(room));
                let odd = self.with_constant(Opcode::Band, condition, 1);
                Place {
                    address: self.choose(odd, place.address, other.address),
                    room: place.room.min(other.room),
                }
            }
            3 if self.habits.pointers && self.one_in(2) => Place {
                address: self.through_memory(place.address),
                ..place
            },
            _ => place,
        }
    }

    fn named_place(&mut self, room: i64) -> Place {
        for _ in 0..4 {
            let record = self.rng.choice(&self.scope.records).copied();
            let pointer = self.rng.choice(&self.scope.pointers).copied();
            let Local { ty, home } = self.any_local();
            let bytes = i64::from(ty.bytes());
            match (self.rng.u32(..6), record, pointer, home) {
                (0..3, Some(record), ..) if record.bytes >= room => return self.whole(record),
                (3 | 4, _, Some(pointer), _) if pointer.room >= room => {
                    let (address, room) = (self.read(pointer.local), pointer.room);
                    return Place { address, room };
                }
                (5, .., Home::Slot(slot)) if self.habits.pointers && bytes >= room => {
                    return self.whole(Record { slot, bytes });
                }
                _ => {}
            }
        }
        self.place_in_memory(room)
    }

    fn place_in_memory(&mut self, room: i64) -> Place {
        let room = room.max(16);
        let mask = self.pick(&[!0, !3, !7]);
        let mut offsets =
            self.per_input(|rng| MEMORY_BYTES - room - (rng.i64(0..=BUSY_BYTES - room) & mask));
        if !self.one_in(4) {
            offsets = [offsets[0]; INPUTS];
        }
        let address = self.address_at(offsets);
        Place { address, room }
    }

    /// A part of the place, chosen by a variable.
    fn indexed(&mut self, place: Place, room: i64) -> Place {
        let scale = self.pick(&[1, 2, 4, 8]).min(room);
        let choices = 1 << ((place.room - room) / scale + 1).ilog2();
        let local = self.integer_local();
        let index = self.read(local);
        let index = self.with_constant(Opcode::Band, index, choices - 1);
        let index = self.cast(index, I64);
        let offset = self.with_constant(Opcode::Imul, index, scale);
        Place {
            address: self.out.ins().iadd(place.address, offset),
            room: place.room - (choices - 1) * scale,
        }
    }

    /// Lets an address escape to memory, and reads it back through another pointer. It is wiped
    /// before anything can trap, since it differs from one backend to the next.
    fn through_memory(&mut self, address: Value) -> Value {
        let offsets = self.per_input(|rng| 8 * rng.i64(0..8));
        let [cell, alias] = [(); 2].map(|()| self.address_at(offsets));
        let (flags, zero) = (MemFlagsData::trusted(), self.constant(I64, 0));
        self.out.ins().store(flags, address, cell, 0);
        let copy = self.out.ins().load(I64, flags, alias, 0);
        self.out.ins().store(flags, zero, cell, 0);
        copy
    }

    /// Where `bytes` fit in the place, most often at a multiple of their size.
    pub(super) fn offset_in(&mut self, place: Place, bytes: i64) -> i64 {
        let offset = self.rng.i64(0..=place.room - bytes);
        if self.one_in(6) {
            offset
        } else {
            offset - offset % bytes
        }
    }

    fn field_type(&mut self, room: i64) -> Type {
        loop {
            let ty = match self.rng.u32(..8) {
                0 => self.pick(&[F32, F64, I128, I32X4]),
                1 | 2 => self.pick(INTEGERS),
                _ => self.any_type(),
            };
            if i64::from(ty.bytes()) <= room {
                return ty;
            }
        }
    }

    /// Turns any type into any other, keeping what bits it can.
    fn reinterpret(&mut self, value: Value, ty: Type) -> Value {
        let (from, flags) = (self.type_of(value), MemFlagsData::new());
        let bits = match from {
            _ if from == ty => return value,
            I128 => {
                let halves = self.out.ins().isplit(value);
                self.pick(&[halves.0, halves.1])
            }
            I32X4 => self.out.ins().extractlane(value, self.rng.u8(..4)),
            F32 | F64 => self.out.ins().bitcast(from.as_int(), flags, value),
            _ => value,
        };
        let lane = self.cast(bits, ty.lane_type().as_int());
        match ty {
            I32X4 => self.out.ins().splat(ty, lane),
            F32 | F64 => self.out.ins().bitcast(ty, flags, lane),
            _ => lane,
        }
    }

    /// The address and the offset of an access to a field.
    fn field(&mut self, place: Place, ty: Type) -> (Value, i32) {
        let offset = self.offset_in(place, ty.bytes().into());
        match self.rng.bool() {
            true => (place.address, offset as i32),
            false => (self.displace(place.address, offset), 0),
        }
    }

    /// Loads a field of any type, and makes it a `ty`.
    pub(super) fn load_field(&mut self, place: Place, ty: Type) -> Value {
        let stored = self.field_type(place.room);
        let ((address, offset), flags) = (self.field(place, stored), self.flags());
        let value = match (stored, ty) {
            (I8, I32 | I64) if self.one_in(3) => self.out.ins().sload8(ty, flags, address, offset),
            (I16, I32 | I64) if self.one_in(3) => {
                self.out.ins().uload16(ty, flags, address, offset)
            }
            _ => self.out.ins().load(stored, flags, address, offset),
        };
        self.reinterpret(value, ty)
    }

    pub(super) fn store_somewhere(&mut self, mut value: Value) {
        if !self.loops.is_empty() && !self.one_in(4) {
            return self.store_element(value);
        }
        if self.one_in(4) {
            let ty = self.field_type(16);
            value = self.reinterpret(value, ty);
        }
        let ty = self.type_of(value);
        let place = self.place(ty.bytes().into());
        let ((address, offset), flags) = (self.field(place, ty), self.flags());
        match matches!(ty, I32 | I64) && self.one_in(8) {
            true => self.out.ins().istore16(flags, value, address, offset),
            false => self.out.ins().store(flags, value, address, offset),
        };
    }
}
