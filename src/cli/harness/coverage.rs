//! Finds the rules that fire in no function that a filetest executes.

use super::child::Event;
use crate::cli::directive::Directive;
use crate::cli::source::Definition;
use crate::dag::Graph;
use crate::pipeline::Observer;
use crate::rules::{Firing, RULES, RuleId};
use std::collections::{BTreeSet, HashMap};
use std::io::Write;

/// The rules that fire while it watches.
#[derive(Default)]
pub struct Fired(BTreeSet<RuleId>);

impl Observer for Fired {
    fn rewrite(&mut self, _: &Graph, firing: &Firing) {
        self.0.extend(firing.rules);
    }
}

impl Fired {
    pub fn send(self) {
        Event::Fired(self.0).send();
    }
}

/// For each function, whether a directive calls it or one that refers to it.
pub fn executed(definitions: &[Definition], directives: &[Vec<Directive>]) -> Vec<bool> {
    let names = definitions.iter().map(|definition| definition.func.name.to_string());
    let indices: HashMap<_, _> = names.zip(0..).collect();
    let mut executed = vec![false; definitions.len()];
    let mut pending: Vec<_> = (0..definitions.len()).filter(|&index| !directives[index].is_empty()).collect();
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

/// Lists the rules that are not in `fired`, and returns how many they are.
pub fn report(out: &mut impl Write, fired: &BTreeSet<RuleId>) -> std::io::Result<usize> {
    for (_, rule) in RULES.iter().enumerate().filter(|(id, _)| !fired.contains(id)) {
        writeln!(out, "UNFIRED {}:{}: {}", rule.file, rule.line, rule.name)?;
    }
    writeln!(out, "{} of {} rules fired in executed functions", fired.len(), RULES.len())?;
    Ok(RULES.len() - fired.len())
}
