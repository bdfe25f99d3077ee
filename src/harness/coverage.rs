//! Finds the rules and steps that fire in no function that a filetest executes.

use super::child::Event;
use super::worker::Test;
use crate::cli::directive::Directive;
use crate::cli::source::Definition;
use crate::dag::{Graph, Value};
use crate::pipeline::Observer;
use crate::prove::Evaluator;
use crate::rules::RULES;
use crate::watch::{Firing, Step, Watcher};
use cranelift_codegen::isa::TargetIsa;
use std::collections::{BTreeSet, HashMap};
use std::io::Write;

/// The rules and steps that fire while it watches.
#[derive(Default)]
pub struct Fired {
    pub names: BTreeSet<&'static str>,
    evaluator: Option<Evaluator>,
}

impl Observer for Fired {}

impl Watcher for Fired {
    fn rewrite(&mut self, graph: &Graph, firing: &Firing) {
        (self.names).extend(firing.rules.iter().map(|&rule| RULES[rule].name));
        if let Some(evaluator) = &mut self.evaluator {
            evaluator.rewrite(graph, firing);
        }
    }

    fn step(&mut self, _: &Graph, step: Step, _: Value) -> bool {
        self.names.insert(step.name());
        true
    }
}

impl Fired {
    pub fn send(self) {
        Event::Fired(self.names.into_iter().map(str::to_owned).collect()).send();
    }
}

/// Covers the rules for a CPU that this machine is not, by trying each rewrite on inputs.
pub fn evaluate(test: &Test, isa: &dyn TargetIsa, executed: &[bool]) {
    let mut fired = Fired {
        evaluator: Some(Evaluator::default()),
        ..Fired::default()
    };
    for (definition, _) in test
        .file
        .definitions
        .iter()
        .zip(executed)
        .filter(|(_, executed)| **executed)
    {
        Event::Step(format!("{definition}: evaluating its rewrites")).send();
        if let Err(error) =
            test.compiler
                .compile_observed(definition.func.clone(), isa, &mut fired, |_| {})
        {
            Event::fail(definition.locate(error));
        }
        for refutation in fired
            .evaluator
            .iter_mut()
            .flat_map(|evaluator| evaluator.refutations.drain(..))
        {
            Event::Failed(format!("{definition}: {refutation}")).send();
        }
    }
    fired.send();
}

/// For each function, whether a directive calls it or one that refers to it.
pub fn executed(definitions: &[Definition], directives: &[Vec<Directive>]) -> Vec<bool> {
    let names = definitions
        .iter()
        .map(|definition| definition.func.name.to_string());
    let indices: HashMap<_, _> = names.zip(0..).collect();
    let mut executed = vec![false; definitions.len()];
    let mut pending: Vec<_> = (0..definitions.len())
        .filter(|&index| !directives[index].is_empty())
        .collect();
    while let Some(index) = pending.pop() {
        if !std::mem::replace(&mut executed[index], true) {
            let func = &definitions[index].func;
            let callees = func.dfg.ext_funcs.values();
            let names = callees.map(|callee| callee.name.display(Some(&func.params)).to_string());
            pending.extend(names.filter_map(|name| indices.get(&name)));
        }
    }
    executed
}

/// Lists the rules and steps that are not in `fired`, and returns how many they are.
pub fn report(out: &mut impl Write, fired: &BTreeSet<String>) -> std::io::Result<usize> {
    let rules = Vec::from_iter(RULES.iter().filter(|rule| !fired.contains(rule.name)));
    let steps = Vec::from_iter(Step::ALL.iter().filter(|step| !fired.contains(step.name())));
    for rule in &rules {
        let (file, line, name) = (rule.file, rule.line, rule.name);
        let note = if rule.optional { "" } else { " (not optional)" };
        writeln!(out, "UNFIRED {file}:{line}: {name}{note}")?;
    }
    for step in &steps {
        writeln!(out, "UNFIRED step: {}", step.name())?;
    }
    writeln!(
        out,
        "{} of {} rules fired in executed functions, and {} of {} steps",
        RULES.len() - rules.len(),
        RULES.len(),
        Step::ALL.len() - steps.len(),
        Step::ALL.len()
    )?;
    Ok(rules.len() + steps.len())
}
