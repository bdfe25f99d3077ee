//! `Options::inline` and `Options::assume_no_memory_traps`, in the library and the command.

use crate::support::cranelift::{LINUX, context, source_location, stock};
use crate::support::{Run, Scratch, gantry, gantry_on};
use cranelift_codegen::Context;
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{DataDescription, FuncId, Linkage, Module, default_libcall_names};
use gantry_x64::{Backend, Options, Wrapped};

tests![
    a_module_inlines_only_when_asked,
    a_replaceable_function_is_called,
    a_batch_is_inlined_in_any_order,
    an_inlined_symbol_and_trap_stay_the_same,
    the_command_inlines_across_files,
    what_needs_a_frame_is_called,
    a_call_that_cannot_catch_gets_no_handlers,
    only_slots_that_stay_in_memory_count_for_the_frame,
    recursion_ends,
    a_bad_callee_is_reported_at_its_line,
    traps_can_be_assumed_away,
];

const CALLER: &str = "
    function u0:1(i64) -> i64 system_v {
        fn0 = colocated u0:0(i64) -> i64 system_v
    block0(v0: i64):
        v1 = call fn0(v0)
        v2 = iadd v1, v0
        return v2
    }";

const SQUARE: &str = "
    function u0:0(i64) -> i64 system_v {
    block0(v0: i64):
        v1 = imul v0, v0
        return v1
    }";

/// A module with the callee and the caller declared, in that order.
fn module(inline: bool, linkage: Linkage) -> (Wrapped<JITModule>, [FuncId; 2]) {
    let mut options = Options::default();
    options.inline = inline;
    let builder = JITBuilder::with_flags(&[("opt_level", "speed")], default_libcall_names());
    let mut module = Backend::new(options).wrap(JITModule::new(builder.unwrap()));
    let signature = context(SQUARE).func.signature.clone();
    let ids = [("callee", linkage), ("caller", Linkage::Export)];
    let ids =
        ids.map(|(name, linkage)| module.declare_function(name, linkage, &signature).unwrap());
    (module, ids)
}

fn calls(context: &Context) -> usize {
    context.compiled_code().unwrap().buffer.call_sites().count()
}

fn run(mut module: Wrapped<JITModule>, id: FuncId, argument: i64) -> i64 {
    module.finalize_definitions().unwrap();
    // SAFETY: the function has this signature.
    let function: extern "sysv64" fn(i64) -> i64 =
        unsafe { std::mem::transmute(module.get_finalized_function(id)) };
    function(argument)
}

fn calls_left(inline: bool, linkage: Linkage) -> usize {
    let (mut module, [callee, caller]) = module(inline, linkage);
    let mut outer = context(CALLER);
    module
        .define_function(callee, &mut context(SQUARE))
        .unwrap();
    module.define_function(caller, &mut outer).unwrap();
    assert_eq!(run(module, caller, 6), 42);
    calls(&outer)
}

fn a_module_inlines_only_when_asked() {
    assert_eq!(calls_left(false, Linkage::Local), 1);
    assert_eq!(calls_left(true, Linkage::Local), 0);
}

fn a_replaceable_function_is_called() {
    assert_eq!(calls_left(true, Linkage::Preemptible), 1);
}

fn a_batch_is_inlined_in_any_order() {
    let (mut module, [callee, caller]) = module(true, Linkage::Local);
    let mut batch = [(caller, context(CALLER)), (callee, context(SQUARE))];
    module.define_functions(&mut batch).unwrap();
    assert_eq!(calls(&batch[0].1), 0);
    assert_eq!(run(module, caller, 6), 42);
}

/// The callee's first name is its data, and the caller's is the callee.
fn an_inlined_symbol_and_trap_stay_the_same() {
    let reader = "
        function u0:0(i64) -> i64 system_v {
            gv0 = symbol colocated userextname0
        block0(v0: i64):
            v1 = symbol_value.i64 gv0
            v2 = load.i64 notrap v1
    @0077   v3 = udiv v2, v0
            return v3
        }";
    let (mut module, [callee, caller]) = module(true, Linkage::Local);
    let data = module.declare_anonymous_data(false, false).unwrap();
    let mut description = DataDescription::new();
    description.define(Box::new(600u64.to_le_bytes()));
    module.define_data(data, &description).unwrap();
    let mut batch = [(callee, context(reader)), (caller, context(CALLER))];
    module.declare_data_in_func(data, &mut batch[0].1.func);
    module.define_functions(&mut batch).unwrap();

    let code = batch[1].1.compiled_code().unwrap();
    let location = source_location(code, code.buffer.traps()[0].offset);
    assert_eq!((calls(&batch[1].1), location), (0, 0x77));
    assert_eq!(run(module, caller, 6), 106);
}

