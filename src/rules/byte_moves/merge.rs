//! Replaces a chain of nodes that only move bytes, when the shuffle search does it for less.

use super::chain::{Chain, MAX_SCALARS};
use super::problem::Problem;
use crate::analysis::lanes::{Merge, Moves, Origins};
use crate::dag::{Graph, Node, Op, Value};
use crate::rules::Rewriter;
use crate::shuffle::positions::{ALL_BYTES, lane_positions};
use crate::shuffle::{Plan, cost};

/// The most nodes in a chain that may stop within an earlier plan.
const SHORT_CHAIN: usize = 3;
/// The most that a shuffle may cost when it is put in front of an operation.
const ALLOWANCE: i32 = 6 * cost::SHUFFLE;

/// The cheapest replacement so far.
struct Best {
    found: Option<(Problem, Plan)>,
    saving: i32,
}

impl Rewriter<'_, '_> {
    /// The instructions for a node that only moves bytes.
    pub fn planned(&mut self, value: Value) -> Option<Value> {
        if matches!(self.graph.op(value), Op::Shuffle | Op::Swizzle) && !self.has_effort_left() {
            return self.plain_shuffle(value);
        }
        let (problem, plan) = self.plan_alone(value)?;
        Some(self.build_plan(&problem, &plan))
    }

    pub(super) fn plan_alone(&mut self, value: Value) -> Option<(Problem, Plan)> {
        let problem = self.problem_alone(value)?;
        let plan = self.search(&problem, None)?;
        Some((problem, plan))
    }

    pub(super) fn problem_alone(&mut self, value: Value) -> Option<Problem> {
        let chain = self.chain_of(value, ALL_BYTES)?;
        self.problem(&chain.origins, |this, v| chain.is_spent(this.graph, v))
    }

    /// Whether the search made the node on the way to another, and so has looked at it.
    pub(super) fn is_inner(&self, value: Value) -> bool {
        self.facts.shuffles.inner_nodes.contains(value)
    }

    pub fn merged(&mut self, value: Value) -> Option<Value> {
        self.merged_bytes(value, ALL_BYTES)
    }

    /// A cheaper value with these bytes of one that its only user, or the root, gives up.
    pub(super) fn merged_bytes(&mut self, value: Value, bytes: u16) -> Option<Value> {
        let node = self.graph.node(value);
        if (bytes == ALL_BYTES && self.is_inner(value)) || self.extends_inserts(&node, bytes) {
            return None;
        }
        self.look()?;
        let moves = Moves::of(self.graph, self.facts, value).filter(|moves| moves.cover(bytes))?;
        let merge = Merge {
            node,
            operand_uses: node.args.map(|arg| self.graph.uses(arg).min(3)),
            bytes,
            before_lowering: self.before_lowering(),
        };
        if self.facts.shuffles.fruitless.contains(&merge) {
            return None;
        }
        let chain = Chain::below(self.graph, value, Origins::moved(self.graph, &moves, bytes));
        let merged = self.merged_chain(value, chain, bytes);
        if merged.is_none() {
            self.facts.shuffles.fruitless.insert(merge);
        }
        merged
    }

    /// Whether a node inserts a scalar, which is read, into a vector that got one just before.
    fn extends_inserts(&self, node: &Node, bytes: u16) -> bool {
        let inserts = |node: &Node| {
            node.op == Op::Insertlane
                && bytes & lane_positions(node.imm as usize, node.ty.lane().bytes() as usize) != 0
                && self.is_plain_scalar(node.args[1])
        };
        inserts(node) && {
            let before = self.graph.node(node.args[0]);
            inserts(&before) && (node.ty, node.imm) != (before.ty, before.imm)
        }
    }

    fn merged_chain(&mut self, value: Value, mut chain: Chain, bytes: u16) -> Option<Value> {
        // A node alone is what the search would make of it, unless its operands have changed.
        if bytes == ALL_BYTES && !self.is_loosely_made(value, &chain.origins) {
            self.grow(&mut chain)?;
        }
        // Until lowering, other rules look for the masks, shifts and packs that are written.
        if self.before_lowering() && self.graph.op(value) != Op::Shuffle {
            loop {
                match self.unmoved_source(&chain.origins) {
                    Some(source) => return Some(source),
                    None => self.grow(&mut chain)?,
                }
            }
        }
        let best = self.best_along(chain, 0, 0);
        let (problem, plan) = best.found?;
        let result = self
            .build(&problem, &plan)
            .filter(|&result| result != value)?;
        // The search may do worse once the bytes that nobody asked for are fixed.
        let is_certain = bytes == ALL_BYTES || !self.before_lowering() || plan.actions.len() == 1;
        (is_certain || self.price(result) < plan.cost + best.saving).then_some(result)
    }

