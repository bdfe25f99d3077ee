//! Cuts a slot into fields, and makes each a variable.

use super::survey::Slot;
use crate::cfg::Block;
use crate::compose::{Composer, can_extract};
use crate::dag::{Frontiers, Graph, NOTHING, Op, Value, Variable};
use crate::job::Job;
use crate::types::Type;
use smallvec::SmallVec;
use std::ops::Range;

/// Beyond this, most fields would only move from the slot to the spill area.
const MAX_FIELDS: usize = 128;

struct Field {
    start: u32,
    ty: Type,
}

impl Field {
    fn end(&self) -> u32 {
        self.start + self.ty.bytes()
    }
}

/// In order. A store writes whole fields. A load reads whole fields, or a part of one.
pub struct Fields(Vec<Field>);

/// An access, and where in the slot it begins.
type Placed = (Value, u32);

impl Fields {
    pub fn plan(graph: &Graph, job: Job, slot: &Slot) -> Option<Fields> {
        let size = job.func.sized_stack_slots[slot.id].size;
        let mut spans = Vec::with_capacity(slot.accesses.len());
        for &(access, offset) in &slot.accesses {
            let (start, ty) = (u32::try_from(offset?).ok()?, graph.ty(access));
            let end = start.checked_add(ty.bytes()).filter(|&end| end <= size)?;
            spans.push((start, end, graph.op(access) == Op::Store, ty));
        }
        spans.sort_unstable();
        spans.dedup();
        if spans.len() > 8 * MAX_FIELDS {
            return None;
        }
        let written = spans.iter().filter(|span| span.2);
        let mut cuts: Vec<u32> = written.clone().flat_map(|span| [span.0, span.1]).collect();
        let mut fields = Fields::between(&mut cuts, &spans);
        // A load that straddles fields must take them whole, and its cuts may make another do so.
        while let Some(&(start, end, ..)) = spans.iter().find(|span| !fields.serve(span.0..span.1))
        {
            let before = cuts.len();
            cuts.extend([start, end]);
            fields = Fields::between(&mut cuts, &spans);
            if cuts.len() == before || fields.0.len() > MAX_FIELDS {
                return None;
            }
        }
        (fields.0.len() <= MAX_FIELDS).then_some(fields)
    }

    fn between(cuts: &mut Vec<u32>, spans: &[(u32, u32, bool, Type)]) -> Fields {
        cuts.sort_unstable();
        cuts.dedup();
        let mut fields = Vec::new();
        for pair in cuts.windows(2) {
            let (mut start, end) = (pair[0], pair[1]);
            let is_reached = spans.iter().any(|span| span.0 <= start && end <= span.1);
            while is_reached && start < end {
                let bytes = 1 << (end - start).ilog2();
                let exact = spans
                    .iter()
                    .filter(|span| (span.0, span.1) == (start, start + bytes));
                // Floats are often copied as integers, and seldom the other way round.
                let ty = exact.map(|span| span.3).max();
                let plain = Type::int(8 * bytes).filter(|ty| ty.in_gpr());
                let ty = ty.or(plain).unwrap_or(Type::I8X16);
                fields.push(Field { start, ty });
                start += bytes;
            }
        }
        Fields(fields)
    }

    fn within(&self, bytes: &Range<u32>) -> Range<usize> {
        let first = self.0.partition_point(|field| field.end() <= bytes.start);
        first..self.0.partition_point(|field| field.start < bytes.end)
    }

    fn serve(&self, bytes: Range<u32>) -> bool {
        let size = bytes.end - bytes.start;
        match &self.0[self.within(&bytes)] {
            [whole] if whole.start <= bytes.start && bytes.end <= whole.end() => {
                can_extract(whole.ty.bytes(), bytes.start - whole.start, size)
            }
            parts => {
                let fits = |part: &Field| {
                    let skip = part.start.checked_sub(bytes.start);
                    skip.is_some_and(|skip| can_extract(size, skip, part.ty.bytes()))
                };
                parts.iter().all(fits)
                    && parts.iter().map(|part| part.ty.bytes()).sum::<u32>() == size
            }
        }
    }

    pub fn promote(
        &self,
        graph: &mut Graph,
        frontiers: &mut Frontiers,
        accesses: Vec<(Value, Option<i64>)>,
    ) {
        let placed = accesses
            .into_iter()
            .filter_map(|(access, at)| Some((access, at? as u32)));
        let mut accesses: Vec<Placed> = placed.collect();
        accesses.sort_unstable_by_key(|&(access, _)| graph.sequence(access));
        let mut histories: Vec<History> = self.0.iter().map(|_| History::default()).collect();
        // What each store writes to each field, in order.
        let mut written = Vec::new();
        for &(access, start) in &accesses {
            let (node, block) = (graph.node(access), graph.block(access));
            for index in self.within(&(start..start + node.ty.bytes())) {
                let field = &self.0[index];
                let value = (node.op == Op::Store).then(|| {
                    Composer::before(graph, access).extract(
                        node.args[0],
                        field.start - start,
                        field.ty,
                    )
                });
                histories[index].note(graph, block, value);
                written.extend(value);
            }
        }
        let mut written = written.into_iter();
        for &(access, start) in &accesses {
            let (node, block) = (graph.node(access), graph.block(access));
            let indexes = self.within(&(start..start + node.ty.bytes()));
            if node.op == Op::Store {
                for (history, value) in histories[indexes].iter_mut().zip(&mut written) {
                    history.latest = (block, value);
                }
                continue;
            }
            let parts = indexes.map(|index| {
                let field = &self.0[index];
                (
                    field.start,
                    histories[index].read(graph, frontiers, field.ty, block),
                )
            });
            let parts: SmallVec<[_; 2]> = parts.collect();
            let mut composer = Composer::before(graph, access);
            let value = match parts[..] {
                [(first, whole)] => composer.extract(whole, start - first, node.ty),
                _ => {
                    let relative = parts.iter().map(|&(first, part)| (first - start, part));
                    composer.assemble(node.ty, &Vec::from_iter(relative))
                }
            };
            graph.replace(access, value);
        }
        for (access, _) in accesses {
            graph.unpin(access);
        }
    }
}

/// What is stored to one field, and where.
#[derive(Default)]
struct History {
    assignments: Vec<(Block, Value)>,
    /// The block of a store that comes before every other access, or else the entry.
    scope: Option<Block>,
    /// Its value at the access that is being replaced, if that is in this block.
    latest: (Block, Value),
    variable: Option<Variable>,
}

impl History {
    fn note(&mut self, graph: &Graph, block: Block, stored: Option<Value>) {
        self.scope = Some(match self.scope {
            None if stored.is_some() => block,
            Some(scope) if graph.cfg.dominates(scope, block) => scope,
            _ => Block::ENTRY,
        });
        if let Some(value) = stored {
            self.assignments.pop_if(|last| last.0 == block);
            self.assignments.push((block, value));
        }
    }

    fn read(
        &mut self,
        graph: &mut Graph,
        frontiers: &mut Frontiers,
        ty: Type,
        block: Block,
    ) -> Value {
        let scope = self.scope.unwrap_or(Block::ENTRY);
        let value = match (self.latest, &self.assignments[..]) {
            ((home, value), _) if home == block && value != NOTHING => value,
            (_, &[(home, value)]) if home == scope && home != block => value,
            (_, assignments) => (self.variable)
                .get_or_insert_with(|| Variable::new(&graph.cfg, frontiers, ty, assignments, scope))
                .at_start(graph, block),
        };
        self.latest = (block, value);
        graph.resolve(value)
    }
}
