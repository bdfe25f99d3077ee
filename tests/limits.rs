//! Large functions compile on a small stack, and what is too large is refused.

#[path = "../benches/scaling/shapes.rs"]
mod shapes;

use crate::support::{Run, Scratch, gantry};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, isa};

tests![
    depth_of_recursion_does_not_follow_the_input,
    a_frame_over_the_limit_is_an_error,
    a_type_that_no_register_holds_is_an_error,
];

/// At 64 bytes a level, recursion along any of these would overflow the stack.
fn depth_of_recursion_does_not_follow_the_input() {
    const STACK_BYTES: usize = 256 << 10;
    let compile_all = || {
        let mut flags = settings::builder();
        flags.set("opt_level", "speed").unwrap();
        let isa = isa::lookup_by_name("x86_64").unwrap();
        let isa = isa.finish(settings::Flags::new(flags)).unwrap();
        for (name, shape) in shapes::SHAPES {
            let mut context = Context::for_function(shapes::function(shape, 20_000));
            let code = gantry_x64::compile(&mut context, &*isa).unwrap();
            assert!(code.code_buffer().len() > 20_000, "{name}");
        }
    };
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    thread.spawn(compile_all).unwrap().join().unwrap();
}

fn refusal(clif: &str) -> String {
    let scratch = Scratch::new();
    let file = scratch.write("input.clif", clif);
    let ran = gantry().args(["compile", "--asm"]).arg(file).run();
    assert_eq!(ran.status, Some(1), "{}", ran.stdout);
    ran.stderr
}

fn a_frame_over_the_limit_is_an_error() {
    for sizes in [[0x4000_0000_u32, 16], [0xffff_fff0, 0xffff_fff0]] {
        let message = refusal(&format!(
            "function %large() -> i64 {{
                ss0 = explicit_slot {}
                ss1 = explicit_slot {}
            block0:
                v0 = stack_addr.i64 ss1
                return v0
            }}",
            sizes[0], sizes[1]
        ));
        assert!(
            message.contains("%large") && message.contains("limit"),
            "{message}"
        );
    }
}

fn a_type_that_no_register_holds_is_an_error() {
    let message = refusal(
        "function %wide(i64) {
        block0(v0: i64):
            v1 = load.i32x8 v0
            return
        }",
    );
    assert!(message.contains("i32x8"), "{message}");
}
