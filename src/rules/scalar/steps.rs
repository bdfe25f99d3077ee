//! Shares the step of a loop's counter between blocks.
//!
//! The mid-end repeats `i + 1` in each block that uses it. Then the old `i` outlives the new one,
//! and every iteration pays for a copy.

use crate::dag::{Op, Value};
use crate::rules::Rewriter;

/// A counter has few ways round its loop, and looking at many would take long.
const MAX_EDGES: usize = 8;

impl Rewriter<'_, '_> {
    pub fn earlier_step(&self, step: Value) -> Option<Value> {
        let (graph, node) = (&*self.graph, self.graph.node(step));
        let (counter, block) = (node.args[0], self.place.block);
        let header = graph.place(counter).block;
        if graph.op(counter) != Op::Param
            || graph.cfg[header].loop_header != Some(header)
            || graph.cfg[header].preds.len() > MAX_EDGES
        {
            return None;
        }
        let is_carried = |value| graph.incoming(counter).any(|next| next == value);
        graph.find(node).find(|&other| {
            let home = graph.place(other).block;
            home != block
                && graph.cfg.dominates(home, block)
                && (is_carried(other) || graph.cfg[block].idom == Some(home) && is_carried(step))
        })
    }
}
