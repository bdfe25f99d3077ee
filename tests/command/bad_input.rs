//! Each kind of bad input gives a message that says where and why.

use super::{ADD, assert_fails};
use crate::support::{Run, Scratch, gantry, gantry_on};

tests![
    syntax_error,
    verifier_error,
    unsupported_operation,
    symbol_defined_twice,
    not_clif,
    unreadable_text,
    missing_file,
    bad_usage,
    output_is_an_input,
    nothing_to_run,
    missing_import,
    alignment_beyond_a_page,
    numbers_that_would_exhaust_memory,
    text_that_the_parser_panics_on,
    a_panic_in_cranelift_is_one_plain_error,
    a_struct_that_is_no_pointer,
    struct_arguments_run_on_either_backend,
];

/// Compiles `text` over an existing object, which must survive.
#[track_caller]
fn assert_refused(text: impl AsRef<[u8]>, parts: &[&str]) {
    let scratch = Scratch::new();
    let (input, output) = (
        scratch.write("in.clif", text),
        scratch.write("out.o", "old"),
    );
    assert_fails(
        gantry().arg("compile").arg(input).arg("-o").arg(&output),
        1,
        parts,
    );
    assert_eq!(std::fs::read(output).unwrap(), b"old");
}

fn syntax_error() {
    assert_refused(ADD.replace("iadd", "plus"), &["in.clif:3: ", "plus"]);
    assert_refused(format!("set speed=11\n{ADD}"), &["in.clif:1: ", "speed=11"]);
    assert_refused(format!("\ntarget z80\n{ADD}"), &["in.clif:2: ", "z80"]);
}

fn verifier_error() {
    assert_refused(
        ADD.replace("i32) ->", "i64) ->")
            .replace("v1: i32", "v1: i64"),
        &["in.clif:3: %add: `v2 = iadd.i32 v0, v1`", "i64"],
    );
}

fn unsupported_operation() {
    let text = ADD.replace("i32", "f128").replace("iadd", "fadd");
    assert_refused(text, &["in.clif:1: %add: ", "fadd"]);
}

fn symbol_defined_twice() {
    assert_refused(
        ADD.repeat(2),
        &["in.clif:6: %add is defined twice", "in.clif:1"],
    );
}

fn not_clif() {
    assert_refused(
        "function %f() {}",
        &["in.clif:1: %f: the function has no blocks"],
    );
    assert_refused("", &["in.clif: no functions"]);
    assert_refused(b"\x7fELF\x02\x01\x01\0\0\0", &["in.clif: not UTF-8 text"]);
}

/// Each command that reads CLIF and needs no other program.
const READERS: [&[&str]; 7] = [
    &["compile", "--asm"],
    &["run"],
    &["test"],
    &["test", "--bless"],
    &["compare"],
    &["explain"],
    &["fuzz"],
];

fn unreadable_text() {
    let text = format!("; A note.\ntest run\n{ADD}; run: %add(1, 2) == 3\n");
    let utf16 = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    for command in READERS {
        let mut cr = gantry_on(text.replace('\n', "\r"), command);
        assert_fails(&mut cr, 1, &["in.clif:1: a line ends in CR alone"]);
        assert_fails(
            &mut gantry_on(&utf16, command),
            1,
            &["in.clif: not UTF-8 text"],
        );
    }
}

fn missing_file() {
    for command in READERS {
        assert_fails(
            gantry().args(command).arg("absent.clif"),
            1,
            &["cannot read absent.clif"],
        );
    }
    let scratch = Scratch::new();
    assert_fails(
        gantry().arg("test").arg(scratch.path("")),
        1,
        &["no .clif files"],
    );
}

fn bad_usage() {
    let cases = [
        ("--cpu=pentium", "unknown CPU `pentium`"),
        ("--cpu=has_avx", "unknown CPU `has_avx`"),
        ("--set=speed=11", "unknown setting `speed`"),
        ("--set=opt_level=11", "speed_and_size"),
        ("--set=opt_level", "`opt_level` needs a value"),
        ("--target=z80", "z80"),
        ("--target=mips-unknown-linux-gnu", "cannot compile for mips"),
        ("--backend=llvm", "llvm"),
        ("--disable-rule=no_such_rule", "no rule has this name"),
    ];
    for (option, message) in cases {
        assert_fails(
            gantry().args(["compile", "examples/hello.clif", "--asm", option]),
            2,
            &[message],
        );
    }
    assert_fails(
        gantry().args(["compile", "examples/hello.clif"]),
        2,
        &["--output"],
    );
}

fn output_is_an_input() {
    let scratch = Scratch::new();
    let input = scratch.write("in.clif", ADD);
    for command in ["compile", "explain"] {
        assert_fails(
            gantry().arg(command).arg(&input).arg("-o").arg(&input),
            2,
            &["also an input"],
        );
    }
    assert_eq!(std::fs::read_to_string(input).unwrap(), ADD);
}

