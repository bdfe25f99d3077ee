//! What the search is asked, and the actions that it answers with.

use super::{Instruction, Mask, Pick, cost};
use crate::dag::Op;
use crate::types::Type;
use smallvec::SmallVec;

/// A step of the search. The first ones are the sources.
pub type Id = usize;

/// A value that bytes are taken from.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Source {
    /// Its bytes, once in a vector register. Those known to be equal have one name.
    pub holds: Mask,
    /// The bytes whose top bit is known to be clear.
    pub nonnegative: u16,
    /// Its type, if it starts in a general register.
    pub gpr: Option<Type>,
    /// Its size, if it is a load that one instruction could take as an operand.
    pub load: Option<usize>,
    /// Whether it is needed afterwards, so that an instruction may not overwrite it.
    pub stays: bool,
}

impl Source {
    /// The cost of bringing it into a vector register.
    pub(super) fn cost(&self) -> i32 {
        let narrow = self.gpr.is_some_and(|ty| ty.bytes() < 4);
        match (self.load, self.gpr) {
            (Some(_), _) if narrow => cost::LOAD + cost::TRANSFER,
            (Some(_), _) => cost::LOAD,
            _ if narrow && self.holds.contains(Pick::ZERO) => cost::LOGIC + cost::TRANSFER,
            (None, Some(_)) => cost::TRANSFER,
            (None, None) => 0,
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Request {
    /// In the names that the sources give their bytes.
    pub want: Mask,
    pub sources: SmallVec<[Source; Pick::CONSTANT_SOURCE]>,
    /// The bytes of [`Pick::CONSTANT_SOURCE`].
    pub constant: [u8; 16],
    /// Whether to prefer the instructions meant for floats.
    pub float: bool,
    /// Whether the sources are likely to be pairs.
    pub is_paired: bool,
    /// Whether to take the first sequence that is found, and not look for a cheaper one.
    pub quick: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Action {
    Source(usize),
    Constant(u128),
    /// The operands are earlier actions. An `insertlane` takes its second as the scalar it is.
    Run(Instruction, [Id; 2]),
}

/// Whether an operand can stay where it is: in a general register, or in `load` bytes of memory.
pub(super) fn absorbs(instruction: &Instruction, slot: usize, load: Option<usize>) -> bool {
    (instruction.op, slot) == (Op::Insertlane, 1)
        || load.is_some_and(|bytes| instruction.memory() == Some((slot, bytes)))
}
