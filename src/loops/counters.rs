//! The values that change by the same amount in each iteration, and how often a loop goes round.

use super::form::{Loop, Test};
use crate::analysis::memory::without_constant;
use crate::analysis::{Facts, View};
use crate::compose::Composer;
use crate::dag::{Graph, Op, Value, Values};
use crate::types::Type;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};

/// How many levels of operands are looked into.
const MAX_DEPTH: u32 = 8;

/// A parameter of a loop's header to which each iteration adds a constant.
#[derive(Clone, Copy)]
pub struct Counter {
    pub param: Value,
    pub start: Value,
    pub next: Value,
    pub step: i64,
}

impl Counter {
    pub fn of(graph: &Graph, one: &Loop, param: Value) -> Option<Counter> {
        let is_own = graph.op(param) == Op::Param && graph.block(param) == one.header;
        let next = graph.argument(Some(param).filter(|_| is_own)?, one.latch?);
        let (base, step) = without_constant(graph, next);
        let step = graph.ty(param).signed(step as u128) as i64;
        (base == param && step != 0).then(|| Counter {
            param,
            start: graph.argument(param, one.preheader),
            next,
            step,
        })
    }

    pub fn all(graph: &Graph, one: &Loop) -> Vec<Counter> {
        let params = graph.live_params(one.header).into_iter();
        params
            .filter_map(|param| Counter::of(graph, one, param))
            .collect()
    }
}

/// `start + step * iteration`, wrapping. Both are computed before the loop.
#[derive(Clone, Copy, PartialEq)]
pub struct Affine {
    pub start: Value,
    pub step: Value,
}

/// Whether [`Affine::of`] would succeed, without making a node.
pub fn is_affine(graph: &Graph, one: &Loop, value: Value) -> bool {
    is_affine_within(graph, one, value, MAX_DEPTH)
}

fn is_affine_within(graph: &Graph, one: &Loop, value: Value, depth: u32) -> bool {
    let [a, b, _] = graph.args(value);
    let is_fixed = |value| one.is_invariant(graph, value);
    let inner = |value| depth > 0 && is_affine_within(graph, one, value, depth - 1);
    graph.ty(value).in_gpr()
        && match graph.op(value) {
            _ if is_fixed(value) => true,
            Op::Param => step_of(graph, one, value).is_some(),
            Op::Iadd | Op::Isub => inner(a) && inner(b),
            Op::Ineg | Op::Bnot | Op::Ireduce => inner(a),
            Op::Imul if is_fixed(a) => inner(b),
            Op::Imul | Op::Ishl => is_fixed(b) && inner(a),
            _ => false,
        }
}

/// What is added to a parameter in each iteration: a value from outside, if any, and a constant.
fn step_of(graph: &Graph, one: &Loop, param: Value) -> Option<(Option<Value>, i64)> {
    let latch = one.latch.filter(|_| graph.block(param) == one.header)?;
    let (sum, k) = without_constant(graph, graph.argument(param, latch));
    let [a, b, _] = graph.args(sum);
    match graph.op(sum) {
        _ if sum == param => Some((None, k)),
        Op::Iadd if a == param && one.is_invariant(graph, b) => Some((Some(b), k)),
        Op::Iadd if b == param && one.is_invariant(graph, a) => Some((Some(a), k)),
        _ => None,
    }
}

impl Affine {
    /// The nodes that it makes are dead until they are used.
    pub fn of(graph: &mut Graph, one: &Loop, value: Value) -> Option<Affine> {
        let place = one.entry(graph);
        is_affine(graph, one, value)
            .then(|| Affine::build(&mut Composer::at(graph, place), one, value))?
    }

    fn build(composer: &mut Composer, one: &Loop, value: Value) -> Option<Affine> {
        let node = composer.graph.node(value);
        let zero = composer.int(node.ty, 0);
        if one.is_invariant(composer.graph, value) {
            return Some(Affine {
                start: value,
                step: zero,
            });
        }
        if node.op == Op::Param {
            let (variable, k) = step_of(composer.graph, one, value)?;
            return Some(Affine {
                start: composer.graph.argument(value, one.preheader),
                step: composer.with(Op::Iadd, variable.unwrap_or(zero), k),
            });
        }
        let [mut a, mut b, _] = node.args;
        if node.op == Op::Imul && one.is_invariant(composer.graph, a) {
            std::mem::swap(&mut a, &mut b);
        }
        let first = Affine::build(composer, one, a)?;
        let [start, step] = match node.op {
            Op::Iadd | Op::Isub => {
                let second = Affine::build(composer, one, b)?;
                [(first.start, second.start), (first.step, second.step)]
                    .map(|(x, y)| composer.binary(node.op, x, y))
            }
            Op::Imul | Op::Ishl => {
                [first.start, first.step].map(|x| composer.binary(node.op, x, b))
            }
            Op::Bnot => [(Op::Bnot, first.start), (Op::Ineg, first.step)]
                .map(|(op, x)| composer.op(op, node.ty, &[x])),
            op => [first.start, first.step].map(|x| composer.op(op, node.ty, &[x])),
        };
        Some(Affine { start, step })
    }

