//! Plans which values are in registers, from the top down.
//!
//! Within a block the value whose next read is furthest away makes room, as in Braun and
//! Hack's "Register Spilling and Live-Range Splitting for SSA-Form Programs". At a join the
//! predecessors vote by frequency. Back edges first vote for everything at their loop's header,
//! and if that proves wrong, the nest of loops is planned again by what they held the first time.

use super::berth::{Berth, ByBerth};
use super::home::read_from_home;
use super::live_sets::LiveIn;
use super::liveness::Liveness;
use super::plan::{BlockPlan, Plan, Residents};
use super::program::{BlockSteps, Mask, NextUse, Program, Step, class_mask};
use super::residency::EDGE_SIZE_COST;
use crate::cfg::Block;
use crate::machine::{Class, Function, Inst, Operand, Reg};
use crate::table::{Table, elements};
use cranelift_codegen::entity::EntityRef;
use std::hint::select_unpredictable;

/// Calls that together run less often than this do not repay saving a register for them.
const RARE_CALLS: f32 = 1.0 / 32.0;

const CLASSES: [Class; 2] = [Class::Gpr, Class::Xmm];

/// What the predecessors of a join say about one value.
#[derive(Clone, Copy, Default)]
struct Votes {
    /// The weight of those that have it in a register.
    present: f32,
    dirty: bool,
}

struct Candidate {
    /// What a register is worth to it.
    worth: f32,
    clean: bool,
    live: LiveIn,
}

elements!(Votes, Candidate, Berth);

/// Also sets `berth` and `reloaded` in every touch.
pub fn run(function: &Function, program: &mut Program, liveness: &Liveness) -> Plan {
    let calls = |(block, code): (Block, &BlockSteps)| program.weight(block) * code.calls as f32;
    let planner = Planner {
        keeps_across_calls: program.blocks.iter().map(calls).sum::<f32>() >= RARE_CALLS,
        plan: Plan {
            blocks: Table::with_capacity(program.blocks.len()),
            arrivals: Table::new(),
        },
        here: BlockPlan {
            exit: Residents {
                values: ByBerth::filled(Reg::from_index(0)),
                occupied: 0,
                dirty: 0,
            },
            kept: 0,
            needed: 0,
            arrival: 0,
        },
        next: ByBerth::filled(NextUse::NEVER),
        counts: [0; 2],
        berths: Table::filled(Berth::NONE, program.values.len()),
        votes: Table::new(),
        candidates: Table::new(),
        function,
        program,
        liveness,
    };
    planner.run()
}

struct Planner<'a> {
    function: &'a Function,
    program: &'a mut Program,
    liveness: &'a Liveness,
    plan: Plan,
    /// The current block, as if it ended here.
    here: BlockPlan,
    next: ByBerth<NextUse>,
    /// By class, the berths that are occupied.
    counts: [u8; 2],
    /// By value, the berth that it was last in.
    berths: Table<Berth>,
    /// By value. Only those that are live into the current join count.
    votes: Table<Votes>,
    candidates: Table<Candidate>,
    keeps_across_calls: bool,
}

