//! Works out, from the bottom up, how long each value stays in its register and which it would like.

use super::berth::{Berth, ByBerth};
use super::costs::Costs;
use super::program::{Mask, Program, Step, Touch, WishId, bit, class_mask, members};
use super::residency::{Entry, Residency};
use crate::cfg::Block;
use crate::machine::{Function, Inst, Kind, Operand, Reg};
use crate::schedule::commuting_pair;
use crate::table::{Table, elements};

/// The cost of sitting in the register that a later value must end up in, in moves.
const RIVALRY: f32 = 0.15;

/// The cost of being in an instruction's way: a move out, and often one back at the next join.
const EVASION: f32 = 1.6;

/// How much of a move it is worth to keep a chain of instructions in one register.
const CHAIN: f32 = 0.3;

/// What the rest of one stay in a register asks for.
#[derive(Clone, Copy, Default)]
pub struct Wish {
    pub costs: Costs,
    /// The entry of a join that the value flows into, whose register is not known yet.
    pub target: Option<u32>,
    /// The cost of missing the target's register.
    pub pull: f32,
    /// The fixed register in which the stay ends.
    ends_in: Option<Reg>,
}

impl Wish {
    #[inline]
    fn add(&mut self, other: &Wish) {
        self.costs += &other.costs;
        self.aim(other.target, other.pull);
        self.ends_in = self.ends_in.or(other.ends_in);
    }

    #[inline]
    fn aim(&mut self, target: Option<u32>, pull: f32) {
        if target == self.target {
            self.pull += pull;
        } else if pull > self.pull {
            (self.target, self.pull) = (target, pull);
        }
    }
}

elements!(Wish, WishId);

pub struct Wishes {
    list: Table<Wish>,
    /// The wishes before this one are those of later blocks, and are copied before they change.
    first_own: u32,
}

impl std::ops::Index<WishId> for Wishes {
    type Output = Wish;

    #[inline]
    fn index(&self, id: WishId) -> &Wish {
        &self.list[id.0 as usize]
    }
}

impl Wishes {
    /// Any register will do for every value.
    pub fn none() -> Wishes {
        Wishes::with_capacity(1)
    }

    fn with_capacity(capacity: usize) -> Wishes {
        let mut list = Table::with_capacity(capacity);
        list.push(Wish::default());
        Wishes { list, first_own: 1 }
    }

    /// Sets `keep` in every touch, and `wish` in the entries and in the touches that bring a value
    /// into a register.
    pub fn gather(function: &Function, program: &mut Program, residency: &mut Residency) -> Wishes {
        let wishes = Wishes::with_capacity(program.steps.len() + residency.entries.len());
        let mut walk = Walk {
            wishes,
            at_definition: Table::filled(WishId::NONE, program.values.len()),
            staying: 0,
            current: ByBerth::filled(WishId::NONE),
            block: Block::ENTRY,
            weight: 0.0,
            program,
            residency,
        };
        for (block, code) in function.blocks.iter().rev() {
            (walk.block, walk.weight) = (block, walk.program.weight(block));
            walk.wishes.first_own = walk.wishes.list.len() as u32;
            walk.leave(block);
            let steps = walk.program.blocks[block].steps.clone();
            for (index, inst) in steps.zip(&code.insts).rev() {
                let step = walk.program.steps[index];
                if !step.is_idle() {
                    walk.step(step, inst);
                }
            }
            walk.enter(block);
        }
        walk.wishes
    }

    /// Gives `id` a wish of its own if it has none.
    #[inline]
    fn edit(&mut self, id: &mut WishId) -> &mut Wish {
        if id.0 < self.first_own {
            let copy = self[*id];
            *id = WishId(self.list.len() as u32);
            self.list.push(copy);
        }
        &mut self.list[id.0 as usize]
    }

    #[inline]
    fn merge(&mut self, into: &mut WishId, from: WishId) {
        if *into == WishId::NONE && from.0 < self.first_own {
            *into = from;
        } else if from != WishId::NONE {
            let wish = self[from];
            self.include(into, &wish);
        }
    }

    #[inline]
    fn include(&mut self, into: &mut WishId, wish: &Wish) {
        if *into == WishId::NONE {
            *into = WishId(self.list.len() as u32);
            self.list.push(*wish);
        } else {
            self.edit(into).add(wish);
        }
    }
}

struct Walk<'a> {
    program: &'a mut Program,
    residency: &'a mut Residency,
    wishes: Wishes,
    at_definition: Table<WishId>,
    /// The berths whose values are read later.
    staying: Mask,
    /// No other berth has a wish.
    current: ByBerth<WishId>,
    block: Block,
    weight: f32,
}

