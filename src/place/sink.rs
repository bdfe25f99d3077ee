//! Moves a value down to the paths that use it.

use crate::analysis::memory::{self, Location, Touch};
use crate::cfg::Block;
use crate::dag::{Access, Graph, Op, Place, Value};
use crate::job::Job;
use crate::rules::Rewriter;
use crate::table::{Table, elements};
use crate::watch::Step;
use cranelift_codegen::entity::EntityRef;

/// A value with more uses is needed nearly everywhere.
const MAX_USES: u32 = 16;
/// How many nodes a load may pass within its block.
const MAX_DISTANCE: usize = 48;
/// And how many branches.
const MAX_BLOCKS: usize = 8;

elements!(Option<(Value, Value)>);

/// Returns the cheap values, each before its operands.
pub fn run(rewriter: &mut Rewriter) -> Table<Value> {
    // How many branches must go one way for a block to run.
    let mut guards = Table::filled(0u32, rewriter.graph.cfg.len());
    for block in rewriter.graph.cfg.blocks() {
        let info = &rewriter.graph.cfg[block];
        if let Some(idom) = info.idom {
            guards[block.index()] = guards[idom.index()] + u32::from(info.preds.len() == 1);
        }
    }
    let mut writes = Writes(Table::filled(None, rewriter.graph.cfg.len()));
    let (mut values, mut cheap) = (Table::new(), Table::new());
    for block in rewriter.graph.cfg.blocks().rev() {
        let graph = &*rewriter.graph;
        values.clear();
        for value in graph.nodes_backwards(block) {
            if matches!(memory::touch(graph, value), Touch::Write | Touch::Anything) {
                writes.0[block.index()].get_or_insert((value, value)).0 = value;
            }
            if !graph.is_pinned(value) {
                values.push(value);
            }
        }
        let leads_on = !graph.cfg[block].succs.is_empty();
        for &value in values.iter() {
            let graph = &*rewriter.graph;
            if graph.is_cheap(&graph.node(value)) {
                cheap.push(value);
            }
            if leads_on
                && (graph.op(value).is_pure() || graph.op(value) == Op::Load)
                && let Some(target) = lowest_block(graph, value)
                && guards[target.index()] > guards[block.index()]
                && writes.allow(graph, value, target)
                && !holds_operands(graph, value, |operand| writes.allow(graph, operand, target))
                && rewriter.takes(Step::Sink, value)
            {
                let graph = &mut *rewriter.graph;
                let mut place = first_use(graph, value, target);
                if let Some((first, _)) =
                    writes.0[target.index()].filter(|_| !can_move(graph, value))
                    && graph.comes_before(first, place)
                {
                    place = graph.place(first);
                }
                graph.move_to(value, place);
            }
        }
    }
    cheap
}

/// The first and the last node that may write memory, for each block that has been passed.
struct Writes(Table<Option<(Value, Value)>>);

impl Writes {
    /// Whether a value is the same at the start of a block below.
    fn allow(&self, graph: &Graph, value: Value, mut target: Block) -> bool {
        if can_move(graph, value) {
            return true;
        } else if graph.op(value) != Op::Load || graph.is_pinned(value) {
            return false;
        }
        for _ in 0..MAX_BLOCKS {
            let [above] = graph.cfg[target].preds[..] else {
                break;
            };
            match self.0[above.index()] {
                None if above != graph.block(value) => target = above,
                last => {
                    return above == graph.block(value)
                        && last
                            .is_none_or(|(_, last)| graph.comes_before(last, graph.place(value)));
                }
            }
        }
        false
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
fn holds_operands(graph: &Graph, value: Value, can_follow: impl Fn(Value) -> bool) -> bool {
    let is_left_behind = |&operand: &Value| {
        graph.uses(operand) == 1 && !graph.op(operand).floats() && !can_follow(operand)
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
