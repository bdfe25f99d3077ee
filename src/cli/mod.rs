//! The `gantry` command. Nothing here is part of the library's interface.

mod compare;
mod compile;
pub(crate) mod compiler;
mod directive;
mod explain;
mod harness;
mod input;
pub(crate) mod jit;
mod listing;
pub(crate) mod panic;
pub(crate) mod parallel;
mod parser;
pub(crate) mod retired;
mod run;
pub(crate) mod setup;
pub(crate) mod source;
mod symbols;
pub(crate) mod values;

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
    Fuzz(crate::fuzz::Args),
    /// Have z3 show that each rewrite in compiling these files keeps their meaning
    Prove(crate::prove::Args),
}

/// A mistake in the arguments rather than in the input.
#[derive(Debug)]
pub(crate) struct Usage(pub String);

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let outcome = panic::catch_panic(|| match Command::parse() {
        Command::Compile(args) => compile::run(&args),
        Command::Run(args) => run::run(&args),
        Command::Test(args) => harness::run(&args),
        Command::Compare(args) => compare::run(&args),
        Command::Explain(args) => explain::run(&args),
        Command::Fuzz(args) => crate::fuzz::run(&args),
        Command::Prove(args) => crate::prove::run(&args),
    });
    outcome.flatten().unwrap_or_else(|error| {
        let io_error = error.downcast_ref::<std::io::Error>();
        if io_error.is_none_or(|error| error.kind() != ErrorKind::BrokenPipe) {
            eprintln!("error: {error:#}");
        }
        ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
    })
}

/// The exit status of a command that has already reported its failures.
pub(crate) fn status(failures: usize) -> ExitCode {
    ExitCode::from(u8::from(failures > 0))
}

/// "1 byte" or "2 bytes".
fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
