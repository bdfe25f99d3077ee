//! Compiles each function at every CPU and optimisation level, and has each rewrite judged.

use super::Args;
use super::judge::{self, Judge, Memory, Verdict};
use super::report::Finding;
use super::solver::{Limit, Solvers};
use crate::Options;
use crate::cli::compiler::{Compiler, is_refusal};
use crate::cli::setup::{self, LEVELS, Setup};
use crate::cli::source::{Definition, Source};
use crate::dag::Graph;
use crate::pipeline::Observer;
use crate::types::Type;
use crate::watch::{Firing, RuleId, Watcher};
use anyhow::{Context as _, Result};
use cranelift_codegen::CodegenError;
use cranelift_codegen::isa::OwnedTargetIsa;
use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

/// The default of `--timeout`.
const SECONDS: u32 = 10;

/// After a rule has timed out this often, its other firings are only tested.
const TIMEOUTS_PER_RULE: usize = 2;

/// What the threads share.
pub struct Prover<'a> {
    args: &'a Args,
    pub chosen: HashSet<RuleId>,
    memory: Memory,
    solvers: Solvers,
    timeouts: Mutex<HashMap<RuleId, usize>>,
}

/// One function at one CPU and optimisation level.
pub struct Compilation {
    pub place: String,
    pub findings: Vec<Finding>,
    pub error: Option<String>,
}

impl<'a> Prover<'a> {
    pub fn new(args: &'a Args) -> Result<Self> {
        Ok(Prover {
            args,
            chosen: args.chosen_rules()?,
            memory: Memory::default(),
            solvers: Solvers::start(Limit::Seconds(args.timeout.unwrap_or(SECONDS)))?,
            timeouts: Mutex::default(),
        })
    }

    pub fn file(&self, source: &Source) -> Result<Vec<Compilation>> {
        let mut compilations = Vec::new();
        let configurations = self.configurations(source)?;
        let Some((first, _)) = configurations.first() else {
            return Ok(compilations);
        };
        let file = source.parse(first.call_conv())?;
        if file.expects_failure() {
            return Ok(compilations);
        }
        for definition in &file.definitions {
            for (setup, isa) in &configurations {
                compilations.push(self.compile(definition, setup, isa)?);
            }
        }
        Ok(compilations)
    }

    /// Each x86-64 target of the file as it stands and at every level, optimised and not.
    fn configurations(&self, source: &Source) -> Result<Vec<(Setup, OwnedTargetIsa)>> {
        let (mut configurations, mut seen) = (Vec::new(), HashSet::new());
        for target in Setup::of_header(source)?.into_iter().filter(Setup::is_x64) {
            let levels = LEVELS.map(|level| target.clone().on_cpu(level));
            for on_cpu in levels.into_iter().chain([target]) {
                for opt_level in ["opt_level=speed", "opt_level=none"] {
                    let setup = self.args.target.apply(on_cpu.clone().with(&[opt_level]));
                    if !setup.is_x64() {
                        continue;
                    }
                    let isa = setup.isa().with_context(|| source.name.clone())?;
                    if seen.insert(setup::fingerprint(&*isa)) {
                        configurations.push((setup, isa));
                    }
                }
            }
        }
        Ok(configurations)
    }

    fn compile(
        &self,
        definition: &Definition,
        setup: &Setup,
        isa: &OwnedTargetIsa,
    ) -> Result<Compilation> {
        let compiler = Compiler::gantry(Options {
            verify: true,
            ..Options::default()
        });
        let mut watcher = Referee {
            prover: self,
            findings: Vec::new(),
        };
        let compiled =
            compiler.compile_observed(definition.func.clone(), &**isa, &mut watcher, |_| {});
        // Not every level has every operation.
        let error = compiled.err().filter(|error| {
            !(matches!(error.downcast_ref(), Some(CodegenError::Unsupported(_)))
                && is_refusal(error))
        });
        let place = format!("{definition} on {}", setup.describe(&**isa));
        Ok(Compilation {
            findings: watcher
                .findings
                .into_iter()
                .collect::<Result<_>>()
                .with_context(|| place.clone())?,
            error: error.map(|error| format!("{:#}", definition.locate(error))),
            place,
        })
    }

    fn judge(&self, graph: &Graph, firing: &Firing) -> Result<Verdict> {
        let (memory, rule) = (&self.memory, firing.rules[0]);
        let is_hopeless = judge::lock(&self.timeouts).get(&rule) >= Some(&TIMEOUTS_PER_RULE);
        let verdict = self.solvers.with(|solver| {
            let solver = (!is_hopeless).then_some(solver);
            Judge { memory, solver }.rewrite(graph, firing)
        })?;
        if verdict == Verdict::Tested {
            *judge::lock(&self.timeouts).entry(rule).or_default() += 1;
        }
        Ok(verdict)
    }
}

struct Referee<'a> {
    prover: &'a Prover<'a>,
    findings: Vec<Result<Finding>>,
}

impl Observer for Referee<'_> {}

impl Watcher for Referee<'_> {
    fn rewrite(&mut self, graph: &Graph, firing: &Firing) {
        let mut rules = firing.rules.to_vec();
        rules.retain(|rule| self.prover.chosen.contains(rule));
        rules.sort();
        rules.dedup();
        if rules.is_empty() {
            return;
        }
        let nodes = graph.operands(firing.root).chain([firing.root]);
        let on_floats = nodes.map(|value| graph.ty(value)).any(Type::is_float);
        let verdict = self.prover.judge(graph, firing);
        self.findings.push(verdict.map(|verdict| Finding {
            rules,
            verdict,
            on_floats,
        }));
    }
}
