//! Brings an instruction's inputs into registers, or has it read one from memory.

use super::{Input, Site};
use crate::machine::{Function, Inst, Operand, Reg};
use crate::regalloc::ssa::assigner::Assigner;
use crate::regalloc::ssa::edits::Action;
use crate::regalloc::ssa::home::read_from_home;
use crate::regalloc::ssa::program::{Mask, NextUse, Step, Touch, bit};
use crate::regalloc::ssa::registers::Held;
use crate::schedule::commuting_pair;
use cranelift_codegen::CodegenResult;
use smallvec::SmallVec;

impl Assigner<'_> {
    /// A wide multiply takes in its fixed register whichever factor is there already.
    pub(super) fn choose_fixed(&self, inst: &mut Inst) {
        let last_read = (inst.operands.iter()).rposition(|it| matches!(it, Operand::FixedUse(..)));
        if let Some(last) = last_read
            && let [.., Operand::Use(free), Operand::FixedUse(fixed, real)] =
                &mut inst.operands[..=last]
            && self.registers.find(*free) == Some(*real)
        {
            std::mem::swap(free, fixed);
        }
    }

    /// Lists the inputs, reads one from memory if it can, and releases those that leave.
    pub(super) fn collect_inputs(&mut self, function: &Function, site: &mut Site, inst: &mut Inst) {
        for touch in &self.program.touches[site.step.uses()] {
            let keep = self.registers.keeps(touch);
            let touch = Touch { keep, ..*touch };
            let real = self.registers.find(touch.value);
            let was = real.map(|real| self.registers.get(real));
            match was {
                _ if touch.keep => {}
                None if self.would_copy_instead(inst, site.step, touch.value) => {}
                None if read_from_home(function, self.program, inst, touch.value) => {
                    if !self.program.is_recomputed(touch.value) {
                        self.edits.push(site.now, Action::ReadSlot(touch.value));
                    }
                    continue;
                }
                None => {}
                Some(held) => {
                    self.registers.take(held.real);
                    if touch.next != NextUse::NEVER {
                        self.save(site.now, held);
                    }
                }
            }
            site.inputs.push(Input {
                touch,
                was,
                real: None,
                fixed: 0,
                is_loose: site.step.fixed_uses == 0,
            });
        }
        if site.step.fixed_uses != 0 {
            for &operand in &inst.operands {
                for value in operand.uses() {
                    let mut inputs = site.inputs.iter_mut();
                    match (inputs.find(|input| input.touch.value == value), operand) {
                        (Some(input), Operand::FixedUse(_, real)) => input.fixed |= bit(real),
                        (Some(input), _) => input.is_loose = true,
                        (None, _) => {}
                    }
                }
            }
        }
    }

    /// Whether the other operand of a commutative instruction stays, so that the result needs a
    /// fresh register either way. Loading `value` into that saves the copy.
    fn would_copy_instead(&self, inst: &Inst, step: Step, value: Reg) -> bool {
        let stays = |touch: &Touch| touch.value != value && self.registers.keeps(touch);
        step.has_tie
            && commuting_pair(inst) == Some(0)
            && matches!(inst.operands[..], [_, Operand::Use(_)])
            && self.program.touches[step.uses()].iter().any(stays)
    }

    /// The registers that an input cannot be read from, or cannot survive in.
    fn unfit(&self, site: &Site, inst: &Inst, input: &Input) -> Mask {
        let (step, value) = (site.step, input.touch.value);
        if step.destroyed | step.fixed_uses == 0 {
            return 0;
        }
        let late = input.touch.keep || inst.operands.contains(&Operand::LateUse(value));
        step.fixed_uses & !input.fixed | if late { step.destroyed } else { 0 }
    }

    pub(super) fn place_inputs(&mut self, site: &mut Site, inst: &Inst) -> CodegenResult<()> {
        let mut unplaced: SmallVec<[(usize, bool); 4]> = SmallVec::new();
        for at in 0..site.inputs.len() {
            let input = &site.inputs[at];
            let loose = input.is_loose;
            match input.was.map(|held| held.real) {
                _ if !loose && !input.touch.keep => {}
                Some(real) if self.unfit(site, inst, input) & bit(real) == 0 => {
                    site.inputs[at].real = Some(real);
                    site.read |= bit(real);
                }
                _ => unplaced.push((at, loose)),
            }
        }
        // An operand that needs a register goes before a value that only would like one.
        unplaced.sort_by_key(|&(_, loose)| !loose);
        for &(at, loose) in &unplaced {
            self.place_input(site, inst, at, loose)?;
        }
        if site.step.fixed_uses != 0 {
            let moves = self.edits.moves[site.first_move..].iter();
            let mut filled = moves.fold(0, |mask, moved| mask | bit(moved.to));
            for &operand in &inst.operands {
                if let Operand::FixedUse(value, real) = operand
                    && filled & bit(real) == 0
                    && let Some(input) = site.input(value)
                {
                    filled |= bit(real);
                    self.add_move(real, value, input.was);
                }
            }
        }
        Ok(())
    }

    fn place_input(
        &mut self,
        site: &mut Site,
        inst: &Inst,
        at: usize,
        loose: bool,
    ) -> CodegenResult<()> {
        let input = site.inputs[at];
        let Touch { value, keep, .. } = input.touch;
        let wish = input.was.map_or(input.touch.wish, |held| held.wish);
        let fit = self.registers_for(value) & !self.unfit(site, inst, &input) & !site.read;
        let free = fit & !self.registers.occupied;
        let real = match free & input.fixed {
            0 => self.choose(free, wish),
            in_place => self.choose(in_place, wish),
        };
        let real = match (real, keep) {
            (Some(real), _) => real,
            (None, true) => {
                site.inputs[at].touch.keep = false;
                if let Some(held) = input.was {
                    self.save(site.now, held);
                }
                return if loose {
                    self.place_input(site, inst, at, loose)
                } else {
                    Ok(())
                };
            }
            (None, false) => self.evict(site, fit)?,
        };
        self.add_move(real, value, input.was);
        site.inputs[at].real = Some(real);
        site.read |= bit(real);
        if keep {
            let stored = input.was.is_none_or(|held| held.stored);
            self.settle(Held {
                value,
                real,
                stored,
                wish,
            });
        }
        Ok(())
    }
}
