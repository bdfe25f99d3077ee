//! An integer as a sum of multiples of other values. It wraps at the width of its type.

use crate::compose::Composer;
use crate::dag::{Graph, Op, Value};
use crate::types::Type;
use smallvec::SmallVec;

/// How many operations are looked into.
const MAX_NODES: u32 = 24;

pub type Terms = SmallVec<[(Value, i64); 4]>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Sum {
    pub ty: Type,
    /// Each value once and in order, with its factor.
    pub terms: Terms,
    pub constant: i64,
}

impl Sum {
    /// Takes apart the additions, and the products with constants, that `opens` accepts.
    pub fn of(graph: &Graph, root: Value, opens: impl Fn(Value) -> bool) -> Sum {
        let ty = graph.ty(root);
        let (mut terms, mut constant, mut budget) = (Terms::new(), 0i64, MAX_NODES);
        let mut pending = Terms::from_elem((root, 1), 1);
        while let Some((value, factor)) = pending.pop() {
            let [a, b, _] = graph.args(value);
            let opposite = factor.wrapping_neg();
            let parts: &[_] = match (graph.op(value), graph.signed_constant(b)) {
                _ if let Some(k) = graph.signed_constant(value) => {
                    constant = constant.wrapping_add(k.wrapping_mul(factor));
                    continue;
                }
                (Op::Iadd, _) => &[(a, factor), (b, factor)],
                (Op::Isub, _) => &[(a, factor), (b, opposite)],
                (Op::Ineg, _) => &[(a, opposite)],
                (Op::Imul, Some(k)) => &[(a, factor.wrapping_mul(k))],
                (Op::Ishl, Some(count)) => &[(a, factor << count)],
                _ => &[],
            };
            if !parts.is_empty() && budget > 0 && opens(value) {
                budget -= 1;
                pending.extend_from_slice(parts);
            } else if let Some(term) = terms.iter_mut().find(|term| term.0 == value) {
                term.1 = term.1.wrapping_add(factor);
            } else {
                terms.push((value, factor));
            }
        }
        let wrapped = |k: i64| ty.signed(k as u128) as i64;
        terms.iter_mut().for_each(|term| term.1 = wrapped(term.1));
        terms.retain(|term| term.1 != 0);
        terms.sort_unstable();
        Sum {
            ty,
            terms,
            constant: wrapped(constant),
        }
    }

    pub fn zero(ty: Type) -> Sum {
        Sum {
            ty,
            terms: Terms::new(),
            constant: 0,
        }
    }

    /// Adds a multiple of another sum of i64.
    pub fn add(&mut self, other: &Sum, times: i64) {
        for &(value, factor) in &other.terms {
            let factor = factor.wrapping_mul(times);
            match self.terms.binary_search_by_key(&value, |term| term.0) {
                Ok(index) => self.terms[index].1 = self.terms[index].1.wrapping_add(factor),
                Err(index) => self.terms.insert(index, (value, factor)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self.constant = self
            .constant
            .wrapping_add(other.constant.wrapping_mul(times));
    }

    /// Moves out the terms that `takes` accepts.
    pub fn split_off(&mut self, takes: impl Fn(Value) -> bool) -> Sum {
        let terms = self
            .terms
            .iter()
            .copied()
            .filter(|term| takes(term.0))
            .collect();
        self.terms.retain(|term| !takes(term.0));
        Sum {
            ty: self.ty,
            terms,
            constant: 0,
        }
    }

    /// Computes `start` plus the sum. The constant comes last, where an address can take it.
    pub fn add_to(&self, composer: &mut Composer, start: Value) -> Value {
        let mut terms = self.terms.clone();
        terms.sort_by_key(|&(_, factor)| (factor < 0, factor != 1));
        let total = terms.into_iter().fold(start, |total, (value, factor)| {
            let multiple = composer.with(Op::Imul, value, factor.wrapping_abs());
            let op = if factor < 0 { Op::Isub } else { Op::Iadd };
            composer.binary(op, total, multiple)
        });
        composer.with(Op::Iadd, total, self.constant)
    }

    pub fn compute(&self, composer: &mut Composer) -> Value {
        let zero = composer.int(self.ty, 0);
        self.add_to(composer, zero)
    }
}
