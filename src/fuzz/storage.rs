//! The memory and the slots of an interpreted run. It tells a trap from what CLIF leaves undefined.

use super::pages::GUARD_BYTES;
use cranelift_codegen::ir::{MemFlagsData, TrapCode};
use std::ops::Range;

const MEMORY: u64 = 1 << 40;
const SLOTS: u64 = 1 << 44;
/// So that no index leads from one slot into another.
const SLOT_SPACING: u64 = 1 << 20;
/// No process maps the addresses below this.
const LOWEST_MAPPED: u64 = 1 << 16;

pub enum Fault {
    Trap(TrapCode),
    Undefined,
}

pub struct Storage {
    pub memory: Vec<u8>,
    /// Those of every active function. A byte is absent until it is written.
    pub slots: Vec<Vec<Option<u8>>>,
    /// Moves every address, which must not change what a program does.
    shift: u64,
}

enum Target {
    Memory(Range<usize>),
    Slot(usize, Range<usize>),
}

impl Storage {
    pub fn new(memory: &[u8], shift: u64) -> Storage {
        Storage {
            memory: memory.to_vec(),
            slots: Vec::new(),
            shift,
        }
    }

    pub fn memory_address(&self) -> u64 {
        MEMORY + self.shift
    }

    pub fn slot_address(&self, slot: usize) -> u64 {
        SLOTS + self.shift + slot as u64 * SLOT_SPACING
    }

    fn find(&self, address: u64, bytes: usize, flags: MemFlagsData) -> Result<Target, Fault> {
        let range = |start: u64, length: usize| {
            let offset = usize::try_from(address.checked_sub(start)?).ok()?;
            (offset.checked_add(bytes)? <= length).then_some(offset..offset + bytes)
        };
        if flags.aligned() && !address.is_multiple_of(bytes as u64) {
            return Err(Fault::Undefined);
        }
        if let Some(range) = range(self.memory_address(), self.memory.len()) {
            return Ok(Target::Memory(range));
        }
        let slot = (address.wrapping_sub(self.slot_address(0)) / SLOT_SPACING) as usize;
        let contents = self.slots.get(slot);
        if let Some(range) = contents.and_then(|it| range(self.slot_address(slot), it.len())) {
            return Ok(Target::Slot(slot, range));
        }
        let unmapped =
            address < LOWEST_MAPPED || address.abs_diff(self.memory_address()) < GUARD_BYTES;
        Err(flags
            .trap_code()
            .filter(|_| unmapped)
            .map_or(Fault::Undefined, Fault::Trap))
    }

    pub fn load(&self, address: u64, bytes: &mut [u8], flags: MemFlagsData) -> Result<(), Fault> {
        match self.find(address, bytes.len(), flags)? {
            Target::Memory(range) => bytes.copy_from_slice(&self.memory[range]),
            Target::Slot(slot, range) => {
                for (byte, stored) in bytes.iter_mut().zip(&self.slots[slot][range]) {
                    *byte = stored.ok_or(Fault::Undefined)?;
                }
            }
        }
        Ok(())
    }

    pub fn store(&mut self, address: u64, bytes: &[u8], flags: MemFlagsData) -> Result<(), Fault> {
        match self.find(address, bytes.len(), flags)? {
            Target::Memory(range) => self.memory[range].copy_from_slice(bytes),
            Target::Slot(slot, range) => {
                for (stored, &byte) in self.slots[slot][range].iter_mut().zip(bytes) {
                    *stored = Some(byte);
                }
            }
        }
        Ok(())
    }
}
