//! Rules with one slip must be refuted from their text alone. These tests need z3.

use crate::prove::rules::judge::{Answers, Judge, Verdict};
use crate::prove::rules::syntax::{Book, SOURCES};
use crate::prove::solver::{Limit, Solvers};

fn verdict(sources: &[&'static str], name: &str) -> Verdict {
    let (book, answers) = (&Book::read(sources), &Answers::default());
    let verdict = Solvers::start(Limit::Work(2)).unwrap().with(|solver| {
        let mut judge = Judge {
            book,
            answers,
            solver,
            seconds: 2,
        };
        judge.rule(book.rule(name).unwrap())
    });
    verdict.unwrap()
}

/// The verdict on a rule of the project, with the first `right` in it made `wrong`.
fn mutated(name: &str, right: &str, wrong: &str) -> Verdict {
    let edit = |&text: &&'static str| {
        let start = [" ", "\n"].map(|gap| text.find(&format!("(rule {name}{gap}")));
        let Some((before, rule)) = start[0].or(start[1]).map(|at| text.split_at(at)) else {
            return text;
        };
        (before.to_owned() + &rule.replacen(right, wrong, 1)).leak()
    };
    verdict(&Vec::from_iter(SOURCES.iter().map(edit)), name)
}

fn added(rule: &str) -> Verdict {
    let text = format!("(rule added {rule})").leak();
    verdict(&[SOURCES, &[text]].concat(), "added")
}

#[test]
#[ignore = "needs z3"]
fn a_guard_that_is_off_by_one_is_refuted() {
    for (name, right, wrong) in [
        ("narrow_left_shift", "(k_lt c 32)", "(k_le c 32)"),
        ("sign_extension_restores", "(k_lt ", "(k_le "),
        (
            "zero_extension_restores",
            "(leading_zeros whole x)",
            "(k_add 1 (leading_zeros whole x))",
        ),
        (
            "and_with_unsigned_constant",
            "(k_lt k 0xffffffff)",
            "(k_le k 0x100000000)",
        ),
        (
            "mask_under_narrow_constant",
            "(k_le bits",
            "(k_le (k_sub bits 1)",
        ),
        ("shift_signed_qwords_short", "(k_lt k 32)", "(k_le k 33)"),
        ("subtract_without_borrow", "(k_not bits)", "(k_neg bits)"),
        ("udiv_by_constant", "(k_ne bits 0)", "(k_ne bits 1)"),
    ] {
        let [right, wrong] = [right, wrong].map(|text| mutated(name, right, text));
        assert!(matches!(right, Verdict::Proved(_)), "{name}: {right:?}");
        assert!(matches!(wrong, Verdict::Refuted(_)), "{name}: {wrong:?}");
    }
}

#[test]
#[ignore = "needs z3"]
fn a_rule_that_is_wrong_in_one_place_is_refuted() {
    for rule in [
        // For one constant of 2^64, for one type, for one condition, and in one lane.
        "(combine (bxor $I64 x (iconst k))) (if (k_eq (k_mul k 3) 7)) x",
        "(combine (ishl ty x (iconst 64))) (zero_of ty)",
        "(combine (icmp $I8 cc a b)) (icmp $I8 (invert_int cc) b a)",
        "(combine (bor ty @ $I32X4 x (zero))) (pick_lanes ty 0x0122 x x)",
        // A vector is read in other lanes than it was made in.
        "(combine (ineg ty (ineg _ x))) x",
        // A fact is not known to be false if it is not known to be true.
        "(combine (iabs (gpr ty) x)) (if (not (is_nonnegative ty x))) (ineg ty x)",
        "(combine (udiv (gpr ty) x x)) (int ty 1)",
        "(lower (sdiv (gpr ty) a b)) (idiv_quotient ty $DIVISION_BY_ZERO a b)",
        "(combine (fadd (float _) x (zero))) x",
        "(combine (uextend (gpr ty) x)) (any_extend ty x)",
        "(combine (guarded_select ty c a b)) (select ty c a b)",
        "(combine (uextend _ x)) x",
    ] {
        let verdict = added(&rule.replacen("(lower", "9 (lower", 1));
        assert!(
            matches!(verdict, Verdict::Refuted(_)),
            "{rule}: {verdict:?}"
        );
    }
}

#[test]
#[ignore = "needs z3"]
fn a_rule_that_never_applies_or_calls_a_search_is_not_proved() {
    for rule in [
        "(combine (iadd (gpr _) x (iconst k))) (if (k_lt k 4)) (if (k_lt 3 k)) x",
        "(combine (fadd (gpr _) x _)) x",
        "(combine x @ (iadd _ _ _)) (if-let y (shorter_sum x)) y",
    ] {
        let verdict = added(rule);
        assert!(
            matches!(verdict, Verdict::PerFiring(_)),
            "{rule}: {verdict:?}"
        );
    }
}
