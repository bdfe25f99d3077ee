//! Repeats the body of an innermost loop: for every iteration, or for several at a time.

use super::counters::Repeats;
use super::form::{self, Loop, Test};
use super::vectorize;
use crate::analysis::View;
use crate::analysis::memory::{self, Location, Touch};
use crate::cfg::{Block, Breadth};
use crate::compose::Composer;
use crate::dag::{Copies, Graph, Op, Value, Values};
use crate::rules::Rewriter;
use crate::types::Type;
use crate::watch::Step;
use cranelift_codegen::ir::condcodes::IntCC;

/// The most that all the copies of a loop may weigh, and how many times as much if they give
/// constant offsets into a slot, which can then become values.
const MAX_WHOLE_WEIGHT: u32 = 150;
const SLOT_BONUS: u32 = 4;
/// A loop with fewer iterations is unrolled though it could be vectorised.
const LEAST_VECTORIZED: u32 = 8;
/// What the step, the compare and the branch weigh, which the copies do without.
const OVERHEAD: u32 = 3;
/// A loop is unrolled in part up to this weight, and this many times at most.
const MAX_PARTIAL_WEIGHT: u32 = 44;
const MAX_FACTOR: u32 = 4;

/// Returns whether any loop was unrolled. It leaves some to the vectoriser, if that is `to_come`.
pub fn whole(rewriter: &mut Rewriter, budget: &mut usize, to_come: bool) -> bool {
    let mut plans = Vec::new();
    for one in form::loops(rewriter.graph) {
        if let Some((test, repeats, cost)) = plan_whole(rewriter, &one, to_come)
            && cost <= *budget
            && rewriter.takes(Step::UnrollWhole, test.branch)
        {
            *budget -= cost;
            plans.push((one, test, repeats));
        }
    }
    let (graph, mut copies) = (&mut *rewriter.graph, Copies::default());
    for (one, test, repeats) in &plans {
        prefix_copies(graph, one, test, *repeats, &[one.preheader], &mut copies);
        graph.decide(test.block, 1 - test.stay);
    }
    if !plans.is_empty() {
        graph.mend(copies);
    }
    !plans.is_empty()
}

fn plan_whole(
    rewriter: &mut Rewriter,
    one: &Loop,
    may_vectorize: bool,
) -> Option<(Test, u32, usize)> {
    let (graph, job) = (&mut *rewriter.graph, rewriter.job);
    let condition = graph.args(one.test(graph).filter(|_| one.is_innermost)?.branch)[0];
    graph.constant(graph.args(condition)[1])?;
    let repeats = Repeats::certain(graph, rewriter.facts, one)?;
    let count = u32::try_from(graph.constant(repeats.count)?).ok()?;
    let weight = one.weight(graph, SLOT_BONUS * MAX_WHOLE_WEIGHT)?;
    let indexes_slot = |value| {
        matches!(memory::touch(graph, value), Touch::Read | Touch::Write) && {
            let location = Location::of(graph, job, value);
            !location.has_escaped() && !location.is_inside_slot(graph, job)
        }
    };
    let bonus = if one.nodes(graph).any(indexes_slot) {
        SLOT_BONUS
    } else {
        1
    };
    let cost = weight.saturating_sub(OVERHEAD).max(1).checked_mul(count)?;
    let gains = !graph.cfg[one.header].cold && (bonus > 1 || !one.always_calls(graph, job));
    let fits = cost <= bonus * MAX_WHOLE_WEIGHT && (count == 0 || gains);
    let may_vectorize =
        may_vectorize && job.may_grow() && bonus == 1 && count + 1 >= LEAST_VECTORIZED;
    let is_taken = fits
        && graph.can_copy(&Vec::from_iter(one.blocks()))
        && !(may_vectorize && vectorize::would_take(rewriter, one));
    is_taken.then_some((repeats.test, count, cost as usize))
}

/// Puts copies of the body that do not test whether to go on between some jumps and the header.
fn prefix_copies(
    graph: &mut Graph,
    one: &Loop,
    test: &Test,
    count: u32,
    jumps: &[Block],
    copies: &mut Copies,
) {
    let region = Vec::from_iter(one.blocks());
    let latch = graph.cfg[test.block].succs[test.stay];
    // Without another way out, nothing after the loop can see what a copy computes.
    let mut unseen = Copies::default();
    let copies = match one.exits(graph).nth(1) {
        Some(_) => copies,
        None => &mut unseen,
    };
    let copy = |_| graph.copy_decided(&region, (test.block, test.stay), copies);
    let twins: Vec<_> = (0..count).map(copy).collect();
    let mut jumps = jumps.to_vec();
    for twin in twins {
        for jump in jumps {
            graph.redirect(jump, twin.block(one.header), &graph.arguments(jump));
        }
        jumps = vec![twin.block(latch)];
    }
}

