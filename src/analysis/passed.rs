//! The range of a parameter, from what each edge passes for it, also around a loop.

use super::conditions::Relation;
use super::memory::without_constant;
use super::ranges::{FUEL, MAX_DEPTH};
use super::{Bounds, Facts, Range, View};
use crate::dag::{Graph, NOTHING, Place, Value};
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use rustc_hash::FxHashMap;

/// A parameter with more edges is not followed along them.
pub(super) const MAX_EDGES: usize = 4;

/// A parameter that each way round its loop leaves alone or moves in one direction.
#[derive(Clone, Copy)]
pub(super) struct Drift {
    pub start: Value,
    pub entry: Place,
    pub rises: bool,
    /// For each view in which it never wraps, the furthest that it gets.
    pub furthest: [Option<i128>; 2],
}

/// The answers hold wherever the parameter is used, so every query there would find them again.
#[derive(Default)]
pub(super) struct Memo {
    generation: u32,
    ranges: Answers<Range>,
    drifts: Answers<Drift>,
}

type Answers<T> = FxHashMap<Value, (Basis, Option<T>)>;

impl Memo {
    #[inline]
    pub fn keep_for(&mut self, generation: u32) {
        if std::mem::replace(&mut self.generation, generation) != generation {
            self.ranges.clear();
            self.drifts.clear();
        }
    }
}

/// What a search had to go on. One with more may find more.
#[derive(Clone, Copy)]
struct Basis {
    depth: u32,
    had_fuel: bool,
    latest_test: u32,
    /// Whether the tests on every way in had been noted.
    is_whole: bool,
}

impl Basis {
    fn recall<T: Copy>(self, answers: &Answers<T>, param: Value) -> Option<Option<T>> {
        let &(then, answer) = answers.get(&param)?;
        let is_as_good = then.depth >= self.depth
            && then.had_fuel >= self.had_fuel
            && (then.is_whole || !self.is_whole && then.latest_test == self.latest_test);
        is_as_good.then_some(answer)
    }
}

impl Facts {
    /// Whether a counter never wraps on its way round its loop.
    pub fn never_wraps(&mut self, graph: &Graph, counter: Value, view: View) -> bool {
        let header = graph.block(counter);
        let last = graph.cfg.loop_blocks(header).next_back().unwrap_or(header);
        self.start_query(graph, graph.exit(last));
        let drift = self.drift(graph, counter, MAX_DEPTH);
        drift.is_some_and(|drift| drift.furthest[view as usize].is_some())
    }

    pub(super) fn param_range(&mut self, graph: &Graph, param: Value, depth: u32) -> Option<Range> {
        let edges = graph.inputs(param).len();
        let basis = (1..=MAX_EDGES)
            .contains(&edges)
            .then(|| self.basis(graph, param, depth))?;
        if let Some(range) = basis.recall(&self.passed.ranges, param) {
            return range;
        }
        let range = self.range_on_edges(graph, param, depth);
        self.passed.ranges.insert(param, (basis, range));
        range
    }

    fn basis(&self, graph: &Graph, param: Value, depth: u32) -> Basis {
        let last = graph.cfg[graph.block(param)].preds.iter().max();
        Basis {
            depth,
            had_fuel: self.fuel >= FUEL / 2,
            latest_test: self.conditions.latest(param),
            is_whole: last.is_some_and(|&last| self.conditions.has_passed(last)),
        }
    }

    fn range_on_edges(&mut self, graph: &Graph, param: Value, depth: u32) -> Option<Range> {
        let (block, ty) = (graph.block(param), graph.ty(param));
        let preds = &graph.cfg[block].preds;
        if let Some(drift) = self.drift(graph, param, depth) {
            let start = self.range_within(graph, drift.start, drift.entry, depth);
            let ends = View::BOTH.into_iter().zip(drift.furthest);
            let bounds = ends.filter_map(|(view, furthest)| {
                let (least, greatest) = start.bounds(view);
                furthest.map(|end| {
                    if drift.rises {
                        (least, end)
                    } else {
                        (end, greatest)
                    }
                })
            });
            return Some(bounds.fold(Range::full(ty.bits()), Range::within));
        }
        let mut all = None;
        for &pred in preds {
            let depth = if pred < block { depth } else { 0 };
            let range =
                self.range_within(graph, graph.argument(param, pred), graph.exit(pred), depth);
            if range.is_full() {
                return None;
            }
            all = Some(all.map_or(range, |all| range.either(all)));
        }
        all
    }