    /// The bytes of a chain, and by how much they cost more than the further nodes that die.
    pub(super) fn shuffle_of(&mut self, chain: Chain) -> Option<(Value, i32)> {
        let paid = chain.spent.len();
        let best = self.best_along(chain, paid, ALLOWANCE);
        let (problem, plan) = best.found?;
        Some((self.build(&problem, &plan)?, ALLOWANCE - best.saving))
    }

    /// A vector with these bytes, and its cost.
    pub fn vector_from(&mut self, origins: &Origins) -> Option<(Value, i32)> {
        let problem = self.problem(origins, |_, _| false)?;
        if self.before_lowering() && !self.fit_one_shuffle(&problem.values) {
            return None;
        }
        let plan = self.search(&problem, None)?;
        Some((self.build(&problem, &plan)?, plan.cost))
    }

    /// The plan that saves the most, at any length of the chain. The first `priced` of
    /// its spent nodes count as `price` together.
    fn best_along(&mut self, mut chain: Chain, mut priced: usize, mut price: i32) -> Best {
        let mut best = Best {
            found: None,
            saving: 0,
        };
        let is_whole = priced == 0;
        loop {
            if self.is_worth_weighing(&chain) {
                price += self.price_of(&chain.spent[priced..]);
                priced = chain.spent.len();
                let price = price + i32::from(is_whole) * self.dropped_work(&chain);
                self.weigh(&chain, &chain.origins, price, &mut best);
                let is_spent = |graph: &Graph, value| chain.is_spent(graph, value);
                if !self.before_lowering()
                    && let Some((origins, saving)) = self.tighter_loads(&chain.origins, is_spent)
                {
                    self.weigh(&chain, &origins, price + saving, &mut best);
                }
            }
            if self.grow(&mut chain).is_none() {
                return best;
            }
        }
    }

    /// Half of an earlier plan is no place to stop.
    fn is_worth_weighing(&self, chain: &Chain) -> bool {
        let is_half_done = |&source: &Value| self.is_inner(source) && self.dies_with(chain, source);
        chain.spent.len() <= SHORT_CHAIN || !chain.origins.sources().iter().any(is_half_done)
    }

    /// Whether a node leaves an operand unused, inserts with a constant, takes a load that
    /// could shrink, or moves nothing.
    fn is_loosely_made(&mut self, value: Value, origins: &Origins) -> bool {
        let sources = origins.sources();
        let is_idle = |v| self.graph.op(v) != Op::Const && !sources.contains(&v);
        let node = self.graph.node(value);
        self.graph.operands(value).any(is_idle)
            || (node.op == Op::Insertlane && node.args.iter().any(|&v| self.is_constant(v)))
            || (!self.before_lowering() && sources.iter().any(|&v| self.can_reload(v, 0)))
            || self.unmoved_source(origins).is_some()
    }

    /// Keeps a plan for `origins` if it saves the most, against nodes of this price.
    fn weigh(&mut self, chain: &Chain, origins: &Origins, price: i32, best: &mut Best) {
        let sources = origins.sources();
        // With many sources the search is slow, and seldom gains where they share a dword.
        let scalars = sources
            .iter()
            .filter(|&&v| self.graph.ty(v).in_gpr())
            .count();
        let is_in_reach = match (sources.len(), scalars) {
            (..=2, ..=1) => true,
            (..=4, ..=MAX_SCALARS) => self.job.optimizes() && origins.keeps_dwords_apart(),
            _ => false,
        };
        if (self.fit_one_shuffle(sources) || (is_in_reach && !self.before_lowering()))
            && let Some(problem) = self.problem(origins, |this, v| chain.is_spent(this.graph, v))
            && let Some(plan) = self.search(&problem, Some(price - best.saving))
        {
            best.saving = price - plan.cost;
            best.found = Some((problem, plan));
        }
    }
}
