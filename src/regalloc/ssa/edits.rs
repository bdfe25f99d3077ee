//! What assignment adds to the function, before spill slots are known.

use super::program::{Mask, Program};
use crate::cfg::Block;
use crate::machine::Reg;
use crate::table::{Table, elements};
use std::ops::Range;

/// One move of a parallel set. Each end is a real register, or a value, which stands for
/// its home: its spill slot, or the constant that it is.
#[derive(Clone, Copy)]
pub struct Move {
    pub to: Reg,
    pub from: Reg,
    /// What is moved, by its name at the source.
    pub value: Reg,
    /// The value's home is known to hold it.
    pub is_home: bool,
}

#[derive(Clone)]
pub enum Action {
    /// A store that is needed unless the value is stored where it is defined.
    Store { value: Reg, from: Reg },
    /// A range of [`Edits::moves`], and the registers that must survive them.
    Parallel { moves: Range<u32>, occupied: Mask },
    /// The instruction itself reads this value's slot.
    ReadSlot(Reg),
    /// One of the assignments to value labels, and whether its value's home holds that.
    Label {
        index: u32,
        real: Option<Reg>,
        stored: bool,
    },
}

#[derive(Clone)]
pub struct Edit {
    /// The step that this goes before.
    pub step: u32,
    pub action: Action,
}

/// Where a value first is.
#[derive(Clone, Copy)]
pub struct Birth {
    /// The step before which it can be stored.
    pub step: u32,
    pub real: Reg,
}

elements!(Edit, Move, Option<Birth>);

pub struct Edits {
    /// Those of one step are in order.
    pub list: Table<Edit>,
    pub moves: Table<Move>,
    /// By [`Reg::index`]. A terminator's result has none.
    pub births: Table<Option<Birth>>,
    /// The block of each [`Action::Store`], by value.
    pub stores: Table<(Reg, Block)>,
    /// The parameters that are passed in their slots, and their blocks.
    pub slot_params: Vec<(Reg, Block)>,
    /// Those of them that are passed in a register too.
    pub born_stored: Vec<Reg>,
}

impl Edits {
    pub fn new(program: &Program) -> Edits {
        Edits {
            list: Table::with_capacity(program.steps.len() / 2),
            moves: Table::with_capacity(program.steps.len() / 2),
            births: Table::filled(None, program.values.len()),
            stores: Table::new(),
            slot_params: Vec::new(),
            born_stored: Vec::new(),
        }
    }

    #[inline]
    pub fn push(&mut self, step: usize, action: Action) {
        let step = step as u32;
        self.list.push(Edit { step, action });
    }

    pub fn store(&mut self, block: Block, step: usize, value: Reg, from: Reg) {
        self.stores.push((value, block));
        self.push(step, Action::Store { value, from });
    }

    /// Groups the moves from `first` on.
    #[inline]
    pub fn group_moves(&mut self, step: usize, first: usize, occupied: Mask) {
        if first < self.moves.len() {
            let moves = first as u32..self.moves.len() as u32;
            self.push(step, Action::Parallel { moves, occupied });
        }
    }
}
