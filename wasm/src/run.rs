//! `gantry-wasm run`.

use crate::engine::{Backend, Settings, lift_limits};
use anyhow::{Context, Result};
use cpu_time::ThreadTime;
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};
use wasmtime::{Caller, Engine, Linker, Module, Store};
use wasmtime_wasi::p1::{self, WasiP1Ctx};
use wasmtime_wasi::{FsPerms, I32Exit, WasiCtxBuilder};

/// Four times Wasmtime's default, which the large frames of `single_pass` soon exhaust.
const STACK_BYTES: usize = 2 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// A module, as binary or text, or a .cwasm file from `compile`
    file: PathBuf,
    /// The program's own arguments
    arguments: Vec<String>,
    #[arg(long, value_enum, default_value_t)]
    backend: Backend,
    /// Let the program read and write a folder, as HOST or HOST::GUEST
    #[arg(long)]
    dir: Vec<String>,
    /// End standard error with a line of JSON: times, code size and memory
    #[arg(long)]
    stats: bool,
    #[command(flatten)]
    settings: Settings,
}

/// Times are in seconds. Those named `cpu` leave out the time that other processes took.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Stats {
    compile_s: f64,
    /// Between the calls of `bench.start` and `bench.end`, or else the whole run.
    run_s: f64,
    pub text_bytes: usize,
    pub compile_cpu_s: f64,
    pub run_cpu_s: f64,
    /// The most memory that the process held, up to the end of compilation.
    pub compile_peak_kib: u64,
}

/// A reading of the wall clock and of this thread's CPU time.
#[derive(Clone, Copy)]
struct Moment(Instant, Duration);

impl Moment {
    fn now() -> Moment {
        Moment(Instant::now(), ThreadTime::now().as_duration())
    }

    fn seconds_since(self, start: Moment) -> (f64, f64) {
        let (wall, cpu) = (self.0 - start.0, self.1 - start.1);
        (wall.as_secs_f64(), cpu.as_secs_f64())
    }
}

struct Host {
    wasi: WasiP1Ctx,
    start: Moment,
    end: Option<Moment>,
}

pub fn main(args: &Args) -> Result<ExitCode> {
    let engine = args.settings.engine(args.backend, |config| {
        config.max_wasm_stack(STACK_BYTES);
    })?;
    let (module, mut stats) = load(&engine, &args.file)?;

    let mut linker = Linker::new(&engine);
    p1::add_to_linker_sync(&mut linker, |host: &mut Host| &mut host.wasi)?;
    linker.func_wrap("bench", "start", |mut caller: Caller<Host>| {
        caller.data_mut().start = Moment::now();
    })?;
    linker.func_wrap("bench", "end", |mut caller: Caller<Host>| {
        caller.data_mut().end = Some(Moment::now());
    })?;

    let host = Host {
        wasi: wasi(args)?,
        start: Moment::now(),
        end: None,
    };
    let mut store = Store::new(&engine, host);
    lift_limits(&mut store);
    let outcome = linker
        .instantiate(&mut store, &module)
        .and_then(|instance| {
            let start = instance.get_typed_func::<(), ()>(&mut store, "_start")?;
            start.call(&mut store, ())
        });
    let Host { start, end, .. } = *store.data();
    (stats.run_s, stats.run_cpu_s) = end.unwrap_or_else(Moment::now).seconds_since(start);

    let status = match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => match error.downcast_ref() {
            Some(&I32Exit(status)) => ExitCode::from(status as u8),
            None => {
                eprintln!("error: {}: {error:#}", args.file.display());
                ExitCode::FAILURE
            }
        },
    };
    if args.stats {
        eprintln!("\n{}", serde_json::to_string(&stats)?);
    }
    Ok(status)
}

/// Compiles a module, and fills in the figures about that.
pub fn load(engine: &Engine, path: &Path) -> Result<(Module, Stats)> {
    let name = || path.display().to_string();
    let bytes = fs::read(path).with_context(name)?;
    let start = Moment::now();
    let module = if path.extension().is_some_and(|suffix| suffix == "cwasm") {
        // SAFETY: by naming a precompiled file, the user asks to run the machine code in it.
        unsafe { Module::deserialize(engine, &bytes) }
    } else {
        Module::new(engine, without_bom(&bytes))
    };
    let (compile_s, compile_cpu_s) = Moment::now().seconds_since(start);
    let module = module.map_err(anyhow::Error::from).with_context(name)?;
    let stats = Stats {
        compile_s,
        compile_cpu_s,
        text_bytes: module.text().len(),
        compile_peak_kib: peak_kib().unwrap_or(0),
        ..Stats::default()
    };
    Ok((module, stats))
}

pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

fn peak_kib() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let (_, rest) = status.split_once("VmHWM:")?;
    rest.split_whitespace().next()?.parse().ok()
}

fn wasi(args: &Args) -> Result<WasiP1Ctx> {
    let mut wasi = WasiCtxBuilder::new();
    wasi.inherit_stdio().allow_blocking_current_thread(true);
    wasi.arg(args.file.to_string_lossy()).args(&args.arguments);
    for dir in &args.dir {
        let (host, guest) = dir.split_once("::").unwrap_or((dir, dir));
        let opened = wasi.preopened_dir(host, guest, FsPerms::ReadWrite);
        opened.map_err(|error| error.context(format!("--dir {host}")))?;
    }
    Ok(wasi.build_p1())
}
