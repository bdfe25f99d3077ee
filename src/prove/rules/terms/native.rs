//! Calls the Rust terms themselves, on arguments that are known.

use super::Results;
use crate::Options;
use crate::analysis::Facts;
use crate::cfg::Cfg;
use crate::cli::setup::Setup;
use crate::cond::Cond;
use crate::dag::{Graph, Op, Trap, Value};
use crate::job::Job;
use crate::prove::rules::datum::Datum;
use crate::prove::rules::syntax::Name;
use crate::prove::term::Terms;
use crate::rules::Rewriter;
use crate::target::Target;
use crate::types::Type;
use cranelift_codegen::ir::Function;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use iced_x86::CpuidFeature;
use std::collections::HashMap;

/// A Rust type that a term takes.
pub trait Argument {
    fn read(terms: &Terms, datum: Datum) -> Self;
}

/// A Rust type that a term gives.
pub trait Outcome {
    fn results(self, terms: &Terms) -> Results<'_>;
}

macro_rules! conversions {
    (atoms: $($atom:ty),*; numbers: $($number:ty: $width:literal),*) => {
        $(impl Argument for $atom {
            fn read(_: &Terms, datum: Datum) -> Self {
                datum.atom()
            }
        })*
        $(impl Argument for $number {
            fn read(terms: &Terms, datum: Datum) -> Self {
                let known = terms.known(datum.number()).and_then(|bits| bits.try_into().ok());
                known.expect("the number is known, and fits")
            }
        }

        impl Outcome for $number {
            fn results(self, terms: &Terms) -> Results<'_> {
                Some(vec![terms.number($width, self.into()).into()])
            }
        })*
    };
}

conversions!(atoms: Type, Op, IntCC, FloatCC, Cond; numbers: u64: 64, u128: 128);

macro_rules! plain_outcomes {
    ($($ty:ty),*) => {$(
        impl Outcome for $ty {
            fn results(self, _: &Terms) -> Results<'_> {
                Some(vec![self.into()])
            }
        }
    )*};
}

plain_outcomes!(Type, Op, IntCC, FloatCC, Cond, Trap, Value);

impl Outcome for bool {
    fn results(self, terms: &Terms) -> Results<'_> {
        Some(vec![terms.number(1, self.into()).into()])
    }
}

impl Outcome for () {
    fn results(self, _: &Terms) -> Results<'_> {
        Some(Vec::new())
    }
}

/// A trap code is an option too, but always a result.
pub trait Partial: Outcome {}
impl Partial for Type {}
impl Partial for Op {}
impl Partial for IntCC {}
impl Partial for FloatCC {}
impl Partial for Cond {}
impl Partial for Value {}
impl Partial for u64 {}
impl Partial for () {}

impl<T: Partial> Outcome for Option<T> {
    fn results(self, terms: &Terms) -> Results<'_> {
        self?.results(terms)
    }
}

pub type Method = for<'a> fn(&mut Rewriter, &'a Terms, &[Datum<'a>]) -> Results<'a>;

/// A function that finds each of these methods by name. They are listed by their parameters.
macro_rules! methods {
    ($finder:ident: $($indices:tt $($name:ident)*;)*) => {
        pub fn $finder(name: &str) -> Option<Method> {
            match name {
                $($(stringify!($name) => Some(methods!(@call $name $indices)),)*)*
                _ => None,
            }
        }
    };
    (@call $name:ident ($($index:literal)*)) => {
        |rewriter, terms, data| {
            rewriter.$name($(Argument::read(terms, data[$index])),*).results(terms)
        }
    };
}
#[cfg(test)]
pub(crate) use methods;

// None of these reads the graph. Two read the target, and give the most on the best CPU.
methods! { method:
    (0) gpr narrow word scalar_int integer scalar_float any_scalar_float float vector int_vector
        float_vector is_vector fraction_bits bits top_bit lane_mask sign_bit lanes lane_type as_int
        as_float vector_of int_of_width widened narrowed magnitude_bits
        swap_int invert_int equality swap_float invert_float opposite swap_cond cond_of sign_test
        signed_order carry_order joins_equalities sign_cond above_cond keeps_first extreme_for
        as_unsigned toggle_equal two_flag_cond packed_predicate
        logic_op merging_op wrapping_op additive_op shift_op right_shift_op extension_op cast_op
        signed_cast_op involution_op zero_count_op scan_op trimming_op overflow_op condition_op
        signed_check widening narrowing horizontal
        unpack_type unpack_int_cc unpack_float_cc unpack_cond unpack_trap;
    (0 1) native float_power_of_two float_of_int rotated_bytes top_bytes_reversed;
    (0 1 2) joint_condition;
}

pub fn is_callable(name: &str) -> bool {
    method(name).is_some()
}

/// What a rewriter needs: an empty graph, for a CPU that has everything.
pub struct Native {
    graph: Graph,
    facts: Facts,
    func: Function,
    target: Target,
    options: Options,
    classes: HashMap<Name, Vec<Op>>,
}

impl Native {
    pub fn new() -> anyhow::Result<Native> {
        let base = Target::new(&*Setup::default().isa()?);
        let features = CpuidFeature::values();
        Ok(Native {
            graph: Graph::new(Cfg::default(), 0),
            facts: Facts::default(),
            func: Function::new(),
            target: Target::with_features(base.triple, base.flags, base.release, features),
            options: Options::default(),
            classes: HashMap::new(),
        })
    }

    /// The term must be [callable](is_callable), and its numbers known.
    pub fn call<'a>(&mut self, terms: &'a Terms, name: &str, data: &[Datum<'a>]) -> Results<'a> {
        let job = Job {
            func: &self.func,
            target: &self.target,
            options: &self.options,
            callees: None,
        };
        let mut rewriter = Rewriter::new(&mut self.graph, &mut self.facts, job, None);
        method(name).expect("the term is callable")(&mut rewriter, terms, data)
    }

    /// The operations that an extractor accepts.
    pub fn class(&mut self, extractor: Name) -> Option<Vec<Op>> {
        if !self.classes.contains_key(extractor) && is_callable(extractor) {
            let terms = Terms::default();
            let accepts = |&op: &Op| self.call(&terms, extractor, &[op.into()]).is_some();
            let class = Op::ALL.iter().copied().filter(accepts).collect();
            self.classes.insert(extractor, class);
        }
        self.classes.get(extractor).cloned()
    }
}
