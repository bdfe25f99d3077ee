//! The terms of `isle/prelude/types.isle`.

use super::Rewriter;
use crate::types::Type::{self, *};

macro_rules! classes {
    ($($name:ident: $pattern:pat,)*) => {$(
        #[inline]
        pub fn $name(&self, ty: Type) -> Option<Type> {
            matches!(ty, $pattern).then_some(ty)
        }
    )*};
}

impl Rewriter<'_, '_> {
    classes! {
        gpr: I8 | I16 | I32 | I64,
        narrow: I8 | I16,
        word: I32 | I64,
        scalar_int: I8 | I16 | I32 | I64 | I128,
        integer: I8 | I16 | I32 | I64 | I8X16 | I16X8 | I32X4 | I64X2,
        scalar_float: F32 | F64,
        any_scalar_float: F16 | F32 | F64 | F128,
        float: F32 | F64 | F32X4 | F64X2,
    }

    pub fn vector(&self, ty: Type) -> Option<Type> {
        ty.is_vector().then_some(ty)
    }

    pub fn is_vector(&self, ty: Type) -> bool {
        ty.is_vector()
    }

    pub fn fraction_bits(&self, ty: Type) -> u64 {
        if ty.lane() == F32 { 23 } else { 52 }
    }

    pub fn bits(&self, ty: Type) -> u64 {
        ty.lane_bits().into()
    }

    pub fn top_bit(&self, ty: Type) -> u64 {
        self.bits(ty).saturating_sub(1)
    }

    pub fn lane_mask(&self, ty: Type) -> u64 {
        ty.lane_mask() as u64
    }

    pub fn sign_bit(&self, ty: Type) -> u64 {
        self.k_shl(1, self.top_bit(ty))
    }

    pub fn lanes(&self, ty: Type) -> u64 {
        ty.lanes().into()
    }

    pub fn lane_type(&self, ty: Type) -> Type {
        ty.lane()
    }

    pub fn as_int(&self, ty: Type) -> Type {
        ty.as_int()
    }

    pub fn as_float(&self, ty: Type) -> Option<Type> {
        ty.as_float()
    }

    pub fn vector_of(&self, ty: Type) -> Option<Type> {
        ty.vector()
    }

    pub fn int_of_width(&self, bits: u64) -> Option<Type> {
        Type::int(bits.try_into().ok()?)
    }

    pub fn widened(&self, ty: Type) -> Option<Type> {
        ty.widened()
    }

    pub fn narrowed(&self, ty: Type) -> Option<Type> {
        ty.narrowed()
    }
}
