//! Merges any chain of nodes that only move bytes, when the shuffle search does it for less.

use super::build::Problem;
use crate::analysis::lanes::{Origins, instruction_of};
use crate::dag::{Graph, Op, Value};
use crate::machine::Form;
use crate::rules::Rewriter;
use crate::shuffle::{Plan, cost};
use smallvec::{SmallVec, smallvec};

/// The most nodes in a chain. A vector that is built from its 16 bytes takes two each.
const MAX_NODES: usize = 34;
/// The most nodes that are looked through though they stay in use.
const MAX_SHARED: usize = 4;
/// For a node that is not an instruction, and that the search cannot make either.
const EMULATION: i32 = 3 * cost::SHUFFLE;

pub const ALL_BYTES: u16 = u16::MAX;

/// Some bytes of a value, in terms of values ever further back.
pub struct Chain {
    pub origins: Origins,
    /// The nodes that were looked through, and that nothing needs once the chain is replaced.
    spent: SmallVec<[Value; 8]>,
    shared: usize,
}

impl Chain {
    fn is_spent(&self, graph: &Graph, value: Value) -> bool {
        let uses = self.spent.iter().flat_map(|&node| graph.operands(node));
        uses.filter(|&operand| operand == value).count() >= graph.uses(value) as usize
    }
}

/// The cheapest replacement so far.
struct Best {
    found: Option<(Problem, Plan)>,
    saving: i32,
}

impl Rewriter<'_, '_> {
    /// The instructions for a node that only moves bytes.
    pub fn planned(&mut self, value: Value) -> Option<Value> {
        let (problem, plan) = self.plan_alone(value)?;
        Some(self.build_plan(&problem, &plan))
    }

    fn plan_alone(&mut self, value: Value) -> Option<(Problem, Plan)> {
        let chain = self.chain_of(value, ALL_BYTES)?;
        let problem = self.problem(&chain.origins, |this, v| chain.is_spent(this.graph, v))?;
        let plan = problem.request.plan(self.job.target, None)?;
        Some((problem, plan))
    }

    fn chain_of(&mut self, value: Value, bytes: u16) -> Option<Chain> {
        let origins = Origins::of(self.graph, value, bytes);
        Some(Chain {
            origins: origins.through(self.graph, self.facts, value)?,
            spent: smallvec![value],
            shared: 0,
        })
    }

    /// Looks through one more node, and prefers one that then has no other use.
    fn grow(&mut self, chain: &mut Chain) -> Option<()> {
        let sources = chain.origins.sources();
        for spent in [true, false] {
            if chain.spent.len() == MAX_NODES || (!spent && chain.shared == MAX_SHARED) {
                break;
            }
            for &source in &sources {
                if spent == (chain.is_spent(self.graph, source) && !self.is_outside_loop(source))
                    && let Some(origins) = chain.origins.through(self.graph, self.facts, source)
                {
                    chain.origins = origins;
                    match spent {
                        true => chain.spent.push(source),
                        false => chain.shared += 1,
                    }
                    return Some(());
                }
            }
        }
        None
    }

    pub fn merged(&mut self, value: Value) -> Option<Value> {
        self.merged_bytes(value, ALL_BYTES)
    }

    /// A cheaper value with these bytes of one that its only user, or the root, gives up.
    pub(super) fn merged_bytes(&mut self, value: Value, bytes: u16) -> Option<Value> {
        let mut chain = self.chain_of(value, bytes)?;
        let mut best = Best {
            found: None,
            saving: 0,
        };
        // Until lowering, other rules look for the masks, shifts and packs that are written.
        let may_shuffle = !self.before_lowering() || self.graph.op(value) == Op::Shuffle;
        let (mut priced, mut price) = (0, 0);
        // A node alone is what the search would make of it, unless its operands have changed.
        let mut worth_trying = bytes != ALL_BYTES || self.is_loosely_made(value, &chain.origins);
        loop {
            if worth_trying && !may_shuffle {
                if let Some(source) = self.unmoved_source(&chain.origins) {
                    return Some(source);
                }
            } else if worth_trying {
                for &node in &chain.spent[priced..] {
                    price += self.price(node);
                }
                priced = chain.spent.len();
                self.weigh(&chain, &chain.origins, price, &mut best);
                if !self.before_lowering()
                    && let Some((origins, saving)) =
                        self.tighter_loads(&chain.origins, |graph, v| chain.is_spent(graph, v))
                {
                    self.weigh(&chain, &origins, price + saving, &mut best);
                }
            }
            if self.grow(&mut chain).is_none() {
                break;
            }
            worth_trying = true;
        }
        let (problem, plan) = best.found?;
        let result = match self.before_lowering() {
            true => self.build_shuffle(&problem, &plan)?,
            false => self.build_plan(&problem, &plan),
        };
        // The search may do worse once the bytes that nobody asked for are fixed.
        let keeps_promise = |this: &mut Self| {
            bytes == ALL_BYTES
                || !this.before_lowering()
                || plan.actions.len() == 1
                || this.price(result) < plan.cost + best.saving
        };
        (result != value && keeps_promise(self)).then_some(result)
    }

