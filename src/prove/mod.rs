//! `gantry prove`: shows of each rewrite, as it fires, that it changes nothing.

mod claim;
mod effects;
mod formula;
mod judge;
mod region;
mod report;
pub mod sample;
mod solver;
mod term;
mod translate;

pub use judge::Evaluator;

use crate::cli::compiler::catch_panic;
use crate::cli::parallel::{Jobs, Progress};
use crate::cli::setup::{self, LEVELS, Setup, TargetArgs};
use crate::cli::source::{self, Definition, Source};
use crate::dag::Graph;
use crate::pipeline::Observer;
use crate::rules::{Firing, RULES, RuleId};
use crate::types::Type;
use crate::{Backend, Options, cli};
use anyhow::{Context as _, Result, bail, ensure};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::{CodegenError, Context};
use judge::{Judge, Memory, Verdict};
use report::{Finding, Report};
use solver::Solver;
use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Duration;

/// After a rule has timed out this often, its other firings are only tested.
const TIMEOUTS_PER_RULE: usize = 2;

#[derive(clap::Args)]
pub struct Args {
    /// CLIF files, or folders of them
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// Only the rules whose name or file contains this text
    #[arg(long, value_name = "TEXT")]
    rule: Vec<String>,
    /// How long z3 may take for one question
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=86400))]
    timeout: u32,
    /// Fail unless this share of the rules that fire on integers is proved
    #[arg(long, value_name = "PERCENT", default_value_t = 0, value_parser = clap::value_parser!(u8).range(..=100))]
    require: u8,
    /// Leave out the rules that are proved
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    args.target.check()?;
    let prover = Prover::new(args)?;
    let files = source::find(&args.paths)?;
    let progress = Progress::new(files.len(), "files");
    let outcomes = args.jobs.map(files, |path| {
        let outcome = Source::read(&path).and_then(|source| prover.file(&source));
        progress.tick();
        outcome
    });
    drop(progress);

    let (mut report, mut errors) = (Report::new(prover.chosen.len(), !args.quiet), Vec::new());
    for outcome in outcomes {
        match outcome {
            Ok(compilations) => {
                for compilation in compilations {
                    compilation
                        .findings
                        .iter()
                        .for_each(|finding| report.add(finding, &compilation.place));
                    errors.extend(compilation.error);
                }
            }
            Err(error) => errors.push(format!("{error:#}")),
        }
    }
    errors.dedup();
    errors.iter().for_each(|error| eprintln!("error: {error}"));
    write!(std::io::stdout(), "{report}")?;
    let (proved, all) = report.integer_rules();
    let required = usize::from(args.require);
    ensure!(
        proved * 100 >= all * required,
        "fewer than {required}% of the integer rules are proved"
    );
    Ok(cli::status(report.refuted() + errors.len()))
}

/// What the threads share.
struct Prover<'a> {
    args: &'a Args,
    chosen: HashSet<RuleId>,
    memory: Memory,
    idle_solvers: Mutex<Vec<Solver>>,
    timeouts: Mutex<HashMap<RuleId, usize>>,
}

/// One function at one CPU and optimisation level.
struct Compilation {
    place: String,
    findings: Vec<Finding>,
    error: Option<String>,
}

impl<'a> Prover<'a> {
    fn new(args: &'a Args) -> Result<Self> {
        let matching = |text: &'a str| {
            (0..RULES.len())
                .filter(move |&id| RULES[id].name.contains(text) || RULES[id].file.contains(text))
        };
        if let Some(text) = args
            .rule
            .iter()
            .find(|text| matching(text).next().is_none())
        {
            bail!(cli::Usage(format!(
                "no rule's name or file contains `{text}`"
            )));
        }
        let prover = Prover {
            args,
            chosen: match args.rule.is_empty() {
                true => matching("").collect(),
                false => args.rule.iter().flat_map(|text| matching(text)).collect(),
            },
            memory: Memory::default(),
            idle_solvers: Mutex::default(),
            timeouts: Mutex::default(),
        };
        prover.with_solver(|_| Ok(()))?;
        Ok(prover)
    }

    /// A solver that has failed is not used again.
    fn with_solver<T>(&self, work: impl FnOnce(&mut Solver) -> Result<T>) -> Result<T> {
        let timeout = Duration::from_secs(self.args.timeout.into());
        let idle = judge::lock(&self.idle_solvers).pop();
        let mut solver = idle.map_or_else(|| Solver::start(timeout), Ok)?;
        let result = work(&mut solver)?;
        judge::lock(&self.idle_solvers).push(solver);
        Ok(result)
    }

    fn file(&self, source: &Source) -> Result<Vec<Compilation>> {
        let mut compilations = Vec::new();
        let configurations = self.configurations(source)?;
        let Some((first, _)) = configurations.first() else {
            return Ok(compilations);
        };
        let file = source.parse(first.call_conv())?;
        if file
            .commands
            .iter()
            .any(|words| words.contains(&"expect-fail"))
        {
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
                    let isa = setup.isa().with_context(|| source.name.clone())?;
                    let key = (
                        isa.flags().to_string(),
                        Vec::from_iter(setup::features(&*isa)),
                    );
                    if setup.is_x64() && seen.insert(key) {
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
        let backend = Backend::new(Options {
            verify: true,
            ..Options::default()
        });
        let mut context = Context::for_function(definition.func.clone());
        let mut watcher = Watcher {
            prover: self,
            findings: Vec::new(),
        };
        let compiled = catch_panic(|| {
            backend.compile_observed(
                &mut context,
                &**isa,
                &mut Default::default(),
                Some(&mut watcher),
            )
        });
        let error = match compiled {
            // Not every level has every operation.
            Ok(Err(CodegenError::Unsupported(what))) if !what.contains("internal error") => None,
            Ok(Ok(_)) => None,
            Ok(Err(error)) => Some(error.into()),
            Err(panic) => Some(panic),
        };
        let place = format!(
            "{definition} on {}, opt_level={}",
            setup.cpu_name(),
            isa.flags().opt_level()
        );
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
        let verdict = self.with_solver(|solver| {
            let solver = (!is_hopeless).then_some(solver);
            Judge { memory, solver }.rewrite(graph, firing)
        })?;
        if verdict == Verdict::Tested {
            *judge::lock(&self.timeouts).entry(rule).or_default() += 1;
        }
        Ok(verdict)
    }
}

struct Watcher<'a> {
    prover: &'a Prover<'a>,
    findings: Vec<Result<Finding>>,
}

impl Observer for Watcher<'_> {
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

#[cfg(test)]
mod tests;
