//! Moves shuffles through the operations that work on neighbouring lanes.

use super::chain::Chain;
use crate::analysis::lanes::{Origin, Origins, Run, is_horizontal};
use crate::dag::{Node, Op, Value};
use crate::rules::Rewriter;
use crate::shuffle::cost;
use crate::shuffle::positions::ALL_BYTES;
use smallvec::{SmallVec, smallvec};

/// How many nodes back the operands of a horizontal operation are followed.
const MAX_STAGES: usize = 4;

/// A horizontal operation on one or two sources, and the shuffle after it.
struct Paired {
    value: Value,
    /// By how much the shuffle costs more than the nodes that die.
    extra: i32,
    sources: usize,
}

impl Rewriter<'_, '_> {
    /// A narrow or a pairwise sum of the unshuffled operands, then one shuffle, if that is cheaper.
    pub fn shuffled_last(&mut self, root: Value) -> Option<Value> {
        let node = self.graph.node(root);
        let pairs = |a: &Origins, b: &Origins| [*a, *b];
        let paired = self.horizontally(root, node.op, pairs)?;
        (paired.extra < 0).then_some(paired.value)
    }

    pub fn paired_anew(&mut self, root: Value) -> Option<Value> {
        let is_paired = |operand| is_horizontal(self.graph.op(operand));
        self.graph.operands(root).any(is_paired).then_some(())?;
        self.look()?;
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
        let Paired {
            value,
            extra,
            sources,
        } = self.horizontally(root, op, pairs)?;
        // The instruction does two shuffles of its own. With one source they are often free.
        let extra = extra + 2 * cost::SHUFFLE;
        (extra < 0 || (extra == 0 && sources == 2)).then_some(value)
    }

    /// `op` on the sources of the root's operands, then a shuffle. `pairs` says which
    /// operands `op` would need to do without that shuffle.
    fn horizontally(
        &mut self,
        root: Value,
        op: Op,
        pairs: impl Fn(&Origins, &Origins) -> [Origins; 2],
    ) -> Option<Paired> {
        let node = self.graph.node(root);
        if !self.is_moved(node.args[0]) && !self.is_moved(node.args[1]) {
            return None;
        }
        self.look()?;
        let [a, b] = [0, 1].map(|slot| self.stages(root, node.args[slot]));
        let width = node.ty.lane().bytes() as usize;
        let mut best: Option<Paired> = None;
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
                best = best.filter(|best| best.extra <= extra).or(Some(Paired {
                    value,
                    extra,
                    sources: sources.len(),
                }));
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

/// If both vectors are made of aligned pairs of lanes from at most two sources: those
/// sources, and where each byte of the result lies in the operation on them.
fn whole_pairs(operands: &[Origins; 2], width: usize) -> Option<(SmallVec<[Value; 2]>, [u8; 16])> {
    let (mut sources, mut indices) = (SmallVec::<[Value; 2]>::new(), [0; 16]);
    let pairs = operands
        .iter()
        .flat_map(|origins| origins.chunks(2 * width));
    for (pair, lane) in pairs.zip(indices.chunks_mut(width)) {
        let Run { value, start, .. } =
            Run::whole(pair).filter(|run| run.start % run.length == 0)?;
        if !sources.contains(&value) {
            sources.push(value);
        }
        let half = if value == sources[0] { 0 } else { 8 };
        (half + start as u8 / 2..)
            .zip(lane)
            .for_each(|(i, index)| *index = i);
    }
    (sources.len() <= 2).then_some((sources, indices))
}
