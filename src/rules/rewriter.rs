//! Applies rules to one node.

use super::{RULES, matchers};
use crate::analysis::Facts;
use crate::dag::{Graph, NOTHING, Op, Place, Value};
use crate::fault::internal_error;
use crate::job::Job;
use crate::options::Lever;
use crate::table::Table;
use crate::watch::{Firing, RuleId, Step, Watcher};
use cranelift_codegen::CodegenResult;
use cranelift_codegen::ir::condcodes::IntCC;
use std::cell::Cell;

/// Rules are written to terminate. As a backstop, optional ones stop after this many
/// rewrites for each node that a walk starts with.
const REWRITES_PER_NODE: usize = 32;
/// Lowering gives up after this many times as many.
const LOWERING_ALLOWANCE: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Combine,
    Lower,
    Choose,
}

/// What the passes over the graph work on. Its methods are the terms that rules call.
pub struct Rewriter<'a, 'o> {
    pub graph: &'a mut Graph,
    pub facts: &'a mut Facts,
    pub job: Job<'a>,
    pub watcher: Option<&'a mut (dyn Watcher + 'o)>,
    pub(super) phase: Phase,
    asked_for_phase: Cell<bool>,
    /// The node being rewritten.
    pub root: Value,
    /// Where new nodes go: just before the root.
    pub(super) place: Place,
    pub(super) new_effects: Table<Value>,
    pub(super) comparisons: Vec<(IntCC, Value, Value)>,
    /// The stack of the worklist.
    pub(super) waiting: Table<Value>,
    rules_fired: Table<RuleId>,
    combines: bool,
    rewrites: usize,
    budget: usize,
    /// Whether the watcher has kept a rule from firing.
    is_restricted: Cell<bool>,
}

impl<'a, 'o> Rewriter<'a, 'o> {
    pub fn new(
        graph: &'a mut Graph,
        facts: &'a mut Facts,
        job: Job<'a>,
        watcher: Option<&'a mut (dyn Watcher + 'o)>,
    ) -> Self {
        Rewriter {
            graph,
            facts,
            job,
            watcher,
            phase: Phase::Combine,
            asked_for_phase: Cell::new(false),
            root: NOTHING,
            place: Place::default(),
            new_effects: Table::new(),
            comparisons: Vec::new(),
            waiting: Table::new(),
            rules_fired: Table::new(),
            combines: !job.hurries() && job.uses(Lever::Combines),
            rewrites: 0,
            budget: 0,
            is_restricted: Cell::new(false),
        }
    }

    /// Starts a walk over the graph with the rules of a phase.
    pub fn begin(&mut self, phase: Phase) {
        (self.phase, self.rewrites) = (phase, 0);
        self.budget = REWRITES_PER_NODE * (self.graph.len() + 32);
    }

    /// Whether to take a step that starts from this node. If so, it must be taken.
    #[inline]
    pub fn takes(&mut self, step: Step, subject: Value) -> bool {
        (self.watcher.as_mut()).is_none_or(|watcher| watcher.step(self.graph, step, subject))
    }

    pub fn declines(&mut self, step: Step, subject: Value, reason: &str) {
        if let Some(watcher) = &mut self.watcher {
            watcher.decline(self.graph, step, subject, reason);
        }
    }

    /// Replaces the node if a rule of this phase matches, and says whether one did.
    /// Unless it `may_combine`, the combines are known not to match.
    #[inline]
    pub(super) fn visit(&mut self, value: Value, may_combine: bool) -> CodegenResult<bool> {
        let (op, ty) = (self.graph.op(value), self.graph.ty(value));
        if matches!(op, Op::Jump | Op::Intrinsic | Op::Result | Op::Param) {
            return Ok(false);
        }
        (self.root, self.place) = (value, self.graph.place(value));
        let mut found = None;
        if may_combine && self.combines {
            self.start_attempt();
            self.asked_for_phase.set(false);
            found = matchers::combine(self, op, ty, value).filter(|&new| new != value);
            (self.graph).set_awaits_phase(value, self.asked_for_phase.get());
        }
        if found.is_none() && self.phase != Phase::Combine {
            self.start_attempt();
            found = match self.phase {
                Phase::Lower => matchers::lower(self, op, ty, value),
                _ => matchers::choose(self, op, ty, value),
            };
        }
        match found {
            Some(new) if new != value => self.commit(new).map(|()| true),
            _ => Ok(false),
        }
    }

    #[inline]
    pub fn phase(&self) -> Phase {
        self.asked_for_phase.set(true);
        self.phase
    }

    #[inline]
    fn start_attempt(&mut self) {
        self.rules_fired.clear();
        self.new_effects.clear();
        self.comparisons.clear();
    }

    #[inline(never)]
    fn commit(&mut self, replacement: Value) -> CodegenResult<()> {
        let root = self.root;
        if let Some(watcher) = &mut self.watcher {
            let firing = Firing {
                rules: &self.rules_fired,
                root,
                replacement,
                effects: &self.new_effects,
                facts: self.facts,
                comparisons: &self.comparisons,
            };
            watcher.rewrite(self.graph, &firing);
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
        // Two rules may undo each other once a third, which would have come first, is off.
        if self.rewrites == self.budget && self.job.options.verify && !self.is_restricted.get() {
            return fault("used up the budget of rewrites");
        }
        // The two values are equal only below some branch, and a user may yet move above it.
        if !self.comparisons.is_empty() {
            self.facts.forget_users(self.graph, root);
        }
        for &effect in self.new_effects.iter() {
            self.graph.pin(effect);
        }
        match self.graph.try_replace(root, replacement) {
            true => Ok(()),
            false => fault("builds its result from the node that it replaces"),
        }
    }

    /// Marked cold, so that what a rule builds is laid out apart from the tests that it passes.
    #[cold]
    pub fn fired(&mut self, rule: u32) {
        self.rules_fired.push(rule as RuleId);
    }

    pub fn enabled(&self, rule: u32) -> bool {
        let allowed = (self.watcher.as_ref()).is_none_or(|watcher| watcher.allows(rule as RuleId));
        self.is_restricted.set(self.is_restricted.get() | !allowed);
        allowed && self.rewrites < self.budget
    }
}
