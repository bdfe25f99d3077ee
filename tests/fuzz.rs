//! `gantry fuzz`.

use crate::support::{Run, Scratch, gantry, gantry_on};

tests![
    a_seeded_run_finds_no_mismatch,
    a_seed_always_gives_the_same_program,
    a_generated_program_is_a_filetest,
    a_plain_program_runs_as_a_filetest,
    a_mismatch_is_shrunk_to_a_failing_filetest,
];

fn a_seeded_run_finds_no_mismatch() {
    let scratch = Scratch::new();
    let mut command = gantry();
    command.args(["fuzz", "--count", "200", "filetests", "--out"]);
    // The counts of the optimiser's steps go to standard error.
    let ran = command.arg(scratch.path("found")).run();
    let report = ran.stdout;
    assert_eq!(ran.status, Some(0), "{report}{}", ran.stderr);
    assert!(
        report.starts_with("200 functions, 0 mismatches, "),
        "{report}"
    );
}

fn print(seed: &str) -> String {
    gantry()
        .args(["fuzz", "--print", "--seed", seed])
        .succeeds()
}

fn a_seed_always_gives_the_same_program() {
    assert_eq!(print("7"), print("7"));
    assert_ne!(print("7"), print("8"));
}

fn a_generated_program_is_a_filetest() {
    let printed = gantry_on(print("7"), &["compile", "--asm"]).succeeds();
    assert!(
        printed.contains("main:") && printed.contains("caller:"),
        "{printed}"
    );
}

fn a_plain_program_runs_as_a_filetest() {
    for seed in ["1", "3", "5"] {
        let on = |backend| gantry_on(print(seed), &["run", "--backend", backend]).succeeds();
        let printed = on("gantry");
        assert!(printed.contains("%caller()"), "{printed}");
        assert_eq!(printed, on("stock"));
    }
}

/// Regrouping changes results on purpose, which makes it a fault that can be switched on.
fn a_mismatch_is_shrunk_to_a_failing_filetest() {
    let scratch = Scratch::new();
    let material = scratch.write(
        "material.clif",
        "function %scale_twice(f32) -> f32 {
        block0(v0: f32):
            v1 = f32const 0x1.234566p3
            v2 = f32const 0x1.9abcdep-2
            v3 = fmul v0, v1
            v4 = fmul v3, v2
            return v4
        }",
    );
    let mut command = gantry();
    command.args([
        "fuzz",
        "--count",
        "4",
        "--style",
        "operations",
        "--cpu",
        "x86-64",
        "--reassociate-floats",
    ]);
    let ran = command
        .arg(material)
        .arg("--out")
        .arg(scratch.path("found"))
        .run();
    assert_eq!(ran.status, Some(1), "{}", ran.stdout);

    let written = ran.stdout.split(':').next().unwrap();
    let text = std::fs::read_to_string(written).unwrap();
    assert!(text.matches("fmul").count() == 2, "{text}");
    gantry().args(["run", written]).succeeds();
    assert_eq!(
        gantry()
            .args(["run", written, "--reassociate-floats"])
            .run()
            .status,
        Some(1)
    );
}
