//! What each pure node computes.
//!
//! A meaning is written once, as arithmetic on [`Bits`]. In the [`Concrete`] domain that
//! computes a number, for constant folding. In the prover's domain it builds a formula.

mod bits;
mod flags;
mod float;
mod generic;
mod integer;
mod lanes;
mod primitive;
mod x86_bits;
mod x86_scalar;
mod x86_shuffle;
mod x86_vector;

pub use bits::{Bits, Domain, Unknown};
pub use flags::Flags;
pub use primitive::{Concrete, Primitive, Rounding};

use crate::dag::{Node, Op};
use crate::types::Type;
use smallvec::SmallVec;

pub type Meaning = for<'a> fn(&Inputs<'a>) -> Bits<'a>;

/// `None` for effects, and for the nodes that name a value instead of computing one.
pub fn of(op: Op) -> Option<Meaning> {
    generic::meaning(op)
        .or_else(|| x86_scalar::meaning(op))
        .or_else(|| x86_bits::meaning(op))
        .or_else(|| x86_vector::meaning(op))
        .or_else(|| x86_shuffle::meaning(op))
}

/// What a node gives for these operands, each with its type, unless the hardware may choose.
pub fn compute(node: Node, operands: &[(Type, u128)]) -> Option<u128> {
    let meaning = of(node.op).filter(|_| node.ty != Type::Flags)?;
    let (bits, unknown) = Concrete::evaluate(|domain: &dyn Domain| {
        let bits = |&(ty, bits): &(Type, u128)| Bits::constant(domain, ty.bits(), bits);
        let args = operands.iter().map(bits).collect();
        Some(meaning(&Inputs { node, domain, args }).handle())
    })?;
    (unknown == 0).then_some(bits)
}

/// How many bits stand for a value of this type.
pub fn width_of(ty: Type) -> u32 {
    match ty {
        Type::Flags => Flags::WIDTH,
        _ => ty.bits(),
    }
}

/// A node, and the values of its operands.
pub struct Inputs<'a> {
    pub node: Node,
    pub domain: &'a dyn Domain,
    /// Each at the width of its own type.
    pub args: SmallVec<[Bits<'a>; 3]>,
}

impl<'a> Inputs<'a> {
    pub fn width(&self) -> u32 {
        self.node.ty.bits()
    }

    pub fn lane_bits(&self) -> u32 {
        self.node.ty.lane_bits()
    }

    pub fn constant(&self, width: u32, bits: u128) -> Bits<'a> {
        Bits::constant(self.domain, width, bits)
    }

    /// Bits that the hardware leaves undefined.
    pub fn undefined(&self, width: u32) -> Bits<'a> {
        Bits::unknown(self.domain, Unknown::Undefined, width)
    }

    /// The low bits of an operand's register. Those above the operand's type are undefined.
    pub fn register(&self, index: usize, width: u32) -> Bits<'a> {
        let arg = self.args[index];
        match width.saturating_sub(arg.width()) {
            0 => arg.low(width),
            missing => arg.below(self.undefined(missing)),
        }
    }

    /// An operand as a whole vector register.
    pub fn vector(&self, index: usize) -> Bits<'a> {
        self.register(index, 128)
    }

    /// Computes each of the node's lanes from that lane of its first `N` operands.
    /// A scalar is one lane.
    pub fn lanewise<const N: usize>(&self, lane: impl Fn([Bits<'a>; N]) -> Bits<'a>) -> Bits<'a> {
        let args: [_; N] = std::array::from_fn(|index| self.register(index, self.width()));
        self.each_lane(|index| lane(args.map(|arg| arg.lane(self.lane_bits(), index))))
    }

    /// As [`lanewise`](Self::lanewise), but a scalar's operands keep their own widths.
    pub fn converting<const N: usize>(&self, lane: impl Fn([Bits<'a>; N]) -> Bits<'a>) -> Bits<'a> {
        match self.node.ty.is_vector() {
            true => self.lanewise(lane),
            false => lane(std::array::from_fn(|index| self.args[index])),
        }
    }

    /// Computes each of the node's lanes from its index.
    pub fn each_lane(&self, lane: impl Fn(u32) -> Bits<'a>) -> Bits<'a> {
        Bits::join(self.node.ty.lanes(), lane)
    }
}

#[cfg(test)]
mod tests;
