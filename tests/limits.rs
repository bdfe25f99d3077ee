//! Large functions compile on a small stack, and what is too large or impossible is refused.

#[path = "../benches/scaling/shapes.rs"]
mod shapes;

use crate::support::cranelift::{LINUX, context, stock};
use cranelift_codegen::{CodegenError, Context};

tests![
    depth_of_recursion_does_not_follow_the_input,
    a_frame_over_the_limit_is_an_error,
    a_type_that_no_register_holds_is_an_error,
    impossible_signatures_are_refused,
];

/// At 64 bytes a level, recursion along any of these would overflow the stack.
fn depth_of_recursion_does_not_follow_the_input() {
    const STACK_BYTES: usize = 256 << 10;
    let compile_all = || {
        let isa = stock(LINUX, &[("opt_level", "speed")]);
        for (name, shape) in shapes::SHAPES {
            let mut context = Context::for_function(shapes::function(shape, 20_000));
            let code = gantry_x64::compile(&mut context, &*isa).unwrap();
            assert!(code.code_buffer().len() > 20_000, "{name}");
        }
    };
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    thread.spawn(compile_all).unwrap().join().unwrap();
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
        ("(i64) apple_aarch64", "i64", "calling convention"),
    ];
    for (signature, ty, cause) in cases {
        let clif = format!("function %f{signature} {{ block0(v0: {ty}): trap user1 }}");
        let error = refusal(&clif).to_string();
        assert!(error.contains(cause), "{signature}: {error}");
    }
}
