//! Makes the arithmetic on an innermost loop's counters cheap, and drops the counters left idle.

use super::counters::{Affine, Counter, Repeats, is_affine};
use super::form::{self, Loop};
use crate::analysis::Shares;
use crate::analysis::memory;
use crate::analysis::sums::{Sum, Terms};
use crate::compose::Composer;
use crate::dag::{Graph, Op, Value};
use crate::rules::Rewriter;
use crate::types::Type;
use crate::watch::Step;
use cranelift_codegen::ir::condcodes::IntCC;

/// A counter is stepped in every iteration, so what it replaces must run in this many.
const LEAST_SHARE: f32 = 0.45;
/// Each takes a register.
const MAX_NEW_COUNTERS: usize = 4;
const MAX_NEW_INVARIANTS: usize = 8;
const MAX_WEIGHT: u32 = 400;

/// A sum in the loop that something other than arithmetic uses.
struct Root {
    value: Value,
    /// The terms that change, and those that do not.
    moving: Sum,
    fixed: Sum,
    constant: i64,
    is_address: bool,
}

pub fn run(rewriter: &mut Rewriter) {
    let loops = form::loops(rewriter.graph);
    let mut shares = None;
    for one in loops
        .iter()
        .rev()
        .filter(|one| one.is_innermost && one.latch.is_some())
    {
        if !one.has_calls(rewriter.graph) && one.weight(rewriter.graph, MAX_WEIGHT).is_some() {
            let shares = shares.get_or_insert_with(|| Shares::new(rewriter.graph));
            super::twins::merge(rewriter, one);
            let roots = roots(rewriter.graph, one, shares);
            rewrite(rewriter, one, &roots);
            replace_test(rewriter, one);
        }
    }
}

fn is_arithmetic(graph: &Graph, value: Value) -> bool {
    match graph.op(value) {
        Op::Iadd | Op::Isub | Op::Ineg => true,
        Op::Imul | Op::Ishl => graph.op(graph.args(value)[1]) == Op::Const,
        _ => false,
    }
}

fn roots(graph: &Graph, one: &Loop, shares: &Shares) -> Vec<Root> {
    let frequent = one
        .blocks()
        .filter(|&block| shares.of(block) >= LEAST_SHARE);
    let candidates = frequent.flat_map(|block| graph.nodes(block));
    let root = |value: Value| {
        if !graph.ty(value).in_gpr() || !is_arithmetic(graph, value) && graph.op(value) != Op::Imul
        {
            return None;
        }
        let addresses = |user| {
            matches!(
                graph.op(user),
                Op::Load | Op::Store | Op::MaskedLoad | Op::MaskedStore
            ) && memory::address(graph, user) == value
        };
        let is_address = graph.users(value).any(addresses);
        let is_inner = graph
            .users(value)
            .all(|user| is_arithmetic(graph, user) && !one.is_invariant(graph, user));
        let is_carried = graph.users(value).any(|user| graph.op(user) == Op::Param);
        let opens = |v| {
            !one.is_invariant(graph, v)
                && (v == value || graph.uses(v) == 1 || is_address && is_affine(graph, one, v))
        };
        let mut fixed = (!is_inner && !is_carried).then(|| Sum::of(graph, value, opens))?;
        Some(Root {
            value,
            moving: fixed.split_off(|term| !one.is_invariant(graph, term)),
            constant: std::mem::take(&mut fixed.constant),
            fixed,
            is_address,
        })
    };
    candidates.filter_map(root).collect()
}

impl Root {
    /// Whether the moving terms take a multiplication that a counter of their own would save.
    fn wants_counter(&self, graph: &Graph, one: &Loop) -> bool {
        let is_costly = |&(value, factor): &(Value, i64)| {
            graph.op(value) == Op::Imul
                || match self.is_address {
                    true => !matches!(factor, 1 | 2 | 4 | 8),
                    false => factor.unsigned_abs().count_ones() > 1 && !matches!(factor, 3 | 5 | 9),
                }
        };
        self.moving.terms.iter().any(is_costly)
            && self
                .moving
                .terms
                .iter()
                .all(|term| is_affine(graph, one, term.0))
    }
}

