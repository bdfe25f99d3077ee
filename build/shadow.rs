//! Finds rules that can never match, because an earlier one always does.

use crate::decide::{Test, tests_of};
use cranelift_isle::error::{Error, Span};
use cranelift_isle::trie_again::{Rule, RuleSet};

/// Such a commuted copy of a rule is dropped. Any other such rule is an error.
pub fn drop_shadowed(set: &mut RuleSet, errors: &mut Vec<Error>) {
    let mut earlier: Vec<Vec<Test>> = Vec::new();
    let mut last_kept = None;
    for rule in std::mem::take(&mut set.rules) {
        let is_implied = |tests: &Vec<Test>| tests.iter().all(|&test| implies(&rule, test));
        if !earlier.iter().any(is_implied) {
            earlier.push(tests_of(&rule, set));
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

fn implies(rule: &Rule, test: Test) -> bool {
    match test {
        Test::Is(binding, constraint) => rule.get_constraint(binding) == Some(constraint),
        Test::Same(a, b) => rule.equals.in_same_set(a, b),
    }
}
