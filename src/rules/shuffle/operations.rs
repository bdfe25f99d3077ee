//! Moves shuffles through the operations that keep lanes apart, and through those that
//! work on neighbouring lanes.

use super::chain::Chain;
use crate::analysis::lanes::{Moves, Origin, Origins, Reach, is_horizontal, reach};
use crate::dag::{Node, Op, Value};
use crate::rules::Rewriter;
use crate::shuffle::cost;
use crate::shuffle::positions::ALL_BYTES;
use crate::types::Type::{self, *};
use smallvec::{SmallVec, smallvec};

/// How many operations deep a shuffle may sink.
const MAX_DEPTH: u32 = 3;
/// How many nodes back the operands of a horizontal operation are followed.
const MAX_STAGES: usize = 4;

/// A value, and by how much it costs more than the nodes that die for it.
type Priced = (Value, i32);

impl Rewriter<'_, '_> {
    /// The operation that a shuffle reads, done on shuffled operands, if that is cheaper.
    pub fn shuffled_first(&mut self, root: Value) -> Option<Value> {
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
    fn is_moved(&mut self, value: Value) -> bool {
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

    /// A narrow or a pairwise sum of the unshuffled operands, then one shuffle, if that is cheaper.
    pub fn shuffled_last(&mut self, root: Value) -> Option<Value> {
        let node = self.graph.node(root);
        let pairs = |a: &Origins, b: &Origins| [*a, *b];
        let (value, extra, _) = self.horizontally(root, node.op, pairs)?;
        (extra < 0).then_some(value)
    }

    pub fn paired_anew(&mut self, root: Value) -> Option<Value> {
        let is_paired = |operand| is_horizontal(self.graph.op(operand));
        self.graph.operands(root).any(is_paired).then_some(())?;
        let chain = self.chain_of(root, ALL_BYTES)?;
        let sources = chain.origins.sources();
        let Node { op, ty, .. } = self.graph.node(*sources.first()?);
        let is_alike = |&v: &Value| (self.graph.op(v), self.graph.ty(v)) == (op, ty);
        if !is_horizontal(op)
            || !sources
                .iter()
                .all(|v| is_alike(v) && self.dies_with(&chain, *v))
        {
            return None;
        }
        // Each half of such an operation stems from one operand.
        let operand_of =
            |this: &Self, value, i: u8| this.graph.node(value).args[usize::from(i / 8)];
        let mut operands = SmallVec::<[Value; 4]>::new();
        for origin in *chain.origins {
            if let Origin::Byte(value, i) = origin
                && !operands.contains(&operand_of(self, value, i))
            {
                operands.push(operand_of(self, value, i));
            }
        }
        let (&[a, b] | &[a @ b]) = &operands[..] else {
            return None;
        };
        let whole = self.add(Node::new(op, ty, &[a, b]));
        let origins = Origins::from_fn(|at| match chain.origins[at] {
            Origin::Byte(value, i) => {
                let half = match a == b {
                    true => i / 8,
                    false => u8::from(operand_of(self, value, i) == b),
                };
                Origin::Byte(whole, 8 * half + i % 8)
            }
            other => other,
        });
        let (value, cost) = self.vector_from(&origins)?;
        let saved = self.price_of(&[root]) + cost::SHUFFLE * (sources.len() as i32 - 1);
        (cost < saved).then_some(value)
    }

    /// An operation on even and odd lanes, as `op`, which does that by itself.
    pub fn as_horizontal(&mut self, op: Op, root: Value) -> Option<Value> {
        let node = self.graph.node(root);
        let width = node.ty.lane().bytes() as usize;
        let commutes = node.op.info().commutative;
        let pairs = |a: &Origins, b: &Origins| {
            [0, 8].map(|half| {
                Origins::from_fn(|i| {
                    let at = half + i / (2 * width) * width + i % width;
                    let is_odd = |origin| matches!(origin, Origin::Byte(_, i) if usize::from(i) & width != 0);
                    let swapped = commutes && is_odd(a[at - at % width]);
                    [a, b][usize::from(swapped) ^ (i / width % 2)][at]
                })
            })
        };
        let (value, extra, sources) = self.horizontally(root, op, pairs)?;
        // The instruction does two shuffles of its own. With one source they are often free.
        let extra = extra + 2 * cost::SHUFFLE;
        (extra < 0 || (extra == 0 && sources == 2)).then_some(value)
    }

    /// `op` on the sources of the root's operands, then a shuffle. `pairs` says which
    /// operands `op` would need to do without that shuffle. Also gives the number of sources.
    fn horizontally(
        &mut self,
        root: Value,
        op: Op,
        pairs: impl Fn(&Origins, &Origins) -> [Origins; 2],
    ) -> Option<(Value, i32, usize)> {
        let node = self.graph.node(root);
        if !self.is_moved(node.args[0]) && !self.is_moved(node.args[1]) {
            return None;
        }
        let [a, b] = [0, 1].map(|slot| self.stages(root, node.args[slot]));
        let width = node.ty.lane().bytes() as usize;
        let mut best: Option<(Value, i32, usize)> = None;
        for (a, b) in a.iter().flat_map(|a| b.iter().map(move |b| (a, b))).skip(1) {
            let Some((sources, lanes)) = whole_pairs(&pairs(&a.origins, &b.origins), width) else {
                continue;
            };
            if !sources.iter().all(|&v| self.graph.ty(v).is_vector()) {
                continue;
            }
            let whole = self.add(Node::new(
                op,
                node.ty,
                &[sources[0], sources[sources.len() - 1]],
            ));
            if whole == root {
                continue;
            }
            let origins = Origins::from_fn(|i| Origin::Byte(whole, lanes[i]));
            let mut spent = SmallVec::<[Value; 8]>::from_slice(&a.spent[1..]);
            spent.extend(
                b.spent
                    .iter()
                    .copied()
                    .filter(|value| !a.spent.contains(value)),
            );
            if let Some((value, cost)) = self.vector_from(&origins) {
                let extra = cost - self.price_of(&spent);
                best = best
                    .filter(|best| best.1 <= extra)
                    .or(Some((value, extra, sources.len())));
            }
        }
        best
    }

    /// An operand's bytes, in terms of values ever further back.
    fn stages(&mut self, root: Value, operand: Value) -> SmallVec<[Chain; MAX_STAGES]> {
        let origins = Origins::of(self.graph, operand);
        let mut chain = Chain::below(self.graph, root, origins);
        let mut stages: SmallVec<_> = smallvec![chain.clone()];
        while stages.len() < MAX_STAGES && self.grow_by_spent(&mut chain).is_some() {
            stages.push(chain.clone());
        }
        stages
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
    let own = node.ty.lane().bytes() as u8;
    let is_lane = |lane: &[Origin]| match lane[0] {
        Origin::Byte(value, start) if start % own == 0 => (start..)
            .zip(lane)
            .all(|(i, &origin)| origin == Origin::Byte(value, i)),
        _ => lane.iter().all(|&origin| origin == Origin::Constant(0)),
    };
    let fits = |ty: &Type| origins.chunks(ty.lane().bytes() as usize).all(is_lane);
    match reach {
        Reach::Bit => Some(node.ty),
        Reach::Lane => Some(node.ty).filter(fits),
        Reach::Carry => std::iter::successors(Some(node.ty), |ty| ty.narrowed()).find(fits),
    }
}

/// If both vectors are made of aligned pairs of lanes from at most two sources: those
/// sources, and where each byte of the result lies in the operation on them.
fn whole_pairs(operands: &[Origins; 2], width: usize) -> Option<(SmallVec<[Value; 2]>, [u8; 16])> {
    let (mut sources, mut indices) = (SmallVec::<[Value; 2]>::new(), [0; 16]);
    let pairs = operands
        .iter()
        .flat_map(|origins| origins.chunks(2 * width));
    for (pair, lane) in pairs.zip(indices.chunks_mut(width)) {
        let Origin::Byte(value, start) = pair[0] else {
            return None;
        };
        let is_whole = (start..)
            .zip(pair)
            .all(|(i, &origin)| origin == Origin::Byte(value, i));
        if !is_whole || usize::from(start) % (2 * width) != 0 {
            return None;
        }
        if !sources.contains(&value) {
            sources.push(value);
        }
        let half = if value == sources[0] { 0 } else { 8 };
        (half + start / 2..)
            .zip(lane)
            .for_each(|(i, index)| *index = i);
    }
    (sources.len() <= 2).then_some((sources, indices))
}
