//! Decides which values are in registers where, without yet saying in which.
//!
//! Within a block the value whose next read is furthest away makes room, as in Braun and
//! Hack's "Register Spilling and Live-Range Splitting for SSA-Form Programs". At a join the
//! predecessors vote by frequency. Back edges first vote for everything, and then, if that
//! proves wrong, by what they held in the first round. Last, each stay in a register is
//! cut back to the last read that it serves.

use super::liveness::Liveness;
use super::program::{BlockSteps, NextUse, Program, class_mask};
use super::spans::Spans;
use super::wishes::WishId;
use crate::cfg::Block;
use crate::machine::{Class, Function, Inst, Operand, Reg};
use smallvec::SmallVec;
use std::ops::Range;

/// Calls that together run less often than this do not repay saving a register for them.
const RARE_CALLS: f32 = 1.0 / 32.0;

/// What an instruction on an edge costs for its size, as a share of the join's frequency.
pub const EDGE_SIZE_COST: f32 = 1.0 / 32.0;

/// A value that is in a register on entry to a block.
#[derive(Clone, Copy)]
pub struct Entry {
    pub value: Reg,
    /// Some read finds the value in that register. The finished plan has no other entries.
    needed: bool,
    pub wish: WishId,
}

#[derive(Clone, Copy)]
enum Latest {
    Entry(u32),
    Touch(u32),
}

#[derive(Clone, Copy)]
struct Resident {
    value: Reg,
    next: NextUse,
    /// Memory holds the value too.
    clean: bool,
    /// What must keep the value in its register if it is read again.
    latest: Latest,
}

pub struct Residency {
    pub entries: Vec<Entry>,
    entry_spans: Spans,
    exits: Vec<Resident>,
    exit_spans: Spans,
}

impl Residency {
    /// Also sets `keep` and `reloaded` in every touch.
    pub fn plan(function: &Function, program: &mut Program, liveness: &Liveness) -> Residency {
        let mut residency = Planner::new(function, program, liveness, None).run();
        if residency.back_edges_disagree(program) {
            residency = Planner::new(function, program, liveness, Some(&residency)).run();
        }
        residency.propagate_needs(program);
        residency.keep_arguments(program);
        residency.drop_needless_entries(program);
        residency
    }

    fn with_capacity(blocks: usize) -> Residency {
        Residency {
            entries: Vec::with_capacity(8 * blocks),
            entry_spans: Spans::with_capacity(blocks),
            exits: Vec::with_capacity(8 * blocks),
            exit_spans: Spans::with_capacity(blocks),
        }
    }

    /// Indices into [`Residency::entries`].
    pub fn entries_of(&self, block: Block) -> Range<usize> {
        self.entry_spans.of(block)
    }

    pub fn holds_at_exit(&self, block: Block, value: Reg) -> bool {
        self.at_exit(block, value).is_some()
    }

    fn exit(&self, block: Block) -> &[Resident] {
        &self.exits[self.exit_spans.of(block)]
    }

    fn at_exit(&self, block: Block, value: Reg) -> Option<&Resident> {
        self.exit(block)
            .iter()
            .find(|resident| resident.value == value)
    }

    fn back_edges_disagree(&self, program: &Program) -> bool {
        program.cfg.blocks().any(|block| {
            let mut latches = program.cfg[block]
                .preds
                .iter()
                .filter(|&&pred| pred >= block);
            latches.any(|&latch| {
                self.entries[self.entries_of(block)].iter().any(|entry| {
                    !self.holds_at_exit(latch, program.source(latch, block, entry.value))
                })
            })
        })
    }

    /// Keeps a value in its register from `latest` on. Returns whether that is news to an entry.
    fn keep(&mut self, program: &mut Program, latest: Latest) -> bool {
        match latest {
            Latest::Entry(index) => {
                !std::mem::replace(&mut self.entries[index as usize].needed, true)
            }
            Latest::Touch(index) => {
                program.touches[index as usize].keep = true;
                false
            }
        }
    }

    fn propagate_needs(&mut self, program: &mut Program) {
        let mut pending = Vec::new();
        for block in program.cfg.blocks() {
            for entry in self.entries[self.entries_of(block)]
                .iter()
                .filter(|entry| entry.needed)
            {
                pending.push((block, entry.value));
            }
        }
        while let Some((block, value)) = pending.pop() {
            for position in 0..program.cfg[block].preds.len() {
                let pred = program.cfg[block].preds[position];
                let source = program.source(pred, block, value);
                if let Some(&Resident { latest, .. }) = self.at_exit(pred, source)
                    && self.keep(program, latest)
                {
                    pending.push((pred, source));
                }
            }
        }
    }

    fn drop_needless_entries(&mut self, program: &Program) {
        let (mut spans, mut kept) = (Spans::with_capacity(program.blocks.len()), 0);
        for block in program.cfg.blocks() {
            for index in self.entries_of(block) {
                self.entries[kept] = self.entries[index];
                kept += usize::from(self.entries[kept].needed);
            }
            spans.end_block(kept);
        }
        self.entries.truncate(kept);
        self.entry_spans = spans;
    }

