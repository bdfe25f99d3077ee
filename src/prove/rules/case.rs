//! What there is to prove on one path through a rule, and ways to make that smaller.

use super::datum::Atom;
use super::signatures::Sort;
use super::syntax::Name;
use crate::meaning::Domain;
use crate::meaning::Primitive::{self, *};
use crate::prove::formula::{Formula, Origins};
use crate::prove::term::{self, Id, Kind, Term, Terms, id};
use crate::types::low_bits;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::fmt::Write;

/// What it means if a goal does not hold.
#[derive(Clone)]
pub enum Failure {
    /// What changes, from the first term to the second.
    Differs(&'static str, Id, Id),
    Fault(String),
    Unmodelled(String),
}

#[derive(Clone)]
pub struct Goal {
    pub holds: Id,
    pub failure: Failure,
}

/// What a variable of the rule stands for.
#[derive(Clone, Copy)]
pub enum Shown {
    Atom(Atom),
    Bits(Option<Sort>, Id),
}

/// The goals hold wherever all that is assumed does.
#[derive(Clone)]
pub struct Case {
    pub terms: Vec<Term>,
    pub assumed: Vec<Id>,
    pub goals: Vec<Goal>,
    /// Terms that the assumptions leave only these values.
    pub few_valued: Vec<(Id, Vec<u128>)>,
    pub names: Vec<(Name, Shown)>,
}

/// What a term is taken to equal.
#[derive(Clone, Copy)]
enum Solution {
    Number(u128),
    Term(Id),
}

type Solutions = FxHashMap<Id, Solution>;

/// Whether the simplifier alone proves a formula, once up to `depth` conditions that several
/// selects share are taken as true and as false. That is much quicker than the solver.
pub fn holds_either_way(formula: &Formula, depth: u32) -> bool {
    let mut conditions = formula.0.iter().filter_map(|term| match &term.kind {
        Kind::Apply(Select, operands) => Some(operands[0]),
        _ => None,
    });
    let mut seen = FxHashSet::default();
    let Some(shared) = conditions.find(|&id| depth > 0 && !seen.insert(id)) else {
        return formula.is_plainly_true();
    };
    [0, 1].into_iter().all(|truth| {
        let solutions = Solutions::from_iter([(shared, Solution::Number(truth))]);
        let (into, mut copies) = (Terms::default(), vec![None; formula.0.len()]);
        let root = copy(
            &formula.0,
            formula.0.len() - 1,
            &solutions,
            &into,
            &mut copies,
        );
        holds_either_way(&Formula::of(&into.take(), root).0, depth - 1)
    })
}

/// Makes a term again, with the solutions in place of what they solve.
fn copy(
    terms: &[Term],
    old: Id,
    solutions: &Solutions,
    into: &Terms,
    copies: &mut [Option<Id>],
) -> Id {
    if let Some(known) = copies[old] {
        return known;
    }
    let width = terms[old].width;
    let new = match (&terms[old].kind, solutions.get(&old)) {
        (_, Some(&Solution::Term(other))) => copy(terms, other, solutions, into, copies),
        (_, Some(&Solution::Number(bits))) | (&Kind::Constant(bits), _) => {
            id(into.number(width, bits))
        }
        (&Kind::Variable(ty), _) => id(into.variable(width, ty)),
        (Kind::Apply(primitive, operands), _) => {
            let copy = |&operand: &Id| copy(terms, operand, solutions, into, copies) as u128;
            let handles: SmallVec<[_; 3]> = operands.iter().map(copy).collect();
            let from = terms[operands[0]].width;
            let handle = into.apply(*primitive, width, from, &handles);
            handle as Id
        }
    };
    copies[old] = Some(new);
    new
}

impl Case {
    fn number(&self, id: Id) -> Option<u128> {
        match self.terms[id].kind {
            Kind::Constant(bits) => Some(bits),
            _ => None,
        }
    }

    fn operands(&self, id: Id) -> &[Id] {
        match &self.terms[id].kind {
            Kind::Apply(_, operands) => operands,
            _ => &[],
        }
    }

    fn push(&mut self, width: u32, kind: Kind) -> Id {
        self.terms.push(Term { width, kind });
        self.terms.len() - 1
    }

