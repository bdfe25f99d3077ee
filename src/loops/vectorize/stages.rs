//! Puts the checks and the vector loops in front of the scalar loop.

use super::Plan;
use super::emit::{Emitter, Made};
use crate::cfg::{Block, Breadth};
use crate::compose::Composer;
use crate::dag::{Graph, Op, Place, Use, Value, Values};
use crate::job::Job;
use crate::loops::counters::Affine;
use crate::loops::delete::results;
use crate::loops::form;
use crate::types::Type;
use cranelift_codegen::ir::condcodes::IntCC;

/// A vector loop, which runs while enough iterations are left.
#[derive(Clone, Copy)]
pub struct Stage {
    pub is_paired: bool,
    pub copies: u32,
}

/// What the stages so far have done.
struct Progress {
    /// The end of a block that has no terminator yet.
    place: Place,
    iterations: Value,
    /// A single vector for each reduction.
    totals: Values,
}

pub fn build(graph: &mut Graph, job: Job, plan: &Plan) {
    let Plan {
        one, repeats, body, ..
    } = plan;
    let (params, arguments) = (
        Values::from_slice(graph.params(one.header)),
        graph.arguments(one.preheader),
    );
    let counters = Vec::from_iter(params.iter().map(|&param| Affine::of(graph, one, param)));
    let results = if plan.needs_tail {
        Vec::new()
    } else {
        results(graph, one)
    };
    let finals = Vec::from_iter(
        results
            .iter()
            .map(|&(value, _)| Affine::of(graph, one, value)),
    );

    let entry = one.entry(graph);
    let mut composer = Composer::at(graph, entry);
    let total = composer.with(Op::Iadd, repeats.count, i64::from(!plan.needs_tail));
    let lanes = body.lanes.count();
    let is_long = composer.compare_with(IntCC::UnsignedGreaterThanOrEqual, total, lanes.into());
    let conditions = plan.checks.conditions(
        &mut composer,
        repeats.count,
        lanes << u32::from(plan.stages[0].is_paired),
    );
    let mut progress = Progress {
        iterations: composer.int(Type::I64, 0),
        totals: body
            .reductions
            .iter()
            .map(|sum| sum.start(&mut composer))
            .collect(),
        place: graph.reopen(one.preheader),
    };
    for condition in repeats
        .proviso
        .into_iter()
        .chain([is_long])
        .chain(conditions)
    {
        if graph.constant(condition).is_some_and(|truth| truth != 0) {
            continue;
        }
        let [onward, scalar] = graph.branch(progress.place, condition);
        graph.jump(scalar, one.header, &arguments);
        progress.place.block = onward;
    }
    for &stage in &plan.stages {
        progress = add_stage(graph, job, plan, stage, total, progress);
    }

    let mut composer = Composer::at(graph, progress.place);
    let mut resumed = arguments.clone();
    for ((argument, param), counter) in resumed.iter_mut().zip(&params).zip(counters) {
        if let Some(counter) = counter {
            *argument = counter.after(&mut composer, progress.iterations);
        } else if let Some(index) = body.reductions.iter().position(|sum| sum.param == *param) {
            *argument =
                body.reductions[index].finish(&mut composer, progress.totals[index], *argument);
        }
    }
    if plan.needs_tail {
        graph.jump(progress.place.block, one.header, &resumed);
    } else {
        let has_more = composer.compare(IntCC::NotEqual, progress.iterations, total);
        let left = results
            .iter()
            .zip(finals)
            .map(|(&(value, _), counter)| match counter {
                Some(counter) => counter.after(&mut composer, repeats.count),
                None => {
                    resumed[params
                        .iter()
                        .take_while(|&&param| {
                            !body
                                .reductions
                                .iter()
                                .any(|sum| (sum.param, sum.next) == (param, value))
                        })
                        .count()]
                }
            });
        let left = Vec::from_iter(left);
        let [scalar, done] = graph.branch(progress.place, has_more);
        graph.jump(scalar, one.header, &resumed);
        skip_loop(graph, plan, done, &results, &left);
    }
    graph.cfg[one.header].breadth = Breadth::Remainder;
    let test = repeats.test;
    form::join_entries(graph, one.header, graph.cfg[test.block].succs[test.stay]);
}

