//! `gantry test` and `gantry run` fail when they should, and say why.

use super::{ADD, assert_fails, assert_has};
use crate::support::{Run, Scratch, gantry, gantry_on};

tests![
    wrong_results,
    wrong_traps,
    crashes_and_hangs_fail_one_file,
    skips_give_reasons,
    levels,
    filecheck,
    expected_rules,
    expect_fail,
    bless,
    bless_loses_nothing,
    only_executed_functions_cover_rules,
];

#[track_caller]
fn assert_test_fails(text: &str, parts: &[&str]) {
    let parts = [parts, &["FAIL ", "0 passed, 1 failed, 0 skipped\n"]].concat();
    assert_fails(&mut gantry_on(text, &["test"]), 1, &parts);
}

fn test(text: &str, options: &[&str]) -> String {
    gantry_on(text, &["test"]).args(options).succeeds()
}

fn wrong_results() {
    let text = format!("test run\n{ADD}; run: %add(1, 2) == 4\n; run: %add(1, 2) != 3\n");
    let parts = [
        "in.clif:7: %add: run: %add(1, 2) == 4",
        "got 3",
        "expected 4",
        "expected anything but 3",
    ];
    assert_test_fails(
        &text,
        &[
            &parts[..],
            &["x86-64 opt_level=none; x86-64 opt_level=speed"],
        ]
        .concat(),
    );
    assert_fails(&mut gantry_on(text, &["run"]), 1, &parts);

    let zero =
        "test run\nfunction %f() -> i64 {\nblock0:\n v0 = iconst.i64 0\n return v0\n}\n; run\n";
    assert_test_fails(zero, &["anything but 0"]);
    assert_test_fails(&format!("test run fast\n{ADD}"), &["no option `fast`"]);
}

fn wrong_traps() {
    let divide = format!("test run\n{}", ADD.replace("iadd", "udiv"));
    let case =
        |line: &str, parts: &[&str]| assert_test_fails(&format!("{divide}; {line}\n"), parts);
    case(
        "trap: %add(1, 0) == int_ovf",
        &["got trap int_divz", "expected trap int_ovf"],
    );
    case("trap: %add(1, 1) == int_divz", &["got 1"]);
    case("trap : %add(1, 1) == int_divz", &["got 1"]);
    case("trap %add(1, 0) == int_divz", &["expected `trap: %f"]);
    case("run: %add(1, 0) == 0", &["got trap int_divz"]);
    case(
        "trap: %add(1, 0) == oops",
        &["in.clif:7: %add: unknown trap code `oops`"],
    );

    let unrecorded =
        "test run\nfunction %f(i64) {\nblock0(v0: i64):\n store notrap v0, v0\n return\n}
        ; trap: %f(8) == heap_oob";
    assert_test_fails(
        unrecorded,
        &["SIGSEGV on address 0x8 at %f+", "no trap is recorded"],
    );
}

fn crashes_and_hangs_fail_one_file() {
    let scratch = Scratch::new();
    let calling = |name: &str| {
        format!(
            "test run\nfunction %f() {{\n fn0 = %{name}()\nblock0:\n call fn0()\n return\n}}\n; print\n"
        )
    };
    scratch.write("a.clif", calling("abort"));
    scratch.write("b.clif", calling("f"));
    scratch.write("c.clif", format!("test run\n{ADD}; run: %add(1, 2) == 3\n"));
    let parts = [
        "a.clif:8: %f: print: the process ended",
        "b.clif:8: %f: print",
        "SIGSEGV",
        "1 passed, 2 failed, 0 skipped\n",
    ];
    assert_fails(gantry().arg("test").arg(scratch.path("")), 1, &parts);

    let hang = scratch.write("d.clif", calling("pause"));
    assert_fails(
        gantry().args(["test", "--timeout=1"]).arg(hang),
        1,
        &["d.clif", "no end after 1 s"],
    );
}

fn skips_give_reasons() {
    let skipped = "\n0 passed, 0 failed, 1 skipped\n";
    assert_has(
        &test(&format!("test interpret\n{ADD}"), &[]),
        &["no `test run` or `test compile`", skipped],
    );
    assert_has(
        &test(&format!("test run\ntarget aarch64\n{ADD}"), &[]),
        &["no x86-64 target", skipped],
    );
}

fn levels() {
    let wrong = format!("{ADD}; run: %add(0, 0) == 1\n");
    let settings = |header: &str, options: &[&str]| {
        let ran = gantry_on(format!("test run\n{header}{wrong}"), &["test"])
            .args(options)
            .run();
        ran.stdout
            .lines()
            .find_map(|line| line.trim().strip_prefix("with "))
            .unwrap()
            .to_owned()
    };
    assert_eq!(
        settings("", &["--cpu=x86-64-v2"]),
        "x86-64-v2 opt_level=none; x86-64-v2 opt_level=speed"
    );
    assert_eq!(
        settings("set opt_level=none\n", &["--cpu=x86-64"]),
        "x86-64 opt_level=none"
    );
    assert_has(
        &settings("target x86_64 sse3\n", &[]),
        &["x86-64-v2 opt_level=speed", "x86_64 sse3 opt_level=none"],
    );

    let shuffle = ADD.replace("i32", "i8x16").replace("iadd", "x86_pshufb");
    assert_has(
        &test(&format!("test run\n{shuffle}"), &["-v"]),
        &["left out: x86-64: x86_pshufb needs has_ssse3", "1 passed"],
    );
}

