//! The one integration test binary.
//!
//! A module of tests has a `pub fn tests() -> Vec<Trial>`, usually written with `tests!`. A test
//! fails by panicking.

#[macro_use]
mod support;

mod callees;
mod combines;
mod command;
mod conventions;
mod diagnostics;
mod disabled;
mod examples;
mod filetests;
mod fuzz;
mod inlining;
mod layout;
mod library;
mod limits;
mod manual;
mod metadata;
mod opcodes;
mod prove;
mod released;
mod settings;
mod shuffles;
#[cfg(cranelift_137)]
mod target_isa;
mod value_labels;

fn main() -> std::process::ExitCode {
    let modules = [
        callees::tests,
        combines::tests,
        command::tests,
        conventions::tests,
        diagnostics::tests,
        disabled::tests,
        examples::tests,
        filetests::tests,
        fuzz::tests,
        inlining::tests,
        layout::tests,
        library::tests,
        limits::tests,
        manual::tests,
        metadata::tests,
        opcodes::tests,
        prove::tests,
        released::tests,
        settings::tests,
        shuffles::tests,
        #[cfg(cranelift_137)]
        target_isa::tests,
        value_labels::tests,
    ];
    let tests = modules.into_iter().flat_map(|tests| tests()).collect();
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), tests).exit_code()
}
