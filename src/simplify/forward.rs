//! Follows what memory is known to hold, so that loads need not read it.

use crate::analysis::conduct;
use crate::analysis::memory::{self, Location, Writes};
use crate::cfg::Block;
use crate::compose::{Composer, can_extract};
use crate::dag::{Graph, NOTHING, Node, Op, Value, Values};
use crate::rules::Rewriter;
use crate::table::{Table, elements};
use crate::watch::Step;
use cranelift_codegen::CodegenResult;
use cranelift_codegen::entity::EntityRef;
use smallvec::SmallVec;
use std::ops::Range;

/// How many locations are followed at once. The oldest is forgotten first.
const MAX_KNOWN: usize = 32;
/// Nothing is known at a join with more edges, and no load moves to one of more than half as many.
const MAX_EDGES: usize = 8;
/// How many nodes a load may stand from the start of a join that it leaves.
const MAX_DISTANCE: usize = 24;
/// How many levels of an address are computed again on an edge.
const MAX_TRANSLATED: u32 = 4;

#[derive(Clone, Copy)]
struct Known {
    location: Location,
    value: Value,
    /// Whether it was stored, which shows that a store to it cannot trap.
    is_written: bool,
}

elements!(Known, Range<usize>);

/// A position in [`Memory::facts`].
type FactId = u32;

pub struct Memory {
    /// All that has been known anywhere. Blocks share these, and list them by position.
    facts: Table<Known>,
    known: Table<FactId>,
    /// Where `known` stands in `saved`, if it has not changed since it came from there.
    origin: Option<Range<usize>>,
    saved: Table<FactId>,
    /// What was known at the end of each block, as a part of `saved`.
    at_exit: Table<Range<usize>>,
    /// What each loop writes, once that has been needed.
    loops: Option<Table<Writes>>,
}

impl Memory {
    pub fn new(graph: &Graph) -> Memory {
        Memory {
            facts: Table::with_capacity(graph.len() / 4),
            known: Table::new(),
            origin: None,
            saved: Table::with_capacity(graph.len()),
            at_exit: Table::filled(0..0, graph.cfg.len()),
            loops: None,
        }
    }

    fn after(&self, block: Block) -> &[FactId] {
        &self.saved[self.at_exit[block.index()].clone()]
    }

    /// From the newest.
    fn each<'a>(&'a self, list: &'a [FactId]) -> impl Iterator<Item = &'a Known> {
        list.iter().rev().map(|&id| &self.facts[id as usize])
    }

    fn record(&mut self, known: Known) -> FactId {
        self.facts.push(known);
        self.facts.len() as FactId - 1
    }

    pub fn enter(&mut self, rewriter: &mut Rewriter, block: Block) {
        let cfg = &rewriter.graph.cfg;
        let preds = &cfg[block].preds;
        if let [pred] = preds[..] {
            let range = self.at_exit[pred.index()].clone();
            if self.origin.as_ref() != Some(&range) {
                self.known.clear();
                self.known.extend_from_slice(&self.saved[range.clone()]);
                self.origin = Some(range);
            }
            return;
        }
        self.known.clear();
        self.origin = None;
        let repeats = |pred: Block| cfg.loop_contains(block, pred);
        let entries = preds.iter().copied().filter(|&pred| !repeats(pred));
        let fewest = entries.clone().min_by_key(|&pred| self.after(pred).len());
        let Some(fewest) = fewest.filter(|&pred| !self.after(pred).is_empty()) else {
            return;
        };
        if entries.count() > MAX_EDGES {
            return;
        }
        let mut candidates = SmallVec::<[FactId; MAX_KNOWN]>::from_slice(self.after(fewest));
        if cfg.is_header(block) {
            let loops =
                (self.loops).get_or_insert_with(|| Writes::of_loops(rewriter.graph, rewriter.job));
            let spares = loops[block.index()].spares(rewriter.graph, rewriter.job);
            candidates.retain(|&mut id| spares(&self.facts[id as usize].location));
        }
        for &id in candidates.iter() {
            if let Some(joined) = self.join(rewriter.graph, block, id) {
                self.known.push(joined);
            }
        }
    }

