//! `gantry prove --functions`: shows that the optimiser as a whole keeps what a function does.

mod compare;
mod execute;
mod memory;

use super::Args;
use super::solver::{Limit, Solvers};
use crate::Options;
use crate::cli::compiler::{Compiler, is_refusal};
use crate::cli::parallel::Progress;
use crate::cli::setup::Setup;
use crate::cli::source::{self, Source};
use crate::cli::{self, panic::catch_panic};
use crate::dag::Graph;
use crate::pipeline::{Observer, Stage};
use crate::watch::Watcher;
use anyhow::{Context as _, Result, ensure};
use compare::{Verdict, compare};
use execute::ITERATIONS;
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

/// The default of `--timeout`.
const SECONDS: u32 = 2;

/// The graph as it is built, and as the optimiser leaves it for lowering.
#[derive(Default)]
struct Snapshots(Vec<Graph>);

impl Watcher for Snapshots {}

impl Observer for Snapshots {
    fn pass(&mut self, name: &'static str, _: Duration, result: Stage) {
        if let ("build" | "place", Stage::Graph(graph)) = (name, result) {
            self.0.push(graph.clone());
        }
    }
}

/// The verdict on each function for each x86-64 target, and where that is.
fn file(args: &Args, solvers: &Solvers, source: &Source) -> Result<Vec<(Verdict, String)>> {
    let mut verdicts = Vec::new();
    for target in Setup::of_header(source)?.into_iter().filter(Setup::is_x64) {
        let setup = args.target.apply(target.with(&["opt_level=speed"]));
        let isa = setup.isa().with_context(|| source.name.clone())?;
        let file = source.parse(setup.call_conv())?;
        if file.expects_failure() || !setup.is_x64() {
            continue;
        }
        for definition in &file.definitions {
            let (compiler, mut seen) = (Compiler::gantry(Options::default()), Snapshots::default());
            let mut func = definition.func.clone();
            let compiled = compiler.compile_observed(func.clone(), &*isa, &mut seen, |prepared| {
                func = prepared.clone()
            });
            let place = format!("{definition} on {}", setup.describe(&*isa));
            let verdict = match (&seen.0[..], compiled) {
                ([before, after], _) => {
                    solvers.with(|solver| catch_panic(|| compare(&func, [before, after], solver))?)
                }
                (_, Err(error)) if !is_refusal(&error) => Err(error),
                _ => Ok(Verdict::Unmodelled("it does not compile".to_owned())),
            };
            verdicts.push((verdict.with_context(|| place.clone())?, place));
        }
    }
    Ok(verdicts)
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let solvers = Solvers::start(Limit::Work(args.timeout.unwrap_or(SECONDS)))?;
    let files = source::find(&args.paths)?;
    let progress = Progress::new(files.len(), "files");
    let outcomes = args.jobs.map(files, |path| {
        let outcome = Source::read(&path).and_then(|source| file(args, &solvers, &source));
        progress.tick();
        outcome
    });
    drop(progress);
    let mut verdicts = outcomes.into_iter().collect::<Result<Vec<_>>>()?.concat();
    ensure!(!verdicts.is_empty(), super::NO_FUNCTION);
    verdicts.sort();

    let (mut out, mut counts) = (std::io::stdout().lock(), [0; 5]);
    for (verdict, place) in &verdicts {
        let (rank, line) = match verdict {
            Verdict::Proved => (0, format!("proved     {place}\n")),
            Verdict::Bounded => (1, format!("bounded    {place}\n")),
            Verdict::Unmodelled(reason) => (2, format!("left out   {place}: {reason}\n")),
            Verdict::TimedOut => (3, format!("timed out  {place}\n")),
            Verdict::Refuted(details) => {
                let details =
                    String::from_iter(details.lines().map(|line| format!("    {line}\n")));
                (4, format!("REFUTED    {place}\n{details}"))
            }
        };
        counts[rank] += 1;
        if rank > 1 || !args.quiet {
            write!(out, "{line}")?;
        }
    }
    let [proved, bounded, left_out, timed_out, refuted] = counts;
    writeln!(
        out,
        "{proved} functions proved, {bounded} up to {ITERATIONS} iterations, {left_out} left out, \
         {timed_out} timed out, {refuted} refuted"
    )?;
    let required = usize::from(args.require);
    ensure!(
        (proved + bounded) * 100 >= verdicts.len() * required,
        "fewer than {required}% of the functions are proved"
    );
    Ok(cli::status(refuted))
}

#[cfg(test)]
mod tests;
