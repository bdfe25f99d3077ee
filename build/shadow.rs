//! Finds rules that can never match, because an earlier one always does.

use cranelift_isle::error::{Error, Span};
use cranelift_isle::trie_again::{BindingId, Constraint, Rule, RuleSet};

/// What a rule asks of its input.
#[derive(Default)]
struct Demands {
    constraints: Vec<(BindingId, Constraint)>,
    equalities: Vec<(BindingId, BindingId)>,
}

impl Demands {
    fn of(rule: &Rule, bindings: usize) -> Demands {
        let mut demands = Demands::default();
        for binding in (0..bindings).filter_map(|index| BindingId::try_from(index).ok()) {
            (demands.constraints).extend(rule.get_constraint(binding).map(|c| (binding, c)));
            let equal = rule.equals.find(binding).filter(|&other| other != binding);
            demands
                .equalities
                .extend(equal.map(|other| (binding, other)));
        }
        demands
    }

    fn follow_from(&self, rule: &Rule) -> bool {
        (self.constraints.iter()).all(|&(binding, c)| rule.get_constraint(binding) == Some(c))
            && (self.equalities.iter()).all(|&(a, b)| rule.equals.in_same_set(a, b))
    }
}

/// Such a commuted copy of a rule is dropped. Any other such rule is an error.
pub fn drop_shadowed(set: &mut RuleSet, errors: &mut Vec<Error>) {
    let mut demands: Vec<Demands> = Vec::new();
    let mut last_kept = None;
    for rule in std::mem::take(&mut set.rules) {
        if !demands.iter().any(|earlier| earlier.follow_from(&rule)) {
            demands.push(Demands::of(&rule, set.bindings.len()));
            last_kept = Some(rule.pos);
            set.rules.push(rule);
        } else if last_kept != Some(rule.pos) {
            errors.push(Error::UnreachableError {
                msg: "an earlier rule matches wherever this one does".to_string(),
                span: Span::new_single(rule.pos),
            });
        }
    }
}
