//! The terms of `isle/combine/fold.isle`.

use super::Rewriter;
use crate::dag::{Graph, Node, Op, Value};
use crate::meaning::{self, Bits, Concrete, Domain, Inputs};
use crate::types::Type;

/// How many flag producers may stand between a node and its constants, as in `cmp`, `sbb`.
const FLAG_DEPTH: u32 = 2;

impl Rewriter<'_, '_> {
    #[inline]
    pub fn folded(&self, value: Value) -> Option<u128> {
        let first = self.graph.args(value)[0];
        self.may_fold(first)
            .then(|| self.evaluated(&self.graph.node(value)))?
    }

    #[inline]
    pub(super) fn result_of(&self, node: &Node) -> Option<u128> {
        self.may_fold(node.args[0]).then(|| self.evaluated(node))?
    }

    #[inline]
    fn may_fold(&self, first: Value) -> bool {
        self.is_constant(first)
            || self.graph.ty(first) == Type::Flags && self.is_constant(self.graph.args(first)[0])
    }

    #[inline(never)]
    fn evaluated(&self, node: &Node) -> Option<u128> {
        if !has_constant_operands(self.graph, node, FLAG_DEPTH) {
            return None;
        }
        let must_stay = match (node.op, node.ty) {
            (Op::GuardedSelect | Op::GuardedCmov | Op::Address, _) | (_, Type::Flags) => true,
            // Lowering takes an i128 constant apart again.
            (_, Type::I128) => !self.before_lowering(),
            _ => false,
        };
        if must_stay {
            return None;
        }
        let compute = |domain: &dyn Domain| Some(evaluate(self.graph, domain, *node)?.handle());
        // Which NaN an operation gives is left to the hardware.
        let (bits, unknown) = Concrete::evaluate(compute)?;
        (unknown == 0).then_some(bits)
    }
}

fn has_constant_operands(graph: &Graph, node: &Node, depth: u32) -> bool {
    node.operands().iter().all(|&operand| {
        graph.op(operand) == Op::Const
            || graph.ty(operand) == Type::Flags
                && depth > 0
                && has_constant_operands(graph, &graph.node(operand), depth - 1)
    })
}

fn evaluate<'a>(graph: &Graph, domain: &'a dyn Domain, node: Node) -> Option<Bits<'a>> {
    let meaning = meaning::of(node.op)?;
    let args = (node.operands().iter()).map(|&v| evaluate(graph, domain, graph.node(v)));
    let args = args.collect::<Option<_>>()?;
    Some(meaning(&Inputs { node, domain, args }))
}
