//! Trees of arithmetic on variables, fields and elements.

use super::{Author, INTEGERS};
use crate::fuzz::generate::writer::constant;
use crate::fuzz::values;
use cranelift_codegen::ir::Opcode::{self, *};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{InstBuilder, Value};

/// The low bits of a number that fit the type, extended again.
pub fn wrap(number: i64, ty: Type, signed: bool) -> i64 {
    let unused = 64 - ty.bits();
    match signed {
        true => number << unused >> unused,
        false => ((number as u64) << unused >> unused) as i64,
    }
}

impl Author<'_> {
    pub(super) fn type_of(&self, value: Value) -> Type {
        self.out.func.dfg.value_type(value)
    }

    /// In a loop, most often that of its elements.
    pub(super) fn any_type(&mut self) -> Type {
        match self.loops.last().map(|innermost| innermost.element) {
            Some(element) if !self.one_in(4) => element,
            _ => self.pick(&self.habits.types),
        }
    }

    pub(super) fn integer_type(&mut self) -> Type {
        self.any_type().as_int()
    }

    pub(super) fn constant(&mut self, ty: Type, number: i64) -> Value {
        self.out.ins().iconst(ty, wrap(number, ty, false))
    }

    pub(super) fn any_number(&mut self, ty: Type) -> i64 {
        wrap(values::bits(self.rng, ty) as i64, ty, true)
    }

    pub(super) fn any_constant(&mut self, ty: Type) -> Value {
        let bits = values::bits(self.rng, ty);
        constant(&mut self.out.cursor(), ty, bits)
    }

    pub(super) fn binary(&mut self, opcode: Opcode, a: Value, b: Value) -> Value {
        let ty = self.type_of(a);
        let (inst, dfg) = self.out.ins().Binary(opcode, ty, a, b);
        dfg.first_result(inst)
    }

    pub(super) fn with_constant(&mut self, opcode: Opcode, value: Value, number: i64) -> Value {
        let other = self.constant(self.type_of(value), number);
        self.binary(opcode, value, other)
    }

    pub(super) fn compare_with(&mut self, cc: IntCC, value: Value, number: i64) -> Value {
        let other = self.constant(self.type_of(value), number);
        self.out.ins().icmp(cc, value, other)
    }

    /// As a cast in C.
    pub(super) fn convert(&mut self, value: Value, ty: Type, signed: bool) -> Value {
        let from = self.type_of(value);
        match (from.is_float(), ty.is_float()) {
            _ if from == ty => value,
            (false, false) if from.bits() > ty.bits() => self.out.ins().ireduce(ty, value),
            (false, false) if signed => self.out.ins().sextend(ty, value),
            (false, false) => self.out.ins().uextend(ty, value),
            (false, true) => {
                let whole = self.convert(value, if from == I64 { I64 } else { I32 }, signed);
                self.out.ins().fcvt_from_sint(ty, whole)
            }
            (true, false) => {
                let whole = self.out.ins().fcvt_to_sint_sat(I32, value);
                self.convert(whole, ty, signed)
            }
            (true, true) if ty == F64 => self.out.ins().fpromote(ty, value),
            (true, true) => self.out.ins().fdemote(ty, value),
        }
    }

    pub(super) fn cast(&mut self, value: Value, ty: Type) -> Value {
        let signed = self.rng.bool();
        self.convert(value, ty, signed)
    }

    pub(super) fn expression(&mut self, ty: Type) -> Value {
        let depth = self.pick(&[0, 1, 1, 1, 2, 2]);
        self.tree(ty, depth)
    }

    pub(super) fn leaf(&mut self, ty: Type) -> Value {
        let in_loop = !self.loops.is_empty();
        let value = match self.rng.u32(..16) {
            0 | 1 => return self.any_constant(ty),
            2..12 if in_loop => self.load_element(),
            12 if in_loop => self.any_counter(),
            2..6 => {
                let place = self.place(1);
                return self.load_field(place, ty);
            }
            _ => {
                let local = self.any_local();
                self.read(local)
            }
        };
        self.cast(value, ty)
    }

    fn tree(&mut self, ty: Type, depth: u32) -> Value {
        let Some(depth) = depth.checked_sub(1) else {
            return self.leaf(ty);
        };
        match self.rng.u32(..16) {
            0 => {
                let condition = self.condition();
                let (a, b) = (self.tree(ty, depth), self.leaf(ty));
                return self.out.ins().select(condition, a, b);
            }
            1 | 2 => {
                let other = self.pick(&self.habits.types);
                let value = self.tree(other, depth + 1);
                return self.cast(value, ty);
            }
            3 | 4 if ty.is_int() && ty != I64 => return self.widened(ty),
            _ => {}
        }
        let a = self.tree(ty, depth);
        if ty.is_float() {
            let b = self.tree(ty, depth);
            let opcode = self.pick(&[Fadd, Fadd, Fsub, Fmul, Fmul, Fdiv, Fmin, Fmax]);
            return self.binary(opcode, a, b);
        }
        match self.rng.u32(..20) {
            0..3 => {
                let opcode = self.pick(&[Ishl, Ushr, Sshr, Sshr, Rotl]);
                let count = self.rng.i64(0..=ty.bits().into());
                self.with_constant(opcode, a, count)
            }
            3 | 4 => self.divide_by_constant(a),
            5 => {
                let opcode = self.pick(&[Ineg, Bnot, Iabs, Iabs, Popcnt, Clz]);
                let (inst, dfg) = self.out.ins().Unary(opcode, ty, a);
                dfg.first_result(inst)
            }
            6 | 7 => {
                let b = self.tree(ty, depth);
                self.extreme(a, b)
            }
            8 => {
                let (condition, opcode) = (self.condition(), self.pick(&[Iadd, Isub, Imul]));
                let bit = self.convert(condition, ty, false);
                self.binary(opcode, a, bit)
            }
            _ => {
                let b = self.tree(ty, depth);
                let opcodes = [
                    Iadd, Iadd, Iadd, Isub, Isub, Imul, Imul, Band, Bor, Bxor, Ishl, Ushr,
                ];
                let opcode = self.pick(&opcodes);
                self.binary(opcode, a, b)
            }
        }
    }

    fn divide_by_constant(&mut self, value: Value) -> Value {
        let divisor = match self.rng.bool() {
            true => self.pick(&[2, 3, 5, 6, 7, 8, 10, 100, 255, -3, -4, -7]),
            false => self.any_number(self.type_of(value)),
        };
        let opcode = self.pick(&[Udiv, Sdiv, Urem, Srem]);
        self.with_constant(opcode, value, if divisor == 0 { 9 } else { divisor })
    }

    /// The lesser or the greater, in one of the ways to write that.
    pub(super) fn extreme(&mut self, a: Value, b: Value) -> Value {
        if self.one_in(3) {
            let opcode = self.pick(&[Smin, Smax, Umin, Umax]);
            return self.binary(opcode, a, b);
        }
        let cc = self.pick(&IntCC::all()[2..]);
        let condition = self.out.ins().icmp(cc, a, b);
        self.choose(condition, a, b)
    }

    /// A select, or a diamond that does the same.
    pub(super) fn choose(&mut self, condition: Value, a: Value, b: Value) -> Value {
        if self.rng.bool() {
            return self.out.ins().select(condition, a, b);
        }
        let [yes, no, join] = [(); 3].map(|()| self.out.create_block());
        let chosen = self.out.append_block_param(join, self.type_of(a));
        self.out.ins().brif(condition, yes, &[], no, &[]);
        for (arm, value) in [(yes, a), (no, b)] {
            self.out.switch_to_block(arm);
            self.out.ins().jump(join, &[value.into()]);
        }
        self.out.switch_to_block(join);
        chosen
    }

    /// An average, a high product, a distance or a saturated sum in a wider type, or a near miss.
    fn widened(&mut self, ty: Type) -> Value {
        let wider: Vec<_> = INTEGERS
            .iter()
            .copied()
            .filter(|t| t.bits() > ty.bits())
            .collect();
        let wide = if ty != I32 && self.rng.bool() {
            I32
        } else {
            self.pick(&wider)
        };
        let signed = self.rng.bool();
        let [a, b] = [(); 2].map(|()| {
            let (value, signed) = (self.leaf(ty), signed != self.one_in(12));
            self.convert(value, wide, signed)
        });
        let (shift, miss) = (self.pick(&[Ushr, Sshr]), i64::from(self.one_in(8)));
        let result = match self.rng.u32(..4) {
            0 => {
                let sum = self.out.ins().iadd(a, b);
                let rounded = self.with_constant(Iadd, sum, 1 - miss);
                self.with_constant(shift, rounded, 1)
            }
            1 => {
                let product = self.out.ins().imul(a, b);
                self.with_constant(shift, product, i64::from(ty.bits()) - miss)
            }
            2 => {
                let difference = self.out.ins().isub(a, b);
                self.out.ins().iabs(difference)
            }
            _ => {
                let opcode = self.pick(&[Iadd, Isub]);
                let mut value = self.binary(opcode, a, b);
                let least = if signed { -1 << (ty.bits() - 1) } else { 0 };
                let most = least + (1 << ty.bits()) - 1 + miss;
                for (cc, limit) in [
                    (IntCC::SignedLessThan, least),
                    (IntCC::SignedGreaterThan, most),
                ] {
                    let limit = self.constant(wide, limit);
                    let beyond = self.out.ins().icmp(cc, value, limit);
                    value = self.choose(beyond, limit, value);
                }
                value
            }
        };
        self.out.ins().ireduce(ty, result)
    }
}
