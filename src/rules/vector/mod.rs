//! The terms of `isle/prelude/vectors.isle`, and those that single vector rules need.

mod dot_product;
mod logic;
mod origins;
mod reductions;
mod scalarized;
mod spread_bits;

use super::Rewriter;
use crate::dag::{NOTHING, Node, Op, Value};
use crate::types::Type::{self, *};
use cranelift_codegen::ir::condcodes::FloatCC;
use iced_x86::CpuidFeature;

/// The index in a `shuffle` that gives zero.
const ZERO_BYTE: u32 = 0x80;

impl Rewriter<'_, '_> {
    pub fn int_vector(&self, ty: Type) -> Option<Type> {
        matches!(ty, I8X16 | I16X8 | I32X4 | I64X2).then_some(ty)
    }

    pub fn float_vector(&self, ty: Type) -> Option<Type> {
        matches!(ty, F32X4 | F64X2).then_some(ty)
    }

    pub fn lacks(&self, op: Op, ty: Type) -> bool {
        !self.native(op, ty)
    }

    pub fn lowering(&self) -> bool {
        !self.before_lowering()
    }

    pub fn inverted(&self, value: Value) -> Option<Value> {
        let Node { op, ty, args, .. } = self.graph.node(value);
        let inverts =
            op == Op::Bnot || (op == Op::Bxor && self.all_ones_constant(args[1]).is_some());
        (inverts && ty.is_vector()).then_some(args[0])
    }

    pub fn pick_lanes(&mut self, ty: Type, digits: u64, a: Value, b: Value) -> Value {
        let size = ty.lane().bytes();
        let lane = |index: u32| (digits >> (4 * (ty.lanes() - 1 - index)) & 15) as u32;
        self.pick_bytes(a, b, |byte| lane(byte / size) * size + byte % size)
    }

    pub fn spread_byte(&mut self, byte: u64, x: Value) -> Value {
        self.pick_bytes(x, x, |_| byte as u32)
    }

    fn pick_bytes(&mut self, a: Value, b: Value, source: impl Fn(u32) -> u32) -> Value {
        self.add(Node::new(Op::Shuffle, I8X16, &[a, b]).with(vector_of(I8X16, source)))
    }

    pub fn rotated_bytes(&self, ty: Type, bytes: u64) -> u128 {
        let last = ty.lane().bytes().saturating_sub(1);
        vector_of(I8X16, |byte| {
            byte & !last | byte.wrapping_sub(bytes as u32) & last
        })
    }

    pub fn lane_by_lane(
        &mut self,
        op: Op,
        ty: Type,
        from: Type,
        a: Value,
        b: Value,
        c: Value,
    ) -> Value {
        let mut result = NOTHING;
        for index in 0..u64::from(ty.lanes()) {
            let [a, b, c] = [a, b, c].map(|operand| match operand {
                NOTHING => NOTHING,
                _ => self.add(Node::new(Op::Extractlane, from.lane(), &[operand]).with(index)),
            });
            let lane = self.make(op, ty.lane(), 0, a, b, c);
            result = self.add(match index {
                0 => Node::new(Op::ScalarToVector, ty, &[lane]),
                _ => Node::new(Op::Insertlane, ty, &[result, lane]).with(index),
            });
        }
        result
    }

    fn every_lane(&self, ty: Type, value: Value, holds: impl Fn(u128) -> bool) -> bool {
        (self.graph.constant(value))
            .is_some_and(|bits| (0..ty.lanes()).all(|lane| holds(ty.lane_of(bits, lane))))
    }

    pub fn no_lane_is(&self, ty: Type, value: Value, bits: u64) -> bool {
        self.every_lane(ty, value, |lane| lane != u128::from(bits) & ty.lane_mask())
    }

    pub fn lanes_are_powers_of_two(&self, ty: Type, value: Value) -> bool {
        self.every_lane(ty, value, u128::is_power_of_two)
    }

    /// A constant made from each lane of another.
    fn map_lanes(&mut self, ty: Type, constant: Value, change: impl Fn(u128) -> u128) -> Value {
        let bits = self.graph.constant(constant).unwrap_or_default();
        let changed = vector_of(ty, |lane| change(ty.lane_of(bits, lane)));
        self.graph.add_constant(ty, changed)
    }

    pub fn add_to_lanes(&mut self, ty: Type, constant: Value, addend: u64) -> Value {
        self.map_lanes(ty, constant, |lane| lane + u128::from(addend))
    }

    pub fn lane_logarithms(&mut self, ty: Type, constant: Value) -> Value {
        self.map_lanes(ty, constant, |lane| lane.trailing_zeros().into())
    }

    pub fn lanes_of_bits(&self, ty: Type, bits: u64) -> u128 {
        vector_of(ty, |lane| u128::MAX * u128::from(bits >> lane & 1))
    }

    pub fn lanes_moved_up(&self, ty: Type, count: u64) -> u128 {
        let distance = count as u32 * ty.lane().bytes();
        vector_of(I8X16, |byte| {
            byte.checked_sub(distance).unwrap_or(ZERO_BYTE)
        })
    }

    pub fn top_bytes_reversed(&self, ty: Type, width: u64) -> u128 {
        vector_of(I8X16, |byte| match (width as u32).checked_sub(byte + 1) {
            Some(lane) if lane < ty.lanes() => (lane + 1) * ty.lane().bytes() - 1,
            _ => ZERO_BYTE,
        })
    }

    pub fn picks_only(&self, picks: u128, first: Value, second: Value) -> bool {
        let end = if first == second { 32 } else { 16 };
        picks.to_le_bytes().iter().all(|&pick| pick < end)
    }

    pub fn keeps_lanes(&self, ty: Type, picks: u128) -> bool {
        let in_place = vector_of(I8X16, |byte| byte);
        let from_second = I8X16.splat(16) & ty.lane_mask();
        let offset = |lane| ty.lane_of(picks ^ in_place, lane);
        (0..ty.lanes()).all(|lane| offset(lane) == 0 || offset(lane) == from_second)
    }

    pub fn packed_predicate(&self, cc: FloatCC) -> Option<u64> {
        use FloatCC::*;
        let predicate = match cc {
            Equal => 0,
            LessThan => 1,
            LessThanOrEqual => 2,
            Unordered => 3,
            NotEqual => 4,
            UnorderedOrGreaterThanOrEqual => 5,
            UnorderedOrGreaterThan => 6,
            Ordered => 7,
            UnorderedOrEqual => 8,
            UnorderedOrLessThan => 9,
            UnorderedOrLessThanOrEqual => 10,
            OrderedNotEqual => 12,
            GreaterThanOrEqual => 13,
            GreaterThan => 14,
        };
        (predicate < 8 || self.has(CpuidFeature::AVX)).then_some(predicate)
    }

    pub fn blend_lanes(&mut self, ty: Type, mask: Value) -> Option<Type> {
        let own = (ty.is_vector() && ty != I16X8).then_some(ty);
        (own.into_iter().chain([I8X16])).find(|lanes| self.is_mask(lanes.as_int(), mask))
    }
}

/// The bits of a vector, from those of each lane.
fn vector_of<T: Into<u128>>(ty: Type, lane: impl Fn(u32) -> T) -> u128 {
    (0..ty.lanes())
        .map(|index| (lane(index).into() & ty.lane_mask()) << (index * ty.lane_bits()))
        .sum()
}
