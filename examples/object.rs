//! Builds a program with `cranelift-frontend` and writes it as an object file.
//!
//!     cargo run --example object greet.o && cc greet.o -o greet && ./greet

use cranelift_codegen::ir::{AbiParam, InstBuilder, types};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_module::{DataDescription, Linkage, Module, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let output = std::env::args_os().nth(1).ok_or("usage: object OUT.o")?;
    let mut flags = settings::builder();
    flags.set("opt_level", "speed")?;
    flags.enable("is_pic")?;
    let isa = cranelift_native::builder()?.finish(settings::Flags::new(flags))?;
    let builder = ObjectBuilder::new(isa, "greet", default_libcall_names())?;
    // The one line that differs from a compiler on Cranelift's own backend.
    let mut module = gantry_x64::wrap(ObjectModule::new(builder));

    let greeting = module.declare_anonymous_data(false, false)?;
    let mut data = DataDescription::new();
    data.define(c"Hello from an object file".to_bytes_with_nul().into());
    module.define_data(greeting, &data)?;

    let mut signature = module.make_signature();
    signature.params.push(AbiParam::new(types::I64));
    signature.returns.push(AbiParam::new(types::I32));
    let puts = module.declare_function("puts", Linkage::Import, &signature)?;

    // int main(void) { puts(greeting); return 0; }
    let mut context = module.make_context();
    context
        .func
        .signature
        .returns
        .push(AbiParam::new(types::I32));
    let puts = module.declare_func_in_func(puts, &mut context.func);
    let greeting = module.declare_data_in_func(greeting, &mut context.func);
    let mut scratch = FunctionBuilderContext::new();
    let mut body = FunctionBuilder::new(&mut context.func, &mut scratch);
    let entry = body.create_block();
    body.switch_to_block(entry);
    let address = body.ins().symbol_value(types::I64, greeting);
    body.ins().call(puts, &[address]);
    let zero = body.ins().iconst(types::I32, 0);
    body.ins().return_(&[zero]);
    body.seal_all_blocks();
    body.finalize(module.target_config());

    let main = module.declare_function("main", Linkage::Export, &context.func.signature)?;
    module.define_function(main, &mut context)?;
    std::fs::write(output, module.finish().emit()?)?;
    Ok(())
}