fn the_command_inlines_across_files() {
    let scratch = Scratch::new();
    let files = [
        scratch.write("a.clif", CALLER),
        scratch.write("b.clif", SQUARE),
    ];
    let listing = |flags: &[&str]| {
        gantry()
            .args(["compile", "--asm"])
            .args(flags)
            .args(&files)
            .succeeds()
    };
    assert!(listing(&[]).contains("call"));
    assert!(!listing(&["--inline"]).contains("call"));
}

fn inlined(text: String) -> String {
    gantry_on(text, &["compile", "--asm", "--inline"]).succeeds()
}

fn what_needs_a_frame_is_called() {
    let callee = SQUARE.replace("imul v0, v0", "get_return_address.i64");
    assert!(inlined(callee + CALLER).contains("call"));
    let other_signature = SQUARE.replace("system_v", "windows_fastcall");
    assert!(inlined(other_signature + CALLER).contains("call"));
}

fn a_call_that_cannot_catch_gets_no_handlers() {
    let text = "
        function %middle(i64) tail {
            fn0 = %inner(i64) CONVENTION
        block0(v0: i64):
            call fn0(v0)
            return
        }
        function %outer(i64) -> i64 tail {
            sig0 = (i64) tail
            fn0 = colocated %middle sig0
        block0(v0: i64):
            try_call fn0(v0), sig0, block1, [default: block2(exn0)]
        block1:
            return v0
        block2(v1: i64):
            return v1
        }";
    let calls_of_inner = |convention| {
        let listing = inlined(text.replace("CONVENTION", convention));
        let calls = listing.lines().filter(|line| line.contains("call"));
        calls.filter(|line| line.contains("inner")).count()
    };
    assert_eq!(calls_of_inner("tail"), 2);
    assert_eq!(calls_of_inner("fast"), 1);
    assert_eq!(calls_of_inner("winch"), 1);
}

fn only_slots_that_stay_in_memory_count_for_the_frame() {
    // 300 copies of 16 bytes are more than a frame may grow by, and 256 just fit.
    let calls_left = |stored: &str| {
        let calls = String::from_iter((0..300).map(|_| "call fn0(v0)\n"));
        let text = format!(
            "function %callee(i64) system_v {{
                ss0 = explicit_slot 16
            block0(v0: i64):
                v1 = stack_addr.i64 ss0
                store notrap v0, v1
                v2 = load.i64 notrap v1
                store notrap {stored}, v2
                return
            }}
            function %outer(i64) system_v {{
                fn0 = colocated %callee(i64) system_v
            block0(v0: i64):
                {calls}
                return
            }}"
        );
        let listing = inlined(text);
        let is_call = |line: &&str| line.split_whitespace().any(|word| word == "call");
        listing.lines().filter(is_call).count()
    };
    assert_eq!(calls_left("v2"), 0);
    assert_eq!(calls_left("v1"), 300 - 256);
}

fn recursion_ends() {
    let back = CALLER
        .replace("u0:1(", "u0:2(")
        .replace("u0:0(", "u0:1(")
        .replace("u0:2(", "u0:0(");
    assert_eq!(inlined(back + CALLER).matches("call").count(), 2);
}

fn a_bad_callee_is_reported_at_its_line() {
    let bad = SQUARE.replace("return v1", "return");
    let ran = gantry_on(bad + CALLER, &["compile", "--asm", "--inline"]).run();
    assert_eq!(ran.status, Some(1));
    assert!(ran.stderr.contains(":5: u0:0: "), "{}", ran.stderr);
}

fn traps_can_be_assumed_away() {
    let text = "
        function %clear(i64) system_v {
        block0(v0: i64):
            v1 = iconst.i32 0
            store v1, v0
            store v1, v0+4
            return
        }";
    let traps = |assume| {
        let mut options = Options::default();
        options.assume_no_memory_traps = assume;
        let (isa, mut context) = (stock(LINUX, &[("opt_level", "speed")]), context(text));
        Backend::new(options)
            .compile(&mut context, &*isa)
            .unwrap()
            .buffer
            .traps()
            .len()
    };
    assert_eq!([traps(false), traps(true)], [2, 0]);
    let listing = gantry_on(text, &["compile", "--asm", "--assume-no-memory-traps"]).succeeds();
    assert!(listing.contains("mov qword ptr [rdi], 0"), "{listing}");
}
