//! Gives each loop one way in and, if it has few, one way back.

use crate::analysis::{conduct, weight};
use crate::cfg::Block;
use crate::dag::{Graph, Op, Place, Value};
use crate::job::Job;
use crate::table::Table;
use cranelift_codegen::entity::EntityRef;

/// Loops with more levels inside them are left alone, so that no node is looked at more often.
const MAX_HEIGHT: u32 = 6;
/// The most arguments that a new latch may take, over all its edges.
const MAX_GATHERED: usize = 256;

#[derive(Clone, Copy)]
pub struct Loop {
    pub header: Block,
    /// The only block outside that jumps to the header.
    pub preheader: Block,
    /// The only block inside that does.
    pub latch: Option<Block>,
    pub is_innermost: bool,
    size: usize,
}

/// The branch at the end of a loop, which decides whether it goes round again.
#[derive(Clone, Copy)]
pub struct Test {
    pub block: Block,
    pub branch: Value,
    /// The position of the latch among the successors.
    pub stay: usize,
}

/// The loops of the graph, each before those that begin earlier. This tidies the graph.
pub fn loops(graph: &mut Graph) -> Vec<Loop> {
    let is_crowded = |&header: &Block| graph.cfg[header].preds.len() > 2;
    for header in Vec::from_iter(graph.cfg.headers().filter(is_crowded)) {
        let preds = graph.cfg[header].preds.iter();
        let (latches, entries): (Vec<Block>, Vec<Block>) =
            preds.partition(|&&pred| graph.cfg.loop_contains(header, pred));
        if entries.len() > 1 {
            graph.gather(&entries, header);
        }
        if latches.len() > 1 && latches.len() * graph.params(header).len() <= MAX_GATHERED {
            graph.gather(&latches, header);
        }
    }
    if graph.is_reshaped() {
        graph.tidy();
    }
    let (cfg, mut all) = (&graph.cfg, Vec::new());
    let mut heights = Table::filled(0, cfg.len());
    for header in cfg.headers().rev() {
        let height = heights[header.index()];
        if let Some(outer) = cfg[header].outer_header {
            heights[outer.index()] = heights[outer.index()].max(height + 1);
        }
        let preds = &cfg[header].preds;
        let find = |inside| {
            preds
                .iter()
                .copied()
                .find(|&pred| cfg.loop_contains(header, pred) == inside)
        };
        all.extend(
            find(false)
                .filter(|_| height < MAX_HEIGHT)
                .map(|preheader| Loop {
                    header,
                    preheader,
                    latch: find(true).filter(|_| preds.len() == 2),
                    is_innermost: height == 0,
                    size: cfg.loop_size(header),
                }),
        );
    }
    all
}

/// Keeps one way into a loop that a step has led several edges to, which spares tidying twice.
pub fn join_entries(graph: &mut Graph, header: Block, latch: Block) {
    let mut entries = graph.cfg[header].preds.clone();
    entries.retain(|pred| *pred != latch);
    if entries.len() > 1 {
        graph.gather(&entries, header);
    }
}

impl Loop {
    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = Block> + use<> {
        (self.header.index()..self.header.index() + self.size).map(Block::new)
    }

    pub fn contains(&self, block: Block) -> bool {
        block.index().wrapping_sub(self.header.index()) < self.size
    }

    pub fn is_invariant(&self, graph: &Graph, value: Value) -> bool {
        !self.contains(graph.block(value))
    }

    pub fn nodes(&self, graph: &Graph) -> impl Iterator<Item = Value> {
        self.blocks().flat_map(|block| graph.nodes(block))
    }

    /// Where what is computed before the loop goes.
    pub fn entry(&self, graph: &Graph) -> Place {
        graph.exit(self.preheader)
    }

    /// The node by which a step names the loop.
    pub fn name(&self, graph: &Graph) -> Value {
        (self.test(graph)).map_or(graph.terminator(self.header), |test| test.branch)
    }

    /// Its weight, unless that is over `limit`.
    pub fn weight(&self, graph: &Graph, limit: u32) -> Option<u32> {
        let mut weights = self.nodes(graph).map(|value| weight(graph, value));
        weights.try_fold(0, |total, own| {
            Some(total + own).filter(|&sum| sum <= limit)
        })
    }

    pub fn has_calls(&self, graph: &Graph) -> bool {
        self.nodes(graph)
            .any(|value| graph.op(value) == Op::Intrinsic)
    }

    /// Whether each iteration makes a call that may write. That outweighs the loop's own work,
    /// and keeps its loads inside.
    pub fn always_calls(&self, graph: &Graph, job: Job) -> bool {
        let may_write =
            |value| graph.op(value) == Op::Intrinsic && !conduct::only_reads(graph, job, value);
        std::iter::successors(self.latch, |&block| graph.cfg[block].idom)
            .take_while(|&block| self.contains(block))
            .any(|block| graph.nodes(block).any(may_write))
    }

    /// Each edge that leaves the loop.
    pub fn exits(&self, graph: &Graph) -> impl Iterator<Item = (Block, Block)> {
        let edges = |block: Block| {
            graph.cfg[block]
                .succs
                .iter()
                .map(move |&succ| (block, succ))
        };
        self.blocks()
            .flat_map(edges)
            .filter(|&(_, succ)| !self.contains(succ))
    }

    /// Whether the only edge that leads back is the latch's.
    pub fn has_one_cycle(&self, graph: &Graph) -> bool {
        let is_entered_from_above = |block| graph.cfg[block].preds.iter().all(|&pred| pred < block);
        self.latch.is_some() && self.blocks().skip(1).all(is_entered_from_above)
    }

    pub fn test(&self, graph: &Graph) -> Option<Test> {
        let latch = self.latch?;
        let [block] = graph.cfg[latch].preds[..] else {
            return None;
        };
        let (branch, succs) = (graph.terminator(block), &graph.cfg[block].succs);
        let stay = usize::from(succs[0] != latch);
        let is_quiet = graph
            .nodes(latch)
            .all(|v| graph.op(v).is_pure() || graph.op(v) == Op::Jump);
        let is_own = graph.cfg[block].loop_header == Some(self.header);
        (graph.op(branch) == Op::Brif && !self.contains(succs[1 - stay]) && is_quiet && is_own)
            .then_some(Test {
                block,
                branch,
                stay,
            })
    }
}
