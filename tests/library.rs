//! The library's entry points.

use crate::support::cranelift::{LINUX, by_gantry, by_isa, context, stock};
use crate::support::{Run, Scratch};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::{CodegenError, Context};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Linkage, Module, ModuleResult, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};
use std::process::Command;

tests![
    compile_leaves_its_code_in_the_context,
    cache_checks_do_not_bring_stock_in,
    invalid_clif_is_a_verifier_error,
    other_targets_go_to_stock,
    a_listing_is_made_on_request,
    a_borrowed_jit_runs_the_code,
    a_jit_is_finalised_again_and_again,
    a_jit_refuses_handlers_that_it_would_lose,
    an_object_accepts_handlers,
    an_undeclared_name_is_an_error,
    a_shared_library_can_be_unwound,
    eh_frame_can_be_left_out,
];

pub const TRIPLE_IT: &str = "
    function %triple(i64) -> i64 system_v {
    block0(v0: i64):
        v1 = iadd v0, v0
        v2 = iadd v1, v0
        return v2
    }";

pub const CATCHES: &str = "
    function %catches(i64) system_v {
        sig0 = () system_v
    block0(v0: i64):
        try_call_indirect v0(), sig0, block1, [default: block1]
    block1:
        return
    }";

#[allow(clippy::result_large_err, reason = "the error type is Cranelift's")]
pub fn define(module: &mut impl Module, name: &str, text: &str) -> ModuleResult<(FuncId, Context)> {
    let mut context = context(text);
    let id = module.declare_function(name, Linkage::Export, &context.func.signature)?;
    module.define_function(id, &mut context)?;
    Ok((id, context))
}

fn jit() -> JITModule {
    JITModule::new(JITBuilder::new(default_libcall_names()).unwrap())
}

fn object(isa: OwnedTargetIsa) -> ObjectModule {
    ObjectModule::new(ObjectBuilder::new(isa, "test", default_libcall_names()).unwrap())
}

fn compile_leaves_its_code_in_the_context() {
    let isa = stock(LINUX, &[]);
    let mut context = context(TRIPLE_IT);
    let code = gantry_x64::compile(&mut context, &*isa).unwrap().clone();
    assert_eq!(context.compiled_code(), Some(&code));
    assert_ne!(code.code_buffer(), by_isa(TRIPLE_IT, &isa).code_buffer());
    assert!(context.func.to_string().contains("return v2"));
}

fn cache_checks_do_not_bring_stock_in() {
    let setting = ("enable_incremental_compilation_cache_checks", "true");
    let checked = by_gantry(TRIPLE_IT, &stock(LINUX, &[setting]));
    assert_eq!(checked, by_gantry(TRIPLE_IT, &stock(LINUX, &[])));
}

fn invalid_clif_is_a_verifier_error() {
    let mut context = context(&TRIPLE_IT.replace("-> i64", "-> f32"));
    let error = gantry_x64::compile(&mut context, &*stock(LINUX, &[])).unwrap_err();
    assert!(matches!(error.inner, CodegenError::Verifier(_)));
    assert_eq!(error.func.name.to_string(), "%triple");
    assert!(context.compiled_code().is_none());
}

fn other_targets_go_to_stock() {
    let isa = stock("aarch64-unknown-linux-gnu", &[]);
    let expected = by_isa(TRIPLE_IT, &isa);
    assert_eq!(by_gantry(TRIPLE_IT, &isa), expected);

    let mut module = gantry_x64::wrap(object(isa));
    let (_, context) = define(&mut module, "triple", TRIPLE_IT).unwrap();
    assert_eq!(context.compiled_code(), Some(&expected));
    assert!(module.finish().emit().is_ok());
}

fn a_listing_is_made_on_request() {
    let text = "
        function %f(i64) -> f64 system_v {
            fn0 = colocated %g() system_v
        block0(v0: i64):
            call fn0()
            v1 = load.f64 heap_oob v0
            v2 = f64const 0x1.8p0
            v3 = fadd v1, v2
            return v3
        }";
    let isa = stock(LINUX, &[]);
    assert_eq!(by_gantry(text, &isa).vcode, None);

    let mut context = context(text);
    context.set_disasm(true);
    let code = gantry_x64::compile(&mut context, &*isa).unwrap();
    let listing = code.vcode.as_ref().unwrap();
    for part in ["addsd", "%g-4", "trap: heap_oob", "ret", "0xf8, 0x3f"] {
        assert!(listing.contains(part), "no `{part}` in\n{listing}");
    }
}

fn a_borrowed_jit_runs_the_code() {
    let mut jit = jit();
    let (id, context) = define(&mut gantry_x64::wrap(&mut jit), "triple", TRIPLE_IT).unwrap();
    jit.finalize_definitions().unwrap();
    let address = jit.get_finalized_function(id);
    let expected = context.compiled_code().unwrap().code_buffer();
    // SAFETY: the module holds this many bytes there, of a function with this signature.
    let (bytes, triple) = unsafe {
        let triple = std::mem::transmute::<*const u8, extern "sysv64" fn(i64) -> i64>(address);
        (std::slice::from_raw_parts(address, expected.len()), triple)
    };
    assert_eq!(bytes, expected);
    assert_eq!(triple(14), 42);
}

