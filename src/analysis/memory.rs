//! What a node does to memory, whether two accesses can overlap, and whether one can trap.

use super::conduct;
use crate::cfg::Block;
use crate::dag::{Access, Graph, NOTHING, Op, Value};
use crate::job::Job;
use crate::table::{Table, elements};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{AliasRegion, StackSlot};
use cranelift_codegen::packed_option::PackedOption;
use smallvec::SmallVec;

/// How many sums are looked through for a constant, or for the slot that a pointer is in.
const MAX_DEPTH: usize = 4;
/// The most nodes that may stand between loads that are joined.
const MAX_RUN: usize = 128;
/// A loop with more stores is taken to write anything.
const MAX_LOOP_STORES: usize = 32;

/// `base + scale * extension(index + step)`. The inner sum wraps at the index's own width.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Pointer {
    pub base: Value,
    pub index: Value,
    scale: i32,
    /// `Nop` for none.
    extension: Op,
    index_bits: u8,
}

/// The object that a pointer is known to stay in, or out of.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Object {
    Unknown,
    /// Named by a symbol or an argument, and so in no slot of this call.
    Outside,
    Slot(StackSlot),
    /// A slot whose address does not escape.
    Private(StackSlot),
}

/// The bytes that a load or store reaches.
#[derive(Clone, Copy)]
pub struct Location {
    pub pointer: Pointer,
    step: i32,
    pub offset: i64,
    pub bytes: u32,
    pub readonly: bool,
    object: Object,
    region: PackedOption<AliasRegion>,
}

/// What a node does to memory.
pub enum Touch {
    Nothing,
    Read,
    Write,
    /// A call, an atomic, a fence or a masked access, which may read and write all that has escaped.
    Anything,
}

#[inline]
pub fn touch(graph: &Graph, value: Value) -> Touch {
    match graph.op(value) {
        Op::Load => Touch::Read,
        Op::Store => Touch::Write,
        Op::Intrinsic | Op::MaskedLoad | Op::MaskedStore => Touch::Anything,
        _ => Touch::Nothing,
    }
}

/// Whether the program may stop at this node, with memory as it then is.
#[inline]
pub fn may_trap(graph: &Graph, value: Value) -> bool {
    let node = graph.node(value);
    match node.op {
        Op::Load | Op::Store => node.imm::<Access>().trap.is_some(),
        Op::Jump | Op::Brif | Op::BrTable => false,
        op => op.info().effect,
    }
}

/// The address operand of a load or store.
pub fn address(graph: &Graph, access: Value) -> Value {
    graph.args(access)[usize::from(graph.op(access) != Op::Load)]
}

/// Splits off the constants that are added to a value.
#[inline]
pub fn without_constant(graph: &Graph, mut value: Value) -> (Value, i64) {
    let mut sum = 0i64;
    for _ in 0..MAX_DEPTH {
        let [a, b, _] = graph.args(value);
        match (graph.op(value), graph.signed_constant(b)) {
            (Op::Iadd, Some(k)) => (value, sum) = (a, sum.wrapping_add(k)),
            _ => break,
        }
    }
    match graph.signed_constant(value) {
        Some(k) => (NOTHING, sum.wrapping_add(k)),
        None => (value, sum),
    }
}

impl Location {
    #[inline]
    pub fn of(graph: &Graph, job: Job, access: Value) -> Location {
        Location::at(graph, job, access, address(graph, access))
    }

    /// What the access would reach with another address operand.
    pub fn at(graph: &Graph, job: Job, access: Value, address: Value) -> Location {
        let node = graph.node(access);
        let how: Access = node.imm();
        let (base, offset) = without_constant(graph, address);
        let mut location = Location {
            pointer: Pointer {
                base,
                index: NOTHING,
                scale: 1,
                extension: Op::Nop,
                index_bits: 64,
            },
            step: 0,
            offset: offset.wrapping_add(how.offset.into()),
            bytes: node.ty.bytes(),
            readonly: how.readonly,
            object: Object::Unknown,
            region: how.clif_flags(job.func).alias_region().into(),
        };
        if graph.op(base) == Op::Iadd {
            location.split_index(graph);
        }
        location.object = match how.private {
            Some(slot) => Object::Private(slot),
            None => object(graph, address, MAX_DEPTH),
        };
        location
    }

