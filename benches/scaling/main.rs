//! How compile time and memory grow with the size of a function: `cargo bench --bench scaling`.
//!
//! Each compilation has a process of its own, so that its peak memory can be read, and a
//! 2 MiB stack. Each backend's figures include its optimiser. After `--`, a word picks the
//! shapes whose names contain it.

mod shapes;

use cranelift_codegen::Context;
use shapes::SHAPES;
use std::error::Error;
use std::process::{Command, ExitCode};
use std::time::Instant;
use std::{env, fs, thread};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const ROUNDS: usize = 5;
/// Ten times the size may cost this many times as much, or as many as it costs stock.
const ALLOWED_GROWTH: f64 = 15.0;
/// And the larger function this many times what it costs stock.
const ALLOWED_RATIO: f64 = 3.0;
const TOO_SLOW_ON_STOCK: &str = "nest-10000";

fn main() -> Result<ExitCode> {
    let args: Vec<_> = env::args().skip(1).filter(|arg| arg != "--bench").collect();
    if let [backend, shape, size] = &args[..] {
        let (stock, shape, size) = (backend == "stock", shape.parse()?, size.parse()?);
        let compiler = thread::Builder::new().stack_size(2 << 20);
        let [time, memory] = (compiler.spawn(move || compile(stock, shape, size))?.join())
            .map_err(|_| "the compiler panicked")??;
        println!("{time} {memory}");
        return Ok(ExitCode::SUCCESS);
    }
    let mut within_bounds = true;
    println!("shape         backend instructions  a tenth: ms and MiB    all: ms and MiB   growth");
    for (index, shape) in SHAPES.iter().enumerate() {
        if args.first().is_some_and(|word| !shape.name.contains(word)) {
            continue;
        }
        let costs = |backend: &str| -> Result<[[f64; 2]; 2]> {
            let [small, large] = least(backend, index)?;
            let growth = [large[0] / small[0], large[1] / small[1]];
            println!(
                "{:13} {backend:7} {:12} {:12.1} {:7.1} {:10.1} {:7.1} {:6.1}x {:5.1}x",
                shape.name,
                shape.size,
                small[0],
                small[1],
                large[0],
                large[1],
                growth[0],
                growth[1]
            );
            Ok([large, growth])
        };
        let [large, growth] = costs("gantry")?;
        let [stock, stock_growth] = match shape.name {
            TOO_SLOW_ON_STOCK => [large, [0.0; 2]],
            _ => costs("stock")?,
        };
        within_bounds &= (0..2).all(|i| {
            growth[i] <= stock_growth[i].max(ALLOWED_GROWTH) && large[i] <= ALLOWED_RATIO * stock[i]
        });
    }
    Ok(ExitCode::from(u8::from(!within_bounds)))
}

/// The least time and memory of several rounds, for a tenth of a shape and for all of it. The
/// tenth is the mean of ten runs, since one short run escapes noise more often than a long one.
fn least(backend: &str, shape: usize) -> Result<[[f64; 2]; 2]> {
    let mut least = [[f64::MAX; 2]; 2];
    for _ in 0..ROUNDS {
        for (least, parts) in least.iter_mut().zip([10, 1]) {
            let runs = (0..parts).map(|_| measure(backend, shape, SHAPES[shape].size / parts));
            let runs = runs.collect::<Result<Vec<_>>>()?;
            for (figure, least) in least.iter_mut().enumerate() {
                let total: f64 = runs.iter().map(|run| run[figure]).sum();
                *least = least.min(total / parts as f64);
            }
        }
    }
    Ok(least)
}

fn measure(backend: &str, shape: usize, size: usize) -> Result<[f64; 2]> {
    let args = [backend, &shape.to_string(), &size.to_string()];
    let output = Command::new(env::current_exe()?).args(args).output()?;
    if !output.status.success() {
        return Err(format!("{args:?}: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    let figures = str::from_utf8(&output.stdout)?.trim().split_once(' ');
    let (time, memory) = figures.ok_or("no figures")?;
    Ok([time.parse()?, memory.parse()?])
}

/// Milliseconds, and the MiB by which the peak of resident memory rose.
fn compile(stock: bool, shape: usize, size: usize) -> Result<[f64; 2]> {
    let isa = SHAPES[shape].isa();
    let run = |size: usize| -> Result<[f64; 2]> {
        let mut context = Context::for_function(SHAPES[shape].function(size));
        let (before, start) = (peak_mib()?, Instant::now());
        match stock {
            true => context.compile(&*isa, &mut Default::default()),
            false => gantry_x64::compile(&mut context, &*isa),
        }
        .map_err(|error| error.inner)?;
        Ok([start.elapsed().as_secs_f64() * 1e3, peak_mib()? - before])
    };
    // A first, small function pays for what is set up once.
    run(100)?;
    run(size)
}

fn peak_mib() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let mut words = status
        .split_whitespace()
        .skip_while(|&word| word != "VmHWM:");
    Ok(words.nth(1).ok_or("no VmHWM")?.parse::<f64>()? / 1024.0)
}
