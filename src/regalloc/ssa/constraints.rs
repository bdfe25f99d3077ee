//! Meets the constraints of one instruction, with one parallel move before it.

use super::assign::Assigner;
use super::edits::{Action, Birth, Move};
use super::program::{Mask, NextUse, Step, Touch, bit, members};
use super::registers::Held;
use super::wishes::{WishId, fixed_for};
use crate::machine::{Function, Inst, Kind, Operand, Reg};
use crate::regalloc::set_def;
use crate::schedule::{commute, commuting_pair};
use cranelift_codegen::{CodegenError, CodegenResult};
use iced_x86::Mnemonic;
use smallvec::SmallVec;

/// A value that the instruction reads.
#[derive(Clone, Copy)]
struct Input {
    touch: Touch,
    /// Its register before the moves.
    was: Option<Held>,
    /// Its register after them, for the operands that are not fixed.
    real: Option<Reg>,
}

/// The state of one instruction while its registers are chosen.
struct Site {
    now: usize,
    step: Step,
    inputs: SmallVec<[Input; 4]>,
    first_move: usize,
    /// The registers that the instruction reads, besides the fixed ones.
    read: Mask,
    /// The registers that no result may take, besides those that stay occupied.
    barred: Mask,
}

impl Site {
    fn input(&self, value: Reg) -> Option<&Input> {
        self.inputs.iter().find(|input| input.touch.value == value)
    }
}

fn too_many_operands() -> CodegenError {
    CodegenError::Unsupported("an instruction needs more registers than there are".into())
}