    fn split_index(&mut self, graph: &Graph) {
        let [a, b, _] = graph.args(self.pointer.base);
        let ((a, j), (b, k)) = (without_constant(graph, a), without_constant(graph, b));
        let order = |term| (is_index(graph, term), term);
        let (base, mut index) = if order(a) < order(b) { (a, b) } else { (b, a) };
        self.offset = self.offset.wrapping_add(j).wrapping_add(k);
        let factor = match (graph.op(index), graph.signed_constant(graph.args(index)[1])) {
            (Op::Ishl, Some(count)) => Some(1 << count),
            (Op::Imul, factor) => factor,
            _ => None,
        };
        if let Some(scale) = factor.and_then(|factor| i32::try_from(factor).ok()) {
            let (inner, k) = without_constant(graph, graph.args(index)[0]);
            self.offset = self.offset.wrapping_add(k.wrapping_mul(scale.into()));
            (index, self.pointer.scale) = (inner, scale);
        }
        if let extension @ (Op::Uextend | Op::Sextend) = graph.op(index) {
            let narrow = graph.args(index)[0];
            let (inner, k) = without_constant(graph, narrow);
            self.pointer.extension = extension;
            self.pointer.index_bits = graph.ty(narrow).bits() as u8;
            (index, self.step) = (inner, graph.ty(narrow).signed(k as u128) as i32);
        }
        (self.pointer.base, self.pointer.index) = (base, index);
    }

    pub fn with_readonly(self, readonly: bool) -> Location {
        Location { readonly, ..self }
    }

    /// How far `other` begins after this, if that is always the same.
    #[inline]
    pub fn distance_to(&self, other: &Location) -> Option<i64> {
        (self.pointer == other.pointer && self.step == other.step)
            .then(|| other.offset.wrapping_sub(self.offset))
    }

    #[inline]
    pub fn is_same(&self, other: &Location) -> bool {
        self.offset == other.offset
            && self.bytes == other.bytes
            && self.distance_to(other).is_some()
    }

    /// How far `inner` begins after this, if all of it lies within.
    #[inline]
    pub fn covers(&self, inner: &Location) -> Option<u32> {
        let skip = u32::try_from(self.distance_to(inner)?).ok()?;
        (skip <= self.bytes.checked_sub(inner.bytes)?).then_some(skip)
    }

    pub fn shares_region(&self, other: &Location) -> bool {
        self.region == other.region
    }

    /// Whether the two are apart wherever in their objects they lie.
    #[inline]
    pub fn is_unrelated(&self, other: &Location) -> bool {
        let is_apart = match (self.object, other.object) {
            (Object::Private(a), Object::Private(b)) | (Object::Slot(a), Object::Slot(b)) => a != b,
            (Object::Private(_), _) | (_, Object::Private(_)) => true,
            (Object::Slot(_), Object::Outside) | (Object::Outside, Object::Slot(_)) => true,
            _ => false,
        };
        is_apart || self.region.is_some() && other.region.is_some() && self.region != other.region
    }

    /// It is asked of one moment: a value that both addresses name is the same in both.
    #[inline]
    pub fn may_overlap(&self, other: &Location) -> bool {
        if self.pointer != other.pointer {
            return !self.is_unrelated(other);
        }
        let meets = |steps: i64| {
            let scaled = steps.wrapping_mul(self.pointer.scale.into());
            let distance = other.offset.wrapping_sub(self.offset).wrapping_add(scaled);
            -i64::from(other.bytes) < distance && distance < self.bytes.into()
        };
        match i64::from(other.step) - i64::from(self.step) {
            0 => meets(0),
            // One of the two inner sums may have wrapped.
            steps => meets(steps) || meets(steps - (steps.signum() << self.pointer.index_bits)),
        }
    }

    /// Whether a store to `written` may change what a load from here gives.
    #[inline]
    pub fn is_changed_by(&self, written: &Location) -> bool {
        !self.readonly && self.may_overlap(written)
    }

    /// Whether a call can read or write it.
    pub fn has_escaped(&self) -> bool {
        !matches!(self.object, Object::Private(_))
    }

    /// Whether it is gone once the function returns.
    pub fn is_in_frame(&self) -> bool {
        matches!(self.object, Object::Private(_) | Object::Slot(_))
    }

