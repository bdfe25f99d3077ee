//! Builds functions without `cranelift-reader`, for the tests of what newer releases added.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{AbiParam, FuncRef, Signature, Value, types};
use cranelift_codegen::isa::CallConv;
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Module, ModuleResult, default_libcall_names};

pub fn jit(opt_level: &str) -> JITModule {
    let flags = [
        ("opt_level", opt_level),
        ("preserve_frame_pointers", "true"),
        ("enable_multi_ret_implicit_sret", "true"),
    ];
    JITModule::new(JITBuilder::with_flags(&flags, default_libcall_names()).unwrap())
}

/// Takes and returns so many `i64`s.
pub fn signature(convention: CallConv, params: usize, returns: usize) -> Signature {
    let mut signature = Signature::new(convention);
    signature.params = vec![AbiParam::new(types::I64); params];
    signature.returns = vec![AbiParam::new(types::I64); returns];
    signature
}

/// Defines a function of one block, and returns it with its listing.
pub fn define(
    jit: &mut JITModule,
    on_gantry: bool,
    signature: Signature,
    callees: &[FuncId],
    body: impl FnOnce(&mut FuncCursor, &[Value], &[FuncRef]),
) -> ModuleResult<(FuncId, String)> {
    let id = jit.declare_anonymous_function(&signature)?;
    let mut context = jit.make_context();
    context.set_disasm(true);
    let func = &mut context.func;
    let callees = callees.iter().map(|&id| jit.declare_func_in_func(id, func));
    let callees: Vec<_> = callees.collect();
    let block = func.dfg.make_block();
    func.layout.append_block(block);
    let params = signature.params.iter();
    let params = params.map(|param| func.dfg.append_block_param(block, param.value_type));
    let params: Vec<_> = params.collect();
    func.signature = signature;
    body(
        &mut FuncCursor::new(func).at_bottom(block),
        &params,
        &callees,
    );

    let mut options = gantry_x64::Options::default();
    options.verify = true;
    match on_gantry {
        true => (gantry_x64::Backend::new(options).wrap(jit)).define_function(id, &mut context)?,
        false => jit.define_function(id, &mut context)?,
    }
    Ok((id, context.compiled_code().unwrap().vcode.clone().unwrap()))
}

/// Calls a `system_v` function of one parameter and one result.
pub fn call(jit: &mut JITModule, id: FuncId, argument: u64) -> u64 {
    jit.finalize_definitions().unwrap();
    // SAFETY: the callers define it with this signature.
    let function: extern "sysv64" fn(u64) -> u64 =
        unsafe { std::mem::transmute(jit.get_finalized_function(id)) };
    function(argument)
}
