//! What the subcommands share, and the smaller of them.

pub(crate) mod batch;
pub(crate) mod compare;
pub(crate) mod compile;
pub(crate) mod compiler;
pub(crate) mod directive;
pub(crate) mod explain;
mod input;
pub(crate) mod jit;
pub(crate) mod listing;
mod object;
pub(crate) mod panic;
pub(crate) mod parallel;
mod parser;
pub(crate) mod retired;
pub(crate) mod run;
pub(crate) mod setup;
pub(crate) mod source;
pub(crate) mod symbols;
pub(crate) mod values;

use std::process::ExitCode;

/// A mistake in the arguments rather than in the input.
#[derive(Debug)]
pub(crate) struct Usage(pub String);

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// The exit status of a command that has already reported its failures.
pub(crate) fn status(failures: usize) -> ExitCode {
    ExitCode::from(u8::from(failures > 0))
}

/// "1 byte" or "2 bytes".
fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
