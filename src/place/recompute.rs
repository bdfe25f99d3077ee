//! Computes a cheap value again in each block that uses it, where its operand is at hand anyway.

use crate::cfg::Block;
use crate::dag::{Graph, Op, Use, Value};
use crate::rules::Rewriter;
use crate::watch::Step;
use rustc_hash::{FxHashMap, FxHashSet};

/// A loop that needs more values than this from outside has no register to spare.
const ROOM: usize = 9;
/// Nor has one of more blocks than this.
const MAX_ROOMY_BLOCKS: usize = 16;
/// A value with more uses is taken to be live to the end.
const MAX_USES: u32 = 32;

pub fn run(rewriter: &mut Rewriter, cheap: &[Value]) {
    let mut roomy = FxHashMap::default();
    let mut uses = Vec::new();
    for &value in cheap {
        let graph = &*rewriter.graph;
        let (home, operand) = (graph.block(value), graph.args(value)[0]);
        let elsewhere =
            |found: &Use| graph.block(found.user) != home && graph.op(found.user) != Op::Param;
        uses.extend(graph.each_use(value).filter(elsewhere));
        if uses.is_empty() {
            continue;
        }
        let last = last_need(graph, operand, value);
        uses.retain(|found| {
            let block = graph.block(found.user);
            match graph.cfg[block]
                .loop_header
                .filter(|&h| !graph.cfg.loop_contains(h, home))
            {
                Some(header) => {
                    last >= Some(header)
                        && !*roomy
                            .entry(header)
                            .or_insert_with(|| has_room(graph, header))
                }
                None => last >= Some(block),
            }
        });
        uses.sort_unstable_by_key(|found| graph.sequence(found.user));
        if !uses.is_empty() && rewriter.takes(Step::Recompute, value) {
            let graph = &mut *rewriter.graph;
            for &Use { user, .. } in &uses {
                let place = graph.place(user).with_source(graph.source(value));
                let again = graph.add(graph.node(value), place);
                graph.replace_operand(user, value, again);
            }
        }
        uses.clear();
    }
}

/// The last block that needs `operand` for anything but `value`. The next value of a loop's
/// counter takes over its register, so for that there is none.
fn last_need(graph: &Graph, operand: Value, value: Value) -> Option<Block> {
    if graph.op(operand) == Op::Param && graph.users(value).any(|user| user == operand) {
        return None;
    }
    if graph.uses(operand) > MAX_USES || matches!(graph.op(operand), Op::StackAddr | Op::Symbol) {
        return graph.cfg.blocks().next_back();
    }
    let others = graph.each_use(operand).filter(|found| found.user != value);
    let until = |found: Use| {
        let block = graph.use_block(found);
        let repeating = graph.cfg[block]
            .loop_header
            .filter(|&h| !graph.cfg.loop_contains(h, graph.block(operand)));
        repeating
            .and_then(|header| graph.cfg.loop_blocks(header).next_back())
            .unwrap_or(block)
    };
    others.map(until).max()
}

fn has_room(graph: &Graph, header: Block) -> bool {
    if graph.cfg.loop_size(header) > MAX_ROOMY_BLOCKS {
        return false;
    }
    let mut held: FxHashSet<Value> = graph.live_params(header).into_iter().collect();
    for value in graph
        .cfg
        .loop_blocks(header)
        .flat_map(|block| graph.nodes(block))
    {
        if graph.op(value) == Op::Intrinsic {
            return false;
        }
        let is_outside =
            |&v: &Value| !graph.op(v).floats() && !graph.cfg.loop_contains(header, graph.block(v));
        held.extend(graph.operands(value).filter(is_outside));
    }
    held.iter()
        .filter(|&&value| graph.ty(value).in_gpr())
        .count()
        <= ROOM
}
