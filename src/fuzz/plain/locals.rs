//! Variables, as values or in slots, and the scopes that keep each read after a write.

use super::Author;
use super::branches::Compare;
use super::parameters::Parameter;
use super::places::{Pointer, Record};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{
    InstBuilder, MemFlagsData, Opcode, StackSlot, StackSlotData, StackSlotKind, TrapCode, Value,
};
use cranelift_frontend::Variable;

#[derive(Clone, Copy)]
pub struct Local {
    pub ty: Type,
    pub home: Home,
}

#[derive(Clone, Copy)]
pub enum Home {
    Variable(Variable),
    Slot(StackSlot),
}

/// What a statement may use. All of it has been written on every path to here.
#[derive(Clone, Default)]
pub struct Scope {
    /// Those that may hold any value. The first is an integer.
    pub locals: Vec<Local>,
    pub records: Vec<Record>,
    pub pointers: Vec<Pointer>,
    /// Those made so far, for later ones to resemble.
    pub compares: Vec<Compare>,
}

impl Author<'_> {
    pub(super) fn receive_arguments(&mut self) {
        let is_entry = self.role.calls_deep == 0;
        for index in 0..self.rng.u32(1..4) + u32::from(is_entry) {
            let ty = if index == 0 {
                self.integer_type()
            } else {
                self.any_type()
            };
            let passed = if is_entry && ty != I64 { I32 } else { ty };
            let argument = self.parameter(Parameter::Data(passed));
            let value = self.convert(argument, ty, true);
            self.declare(value);
        }
        if !is_entry && self.habits.pointers {
            for _ in 0..self.rng.u32(1..3) {
                let room = self.pick(&[4, 8, 16]);
                let address = self.parameter(Parameter::Pointer(room));
                let local = self.local(address);
                self.scope.pointers.push(Pointer { local, room });
            }
        }
    }

    pub(super) fn slot(&mut self, bytes: i64) -> StackSlot {
        let alignment = bytes.ilog2().min(4) as u8;
        let data = StackSlotData::new(StackSlotKind::ExplicitSlot, bytes as u32, alignment);
        self.out.create_sized_stack_slot(data)
    }

    /// A variable that only its maker knows of.
    pub(super) fn local(&mut self, value: Value) -> Local {
        let ty = self.type_of(value);
        let home = match self.rng.u32(..4) < self.habits.slots {
            true => Home::Slot(self.slot(ty.bytes().into())),
            false => Home::Variable(self.out.declare_var(ty)),
        };
        let local = Local { ty, home };
        self.write(local, value);
        local
    }

    pub(super) fn local_of(&mut self, ty: Type, number: i64) -> Local {
        let value = self.constant(ty, number);
        self.local(value)
    }

    /// A variable for any later statement in this scope.
    pub(super) fn declare(&mut self, value: Value) -> Local {
        let local = self.local(value);
        self.scope.locals.push(local);
        local
    }

    pub(super) fn read(&mut self, local: Local) -> Value {
        match local.home {
            Home::Variable(variable) => self.out.use_var(variable),
            Home::Slot(slot) => {
                let (address, flags) = (self.out.ins().stack_addr(I64, slot, 0), self.flags());
                self.out.ins().load(local.ty, flags, address, 0)
            }
        }
    }

    pub(super) fn write(&mut self, local: Local, value: Value) {
        match local.home {
            Home::Variable(variable) => self.out.def_var(variable, value),
            Home::Slot(slot) => {
                let (address, flags) = (self.out.ins().stack_addr(I64, slot, 0), self.flags());
                self.out.ins().store(flags, value, address, 0);
            }
        }
    }

    pub(super) fn set(&mut self, local: Local, number: i64) {
        let value = self.constant(local.ty, number);
        self.write(local, value);
    }

    pub(super) fn increase(&mut self, local: Local, step: i64) -> Value {
        let old = self.read(local);
        let new = self.with_constant(Opcode::Iadd, old, step);
        self.write(local, new);
        new
    }

    /// Most often a recent one.
    pub(super) fn any_local(&mut self) -> Local {
        let count = self.scope.locals.len();
        self.scope.locals[self.rng.usize(..count).max(self.rng.usize(..count))]
    }

    pub(super) fn integer_local(&mut self) -> Local {
        let local = self.any_local();
        if local.ty.is_int() {
            local
        } else {
            self.scope.locals[0]
        }
    }

    pub(super) fn flags(&mut self) -> MemFlagsData {
        let codes = [TrapCode::HEAP_OUT_OF_BOUNDS, TrapCode::unwrap_user(9)];
        let traps = self.rng.u32(..4) < self.habits.trapping;
        MemFlagsData::new().with_trap_code(traps.then(|| self.pick(&codes)))
    }

    /// Writes statements in a scope of their own. What they declare goes into an outer variable.
    pub(super) fn scoped(&mut self, body: impl FnOnce(&mut Self)) {
        let outer = self.scope.clone();
        self.depth += 1;
        body(self);
        self.depth -= 1;
        let inner = std::mem::replace(&mut self.scope, outer);
        for &local in &inner.locals[self.scope.locals.len()..] {
            let value = self.read(local);
            self.keep(value);
        }
    }

    /// Lets a value affect what the program does.
    pub(super) fn keep(&mut self, value: Value) {
        if self.one_in(3) {
            return self.store_somewhere(value);
        }
        let local = self.integer_local();
        let (old, value) = (self.read(local), self.fold_into(value, local.ty));
        let sum = self.out.ins().iadd(old, value);
        self.write(local, sum);
    }

    /// An integer that depends on all of the value's bits.
    fn fold_into(&mut self, mut value: Value, ty: Type) -> Value {
        let from = self.type_of(value);
        if from.is_float() {
            value = self
                .out
                .ins()
                .bitcast(from.as_int(), MemFlagsData::new(), value);
        }
        let mut bits = from.bits();
        while bits > ty.bits() {
            bits /= 2;
            let high = self.with_constant(Opcode::Ushr, value, bits.into());
            value = self.out.ins().bxor(value, high);
        }
        let signed = self.rng.bool();
        self.convert(value, ty, signed)
    }

    /// The function's result, from most of its variables and some fields of its records.
    pub(super) fn digest(&mut self) -> Value {
        let mut parts = Vec::new();
        for local in self.scope.locals.clone() {
            if parts.is_empty() || !self.one_in(8) {
                parts.push(self.read(local));
            }
        }
        for record in self.scope.records.clone() {
            for _ in 0..self.rng.u32(1..4) {
                let place = self.whole(record);
                parts.push(self.load_field(place, I64));
            }
        }
        let mut digest = self.fold_into(parts[0], self.role.result);
        for &part in &parts[1..] {
            let part = self.fold_into(part, self.role.result);
            let turned = self.with_constant(Opcode::Rotl, digest, 5);
            digest = self.out.ins().iadd(turned, part);
        }
        digest
    }
}
