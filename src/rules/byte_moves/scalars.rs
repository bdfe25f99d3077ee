//! Single lanes: where an extracted one comes from, and what replaces the lowest.

use super::chain::Chain;
use crate::analysis::lanes::{Origin, Origins, Run};
use crate::dag::{Node, Op, Value};
use crate::rules::Rewriter;
use crate::shuffle::positions::{ALL_BYTES, lane_positions};
use crate::types::Type;

impl Rewriter<'_, '_> {
    /// An extracted lane, taken from as far back as it is whole.
    pub fn lane_at_source(&mut self, root: Value) -> Option<Value> {
        let node = self.graph.node(root);
        let mut chain = self.chain_of(root, lane_positions(0, node.ty.bytes() as usize))?;
        let mut best = self.reloaded_lane(node.ty, &chain);
        while self.grow(&mut chain).is_some() {
            // Lane 0 is the cheapest to extract, so leaving it must save a shuffle.
            let may_move = node.imm != 0 || chain.spent.len() > 1;
            let found = (self.reloaded_lane(node.ty, &chain)).or_else(|| {
                self.whole_lane(node.ty, &chain.origins, may_move, chain.spent.len() > 1)
            });
            best = found.or(best);
        }
        best
    }

    fn reloaded_lane(&mut self, ty: Type, chain: &Chain) -> Option<Value> {
        let Run {
            value: load,
            start,
            length,
        } = Run::leading(&*chain.origins)?;
        let is_possible = length == ty.bytes() && self.can_reload(load, start.into());
        (is_possible && self.graph.ty(load).is_vector() && chain.is_spent(self.graph, load))
            .then(|| self.reload(ty, load, start.into()))
    }

    fn whole_lane(
        &mut self,
        ty: Type,
        origins: &Origins,
        may_move: bool,
        may_extend: bool,
    ) -> Option<Value> {
        let bytes = &origins[..ty.bytes() as usize];
        if let Some(bits) = bytes.iter().rev().try_fold(0, |bits, origin| match origin {
            Origin::Constant(byte) => Some(bits << 8 | u128::from(*byte)),
            _ => None,
        }) {
            return Some(self.graph.add_constant(ty, bits));
        }
        let Run {
            value: source,
            start,
            length: size,
        } = Run::leading(bytes)?;
        let (from, above) = (self.graph.ty(source), &bytes[size as usize..]);
        let part = if above.is_empty() {
            ty
        } else {
            Type::int(8 * size)?
        };
        let extension = match above.first() {
            None => None,
            _ if !may_extend || !ty.is_int() || above.iter().any(|&o| o != above[0]) => {
                return None;
            }
            Some(Origin::Constant(0)) => Some(Op::Uextend),
            Some(&sign) if sign == Origin::Sign(source, (start + size - 1) as u8) => {
                Some(Op::Sextend)
            }
            Some(_) => return None,
        };
        // Lowering brings the lane down by the very shuffle that this would look through.
        let stays = self.before_lowering() || self.native(Op::Extractlane, part);
        let lane = match from.is_vector() {
            true if start % size == 0 && (start == 0 || may_move && stays) => {
                self.add(Node::new(Op::Extractlane, part, &[source]).with(u64::from(start / size)))
            }
            false if start == 0 && from == part => source,
            false if start == 0 && from.bytes() == size => {
                self.add(Node::new(Op::Bitcast, part, &[source]))
            }
            false if start == 0 && from.is_int() && part.is_int() => {
                self.add(Node::new(Op::Ireduce, part, &[source]))
            }
            _ => return None,
        };
        Some(extension.map_or(lane, |op| self.add(Node::new(op, ty, &[lane]))))
    }

    /// The vector that keeps its upper lanes, and the value, with no other use, that
    /// gives the lowest float lane.
    pub fn low_lane_replaced(&mut self, root: Value) -> Option<(Value, Value)> {
        let op = self.graph.op(root);
        matches!(op, Op::Shuffle | Op::Insertlane | Op::Bitselect).then_some(())?;
        let is_float = |value| self.graph.ty(value).is_float();
        self.graph.operands(root).any(is_float).then_some(())?;
        let origins = &self.chain_of(root, ALL_BYTES)?.origins;
        let (new, kept) = (origins[0].value()?, origins[15].value()?);
        let (ty, width) = (self.graph.ty(new), self.graph.ty(new).lane().bytes() as u8);
        let source = |i| if i < width { new } else { kept };
        let in_place = (0..)
            .zip(**origins)
            .all(|(i, origin)| origin == Origin::Byte(source(i), i));
        (in_place && ty.is_float() && new != kept && self.one_use(new)).then_some((kept, new))
    }
}
