//! Holds what the proofs assume of nodes, and how they read rules, against real compilations.

use super::{Mirror, may_fail, targets};
use crate::dag::{Graph, Immediate, Node, Op, Value};
use crate::meaning::{self, Inputs};
use crate::pipeline::Observer;
use crate::prove::rules::interpret::Interpreter;
use crate::prove::rules::path::{Choices, Mode, Path, Stop};
use crate::prove::rules::signatures::{self, Sort};
use crate::prove::rules::sketch::Sketch;
use crate::prove::rules::syntax::{Book, SOURCES};
use crate::prove::rules::terms::native::Native;
use crate::prove::term::{Filler, Terms};
use crate::prove::tests::{filetest_functions, rewrite};
use crate::rules::RULES;
use crate::types::Type;
use crate::watch::{Firing, RuleId, Watcher};
use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use std::collections::{BTreeSet, HashSet};

/// How far below a rewritten node its operands are checked.
const DEPTH: u32 = 3;

struct Witness {
    book: Book,
    native: Native,
    replayed: HashSet<(RuleId, Type)>,
    faults: BTreeSet<String>,
}

/// What a proof would assume of this node, but is not so.
fn surprise(graph: &Graph, node: Node) -> Option<&'static str> {
    let (info, ty) = (node.op.info(), node.ty);
    let types: Vec<_> = node.operands().iter().map(|&v| graph.ty(v)).collect();
    let fits = |sorts: &Vec<Sort>| {
        sorts
            .iter()
            .zip(&types)
            .all(|(a, &b)| a.admits(Sort::Of(b)))
    };
    if !signatures::operands(node.op, ty)?.iter().any(fits) {
        return Some("types");
    }
    let takes_code = info.effect && !info.immediates.is_empty();
    let is_listed = signatures::immediates(node.op, ty).is_none_or(|all| all.contains(&node.imm));
    let is_retyped =
        |&v: &Value| graph.op(v) == Op::Const && graph.ty(v).is_vector() && graph.ty(v) != ty;
    let second = graph.constant(node.args[1]);
    let is_reduced = |count| types[1] == Type::I8 && count < ty.lane_bits().into();
    match node.op {
        _ if !is_listed && !takes_code => Some("immediate"),
        _ if info.shift && !second.is_none_or(is_reduced) => Some("count"),
        _ if info.lanewise && ty.is_vector() && node.args.iter().any(is_retyped) => Some("lanes"),
        Op::Quotient | Op::Remainder if second.is_none_or(|k| k == 0) => Some("divisor"),
        Op::SignedQuotient | Op::SignedRemainder => {
            (second.is_none_or(|k| k == 0 || k == ty.mask())).then_some("divisor")
        }
        _ => None,
    }
}

impl Witness {
    fn check_nodes(&mut self, graph: &Graph, value: Value, depth: u32) {
        let node = graph.node(value);
        if let Some(what) = surprise(graph, node) {
            let types = Vec::from_iter(node.operands().iter().map(|&v| graph.ty(v)));
            let (op, ty) = (node.op, node.ty);
            (self.faults).insert(format!("the {what} of {op:?} {ty} {types:?}"));
        }
        for &operand in node.operands().iter().filter(|_| depth > 0) {
            self.check_nodes(graph, operand, depth - 1);
        }
    }

    /// Whether the prover, too, finds that the rule applies here, or else claims nothing.
    fn replays(&mut self, graph: &Graph, root: Value, rule: RuleId) -> bool {
        let (rule, mut choices) = (
            self.book.rule(RULES[rule].name).unwrap(),
            Choices::default(),
        );
        loop {
            let terms = Terms::default();
            let sketch = Sketch::new(Path::new(&terms, &mut choices));
            let mut interpreter = Interpreter::new(&self.book, sketch, &mut self.native, false);
            let root = Mirror::default().copy(graph, &mut interpreter.sketch, root);
            let result = match interpreter.attempt(rule, &[root.into()], Mode::Require) {
                Ok(Some(mut bound)) => {
                    interpreter.evaluate(&rule.result, &mut bound, Mode::Require)
                }
                other => other.map(|_| None),
            };
            if matches!(result, Ok(Some(_)) | Err(Stop::Unmodelled(_))) {
                return true;
            } else if !choices.advance() {
                return false;
            }
        }
    }
}