impl Walk<'_> {
    #[inline]
    fn wish_at(&mut self, berth: Berth) -> &mut Wish {
        self.wishes.edit(&mut self.current[berth])
    }

    fn leave(&mut self, block: Block) {
        let (program, residency) = (&*self.program, &*self.residency);
        let exit = residency.exit(block);
        self.staying = exit.wanted;
        for &succ in &program.cfg[block].succs {
            let entries = residency.entries_of(succ);
            if !program.blocks[succ].is_join() {
                for entry in &residency.entries[entries] {
                    self.wishes
                        .merge(&mut self.current[entry.berth], entry.wish);
                }
                continue;
            }
            for index in entries {
                let berth = exit.sources[residency.entries[index].berth];
                if berth != Berth::NONE {
                    let wish = self.across_edge(succ, index);
                    self.wishes.include(&mut self.current[berth], &wish);
                }
            }
        }
    }

    /// The current block's share of what an entry of a join wishes. No register can cost
    /// more than the move on the edge that puts it right.
    #[inline]
    fn across_edge(&self, join: Block, index: usize) -> Wish {
        let entry = self.residency.entries[index];
        let mut wish = self.wishes[entry.wish];
        if entry.wish != WishId::NONE {
            let registers = self.program.allocatable & entry.berth.peers();
            let is_header = self.program.cfg[join].loop_header == Some(join);
            let share = if is_header {
                1.0
            } else {
                self.weight / self.program.weight(join)
            };
            wish.costs = wish.costs.share(registers, share, self.weight);
        }
        Wish {
            target: Some(index as u32),
            pull: self.weight,
            ..wish
        }
    }

    fn enter(&mut self, block: Block) {
        let entries = self.residency.entries_of(block);
        for entry in &mut self.residency.entries[entries.clone()] {
            entry.wish = self.current[entry.berth];
        }
        self.current = ByBerth::filled(WishId::NONE);
        if !self.program.blocks[block].is_join() {
            return;
        }
        for index in entries {
            let Entry {
                value, mut wish, ..
            } = self.residency.entries[index];
            if self.program.param_position(block, value).is_some() {
                self.add_next_iteration(block, value, &mut wish);
                self.at_definition[value.index()] = wish;
                self.residency.entries[index].wish = wish;
            }
        }
    }

    /// A loop's parameter should be where the value for the next iteration can be too.
    fn add_next_iteration(&mut self, header: Block, param: Reg, wish: &mut WishId) {
        let preds = self.program.cfg[header].preds.iter();
        for &latch in preds.filter(|&&pred| pred >= header) {
            let next = self.at_definition[self.program.source(latch, header, param).index()];
            if next != WishId::NONE {
                let costs = self.wishes[next].costs;
                self.wishes.edit(wish).costs += &costs;
            }
        }
    }

    #[inline]
    fn step(&mut self, step: Step, inst: &Inst) {
        let (mut has_wish, mut is_aimed) = (false, false);
        for index in step.defs() {
            let touch = &mut self.program.touches[index];
            touch.keep = self.staying & touch.berth.bit() != 0;
            let value = touch.value;
            let wish = self.begin_stay(index);
            self.at_definition[value.index()] = wish;
            has_wish |= wish != WishId::NONE;
            is_aimed |= self.wishes[wish].target.is_some();
        }
        let (mut read, mut reloads) = (0, false);
        for touch in &mut self.program.touches[step.uses()] {
            touch.keep = self.staying & touch.berth.bit() != 0;
            read |= touch.berth.bit();
            reloads |= touch.reloaded;
        }
        if step.destroyed | step.fixed_uses != 0 {
            self.evade(step, inst);
        }
        if has_wish && (step.has_tie || step.is_copy) {
            self.follow_ties(step, inst);
        }
        if is_aimed && !step.has_tie {
            self.follow_chain(step, inst);
        }
        if step.fixed_uses != 0 {
            self.seek_fixed(step, inst);
        }
        self.staying |= read;
        if reloads {
            for index in step.uses() {
                if self.program.touches[index].reloaded {
                    self.begin_stay(index);
                }
            }
        }
    }

    #[inline]
    fn begin_stay(&mut self, index: usize) -> WishId {
        let touch = &mut self.program.touches[index];
        let (berth, wish) = (touch.berth, self.current[touch.berth]);
        (touch.wish, self.current[berth]) = (wish, WishId::NONE);
        self.staying &= !berth.bit();
        if let Some(real) = self.wishes[wish].ends_in {
            let rivalry = RIVALRY * self.weight;
            for other in Berth::all(self.staying & class_mask(touch.class)) {
                self.wish_at(other).costs[real] += rivalry;
            }
        }
        wish
    }

    /// What outlives the instruction must move if it is in a register that this one takes.
    fn evade(&mut self, step: Step, inst: &Inst) {
        let evasion = EVASION * self.weight;
        for berth in Berth::all(self.staying) {
            let registers = self.program.allocatable & berth.peers();
            let taken = self.taken_from(step, inst, berth) & registers;
            if taken != 0 && taken != registers {
                let wish = self.wish_at(berth);
                let moved = wish.costs.least(registers & !taken) + evasion;
                wish.costs.set(taken, moved);
                wish.ends_in = wish.ends_in.filter(|&real| taken & bit(real) == 0);
            }
        }
    }

    /// The registers in which the value in `berth` cannot outlive the instruction.
    #[inline]
    fn taken_from(&self, step: Step, inst: &Inst, berth: Berth) -> Mask {
        let mut intact = step.fixed_uses & !step.destroyed;
        let mut inputs = self.program.touches[step.uses()].iter();
        if intact != 0
            && let Some(own) = inputs.find(|touch| touch.berth == berth)
        {
            intact &= !fixed_for(inst, own.value);
        }
        step.destroyed | intact
    }

    /// The step's read of `value`, if it does not stay in its register afterwards.
    #[inline]
    fn leaving(&self, step: Step, value: Reg) -> Option<Touch> {
        let mut inputs = self.program.touches[step.uses()].iter().copied();
        inputs.find(|touch| touch.value == value && !touch.keep)
    }

    /// An input that hands its register to a result wishes what the result does.
    fn follow_ties(&mut self, step: Step, inst: &Inst) {
        for (position, operand) in inst.operands.iter().enumerate() {
            let (output, sources) = match *operand {
                Operand::Modify { output, .. } if commuting_pair(inst) == Some(position) => {
                    (output, position..position + 2)
                }
                Operand::Modify { output, .. } => (output, position..position + 1),
                Operand::Def(output) if !step.has_tie => (output, 1..2),
                _ => continue,
            };
            let inputs = inst.operands[sources]
                .iter()
                .flat_map(|operand| operand.uses());
            let leaving = inputs.filter_map(|input| self.leaving(step, input));
            // One is enough, since two would compete for the register.
            if let Some(input) = leaving.min_by_key(|it| self.program.value(it.value).is_anchored) {
                let wish = self.at_definition[output.index()];
                self.wishes.merge(&mut self.current[input.berth], wish);
            }
        }
    }

    /// An instruction such as `rorx` is free to move its value, but a variable that stays
    /// put is in the right register when its loop comes round.
    fn follow_chain(&mut self, step: Step, inst: &Inst) {
        if let (Kind::Real(_), &[Operand::Def(output), Operand::Use(input), ..]) =
            (&inst.kind, &inst.operands[..])
            && let Wish {
                target: target @ Some(_),
                pull,
                ..
            } = self.wishes[self.at_definition[output.index()]]
            && let Some(input) = self.leaving(step, input)
            && input.class == self.program.value(output).class
        {
            let pull = pull.min(CHAIN * self.weight);
            self.wish_at(input.berth).aim(target, pull);
        }
    }

    fn seek_fixed(&mut self, step: Step, inst: &Inst) {
        let weight = self.weight;
        for index in step.uses() {
            let touch = self.program.touches[index];
            let own = fixed_for(inst, touch.value);
            let others = step.fixed_uses & class_mask(touch.class);
            // Arriving in place saves nothing if the value must leave and come back at a join.
            let is_local = self.program.value(touch.value).block == self.block;
            if touch.keep && own & step.destroyed != 0 && !is_local {
                continue;
            }
            if own != 0 {
                let wish = self.wish_at(touch.berth);
                members(own).for_each(|real| wish.costs[real] -= weight);
                if !touch.keep {
                    wish.ends_in = members(own).next();
                }
            } else if !touch.keep && others != 0 {
                self.wish_at(touch.berth).costs.charge(others, weight);
            }
        }
    }
}

/// The registers in which the instruction wants `value`.
#[inline]
pub fn fixed_for(inst: &Inst, value: Reg) -> Mask {
    inst.operands
        .iter()
        .fold(0, |mask, operand| match *operand {
            Operand::FixedUse(used, real) if used == value => mask | bit(real),
            _ => mask,
        })
}
