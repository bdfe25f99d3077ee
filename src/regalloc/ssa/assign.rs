//! Gives each stay in a register its register, block by block from the top.
//!
//! The plan of residency and the wishes are advice. This pass alone knows where every value
//! is, and stores, reloads or moves one whenever an instruction or an edge requires it.

use super::assigner::{Assigner, Seat};
use super::edits::{Action, Edits};
use super::liveness::Liveness;
use super::program::{Mask, Program, Step, WishId, bit, members};
use super::registers::Registers;
use super::residency::Residency;
use super::spans::Spans;
use super::wishes::Wishes;
use crate::cfg::Block;
use crate::machine::{Function, Reg};
use crate::regalloc::labels::Assignment;
use crate::table::Table;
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
        edits: Edits::new(program),
        registers: Registers::new(program.values.len()),
        block: Block::ENTRY,
        weight: 0.0,
        seats: Table::filled(Seat::default(), residency.entries.len()),
        exits: Table::with_capacity(residency.entries.len()),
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
    #[inline]
    fn next_join(&self) -> Option<Block> {
        let succ = self.program.cfg[self.block].succs.first().copied();
        succ.filter(|&succ| self.program.blocks[succ].is_join())
    }

    fn enter(&mut self, block: Block) {
        (self.block, self.weight) = (block, self.program.weight(block));
        self.reserved = 0;
        match self.program.blocks[block].only_pred {
            Some(pred) => self.inherit(pred),
            None => self.seat_entries(),
        }
        // Many blocks hold only a jump, and choose no register.
        let steps = &self.program.steps[self.program.blocks[block].steps.clone()];
        if !steps.iter().all(Step::is_idle) {
            let ahead = [self.program.cfg[block].loop_header, self.next_join()];
            let joins = ahead.into_iter().flatten();
            self.reserved = joins.fold(0, |mask, join| mask | self.seats_of(join));
        }
    }

    fn inherit(&mut self, pred: Block) {
        let (block, residency) = (self.block, self.residency);
        let start = self.program.blocks[block].steps.start;
        if pred.as_u32() + 1 != block.as_u32() {
            self.resume(pred);
        }
        self.registers.lingering = self.lingerers();
        let mut unplanned = self.registers.occupied;
        for entry in &residency.entries[residency.entries_of(block)] {
            if let Some(real) = self.registers.find(entry.value) {
                self.registers.set_wish(real, entry.wish);
                unplanned &= !bit(real);
            }
        }
        for real in members(unplanned) {
            let held = self.registers.get(real);
            if self.registers.lingering & bit(real) != 0 || residency.may_be_read(held.value, start)
            {
                self.registers.set_wish(real, WishId::NONE);
                continue;
            }
            self.registers.take(real);
            if !held.stored && self.liveness.contains(self.program, block, held.value) {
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
                self.propose(self.registers.get(real));
            }
        }
    }

    /// On a detour through a call, a value in a callee-saved register keeps it if the join wants
    /// it back. Whatever the plan would move into that register and out again is stored instead.
    fn lingerers(&self) -> Mask {
        let (program, block) = (self.program, self.block);
        let Some(join) = self.next_join().filter(|_| program.blocks[block].calls > 0) else {
            return 0;
        };
        let entries = self.residency.entries[self.residency.entries_of(join)].iter();
        let wanted =
            entries.filter_map(|it| self.registers.find(program.source(block, join, it.value)));
        wanted.fold(0, |mask, real| mask | bit(real)) & program.callee_saved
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
        for real in members(self.registers.occupied) {
            self.exits.push(self.registers.get(real));
        }
        self.exit_spans.end_block(self.exits.len());
        if let Some(join) = self.next_join().filter(|&join| join > self.block) {
            self.propose_seats(join);
        }
    }
}
