//! Builds a function with `cranelift-frontend`, compiles it in memory and calls it.
//!
//!     cargo run --example jit

use cranelift_codegen::ir::{AbiParam, InstBuilder, types};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_module::{Linkage, Module, default_libcall_names};
// The one line that differs from a JIT on Cranelift's own backend.
use gantry_x64::jit::{JITBuilder, JITModule};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let builder = JITBuilder::with_flags(&[("opt_level", "speed")], default_libcall_names())?;
    let mut module = JITModule::new(builder);

    // fn square_plus(x: i64, y: i64) -> i64 { x * x + y }
    let mut context = module.make_context();
    context.func.signature.params = vec![AbiParam::new(types::I64); 2];
    context.func.signature.returns = vec![AbiParam::new(types::I64)];
    let mut scratch = FunctionBuilderContext::new();
    let mut body = FunctionBuilder::new(&mut context.func, &mut scratch);
    let entry = body.create_block();
    let [x, y] = [types::I64; 2].map(|ty| body.append_block_param(entry, ty));
    body.switch_to_block(entry);
    let square = body.ins().imul(x, x);
    let sum = body.ins().iadd(square, y);
    body.ins().return_(&[sum]);
    body.seal_all_blocks();
    body.finalize(module.target_config());

    let id = module.declare_function("square_plus", Linkage::Local, &context.func.signature)?;
    module.define_function(id, &mut context)?;
    module.finalize_definitions()?;

    let address = module.get_finalized_function(id);
    // SAFETY: the function has this signature, and the module's memory is never freed.
    let square_plus: extern "C" fn(i64, i64) -> i64 = unsafe { *(&raw const address).cast() };
    println!("6 * 6 + 6 = {}", square_plus(6, 6));
    Ok(())
}
