//! Terms about compares, and about the values that stand for one bit.

use crate::analysis::{self, interval::Interval};
use crate::compose::Composer;
use crate::cond::Cond;
use crate::dag::{Node, Op, Trap, Value};
use crate::rules::Rewriter;
use crate::rules::conditions::names::*;
use crate::types::Type;
use cranelift_codegen::ir::condcodes::IntCC;

impl Rewriter<'_, '_> {
    pub fn sign_test(&self, cc: IntCC) -> Option<IntCC> {
        matches!(cc, SLT | SGE).then_some(cc)
    }

    pub fn signed_order(&self, cc: IntCC) -> Option<IntCC> {
        matches!(cc, SLT | SLE | SGT | SGE).then_some(cc)
    }

    pub fn carry_order(&self, cc: IntCC) -> Option<IntCC> {
        matches!(cc, ULT | UGE).then_some(cc)
    }

    #[inline]
    pub fn joins_equalities(&self, op: Op) -> Option<IntCC> {
        match op {
            Op::Band => Some(EQ),
            Op::Bor => Some(NE),
            _ => None,
        }
    }

    pub fn sign_cond(&self, cond: Cond) -> Option<Cond> {
        matches!(cond, Cond::S | Cond::Ns).then_some(cond)
    }

    pub fn above_cond(&self, cond: Cond) -> Option<Cond> {
        matches!(cond, Cond::A | Cond::Be).then_some(cond)
    }

    #[inline]
    pub fn keeps_first(&self, op: Op) -> Option<IntCC> {
        match op {
            Op::Smin => Some(SLE),
            Op::Smax => Some(SGE),
            Op::Umin => Some(ULE),
            Op::Umax => Some(UGE),
            _ => None,
        }
    }

    pub fn extreme_for(&self, cc: IntCC) -> Option<Op> {
        match cc {
            SLT | SLE => Some(Op::Smin),
            SGT | SGE => Some(Op::Smax),
            ULT | ULE => Some(Op::Umin),
            UGT | UGE => Some(Op::Umax),
            EQ | NE => None,
        }
    }

    pub fn is_next_bound(&self, ty: Type, cc: IntCC, next: u64, bound: u64) -> bool {
        self.next_bound(ty, self.toggle_equal(cc), bound) == Some(next)
    }

    pub fn joint_condition(&self, op: Op, first: IntCC, second: IntCC) -> Option<IntCC> {
        analysis::joint_condition(op, first, second)
    }

    pub fn joint_range(&mut self, op: Op, first: Value, second: Value) -> Option<Value> {
        let [a, b] = [first, second].map(|condition| Interval::of(self.graph, condition));
        let joint = match op {
            Op::Band => a?.meet(b?)?,
            Op::Bor => a?.complement().meet(b?.complement())?.complement(),
            _ => return None,
        };
        Some(joint.test(&mut Composer::at(self.graph, self.place)))
    }

    pub fn as_unsigned(&self, cc: IntCC) -> IntCC {
        cc.unsigned()
    }

    pub fn toggle_equal(&self, cc: IntCC) -> IntCC {
        match cc {
            SLT => SLE,
            SLE => SLT,
            SGT => SGE,
            SGE => SGT,
            ULT => ULE,
            ULE => ULT,
            UGT => UGE,
            UGE => UGT,
            EQ | NE => cc,
        }
    }

    pub fn next_bound(&self, ty: Type, cc: IntCC, k: u64) -> Option<u64> {
        let next = self.k_zext(ty, k.wrapping_add(1));
        let usable = match cc {
            ULE | UGT => next != 0,
            SLE | SGT => next != self.sign_bit(ty) && k != 0,
            _ => false,
        };
        (usable && (self.fits_imm32(ty, next) || !self.fits_imm32(ty, k))).then_some(next)
    }

    pub fn negated_constant(&mut self, ty: Type, k: u64) -> Value {
        self.int(ty, k.wrapping_neg())
    }

    #[inline]
    pub fn reads_flags(&self, user: Value) -> Option<(Cond, Value)> {
        let reads = matches!(
            self.graph.op(user),
            Op::Setcc | Op::Cmov | Op::Jcc | Op::TrapIf
        );
        let node = reads.then(|| self.graph.node(user))?;
        Some((node.imm_pair::<Cond, Trap>().0, node.args[0]))
    }

    pub fn better_swapped(&self, compare: Value) -> bool {
        let Node {
            op,
            args: [a, b, _],
            ..
        } = self.graph.node(compare);
        let ty = self.graph.ty(a);
        if op != Op::Cmp || a == b || self.is_constant(a) || self.is_constant(b) {
            return false;
        }
        let rival = self.partner(Op::Cmp, Type::Flags, b, a);
        let busier = rival.is_some_and(|rival| self.graph.uses(rival) >= self.graph.uses(compare));
        (busier || self.has_partner(Op::Isub, ty, b, a)) && !self.has_partner(Op::Isub, ty, a, b)
    }

    pub fn sign_as_bit(&self, value: Value) -> Option<Value> {
        let shift = self.uncast(value);
        let count = self.lane_constant(shift.args[1])?;
        (shift.op == Op::Ushr && shift.ty.in_gpr() && count == self.top_bit(shift.ty))
            .then_some(shift.args[0])
    }

    pub fn variable_bit(&self, value: Value) -> Option<(Value, Value)> {
        let masked = self.uncast(value);
        if masked.op != Op::Band || self.graph.constant(masked.args[1]) != Some(1) {
            return None;
        }
        let Node {
            op,
            ty,
            args: [x, n, _],
            ..
        } = self.uncast(masked.args[0]);
        let private = self.one_use(masked.args[0]) && !self.is_constant(n);
        (matches!(op, Op::Ushr | Op::Sshr) && !ty.is_vector() && private).then_some((x, n))
    }

    pub fn zero_count(&self, value: Value) -> Option<Value> {
        let count = self.uncast(value);
        self.zero_count_op(count.op).map(|_| count.args[0])
    }
}
