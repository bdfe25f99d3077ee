//! The five flags that conditions read.

use super::{Bits, Unknown};
use crate::cond::Cond;

#[derive(Clone, Copy)]
pub struct Flags<'a> {
    pub carry: Bits<'a>,
    pub parity: Bits<'a>,
    pub zero: Bits<'a>,
    pub sign: Bits<'a>,
    pub overflow: Bits<'a>,
}

impl<'a> Flags<'a> {
    pub const WIDTH: u32 = 5;

    pub fn unpack(bits: Bits<'a>) -> Self {
        Flags {
            carry: bits.bit(0),
            parity: bits.bit(1),
            zero: bits.bit(2),
            sign: bits.bit(3),
            overflow: bits.bit(4),
        }
    }

    pub fn pack(self) -> Bits<'a> {
        let all = [self.carry, self.parity, self.zero, self.sign, self.overflow];
        Bits::join(Flags::WIDTH, |index| all[index as usize])
    }

    /// Every flag but the carry is undefined.
    pub fn only_carry(carry: Bits<'a>) -> Self {
        Flags::unpack(carry.below(carry.any(Unknown::Undefined, Flags::WIDTH - 1)))
    }

    /// The flags that a logical operation with this result leaves.
    pub fn of_logic(result: Bits<'a>) -> Self {
        let clear = result.sized(1, 0);
        Flags {
            carry: clear,
            parity: (0..8).fold(!clear, |even, index| even ^ result.bit(index)),
            zero: result.is_zero(),
            sign: result.sign(),
            overflow: clear,
        }
    }

    /// The flags of `a + b + carry`.
    pub fn of_sum(a: Bits<'a>, b: Bits<'a>, carry: Bits<'a>) -> Self {
        let sum = a + b + carry.zext(a.width());
        Flags {
            carry: sum.ult(a) | carry & sum.equals(a),
            overflow: a.sum_overflows(b, sum),
            ..Flags::of_logic(sum)
        }
    }

    /// The flags of `a - b - borrow`.
    pub fn of_difference(a: Bits<'a>, b: Bits<'a>, borrow: Bits<'a>) -> Self {
        let difference = a - b - borrow.zext(a.width());
        let result = Flags::of_logic(difference);
        Flags {
            carry: a.ult(b) | borrow & a.equals(b),
            overflow: result.sign ^ (a.slt(b) | borrow & a.equals(b)),
            ..result
        }
    }

    pub fn satisfy(self, cond: Cond) -> Bits<'a> {
        match cond {
            Cond::O => self.overflow,
            Cond::B => self.carry,
            Cond::E => self.zero,
            Cond::Be => self.carry | self.zero,
            Cond::S => self.sign,
            Cond::P => self.parity,
            Cond::L => self.sign ^ self.overflow,
            Cond::Le => (self.sign ^ self.overflow) | self.zero,
            Cond::FloatEq => self.zero & !self.parity,
            _ => !self.satisfy(cond.opposite()),
        }
    }
}
