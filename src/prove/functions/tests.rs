//! A function must be found equal to its right twin, and not to a wrong one. These tests need z3.

use super::compare::{Verdict, compare};
use crate::cli::setup::Setup;
use crate::prove::solver::{Limit, Solvers};
use crate::prove::tests::with_graph;
use crate::target::Target;

/// Compares the body of a function of `v0: i64, v1: i64, v2: i8` with an edited copy.
fn verdict(body: &str, from: &str, to: &str) -> Verdict {
    assert!(body.contains(from));
    let target = Target::new(&*Setup::default().isa().unwrap());
    let funcs = [body, &body.replacen(from, to, 1)].map(|body| {
        let text = format!(
            "function %f(i64, i64, i8) -> i8 {{\nss0 = explicit_slot 8\n\
             block0(v0: i64, v1: i64, v2: i8):\n{}\n}}",
            body.replace("; ", "\n")
        );
        cranelift_reader::parse_functions(&text).unwrap().remove(0)
    });
    let [a, b] = [0, 1].map(|side| with_graph(&funcs[side], &target, |graph, _| graph).unwrap());
    let solvers = Solvers::start(Limit::Work(2)).unwrap();
    (solvers.with(|solver| compare(&funcs[0], [&a, &b], solver))).unwrap()
}

fn is_refuted(body: &str, from: &str, to: &str) -> bool {
    matches!(verdict(body, from, to), Verdict::Refuted(_))
}

#[test]
#[ignore = "needs z3"]
fn memory_traps_and_branches_are_compared() {
    let reload = "v3 = iconst.i8 7; store v2, v0; store v3, v1; v4 = load.i8 v0; return v4";
    assert!(is_refuted(reload, "return v4", "return v2"));
    assert!(is_refuted(reload, "store v3, v1", "store v3, v1+1"));
    assert_eq!(
        verdict(reload, "v4 = load.i8 v0", "v4 = load.i8 notrap v0"),
        Verdict::Proved
    );

    let slot = "v5 = stack_addr.i64 ss0; store v2, v5; store v2, v1; v4 = load.i8 v5; return v4";
    assert_eq!(verdict(slot, "return v4", "return v2"), Verdict::Proved);
    assert!(is_refuted(slot, "store v2, v1", "store v2, v5"));

    let check = "trapz v2, user1; store v2, v0; return v2";
    assert!(is_refuted(check, "user1", "user2"));
    assert!(is_refuted(
        check,
        "trapz v2, user1; store v2, v0",
        "store v2, v0; trapz v2, user1"
    ));

    let choice = "v3 = iconst.i8 0; brif v2, block1(v2), block1(v3); block1(v4: i8):; return v4";
    assert_eq!(verdict(choice, "return v4", "return v2"), Verdict::Proved);
    assert!(is_refuted(
        choice,
        "block1(v2), block1(v3)",
        "block1(v3), block1(v2)"
    ));
}

#[test]
#[ignore = "needs z3"]
fn loops_are_compared_for_some_iterations() {
    let count = "v3 = iconst.i8 0; v4 = iconst.i8 1; jump block1(v3); block1(v5: i8):; \
                 v6 = iadd v5, v4; v7 = icmp ult v5, v2; brif v7, block1(v6), block2; \
                 block2:; v8 = iconst.i8 2; v9 = umin v5, v8; return v5";
    assert_eq!(verdict(count, "return v5", "return v2"), Verdict::Bounded);
    assert!(is_refuted(count, "return v5", "return v9"));
    let endless = verdict(
        &count.replace("ult v5, v2", "eq v5, v5"),
        "return v5",
        "return v9",
    );
    assert!(matches!(endless, Verdict::Unmodelled(_)));
}
