//! Memory as bytes at symbolic addresses.

use crate::meaning::Bits;
use crate::prove::term::Terms;
use crate::types::Type;

/// A program's own addresses lie below this, as they do on x86-64.
const END_OF_HEAP: u128 = 1 << 47;
const SLOTS: u128 = 0x7000 << 48;
const TABLES: u128 = 0x6000 << 48;

pub fn slot_address(index: u128) -> u128 {
    SLOTS | index << 32
}

pub fn table_address(index: u128) -> u128 {
    TABLES | index << 32
}

/// Whether so many bytes from this address are neither a slot's nor a table's.
pub fn is_in_heap(address: Bits<'_>, size: u32) -> Bits<'_> {
    address.ult(address.like(END_OF_HEAP - u128::from(size)))
}

/// What memory held at first, as far as anything has asked. Both sides share it.
#[derive(Default)]
pub struct Initial<'a>(Vec<(Bits<'a>, Bits<'a>)>);

impl<'a> Initial<'a> {
    fn byte(&mut self, terms: &'a Terms, address: Bits<'a>) -> Bits<'a> {
        let mut earlier = self.0.iter();
        if let Some(&(_, byte)) = earlier.find(|read| read.0.handle() == address.handle()) {
            return byte;
        }
        let same = |byte, &(other, read): &(Bits<'a>, _)| address.equals(other).select(read, byte);
        let byte = self.0.iter().fold(terms.variable(8, Type::I8), same);
        self.0.push((address, byte));
        byte
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

struct Write<'a> {
    happens: Bits<'a>,
    address: Bits<'a>,
    byte: Bits<'a>,
}

/// The stores of one side, in order.
#[derive(Default)]
pub struct Writes<'a>(Vec<Write<'a>>);

impl<'a> Writes<'a> {
    pub fn store(&mut self, happens: Bits<'a>, address: Bits<'a>, bits: Bits<'a>) {
        self.0.extend((0..bits.width() / 8).map(|index| Write {
            happens,
            address: address + address.like(index.into()),
            byte: bits.lane(8, index),
        }));
    }

    /// A byte, and whether it has been written.
    pub fn load(
        &self,
        terms: &'a Terms,
        initial: &mut Initial<'a>,
        address: Bits<'a>,
    ) -> (Bits<'a>, Bits<'a>) {
        let first = (initial.byte(terms, address), terms.number(1, 0));
        self.0.iter().fold(first, |(byte, is_written), write| {
            let hits = write.happens & address.equals(write.address);
            (hits.select(write.byte, byte), is_written | hits)
        })
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}
