//! What is in each real register at one point.

use super::program::{Mask, Touch, WishId, bit};
use crate::machine::Reg;
use crate::machine::reg::REAL_COUNT;
use crate::table::{Table, elements};

/// A value in a register.
#[derive(Clone, Copy)]
pub struct Held {
    pub value: Reg,
    pub real: Reg,
    /// Its home holds it too.
    pub stored: bool,
    pub wish: WishId,
}

elements!(Held);

pub struct Registers {
    held: [Held; REAL_COUNT],
    pub occupied: Mask,
    /// The values in these stay to the end of the block, though the plan lets them go.
    pub lingering: Mask,
    /// By [`Reg::index`], the register that each value was last put in.
    latest: Table<u8>,
}

impl Registers {
    pub fn new(values: usize) -> Registers {
        let nothing = Held {
            value: Reg::from_index(0),
            real: Reg::from_index(0),
            stored: false,
            wish: WishId::NONE,
        };
        Registers {
            held: [nothing; REAL_COUNT],
            occupied: 0,
            lingering: 0,
            latest: Table::filled(0, values),
        }
    }

    pub fn clear(&mut self) {
        (self.occupied, self.lingering) = (0, 0);
    }

    #[inline]
    pub fn find(&self, value: Reg) -> Option<Reg> {
        let real = Reg::from_index(usize::from(self.latest[value.index()]) % REAL_COUNT);
        (self.occupied & bit(real) != 0 && self.held[real.index()].value == value).then_some(real)
    }

    #[inline]
    pub fn get(&self, real: Reg) -> Held {
        self.held[real.index()]
    }

    #[inline]
    pub fn set_wish(&mut self, real: Reg, wish: WishId) {
        self.held[real.index()].wish = wish;
    }

    #[inline]
    pub fn put(&mut self, held: Held) {
        self.held[held.real.index()] = held;
        self.occupied |= bit(held.real);
        self.latest[held.value.index()] = held.real.index() as u8;
    }

    /// Whether the value stays in a register after this read.
    #[inline]
    pub fn keeps(&self, touch: &Touch) -> bool {
        let lingers = |real| self.lingering & bit(real) != 0;
        touch.keep || self.lingering != 0 && self.find(touch.value).is_some_and(lingers)
    }

    #[inline]
    pub fn take(&mut self, real: Reg) -> Held {
        self.occupied &= !bit(real);
        self.lingering &= !bit(real);
        self.get(real)
    }
}
