//! Counts in 64 bits where a narrow counter is extended, and is shown not to wrap.
//!
//! On a mispredicted path a wide counter can pass the narrow one's limit. So the zero extensions
//! that keep a sandbox's accesses within its guard pages stay, as does all near a Spectre guard.

use super::counters::{Affine, Counter};
use super::form::{self, Loop};
use crate::analysis::{View, memory};
use crate::compose::Composer;
use crate::dag::{Graph, Op, Place, Value};
use crate::rules::Rewriter;
use crate::types::Type;
use crate::watch::Step;
use smallvec::SmallVec;

/// How many operations may stand between a counter and its extension.
const MAX_DEPTH: u32 = 3;
/// How many of a counter's users are looked at.
const MAX_USERS: usize = 128;

/// The extensions that may be taken out of the function's loops.
pub fn removable_extensions(graph: &Graph) -> SmallVec<[(Op, View); 2]> {
    let mut allowed = SmallVec::from([(Op::Sextend, View::Signed), (Op::Uextend, View::Unsigned)]);
    let is_guard = |value| graph.op(value) == Op::GuardedSelect;
    let traps_in_memory =
        |value| matches!(graph.op(value), Op::Load | Op::Store) && memory::may_trap(graph, value);
    if graph.may_trap_in_memory && graph.all_nodes().any(traps_in_memory) {
        allowed.pop();
    }
    allowed.retain(|&mut (op, _)| graph.may_have(op));
    if !allowed.is_empty() && graph.may_have(Op::GuardedSelect) && graph.all_nodes().any(is_guard) {
        allowed.clear();
    }
    allowed
}

/// Returns whether any counter was widened.
pub fn run(rewriter: &mut Rewriter) -> bool {
    let allowed = removable_extensions(rewriter.graph);
    if allowed.is_empty() {
        return false;
    }
    let mut plans = Vec::new();
    for one in form::loops(rewriter.graph).into_iter().rev() {
        for counter in Counter::all(rewriter.graph, &one) {
            if rewriter.graph.ty(counter.param) == Type::I64 {
                continue;
            }
            let found =
                |&(op, view): &(Op, View)| (op, extensions(rewriter, &one, counter, op, view));
            let best = allowed
                .iter()
                .map(found)
                .max_by_key(|(_, found)| found.len());
            if let Some((op, found)) = best.filter(|(_, found)| !found.is_empty())
                && rewriter.takes(Step::WidenCounter, counter.param)
            {
                plans.push((one, counter, op, found));
            }
        }
    }
    for (one, counter, op, found) in &plans {
        found
            .iter()
            .for_each(|&extension| rewriter.facts.forget_users(rewriter.graph, extension));
        widen(rewriter.graph, one, counter.param, *op, found);
    }
    !plans.is_empty()
}

/// The extensions that can be computed from the extended counter.
fn extensions(
    rewriter: &mut Rewriter,
    one: &Loop,
    counter: Counter,
    op: Op,
    view: View,
) -> Vec<Value> {
    let graph = &*rewriter.graph;
    let (mut found, mut pending, mut budget) = (Vec::new(), vec![(counter.param, 0)], MAX_USERS);
    while let Some((value, depth)) = pending.pop() {
        for user in graph
            .users(value)
            .filter(|&user| !one.is_invariant(graph, user))
            .take(budget)
        {
            budget -= 1;
            match graph.op(user) {
                Op::Iadd | Op::Isub | Op::Imul | Op::Ishl if depth < MAX_DEPTH => {
                    pending.push((user, depth + 1))
                }
                own if own == op && graph.ty(user) == Type::I64 => found.push(user),
                _ => {}
            }
        }
    }
    if found.is_empty() || !rewriter.facts.never_wraps(graph, counter.param, view) {
        return Vec::new();
    }
    found.sort_unstable();
    found.dedup();
    found.retain(|&extension| {
        let (narrow, place) = (
            rewriter.graph.args(extension)[0],
            rewriter.graph.place(extension),
        );
        distributes(
            rewriter,
            one,
            counter.param,
            narrow,
            (view, place),
            MAX_DEPTH,
        )
    });
    found
}

fn distributes(
    rewriter: &mut Rewriter,
    one: &Loop,
    counter: Value,
    value: Value,
    at: (View, Place),
    depth: u32,
) -> bool {
    let operands = rewriter.graph.args(value);
    value == counter
        || one.is_invariant(rewriter.graph, value)
        || depth > 0
            && rewriter.facts.is_exact(rewriter.graph, value, at.0, at.1)
            && (operands[..2].iter())
                .all(|&operand| distributes(rewriter, one, counter, operand, at, depth - 1))
}

fn widen(graph: &mut Graph, one: &Loop, param: Value, op: Op, extensions: &[Value]) -> Option<()> {
    let (counter, place) = (Counter::of(graph, one, param)?, one.entry(graph));
    let mut composer = Composer::at(graph, place);
    let affine = Affine {
        start: composer.op(op, Type::I64, &[counter.start]),
        step: composer.int(Type::I64, counter.step),
    };
    let [wide, wide_next] = affine.add_counter(graph, one, counter.next)?;
    for &extension in extensions {
        let narrow = graph.args(extension)[0];
        let value = extended(
            &mut Composer::before(graph, extension),
            one,
            narrow,
            op,
            (param, wide),
        );
        graph.replace(extension, value);
    }
    for (narrow, wide) in [(counter.next, wide_next), (param, wide)] {
        let ty = graph.ty(narrow);
        let low = Composer::before(graph, narrow).op(Op::Ireduce, ty, &[wide]);
        graph.replace(narrow, low);
    }
    Some(())
}

/// `counter` is the narrow counter and the wide one.
fn extended(
    composer: &mut Composer,
    one: &Loop,
    value: Value,
    extension: Op,
    counter: (Value, Value),
) -> Value {
    let (op, [a, b, _]) = (composer.graph.op(value), composer.graph.args(value));
    if value == counter.0 {
        return counter.1;
    } else if one.is_invariant(composer.graph, value) {
        return composer.op(extension, Type::I64, &[value]);
    }
    let first = extended(composer, one, a, extension, counter);
    let second = match (op, composer.graph.signed_constant(b)) {
        (Op::Ishl, _) => b,
        (Op::Iadd, Some(k)) => composer.int(Type::I64, k),
        _ => extended(composer, one, b, extension, counter),
    };
    composer.binary(op, first, second)
}
