//! Works out, from the bottom up, which registers each value would like.

use super::costs::Costs;
use super::program::{Mask, Program, Step, WishId, bit, class_mask, members};
use super::residency::Residency;
use super::roster::Roster;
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
        Wishes {
            list: Table::filled(Wish::default(), 1),
            first_own: 1,
        }
    }

    /// Sets `wish` in the entries, and in the touches that bring a value into a register.
    pub fn gather(function: &Function, program: &mut Program, residency: &mut Residency) -> Wishes {
        let mut wishes = Wishes::none();
        wishes
            .list
            .reserve_exact(program.steps.len() / 2 + residency.entries.len());
        let mut walk = Walk {
            wishes,
            at_definition: Table::filled(WishId::NONE, program.values.len()),
            staying: Roster::new(program.values.len()),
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
                walk.step(walk.program.steps[index], inst);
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
            self.include(into, self[from]);
        }
    }

    #[inline]
    fn include(&mut self, into: &mut WishId, wish: Wish) {
        if *into == WishId::NONE {
            *into = WishId(self.list.len() as u32);
            self.list.push(wish);
        } else {
            self.edit(into).add(&wish);
        }
    }
}

struct Walk<'a> {
    program: &'a mut Program,
    residency: &'a mut Residency,
    wishes: Wishes,
    at_definition: Table<WishId>,
    /// The values in registers at this point.
    staying: Roster<WishId>,
    block: Block,
    weight: f32,
}

