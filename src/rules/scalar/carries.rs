//! The terms of `isle/combine/carries.isle`.

use crate::cond::Cond;
use crate::dag::{Node, Op, Value};
use crate::rules::Rewriter;
use crate::types::Type;

impl Rewriter<'_, '_> {
    /// The condition that a value stands for, at any width, if its flags are made in this block.
    #[inline]
    fn local_condition(&self, value: Value) -> Option<(Cond, Value)> {
        let node = self.graph.may_have(Op::Setcc).then(|| self.uncast(value))?;
        (node.op == Op::Setcc && self.is_local(node.args[0])).then(|| (node.imm(), node.args[0]))
    }

    /// What a compare with zero tests.
    fn tested(&self, flags: Value) -> Option<Value> {
        let node = self.graph.node(flags);
        (node.op == Op::Cmp && self.graph.constant(node.args[1]) == Some(0)).then_some(node.args[0])
    }

    #[inline]
    pub fn carry(&self, value: Value) -> Option<Value> {
        let (cond, flags) = self.local_condition(value)?;
        (cond == Cond::B).then_some(flags)
    }

    pub fn as_carry(&mut self, value: Value) -> Option<Value> {
        (self.carry(value)).or_else(|| self.zero_test_as_carry(value, Cond::E))
    }

    pub fn as_inverse_carry(&mut self, value: Value) -> Option<Value> {
        match self.local_condition(value)? {
            (Cond::Ae, flags) => Some(flags),
            _ => self.zero_test_as_carry(value, Cond::Ne),
        }
    }

    /// Only zero is below one.
    fn zero_test_as_carry(&mut self, value: Value, wanted: Cond) -> Option<Value> {
        let (cond, flags) = self.local_condition(value)?;
        let private = self.one_use(value) && self.one_use(flags);
        let x = self.tested(flags).filter(|_| cond == wanted && private)?;
        let one = self.int(self.graph.ty(x), 1);
        Some(self.add(Node::new(Op::Cmp, Type::Flags, &[x, one])))
    }

    #[expect(
        clippy::wrong_self_convention,
        reason = "the name is that of an ISLE term"
    )]
    pub fn into_carry(&mut self, mut bit: Value) -> Option<Value> {
        if !self.graph.ty(bit).in_gpr() || self.is_constant(bit) || !self.is_bit(bit) {
            return None;
        }
        match self.local_condition(bit) {
            Some((Cond::B, flags)) => return Some(flags),
            Some((Cond::Ne, flags)) if let Some(x) = self.tested(flags) => bit = x,
            _ if self.graph.op(bit) == Op::Uextend => bit = self.graph.node(bit).args[0],
            _ => {}
        }
        // Adding all ones carries for everything but zero.
        let ones = self.int(self.graph.ty(bit), u64::MAX);
        Some(self.add(Node::new(Op::AddFlags, Type::Flags, &[bit, ones])))
    }

    pub fn flags_of(&mut self, op: Op, a: Value, b: Value, flags: Value) -> Value {
        self.add(Node::new(op, Type::Flags, &[a, b, flags]))
    }

    pub fn chained(&mut self, op: Op, a: Value, b: Value, bit: Value) -> Option<Value> {
        let flags = self.into_carry(bit)?;
        let mut partners = self.graph.find(Node::new(op, Type::Flags, &[a, b, flags]));
        partners.any(|step| self.is_local(step)).then_some(flags)
    }

    pub fn is_difference(&self, value: Value, a: Value, b: Value) -> bool {
        let Node { op, ty, args, .. } = self.graph.node(value);
        let constants = self.lane_constant(args[1]).zip(self.lane_constant(b));
        let opposite = constants.is_some_and(|(j, k)| self.k_zext(ty, j.wrapping_add(k)) == 0);
        args[0] == a && (op == Op::Isub && args[1] == b || op == Op::Iadd && opposite)
    }

    pub fn has_borrowing_partner(&mut self, x: Value, bit: Value, flags: Value) -> bool {
        let ty = self.graph.ty(x);
        let zero = self.int(ty, 0);
        self.has_partner(Op::Isub, ty, x, bit)
            || self.is_computed(Node::new(Op::Sbb, ty, &[x, zero, flags]))
    }
}
