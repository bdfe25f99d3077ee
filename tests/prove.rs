//! `gantry prove`, with a stand-in for z3 that always gives one answer.

use crate::support::{Ran, Run, Scratch, gantry, gantry_on};
use std::os::unix::fs::PermissionsExt;

tests![
    a_time_out_is_no_proof,
    a_proof_is_listed_by_rule,
    a_solver_error_is_no_proof,
    a_missing_solver_is_named,
    an_unknown_rule_is_bad_usage,
    nothing_to_prove_is_no_proof,
    a_function_without_blocks_is_named,
    rules_are_proved_without_a_file,
    a_function_is_compared_with_its_optimised_self,
];

/// Its lowering on baseline x86-64 is beyond the simplifier.
const COUNT_ONES: &str = "
function %count_ones(i32) -> i32 {
block0(v0: i32):
    v1 = popcnt v0
    return v1
}";

fn prove(answer: Option<&str>, options: &[&str]) -> Ran {
    prove_text(COUNT_ONES, answer, options)
}

fn prove_text(text: &str, answer: Option<&str>, options: &[&str]) -> Ran {
    let scratch = with_solver(answer);
    gantry_on(text, &["prove", "--cpu", "x86-64"])
        .env("PATH", scratch.path(""))
        .args(options)
        .run()
}

fn with_solver(answer: Option<&str>) -> Scratch {
    let scratch = Scratch::new();
    if let Some(answer) = answer {
        let script = format!(
            "#!/bin/sh\nwhile read -r line; do\n\
             case $line in '(check-sat'*) echo '{answer}';; \
             '(get-info'*) echo '(:rlimit 1)';; *) echo success;; esac\ndone\n"
        );
        let executable = std::fs::Permissions::from_mode(0o755);
        std::fs::set_permissions(scratch.write("z3", script), executable).unwrap();
    }
    scratch
}

fn a_time_out_is_no_proof() {
    let ran = prove(Some("unknown"), &[]);
    assert_eq!(ran.status, Some(0), "{ran:?}");
    let line = ran
        .stdout
        .lines()
        .find(|line| line.starts_with("timed out"));
    assert!(
        line.is_some_and(|line| line.contains("in.clif:2")),
        "{ran:?}"
    );

    let ran = prove(Some("unknown"), &["--require", "100"]);
    assert_eq!(ran.status, Some(1), "{ran:?}");
    assert!(ran.stderr.contains("fewer than 100%"), "{ran:?}");
}

fn a_proof_is_listed_by_rule() {
    let ran = prove(Some("unsat"), &["--require", "100"]);
    assert_eq!(ran.status, Some(0), "{ran:?}");
    let (rules, summary) = ran.stdout.trim_end().rsplit_once('\n').unwrap();
    assert!(
        rules.lines().all(|line| line.starts_with("proved")),
        "{ran:?}"
    );
    let counts = format!("{} proved, 0 timed out, 0 refuted", rules.lines().count());
    assert!(summary.starts_with(&counts), "{ran:?}");
}

fn a_solver_error_is_no_proof() {
    let ran = prove(Some("(error \"out of memory\")"), &[]);
    assert_eq!(ran.status, Some(1), "{ran:?}");
    assert!(ran.stderr.contains("out of memory"), "{ran:?}");
}

fn a_missing_solver_is_named() {
    let ran = prove(None, &[]);
    assert_eq!(ran.status, Some(1), "{ran:?}");
    assert!(ran.stderr.contains("cannot start z3"), "{ran:?}");
}

fn an_unknown_rule_is_bad_usage() {
    let ran = prove(Some("unsat"), &["--rule", "no_such_rule"]);
    assert_eq!(ran.status, Some(2), "{ran:?}");
    assert!(ran.stderr.contains("no_such_rule"), "{ran:?}");
}

fn nothing_to_prove_is_no_proof() {
    for text in ["", &format!("target aarch64{COUNT_ONES}")] {
        let ran = prove_text(text, Some("unsat"), &["--require", "100"]);
        assert_eq!(ran.status, Some(1), "{ran:?}");
        assert!(ran.stderr.contains("no function"), "{ran:?}");
    }
}

fn a_function_without_blocks_is_named() {
    let ran = prove_text("function %f() {}", Some("unsat"), &[]);
    assert_eq!(ran.status, Some(1), "{ran:?}");
    assert!(
        ran.stderr
            .contains("in.clif:1: %f: the function has no blocks"),
        "{ran:?}"
    );
}

fn rules_are_proved_without_a_file() {
    let scratch = with_solver(Some("unknown"));
    let prove = |options: &[&str]| {
        let rules = ["subtract_self", "sum_shrinks", "or_minus_and"];
        let mut command = gantry();
        command.env("PATH", scratch.path(""));
        command.args(["prove", "--rules"]).args(options);
        command
            .args(rules.map(|rule| format!("--rule={rule}")))
            .run()
    };
    let ran = prove(&["--require", "33"]);
    assert_eq!(ran.status, Some(0), "{ran:?}");
    let counts = "1 rules proved, 1 per firing only, 1 timed out, 0 refuted\n";
    assert!(ran.stdout.ends_with(counts), "{ran:?}");
    assert_eq!(prove(&["--require", "34"]).status, Some(1));
    assert_eq!(prove(&["in.clif"]).status, Some(2));
    assert_eq!(prove(&["--cpu", "x86-64"]).status, Some(2));
}

fn a_function_is_compared_with_its_optimised_self() {
    let ran = prove(Some("unknown"), &["--functions", "--require", "100"]);
    assert_eq!(ran.status, Some(0), "{ran:?}");
    let counts = "1 functions proved, 0 up to 3 iterations, 0 left out, 0 timed out, 0 refuted\n";
    assert!(ran.stdout.ends_with(counts), "{ran:?}");
}
