//! Moves what does not change in a loop in front of it, from the innermost loop outwards.

use super::form::{self, Loop};
use crate::analysis::Shares;
use crate::analysis::memory::{self, Location, Touch, Writes};
use crate::cfg::Block;
use crate::dag::{Access, Graph, NOTHING, Op, Value};
use crate::job::Job;
use crate::rules::Rewriter;
use crate::table::Table;
use crate::watch::Step;
use cranelift_codegen::entity::EntityRef;

/// What runs in fewer of a loop's iterations is not worth a register.
const LEAST_SHARE: f32 = 0.1;

/// What the first iteration is known to do up to some node.
pub struct Progress {
    /// The block that every way round passes last.
    last: Block,
    /// Whether nothing has had the chance to leave the loop.
    is_undisturbed: bool,
    has_stored: bool,
}

impl Progress {
    pub fn new(graph: &Graph, one: &Loop) -> Progress {
        let latches = graph.cfg[one.header]
            .preds
            .iter()
            .copied()
            .filter(|&pred| one.contains(pred));
        Progress {
            last: (latches.reduce(|a, b| graph.cfg.common_dominator(a, b))).unwrap_or(one.header),
            is_undisturbed: true,
            has_stored: false,
        }
    }

    /// Whether the next node runs whenever the loop is entered.
    pub fn reaches(&self, graph: &Graph, value: Value) -> bool {
        self.is_undisturbed && graph.cfg.dominates(graph.block(value), self.last)
    }

    /// Takes in the nodes of the loop, in order.
    pub fn pass(&mut self, graph: &Graph, one: &Loop, value: Value) {
        self.has_stored |= matches!(memory::touch(graph, value), Touch::Write);
        self.is_undisturbed &= !memory::may_trap(graph, value);
        if matches!(graph.op(value), Op::Jump | Op::Brif | Op::BrTable) {
            let block = graph.block(value);
            let goes_on = |&succ: &Block| succ > block && one.contains(succ);
            self.is_undisturbed &= graph.cfg[block].succs.iter().all(goes_on);
        }
    }
}

/// Returns whether a load has moved that may now meet a store or another load.
pub fn run(rewriter: &mut Rewriter) -> bool {
    let mut has_moved_load = false;
    let loops = form::loops(rewriter.graph);
    let (shares, mut writes) = (Shares::new(rewriter.graph), None);
    let mut values = Table::new();
    for one in &loops {
        let (job, mut spared) = (rewriter.job, None);
        let mut progress = Progress::new(rewriter.graph, one);
        for block in one.blocks() {
            if rewriter.graph.cfg[block].loop_header != Some(one.header) {
                progress.is_undisturbed = false;
                continue;
            }
            values.extend(rewriter.graph.nodes(block));
            for value in values.drain(..) {
                let graph = &*rewriter.graph;
                let is_invariant = graph.is_live(value)
                    && graph
                        .args(value)
                        .iter()
                        .all(|&v| one.is_invariant(graph, v));
                let spares = |location: &Location| {
                    let spares = spared.get_or_insert_with(|| {
                        let writes = writes.get_or_insert_with(|| Writes::of_loops(graph, job));
                        writes[one.header.index()].spares(graph, job)
                    });
                    spares(location)
                };
                let is_frequent = shares.of(block) >= LEAST_SHARE;
                let moves =
                    is_invariant && may_move(graph, job, value, &progress, is_frequent, spares);
                if moves && rewriter.takes(Step::Hoist, value) {
                    let graph = &mut *rewriter.graph;
                    has_moved_load |= graph.op(value) == Op::Load
                        && !graph.node(value).imm::<Access>().is_constant();
                    graph.relocate(value, one.entry(graph));
                    graph.refresh(value);
                    rewriter.share(value);
                } else if progress.is_undisturbed {
                    progress.pass(rewriter.graph, one, value);
                }
            }
        }
    }
    has_moved_load
}

fn may_move(
    graph: &Graph,
    job: Job,
    value: Value,
    progress: &Progress,
    is_frequent: bool,
    spares: impl FnOnce(&Location) -> bool,
) -> bool {
    use Op::*;
    let node = graph.node(value);
    // What traps there must find memory as it would have.
    let runs_first = progress.reaches(graph, value) && !(node.has_effect() && progress.has_stored);
    match node.op {
        Load => {
            let location = Location::of(graph, job, value);
            let is_safe = !node.has_effect() && is_frequent && location.is_inside_slot(graph, job);
            is_movable(graph, job, value)
                || (runs_first || is_safe)
                    && spares(&location.with_readonly(location.readonly && !node.has_effect()))
        }
        Trapz | Trapnz | Udiv | Sdiv | Urem | Srem | FcvtToSint | FcvtToUint => runs_first,
        op => op.is_pure() && is_frequent,
    }
}

/// `can_move` promises that an address is good wherever its value is. One that has been
/// simplified by a branch's facts may be another value above that branch, so only plain ones count.
fn is_movable(graph: &Graph, job: Job, load: Value) -> bool {
    let location = Location::of(graph, job, load);
    let (access, base) = (graph.node(load).imm::<Access>(), location.pointer.base);
    let is_plain = match graph.op(base) {
        Op::Param => graph.block(base) == Block::ENTRY,
        Op::Load => graph.node(base).imm::<Access>().is_constant(),
        op => op == Op::Symbol,
    };
    access.is_constant()
        && access.clif_flags(job.func).can_move()
        && is_plain
        && location.pointer.index == NOTHING
}
