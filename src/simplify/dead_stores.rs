//! Removes the stores that are overwritten, or whose slot is gone, before anything can see them.

use super::calls;
use crate::analysis::conduct;
use crate::analysis::memory::{self, Location, Touch};
use crate::cfg::Block;
use crate::dag::{Access, Graph, Op, Value};
use crate::job::Job;
use crate::rules::Rewriter;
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

pub fn run(rewriter: &mut Rewriter) {
    let mut futures = vec![Future::default(); rewriter.graph.cfg.len()];
    let mut values = Vec::new();
    for block in rewriter.graph.cfg.blocks().rev() {
        let mut future = Future::after(rewriter.graph, block, &futures);
        // The store below, if nothing between it and here has an effect or reads memory.
        let mut next_store = None;
        let graph = &*rewriter.graph;
        values.extend((graph.nodes_backwards(block)).filter(|&v| !graph.op(v).is_pure()));
        for value in values.drain(..) {
            let (graph, job) = (&*rewriter.graph, rewriter.job);
            let is_store = graph.op(value) == Op::Store;
            let is_dead = is_store && future.ignores(graph, job, value, next_store);
            if is_dead && rewriter.takes(Step::DropStore, value) {
                rewriter.graph.unpin(value);
            } else if rewriter.graph.is_live(value) && !calls::drop_if_idle(rewriter, value) {
                future.precede_by(rewriter.graph, job, value);
                next_store = is_store.then_some(value);
            }
        }
        futures[block.index()] = future;
    }
}

impl Future {
    /// A block that comes earlier has no future yet, so a loop that never ends keeps its stores.
    fn after(graph: &Graph, block: Block, futures: &[Future]) -> Future {
        let mut all = graph.cfg[block]
            .succs
            .iter()
            .map(|succ| &futures[succ.index()]);
        let mut joint = all.next().cloned().unwrap_or_default();
        for other in all {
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
        let location = Location::of(graph, job, store);
        let trap = |store| graph.node(store).imm::<Access>().trap;
        if trap(store).is_some() {
            // The next one traps just the same, but at its own source location.
            let place = |store| graph.source(store).map(|inst| job.func.srclocs[inst]);
            return next_store.is_some_and(|next| {
                (trap(next), place(next)) == (trap(store), place(store))
                    && Location::of(graph, job, next).is_same(&location)
            });
        }
        let is_unread =
            |reads: &Vec<Location>| !reads.iter().any(|read| read.may_overlap(&location));
        location.is_in_frame() && self.frame_reads.as_ref().is_some_and(is_unread)
            || self
                .overwritten
                .iter()
                .any(|later| later.covers(&location).is_some())
    }

    fn precede_by(&mut self, graph: &Graph, job: Job, value: Value) {
        match memory::touch(graph, value) {
            Touch::Anything if conduct::is_return(graph, job, value) => {
                self.frame_reads = Some(Vec::new());
                return;
            }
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
        if memory::may_trap(graph, value) {
            self.overwritten.retain(|later| !later.has_escaped());
            self.frame_reads = None;
        }
    }
}
