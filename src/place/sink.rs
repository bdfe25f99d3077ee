//! Moves a value down to the paths that use it.

use crate::analysis::memory::Location;
use crate::cfg::Block;
use crate::dag::{Access, Graph, Op, Place, Value};
use crate::job::Job;
use crate::rules::Rewriter;
use crate::watch::Step;
use cranelift_codegen::entity::EntityRef;

/// A value with more uses is needed nearly everywhere.
const MAX_USES: u32 = 16;
/// How many nodes a load may pass within its block.
const MAX_DISTANCE: usize = 48;

pub fn run(rewriter: &mut Rewriter) {
    // How many branches must go one way for a block to run.
    let mut guards = vec![0u32; rewriter.graph.cfg.len()];
    for block in rewriter.graph.cfg.blocks() {
        let info = &rewriter.graph.cfg[block];
        if let Some(idom) = info.idom {
            guards[block.index()] = guards[idom.index()] + u32::from(info.preds.len() == 1);
        }
    }
    let mut values = Vec::new();
    for block in rewriter.graph.cfg.blocks().rev() {
        let graph = &*rewriter.graph;
        values.extend(
            graph
                .nodes_backwards(block)
                .filter(|&value| can_move(graph, value)),
        );
        for value in values.drain(..) {
            let target = lowest_block(rewriter.graph, value);
            if let Some(target) =
                target.filter(|target| guards[target.index()] > guards[block.index()])
                && !holds_operands(rewriter.graph, value)
                && rewriter.takes(Step::Sink, value)
            {
                let place = first_use(rewriter.graph, value, target);
                rewriter.graph.move_to(value, place);
            }
        }
    }
}

/// Moves a load below the stores that cannot change it, to its only user, which may absorb it.
pub fn loads(rewriter: &mut Rewriter) {
    for load in rewriter.graph.values().rev() {
        if let Some(user) = user_beyond_stores(rewriter.graph, rewriter.job, load)
            && rewriter.takes(Step::Sink, load)
        {
            rewriter.graph.move_to(load, rewriter.graph.place(user));
        }
    }
}

fn user_beyond_stores(graph: &Graph, job: Job, load: Value) -> Option<Value> {
    if graph.op(load) != Op::Load || graph.uses(load) != 1 || graph.is_pinned(load) {
        return None;
    }
    let user = graph
        .users(load)
        .next()
        .filter(|&user| graph.block(user) == graph.block(load))?;
    let mut location = None;
    for value in graph.nodes_from(load).take(MAX_DISTANCE) {
        match graph.op(value) {
            _ if value == user => return location.map(|_| user),
            Op::Intrinsic | Op::MaskedStore => return None,
            Op::Store => {
                let own: &Location = location.get_or_insert_with(|| Location::of(graph, job, load));
                if own.is_changed_by(&Location::of(graph, job, value)) {
                    return None;
                }
            }
            _ => {}
        }
    }
    None
}

fn can_move(graph: &Graph, value: Value) -> bool {
    let node = graph.node(value);
    node.op.is_pure() || node.op == Op::Load && node.imm::<Access>().is_constant()
}

/// The last block that comes before every use, and is in no loop that the value is not in.
fn lowest_block(graph: &Graph, value: Value) -> Option<Block> {
    let (cfg, home) = (&graph.cfg, graph.block(value));
    let mut blocks = graph.each_use(value).map(|found| graph.use_block(found));
    let first = blocks.next().filter(|_| graph.uses(value) <= MAX_USES)?;
    let below = |block: Block| Some(block).filter(|&block| block != home);
    let mut lowest = blocks.try_fold(below(first)?, |a, b| below(cfg.common_dominator(a, b)))?;
    while let Some(header) = cfg[lowest]
        .loop_header
        .filter(|&h| !cfg.loop_contains(h, home))
    {
        lowest = cfg[header].idom?;
    }
    below(lowest)
}

/// Whether moving the value would keep more registers occupied than it frees, or part it from a
/// load that its instruction can absorb.
fn holds_operands(graph: &Graph, value: Value) -> bool {
    let is_left_behind = |&operand: &Value| {
        graph.uses(operand) == 1 && !graph.op(operand).floats() && !can_move(graph, operand)
    };
    let is_absorbed = |operand: Value| {
        graph.op(operand) == Op::Load && graph.block(operand) == graph.block(value)
    };
    // The next value of a loop's parameter wants that one's register.
    let is_carried = |operand: Value| {
        graph.op(operand) == Op::Param
            && graph.cfg[graph.block(value)].loop_header == Some(graph.block(operand))
    };
    let leaves_loop = graph.users(value).any(|user| {
        graph.cfg[graph.block(user)].loop_depth < graph.cfg[graph.block(value)].loop_depth
    });
    graph.operands(value).filter(is_left_behind).count() > 1
        || graph
            .operands(value)
            .filter(is_left_behind)
            .any(is_absorbed)
        || leaves_loop && graph.operands(value).any(is_carried)
}

/// Just before the first user in a block, or else at its end.
fn first_use(graph: &Graph, value: Value, block: Block) -> Place {
    let here = graph
        .users(value)
        .filter(|&user| graph.block(user) == block && graph.op(user) != Op::Param);
    let first = here.min_by_key(|&user| graph.sequence(user));
    first.map_or(graph.exit(block), |user| graph.place(user))
}
