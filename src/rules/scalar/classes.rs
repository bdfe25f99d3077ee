//! The terms of `isle/combine/classes.isle`, and the classes that single files declare.

use crate::dag::{Node, Op, Value};
use crate::rules::Rewriter;
use crate::types::Type;

macro_rules! op_classes {
    ($($name:ident: $($op:ident)|+,)*) => {$(
        #[inline]
        pub fn $name(&self, op: Op) -> Option<Op> {
            matches!(op, $(Op::$op)|+).then_some(op)
        }
    )*};
}

impl Rewriter<'_, '_> {
    op_classes! {
        logic_op: Band | Bor | Bxor,
        merging_op: Bor | Bxor | Iadd,
        wrapping_op: Band | Bor | Bxor | Iadd | Isub | Imul,
        additive_op: Iadd | Isub,
        shift_op: Ishl | Ushr | Sshr | Rotl | Rotr,
        right_shift_op: Ushr | Sshr,
        extension_op: Uextend | Sextend,
        cast_op: Uextend | Sextend | Ireduce,
        signed_cast_op: Sextend | Ireduce,
        involution_op: Ineg | Bnot | Bswap | Bitrev,
        zero_count_op: Clz | Ctz,
        scan_op: Bsf | Bsr,
        trimming_op: Band | Ireduce | Rotl | Ushr,
        overflow_op: UaddOverflows | SaddOverflows | UsubOverflows | SsubOverflows
            | UmulOverflows | SmulOverflows,
        condition_op: Icmp | Fcmp | Setcc | VanyTrue | VallTrue | UaddOverflows | SaddOverflows
            | UsubOverflows | SsubOverflows | UmulOverflows | SmulOverflows,
    }

    pub fn signed_check(&self, op: Op) -> Option<Op> {
        match op {
            Op::Iadd => Some(Op::SaddOverflows),
            Op::Isub => Some(Op::SsubOverflows),
            Op::Imul => Some(Op::SmulOverflows),
            _ => None,
        }
    }

    pub fn keeps_form(&self, ty: Type) -> bool {
        ty.in_gpr() || self.before_lowering()
    }

    pub fn local(&self, value: Value) -> Option<Value> {
        self.is_local(value).then_some(value)
    }

    pub fn shares_instruction(&self, value: Value) -> bool {
        use Op::*;
        let node = self.graph.node(value);
        let (checks, flags): (&[Op], &[Op]) = match node.op {
            _ if node.ty.is_vector() => return false,
            Iadd => (&[UaddOverflows, SaddOverflows], &[AddFlags]),
            Isub => (&[UsubOverflows, SsubOverflows], &[Cmp]),
            Imul => (&[UmulOverflows, SmulOverflows], &[UmulFlags, SmulFlags]),
            Adc => (&[], &[AdcFlags]),
            Sbb => (&[], &[SbbFlags]),
            _ => return false,
        };
        let any = |ops: &[Op], ty| {
            ops.iter()
                .any(|&op| self.is_computed(Node { op, ty, ..node }))
        };
        any(checks, Type::I8)
            || any(flags, Type::Flags)
            || node.op == Imul && any(&[Umulhi, Smulhi], node.ty)
    }

    /// Whether such a node is live, in any block.
    pub(super) fn is_computed(&self, node: Node) -> bool {
        self.graph.find(node).next().is_some()
    }

    /// The node under at most one change of width.
    pub(super) fn uncast(&self, value: Value) -> Node {
        let node = self.graph.node(value);
        match self.cast_op(node.op) {
            Some(_) => self.graph.node(node.args[0]),
            None => node,
        }
    }
}
