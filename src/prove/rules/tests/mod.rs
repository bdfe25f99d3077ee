//! Tests of what the proofs of rules assume, and that wrong rules are refuted.

mod graphs;
mod models;
mod mutants;

use super::case::Case;
use super::sketch::Sketch;
use crate::cli::setup::{LEVELS, Setup};
use crate::dag::{Graph, NOTHING, Node, Op, Value};
use crate::meaning::{self, Bits};
use crate::prove::sample;
use crate::prove::term::{Terms, id};
use crate::target::Target;
use crate::types::Type;
use rustc_hash::FxHashMap;

/// The baseline, and the CPU with the most features.
fn targets() -> [Target; 2] {
    let optimizing = || Setup::default().with(&["opt_level=speed"]);
    let on_cpu = |level| Target::new(&*optimizing().on_cpu(level).isa().unwrap());
    [LEVELS[0], LEVELS[3]].map(on_cpu)
}

/// Copies nodes of a real graph into a sketch. What computes nothing is any value.
#[derive(Default)]
struct Mirror(FxHashMap<Value, Value>);

impl Mirror {
    fn copy(&mut self, graph: &Graph, sketch: &mut Sketch, value: Value) -> Value {
        if let Some(&copy) = self.0.get(&value).or((value == NOTHING).then_some(&value)) {
            return copy;
        }
        let (mut node, terms) = (graph.node(value), sketch.path.terms);
        let info = node.op.info();
        let is_access = matches!(node.op, Op::Store | Op::MaskedStore);
        let copy = if node.op == Op::Const {
            sketch.holding(node, terms.number(node.ty.bits(), node.imm))
        } else if meaning::of(node.op).is_some()
            || info.effect && info.arity.is_some() && !is_access
        {
            node.args = node.args.map(|operand| self.copy(graph, sketch, operand));
            sketch.known_node(node)
        } else if node.ty == Type::Void {
            sketch.known_node(Node::new(Op::Intrinsic, Type::Void, &[]))
        } else {
            let bits = terms.variable(meaning::width_of(node.ty), node.ty);
            let bits = bits | bits.like((node.op == Op::StackAddr).into());
            sketch.holding(Node::new(Op::Param, node.ty, &[]), bits)
        };
        self.0.insert(value, copy);
        copy
    }
}

/// Whether edge and random inputs show that a truth value may be false. It uses the terms up.
fn may_fail(terms: &Terms, holds: Bits) -> bool {
    let mut case = Case {
        terms: terms.take(),
        assumed: Vec::new(),
        goals: Vec::new(),
        few_valued: Vec::new(),
        names: Vec::new(),
    };
    sample::refute(&case.formula(&[], Some(id(holds))).0, 24).is_some()
}
