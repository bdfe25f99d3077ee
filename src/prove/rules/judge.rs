//! Decides whether one rule is right, path by path.

use super::case::{Case, Failure, Goal, holds_either_way};
use super::path::Choices;
use super::state;
use super::syntax::{Book, Rule};
use super::terms::native::Native;
use crate::cli::panic::catch_panic;
use crate::dag::Op;
use crate::meaning::Primitive;
use crate::prove::formula::Formula;
use crate::prove::judge::remembered;
use crate::prove::sample;
use crate::prove::solver::{Answer, STEPS_PER_SECOND, Solver};
use crate::prove::term::Id;
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::sync::Mutex;

/// How many terms the cases of one rule may have, for each second of `--timeout`.
const TERMS_PER_SECOND: usize = 300_000;
/// A rule may take z3 as many steps as this many of the hardest questions.
const QUESTIONS_PER_RULE: u64 = 4;
/// How many terms a path counts as, even if it leads nowhere.
const TERMS_PER_PATH: usize = 40;
/// After a time-out, so many more cases are tried on inputs.
const CASES_AFTER_TIMEOUT: usize = 16;
/// Inputs tried on a formula that the solver is not asked, or cannot decide.
const TRIES: usize = 64;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Verdict {
    /// In so many cases.
    Proved(usize),
    /// Why the rule cannot be stated on its own.
    PerFiring(String),
    TimedOut,
    Refuted(String),
}

/// The solver's answers so far and the steps that each took, which threads share.
pub type Answers = Mutex<FxHashMap<Formula, (Answer, u64)>>;

pub struct Judge<'a> {
    pub book: &'a Book,
    pub answers: &'a Answers,
    pub solver: &'a mut Solver,
    /// The solver's limit, which also bounds how many cases a rule may have.
    pub seconds: u32,
}

/// How far the proof of a rule has come.
#[derive(Default)]
struct Progress {
    cases: usize,
    terms_left: usize,
    steps_left: u64,
    /// A rule pays once for each answer, whether or not another had asked first.
    answers: FxHashMap<Formula, Answer>,
    /// How many cases there were when one was not decided.
    timed_out_at: Option<usize>,
    /// Whether some case can arise. If none can, the proof says nothing.
    applies: bool,
}

impl Progress {
    fn is_spent(&self) -> bool {
        let has_tried_enough = |at| self.cases > at + CASES_AFTER_TIMEOUT;
        self.terms_left == 0
            || self.steps_left == 0
            || self.timed_out_at.is_some_and(has_tried_enough)
    }

    fn spend(&mut self, terms: usize) {
        self.terms_left = self.terms_left.saturating_sub(terms);
    }
}

