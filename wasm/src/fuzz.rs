//! `gantry-wasm fuzz`.

use crate::cases::{self, Outcome};
use crate::engine::{Backend, Settings, lift_limits};
use anyhow::{Context, Result};
use arbitrary::Unstructured;
use fastrand::Rng;
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::PathBuf;
use std::process::ExitCode;
use wasm_smith::{InstructionKind, InstructionKinds, MemoryOffsetChoices};
use wasmtime::{
    Engine, Extern, Func, Instance, Module, OptLevel, Ref, Store, StoreLimits, StoreLimitsBuilder,
    Trap, Val, ValType, WasmBacktrace,
};

const FUEL: u32 = 20_000;
const CALLS_PER_FUNCTION: usize = 4;
const MEMORY_BYTES: usize = 1 << 18;

#[derive(clap::Args)]
pub struct Args {
    /// How many modules to try
    #[arg(long, default_value_t = 1000)]
    count: usize,
    /// The first module's seed. The others follow it
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Write each module into this folder, as SEED.wasm, and keep it unless it passes
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
}

pub fn main(args: &Args) -> Result<ExitCode> {
    let engine = args.settings.engine(Backend::Stock, |_| {})?;
    Module::new(&engine, "(module)")?;
    if let Some(dir) = &args.keep {
        fs::create_dir_all(dir).with_context(|| dir.display().to_string())?;
    }
    let seed = |index| args.seed.wrapping_add(index as u64);
    cases::run(
        args.count,
        |index| format!("seed {}", seed(index)),
        |index| judge(args, seed(index)).unwrap_or_else(|why| Outcome::Failed(format!("{why:#}"))),
    )
}

fn judge(args: &Args, seed: u64) -> Result<Outcome> {
    let mut rng = Rng::with_seed(seed);
    // Either Wasmtime or the module itself bounds the run and makes NaNs canonical. The two give
    // the backend quite different code.
    let by_wasmtime = rng.bool();
    let optimize = rng.u8(..5) != 0;
    let wasm = generate(&mut rng, !by_wasmtime)?;
    let kept = (args.keep.as_ref()).map(|dir| dir.join(format!("{seed}.wasm")));
    if let Some(path) = &kept {
        fs::write(path, &wasm)?;
    }

    let trace = |backend| {
        let engine = args.settings.engine(backend, |config| {
            if by_wasmtime {
                config
                    .consume_fuel(true)
                    .cranelift_nan_canonicalization(true);
            } else {
                config.relaxed_simd_deterministic(true);
            }
            if !optimize {
                config.cranelift_opt_level(OptLevel::None);
            }
        })?;
        Trace::of(&engine, &wasm, rng.clone())
    };
    let stock = match trace(Backend::Stock) {
        Ok(stock) => stock,
        Err(why) => return Ok(Outcome::Skipped(format!("stock rejects it: {why:#}"))),
    };
    let gantry = trace(Backend::Gantry)?;

    let mut steps = stock.steps.iter().zip(&gantry.steps);
    if let Some((expected, got)) = steps.find(|(expected, got)| expected != got) {
        let why = format!("\n  stock:  {expected}\n  gantry: {got}");
        return Ok(Outcome::Failed(why));
    }
    if let Some(path) = kept {
        fs::remove_file(path)?;
    }
    Ok(Outcome::Passed)
}

/// A module from a random subset of WebAssembly, so that each feature is sometimes dense.
fn generate(rng: &mut Rng, self_limiting: bool) -> Result<Vec<u8>> {
    use InstructionKind::{Aggregate, Control, Memory, Numeric, Parametric};
    use InstructionKind::{Reference, Table, Variable, Vector};
    let mut kinds = vec![Numeric, Parametric, Variable];
    let optional = [Vector, Reference, Table, Memory, Control, Aggregate];
    kinds.extend(optional.into_iter().filter(|_| rng.u8(..4) != 0));

    let simd = rng.bool();
    let config = wasm_smith::Config {
        allowed_instructions: InstructionKinds::new(&kinds),
        allow_floats: rng.u8(..4) != 0,
        canonicalize_nans: self_limiting,
        disallow_traps: rng.u8(..3) != 0,
        exceptions_enabled: rng.bool(),
        gc_enabled: rng.u8(..4) == 0,
        simd_enabled: simd,
        relaxed_simd_enabled: simd && rng.bool(),
        custom_page_sizes_enabled: rng.u8(..8) == 0,
        export_everything: true,
        allow_start_export: false,
        limit_arrays_in_const_exprs: true,
        min_types: 3,
        max_types: 12,
        min_funcs: 3,
        max_funcs: 10,
        max_instructions: 50 << rng.u8(..6),
        min_memories: 1,
        max_memories: 2,
        max_memory32_bytes: MEMORY_BYTES as u64,
        max_memory64_bytes: MEMORY_BYTES as u128,
        memory_max_size_required: true,
        memory_offset_choices: MemoryOffsetChoices(95, 4, 1),
        max_table_elements: 64,
        max_globals: 16,
        max_tags: 4,
        max_imports: 0,
        // Random segments seldom fit, and then nothing runs.
        max_data_segments: usize::from(rng.u8(..4) == 0),
        max_element_segments: usize::from(rng.u8(..4) == 0),
        // Waiting would never end.
        threads_enabled: false,
        ..wasm_smith::Config::default()
    };
    let mut entropy = vec![0; 1 << 15];
    rng.fill(&mut entropy);
    let mut module = wasm_smith::Module::new(config, &mut Unstructured::new(&entropy))?;
    if self_limiting {
        module.ensure_termination(FUEL / 10)?;
    }
    Ok(module.to_bytes())
}

