//! The terms of `isle/prelude/nodes.isle`.

use super::{Phase, Rewriter};
use crate::cfg::Breadth;
use crate::cond::Cond;
use crate::dag::{Access, Immediate, Node, Op, Trap, Value};
use crate::machine::Form;
use crate::types::Type;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use iced_x86::CpuidFeature;

pub mod traps {
    use crate::dag::Trap;
    use cranelift_codegen::ir::TrapCode;

    pub const NO_TRAP: Trap = None;
    pub const DIVISION_BY_ZERO: Trap = Some(TrapCode::INTEGER_DIVISION_BY_ZERO);
    pub const INTEGER_OVERFLOW: Trap = Some(TrapCode::INTEGER_OVERFLOW);
    pub const BAD_CONVERSION: Trap = Some(TrapCode::BAD_CONVERSION_TO_INTEGER);
}

macro_rules! unpackers {
    ($($name:ident: $ty:ty),*) => {$(
        #[inline]
        pub fn $name(&self, bits: u128) -> $ty {
            Immediate::unpack(bits)
        }
    )*};
}

impl Rewriter<'_, '_> {
    #[inline(always)]
    pub fn view(&self, value: Value) -> (Op, Type, u128, Value, Value, Value) {
        let Node { op, ty, args, imm } = self.graph.node(value);
        (op, ty, imm, args[0], args[1], args[2])
    }

    pub fn make(&mut self, op: Op, ty: Type, imm: u128, a: Value, b: Value, c: Value) -> Value {
        let args = [a, b, c];
        self.add(Node { op, ty, args, imm })
    }

    /// Adds a node in the place of the one being rewritten. What a rule computes from constants
    /// is a constant at once, so no rule depends on another to fold it.
    pub fn add(&mut self, node: Node) -> Value {
        if self.is_constant(node.args[0])
            && let Some(bits) = self.result_of(&node)
        {
            return self.graph.add_constant(node.ty, bits);
        }
        let value = self.graph.add(node, self.place);
        self.new_effects.extend(node.has_effect().then_some(value));
        value
    }

    pub fn halves(&self, bits: u128) -> (u128, u128) {
        (bits & u128::from(u64::MAX), bits >> 64)
    }

    pub fn join_halves(&self, low: u128, high: u128) -> u128 {
        low | high << 64
    }

    pub fn pack(&self, immediate: impl Immediate) -> u128 {
        immediate.pack()
    }

    unpackers!(
        unpack_u64: u64, unpack_type: Type, unpack_int_cc: IntCC, unpack_float_cc: FloatCC,
        unpack_cond: Cond, unpack_access: Access, unpack_trap: Trap
    );

    #[inline]
    pub fn lane_constant(&self, value: Value) -> Option<u64> {
        let (bits, ty) = (self.graph.constant(value)?, self.graph.ty(value));
        if ty.in_gpr() {
            return Some(bits as u64);
        }
        (ty.lane_bits() <= 64 && ty.splat(bits) == bits).then_some((bits & ty.lane_mask()) as u64)
    }

    pub fn int(&mut self, ty: Type, lane: u64) -> Value {
        self.graph.add_constant(ty, ty.splat(lane.into()))
    }

    pub fn sign_constant(&mut self, ty: Type) -> Value {
        self.graph
            .add_constant(ty, ty.splat(!(ty.lane_mask() >> 1)))
    }

    pub fn magnitude_constant(&mut self, ty: Type) -> Value {
        self.graph.add_constant(ty, ty.splat(ty.lane_mask() >> 1))
    }

    pub fn all_ones_constant(&self, value: Value) -> Option<()> {
        (self.graph.constant(value)? == self.graph.ty(value).mask()).then_some(())
    }

    #[inline]
    pub fn type_of(&self, value: Value) -> Type {
        self.graph.ty(value)
    }

    #[inline]
    pub fn single(&self, value: Value) -> Option<Value> {
        self.one_use(value).then_some(value)
    }

    #[inline]
    pub fn one_use(&self, value: Value) -> bool {
        self.graph.uses(value) == 1 && !self.is_outside_loop(value)
    }

    /// Whether the value is computed outside a loop that holds the node being rewritten.
    #[inline]
    pub fn is_outside_loop(&self, value: Value) -> bool {
        let (cfg, home) = (&self.graph.cfg, self.graph.block(value));
        (cfg[self.place.block].loop_header).is_some_and(|header| !cfg.loop_contains(header, home))
    }

    pub fn use_count(&self, value: Value) -> u64 {
        self.graph.uses(value).into()
    }

    pub fn same(&self, a: Value, b: Value) -> bool {
        a == b
    }

    #[inline]
    pub fn is_constant(&self, value: Value) -> bool {
        self.graph.op(value) == Op::Const
    }

    #[inline]
    pub fn is_local(&self, value: Value) -> bool {
        self.graph.block(value) == self.place.block
    }

    pub fn partner(&self, op: Op, ty: Type, a: Value, b: Value) -> Option<Value> {
        let mut equal = self.graph.find(Node::new(op, ty, &[a, b]));
        equal.find(|&value| self.is_local(value))
    }

    pub fn has_partner(&self, op: Op, ty: Type, a: Value, b: Value) -> bool {
        self.partner(op, ty, a, b).is_some()
    }

    pub fn can_reload(&self, load: Value, skip: u64) -> bool {
        let node = self.graph.node(load);
        node.op == Op::Load && !node.has_effect() && moved(node.imm(), skip).is_some()
    }

    pub fn reload(&mut self, ty: Type, load: Value, skip: u64) -> Value {
        let old = self.graph.node(load);
        let mut access = moved(old.imm(), skip).unwrap_or(old.imm());
        access.aligned &= ty.bits() <= old.ty.bits() && skip.is_multiple_of(ty.bytes().into());
        let place = self.graph.place(load);
        self.graph.add(
            Node {
                ty,
                ..old.with(access)
            },
            place,
        )
    }

    pub fn has(&self, feature: CpuidFeature) -> bool {
        self.job.target.has(feature)
    }

    pub fn native(&self, op: Op, ty: Type) -> bool {
        let is_split = op == Op::SwidenLow || op == Op::UwidenLow;
        Form::for_op(self.job.target, op, ty, ty).is_some() && !(is_split && self.is_among_pairs())
    }

    /// Whether the root is likely to be a pair of vectors.
    pub(super) fn is_among_pairs(&self) -> bool {
        self.graph.has_pairs() && self.graph.cfg[self.place.block].breadth == Breadth::Pairs
    }

    #[inline]
    pub fn before_lowering(&self) -> bool {
        self.phase() == Phase::Combine
    }
}

fn moved(access: Access, skip: u64) -> Option<Access> {
    let offset = access.offset.checked_add(skip.try_into().ok()?)?;
    Some(Access { offset, ..access })
}
