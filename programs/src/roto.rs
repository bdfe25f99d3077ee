//! Calls `main() -> u64` of a script.

use crate::{Outcome, repeatedly, timed};

pub fn run(file: &str) -> Outcome {
    let runtime = roto::Runtime::new();
    let mut package = repeatedly(|| runtime.compile(file).expect("the script compiles"));
    let main = package.get_function::<fn() -> u64>("main").unwrap();
    timed(|| main.call())
}