impl Walk<'_> {
    /// The position of `value` in `staying`, where it is added if need be.
    #[inline]
    fn stay(&mut self, value: Reg) -> usize {
        self.staying.position(value).unwrap_or_else(|| {
            self.staying.push(value, WishId::NONE);
            self.staying.len() - 1
        })
    }

    fn wish_of(&mut self, value: Reg) -> &mut Wish {
        let at = self.stay(value);
        self.wishes.edit(&mut self.staying[at].1)
    }

    fn leave(&mut self, block: Block) {
        for position in 0..self.program.cfg[block].succs.len() {
            let succ = self.program.cfg[block].succs[position];
            if !self.program.blocks[succ].is_join {
                for index in self.residency.entries_of(succ) {
                    let entry = self.residency.entries[index];
                    let at = self.stay(entry.value);
                    self.wishes.merge(&mut self.staying[at].1, entry.wish);
                }
                continue;
            }
            for index in self.residency.entries_of(succ) {
                let value = self
                    .program
                    .source(block, succ, self.residency.entries[index].value);
                if self.residency.holds_at_exit(block, value) {
                    let (wish, at) = (self.across_edge(succ, index), self.stay(value));
                    self.wishes.include(&mut self.staying[at].1, wish);
                }
            }
        }
    }

    /// The current block's share of what an entry of a join wishes. No register can cost
    /// more than the move on the edge that puts it right.
    fn across_edge(&self, join: Block, index: usize) -> Wish {
        let entry = self.residency.entries[index];
        let mut wish = self.wishes[entry.wish];
        if entry.wish != WishId::NONE {
            let class = self.program.value(entry.value).class;
            let registers = self.program.registers(class);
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
        let is_join = self.program.blocks[block].is_join;
        for index in self.residency.entries_of(block) {
            let value = self.residency.entries[index].value;
            let at = self.staying.position(value);
            let mut wish = at.map_or(WishId::NONE, |at| self.staying[at].1);
            if is_join && self.program.param_position(block, value).is_some() {
                self.add_next_iteration(block, value, &mut wish);
                self.at_definition[value.index()] = wish;
            }
            self.residency.entries[index].wish = wish;
        }
        self.staying.clear();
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

    fn step(&mut self, step: Step, inst: &Inst) {
        if step.is_idle() {
            return;
        }
        let mut is_aimed = false;
        for index in step.defs() {
            self.begin_stay(index);
            let touch = self.program.touches[index];
            self.at_definition[touch.value.index()] = touch.wish;
            is_aimed |= self.wishes[touch.wish].target.is_some();
        }
        if step.destroyed | step.fixed_uses != 0 {
            self.evade(step, inst);
        }
        if step.has_tie || step.is_copy {
            self.follow_ties(step, inst);
        }
        if !step.has_tie && is_aimed {
            self.follow_chain(inst);
        }
        if step.fixed_uses != 0 {
            self.seek_fixed(step, inst);
        }
        let mut reloads = false;
        for index in step.uses() {
            let touch = self.program.touches[index];
            self.stay(touch.value);
            reloads |= touch.reloaded;
        }
        if reloads {
            for index in step.uses() {
                if self.program.touches[index].reloaded {
                    self.begin_stay(index);
                }
            }
        }
    }

    fn begin_stay(&mut self, index: usize) {
        let value = self.program.touches[index].value;
        let Some(at) = self.staying.position(value) else {
            return;
        };
        let wish = self.staying.remove(at);
        self.program.touches[index].wish = wish;
        if let Some(real) = self.wishes[wish].ends_in {
            let class = self.program.value(value).class;
            for (other, wish) in self.staying.iter_mut() {
                if self.program.value(*other).class == class {
                    self.wishes.edit(wish).costs[real] += RIVALRY * self.weight;
                }
            }
        }
    }

    /// What outlives the instruction must move if it is in a register that this one takes.
    fn evade(&mut self, step: Step, inst: &Inst) {
        for (value, wish) in self.staying.iter_mut() {
            let registers = self.program.registers(self.program.value(*value).class);
            let taken = taken_from(step, inst, *value) & registers;
            if taken != 0 && taken != registers {
                let wish = self.wishes.edit(wish);
                let moved = wish.costs.least(registers & !taken) + EVASION * self.weight;
                wish.costs.set(taken, moved);
                wish.ends_in = wish.ends_in.filter(|&real| taken & bit(real) == 0);
            }
        }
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
            let touches = &self.program.touches[step.uses()];
            let inputs = inst.operands[sources]
                .iter()
                .flat_map(|operand| operand.uses());
            let leaving = inputs.filter(|&input| {
                touches
                    .iter()
                    .any(|touch| touch.value == input && !touch.keep)
            });
            // One is enough, since two would compete for the register.
            if let Some(input) = leaving.min_by_key(|&input| self.program.value(input).is_anchored)
            {
                let at = self.stay(input);
                self.wishes
                    .merge(&mut self.staying[at].1, self.at_definition[output.index()]);
            }
        }
    }

    /// An instruction such as `rorx` is free to move its value, but a variable that stays
    /// put is in the right register when its loop comes round.
    fn follow_chain(&mut self, inst: &Inst) {
        if let (Kind::Real(_), &[Operand::Def(output), Operand::Use(input), ..]) =
            (&inst.kind, &inst.operands[..])
            && let Wish {
                target: target @ Some(_),
                pull,
                ..
            } = self.wishes[self.at_definition[output.index()]]
            && !input.is_real()
            && self.program.value(input).class == self.program.value(output).class
            && self.staying.position(input).is_none()
        {
            let pull = pull.min(CHAIN * self.weight);
            self.wish_of(input).aim(target, pull);
        }
    }

    fn seek_fixed(&mut self, step: Step, inst: &Inst) {
        let weight = self.weight;
        for index in step.uses() {
            let touch = self.program.touches[index];
            let own = fixed_for(inst, touch.value);
            let others = step.fixed_uses & class_mask(self.program.value(touch.value).class);
            // Arriving in place saves nothing if the value must leave and come back at a join.
            let is_local = self.program.value(touch.value).block == self.block;
            if touch.keep && own & step.destroyed != 0 && !is_local {
                continue;
            }
            if own != 0 {
                let wish = self.wish_of(touch.value);
                members(own).for_each(|real| wish.costs[real] -= weight);
                if !touch.keep {
                    wish.ends_in = members(own).next();
                }
            } else if !touch.keep && others != 0 {
                self.wish_of(touch.value).costs.charge(others, weight);
            }
        }
    }
}

/// The registers in which `value` cannot outlive the instruction.
#[inline]
fn taken_from(step: Step, inst: &Inst, value: Reg) -> Mask {
    match step.fixed_uses & !step.destroyed {
        0 => step.destroyed,
        kept => step.destroyed | kept & !fixed_for(inst, value),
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