    /// Lets an argument go straight from its register to a parameter in memory.
    fn keep_arguments(&mut self, program: &mut Program) {
        for jumping in program.cfg.blocks() {
            for position in 0..program.arguments(jumping).len() {
                let (mut block, value) = (jumping, program.arguments(jumping)[position]);
                while let Some(&Resident {
                    latest,
                    clean: false,
                    ..
                }) = self.at_exit(block, value)
                {
                    let at_join =
                        program.blocks[block].is_join && matches!(latest, Latest::Entry(_));
                    if at_join || !self.keep(program, latest) {
                        break;
                    }
                    block = program.cfg[block].preds[0];
                }
            }
        }
    }
}

/// What the predecessors of a join say about one value.
#[derive(Clone, Copy, Default)]
struct Votes {
    /// The weight of those that have it in a register.
    present: f32,
    dirty: bool,
}

struct Planner<'a> {
    function: &'a Function,
    program: &'a mut Program,
    liveness: &'a Liveness,
    earlier: Option<&'a Residency>,
    plan: Residency,
    /// By class.
    residents: [Vec<Resident>; 2],
    votes: Vec<Votes>,
    /// By value, the last block that it was live into, and its first read from there.
    arriving: Vec<(Block, NextUse)>,
    keeps_across_calls: bool,
}

