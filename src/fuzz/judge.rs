//! Decides whether Gantry got a program right.

use super::interpreter::{Stuck, interpret};
use super::nan::{Lenient, MADE_NAN, trap_on_nan};
use super::oracles::run_natively;
use super::program::{Input, Observation, Program};
use crate::Options;
use crate::cli::compiler::{Compiler, GantryArgs};
use crate::cli::jit::{self, Jit, Outcome};
use crate::cli::setup::{self, Setup};
use crate::prove::Evaluator;
use anyhow::{Result, bail};
use cranelift_codegen::isa::OwnedTargetIsa;
use std::cell::{Cell, LazyCell};

/// What every program needs, whatever else is set.
const SETTINGS: [&str; 3] = [
    "enable_llvm_abi_extensions=true",
    "enable_multi_ret_implicit_sret=true",
    "enable_verifier=false",
];

thread_local! {
    /// Remembers the rewrites that it has already tried.
    static EVALUATOR: Cell<Evaluator> = Cell::default();
}

/// Stock's loop of probes overwrites r11, even in a `preserve_all` function.
const NO_PROBES: [&str; 1] = ["enable_probestack=false"];

/// A CPU and settings to test under.
pub struct Configuration {
    pub cpu: String,
    pub settings: Vec<String>,
    pub isa: OwnedTargetIsa,
    /// The same without stack probes, for stock.
    unprobed: OwnedTargetIsa,
    /// That at `opt_level=none`, where stock is quickest and shares least with Gantry.
    unoptimized: OwnedTargetIsa,
    gantry: Compiler,
}

pub enum Verdict {
    Pass,
    /// Neither oracle could run the program, or they disagreed with each other.
    NoOracle,
    Mismatch(Box<Mismatch>),
}

pub struct Mismatch {
    pub description: String,
    pub input: Input,
    pub expected: Option<Observation>,
}

impl Configuration {
    pub fn new(cpu: &str, extra: &[String], gantry: &GantryArgs) -> Result<Configuration> {
        let settings = [&SETTINGS.map(String::from), extra].concat();
        let setup = Setup::default().on_cpu(cpu).with(&settings);
        let unoptimized = ["opt_level=none", "regalloc_algorithm=backtracking"];
        Ok(Configuration {
            isa: jit::isa(&setup)?,
            unprobed: jit::isa(&setup.clone().with(&NO_PROBES))?,
            unoptimized: jit::isa(&setup.with(&NO_PROBES).with(&unoptimized))?,
            cpu: cpu.to_owned(),
            settings,
            gantry: gantry.compiler(Options {
                verify: true,
                ..gantry.options()
            }),
        })
    }

    /// The lines of a filetest before its first function.
    pub fn header(&self) -> String {
        let sets = self
            .settings
            .iter()
            .filter(|setting| !setting.starts_with("has_"))
            .map(|setting| format!("set {setting}\n"));
        let features = Vec::from_iter(setup::features(&*self.isa));
        format!(
            "test run\n{}target x86_64 {}\n\n",
            sets.collect::<String>(),
            features.join(" ")
        )
    }

    pub fn judge(&self, program: &Program, inputs: &[Input]) -> Verdict {
        let ours = match self.load_checked(program) {
            Ok(jit) => jit,
            Err(error) => {
                return Verdict::Mismatch(Box::new(Mismatch {
                    description: format!("{error:#}"),
                    input: inputs[0].clone(),
                    expected: interpret(program, &inputs[0]).ok(),
                }));
            }
        };
        let quick = Jit::new(
            &Compiler::Stock,
            &self.unoptimized,
            program.functions.clone(),
        );
        let stock = LazyCell::new(|| self.load_on_stock(program).ok());
        let mut judged = false;
        for input in inputs {
            let got = run_natively(&ours, program, input);
            // The slow oracles are asked only when the quick one does not agree.
            let agrees = |jit| got.difference(&run_natively(jit, program, input)).is_none();
            if quick.as_ref().is_ok_and(agrees) {
                judged = true;
                continue;
            }
            let interpreted = interpret(program, input);
            if matches!(interpreted, Err(Stuck::Undefined)) {
                continue;
            }
            let native = stock.as_ref().map(|jit| run_natively(jit, program, input));
            let native = native.filter(|run| !matches!(run.outcome, Outcome::Crashed(_)));
            let mut oracles: Vec<_> = native.into_iter().chain(interpreted.ok()).collect();
            let mut differences: Vec<_> =
                oracles.iter().filter_map(|o| got.difference(o)).collect();
            judged |= !oracles.is_empty() && differences.is_empty();
            let crashed = matches!(got.outcome, Outcome::Crashed(_));
            let wrong = !oracles.is_empty() && differences.len() == oracles.len();
            let excused = || {
                self.makes_nan(program, input) || self.stock_agrees_natively(program, input, &got)
            };
            if crashed || (wrong && !excused()) {
                return Verdict::Mismatch(Box::new(Mismatch {
                    description: differences.pop().unwrap_or(got.outcome.to_string()),
                    input: input.clone(),
                    expected: oracles.pop(),
                }));
            }
        }
        if judged {
            Verdict::Pass
        } else {
            Verdict::NoOracle
        }
    }

    fn load_on_stock(&self, program: &Program) -> Result<Jit> {
        Jit::new(&Compiler::Stock, &self.unprobed, program.functions.clone())
    }

    /// Compiles with Gantry, verifying each pass and trying each rewrite on sample inputs.
    fn load_checked(&self, program: &Program) -> Result<Jit> {
        let name = |index: usize| program.functions[index].name.to_string();
        Jit::with(
            &self.gantry,
            &self.isa,
            program.functions.clone(),
            name,
            |_, func| {
                let mut evaluator = EVALUATOR.take();
                let compiled = self.gantry.compile_observed(
                    func,
                    &*self.isa,
                    &mut Lenient(&mut evaluator),
                    |_| {},
                );
                let refutation = evaluator.refutations.drain(..).next();
                EVALUATOR.set(evaluator);
                match refutation {
                    Some(refutation) => bail!("a rewrite is wrong: {refutation}"),
                    None => compiled.map(Some),
                }
            },
        )
    }

    /// Stock has faults that depend on the CPU, such as a trap on an unaligned vector without
    /// AVX. Where it disagrees with itself it is no oracle.
    fn stock_agrees_natively(&self, program: &Program, input: &Input, got: &Observation) -> bool {
        let setup = Setup::default()
            .on_cpu("native")
            .with(&self.settings)
            .with(&NO_PROBES);
        let load = |isa| Jit::new(&Compiler::Stock, &isa, program.functions.clone());
        (jit::isa(&setup).and_then(load)).is_ok_and(|jit| {
            got.difference(&run_natively(&jit, program, input))
                .is_none()
        })
    }

    /// CLIF leaves the bits of a computed NaN open, so a run that makes one proves nothing.
    fn makes_nan(&self, program: &Program, input: &Input) -> bool {
        let mut watched = program.clone();
        watched.functions.iter_mut().for_each(trap_on_nan);
        let run = interpret(&watched, input).ok().or_else(|| {
            let jit = self.load_on_stock(&watched).ok()?;
            Some(run_natively(&jit, &watched, input))
        });
        run.is_some_and(|run| matches!(run.outcome, Outcome::Trapped(MADE_NAN)))
    }
}
