//! `gantry prove --rules`: proves each rule from its text, for all constants, facts and types.

mod case;
mod datum;
mod interpret;
mod judge;
mod path;
mod signatures;
mod sketch;
mod state;
mod syntax;
mod terms;

use super::Args;
use super::solver::{Limit, Solvers};
use crate::cli::{self, parallel::Progress};
use crate::rules::RULES;
use anyhow::{Context as _, Result, ensure};
use judge::{Answers, Judge, Verdict};
use std::io::Write;
use std::process::ExitCode;
use syntax::{Book, SOURCES};

/// The default of `--timeout`. A rule asks many questions, and nearly all are easy or hopeless.
const SECONDS: u32 = 1;

pub fn run(args: &Args) -> Result<ExitCode> {
    let mut chosen = Vec::from_iter(args.chosen_rules()?);
    chosen.sort();
    let seconds = args.timeout.unwrap_or(SECONDS);
    let solvers = Solvers::start(Limit::Work(seconds))?;
    let (book, answers) = (&Book::read(SOURCES), &Answers::default());
    let progress = Progress::new(chosen.len(), "rules");
    let verdicts = args.jobs.map(chosen, |id| {
        let name = RULES[id].name;
        let rule = book.rule(name).context("the rule has no text");
        let verdict = solvers.with(|solver| {
            let mut judge = Judge {
                book,
                answers,
                solver,
                seconds,
            };
            judge.rule(rule?)
        });
        progress.tick();
        Ok((verdict.with_context(|| format!("in {name}"))?, id))
    });
    drop(progress);
    let mut verdicts = verdicts.into_iter().collect::<Result<Vec<_>>>()?;
    verdicts.sort_by_key(|(verdict, id)| (rank(verdict), RULES[*id].name));

    let (mut out, mut counts) = (std::io::stdout().lock(), [0; 4]);
    for (verdict, id) in &verdicts {
        let (rule, name) = (&RULES[*id], RULES[*id].name);
        counts[rank(verdict)] += 1;
        match verdict {
            Verdict::Proved(_) if args.quiet => {}
            Verdict::Proved(1) => writeln!(out, "proved      {name}: 1 case")?,
            Verdict::Proved(cases) => writeln!(out, "proved      {name}: {cases} cases")?,
            Verdict::PerFiring(reason) => writeln!(out, "per firing  {name}: {reason}")?,
            Verdict::TimedOut => writeln!(out, "timed out   {name}")?,
            Verdict::Refuted(details) => {
                writeln!(out, "REFUTED     {name} ({}:{})", rule.file, rule.line)?;
                (details.lines()).try_for_each(|line| writeln!(out, "    {line}"))?;
            }
        }
    }
    let [proved, per_firing, timed_out, refuted] = counts;
    writeln!(
        out,
        "{proved} rules proved, {per_firing} per firing only, {timed_out} timed out, {refuted} refuted"
    )?;
    let required = usize::from(args.require);
    ensure!(
        proved * 100 >= verdicts.len() * required,
        "fewer than {required}% of the rules are proved"
    );
    Ok(cli::status(refuted))
}

fn rank(verdict: &Verdict) -> usize {
    match verdict {
        Verdict::Proved(_) => 0,
        Verdict::PerFiring(_) => 1,
        Verdict::TimedOut => 2,
        Verdict::Refuted(_) => 3,
    }
}

#[cfg(test)]
mod tests;
