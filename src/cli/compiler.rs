//! Compiles a function with the backend that the user chose.

use super::batch::Unit;
use super::input::Input;
use super::panic::{catch_panic, in_cranelift};
use super::{retired, setup};
use crate::abi;
use crate::call_graph::Name;
use crate::cranelift::compiled_code;
use crate::dag::{Graph, Value};
use crate::inline::{Library, Member};
use crate::pipeline::{Observer, Stage};
use crate::rules::RULES;
use crate::watch::{Firing, RuleId, Step, Watcher};
use crate::{Backend, Options};
use anyhow::{Context as _, Result, ensure};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::Function;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::verifier::VerifierError;
use cranelift_codegen::{CodegenError, CodegenResult, CompiledCode, Context};
use std::cell::Cell;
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
    /// Put small functions, and those with one call, in the place of their calls
    #[arg(long)]
    inline: bool,
    /// Treat every load and store as `notrap`
    #[arg(long)]
    assume_no_memory_traps: bool,
    /// Allocate registers with regalloc2, as stock does
    #[arg(long)]
    regalloc2: bool,
    /// Check the function after each pass, and the final bytes (`test` always does)
    #[arg(long)]
    verify: bool,
    #[command(flatten)]
    limits: RuleLimits,
}

/// What keeps optional rules from firing.
#[derive(Clone, Default, clap::Args)]
pub struct RuleLimits {
    /// Switch off an optional rule or a step, named as `gantry explain` names it
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = optional_rule)]
    disable_rule: Vec<Switch>,
    /// Stop the optional rules and the steps after N of them in each function
    #[arg(long, value_name = "N")]
    max_rewrites: Option<usize>,
}

/// What `--disable-rule` can name.
#[derive(Clone, Copy, PartialEq)]
enum Switch {
    Rule(RuleId),
    Step(Step),
    Retired,
}

fn optional_rule(name: &str) -> Result<Switch, String> {
    if retired::RULES.contains(&name) {
        return Ok(Switch::Retired);
    }
    if let Some(&step) = Step::ALL.iter().find(|step| step.name() == name) {
        return Ok(Switch::Step(step));
    }
    match RULES.iter().position(|rule| rule.name == name) {
        Some(id) if RULES[id].optional => Ok(Switch::Rule(id)),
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
            inline: self.inline,
            assume_no_memory_traps: self.assume_no_memory_traps,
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

pub struct Compiled {
    pub func: Function,
    pub code: CompiledCode,
}

thread_local! {
    /// Cranelift's own backend is at its quickest with one context for all functions.
    static SPARE: Cell<Option<Box<Context>>> = const { Cell::new(None) };
}

impl Compiler {
    /// Gantry with every rule on.
    pub fn gantry(options: Options) -> Compiler {
        Compiler::Gantry(Backend::new(options), RuleLimits::default())
    }

    /// Inlines among functions that call each other by name, if the options ask.
    pub fn inline<'a>(
        &self,
        functions: impl IntoIterator<Item = &'a mut Function>,
        isa: &dyn TargetIsa,
    ) -> Result<()> {
        if !matches!(self, Compiler::Gantry(backend, _) if backend.options.inline) {
            return Ok(());
        }
        let mut functions = Vec::from_iter(functions);
        let taken = functions
            .iter_mut()
            .map(|func| std::mem::replace(*func, Function::new()));
        let mut contexts = Vec::from_iter(taken.map(Context::for_function));
        let mut batch = Vec::from_iter(contexts.iter_mut().map(|context| Member {
            name: Some(Name::own(&context.func)),
            context,
        }));
        in_cranelift("inliner", || Library::default().inline(&mut batch, isa))??;
        for (func, context) in functions.iter_mut().zip(contexts) {
            **func = context.func;
        }
        Ok(())
    }

    /// Inlines among the functions that have the same target and settings.
    pub fn inline_inputs(&self, inputs: &mut [Input]) -> Result<()> {
        let mut groups: Vec<(_, Vec<&mut Input>)> = Vec::new();
        for file in inputs.chunk_by_mut(|a, b| std::sync::Arc::ptr_eq(&a.isa, &b.isa)) {
            let key = (
                file[0].isa.triple().clone(),
                setup::fingerprint(&*file[0].isa),
            );
            match groups.iter_mut().find(|group| group.0 == key) {
                Some(group) => group.1.extend(file),
                None => groups.push((key, Vec::from_iter(file))),
            }
        }
        groups.into_iter().try_for_each(|(_, group)| {
            let isa = group[0].isa.clone();
            self.inline(
                group.into_iter().map(|input| &mut input.definition.func),
                &*isa,
            )
        })
    }

    /// Switches off one more rule or step, if this is Gantry.
    pub fn disable(&mut self, name: &str) -> Result<(), String> {
        let switch = optional_rule(name)?;
        if let Compiler::Gantry(_, limits) = self {
            limits.disable_rule.push(switch);
        }
        Ok(())
    }

    /// A panic becomes an error.
    pub fn compile<'a>(&self, func: impl Into<Unit<'a>>, isa: &dyn TargetIsa) -> Result<Compiled> {
        self.compile_unit(func.into(), isa, None, |_| {})
    }

    /// As [`Compiler::compile`]. If Gantry generates the code, `observer` watches its passes,
    /// and `prepared` first gets the function, once Cranelift has verified it.
    pub fn compile_observed<'a>(
        &self,
        func: impl Into<Unit<'a>>,
        isa: &dyn TargetIsa,
        observer: &mut dyn Observer,
        prepared: impl FnOnce(&mut Function),
    ) -> Result<Compiled> {
        self.compile_unit(func.into(), isa, Some(observer), prepared)
    }

    fn compile_unit(
        &self,
        unit: Unit,
        isa: &dyn TargetIsa,
        observer: Option<&mut dyn Observer>,
        prepared: impl FnOnce(&mut Function),
    ) -> Result<Compiled> {
        let (callees, summary, func) = (unit.callees(), unit.summary(), unit.func);
        ensure!(
            func.layout.entry_block().is_some(),
            "the function has no blocks"
        );
        check_pointers(&func, isa)?;
        let mut context = SPARE.take().unwrap_or_else(|| Box::new(Context::new()));
        context.clear();
        context.func = func;
        let control = &mut ControlPlane::default();
        let code = match self {
            Compiler::Gantry(backend, limits)
                if isa.triple().architecture == Architecture::X86_64 =>
            {
                in_cranelift("verifier", || Backend::prepare(&mut context, isa))??;
                prepared(&mut context.func);
                let is_limited = limits.max_rewrites.is_some() || !limits.disable_rule.is_empty();
                let is_watched = is_limited || observer.is_some();
                let mut limited = Limited {
                    limits,
                    rewrites: 0,
                    observer: match observer {
                        Some(observer) => observer,
                        None => &mut Unobserved,
                    },
                };
                let observer = is_watched.then_some(&mut limited as &mut dyn Observer);
                let code = catch_panic(|| {
                    backend.compile_prepared(&context, isa, callees.as_ref(), observer)
                })??;
                let compiled = compiled_code(&code, &context.func)?;
                if let Some((place, summary)) = summary.zip(code.summary) {
                    place.get_or_init(|| summary);
                }
                compiled
            }
            _ => {
                let compile = || context.compile(isa, control).map(drop).map_err(|e| e.inner);
                in_cranelift("own compiler", compile)??;
                context.take_compiled_code().context("not compiled")?
            }
        };
        let compiled = Compiled {
            code,
            func: std::mem::replace(&mut context.func, Function::new()),
        };
        SPARE.set(Some(context));
        Ok(compiled)
    }
}

