//! Tests once, before a loop, that its narrow indexes will not wrap, and then counts in 64 bits.
//! A cold copy runs if they would.

use super::counters::{Affine, Repeats, is_affine};
use super::form::{self, Loop};
use super::indexes::{Indexes, MAX_ITERATIONS};
use super::widen::removable_extensions;
use crate::analysis::View;
use crate::cfg::Breadth;
use crate::compose::Composer;
use crate::dag::{Copies, Graph, Op, Value};
use crate::rules::Rewriter;
use crate::types::Type;
use crate::watch::Step;
use cranelift_codegen::ir::condcodes::IntCC;

/// In a heavier loop a few extensions make little difference.
const MAX_WEIGHT: u32 = 80;
const MAX_INDEXES: usize = 6;

struct Plan {
    one: Loop,
    repeats: Repeats,
    indexes: Indexes,
    /// Each extension, and the counter and constant that it equals.
    extensions: Vec<(Value, (Affine, i64))>,
}

/// Returns whether any loop was copied.
pub fn run(rewriter: &mut Rewriter, budget: &mut usize) -> bool {
    let allowed = removable_extensions(rewriter.graph);
    if allowed.is_empty() {
        return false;
    }
    let mut plans = Vec::new();
    for one in form::loops(rewriter.graph)
        .into_iter()
        .filter(|one| one.is_innermost)
    {
        if let Some((plan, cost)) = plan(rewriter, one, &allowed)
            && cost <= *budget
            && rewriter.takes(Step::VersionLoop, plan.repeats.test.branch)
        {
            *budget -= cost;
            plans.push(plan);
        }
    }
    let (graph, mut copies) = (&mut *rewriter.graph, Copies::default());
    plans
        .iter()
        .for_each(|plan| _ = apply(graph, plan, &mut copies));
    if !plans.is_empty() {
        graph.mend(copies);
    }
    !plans.is_empty()
}

fn plan(rewriter: &mut Rewriter, one: Loop, allowed: &[(Op, View)]) -> Option<(Plan, usize)> {
    let graph = &mut *rewriter.graph;
    let header = &graph.cfg[one.header];
    // A loop that can leave early often does, before the tests have paid.
    if header.cold || header.breadth != Breadth::Any || one.exits(graph).nth(1).is_some() {
        return None;
    }
    let weight = one.weight(graph, MAX_WEIGHT)?;
    let is_index = |&value: &Value| {
        let narrow = graph.args(value)[0];
        allowed.iter().any(|&(op, _)| op == graph.op(value))
            && (graph.ty(value), graph.ty(narrow)) == (Type::I64, Type::I32)
            && !one.is_invariant(graph, narrow)
            && is_affine(graph, &one, narrow)
    };
    let found = Vec::from_iter(one.nodes(graph).filter(is_index));
    if found.len() < 2 || one.has_calls(graph) || !graph.can_copy(&Vec::from_iter(one.blocks())) {
        return None;
    }
    let repeats = Repeats::of(graph, rewriter.facts, &one)?;
    let mut indexes = Indexes::default();
    let extensions = found
        .into_iter()
        .map(|value| Some((value, indexes.assume(graph, &one, value)?)));
    let extensions = extensions.collect::<Option<_>>()?;
    (indexes.len() <= MAX_INDEXES).then_some((
        Plan {
            one,
            repeats,
            indexes,
            extensions,
        },
        weight as usize,
    ))
}

fn apply(graph: &mut Graph, plan: &Plan, copies: &mut Copies) -> Option<()> {
    let (
        mut one,
        Repeats {
            test,
            count,
            proviso,
            ..
        },
    ) = (plan.one, plan.repeats);
    let (twin, latch) = (
        graph.copy(&Vec::from_iter(one.blocks()), copies),
        one.latch?,
    );
    graph.redirect(
        twin.block(latch),
        twin.block(one.header),
        &graph.arguments(twin.block(latch)),
    );
    one.blocks()
        .for_each(|block| graph.cfg[twin.block(block)].cold = true);

    let (arguments, entry) = (graph.arguments(one.preheader), one.entry(graph));
    let mut composer = Composer::at(graph, entry);
    let mut conditions = Vec::from_iter(proviso);
    conditions.push(composer.compare_with(IntCC::UnsignedLessThan, count, MAX_ITERATIONS));
    conditions.extend(plan.indexes.conditions(&mut composer, count));
    let (zero, unit) = (composer.int(Type::I64, 0), composer.int(Type::I64, 1));
    let total = composer.binary(Op::Iadd, count, unit);
    let mut place = graph.reopen(one.preheader);
    for condition in conditions {
        let [onward, slow] = graph.branch(place, condition);
        graph.cfg[slow].cold = true;
        graph.jump(slow, twin.block(one.header), &arguments);
        place.block = onward;
    }
    graph.jump(place.block, one.header, &arguments);
    one.preheader = place.block;
    form::join_entries(graph, twin.block(one.header), twin.block(latch));

    let mut counters: Vec<(Affine, Value)> = Vec::new();
    for &(extension, (affine, offset)) in &plan.extensions {
        let known = counters
            .iter()
            .find(|known| known.0 == affine)
            .map(|known| known.1);
        let counter = known.or_else(|| Some(affine.add_counter(graph, &one, test.branch)?[0]))?;
        counters.push((affine, counter));
        let wide = Composer::before(graph, extension).with(Op::Iadd, counter, offset);
        // The extension stays what the copy's is, for any use after the loop.
        for user in Vec::from_iter(
            graph
                .users(extension)
                .filter(|&user| !one.is_invariant(graph, user)),
        ) {
            graph.replace_operand(user, extension, wide);
        }
    }
    let [_, done] = Affine {
        start: zero,
        step: unit,
    }
    .add_counter(graph, &one, test.branch)?;
    let condition = Composer::before(graph, test.branch).compare(
        [IntCC::NotEqual, IntCC::Equal][test.stay],
        done,
        total,
    );
    graph.set_input(test.branch, 0, condition);
    Some(())
}
