//! How compile time and memory grow with the size of a function: `cargo bench --bench scaling`.
//!
//! Each compilation has a process of its own, so that its peak memory can be read, and a
//! 2 MiB stack. Both backends' figures include Cranelift's mid-end.

mod shapes;

use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, isa};
use std::error::Error;
use std::process::{Command, ExitCode};
use std::time::Instant;
use std::{env, fs, thread};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const SIZES: [usize; 2] = [10_000, 100_000];
const ROUNDS: usize = 5;
/// Ten times the size may cost this many times as much, or as many as it costs stock.
const ALLOWED_GROWTH: f64 = 15.0;

fn main() -> Result<ExitCode> {
    if let [_, backend, shape, size] = &env::args().collect::<Vec<_>>()[..] {
        let (stock, shape, size) = (backend == "stock", shape.parse()?, size.parse()?);
        let compiler = thread::Builder::new().stack_size(2 << 20);
        let [time, memory] = (compiler.spawn(move || compile(stock, shape, size))?.join())
            .map_err(|_| "the compiler panicked")??;
        println!("{time} {memory}");
        return Ok(ExitCode::SUCCESS);
    }
    let mut within_bounds = true;
    println!(
        "shape   backend  {:>8} ms and MiB  {:>8} ms and MiB  growth",
        SIZES[0], SIZES[1]
    );
    for (shape, (name, _)) in shapes::SHAPES.iter().enumerate() {
        let growth = |backend: &str| -> Result<[f64; 2]> {
            let small = measure(backend, shape, SIZES[0])?;
            let large = measure(backend, shape, SIZES[1])?;
            let growth = [large[0] / small[0], large[1] / small[1]];
            println!(
                "{name:7} {backend:7} {:10.1} {:9.1} {:10.1} {:9.1} {:6.1}x {:5.1}x",
                small[0], small[1], large[0], large[1], growth[0], growth[1]
            );
            Ok(growth)
        };
        let (gantry, stock) = (growth("gantry")?, growth("stock")?);
        within_bounds &= (0..2).all(|i| gantry[i] <= stock[i].max(ALLOWED_GROWTH));
    }
    Ok(ExitCode::from(u8::from(!within_bounds)))
}

/// The least time and memory of several runs.
fn measure(backend: &str, shape: usize, size: usize) -> Result<[f64; 2]> {
    let mut least = [f64::MAX; 2];
    for _ in 0..ROUNDS {
        let args = [backend, &shape.to_string(), &size.to_string()];
        let output = Command::new(env::current_exe()?).args(args).output()?;
        if !output.status.success() {
            return Err(format!("{args:?}: {}", String::from_utf8_lossy(&output.stderr)).into());
        }
        for (least, figure) in least
            .iter_mut()
            .zip(str::from_utf8(&output.stdout)?.split(' '))
        {
            *least = least.min(figure.trim().parse()?);
        }
    }
    Ok(least)
}

/// Milliseconds, and the MiB by which the peak of resident memory rose.
fn compile(stock: bool, shape: usize, size: usize) -> Result<[f64; 2]> {
    let mut flags = settings::builder();
    flags.set("opt_level", "speed")?;
    flags.set("enable_verifier", "false")?;
    let isa = isa::lookup_by_name("x86_64")?.finish(settings::Flags::new(flags))?;
    let run = |size: usize| -> Result<[f64; 2]> {
        let mut context = Context::for_function(shapes::function(shapes::SHAPES[shape].1, size));
        let (before, start) = (peak_mib()?, Instant::now());
        match stock {
            true => context.compile(&*isa, &mut Default::default()),
            false => gantry_x64::compile(&mut context, &*isa),
        }
        .map_err(|error| error.inner)?;
        Ok([start.elapsed().as_secs_f64() * 1e3, peak_mib()? - before])
    };
    // A first, small function pays for what is set up once.
    run(500)?;
    run(size)
}

fn peak_mib() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let mut words = status
        .split_whitespace()
        .skip_while(|&word| word != "VmHWM:");
    Ok(words.nth(1).ok_or("no VmHWM")?.parse::<f64>()? / 1024.0)
}