fn filecheck() {
    assert_eq!(
        test(
            &format!("test compile\n{ADD}; check: ret\n; not: call\n"),
            &[]
        ),
        "1 passed, 0 failed, 0 skipped\n"
    );
    let wrong = format!("test compile\n{ADD}; check: imul\n");
    assert_test_fails(&wrong, &["in.clif:2: %add", "imul", "ret"]);
    assert_has(&test(&wrong, &["--no-expect"]), &["1 passed"]);
}

fn expected_rules() {
    let file = |lines: &str| format!("test compile\n{}{lines}\n", ADD.replace("iadd", "udiv"));
    let explained = gantry_on(file(""), &["explain"]).succeeds();
    let (before, _) = explained.split_once(" (isle/").unwrap();
    let rule = before.rsplit(' ').next().unwrap();
    let right = file(&format!("; fires: {rule}\n; never: hoist, fold_constants"));
    assert_has(&test(&right, &[]), &["1 passed"]);

    let wrong = file(&format!("; never: hoist, {rule}"));
    assert_test_fails(&wrong, &[&format!("in.clif:7: %add: {rule} fires")]);
    assert_has(&test(&wrong, &["--no-expect"]), &["1 passed"]);
    assert_test_fails(&file("; fires: hoist"), &["hoist does not fire"]);
    assert_test_fails(&file("; never: hoisting"), &["is named `hoisting`"]);
}

fn expect_fail() {
    let unsupported = ADD.replace("i32", "f128").replace("iadd", "fadd");
    assert_has(
        &test(&format!("test compile expect-fail\n{unsupported}"), &[]),
        &["1 passed"],
    );
    let compiles = format!("test compile expect-fail\n{ADD}");
    assert_fails(
        &mut gantry_on(compiles, &["test", "--no-expect"]),
        1,
        &["%add: compiles"],
    );
}

fn bless() {
    let float = ADD.replace("i32", "f32").replace("iadd", "fadd");
    let file = |listing: &str| {
        let text = format!(
            "\u{feff}test compile precise-output\n{float}{listing}; A note.\n{float}{listing}"
        );
        text.replace('\n', "\r\n")
    };
    let right = file("; Assembly:\n;   addss xmm0, xmm1\n;   ret\n");
    let stale = file("; Assembly:\n;   subss xmm0, xmm1\n; .L0:\n;   ret\n");
    assert_test_fails(&file(""), &["--bless writes one"]);
    assert_test_fails(&stale, &[";   subss xmm0, xmm1 | ;   addss xmm0, xmm1"]);
    assert_has(&test(&right, &[]), &["1 passed"]);

    for text in [file(""), stale, right.clone()] {
        assert_eq!(blessed(text), right.as_bytes());
    }
}

fn blessed(text: impl AsRef<[u8]>) -> Vec<u8> {
    let scratch = Scratch::new();
    let path = scratch.write("in.clif", text);
    gantry().args(["test", "--bless"]).arg(&path).succeeds();
    std::fs::read(path).unwrap()
}

fn bless_loses_nothing() {
    const HEADER: &str = "test compile precise-output\n";
    const BLOCK: &str = "; Assembly:\n;   addss xmm0, xmm1\n;   ret\n";
    let float = ADD.replace("i32", "f32").replace("iadd", "fadd");
    // What stands before and after the block that is written.
    let cases: [(String, &[u8]); 4] = [
        (format!("{HEADER}{float}"), b"; caf\xe9"),
        (
            format!("{HEADER}{float}"),
            b"; Assembly is short here:\n;   one add\n",
        ),
        (format!("{HEADER}{} ; Assembly:\n", float.trim_end()), b""),
        (format!("{HEADER}{HEADER}{float}"), b"; The end.\n"),
    ];
    for (before, after) in cases {
        let right = [before.as_bytes(), BLOCK.as_bytes(), after].concat();
        assert_eq!(
            blessed([before.as_bytes(), after].concat()),
            right,
            "{before}"
        );
    }

    let right = format!("{HEADER}{float}{BLOCK}");
    assert_eq!(
        blessed(format!("{HEADER}{}", float.trim_end())),
        right.as_bytes()
    );
    assert_eq!(blessed(right.trim_end()), right.trim_end().as_bytes());
    assert_fails(
        gantry().args(["test", "--bless", "-"]),
        2,
        &["standard input"],
    );
}

fn only_executed_functions_cover_rules() {
    let unfired = |text: String| {
        let ran = gantry_on(text, &["test", "--unfired-rules"]).run();
        assert_eq!(ran.status, Some(1));
        assert_has(&ran.stdout, &["UNFIRED step: hoist\n"]);
        ran.stdout.matches("UNFIRED isle/").count()
    };
    let divide = ADD.replace("iadd", "udiv");
    let all = unfired(format!("test compile\n{divide}"));
    assert_eq!(unfired(format!("test run\n{divide}")), all);
    assert!(unfired(format!("test run\n{divide}; run: %add(6, 3) == 2\n")) < all);
}
