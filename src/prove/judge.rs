//! Decides whether one rewrite is right.

use super::claim::Claim;
use super::formula::Formula;
use super::region::{Region, Scope, Shape};
use super::sample;
use super::solver::{Answer, Solver};
use crate::cli::panic::catch_panic;
use crate::dag::Graph;
use crate::pipeline::Observer;
use crate::rules::RULES;
use crate::watch::{Firing, Watcher};
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::hash::Hash;
use std::sync::{Mutex, MutexGuard};

/// Inputs tried before the solver is asked, or where there is none.
const QUICK_TRIES: usize = 48;
/// Inputs tried on what the solver could not decide.
const THOROUGH_TRIES: usize = 4096;

/// Bounds the memory of a long run.
const MOST_REMEMBERED: usize = 1 << 15;

/// How the names begin of the rules that change results, and fire only under an option.
const INEXACT: [&str; 2] = ["contract_", "reassociate_"];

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
    verdicts: Mutex<FxHashMap<Shape, Verdict>>,
    answers: Mutex<FxHashMap<Formula, Answer>>,
}

pub fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().expect("nothing panics under a lock")
}

pub fn remembered<K: Eq + Hash, V: Clone>(
    known: &Mutex<FxHashMap<K, V>>,
    key: K,
    find: impl FnOnce(&K) -> Result<V>,
) -> Result<V> {
    if let Some(value) = lock(known).get(&key) {
        return Ok(value.clone());
    }
    let value = find(&key)?;
    let mut known = lock(known);
    if known.len() == MOST_REMEMBERED {
        known.clear();
    }
    known.insert(key, value.clone());
    Ok(value)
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
        let (region, verdicts) = (
            Region::new(graph, firing, scope.depth),
            &self.memory.verdicts,
        );
        let mut decide = || {
            // A meaning panics on operands of the wrong width.
            let claim = catch_panic(|| Claim::new(graph, firing, &region, scope.trusts_facts));
            match claim.unwrap_or_else(|panic| Err(panic.to_string())) {
                Ok(claim) => self.decide(graph, &claim),
                Err(reason) => Ok(Verdict::Refuted(reason + "\n")),
            }
        };
        if scope.trusts_facts {
            return Ok(decide()?.max(Verdict::ProvedFromFacts));
        }
        match region.shape(graph, firing) {
            Some(shape) => remembered(verdicts, shape, |_| decide()),
            None => decide(),
        }
    }

    fn decide(&mut self, graph: &Graph, claim: &Claim) -> Result<Verdict> {
        let (whole, origins) = claim.whole();
        if whole.is_plainly_true() {
            return Ok(Verdict::Proved);
        }
        if let Some(inputs) = sample::refute(&whole, QUICK_TRIES) {
            return Ok(Verdict::Refuted(claim.explain(graph, &origins, &inputs)));
        }
        let Some(solver) = &mut self.solver else {
            return Ok(Verdict::Tested);
        };
        let mut verdict = Verdict::Proved;
        for (part, origins) in claim.parts().filter(|(part, _)| !part.is_plainly_true()) {
            let answer = remembered(&self.memory.answers, part, |part| {
                // One time-out settles the verdict, unless something is refuted.
                let answer = if verdict == Verdict::Proved {
                    solver.decide(part)?
                } else {
                    Answer::Undecided
                };
                Ok(match answer {
                    Answer::Undecided => {
                        sample::refute(part, THOROUGH_TRIES).map_or(answer, Answer::Fails)
                    }
                    decided => decided,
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

impl Observer for Evaluator {}

impl Watcher for Evaluator {
    fn rewrite(&mut self, graph: &Graph, firing: &Firing) {
        let is_inexact = |name: &str| INEXACT.iter().any(|prefix| name.starts_with(prefix));
        if firing
            .rules
            .iter()
            .any(|&rule| is_inexact(RULES[rule].name))
        {
            return;
        }
        let mut judge = Judge {
            memory: &self.memory,
            solver: None,
        };
        if let Ok(Verdict::Refuted(details)) = judge.rewrite(graph, firing) {
            self.refutations.push(details);
        }
    }
}
