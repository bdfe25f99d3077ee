//! Decides whether two graphs of one function do the same.

use super::execute::{self, Unmodelled, World, slot_of};
use super::memory;
use crate::cfg::Block;
use crate::dag::{Access, Graph, Op, Value};
use crate::meaning::Bits;
use crate::prove::formula::Formula;
use crate::prove::sample;
use crate::prove::solver::{Answer, Solver};
use crate::prove::term::{self, Filler, Id, Term, Terms, id};
use anyhow::Result;
use cranelift_codegen::ir::Function;
use std::fmt::Write;

/// Inputs tried before the solver is asked.
const TRIES: usize = 32;

/// z3 would use up its limit on reading a larger formula.
const MOST_TERMS: usize = 10_000;

/// From best to worst.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Verdict {
    Proved,
    /// Proved for the inputs on which neither side takes more iterations than are followed.
    Bounded,
    Unmodelled(Unmodelled),
    TimedOut,
    Refuted(String),
}

struct Statement {
    terms: Vec<Term>,
    /// That no input is covered.
    is_empty: Id,
    is_bounded: bool,
    arguments: Vec<Id>,
    /// What is observed, on each side, and that the two agree.
    observations: Vec<(String, [Id; 2], Id)>,
}

pub fn compare(func: &Function, graphs: [&Graph; 2], solver: &mut Solver) -> Result<Verdict> {
    let statement = match state(func, graphs) {
        Ok(statement) => statement,
        Err(reason) => return Ok(Verdict::Unmodelled(reason)),
    };
    let mut decide = |root| -> Result<_> {
        let (formula, origins) = Formula::of(&statement.terms, root);
        let answer = match formula.is_plainly_true() {
            true => Answer::Holds,
            false if let Some(inputs) = sample::refute(&formula, TRIES) => Answer::Fails(inputs),
            false if formula.0.len() > MOST_TERMS => Answer::Undecided,
            false => solver.decide(&formula)?,
        };
        Ok((answer, origins))
    };
    for (what, sides, agree) in &statement.observations {
        let (inputs, origins) = match decide(*agree)? {
            (Answer::Holds, _) => continue,
            (Answer::Undecided, _) => return Ok(Verdict::TimedOut),
            (Answer::Fails(inputs), origins) => (inputs, origins),
        };
        let values = term::evaluate_at(&statement.terms, &origins, &inputs);
        let mut text = String::new();
        for (index, &argument) in statement.arguments.iter().enumerate() {
            writeln!(text, "argument {index} is {:#x}", values[argument])?;
        }
        let [before, after] = sides.map(|side| values[side]);
        writeln!(text, "{what}: {before:#x} becomes {after:#x}")?;
        return Ok(Verdict::Refuted(text));
    }
    Ok(match decide(statement.is_empty)?.0 {
        Answer::Holds => Verdict::Unmodelled("no run is short enough and defined".to_owned()),
        Answer::Undecided => Verdict::TimedOut,
        Answer::Fails(_) if statement.is_bounded => Verdict::Bounded,
        Answer::Fails(_) => Verdict::Proved,
    })
}

/// A promise of the function's author that the optimiser may rely on, and the model lacks.
fn unmodelled_promise(func: &Function, graph: &Graph) -> Option<&'static str> {
    let live = || graph.values().filter(|&value| graph.is_live(value));
    let is_access = |&value: &Value| matches!(graph.op(value), Op::Load | Op::Store);
    let flags = |value| graph.node(value).imm::<Access>().clif_flags(func);
    let promises = |value| flags(value).readonly() || flags(value).alias_region().is_some();
    let escapes = |user| {
        let kept = match graph.op(user) {
            Op::Iadd if slot_of(graph, user).is_some() => return false,
            Op::Load => &[][..],
            Op::Store => &graph.inputs(user)[..1],
            _ => graph.inputs(user),
        };
        kept.iter().any(|&value| slot_of(graph, value).is_some())
    };
    let is_short = |value| {
        let ty = func.dfg.value_type(value);
        ty.is_vector() && ty.bits() < 128
    };
    if live().any(|value| graph.op(value) == Op::Store) && live().filter(is_access).any(promises) {
        Some("it has stores, and `readonly` or alias regions")
    } else if live().any(escapes) {
        Some("it passes on the address of a slot")
    } else {
        (func.dfg.values().any(is_short)).then_some("it has short vectors")
    }
}

fn state(func: &Function, [before, after]: [&Graph; 2]) -> Result<Statement, Unmodelled> {
    if let Some(reason) = unmodelled_promise(func, before) {
        return Err(reason.to_owned());
    }
    let terms = &Terms::default();
    let types = before.params(Block::ENTRY).iter().map(|&v| before.ty(v));
    let mut world = World {
        terms,
        func,
        arguments: types.map(|ty| terms.variable(ty.bits(), ty)).collect(),
        initial: Default::default(),
        ambient: Default::default(),
    };
    terms.filler.set(Some(Filler::default()));
    let old = execute::run(&mut world, before)?;
    if terms.filled_nan.get() || terms.filled_undefined.get() {
        return Err("it has float arithmetic, whose NaNs may differ".to_owned());
    }
    terms.filler.set(None);
    let new = execute::run(&mut world, after)?;

    let is_cut_off = old.is_cut_off | new.is_cut_off;
    let is_covered = old.is_defined & !is_cut_off;
    let mut observations = Vec::new();
    let mut observe = |what: String, sides: [Bits; 2], matters: Bits| {
        let agree = !(is_covered & matters) | sides[0].equals(sides[1]);
        observations.push((what, sides.map(id), id(agree)));
    };
    observe("the trap code".into(), [old.trap, new.trap], is_covered);
    for (index, (&a, &b)) in old.results.iter().zip(&new.results).enumerate() {
        observe(format!("result {index}"), [a, b], old.trap.is_zero());
    }
    if old.writes.len() + new.writes.len() > 0 {
        let anywhere = terms.variable(64, crate::types::Type::I64);
        let bytes =
            [&old, &new].map(|side| side.writes.load(terms, &mut world.initial, anywhere).0);
        observe(
            "a byte of memory".into(),
            bytes,
            memory::is_in_heap(anywhere, 0),
        );
    }
    Ok(Statement {
        is_empty: id(!is_covered),
        is_bounded: terms.known(is_cut_off) != Some(0),
        arguments: world.arguments.into_iter().map(id).collect(),
        observations,
        terms: terms.take(),
    })
}
