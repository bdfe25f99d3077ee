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
        let [a, b, c] = self.graph.node(value).args;
        if !(self.history.is_done(a) & self.history.is_done(b) & self.history.is_done(c)) {
            let operands = self.graph.current(value).args;
            let open = operands.into_iter().filter(|&v| !self.history.is_done(v));
            if open.clone().next().is_some() {
                waiting.push(value);
                waiting.extend(open.rev());
                return Ok(());
            }
            let merged = self.merge_with_equal(value);
            self.history.cover(self.graph);
            if merged {
                waiting.push(value);
                return Ok(());
            }
        }
        let changes = self.history.changes(self.graph, value);
        let mut miss = self.history.standing_miss(value, changes);
        if miss.is_none_or(|miss| miss.phase != self.phase) {
            miss = self.visit(value, miss.is_none_or(|miss| miss.asked))?;
            self.history.cover(self.graph);
        }
        match miss {
            Some(_) => self.history.finish(value, miss, changes),
            None => {
                waiting.push(value);
                waiting.extend(self.new_effects.iter().rev());
            }
        }
        Ok(())
    }

    /// Rewrites each node before its operands, so that a user can absorb them first. It goes
    /// back along the last [`Rewriter::sweep_up`].
    pub fn sweep_down(&mut self) -> CodegenResult<()> {
        let mut work = self.history.begin_sweep(self.graph);
        while let Some(value) = work.pop() {
            let first_new = self.graph.len();
            if self.graph.is_live(value)
                && (self.merge_with_equal(value) || self.visit(value, false)?.is_none())
            {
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
