//! Runs most iterations of an innermost counted loop on vectors, and leaves it the rest.
//!
//! The narrowest type in the loop fills one vector, and a wider one takes several. A vector
//! iteration does all its loads and then all its stores. Nothing in the loop may trap, so memory
//! at a trap is as it was.

mod body;
mod checks;
mod emit;
mod lanes;
mod reductions;
mod stages;
mod streams;
mod transfers;

use super::counters::{Repeats, is_affine};
use super::delete::results;
use super::form::{self, Loop};
use crate::analysis::{View, memory, weight};
use crate::dag::{Graph, Op, Value};
use crate::rules::Rewriter;
use crate::types::Type;
use crate::watch::Step;
use body::Body;
use checks::Checks;
use iced_x86::CpuidFeature::AVX2;
use stages::Stage;

const MAX_WEIGHT: u32 = 300;
const MAX_BLOCKS: usize = 24;
/// What a branch within the loop is taken to cost, for it may be mispredicted.
const BRANCH_COST: u32 = 2;
/// The main loop is repeated until it has about this cost, and this many times at most.
const UNROLLED_COST: u32 = 64;
const MAX_COPIES: u32 = 4;

/// Why a loop stays as it is.
type Refusal = &'static str;

struct Plan {
    one: Loop,
    repeats: Repeats,
    body: Body,
    checks: Checks,
    /// The main loop, and one that runs a vector at a time, unless it is known not to run.
    stages: Vec<Stage>,
    /// Whether the scalar loop must run the last iteration, for what that leaves behind.
    needs_tail: bool,
}

/// Returns whether any loop was vectorised.
pub fn run(rewriter: &mut Rewriter, budget: &mut usize) -> bool {
    let mut plans = Vec::new();
    for one in form::loops(rewriter.graph)
        .into_iter()
        .filter(|one| one.is_innermost)
    {
        let name = one.name(rewriter.graph);
        match plan(rewriter, one) {
            Ok((_, cost)) if cost > *budget => {
                rewriter.declines(Step::Vectorize, name, "the function has grown enough")
            }
            Ok((plan, cost)) if rewriter.takes(Step::Vectorize, name) => {
                *budget -= cost;
                plans.push(plan);
            }
            Ok(_) => {}
            Err(reason) => rewriter.declines(Step::Vectorize, name, reason),
        }
    }
    // The later loops come first, so that what they need of an earlier one is in use by its turn.
    plans
        .iter()
        .for_each(|plan| stages::build(rewriter.graph, rewriter.job, plan));
    if !plans.is_empty() {
        rewriter.graph.tidy();
    }
    !plans.is_empty()
}

pub fn would_take(rewriter: &mut Rewriter, one: &Loop) -> bool {
    plan(rewriter, *one).is_ok()
}

/// The plan, and how many nodes it adds.
fn plan(rewriter: &mut Rewriter, one: Loop) -> Result<(Plan, usize), Refusal> {
    let job = rewriter.job;
    let scalar_cost = scalar_cost(rewriter.graph, &one)?;
    let repeats = Repeats::of(rewriter.graph, rewriter.facts, &one)
        .ok_or("its iterations cannot be counted")?;
    let (body, mut checks) = Body::of(rewriter, &one)?;
    let window = checks.add_dependences(&body)?;

    let (graph, lanes) = (&mut *rewriter.graph, body.lanes.count());
    let is_known_after = |value: Value| {
        is_affine(graph, &one, value) || body.reductions.iter().any(|sum| sum.next == value)
    };
    let needs_tail = body.has_fixed_store
        || !results(graph, &one)
            .iter()
            .all(|result| is_known_after(result.0));
    let (_, most) = rewriter
        .facts
        .range(graph, repeats.count, one.entry(graph))
        .bounds(View::Unsigned);
    let most = u32::try_from(most + i128::from(!needs_tail)).unwrap_or(u32::MAX);
    let is_exact = graph.op(repeats.count) == Op::Const;
    if most < lanes || !is_exact && most < 2 * lanes {
        return Err("it has too few iterations");
    }
    let cost = emit::cost(graph, job, &one, &body)?;
    let is_paired =
        job.target.has(AVX2) && !job.options.use_regalloc2 && window.min(most) >= 2 * lanes;
    // Pairs do twice the work, and some of it takes more instructions.
    let allowance = if is_paired { 1.3 } else { 0.8 };
    let overhead = if is_exact {
        checks.cost() as f32 * lanes as f32 / most as f32
    } else {
        0.0
    };
    if cost as f32 + overhead > allowance * (scalar_cost * lanes) as f32 {
        return Err("vectors would cost more");
    }
    let width = lanes << u32::from(is_paired);
    let copies = 1
        << (UNROLLED_COST / (cost + 4))
            .clamp(1, MAX_COPIES)
            .min(most / width)
            .ilog2();
    let mut stages = vec![Stage { is_paired, copies }];
    if copies > 1 || is_paired {
        stages.push(Stage {
            is_paired: false,
            copies: 1,
        });
    }
    if is_exact && most < u32::MAX {
        let mut left = most;
        stages.retain(|stage| {
            let stride = (lanes << u32::from(stage.is_paired)) * stage.copies;
            let runs = left >= stride;
            left %= stride;
            runs
        });
    }
    let added = stages
        .iter()
        .map(|stage| (stage.copies * cost) as usize)
        .sum();
    let plan = Plan {
        one,
        repeats,
        body,
        checks,
        stages,
        needs_tail,
    };
    Ok((plan, added))
}

fn scalar_cost(graph: &Graph, one: &Loop) -> Result<u32, Refusal> {
    if graph.cfg[one.header].cold {
        return Err("it is cold");
    } else if one.blocks().count() > MAX_BLOCKS {
        return Err("it is too large");
    }
    let mut cost = 0;
    for value in one.nodes(graph) {
        match graph.op(value) {
            Op::Intrinsic | Op::BrTable => return Err("it has a call, an atomic or a switch"),
            Op::GuardedSelect => return Err("it has a Spectre guard"),
            _ if memory::may_trap(graph, value) => return Err("it may trap"),
            _ if graph.ty(value).bits() > Type::I64.bits() => return Err("it has 128-bit values"),
            Op::Brif => cost += BRANCH_COST,
            _ => cost += weight(graph, value),
        }
        if cost > MAX_WEIGHT {
            return Err("it is too large");
        }
    }
    if !one.has_one_cycle(graph) || one.test(graph).is_none() || one.exits(graph).count() > 1 {
        return Err("it is not left at its end only");
    }
    // Unrolling saves the scalar loop most of its step and test.
    Ok(cost.saturating_sub(BRANCH_COST + 1).max(1))
}
