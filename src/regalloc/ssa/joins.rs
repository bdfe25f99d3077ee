//! Chooses the registers at each join, and makes every edge deliver what the join expects.

use super::assigner::{Assigner, FIRST_SAVE_COST, Seat};
use super::costs::Costs;
use super::edits::{Birth, Move};
use super::program::{Mask, bit, members};
use super::registers::Held;
use super::residency::{EDGE_SIZE_COST, Entry};
use crate::cfg::Block;
use crate::machine::Reg;
use crate::table::{Table, elements};
use smallvec::SmallVec;

/// A loop's parameter is passed in its slot too if it changes on at most this share of entries.
const SELDOM_CHANGED: f32 = 0.5;

/// What an entry of a join would like.
#[derive(Clone, Copy)]
struct Bid {
    entry: u32,
    best: Mask,
    regret: f32,
}

elements!(Bid, Costs);

impl Assigner<'_> {
    #[inline]
    fn at_exit(&self, block: Block, value: Reg) -> Option<Held> {
        let exit = &self.exits[self.exit_spans.of(block)];
        exit.iter().copied().find(|held| held.value == value)
    }

    /// Fills the registers as they were at the end of `block`.
    pub fn resume(&mut self, block: Block) {
        self.registers.clear();
        for &held in &self.exits[self.exit_spans.of(block)] {
            self.registers.put(held);
        }
    }

    pub fn seats_of(&self, block: Block) -> Mask {
        let entries = self.residency.entries_of(block);
        let seats = entries.filter_map(|index| self.seats[index].real);
        seats.fold(0, |mask, real| mask | bit(real))
    }

    /// Seats first the values that stand to lose most by their second choice.
    pub fn seat_entries(&mut self) {
        let (program, block) = (self.program, self.block);
        self.registers.clear();
        let entries = self.residency.entries_of(block);
        if entries.is_empty() {
            return;
        }
        let (mut bids, mut prices) = (Table::<Bid>::new(), Table::<Costs>::new());
        for index in entries.clone() {
            let entry = self.residency.entries[index];
            let mut costs = self.costs(entry.wish, Some(index));
            let mut stored = program.param_position(block, entry.value).is_none();
            let preds = program.cfg[block].preds.iter();
            for &pred in preds.filter(|&&pred| pred < block) {
                if let Some(held) = self.at_exit(pred, program.source(pred, block, entry.value)) {
                    costs[held.real] -= program.weight(pred) + EDGE_SIZE_COST * self.weight;
                    stored &= held.stored;
                }
            }
            self.seats[index].stored = stored;
            let (best, regret) = costs.regret(self.registers_for(entry.value));
            bids.push(Bid {
                entry: index as u32,
                best,
                regret,
            });
            prices.push(costs);
        }
        // Floats that are not negative order as their bits do.
        bids.sort_by_key(|bid| !bid.regret.to_bits());
        for bid in bids.iter() {
            let index = bid.entry as usize;
            let entry = self.residency.entries[index];
            let free = self.registers_for(entry.value) & !self.registers.occupied;
            let is_clear = bid.best & free != 0 && bid.regret > FIRST_SAVE_COST * self.weight;
            self.seats[index].real = match is_clear {
                true => members(bid.best).next(),
                false => self.cheapest(free, &prices[index - entries.start]),
            };
            let seat = self.seats[index];
            let Some(real) = seat.real else { continue };
            self.settle(Held {
                value: entry.value,
                real,
                stored: seat.stored,
                wish: entry.wish,
            });
            if program.param_position(block, entry.value).is_some() {
                let step = program.blocks[block].steps.start as u32;
                self.edits.births[entry.value.index()] = Some(Birth { step, real });
            }
        }
    }

    /// Offers the join the registers that the current block ends with, if it is the busiest so far.
    pub fn propose_seats(&mut self, join: Block) {
        for index in self.residency.entries_of(join) {
            let value = self.residency.entries[index].value;
            let source = self.program.source(self.block, join, value);
            let seat = &mut self.seats[index];
            if self.weight > seat.weight
                && let Some(real) = self.registers.find(source)
            {
                (seat.real, seat.weight) = (Some(real), self.weight);
            }
        }
    }

    pub fn connect_joins(&mut self) {
        let program = self.program;
        let is_join = |&block: &Block| program.blocks[block].is_join();
        let joins: Table<Block> = program.cfg.blocks().skip(1).filter(is_join).collect();
        if joins.is_empty() {
            return;
        }
        joins.iter().for_each(|&join| self.store_unseated(join));
        let mut stores = Table::filled(0.0, program.values.len());
        for &(value, block) in self.edits.stores.iter() {
            stores[value.index()] += program.weight(block);
        }
        joins
            .iter()
            .for_each(|&join| self.move_to_seats(join, &stores));
    }

    fn seated(&self, join: Block) -> impl Iterator<Item = (Reg, Seat)> + Clone {
        let entries = self.residency.entries_of(join);
        let seats = entries.map(|index| (self.residency.entries[index].value, self.seats[index]));
        seats.filter(|(_, seat)| seat.real.is_some())
    }

    /// Stores the values that the join expects to find in memory.
    fn store_unseated(&mut self, join: Block) {
        let program = self.program;
        // The registers serve as a set of the values that arrive unstored.
        self.registers.clear();
        for index in self.residency.entries_of(join) {
            if let Seat {
                real: Some(real),
                stored: false,
                ..
            } = self.seats[index]
            {
                let Entry { value, wish, .. } = self.residency.entries[index];
                self.registers.put(Held {
                    value,
                    real,
                    stored: false,
                    wish,
                });
            }
        }
        for &pred in &program.cfg[join].preds {
            self.block = pred;
            for at in self.exit_spans.of(pred) {
                let held = self.exits[at];
                if !held.stored
                    && self.registers.find(held.value).is_none()
                    && program.param_position(join, held.value).is_none()
                    && self.liveness.contains(program, join, held.value)
                {
                    self.save(program.blocks[pred].steps.end - 1, held);
                    self.exits[at].stored = true;
                }
            }
        }
    }

    /// `stores` says how often each value is stored.
    fn move_to_seats(&mut self, join: Block, stores: &[f32]) {
        let program = self.program;
        let mut places = SmallVec::<[(Reg, Reg); 16]>::new();
        for (value, seat) in self.seated(join) {
            places.push((seat.real.unwrap_or(value), value));
        }
        let (seats, occupied) = (places.len(), self.seats_of(join));
        for param in self.liveness.of(join).iter().map(|live| live.value) {
            if program.param_position(join, param).is_none() {
                continue;
            }
            if places[..seats].iter().any(|&(_, value)| value == param) {
                if !self.is_cheaper_in_slot_too(join, param, stores[param.index()]) {
                    continue;
                }
                self.edits.births[param.index()] = None;
                self.edits.born_stored.push(param);
            }
            places.push((param, param));
            self.edits.slot_params.push((param, join));
        }
        for &pred in &program.cfg[join].preds {
            let first = self.edits.moves.len();
            self.resume(pred);
            for &(to, wanted) in &places {
                let value = program.source(pred, join, wanted);
                let held = self
                    .registers
                    .find(value)
                    .map(|real| self.registers.get(real));
                let from = held.map_or(value, |held| held.real);
                if from != to {
                    let is_home = held.is_none_or(|held| held.stored);
                    self.edits.moves.push(Move {
                        to,
                        from,
                        value,
                        is_home,
                    });
                }
            }
            let jump = program.blocks[pred].steps.end - 1;
            self.edits.group_moves(jump, first, occupied);
        }
    }

    /// Whether to store a parameter on the edges that change it, rather than in every iteration.
    /// Most of an interpreter's variables are left alone by most of its handlers.
    fn is_cheaper_in_slot_too(&self, join: Block, param: Reg, stores: f32) -> bool {
        let program = self.program;
        if stores == 0.0 || program.cfg[join].loop_header != Some(join) {
            return false;
        }
        let (mut changing, mut all) = (0.0, 0.0);
        for &pred in &program.cfg[join].preds {
            let changes = program.source(pred, join, param) != param;
            changing += if changes { program.weight(pred) } else { 0.0 };
            all += program.weight(pred);
        }
        changing <= SELDOM_CHANGED * stores.min(all)
    }
}
