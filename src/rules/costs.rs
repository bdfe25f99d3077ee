//! Terms that say what x86 code a choice leads to.

use super::Rewriter;
use super::nodes::traps::{DIVISION_BY_ZERO, INTEGER_OVERFLOW, NO_TRAP};
use crate::dag::{Node, Op, Value};
use crate::types::Type;

impl Rewriter<'_, '_> {
    pub fn flags_at_hand(&self, flags: Value) -> bool {
        let node = self.graph.node(flags);
        let one_instruction = matches!(
            node.op,
            Op::Cmp | Op::Test | Op::AddFlags | Op::Ucomis | Op::Bt
        );
        // In a loop, two invariant operands would occupy more registers than their result.
        let light = !self.is_outside_loop(flags) || self.is_constant(node.args[1]);
        self.is_local(flags) || (one_instruction && light)
    }

    pub fn is_wide_product(&self, product: Value) -> bool {
        let Node { ty, args, .. } = self.graph.node(product);
        let partners = [
            (Op::Umulhi, ty),
            (Op::Smulhi, ty),
            (Op::UmulFlags, Type::Flags),
            (Op::SmulFlags, Type::Flags),
        ];
        (partners.iter()).any(|&(op, ty)| self.has_partner(op, ty, args[0], args[1]))
    }

    pub fn divided_before(&self, a: Value, b: Value) -> bool {
        let quotient = Node::new(Op::IdivQuotient, self.graph.ty(a), &[a, b]);
        let traps = [NO_TRAP, DIVISION_BY_ZERO, INTEGER_OVERFLOW];
        let mut found = traps
            .iter()
            .flat_map(|&t| self.graph.find(quotient.with(t)));
        found.any(|division| self.graph.comes_before(division, self.place))
    }

    pub fn constant_before_shift(&self, op: Op, ty: Type, k: u64, shift: u64) -> Option<u64> {
        if op != Op::Band && k & self.low_mask(shift) != 0 {
            return None;
        }
        // The bits that the shift discards may be zeros or ones.
        let zeros = self.k_shr(k, shift);
        let ones = zeros | self.lane_mask(ty) & !self.k_shr(self.lane_mask(ty), shift);
        let cost = |k: u64| self.constant_cost(op, ty, k);
        let best = std::cmp::min_by_key(zeros, ones, |&k| cost(k));
        (cost(best) < cost(k)).then_some(best)
    }

    /// The bytes that a logic operation spends on its constant.
    fn constant_cost(&self, op: Op, ty: Type, k: u64) -> u32 {
        match k {
            0xff | 0xffff | 0xffff_ffff if op == Op::Band => 0,
            _ if self.fits_imm8(ty, k) => 1,
            _ if self.fits_imm32(ty, k) => 4,
            _ => 10,
        }
    }
}
