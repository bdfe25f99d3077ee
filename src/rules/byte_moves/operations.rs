//! Moves shuffles through the operations that keep lanes apart.

use super::chain::Chain;
use crate::analysis::lanes::{Moves, Origin, Origins, Reach, Run, reach};
use crate::dag::{Node, Op, Value};
use crate::rules::Rewriter;
use crate::shuffle::cost;
use crate::shuffle::positions::ALL_BYTES;
use crate::types::Type::{self, *};
use smallvec::SmallVec;

/// How many operations deep a shuffle may sink.
const MAX_DEPTH: u32 = 3;

/// A value, and by how much it costs more than the nodes that die for it.
type Priced = (Value, i32);

impl Rewriter<'_, '_> {
    /// The operation that a shuffle reads, done on shuffled operands, if that is cheaper.
    pub fn shuffled_first(&mut self, root: Value) -> Option<Value> {
        self.look()?;
        let chain = self.chain_of(root, ALL_BYTES)?;
        let (value, extra) = self.sunk(chain, 0, MAX_DEPTH)?;
        (extra < 0).then_some(value)
    }

    /// The first `paid` of the chain's spent nodes are accounted for elsewhere.
    fn sunk(&mut self, mut chain: Chain, paid: usize, depth: u32) -> Option<Priced> {
        while self.grow_by_spent(&mut chain).is_some() {}
        let origins = chain.origins;
        let sources = origins.sources();
        let (&first, &last) = (sources.first()?, sources.last()?);
        let (mut node, mut other) = (self.graph.node(first), self.graph.node(last));
        // The low half of any 64-bit product is that of `pmuludq`, and that of a 32-bit product.
        let is_low_half = |origin: &Origin| !matches!(origin, Origin::Byte(_, i) if i % 8 >= 4);
        let is_wide_product = |node: &Node| {
            matches!(node.op, Op::Imul | Op::Pmuludq | Op::Pmuldq) && node.ty == I64X2
        };
        let mut each = weight(node.op, node.ty);
        if is_wide_product(&node)
            && is_wide_product(&other)
            && chain.origins.iter().all(is_low_half)
        {
            (node.op, other.op, each) = (Op::Imul, Op::Imul, weight(Op::Pmuludq, I64X2));
        }
        let reach = reach(node.op)?;
        if sources.len() > 2
            || !node.ty.is_vector()
            || (node.op, node.imm) != (other.op, other.imm)
            || (node.ty != other.ty && (reach != Reach::Bit || !other.ty.is_vector()))
            || !sources.iter().all(|&source| self.dies_with(&chain, source))
        {
            return None;
        }
        // Without an operand that takes a shuffle in, two cheap operations are no worse.
        let old = each * sources.len() as i32;
        let mut operands = [node, other].into_iter().flat_map(|node| node.args);
        if old <= 2 * cost::LOGIC && !operands.any(|operand| self.may_absorb(operand, depth)) {
            return None;
        }
        node.ty = lanes_after(&chain.origins, &node, reach)?;
        if node.op.info().commutative && node.args[0] == other.args[1] {
            other.args.swap(0, 1);
        }
        let moves = self.price_of(&chain.spent[paid..]);
        let mut extra = weight(node.op, node.ty) - old - moves;
        for &source in sources {
            chain.spend(self.graph, source);
        }
        let mut done = SmallVec::<[(Origins, Value); 3]>::new();
        for slot in 0..node.operands().len() {
            let (own, others) = (node.args[slot], other.args[slot]);
            if !self.graph.ty(own).is_vector() {
                // A count or a condition holds for every lane.
                (own == others && self.graph.ty(own).is_int()).then_some(())?;
                continue;
            }
            let origins =
                (chain.origins).renamed(self.graph, |v| if v == first { own } else { others });
            node.args[slot] = match done.iter().find(|(known, _)| *known == origins) {
                Some(&(_, value)) => value,
                None => {
                    let (value, cost) = self.moved(chain.with_origins(origins), depth)?;
                    done.push((origins, value));
                    extra += cost;
                    value
                }
            };
        }
        Some((self.add(node), extra))
    }

    fn may_absorb(&mut self, operand: Value, depth: u32) -> bool {
        let (op, ty) = (self.graph.op(operand), self.graph.ty(operand));
        let is_logic = depth > 0 && reach(op) == Some(Reach::Bit);
        ty.is_vector() && (op == Op::Const || is_logic || self.is_moved(operand))
    }

    /// Whether a value has its first byte from an operand, which is a sign of a shuffle.
    pub(super) fn is_moved(&mut self, value: Value) -> bool {
        Moves::of(self.graph, self.facts, value).is_some_and(|moves| moves.cover(1))
    }

    /// The cheapest way to the bytes of a chain.
    fn moved(&mut self, chain: Chain, depth: u32) -> Option<Priced> {
        let is_constant = chain.origins.sources().is_empty();
        if let &[source] = chain.origins.sources()
            && self.graph.ty(source).is_vector()
            && chain.origins.trace(self.graph, self.facts)
                == Origins::of(self.graph, source).trace(self.graph, self.facts)
        {
            return Some((source, 0));
        }
        let paid = chain.spent.len();
        let direct = self.shuffle_of(chain.clone())?;
        let deeper = match (is_constant, depth) {
            // One constant takes the place of another.
            (true, _) => Some((direct.0, 0)),
            (_, 0) => None,
            _ => self.sunk(chain, paid, depth - 1),
        };
        Some(
            deeper
                .filter(|deeper| deeper.1 < direct.1)
                .unwrap_or(direct),
        )
    }
}

/// Roughly what an operation costs, where that differs enough to matter.
fn weight(op: Op, ty: Type) -> i32 {
    match (op, ty) {
        (Op::Imul, I8X16 | I64X2) => 5 * cost::SHUFFLE,
        (Op::Imul, I32X4) | (Op::Fdiv | Op::Sqrt | Op::Fmin | Op::Fmax, _) => 2 * cost::SHUFFLE,
        _ => cost::LOGIC,
    }
}

/// The lanes in which an operation gives these bytes of its result, from the same bytes
/// of its operands. Where carries only go up, they may be narrower than its own.
fn lanes_after(origins: &Origins, node: &Node, reach: Reach) -> Option<Type> {
    use Op::*;
    let keeps_zero = reach == Reach::Carry || matches!(node.op, Band | Bor | Bxor | Bitselect);
    let is_allowed = |origin: &Origin| match origin {
        Origin::Constant(byte) => *byte == 0 && keeps_zero,
        _ => true,
    };
    if !origins.iter().all(is_allowed) {
        return None;
    }
    let is_lane = |lane: &[Origin]| {
        Run::whole(lane).is_some_and(|run| run.start % node.ty.lane().bytes() == 0)
            || lane.iter().all(|&origin| origin == Origin::Constant(0))
    };
    let fits = |ty: &Type| origins.chunks(ty.lane().bytes() as usize).all(is_lane);
    match reach {
        Reach::Bit => Some(node.ty),
        Reach::Lane => Some(node.ty).filter(fits),
        Reach::Carry => std::iter::successors(Some(node.ty), |ty| ty.narrowed()).find(fits),
    }
}
