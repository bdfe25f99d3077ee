//! Joins adjacent stores of constants, of the bytes of one value, or of adjacent loads.

use super::join_lanes::Lanes;
use crate::analysis::memory::{self, Location, Touch};
use crate::cfg::Block;
use crate::compose::Composer;
use crate::dag::{Access, Graph, Node, Op, Value};
use crate::job::Job;
use crate::rules::Rewriter;
use crate::table::{Table, elements};
use crate::types::Type;
use crate::watch::Step;

/// How many stores wait for a neighbour at once.
const MAX_WAITING: usize = 32;

/// A store that can still move down to the place that the walk has reached.
struct Waiting {
    store: Value,
    location: Location,
}

/// What a run of stores writes, as one value.
enum Content {
    Constant(u128),
    /// The bytes of a value from this bit up, perhaps in reverse.
    Field(Value, u32, bool),
    /// What these loads read. The first has the lowest address, and the second comes last.
    Copy(Value, Value),
    Lanes(Type, Lanes),
}

elements!(Waiting);

pub fn run(rewriter: &mut Rewriter, block: Block) {
    let graph = &*rewriter.graph;
    let values: Table<_> = (graph
        .nodes(block)
        .filter(|&value| !graph.op(value).is_pure()))
    .collect();
    let mut waiting = Table::<Waiting>::new();
    for &value in values.iter() {
        let (graph, job) = (&*rewriter.graph, rewriter.job);
        let touch = memory::touch(graph, value);
        if !graph.is_live(value) || waiting.is_empty() && !matches!(touch, Touch::Write) {
            continue;
        }
        if memory::may_trap(graph, value) || !matches!(touch, Touch::Read | Touch::Write) {
            merge_all(rewriter, &mut waiting);
            continue;
        }
        let location = Location::of(graph, job, value);
        let conflicts = waiting
            .iter()
            .any(|other| other.location.may_overlap(&location));
        if conflicts || waiting.len() == MAX_WAITING {
            merge_all(rewriter, &mut waiting);
        }
        if matches!(touch, Touch::Write) {
            waiting.push(Waiting {
                store: value,
                location,
            });
        }
    }
}

/// None of the stores overlap, so they may run in any order.
fn merge_all(rewriter: &mut Rewriter, waiting: &mut Vec<Waiting>) {
    let key = |one: &Waiting| {
        (
            one.location.pointer.base,
            one.location.pointer.index,
            one.location.offset,
        )
    };
    waiting.sort_by_key(key);
    let is_next = |a: &Waiting, b: &Waiting| {
        a.location.distance_to(&b.location) == Some(a.location.bytes.into())
            && a.location.shares_region(&b.location)
    };
    for mut run in waiting.chunk_by(is_next) {
        while run.len() > 1 {
            let types = [Type::I8X16, Type::I64, Type::I32, Type::I16].into_iter();
            let merged = types.filter_map(|ty| merge(rewriter, run, ty)).next();
            run = &run[merged.unwrap_or(1)..];
        }
    }
    waiting.clear();
}

/// Makes one store of the first few, and returns how many.
fn merge(rewriter: &mut Rewriter, run: &[Waiting], ty: Type) -> Option<usize> {
    let end = run[0].location.offset.wrapping_add(ty.bytes().into());
    let ends_there =
        |one: &Waiting| one.location.offset.wrapping_add(one.location.bytes.into()) == end;
    let run = &run[..=run.iter().position(ends_there).filter(|&last| last > 0)?];
    let (graph, job) = (&*rewriter.graph, rewriter.job);
    let content = (constant(graph, run, ty))
        .or_else(|| field(graph, run, ty))
        .or_else(|| copy(graph, job, run, ty))
        .or_else(|| lanes(graph, job, run, ty))?;
    let (step, ty) = match content {
        Content::Lanes(ty, _) => (Step::JoinLanes, ty),
        _ => (Step::MergeStores, ty),
    };
    let last = run
        .iter()
        .max_by_key(|one| graph.sequence(one.store))?
        .store;
    if !rewriter.takes(step, last) {
        return None;
    }
    let graph = &mut *rewriter.graph;
    let widened = |node: Node| {
        let access = Access {
            aligned: false,
            ..node.imm()
        };
        Node {
            ty,
            ..node.with(access)
        }
    };
    let mut composer = Composer::before(graph, last);
    let value = match content {
        Content::Constant(bits) => composer.graph.add_constant(ty, bits),
        Content::Field(whole, start, is_reversed) => {
            let shifted = composer.with(Op::Ushr, whole, start.into());
            let part = composer.resize(shifted, ty, Op::Uextend);
            if is_reversed {
                composer.op(Op::Bswap, ty, &[part])
            } else {
                part
            }
        }
        Content::Lanes(_, lanes) => lanes.build(&mut composer, ty),
        Content::Copy(lowest, latest) => {
            let place = composer.graph.place(latest);
            composer
                .graph
                .add(widened(composer.graph.node(lowest)), place)
        }
    };
    let mut store = widened(composer.graph.node(run[0].store));
    store.args[0] = value;
    composer.node(store);
    run.iter().for_each(|one| graph.unpin(one.store));
    Some(run.len())
}