struct Partial {
    one: Loop,
    test: Test,
    factor: u32,
    /// How many iterations are left over, and run first.
    odd: Value,
}

/// Returns whether any loop was unrolled.
pub fn in_part(rewriter: &mut Rewriter, budget: &mut usize) -> bool {
    let mut plans = Vec::new();
    for one in form::loops(rewriter.graph) {
        if let Some((plan, cost)) = plan_partial(rewriter, one)
            && cost <= *budget
            && rewriter.takes(Step::UnrollInPart, plan.test.branch)
        {
            *budget -= cost;
            plans.push(plan);
        }
    }
    let (graph, mut copies) = (&mut *rewriter.graph, Copies::default());
    for plan in &plans {
        let Partial {
            one, test, factor, ..
        } = plan;
        let mut jumps = run_odd_iterations(graph, plan, &mut copies);
        jumps.extend(one.latch);
        prefix_copies(graph, one, test, factor - 1, &jumps, &mut copies);
    }
    if !plans.is_empty() {
        graph.mend(copies);
    }
    !plans.is_empty()
}

/// A loop that branches, or whose accesses may trap, cannot share work between iterations, and so
/// gains too little.
fn plan_partial(rewriter: &mut Rewriter, one: Loop) -> Option<(Partial, usize)> {
    let graph = &mut *rewriter.graph;
    let header = &graph.cfg[one.header];
    let is_straight = one.blocks().count() == 2;
    let is_eligible = is_straight && !header.cold && header.breadth == Breadth::Any;
    let weight = is_eligible.then(|| one.weight(graph, MAX_PARTIAL_WEIGHT / 2))??;
    if one.nodes(graph).any(|v| memory::may_trap(graph, v))
        || !graph.can_copy(&Vec::from_iter(one.blocks()))
    {
        return None;
    }
    let repeats = Repeats::certain(graph, rewriter.facts, &one)?;
    let factor = 1 << (MAX_PARTIAL_WEIGHT / weight).min(MAX_FACTOR).ilog2();
    let place = one.entry(graph);
    let (_, most) = rewriter
        .facts
        .range(graph, repeats.count, place)
        .bounds(View::Unsigned);
    let mut composer = Composer::at(graph, place);
    let count = composer.resize(repeats.count, Type::I32, Op::Uextend);
    let iterations = composer.with(Op::Iadd, count, 1);
    let plan = Partial {
        one,
        test: repeats.test,
        factor,
        odd: composer.with(Op::Band, iterations, (factor - 1).into()),
    };
    (most >= (4 * factor).into()).then_some((plan, (factor * weight) as usize))
}

/// Runs the iterations that are left over in a copy of the loop. Returns the jumps that then lead
/// to the header from outside.
fn run_odd_iterations(graph: &mut Graph, plan: &Partial, copies: &mut Copies) -> Vec<Block> {
    let Partial { one, test, odd, .. } = plan;
    if graph.constant(*odd) == Some(0) {
        return vec![one.preheader];
    }
    let twin = graph.copy(&Vec::from_iter(one.blocks()), copies);
    let (header, latch) = (
        twin.block(one.header),
        twin.block(graph.cfg[test.block].succs[test.stay]),
    );
    let mut left = graph.add_param(header, Type::I32, Values::new());
    let mut entries = Vec::new();
    for from in [one.preheader, latch] {
        let mut arguments = graph.arguments(from);
        let place = graph.reopen(from);
        if from == latch && plan.factor == 2 {
            graph.redirect(from, one.header, &arguments);
            entries.push(from);
            continue;
        }
        let mut composer = Composer::at(graph, place);
        let count = if from == latch {
            composer.with(Op::Iadd, std::mem::take(&mut left), -1)
        } else {
            *odd
        };
        let goes_on = composer.compare_with(IntCC::NotEqual, count, 0);
        let [again, done] = graph.branch(place, goes_on);
        graph.jump(done, one.header, &arguments);
        arguments.push(count);
        graph.jump(again, header, &arguments);
        entries.push(done);
    }
    entries
}