/// Cranelift's verifier leaves this out. Stated as one of its errors, it gets its line.
fn check_pointers(func: &Function, isa: &dyn TargetIsa) -> CodegenResult<()> {
    let imported = func.dfg.signatures.iter().map(|(id, it)| (id.into(), it));
    let signatures = std::iter::once((AnyEntity::Function, &func.signature)).chain(imported);
    for (place, signature) in signatures {
        if let Err(reason) = abi::check_pointers(signature, isa.pointer_type()) {
            let error = VerifierError::from((place, format!("`{signature}`: {reason}")));
            return Err(CodegenError::Verifier(vec![error].into()));
        }
    }
    Ok(())
}

struct Unobserved;

impl Observer for Unobserved {}
impl Watcher for Unobserved {}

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
}

impl Limited<'_> {
    fn is_on(&self, switch: Switch) -> bool {
        self.limits
            .max_rewrites
            .is_none_or(|max| self.rewrites < max)
            && !self.limits.disable_rule.contains(&switch)
    }
}

impl Watcher for Limited<'_> {
    fn rewrite(&mut self, graph: &Graph, firing: &Firing) {
        self.rewrites += usize::from(is_optional(firing));
        self.observer.rewrite(graph, firing);
    }

    fn allows(&self, rule: RuleId) -> bool {
        self.is_on(Switch::Rule(rule)) && self.observer.allows(rule)
    }

    fn step(&mut self, graph: &Graph, step: Step, subject: Value) -> bool {
        let is_taken = self.is_on(Switch::Step(step)) && self.observer.step(graph, step, subject);
        self.rewrites += usize::from(is_taken);
        is_taken
    }

    fn decline(&mut self, graph: &Graph, step: Step, subject: Value, reason: &str) {
        self.observer.decline(graph, step, subject, reason);
    }
}

/// Whether a rewrite counts towards `--max-rewrites`.
pub fn is_optional(firing: &Firing) -> bool {
    firing
        .rules
        .first()
        .is_some_and(|&rule| RULES[rule].optional)
}

/// Whether an error is a clean refusal of the input, and not a fault in the backend.
pub fn is_refusal(error: &anyhow::Error) -> bool {
    match error.downcast_ref() {
        Some(CodegenError::Unsupported(what)) => !what.starts_with("internal error"),
        other => other.is_some(),
    }
}

#[cfg(test)]
mod tests {
    use super::{CodegenError, catch_panic, is_refusal};

    #[test]
    fn a_fault_is_no_refusal() {
        assert!(is_refusal(
            &CodegenError::Unsupported("fadd.f16".into()).into()
        ));
        assert!(!is_refusal(
            &crate::fault::internal_error("a lost value").into()
        ));
        assert!(!is_refusal(&catch_panic(|| panic!()).unwrap_err()));
    }
}
