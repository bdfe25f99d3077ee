//! Sums and products in a normal form.
//!
//! A solver that works bit by bit cannot regroup a product in any useful time. Here a term
//! is a polynomial in the bytes of other terms, modulo two to the power of its width.

use super::{Arena, Id};
use crate::meaning::Primitive::*;
use crate::types::low_bits;
use smallvec::{SmallVec, smallvec};
use std::collections::BTreeMap;
use std::rc::Rc;

/// A product with more terms than this is not multiplied out.
const LARGEST_PRODUCT: usize = 512;

/// A term, and the index of one of its bytes.
type Byte = (Id, u32);

/// The coefficient of each product of bytes.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Polynomial(BTreeMap<SmallVec<[Byte; 2]>, u128>);

impl Polynomial {
    fn constant(bits: u128) -> Self {
        Polynomial(BTreeMap::from([(smallvec![], bits)]))
    }

    /// The bytes of a term from `first` on that cover `width` bits.
    fn bytes(id: Id, first: u32, width: u32) -> Self {
        let byte = |index| (smallvec![(id, first + index)], 1u128 << (8 * index));
        Polynomial((0..width.div_ceil(8)).map(byte).collect())
    }

    fn plus(mut self, factor: u128, other: &Self) -> Self {
        for (bytes, coefficient) in &other.0 {
            let sum = self.0.entry(bytes.clone()).or_default();
            *sum = sum.wrapping_add(coefficient.wrapping_mul(factor));
        }
        self
    }

    fn times(&self, other: &Self) -> Option<Self> {
        if self.0.len() * other.0.len() > LARGEST_PRODUCT {
            return None;
        }
        let mut product = Polynomial::default();
        for (left, &x) in &self.0 {
            for (right, &y) in &other.0 {
                let mut bytes: SmallVec<_> = left.iter().chain(right).copied().collect();
                bytes.sort();
                let sum = product.0.entry(bytes).or_default();
                *sum = sum.wrapping_add(x.wrapping_mul(y));
            }
        }
        Some(product)
    }

    fn reduced(mut self, width: u32) -> Self {
        self.0.retain(|_, coefficient| {
            *coefficient &= low_bits(width);
            *coefficient != 0
        });
        self
    }

    fn as_constant(&self) -> Option<u128> {
        (self.0.keys().all(|bytes| bytes.is_empty())).then(|| self.0.values().sum())
    }
}

impl Arena {
    /// The earliest term that is the same polynomial as this new one.
    pub(super) fn first_of_equal_sums(&mut self, id: Id) -> Id {
        let is_sum = |id| matches!(self.parts(id), Some((Add | Sub | Mul, _)));
        let is_low_part = matches!(self.parts(id), Some((Extract(0), [a, ..])) if is_sum(a));
        if !is_sum(id) && !is_low_part {
            return id;
        }
        let (width, polynomial) = (self.width(id), self.polynomial(id));
        match polynomial.as_constant() {
            Some(bits) => self.constant(width, bits),
            None => *self.by_polynomial.entry((width, polynomial)).or_insert(id),
        }
    }

    /// `a - b`, if that is the same for all inputs.
    pub(super) fn constant_difference(&mut self, a: Id, b: Id) -> Option<u128> {
        let difference =
            Polynomial::clone(&self.polynomial(a)).plus(u128::MAX, &self.polynomial(b));
        difference.reduced(self.width(a)).as_constant()
    }

    /// A polynomial whose low bits are the term.
    fn polynomial(&mut self, id: Id) -> Rc<Polynomial> {
        if let Some(known) = self.polynomials.get(&id) {
            return known.clone();
        }
        let polynomial = self.expand(id).unwrap_or_else(|| self.exactly(id));
        let polynomial = Rc::new(polynomial.reduced(self.width(id)));
        self.polynomials.insert(id, polynomial.clone());
        polynomial
    }

    fn expand(&mut self, id: Id) -> Option<Polynomial> {
        let (primitive, [a, b, _]) = self.parts(id)?;
        let minus_one = u128::MAX;
        Some(match primitive {
            Add => Polynomial::clone(&self.polynomial(a)).plus(1, &self.polynomial(b)),
            Sub => Polynomial::clone(&self.polynomial(a)).plus(minus_one, &self.polynomial(b)),
            Mul => self.polynomial(a).times(&self.polynomial(b))?,
            Xor if self.number(b) == Some(low_bits(self.width(b))) => {
                Polynomial::constant(minus_one).plus(minus_one, &self.polynomial(a))
            }
            Concat => (self.exactly(a)).plus(1 << self.width(a), &self.polynomial(b)),
            SignExtend => {
                let sign = self.sign(a);
                (self.exactly(a)).plus(minus_one << self.width(a), &self.exactly(sign))
            }
            Extract(0) => Polynomial::clone(&self.polynomial(a)),
            Extract(start) if start % 8 == 0 => Polynomial::bytes(a, start / 8, self.width(id)),
            _ => return None,
        })
    }

    /// A polynomial that is the term read as an unsigned number, without wrapping.
    fn exactly(&self, id: Id) -> Polynomial {
        let width = self.width(id);
        match (self.number(id), self.parts(id)) {
            (Some(bits), _) => Polynomial::constant(bits),
            (_, Some((Concat, [a, b, _]))) => {
                self.exactly(a).plus(1 << self.width(a), &self.exactly(b))
            }
            (_, Some((Extract(start), [a, ..]))) if (start | width).is_multiple_of(8) => {
                Polynomial::bytes(a, start / 8, width)
            }
            _ => Polynomial::bytes(id, 0, width),
        }
    }
}