fn a_jit_is_finalised_again_and_again() {
    use gantry_x64::jit::{JITBuilder, JITModule};
    let mut jit = JITModule::new(JITBuilder::new(default_libcall_names()).unwrap());
    for (name, last, expected) in [("triple", "v0", 42), ("quadruple", "v1", 56)] {
        let text = TRIPLE_IT.replace("v1, v0", &format!("v1, {last}"));
        let (id, defined) = define(&mut jit, name, &text).unwrap();
        let mut alone = context(&text);
        let by_gantry = gantry_x64::compile(&mut alone, jit.isa()).unwrap();
        assert_eq!(defined.compiled_code(), Some(by_gantry));
        jit.finalize_definitions().unwrap();
        // SAFETY: the function has this signature.
        let function: extern "sysv64" fn(i64) -> i64 =
            unsafe { std::mem::transmute(jit.get_finalized_function(id)) };
        assert_eq!(function(14), expected);
    }
    // SAFETY: the functions are not called again.
    unsafe { jit.free_memory() };
}

fn a_jit_refuses_handlers_that_it_would_lose() {
    let error = define(&mut gantry_x64::wrap(jit()), "catches", CATCHES).err();
    let message = error.unwrap().to_string();
    for part in ["`catches`", "gantry_x64::compile", "0.137"] {
        assert!(message.contains(part), "{message}");
    }
}

fn an_object_accepts_handlers() {
    let mut module = object(stock(LINUX, &[]));
    let borrowed = define(&mut gantry_x64::wrap(&mut module), "first", CATCHES);
    let owned = define(&mut gantry_x64::wrap(module), "second", CATCHES);
    for (_, context) in [borrowed.unwrap(), owned.unwrap()] {
        let sites = context.compiled_code().unwrap().buffer.call_sites();
        assert!(sites.map(|site| site.exception_handlers.len()).eq([1]));
    }
}

fn an_undeclared_name_is_an_error() {
    let text = "
        function %f() system_v {
            fn0 = %elsewhere() system_v
        block0:
            call fn0()
            return
        }";
    let error = define(&mut gantry_x64::wrap(jit()), "f", text).err();
    let message = error.unwrap().to_string();
    assert!(message.contains("`f` refers to %elsewhere"), "{message}");
}

/// Calls its first argument, with the second held in a callee-saved register.
const CALLS_BACK: &str = "
    function %calls_back(i64, i64) -> i64 system_v {
        sig0 = () -> i64 system_v
    block0(v0: i64, v1: i64):
        v2 = call_indirect sig0, v0()
        v3 = iadd v2, v1
        return v3
    }";

fn a_shared_library_can_be_unwound() {
    let mut module = gantry_x64::wrap(object(stock(LINUX, &[("is_pic", "true")])));
    define(&mut module, "triple", TRIPLE_IT).unwrap();
    define(&mut module, "calls_back", CALLS_BACK).unwrap();

    let scratch = Scratch::new();
    let object = scratch.write("code.o", module.finish().emit().unwrap());
    let library = scratch.path("libcode.so");
    let mut link = Command::new("cc");
    link.arg("-shared").arg(object).arg("-o").arg(&library);
    link.succeeds();
    let main = scratch.write(
        "main.c",
        r#"
        #include <stdio.h>
        #include <unwind.h>
        long calls_back(long (*)(void), long);
        int main(void);
        static _Unwind_Reason_Code visit(struct _Unwind_Context *frame, void *found) {
            *(long *)found += _Unwind_GetRegionStart(frame) == (_Unwind_Ptr)main;
            return _URC_NO_REASON;
        }
        static long finds_main(void) {
            long found = 0;
            _Unwind_Backtrace(visit, &found);
            return found;
        }
        int main(void) { printf("%ld", calls_back(finds_main, 100)); }
        "#,
    );
    assert_eq!(scratch.link_and_run([main, library]), "101");
}

fn eh_frame_can_be_left_out() {
    let has_eh_frame = |unwind_info, unwrap| {
        let mut module = gantry_x64::wrap(object(stock(LINUX, &[("unwind_info", unwind_info)])));
        define(&mut module, "calls_back", CALLS_BACK).unwrap();
        let product = match unwrap {
            true => module.into_inner().finish(),
            false => module.finish(),
        };
        String::from_utf8_lossy(&product.emit().unwrap()).contains(".eh_frame")
    };
    assert!(has_eh_frame("true", false));
    assert!(!has_eh_frame("false", false));
    assert!(!has_eh_frame("true", true));
}