fn rewrite(rewriter: &mut Rewriter, one: &Loop, roots: &[Root]) -> Option<()> {
    // Each new counter, its moving terms, and whether it includes the fixed ones.
    let mut counters: Vec<(&Terms, Value, bool)> = Vec::new();
    let mut invariants = Vec::new();
    let last = (one.test(rewriter.graph))
        .map_or(rewriter.graph.terminator(one.latch?), |test| test.branch);
    for root in roots {
        let graph = &mut *rewriter.graph;
        // An earlier root may be one of this one's terms.
        let is_current = root
            .moving
            .terms
            .iter()
            .all(|term| graph.resolve(term.0) == term.0);
        if !is_current || !graph.is_live(root.value) {
            continue;
        }
        let entry = one.entry(graph);
        let fixed = root.fixed.compute(&mut Composer::at(graph, entry));
        let known = counters
            .iter()
            .find(|counter| *counter.0 == root.moving.terms)
            .copied();
        let reduces = root.wants_counter(graph, one)
            && (known.is_some() || counters.len() < MAX_NEW_COUNTERS);
        let regroups = !matches!(root.fixed.terms[..], [] | [(_, 1 | -1)])
            && !root.moving.terms.is_empty()
            && (invariants.contains(&fixed) || invariants.len() < MAX_NEW_INVARIANTS);
        let value = if reduces && rewriter.takes(Step::ReduceStrength, root.value) {
            let graph = &mut *rewriter.graph;
            let (_, counter, is_whole) = match known {
                Some(known) => known,
                None => {
                    let mut peers = roots.iter().filter(|other| other.moving == root.moving);
                    let is_whole = peers.all(|other| other.fixed == root.fixed);
                    let mut affine = affine_of(graph, one, &root.moving)?;
                    if is_whole {
                        affine.start =
                            Composer::at(graph, entry).binary(Op::Iadd, affine.start, fixed);
                    }
                    let [counter, _] = affine.add_counter(graph, one, last)?;
                    counters.push((&root.moving.terms, counter, is_whole));
                    (&root.moving.terms, counter, is_whole)
                }
            };
            let mut composer = Composer::before(graph, root.value);
            if is_whole {
                counter
            } else {
                composer.binary(Op::Iadd, fixed, counter)
            }
        } else if regroups && rewriter.takes(Step::RegroupSum, root.value) {
            invariants.extend((!invariants.contains(&fixed)).then_some(fixed));
            root.moving
                .add_to(&mut Composer::before(rewriter.graph, root.value), fixed)
        } else {
            continue;
        };
        let value =
            Composer::before(rewriter.graph, root.value).with(Op::Iadd, value, root.constant);
        if value != root.value {
            rewriter.graph.replace(root.value, value);
        }
    }
    Some(())
}

fn affine_of(graph: &mut Graph, one: &Loop, sum: &Sum) -> Option<Affine> {
    let (mut start, mut step) = (sum.clone(), sum.clone());
    for (index, &(value, _)) in sum.terms.iter().enumerate() {
        let own = Affine::of(graph, one, value)?;
        (start.terms[index].0, step.terms[index].0) = (own.start, own.step);
    }
    let place = one.entry(graph);
    let [start, step] = [start, step].map(|sum| sum.compute(&mut Composer::at(graph, place)));
    Some(Affine { start, step })
}

/// Whether a value serves nothing but the loop's test and the counter's own step.
fn only_counts(
    graph: &Graph,
    value: Value,
    counter: Counter,
    condition: Value,
    depth: u32,
) -> bool {
    graph.users(value).all(|user| {
        user == condition
            || user == counter.param
            || depth > 0
                && matches!(graph.op(user), Op::Iadd | Op::Ireduce)
                && only_counts(graph, user, counter, condition, depth - 1)
    })
}

/// A counter that only the test reads gives way to another, or else counts down to zero, so that
/// its step sets the flags.
fn replace_test(rewriter: &mut Rewriter, one: &Loop) -> Option<()> {
    let graph = &mut *rewriter.graph;
    let test = one.test(graph)?;
    let (condition, counters) = (graph.args(test.branch)[0], Counter::all(graph, one));
    let (idle, busy): (Vec<Counter>, Vec<Counter>) = counters
        .iter()
        .partition(|&&counter| only_counts(graph, counter.param, counter, condition, 3));
    if idle.is_empty() || graph.uses(condition) > 1 {
        return None;
    }
    let repeats = Repeats::certain(graph, rewriter.facts, one)?;
    // It must not come round to its last value before the loop is over.
    let other = busy.iter().find(|counter| {
        let bits = repeats.ty.bits() + counter.step.trailing_zeros();
        bits <= graph.ty(counter.param).bits()
            && graph.comes_before(counter.next, graph.place(test.branch))
    });
    let tests_zero = graph.constant(graph.args(condition)[1]) == Some(0);
    if other.is_none() && tests_zero || !rewriter.takes(Step::DropCounter, idle[0].param) {
        return None;
    }
    let graph = &mut *rewriter.graph;
    let (next, last) = match other {
        Some(counter) => {
            let (affine, entry) = (Affine::of(graph, one, counter.next)?, one.entry(graph));
            (
                counter.next,
                affine.after(&mut Composer::at(graph, entry), repeats.count),
            )
        }
        None => {
            let (ty, entry) = (repeats.ty.max(Type::I32), one.entry(graph));
            let mut composer = Composer::at(graph, entry);
            let count = composer.resize(repeats.count, ty, Op::Uextend);
            let (start, step, zero) = (
                composer.with(Op::Iadd, count, 1),
                composer.int(ty, -1),
                composer.int(ty, 0),
            );
            (
                Affine { start, step }.add_counter(graph, one, test.branch)?[1],
                zero,
            )
        }
    };
    let cc = [IntCC::NotEqual, IntCC::Equal][test.stay];
    let condition = Composer::before(graph, test.branch).compare(cc, next, last);
    graph.set_input(test.branch, 0, condition);
    Some(())
}
