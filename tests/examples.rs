//! Builds, links and runs everything in `examples/`.

use crate::support::{Run, Scratch, gantry, root};
use std::path::Path;
use std::process::Command;

tests![hello, checksum, idioms, jit, object, tiny];

fn hello() {
    let scratch = Scratch::new();
    let object = scratch.path("hello.o");
    gantry()
        .args(["compile", "examples/hello.clif", "-o"])
        .arg(&object)
        .succeeds();
    assert_eq!(
        scratch.link_and_run([object.as_os_str(), "-pie".as_ref()]),
        "Hello, world!\n"
    );
}

fn checksum() {
    let scratch = Scratch::new();
    let object = scratch.path("checksum.o");
    gantry()
        .args(["compile", "examples/checksum.clif", "-o"])
        .arg(&object)
        .succeeds();
    // 0xfffffff0 + 0x20 is 0x10 and a carry.
    assert_eq!(
        scratch.link_and_run([root().join("examples/checksum.c"), object]),
        "12345611\n"
    );
}

fn idioms() {
    let printed = gantry().args(["run", "examples/idioms.clif"]).succeeds();
    assert_eq!(printed, "%divide(100, 7) -> [14, 2]\n3 passed, 0 failed\n");
}

fn jit() {
    assert_eq!(example("jit").succeeds(), "6 * 6 + 6 = 42\n");
}

fn object() {
    let scratch = Scratch::new();
    let object = scratch.path("greet.o");
    example("object").arg(&object).succeeds();
    assert_eq!(
        scratch.link_and_run([object]),
        "Hello from an object file\n"
    );
}

fn tiny() {
    const PRINTED: &str = "primes below 10000: 1229\ngcd(1071, |-462|) = 21\n";
    let scratch = Scratch::new();
    let source = root().join("examples/tiny/primes.tiny");
    let [gantry, stock] = [&[][..], &["--stock"]].map(|backend| {
        assert_eq!(
            example("tiny").arg(&source).args(backend).succeeds(),
            PRINTED
        );
        let object = scratch.path("primes.o");
        example("tiny")
            .arg(&source)
            .arg("-o")
            .arg(&object)
            .args(backend)
            .succeeds();
        assert_eq!(scratch.link_and_run([&object]), PRINTED);
        std::fs::read(object).unwrap()
    });
    assert_ne!(gantry, stock);
}

/// An example's program. A plain `cargo test` has built it, but `cargo test NAME` has not.
pub fn example(name: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR"));
    cargo.args([
        "build",
        "--quiet",
        "--ignore-rust-version",
        "--example",
        name,
    ]);
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    let folder = Path::new(env!("CARGO_BIN_EXE_gantry")).parent().unwrap();
    let built = cargo
        .arg("--target-dir")
        .arg(folder.parent().unwrap())
        .run();
    assert_eq!(built.status, Some(0), "{}", built.stderr);
    Command::new(folder.join("examples").join(name))
}