    fn test(&mut self, primitive: Primitive, a: Id, b: Id) -> Id {
        self.push(1, Kind::Apply(primitive, SmallVec::from_slice(&[a, b])))
    }

    /// The same without the variables that the assumptions decide, or `None` if those cannot hold.
    pub fn simplified(mut self) -> Option<Case> {
        loop {
            self.split_assumptions();
            if self.assumed.iter().any(|&id| self.number(id) == Some(0)) {
                return None;
            }
            let mut solutions = Solutions::default();
            (self.assumed.iter()).for_each(|&id| self.solve(id, 1, &mut solutions));
            if solutions.is_empty() {
                return Some(self);
            }
            self = self.substituted(&solutions);
        }
    }

    fn split_assumptions(&mut self) {
        let (mut pending, mut seen) = (std::mem::take(&mut self.assumed), FxHashSet::default());
        while let Some(id) = pending.pop() {
            match &self.terms[id].kind {
                Kind::Apply(And, parts) => pending.extend(parts),
                Kind::Constant(1) => {}
                _ => self.assumed.extend(seen.insert(id).then_some(id)),
            }
        }
    }

    /// Notes what follows for variables if the term has this value.
    fn solve(&self, id: Id, value: u128, solutions: &mut Solutions) {
        let Term { width, kind } = &self.terms[id];
        let value = value & low_bits(*width);
        let (primitive, a, b) = match kind {
            Kind::Variable(_) => {
                solutions.entry(id).or_insert(Solution::Number(value));
                return;
            }
            Kind::Apply(primitive, operands) if let [a, b] = operands[..] => (*primitive, a, b),
            _ => return,
        };
        match (primitive, self.number(b)) {
            (Concat, _) => {
                self.solve(a, value, solutions);
                self.solve(b, value >> self.terms[a].width, solutions);
            }
            (And | Or, _)
                if value
                    == if primitive == And {
                        low_bits(*width)
                    } else {
                        0
                    } =>
            {
                self.solve(a, value, solutions);
                self.solve(b, value, solutions);
            }
            (Xor, Some(k)) => self.solve(a, value ^ k, solutions),
            (Eq, Some(k)) if value == 1 => self.solve(a, k, solutions),
            (Eq, None) if value == 1 => {
                let is_open = |&(variable, other): &(Id, Id)| {
                    matches!(self.terms[variable].kind, Kind::Variable(_))
                        && !solutions.contains_key(&variable)
                        && !self.reached_from(other, solutions).contains(&variable)
                };
                if let Some((variable, other)) = [(a, b), (b, a)].into_iter().find(is_open) {
                    solutions.insert(variable, Solution::Term(other));
                }
            }
            _ => {}
        }
    }

    fn reached_from(&self, top: Id, solutions: &Solutions) -> FxHashSet<Id> {
        let (mut reached, mut pending) = (FxHashSet::default(), vec![top]);
        while let Some(id) = pending.pop() {
            if reached.insert(id) {
                pending.extend(self.operands(id));
                if let Some(&Solution::Term(other)) = solutions.get(&id) {
                    pending.push(other);
                }
            }
        }
        reached
    }

    fn substituted(&self, solutions: &Solutions) -> Case {
        let (terms, mut copies) = (Terms::default(), vec![None; self.terms.len()]);
        let mut case = Case {
            terms: Vec::new(),
            assumed: self.assumed.clone(),
            goals: self.goals.clone(),
            few_valued: self.few_valued.clone(),
            names: self.names.clone(),
        };
        let mut copy =
            |old: &mut Id| *old = copy(&self.terms, *old, solutions, &terms, &mut copies);
        for goal in &mut case.goals {
            copy(&mut goal.holds);
            if let Failure::Differs(_, before, after) = &mut goal.failure {
                [before, after].into_iter().for_each(&mut copy);
            }
        }
        case.assumed.iter_mut().for_each(&mut copy);
        case.few_valued.iter_mut().for_each(|few| copy(&mut few.0));
        for (_, shown) in &mut case.names {
            if let Shown::Bits(_, bits) = shown {
                copy(bits);
            }
        }
        case.terms = terms.take();
        case
    }

