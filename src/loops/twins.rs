//! Finds the parameters of a loop that stay a constant away from one of its counters.

use super::counters::Counter;
use super::form::Loop;
use crate::analysis::memory::without_constant;
use crate::analysis::sums::Sum;
use crate::compose::Composer;
use crate::dag::{Graph, Op, Value};
use crate::rules::Rewriter;
use crate::watch::Step;

/// How many counters a parameter is compared with.
const MAX_COUNTERS: usize = 8;

/// Returns whether there were any.
pub fn merge(rewriter: &mut Rewriter, one: &Loop) -> bool {
    let (mut counters, mut merged) = (Counter::all(rewriter.graph, one), false);
    counters.truncate(MAX_COUNTERS);
    for param in rewriter.graph.live_params(one.header).into_iter().rev() {
        let mut others = counters.iter().filter(|counter| counter.param != param);
        if let Some((twin, distance)) =
            others.find_map(|twin| Some((twin.param, distance(rewriter.graph, one, twin, param)?)))
            && rewriter.takes(Step::DropCounter, param)
        {
            let same = Composer::before(rewriter.graph, param).with(Op::Iadd, twin, distance);
            rewriter.graph.replace(param, same);
            counters.retain(|counter| counter.param != param);
            merged = true;
        }
    }
    merged
}

/// Its next value is made from itself or from the counter.
fn distance(graph: &Graph, one: &Loop, counter: &Counter, param: Value) -> Option<i64> {
    let (ty, (base, added)) = (
        graph.ty(param),
        without_constant(graph, graph.argument(param, one.latch?)),
    );
    if ty != graph.ty(counter.param)
        || base != param && base != counter.param
        || !graph.is_live(param)
    {
        return None;
    }
    let [own, other] = [param, counter.param]
        .map(|param| Sum::of(graph, graph.argument(param, one.preheader), |_| true));
    let distance = own.constant.wrapping_sub(other.constant);
    let step = if base == param {
        added
    } else {
        added.wrapping_sub(distance)
    };
    (own.terms == other.terms && ty.signed(step as u128) as i64 == counter.step).then_some(distance)
}