impl Observer for Witness {}

impl Watcher for Witness {
    fn rewrite(&mut self, graph: &Graph, firing: &Firing) {
        let (root, rule) = (firing.root, firing.rules[0]);
        self.check_nodes(graph, root, DEPTH);
        if self.replayed.insert((rule, graph.ty(root)))
            && signatures::operands(graph.op(root), graph.ty(root)).is_some()
            && !self.replays(graph, root, rule)
        {
            let (name, ty) = (RULES[rule].name, graph.ty(root));
            self.faults.insert(format!("that {name} fires on {ty}"));
        }
    }
}

#[test]
fn the_proofs_cover_what_the_filetests_do() {
    let mut witness = Witness {
        book: Book::read(SOURCES),
        native: Native::new().unwrap(),
        replayed: HashSet::new(),
        faults: BTreeSet::new(),
    };
    let targets = targets();
    for func in filetest_functions() {
        for target in &targets {
            rewrite(&func, target, Some(&mut witness));
        }
    }
    assert!(witness.replayed.len() > RULES.len());
    assert!(
        witness.faults.is_empty(),
        "not foreseen: {:#?}",
        witness.faults
    );
}

/// Whether `change` leaves a node with the same meaning. It may also exchange the operands.
fn keeps_meaning(node: Node, sorts: &[Sort], changed: Node, exchanges: bool) -> bool {
    let (terms, meaning) = (Terms::default(), meaning::of(node.op).unwrap());
    terms.filler.set(Some(Filler::default()));
    let input = |sort: &Sort| terms.variable(meaning::width_of(sort.example()), sort.example());
    let mut inputs = Inputs {
        node,
        domain: &terms,
        args: sorts.iter().map(input).collect(),
    };
    let before = meaning(&inputs);
    inputs.node = changed;
    if exchanges {
        inputs.args.swap(0, 1);
    }
    !may_fail(&terms, before.equals(meaning(&inputs)))
}

#[test]
fn operations_are_as_their_attributes_say() {
    for (&op, ty) in (Op::ALL.iter()).flat_map(|op| Type::ALL.map(|ty| (op, ty))) {
        for sorts in signatures::operands(op, ty).unwrap_or_default() {
            for imm in signatures::immediates(op, ty).unwrap_or_default() {
                let node = Node::new(op, ty, &[]).with(imm);
                let exchanged = node.with(match op {
                    Op::Icmp => node.imm::<IntCC>().swap_args().pack(),
                    Op::Fcmp => node.imm::<FloatCC>().swap_args().pack(),
                    _ => imm,
                });
                if op.info().commutative || op.info().mirrored {
                    assert!(keeps_meaning(node, &sorts, exchanged, true), "{node:?}");
                }
                if signatures::ignores_lanes(op) && ty.is_vector() {
                    let other = Node::new(op, Sort::Vector.example(), &[]);
                    assert!(keeps_meaning(node, &sorts, other, false), "{node:?}");
                }
                if signatures::is_condition(op) && ty == Type::I8 {
                    let domain = &Terms::default();
                    let width = |sort: &Sort| meaning::width_of(sort.example());
                    let args = sorts.iter().map(|sort| domain.variable(width(sort), ty));
                    let args = args.collect();
                    let bits = meaning::of(op).unwrap()(&Inputs { node, domain, args });
                    assert_eq!(domain.known(bits.high(7)), Some(0), "{node:?}");
                }
            }
        }
    }
}
