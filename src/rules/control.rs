//! The terms of `isle/prelude/control.isle`.

use super::{Phase, Rewriter};
use crate::dag::Value;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};

impl Rewriter<'_, '_> {
    /// Lowering turns the conditions that facts come from into flags.
    fn knows_branches(&self) -> bool {
        self.phase == Phase::Combine && self.job.optimizes()
    }

    pub fn truth_here(&mut self, condition: Value) -> Option<u64> {
        if !self.knows_branches() || !self.graph.ty(condition).in_gpr() {
            return None;
        }
        let truth = self
            .facts
            .truth_by_branches(self.graph, condition, self.place)?;
        let zero = self.int(self.graph.ty(condition), 0);
        let cc = if truth { IntCC::NotEqual } else { IntCC::Equal };
        self.comparisons.push((cc, condition, zero));
        Some(truth.into())
    }

    pub fn holds_here(&mut self, cc: IntCC, a: Value, k: u64) -> bool {
        if !self.knows_branches() || !self.graph.ty(a).in_gpr() {
            return false;
        }
        let b = self.int(self.graph.ty(a), k);
        let answer = self.facts.compare(self.graph, cc, a, b, self.place);
        let found = answer.map(|holds| (if holds { cc } else { cc.complement() }, a, b));
        self.comparisons.extend(found);
        answer == Some(true)
    }
}
