//! Gives each stay in a register its register, block by block from the top.
//!
//! The plan of residency and the wishes are advice. This pass alone knows where every value
//! is, and stores, reloads or moves one whenever an instruction or an edge requires it.

use super::costs::Costs;
use super::edits::{Edits, Move};
use super::joins::Seat;
use super::liveness::Liveness;
use super::program::{Mask, Program, bit, members};
use super::registers::{Held, Registers};
use super::residency::Residency;
use super::spans::Spans;
use super::wishes::{WishId, Wishes};
use crate::cfg::Block;
use crate::machine::{Function, Reg};
use cranelift_codegen::CodegenResult;

/// Small costs, in moves, that settle what the wishes leave open.
const RESERVED_COST: f32 = 0.1;
const FIRST_SAVE_COST: f32 = 0.2;

/// A little less than they say, so that a gain of exactly that much exceeds them.
const ONE_MOVE: f32 = 0.9;
const TWO_MOVES: f32 = 1.9;

/// How many joins ahead a value looks for a register to aim at.
const LOOKAHEAD: usize = 6;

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
    pub seats: Vec<Seat>,
    pub exits: Vec<Held>,
    pub exit_spans: Spans,
    /// The registers that the next join and the loop's header will want.
    reserved: Mask,
    /// The callee-saved registers that nothing has used yet.
    untouched: Mask,
}

/// Rewrites the operands in place, and returns what must go between the instructions.
pub fn run(
    function: &mut Function,
    program: &Program,
    liveness: &Liveness,
    residency: &Residency,
    wishes: &Wishes,
) -> CodegenResult<Edits> {
    let mut assigner = Assigner {
        program,
        wishes,
        liveness,
        residency,
        edits: Edits {
            births: vec![None; program.values.len()],
            list: Vec::with_capacity(program.steps.len() / 2),
            moves: Vec::with_capacity(program.steps.len() / 2),
            ..Edits::default()
        },
        registers: Registers::new(program.values.len()),
        block: Block::ENTRY,
        weight: 0.0,
        seats: vec![Seat::default(); residency.entries.len()],
        exits: Vec::with_capacity(residency.entries.len()),
        exit_spans: Spans::with_capacity(program.blocks.len()),
        reserved: 0,
        untouched: program.callee_saved,
    };
    for block in program.cfg.blocks() {
        assigner.enter(block);
        let mut insts = std::mem::take(&mut function.blocks[block].insts);
        for (step, inst) in program.blocks[block].steps.clone().zip(&mut insts) {
            assigner.instruction(function, step, inst)?;
        }
        function.blocks[block].insts = insts;
        assigner.leave();
    }
    assigner.connect_joins();
    Ok(assigner.edits)
}

impl Assigner<'_> {
    /// The join that the current block jumps to.
    fn next_join(&self) -> Option<Block> {
        let succ = self.program.cfg[self.block].succs.first().copied();
        succ.filter(|&succ| self.program.blocks[succ].is_join)
    }

    fn enter(&mut self, block: Block) {
        (self.block, self.weight) = (block, self.program.weight(block));
        self.registers.clear();
        self.reserved = 0;
        if self.program.blocks[block].is_join {
            self.seat_entries();
        } else {
            self.inherit();
        }
        let ahead = [self.program.cfg[block].loop_header, self.next_join()];
        let joins = ahead.into_iter().flatten();
        self.reserved = joins.fold(0, |mask, join| mask | self.seats_of(join));
    }

    fn inherit(&mut self) {
        let (block, residency) = (self.block, self.residency);
        let start = self.program.blocks[block].steps.start;
        for at in self.exit_spans.of(self.program.cfg[block].preds[0]) {
            let held = self.exits[at];
            let lingers = self.should_linger(held);
            self.registers.lingering |= if lingers { bit(held.real) } else { 0 };
            let mut entries = residency.entries[residency.entries_of(block)].iter();
            if let Some(entry) = entries.find(|entry| entry.value == held.value) {
                self.registers.put(Held {
                    wish: entry.wish,
                    ..held
                });
            } else if lingers || residency.may_be_read(held.value, start) {
                self.registers.put(Held {
                    wish: WishId::NONE,
                    ..held
                });
            } else if !held.stored && self.liveness.contains(block, held.value) {
                self.save(start, held);
            }
        }
        // A move here stands for one on each branch below. A call in the block makes its own.
        let is_worthwhile =
            self.program.cfg[block].succs.len() > 1 && self.program.blocks[block].calls == 0;
        for real in members(self.registers.occupied) {
            if is_worthwhile && self.program.callee_saved & bit(real) == 0 {
                self.shelter(start, real);
            } else {
                self.settle(self.registers.get(real));
            }
        }
    }

    /// On a detour through a call, a value in a callee-saved register keeps it if the join wants
    /// it back. Whatever the plan would move into that register and out again is stored instead.
    fn should_linger(&self, held: Held) -> bool {
        let (program, block) = (self.program, self.block);
        let is_wanted = |join| {
            let mut entries = self.residency.entries[self.residency.entries_of(join)].iter();
            entries.any(|entry| program.source(block, join, entry.value) == held.value)
        };
        program.blocks[block].calls > 0
            && program.callee_saved & bit(held.real) != 0
            && self.next_join().is_some_and(is_wanted)
    }

    fn leave(&mut self) {
        let held = members(self.registers.occupied).map(|real| self.registers.get(real));
        self.exits.extend(held);
        self.exit_spans.end_block(self.exits.len());
        if let Some(join) = self.next_join().filter(|&join| join > self.block) {
            self.propose_seats(join);
        }
    }

    /// Makes sure that the value's home holds it before `step`.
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
            if let Some(to) = self.cheapest(free, &costs).filter(pays) {
                let first = self.edits.moves.len();
                self.edits.moves.push(Move {
                    to,
                    from: real,
                    value: held.value,
                    is_home: false,
                });
                self.edits.shuffle(step, first, self.registers.occupied);
                self.registers.take(real);
                held.real = to;
            }
        }
        self.settle(held);
    }

    /// Puts a value in its register, and proposes that register to the join it flows into.
    pub fn settle(&mut self, held: Held) {
        self.registers.put(held);
        self.untouched &= !bit(held.real);
        if let Some(target) = self.wishes[held.wish].target {
            self.seats[target as usize].real.get_or_insert(held.real);
        }
    }

    /// The wish's own costs, and the pull of the first join ahead that has a register for it.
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
    pub fn choose(&self, free: Mask, wish: WishId) -> Option<Reg> {
        if wish != WishId::NONE {
            return self.cheapest(free, &self.costs(wish, None));
        }
        let shunned = [
            self.reserved | self.program.callee_saved,
            self.reserved | self.untouched,
            self.untouched,
            0,
        ];
        shunned
            .into_iter()
            .find_map(|shunned| members(free & !shunned).next())
    }

    /// Among equals, the registers that calls destroy go first, and of those the ones
    /// with the shortest encodings.
    pub fn cheapest(&self, free: Mask, costs: &Costs) -> Option<Reg> {
        let saved = self.program.callee_saved;
        let mut costs = *costs;
        costs.charge(self.reserved & free, RESERVED_COST * self.weight);
        costs.charge(self.untouched & free, FIRST_SAVE_COST * self.weight);
        let best = costs.cheapest(free);
        members(best & !saved)
            .next()
            .or_else(|| members(best).next())
    }

    /// The registers that `value` could be in.
    pub fn registers_for(&self, value: Reg) -> Mask {
        self.program.registers(self.program.value(value).class)
    }
}