#[track_caller]
fn assert_does_not_run(text: &str, message: &str) {
    assert_fails(&mut gantry_on(text, &["run"]), 1, &[message]);
}

fn nothing_to_run() {
    assert_does_not_run(ADD, "in.clif: no `; run:`");
    assert_does_not_run(
        &format!("{ADD}; run: %add(1) == 1\n"),
        "in.clif:6: %add: expected a comma",
    );
}

fn missing_import() {
    let text = "function %f() {\n fn0 = %absent()\nblock0:\n call fn0()\n return\n}\n; print\n";
    assert_does_not_run(text, "in.clif:1: %f: `absent` is defined neither");
}

fn alignment_beyond_a_page() {
    let text =
        |log2| format!("set log2_min_function_alignment={log2}\n{ADD}; run: %add(1, 2) == 3\n");
    assert_eq!(
        gantry_on(text(12), &["run"]).succeeds(),
        "1 passed, 0 failed\n"
    );
    assert_does_not_run(
        &text(40),
        "in.clif: log2_min_function_alignment can be at most 12",
    );
    assert_refused(text(40), &["at most 12"]);
}

fn numbers_that_would_exhaust_memory() {
    let lines = [
        ("block3000000000:", "block3000000000"),
        ("block0: jump block3000000000", "block3000000000"),
        ("block0: v3000000000 = iconst.i8 0", "v3000000000"),
        (
            "block0(v30000000000000000000: i8):",
            "v30000000000000000000",
        ),
        ("ss3000000000 = explicit_slot 1", "ss3000000000"),
        ("gv3000000000 = vmctx", "gv3000000000"),
        ("sig3000000000 = ()", "sig3000000000"),
        ("fn3000000000 = %g()", "fn3000000000"),
    ];
    for (line, word) in lines {
        let message = format!("in.clif:2: the number of `{word}` is too large");
        assert_refused(format!("function %f() {{\n{line}\n}}"), &[&message]);
    }
    let harmless = ADD.replace("%add", "%v3000000000") + "; block3000000000";
    gantry_on(harmless, &["compile", "--asm"]).succeeds();
    let padded = format!("set bb_padding_log2_minus_one=50\n{ADD}");
    assert_refused(padded, &["bb_padding_log2_minus_one can be at most 31"]);
}

fn text_that_the_parser_panics_on() {
    let constant = ADD.replace("    return", "    v3 = vconst.i8x2 0x010203\n    return");
    let text = format!("test run\n{ADD}{constant}");
    for command in READERS {
        let parts = ["in.clif:10: `v3 = vconst.i8x2 0x010203`", "beyond 2 bytes"];
        assert_fails(&mut gantry_on(&text, command), 1, &parts);
    }
    let call = ADD.replace("i32", "i8x2") + "; run: %add(0x010203, 0x01) == 0x01";
    assert_does_not_run(&call, "in.clif:6: %add: Cranelift's parser gave up");
}

/// Stock cannot return an i128 without a setting, and says so by a panic.
fn a_panic_in_cranelift_is_one_plain_error() {
    let mut command = gantry_on(
        ADD.replace("i32", "i128"),
        &["compile", "--asm", "--backend=stock"],
    );
    let ran = command.env("RUST_BACKTRACE", "1").run();
    assert_eq!(
        (ran.status, ran.stderr.lines().count()),
        (Some(1), 1),
        "{ran:?}"
    );
    let (_, message) = ran.stderr.split_once("in.clif:1: %add: ").unwrap();
    assert!(
        message.starts_with("Cranelift's own compiler gave up: i128"),
        "{message}"
    );
    assert!(!message.contains(".rs"), "{message}");
}

fn a_struct_that_is_no_pointer() {
    for ty in ["f32", "i32", "i8x16"] {
        for purpose in ["sarg(8)", "sret"] {
            let own = format!("function %f({ty} {purpose}) {{\nblock0(v0: {ty}):\nreturn\n}}");
            assert_refused(own, &["in.clif:1: %f: ", "must be a pointer"]);
            let callee = format!("function %f() {{\nfn0 = %g({ty} {purpose})\nblock0:\nreturn\n}}");
            assert_refused(callee, &["in.clif:2: %f: ", "must be a pointer"]);
        }
    }
}

fn struct_arguments_run_on_either_backend() {
    let text = "
        function %second(i64 sarg(16)) -> i64 {
        block0(v0: i64):
            v1 = load.i64 v0+8
            return v1
        }
        function %passes(i64) -> i64 {
            ss0 = explicit_slot 16
            fn0 = %second(i64 sarg(16)) -> i64
        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            store v0, v1+8
            v2 = call fn0(v1)
            return v2
        }
        ; run: %passes(7) == 7";
    for backend in ["--backend=gantry", "--backend=stock"] {
        assert_eq!(
            gantry_on(text, &["run", backend]).succeeds(),
            "1 passed, 0 failed\n"
        );
    }
}
