//! One way through a rule: the choices that it makes, and what holds along it.
//!
//! A rule is run once for each sequence of choices, from the start, so nothing is ever undone.

use crate::meaning::Bits;
use crate::prove::term::Terms;
use crate::types::Type;

/// The greatest number that is taken value by value, where a term needs to know it.
const GREATEST_LISTED: u128 = 64;

/// Why a path ends early.
pub enum Stop {
    /// No graph leads here, or the rule does not apply.
    Impossible,
    /// The rule is wrong if any graph leads here.
    Fault(String),
    /// Nothing can be said if any graph leads here.
    Unmodelled(String),
}

pub type Step<T> = Result<T, Stop>;

/// What becomes of a pattern that does not match.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// The path is of no interest.
    Require,
    /// The next rule is tried.
    Try,
}

/// Each choice so far, and how many options it had.
#[derive(Default)]
pub struct Choices(Vec<(usize, usize)>);

impl Choices {
    /// Turns to the next path, if there is one.
    pub fn advance(&mut self) -> bool {
        while let Some((taken, options)) = self.0.pop() {
            if taken + 1 < options {
                self.0.push((taken + 1, options));
                return true;
            }
        }
        false
    }
}

pub struct Path<'a> {
    pub terms: &'a Terms,
    choices: &'a mut Choices,
    choices_made: usize,
    pub assumed: Vec<Bits<'a>>,
    /// What the rule must make true, besides its result, and what it means if it does not.
    pub owed: Vec<(&'static str, Bits<'a>)>,
    /// Numbers that the assumptions leave only these few values.
    pub few_valued: Vec<(Bits<'a>, Vec<u128>)>,
}

impl<'a> Path<'a> {
    pub fn new(terms: &'a Terms, choices: &'a mut Choices) -> Self {
        Path {
            terms,
            choices,
            choices_made: 0,
            assumed: Vec::new(),
            owed: Vec::new(),
            few_valued: Vec::new(),
        }
    }

    /// Each of the options, on one path or another.
    pub fn choose<T: Clone>(&mut self, options: &[T]) -> Step<T> {
        if options.len() < 2 {
            return options.first().cloned().ok_or(Stop::Impossible);
        }
        if self.choices_made == self.choices.0.len() {
            self.choices.0.push((0, options.len()));
        }
        self.choices_made += 1;
        Ok(options[self.choices.0[self.choices_made - 1].0].clone())
    }

    /// Whether something matches that may or may not.
    pub fn matches(&mut self, mode: Mode) -> Step<bool> {
        Ok(mode == Mode::Require || self.choose(&[true, false])?)
    }

    /// Whether the condition holds, which is then assumed.
    pub fn branch(&mut self, condition: Bits<'a>, mode: Mode) -> Step<bool> {
        if let Some(known) = self.terms.known(condition) {
            return Ok(known == 1);
        }
        let is_assumed = |bits: Bits| self.assumed.iter().any(|a| a.handle() == bits.handle());
        let (holds, fails) = (is_assumed(condition), is_assumed(!condition));
        if holds || fails {
            return Ok(holds);
        }
        let holds = self.matches(mode)?;
        self.assumed
            .push(if holds { condition } else { !condition });
        Ok(holds)
    }

    pub fn assume(&mut self, condition: Bits<'a>) -> Step<()> {
        match self.branch(condition, Mode::Require)? {
            true => Ok(()),
            false => Err(Stop::Impossible),
        }
    }

    /// Each value of a small number in turn. `user` is what needs it.
    pub fn listed(&mut self, number: Bits<'a>, user: &str) -> Step<u128> {
        if let Some(known) = self.terms.known(number) {
            return Ok(known);
        }
        if number.width() > 1 && self.branch(number.like(GREATEST_LISTED).ult(number), Mode::Try)? {
            let reason = format!("`{user}` takes a constant with too many values");
            return Err(Stop::Unmodelled(reason));
        }
        let most = GREATEST_LISTED.min(crate::types::low_bits(number.width()));
        let value = self.choose(&Vec::from_iter(0..=most))?;
        self.assume(number.equals(number.like(value)))?;
        Ok(value)
    }

    pub fn truth(&self, holds: bool) -> Bits<'a> {
        self.terms.number(1, holds.into())
    }

    /// A number of which nothing is known yet.
    pub fn any(&self, width: u32) -> Bits<'a> {
        self.terms.variable(width, Type::Void)
    }
}
