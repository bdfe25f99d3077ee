//! Reads a loop's body into lanes. Branches become masks and selects.

use super::Refusal;
use super::checks::Checks;
use super::lanes::{Id, Lanes, Source};
use super::reductions::Reduction;
use super::streams::Stream;
use crate::analysis::{View, memory};
use crate::cfg::Block;
use crate::dag::{Graph, Op, Value};
use crate::loops::counters::{Affine, is_affine};
use crate::loops::form::Loop;
use crate::rules::Rewriter;
use crate::types::Type;
use iced_x86::CpuidFeature::AVX2;
use rustc_hash::FxHashMap;

/// The most elements that a stream may step over at once.
const MAX_STRIDE: i64 = 8;

pub struct Read {
    pub stream: Stream,
    /// Where it stands among the accesses.
    pub position: usize,
    /// The lanes in which it may be read, unless that is all.
    pub mask: Option<Id>,
}

/// All the stores to one stream.
pub struct Write {
    pub stream: Stream,
    pub first: usize,
    pub last: usize,
    /// `None` for a fixed address, which the last iteration sees to.
    pub value: Option<Id>,
    pub mask: Option<Id>,
}

pub struct Body {
    pub lanes: Lanes,
    pub reads: Vec<Read>,
    /// In the order in which they are stored. The fields of one record stand together.
    pub writes: Vec<Write>,
    pub reductions: Vec<Reduction>,
    pub has_fixed_store: bool,
    /// Every load, also those that only such a store needs.
    pub loads: Vec<Stream>,
}

pub struct Reader<'r, 'a, 'o> {
    pub rewriter: &'r mut Rewriter<'a, 'o>,
    pub one: Loop,
    pub body: Body,
    /// Every load and store, in order.
    streams: Vec<Stream>,
    read: FxHashMap<Value, Id>,
}

impl Body {
    pub fn of(rewriter: &mut Rewriter, one: &Loop) -> Result<(Body, Checks), Refusal> {
        let (graph, mut checks) = (&mut *rewriter.graph, Checks::default());
        let accesses = Vec::from_iter(
            one.nodes(graph)
                .filter(|&v| matches!(graph.op(v), Op::Load | Op::Store)),
        );
        let streams = accesses
            .into_iter()
            .map(|access| Stream::of(graph, rewriter.job, one, access, &mut checks));
        let streams: Vec<Stream> = streams.collect::<Result<_, _>>()?;
        let mut carried = graph.live_params(one.header);
        carried.retain(|&mut param| !is_affine(graph, one, param));
        let moving = streams
            .iter()
            .filter(|stream| stream.step != 0)
            .map(|stream| stream.ty);
        let computed = one.nodes(graph).filter_map(|value| match graph.op(value) {
            Op::FcvtFromSint | Op::FcvtFromUint | Op::Fpromote => Some(Type::F32),
            _ => Some(graph.ty(value)).filter(|ty| ty.is_float()),
        });
        let types = moving
            .chain(carried.iter().map(|&param| graph.ty(param)))
            .chain(computed);
        let types = Vec::from_iter(types);
        if types.iter().any(|ty| ty.vector().is_none()) {
            return Err("it has a type that vectors lack");
        }
        let body = Body {
            lanes: Lanes::new(
                types
                    .iter()
                    .map(|ty| ty.bits())
                    .min()
                    .ok_or("it does nothing")?,
            ),
            reads: Vec::new(),
            writes: Vec::new(),
            reductions: Vec::new(),
            has_fixed_store: false,
            loads: streams
                .iter()
                .filter(|stream| graph.op(stream.access) == Op::Load)
                .cloned()
                .collect(),
        };
        let mut reader = Reader {
            rewriter,
            one: *one,
            body,
            streams,
            read: FxHashMap::default(),
        };
        for param in carried {
            let reduction = reader.reduction(param)?;
            reader.body.reductions.push(reduction);
        }
        reader.writes()?;
        reader.check_unread_loads()?;
        let has_work = reader.body.writes.iter().any(|write| write.value.is_some())
            || !reader.body.reductions.is_empty();
        has_work
            .then_some((reader.body, checks))
            .ok_or("it does nothing")
    }
}