/// Leads a block to the loop's exit, with what it has for each use of a value of the loop.
fn skip_loop(
    graph: &mut Graph,
    plan: &Plan,
    from: Block,
    results: &[(Value, Use)],
    values: &[Value],
) {
    let test = plan.repeats.test;
    let exit = graph.cfg[test.block].succs[1 - test.stay];
    graph.split_edge(test.block, 1 - test.stay);
    graph.jump(from, exit, &[]);
    let mut params: Vec<(Value, Value)> = Vec::new();
    for (&(value, Use { user, slot }), &other) in results.iter().zip(values) {
        let known = params
            .iter()
            .find(|known| known.0 == value)
            .map(|known| known.1);
        let param = known.unwrap_or_else(|| {
            graph.add_param(exit, graph.ty(value), Values::from_slice(&[value, other]))
        });
        params.push((value, param));
        match graph.op(user) {
            Op::Param => graph.set_input(user, slot, param),
            _ => graph.replace_operand(user, value, param),
        }
    }
}

fn add_stage(
    graph: &mut Graph,
    job: Job,
    plan: &Plan,
    stage: Stage,
    total: Value,
    before: Progress,
) -> Progress {
    let (body, source) = (&plan.body, graph.source(plan.repeats.test.branch));
    let end_of = |block| Place::end(block, source);
    let width = i64::from(body.lanes.count() << u32::from(stage.is_paired));
    let stride = width * i64::from(stage.copies);
    let mut composer = Composer::at(graph, before.place);
    let end = composer.with(Op::Band, total, -stride);
    let runs = composer.compare(IntCC::NotEqual, before.iterations, end);
    let [enter, skip] = graph.branch(before.place, runs);

    let header = graph.add_block(enter);
    graph.cfg[header].breadth = if stage.is_paired {
        Breadth::Pairs
    } else {
        Breadth::Vectors
    };
    plan.one
        .blocks()
        .for_each(|block| graph.blur_labels(block, header));
    graph.jump(enter, header, &[]);
    let iteration = graph.add_param(header, Type::I64, Values::from_elem(before.iterations, 1));
    let mut composer = Composer::at(graph, end_of(header));
    let next = composer.with(Op::Iadd, iteration, stride);
    let goes_on = composer.compare(IntCC::NotEqual, next, end);
    let [latch, exit] = graph.branch(end_of(header), goes_on);
    graph.jump(latch, header, &[next]);

    let mut emitter = Emitter {
        entry: graph.exit(enter).with_source(source),
        place: graph.place(next),
        graph,
        job,
        one: &plan.one,
        body,
        first: before.iterations,
        iteration,
        skipped: 0,
        is_paired: stage.is_paired,
        is_real: true,
        ramps: Vec::new(),
        made: Made::default(),
        cost: 0,
    };
    let mut totals = before.totals.clone();
    // Each parameter, and its value on entry and after a round.
    let mut carried = Vec::new();
    let mut sums = Vec::new();
    for _ in 0..stage.copies {
        let params = body
            .reductions
            .iter()
            .map(|sum| emitter.graph.add_open_param(header, sum.vector_type()));
        let params = Values::from_iter(params);
        let mut nexts = params.clone();
        emitter
            .iteration(&mut nexts)
            .expect("the same nodes were made to find their cost");
        emitter.skipped += width;
        sums.push((params, nexts));
    }
    let mut composer = Composer::at(emitter.graph, end_of(exit));
    for (index, sum) in body.reductions.iter().enumerate() {
        let (start, ty) = (sum.start(&mut composer), sum.vector_type());
        carried.extend(
            sums.iter()
                .map(|(params, nexts)| (params[index], [start, nexts[index]])),
        );
        let mut all = sums[1..].iter().fold(sums[0].1[index], |all, copy| {
            sum.combine(&mut composer, all, copy.1[index])
        });
        if stage.is_paired {
            let [upper, lower] =
                [Op::UpperHalf, Op::LowerHalf].map(|half| composer.op(half, ty, &[all]));
            all = sum.combine(&mut composer, lower, upper);
        }
        totals[index] = sum.combine(&mut composer, totals[index], all);
    }
    for ramp in std::mem::take(&mut emitter.ramps) {
        let next = Composer::at(emitter.graph, emitter.place).with(
            Op::Iadd,
            ramp.param,
            ramp.step.wrapping_mul(stride),
        );
        carried.push((ramp.param, [ramp.first, next]));
    }
    for (param, [first, next]) in carried {
        graph.set_input(param, 0, first);
        graph.set_input(param, 1, next);
    }

    let join = graph.add_block(enter);
    graph.jump(skip, join, &[]);
    graph.jump(exit, join, &[]);
    let merge = |(&skipped, done)| {
        graph.add_param(
            join,
            graph.ty(skipped),
            Values::from_slice(&[skipped, done]),
        )
    };
    Progress {
        totals: before.totals.iter().zip(totals).map(merge).collect(),
        place: end_of(join),
        iterations: end,
    }
}
