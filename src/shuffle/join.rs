//! Masks that take bytes from several sources.

use super::catalog::CATALOG;
use super::permute::{four_lanes, indexed, insertps};
use super::positions::{lane_positions, lanes_of, members, ones_at};
use super::request::Id;
use super::search::{Goal, Search};
use super::{Instruction, Mask, Pick, cost};
use crate::dag::Op;
use crate::types::Type::*;
use iced_x86::CpuidFeature::{AVX512_VBMI, AVX512VL, SSE4_1};

impl Search<'_> {
    pub fn join(&mut self, goal: &mut Goal) {
        let sources = goal.want.sources();
        if goal.limit <= self.floor(&goal.want) {
            return;
        }
        let (first, last) = (sources.trailing_zeros() as Id, sources.ilog2() as Id);
        if sources.count_ones() == 2 && last != Pick::CONSTANT_SOURCE {
            return self.join_pair(goal, first, last);
        }
        self.gather_halves(goal);
        self.insert(goal, last);
        self.permute_then_interleave(goal);
        self.permute_then_blend(goal, last);
    }

    /// Of two equally cheap ways, the one that is tried first is kept.
    fn join_pair(&mut self, goal: &mut Goal, first: Id, last: Id) {
        let (a, b) = (self.holds(first), self.holds(last));
        self.join_at_once(goal, [first, last]);
        self.join_at_once(goal, [last, first]);
        if a.contains(Pick::ZERO) && b.contains(Pick::ZERO) {
            self.attempt(goal, Some(self.or()), [first, last]);
        }
        self.insert(goal, last);
        self.insert(goal, first);
        // All that follows takes two instructions or more.
        if goal.limit <= cost::LOGIC + cost::SHUFFLE {
            return;
        }
        let affords_two_shuffles = |goal: &Goal| goal.limit > 2 * cost::SHUFFLE;
        self.join_then_permute(goal, [first, last]);
        self.join_then_permute(goal, [last, first]);
        if affords_two_shuffles(goal) {
            self.gather_halves(goal);
            self.permute_then_interleave(goal);
        }
        self.permute_then_blend(goal, last);
        if self.has(AVX512_VBMI) && self.has(AVX512VL) {
            let instruction = indexed(Op::Vpermi2b, &[a, b], &goal.want);
            self.attempt(goal, instruction, [first, last]);
        }
        if affords_two_shuffles(goal) {
            for pack in self.available(&CATALOG.packs) {
                self.finish_with_pack(goal, pack.instruction, Self::solve);
            }
        }
    }

    pub fn or(&self) -> Instruction {
        Instruction::new(Op::Bor, self.dwords(), 0)
    }

    /// Ends in an insertion of `source`, if it fills a single lane.
    fn insert(&mut self, goal: &mut Goal, source: Id) {
        let Some(gpr) = self.request.sources.get(source).map(|source| source.gpr) else {
            return;
        };
        if goal.limit <= cost::SHUFFLE {
            return;
        }
        let width = gpr.map_or(4, |ty| ty.bytes() as usize);
        let taken = goal.want.taken_from(source);
        let lanes = lanes_of(taken, width);
        if !lanes.is_power_of_two() || !(self.has(SSE4_1) || gpr == Some(I16)) {
            return;
        }
        let lane = lanes.ilog2() as usize;
        let rest = goal.want.with(lane_positions(lane, width), Pick::ANY);
        if let Some(base) = self.solve(rest, goal.limit - cost::SHUFFLE) {
            let instruction = match gpr.and_then(|ty| ty.vector()) {
                Some(ty) => Some(Instruction::new(Op::Insertlane, ty, lane as u128)),
                None => insertps([&self.holds(base), &self.holds(source)], &goal.want),
            };
            self.attempt(goal, instruction, [base, source]);
        }
    }

    /// Brings every wanted byte into one register, then puts them in order.
    fn join_then_permute(&mut self, goal: &mut Goal, operands: [Id; 2]) {
        let want = goal.want;
        let used = operands.map(|source| {
            let have = self.holds(source);
            let wanted = members(want.taken_from(source));
            let found = wanted.filter_map(|to| have.find_lane(0..16, &want, to, 1));
            found.fold(0u16, |set, from| set | 1 << from)
        });
        let blend = [(self.dwords(), 4), (I16X8, 2)]
            .into_iter()
            .filter(|_| self.has(SSE4_1))
            .find_map(|(ty, width)| {
                let [a, b] = used.map(|positions| lanes_of(positions, width));
                (a & b == 0).then(|| Instruction::new(Op::Blend, ty, b.into()))
            });
        let shufps = match used.map(|positions| lanes_of(positions, 4)) {
            lanes if lanes.iter().all(|set| matches!(set.count_ones(), 1 | 2)) => {
                let [a, b] = lanes.map(|set| set.trailing_zeros() | set.ilog2() << 2);
                Some(Instruction::new(Op::Shufps, F32X4, (a | b << 4).into()))
            }
            _ => None,
        };
        let listed = (self.available(self.unpacks()))
            .chain(self.available(&CATALOG.splices))
            .filter(|listed| (0..2).all(|operand| used[operand] & !listed.reads[operand] == 0))
            .map(|listed| listed.instruction);
        for instruction in blend.into_iter().chain(listed).chain(shufps) {
            if self.cost_of(&instruction, operands) + cost::SHUFFLE >= goal.limit {
                continue;
            }
            let joined = self.run(instruction, operands);
            let permuted = self.permute(joined, want, goal.limit);
            self.offer(goal, permuted);
        }
    }

    /// Any mask of whole dwords: one `shufps` for each half that has two sources, and
    /// one for the result.
    fn gather_halves(&mut self, goal: &mut Goal) {
        let want = goal.want;
        if let Some(low) = self.gather_half(&want, 0)
            && let Some(high) = self.gather_half(&want, 2)
        {
            let instruction = four_lanes(Op::Shufps, [&self.holds(low), &self.holds(high)], &want);
            self.attempt(goal, instruction, [low, high]);
        }
    }

    /// A step that has dword `first` and the next, in any of its lanes.
    fn gather_half(&mut self, want: &Mask, first: usize) -> Option<Id> {
        let holds =
            |source: &Id, lane| self.holds(*source).find_lane(0..4, want, lane, 4).is_some();
        let mut sources = 0..self.request.sources.len();
        let [a, b] = [first, first + 1].map(|lane| sources.clone().find(|s| holds(s, lane)));
        if let Some(both) = sources.find(|s| holds(s, first) && holds(s, first + 1)) {
            return Some(both);
        }
        let mut orders = [
            ([a?, b?], [first, first + 1]),
            ([b?, a?], [first + 1, first]),
        ];
        // The first operand may be overwritten, so it should not be one that the other half needs.
        if want[(4 * first + 8) % 16].source() == a {
            orders.reverse();
        }
        let mut best = None;
        for (operands, lanes) in orders {
            let spread = Mask::from_fn(|i| want[4 * lanes[i / 8] + i % 4]);
            let [a, b] = operands.map(|source| self.holds(source));
            let step = self.run(four_lanes(Op::Shufps, [&a, &b], &spread)?, operands);
            best = best
                .filter(|&best| self.cost(best) <= self.cost(step))
                .or(Some(step));
        }
        best
    }

    fn permute_then_interleave(&mut self, goal: &mut Goal) {
        let count = goal.want.sources().count_ones();
        // With the operands free to move, the high unpacks matter only where they need not.
        for listed in self.available(self.unpacks()) {
            let is_simpler = |operand: usize| {
                let part = goal.want.with(!listed.picks.taken_from(operand), Pick::ANY);
                part.sources().count_ones() < count
            };
            if goal.limit > cost::SHUFFLE
                && is_simpler(0)
                && is_simpler(1)
                && let Some(needs) = listed.picks.pull_back(&goal.want)
            {
                self.finish_with(goal, listed.instruction, needs, Self::solve);
            }
        }
    }

    /// Puts the bytes of `source` in place, and the others, and then merges the two.
    fn permute_then_blend(&mut self, goal: &mut Goal, source: Id) {
        let want = goal.want;
        let own = want.taken_from(source);
        let others = want.taken() & !own;
        let blend_by = |search: &mut Self, goal: &mut Goal, blend: Instruction| {
            if search.has(SSE4_1)
                && let Some(needs) = blend.picks().and_then(|picks| picks.pull_back(&want))
            {
                search.finish_with(goal, blend, needs, Self::solve);
            }
        };
        let by_lanes = [(self.dwords(), 4), (I16X8, 2)]
            .into_iter()
            .find(|&(_, width)| lanes_of(own, width) & lanes_of(others, width) == 0);
        if let Some((ty, width)) = by_lanes {
            blend_by(
                self,
                goal,
                Instruction::new(Op::Blend, ty, lanes_of(own, width).into()),
            );
        }
        let ones = self.ones(&want);
        let needs = [
            want.with(own, Pick::ZERO).with(ones, Pick::ANY),
            want.with(others, Pick::ZERO),
        ];
        self.finish_with(goal, self.or(), needs, Self::solve);
        // A blend of bytes is dear. After the `por`, the bound soon rules it out.
        if by_lanes.is_none() {
            blend_by(
                self,
                goal,
                Instruction::new(Op::Pblendv, I8X16, ones_at(own)),
            );
        }
    }
}
