//! A call relies on what its callee does only where nothing else can take the callee's place.

use crate::support::cranelift::{LINUX, context, stock};
use crate::support::{Run, Scratch, gantry, gantry_on};
use cranelift_codegen::Context;
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Linkage, Module, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};
use gantry_x64::{Wrapped, wrap};
use std::process::Command;

tests![
    a_known_callee_costs_no_frame,
    a_call_goes_or_becomes_a_jump_only_if_no_backtrace_shows_it,
    a_constant_argument_is_made_only_for_its_calls,
    a_module_relies_only_on_what_it_binds,
    a_shared_library_reaches_its_own_callee,
    the_code_is_the_same_on_any_number_of_threads,
];

const PAIR: &str = "
    function %outer(i64) -> i64 system_v {
        fn0 = colocated %square(i64) -> i64 system_v
    block0(v0: i64):
        v1 = call fn0(v0)
        v2 = iadd v1, v0
        return v2
    }

    function %square(i64) -> i64 system_v {
    block0(v0: i64):
        v1 = imul v0, v0
        return v1
    }";

fn a_known_callee_costs_no_frame() {
    let pushes = |text: &str, flags: &[&str]| {
        let listing = gantry_on(text, &["compile", "--asm"])
            .args(flags)
            .succeeds();
        listing.contains("push")
    };
    assert!(!pushes(PAIR, &[]));
    assert!(pushes(PAIR, &["--set", "opt_level=none"]));
    assert!(pushes(&PAIR.replace("colocated ", ""), &[]));
    // A backtrace from the trap must find the caller.
    assert!(pushes(&PAIR.replace("imul", "udiv"), &[]));
}

fn a_call_goes_or_becomes_a_jump_only_if_no_backtrace_shows_it() {
    let transfers = |body: &str| {
        let text = format!(
            "function %outer(i64, i64) -> i64 system_v {{
                fn0 = colocated %inner(i64) -> i64 system_v
            block0(v0: i64, v1: i64):
                brif v1, block1, block2(v0)
            block1:
                v2 = call fn0(v0)
                jump block2(v2)
            block2(v3: i64):
                return v3
            }}

            function %inner(i64) -> i64 system_v {{
            block0(v0: i64):
                {body}
                return v0
            }}"
        );
        let listing = gantry_on(&text, &["compile", "--asm"]).succeeds();
        ["call", "jmp"].map(|mnemonic| listing.contains(mnemonic))
    };
    assert_eq!(transfers(""), [false, false]);
    assert_eq!(transfers("store notrap v0, v0"), [false, true]);
    assert!(transfers("store v0, v0")[0]);
}

fn a_constant_argument_is_made_only_for_its_calls() {
    let text = "
        function %outer(i64, i64) system_v {
            fn0 = colocated %put(i64, i64) system_v
        block0(v0: i64, v1: i64):
            v2 = iconst.i64 0x11
            v3 = iconst.i64 0x22
            call fn0(v0, v2)
            call fn0(v1, v3)
            call fn0(v1, v2)
            call fn0(v1, v3)
            call fn0(v0, v3)
            return
        }

        function %put(i64, i64) system_v {
        block0(v0: i64, v1: i64):
            store notrap v1, v0
            return
        }";
    let listing = gantry_on(text, &["compile", "--asm", "--verify"]).succeeds();
    assert_eq!(listing.matches("0x11").count(), 2, "{listing}");
}

/// Whether the caller does without a frame.
fn relies<M: Module>(mut module: Wrapped<M>, linkage: Linkage) -> bool {
    let texts = PAIR.replace("%square", "u0:1");
    let mut batch = Vec::<(FuncId, Context)>::new();
    for (text, name) in texts.split("\n\n").zip(["outer", "square"]) {
        let context = context(text);
        let id = module.declare_function(name, linkage, &context.func.signature);
        batch.push((id.unwrap(), context));
    }
    module.define_functions(&mut batch).unwrap();
    const PUSH_RBP: u8 = 0x55;
    batch[0].1.compiled_code().unwrap().code_buffer()[0] != PUSH_RBP
}

fn a_module_relies_only_on_what_it_binds() {
    use Linkage::*;
    let speed = [("opt_level", "speed")];
    let jit = |linkage| {
        let builder = JITBuilder::with_flags(&speed, default_libcall_names());
        relies(wrap(JITModule::new(builder.unwrap())), linkage)
    };
    let object = |linkage| {
        let builder = ObjectBuilder::new(stock(LINUX, &speed), "", default_libcall_names());
        relies(wrap(ObjectModule::new(builder.unwrap())), linkage)
    };
    let linkages = [Local, Hidden, Export, Preemptible];
    assert_eq!(linkages.map(jit), [true, true, true, false]);
    assert_eq!(linkages.map(object), [true, true, false, false]);
}

fn a_shared_library_reaches_its_own_callee() {
    let scratch = Scratch::new();
    let main = "long outer(long); long square(long x) { return 0; }
                int main() { return outer(6) != 42; }";
    let (clif, main) = (scratch.write("a.clif", PAIR), scratch.write("main.c", main));
    let [object, library, program] = ["a.o", "a.so", "main"].map(|name| clif.with_file_name(name));
    gantry()
        .arg("compile")
        .arg(&clif)
        .arg("-o")
        .arg(&object)
        .succeeds();
    Command::new("cc")
        .args(["-shared", "-o"])
        .args([&library, &object])
        .succeeds();
    Command::new("cc")
        .arg("-o")
        .args([&program, &main, &library])
        .succeeds();
    assert_eq!(Command::new(program).run().status, Some(0));
}

fn the_code_is_the_same_on_any_number_of_threads() {
    let (outer, _) = PAIR.split_once("\n\n").unwrap();
    let link = |i: usize| {
        let text = outer.replace("outer", &format!("f{i}"));
        text.replace("square", &format!("f{}", (7 * i + 3) % 40))
    };
    let text = String::from_iter((0..40).map(link)) + PAIR;
    let listing = |jobs| gantry_on(&text, &["compile", "--asm", "--jobs", jobs]).succeeds();
    assert_eq!(listing("1"), listing("8"));
}