    /// What every way into a block knows of a location. Where they differ, a new parameter holds
    /// it, which stays dead unless a load wants it.
    fn join(&mut self, graph: &mut Graph, block: Block, id: FactId) -> Option<FactId> {
        let repeats = |pred| graph.cfg.loop_contains(block, pred);
        let preds = &graph.cfg[block].preds;
        if preds
            .iter()
            .all(|&pred| repeats(pred) || self.after(pred).contains(&id))
        {
            return Some(id);
        }
        let mut known = self.facts[id as usize];
        let ty = graph.ty(known.value);
        let (mut incoming, mut differs) = (Values::new(), false);
        known.value = graph.resolve(known.value);
        for &pred in preds {
            if repeats(pred) {
                incoming.push(NOTHING);
                continue;
            }
            let mut others = self.each(self.after(pred));
            let other = others.find(|other| other.location.is_same(&known.location))?;
            let value = Some(graph.resolve(other.value)).filter(|&value| graph.ty(value) == ty)?;
            differs |= value != known.value;
            known.is_written &= other.is_written;
            incoming.push(value);
        }
        if differs && !incoming.contains(&NOTHING) {
            known.value = graph.add_param(block, ty, incoming);
        } else if differs {
            return None;
        }
        Some(self.record(known))
    }

    pub fn leave(&mut self, block: Block) {
        let range = self.origin.get_or_insert_with(|| {
            self.saved.extend_from_slice(&self.known);
            self.saved.len() - self.known.len()..self.saved.len()
        });
        self.at_exit[block.index()] = range.clone();
    }

    /// Takes in a load or a write, and removes it if it is needless.
    pub fn pass(&mut self, rewriter: &mut Rewriter, value: Value) -> CodegenResult<()> {
        let node = rewriter.graph.node(value);
        if !matches!(node.op, Op::Load | Op::Store) {
            if !conduct::only_reads(rewriter.graph, rewriter.job, value) {
                self.retain(|location| location.readonly || !location.has_escaped());
            }
            return Ok(());
        }
        let location = Location::of(rewriter.graph, rewriter.job, value);
        let known = if node.op == Op::Store {
            if self.is_needless(rewriter.graph, value, &location)
                && rewriter.takes(Step::DropStore, value)
            {
                rewriter.graph.unpin(value);
                return Ok(());
            }
            self.retain(|other| !other.is_changed_by(&location));
            Known {
                location,
                value: node.args[0],
                is_written: true,
            }
        } else if let Some((whole, skip)) = self.find(rewriter.graph, &self.known, &location) {
            if rewriter.takes(Step::ForwardLoad, value) {
                let part = Composer::before(rewriter.graph, value).extract(whole, skip, node.ty);
                rewriter.graph.replace(value, part);
                rewriter.settle(part)?;
            }
            return Ok(());
        } else {
            self.move_to_edge(rewriter, value, &location);
            // A readonly load that traps is known only until a call may have unmapped it.
            let readonly = location.readonly && !node.has_effect();
            Known {
                location: location.with_readonly(readonly),
                value,
                is_written: false,
            }
        };
        if self.known.len() == MAX_KNOWN {
            self.known.remove(0);
        }
        let id = self.record(known);
        self.known.push(id);
        self.origin = None;
        Ok(())
    }

    fn retain(&mut self, keeps: impl Fn(&Location) -> bool) {
        let before = self.known.len();
        self.known
            .retain(|&id| keeps(&self.facts[id as usize].location));
        self.origin.take_if(|_| self.known.len() < before);
    }

