//! Takes the rules over the whole graph.

use super::Rewriter;
use crate::dag::Value;
use cranelift_codegen::CodegenResult;
use cranelift_codegen::entity::EntityRef;

impl Rewriter<'_, '_> {
    /// Applies the rules everywhere. A second sweep sees the use counts that the first left.
    pub fn settle(&mut self) -> CodegenResult<()> {
        if self.sweep_up()? && self.job.optimizes() {
            self.sweep_up()?;
        }
        Ok(())
    }

    /// Rewrites each node after its operands, and each result in turn. Returns whether
    /// anything changed.
    pub fn sweep_up(&mut self) -> CodegenResult<bool> {
        let before = self.rewrites;
        let mut waiting = Vec::new();
        for mut value in self.history.begin_sweep(self.graph) {
            loop {
                value = self.graph.resolve(value);
                if self.graph.is_live(value) && !self.history.is_done(value) {
                    self.advance(value, &mut waiting)?;
                }
                match waiting.pop() {
                    Some(next) => value = next,
                    None => break,
                }
            }
        }
        Ok(self.rewrites > before)
    }

    /// Finishes a node, or else has it wait for its operands or for what replaces it.
    #[inline]
    fn advance(&mut self, value: Value, waiting: &mut Vec<Value>) -> CodegenResult<()> {
        let is_open = |operand: &Value| !self.history.is_done(*operand);
        if self.graph.operands(value).any(|operand| is_open(&operand)) {
            waiting.push(value);
            waiting.extend(self.graph.operands(value).rev().filter(is_open));
        } else if self.visit(value)? {
            waiting.push(value);
            waiting.extend(self.new_effects.iter().rev());
        } else {
            self.history.finish(self.graph, value);
        }
        Ok(())
    }

    /// Rewrites each node before its operands, so that a user can absorb them first. It goes
    /// back along the last [`Rewriter::sweep_up`].
    pub fn sweep_down(&mut self) -> CodegenResult<()> {
        let mut work = self.history.begin_sweep(self.graph);
        while let Some(value) = work.pop() {
            let first_new = self.graph.len();
            if self.graph.is_live(value) && self.visit(value)? {
                work.extend((first_new..self.graph.len()).map(Value::new));
            }
        }
        // Operands changed after their users were seen, and partners are found by operands.
        let mut merged = false;
        for value in self.graph.values() {
            merged |= self.graph.is_live(value) && self.merge_with_equal(value);
        }
        for value in self.graph.values().filter(|_| merged) {
            if self.graph.is_live(value) {
                self.graph.refresh(value);
            }
        }
        Ok(())
    }
}
