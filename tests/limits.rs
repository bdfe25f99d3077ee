//! Large functions compile on a small stack, and what is too large or impossible is refused.

#[path = "../benches/scaling/shapes.rs"]
mod shapes;

use crate::support::cranelift::{LINUX, context, stock};
use crate::support::{Run, Scratch};
use cranelift_codegen::{CodegenError, Context};
use std::process::Command;

tests![
    depth_of_recursion_does_not_follow_the_input,
    memory_does_not_grow_as_values_times_blocks,
    the_search_for_shuffles_has_a_budget,
    a_frame_over_the_limit_is_an_error,
    a_type_that_no_register_holds_is_an_error,
    impossible_signatures_are_refused,
];

/// At 64 bytes a level, recursion along any of these would overflow the stack.
fn depth_of_recursion_does_not_follow_the_input() {
    const STACK_BYTES: usize = 256 << 10;
    let compile_all = || {
        for shape in &shapes::SHAPES {
            let mut context = Context::for_function(shape.function(shape.size / 5));
            let code = gantry_x64::compile(&mut context, &*shape.isa()).unwrap();
            assert!(code.code_buffer().len() > shape.size / 5, "{}", shape.name);
        }
    };
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    thread.spawn(compile_all).unwrap().join().unwrap();
}

fn shape(name: &str) -> &'static shapes::Shape {
    shapes::SHAPES.iter().find(|it| it.name == name).unwrap()
}

/// A list of the live values of each block would take several times this limit.
fn memory_does_not_grow_as_values_times_blocks() {
    const LIMITED: &str = r#"ulimit -d 100000 && exec "$@""#;
    for (name, size) in [("live", 18_000), ("nest", 12_000), ("handlers", 8_000)] {
        let scratch = Scratch::new();
        let input = scratch.write("in.clif", shape(name).function(size).to_string());
        let mut command = Command::new("sh");
        command.args(["-c", LIMITED, "sh", env!("CARGO_BIN_EXE_gantry"), "compile"]);
        command.args(["--set=opt_level=none", "--set=enable_verifier=false", "-o"]);
        command.arg(scratch.path("out.o")).arg(input).succeeds();
    }
}

/// The search never ends in `pextrw`, and a shuffle that it has not seen always does.
fn the_search_for_shuffles_has_a_budget() {
    let unsearched = |shuffles: usize| {
        let mut context = Context::for_function(shape("shuffles").function(2 * shuffles));
        context.set_disasm(true);
        let code = gantry_x64::compile(&mut context, &*shape("shuffles").isa());
        let listing = code.unwrap().vcode.as_ref().unwrap();
        let parts = listing.split("movups [");
        parts.filter(|part| part.contains("pextrw")).count()
    };
    assert_eq!(unsearched(4), 0);
    assert!(unsearched(500) > 450);
}

fn refusal(clif: &str) -> CodegenError {
    let mut context = context(clif);
    gantry_x64::compile(&mut context, &*stock(LINUX, &[]))
        .unwrap_err()
        .inner
}

fn a_frame_over_the_limit_is_an_error() {
    for sizes in [[0x4000_0000_u32, 16], [0xffff_fff0, 0xffff_fff0]] {
        let error = refusal(&format!(
            "function %large() -> i64 {{
                ss0 = explicit_slot {}
                ss1 = explicit_slot {}
            block0:
                v0 = stack_addr.i64 ss1
                return v0
            }}",
            sizes[0], sizes[1]
        ));
        assert!(matches!(error, CodegenError::ImplLimitExceeded), "{error}");
    }
}

fn a_type_that_no_register_holds_is_an_error() {
    let error = refusal(
        "function %wide(i64) {
        block0(v0: i64):
            v1 = load.i32x8 v0
            return
        }",
    );
    assert!(error.to_string().contains("i32x8"), "{error}");
}

fn impossible_signatures_are_refused() {
    let cases = [
        ("(i128) system_v", "i128", "enable_llvm_abi_extensions"),
        (
            "(f16) windows_fastcall",
            "f16",
            "enable_llvm_abi_extensions",
        ),
        ("(i64 sarg(12)) system_v", "i64", "multiple of 8"),
        (
            "(i64) -> i64, i64, i64 system_v",
            "i64",
            "enable_multi_ret_implicit_sret",
        ),
        ("(f64 sarg(16)) system_v", "f64", "`sarg` must be a pointer"),
        ("(i32 sret) system_v", "i32", "`sret` must be a pointer"),
        ("(i64) apple_aarch64", "i64", "calling convention"),
    ];
    for (signature, ty, cause) in cases {
        let clif = format!("function %f{signature} {{ block0(v0: {ty}): trap user1 }}");
        let error = refusal(&clif).to_string();
        assert!(error.contains(cause), "{signature}: {error}");
    }
}
