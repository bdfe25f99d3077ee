//! Holds each model of a Rust term against the term. The rules' own declarations list them, so
//! a model cannot be left out.

use super::{Mirror, may_fail, targets};
use crate::analysis::Facts;
use crate::cond::Cond;
use crate::dag::{Graph, NOTHING, Node, Op, Value};
use crate::job::Job;
use crate::meaning::Bits;
use crate::prove::rules::datum::{Atom, Datum};
use crate::prove::rules::path::{Choices, Mode, Path};
use crate::prove::rules::signatures::{INTEGERS, Sort, VECTORS};
use crate::prove::rules::sketch::Sketch;
use crate::prove::rules::syntax::{Book, Name, SOURCES};
use crate::prove::rules::terms::facts::{self, Answer};
use crate::prove::rules::terms::native::{Argument, Method, Outcome, Partial, methods};
use crate::prove::rules::terms::{Results, nodes, numbers};
use crate::prove::sample::Sampler;
use crate::prove::term::Terms;
use crate::prove::tests::{filetest_functions, rewrite, with_graph};
use crate::rules::Rewriter;
use crate::types::Type;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use fastrand::Rng;
use std::collections::BTreeMap;

/// What few filetests of one block have: complements, and values that a trap has tested.
const RARE_SHAPES: &str = "
function %rare(i32x4, i32x4, i8, i8) -> i32x4, i32x4, i32x4, i8 {
block0(v0: i32x4, v1: i32x4, v2: i8, v3: i8):
    v4 = icmp slt v0, v1
    v5 = icmp sge v0, v1
    v6 = bnot v0
    v7 = iconst.i8 100
    v8 = icmp ult v2, v7
    trapz v8, user1
    trapz v3, user1
    v9 = iadd v2, v7
    return v4, v5, v6, v9
}";

impl Argument for Value {
    fn read(_: &Terms, datum: Datum) -> Self {
        datum.value()
    }
}

impl Argument for bool {
    fn read(terms: &Terms, datum: Datum) -> Self {
        u64::read(terms, datum) != 0
    }
}

impl<A: Outcome, B: Outcome> Outcome for (A, B) {
    fn results(self, terms: &Terms) -> Results<'_> {
        Some([self.0.results(terms)?, self.1.results(terms)?].concat())
    }
}

impl<A: Outcome, B: Outcome> Partial for (A, B) {}

methods! { on_numbers:
    (0) halves unpack_u64 k_not k_neg k_trailing_zeros low_mask power_of_two low_ones lea_factor not;
    (0 1) join_halves k_add k_sub k_mul k_div k_exact_div k_and k_or k_xor k_min k_shl k_shr k_sar
        k_sext k_zext k_abs k_eq k_ne k_lt k_le fits_imm8 fits_imm32 no_common_bits both either;
    (0 1 2) next_bound ignoring_equal;
    (0 1 2 3) is_next_bound;
}

methods! { on_graphs:
    (0) type_of is_constant lane_constant all_ones_constant reads_flags sign_constant
        magnitude_constant is_nonzero is_bit may_be_set may_be_clear truth_here known_value inverted
        carry as_carry as_inverse_carry into_carry sign_as_bit variable_bit;
    (0 1) same int negated_constant lanes_are_powers_of_two lane_logarithms spread_byte is_mask
        is_nonnegative are_disjoint are_complements known_zeros known_ones leading_zeros sign_bits
        demand_bits;
    (0 1 2) no_lane_is add_to_lanes bits_are_zero holds_here is_difference demand cheaper_constant;
    (0 1 2 3) flags_of pick_lanes never known_order constant_before_shift chained;
    (0 1 2 3 4 5) make lane_by_lane;
}

/// Each Rust method that rules call, and the types of its parameters.
fn declared() -> BTreeMap<Name, Vec<Name>> {
    let mut all = BTreeMap::new();
    for (name, term) in Book::read(SOURCES).0 {
        match term.extractor {
            Some(method) => all.insert(method, vec![term.result]),
            None => all.insert(term.constructor.unwrap_or(name), term.parameters),
        };
    }
    all
}

struct Dice {
    rng: Rng,
    sampler: Sampler,
}

impl Dice {
    fn new() -> Dice {
        Dice {
            rng: Rng::with_seed(1),
            sampler: Sampler::new(2, vec![3, 5, 9]),
        }
    }

    fn pick<T: Copy>(&mut self, all: &[T]) -> T {
        all[self.rng.usize(..all.len())]
    }

