//! `gantry compile`.

use super::{ADD, assert_has};
use crate::support::{Run, Scratch, gantry, gantry_on};
use std::fs::File;
use std::process::Command;

tests![
    as_editors_save_it,
    hidden_files_are_passed_over,
    standard_input,
    same_bytes_on_any_number_of_threads,
    files_share_symbols,
    cpu_levels,
    command_line_overrides_the_file,
    settings_that_dumped_clif_needs,
    other_architectures,
    listing_names_everything,
];

fn object(scratch: &Scratch, command: &mut Command) -> Vec<u8> {
    command.arg("-o").arg(scratch.path("out.o")).succeeds();
    std::fs::read(scratch.path("out.o")).unwrap()
}

fn listing(text: &str, options: &[&str]) -> String {
    gantry_on(text, &["compile", "--asm"])
        .args(options)
        .succeeds()
}

fn as_editors_save_it() {
    let scratch = Scratch::new();
    let compile = |text: &[u8]| object(&scratch, &mut gantry_on(text, &["compile"]));
    let clean = format!("set opt_level=none\ntarget x86_64 has_avx\n\n{ADD}");
    let variants = [
        clean.replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{clean}").into_bytes(),
        clean.trim_end().replace("    ", "\t").into_bytes(),
        [b"; caf\xe9\n", clean.as_bytes()].concat(),
    ];
    let expected = compile(clean.as_bytes());
    for variant in variants {
        assert_eq!(compile(&variant), expected);
    }
}

fn hidden_files_are_passed_over() {
    let scratch = Scratch::new();
    scratch.write("add.clif", ADD);
    scratch.write("._add.clif", b"\0\x05\x16\x07");
    std::os::unix::fs::symlink("user@host.42", scratch.path(".#add.clif")).unwrap();
    let listed = gantry()
        .args(["compile", "--asm"])
        .arg(scratch.path(""))
        .succeeds();
    assert_eq!(listed, listing(ADD, &[]));
}

fn standard_input() {
    let scratch = Scratch::new();
    let input = scratch.write("in.clif", ADD);
    let piped = object(
        &scratch,
        gantry()
            .args(["compile", "-"])
            .stdin(File::open(&input).unwrap()),
    );
    assert_eq!(piped, object(&scratch, gantry().arg("compile").arg(input)));
}

fn same_bytes_on_any_number_of_threads() {
    let scratch = Scratch::new();
    let compile = |jobs| {
        object(
            &scratch,
            gantry().args(["compile", "filetests/faults", jobs]),
        )
    };
    let [one, two, many] = ["-j1", "-j2", "-j8"].map(compile);
    assert!(one == two && one == many);
}

fn files_share_symbols() {
    let scratch = Scratch::new();
    scratch.write(
        "callee.clif",
        format!("target x86_64\n{}", ADD.replace("%add", "u0:7")),
    );
    let caller = "
        function %plus_bias(i32) -> i32 {
            gv0 = symbol %bias
            fn0 = colocated u0:7(i32, i32) -> i32
        block0(v0: i32):
            v1 = symbol_value.i64 gv0
            v2 = load.i32 v1
            v3 = call fn0(v0, v2)
            return v3
        }";
    scratch.write("caller.clif", caller);
    let main = "#include <stdio.h>
        int bias = 40, plus_bias(int);
        int main(void) { printf(\"%d\", plus_bias(2)); }";
    let main = scratch.write("main.c", main);
    object(&scratch, gantry().arg("compile").arg(scratch.path("")));
    assert_eq!(scratch.link_and_run([main, scratch.path("out.o")]), "42");
}

fn cpu_levels() {
    let text = ADD.replace("i32", "f32").replace("iadd", "fadd");
    for backend in ["--backend=gantry", "--backend=stock"] {
        assert_has(&listing(&text, &[backend]), &["  addss "]);
        assert_has(
            &listing(&text, &[backend, "--cpu=x86-64-v3"]),
            &["  vaddss "],
        );
    }
}

fn command_line_overrides_the_file() {
    let text = ADD.replace("i32", "f32").replace("iadd", "fadd");
    let text =
        format!("set preserve_frame_pointers\ntarget aarch64\ntarget x86_64 sse42 has_avx\n{text}");
    assert_has(&listing(&text, &[]), &["push rbp", "  vaddss "]);
    let overridden = listing(
        &text,
        &["--cpu=x86-64", "--set=preserve_frame_pointers=false"],
    );
    assert_eq!(overridden, "add:\n  addss xmm0, xmm1\n  ret\n\n");
}

fn settings_that_dumped_clif_needs() {
    let results = ["i64"; 12].join(", ");
    let text = format!(
        "function u1:0() -> {results} tail {{
        block0:
            v0 = get_frame_pointer.i64
            return {}
        }}
        {ADD}",
        ["v0"; 12].join(", ")
    );
    assert_eq!(listing(&text, &[]).matches("mov rbp, rsp").count(), 2);
}

fn other_architectures() {
    const AARCH64: u8 = 183;
    let scratch = Scratch::new();
    let elf = object(
        &scratch,
        &mut gantry_on(ADD, &["compile", "--target=aarch64-unknown-linux-gnu"]),
    );
    assert_eq!((&elf[..4], elf[18]), (&b"\x7fELF"[..], AARCH64));
}

/// Stock puts its jump table between instructions, and Gantry after them.
fn listing_names_everything() {
    // A few cases would become compares instead of a table.
    let cases = (5..15).map(|n| {
        format!("block{n}:\n v{n} = iconst.i32 {n}\n v1{n}0 = ishl v1, v{n}\n return v1{n}0\n")
    });
    let text = "
        function %f(i32, i64x2) -> i64x2 {
            fn0 = userextname9()
            fn1 = colocated %near()
        block0(v0: i32, v1: i64x2):
            br_table v0, block1, [block2, block3, block4, block5, block6, block7,
                block8, block9, block10, block11, block12, block13, block14]
        block1:
            trap user3
        block2:
            v2 = vconst.i64x2 [0x0123456789abcdef 0x0f0b0f0b0f0b0f0b]
            v3 = iadd v1, v2
            return v3
        block3:
            call fn0()
            return v1
        block4:
            call fn1()
            return v1
        "
    .to_owned()
        + &cases.collect::<String>()
        + "}";
    let parts = [
        "[.T0]",
        ".T0:\n  .long .L",
        "[.C0]",
        ".C0:\n  .quad 0x0123456789abcdef, 0x0f0b0f0b0f0b0f0b\n",
        "ud2  # trap: user3",
        "[userextname9@GOTPCREL]",
        "call near\n",
    ];
    let scratch = Scratch::new();
    let output = scratch.path("out.o").display().to_string();
    for options in [&[][..], &["--backend=stock"], &["-o", &output]] {
        let listing = listing(&text, options);
        assert_has(&listing, &parts);
        assert_eq!(
            (
                listing.matches(".long").count(),
                listing.matches("ud2").count()
            ),
            (14, 1),
            "{listing}"
        );
    }
}
