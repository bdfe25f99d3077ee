//! Gets the values that outlive an instruction out of the registers that it needs.

use super::{Site, too_many_operands};
use crate::machine::{Inst, Kind, Reg};
use crate::regalloc::ssa::assigner::Assigner;
use crate::regalloc::ssa::program::{Mask, WishId, bit, members};
use crate::regalloc::ssa::registers::Held;
use crate::regalloc::ssa::wishes::fixed_for;
use cranelift_codegen::CodegenResult;
use smallvec::SmallVec;

impl Assigner<'_> {
    /// Empties the registers that the instruction takes for other values. Lists what was
    /// in them, except for inputs, which are placed as such.
    pub(super) fn displace(
        &mut self,
        site: &Site,
        inst: &Inst,
        displaced: &mut SmallVec<[Held; 8]>,
    ) {
        let step = site.step;
        for real in members(self.registers.occupied & (step.destroyed | step.fixed_uses)) {
            let held = self.registers.get(real);
            if step.destroyed & bit(real) != 0 || fixed_for(inst, held.value) & bit(real) == 0 {
                self.registers.take(real);
                // An argument's constant is as soon made again, and need not take a register.
                let is_spent =
                    matches!(inst.kind, Kind::Call(_)) && self.program.is_recomputed(held.value);
                if site.input(held.value).is_none() && !is_spent {
                    displaced.push(held);
                }
            }
        }
    }

    /// Finds a surviving value another register, or else leaves it to memory.
    pub(super) fn relocate(&mut self, site: &Site, held: Held) {
        let taken =
            self.registers.occupied | site.read | site.step.fixed_uses | site.step.destroyed;
        match self.choose(self.registers_for(held.value) & !taken, held.wish) {
            Some(real) => {
                self.add_move(real, held.value, Some(held));
                self.settle(Held { real, ..held });
            }
            None => self.save(site.now, held),
        }
    }

    /// Frees one of `among`, where the plan left too little room.
    pub(super) fn evict(&mut self, site: &mut Site, among: Mask) -> CodegenResult<Reg> {
        let victims = members(among & self.registers.occupied).map(|real| self.registers.get(real));
        let victim = victims
            .max_by_key(|held| held.stored)
            .ok_or_else(too_many_operands)?;
        self.registers.take(victim.real);
        // Stores go before the moves, so they must look where the value was.
        let moves = &mut self.edits.moves;
        let arrival = moves[site.first_move..]
            .iter()
            .position(|moved| moved.to == victim.real);
        let real = arrival.map_or(victim.real, |at| moves[site.first_move + at].from);
        if let Some(at) = arrival.filter(|_| site.read & bit(victim.real) == 0) {
            moves.swap_remove(site.first_move + at);
        }
        self.save(site.now, Held { real, ..victim });
        Ok(victim.real)
    }

    /// A register of `among` that is free or can be made so.
    pub(super) fn claim(
        &mut self,
        site: &mut Site,
        among: Mask,
        wish: WishId,
    ) -> CodegenResult<Reg> {
        match self.choose(among & !self.registers.occupied, wish) {
            Some(real) => Ok(real),
            None => self.evict(site, among),
        }
    }
}