    /// Anything of a declared type that is no `Value` or `Op`.
    fn datum<'a>(&mut self, terms: &'a Terms, declared: &str, ty: Type) -> Datum<'a> {
        let lane = self.pick(&[8, 16, 32, 64, 64]);
        match declared {
            "Type" => ty.into(),
            "IntCC" => self.pick(IntCC::all()).into(),
            "FloatCC" => self.pick(FloatCC::all()).into(),
            "bool" => terms.number(1, self.rng.u128(..2)).into(),
            "u64" => terms.number(64, self.sampler.value(lane, Type::I64)).into(),
            _ => terms.number(128, self.sampler.value(128, ty)).into(),
        }
    }
}

/// Whether two lists of results are the same, as a truth value.
fn agree<'a>(sketch: &mut Sketch<'a>, model: Results<'a>, real: Results<'a>) -> Bits<'a> {
    let count = |results: &Results| results.as_ref().map(Vec::len);
    let mut all = sketch.path.truth(count(&model) == count(&real));
    for pair in model.into_iter().flatten().zip(real.into_iter().flatten()) {
        all = all
            & match pair {
                (Datum::Number(a), Datum::Number(b)) if a.width() == b.width() => a.equals(b),
                (Datum::Atom(a), Datum::Atom(b)) => sketch.path.truth(a == b),
                (Datum::Value(a), Datum::Value(b)) if sketch.sort(a) == sketch.sort(b) => {
                    let [a, b] = [a, b].map(|value| sketch.bits(value).ok().unwrap());
                    a.equals(b)
                }
                _ => sketch.path.truth(false),
            };
    }
    all
}

#[test]
fn numbers_are_computed_as_the_terms_compute_them() {
    let (func, mut dice) = (&filetest_functions()[0], Dice::new());
    let check = |mut graph: Graph, job: Job| {
        let mut facts = Facts::default();
        let mut rewriter = Rewriter::new(&mut graph, &mut facts, job, None);
        for (name, parameters) in declared() {
            let Some(method) = on_numbers(name) else {
                continue;
            };
            let mut results = 0;
            for round in 0..4000 {
                let (terms, mut choices) = (&Terms::default(), Choices::default());
                let ty = dice.pick(&Type::ALL[2..]);
                let datum = |declared: &Name| dice.datum(terms, declared, ty);
                let mut data: Vec<_> = parameters.iter().map(datum).collect();
                if name == "is_next_bound" && round % 2 == 0 {
                    data[2] = (data[3].number() + terms.number(64, 1)).into();
                }
                let (is_defined, model) = numbers::call(terms, name, &data).unwrap();
                let model = (terms.known(is_defined) == Some(1)).then_some(model);
                let real = method(&mut rewriter, terms, &data);
                if let (Some(_), Some(accepted)) = (&real, numbers::accepted_by(name)) {
                    assert!(accepted.contains(&u128::read(terms, data[0])), "{name}");
                }
                results += usize::from(real.is_some());
                let mut sketch = Sketch::new(Path::new(terms, &mut choices));
                let agrees = agree(&mut sketch, model, real);
                assert_eq!(terms.known(agrees), Some(1), "{name} in round {round}");
            }
            assert!(results > 10, "{name} had only {results} results");
        }
    };
    with_graph(func, &targets()[0], check).unwrap();
}

#[test]
fn every_model_is_tested() {
    for (name, parameters) in declared() {
        let (terms, mut choices) = (&Terms::default(), Choices::default());
        let mut sketch = Sketch::new(Path::new(terms, &mut choices));
        let datum = |&declared: &Name| match declared {
            "Value" => sketch.any(Sort::Of(Type::I32X4)).into(),
            "Op" => Op::Iadd.into(),
            "Cond" | "Trap" | "Access" | "Feature" => Datum::Atom(Atom::Other(declared)),
            _ => Dice::new().datum(terms, declared, Type::I32X4),
        };
        let data: Vec<_> = parameters.iter().map(datum).collect();
        let has_model = numbers::call(terms, name, &data).is_some()
            || facts::answer(name).is_some()
            || !matches!(nodes::call(&mut sketch, name, &data, Mode::Try), Ok(None));
        let is_tested = on_numbers(name).or(on_graphs(name)).is_some();
        // The model of `pack` calls what the term calls.
        assert!(has_model == is_tested || name == "pack", "{name}");
    }
}

