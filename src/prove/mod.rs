//! `gantry prove`: shows of each rewrite, as it fires, that it changes nothing.

mod claim;
mod effects;
mod formula;
mod functions;
mod judge;
mod prover;
mod region;
mod report;
mod rules;
mod sample;
mod solver;
mod term;
mod translate;

pub use judge::Evaluator;

use crate::cli;
use crate::cli::parallel::{Jobs, Progress};
use crate::cli::setup::TargetArgs;
use crate::cli::source::{self, Source};
use crate::rules::RULES;
use crate::watch::RuleId;
use anyhow::{Result, bail, ensure};
use prover::Prover;
use report::Report;
use std::collections::HashSet;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

const NO_FUNCTION: &str = "the input has no function that compiles for x86-64";

#[derive(clap::Args)]
pub struct Args {
    /// CLIF files, or folders of them
    #[arg(required_unless_present = "rules")]
    paths: Vec<PathBuf>,
    /// Prove the rules themselves, for all constants and types, instead of their firings in files
    #[arg(long, conflicts_with_all = ["paths", "TargetArgs"])]
    rules: bool,
    /// Prove that the optimiser as a whole keeps what each function does
    #[arg(long, conflicts_with_all = ["rules", "rule"])]
    functions: bool,
    /// Only the rules whose name or file contains this text
    #[arg(long, value_name = "TEXT")]
    rule: Vec<String>,
    /// How long z3 may take for one question [default: 10; 1 with --rules, 2 with --functions]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..=86400))]
    timeout: Option<u32>,
    /// Fail unless this share of the rules is proved: of those that fire on integers, or of all with --rules or --functions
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

impl Args {
    fn chosen_rules(&self) -> Result<HashSet<RuleId>> {
        fn matching(text: &str) -> impl Iterator<Item = RuleId> {
            (0..RULES.len())
                .filter(move |&id| RULES[id].name.contains(text) || RULES[id].file.contains(text))
        }
        if let Some(text) = (self.rule.iter())
            .filter(|text| !cli::retired::RULES.iter().any(|name| name.contains(*text)))
            .find(|text| matching(text).next().is_none())
        {
            bail!(cli::Usage(format!(
                "no rule's name or file contains `{text}`"
            )));
        }
        Ok(match self.rule.is_empty() {
            true => matching("").collect(),
            false => self.rule.iter().flat_map(|text| matching(text)).collect(),
        })
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    if args.rules {
        return rules::run(args);
    }
    args.target.check()?;
    if args.functions {
        return functions::run(args);
    }
    let prover = Prover::new(args)?;
    let files = source::find(&args.paths)?;
    let progress = Progress::new(files.len(), "files");
    let outcomes = args.jobs.map(files, |path| {
        let outcome = Source::read(&path).and_then(|source| prover.file(&source));
        progress.tick();
        outcome
    });
    drop(progress);
    let is_idle = |outcome: &Result<Vec<_>>| outcome.as_ref().is_ok_and(Vec::is_empty);
    ensure!(!outcomes.iter().all(is_idle), NO_FUNCTION);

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

#[cfg(test)]
mod tests;