    /// Cases that together say as much, one for each value of some term. `None` if splitting
    /// at all such terms would give more than `most`.
    pub fn split(&self, most: usize) -> Option<impl Iterator<Item = Case>> {
        let is_open = |few: &(Id, _)| self.number(few.0).is_none();
        let open = self.few_valued.iter().filter(|few| is_open(few));
        let counts: FxHashMap<_, _> = open.map(|(term, values)| (term, values.len())).collect();
        let parts = counts.into_values().fold(1, usize::saturating_mul);
        let index = (self.few_valued.iter().position(is_open)).filter(|_| parts <= most)?;
        let (term, values) = &self.few_valued[index];
        Some(values.iter().filter_map(move |&value| {
            let mut case = self.clone();
            case.few_valued.remove(index);
            let value = case.push(self.terms[*term].width, Kind::Constant(value));
            let is_value = case.test(Eq, *term, value);
            case.assumed.push(is_value);
            case.simplified()
        }))
    }

    pub fn is_plainly_met(&self, goal: &Goal) -> bool {
        self.number(goal.holds) == Some(1)
    }

    /// A smaller goal that implies this one: the same operation on equal operands is equal.
    pub fn core(&mut self, goal: Id) -> Id {
        let Kind::Apply(Eq, sides) = &self.terms[goal].kind else {
            return goal;
        };
        let mut sides = (sides[0], sides[1]);
        while let (Kind::Apply(op, left), Kind::Apply(other, right)) =
            (&self.terms[sides.0].kind, &self.terms[sides.1].kind)
            && op == other
            && matches!(op, Select | Concat | SignExtend | Xor | Add | Sub)
        {
            let pairs = left.iter().copied().zip(right.iter().copied());
            match Vec::from_iter(pairs.filter(|(a, b)| a != b))[..] {
                [(a, b)] if self.terms[a].width == self.terms[b].width => sides = (a, b),
                _ => break,
            }
        }
        self.test(Eq, sides.0, sides.1)
    }

    /// For each term, the bytes of 128-bit variables that it reads.
    pub fn bytes_read(&self) -> Vec<u16> {
        let mut read = Vec::<u16>::with_capacity(self.terms.len());
        let is_wide = |term: &Term| matches!(term.kind, Kind::Variable(_)) && term.width == 128;
        for (id, term) in self.terms.iter().enumerate() {
            read.push(match &term.kind {
                Kind::Apply(Extract(start), of) if is_wide(&self.terms[of[0]]) => {
                    (low_bits((start + term.width).div_ceil(8)) & !low_bits(start / 8)) as u16
                }
                _ if is_wide(term) => u16::MAX,
                _ => (self.operands(id).iter()).fold(0, |all, &operand| all | read[operand]),
            });
        }
        read
    }

    /// That the goal holds under these assumptions. Without a goal, that they never hold.
    pub fn formula(&mut self, assumed: &[Id], goal: Option<Id>) -> (Formula, Origins) {
        let (count, yes) = (self.terms.len(), self.push(1, Kind::Constant(1)));
        let all = (assumed.iter()).fold(yes, |all, &part| self.test(And, all, part));
        let not_all = self.test(Xor, all, yes);
        let root = goal.map_or(not_all, |goal| self.test(Or, not_all, goal));
        let formula = Formula::of(&self.terms, root);
        self.terms.truncate(count);
        formula
    }

    /// Describes a failure, for these values of a formula's variables.
    pub fn explain(&self, failure: &Failure, origins: &Origins, assignment: &[u128]) -> String {
        let values = term::evaluate_at(&self.terms, origins, assignment);
        let mut text = String::new();
        for &(name, shown) in &self.names {
            let _ = match shown {
                Shown::Atom(atom) => writeln!(text, "{name} is {}", atom.show()),
                Shown::Bits(Some(Sort::Of(ty)), id) => {
                    writeln!(text, "{name} is {:#x}, of type {ty}", values[id])
                }
                Shown::Bits(_, id) => writeln!(text, "{name} is {:#x}", values[id]),
            };
        }
        let _ = match failure {
            Failure::Differs(what, before, after) => {
                let (before, after) = (values[*before], values[*after]);
                writeln!(text, "{what}: {before:#x} becomes {after:#x}")
            }
            Failure::Fault(what) | Failure::Unmodelled(what) => writeln!(text, "{what}"),
        };
        text
    }
}
