//! Gives each stay in a register its register, block by block from the top.
//!
//! The plan of residency and the wishes are advice. This pass alone knows where every value
//! is, and stores, reloads or moves one whenever an instruction or an edge requires it.

use super::costs::Costs;
use super::edits::{Birth, Edits, Move};
use super::liveness::Liveness;
use super::program::{Mask, Program, bit, class_mask, members};
use super::residency::{EDGE_SIZE_COST, Residency};
use super::spans::Spans;
use super::wishes::{WishId, Wishes};
use crate::cfg::Block;
use crate::machine::reg::REAL_COUNT;
use crate::machine::{Class, Function, Reg};
use cranelift_codegen::CodegenResult;
use smallvec::SmallVec;

/// Small costs, in moves, that settle what the wishes leave open.
const RESERVED_COST: f32 = 0.1;
const FIRST_SAVE_COST: f32 = 0.2;

/// How many joins ahead a value looks for a register to aim at.
const LOOKAHEAD: usize = 6;

/// A value in a register.
#[derive(Clone, Copy)]
pub struct Held {
    pub value: Reg,
    pub real: Reg,
    /// Its home holds it too.
    pub stored: bool,
    pub wish: WishId,
}

/// The contents of the real registers.
pub struct Registers {
    held: [Held; REAL_COUNT],
    pub occupied: Mask,
    /// By [`Reg::index`], the register that each value was last put in.
    latest: Vec<u8>,
}

impl Registers {
    pub fn find(&self, value: Reg) -> Option<Reg> {
        let real = Reg::from_index(self.latest[value.index()].into());
        (self.occupied & bit(real) != 0 && self.get(real).value == value).then_some(real)
    }

    pub fn get(&self, real: Reg) -> Held {
        self.held[real.index()]
    }

    pub fn put(&mut self, held: Held) {
        self.held[held.real.index()] = held;
        self.occupied |= bit(held.real);
        self.latest[held.value.index()] = held.real.index() as u8;
    }

    pub fn take(&mut self, real: Reg) -> Held {
        self.occupied &= !bit(real);
        self.get(real)
    }
}

/// The register of an entry of a join: a proposal until the join is reached.
#[derive(Clone, Copy, Default)]
struct Seat {
    real: Option<Reg>,
    /// The frequency of the predecessor that proposed it.
    weight: f32,
    stored: bool,
}

pub struct Assigner<'a> {
    pub program: &'a Program,
    pub wishes: &'a Wishes,
    liveness: &'a Liveness,
    residency: &'a Residency,
    pub edits: Edits,
    pub registers: Registers,
    pub block: Block,
    pub weight: f32,
    /// By entry.
    seats: Vec<Seat>,
    exits: Vec<Held>,
    exit_spans: Spans,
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
    let nothing = Held {
        value: Reg::from_index(0),
        real: Reg::from_index(0),
        stored: false,
        wish: WishId::NONE,
    };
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
        registers: Registers {
            held: [nothing; REAL_COUNT],
            occupied: 0,
            latest: vec![0; program.values.len()],
        },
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
    for join in program
        .cfg
        .blocks()
        .filter(|&block| program.blocks[block].is_join)
    {
        assigner.connect(join);
    }
    Ok(assigner.edits)
}

