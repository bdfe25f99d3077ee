//! Permutations on plain SSE2, which moves words freely but bytes only by shifts,
//! unpacks and packs.

use super::catalog::CATALOG;
use super::permute::four_lanes;
use super::positions::members;
use super::request::Id;
use super::search::{Goal, Search};
use super::{Instruction, Mask, Pick, cost};
use crate::dag::Op;
use crate::types::Type::*;
use smallvec::SmallVec;

/// The immediate of a `pshufd` or `pshuflw` that moves nothing.
const IN_PLACE: u128 = 0b11_10_01_00;
/// With `IN_PLACE`, the three ways to deal four dwords into two halves.
const DEALS: [u128; 3] = [IN_PLACE, 0b11_01_10_00, 0b01_10_11_00];

/// Sorts a byte that goes from one position to another into a class below 32.
type Classifier = fn(usize, usize) -> usize;

const BY_DISTANCE: Classifier = |from, to| 16 + to - from;
/// The bytes that keep their side of a word, those that go up, and those that go down.
const BY_CROSSING: Classifier = |from, to| (from + to) % 2 * (1 + to % 2);
/// Each of these classes is a permutation of words, then at most a shift and a mask.
const BY_SIDES: Classifier = |from, to| 2 * (from % 2) + to % 2;
const BY_HALF: Classifier = |from, _| from / 8;

impl Search<'_> {
    pub fn permute_without_pshufb(&mut self, goal: &mut Goal, from: Id) {
        if !self.has_room(goal, from, 2) {
            return;
        }
        self.move_and_clear(goal, from);
        let reach =
            |search: &mut Self, need, limit| search.reach(from, need, limit, Self::move_and_clear);
        if self.has_room(goal, from, 2) {
            self.finish_with_pack(goal, Instruction::new(Op::Unarrow, I8X16, 0), reach);
            for listed in self.unpacks().iter().filter(|l| l.instruction.ty == I8X16) {
                if let Some(needs) = listed.picks.pull_back(&goal.want) {
                    self.finish_with(goal, listed.instruction, needs, reach);
                }
            }
        }
        for classifier in [BY_CROSSING, BY_SIDES, BY_DISTANCE] {
            self.sum_of_classes(goal, from, classifier, Self::move_and_clear);
        }
    }

    /// Whether this many instructions after `from` could beat the best so far.
    fn has_room(&self, goal: &Goal, from: Id, instructions: i32) -> bool {
        self.least_cost(from) + instructions * cost::SHUFFLE < goal.limit
    }

    fn reach(
        &mut self,
        from: Id,
        want: Mask,
        limit: i32,
        method: fn(&mut Self, &mut Goal, Id),
    ) -> Option<Id> {
        let mut goal = Goal::new(want, limit);
        self.permute_at_once(&mut goal, from);
        if goal.best.is_none() && self.has_room(&goal, from, 2) {
            method(self, &mut goal, from);
        }
        goal.best
    }

    /// Makes each class of bytes alone, among zeros, and ors them together.
    fn sum_of_classes(
        &mut self,
        goal: &mut Goal,
        from: Id,
        classifier: Classifier,
        method: fn(&mut Self, &mut Goal, Id),
    ) -> Option<()> {
        let (have, want) = (self.holds(from), goal.want);
        let moved = want.taken();
        let mut classes = [0u16; 32];
        for to in members(moved) {
            classes[classifier(have.find_lane(0..16, &want, to, 1)?, to)] |= 1 << to;
        }
        let classes: SmallVec<[u16; 16]> = classes.into_iter().filter(|&set| set != 0).collect();
        if classes.len() < 2 || !self.has_room(goal, from, 3 * classes.len() as i32 / 2) {
            return None;
        }
        let mut sum = None;
        for class in classes {
            let limit = goal.limit - sum.map_or(0, |sum| self.cost(sum) - self.cost(from));
            let part = self.reach(from, want.with(moved & !class, Pick::ZERO), limit, method)?;
            sum = Some(sum.map_or(part, |sum| self.run(self.or(), [sum, part])));
        }
        self.offer(goal, sum);
        Some(())
    }

    fn move_and_clear(&mut self, goal: &mut Goal, from: Id) {
        self.move_and_shift(goal, from);
        self.then_clear(goal, from, Self::move_and_shift);
    }

    fn then_clear(&mut self, goal: &mut Goal, from: Id, method: fn(&mut Self, &mut Goal, Id)) {
        if goal.want.contains(Pick::ZERO) {
            let clearing = self.clearing(&goal.want);
            let (need, limit) = (goal.want.ignoring_zeros(), goal.limit - clearing.cost());
            if let Some(moved) = self.reach(from, need, limit, method) {
                self.attempt(goal, Some(clearing), [moved; 2]);
            }
        }
    }

    /// Moves words, with an unpack before or a shift or an unpack with zero after.
    fn move_and_shift(&mut self, goal: &mut Goal, from: Id) {
        self.move_words(goal, from);
        let mut reach = |search: &mut Self, need: Mask, limit| match need.taken() {
            0 => Some(search.constant(Mask::ZERO)),
            _ => search.reach(from, need, limit, Self::move_words),
        };
        let by_half_lanes = (CATALOG.zero_filling.iter()).filter(|listed| {
            let Instruction { op, ty, control } = listed.instruction;
            op.info().shift && 2 * control == ty.lane_bits().into()
        });
        for listed in by_half_lanes.chain(self.unpacks()) {
            if self.has_room(goal, from, 2)
                && let Some(needs) = listed.picks.pull_back(&goal.want)
                && needs.iter().any(|need| need.taken() == 0)
            {
                self.finish_with(goal, listed.instruction, needs, &mut reach);
            }
        }
        for op in [Op::UnpackLow, Op::UnpackHigh] {
            if self.has_room(goal, from, 2) {
                let doubled = self.run(Instruction::new(op, I8X16, 0), [from; 2]);
                let have = self.holds(doubled);
                if (0..8).all(|to| have.find_lane(0..8, &goal.want, to, 2).is_some()) {
                    let moved = self.reach(doubled, goal.want, goal.limit, Self::move_words);
                    self.offer(goal, moved);
                }
            }
        }
    }

    /// Any mask of whole words.
    fn move_words(&mut self, goal: &mut Goal, from: Id) {
        let have = self.holds(from);
        if (0..8).any(|to| have.find_lane(0..8, &goal.want, to, 2).is_none()) {
            return;
        }
        for deal in DEALS {
            let dealt = self.unless_in_place(Instruction::new(Op::Pshufd, I32X4, deal), from);
            let Some([low, high]) = pairings(&self.holds(dealt), &goal.want) else {
                return;
            };
            let half = self.unless_in_place(low, dealt);
            let candidates = [dealt, half, dealt, half];
            for (index, mut step) in candidates.into_iter().enumerate() {
                if index >= 2 {
                    step = self.unless_in_place(high, step);
                }
                if self.has_room(goal, step, 1) {
                    let gathered = self.gather_words(step, &goal.want);
                    self.offer(goal, gathered);
                }
            }
            if goal.best.is_some() || !self.has_room(goal, from, 4) {
                return;
            }
        }
        self.sum_of_classes(goal, from, BY_HALF, |search, goal, from| {
            search.then_clear(goal, from, |search, goal, from| {
                let gathered = search.gather_words(from, &goal.want);
                search.offer(goal, gathered);
            });
        });
    }

    fn unless_in_place(&mut self, instruction: Instruction, from: Id) -> Id {
        match instruction.control {
            IN_PLACE => from,
            _ => self.run(instruction, [from; 2]),
        }
    }

    /// Brings two dwords into each half, which must have all its words, and orders those.
    fn gather_words(&mut self, from: Id, want: &Mask) -> Option<Id> {
        let have = self.holds(from);
        if let Some(pshufd) = four_lanes(Op::Pshufd, [&have; 2], want) {
            return Some(self.unless_in_place(pshufd, from));
        }
        let mut imm = 0;
        for half in 0..2 {
            // For each wanted word, the dwords that have it.
            let holders: [u8; 4] = std::array::from_fn(|word| {
                let fitting = (0..8).filter(|&at| have.lane_fits(at, want, 4 * half + word, 2));
                fitting.fold(0, |set, at| set | 1 << (at / 2))
            });
            let pairs = (0..16).map(|pair| (pair % 4, pair / 4));
            let (a, b) = std::iter::once((2 * half, 2 * half + 1))
                .chain(pairs)
                .find(|(a, b)| holders.iter().all(|set| set & (1 << a | 1 << b) != 0))?;
            imm |= (a | b << 2) << (4 * half);
        }
        let mut step = self.unless_in_place(Instruction::new(Op::Pshufd, I32X4, imm as u128), from);
        for op in [Op::Pshuflw, Op::Pshufhw] {
            step = self.unless_in_place(four_lanes(op, [&self.holds(step); 2], want)?, step);
        }
        Some(step)
    }
}

