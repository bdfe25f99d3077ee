//! What one sweep leaves for the next: the order of the nodes, and where no combine matched.

use super::Phase;
use crate::dag::{Graph, Value};
use cranelift_codegen::entity::EntityRef;

/// How far from a node a change can make a combine apply to it, for all practical purposes.
const PATTERN_DEPTH: usize = 3;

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
    /// When no combine last matched, or 0.
    missed_at: u32,
    /// The phase that the miss holds for, if a rule asked which one it was.
    missed_in: Option<Phase>,
    /// The latest change up to one operand away, up to two, and so on.
    changes: [u32; PATTERN_DEPTH - 1],
}

impl History {
    /// Returns every live node and some dead ones, as a rule after their operands.
    pub fn begin_sweep(&mut self, graph: &Graph) -> Vec<Value> {
        self.sweep += 1;
        self.records.resize(graph.len(), Record::default());
        let earlier = std::mem::replace(&mut self.order, Vec::with_capacity(graph.len()));
        match earlier.is_empty() {
            true => graph.values().collect(),
            false => earlier,
        }
    }

    #[inline]
    pub fn is_done(&self, value: Value) -> bool {
        (self.records.get(value.index())).is_some_and(|record| record.sweep == self.sweep)
    }

    /// Records that this sweep is done with a node, as it is with its operands.
    #[inline]
    pub fn finish(&mut self, graph: &Graph, value: Value) {
        let [near @ .., _] = self.changes(graph, value);
        let sweep = self.sweep;
        let record = self.record(value);
        (record.sweep, record.changes) = (sweep, near);
        self.order.push(value);
    }

    pub fn missed(&mut self, value: Value, moment: u32, phase: Option<Phase>) {
        let record = self.record(value);
        (record.missed_at, record.missed_in) = (moment, phase);
    }

    /// Whether no combine matched the node before, and nothing near it has changed since.
    #[inline]
    pub fn would_miss(&self, graph: &Graph, value: Value, phase: Phase) -> bool {
        self.records.get(value.index()).is_some_and(|record| {
            record.missed_at != 0
                && record.missed_in.is_none_or(|then| then == phase)
                && self.changes(graph, value)[PATTERN_DEPTH - 1] < record.missed_at
        })
    }

    /// As [`Record::changes`], and one operand further.
    #[inline]
    fn changes(&self, graph: &Graph, value: Value) -> [u32; PATTERN_DEPTH] {
        let mut latest = [graph.changed_at(value); PATTERN_DEPTH];
        for &operand in graph.node(value).operands() {
            let own = graph.changed_at(operand);
            let below = self.records.get(operand.index());
            let below = below.map_or([0; PATTERN_DEPTH - 1], |record| record.changes);
            latest[0] = latest[0].max(own);
            for depth in 1..PATTERN_DEPTH {
                latest[depth] = latest[depth].max(own).max(below[depth - 1]);
            }
        }
        latest
    }

    #[inline]
    fn record(&mut self, value: Value) -> &mut Record {
        if value.index() >= self.records.len() {
            self.records.resize(value.index() + 64, Record::default());
        }
        &mut self.records[value.index()]
    }
}
