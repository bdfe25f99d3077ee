//! Registers, real and virtual.

use super::Class;
use crate::types::Type;
use std::fmt;
use std::num::NonZeroU32;
use std::ops::{BitAnd, BitOr, Sub};

impl Class {
    pub fn of(ty: Type) -> Class {
        if ty.in_xmm() { Class::Xmm } else { Class::Gpr }
    }
}

/// One of the 32 real registers, or a virtual one.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reg(NonZeroU32);

/// Real registers take the indices below this: general ones first, in encoding order.
pub const REAL_COUNT: usize = 32;

impl Reg {
    pub const fn from_index(index: usize) -> Reg {
        Reg(NonZeroU32::MIN.saturating_add(index as u32))
    }

    pub const fn gpr(encoding: u8) -> Reg {
        Reg::from_index(encoding as usize)
    }

    pub const fn xmm(encoding: u8) -> Reg {
        Reg::from_index(16 + encoding as usize)
    }

    /// Dense over real and virtual registers, for side tables.
    pub const fn index(self) -> usize {
        self.0.get() as usize - 1
    }

    pub const fn is_real(self) -> bool {
        self.index() < REAL_COUNT
    }

    /// The hardware's number for a real register.
    pub const fn encoding(self) -> u8 {
        self.index() as u8 % 16
    }

    /// The class of a real register.
    pub const fn real_class(self) -> Class {
        if self.index() < 16 {
            Class::Gpr
        } else {
            Class::Xmm
        }
    }
}

pub const RAX: Reg = Reg::gpr(0);
pub const RCX: Reg = Reg::gpr(1);
pub const RDX: Reg = Reg::gpr(2);
pub const RBX: Reg = Reg::gpr(3);
pub const RSP: Reg = Reg::gpr(4);
pub const RBP: Reg = Reg::gpr(5);
pub const RSI: Reg = Reg::gpr(6);
pub const RDI: Reg = Reg::gpr(7);
pub const R8: Reg = Reg::gpr(8);
pub const R9: Reg = Reg::gpr(9);
pub const R10: Reg = Reg::gpr(10);
pub const R11: Reg = Reg::gpr(11);
pub const R12: Reg = Reg::gpr(12);
pub const R13: Reg = Reg::gpr(13);
pub const R14: Reg = Reg::gpr(14);
pub const R15: Reg = Reg::gpr(15);
pub const XMM0: Reg = Reg::xmm(0);

/// A set of real registers.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Default, Debug)]
pub struct RegSet(pub u32);

impl RegSet {
    pub const EMPTY: RegSet = RegSet(0);
    pub const GPRS: RegSet = RegSet(0xffff);
    pub const XMMS: RegSet = RegSet(0xffff_0000);

    pub const fn only(reg: Reg) -> RegSet {
        RegSet(1 << reg.index())
    }

    pub const fn len(self) -> u32 {
        self.0.count_ones()
    }

    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub const fn of(regs: &[Reg]) -> RegSet {
        match regs {
            [] => RegSet(0),
            [first, rest @ ..] => RegSet(RegSet::of(rest).0 | 1 << first.index()),
        }
    }

    pub const fn contains(self, reg: Reg) -> bool {
        self.0 >> reg.index() & 1 != 0
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = Reg> {
        Members(self.0)
    }
}

struct Members(u32);

impl Members {
    #[inline]
    fn take_bit(&mut self, bit: u32) -> Reg {
        self.0 ^= 1 << bit;
        Reg::from_index(bit as usize)
    }
}

impl Iterator for Members {
    type Item = Reg;

    #[inline]
    fn next(&mut self) -> Option<Reg> {
        (self.0 != 0).then(|| self.take_bit(self.0.trailing_zeros()))
    }
}

impl DoubleEndedIterator for Members {
    #[inline]
    fn next_back(&mut self) -> Option<Reg> {
        (self.0 != 0).then(|| self.take_bit(self.0.ilog2()))
    }
}

impl BitOr for RegSet {
    type Output = RegSet;

    fn bitor(self, other: RegSet) -> RegSet {
        RegSet(self.0 | other.0)
    }
}

impl BitAnd for RegSet {
    type Output = RegSet;

    fn bitand(self, other: RegSet) -> RegSet {
        RegSet(self.0 & other.0)
    }
}

impl Sub for RegSet {
    type Output = RegSet;

    fn sub(self, other: RegSet) -> RegSet {
        RegSet(self.0 & !other.0)
    }
}

impl fmt::Debug for Reg {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const NAMES: [&str; 8] = ["rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi"];
        match self.index() {
            index @ 0..8 => f.write_str(NAMES[index]),
            index @ 8..16 => write!(f, "r{index}"),
            16..REAL_COUNT => write!(f, "xmm{}", self.encoding()),
            index => write!(f, "%{index}"),
        }
    }
}