    fn is_needless(&self, graph: &Graph, store: Value, location: &Location) -> bool {
        self.each(&self.known).any(|known| {
            known.location.is_same(location)
                && graph.resolve(known.value) == graph.args(store)[0]
                && (known.is_written || !memory::may_trap(graph, store))
        })
    }

    /// Replaces a load at the start of a join by a parameter, if at most one edge must load it.
    fn move_to_edge(
        &self,
        rewriter: &mut Rewriter,
        load: Value,
        location: &Location,
    ) -> Option<()> {
        let (graph, job) = (&mut *rewriter.graph, rewriter.job);
        let (block, node) = (graph.block(load), graph.node(load));
        let preds = &graph.cfg[block].preds;
        if !(2..=MAX_EDGES / 2).contains(&preds.len()) || node.has_effect() {
            return None;
        }
        let preds = preds.clone();
        let is_alike = |known: &Known| {
            (known.location.offset, known.location.bytes) == (location.offset, location.bytes)
        };
        let hopeful = preds
            .iter()
            .filter(|&&pred| self.each(self.after(pred)).any(is_alike));
        if preds.iter().any(|&pred| pred >= block) || hopeful.count() + 1 < preds.len() {
            return None;
        }
        let is_harmless = |&value: &Value| match graph.op(value) {
            Op::Store => {
                !memory::may_trap(graph, value)
                    && !location.is_changed_by(&Location::of(graph, job, value))
            }
            _ => !graph.is_pinned(value),
        };
        let earlier = graph.nodes(block).take(MAX_DISTANCE);
        earlier
            .take_while(is_harmless)
            .find(|&value| value == load)?;

        let mut sources = SmallVec::<[_; 4]>::new();
        for &pred in &preds {
            let address = translate(graph, node.args[0], block, pred, MAX_TRANSLATED)?;
            let there = Location::at(graph, job, load, address);
            sources.push((pred, address, self.find(graph, self.after(pred), &there)));
        }
        let missing = sources.iter().filter(|source| source.2.is_none()).count();
        if missing > usize::from(job.may_grow()) || !rewriter.takes(Step::LoadOnEdge, load) {
            return None;
        }
        let graph = &mut *rewriter.graph;
        let incoming = sources.into_iter().map(|(pred, address, found)| {
            let place = graph.exit(pred).with_source(graph.source(load));
            let mut composer = Composer::at(graph, place);
            match found {
                Some((whole, skip)) => composer.extract(whole, skip, node.ty),
                None => composer.node(Node::new(Op::Load, node.ty, &[address]).with(node.imm)),
            }
        });
        let incoming = incoming.collect();
        let param = graph.add_param(block, node.ty, incoming);
        graph.replace(load, param);
        Some(())
    }

    /// A value that holds the location's bytes, and how far into it they begin. A part of what was
    /// loaded is quicker loaded again than cut out.
    fn find(&self, graph: &Graph, list: &[FactId], location: &Location) -> Option<(Value, u32)> {
        self.each(list).find_map(|known| {
            let (skip, value) = (known.location.covers(location)?, graph.resolve(known.value));
            let is_whole = known.location.bytes == location.bytes;
            let fits = can_extract(graph.ty(value).bytes(), skip, location.bytes);
            (fits && (is_whole || known.is_written)).then_some((value, skip))
        })
    }
}

/// What a value of `block` would be, computed on the edge from `pred`.
fn translate(
    graph: &mut Graph,
    value: Value,
    block: Block,
    pred: Block,
    depth: u32,
) -> Option<Value> {
    let mut node = graph.node(value);
    match node.op {
        _ if graph.block(value) != block => return Some(value),
        Op::Param => return Some(graph.argument(value, pred)),
        op if !op.is_pure() || depth == 0 => return None,
        _ => {}
    }
    for operand in &mut node.args {
        *operand = translate(graph, *operand, block, pred, depth - 1)?;
    }
    let place = graph.exit(pred).with_source(graph.source(value));
    Some(Composer::at(graph, place).node(node))
}
