//! Regroups a tree of associative operations, where that makes it smaller.

use crate::dag::{Node, Op, Value};
use crate::rules::Rewriter;
use crate::types::Type;
use smallvec::SmallVec;

/// How many levels of a tree are looked into.
const MAX_DEPTH: u32 = 3;

type Values = SmallVec<[Value; 8]>;

/// The terms of a sum, each with whether it is subtracted.
#[derive(Default)]
struct Sum {
    terms: SmallVec<[(Value, bool); 8]>,
    constants: SmallVec<[(Value, bool); 4]>,
    /// The operations that the tree holds.
    size: usize,
    cancels: bool,
}

impl Rewriter<'_, '_> {
    #[inline]
    pub fn shorter_sum(&mut self, root: Value) -> Option<Value> {
        let opens = |&term: &Value| self.is_sum(term) && self.graph.uses(term) == 1;
        (self.graph.args(root)[..2].iter().any(opens)).then(|| self.regrouped_sum(root))?
    }

    fn regrouped_sum(&mut self, root: Value) -> Option<Value> {
        let (ty, mut sum) = (self.graph.ty(root), Sum::default());
        self.gather_terms(root, false, MAX_DEPTH, &mut sum);
        if !(sum.cancels || sum.constants.len() > 1) || sum.size < 2 || !self.keeps_form(ty) {
            return None;
        }
        let side = |negated| {
            sum.terms
                .iter()
                .filter(move |t| t.1 == negated)
                .map(|t| t.0)
        };
        let (added, subtracted) = (side(false).collect(), side(true).collect());
        let added = self.chain(Op::Iadd, ty, added);
        let subtracted = self.chain(Op::Iadd, ty, subtracted);
        let mut constant = self.int(ty, 0);
        for &(k, negated) in &sum.constants {
            let op = if negated { Op::Isub } else { Op::Iadd };
            constant = self.add(Node::new(op, ty, &[constant, k]));
        }
        let mut apply = |op, a, b| self.add(Node::new(op, ty, &[a, b]));
        let variable = match (added, subtracted) {
            (None, None) => return Some(constant),
            (None, Some(b)) => return Some(apply(Op::Isub, constant, b)),
            (Some(a), None) => a,
            (Some(a), Some(b)) => apply(Op::Isub, a, b),
        };
        Some(apply(Op::Iadd, variable, constant))
    }

    fn is_sum(&self, value: Value) -> bool {
        matches!(self.graph.op(value), Op::Iadd | Op::Isub | Op::Ineg)
    }

    fn gather_terms(&self, value: Value, negated: bool, depth: u32, sum: &mut Sum) {
        let (op, ty) = (self.graph.op(value), self.graph.ty(value));
        let opens = self.is_sum(value)
            && depth > 0
            && (value == self.root
                || ty == self.graph.ty(self.root)
                    && self.one_use(value)
                    && !self.shares_instruction(value));
        if opens {
            let [a, b, _] = self.graph.node(value).args;
            sum.size += 1;
            self.gather_terms(a, negated != (op == Op::Ineg), depth - 1, sum);
            if op != Op::Ineg {
                self.gather_terms(b, negated != (op == Op::Isub), depth - 1, sum);
            }
        } else if op == Op::Const {
            sum.constants.push((value, negated));
        } else if let Some(index) = sum.terms.iter().position(|&t| t == (value, !negated)) {
            sum.terms.remove(index);
            sum.cancels = true;
        } else {
            sum.terms.push((value, negated));
        }
    }

    pub fn with_lowest_bit_pair(&mut self, root: Value) -> Option<Value> {
        let Node { op, ty, .. } = self.graph.node(root);
        let mut leaves = Values::new();
        self.gather_leaves(root, op, MAX_DEPTH, &mut leaves);
        if leaves.len() < 3 {
            return None;
        }
        let (derived, x) = leaves.iter().find_map(|&leaf| {
            let node = self.graph.node(leaf);
            let decrements = node.op == Op::Iadd && self.all_ones_constant(node.args[1]).is_some();
            let pairs = decrements || node.op == Op::Ineg && op == Op::Band;
            (pairs && leaves.contains(&node.args[0])).then_some((leaf, node.args[0]))
        })?;
        for taken in [derived, x] {
            leaves.remove(leaves.iter().position(|&leaf| leaf == taken)?);
        }
        let single = match (op, self.graph.op(derived)) {
            (Op::Band, Op::Ineg) => Op::Blsi,
            (Op::Band, _) => Op::Blsr,
            (Op::Bxor, _) => Op::Blsmsk,
            _ => return None,
        };
        leaves.push(self.add(Node::new(single, ty, &[x])));
        self.chain(op, ty, leaves)
    }

    fn gather_leaves(&self, value: Value, op: Op, depth: u32, leaves: &mut Values) {
        if self.graph.op(value) == op && depth > 0 && (value == self.root || self.one_use(value)) {
            for operand in self.graph.operands(value) {
                self.gather_leaves(operand, op, depth - 1, leaves);
            }
        } else {
            leaves.push(value);
        }
    }

    pub(super) fn chain(&mut self, op: Op, ty: Type, values: Values) -> Option<Value> {
        (values.into_iter()).reduce(|a, b| self.add(Node::new(op, ty, &[a, b])))
    }
}
