//! Plans [`Residency`], from the top down.
//!
//! Within a block the value whose next read is furthest away makes room, as in Braun and
//! Hack's "Register Spilling and Live-Range Splitting for SSA-Form Programs". At a join the
//! predecessors vote by frequency. Back edges first vote for everything at their loop's header,
//! and if that proves wrong, the nest of loops is planned again by what they held the first time.

use super::home::read_from_home;
use super::live_sets::LiveIn;
use super::liveness::Liveness;
use super::program::{BlockSteps, NextUse, Program};
use super::residency::{EDGE_SIZE_COST, Latest, Residency, Resident};
use super::roster::Roster;
use crate::cfg::Block;
use crate::machine::{Function, Inst, Operand, Reg};
use crate::table::{Table, elements};

/// Calls that together run less often than this do not repay saving a register for them.
const RARE_CALLS: f32 = 1.0 / 32.0;

/// What the predecessors of a join say about one value.
#[derive(Clone, Copy, Default)]
struct Votes {
    /// The weight of those that have it in a register.
    present: f32,
    dirty: bool,
}

/// Also sets `keep` and `reloaded` in every touch.
pub fn plan(function: &Function, program: &mut Program, liveness: &Liveness) -> Residency {
    let mut residency = Planner::new(function, program, liveness).run();
    residency.trim(program);
    residency
}

elements!(Votes, (Block, NextUse), (f32, bool, LiveIn));

struct Planner<'a> {
    function: &'a Function,
    program: &'a mut Program,
    liveness: &'a Liveness,
    plan: Residency,
    /// By class.
    residents: [Roster<Resident>; 2],
    votes: Table<Votes>,
    /// By value, the last block that it was live into, and its first read from there.
    arriving: Table<(Block, NextUse)>,
    /// With its heat as a register is worth, and whether it is clean.
    elected: Table<(f32, bool, LiveIn)>,
    keeps_across_calls: bool,
}

