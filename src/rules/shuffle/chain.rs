//! Merges any chain of nodes that only move bytes, when the shuffle search does it for less.

use super::build::Problem;
use crate::analysis::lanes::{ALL_BYTES, Origin, Origins, instruction_of, leaves_vector};
use crate::dag::{Graph, Node, Op, Value};
use crate::machine::Form;
use crate::rules::Rewriter;
use crate::shuffle::{Plan, cost, lane_positions};
use smallvec::{SmallVec, smallvec};

/// The most nodes in a chain. A vector that is built from its 16 bytes takes two each.
const MAX_NODES: usize = 34;
/// The most nodes that are looked through though they stay in use.
const MAX_SHARED: usize = 4;
/// The most scalars from general registers that a merged chain may have.
const MAX_SCALARS: usize = 2;
/// The most nodes in a chain that may stop within an earlier plan.
const SHORT_CHAIN: usize = 3;
/// The most that a shuffle may cost when it is put in front of an operation.
const ALLOWANCE: i32 = 6 * cost::SHUFFLE;
/// For a node that is not an instruction, and that the search cannot make either.
const EMULATION: i32 = 3 * cost::SHUFFLE;

/// Some bytes of a value, in terms of values ever further back.
#[derive(Clone)]
pub struct Chain {
    pub origins: Origins,
    /// The nodes that were looked through, and that nothing needs once the chain is replaced.
    pub spent: SmallVec<[Value; 8]>,
    shared: usize,
}

impl Chain {
    /// Bytes of the operands of `root`, which is about to be replaced.
    pub fn below(root: Value, origins: Origins) -> Chain {
        Chain {
            origins,
            spent: smallvec![root],
            shared: 0,
        }
    }

    pub fn with_origins(&self, origins: Origins) -> Chain {
        Chain {
            origins,
            ..self.clone()
        }
    }

    pub fn is_spent(&self, graph: &Graph, value: Value) -> bool {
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
        let plan = self.search(&problem, None)?;
        Some((problem, plan))
    }

    fn search(&mut self, problem: &Problem, limit: Option<i32>) -> Option<Plan> {
        (self.facts.shuffles).plan(&problem.request, self.job.target, limit)
    }

    /// Whether the search made the node on the way to another, and so has looked at it.
    pub(super) fn is_inner(&self, value: Value) -> bool {
        self.facts.shuffles.inner_nodes.contains(value)
    }

    pub(super) fn chain_of(&mut self, value: Value, bytes: u16) -> Option<Chain> {
        let origins = Origins::of_operands(self.graph, self.facts, value, bytes)?;
        Some(Chain::below(value, origins))
    }

    pub(super) fn dies_with(&self, chain: &Chain, value: Value) -> bool {
        chain.is_spent(self.graph, value) && !self.is_outside_loop(value)
    }

    /// Looks through one more node that then has no other use.
    pub(super) fn grow_by_spent(&mut self, chain: &mut Chain) -> Option<()> {
        (chain.spent.len() < MAX_NODES).then_some(())?;
        let source = self.look_through(chain, true)?;
        chain.spent.push(source);
        Some(())
    }

    pub(super) fn grow(&mut self, chain: &mut Chain) -> Option<()> {
        self.grow_by_spent(chain).or_else(|| {
            (chain.shared < MAX_SHARED).then_some(())?;
            self.look_through(chain, false).map(|_| chain.shared += 1)
        })
    }

    fn look_through(&mut self, chain: &mut Chain, dying: bool) -> Option<Value> {
        let mut sources = chain.origins.sources();
        // Nothing beats inserting more scalars than this one by one.
        if sources.iter().filter(|&&v| self.is_plain_scalar(v)).count() > MAX_SCALARS {
            return None;
        }
        // The way through a general register is the dearest, and should go whatever else does.
        sources.sort_by_key(|&source| self.graph.ty(source).is_vector());
        for source in sources {
            if !self.graph.op(source).info().unique
                && self.dies_with(chain, source) == dying
                && let Some(origins) = chain.origins.through(self.graph, self.facts, source)
            {
                chain.origins = origins;
                return Some(source);
            }
        }
        None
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
        let chain = self.chain_of(value, bytes)?;
        let uses = node.args.map(|arg| self.graph.uses(arg).min(3));
        let question = (node, uses, bytes, self.before_lowering());
        if self.facts.shuffles.fruitless.contains(&question) {
            return None;
        }
        let merged = self.merged_chain(value, chain, bytes);
        if merged.is_none() {
            self.facts.shuffles.fruitless.insert(question);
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
        let before = self.graph.node(node.args[0]);
        inserts(node) && inserts(&before) && (node.ty, node.imm) != (before.ty, before.imm)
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
        let plan = self.search(&problem, None)?;
        Some((self.build(&problem, &plan)?, plan.cost))
    }

    fn build(&mut self, problem: &Problem, plan: &Plan) -> Option<Value> {
        match self.before_lowering() {
            true => self.build_shuffle(problem, plan),
            false => Some(self.build_plan(problem, plan)),
        }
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
        !chain.origins.sources().iter().any(is_half_done) || chain.spent.len() <= SHORT_CHAIN
    }

    /// A scalar that can only come from a general register.
    pub(super) fn is_plain_scalar(&self, value: Value) -> bool {
        let op = self.graph.op(value);
        self.graph.ty(value).in_gpr()
            && op != Op::Const
            && !self.can_reload(value, 0)
            && !leaves_vector(self.graph, value)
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

    /// The vector that has these bytes already.
    pub(super) fn unmoved_source(&mut self, origins: &Origins) -> Option<Value> {
        let [source] = origins.sources()[..] else {
            return None;
        };
        self.graph.ty(source).is_vector().then_some(())?;
        let is_in_place =
            |(i, &origin): (u8, &Origin)| [Origin::Any, Origin::Byte(source, i)].contains(&origin);
        if (0..).zip(&origins.0).all(is_in_place) {
            return Some(source);
        }
        if self.known(source).is_unknown() {
            return None;
        }
        let request = self.problem(origins, |_, _| false)?.request;
        (request.sources.first()?.holds.fits(&request.want)).then_some(source)
    }

    /// Keeps a plan for `origins` if it saves the most, against nodes of this price.
    fn weigh(&mut self, chain: &Chain, origins: &Origins, price: i32, best: &mut Best) {
        let sources = origins.sources();
        let is_vector = |&source: &Value| self.graph.ty(source).is_vector();
        let is_generic = sources.len() <= 2 && sources.iter().all(is_vector);
        // With many sources the search is slow, and gains only on whole dwords.
        let scalars = sources
            .iter()
            .filter(|&&v| self.graph.ty(v).in_gpr())
            .count();
        let is_in_reach = match (sources.len(), scalars) {
            (..=2, ..=1) => true,
            (..=4, ..=MAX_SCALARS) => origins.moves_dwords(),
            _ => false,
        };
        if (is_generic || (is_in_reach && !self.before_lowering()))
            && let Some(problem) = self.problem(origins, |this, v| chain.is_spent(this.graph, v))
            && let Some(plan) = self.search(&problem, Some(price - best.saving))
        {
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

    pub(super) fn price_of(&mut self, values: &[Value]) -> i32 {
        values.iter().map(|&value| self.price(value)).sum()
    }

    /// What a node that moves bytes will cost, on the scale of the search.
    fn price(&mut self, value: Value) -> i32 {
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