impl Judge<'_> {
    /// Fails only if the solver does.
    pub fn rule(&mut self, rule: &Rule) -> Result<Verdict> {
        if !matches!(rule.term, "combine" | "lower" | "choose") {
            let reason = format!("it is part of `{}`", rule.term);
            return Ok(Verdict::PerFiring(reason));
        }
        let verdict = self.given(rule, None)?;
        if !matches!(verdict, Verdict::Refuted(_)) {
            return Ok(verdict);
        }
        // An optional rule may be switched off, so only lowerings can rely on those before them.
        let is_node = Op::ALL.iter().any(|op| Some(op.info().name) == rule.head);
        let comes_first =
            |other: &&Rule| rule.term == "lower" && is_node && other.head == rule.head;
        let rules = self.book.0[rule.term].rules.iter();
        let before = rules.take_while(|other| other.name != rule.name);
        let earlier: Vec<_> = before.filter(comes_first).collect();
        self.given(rule, Some(&earlier))
    }

    fn given(&mut self, rule: &Rule, earlier: Option<&[&Rule]>) -> Result<Verdict> {
        let (mut native, mut choices) = (Native::new()?, Choices::default());
        let mut progress = Progress {
            terms_left: self.seconds as usize * TERMS_PER_SECOND,
            steps_left: u64::from(self.seconds) * STEPS_PER_SECOND * QUESTIONS_PER_RULE,
            ..Progress::default()
        };
        let mut has_more = true;
        while has_more {
            progress.spend(TERMS_PER_PATH);
            if progress.is_spent() {
                return Ok(Verdict::TimedOut);
            }
            // A meaning panics on operands of the wrong width.
            let state = || state::case(self.book, &mut native, rule, earlier, &mut choices);
            let case = match catch_panic(state) {
                Ok(case) => case
                    .inspect(|case| progress.spend(case.terms.len()))
                    .and_then(Case::simplified),
                Err(panic) => return Ok(Verdict::Refuted(format!("{panic}\n"))),
            };
            if let Some(mut case) = case {
                if let Some(verdict) = self.case(&mut case, &mut progress)? {
                    return Ok(verdict);
                }
                if !progress.applies && progress.timed_out_at.is_none() {
                    progress.applies = self.can_arise(&mut case, &mut progress)?;
                }
            }
            has_more = choices.advance();
        }
        Ok(match progress {
            _ if progress.timed_out_at.is_some() => Verdict::TimedOut,
            Progress { applies: false, .. } => {
                Verdict::PerFiring("no node was found that it applies to".to_owned())
            }
            Progress { cases, .. } => Verdict::Proved(cases),
        })
    }

    fn can_arise(&mut self, case: &mut Case, progress: &mut Progress) -> Result<bool> {
        let (never, _) = case.formula(&case.assumed.clone(), None);
        Ok(sample::refute(&never, 16).is_some()
            || matches!(self.ask(never, progress)?, Answer::Fails(_)))
    }

    /// The verdict on the rule, if this case settles it.
    fn case(&mut self, case: &mut Case, progress: &mut Progress) -> Result<Option<Verdict>> {
        progress.cases += 1;
        progress.spend(case.terms.len());
        let goals = case.goals.iter().filter(|goal| !case.is_plainly_met(goal));
        let goals: Vec<Goal> = goals.cloned().collect();
        if goals.is_empty() {
            return Ok(None);
        }
        let read = case.bytes_read();
        for goal in goals {
            // Without the assumptions about other lanes, all lanes give the same formula.
            let is_near = |&id: &Id| read[id] == 0 || read[id] & read[goal.holds] != 0;
            let near: Vec<_> = case.assumed.iter().copied().filter(is_near).collect();
            let core = case.core(goal.holds);
            let (formula, mut origins) = case.formula(&near, Some(core));
            let may_split =
                progress.timed_out_at.is_none() && case.split(self.most_parts()).is_some();
            let multiplies = formula.uses(|op| matches!(op, Primitive::Mul | Primitive::Udiv));
            let mut answer = match may_split && multiplies {
                true => Answer::Undecided,
                false => self.ask(formula, progress)?,
            };
            if matches!(answer, Answer::Fails(_)) {
                let whole = case.formula(&case.assumed.clone(), Some(goal.holds));
                (answer, origins) = (self.ask(whole.0, progress)?, whole.1);
            }
            match (answer, &goal.failure) {
                (Answer::Holds, _) => {}
                (Answer::Fails(_), Failure::Unmodelled(why)) => {
                    return Ok(Some(Verdict::PerFiring(why.clone())));
                }
                (Answer::Fails(inputs), failure) => {
                    let details = case.explain(failure, &origins, &inputs);
                    return Ok(Some(Verdict::Refuted(details)));
                }
                (Answer::Undecided, _) if may_split => return self.in_parts(case, progress),
                (Answer::Undecided, _) => {
                    progress.timed_out_at.get_or_insert(progress.cases);
                }
            }
        }
        Ok(None)
    }

    /// One shift count of any width by default, and two from 8 seconds on.
    fn most_parts(&self) -> usize {
        (self.seconds as usize).pow(2).saturating_mul(256)
    }

    fn in_parts(&mut self, case: &Case, progress: &mut Progress) -> Result<Option<Verdict>> {
        for mut part in case.split(self.most_parts()).into_iter().flatten() {
            if progress.is_spent() {
                return Ok(Some(Verdict::TimedOut));
            }
            if let settled @ Some(_) = self.case(&mut part, progress)? {
                return Ok(settled);
            }
        }
        Ok(None)
    }

    fn ask(&mut self, formula: Formula, progress: &mut Progress) -> Result<Answer> {
        let tried = |formula: &_| sample::refute(formula, TRIES).map(Answer::Fails);
        if let Some(answer) = progress.answers.get(&formula) {
            return Ok(answer.clone());
        } else if progress.timed_out_at.is_some() || progress.steps_left == 0 {
            return Ok(tried(&formula).unwrap_or(Answer::Undecided));
        }
        let (answer, steps) = remembered(self.answers, formula.clone(), |formula| {
            if holds_either_way(formula, 3) {
                return Ok((Answer::Holds, 0));
            }
            let start = self.solver.steps()?;
            let answer = match self.solver.decide(formula)? {
                Answer::Undecided => tried(formula).unwrap_or(Answer::Undecided),
                decided => decided,
            };
            Ok((answer, self.solver.steps()?.saturating_sub(start)))
        })?;
        progress.steps_left = progress.steps_left.saturating_sub(steps);
        progress.answers.insert(formula, answer.clone());
        Ok(answer)
    }
}
