//! Runs one workload on the backend that `BACKEND` names. `../run` drives it.

mod evalexpr;
mod rbpf;
mod roto;
mod wasmer;

use cpu_time::ThreadTime;
use std::fmt::Debug;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// How long the generated code ran, and what it computed.
type Outcome = (Duration, String);

fn timed<T: Debug>(work: impl FnOnce() -> T) -> Outcome {
    let start = ThreadTime::now();
    let result = work();
    (start.elapsed(), format!("{result:?}"))
}

/// A compile takes under a millisecond, which is too short to time once.
fn repeatedly<T>(mut compile: impl FnMut() -> T) -> T {
    (1..30).fold(compile(), |_, _| compile())
}

fn main() {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let (time, result) = match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["evalexpr-jit", file] => evalexpr::run(file),
        ["rbpf", file] => rbpf::run(file),
        ["roto", file] => roto::run(file),
        ["wasmer", file] => wasmer::run(file),
        ["wasmer-suite"] => return wasmer::suite(),
        _ => {
            eprintln!("usage: measure PROGRAM FILE, or measure wasmer-suite");
            std::process::exit(2)
        }
    };
    let (compile, bytes) = (&meter::COMPILE_NANOS, &meter::CODE_BYTES);
    let figures = [
        time.as_nanos() as u64,
        compile.load(Relaxed),
        bytes.load(Relaxed),
    ];
    println!("{figures:?}\n{result}");
}