/// Arguments for a term, from a node and its operands. `None` if the term takes no such node.
fn arguments<'a>(
    rewriter: &mut Rewriter,
    dice: &mut Dice,
    terms: &'a Terms,
    (name, parameters): (Name, &[Name]),
    value: Value,
) -> Option<Vec<Datum<'a>>> {
    let Node { op, ty, args, imm } = rewriter.graph.node(value);
    let [a, b, c] = args;
    let number = |bits| terms.number(64, bits).into();
    let is_step = matches!(op, Op::AdcFlags | Op::SbbFlags);
    let is_lanewise = ty.is_vector() && matches!(op, Op::Iadd | Op::Ineg | Op::Imul | Op::Smin);
    let mut values = match name {
        "make" if op.is_pure() && op != Op::StackAddr && !ty.is_float() => {
            let data = [op.into(), ty.into(), terms.number(128, imm).into()];
            let is_computed = crate::meaning::of(op).is_some() && is_defined(op);
            return is_computed.then(|| [data, args.map(Datum::Value)].concat());
        }
        "flags_of" if is_step => return Some(vec![op.into(), a.into(), b.into(), c.into()]),
        "chained" if is_step => {
            let bit = rewriter.add(Node::new(Op::Setcc, Type::I8, &[c]).with(Cond::B));
            return Some(vec![op.into(), a.into(), b.into(), bit.into()]);
        }
        "lane_by_lane" if is_lanewise => {
            return Some([[op.into(), ty.into(), ty.into()], args.map(Datum::Value)].concat());
        }
        "pick_lanes" if is_lanewise && b != NOTHING && ty != Type::I8X16 => {
            let digit = |index| dice.rng.u128(..u128::from(2 * ty.lanes())) << (4 * index);
            let digits = (0..ty.lanes()).map(digit).sum();
            return Some(vec![ty.into(), number(digits), a.into(), b.into()]);
        }
        "spread_byte" if ty.is_vector() => {
            return Some(vec![number(dice.rng.u128(..16)), value.into()]);
        }
        "add_to_lanes" | "lane_logarithms" if op == Op::Const && ty.is_vector() => vec![value],
        "make" | "flags_of" | "chained" | "lane_by_lane" | "pick_lanes" | "spread_byte"
        | "add_to_lanes" | "lane_logarithms" => return None,
        "constant_before_shift" => {
            let (op, ty) = (
                dice.pick(&[Op::Band, Op::Bor, Op::Bxor]),
                dice.pick(&INTEGERS[..4]),
            );
            let count = dice.rng.u32(..ty.bits());
            let k = dice.sampler.value(ty.bits(), ty) << dice.pick(&[0, count]) & ty.mask();
            return Some(vec![op.into(), ty.into(), number(k), number(count.into())]);
        }
        "are_complements" => {
            let near = rewriter
                .graph
                .values()
                .filter(|&v| rewriter.graph.is_live(v));
            let mut near = near.filter(|&v| rewriter.graph.ty(v).is_vector());
            vec![value, near.find(|&v| rewriter.are_complements(value, v))?]
        }
        _ => match parameters.iter().filter(|&&one| one == "Value").count() {
            2 => vec![a, dice.pick(&[b, b, value, a])],
            count => [value, a, b][..count.max(1)].to_vec(),
        },
    };
    let types: Vec<_> = values.iter().map(|&v| rewriter.graph.ty(v)).collect();
    let reads = |ty: Type| Sort::reading(ty) == Sort::reading(types[0]) && ty.bits() > 0;
    if name != "reads_flags" && !types.iter().all(|&ty| reads(ty)) {
        return None;
    }
    let ty = match types[0].is_vector() && dice.rng.bool() {
        true => dice.pick(&VECTORS),
        false => types[0],
    };
    values.reverse();
    let datum = |&declared: &Name| match declared {
        "Value" => values.pop().unwrap().into(),
        "Op" if name == "never" => {
            let checks = Op::ALL
                .iter()
                .filter(|&&op| rewriter.overflow_op(op).is_some());
            dice.pick(&Vec::from_iter(checks.copied())).into()
        }
        "Op" => Op::Band.into(),
        _ => dice.datum(terms, declared, ty),
    };
    Some(parameters.iter().map(datum).collect())
}

/// Whether two nodes of this operation agree in every bit.
fn is_defined(op: Op) -> bool {
    matches!(
        op,
        Op::Const | Op::Iadd | Op::Isub | Op::Icmp | Op::Ishl | Op::Select | Op::Uextend
    )
}

