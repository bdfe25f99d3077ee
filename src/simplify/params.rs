//! Finds the parameters that are always passed one value, by assuming so until shown otherwise.
//!
//! That sees through loops, and through the branches that the assumption itself decides.

use crate::analysis::constants;
use crate::cfg::Block;
use crate::dag::{Graph, NOTHING, Op, Value};
use crate::rules::Rewriter;
use crate::table::Table;
use crate::watch::Step;
use cranelift_codegen::entity::EntityRef;

/// Each pass may show more assumptions wrong. After this many, none is made.
const MAX_PASSES: usize = 6;

struct Solver<'g> {
    graph: &'g Graph,
    /// The value that each parameter is taken for, which is itself if it varies.
    assumed: Table<Value>,
    /// The parameters that an edge from below has shown to vary.
    varies: Table<bool>,
    is_reached: Table<bool>,
}

/// Returns whether any parameter went.
pub fn fold(rewriter: &mut Rewriter) -> bool {
    let graph = &*rewriter.graph;
    if !graph.cfg.has_cycles() {
        return false;
    }
    let mut solver = Solver {
        graph,
        assumed: Table::filled(NOTHING, graph.len()),
        varies: Table::filled(false, graph.len()),
        is_reached: Table::new(),
    };
    if !solver.has_candidates() || !(0..MAX_PASSES).any(|_| solver.pass()) {
        return false;
    }
    let joins = graph
        .cfg
        .blocks()
        .skip(1)
        .filter(|block| solver.is_reached[block.index()]);
    let params = joins.flat_map(|block| graph.live_params(block));
    let equals = params.map(|param| (param, solver.assumed[param.index()]));
    // A value that comes by the only edge that is ever taken may not dominate until the others go.
    let is_usable = |&(param, value): &(Value, Value)| {
        graph.block(value) != graph.block(param)
            && graph.cfg.dominates(graph.block(value), graph.block(param))
    };
    let equals: Vec<_> = equals.filter(is_usable).collect();
    let mut changed = false;
    for (param, value) in equals {
        if rewriter.takes(Step::FoldParam, param) {
            changed |= rewriter.graph.try_replace(param, value);
        }
    }
    if changed {
        rewriter.graph.tidy();
    }
    changed
}

impl Solver<'_> {
    /// Most parameters of a loop are given something computed, and so vary.
    fn has_candidates(&mut self) -> bool {
        let (graph, mut found) = (self.graph, false);
        for block in graph.cfg.reentered() {
            for &param in graph.params(block) {
                let computed = |&input: &Value| {
                    graph.block(input) >= block
                        && !matches!(graph.op(input), Op::Param | Op::Select)
                };
                self.varies[param.index()] = graph.inputs(param).iter().any(computed);
                found |= !self.varies[param.index()];
            }
        }
        found
    }

    /// Returns whether all assumptions held.
    fn pass(&mut self) -> bool {
        let graph = self.graph;
        self.is_reached.clear();
        self.is_reached.resize(graph.cfg.len(), false);
        self.is_reached[0] = true;
        let mut holds = true;
        for block in graph.cfg.blocks() {
            // A second way into a loop is taken for open, since it is seen too late.
            let is_side_entry =
                |&pred: &Block| pred > block && !graph.cfg.loop_contains(block, pred);
            let has_side_entry = graph.cfg[block].preds.iter().any(is_side_entry);
            self.is_reached[block.index()] |= has_side_entry;
            if !self.is_reached[block.index()] {
                continue;
            }
            for &param in graph.params(block) {
                let agreed = self
                    .agreed(param)
                    .filter(|_| !self.varies[param.index()] && !has_side_entry);
                self.assumed[param.index()] = agreed.unwrap_or(param);
            }
            holds &= self.leave(block);
        }
        holds
    }

    fn value(&self, value: Value) -> Value {
        let [condition, a, b] = self.graph.args(value);
        let plain = |value: Value| {
            Some(self.assumed[value.index()])
                .filter(|&v| v != NOTHING)
                .unwrap_or(value)
        };
        match self.graph.op(value) {
            Op::Select if let Some(truth) = constants::evaluate(self.graph, condition, &plain) => {
                plain(if truth != 0 { a } else { b })
            }
            _ => plain(value),
        }
    }

    /// What all the edges from above that can be taken pass.
    fn agreed(&self, param: Value) -> Option<Value> {
        let block = self.graph.block(param);
        let edges = self.graph.cfg[block]
            .preds
            .iter()
            .zip(self.graph.inputs(param));
        let taken = edges.filter(|&(&pred, _)| pred < block && self.is_reached[pred.index()]);
        let mut values = taken.map(|(_, &argument)| self.value(argument));
        let first = values.next()?;
        values.all(|value| value == first).then_some(first)
    }

    fn leave(&mut self, block: Block) -> bool {
        let (graph, mut holds) = (self.graph, true);
        let (branch, mut succs) = (graph.terminator(block), &graph.cfg[block].succs[..]);
        if matches!(graph.op(branch), Op::Brif | Op::BrTable)
            && let Some(operand) =
                constants::evaluate(graph, graph.args(branch)[0], &|v| self.value(v))
        {
            succs = std::slice::from_ref(&succs[constants::successor(graph, branch, operand)]);
        }
        for &succ in succs {
            self.is_reached[succ.index()] = true;
            for &param in graph.params(succ).iter().filter(|_| succ <= block) {
                let assumed = self.assumed[param.index()];
                if assumed != param && self.value(graph.argument(param, block)) != assumed {
                    (self.varies[param.index()], holds) = (true, false);
                }
            }
        }
        holds
    }
}
