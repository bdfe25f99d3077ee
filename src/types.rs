//! The types of values, from the graph down to machine instructions.

use cranelift_codegen::ir;
use std::fmt;

/// A scalar, a 128-bit vector, the condition flags, or nothing.
///
/// Shorter CLIF vectors are widened to 128 bits when the graph is built.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub enum Type {
    Void,
    Flags,
    I8,
    I16,
    I32,
    I64,
    I128,
    F16,
    F32,
    F64,
    F128,
    I8X16,
    I16X8,
    I32X4,
    I64X2,
    F32X4,
    F64X2,
    /// Two vectors in one register. Only machine code has this type.
    Pair,
}

use Type::*;

/// A table with an entry for each type, worked out when Gantry is built.
macro_rules! for_each_type {
    (|$ty:ident| -> $entry:ty $formula:block) => {{
        const TABLE: &[$entry; Pair as usize + 1] = &{
            let (mut table, mut index) = ([0; Pair as usize + 1], 0);
            while index < table.len() {
                let $ty = if index < Type::ALL.len() {
                    Type::ALL[index]
                } else {
                    Pair
                };
                table[index] = $formula;
                index += 1;
            }
            table
        };
        TABLE
    }};
}

impl Type {
    pub const ALL: [Type; 17] = [
        Void, Flags, I8, I16, I32, I64, I128, F16, F32, F64, F128, I8X16, I16X8, I32X4, I64X2,
        F32X4, F64X2,
    ];

    /// The type that holds a CLIF value, if x86-64 has one.
    #[inline]
    pub fn from_clif(ty: ir::Type) -> Option<Type> {
        match ty {
            ir::types::I32 => Some(I32),
            ir::types::I64 => Some(I64),
            ir::types::I8 => Some(I8),
            _ => Type::from_rarer_clif(ty),
        }
    }

    fn from_rarer_clif(ty: ir::Type) -> Option<Type> {
        if ty.is_dynamic_vector() || ty.is_invalid() || ty.bits() > 128 {
            return None;
        }
        let bits = ty.lane_bits();
        let float = ty.lane_type().is_float();
        match (ty.is_vector(), float) {
            (false, false) => Type::int(bits),
            (false, true) => Type::float(bits),
            (true, false) => Type::int(bits)?.vector(),
            // Lanes of f16 are only ever moved, which integer lanes do as well.
            (true, true) => Type::float(bits)?.vector().or(Some(I16X8)),
        }
    }

    pub fn int(bits: u32) -> Option<Type> {
        [I8, I16, I32, I64, I128]
            .into_iter()
            .find(|ty| ty.bits() == bits)
    }

    pub fn float(bits: u32) -> Option<Type> {
        [F16, F32, F64, F128]
            .into_iter()
            .find(|ty| ty.bits() == bits)
    }

    /// The vector whose lanes have this type.
    pub fn vector(self) -> Option<Type> {
        [I8X16, I16X8, I32X4, I64X2, F32X4, F64X2]
            .into_iter()
            .find(|ty| ty.lane() == self)
    }

    /// The type of one lane. A scalar is its own lane.
    pub const fn lane(self) -> Type {
        match self {
            I8X16 => I8,
            I16X8 => I16,
            I32X4 => I32,
            I64X2 => I64,
            F32X4 => F32,
            F64X2 => F64,
            scalar => scalar,
        }
    }

    /// The integer type of the same shape.
    pub const fn as_int(self) -> Type {
        match self {
            F16 => I16,
            F32 => I32,
            F64 => I64,
            F128 => I128,
            F32X4 => I32X4,
            F64X2 => I64X2,
            int => int,
        }
    }

    /// The float type of the same shape.
    pub fn as_float(self) -> Option<Type> {
        self.with_lane(Type::float(self.lane_bits())?)
    }

    /// Integer lanes of twice the width, and half as many in a vector.
    pub fn widened(self) -> Option<Type> {
        self.with_lane(Type::int(self.lane_bits() * 2)?)
    }

    /// Integer lanes of half the width, and twice as many in a vector.
    pub fn narrowed(self) -> Option<Type> {
        self.with_lane(Type::int(self.lane_bits() / 2)?)
    }

    fn with_lane(self, lane: Type) -> Option<Type> {
        if self.is_vector() {
            lane.vector()
        } else {
            Some(lane)
        }
    }

    #[inline]
    pub const fn bits(self) -> u32 {
        match self {
            Void | Flags => 0,
            I8 => 8,
            I16 | F16 => 16,
            I32 | F32 => 32,
            I64 | F64 => 64,
            Pair => 256,
            _ => 128,
        }
    }

    pub const fn bytes(self) -> u32 {
        self.bits() / 8
    }

    #[inline]
    pub const fn lane_bits(self) -> u32 {
        for_each_type!(|ty| -> u32 { ty.lane().bits() })[self as usize]
    }

    pub const fn lanes(self) -> u32 {
        if self.is_vector() {
            128 / self.lane_bits()
        } else {
            1
        }
    }

    pub const fn is_vector(self) -> bool {
        matches!(self, I8X16 | I16X8 | I32X4 | I64X2 | F32X4 | F64X2)
    }

    /// Whether the lanes are integers.
    pub const fn is_int(self) -> bool {
        matches!(self.lane(), I8 | I16 | I32 | I64 | I128)
    }

    /// Whether the lanes are floats.
    pub const fn is_float(self) -> bool {
        matches!(self.lane(), F16 | F32 | F64 | F128)
    }

    /// Whether a value fits in one general register.
    pub const fn in_gpr(self) -> bool {
        matches!(self, I8 | I16 | I32 | I64)
    }

    /// Whether a value lives in a vector register.
    pub const fn in_xmm(self) -> bool {
        self.is_vector() || self.is_float() || matches!(self, Pair)
    }

    /// Every bit of a value.
    #[inline]
    pub const fn mask(self) -> u128 {
        for_each_type!(|ty| -> u128 { low_bits(ty.bits()) })[self as usize]
    }

    /// Every bit of the lowest lane.
    #[inline]
    pub const fn lane_mask(self) -> u128 {
        for_each_type!(|ty| -> u128 { low_bits(ty.lane_bits()) })[self as usize]
    }

    /// A value with `lane`, cut to the lane width, in every lane.
    #[inline]
    pub const fn splat(self, lane: u128) -> u128 {
        let lane = lane & self.lane_mask();
        if self.is_vector() {
            let ones = for_each_type!(|ty| -> u128 { u128::MAX / (ty.lane_mask() | 1) });
            lane * ones[self as usize]
        } else {
            lane
        }
    }

    /// Lane `index` of `bits`.
    pub const fn lane_of(self, bits: u128, index: u32) -> u128 {
        (bits >> (index * self.lane_bits())) & self.lane_mask()
    }

    /// The lowest lane of `bits`, read as signed.
    #[inline]
    pub const fn signed(self, bits: u128) -> i128 {
        let spare = 128 - self.lane_bits();
        (bits.unbounded_shl(spare) as i128).unbounded_shr(spare)
    }
}

/// A mask of the lowest `count` bits.
#[inline]
pub const fn low_bits(count: u32) -> u128 {
    if count >= 128 {
        u128::MAX
    } else {
        (1 << count) - 1
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
