//! Shows the rules each node that is new or has changed, after its operands.

use super::{Phase, Rewriter, matchers};
use crate::cfg::Block;
use crate::dag::{NOTHING, Op, Value, Values};
use crate::table::Table;
use crate::watch::Step;
use cranelift_codegen::CodegenResult;
use cranelift_codegen::entity::EntityRef;

impl Rewriter<'_, '_> {
    /// Applies the rules of a phase until none matches.
    pub fn settle_all(&mut self, phase: Phase) -> CodegenResult<()> {
        self.begin(phase);
        let mut values = Table::new();
        for block in self.graph.cfg.blocks() {
            if phase == Phase::Lower {
                self.start_lowering(block);
            }
            self.graph.list(block, &mut values);
            values.iter().try_for_each(|&value| self.settle(value))?;
        }
        self.settle_woken()
    }

    /// Dead nodes count too, since a rule may come to share one.
    fn start_lowering(&mut self, block: Block) {
        let mut value = self.graph.first(block);
        while value != NOTHING {
            let (op, ty) = (self.graph.op(value), self.graph.ty(value));
            let has_rules = matchers::may_lower(self, op, ty, value);
            self.graph.start_phase(value, has_rules);
            value = self.graph.next(value);
        }
    }

    /// Goes back to the nodes that changed after a walk had passed them.
    pub fn settle_woken(&mut self) -> CodegenResult<()> {
        while let Some(value) = self.graph.next_woken() {
            self.settle(value)?;
        }
        Ok(())
    }

    /// Rewrites a node, and whatever replaces it in turn.
    #[inline]
    pub fn settle(&mut self, value: Value) -> CodegenResult<()> {
        let value = self.graph.resolve(value);
        match self.graph.is_unsettled(value) {
            true => self.settle_unsettled(value),
            false => Ok(()),
        }
    }

    fn settle_unsettled(&mut self, value: Value) -> CodegenResult<()> {
        let mut next = Some(value);
        while let Some(value) = next {
            let value = self.graph.resolve(value);
            if self.graph.is_unsettled(value) && self.graph.is_live(value) {
                self.advance(value)?;
            }
            next = self.waiting.pop();
        }
        Ok(())
    }

    /// Finishes a node, or else has it wait for its operands or for what replaces it.
    #[inline]
    fn advance(&mut self, value: Value) -> CodegenResult<()> {
        let [a, b, c] = self.graph.args(value);
        let is_open = |operand| self.graph.is_unsettled(operand);
        if is_open(a) | is_open(b) | is_open(c) {
            self.waiting.push(value);
            for operand in [c, b, a] {
                if is_open(operand) {
                    self.waiting.push(operand);
                }
            }
            return Ok(());
        }
        if self.graph.is_stale(value) && self.respell(value) {
            self.waiting.push(value);
            return Ok(());
        }
        let (is_awake, is_due) = self.graph.take_marks(value);
        if is_awake {
            self.facts.reconsider(value);
        }
        if (is_awake || is_due) && self.visit(value, is_awake)? {
            self.waiting.push(value);
            self.waiting.extend(self.new_effects.iter().rev());
        } else {
            self.graph.wake_users(value);
        }
        Ok(())
    }

    /// Brings a node up to date with its operands. Returns whether an equal value replaced it.
    fn respell(&mut self, value: Value) -> bool {
        self.graph.refresh(value);
        if self.graph.op(value) == Op::Param {
            self.unite_arguments(value);
            return self.drop_if_trivial(value);
        }
        if self.share(value) {
            return true;
        }
        if let Some(later) = self.graph.later_equal(value) {
            self.graph.replace(later, value);
        }
        false
    }

    /// Replaces a node by an equal one that comes before it, if there is one.
    #[inline]
    pub fn share(&mut self, value: Value) -> bool {
        (self.graph.earlier_equal(value)).is_some_and(|equal| self.graph.try_replace(value, equal))
    }

    /// Has the block above a join compute the cheap value that each way into it would.
    fn unite_arguments(&mut self, param: Value) -> Option<()> {
        let graph = &*self.graph;
        let (first, others) = graph.inputs(param).split_first()?;
        let node = Some(graph.node(*first))
            .filter(|node| self.phase == Phase::Combine && graph.is_cheap(node))?;
        let above = graph.cfg[graph.block(param)].idom?;
        let is_twin = |&other: &Value| graph.node(other) == node;
        let are_twins = others.iter().all(is_twin) && others.iter().any(|other| other != first);
        let is_at_hand = graph.terminator(above) != NOTHING
            && graph.comes_before(node.args[0], graph.exit(above));
        (are_twins && is_at_hand && self.takes(Step::FoldParam, param)).then_some(())?;
        let twins = Values::from_slice(self.graph.inputs(param));
        let place = self
            .graph
            .exit(above)
            .with_source(self.graph.source(twins[0]));
        let united = self.graph.add(node, place);
        for twin in twins {
            if twin != united
                && self.graph.resolve(twin) == twin
                && self.graph.comes_before(united, self.graph.place(twin))
            {
                self.graph.replace(twin, united);
            }
        }
        Some(())
    }

    /// An argument from a later block reaches a block that is only entered from below.
    fn drop_if_trivial(&mut self, param: Value) -> bool {
        let only = self.graph.only_argument(param);
        let only = only.filter(|&only| self.graph.block(only) < self.graph.block(param));
        only.is_some_and(|only| self.graph.try_replace(param, only))
    }

    /// Rewrites each node before its operands, so that a user can absorb them first.
    pub fn settle_from_below(&mut self, phase: Phase) -> CodegenResult<()> {
        self.begin(phase);
        let mut work = Table::with_capacity(self.graph.len());
        for block in self.graph.cfg.blocks() {
            for value in self.graph.nodes(block) {
                work.push(value);
            }
        }
        while let Some(value) = work.pop() {
            let first_new = self.graph.len();
            if self.graph.is_live(value)
                && !self.graph.op(value).floats()
                && (self.graph.is_stale(value) && self.respell(value)
                    || self.visit(value, false)?)
            {
                work.extend((first_new..self.graph.len()).map(Value::new));
            }
        }
        // Operands changed after their users were seen, and partners are found by operands.
        for value in self.graph.values() {
            if self.graph.is_stale(value)
                && self.graph.is_live(value)
                && self.graph.op(value) != Op::Param
            {
                self.respell(value);
            }
        }
        Ok(())
    }
}
