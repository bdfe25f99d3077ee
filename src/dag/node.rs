//! One operation and its operands.

use super::{Access, Immediate, Trap};
use crate::cond::Cond;
use crate::types::Type;
use cranelift_codegen::entity::entity_impl;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};

/// A node of the graph, and the one value that it gives.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Default)]
pub struct Value(u32);
entity_impl!(Value, "n");

/// The graph's `nop`, which fills the operands that an operation does not have.
pub const NOTHING: Value = Value(0);

/// An operation's row in `isle/nodes/`, which explains the attributes.
pub struct OpInfo {
    pub name: &'static str,
    /// `None` if it takes any number of operands.
    pub arity: Option<usize>,
    /// A printer for each immediate.
    pub immediates: &'static [fn(u128) -> String],
    pub commutative: bool,
    pub mirrored: bool,
    pub lanewise: bool,
    pub shift: bool,
    pub effect: bool,
    pub unique: bool,
}

include!(concat!(env!("OUT_DIR"), "/ops.rs"));

fn show<T: Immediate>(bits: u128) -> String {
    T::unpack(bits).show()
}

impl Op {
    #[inline]
    pub fn info(self) -> &'static OpInfo {
        &INFO[self as usize]
    }

    /// Whether the value depends on nothing but the operands and immediates.
    #[inline]
    pub fn is_pure(self) -> bool {
        !self.info().effect && !self.info().unique
    }

    /// Whether the value is at hand everywhere, and so stands in no block.
    #[inline]
    pub fn floats(self) -> bool {
        matches!(self, Op::Nop | Op::Const | Op::StackAddr)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Node {
    pub op: Op,
    pub ty: Type,
    pub args: [Value; 3],
    pub imm: u128,
}

impl Node {
    #[inline]
    pub fn new(op: Op, ty: Type, operands: &[Value]) -> Node {
        debug_assert!(operands.len() <= 3);
        let operand = |index: usize| operands.get(index).copied().unwrap_or(NOTHING);
        let args = [operand(0), operand(1), operand(2)];
        Node {
            op,
            ty,
            args,
            imm: 0,
        }
    }

    #[inline]
    pub fn with(self, imm: impl Immediate) -> Node {
        let imm = imm.pack();
        Node { imm, ..self }
    }

    pub fn with_pair(self, first: impl Immediate, second: impl Immediate) -> Node {
        self.with(first.pack() | second.pack() << 64)
    }

    /// The only immediate.
    #[inline]
    pub fn imm<T: Immediate>(&self) -> T {
        T::unpack(self.imm)
    }

    /// Both immediates of a node that has two.
    pub fn imm_pair<A: Immediate, B: Immediate>(&self) -> (A, B) {
        (
            A::unpack(self.imm & u128::from(u64::MAX)),
            B::unpack(self.imm >> 64),
        )
    }

    /// Empty for an operation that takes any number: ask the graph for those.
    #[inline]
    pub fn operands(&self) -> &[Value] {
        &self.args[..self.op.info().arity.unwrap_or(0)]
    }

    /// Whether the node must run even if nothing uses it.
    #[inline]
    pub fn has_effect(&self) -> bool {
        self.op.info().effect || (self.op == Op::Load && self.imm::<Access>().trap.is_some())
    }
}
