//! What one sweep leaves for the next: the order of the nodes, and where no rule matched.

use super::Phase;
use crate::dag::{Graph, NOTHING, Value};
use cranelift_codegen::entity::EntityRef;

/// How far from a node a change can make a combine apply to it, for all practical purposes.
const PATTERN_DEPTH: usize = 3;

/// When something last changed up to one operand away from a node, up to two, and so on.
pub type Changes = [u32; PATTERN_DEPTH];

#[derive(Default)]
pub struct History {
    sweep: u8,
    /// The nodes that this sweep has finished, each after its operands.
    order: Vec<Value>,
    records: Vec<Record>,
}

#[derive(Clone, Copy, Default)]
struct Record {
    /// The sweep that last finished the node.
    sweep: u8,
    miss: Option<Miss>,
    changes: Changes,
}

/// A time when no rule matched a node.
#[derive(Clone, Copy)]
pub struct Miss {
    pub moment: u32,
    pub phase: Phase,
    /// Whether a combine asked which phase it was.
    pub asked: bool,
}

impl History {
    /// Returns every live node and some dead ones, as a rule after their operands.
    pub fn begin_sweep(&mut self, graph: &Graph) -> Vec<Value> {
        self.sweep += 1;
        self.cover(graph);
        self.records[NOTHING.index()].sweep = self.sweep;
        let earlier = std::mem::replace(&mut self.order, Vec::with_capacity(graph.len()));
        match earlier.is_empty() {
            true => graph.values().collect(),
            false => earlier,
        }
    }

    /// Makes room for the nodes that were added since the last call.
    #[inline]
    pub fn cover(&mut self, graph: &Graph) {
        if self.records.len() < graph.len() {
            self.records.resize(graph.len() * 3 / 2, Record::default());
        }
    }

    /// A node that is done is not replaced in this sweep.
    #[inline]
    pub fn is_done(&self, value: Value) -> bool {
        self.records[value.index()].sweep == self.sweep
    }

    #[inline]
    pub fn finish(&mut self, value: Value, miss: Option<Miss>, changes: Changes) {
        let sweep = self.sweep;
        self.records[value.index()] = Record {
            sweep,
            miss,
            changes,
        };
        self.order.push(value);
    }

    /// The node's last miss, unless something near it has changed since.
    #[inline]
    pub fn standing_miss(&self, value: Value, changes: Changes) -> Option<Miss> {
        let miss = self.records[value.index()].miss;
        miss.filter(|miss| changes[PATTERN_DEPTH - 1] < miss.moment)
    }

    /// For a node whose operands are done.
    #[inline]
    pub fn changes(&self, graph: &Graph, value: Value) -> Changes {
        let mut latest = [graph.changed_at(value); PATTERN_DEPTH];
        for operand in graph.node(value).args {
            let own = graph.changed_at(operand);
            let below = self.records[operand.index()].changes;
            latest[0] = latest[0].max(own);
            for depth in 1..PATTERN_DEPTH {
                latest[depth] = latest[depth].max(own).max(below[depth - 1]);
            }
        }
        latest
    }
}
