//! Orders the tests of a term's rules, and shares them in a tree.
//!
//! Nearly every attempt at a rule fails, so what counts is how soon. ISLE's own order aims at
//! small code, and asks a costly guard first if several rules share it. Here a rule looks at the
//! shape of the nodes, then at their uses and constants, and only then asks its guards.

use cranelift_isle::sema::{Sym, TermEnv, TermId, TypeEnv, TypeId};
use cranelift_isle::trie_again::{Binding, BindingId, Constraint, Overlap, Rule, RuleSet};

/// The shortest run of rules that is skipped with one test.
const LEAST_GATED: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Test {
    Is(BindingId, Constraint),
    Same(BindingId, BindingId),
}

/// One statement of a matcher. Where it does not return, the next one is tried.
pub enum Decision<'a> {
    Fire(&'a Rule),
    /// At most one of the tests holds.
    Among(Vec<(Test, Vec<Decision<'a>>)>),
    /// None of the rules inside matches unless one of these operands has that operation.
    Gate(Vec<(BindingId, Sym)>, Vec<Decision<'a>>),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cost {
    /// The fields of nodes.
    Shape,
    /// Other extractors of values, and guards that see no value.
    Glance,
    Guard,
    /// Whether the rule is switched on, which it nearly always is.
    Switch,
}

#[derive(Clone)]
struct Candidate<'a> {
    rule: &'a Rule,
    /// Those that are still to be made, the cheapest first.
    tests: Vec<Test>,
}

pub struct Planner<'a> {
    set: &'a RuleSet,
    types: &'a TypeEnv,
    terms: &'a TermEnv,
}

impl<'a> Planner<'a> {
    /// The rules of the set must be in order of priority.
    pub fn plan(set: &'a RuleSet, types: &'a TypeEnv, terms: &'a TermEnv) -> Vec<Decision<'a>> {
        let planner = Planner { set, types, terms };
        let costs = planner.costs();
        let candidates = set.rules.iter().map(|rule| planner.candidate(rule, &costs));
        planner.decide(candidates.collect(), true)
    }

    /// A binding comes after its sources, and costs no less than they.
    fn costs(&self) -> Vec<Cost> {
        let is_value = |ty: TypeId| self.types.types[ty.index()].name(self.types) == "Value";
        let mut costs = Vec::new();
        for binding in &self.set.bindings {
            let own = match *binding {
                Binding::Extractor { term, .. } => {
                    let reads_field = matches!(self.name(term), "node" | "type_is");
                    match is_value(self.terms.terms[term.index()].ret_ty) && !reads_field {
                        true => Cost::Glance,
                        false => Cost::Shape,
                    }
                }
                Binding::Constructor { term, .. } => {
                    let mut parameters = self.terms.terms[term.index()].arg_tys.iter();
                    match self.name(term) {
                        "enabled" => Cost::Switch,
                        "type_of" => Cost::Shape,
                        _ if parameters.any(|&ty| is_value(ty)) => Cost::Guard,
                        _ => Cost::Glance,
                    }
                }
                _ => Cost::Shape,
            };
            let sources = binding.sources().iter().map(|source| costs[source.index()]);
            costs.push(sources.fold(own, Cost::max));
        }
        costs
    }

    fn name(&self, term: TermId) -> &str {
        &self.types.syms[self.terms.terms[term.index()].name.index()]
    }

    fn candidate(&self, rule: &'a Rule, costs: &[Cost]) -> Candidate<'a> {
        let mut tests = tests_of(rule, self.set);
        tests.sort_by_key(|test| match *test {
            Test::Is(a, _) => (costs[a.index()], a),
            Test::Same(a, b) => (costs[a.index()].max(costs[b.index()]), a.max(b)),
        });
        Candidate { rule, tests }
    }

    fn decide(&self, mut rest: Vec<Candidate<'a>>, may_gate: bool) -> Vec<Decision<'a>> {
        let mut decisions = Vec::new();
        while let Some(first) = rest.first() {
            let Some(&test) = first.tests.first() else {
                decisions.push(Decision::Fire(first.rule));
                break;
            };
            let gate: Vec<_> = rest
                .iter()
                .map_while(|one| self.rare_operand(one))
                .collect();
            let is_mixed = gate.iter().any(|(operand, _)| *operand != gate[0].0);
            let is_shared = rest.iter().all(|one| one.tests.contains(&test));
            if may_gate && is_mixed && !is_shared && gate.len() >= LEAST_GATED {
                let inside = rest.drain(..gate.len()).collect();
                decisions.push(Decision::Gate(gate, self.decide(inside, false)));
            } else {
                let arms = take_arms(&mut rest, test).into_iter();
                let arms = arms.map(|(test, inside)| (test, self.decide(inside, may_gate)));
                decisions.push(Decision::Among(arms.collect()));
            }
        }
        decisions
    }

    /// An operand of the root, and the operation that the rule asks of it. Constants are too
    /// common to tell.
    fn rare_operand(&self, candidate: &Candidate) -> Option<(BindingId, Sym)> {
        candidate.tests.iter().find_map(|test| {
            let Test::Is(subject, Constraint::ConstPrim { val }) = *test else {
                return None;
            };
            let (operand, field) = self.field_of(subject)?;
            let (root, _) = self.field_of(operand)?;
            let is_root = matches!(self.set.bindings[root.index()], Binding::Argument { .. });
            let is_rare = self.types.syms[val.index()] != "Op.Const";
            (field == 0 && is_root && is_rare).then_some((subject, val))
        })
    }

    /// The node that a binding is a field of, and which field.
    fn field_of(&self, binding: BindingId) -> Option<(BindingId, usize)> {
        let Binding::MatchTuple { source, field } = self.set.bindings[binding.index()] else {
            return None;
        };
        match self.set.bindings[source.index()] {
            Binding::Extractor { term, parameter } if self.name(term) == "node" => {
                Some((parameter, field.index()))
            }
            _ => None,
        }
    }
}

/// All that a rule asks of its input.
pub fn tests_of(rule: &Rule, set: &RuleSet) -> Vec<Test> {
    let mut tests = Vec::new();
    for binding in (0..set.bindings.len()).filter_map(|index| BindingId::try_from(index).ok()) {
        tests.extend(rule.get_constraint(binding).map(|c| Test::Is(binding, c)));
        let equal = rule.equals.find(binding).filter(|&other| other != binding);
        tests.extend(equal.map(|other| Test::Same(binding, other)));
    }
    tests
}

/// Takes out the rules that test what `leading` does, as far as they may pass the others.
fn take_arms<'a>(rest: &mut Vec<Candidate<'a>>, leading: Test) -> Vec<(Test, Vec<Candidate<'a>>)> {
    let is_alike = |test: &Test| match (*test, leading) {
        (Test::Is(a, _), Test::Is(b, _)) => a == b,
        _ => *test == leading,
    };
    let mut arms: Vec<(Test, Vec<Candidate>)> = Vec::new();
    for mut one in std::mem::take(rest) {
        let excludes = |passed: &Candidate| passed.rule.may_overlap(one.rule) == Overlap::No;
        let position = one.tests.iter().position(is_alike);
        let Some(position) = position.filter(|_| rest.iter().all(excludes)) else {
            rest.push(one);
            continue;
        };
        let test = one.tests.remove(position);
        match arms.iter_mut().find(|(other, _)| *other == test) {
            Some((_, inside)) => inside.push(one),
            None => arms.push((test, vec![one])),
        }
    }
    arms
}
