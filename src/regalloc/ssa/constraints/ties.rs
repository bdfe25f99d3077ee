//! Handles a result that overwrites an input: which input, and whether it is copied first.

use super::{Input, Site, too_many_operands};
use crate::machine::{Inst, Operand, Reg};
use crate::regalloc::ssa::assigner::Assigner;
use crate::regalloc::ssa::program::{Mask, WishId, absorbs_copy, bit};
use crate::regalloc::ssa::registers::Held;
use crate::schedule::{commute, commuting_pair};
use cranelift_codegen::CodegenResult;

/// What a better register must gain, in moves, if taking it adds an instruction, and otherwise.
const WHOLE_MOVE: f32 = 1.05;
const SLIGHT_GAIN: f32 = 0.4;

impl Assigner<'_> {
    /// Ties the result to whichever input gives up the better register.
    pub(super) fn choose_tie(&self, site: &mut Site, inst: &mut Inst) {
        let Operand::Modify { input, output } = inst.operands[0] else {
            return;
        };
        let wish = self.result_wish(site, output);
        let mut tied = input;
        if commuting_pair(inst) == Some(0)
            && let Some(&Operand::Use(other)) = inst.operands.get(1)
        {
            let costs = self.costs(wish, None);
            let inputs = site.inputs.iter().filter_map(|input| input.was);
            let taken = inputs.fold(self.registers.occupied, |mask, held| mask | bit(held.real));
            let cost = |value| {
                let input = site.input(value).filter(|input| !input.touch.keep)?;
                let reloaded = || self.choose(self.registers_for(value) & !taken, wish);
                let real = input.was.map(|held| held.real).or_else(reloaded)?;
                Some(costs[real])
            };
            if cost(other).is_some_and(|other| cost(input).is_none_or(|input| other < input)) {
                commute(inst);
                tied = other;
            }
        }
        let is_heir = |input: &&mut Input| input.touch.value == tied && !input.touch.keep;
        if wish != WishId::NONE
            && let Some(input) = site.inputs.iter_mut().find(is_heir)
        {
            input.touch.wish = wish;
        }
    }

    /// The register that holds `value` before the instruction and its result after.
    pub(super) fn place_tied(
        &mut self,
        site: &mut Site,
        inst: &Inst,
        value: Reg,
        allowed: Mask,
        wish: WishId,
    ) -> CodegenResult<Reg> {
        let input = *site.input(value).ok_or_else(too_many_operands)?;
        let own = input.real.ok_or_else(too_many_operands)?;
        let survives = self.registers.occupied & bit(own) != 0;
        let fresh = allowed & !site.read & !site.step.fixed_uses;
        let reusable = allowed & bit(own) != 0;
        if reusable && !survives && (wish == WishId::NONE || input.was.is_none()) {
            return Ok(own);
        }
        let Some(other) = self.choose(fresh & !self.registers.occupied, wish) else {
            return match (reusable, survives) {
                (true, false) => Ok(own),
                (true, true) => self.evict(site, bit(own)),
                (false, _) => {
                    let other = self.evict(site, fresh)?;
                    Ok(self.copy_tied(site, input, other))
                }
            };
        };
        let costs = self.costs(wish, None);
        let gain = costs[own] - costs[other];
        let (to_copy_input, to_move_survivor) = match absorbs_copy(inst) {
            true => (SLIGHT_GAIN, WHOLE_MOVE),
            false => (WHOLE_MOVE, SLIGHT_GAIN),
        };
        if reusable && !survives && gain < self.weight * to_copy_input {
            return Ok(own);
        }
        if reusable && survives {
            // One copy is due anyway. It is the old value that moves, if that suits the two better.
            let held = self.registers.get(own);
            let free = fresh & !self.registers.occupied;
            let refuge = self.choose(free, held.wish).unwrap_or(other);
            let costs = self.costs(held.wish, None);
            let loss = costs[refuge] - costs[own];
            if gain + loss < -self.weight * to_move_survivor {
                self.registers.take(own);
                self.add_move(refuge, value, input.was);
                self.settle(Held {
                    real: refuge,
                    ..held
                });
                return Ok(own);
            }
        }
        Ok(self.copy_tied(site, input, other))
    }

    fn copy_tied(&mut self, site: &mut Site, input: Input, to: Reg) -> Reg {
        self.add_move(to, input.touch.value, input.was);
        site.read |= bit(to);
        to
    }
}
