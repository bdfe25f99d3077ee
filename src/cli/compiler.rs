//! Compiles a function with the backend that the user chose.

use crate::{Backend, Options};
use anyhow::{Result, anyhow};
use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use std::panic::{self, AssertUnwindSafe};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum BackendName {
    Gantry,
    /// Cranelift's own backend
    Stock,
}

/// The options that shape Gantry's code.
#[derive(clap::Args)]
#[command(next_help_heading = "Code generation")]
pub struct GantryArgs {
    /// Let a float multiply and an add become one fused operation, which rounds once
    #[arg(long)]
    contract_fma: bool,
    /// Let float operations be regrouped, which changes rounding and overflow
    #[arg(long)]
    reassociate_floats: bool,
    /// Check the function after every pass (`test` always does)
    #[arg(long)]
    verify: bool,
}

impl GantryArgs {
    pub fn options(&self) -> Options {
        Options {
            verify: self.verify,
            contract_fma: self.contract_fma,
            reassociate_floats: self.reassociate_floats,
            ..Options::default()
        }
    }
}

#[derive(clap::Args)]
pub struct BackendArgs {
    #[command(flatten)]
    pub gantry: GantryArgs,
    /// The backend that generates the code
    #[arg(long, value_enum, default_value = "gantry")]
    backend: BackendName,
}

impl BackendArgs {
    /// The chosen backend, with `options` if it is Gantry.
    pub fn compiler(&self, options: Options) -> Compiler {
        match self.backend {
            BackendName::Gantry => Compiler::gantry(options),
            BackendName::Stock => Compiler::Stock,
        }
    }
}

pub enum Compiler {
    Gantry(Backend),
    Stock,
}

impl Compiler {
    pub fn gantry(options: Options) -> Compiler {
        Compiler::Gantry(Backend::new(options))
    }

    /// Returns a context whose `compiled_code` is set. A panic becomes an error.
    pub fn compile(&self, func: Function, isa: &dyn TargetIsa) -> Result<Context> {
        let mut context = Context::for_function(func);
        catch_panic(|| match self {
            Compiler::Gantry(backend) => backend
                .compile(&mut context, isa)
                .map(drop)
                .map_err(|e| e.inner),
            Compiler::Stock => context
                .compile(isa, &mut Default::default())
                .map(drop)
                .map_err(|e| e.inner),
        })??;
        Ok(context)
    }
}

/// Turns a panic into an error, so that the report can name the input that caused it.
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let owned = payload.downcast_ref::<String>().map(String::as_str);
        let message = owned.or_else(|| payload.downcast_ref::<&str>().copied());
        anyhow!("internal error: {}", message.unwrap_or("panic"))
    })
}