    /// Whether a node leaves an operand unused, moves nothing, or takes a load that could shrink.
    fn is_loosely_made(&mut self, value: Value, origins: &Origins) -> bool {
        let sources = origins.sources();
        let is_idle = |v| self.graph.op(v) != Op::Const && !sources.contains(&v);
        self.graph.operands(value).any(is_idle)
            || sources.iter().any(|&source| self.can_reload(source, 0))
            || self.unmoved_source(origins).is_some()
    }

    /// The vector that has these bytes already.
    pub(super) fn unmoved_source(&mut self, origins: &Origins) -> Option<Value> {
        let [source] = origins.sources()[..] else {
            return None;
        };
        let request = self.problem(origins, |_, _| false)?.request;
        let fits = request.sources.first()?.holds.fits(&request.want);
        (fits && self.graph.ty(source).is_vector()).then_some(source)
    }

    /// Keeps a plan for `origins` if it saves the most, against nodes of this price.
    fn weigh(&mut self, chain: &Chain, origins: &Origins, price: i32, best: &mut Best) {
        let Some(problem) = self.problem(origins, |this, v| chain.is_spent(this.graph, v)) else {
            return;
        };
        let Problem { request, values } = &problem;
        let is_generic = values.len() <= 2 && values.iter().all(|&v| self.graph.ty(v).is_vector());
        if self.before_lowering() && !is_generic {
            return;
        }
        let price = price + self.dropped_work(chain);
        if let Some(plan) = request.plan(self.job.target, Some(price - best.saving)) {
            best.saving = price - plan.cost;
            best.found = Some((problem, plan));
        }
    }

    /// A guess at what is saved on the operands that no byte comes from.
    fn dropped_work(&self, chain: &Chain) -> i32 {
        let sources = chain.origins.sources();
        let operands = (chain.spent.iter()).flat_map(|&node| self.graph.operands(node));
        let saving = |value: Value| match self.graph.op(value) {
            _ if sources.contains(&value) || chain.spent.contains(&value) => 0,
            Op::Const => 0,
            op if op.is_pure() && chain.is_spent(self.graph, value) => cost::LOGIC,
            // A node that was only looked through is not gone.
            _ => i32::from(chain.shared == 0),
        };
        operands.map(saving).max().unwrap_or(0)
    }

    /// What a node that moves bytes will cost, on the scale of the search.
    pub(super) fn price(&mut self, value: Value) -> i32 {
        let node = self.graph.node(value);
        let (operand, from) = (node.args[0], self.graph.ty(node.args[0]));
        let reads_load = self.graph.op(operand) == Op::Load;
        match node.op {
            Op::Ireduce => return 0,
            Op::Uextend | Op::Sextend => return if reads_load { 0 } else { cost::LOGIC },
            Op::Extractlane if node.imm == 0 && node.ty.is_float() => return 0,
            Op::Extractlane if node.imm != 0 && node.ty.is_int() => {
                return cost::TRANSFER + cost::BLEND;
            }
            Op::Extractlane | Op::LowLane | Op::Bitcast => return cost::TRANSFER,
            Op::InVector if from.is_float() => return 0,
            Op::ScalarToVector if from.is_float() && reads_load => return 0,
            Op::InVector | Op::ScalarToVector if from.in_gpr() => {
                let becomes_load =
                    self.graph.uses(operand) == 1 && self.foldable_size(operand) >= Some(4);
                let extends = node.op == Op::ScalarToVector && from.bytes() < 4 && !reads_load;
                return cost::TRANSFER * i32::from(!becomes_load)
                    + cost::LOGIC * i32::from(extends);
            }
            _ => {}
        }
        if Form::for_op(self.job.target, node.op, node.ty, from).is_none() {
            return self
                .plan_alone(value)
                .map_or(EMULATION, |(_, plan)| plan.cost);
        }
        let Some((instruction, operands)) = instruction_of(self.graph, &node) else {
            return cost::LOGIC;
        };
        if matches!(node.op, Op::Bxor | Op::Andn) {
            return cost::LOGIC;
        }
        let mut price = instruction.cost();
        for (slot, &operand) in operands[..instruction.arity()].iter().enumerate() {
            let memory = instruction
                .memory()
                .filter(|&(at, _)| at == slot || node.op == Op::Bor);
            price += match (self.graph.constant(operand), memory) {
                (Some(0), _) => cost::ZERO,
                (Some(_), Some((_, 16))) => cost::POOL,
                (Some(_), _) => cost::POOL + cost::LOAD,
                (None, Some((_, size))) => -self.saved_by_folding(operand, size),
                (None, None) => 0,
            };
        }
        price
    }

    /// What is saved if an instruction that reads `size` bytes takes `operand` from memory.
    fn saved_by_folding(&self, operand: Value, size: usize) -> i32 {
        let node = self.graph.node(operand);
        let (load, transfer) = match node.op {
            Op::InVector | Op::ScalarToVector => (node.args[0], size < 4),
            _ => (operand, false),
        };
        let is_single = self.graph.uses(operand) == 1 && self.graph.uses(load) == 1;
        match is_single && self.foldable_size(load) == Some(size) {
            true => cost::LOAD + cost::TRANSFER * i32::from(transfer),
            false => 0,
        }
    }
}