/// Whether the model of a term is right about what it gave for these arguments.
fn holds<'a>(
    graph: &Graph,
    terms: &'a Terms,
    name: Name,
    data: &[Datum<'a>],
    real: Results<'a>,
    choices: &'a mut Choices,
) -> bool {
    let (mut sketch, mut mirror) = (Sketch::new(Path::new(terms, choices)), Mirror::default());
    let mut has_trapped = sketch.path.truth(false);
    for effect in graph.effects() {
        let copy = mirror.copy(graph, &mut sketch, effect);
        let effect = sketch.node(copy).and_then(|_| sketch.effect(copy).ok());
        let traps = effect.into_iter().flat_map(|effect| effect.traps);
        has_trapped = traps.fold(has_trapped, |any, (traps, _)| any | traps);
    }
    let mut copy = |data: &[Datum<'a>]| {
        let copy = |&datum: &Datum<'a>| match datum {
            Datum::Value(value) => mirror.copy(graph, &mut sketch, value).into(),
            other => other,
        };
        data.iter().map(copy).collect::<Vec<_>>()
    };
    let (data, real) = (copy(data), real.as_deref().map(&mut copy));
    // What stands for a value may settle its undefined bits in any way.
    if name.starts_with("demand") {
        let subject = data[data.len() - 2].value();
        sketch.filled = sketch.reached_from(&[subject]);
        if sketch.bits(subject).is_ok() && (terms.filled_undefined.get() || terms.filled_nan.get())
        {
            return true;
        }
    }
    let holds = match (facts::answer(name), real) {
        (Some(_), None) => return true,
        (Some(answer), Some(results)) => {
            let sort = |datum: Datum| sketch.sort(datum.value());
            let is_foreseen = match answer {
                Answer::Truth => true,
                Answer::Number(used, width) | Answer::NumberIfAny(used, width) => {
                    let number = results[0].number();
                    number.width() == width && terms.known(number >> used) == Some(0)
                }
                Answer::Like(i) => Sort::reading(sort(data[i]).example()).admits(sort(results[0])),
                Answer::Values(kinds) => {
                    (kinds.iter().zip(&results)).all(|(all, &one)| all.contains(&sort(one)))
                }
            };
            let parts = facts::promise(&mut sketch, name, &data, &results)
                .ok()
                .unwrap();
            (parts.into_iter()).fold(sketch.path.truth(is_foreseen), |all, part| all & part)
        }
        (None, real) => {
            let model = nodes::call(&mut sketch, name, &data, Mode::Try)
                .ok()
                .flatten();
            // Two values that may be one node are taken to be so, and to be equal.
            if name == "same" && data[0].value() != data[1].value() {
                return terms.known(real.unwrap()[0].number()) == Some(0);
            }
            agree(&mut sketch, model.unwrap(), real)
        }
    };
    !may_fail(terms, has_trapped | holds)
}

#[test]
fn terms_keep_the_promises_of_their_models() {
    /// How often each term is checked on an answer that says something, at most and at least.
    const MOST: usize = 400;
    const LEAST: usize = 3;
    let (mut dice, target) = (Dice::new(), &targets()[1]);
    let mut terms_left = declared();
    terms_left.retain(|name, _| on_graphs(name).is_some());
    let mut checked: BTreeMap<_, _> = terms_left.keys().map(|&name| (name, 0)).collect();
    let mut functions = filetest_functions();
    functions.retain(|func| func.layout.blocks().count() == 1 && func.dfg.num_insts() < 24);
    dice.rng.shuffle(&mut functions);
    let rare = cranelift_reader::parse_functions(&RARE_SHAPES.repeat(8)).unwrap();
    functions.splice(..0, rare);
    let mut check = |mut graph: Graph, job: Job| {
        let values: Vec<_> = graph.values().filter(|&v| graph.is_live(v)).collect();
        let mut facts = Facts::default();
        let mut rewriter = Rewriter::new(&mut graph, &mut facts, job, None);
        for (&name, parameters) in &terms_left {
            let count = checked.get_mut(name).unwrap();
            // Moving on after one answer spreads the checks over many functions.
            let skipped = dice.rng.usize(..=values.len());
            for &value in values[skipped..].iter().chain(&values[..skipped]) {
                let (terms, mut choices) = (&Terms::default(), Choices::default());
                let term = (name, &parameters[..]);
                let data = (*count < MOST)
                    .then(|| arguments(&mut rewriter, &mut dice, terms, term, value));
                let Some(data) = data.flatten() else {
                    continue;
                };
                let real = on_graphs(name).unwrap()(&mut rewriter, terms, &data);
                let is_zero =
                    |datum: &Datum| matches!(*datum, Datum::Number(n) if terms.known(n) == Some(0));
                let is_total = !matches!(facts::answer(name), Some(Answer::NumberIfAny(..)));
                let tells =
                    (real.as_ref()).is_some_and(|all| !(is_total && all.iter().any(is_zero)));
                if !tells && (facts::answer(name).is_some() || dice.rng.u8(..16) > 0) {
                    continue;
                }
                let (graph, func) = (&*rewriter.graph, &job.func.name);
                let holds = holds(graph, terms, name, &data, real, &mut choices);
                assert!(holds, "{name} at {} in {func}", graph.describe(value));
                *count += usize::from(tells);
                if tells {
                    break;
                }
            }
        }
    };
    for func in &functions {
        with_graph(func, target, |built, job| {
            check(built, job);
            let lowered = rewrite(func, target, None).filter(|graph| graph.cfg.len() == 1);
            lowered.into_iter().for_each(|graph| check(graph, job));
        });
    }
    checked.retain(|_, count| *count < LEAST);
    assert!(checked.is_empty(), "seldom checked: {checked:?}");
}
