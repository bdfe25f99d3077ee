//! The `gantry` command, as its users meet it.

mod bad_input;
mod compare;
mod compile;
mod explain;
mod harness;

use crate::support::Run;
use std::process::Command;

pub fn tests() -> Vec<libtest_mimic::Trial> {
    let modules = [
        bad_input::tests,
        compare::tests,
        compile::tests,
        explain::tests,
        harness::tests,
    ];
    modules.into_iter().flat_map(|tests| tests()).collect()
}

/// A function for tests that need only some function.
const ADD: &str = "\
function %add(i32, i32) -> i32 {
block0(v0: i32, v1: i32):
    v2 = iadd v0, v1
    return v2
}
";

/// A load whose address an optional rule folds.
const INDEX: &str = "\
function %index(i64, i64) -> i32 {
block0(v0: i64, v1: i64):
    v2 = iconst.i64 2
    v3 = ishl v1, v2
    v4 = iadd v0, v3
    v5 = load.i32 v4
    return v5
}
";

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

/// Runs a command that must end with `status` and say all of `parts`, without a panic.
#[track_caller]
fn assert_fails(command: &mut Command, status: i32, parts: &[&str]) {
    let ran = command.env_remove("RUST_BACKTRACE").run();
    let text = ran.stdout + &ran.stderr;
    assert_eq!(ran.status, Some(status), "{text}");
    assert!(!text.contains("panicked"), "{text}");
    assert_has(&text, parts);
}
