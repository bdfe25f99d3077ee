//! Gives an instruction's results their registers.

use super::Site;
use crate::machine::{Inst, Kind, Operand, Reg};
use crate::regalloc::insts::set_def;
use crate::regalloc::ssa::assigner::Assigner;
use crate::regalloc::ssa::edits::Birth;
use crate::regalloc::ssa::program::{NextUse, Touch, WishId, bit};
use crate::regalloc::ssa::registers::Held;
use cranelift_codegen::CodegenResult;
use smallvec::SmallVec;

impl Assigner<'_> {
    pub(super) fn result_wish(&self, site: &Site, value: Reg) -> WishId {
        let mut defs = self.program.touches[site.step.defs()].iter();
        defs.find(|touch| touch.value == value)
            .map_or(WishId::NONE, |touch| touch.wish)
    }

    /// Lists the position of each operand that defines a value, and its register.
    pub(super) fn place_results(
        &mut self,
        site: &mut Site,
        inst: &mut Inst,
        results: &mut SmallVec<[(usize, Reg); 8]>,
    ) -> CodegenResult<()> {
        if site.step.defs().is_empty() {
            return Ok(());
        }
        if site.step.has_early_def {
            for &operand in &inst.operands {
                if let Operand::LateUse(value) = operand {
                    site.barred |= site.register_of(value).map_or(0, bit);
                }
            }
        }
        let rank = |operand: Operand| match operand {
            Operand::Modify { .. } => 0,
            Operand::EarlyDef(_) => 1,
            _ => 2,
        };
        for (at, operand) in inst.operands.iter().enumerate() {
            if let Some(value) = operand.def().filter(|value| !value.is_real()) {
                results.push((at, value));
            }
        }
        results.sort_by_key(|&(at, _)| rank(inst.operands[at]));
        for result in results {
            let (at, value) = *result;
            let wish = self.result_wish(site, value);
            let allowed = self.registers_for(value) & !site.barred;
            let real = match inst.operands[at] {
                Operand::FixedDef(_, real) => real,
                Operand::Modify { input, .. } => {
                    self.place_tied(site, inst, input, allowed, wish)?
                }
                Operand::EarlyDef(_) => {
                    self.claim(site, allowed & !site.read & !site.step.fixed_uses, wish)?
                }
                _ => {
                    let free = allowed & !self.registers.occupied;
                    let source = matches!(inst.kind, Kind::Copy) && site.read & free != 0;
                    self.claim(site, if source { site.read } else { allowed }, wish)?
                }
            };
            site.barred |= bit(real);
            *result = (at, real);
        }
        Ok(())
    }

    /// Writes the results' registers into the instruction, and records where each value is born.
    pub(super) fn define(&mut self, now: usize, inst: &mut Inst, results: &[(usize, Reg)]) {
        let touches = &self.program.touches[self.program.steps[now].defs()];
        let mut fixed = 0;
        for &(at, real) in results {
            let operand = &mut inst.operands[at];
            let touch = touches
                .iter()
                .find(|touch| Some(touch.value) == operand.def());
            set_def(operand, real);
            if let Operand::Modify { input, .. } = operand {
                *input = real;
            }
            match (touch.and_then(|touch| self.bear(now, touch, real)), operand) {
                (None, _) => {}
                (Some(held), Operand::FixedDef(..)) => {
                    self.registers.put(held);
                    fixed |= bit(real);
                }
                (Some(held), _) => self.settle(held),
            }
        }
        for &(_, real) in results.iter().filter(|&&(_, real)| fixed & bit(real) != 0) {
            self.shelter(now + 1, real);
        }
    }

    /// Records where a value is born. Returns it if it is to settle in that register.
    #[inline]
    pub(super) fn bear(&mut self, now: usize, touch: &Touch, real: Reg) -> Option<Held> {
        let held = Held {
            value: touch.value,
            real,
            stored: false,
            wish: touch.wish,
        };
        let after = now + 1;
        if touch.next == NextUse::NEVER {
            return None;
        }
        if after == self.program.blocks[self.block].steps.end {
            self.registers.put(held);
            return None;
        }
        self.edits.births[touch.value.index()] = Some(Birth {
            step: after as u32,
            real,
        });
        if !touch.keep {
            self.save(after, held);
        }
        touch.keep.then_some(held)
    }
}