    /// Whether it lies within a slot, and so can be reached from anywhere without a fault.
    pub fn is_inside_slot(&self, graph: &Graph, job: Job) -> bool {
        let base = graph.node(self.pointer.base);
        base.op == Op::StackAddr && self.pointer.index == NOTHING && {
            let size = job.func.sized_stack_slots[StackSlot::new(base.imm as usize)].size;
            (0..=i64::from(size) - i64::from(self.bytes)).contains(&self.offset)
        }
    }
}

/// CLIF does not tell pointers from integers, but no pointer is scaled or extended.
fn is_index(graph: &Graph, value: Value) -> bool {
    use Op::*;
    matches!(graph.op(value), Ishl | Imul | Uextend | Sextend | Const)
}

fn object(graph: &Graph, pointer: Value, depth: usize) -> Object {
    let [a, b, _] = graph.args(pointer);
    match graph.op(pointer) {
        Op::StackAddr => Object::Slot(StackSlot::new(graph.node(pointer).imm as usize)),
        Op::Symbol | Op::Table => Object::Outside,
        Op::Param if graph.block(pointer) == Block::ENTRY => Object::Outside,
        Op::Iadd if depth > 0 && is_index(graph, b) => object(graph, a, depth - 1),
        Op::Iadd if depth > 0 && is_index(graph, a) => object(graph, b, depth - 1),
        _ => Object::Unknown,
    }
}

/// The last of some loads, if they stand close together in one block with no write among them.
pub fn last_of_run(graph: &Graph, loads: impl IntoIterator<Item = Value>) -> Option<Value> {
    let mut loads = loads.into_iter();
    let some = loads.next()?;
    let (mut first, mut last) = (some, some);
    for load in loads {
        if graph.block(load) != graph.block(some) {
            return None;
        } else if graph.comes_before(load, graph.place(first)) {
            first = load;
        } else if graph.comes_before(last, graph.place(load)) {
            last = load;
        }
    }
    let only_reads = |&value: &Value| matches!(touch(graph, value), Touch::Nothing | Touch::Read);
    let mut run = graph.nodes_from(first).take(MAX_RUN).take_while(only_reads);
    (first == last || run.any(|value| value == last)).then_some(last)
}

/// What some code may write.
#[derive(Clone, Default)]
pub struct Writes {
    stores: SmallVec<[Value; 4]>,
    /// Whether it has an atomic, a fence or a call that may write.
    pub calls: bool,
    is_unlisted: bool,
}

elements!(Writes, Location);

impl Writes {
    /// For each loop's header, what the loop may write.
    pub fn of_loops(graph: &Graph, job: Job) -> Table<Writes> {
        let cfg = &graph.cfg;
        let last = cfg
            .headers()
            .next_back()
            .map_or(0, |header| header.index() + 1);
        let mut all: Table<_> = std::iter::repeat_with(Writes::default).take(last).collect();
        for block in cfg.blocks().rev() {
            let Some(header) = cfg[block].loop_header else {
                continue;
            };
            for value in graph.nodes(block) {
                match touch(graph, value) {
                    Touch::Write => all[header.index()].add(value),
                    Touch::Anything if conduct::only_reads(graph, job, value) => {}
                    Touch::Anything => all[header.index()].calls = true,
                    Touch::Nothing | Touch::Read => {}
                }
            }
            if let Some(outer) = cfg[block].outer_header {
                let (above, below) = all.split_at_mut(block.index());
                let (outer, inner) = (&mut above[outer.index()], &below[0]);
                inner.stores.iter().for_each(|&store| outer.add(store));
                outer.calls |= inner.calls;
                outer.is_unlisted |= inner.is_unlisted;
            }
        }
        all
    }

    fn add(&mut self, store: Value) {
        match self.stores.len() {
            MAX_LOOP_STORES => self.is_unlisted = true,
            _ => self.stores.push(store),
        }
    }

    /// Tells whether a location is left alone. Its address must not change in that code.
    pub fn spares(&self, graph: &Graph, job: Job) -> impl Fn(&Location) -> bool + use<> {
        let stores = self.stores.iter().map(|&store| graph.resolve(store));
        let stores = stores.filter(|&store| graph.op(store) == Op::Store);
        let written: Table<_> = stores.map(|v| Location::of(graph, job, v)).collect();
        let (calls, is_unlisted) = (self.calls, self.is_unlisted);
        move |location| {
            let is_exposed = is_unlisted || calls && location.has_escaped();
            location.readonly || !is_exposed && !written.iter().any(|w| location.may_overlap(w))
        }
    }
}