/// All that can be seen of a module's execution. It ends early if the stack overflows, since
/// when that happens depends on the size of frames.
struct Trace {
    store: Store<StoreLimits>,
    steps: Vec<String>,
}

impl Trace {
    fn of(engine: &Engine, wasm: &[u8], mut rng: Rng) -> Result<Trace> {
        let module = Module::new(engine, wasm)?;
        let limits = StoreLimitsBuilder::new().memory_size(1 << 24);
        let mut trace = Trace {
            store: Store::new(engine, limits.table_elements(1 << 10).build()),
            steps: Vec::new(),
        };
        trace.store.limiter(|limits| limits);
        trace.refuel();
        match Instance::new(&mut trace.store, &module, &[]) {
            Ok(instance) => {
                trace.steps.push("instantiated".into());
                trace.explore(instance, &mut rng);
            }
            Err(error) => trace.steps.extend(describe_error(&error)),
        }
        Ok(trace)
    }

    fn refuel(&mut self) {
        lift_limits(&mut self.store);
        if self.store.engine().get_consume_fuel() {
            self.store.set_fuel(FUEL.into()).expect("fuel is on");
        }
    }

    fn explore(&mut self, instance: Instance, rng: &mut Rng) -> Option<()> {
        let exports: Vec<_> = (instance.exports(&mut self.store))
            .map(|export| (export.name().to_owned(), export.into_extern()))
            .collect();
        for (_, export) in &exports {
            if let Extern::Memory(memory) = export {
                rng.fill(memory.data_mut(&mut self.store));
            }
        }
        for _ in 0..CALLS_PER_FUNCTION {
            for (name, export) in &exports {
                if let Extern::Func(function) = export {
                    self.call(name, function, rng)?;
                }
            }
            for (name, export) in &exports {
                self.inspect(name, export);
            }
        }
        Some(())
    }

    fn call(&mut self, name: &str, function: &Func, rng: &mut Rng) -> Option<()> {
        let ty = function.ty(&self.store);
        let arguments: Option<Vec<_>> = ty.params().map(|ty| argument(&ty, rng)).collect();
        let Some(arguments) = arguments else {
            return Some(());
        };
        let mut results = vec![Val::I32(0); ty.results().len()];
        self.refuel();
        let outcome = match function.call(&mut self.store, &arguments, &mut results) {
            Ok(()) => describe(&results),
            Err(_) if self.store.take_pending_exception().is_some() => "an exception".into(),
            Err(error) => describe_error(&error)?,
        };
        let step = format!("{name:?}({}) gives {outcome}", describe(&arguments));
        self.steps.push(step);
        Some(())
    }

    fn inspect(&mut self, name: &str, export: &Extern) {
        let state = match export {
            Extern::Global(global) => describe(&[global.get(&mut self.store)]),
            Extern::Memory(memory) => {
                let hasher = BuildHasherDefault::<DefaultHasher>::new();
                format!(
                    "bytes with hash {:x}",
                    hasher.hash_one(memory.data(&self.store))
                )
            }
            Extern::Table(table) => (0..table.size(&self.store))
                .map(|index| table.get(&mut self.store, index))
                .map(|entry| {
                    if entry.as_ref().is_some_and(Ref::is_null) {
                        '-'
                    } else {
                        'r'
                    }
                })
                .collect(),
            _ => return,
        };
        self.steps.push(format!("{name:?} holds {state}"));
    }
}

/// `None` for a reference that cannot be null.
fn argument(ty: &ValType, rng: &mut Rng) -> Option<Val> {
    let mut bits = || match rng.u8(..4) {
        0 => rng.i64(-2..40) as u64,
        1 => (1_u64 << rng.u8(..64)).wrapping_sub(rng.u64(..2)),
        2 => rng.u64(..MEMORY_BYTES as u64),
        _ => rng.u64(..),
    };
    Some(match ty {
        ValType::I32 => Val::I32(bits() as i32),
        ValType::I64 => Val::I64(bits() as i64),
        ValType::F32 if bits() % 2 == 0 => (bits() as i64 as f32 / 4.0).into(),
        ValType::F64 if bits() % 2 == 0 => (bits() as i64 as f64 / 4.0).into(),
        ValType::F32 => Val::F32(bits() as u32),
        ValType::F64 => Val::F64(bits()),
        ValType::V128 => (u128::from(bits()) << 64 | u128::from(bits())).into(),
        ValType::Ref(_) => Val::default_for_ty(ty)?,
    })
}

fn describe(values: &[Val]) -> String {
    let one = |value: &Val| match value {
        Val::I32(bits) => format!("i32 {bits:#x}"),
        Val::I64(bits) => format!("i64 {bits:#x}"),
        Val::F32(bits) => format!("f32 {bits:#x}"),
        Val::F64(bits) => format!("f64 {bits:#x}"),
        Val::V128(bits) => format!("v128 {:#x}", bits.as_u128()),
        _ if value.ref_().as_ref().is_some_and(Ref::is_null) => "null".into(),
        _ => "reference".into(),
    };
    values.iter().map(one).collect::<Vec<_>>().join(", ")
}

/// The cause, and the functions that were running. `None` if the stack overflowed.
fn describe_error(error: &wasmtime::Error) -> Option<String> {
    if error.downcast_ref() == Some(&Trap::StackOverflow) {
        return None;
    }
    let frames = (error.downcast_ref::<WasmBacktrace>()).map_or(&[][..], WasmBacktrace::frames);
    let functions: Vec<_> = frames.iter().map(|frame| frame.func_index()).collect();
    Some(format!(
        "`{}` in functions {functions:?}",
        error.root_cause()
    ))
}