impl<'a> Planner<'a> {
    fn new(
        function: &'a Function,
        program: &'a mut Program,
        liveness: &'a Liveness,
        earlier: Option<&'a Residency>,
    ) -> Planner<'a> {
        let calls = |(block, code): (Block, &BlockSteps)| program.weight(block) * code.calls as f32;
        Planner {
            keeps_across_calls: program.blocks.iter().map(calls).sum::<f32>() >= RARE_CALLS,
            votes: vec![Votes::default(); program.values.len()],
            arriving: vec![(Block::ENTRY, NextUse::NEVER); program.values.len()],
            plan: Residency::with_capacity(program.blocks.len()),
            function,
            program,
            liveness,
            earlier,
            residents: [Vec::with_capacity(20), Vec::with_capacity(20)],
        }
    }

    fn run(mut self) -> Residency {
        let function = self.function;
        for (block, code) in &function.blocks {
            for live in self.liveness.of(block) {
                self.arriving[live.value.index()] = (block, live.next);
            }
            if self.program.blocks[block].is_join {
                self.vote(block);
            } else {
                self.inherit(block);
            }
            for resident in self.residents.iter_mut().flatten() {
                resident.latest = Latest::Entry(self.plan.entries.len() as u32);
                self.plan.entries.push(Entry {
                    value: resident.value,
                    needed: false,
                    wish: WishId::NONE,
                });
            }
            self.plan.entry_spans.end_block(self.plan.entries.len());
            for (index, inst) in self.program.blocks[block].steps.clone().zip(&code.insts) {
                self.step(index, inst);
            }
            self.residents
                .iter_mut()
                .for_each(|class| self.plan.exits.append(class));
            self.plan.exit_spans.end_block(self.plan.exits.len());
        }
        self.plan
    }

    fn class(&self, value: Reg) -> usize {
        self.program.value(value).class as usize
    }

    /// `None` if the value is not live into `block`, which is being entered.
    fn next_use(&self, block: Block, value: Reg) -> Option<NextUse> {
        let (latest, next) = self.arriving[value.index()];
        (latest == block).then_some(next)
    }

    fn inherit(&mut self, block: Block) {
        for &resident in self.plan.exit(self.program.cfg[block].preds[0]) {
            if let Some(next) = self.next_use(block, resident.value) {
                self.residents[self.class(resident.value)].push(Resident { next, ..resident });
            }
        }
    }

    fn vote(&mut self, block: Block) {
        let program = &*self.program;
        let params = &self.function.blocks[block].params;
        let (mut total, mut unknown) = (0.0, 0.0);
        for &pred in &program.cfg[block].preds {
            let weight = program.weight(pred) + program.weight(block) * EDGE_SIZE_COST;
            total += weight;
            let Some(plan) = (pred < block).then_some(&self.plan).or(self.earlier) else {
                unknown += weight;
                continue;
            };
            for resident in plan.exit(pred) {
                let passes = program.param_position(block, resident.value).is_none();
                if passes && self.next_use(block, resident.value).is_some() {
                    let votes = &mut self.votes[resident.value.index()];
                    votes.present += weight;
                    votes.dirty |= pred < block && !resident.clean;
                }
            }
            for (&param, &argument) in params.iter().zip(program.arguments(pred)) {
                if program.constant(argument).is_some() || plan.holds_at_exit(pred, argument) {
                    self.votes[param.index()].present += weight;
                }
            }
        }
        let mut elected: SmallVec<[_; 32]> = SmallVec::new();
        for live in self.liveness.of(block) {
            let votes = std::mem::take(&mut self.votes[live.value.index()]);
            let missing = 1.0 - (votes.present + unknown) / total;
            let is_param = program.param_position(block, live.value).is_some();
            // A reload on an edge is wasted unless a read follows, but for a parameter
            // the other edges would have to store instead.
            if missing <= (live.heat + f32::from(is_param)) / 2.0 + 1e-4 {
                let clean = !is_param && !votes.dirty;
                elected.push((if clean { live.heat / 2.0 } else { live.heat }, clean, live));
            }
        }
        elected.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (_, clean, live) in elected {
            let class = program.value(live.value).class;
            let residents = &mut self.residents[class as usize];
            if residents.len() < program.registers(class).count_ones() as usize {
                residents.push(Resident {
                    value: live.value,
                    next: live.next,
                    clean,
                    latest: Latest::Entry(0),
                });
            }
        }
    }

    fn step(&mut self, now: usize, inst: &Inst) {
        let step = self.program.steps[now];
        if step.is_idle() {
            return;
        }
        let mut may_fold = true;
        let mut dying = [0; 2];
        for index in step.uses() {
            self.read(now, index, inst, &mut may_fold);
        }
        for index in step.uses() {
            let touch = self.program.touches[index];
            let class = touch.class as usize;
            let residents = &mut self.residents[class];
            if let Some(at) = residents.iter().position(|r| r.value == touch.value) {
                residents[at].next = touch.next;
                if touch.next == NextUse::NEVER {
                    residents.swap_remove(at);
                    dying[class] += 1;
                }
            }
        }
        if step.destroyed != 0 || !step.defs().is_empty() {
            self.make_room_for_results(now, inst, dying);
        }
        for index in step.defs() {
            let touch = &mut self.program.touches[index];
            touch.keep = false;
            let (value, next) = (touch.value, touch.next);
            if next != NextUse::NEVER {
                self.residents[self.class(value)].push(Resident {
                    value,
                    next,
                    clean: false,
                    latest: Latest::Touch(index as u32),
                });
            }
        }
    }

    fn read(&mut self, now: usize, index: usize, inst: &Inst, may_fold: &mut bool) {
        let touch = &mut self.program.touches[index];
        (touch.keep, touch.reloaded) = (false, false);
        let (value, class, next) = (touch.value, touch.class, touch.next);
        let latest = Latest::Touch(index as u32);
        let residents = &mut self.residents[class as usize];
        if let Some(resident) = residents.iter_mut().find(|r| r.value == value) {
            let earlier = std::mem::replace(&mut resident.latest, latest);
            self.plan.keep(self.program, earlier);
            return;
        }
        self.program.touches[index].reloaded = true;
        if residents.len() >= self.program.registers(class).count_ones() as usize {
            // The other operands are next read now, so none of them is the victim.
            let (victim, remoteness) = furthest(residents, now);
            if *may_fold
                && next.remoteness(now, true) >= remoteness
                && super::read_from_home(self.function, self.program, &mut inst.clone(), value)
            {
                *may_fold = false;
                return;
            }
            residents.swap_remove(victim);
        }
        residents.push(Resident {
            value,
            next: NextUse(now as u32),
            clean: true,
            latest,
        });
    }

    fn make_room_for_results(&mut self, now: usize, inst: &Inst, dying: [u32; 2]) {
        let (program, step) = (&*self.program, self.program.steps[now]);
        let results = step.loose_results.map(u32::from);
        for class in [Class::Gpr, Class::Xmm] {
            if results[class as usize] == 0 && step.destroyed & class_mask(class) == 0 {
                continue;
            }
            let residents = &mut self.residents[class as usize];
            let mut room = (program.registers(class) & !step.destroyed).count_ones();
            room = room.saturating_sub(results[class as usize]);
            if residents.len() + dying[class as usize] as usize <= room as usize && !step.is_call {
                continue;
            }
            if step.has_early_def || step.has_tie && copies_tied_input(inst, residents) {
                room = room.saturating_sub(dying[class as usize]);
            }
            if step.is_call {
                residents.retain(|r| self.keeps_across_calls && !program.is_recomputed(r.value));
            }
            while residents.len() > room as usize {
                residents.swap_remove(furthest(residents, now).0);
            }
        }
    }
}

/// The position and remoteness of the best value to evict.
fn furthest(residents: &[Resident], now: usize) -> (usize, u32) {
    let remoteness = residents.iter().map(|r| r.next.remoteness(now, r.clean));
    remoteness
        .enumerate()
        .max_by_key(|&(_, far)| far)
        .unwrap_or_default()
}

/// Whether the result goes to a copy of an input that lives on, which is made while the
/// other inputs still hold their registers.
fn copies_tied_input(inst: &Inst, survivors: &[Resident]) -> bool {
    let survives = |value| survivors.iter().any(|resident| resident.value == value);
    let tied =
        |operand: &Operand| matches!(*operand, Operand::Modify { input, .. } if survives(input));
    !inst.commutative && inst.operands.iter().any(tied)
}
