//! What a proof knows of the terms that are written in Rust.
//!
//! A term on types, operations and conditions is simply called. The others have a model here,
//! which `tests/models.rs` holds against the term.

pub mod facts;
pub mod native;
pub mod nodes;
pub mod numbers;

use super::datum::{Atom, Datum};
use super::path::{Mode, Step, Stop};
use super::sketch::Sketch;
use super::syntax::Name;
use crate::dag::{Op, Value};
use crate::meaning::Bits;
use native::Native;

/// What a term gives, or `None` if it does not match.
pub type Results<'a> = Option<Vec<Datum<'a>>>;

/// Tests that only say whether a rewrite pays. A rule must be right whatever they answer.
const ADVICE: &[Name] = &[
    "before_lowering",
    "better_swapped",
    "flags_at_hand",
    "has",
    "has_borrowing_partner",
    "has_partner",
    "is_cheaper_mask",
    "is_float_logic",
    "is_local",
    "is_wide_product",
    "keeps_form",
    "lowering",
    "one_use",
    "shares_instruction",
];

#[derive(PartialEq)]
enum Key {
    Atom(Atom),
    Number(u128),
    Value(Value),
}

pub struct RustTerms<'a, 'r> {
    native: &'r mut Native,
    /// A term that is asked the same again answers the same.
    answers: Vec<(Name, Vec<Key>, Bits<'a>)>,
    /// A test without a model. It was taken to answer anything, so a refutation may be false.
    pub guessed: Option<Name>,
}

impl<'a, 'r> RustTerms<'a, 'r> {
    pub fn new(native: &'r mut Native) -> Self {
        RustTerms {
            native,
            answers: Vec::new(),
            guessed: None,
        }
    }

    pub fn class(&mut self, extractor: Name) -> Option<Vec<Op>> {
        self.native.class(extractor)
    }

    pub fn call(
        &mut self,
        sketch: &mut Sketch<'a>,
        method: Name,
        arguments: &[Datum<'a>],
        is_test: bool,
        mode: Mode,
    ) -> Step<Results<'a>> {
        let just = |bits: Bits<'a>| Ok(Some(vec![bits.into()]));
        if let Some(results) = nodes::call(sketch, method, arguments, mode)? {
            return Ok(results);
        }
        if let Some((is_defined, results)) = numbers::call(sketch.path.terms, method, arguments) {
            if !sketch.path.branch(is_defined, mode)? {
                return Ok(None);
            }
            let values = numbers::accepted_by(method);
            (sketch.path.few_valued).extend(values.map(|all| (arguments[0].number(), all)));
            return Ok(Some(results));
        }
        if let Some(answer) = facts::answer(method) {
            return facts::call(sketch, method, answer, arguments, mode);
        }
        match method {
            _ if ADVICE.contains(&method) => just(self.advice(sketch, method, arguments)),
            "single" | "local" => {
                let passes = self.advice(sketch, method, arguments);
                Ok((sketch.path.branch(passes, mode)?).then(|| arguments.to_vec()))
            }
            "use_count" => just(sketch.path.any(64)),
            "native" | "lacks" => {
                let at_best = self.native.call(sketch.path.terms, "native", arguments);
                let at_best = at_best.map_or(sketch.path.truth(true), |all| all[0].number());
                let is_native = at_best & self.advice(sketch, "native", arguments);
                just(is_native ^ sketch.path.truth(method == "lacks"))
            }
            "packed_predicate" if !sketch.path.matches(mode)? => Ok(None),
            _ if native::is_callable(method) => {
                let mut known = arguments.to_vec();
                for datum in &mut known {
                    if let Datum::Number(bits) = datum {
                        *bits = bits.like(sketch.path.listed(*bits, method)?);
                    }
                }
                Ok(self.native.call(sketch.path.terms, method, &known))
            }
            _ if is_test => {
                self.guessed = Some(method);
                just(sketch.path.any(1))
            }
            _ => Err(Stop::Unmodelled(format!("it calls `{method}`"))),
        }
    }

    fn advice(&mut self, sketch: &Sketch<'a>, method: Name, arguments: &[Datum<'a>]) -> Bits<'a> {
        let key = |datum: &Datum| match *datum {
            Datum::Atom(atom) => Key::Atom(atom),
            Datum::Number(bits) => Key::Number(bits.handle()),
            Datum::Value(value) => Key::Value(sketch.find(value)),
        };
        let keys: Vec<_> = arguments.iter().map(key).collect();
        let mut earlier = self.answers.iter();
        if let Some(answer) = earlier.find(|answer| answer.0 == method && answer.1 == keys) {
            return answer.2;
        }
        let answer = sketch.path.any(1);
        self.answers.push((method, keys, answer));
        answer
    }
}