impl Assigner<'_> {
    fn exit(&self, block: Block) -> &[Held] {
        &self.exits[self.exit_spans.of(block)]
    }

    fn at_exit(&self, block: Block, value: Reg) -> Option<Held> {
        self.exit(block)
            .iter()
            .copied()
            .find(|held| held.value == value)
    }

    fn seats_of(&self, block: Block) -> Mask {
        let seats = self
            .residency
            .entries_of(block)
            .filter_map(|index| self.seats[index].real);
        seats.fold(0, |mask, real| mask | bit(real))
    }

    /// The join that the current block jumps to.
    fn next_join(&self) -> Option<Block> {
        let succ = self.program.cfg[self.block].succs.first().copied();
        succ.filter(|&succ| self.program.blocks[succ].is_join)
    }

    fn enter(&mut self, block: Block) {
        (self.block, self.weight) = (block, self.program.weight(block));
        (self.registers.occupied, self.reserved) = (0, 0);
        if self.program.blocks[block].is_join {
            self.seat_entries();
        } else {
            self.inherit();
        }
        let ahead = [self.program.cfg[block].loop_header, self.next_join()];
        self.reserved = ahead
            .into_iter()
            .flatten()
            .fold(0, |mask, join| mask | self.seats_of(join));
    }

    fn inherit(&mut self) {
        let (block, residency) = (self.block, self.residency);
        for at in self.exit_spans.of(self.program.cfg[block].preds[0]) {
            let held = self.exits[at];
            let mut entries = residency.entries[residency.entries_of(block)].iter();
            if let Some(entry) = entries.find(|entry| entry.value == held.value) {
                self.registers.put(Held {
                    wish: entry.wish,
                    ..held
                });
            } else if !held.stored && self.liveness.contains(block, held.value) {
                self.save(self.program.blocks[block].steps.start, held);
            }
        }
        // A move here stands for one on each branch below. A call in the block makes its own.
        let steps = self.program.blocks[block].steps.clone();
        let is_worthwhile =
            self.program.cfg[block].succs.len() > 1 && self.program.blocks[block].calls == 0;
        for real in members(self.registers.occupied) {
            if is_worthwhile && self.program.callee_saved & bit(real) == 0 {
                self.shelter(steps.start, real);
            } else {
                self.settle(self.registers.get(real));
            }
        }
    }

    /// Seats first the values that stand to lose most by their second choice.
    fn seat_entries(&mut self) {
        let (program, block) = (self.program, self.block);
        let mut bids: SmallVec<[(f32, usize, Costs); 16]> = SmallVec::new();
        for index in self.residency.entries_of(block) {
            let entry = self.residency.entries[index];
            let mut costs = self.costs(entry.wish, Some(index));
            let mut stored = program.param_position(block, entry.value).is_none();
            for &pred in program.cfg[block]
                .preds
                .iter()
                .filter(|&&pred| pred < block)
            {
                if let Some(held) = self.at_exit(pred, program.source(pred, block, entry.value)) {
                    costs[held.real] -= program.weight(pred) + EDGE_SIZE_COST * self.weight;
                    stored &= held.stored;
                }
            }
            self.seats[index].stored = stored;
            let regret = costs.regret(self.registers_for(entry.value));
            bids.push((regret, index, costs));
        }
        bids.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (_, index, costs) in &bids {
            let entry = self.residency.entries[*index];
            let free =
                program.registers(program.value(entry.value).class) & !self.registers.occupied;
            let seat = Seat {
                real: self.cheapest(free, costs),
                ..self.seats[*index]
            };
            self.seats[*index] = seat;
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

    fn leave(&mut self) {
        self.exits
            .extend(members(self.registers.occupied).map(|real| self.registers.get(real)));
        self.exit_spans.end_block(self.exits.len());
        let Some(join) = self.next_join().filter(|&join| join > self.block) else {
            return;
        };
        for index in self.residency.entries_of(join) {
            let source = self
                .program
                .source(self.block, join, self.residency.entries[index].value);
            let seat = &mut self.seats[index];
            if let Some(real) = self
                .registers
                .find(source)
                .filter(|_| self.weight > seat.weight)
            {
                (seat.real, seat.weight) = (Some(real), self.weight);
            }
        }
    }

    /// Makes each edge into `join` deliver what the join expects.
    fn connect(&mut self, join: Block) {
        let (program, residency) = (self.program, self.residency);
        let held = |index: usize| {
            let Seat { real, stored, .. } = self.seats[index];
            Some(Held {
                value: residency.entries[index].value,
                real: real?,
                stored,
                wish: WishId::NONE,
            })
        };
        let mut seated = SmallVec::<[Held; 16]>::new();
        residency
            .entries_of(join)
            .filter_map(held)
            .for_each(|held| seated.push(held));
        let seat_of = |value| seated.iter().find(|seat| seat.value == value);
        let occupied = seated.iter().fold(0, |mask, seat| mask | bit(seat.real));
        let live = self.liveness.of(join).iter().map(|live| live.value);
        let slot_params: Vec<Reg> = live
            .filter(|&value| {
                program.param_position(join, value).is_some() && seat_of(value).is_none()
            })
            .collect();
        for &pred in &program.cfg[join].preds {
            let jump = program.blocks[pred].steps.end - 1;
            self.block = pred;
            for at in self.exit_spans.of(pred) {
                let held = self.exits[at];
                if !held.stored
                    && seat_of(held.value).is_none_or(|seat| seat.stored)
                    && program.param_position(join, held.value).is_none()
                    && self.liveness.contains(join, held.value)
                {
                    self.save(jump, held);
                    self.exits[at].stored = true;
                }
            }
            let first = self.edits.moves.len();
            let in_registers = seated.iter().map(|seat| (seat.real, seat.value));
            for (to, wanted) in in_registers.chain(slot_params.iter().map(|&param| (param, param)))
            {
                let value = program.source(pred, join, wanted);
                let held = self.at_exit(pred, value);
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
            self.edits.shuffle(jump, first, occupied);
        }
        if !slot_params.is_empty() {
            self.edits.slot_params[join] = slot_params;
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
            let cost = |real: Reg| costs[real];
            let pays = |&to: &Reg| {
                let is_saved = self.program.callee_saved & bit(to) != 0;
                cost(real) - cost(to) > self.weight * if is_saved { 0.9 } else { 1.9 }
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
            let Some(target) = wish
                .target
                .map(|t| t as usize)
                .filter(|&t| Some(t) != own_entry)
            else {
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
    fn cheapest(&self, free: Mask, costs: &Costs) -> Option<Reg> {
        let saved = self.program.callee_saved;
        let mut costs = *costs;
        costs.charge(self.reserved & free, RESERVED_COST * self.weight);
        costs.charge(self.untouched & free, FIRST_SAVE_COST * self.weight);
        let best = costs.cheapest(free);
        members(best & !saved)
            .next()
            .or_else(|| members(best).next())
    }

    pub fn class_of(&self, value: Reg) -> Class {
        self.program.value(value).class
    }

    /// The registers that `value` could be in.
    pub fn registers_for(&self, value: Reg) -> Mask {
        self.program.allocatable & class_mask(self.class_of(value))
    }
}
