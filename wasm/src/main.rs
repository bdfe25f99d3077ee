//! Wasmtime with Gantry as its backend.

mod bench;
mod cases;
mod compile;
mod engine;
mod fuzz;
mod header;
mod run;
mod wast;

use clap::Parser;
use std::process::ExitCode;

/// Wasmtime with Gantry as its backend
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Run a WASI preview 1 program
    Run(run::Args),
    /// Compile a module, and print figures about its code as JSON
    Compile(compile::Args),
    /// Run .wast scripts, by default the WebAssembly test suite
    Wast(wast::Args),
    /// Run random modules on both backends, and compare results, memory and traps
    Fuzz(fuzz::Args),
    /// Measure programs against Cranelift's own backend, LLVM and native code
    Bench(bench::Args),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(args) => run::main(&args),
        Command::Compile(args) => compile::main(&args),
        Command::Wast(args) => wast::main(&args),
        Command::Fuzz(args) => fuzz::main(&args),
        Command::Bench(args) => bench::main(&args),
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