fn lanes(graph: &Graph, job: Job, run: &[Waiting], ty: Type) -> Option<Content> {
    let whole = |one: &Waiting| {
        Some(graph.args(one.store)[0])
            .filter(|&value| ty.is_vector() && graph.ty(value) == graph.ty(one.store))
    };
    let values: Vec<Value> = run.iter().map(whole).collect::<Option<_>>()?;
    Some(Content::Lanes(
        graph.ty(values[0]).vector()?,
        Lanes::plan(graph, job, &values)?,
    ))
}

fn constant(graph: &Graph, run: &[Waiting], ty: Type) -> Option<Content> {
    let bits = run.iter().rev().try_fold(0, |high: u128, one| {
        let own = graph.ty(one.store);
        Some(high << own.bits() | graph.constant(graph.args(one.store)[0])? & own.mask())
    })?;
    // Any other vector must be loaded first.
    (!ty.is_vector() || bits == 0 || run.len() > 2).then_some(Content::Constant(bits))
}

fn field(graph: &Graph, run: &[Waiting], ty: Type) -> Option<Content> {
    let origin = |one: &Waiting| {
        let (mut value, mut start) = (graph.args(one.store)[0], 0);
        loop {
            let [inner, count, _] = graph.args(value);
            let reach = start + 8 * one.location.bytes;
            match (graph.op(value), graph.constant(count)) {
                _ if !graph.ty(inner).in_gpr() || reach > graph.ty(inner).bits() => break,
                (Op::Ireduce | Op::Uextend | Op::Sextend, _) => value = inner,
                (Op::Ushr | Op::Sshr, Some(count))
                    if reach + count as u32 <= graph.ty(value).bits() =>
                {
                    (value, start) = (inner, start + count as u32);
                }
                _ => break,
            }
        }
        graph.ty(value).in_gpr().then_some((value, start))
    };
    let mut orders = [false, true].into_iter().filter(|_| ty.in_gpr());
    orders.find_map(|is_reversed| {
        let lowest = if is_reversed { run.last()? } else { &run[0] };
        let (whole, start) = origin(lowest)?;
        let fits = |one: &Waiting| {
            let distance = one.location.offset.abs_diff(lowest.location.offset) as u32;
            origin(one) == Some((whole, start + 8 * distance))
                && (!is_reversed || one.location.bytes == 1)
        };
        run.iter()
            .all(fits)
            .then_some(Content::Field(whole, start, is_reversed))
    })
}

/// A wide load of what was just stored in parts must wait for those stores, and that is likely
/// for a slot.
fn copy(graph: &Graph, job: Job, run: &[Waiting], ty: Type) -> Option<Content> {
    let loads = run.iter().map(|one| graph.args(one.store)[0]);
    let is_free =
        |load: Value| graph.op(load) == Op::Load && !graph.is_pinned(load) && graph.uses(load) == 1;
    if !loads.clone().all(is_free) {
        return None;
    }
    let lowest = graph.args(run[0].store)[0];
    let source = Location::of(graph, job, lowest);
    let fits = |(load, one): (Value, &Waiting)| {
        let own = Location::of(graph, job, load);
        own.bytes == one.location.bytes
            && source.distance_to(&own) == run[0].location.distance_to(&one.location)
            && (source.readonly, true) == (own.readonly, source.shares_region(&own))
    };
    let is_worthwhile = !source.is_in_frame() && (!ty.is_vector() || run.len() == 2);
    let latest = memory::last_of_run(graph, loads.clone())?;
    (is_worthwhile && loads.zip(run).all(fits)).then_some(Content::Copy(lowest, latest))
}
