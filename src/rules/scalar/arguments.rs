//! Demanded bits across blocks: an argument loses the mask or extension that only changes
//! bits which no user of the parameter reads.
//!
//! Unlike a rule, this changes the value of the parameter, so it forgets all facts.

use crate::analysis::Facts;
use crate::analysis::demanded::everywhere;
use crate::dag::{Op, Value};
use crate::rules::Rewriter;

impl Rewriter<'_, '_> {
    pub fn trim_block_arguments(&mut self) {
        // A debugger reads every bit.
        if !self.job.optimizes() || !self.graph.value_labels.is_empty() {
            return;
        }
        let mut trimmable = Vec::new();
        for block in self.graph.cfg.blocks() {
            for &param in &self.graph.params[block] {
                let incoming = self.graph.incoming(param).enumerate();
                let found = incoming.filter_map(|(edge, x)| Some((param, edge, self.trimmed(x)?)));
                trimmable.extend(found);
            }
        }
        if trimmable.is_empty() {
            return;
        }
        let demanded = everywhere(self.graph);
        trimmable.retain(|&(param, _, (_, kept))| demanded[param] & !kept == 0);
        if !trimmable.is_empty() {
            *self.facts = Facts::default();
        }
        for (param, edge, (source, _)) in trimmable {
            self.graph.set_incoming(param, edge, source);
        }
    }

    /// What a mask or extension with no other user is applied to, and the bits that it keeps.
    fn trimmed(&self, argument: Value) -> Option<(Value, u64)> {
        let node = self.graph.node(argument);
        let [operand, mask, _] = node.args;
        match node.op {
            _ if !node.ty.in_gpr() || self.graph.uses(argument) != 1 => None,
            Op::Band => Some((operand, self.lane_constant(mask)?)),
            Op::Uextend | Op::Sextend if self.graph.op(operand) == Op::Ireduce => {
                let whole = self.graph.node(operand).args[0];
                let kept = self.lane_mask(self.graph.ty(operand));
                (self.graph.ty(whole) == node.ty).then_some((whole, kept))
            }
            _ => None,
        }
    }
}
