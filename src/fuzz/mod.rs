//! `gantry fuzz`: random programs, run by Gantry, by stock and by the interpreter.

mod case;
mod filetest;
mod generate;
mod interpreter;
mod judge;
#[cfg(all(test, target_arch = "x86_64", target_os = "linux"))]
mod mutants;
mod nan;
pub mod operations;
mod oracles;
mod pages;
mod plain;
mod program;
mod settings;
mod shrink;
mod storage;
mod tally;
mod values;
mod watchdog;

use crate::cli::compiler::GantryArgs;
use crate::cli::parallel::{Jobs, Progress};
use crate::cli::{panic, status};
use anyhow::Result;
use case::Fuzzer;
use judge::Verdict;
use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// How many programs are handed to the threads at a time.
const BATCH: u64 = 1024;
/// One fault tends to show many times, and each showing takes long to shrink.
const MAX_MISMATCHES: usize = 10;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Style {
    /// Every operation and type, and pieces of the filetests
    Operations,
    /// What a plain front end emits: slots, branches, counted loops and calls
    Plain,
    /// Atomics, exceptions, tail calls, every convention, rare types, and random settings
    Rare,
}

#[derive(clap::Args)]
pub struct Args {
    /// Filetests, or folders of them, whose instructions are varied and mixed in
    paths: Vec<PathBuf>,
    /// The seed of the first program. Each later one takes the next number
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many programs to try
    #[arg(long, default_value_t = 1000, conflicts_with = "seconds")]
    count: u64,
    /// Run for this long instead
    #[arg(long)]
    seconds: Option<u32>,
    /// Generate only one style of program [default: they take turns]
    #[arg(long, value_enum)]
    style: Option<Style>,
    /// The CPUs to take turns with [default: each x86-64 level that the host can run]
    #[arg(long, value_delimiter = ',')]
    cpu: Vec<String>,
    /// A Cranelift setting [default: each opt_level, and single_pass, take turns]
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<String>,
    /// Where the filetest for a mismatch is written
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    out: PathBuf,
    /// Print the program of the seed as a filetest, and run nothing
    #[arg(long)]
    print: bool,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    gantry: GantryArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let fuzzer = Fuzzer::new(args)?;
    // The oracles panic on what they lack, and a panic of Gantry's is reported as a mismatch.
    panic::hush();
    if args.print {
        write!(stdout(), "{}", fuzzer.case(args.seed).to_filetest())?;
        return Ok(ExitCode::SUCCESS);
    }
    let deadline =
        (args.seconds).map(|seconds| Instant::now() + Duration::from_secs(seconds.into()));
    let in_time = || deadline.is_none_or(|deadline| Instant::now() < deadline);
    let count = deadline.map_or(args.count, |_| u64::MAX);
    let progress = Progress::new(deadline.map_or(count as usize, |_| 0), "functions");
    let (mut tried, mut mismatches, mut no_oracle) = (0, 0, 0);
    while tried < count && in_time() && mismatches < MAX_MISMATCHES {
        let batch = (tried..count.min(tried + BATCH)).map(|n| args.seed.wrapping_add(n));
        let verdicts = args.jobs.map(batch.collect(), |seed| {
            progress.tick();
            in_time().then(|| (seed, fuzzer.case(seed).judge()))
        });
        for (seed, verdict) in verdicts.into_iter().flatten() {
            tried += 1;
            match verdict {
                Verdict::Pass => {}
                Verdict::NoOracle => no_oracle += 1,
                Verdict::Mismatch(mismatch) => {
                    mismatches += 1;
                    if mismatches <= MAX_MISMATCHES {
                        let report = fuzzer.case(seed).report(*mismatch, &args.out)?;
                        progress.suspend(|| writeln!(stdout(), "{report}"))?;
                    }
                }
            }
        }
    }
    drop(progress);
    eprint!("{}", tally::report());
    writeln!(
        stdout(),
        "{tried} functions, {mismatches} mismatches, {no_oracle} without an oracle"
    )?;
    Ok(status(mismatches))
}
