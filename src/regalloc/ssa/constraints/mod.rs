//! Meets the constraints of one instruction, with one parallel move before it.

mod inputs;
mod results;
mod room;
mod ties;

use super::assigner::Assigner;
use super::edits::Move;
use super::program::{Mask, NextUse, Step, Touch, WishId, bit};
use super::registers::Held;
use crate::machine::{Function, Inst, Operand, Reg};
use crate::regalloc::insts::set_def;
use cranelift_codegen::{CodegenError, CodegenResult};
use smallvec::SmallVec;

/// A value that the instruction reads.
#[derive(Clone, Copy)]
struct Input {
    touch: Touch,
    /// Its register before the moves.
    was: Option<Held>,
    /// Its register after them, for the operands that are not fixed.
    real: Option<Reg>,
    /// The registers in which operands want it, and whether one takes it in any.
    fixed: Mask,
    is_loose: bool,
}

/// The state of one instruction while its registers are chosen.
struct Site {
    now: usize,
    step: Step,
    inputs: SmallVec<[Input; 8]>,
    first_move: usize,
    /// The registers that the instruction reads, besides the fixed ones.
    read: Mask,
    /// The registers that no result may take, besides those that stay occupied.
    barred: Mask,
}

impl Site {
    #[inline]
    fn input(&self, value: Reg) -> Option<&Input> {
        self.inputs.iter().find(|input| input.touch.value == value)
    }

    #[inline]
    fn register_of(&self, value: Reg) -> Option<Reg> {
        self.input(value)?.real
    }
}

fn too_many_operands() -> CodegenError {
    CodegenError::Unsupported("an instruction needs more registers than there are".into())
}

impl Assigner<'_> {
    #[inline]
    pub fn instruction(
        &mut self,
        function: &Function,
        now: usize,
        inst: &mut Inst,
    ) -> CodegenResult<()> {
        let step = self.program.steps[now];
        match step.is_idle() || self.plain(now, step, inst) {
            true => Ok(()),
            false => self.constrained(function, now, step, inst),
        }
    }

    fn constrained(
        &mut self,
        function: &Function,
        now: usize,
        step: Step,
        inst: &mut Inst,
    ) -> CodegenResult<()> {
        let mut site = Site {
            now,
            step,
            inputs: SmallVec::new(),
            first_move: self.edits.moves.len(),
            read: 0,
            barred: step.destroyed,
        };
        if step.fixed_uses != 0 && inst.commutative {
            self.choose_fixed(inst);
        }
        self.collect_inputs(function, &mut site, inst);
        if step.has_tie {
            self.choose_tie(&mut site, inst);
        }
        let mut displaced = SmallVec::new();
        self.displace(&site, inst, &mut displaced);
        self.place_inputs(&mut site, inst)?;
        for &held in &displaced {
            self.relocate(&site, held);
        }
        // Results are chosen before the moves are closed, since making room may add a store.
        let mut results = SmallVec::new();
        self.place_results(&mut site, inst, &mut results)?;
        let occupied = self.registers.occupied | site.read | step.fixed_uses;
        self.edits.group_moves(now, site.first_move, occupied);
        for operand in &mut inst.operands {
            match operand {
                Operand::FixedUse(value, real) => *value = *real,
                _ => operand.map_uses(|value| site.register_of(value).unwrap_or(value)),
            }
        }
        self.define(now, inst, &results);
        Ok(())
    }

    /// Handles the usual instruction, which finds its inputs in registers and needs no move.
    fn plain(&mut self, now: usize, step: Step, inst: &mut Inst) -> bool {
        let uses = &self.program.touches[step.uses()];
        let defs = &self.program.touches[step.defs()];
        if step.destroyed | step.fixed_uses != 0 || step.has_early_def || defs.len() > 1 {
            return false;
        }
        let mut leaving = 0;
        for touch in uses {
            match self.registers.find(touch.value) {
                Some(_) if self.registers.keeps(touch) => {}
                Some(real) if touch.next == NextUse::NEVER || self.registers.get(real).stored => {
                    leaving |= bit(real);
                }
                _ => return false,
            }
        }
        let mut result = None;
        if let [def] = defs {
            let free = self.program.registers(def.class) & (!self.registers.occupied | leaving);
            result = match inst.operands[0] {
                Operand::Def(_) if !step.is_copy => self.choose(free, def.wish),
                Operand::Modify { input, .. } => self.registers.find(input).filter(|&own| {
                    leaving & bit(own) != 0
                        && (def.wish == WishId::NONE || self.choose(free, def.wish) == Some(own))
                }),
                _ => None,
            };
            if result.is_none() {
                return false;
            }
        }
        for operand in &mut inst.operands {
            operand.map_uses(|value| self.registers.find(value).unwrap_or(value));
        }
        self.registers.occupied &= !leaving;
        if let Some(real) = result {
            set_def(&mut inst.operands[0], real);
            if let Some(held) = self.bear(now, &defs[0], real) {
                self.settle(held);
            }
        }
        true
    }

    #[inline]
    fn add_move(&mut self, to: Reg, value: Reg, was: Option<Held>) {
        let from = was.map_or(value, |held| held.real);
        if from != to {
            self.edits.moves.push(Move {
                to,
                from,
                value,
                is_home: false,
            });
        }
    }
}
