//! Single instructions, whose immediates are read off the mask.

use super::catalog::CATALOG;
use super::positions::{ALL_BYTES, lanes_of, members, ones_at, whole_lanes};
use super::request::Id;
use super::search::{Goal, Search};
use super::{Instruction, Mask, Pick, cost};
use crate::dag::Op;
use crate::types::Type::{self, *};
use iced_x86::CpuidFeature::{SSE4_1, SSSE3};

impl Search<'_> {
    /// The cheapest way to `want` from the bytes of one step.
    pub fn permute(&mut self, from: Id, want: Mask, limit: i32) -> Option<Id> {
        let mut goal = Goal::new(want, limit);
        self.permute_at_once(&mut goal, from);
        if goal.best.is_none() && !self.has(SSSE3) {
            self.permute_without_pshufb(&mut goal, from);
        }
        goal.best
    }

    /// At most one instruction.
    pub fn permute_at_once(&mut self, goal: &mut Goal, from: Id) {
        self.offer(goal, Some(from));
        let floor = cost::SHUFFLE + self.least_cost(from);
        let (have, want, operands) = (self.holds(from), goal.want, [from; 2]);
        if goal.limit <= floor || have.fits(&want) {
            return;
        }
        for op in [Op::Pshufd, Op::Pshuflw, Op::Pshufhw] {
            self.attempt(goal, four_lanes(op, [&have; 2], &want), operands);
        }
        if goal.limit <= floor {
            return;
        }
        if want.taken() != ALL_BYTES {
            self.attempt_listed(goal, &CATALOG.zero_filling, operands);
        }
        self.attempt_listed(goal, &CATALOG.broadcasts, operands);
        if want.signs() != 0 {
            self.attempt_listed(goal, &CATALOG.sign_filling, operands);
        }
        let has_zeros = want.contains(Pick::ZERO);
        if goal.limit <= floor {
            return;
        }
        if has_zeros && have.fits(&want.ignoring_zeros()) {
            self.attempt(goal, Some(self.clearing(&want)), operands);
        }
        self.join_at_once(goal, operands);
        if has_zeros && goal.limit > floor + cost::ZERO {
            let zero = self.constant(Mask::ZERO);
            self.join_at_once(goal, [from, zero]);
            self.join_at_once(goal, [zero, from]);
        }
        if goal.best.is_none() && self.has(SSSE3) {
            self.attempt(goal, indexed(Op::X86Pshufb, &[have], &want), operands);
        }
    }

    /// One instruction of two operands, in this order.
    pub fn join_at_once(&mut self, goal: &mut Goal, operands: [Id; 2]) {
        if goal.limit <= cost::BLEND {
            return;
        }
        let (a, b, want) = (self.holds(operands[0]), self.holds(operands[1]), goal.want);
        if self.has(SSE4_1) && operands[0] != operands[1] {
            for ty in [self.dwords(), I16X8] {
                self.attempt(goal, blend(ty, [&a, &b], &want), operands);
            }
        }
        if goal.limit <= cost::SHUFFLE {
            return;
        }
        self.attempt_listed(goal, self.unpacks(), operands);
        self.attempt(goal, four_lanes(Op::Shufps, [&a, &b], &want), operands);
        self.attempt_listed(goal, &CATALOG.splices, operands);
        if self.has(SSE4_1) {
            self.attempt(goal, insertps([&a, &b], &want), operands);
        }
        let has_room = |mask: &Mask| mask.signs() != 0 || mask.contains(Pick::ZERO);
        if has_room(&a) && has_room(&b) {
            self.attempt_listed(goal, &CATALOG.packs, operands);
        }
    }

    /// The `band` that clears the bytes that are wanted zero.
    pub fn clearing(&self, want: &Mask) -> Instruction {
        let kept = !want.positions_of(Pick::ZERO);
        Instruction::new(Op::Band, self.dwords(), ones_at(kept))
    }
}

/// The `pshufd`, `pshuflw`, `pshufhw` or `shufps` that has the lanes it chooses right.
#[inline]
pub fn four_lanes(op: Op, operands: [&Mask; 2], want: &Mask) -> Option<Instruction> {
    let (ty, first) = match op {
        Op::Pshufd => (I32X4, 0),
        Op::Pshuflw => (I16X8, 0),
        Op::Pshufhw => (I16X8, 4),
        _ => (F32X4, 0),
    };
    let (width, mut imm) = (ty.lane().bytes() as usize, 0);
    for lane in 0..4 {
        let from = operands[lane / 2].find_lane(first..first + 4, want, first + lane, width)?;
        imm |= (from - first) << (2 * lane);
    }
    Some(Instruction::new(op, ty, imm as u128))
}

fn blend(ty: Type, [a, b]: [&Mask; 2], want: &Mask) -> Option<Instruction> {
    let width = ty.lane().bytes() as usize;
    let not_in_a = a.misfits(want);
    (whole_lanes(not_in_a, width) & b.misfits(want) == 0)
        .then(|| Instruction::new(Op::Blend, ty, lanes_of(not_in_a, width).into()))
}

pub fn insertps([a, b]: [&Mask; 2], want: &Mask) -> Option<Instruction> {
    let changed = lanes_of(a.misfits(want), 4);
    let moved = changed & lanes_of(want.taken(), 4);
    let to = moved.is_power_of_two().then(|| moved.ilog2() as usize)?;
    let (from, cleared) = (
        b.find_lane(0..4, want, to, 4)?,
        usize::from(changed ^ moved),
    );
    let imm = from << 6 | to << 4 | cleared;
    Some(Instruction::new(Op::Insertps, F32X4, imm as u128))
}

/// A `pshufb` or `vpermi2b`. Only the first can give zeros of its own.
pub fn indexed(op: Op, operands: &[Mask], want: &Mask) -> Option<Instruction> {
    let mut indices = [0x80; 16];
    for to in members(want.taken()) {
        let find = |(operand, have): (usize, &Mask)| {
            Some(16 * operand + have.find_lane(0..16, want, to, 1)?)
        };
        indices[to] = operands.iter().enumerate().find_map(find)? as u8;
    }
    Some(Instruction::new(op, I8X16, u128::from_le_bytes(indices)))
}
