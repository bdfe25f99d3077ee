//! The terms of `isle/combine/` that are written in Rust.

mod demand;

use super::Rewriter;
use super::conditions::names::*;
use crate::dag::Op;
use crate::types::Type;
use cranelift_codegen::ir::condcodes::IntCC;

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
        shift_op: Ishl | Ushr | Sshr | Rotl | Rotr,
        extension_op: Uextend | Sextend,
    }

    pub fn keeps_form(&self, ty: Type) -> bool {
        ty.in_gpr() || self.before_lowering()
    }

    pub fn no_common_bits(&self, a: u128, b: u128) -> bool {
        a & b == 0
    }

    pub fn sign_test(&self, cc: IntCC) -> Option<IntCC> {
        matches!(cc, SLT | SGE).then_some(cc)
    }
}
