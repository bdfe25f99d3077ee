//! The `gantry-wasm` command: what release 0.1.0 offered, and the headers of scripts.

use serde_json::Value;
use std::process::{Command, Output};

fn run(line: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gantry-wasm"));
    command.args(line.split_whitespace()).output().unwrap()
}

/// Runs a command on a file that holds `text`.
fn run_on(text: &str, line: &str) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    run(&format!("{line} {}", file.path().display()))
}

/// Arguments are read from the left, so `--help` succeeds only after those that are known.
#[test]
fn released_commands_and_flags() {
    const SETTINGS: &str = "--cpu native --set a=b --verify --regalloc2 --bounds guard \
                            --with fuel,epochs,inlining,dwarf,guest-debug --without layout";
    let lines = [
        format!("run {SETTINGS} --backend gantry --dir d --stats"),
        format!("compile {SETTINGS} --backend stock --output o --emit-clif d"),
        "compile -o o --bounds explicit".into(),
        format!("wast {SETTINGS} --backend stock --only text"),
        "wast --bounds no-signals".into(),
        format!("fuzz {SETTINGS} --count 1 --seed 1 --keep d"),
        "bench --rounds 1 --count".into(),
        "bench --levers".into(),
    ];
    for line in lines {
        assert!(run(&format!("{line} --help")).status.success(), "{line}");
    }
    assert!(!run("run --unknown --help").status.success());
}

#[test]
fn released_json_fields() {
    let module = r#"(module (func (export "_start")))"#;
    let shared = "compile_cpu_s compile_peak_kib text_bytes";
    let reports = [
        (
            run_on(module, "run --stats").stderr,
            "compile_s run_s run_cpu_s",
        ),
        (
            run_on(module, "compile").stdout,
            "code_bytes copies stack_accesses",
        ),
    ];
    for (report, own) in reports {
        let report: Value = serde_json::from_slice(&report).unwrap();
        for field in shared.split(' ').chain(own.split(' ')) {
            assert!(report[field].is_number(), "{field}");
        }
    }
}

#[test]
fn headers_choose_the_features() {
    let cases = [
        ("", "1 passed"),
        (
            ";;! relaxed_simd = true\n;;! hogs_memory = true",
            "1 passed",
        ),
        (";;! simd = false", "1 failed"),
        (";;! stack_switching = true", "has no `stack_switching`"),
        (";;! teleport = true", "unknown feature `teleport`"),
        (";;! simd", "bad `;;!` header"),
    ];
    for (header, outcome) in cases {
        let script = format!("{header}\n(module (func (param v128)))");
        let printed = String::from_utf8(run_on(&script, "wast").stdout).unwrap();
        assert!(printed.contains(outcome), "{header}: {printed}");
    }
}