/// A `pshuflw` and a `pshufhw` that put words with the same destination half into one dword.
fn pairings(have: &Mask, want: &Mask) -> Option<[Instruction; 2]> {
    // By source half and by destination half, the words in the order that they are wanted.
    let mut groups: [[SmallVec<[usize; 4]>; 2]; 2] = Default::default();
    for to in (0..8).filter(|&to| !Mask::ANY.lane_fits(to, want, to, 2)) {
        let from = have.find_lane(0..8, want, to, 2)?;
        let group = &mut groups[from / 4][to / 4];
        if !group.contains(&(from % 4)) {
            group.push(from % 4);
        }
    }
    let [low, high] = groups.map(|[mut order, mut rest]| {
        if order.is_empty() || (order.len() > rest.len() && !rest.is_empty()) {
            std::mem::swap(&mut order, &mut rest);
        }
        if rest.len() > 2 {
            rest.retain(|word| !order.contains(word));
        } else if let [only] = order[..] {
            order.push(only);
        }
        order.extend(rest);
        let word = |lane: usize| order.get(lane).or(order.last()).map_or(lane, |&word| word);
        (0..4).map(|lane| (word(lane) as u128) << (2 * lane)).sum()
    });
    Some([
        Instruction::new(Op::Pshuflw, I16X8, low),
        Instruction::new(Op::Pshufhw, I16X8, high),
    ])
}
