//! The domain in which a meaning builds a formula.

mod polynomial;
mod simplify;

use crate::meaning::{Bits, Domain, Primitive, Unknown};
use crate::types::{Type, low_bits};
use polynomial::Polynomial;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

/// The index of a term. Its operands have lower ones.
pub type Id = usize;

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum Kind {
    Constant(u128),
    /// Any value. The type only guides the choice of inputs to try.
    Variable(Type),
    Apply(Primitive, SmallVec<[Id; 3]>),
}

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Term {
    pub width: u32,
    pub kind: Kind,
}

/// The value of every term, given those of the variables.
pub fn evaluate(terms: &[Term], mut variable: impl FnMut(Id) -> u128) -> Vec<u128> {
    let mut values: Vec<u128> = Vec::with_capacity(terms.len());
    for (id, term) in terms.iter().enumerate() {
        values.push(match &term.kind {
            Kind::Constant(bits) => *bits,
            Kind::Variable(_) => variable(id) & low_bits(term.width),
            Kind::Apply(primitive, args) => {
                let mut operands = [0; 3];
                for (operand, &arg) in operands.iter_mut().zip(args) {
                    *operand = values[arg];
                }
                primitive.evaluate(term.width, terms[args[0]].width, operands)
            }
        });
    }
    values
}

/// The same, given those of a formula's variables, and the runs of bits that they stand for.
pub fn evaluate_at(terms: &[Term], origins: &[(Id, u32)], assignment: &[u128]) -> Vec<u128> {
    evaluate(terms, |variable| {
        let runs = origins.iter().zip(assignment);
        let runs = runs.filter(|(origin, _)| origin.0 == variable);
        runs.fold(0, |bits, (origin, run)| bits | run << origin.1)
    })
}

/// Terms, simplified as they are made, so that equal values are often the same term.
#[derive(Default)]
struct Arena {
    terms: Vec<Term>,
    /// What each request gave.
    made: FxHashMap<Term, Id>,
    polynomials: FxHashMap<Id, Rc<Polynomial>>,
    by_polynomial: FxHashMap<(u32, Rc<Polynomial>), Id>,
}

impl Arena {
    fn push(&mut self, term: Term) -> Id {
        self.terms.push(term);
        self.terms.len() - 1
    }

    fn constant(&mut self, width: u32, bits: u128) -> Id {
        let kind = Kind::Constant(bits & low_bits(width));
        self.make(Term { width, kind })
    }

    fn apply(&mut self, primitive: Primitive, width: u32, args: &[Id]) -> Id {
        use Primitive::*;
        let mut args = SmallVec::from_slice(args);
        if matches!(primitive, Add | Mul | And | Or | Xor | Eq | Fadd) {
            args[..2].sort_by_key(|&arg| (self.number(arg).is_some(), arg));
        }
        let kind = Kind::Apply(primitive, args);
        self.make(Term { width, kind })
    }

    fn make(&mut self, term: Term) -> Id {
        if let Some(&id) = self.made.get(&term) {
            return id;
        }
        let simpler = match &term.kind {
            Kind::Apply(primitive, args) => self.simplify(*primitive, term.width, args),
            _ => None,
        };
        let id = simpler.unwrap_or_else(|| {
            let id = self.push(term.clone());
            self.first_of_equal_sums(id)
        });
        self.made.insert(term, id);
        id
    }

    fn width(&self, id: Id) -> u32 {
        self.terms[id].width
    }

    fn number(&self, id: Id) -> Option<u128> {
        match self.terms[id].kind {
            Kind::Constant(bits) => Some(bits),
            _ => None,
        }
    }

    /// A term's operation and operands, the last of them repeated to make three.
    fn parts(&self, id: Id) -> Option<(Primitive, [Id; 3])> {
        match &self.terms[id].kind {
            Kind::Apply(primitive, args) => Some((*primitive, padded(args))),
            _ => None,
        }
    }
}

fn padded(args: &[Id]) -> [Id; 3] {
    std::array::from_fn(|index| args[index.min(args.len() - 1)])
}

/// Constants that stand in for what is unknown.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Filler {
    pub undefined: u128,
    pub nan: u128,
}

#[derive(Default)]
pub struct Terms {
    arena: RefCell<Arena>,
    /// Without one, each unknown value is a new variable.
    pub filler: Cell<Option<Filler>>,
    /// Whether the filler has stood in for an undefined value.
    pub filled_undefined: Cell<bool>,
    pub filled_nan: Cell<bool>,
}

impl Terms {
    pub fn variable(&self, width: u32, ty: Type) -> Bits<'_> {
        let kind = Kind::Variable(ty);
        let id = self.arena.borrow_mut().push(Term { width, kind });
        Bits::from_handle(self, width, id as u128)
    }

    pub fn number(&self, width: u32, bits: u128) -> Bits<'_> {
        Bits::constant(self, width, bits)
    }

    /// The value, if it is the same for all inputs and the simplifier has seen that.
    pub fn known(&self, bits: Bits) -> Option<u128> {
        self.arena.borrow().number(id(bits))
    }

    pub fn take(&self) -> Vec<Term> {
        self.arena.take().terms
    }
}

pub fn id(bits: Bits) -> Id {
    bits.handle() as Id
}

impl Domain for Terms {
    fn constant(&self, width: u32, bits: u128) -> u128 {
        self.arena.borrow_mut().constant(width, bits) as u128
    }

    fn unknown(&self, kind: Unknown, width: u32) -> u128 {
        let (bits, filled) = match (self.filler.get(), kind) {
            (None, _) => return self.variable(width, Type::Void).handle(),
            (Some(filler), Unknown::Undefined) => (filler.undefined, &self.filled_undefined),
            (Some(filler), Unknown::Nan) => (filler.nan, &self.filled_nan),
        };
        filled.set(true);
        self.constant(width, bits)
    }

    fn apply(&self, primitive: Primitive, width: u32, _from: u32, args: &[u128]) -> u128 {
        let args: SmallVec<[Id; 3]> = args.iter().map(|&handle| handle as Id).collect();
        self.arena.borrow_mut().apply(primitive, width, &args) as u128
    }
}