impl Reader<'_, '_, '_> {
    pub fn graph(&self) -> &Graph {
        self.rewriter.graph
    }

    fn is_unconditional(&self, value: Value) -> bool {
        let latch = self.one.latch.unwrap_or(self.one.header);
        self.graph().cfg.dominates(self.graph().block(value), latch)
    }

    pub fn lane(&mut self, value: Value) -> Result<Id, Refusal> {
        if let Some(&id) = self.read.get(&value) {
            return Ok(id);
        }
        let (node, block) = (self.graph().node(value), self.graph().block(value));
        let id = match node.op {
            Op::Const => self.body.lanes.constant(node.ty, node.imm as i64),
            _ if self.is_uniform(value) => {
                self.note_fixed_loads(value);
                self.leaf(Source::Uniform(value), value)
            }
            Op::Param if block == self.one.header => {
                let affine = Affine::of(self.rewriter.graph, &self.one, value);
                let affine = affine.ok_or("an iteration needs what the one before computes")?;
                let step = self
                    .graph()
                    .signed_constant(affine.step)
                    .ok_or("a counter's step is no constant")?;
                self.leaf(Source::Counter(affine, step), value)
            }
            Op::Param => self.joined(value, &mut Self::lane)?,
            Op::Load => self.load(value)?,
            op if !op.is_pure() => return Err("it has an operation that vectors lack"),
            op => {
                let operands = node.operands().iter().map(|&operand| self.lane(operand));
                let operands: Vec<Id> = operands.collect::<Result<_, _>>()?;
                self.body.lanes.apply(op, node.imm, node.ty, &operands)?
            }
        };
        self.read.insert(value, id);
        Ok(id)
    }

    fn leaf(&mut self, source: Source, value: Value) -> Id {
        let (graph, ty) = (&*self.rewriter.graph, self.graph().ty(value));
        let range = ty.in_gpr().then(|| {
            self.rewriter
                .facts
                .range(graph, value, graph.start(self.one.header))
        });
        self.body
            .lanes
            .leaf(source, ty, range.map(|range| range.bounds(View::Signed)))
    }

    /// Whether a value can be computed before the loop, once nothing is known to overlap.
    fn is_uniform(&self, value: Value) -> bool {
        let (graph, mut pending, mut budget) = (self.graph(), vec![value], 32);
        while let Some(value) = pending.pop() {
            match graph.op(value) {
                _ if self.one.is_invariant(graph, value) => {}
                Op::Load
                    if self.is_unconditional(value)
                        && self.stream_of(value).1.step == 0
                        && self.one.is_invariant(graph, graph.args(value)[0]) => {}
                op if op.is_pure() && budget > 0 && self.is_unconditional(value) => {
                    pending.extend(graph.operands(value))
                }
                _ => return false,
            }
            budget -= 1;
        }
        true
    }

    fn note_fixed_loads(&mut self, value: Value) {
        match self.graph().op(value) {
            _ if self.one.is_invariant(self.graph(), value) => {}
            Op::Load => _ = self.add_read(value, None),
            _ => self
                .graph()
                .args(value)
                .into_iter()
                .for_each(|operand| self.note_fixed_loads(operand)),
        }
    }

    fn stream_of(&self, access: Value) -> (usize, &Stream) {
        let position = self
            .streams
            .iter()
            .take_while(|stream| stream.access != access)
            .count();
        (position, &self.streams[position])
    }

    fn add_read(&mut self, load: Value, mask: Option<Id>) -> usize {
        let (position, stream) = self.stream_of(load);
        let stream = stream.clone();
        self.body.reads.push(Read {
            stream,
            position,
            mask,
        });
        self.body.reads.len() - 1
    }

    fn load(&mut self, load: Value) -> Result<Id, Refusal> {
        let stream = self.stream_of(load).1.clone();
        let twins = self.streams.iter().filter(|other| {
            other.distance_to(&stream) == Some(0) && other.bytes() >= stream.bytes()
        });
        let twins = Vec::from_iter(twins.map(|twin| self.graph().block(twin.access)));
        // The conditions of a later twin may need this very load, so only the edges are asked.
        let mask = match self.are_on_every_path(&twins) {
            true => None,
            false => self.mask_of(&[self.graph().block(load)])?,
        };
        self.check_stride(&stream, mask)?;
        let read = self.add_read(load, mask);
        Ok(self.body.lanes.leaf(Source::Read(read), stream.ty, None))
    }

    /// Whether each iteration passes through one of these blocks.
    fn are_on_every_path(&self, blocks: &[Block]) -> bool {
        let mut reached = vec![self.one.header];
        for block in self.one.blocks().filter(|block| !blocks.contains(block)) {
            if reached.contains(&block) {
                let succs = &self.graph().cfg[block].succs;
                if (succs.iter()).any(|&next| next <= block || !self.one.contains(next)) {
                    return false;
                }
                reached.extend_from_slice(succs);
            }
        }
        true
    }

    fn check_stride(&self, stream: &Stream, mask: Option<Id>) -> Result<(), Refusal> {
        let can_mask = self.rewriter.job.target.has(AVX2)
            && stream.bytes() >= 4
            && stream.location.has_escaped();
        if mask.is_some() && !(can_mask && stream.step == stream.bytes()) {
            Err("it has a conditional access that cannot be masked")
        } else if stream.step % stream.bytes() != 0
            || !(1..=MAX_STRIDE).contains(&(stream.step / stream.bytes()).abs())
        {
            Err("an access has a stride that is too long")
        } else {
            Ok(())
        }
    }

    /// The lanes that pass through any of these blocks, unless all do.
    fn mask_of(&mut self, blocks: &[Block]) -> Result<Option<Id>, Refusal> {
        let [no, yes] = [0, 1].map(|bit| self.body.lanes.constant(Type::I8, bit));
        let last = blocks.iter().copied().max();
        let end = |_: &mut Self, block| {
            Ok(if blocks.contains(&block) {
                Some(yes)
            } else {
                (Some(block) > last).then_some(no)
            })
        };
        let mask = self.by_path(self.one.header, &mut { end }, &mut FxHashMap::default())?;
        Ok(Some(mask).filter(|&mask| mask != yes))
    }

    /// A parameter within the body, from what `read` makes of each argument.
    pub fn joined(
        &mut self,
        param: Value,
        read: &mut dyn FnMut(&mut Self, Value) -> Result<Id, Refusal>,
    ) -> Result<Id, Refusal> {
        let join = self.graph().block(param);
        let top = self.graph().cfg[join].idom.unwrap_or(self.one.header);
        let mut end =
            |reader: &mut Self, block: Block| match reader.graph().cfg[block].succs[..] == [join] {
                true => read(reader, reader.graph().argument(param, block)).map(Some),
                // What a path that misses the join gets is never used.
                false if block > join => read(reader, reader.graph().inputs(param)[0]).map(Some),
                false => Ok(None),
            };
        self.by_path(top, &mut end, &mut FxHashMap::default())
    }

    /// Selects, by the branches from a block down, among what `end` gives where it stops a path.
    fn by_path(
        &mut self,
        block: Block,
        end: &mut impl FnMut(&mut Self, Block) -> Result<Option<Id>, Refusal>,
        known: &mut FxHashMap<Block, Id>,
    ) -> Result<Id, Refusal> {
        if let Some(&id) = known.get(&block) {
            return Ok(id);
        }
        let id = match (end(self, block)?, &self.graph().cfg[block].succs[..]) {
            (Some(id), _) => id,
            (_, &[next]) if next > block => self.by_path(next, end, known)?,
            (_, &[taken, other]) if self.one.contains(taken) && self.one.contains(other) => {
                let [a, b] = [
                    self.by_path(taken, end, known)?,
                    self.by_path(other, end, known)?,
                ];
                let condition = self.graph().args(self.graph().terminator(block))[0];
                let condition = if a == b { a } else { self.lane(condition)? };
                self.body.lanes.select(condition, a, b)
            }
            _ => return Err("it has an access after its test"),
        };
        known.insert(block, id);
        Ok(id)
    }

    fn writes(&mut self) -> Result<(), Refusal> {
        let graph = self.graph();
        let stores = Vec::from_iter(
            (0..self.streams.len()).filter(|&at| graph.op(self.streams[at].access) == Op::Store),
        );
        for &last in &stores {
            let stream = self.streams[last].clone();
            let members = Vec::from_iter(
                stores
                    .iter()
                    .copied()
                    .filter(|&at| self.streams[at].is_same(&stream)),
            );
            if members.last() != Some(&last) {
                continue;
            }
            let accesses = Vec::from_iter(members.iter().map(|&at| self.streams[at].access));
            let mask = self.mask_of(&Vec::from_iter(
                accesses.iter().map(|&store| self.graph().block(store)),
            ))?;
            let mut value = None;
            if stream.step == 0 && mask.is_none() {
                self.body.has_fixed_store = true;
            } else {
                self.check_stride(&stream, mask)?;
                for store in accesses {
                    value = Some(self.stored(store, value)?);
                }
            }
            self.body.writes.push(Write {
                stream,
                first: members[0],
                last,
                value,
                mask,
            });
        }
        self.group_fields()
    }

    /// A load that no lane needs runs in the last iteration only. It would miss the stores to a
    /// fixed address that the vector loop leaves out.
    fn check_unread_loads(&self) -> Result<(), Refusal> {
        let is_unread = |stream: &&Stream| {
            let mut reads = self.body.reads.iter();
            self.graph().op(stream.access) == Op::Load
                && !reads.any(|read| read.stream.access == stream.access)
        };
        let is_stale = |load: &Stream| {
            let mut skipped = self.body.writes.iter().filter(|it| it.value.is_none());
            skipped.any(|write| load.location.is_changed_by(&write.stream.location))
        };
        match self.streams.iter().filter(is_unread).any(is_stale) {
            true => Err("an iteration needs what an earlier one stores"),
            false => Ok(()),
        }
    }

    /// What memory holds after a store that may not run.
    fn stored(&mut self, store: Value, before: Option<Id>) -> Result<Id, Refusal> {
        let (node, block) = (self.graph().node(store), self.graph().block(store));
        debug_assert!(!memory::may_trap(self.graph(), store));
        let mut own = self.lane(node.args[0])?;
        if node.ty.in_gpr() {
            own = self.body.lanes.resize(own, node.ty, Op::Uextend);
        } else if self.body.lanes[own].ty != node.ty {
            return Err("it has a type that vectors lack");
        }
        Ok(match (before, self.mask_of(&[block])?) {
            (Some(before), Some(mask)) => self.body.lanes.select(mask, own, before),
            _ => own,
        })
    }

    /// A vector store writes whole records, so it needs every field.
    fn group_fields(&mut self) -> Result<(), Refusal> {
        let mut loose = std::mem::take(&mut self.body.writes);
        while let Some(model) = loose.first().map(|write| write.stream.clone()) {
            let size = model.step.abs().max(model.bytes());
            let is_field = |write: &mut Write| {
                write.stream.ty == model.ty
                    && write
                        .stream
                        .distance_to(&model)
                        .is_some_and(|distance| distance.abs() < size)
            };
            let mut fields = Vec::from_iter(loose.extract_if(.., is_field));
            fields.sort_by_key(|write| model.distance_to(&write.stream));
            let is_next =
                |pair: &[Write]| pair[0].stream.distance_to(&pair[1].stream) == Some(model.bytes());
            let is_alike = |write: &Write| write.stream.location.shares_region(&model.location);
            if fields.len() as i64 * model.bytes() != size
                || !fields.windows(2).all(is_next)
                || !fields.iter().all(is_alike)
            {
                return Err("its stores leave gaps");
            }
            self.body.writes.append(&mut fields);
        }
        Ok(())
    }
}
