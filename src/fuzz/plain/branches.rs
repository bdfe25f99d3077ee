//! Conditions that repeat or imply each other, and the branches and traps that use them.

use super::locals::Local;
use super::{Author, MEMORY_BYTES};
use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{Block, InstBuilder, MemFlagsData, Opcode, TrapCode, Value};

/// A compare of variables, which can be made again.
#[derive(Clone, Copy)]
pub struct Compare {
    pub cc: IntCC,
    pub left: Local,
    pub right: Operand,
}

#[derive(Clone, Copy)]
pub enum Operand {
    Local(Local),
    Constant(i64),
}

impl Author<'_> {
    /// An i8 that is 0 or 1.
    pub(super) fn condition(&mut self) -> Value {
        let earlier = self.rng.choice(&self.scope.compares).copied();
        let compare = match (self.rng.u32(..10), earlier) {
            (0..4, Some(earlier)) => self.vary(earlier),
            (choice, _) if choice >= 8 || (choice >= 5 && !self.loops.is_empty()) => {
                return self.compare_leaves();
            }
            _ => {
                let (left, other) = (self.integer_local(), self.integer_local());
                let right = match self.rng.u32(..3) {
                    0 => Operand::Local(other),
                    1 => Operand::Constant(self.rng.i64(-1..8)),
                    _ => Operand::Constant(self.any_number(left.ty)),
                };
                let cc = self.pick(IntCC::all());
                Compare { cc, left, right }
            }
        };
        self.scope.compares.push(compare);
        self.compare(compare)
    }

    fn vary(&mut self, mut compare: Compare) -> Compare {
        match self.rng.u32(..4) {
            0 => compare.cc = compare.cc.complement(),
            1 => compare.cc = self.pick(IntCC::all()),
            _ => {}
        }
        match &mut compare.right {
            Operand::Constant(number) => {
                *number = number.wrapping_add(self.pick(&[0, 0, 0, 1, -1, 7]))
            }
            // From `a < b` to `b < c`.
            Operand::Local(right) if self.one_in(6) => {
                compare.left = std::mem::replace(right, self.integer_local());
            }
            Operand::Local(_) => {}
        }
        compare
    }

    fn compare(&mut self, Compare { cc, left, right }: Compare) -> Value {
        let mut a = self.read(left);
        match self.rng.u32(..16) {
            0 => a = self.cast(a, I64),
            1 => a = self.cast(a, I8),
            2 => {
                let (opcode, small) = (
                    self.pick(&[Opcode::Iadd, Opcode::Band]),
                    self.rng.i64(-2..4),
                );
                a = self.with_constant(opcode, a, small);
            }
            _ => {}
        }
        let b = match right {
            Operand::Constant(number) => self.constant(self.type_of(a), number),
            Operand::Local(local) => {
                let value = self.read(local);
                self.cast(value, self.type_of(a))
            }
        };
        match self.one_in(6) {
            true => self.out.ins().icmp(cc.swap_args(), b, a),
            false => self.out.ins().icmp(cc, a, b),
        }
    }

    fn compare_leaves(&mut self) -> Value {
        if let [.., a, b] = self.scope.pointers[..]
            && self.one_in(3)
        {
            let (a, b) = (self.read(a.local), self.read(b.local));
            return self.out.ins().icmp(IntCC::Equal, a, b);
        }
        let ty = self.any_type();
        let (a, b) = (self.leaf(ty), self.leaf(ty));
        if ty.is_float() {
            use FloatCC::*;
            let cc = self.pick(&[Equal, NotEqual, LessThan, GreaterThan, GreaterThanOrEqual]);
            return self.out.ins().fcmp(cc, a, b);
        }
        let cc = self.pick(IntCC::all());
        self.out.ins().icmp(cc, a, b)
    }

    /// A condition that seldom holds, so that what follows a trap on it still runs.
    pub(super) fn rare_condition(&mut self) -> Value {
        let ty = self.integer_type();
        let (value, number) = (self.leaf(ty), self.any_number(ty));
        let equal = self.compare_with(IntCC::Equal, value, number);
        if self.rng.bool() {
            return equal;
        }
        let other = self.condition();
        self.out.ins().band(equal, other)
    }

    /// Branches to `target` if the condition holds, and otherwise goes on.
    pub(super) fn jump_if(&mut self, condition: Value, target: Block) {
        let next = self.out.create_block();
        self.out.ins().brif(condition, target, &[], next, &[]);
        self.out.switch_to_block(next);
    }

    /// A triangle.
    pub(super) fn when(&mut self, condition: Value, body: impl FnOnce(&mut Self)) {
        let [arm, join] = [(); 2].map(|()| self.out.create_block());
        self.out.ins().brif(condition, arm, &[], join, &[]);
        self.out.switch_to_block(arm);
        self.scoped(body);
        self.fall_into(join);
    }

    /// A diamond or a triangle, on conditions that may be joined by `&&` and `||`. `arm` is told
    /// which side it writes.
    pub(super) fn either(&mut self, mut arm: impl FnMut(&mut Self, bool)) {
        let [yes, join] = [(); 2].map(|()| self.out.create_block());
        let no = if self.rng.bool() {
            join
        } else {
            self.out.create_block()
        };
        while self.one_in(5) {
            let (condition, target) = (self.condition(), self.pick(&[yes, no]));
            self.jump_if(condition, target);
        }
        let mut condition = self.condition();
        if self.one_in(6) {
            let (other, opcode) = (self.condition(), self.pick(&[Opcode::Band, Opcode::Bor]));
            condition = self.binary(opcode, condition, other);
        }
        if self.one_in(4) {
            let wide = self.out.ins().uextend(I32, condition);
            condition = self.compare_with(IntCC::NotEqual, wide, 0);
        }
        self.out.ins().brif(condition, yes, &[], no, &[]);
        for block in [yes, no].into_iter().filter(|&block| block != join) {
            self.out.switch_to_block(block);
            if self.one_in(12) {
                self.out.set_cold_block(block);
            }
            self.scoped(|author| arm(author, block == yes));
            self.out.ins().jump(join, &[]);
        }
        self.out.switch_to_block(join);
    }

    pub(super) fn branch(&mut self) {
        self.either(|author, _| author.block());
    }

    /// A variable that only records which way a branch went, and a later branch on it.
    pub(super) fn flag(&mut self) {
        let ty = self.integer_type();
        let flag = self.local_of(ty, 0);
        for _ in 0..self.rng.u32(1..3) {
            self.either(|author, side| {
                if author.rng.bool() {
                    author.simple_statement();
                }
                let number = if side { 1 } else { author.rng.i64(-1..3) };
                author.set(flag, number);
            });
        }
        if self.rng.bool() {
            self.simple_statement();
        }
        let compare = Compare {
            cc: self.pick(&[IntCC::Equal, IntCC::NotEqual, IntCC::SignedGreaterThan]),
            left: flag,
            right: Operand::Constant(self.rng.i64(0..2)),
        };
        self.scope.compares.push(compare);
        let condition = self.compare(compare);
        self.when(condition, Self::block);
    }

    pub(super) fn check(&mut self) {
        if self.one_in(6) {
            let local = self.integer_local();
            let value = self.read(local);
            let (a, b) = (self.convert(value, I32, false), self.constant(I32, 1));
            let sum = self
                .out
                .ins()
                .uadd_overflow_trap(a, b, TrapCode::INTEGER_OVERFLOW);
            return self.keep(sum);
        }
        let condition = match self.depth > 0 && self.loops.is_empty() && self.rng.bool() {
            true => self.condition(),
            false => self.rare_condition(),
        };
        self.trap_if(condition);
    }

    pub(super) fn trap_if(&mut self, condition: Value) {
        let code = TrapCode::unwrap_user(self.rng.u8(1..5));
        match self.rng.u32(..4) {
            0 => drop(self.out.ins().trapnz(condition, code)),
            1 => {
                let fine = self.compare_with(IntCC::Equal, condition, 0);
                self.out.ins().trapz(fine, code);
            }
            _ => self.end_if(condition, |author| {
                if author.one_in(4) {
                    author.simple_statement();
                }
                author.out.ins().trap(code);
            }),
        }
    }

    /// `end` writes an arm that does not come back.
    fn end_if(&mut self, condition: Value, end: impl FnOnce(&mut Self)) {
        let [arm, next] = [(); 2].map(|()| self.out.create_block());
        self.out.ins().brif(condition, arm, &[], next, &[]);
        self.out.switch_to_block(arm);
        let scope = self.scope.clone();
        end(self);
        self.scope = scope;
        self.out.switch_to_block(next);
    }

    /// A `break`, a `continue` or an early `return`.
    pub(super) fn leave(&mut self) {
        let around = self.rng.choice(&self.loops).map(|it| (it.latch, it.exit));
        match (around, self.rng.u32(..5)) {
            (Some((latch, _)), 0) => {
                let condition = self.condition();
                self.jump_if(condition, latch);
            }
            (Some((_, exit)), 1..4) => {
                let condition = self.rare_condition();
                self.jump_if(condition, exit);
            }
            _ => {
                let condition = self.rare_condition();
                self.end_if(condition, |author| {
                    let result = author.leaf(author.role.result);
                    author.out.ins().return_(&[result]);
                });
            }
        }
    }

    /// A division or an access that would fault if it ran where its branch does not.
    pub(super) fn protected(&mut self) {
        if self.rng.bool() {
            let local = self.integer_local();
            let (divisor, cc) = (
                self.read(local),
                self.pick(&[IntCC::NotEqual, IntCC::SignedGreaterThan]),
            );
            let allowed = self.compare_with(cc, divisor, 0);
            return self.when(allowed, |author| {
                let opcode = author.pick(&[Opcode::Udiv, Opcode::Sdiv, Opcode::Urem, Opcode::Srem]);
                let dividend = author.leaf(local.ty);
                let result = author.binary(opcode, dividend, divisor);
                author.keep(result);
            });
        }
        let valid = self.per_input(|rng| rng.i64(0..2));
        let address = self.address_at(valid.map(|valid| MEMORY_BYTES - 8 * valid));
        let valid = self.invariant(I32, valid);
        let allowed = self.read_invariant(valid);
        self.when(allowed, |author| {
            let (ty, flags) = (author.integer_type(), MemFlagsData::trusted());
            let old = author.out.ins().load(ty, flags, address, 0);
            if author.rng.bool() {
                return author.keep(old);
            }
            let change = author.leaf(ty);
            let new = author.out.ins().iadd(old, change);
            author.out.ins().store(flags, new, address, 0);
        });
    }
}