    pub(super) fn drift(&mut self, graph: &Graph, param: Value, depth: u32) -> Option<Drift> {
        if !graph.cfg.is_header(graph.block(param)) || graph.inputs(param).len() > MAX_EDGES {
            return None;
        }
        let basis = self.basis(graph, param, depth);
        let is_current = |drift: &Option<Drift>| {
            drift.is_none_or(|it| {
                graph.inputs(param).contains(&it.start) && it.entry == graph.exit(it.entry.block)
            })
        };
        if let Some(drift) = basis.recall(&self.passed.drifts, param).filter(is_current) {
            return drift;
        }
        let drift = self.find_drift(graph, param, depth);
        self.passed.drifts.insert(param, (basis, drift));
        drift
    }

    fn find_drift(&mut self, graph: &Graph, param: Value, depth: u32) -> Option<Drift> {
        let (header, cfg) = (graph.block(param), &graph.cfg);
        let preds = cfg[header].preds.iter().copied();
        let mut entries = preds
            .clone()
            .filter(|&pred| !cfg.loop_contains(header, pred));
        let entry = entries.next().filter(|_| entries.next().is_none())?;
        let step = |pred| {
            let (base, step) = without_constant(graph, graph.argument(param, pred));
            (base == param).then_some(graph.ty(param).signed(step as u128))
        };
        let latches = preds.filter(|&pred| pred != entry);
        let rises = latches.clone().all(|pred| step(pred) >= Some(0));
        if !rises
            && !latches
                .clone()
                .all(|pred| step(pred).is_some_and(|step| step <= 0))
        {
            return None;
        }
        let mut drift = Drift {
            start: graph.argument(param, entry),
            entry: graph.exit(entry),
            rises,
            furthest: [None; 2],
        };
        // In these terms the parameter always rises.
        let far = |(least, greatest): Bounds| if rises { greatest } else { -least };
        let start = self.range_within(graph, drift.start, drift.entry, depth);
        let mut reach = View::BOTH.map(|view| far(start.bounds(view)));
        let mut tested = smallvec::SmallVec::<[_; MAX_EDGES]>::new();
        let is_alone = latches.clone().count() == 1;
        for pred in latches {
            let (size, place) = (step(pred)?.abs(), graph.exit(pred));
            let stride = Some(size).filter(|_| is_alone);
            let [before, after] = [param, graph.argument(param, pred)].map(|value| {
                let mut relations = self.conditions.relations(graph, value, place);
                for relation in &mut relations {
                    let order =
                        self.approach(graph, param, &drift, stride, *relation, value != param);
                    relation.0 = order.unwrap_or(relation.0);
                }
                self.narrow(
                    graph,
                    Range::full(graph.ty(param).bits()),
                    &relations,
                    place,
                    depth.min(2),
                )
            });
            for view in View::BOTH {
                let end = &mut reach[view as usize];
                *end = far(after.bounds(view))
                    .min(far(before.bounds(view)) + size)
                    .max(*end);
            }
            tested.push((before, size));
        }
        drift.furthest = View::BOTH.map(|view| {
            let (end, limit) = (reach[view as usize], far(view.limits(graph.ty(param))));
            let fits =
                |&(before, size): &(Range, i128)| end.min(far(before.bounds(view))) + size <= limit;
            tested
                .iter()
                .all(fits)
                .then_some(if rises { end } else { -end })
        });
        Some(drift)
    }

    /// A counter that goes on while it differs from a bound, and cannot step over that, stays on
    /// the side where it starts. The test is of the counter, or of its next value.
    fn approach(
        &mut self,
        graph: &Graph,
        param: Value,
        drift: &Drift,
        stride: Option<i128>,
        (cc, bound): Relation,
        is_next: bool,
    ) -> Option<IntCC> {
        let is_fixed = bound != NOTHING
            && !graph
                .cfg
                .loop_contains(graph.block(param), graph.block(bound));
        let stride = stride.filter(|&size| size > 0 && cc == IntCC::NotEqual && is_fixed)?;
        let mut low_zeros = |value| self.known_bits(graph, value).trailing_zeros();
        let hits = match (graph.constant(drift.start), graph.constant(bound)) {
            (Some(start), Some(end)) if start.max(end) <= graph.ty(param).mask() >> 1 => {
                (start.abs_diff(end) as i128) % stride == 0
            }
            _ => {
                stride.count_ones() == 1
                    && low_zeros(drift.start).min(low_zeros(bound)) >= stride.ilog2()
            }
        };
        let orders = hits.then(|| self.orders(graph, drift.start, bound, drift.entry, 0))?;
        let sides = [View::Signed, View::Unsigned].map(|view| match drift.rises {
            true => view.less_than(),
            false => view.less_than().swap_args(),
        });
        sides.into_iter().find(|&side| match is_next {
            true => orders.decide(side) == Some(true),
            false => orders.decide(side.swap_args()) == Some(false),
        })
    }
}
