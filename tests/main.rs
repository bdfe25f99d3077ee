//! The one integration test binary.
//!
//! A module of tests has a `pub fn tests() -> Vec<Trial>`, usually written with `tests!`, and
//! is named in `modules!` below. A test fails by panicking.

#[macro_use]
mod support;

macro_rules! modules {
    ($($(#[$only:meta])* $name:ident),* $(,)?) => {
        $($(#[$only])* mod $name;)*

        fn all_tests() -> Vec<libtest_mimic::Trial> {
            [$($(#[$only])* $name::tests()),*].into_iter().flatten().collect()
        }
    };
}

modules! {
    combines,
    command,
    conventions,
    examples,
    filetests,
    fuzz,
    library,
    limits,
    manual,
    metadata,
    opcodes,
    prove,
    shuffles,
    #[cfg(cranelift_137)] target_isa,
}

fn main() -> std::process::ExitCode {
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), all_tests()).exit_code()
}
