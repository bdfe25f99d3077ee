//! States, for one path through a rule, that the rewrite changes nothing.

use super::case::{Case, Failure, Goal, Shown};
use super::datum::Datum;
use super::interpret::{Bindings, Interpreter};
use super::path::{Choices, Mode, Path, Step, Stop};
use super::signatures::Sort;
use super::sketch::Sketch;
use super::syntax::{Book, Rule};
use super::terms::native::Native;
use crate::dag::{Op, Value};
use crate::meaning::Bits;
use crate::prove::claim::{open_bits, trap_number};
use crate::prove::term::{Terms, id};
use crate::types::Type;

/// What there is to prove on the path that `choices` names, unless no graph leads there.
/// With `earlier`, the order of rules counts, and those are known not to match.
pub fn case(
    book: &Book,
    native: &mut Native,
    rule: &Rule,
    earlier: Option<&[&Rule]>,
    choices: &mut Choices,
) -> Option<Case> {
    let terms = Terms::default();
    let sketch = Sketch::new(Path::new(&terms, choices));
    let mut interpreter = Interpreter::new(book, sketch, native, earlier.is_some());
    let mut bound = Bindings::new();
    let outcome = goals(
        &mut interpreter,
        rule,
        earlier.unwrap_or_default(),
        &mut bound,
    );
    let (sketch, doubt) = (&interpreter.sketch, interpreter.doubt());
    let goal = |failure, holds| Goal {
        failure,
        holds: id(holds),
    };
    let mut goals = match outcome {
        Ok(goals) => goals,
        Err(Stop::Impossible) => return None,
        Err(Stop::Fault(what)) => vec![goal(Failure::Fault(what), terms.number(1, 0))],
        Err(Stop::Unmodelled(why)) => vec![goal(Failure::Unmodelled(why), terms.number(1, 0))],
    };
    let owed = sketch.path.owed.iter();
    goals.extend(owed.map(|&(what, holds)| goal(Failure::Fault(what.to_owned()), holds)));
    if let Some(doubt) = doubt {
        let failure = Failure::Unmodelled(doubt);
        (goals.iter_mut()).for_each(|goal| goal.failure = failure.clone());
    }
    let show = |&(name, datum): &(_, Datum)| match datum {
        Datum::Atom(atom) => Some((name, Shown::Atom(atom))),
        Datum::Number(bits) => Some((name, Shown::Bits(None, id(bits)))),
        Datum::Value(value) => {
            let bits = id(sketch.given_bits(value)?);
            Some((name, Shown::Bits(Some(sketch.sort(value)), bits)))
        }
    };
    let few_valued = sketch.path.few_valued.iter();
    Some(Case {
        assumed: sketch.path.assumed.iter().map(|&bits| id(bits)).collect(),
        goals,
        few_valued: few_valued.map(|(n, all)| (id(*n), all.clone())).collect(),
        names: bound.iter().filter_map(show).collect(),
        terms: terms.take(),
    })
}

fn goals<'a>(
    interpreter: &mut Interpreter<'a, '_>,
    rule: &Rule,
    earlier: &[&Rule],
    bound: &mut Bindings<'a>,
) -> Step<Vec<Goal>> {
    let ty = interpreter.sketch.path.choose(&Type::ALL)?;
    let root = interpreter.sketch.any(Sort::Of(ty));
    interpreter.sketch.root = root;
    let matched = interpreter.attempt(rule, &[root.into()], Mode::Require)?;
    *bound = matched.ok_or(Stop::Impossible)?;
    for rule in earlier {
        match interpreter.attempt(rule, &[root.into()], Mode::Try) {
            Ok(Some(_)) | Err(Stop::Impossible) => return Err(Stop::Impossible),
            Ok(None) | Err(_) => {}
        }
    }
    let result = interpreter.evaluate(&rule.result, bound, Mode::Require)?;
    let replacement = result.ok_or(Stop::Impossible)?.value();
    compare(&mut interpreter.sketch, root, ty, replacement)
}

fn compare(sketch: &mut Sketch, root: Value, ty: Type, replacement: Value) -> Step<Vec<Goal>> {
    let fault = |what: &str| Err(Stop::Fault(what.to_owned()));
    let (op, new_effects) = (sketch.open(root)?.op, sketch.effects.clone());
    let new_sort = sketch.sort(replacement);
    if ty != Type::Void && !Sort::reading(ty).admits(new_sort) {
        return fault("it changes the type of a value");
    }
    let kept = sketch.reached_from(&[&new_effects[..], &[replacement]].concat());
    let is_guard = |op| matches!(op, Op::GuardedSelect | Op::GuardedCmov);
    let mut kept_nodes = kept.iter().filter_map(|&value| sketch.node(value));
    if is_guard(op) && !kept_nodes.any(|node| is_guard(node.op)) {
        return fault("a Spectre guard is lost");
    }
    sketch.filled = &sketch.reached_from(&[root]) - &kept;

    let old_effects = Vec::from_iter(op.info().effect.then_some(root));
    let result = |value| (ty != Type::Void).then_some(value);
    let before = observe(sketch, &old_effects, result(root))?;
    let after = observe(sketch, &new_effects, result(replacement))?;
    if !(before.iter().map(|seen| seen.0)).eq(after.iter().map(|seen| seen.0)) {
        return fault("the effects change");
    }
    let bits_of = |seen: &[Observation<'_>]| seen.iter().map(|seen| id(seen.1)).collect::<Vec<_>>();
    let (old_ids, new_ids) = (bits_of(&before), bits_of(&after));
    let old_bits: Vec<_> = before.iter().map(|seen| seen.1).collect();
    let open = open_bits(sketch.path.terms, &old_bits, |filler| {
        sketch.filler = filler;
        let seen = observe(sketch, &old_effects, result(root))?;
        Ok(seen.into_iter().map(|seen| seen.1).collect())
    })?;

    let mut goals = Vec::new();
    for (index, (what, old)) in before.into_iter().enumerate() {
        let width = match old.width() {
            128 => ty.lane_bits().clamp(8, 64),
            width => width,
        };
        let [old, new] = [old, after[index].1].map(|bits| bits & !open[index]);
        goals.extend((0..old.width() / width).map(|lane| Goal {
            failure: Failure::Differs(what, old_ids[index], new_ids[index]),
            holds: id(old.lane(width, lane).equals(new.lane(width, lane))),
        }));
    }
    Ok(goals)
}

type Observation<'a> = (&'static str, Bits<'a>);

/// What can be seen of running these effects and then using the result.
fn observe<'a>(
    sketch: &mut Sketch<'a>,
    effects: &[Value],
    result: Option<Value>,
) -> Step<Vec<Observation<'a>>> {
    let (mut seen, mut trap) = (Vec::new(), sketch.path.terms.number(9, 0));
    let unless = |trap: Bits<'a>, bits: Bits<'a>| trap.is_zero().select(bits, bits.like(0));
    for &value in effects {
        let effect = sketch.effect(value)?;
        for (condition, code) in effect.traps {
            trap = (trap.is_zero() & condition).select(trap.like(trap_number(code)), trap);
        }
        seen.extend((effect.branch).map(|taken| ("the branch taken", unless(trap, taken))));
    }
    if let Some(value) = result {
        seen.push(("the result", unless(trap, sketch.bits(value)?)));
    }
    seen.push(("the trap code", trap));
    Ok(seen)
}
