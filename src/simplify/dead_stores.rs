//! Removes the stores that are overwritten, or whose slot is gone, before anything can see them.

use super::calls;
use crate::analysis::conduct;
use crate::analysis::memory::{self, Location, Touch};
use crate::cfg::Block;
use crate::dag::{Access, Graph, Op, Value};
use crate::job::Job;
use crate::rules::Rewriter;
use crate::table::{Table, elements};
use crate::watch::Step;
use cranelift_codegen::entity::EntityRef;

/// How many locations are followed at once.
const MAX_LOCATIONS: usize = 16;

/// What every path from a point does before it reads memory.
#[derive(Clone, Default)]
struct Future {
    overwritten: Vec<Location>,
    /// If all return, the parts of the frame that they read first.
    frame_reads: Option<Vec<Location>>,
}

elements!(Future);

/// Returns the blocks that keep several stores which cannot trap, from the last up.
pub fn run(rewriter: &mut Rewriter) -> Table<Block> {
    let mut futures = Table::from_iter(rewriter.graph.cfg.blocks().map(|_| Future::default()));
    let (mut values, mut crowded) = (Table::new(), Table::new());
    for block in rewriter.graph.cfg.blocks().rev() {
        let mut future = Future::after(rewriter.graph, block, &mut futures);
        // The store below, if nothing between it and here has an effect or reads memory.
        let (mut next_store, mut plain_stores) = (None, 0);
        let graph = &*rewriter.graph;
        let matters = |&value: &Value| {
            !graph.op(value).is_pure() && !matches!(graph.op(value), Op::Jump | Op::Brif)
        };
        values.clear();
        (graph.nodes_backwards(block).filter(matters)).for_each(|value| values.push(value));
        for &value in values.iter() {
            let (graph, job) = (&*rewriter.graph, rewriter.job);
            let is_store = graph.op(value) == Op::Store;
            let is_dead = is_store && future.ignores(graph, job, value, next_store);
            if is_dead && rewriter.takes(Step::DropStore, value) {
                rewriter.graph.unpin(value);
            } else if rewriter.graph.is_live(value) && !calls::drop_if_idle(rewriter, value) {
                future.precede_by(rewriter.graph, job, value);
                next_store = is_store.then_some(value);
                plain_stores += u32::from(is_store && !memory::may_trap(rewriter.graph, value));
            }
        }
        crowded.extend((plain_stores > 1).then_some(block));
        futures[block.index()] = future;
    }
    crowded
}

impl Future {
    /// A block that comes earlier has no future yet, so a loop that never ends keeps its stores.
    fn after(graph: &Graph, block: Block, futures: &mut [Future]) -> Future {
        let Some((&first, others)) = graph.cfg[block].succs.split_first() else {
            return Future::default();
        };
        let mut joint = match graph.cfg[first].preds.len() {
            1 => std::mem::take(&mut futures[first.index()]),
            _ => futures[first.index()].clone(),
        };
        for other in others.iter().map(|succ| &futures[succ.index()]) {
            let is_covered =
                |own: &Location| other.overwritten.iter().any(|o| o.covers(own).is_some());
            joint.overwritten.retain(is_covered);
            let reads = joint.frame_reads.take().zip(other.frame_reads.as_ref());
            let reads = reads.map(|(own, other)| [&own[..], other].concat());
            joint.frame_reads = reads.filter(|reads| reads.len() <= MAX_LOCATIONS);
        }
        joint
    }

    fn ignores(&self, graph: &Graph, job: Job, store: Value, next_store: Option<Value>) -> bool {
        let trap = |store| graph.node(store).imm::<Access>().trap;
        if trap(store).is_some() {
            // The next one traps just the same, but at its own source location.
            let place = |store| graph.source(store).map(|inst| job.func.srclocs[inst]);
            return next_store.is_some_and(|next| {
                (trap(next), place(next)) == (trap(store), place(store))
                    && Location::of(graph, job, next).is_same(&Location::of(graph, job, store))
            });
        }
        if self.overwritten.is_empty() && self.frame_reads.is_none() {
            return false;
        }
        let location = Location::of(graph, job, store);
        let is_unread =
            |reads: &Vec<Location>| !reads.iter().any(|read| read.may_overlap(&location));
        location.is_in_frame() && self.frame_reads.as_ref().is_some_and(is_unread)
            || self
                .overwritten
                .iter()
                .any(|later| later.covers(&location).is_some())
    }

    fn precede_by(&mut self, graph: &Graph, job: Job, value: Value) {
        let may_trap = memory::may_trap(graph, value);
        match memory::touch(graph, value) {
            Touch::Anything if conduct::is_return(graph, job, value) => {
                self.frame_reads = graph.may_have(Op::StackAddr).then(Vec::new);
                return;
            }
            // What it reaches is forgotten just below.
            Touch::Read | Touch::Write
                if may_trap && graph.node(value).imm::<Access>().private.is_none() => {}
            Touch::Read if !self.overwritten.is_empty() || self.frame_reads.is_some() => {
                let read = Location::of(graph, job, value);
                self.overwritten.retain(|later| !later.may_overlap(&read));
                self.frame_reads
                    .take_if(|reads| reads.len() == MAX_LOCATIONS);
                self.frame_reads
                    .iter_mut()
                    .for_each(|reads| reads.push(read));
            }
            Touch::Write => {
                if self.overwritten.len() == MAX_LOCATIONS {
                    self.overwritten.remove(0);
                }
                self.overwritten.push(Location::of(graph, job, value));
            }
            _ => {}
        }
        if may_trap {
            self.overwritten.retain(|later| !later.has_escaped());
            self.frame_reads = None;
        }
    }
}
