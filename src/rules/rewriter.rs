//! Applies rules to one node.

use super::history::{History, Miss};
use super::{Firing, RULES, RuleId, matchers};
use crate::analysis::Facts;
use crate::dag::{Graph, NOTHING, Op, Place, Value};
use crate::job::Job;
use crate::options::Lever;
use crate::pipeline::{Observer, internal_error};
use crate::types::Type;
use cranelift_codegen::CodegenResult;
use std::cell::Cell;

/// Rules are written to terminate. As a backstop, optional ones stop after this many
/// rewrites for each node that a pass starts with.
const REWRITES_PER_NODE: usize = 32;
/// Lowering gives up after this many times as many.
const LOWERING_ALLOWANCE: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Combine,
    Lower,
    Choose,
}

/// What rules see as they run. Its methods are the terms that they call.
pub struct Rewriter<'a, 'o> {
    pub graph: &'a mut Graph,
    pub facts: &'a mut Facts,
    pub job: Job<'a>,
    pub(super) phase: Phase,
    asked_for_phase: Cell<bool>,
    pub history: History,
    /// The node being rewritten.
    pub root: Value,
    /// Where new nodes go: the root's place, or just after the last effect made for it.
    pub(super) place: Place,
    pub(super) new_effects: Vec<Value>,
    rules_fired: Vec<RuleId>,
    pub(super) rewrites: usize,
    budget: usize,
    observer: Option<&'a mut (dyn Observer + 'o)>,
}

impl<'a, 'o> Rewriter<'a, 'o> {
    pub fn new(
        graph: &'a mut Graph,
        facts: &'a mut Facts,
        job: Job<'a>,
        phase: Phase,
        observer: Option<&'a mut (dyn Observer + 'o)>,
    ) -> Self {
        Rewriter {
            budget: REWRITES_PER_NODE * (graph.len() + 32),
            graph,
            facts,
            job,
            phase,
            asked_for_phase: Cell::new(false),
            history: History::default(),
            root: NOTHING,
            place: Place::start(),
            new_effects: Vec::new(),
            rules_fired: Vec::new(),
            rewrites: 0,
            observer,
        }
    }

    /// Replaces the node if a rule of this phase matches, and otherwise returns the miss.
    /// Unless it `may_combine`, the combines are known not to match.
    #[inline]
    pub(super) fn visit(&mut self, value: Value, may_combine: bool) -> CodegenResult<Option<Miss>> {
        self.root = value;
        self.asked_for_phase.set(false);
        let mut found = None;
        if !matches!(
            self.graph.op(value),
            Op::Const | Op::Nop | Op::Jump | Op::Intrinsic
        ) {
            if may_combine && !self.job.hurries() && self.job.uses(Lever::Combines) {
                found = self.attempt(matchers::combine);
            }
            found = found.or_else(|| match self.phase {
                Phase::Combine => None,
                Phase::Lower => self.attempt(matchers::lower),
                Phase::Choose => self.attempt(matchers::choose),
            });
        }
        match found {
            Some(replacement) => self.commit(replacement).map(|()| None),
            None => Ok(Some(Miss {
                moment: self.graph.now(),
                phase: self.phase,
                asked: self.asked_for_phase.get(),
            })),
        }
    }

    pub fn phase(&self) -> Phase {
        self.asked_for_phase.set(true);
        self.phase
    }

    pub(super) fn merge_with_equal(&mut self, value: Value) -> bool {
        (self.graph.refresh(value)).is_some_and(|equal| self.graph.replace(value, equal))
    }

    #[inline]
    fn attempt(&mut self, rules: fn(&mut Self, Op, Type, Value) -> Option<Value>) -> Option<Value> {
        let root = self.root;
        self.place = self.graph.place(root);
        self.rules_fired.clear();
        self.new_effects.clear();
        let found = rules(self, self.graph.op(root), self.graph.ty(root), root);
        found.filter(|&replacement| replacement != root)
    }

    fn commit(&mut self, replacement: Value) -> CodegenResult<()> {
        let root = self.root;
        if let Some(observer) = &mut self.observer {
            let firing = Firing {
                rules: &self.rules_fired,
                root,
                replacement,
                effects: &self.new_effects,
                facts: self.facts,
            };
            observer.rewrite(self.graph, &firing);
        }
        let fault = |what: &str| {
            let rule = RULES[self.rules_fired[0]].name;
            Err(internal_error(format_args!("the rule {rule} {what}")))
        };
        let (old, new) = (self.graph.ty(root), self.graph.ty(replacement));
        if self.graph.uses(root) > 0 && old != new && !(old.is_vector() && new.is_vector()) {
            return fault("changes the type of a value");
        }
        self.rewrites += 1;
        if self.rewrites > self.budget * LOWERING_ALLOWANCE {
            return fault("is part of an endless cycle");
        }
        if self.rewrites == self.budget && self.job.options.verify {
            return fault("used up the budget of rewrites");
        }
        for &effect in &self.new_effects {
            self.graph.pin(effect);
        }
        match self.graph.replace(root, replacement) {
            true => Ok(()),
            false => fault("builds its result from the node that it replaces"),
        }
    }

    pub fn fired(&mut self, rule: u32) {
        self.rules_fired.push(rule as RuleId);
    }

    pub fn enabled(&self, rule: u32) -> bool {
        self.rewrites < self.budget
            && (self.observer.as_ref()).is_none_or(|observer| observer.allows(rule as RuleId))
    }
}
