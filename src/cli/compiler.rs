//! Compiles a function with the backend that the user chose.

use crate::dag::Graph;
use crate::pipeline::{Observer, Stage};
use crate::rules::{Firing, RULES, RuleId};
use crate::{Backend, Options};
use anyhow::{Result, anyhow, ensure};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CodegenResult, Context};
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::time::Duration;
use target_lexicon::Architecture;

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
    /// Allocate registers with regalloc2, as stock does
    #[arg(long)]
    regalloc2: bool,
    /// Check the function after every pass (`test` always does)
    #[arg(long)]
    verify: bool,
    #[command(flatten)]
    limits: RuleLimits,
}

/// What keeps optional rules from firing.
#[derive(Clone, Default, clap::Args)]
pub struct RuleLimits {
    /// Switch off an optional rule, named as `gantry explain` names it
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = optional_rule)]
    disable_rule: Vec<RuleId>,
    /// Stop the optional rules after N of their rewrites in each function
    #[arg(long, value_name = "N")]
    max_rewrites: Option<usize>,
}

fn optional_rule(name: &str) -> Result<RuleId, String> {
    match RULES.iter().position(|rule| rule.name == name) {
        Some(id) if RULES[id].optional => Ok(id),
        Some(id) => Err(format!("this rule, in {}, is not optional", RULES[id].file)),
        None => Err("no rule has this name; `gantry explain` lists those that fire".to_owned()),
    }
}

impl GantryArgs {
    pub fn options(&self) -> Options {
        Options {
            verify: self.verify,
            contract_fma: self.contract_fma,
            reassociate_floats: self.reassociate_floats,
            use_regalloc2: self.regalloc2,
            ..Options::default()
        }
    }

    /// Gantry with `options`, and with the rules that the command line leaves on.
    pub fn compiler(&self, options: Options) -> Compiler {
        Compiler::Gantry(Backend::new(options), self.limits.clone())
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
            BackendName::Gantry => self.gantry.compiler(options),
            BackendName::Stock => Compiler::Stock,
        }
    }
}

pub enum Compiler {
    Gantry(Backend, RuleLimits),
    Stock,
}

impl Compiler {
    #[cfg(test)]
    pub fn gantry(options: Options) -> Compiler {
        Compiler::Gantry(Backend::new(options), RuleLimits::default())
    }

    /// Returns a context whose `compiled_code` is set. A panic becomes an error.
    pub fn compile(&self, func: Function, isa: &dyn TargetIsa) -> Result<Context> {
        self.compile_observed(func, isa, &mut Unobserved, |_| {})
    }

    /// As [`Compiler::compile`]. If Gantry generates the code, `observer` watches its passes,
    /// and `optimized` first gets the function as Cranelift's mid-end left it.
    pub fn compile_observed(
        &self,
        func: Function,
        isa: &dyn TargetIsa,
        observer: &mut dyn Observer,
        optimized: impl FnOnce(&mut Function),
    ) -> Result<Context> {
        ensure!(
            func.layout.entry_block().is_some(),
            "the function has no blocks"
        );
        let mut context = Context::for_function(func);
        let control = &mut ControlPlane::default();
        catch_panic(|| -> CodegenResult<()> {
            match self {
                Compiler::Gantry(backend, limits)
                    if isa.triple().architecture == Architecture::X86_64 =>
                {
                    context.verify_if(isa)?;
                    context.optimize(isa, control)?;
                    optimized(&mut context.func);
                    let mut limited = Limited {
                        limits,
                        rewrites: 0,
                        observer,
                    };
                    backend
                        .compile_optimized(&mut context, isa, Some(&mut limited))
                        .map(drop)
                }
                _ => context
                    .compile(isa, control)
                    .map(drop)
                    .map_err(|error| error.inner),
            }
        })??;
        Ok(context)
    }
}

struct Unobserved;

impl Observer for Unobserved {}

/// Enforces the limits, and passes everything on.
struct Limited<'a> {
    limits: &'a RuleLimits,
    rewrites: usize,
    observer: &'a mut dyn Observer,
}

impl Observer for Limited<'_> {
    fn pass(&mut self, name: &'static str, time: Duration, result: Stage) {
        self.observer.pass(name, time, result);
    }

    fn rewrite(&mut self, graph: &Graph, firing: &Firing) {
        self.rewrites += usize::from(is_optional(firing));
        self.observer.rewrite(graph, firing);
    }

    fn allows(&self, rule: RuleId) -> bool {
        let RuleLimits {
            disable_rule,
            max_rewrites,
        } = self.limits;
        max_rewrites.is_none_or(|max| self.rewrites < max)
            && !disable_rule.contains(&rule)
            && self.observer.allows(rule)
    }
}

/// Whether a rewrite counts towards `--max-rewrites`.
pub fn is_optional(firing: &Firing) -> bool {
    firing
        .rules
        .first()
        .is_some_and(|&rule| RULES[rule].optional)
}

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
    static MESSAGE: Cell<String> = const { Cell::new(String::new()) };
}

/// Turns a panic into an error, so that the report can name the input that caused it.
/// Cranelift's parser, its backend and its object writer all panic on some valid text.
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        let wants_backtrace = std::env::var_os("RUST_BACKTRACE").is_some_and(|value| value != "0");
        panic::set_hook(Box::new(move |info| {
            let place = info.location().map(|place| format!(" ({place})"));
            let message = info.payload_as_str().unwrap_or("panic");
            MESSAGE.set(format!("{message}{}", place.unwrap_or_default()));
            if wants_backtrace || !CATCHING.get() {
                report(info);
            }
        }));
    });
    let outer = CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(outer);
    outcome.map_err(|_| anyhow!("internal error: {}", MESSAGE.take()))
}
