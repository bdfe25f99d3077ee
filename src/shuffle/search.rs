//! The state of the search, which is branch and bound over a few ways to split a mask.

use super::catalog::{CATALOG, Listed};
use super::instruction::spans_halves;
use super::positions::{full_bytes, lane_positions, members};
use super::request::{Action, Id, Request, absorbs};
use super::{Instruction, Mask, Pick, cost};
use crate::dag::Op;
use crate::target::Target;
use crate::types::Type;
use iced_x86::CpuidFeature;
use smallvec::SmallVec;

/// How many parts of one mask are remembered.
const MOST_SOLVED: usize = 64;

struct Step {
    action: Action,
    holds: Mask,
    /// With that of the operands.
    cost: i32,
}

/// A mask, and the cheapest way to it so far.
pub struct Goal {
    pub want: Mask,
    /// What a better way must cost less than.
    pub limit: i32,
    pub best: Option<Id>,
}

impl Goal {
    pub fn new(want: Mask, limit: i32) -> Goal {
        Goal {
            want,
            limit,
            best: None,
        }
    }
}

pub struct Search<'a> {
    pub request: &'a Request,
    target: &'a Target,
    steps: SmallVec<[Step; 16]>,
    /// The parts that have been searched for: each ends with its cheapest way, if that was in reach.
    solved: SmallVec<[Goal; 16]>,
    /// How many instructions have been simulated, and lists of them looked through.
    pub effort: usize,
}

