//! A compiler for a small language, with a JIT and object output.
//!
//!     cargo run --example tiny examples/tiny/primes.tiny
//!     cargo run --example tiny examples/tiny/primes.tiny -o primes.o
//!
//! `--stock` leaves code generation to Cranelift's own backend.

mod generate;
mod parse;

use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Module, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};
use std::process::ExitCode;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Defines the program in either kind of module, and returns its `main`.
fn define(mut module: &mut impl Module, program: &parse::Program, stock: bool) -> Result<FuncId> {
    // This line is all that the compiler knows of Gantry.
    let module: &mut dyn Module = if stock {
        &mut module
    } else {
        &mut gantry_x64::wrap(module)
    };
    generate::program(module, program)
}

fn run() -> Result<ExitCode> {
    let mut args: Vec<String> = std::env::args().skip(1).collect();
    let stock = args.extract_if(.., |arg| arg == "--stock").count() > 0;
    let (input, output) = match &args[..] {
        [input] => (input, None),
        [input, flag, output] if flag == "-o" => (input, Some(output)),
        _ => return Err("usage: tiny FILE [-o OUT.o] [--stock]".into()),
    };
    let text = std::fs::read_to_string(input).map_err(|error| format!("{input}: {error}"))?;
    let program = parse::program(&text).map_err(|error| format!("{input}:{error}"))?;

    let mut flags = settings::builder();
    flags.set("opt_level", "speed")?;
    flags.set("is_pic", &output.is_some().to_string())?;
    let isa = cranelift_native::builder()?.finish(settings::Flags::new(flags))?;

    if let Some(output) = output {
        let mut module =
            ObjectModule::new(ObjectBuilder::new(isa, "tiny", default_libcall_names())?);
        define(&mut module, &program, stock)?;
        std::fs::write(output, module.finish().emit()?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut module = JITModule::new(JITBuilder::with_isa(isa, default_libcall_names()));
    let main = define(&mut module, &program, stock)?;
    module.finalize_definitions()?;
    let address = module.get_finalized_function(main);
    // SAFETY: `main` has this signature, and the module's memory is never freed.
    let main: extern "C" fn() -> i64 = unsafe { *(&raw const address).cast() };
    Ok(ExitCode::from(main() as u8))
}

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}