impl Planner<'_> {
    fn run(mut self) -> Plan {
        // The first block of the current nest, its last so far, and whether a back edge disagrees.
        let (mut first, mut last, mut is_wrong) = (Block::ENTRY, Block::ENTRY, false);
        for block in self.program.cfg.blocks() {
            self.block(block, false);
            self.plan.blocks.push(self.here);
            if !self.program.cfg.has_cycles() {
                continue;
            }
            if block > last {
                (first, last) = (block, block);
            }
            let info = &self.program.cfg[block];
            last = info.preds.iter().copied().fold(last, Block::max);
            if let [header] = info.succs[..] {
                is_wrong = is_wrong || header <= block && self.disagrees(block, header);
            }
            if block == last && std::mem::take(&mut is_wrong) {
                for block in (first.index()..=last.index()).map(Block::new) {
                    self.block(block, true);
                    self.plan.blocks[block.index()] = self.here;
                }
            }
        }
        self.plan
    }

    /// Whether the back edge from `latch` has to load something that its header expects.
    fn disagrees(&self, latch: Block, header: Block) -> bool {
        let (program, plan) = (&*self.program, &self.plan);
        let arrival = &plan.arrivals[plan.blocks[header.index()].arrival as usize];
        Berth::all(arrival.occupied)
            .any(|it| plan.source(program, latch, header, it) == Berth::NONE)
    }

    fn block(&mut self, block: Block, knows_back_edges: bool) {
        match self.program.blocks[block].only_pred {
            Some(pred) => self.inherit(block, pred),
            None => self.vote(block, knows_back_edges),
        }
        (self.here.kept, self.here.needed) = (self.here.exit.occupied, 0);
        let insts = &self.function.blocks[block].insts;
        for (now, inst) in self.program.blocks[block].steps.clone().zip(insts) {
            let step = self.program.steps[now];
            if !step.is_idle() {
                self.step(now, step, inst);
            }
        }
    }

    fn inherit(&mut self, block: Block, pred: Block) {
        let residents = &mut self.here.exit;
        if pred.index() + 1 != block.index() {
            *residents = *self.plan.exit(pred);
            for berth in Berth::all(residents.occupied) {
                self.berths[residents.values[berth].index()] = berth;
            }
        }
        let (mut live_set, berths) = (0, &self.berths[..]);
        for live in self.liveness.of(block) {
            let berth = berths[live.value.index()];
            let is_there = residents.values[berth] == live.value;
            let berth = select_unpredictable(is_there, berth, Berth::NONE);
            self.next[berth] = live.next;
            live_set |= berth.bit();
        }
        residents.occupied &= live_set;
        let occupied = residents.occupied;
        self.counts = CLASSES.map(|class| (occupied & class_mask(class)).count_ones() as u8);
    }

    fn vote(&mut self, block: Block, knows_back_edges: bool) {
        let (program, lives) = (&*self.program, self.liveness.of(block));
        self.votes.resize(program.values.len(), Votes::default());
        let (votes, params) = (&mut self.votes[..], &self.function.blocks[block].params);
        for live in lives {
            votes[live.value.index()] = Votes::default();
        }
        let (mut total, mut unknown) = (0.0, 0.0);
        for &pred in &program.cfg[block].preds {
            let weight = program.weight(pred) + program.weight(block) * EDGE_SIZE_COST;
            total += weight;
            if pred >= block && !knows_back_edges {
                unknown += weight;
                continue;
            }
            let exit = self.plan.exit(pred);
            for berth in Berth::all(exit.occupied) {
                let value = exit.values[berth];
                // Only a back edge can hold a parameter, and then its old value.
                if pred < block || program.param_position(block, value).is_none() {
                    let votes = &mut votes[value.index()];
                    votes.present += weight;
                    votes.dirty |= (pred < block) & (exit.dirty & berth.bit() != 0);
                }
            }
            for (&param, &argument) in params.iter().zip(program.arguments(pred)) {
                if program.constant(argument).is_some()
                    || exit.find(program, argument) != Berth::NONE
                {
                    votes[param.index()].present += weight;
                }
            }
        }
        for &live in lives {
            let votes = votes[live.value.index()];
            let missing = 1.0 - (votes.present + unknown) / total;
            let is_param = program.param_position(block, live.value).is_some();
            // A reload on an edge is wasted unless a read follows, but for a parameter
            // the other edges would have to store instead.
            if missing <= (live.heat + f32::from(is_param)) / 2.0 + 1e-4 {
                let clean = !is_param && !votes.dirty;
                let worth = if clean { live.heat / 2.0 } else { live.heat };
                self.candidates.push(Candidate { worth, clean, live });
            }
        }
        self.elect();
    }

    fn elect(&mut self) {
        // Floats that are not negative order as their bits do.
        (self.candidates).sort_by_key(|candidate| !candidate.worth.to_bits());
        (self.here.exit.occupied, self.counts) = (0, [0; 2]);
        for at in 0..self.candidates.len() {
            let Candidate { clean, live, .. } = self.candidates[at];
            let class = self.program.value(live.value).class;
            if !self.is_full(class) {
                self.admit(live.value, class, live.next, clean);
            }
        }
        self.candidates.clear();
        self.here.arrival = self.plan.arrivals.len() as u32;
        self.plan.arrivals.push(self.here.exit);
    }

    #[inline]
    fn is_full(&self, class: Class) -> bool {
        self.counts[class as usize] >= self.program.capacity[class as usize]
    }

    #[inline]
    fn find(&self, value: Reg) -> Option<Berth> {
        let (berth, residents) = (self.berths[value.index()], &self.here.exit);
        (residents.values[berth] == value && residents.occupied & berth.bit() != 0).then_some(berth)
    }

    #[inline]
    fn admit(&mut self, value: Reg, class: Class, next: NextUse, clean: bool) -> Berth {
        let residents = &mut self.here.exit;
        let berth = Berth::first(class_mask(class) & !residents.occupied);
        residents.occupied |= berth.bit();
        residents.dirty = residents.dirty & !berth.bit() | if clean { 0 } else { berth.bit() };
        (residents.values[berth], self.next[berth]) = (value, next);
        self.berths[value.index()] = berth;
        self.counts[class as usize] += 1;
        berth
    }

    /// `berths` are `count` of one class.
    #[inline]
    fn vacate(&mut self, berths: Mask, class: Class, count: u8) {
        self.here.exit.occupied &= !berths;
        self.here.kept &= !berths;
        self.counts[class as usize] -= count;
    }

    #[inline]
    fn step(&mut self, now: usize, step: Step, inst: &Inst) {
        let mut may_fold = true;
        for index in step.uses() {
            let touch = self.program.touches[index];
            let found = self.find(touch.value);
            let berth = found.unwrap_or_else(|| self.reload(now, index, inst, &mut may_fold));
            self.here.needed |= self.here.kept & berth.bit();
            let touch = &mut self.program.touches[index];
            (touch.berth, touch.reloaded) = (berth, found.is_none());
        }
        let before = self.counts;
        for index in step.uses() {
            let touch = self.program.touches[index];
            self.next[touch.berth] = touch.next;
            let dies = (touch.next == NextUse::NEVER) & (touch.berth != Berth::NONE);
            self.vacate(
                if dies { touch.berth.bit() } else { 0 },
                touch.class,
                dies.into(),
            );
        }
        if step.is_call | (before[0] > step.room[0]) | (before[1] > step.room[1]) {
            for class in CLASSES {
                self.make_room_for_results(now, inst, class, before[class as usize]);
            }
        }
        for index in step.defs() {
            let touch = self.program.touches[index];
            if touch.next != NextUse::NEVER {
                self.program.touches[index].berth =
                    self.admit(touch.value, touch.class, touch.next, false);
            }
        }
    }

    /// [`Berth::NONE`] if the instruction is to read the value from memory.
    fn reload(&mut self, now: usize, index: usize, inst: &Inst, may_fold: &mut bool) -> Berth {
        let touch = self.program.touches[index];
        if self.is_full(touch.class) {
            // The other operands are next read now, so none of them is the victim.
            let (victim, remoteness) = self.furthest(touch.class, now);
            if *may_fold
                && touch.next.remoteness(now, true) >= remoteness
                && read_from_home(self.function, self.program, &mut inst.clone(), touch.value)
            {
                *may_fold = false;
                return Berth::NONE;
            }
            self.vacate(victim.bit(), touch.class, 1);
        }
        self.admit(touch.value, touch.class, NextUse(now as u32), true)
    }

    /// `before` counts the inputs that die too.
    fn make_room_for_results(&mut self, now: usize, inst: &Inst, class: Class, before: u8) {
        let step = self.program.steps[now];
        let mut room = step.room[class as usize];
        if room == u8::MAX {
            return;
        }
        if step.has_early_def || step.has_tie && self.copies_tied_input(inst, class) {
            room = room.saturating_sub(before - self.counts[class as usize]);
        }
        if step.is_call {
            for berth in Berth::all(self.here.exit.occupied & class_mask(class)) {
                let value = self.here.exit.values[berth];
                if room == 0 || !self.keeps_across_calls || self.program.is_recomputed(value) {
                    self.vacate(berth.bit(), class, 1);
                }
            }
        }
        while self.counts[class as usize] > room {
            self.vacate(self.furthest(class, now).0.bit(), class, 1);
        }
    }

    /// The best value to evict, and its remoteness.
    fn furthest(&self, class: Class, now: usize) -> (Berth, u32) {
        let residents = &self.here.exit;
        let mut best = (Berth::NONE, 0);
        for berth in Berth::all(residents.occupied & class_mask(class)) {
            let remoteness = self.next[berth].remoteness(now, residents.dirty & berth.bit() == 0);
            best = select_unpredictable(remoteness >= best.1, (berth, remoteness), best);
        }
        best
    }

    /// Whether the result goes to a copy of an input that lives on, which is made while the
    /// other inputs still hold their registers.
    fn copies_tied_input(&self, inst: &Inst, class: Class) -> bool {
        let survives = |value| {
            self.find(value)
                .is_some_and(|it| it.peers() == class_mask(class))
        };
        let tied = |operand: &Operand| matches!(*operand, Operand::Modify { input, .. } if survives(input));
        !inst.commutative && inst.operands.iter().any(tied)
    }
}
