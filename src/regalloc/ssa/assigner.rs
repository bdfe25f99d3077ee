//! The state of assignment, and how it picks a register for a value.

use super::costs::Costs;
use super::edits::{Edits, Move};
use super::liveness::Liveness;
use super::program::{Mask, Program, WishId, bit, members};
use super::registers::{Held, Registers};
use super::residency::Residency;
use super::spans::Spans;
use super::wishes::Wishes;
use crate::cfg::Block;
use crate::machine::Reg;
use crate::table::{Table, elements};

/// Small costs, in moves, that settle what the wishes leave open.
const RESERVED_COST: f32 = 0.1;
pub const FIRST_SAVE_COST: f32 = 0.2;

/// A little less than they say, so that a gain of exactly that much exceeds them.
const ONE_MOVE: f32 = 0.9;
const TWO_MOVES: f32 = 1.9;

/// How many joins ahead a value looks for a register to aim at.
const LOOKAHEAD: usize = 6;

/// The register of an entry of a join: a proposal until the join is reached.
#[derive(Clone, Copy, Default)]
pub struct Seat {
    pub real: Option<Reg>,
    /// The frequency of the predecessor that proposed it.
    pub weight: f32,
    pub stored: bool,
}

elements!(Seat);

pub struct Assigner<'a> {
    pub program: &'a Program,
    pub wishes: &'a Wishes,
    pub liveness: &'a Liveness,
    pub residency: &'a Residency,
    pub edits: Edits,
    pub registers: Registers,
    pub block: Block,
    pub weight: f32,
    /// By entry.
    pub seats: Table<Seat>,
    pub exits: Table<Held>,
    pub exit_spans: Spans,
    /// The registers that the next join and the loop's header will want.
    pub reserved: Mask,
    /// The callee-saved registers that nothing has used yet.
    pub untouched: Mask,
}

impl Assigner<'_> {
    /// Makes sure that the value's home holds it before `step`.
    #[inline]
    pub fn save(&mut self, step: usize, held: Held) {
        if !held.stored {
            self.edits.store(self.block, step, held.value, held.real);
        }
    }

    /// Settles the value in `real`, or moves it at once if that saves two later moves, or
    /// the one to a callee-saved register. Any other can wait, and may become part of a `lea`.
    pub fn shelter(&mut self, step: usize, real: Reg) {
        let mut held = self.registers.get(real);
        if held.wish != WishId::NONE {
            let free = self.registers_for(held.value) & !self.registers.occupied;
            let costs = self.costs(held.wish, None);
            let pays = |&to: &Reg| {
                let is_saved = self.program.callee_saved & bit(to) != 0;
                costs[real] - costs[to] > self.weight * if is_saved { ONE_MOVE } else { TWO_MOVES }
            };
            if costs[real] - costs.least(free) > self.weight * ONE_MOVE
                && let Some(to) = self.cheapest(free, &costs).filter(pays)
            {
                let first = self.edits.moves.len();
                self.edits.moves.push(Move {
                    to,
                    from: real,
                    value: held.value,
                    is_home: false,
                });
                self.edits.group_moves(step, first, self.registers.occupied);
                self.registers.take(real);
                held.real = to;
            }
        }
        self.settle(held);
    }

    /// Puts a value in its register, and proposes that register to the join it flows into.
    #[inline]
    pub fn settle(&mut self, held: Held) {
        self.registers.put(held);
        self.propose(held);
    }

    /// As [`Assigner::settle`], for a value that is in its register already.
    #[inline]
    pub fn propose(&mut self, held: Held) {
        self.untouched &= !bit(held.real);
        if let Some(target) = self.wishes[held.wish].target {
            self.seats[target as usize].real.get_or_insert(held.real);
        }
    }

    /// The wish's own costs, and the pull of the first join ahead that has a register for it.
    #[inline]
    pub fn costs(&self, wish: WishId, own_entry: Option<usize>) -> Costs {
        let mut wish = &self.wishes[wish];
        let (mut costs, mut pull) = (wish.costs, wish.pull);
        for _ in 0..LOOKAHEAD {
            let target = wish.target.map(|target| target as usize);
            let Some(target) = target.filter(|_| target != own_entry) else {
                break;
            };
            if let Some(real) = self.seats[target].real {
                costs[real] -= pull;
                break;
            }
            wish = &self.wishes[self.residency.entries[target].wish];
            pull = pull.min(wish.pull);
        }
        costs
    }

    /// The best of the `free` registers, which are of one class.
    #[inline]
    pub fn choose(&self, free: Mask, wish: WishId) -> Option<Reg> {
        if wish != WishId::NONE && free & free.wrapping_sub(1) != 0 {
            return self.cheapest(free, &self.costs(wish, None));
        }
        let unless = |shunned: Mask, otherwise: Mask| match free & !shunned {
            0 => otherwise,
            rest => rest,
        };
        let touched = unless(self.reserved | self.untouched, unless(self.untouched, free));
        members(unless(self.reserved | self.program.callee_saved, touched)).next()
    }

    /// Among equals, the registers that calls destroy go first, and of those the ones
    /// with the shortest encodings.
    pub fn cheapest(&self, free: Mask, costs: &Costs) -> Option<Reg> {
        let saved = self.program.callee_saved;
        let mut costs = *costs;
        costs.charge(self.reserved & free, RESERVED_COST * self.weight);
        if self.untouched & free != 0 {
            costs.charge(self.untouched & free, FIRST_SAVE_COST * self.weight);
        }
        let best = costs.cheapest(free);
        members(best & !saved)
            .next()
            .or_else(|| members(best).next())
    }

    /// The registers that `value` could be in.
    #[inline]
    pub fn registers_for(&self, value: Reg) -> Mask {
        self.program.registers(self.program.value(value).class)
    }
}