impl Assigner<'_> {
    pub fn instruction(
        &mut self,
        function: &Function,
        now: usize,
        inst: &mut Inst,
    ) -> CodegenResult<()> {
        let step = self.program.steps[now];
        if step.is_idle() {
            return Ok(());
        }
        if self.plain(now, step, inst) {
            return Ok(());
        }
        let mut site = Site {
            now,
            step,
            inputs: SmallVec::new(),
            first_move: self.edits.moves.len(),
            read: 0,
            barred: step.destroyed,
        };
        self.collect_inputs(function, &mut site, inst);
        if step.has_tie {
            self.choose_tie(&mut site, inst);
        }
        let displaced = self.displace(&site, inst);
        self.place_inputs(&mut site, inst)?;
        for held in displaced {
            self.relocate(&site, held);
        }
        // Results are chosen before the moves are closed, since making room may add a store.
        let results = self.place_results(&mut site, inst)?;
        let occupied = self.registers.occupied | site.read | step.fixed_uses;
        self.edits.shuffle(now, site.first_move, occupied);
        for operand in &mut inst.operands {
            match operand {
                Operand::FixedUse(value, real) => *value = *real,
                _ => operand
                    .map_uses(|value| site.input(value).and_then(|i| i.real).unwrap_or(value)),
            }
        }
        self.define(now, inst, &results);
        Ok(())
    }

    /// Handles the usual instruction, which finds its inputs in registers and needs no move.
    fn plain(&mut self, now: usize, step: Step, inst: &mut Inst) -> bool {
        let (uses, defs) = (
            &self.program.touches[step.uses()],
            &self.program.touches[step.defs()],
        );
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
                Operand::Def(_) if !matches!(inst.kind, Kind::Copy) => self.choose(free, def.wish),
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
            self.define(now, inst, &[(0, real)]);
        }
        true
    }

    /// Lists the inputs, reads one from memory if it can, and releases those that leave.
    fn collect_inputs(&mut self, function: &Function, site: &mut Site, inst: &mut Inst) {
        for touch in &self.program.touches[site.step.uses()] {
            let keep = self.registers.keeps(touch);
            let touch = Touch { keep, ..*touch };
            let was = self
                .registers
                .find(touch.value)
                .map(|real| self.registers.get(real));
            match was {
                _ if touch.keep => {}
                None if self.would_copy_instead(inst, site.step, touch.value) => {}
                None if super::read_from_home(function, self.program, inst, touch.value) => {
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
            });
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

    fn result_wish(&self, site: &Site, value: Reg) -> WishId {
        let mut defs = self.program.touches[site.step.defs()].iter();
        defs.find(|touch| touch.value == value)
            .map_or(WishId::NONE, |touch| touch.wish)
    }

    /// Ties the result to whichever input gives up the better register.
    fn choose_tie(&self, site: &mut Site, inst: &mut Inst) {
        let Operand::Modify { input, output } = inst.operands[0] else {
            return;
        };
        let wish = self.result_wish(site, output);
        let mut tied = input;
        if let (Some(0), Some(&Operand::Use(other))) = (commuting_pair(inst), inst.operands.get(1))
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
        if let Some(input) = site
            .inputs
            .iter_mut()
            .find(is_heir)
            .filter(|_| wish != WishId::NONE)
        {
            input.touch.wish = wish;
        }
    }

    /// Empties the registers that the instruction takes for other values. Returns what was
    /// in them, except for inputs, which are placed as such.
    fn displace(&mut self, site: &Site, inst: &Inst) -> SmallVec<[Held; 4]> {
        let mut displaced = SmallVec::new();
        for real in members(self.registers.occupied & (site.step.destroyed | site.step.fixed_uses))
        {
            let held = self.registers.get(real);
            if site.step.destroyed & bit(real) != 0 || fixed_for(inst, held.value) & bit(real) == 0
            {
                self.registers.take(real);
                if site.input(held.value).is_none() {
                    displaced.push(held);
                }
            }
        }
        displaced
    }

    /// Finds a surviving value another register, or else leaves it to memory.
    fn relocate(&mut self, site: &Site, held: Held) {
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

    /// The registers that an input cannot be read from, or cannot survive in.
    fn unfit(&self, site: &Site, inst: &Inst, input: &Input) -> Mask {
        let (step, value) = (site.step, input.touch.value);
        if step.destroyed | step.fixed_uses == 0 {
            return 0;
        }
        let late = input.touch.keep || inst.operands.contains(&Operand::LateUse(value));
        step.fixed_uses & !fixed_for(inst, value) | if late { step.destroyed } else { 0 }
    }

    fn place_inputs(&mut self, site: &mut Site, inst: &Inst) -> CodegenResult<()> {
        let is_loose = |value: Reg| {
            let loose = |operand: &&Operand| !matches!(operand, Operand::FixedUse(..));
            site.step.fixed_uses == 0
                || inst
                    .operands
                    .iter()
                    .filter(loose)
                    .any(|operand| operand.uses().any(|v| v == value))
        };
        let mut unplaced: SmallVec<[(usize, bool); 4]> = SmallVec::new();
        for at in 0..site.inputs.len() {
            let input = site.inputs[at];
            let loose = is_loose(input.touch.value);
            match input.was.map(|held| held.real) {
                _ if !loose && !input.touch.keep => {}
                Some(real) if self.unfit(site, inst, &input) & bit(real) == 0 => {
                    site.inputs[at].real = Some(real);
                    site.read |= bit(real);
                }
                _ => unplaced.push((at, loose)),
            }
        }
        // An operand that needs a register goes before a value that only would like one.
        unplaced.sort_by_key(|&(_, loose)| !loose);
        for (at, loose) in unplaced {
            self.place_input(site, inst, at, loose)?;
        }
        if site.step.fixed_uses != 0 {
            for &operand in &inst.operands {
                if let Operand::FixedUse(value, real) = operand
                    && let Some(input) = site.input(value)
                    && !self.edits.moves[site.first_move..]
                        .iter()
                        .any(|moved| moved.to == real)
                {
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
        let real = self
            .choose(free & fixed_for(inst, value), wish)
            .or_else(|| self.choose(free, wish));
        let real = match (real, keep) {
            (Some(real), _) => real,
            (None, true) => {
                site.inputs[at].touch.keep = false;
                input
                    .was
                    .into_iter()
                    .for_each(|held| self.save(site.now, held));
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

    /// Frees one of `among`, where the plan left too little room.
    fn evict(&mut self, site: &mut Site, among: Mask) -> CodegenResult<Reg> {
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
    fn claim(&mut self, site: &mut Site, among: Mask, wish: WishId) -> CodegenResult<Reg> {
        match self.choose(among & !self.registers.occupied, wish) {
            Some(real) => Ok(real),
            None => self.evict(site, among),
        }
    }

    /// Returns the position of each operand that defines a value, and its register.
    fn place_results(
        &mut self,
        site: &mut Site,
        inst: &mut Inst,
    ) -> CodegenResult<SmallVec<[(usize, Reg); 2]>> {
        let mut results = SmallVec::new();
        if site.step.has_early_def {
            for &operand in &inst.operands {
                if let Operand::LateUse(value) = operand {
                    site.barred |= site
                        .input(value)
                        .and_then(|input| input.real)
                        .map_or(0, bit);
                }
            }
        }
        let rank = |operand: Operand| match operand {
            Operand::Modify { .. } => 0,
            Operand::EarlyDef(_) => 1,
            _ => 2,
        };
        let mut order = SmallVec::<[(usize, Reg); 2]>::new();
        for (at, operand) in inst.operands.iter().enumerate() {
            if let Some(value) = operand.def().filter(|value| !value.is_real()) {
                order.push((at, value));
            }
        }
        order.sort_by_key(|&(at, _)| rank(inst.operands[at]));
        for (at, value) in order {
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
            results.push((at, real));
        }
        Ok(results)
    }

    /// The register that holds `value` before the instruction and its result after.
    fn place_tied(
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
        // A copy and an addition become one `lea`.
        let adds = matches!(inst.kind, Kind::Real(code) if code.mnemonic() == Mnemonic::Add)
            && inst.flags_out.is_none()
            && !inst
                .operands
                .iter()
                .any(|operand| matches!(operand, Operand::Mem(_)));
        if reusable && !survives && gain < self.weight * if adds { 0.4 } else { 1.05 } {
            return Ok(own);
        }
        if reusable && survives {
            // One copy is due anyway. It is the old value that moves, if that suits the two better.
            let held = self.registers.get(own);
            let free = fresh & !self.registers.occupied;
            let refuge = self.choose(free, held.wish).unwrap_or(other);
            let costs = self.costs(held.wish, None);
            let loss = costs[refuge] - costs[own];
            if gain + loss < -self.weight * if adds { 1.05 } else { 0.4 } {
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

    fn define(&mut self, now: usize, inst: &mut Inst, results: &[(usize, Reg)]) {
        let (after, step) = (now + 1, self.program.steps[now]);
        let terminates = after == self.program.blocks[self.block].steps.end;
        let mut fixed: SmallVec<[Reg; 2]> = SmallVec::new();
        for &(at, real) in results {
            let operand = &mut inst.operands[at];
            let mut defs = self.program.touches[step.defs()].iter();
            let touch = defs.find(|touch| Some(touch.value) == operand.def());
            set_def(operand, real);
            if let Operand::Modify { input, .. } = operand {
                *input = real;
            }
            let Some(touch) = touch.filter(|touch| touch.next != NextUse::NEVER) else {
                continue;
            };
            let held = Held {
                value: touch.value,
                real,
                stored: false,
                wish: touch.wish,
            };
            if terminates {
                self.registers.put(held);
                continue;
            }
            self.edits.births[touch.value.index()] = Some(Birth {
                step: after as u32,
                real,
            });
            match operand {
                _ if !touch.keep => self.save(after, held),
                Operand::FixedDef(..) => {
                    self.registers.put(held);
                    fixed.push(real);
                }
                _ => self.settle(held),
            }
        }
        fixed.into_iter().for_each(|real| self.shelter(after, real));
    }
}
