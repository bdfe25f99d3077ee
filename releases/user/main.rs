//! A JIT as a user has it, on Cranelift's own backend. `../check` changes its one line.

use cranelift_codegen::ir::{AbiParam, InstBuilder, types};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};

struct Compiler {
    module: JITModule,
}

impl Compiler {
    fn power(&mut self, exponent: u32) -> extern "C" fn(i64) -> i64 {
        let module = &mut self.module;
        let mut context = module.make_context();
        let signature = &mut context.func.signature;
        signature.params.push(AbiParam::new(types::I64));
        signature.returns.push(AbiParam::new(types::I64));
        let id = module.declare_anonymous_function(signature).unwrap();

        let mut scratch = FunctionBuilderContext::new();
        let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
        let entry = builder.create_block();
        builder.append_block_params_for_function_params(entry);
        builder.switch_to_block(entry);
        let x = builder.block_params(entry)[0];
        let product = (1..exponent).fold(x, |product, _| builder.ins().imul(product, x));
        builder.ins().return_(&[product]);
        builder.seal_all_blocks();
        builder.finalize(module.target_config());

        module.define_function(id, &mut context).unwrap();
        module.finalize_definitions().unwrap();
        // SAFETY: this is the signature that the function was declared with.
        unsafe { std::mem::transmute(module.get_finalized_function(id)) }
    }
}

fn main() {
    let module = JITModule::new(JITBuilder::new(default_libcall_names()).unwrap());
    let mut compiler = Compiler { module };
    println!("{} {}", compiler.power(2)(12), compiler.power(3)(5));
}
