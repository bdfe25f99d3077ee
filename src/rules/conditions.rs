//! The terms of `isle/prelude/conditions.isle`.

use super::Rewriter;
use crate::cond::Cond;
use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use names::*;

/// The conditions as CLIF text spells them.
pub mod names {
    use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};

    macro_rules! short_names {
        ($ty:ident: $($short:ident = $long:ident),*) => {
            $(#[allow(dead_code)] pub const $short: $ty = $ty::$long;)*
        };
    }

    short_names!(IntCC: EQ = Equal, NE = NotEqual,
        SLT = SignedLessThan, SLE = SignedLessThanOrEqual,
        SGT = SignedGreaterThan, SGE = SignedGreaterThanOrEqual,
        ULT = UnsignedLessThan, ULE = UnsignedLessThanOrEqual,
        UGT = UnsignedGreaterThan, UGE = UnsignedGreaterThanOrEqual);
    short_names!(FloatCC: F_ORD = Ordered, F_UNO = Unordered, F_EQ = Equal, F_NE = NotEqual,
        F_ONE = OrderedNotEqual, F_UEQ = UnorderedOrEqual,
        F_LT = LessThan, F_LE = LessThanOrEqual, F_GT = GreaterThan, F_GE = GreaterThanOrEqual,
        F_ULT = UnorderedOrLessThan, F_ULE = UnorderedOrLessThanOrEqual,
        F_UGT = UnorderedOrGreaterThan, F_UGE = UnorderedOrGreaterThanOrEqual);
}

impl Rewriter<'_, '_> {
    pub fn swap_int(&self, cc: IntCC) -> IntCC {
        cc.swap_args()
    }

    pub fn invert_int(&self, cc: IntCC) -> IntCC {
        cc.complement()
    }

    pub fn equality(&self, cc: IntCC) -> Option<IntCC> {
        matches!(cc, EQ | NE).then_some(cc)
    }

    pub fn swap_float(&self, cc: FloatCC) -> FloatCC {
        cc.swap_args()
    }

    pub fn invert_float(&self, cc: FloatCC) -> FloatCC {
        cc.complement()
    }

    pub fn opposite(&self, cond: Cond) -> Cond {
        cond.opposite()
    }

    pub fn swap_cond(&self, cond: Cond) -> Option<Cond> {
        cond.swapped()
    }

    pub fn cond_of(&self, cc: IntCC) -> Cond {
        match cc {
            EQ => Cond::E,
            NE => Cond::Ne,
            SLT => Cond::L,
            SLE => Cond::Le,
            SGT => Cond::G,
            SGE => Cond::Ge,
            ULT => Cond::B,
            ULE => Cond::Be,
            UGT => Cond::A,
            UGE => Cond::Ae,
        }
    }
}
