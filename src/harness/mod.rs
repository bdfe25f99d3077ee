//! `gantry test`: runs each filetest in a process of its own.

mod assembly;
mod child;
mod coverage;
mod plan;
mod test_compile;
mod test_run;
mod worker;

use crate::cli::compiler::BackendArgs;
use crate::cli::parallel::{Jobs, Progress};
use crate::cli::setup::TargetArgs;
use crate::cli::{Usage, source};
use anyhow::{Result, bail};
use child::Report;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

/// How many failures of one file are shown without `--verbose`.
const MAX_FAILURES: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    /// Filetests, or folders of them
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// Rewrite the expected assembly of `precise-output` tests
    #[arg(long, conflicts_with = "no_expect")]
    bless: bool,
    /// Ignore expected assembly, filecheck lines and expected rules; `expect-fail` still counts
    #[arg(long)]
    no_expect: bool,
    /// List the rules and steps that fire in no executed function, and fail if there is one
    #[arg(long)]
    unfired_rules: bool,
    /// Show every file, every failure, and each CPU level that is left out
    #[arg(short, long)]
    verbose: bool,
    /// Fail a file when one compilation or call takes longer than this
    #[arg(long, value_name = "SECONDS", default_value_t = 120, value_parser = clap::value_parser!(u64).range(1..))]
    timeout: u64,
    #[command(flatten)]
    jobs: Jobs,
    /// Test this file, in this process, and report to the parent
    #[arg(long, hide = true)]
    worker: Option<PathBuf>,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    backend: BackendArgs,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Passed,
    Failed,
    Skipped,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    if let Some(path) = &args.worker {
        worker::run(args, path);
        return Ok(ExitCode::SUCCESS);
    }
    args.target.check()?;
    let files = source::find(&args.paths)?;
    if args.bless && files.iter().any(|file| file == Path::new("-")) {
        bail!(Usage("--bless cannot rewrite standard input".to_owned()));
    }
    let progress = Progress::new(files.len(), "files");
    let results = args.jobs.map(files, |path| -> Result<_> {
        let report = child::test(&path, Duration::from_secs(args.timeout))?;
        let text = describe(&path, &report, args.verbose);
        progress.suspend(|| std::io::stdout().write_all(text.as_bytes()))?;
        progress.tick();
        Ok((verdict(&report), report.fired))
    });
    drop(progress);

    let (verdicts, fired): (Vec<_>, Vec<_>) = results.into_iter().collect::<Result<_>>()?;
    let mut unfired = 0;
    if args.unfired_rules {
        unfired = coverage::report(
            &mut std::io::stdout(),
            &fired.into_iter().flatten().collect(),
        )?;
    }
    let [passed, failed, skipped] = [Verdict::Passed, Verdict::Failed, Verdict::Skipped]
        .map(|kind| verdicts.iter().filter(|&&verdict| verdict == kind).count());
    writeln!(
        std::io::stdout(),
        "{passed} passed, {failed} failed, {skipped} skipped"
    )?;
    Ok(crate::cli::status(failed + unfired))
}

fn verdict(report: &Report) -> Verdict {
    match (report.failures.is_empty(), report.tested) {
        (false, _) => Verdict::Failed,
        (true, true) => Verdict::Passed,
        (true, false) => Verdict::Skipped,
    }
}

fn describe(path: &Path, report: &Report, verbose: bool) -> String {
    let path = path.display();
    let verdict = verdict(report);
    let mut details = report.output.clone();
    let title = match verdict {
        Verdict::Skipped => return format!("SKIP {path}: {}\n", report.omissions.join("; ")),
        Verdict::Passed if details.is_empty() && !verbose => return String::new(),
        Verdict::Passed => "PASS",
        Verdict::Failed => "FAIL",
    };
    let shown = if verbose { usize::MAX } else { MAX_FAILURES };
    for (message, settings) in report.failures.iter().take(shown) {
        details.push(message.clone());
        if !settings.is_empty() {
            details.push(format!("    with {}", settings.join("; ")));
        }
    }
    if report.failures.len() > shown {
        details.push(format!(
            "and {} more, which --verbose shows",
            report.failures.len() - shown
        ));
    }
    if verbose {
        details.extend(
            report
                .omissions
                .iter()
                .map(|reason| format!("left out: {reason}")),
        );
    }
    let lines = details.iter().flat_map(|text| text.lines());
    lines.fold(format!("{title} {path}\n"), |text, line| {
        text + "  " + line + "\n"
    })
}
