//! Decides whether one rewrite is right.

use super::claim::Claim;
use super::formula::Formula;
use super::region::Scope;
use super::sample;
use super::solver::{Answer, Solver};
use crate::cli::compiler::catch_panic;
use crate::dag::Graph;
use crate::pipeline::Observer;
use crate::rules::{Firing, RULES};
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::sync::{Mutex, MutexGuard};

/// Inputs tried before the solver is asked, or where there is none.
const QUICK_TRIES: usize = 48;
/// Inputs tried on what the solver could not decide.
const THOROUGH_TRIES: usize = 4096;

/// Bounds the memory of a long run.
const MOST_REMEMBERED: usize = 1 << 15;

const fn scope(depth: u32, trusts_facts: bool) -> Scope {
    Scope {
        depth,
        trusts_facts,
    }
}

/// A claim may fail only because it ignores how its inputs were computed, so each failure
/// leads to a wider one. Only a failure of the last refutes a rewrite.
const SCOPES: [Scope; 4] = [
    scope(0, false),
    scope(1, false),
    scope(3, false),
    scope(24, true),
];

/// Tried when a claim is too hard: the smallest that knows anything of its inputs.
const LAST_RESORT: Scope = scope(0, true);

/// From best to worst.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Proved,
    /// Proved for inputs that are as the analyses say.
    ProvedFromFacts,
    /// No input that was tried refutes it.
    Tested,
    Refuted(String),
}

/// The answers so far, which threads share.
#[derive(Default)]
pub struct Memory {
    /// For whole claims.
    sampled: Mutex<FxHashMap<Formula, Answer>>,
    /// For their parts.
    solved: Mutex<FxHashMap<Formula, Answer>>,
}

pub fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().expect("nothing panics under a lock")
}

fn remembered(
    answers: &Mutex<FxHashMap<Formula, Answer>>,
    formula: Formula,
    find: impl FnOnce(&Formula) -> Result<Answer>,
) -> Result<Answer> {
    if formula.is_plainly_true() {
        return Ok(Answer::Holds);
    }
    if let Some(answer) = lock(answers).get(&formula) {
        return Ok(answer.clone());
    }
    let answer = find(&formula)?;
    let mut answers = lock(answers);
    if answers.len() == MOST_REMEMBERED {
        answers.clear();
    }
    answers.insert(formula, answer.clone());
    Ok(answer)
}

fn sample(formula: &Formula, tries: usize) -> Answer {
    sample::refute(formula, tries).map_or(Answer::Undecided, Answer::Fails)
}

pub struct Judge<'a> {
    pub memory: &'a Memory,
    /// Without one, claims are only simplified and tried on inputs.
    pub solver: Option<&'a mut Solver>,
}

impl Judge<'_> {
    /// Fails only if the solver does.
    pub fn rewrite(&mut self, graph: &Graph, firing: &Firing) -> Result<Verdict> {
        let mut verdict = Verdict::Tested;
        for scope in SCOPES {
            verdict = self.within(graph, firing, scope)?;
            if !matches!(verdict, Verdict::Refuted(_)) {
                break;
            }
        }
        Ok(match verdict {
            Verdict::Tested if self.solver.is_some() => {
                verdict.min(self.within(graph, firing, LAST_RESORT)?)
            }
            Verdict::Refuted(details) => {
                let rules: Vec<_> = firing.rules.iter().map(|&rule| RULES[rule].name).collect();
                let (root, replacement) = (firing.root, firing.replacement);
                Verdict::Refuted(format!(
                    "{} replaces {root} by {replacement}\n{details}",
                    rules.join(", ")
                ))
            }
            _ => verdict,
        })
    }

    fn within(&mut self, graph: &Graph, firing: &Firing, scope: Scope) -> Result<Verdict> {
        // A meaning panics on operands of the wrong width.
        let claim = catch_panic(|| Claim::new(graph, firing, scope));
        let claim = match claim.unwrap_or_else(|panic| Err(panic.to_string())) {
            Ok(claim) => claim,
            Err(reason) => return Ok(Verdict::Refuted(reason + "\n")),
        };
        let proved = if scope.trusts_facts {
            Verdict::ProvedFromFacts
        } else {
            Verdict::Proved
        };
        let (whole, origins) = claim.whole();
        let quick = remembered(&self.memory.sampled, whole, |whole| {
            Ok(sample(whole, QUICK_TRIES))
        })?;
        let solver = match (quick, &mut self.solver) {
            (Answer::Holds, _) => return Ok(proved),
            (Answer::Fails(inputs), _) => {
                return Ok(Verdict::Refuted(claim.explain(graph, &origins, &inputs)));
            }
            (Answer::Undecided, None) => return Ok(Verdict::Tested),
            (Answer::Undecided, Some(solver)) => solver,
        };
        let mut verdict = proved;
        for (part, origins) in claim.parts() {
            let answer = remembered(&self.memory.solved, part, |part| {
                Ok(match solver.decide(part)? {
                    Answer::Undecided => sample(part, THOROUGH_TRIES),
                    answer => answer,
                })
            });
            match answer? {
                Answer::Holds => {}
                Answer::Fails(inputs) => {
                    return Ok(Verdict::Refuted(claim.explain(graph, &origins, &inputs)));
                }
                Answer::Undecided => verdict = Verdict::Tested,
            }
        }
        Ok(verdict)
    }
}

/// Tries each rewrite of a compilation on edge and random inputs. It needs no solver, and
/// gets faster when it is kept from one function to the next.
#[derive(Default)]
pub struct Evaluator {
    memory: Memory,
    /// A description of each rewrite that was found wrong.
    pub refutations: Vec<String>,
}

impl Observer for Evaluator {
    fn rewrite(&mut self, graph: &Graph, firing: &Firing) {
        let mut judge = Judge {
            memory: &self.memory,
            solver: None,
        };
        if let Ok(Verdict::Refuted(details)) = judge.rewrite(graph, firing) {
            self.refutations.push(details);
        }
    }
}
