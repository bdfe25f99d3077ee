//! Gives each stay in a register its register, block by block from the top.
//!
//! The plan of residency and the wishes are advice. This pass alone knows where every value
//! is, and stores, reloads or moves one whenever an instruction or an edge requires it.

use super::assigner::{Assigner, Seat};
use super::edits::{Action, Edits};
use super::liveness::Liveness;
use super::program::{Program, WishId, bit, members};
use super::registers::{Held, Registers};
use super::residency::Residency;
use super::spans::Spans;
use super::wishes::Wishes;
use crate::cfg::Block;
use crate::machine::{Function, Reg};
use crate::regalloc::labels::Assignment;
use cranelift_codegen::CodegenResult;

/// Rewrites the operands in place, and returns what must go between the instructions.
pub fn run(
    function: &mut Function,
    program: &Program,
    liveness: &Liveness,
    residency: &Residency,
    wishes: &Wishes,
    labels: &[Assignment],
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
    let mut labels = (0..).zip(labels).peekable();
    for block in program.cfg.blocks() {
        assigner.enter(block);
        let mut insts = std::mem::take(&mut function.blocks[block].insts);
        let steps = program.blocks[block].steps.clone();
        for (step, inst) in steps.clone().zip(&mut insts) {
            while let Some((index, assignment)) = labels
                .next_if(|(_, next)| next.block == block && steps.start + next.position == step)
            {
                assigner.mark_label(step, index, assignment.value);
            }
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
            } else if !held.stored && self.liveness.contains(self.program, block, held.value) {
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

    fn mark_label(&mut self, step: usize, index: u32, value: Option<Reg>) {
        let real = value.and_then(|value| self.registers.find(value));
        let stored = match real {
            Some(real) => self.registers.get(real).stored,
            None => value.is_some_and(|value| self.is_surely_live(step, value)),
        };
        let action = Action::Label {
            index,
            real,
            stored,
        };
        self.edits.push(step, action);
    }

    /// A dead value's slot may be another's.
    fn is_surely_live(&self, step: usize, value: Reg) -> bool {
        let (program, block) = (self.program, self.block);
        let is_new = self.edits.births[value.index()].is_some_and(|it| it.step as usize == step);
        let is_new_param = step == program.blocks[block].steps.start
            && program.param_position(block, value).is_some()
            && self.liveness.lists(block, value);
        let outlives_block = (program.cfg[block].succs.last()).is_some_and(|&next| {
            program.cfg.dominates(program.value(value).block, block)
                && program.param_position(next, value).is_none()
                && self.liveness.contains(program, next, value)
        });
        is_new || is_new_param || outlives_block
    }

    fn leave(&mut self) {
        let held = members(self.registers.occupied).map(|real| self.registers.get(real));
        self.exits.extend(held);
        self.exit_spans.end_block(self.exits.len());
        if let Some(join) = self.next_join().filter(|&join| join > self.block) {
            self.propose_seats(join);
        }
    }
}