    /// Its value after this many iterations.
    pub fn after(self, composer: &mut Composer, iterations: Value) -> Value {
        let count = composer.resize(iterations, composer.graph.ty(self.start), Op::Uextend);
        let moved = composer.binary(Op::Imul, count, self.step);
        composer.binary(Op::Iadd, self.start, moved)
    }

    /// Gives the loop a parameter with this value. Its step is added just before `place`.
    pub fn add_counter(self, graph: &mut Graph, one: &Loop, before: Value) -> Option<[Value; 2]> {
        let incoming = Values::from_elem(self.start, 2);
        let edge = graph.cfg[one.latch?].edge as usize;
        let param = graph.add_param(one.header, graph.ty(self.start), incoming);
        let next = Composer::before(graph, before).binary(Op::Iadd, param, self.step);
        graph.set_input(param, edge, next);
        Some([param, next])
    }
}

/// How often a loop goes round again, unless another exit is taken first.
#[derive(Clone, Copy)]
pub struct Repeats {
    pub test: Test,
    /// An i64, computed before the loop. The body runs once more than this.
    pub count: Value,
    /// The type that is counted in, which can hold the count.
    pub ty: Type,
    /// A condition, also computed there, without which the counter may step over its bound.
    pub proviso: Option<Value>,
}

impl Repeats {
    /// Only if it holds without a proviso.
    pub fn certain(graph: &mut Graph, facts: &mut Facts, one: &Loop) -> Option<Repeats> {
        Repeats::of(graph, facts, one).filter(|repeats| repeats.proviso.is_none())
    }

    pub fn of(graph: &mut Graph, facts: &mut Facts, one: &Loop) -> Option<Repeats> {
        let test = one.test(graph)?;
        let node = graph.node(graph.args(test.branch)[0]);
        let [mut tested, mut bound, _] = node.args;
        let mut cc = Some(node)
            .filter(|node| node.op == Op::Icmp)?
            .imm::<IntCC>();
        if test.stay == 1 {
            cc = cc.complement();
        }
        if one.is_invariant(graph, tested) {
            (tested, bound, cc) = (bound, tested, cc.swap_args());
        }
        let first = Affine::of(
            graph,
            one,
            Some(tested).filter(|_| one.is_invariant(graph, bound))?,
        )?;
        let step = graph
            .signed_constant(first.step)
            .filter(|&step| step != 0 && step != i64::MIN)?;
        let (ty, place, stride) = (graph.ty(tested), one.entry(graph), step.abs());
        let mut composer = Composer::at(graph, place);
        let (low, high) = if step > 0 {
            (first.start, bound)
        } else {
            (bound, first.start)
        };
        let distance = composer.binary(Op::Isub, high, low);
        let strides = |composer: &mut Composer, distance| match stride {
            1 => distance,
            _ => composer.with(Op::Quotient, distance, stride),
        };
        let rising = if step > 0 { cc } else { cc.swap_args() };
        let (count, proviso) = match rising.unsigned() {
            IntCC::NotEqual => {
                let rest = (stride > 1).then(|| composer.with(Op::Remainder, distance, stride));
                let hits = rest.map(|rest| composer.compare_with(IntCC::Equal, rest, 0));
                (strides(&mut composer, distance), hits)
            }
            order @ (IntCC::UnsignedLessThan | IntCC::UnsignedLessThanOrEqual) => {
                let is_strict = i64::from(order == IntCC::UnsignedLessThan);
                let count = if stride == is_strict {
                    distance
                } else {
                    let within = composer.with(Op::Isub, distance, is_strict);
                    let further = strides(&mut composer, within);
                    composer.with(Op::Iadd, further, 1)
                };
                let (goes_on, none) = (composer.compare(rising, low, high), composer.int(ty, 0));
                let (view, overshoot) = (View::of(cc), i128::from(stride - is_strict));
                let (floor, ceiling) = view.limits(ty);
                let (beyond, limit) = match step > 0 {
                    true => (view.less_than().swap_args(), ceiling - overshoot),
                    false => (view.less_than(), floor + overshoot),
                };
                let has_room = (overshoot > 0)
                    .then(|| composer.compare_with(beyond.complement(), bound, limit as i64));
                (composer.select(goes_on, count, none), has_room)
            }
            _ => return None,
        };
        let count = composer.resize(count, Type::I64, Op::Uextend);
        let proviso =
            proviso.filter(|&condition| facts.truth(graph, condition, place) != Some(true));
        Some(Repeats {
            test,
            count,
            ty,
            proviso,
        })
    }
}