impl<'a> Planner<'a> {
    fn new(
        function: &'a Function,
        program: &'a mut Program,
        liveness: &'a Liveness,
    ) -> Planner<'a> {
        let calls = |(block, code): (Block, &BlockSteps)| program.weight(block) * code.calls as f32;
        Planner {
            keeps_across_calls: program.blocks.iter().map(calls).sum::<f32>() >= RARE_CALLS,
            votes: Table::filled(Votes::default(), program.values.len()),
            arriving: Table::filled((Block::ENTRY, NextUse::NEVER), program.values.len()),
            plan: Residency::with_capacity(program.blocks.len()),
            residents: [(); 2].map(|()| Roster::new(program.values.len())),
            elected: Table::new(),
            function,
            program,
            liveness,
        }
    }

    fn run(mut self) -> Residency {
        // The first block of the current nest, its last so far, and whether a back edge disagrees.
        let (mut first, mut last, mut is_wrong) = (Block::ENTRY, Block::ENTRY, false);
        for block in self.program.cfg.blocks() {
            if block > last {
                (first, last) = (block, block);
            }
            self.block(block, false);
            let info = &self.program.cfg[block];
            last = info.preds.iter().copied().fold(last, Block::max);
            if let [header] = info.succs[..] {
                is_wrong =
                    is_wrong || header <= block && self.plan.disagrees(self.program, block, header);
            }
            if block == last && std::mem::take(&mut is_wrong) {
                self.plan.go_back(first);
                for block in (first.as_u32()..=last.as_u32()).map(Block::from_u32) {
                    self.block(block, true);
                }
            }
        }
        self.plan
    }

    fn block(&mut self, block: Block, knows_back_edges: bool) {
        for live in self.liveness.of(block) {
            self.arriving[live.value.index()] = (block, live.next);
        }
        if self.program.blocks[block].is_join {
            self.vote(block, knows_back_edges);
        } else {
            self.inherit(block);
        }
        let [general, vector] = &mut self.residents;
        self.plan.begin_block([general, vector]);
        let insts = &self.function.blocks[block].insts;
        for (index, inst) in self.program.blocks[block].steps.clone().zip(insts) {
            self.step(index, inst);
        }
        self.plan
            .end_block(block, [&self.residents[0], &self.residents[1]]);
        self.residents.iter_mut().for_each(Roster::clear);
    }

    #[inline]
    fn class(&self, value: Reg) -> usize {
        self.program.value(value).class as usize
    }

    /// `None` if the value is not live into `block`, which is being entered.
    #[inline]
    fn next_use(&self, block: Block, value: Reg) -> Option<NextUse> {
        let (latest, next) = self.arriving[value.index()];
        (latest == block).then_some(next)
    }

    fn inherit(&mut self, block: Block) {
        for &(value, resident) in self.plan.exit(self.program.cfg[block].preds[0]) {
            if let Some(next) = self.next_use(block, value) {
                self.residents[self.class(value)].push(value, Resident { next, ..resident });
            }
        }
    }

    fn vote(&mut self, block: Block, knows_back_edges: bool) {
        let (program, plan) = (&*self.program, &self.plan);
        let params = &self.function.blocks[block].params;
        let (mut total, mut unknown) = (0.0, 0.0);
        for &pred in &program.cfg[block].preds {
            let weight = program.weight(pred) + program.weight(block) * EDGE_SIZE_COST;
            total += weight;
            if pred >= block && !knows_back_edges {
                unknown += weight;
                continue;
            }
            for &(value, resident) in plan.exit(pred) {
                // Only a back edge can hold a parameter, and then its old value.
                let passes = pred < block || program.param_position(block, value).is_none();
                if passes && self.next_use(block, value).is_some() {
                    let votes = &mut self.votes[value.index()];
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
        let elected = &mut self.elected;
        for live in self.liveness.of(block) {
            let votes = std::mem::take(&mut self.votes[live.value.index()]);
            let missing = 1.0 - (votes.present + unknown) / total;
            let is_param = program.param_position(block, live.value).is_some();
            // A reload on an edge is wasted unless a read follows, but for a parameter
            // the other edges would have to store instead.
            if missing <= (live.heat + f32::from(is_param)) / 2.0 + 1e-4 {
                let clean = !is_param && !votes.dirty;
                elected.push((
                    if clean { live.heat / 2.0 } else { live.heat },
                    clean,
                    *live,
                ));
            }
        }
        elected.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (_, clean, live) in elected.drain(..) {
            let class = program.value(live.value).class;
            let residents = &mut self.residents[class as usize];
            if residents.len() < program.capacity[class as usize].into() {
                let resident = Resident {
                    next: live.next,
                    clean,
                    latest: Latest::Entry(0),
                };
                residents.push(live.value, resident);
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
            if let Some(at) = residents.position(touch.value) {
                residents[at].1.next = touch.next;
                if touch.next == NextUse::NEVER {
                    residents.remove(at);
                    dying[class] += 1;
                }
            }
        }
        for (class, dying) in dying.into_iter().enumerate() {
            let room = usize::from(step.room[class]);
            if self.residents[class].len() + dying > room
                || step.is_call && step.room[class] != u8::MAX
            {
                self.make_room_for_results(now, inst, class, dying);
            }
        }
        for index in step.defs() {
            let touch = &mut self.program.touches[index];
            touch.keep = false;
            let (value, class, next) = (touch.value, touch.class, touch.next);
            if next != NextUse::NEVER {
                let resident = Resident {
                    next,
                    clean: false,
                    latest: Latest::Touch(index as u32),
                };
                self.residents[class as usize].push(value, resident);
            }
        }
    }

    #[inline]
    fn read(&mut self, now: usize, index: usize, inst: &Inst, may_fold: &mut bool) {
        let touch = &mut self.program.touches[index];
        (touch.keep, touch.reloaded) = (false, false);
        let (value, class, next) = (touch.value, touch.class, touch.next);
        let latest = Latest::Touch(index as u32);
        let residents = &mut self.residents[class as usize];
        if let Some(at) = residents.position(value) {
            let earlier = std::mem::replace(&mut residents[at].1.latest, latest);
            self.plan.keep(self.program, earlier);
            return;
        }
        self.program.touches[index].reloaded = true;
        if residents.len() >= self.program.capacity[class as usize].into() {
            // The other operands are next read now, so none of them is the victim.
            let (victim, remoteness) = furthest(residents, now);
            if *may_fold
                && next.remoteness(now, true) >= remoteness
                && read_from_home(self.function, self.program, &mut inst.clone(), value)
            {
                *may_fold = false;
                return;
            }
            residents.remove(victim);
        }
        let resident = Resident {
            next: NextUse(now as u32),
            clean: true,
            latest,
        };
        residents.push(value, resident);
    }

    fn make_room_for_results(&mut self, now: usize, inst: &Inst, class: usize, dying: usize) {
        let (program, step) = (&*self.program, self.program.steps[now]);
        let (residents, mut room) = (&mut self.residents[class], usize::from(step.room[class]));
        if step.has_early_def || step.has_tie && copies_tied_input(inst, residents) {
            room = room.saturating_sub(dying);
        }
        if step.is_call {
            residents.retain(|value| self.keeps_across_calls && !program.is_recomputed(value));
        }
        while residents.len() > room {
            residents.remove(furthest(residents, now).0);
        }
    }
}

/// The position and remoteness of the best value to evict.
fn furthest(residents: &[(Reg, Resident)], now: usize) -> (usize, u32) {
    let remoteness = residents
        .iter()
        .map(|(_, r)| r.next.remoteness(now, r.clean));
    remoteness
        .enumerate()
        .max_by_key(|&(_, far)| far)
        .unwrap_or_default()
}

/// Whether the result goes to a copy of an input that lives on, which is made while the
/// other inputs still hold their registers.
fn copies_tied_input(inst: &Inst, survivors: &Roster<Resident>) -> bool {
    let survives = |value| survivors.position(value).is_some();
    let tied =
        |operand: &Operand| matches!(*operand, Operand::Modify { input, .. } if survives(input));
    !inst.commutative && inst.operands.iter().any(tied)
}
