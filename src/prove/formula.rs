//! A statement on its own, in a form that is equal wherever the same one comes up.

use super::term::{self, Id, Kind, Term};
use crate::meaning::Primitive::{self, Extract};
use crate::types::{Type, low_bits};
use rustc_hash::FxHashMap;

/// Terms, of which the last is a truth value.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Formula(pub Vec<Term>);

/// A value for each variable of a formula, in order.
pub type Assignment = Vec<u128>;

/// For each variable of a formula, the variable that it came from and its first bit there.
pub type Origins = Vec<(Id, u32)>;

impl Formula {
    /// The terms that `root` needs. A variable that is read only in runs that do not overlap
    /// becomes one variable for each run, so that all lanes of a vector give the same formula.
    pub fn of(terms: &[Term], root: Id) -> (Formula, Origins) {
        let order = postorder(terms, root);
        let whole = read_whole(terms, &order);
        let (mut copies, mut origins, mut index) = (Vec::new(), Vec::new(), FxHashMap::default());
        for id in order {
            let Term { width, kind } = &terms[id];
            let kind = match (kind, run_of_variable(terms, id)) {
                (Kind::Variable(_), _) if id != root && !whole(id) => continue,
                (Kind::Variable(_), _) => {
                    origins.push((id, 0));
                    kind.clone()
                }
                (_, Some((variable, start, ty))) if !whole(variable) => {
                    origins.push((variable, start));
                    Kind::Variable(ty)
                }
                (Kind::Apply(primitive, args), _) => {
                    Kind::Apply(*primitive, args.iter().map(|arg| index[arg]).collect())
                }
                (Kind::Constant(_), _) => kind.clone(),
            };
            index.insert(id, copies.len());
            copies.push(Term {
                width: *width,
                kind,
            });
        }
        (Formula(copies), origins)
    }

    pub fn is_plainly_true(&self) -> bool {
        self.0[self.0.len() - 1].kind == Kind::Constant(1)
    }

    pub fn holds_for(&self, assignment: &[u128]) -> bool {
        let mut next = assignment.iter();
        let values = term::evaluate(&self.0, |_| next.next().copied().unwrap_or(0));
        values.last() == Some(&1)
    }

    /// Each variable, with its width and type.
    pub fn variables(&self) -> impl Iterator<Item = (Id, u32, Type)> {
        (0..).zip(&self.0).filter_map(|(id, term)| match term.kind {
            Kind::Variable(ty) => Some((id, term.width, ty)),
            _ => None,
        })
    }

    pub fn uses(&self, wanted: impl Fn(Primitive) -> bool) -> bool {
        (self.0.iter())
            .any(|term| matches!(term.kind, Kind::Apply(primitive, _) if wanted(primitive)))
    }
}

fn postorder(terms: &[Term], root: Id) -> Vec<Id> {
    let (mut order, mut seen) = (Vec::new(), vec![false; terms.len()]);
    let mut stack = vec![(root, false)];
    while let Some((id, expanded)) = stack.pop() {
        if expanded {
            order.push(id);
        } else if !std::mem::replace(&mut seen[id], true) {
            stack.push((id, true));
            if let Kind::Apply(_, args) = &terms[id].kind {
                stack.extend(args.iter().rev().map(|&arg| (arg, false)));
            }
        }
    }
    order
}

fn run_of_variable(terms: &[Term], id: Id) -> Option<(Id, u32, Type)> {
    let Kind::Apply(Extract(start), args) = &terms[id].kind else {
        return None;
    };
    match terms[args[0]].kind {
        Kind::Variable(ty) => Some((args[0], *start, ty)),
        _ => None,
    }
}

/// Says of a variable whether these terms read it other than in disjoint runs.
fn read_whole(terms: &[Term], ids: &[Id]) -> impl Fn(Id) -> bool + use<> {
    let (mut whole, mut read) = (vec![false; terms.len()], vec![0; terms.len()]);
    for &id in ids {
        if let Some((variable, start, _)) = run_of_variable(terms, id) {
            let run = low_bits(terms[id].width) << start;
            whole[variable] |= read[variable] & run != 0;
            read[variable] |= run;
        } else if let Kind::Apply(_, args) = &terms[id].kind {
            args.iter().for_each(|&arg| whole[arg] = true);
        }
    }
    move |id| whole[id]
}
