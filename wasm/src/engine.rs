//! Wasmtime engines, on either backend.

use anyhow::Result;
use clap::ValueEnum;
use cranelift_codegen::CodegenResult;
use cranelift_codegen::isa::{self, OwnedTargetIsa, x64};
use cranelift_codegen::settings::{self, Configurable, Flags};
use std::cell::RefCell;
use target_lexicon::Triple;
use wasmtime::{Config, Engine, Inlining, WasmFeatures};

/// WebAssembly 3, and the later proposals that Wasmtime compiles.
pub const ALL_FEATURES: WasmFeatures = WasmFeatures::WASM3
    .union(WasmFeatures::THREADS)
    .union(WasmFeatures::WIDE_ARITHMETIC)
    .union(WasmFeatures::CUSTOM_PAGE_SIZES)
    .union(WasmFeatures::COMPACT_IMPORTS);

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Backend {
    #[default]
    Gantry,
    /// Cranelift's own backend
    Stock,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Bounds {
    /// Guard pages catch accesses out of bounds
    #[default]
    Guard,
    /// Every access is checked, and the check is guarded against speculation
    Explicit,
    /// Every access and every division is checked, and nothing raises a signal
    NoSignals,
}

/// Parts of Wasmtime that ask more of a backend.
#[derive(Clone, Copy, ValueEnum)]
enum Extra {
    /// Count fuel
    Fuel,
    /// Check for epoch interruptions
    Epochs,
    /// Inline calls
    Inlining,
    /// Write DWARF, from value labels and source locations
    Dwarf,
    /// Instrument for Wasmtime's debugger, with debug tags and patchable calls
    GuestDebug,
}

/// [`gantry_x64::Lever`], for the command line.
#[derive(Clone, Copy, ValueEnum)]
enum Lever {
    Combines,
    Scheduling,
    Cleanup,
    Layout,
    Frames,
}

impl From<Lever> for gantry_x64::Lever {
    fn from(lever: Lever) -> Self {
        match lever {
            Lever::Combines => Self::Combines,
            Lever::Scheduling => Self::Scheduling,
            Lever::Cleanup => Self::Cleanup,
            Lever::Layout => Self::Layout,
            Lever::Frames => Self::Frames,
        }
    }
}

#[derive(clap::Args, Clone)]
#[group(id = "settings")]
pub struct Settings {
    /// native, x86-64, x86-64-v2, x86-64-v3, x86-64-v4, or a Cranelift preset
    #[arg(long, default_value = "native")]
    cpu: String,
    /// Change a Cranelift setting, such as opt_level=none
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_setting)]
    set: Vec<(String, String)>,
    /// How memory accesses are kept in bounds
    #[arg(long, value_enum, default_value_t)]
    bounds: Bounds,
    /// Turn on a part of Wasmtime
    #[arg(long, value_enum, value_delimiter = ',')]
    with: Vec<Extra>,
    /// Have Gantry check each function after each pass, and its final bytes
    #[arg(long)]
    verify: bool,
    /// Have Gantry allocate registers with regalloc2
    #[arg(long)]
    regalloc2: bool,
    /// Switch off parts of Gantry, to measure what they are worth
    #[arg(long, value_enum, value_delimiter = ',')]
    without: Vec<Lever>,
}

fn parse_setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

thread_local! {
    /// An ISA's constructor is a plain function, so its options cannot be passed to it.
    static OPTIONS: RefCell<gantry_x64::Options> = RefCell::default();
}

fn build_with_options(
    triple: Triple,
    flags: Flags,
    cpu: &settings::Builder,
) -> CodegenResult<OwnedTargetIsa> {
    let mut stock = isa::lookup(triple).expect("the host is supported");
    for flag in x64::settings::Flags::new(&flags, cpu).iter() {
        let set = stock.set(flag.name, &flag.value_string());
        set.expect("both builders have the same settings");
    }
    let backend = gantry_x64::Backend::new(OPTIONS.with_borrow(Clone::clone));
    Ok(backend.isa(stock.finish(flags)?))
}

impl Settings {
    /// An engine with these settings, and whatever `adjust` changes.
    pub fn engine(&self, backend: Backend, adjust: impl FnOnce(&mut Config)) -> Result<Engine> {
        let mut options = gantry_x64::Options::default();
        options.verify = self.verify;
        options.use_regalloc2 = self.regalloc2;
        options.without = self.without.iter().map(|&lever| lever.into()).collect();
        options.skip_egraph = true;
        OPTIONS.set(options);
        wasmtime_internal_cranelift::LOOKUP.set(match backend {
            Backend::Stock => isa::lookup,
            Backend::Gantry => |triple| {
                let cpu = x64::settings::builder();
                Ok(isa::Builder::new(triple, cpu, build_with_options))
            },
        });

        let mut config = self.config()?;
        adjust(&mut config);
        Ok(Engine::new(&config)?)
    }

    fn config(&self) -> Result<Config> {
        let mut config = Config::new();
        config.wasm_features(ALL_FEATURES, true).shared_memory(true);

        if self.cpu != "native" {
            // Naming the target keeps Wasmtime from asking the CPU for its features.
            config.target(&Triple::host().to_string())?;
        }
        let cpu_flags = match self.cpu.as_str() {
            "native" | "x86-64" => vec![],
            // Cranelift's presets leave AVX out.
            level @ ("x86-64-v3" | "x86-64-v4") => vec![level, "has_avx"],
            preset => vec![preset],
        };
        // SAFETY: before it runs any code, Wasmtime checks the settings against the host.
        unsafe {
            for flag in cpu_flags {
                config.cranelift_flag_enable(flag);
            }
            for (name, value) in &self.set {
                config.cranelift_flag_set(name, value);
            }
        }

        if self.bounds != Bounds::Guard {
            config.memory_reservation(0).memory_guard_size(0);
            config.gc_heap_reservation(0).gc_heap_guard_size(0);
            config.signals_based_traps(self.bounds == Bounds::Explicit);
        }
        for extra in &self.with {
            match extra {
                Extra::Fuel => config.consume_fuel(true),
                Extra::Epochs => config.epoch_interruption(true),
                Extra::Inlining => config.compiler_inlining(Inlining::Yes),
                Extra::Dwarf => config.debug_info(true),
                Extra::GuestDebug => config.guest_debug(true),
            };
        }
        Ok(config)
    }
}

/// Keeps fuel and epochs, if they are on, from ever stopping a program.
pub fn lift_limits<T>(store: &mut wasmtime::Store<T>) {
    store.set_epoch_deadline(1);
    if store.engine().get_consume_fuel() {
        store.set_fuel(u64::MAX).expect("fuel is on");
    }
}