impl<'a> Search<'a> {
    pub fn new(request: &'a Request, target: &'a Target) -> Search<'a> {
        let sources = request.sources.iter().enumerate();
        let steps = sources.map(|(index, source)| Step {
            action: Action::Source(index),
            holds: source.holds,
            cost: source.cost(),
        });
        Search {
            request,
            target,
            steps: steps.collect(),
            solved: SmallVec::new(),
            effort: 1,
        }
    }

    #[inline]
    pub fn has(&self, feature: CpuidFeature) -> bool {
        self.target.has(feature)
    }

    pub fn action(&self, step: Id) -> Action {
        self.steps[step].action
    }

    #[inline]
    pub fn holds(&self, step: Id) -> Mask {
        self.steps[step].holds
    }

    #[inline]
    pub fn cost(&self, step: Id) -> i32 {
        self.steps[step].cost
    }

    /// What a step costs even as an operand that can be memory.
    pub fn least_cost(&self, step: Id) -> i32 {
        let is_load = (self.request.sources.get(step)).is_some_and(|source| source.load.is_some());
        if is_load { 0 } else { self.cost(step) }
    }

    /// The type for an instruction that has a float and an integer form.
    pub fn dwords(&self) -> Type {
        match self.request.float {
            true => Type::F32X4,
            false => Type::I32X4,
        }
    }

    pub fn unpacks(&self) -> &'static [Listed] {
        &CATALOG.unpacks[usize::from(self.request.float)]
    }

    /// The cheapest way from the sources to `want`, if it costs less than `limit`.
    pub fn solve(&mut self, want: Mask, limit: i32) -> Option<Id> {
        if limit <= 0 {
            return None;
        }
        let settles = |earlier: &&Goal| {
            earlier.want == want && (earlier.best.is_some() || limit <= earlier.limit)
        };
        if let Some(earlier) = self.solved.iter().find(settles) {
            return earlier.best.filter(|&step| self.cost(step) < limit);
        }
        let best = self.explore(Goal::new(want, limit));
        if self.solved.len() < MOST_SOLVED {
            self.solved.push(Goal { want, limit, best });
        }
        best
    }

    fn explore(&mut self, mut goal: Goal) -> Option<Id> {
        let (want, sources) = (goal.want, goal.want.sources());
        if sources & !(1 << Pick::CONSTANT_SOURCE) == 0 {
            let constant = self.constant(want);
            self.offer(&mut goal, Some(constant));
        } else if self.lacks_signs(&want) {
            self.extend_signs(&mut goal);
        } else if sources.is_power_of_two() {
            return self.permute(sources.ilog2() as Id, want, goal.limit);
        } else {
            self.join(&mut goal);
        }
        goal.best
    }

    /// No way from the sources to `want` costs less.
    pub fn floor(&self, want: &Mask) -> i32 {
        let sources = want.sources();
        if !sources.is_power_of_two() {
            return cost::LOGIC * sources.count_ones().saturating_sub(1) as i32;
        }
        match self.request.sources.get(sources.ilog2() as usize) {
            Some(source) if !source.holds.fits(want) => cost::SHUFFLE,
            _ => 0,
        }
    }

    fn is_held(&self, pick: Pick) -> bool {
        let source = pick
            .source()
            .and_then(|index| self.request.sources.get(index));
        source.is_none_or(|source| source.holds.contains(pick))
    }

    fn lacks_signs(&self, want: &Mask) -> bool {
        members(want.signs()).any(|at| !self.is_held(want[at]))
    }

    /// Moves the bytes first, and ends in an instruction that copies their signs.
    fn extend_signs(&mut self, goal: &mut Goal) {
        for listed in self.available(&CATALOG.sign_filling) {
            if let Some([need, _]) = listed.picks.pull_back(&goal.want)
                && need.0.iter().all(|&pick| self.is_held(pick))
            {
                self.finish_with(goal, listed.instruction, [need, Mask::ANY], Self::solve);
            }
        }
    }

    pub fn available(
        &self,
        list: &'static [Listed],
    ) -> impl Iterator<Item = &'static Listed> + use<'a> {
        let (target, is_paired) = (self.target, self.request.is_paired);
        let suits = move |op| !is_paired || !spans_halves(op);
        list.iter()
            .filter(move |listed| target.has(listed.needs) && suits(listed.instruction.op))
    }

    /// A constant can have its bytes anywhere at no cost.
    pub fn constant(&mut self, want: Mask) -> Id {
        let bits = self.constant_bytes(&want);
        self.push(Step {
            action: Action::Constant(bits),
            holds: want.with(want.positions_of(Pick::ANY), Pick::ZERO),
            cost: cost::constant(bits, false),
        })
    }

    /// The bytes of a mask that stem from the constant, among zeros.
    fn constant_bytes(&self, mask: &Mask) -> u128 {
        let mut bytes = [0; 16];
        for at in members(mask.taken_from(Pick::CONSTANT_SOURCE)) {
            bytes[at] = mask[at]
                .number()
                .map_or(0, |n| self.request.constant[n % 16]);
        }
        u128::from_le_bytes(bytes)
    }

    /// The positions of a mask that hold all ones.
    pub fn ones(&self, mask: &Mask) -> u16 {
        full_bytes(self.constant_bytes(mask))
    }

    fn push(&mut self, step: Step) -> Id {
        self.effort += 1;
        self.steps.push(step);
        self.steps.len() - 1
    }

    pub fn cost_of(&self, instruction: &Instruction, [a, b]: [Id; 2]) -> i32 {
        let operand = |slot: usize, step: Id| match self.steps[step].action {
            Action::Source(index)
                if absorbs(instruction, slot, self.request.sources[index].load) =>
            {
                0
            }
            Action::Constant(bits) => cost::constant(bits, absorbs(instruction, slot, Some(16))),
            _ => self.cost(step),
        };
        let operands = match a == b {
            true if instruction.arity() == 1 => operand(0, a),
            true => self.cost(a),
            false => operand(0, a) + operand(1, b),
        };
        // Some CPUs take a cycle to pass a value between their float and integer units.
        let has_twin = instruction.arity() == 2 && instruction.ty.lane_bits() >= 32;
        let crossing = has_twin && instruction.ty.is_float() != self.request.float;
        instruction.cost()
            + operands
            + i32::from(crossing)
            + cost::HALVES * i32::from(self.request.is_paired && spans_halves(instruction.op))
            + i32::from(self.needs_copy(instruction, a))
    }

    fn needs_copy(&self, instruction: &Instruction, first: Id) -> bool {
        let stays = (self.request.sources.get(first)).is_some_and(|source| source.stays);
        stays && instruction.arity() == 2 && !self.has(CpuidFeature::AVX)
    }

    /// Simulates an instruction. One that takes one operand is given it twice.
    pub fn run(&mut self, instruction: Instruction, operands: [Id; 2]) -> Id {
        let (a, b) = (
            &self.steps[operands[0]].holds,
            &self.steps[operands[1]].holds,
        );
        let mut holds = instruction.simulate([a, b], |pick| self.sign_of(pick));
        if instruction.op == Op::Bor {
            holds = (holds.with_bytes_of(self.ones(b), b)).with_bytes_of(self.ones(a), a);
        }
        self.push(Step {
            action: Action::Run(instruction, operands),
            holds,
            cost: self.cost_of(&instruction, operands),
        })
    }

    fn sign_of(&self, pick: Pick) -> Pick {
        let is_nonnegative = pick.number().is_some_and(|number| {
            let source = self.request.sources.get(number / 16);
            source.is_some_and(|source| source.nonnegative >> (number % 16) & 1 != 0)
        });
        if is_nonnegative {
            Pick::ZERO
        } else {
            pick.sign()
        }
    }

    /// Keeps a step if it is cheaper and its simulation gave what is wanted. No other
    /// way leads into a plan.
    pub fn offer(&self, goal: &mut Goal, step: Option<Id>) {
        if let Some(step) = step
            && self.cost(step) < goal.limit
            && self.steps[step].holds.fits(&goal.want)
        {
            goal.best = Some(step);
            goal.limit = if self.request.quick {
                0
            } else {
                self.cost(step)
            };
        }
    }

    #[inline]
    pub fn attempt(
        &mut self,
        goal: &mut Goal,
        instruction: Option<Instruction>,
        operands: [Id; 2],
    ) {
        if let Some(instruction) = instruction
            && self.cost_of(&instruction, operands) < goal.limit
        {
            let step = self.run(instruction, operands);
            self.offer(goal, Some(step));
        }
    }

    pub fn attempt_listed(&mut self, goal: &mut Goal, list: &'static [Listed], operands: [Id; 2]) {
        if goal.limit <= cost::SHUFFLE {
            return;
        }
        self.effort += 1;
        let (a, b, want) = (self.holds(operands[0]), self.holds(operands[1]), goal.want);
        // Where the first byte that moves must come from rules out nearly every instruction.
        let (first, holders) = match members(want.taken()).next() {
            Some(at) => (
                at,
                u32::from(a.akin_to(want[at])) | u32::from(b.akin_to(want[at])) << 16,
            ),
            None => (0, u32::MAX),
        };
        let wanted = !want.positions_of(Pick::ANY);
        for listed in list {
            let gives = |i: usize| Mask::select([&a, &b], listed.picks[i]) == want[i];
            if listed.picks[first].is_among(holders)
                && members(wanted).all(gives)
                && self.has(listed.needs)
                && !(self.request.is_paired && spans_halves(listed.instruction.op))
            {
                self.attempt(goal, Some(listed.instruction), operands);
            }
        }
    }

    /// Ends in `instruction`, whose operands `reach` brings into the shapes that it needs.
    pub fn finish_with(
        &mut self,
        goal: &mut Goal,
        instruction: Instruction,
        needs: [Mask; 2],
        mut reach: impl FnMut(&mut Self, Mask, i32) -> Option<Id>,
    ) {
        // The instruction may take over a load.
        let has_load = needs[1].taken_from(Pick::CONSTANT_SOURCE) != 0
            || self
                .request
                .sources
                .iter()
                .any(|source| source.load.is_some());
        let limit =
            (goal.limit - instruction.cost()).saturating_add(cost::LOAD * i32::from(has_load));
        let [first, second] = match needs[0] == Mask::ANY {
            true => [needs[1], Mask::ANY],
            false => needs,
        };
        // With a source of its own, the second operand cannot be the first again.
        let is_separate = second.sources() & !first.sources() != 0;
        let reserved = if is_separate { self.floor(&second) } else { 0 };
        let Some(a) = reach(self, first, limit - reserved) else {
            return;
        };
        let b = match self.steps[a].holds.fits(&second) {
            true => Some(a),
            false => reach(self, second, limit - self.cost(a)),
        };
        if let Some(b) = b {
            self.attempt(goal, Some(instruction), [a, b]);
        }
    }

    /// Ends in a pack, whose operands have room for each lane.
    pub fn finish_with_pack(
        &mut self,
        goal: &mut Goal,
        pack: Instruction,
        reach: impl FnMut(&mut Self, Mask, i32) -> Option<Id>,
    ) {
        let (width, want) = (pack.ty.lane().bytes() as usize, &goal.want);
        let is_mixed = |half| {
            want.with(!lane_positions(half, 8), Pick::ANY)
                .sources()
                .count_ones()
                > 1
        };
        if is_mixed(0) || is_mixed(1) {
            return;
        }
        let needs = [0, 8].map(|half| {
            Mask::from_fn(|i| {
                let lane = &want.0[half + i / (2 * width) * width..][..width];
                match i % (2 * width) {
                    at if at < width => lane[at],
                    _ if lane.iter().all(|&pick| pick == Pick::ANY) => Pick::ANY,
                    _ if pack.op == Op::Snarrow => self.sign_of(lane[width - 1]),
                    _ => Pick::ZERO,
                }
            })
        });
        self.finish_with(goal, pack, needs, reach);
    }
}
