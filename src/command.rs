//! The `gantry` command. Nothing here is part of the library's interface.

use crate::cli::{Usage, compare, compile, explain, panic, run};
use crate::{fuzz, harness, prove};
use clap::Parser;
use std::io::ErrorKind;
use std::process::ExitCode;

/// An x86-64 backend for Cranelift.
#[derive(Parser)]
#[command(name = "gantry", version)]
enum Command {
    /// Compile CLIF files to one object file, or print their code
    Compile(compile::Args),
    /// Compile a file in memory and carry out its `; run:`, `; trap:` and `; print:` lines
    Run(run::Args),
    /// Run filetests
    Test(harness::Args),
    /// Show stock's code beside Gantry's, with totals
    Compare(compare::Args),
    /// Show which rules fired and what each pass did
    Explain(explain::Args),
    /// Compare Gantry with stock and the interpreter on random functions
    Fuzz(fuzz::Args),
    /// Have z3 show that each rewrite in compiling these files keeps their meaning
    Prove(prove::Args),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let outcome = panic::catch_panic(|| match Command::parse() {
        Command::Compile(args) => compile::run(&args),
        Command::Run(args) => run::run(&args),
        Command::Test(args) => harness::run(&args),
        Command::Compare(args) => compare::run(&args),
        Command::Explain(args) => explain::run(&args),
        Command::Fuzz(args) => fuzz::run(&args),
        Command::Prove(args) => prove::run(&args),
    });
    outcome.flatten().unwrap_or_else(|error| {
        let io_error = error.downcast_ref::<std::io::Error>();
        if io_error.is_none_or(|error| error.kind() != ErrorKind::BrokenPipe) {
            eprintln!("error: {error:#}");
        }
        ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
    })
}
