//! The constants that a node carries beside its operands.

use crate::cond::Cond;
use crate::types::Type;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{Function, MemFlags, MemFlagsData, StackSlot, TrapCode};
use std::fmt;
use std::num::NonZeroU8;

/// Something that fits in a node's `imm`. A node with two keeps one in each half.
pub trait Immediate: Copy {
    fn pack(self) -> u128;
    fn unpack(bits: u128) -> Self;
    fn show(self) -> String;
}

/// The code of a trap, or `None` for an operation that cannot trap.
pub type Trap = Option<TrapCode>;

/// How a load or store reaches memory.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Access {
    /// Added to the address operand.
    pub offset: i32,
    pub trap: Trap,
    /// Whether the address is a multiple of the size.
    pub aligned: bool,
    /// The CLIF flags, which hold the alias region. An access to a table has none.
    pub flags: Option<MemFlags>,
    /// Whether nothing writes the memory while the function runs.
    pub readonly: bool,
    /// The slot that it reaches, if nothing can reach that but the accesses which name it here.
    pub private: Option<StackSlot>,
}

impl Access {
    pub fn of_table() -> Access {
        Access {
            offset: 0,
            trap: None,
            aligned: true,
            flags: None,
            readonly: true,
            private: None,
        }
    }

    pub fn clif_flags(self, func: &Function) -> MemFlagsData {
        let Some(flags) = self.flags else {
            // By name, since the typed setter differs between releases.
            let mut of_table = MemFlagsData::trusted();
            of_table.set_by_name("readonly").expect("a known flag");
            return of_table;
        };
        func.dfg.mem_flags[flags]
    }

    /// Whether a load gives the same each time, and does nothing else.
    pub fn is_constant(self) -> bool {
        self.readonly && self.trap.is_none()
    }
}

impl Immediate for u128 {
    #[inline]
    fn pack(self) -> u128 {
        self
    }
    #[inline]
    fn unpack(bits: u128) -> Self {
        bits
    }
    fn show(self) -> String {
        format!("{self:#x}")
    }
}

impl Immediate for u64 {
    #[inline]
    fn pack(self) -> u128 {
        self.into()
    }
    #[inline]
    fn unpack(bits: u128) -> Self {
        bits as u64
    }
    fn show(self) -> String {
        (self as i64).to_string()
    }
}

impl Immediate for Trap {
    #[inline]
    fn pack(self) -> u128 {
        self.map_or(0, |code| code.as_raw().get().into())
    }
    #[inline]
    fn unpack(bits: u128) -> Self {
        NonZeroU8::new(bits as u8).map(TrapCode::from_raw)
    }
    fn show(self) -> String {
        self.map_or("notrap".to_string(), |code| code.to_string())
    }
}

impl Immediate for Access {
    #[inline]
    fn pack(self) -> u128 {
        u128::from(self.offset as u32)
            | self.trap.pack() << 32
            | u128::from(self.aligned) << 40
            | u128::from(self.readonly) << 41
            | u128::from(self.flags.is_some()) << 42
            | u128::from(self.flags.map_or(0, MemFlags::as_bits)) << 48
            | u128::from(self.private.map_or(0, |slot| slot.as_u32() + 1)) << 80
    }
    #[inline]
    fn unpack(bits: u128) -> Self {
        Access {
            offset: bits as i32,
            trap: Trap::unpack(bits >> 32),
            aligned: bits >> 40 & 1 != 0,
            flags: (bits >> 42 & 1 != 0).then(|| MemFlags::from_bits((bits >> 48) as u32)),
            readonly: bits >> 41 & 1 != 0,
            private: ((bits >> 80) as u32)
                .checked_sub(1)
                .map(StackSlot::from_u32),
        }
    }
    fn show(self) -> String {
        let aligned = if self.aligned { " aligned" } else { "" };
        format!("{}{aligned} {:+}", self.trap.show(), self.offset)
    }
}

/// Packs an enum as its position in a list of its variants.
macro_rules! listed {
    ($($ty:ty => $all:expr;)*) => {$(
        impl Immediate for $ty {
            #[inline]
            fn pack(self) -> u128 {
                debug_assert!($all[self as usize] == self);
                self as u128
            }
            #[inline]
            fn unpack(bits: u128) -> Self {
                $all[bits as usize]
            }
            fn show(self) -> String {
                lowercase(self)
            }
        }
    )*};
}

listed! {
    IntCC => IntCC::all();
    FloatCC => FloatCC::all();
    Cond => Cond::ALL;
    Type => Type::ALL;
}

fn lowercase(value: impl fmt::Display) -> String {
    value.to_string().to_lowercase()
}
