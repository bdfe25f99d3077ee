//! `gantry fuzz`: random programs, run by Gantry, by stock and by the interpreter.

mod control;
mod corpus;
mod generate;
mod judge;
mod memory;
mod operations;
mod oracles;
mod program;
mod rewrites;
mod shrink;
mod values;
mod watchdog;
mod writer;

use crate::cli::compiler::GantryArgs;
use crate::cli::parallel::{Jobs, Progress};
use crate::cli::source::{self, Source};
use crate::cli::{Usage, setup, status};
use anyhow::{Context as _, Result};
use corpus::Corpus;
use cranelift_codegen::ir::Type;
use cranelift_codegen::isa::CallConv;
use fastrand::Rng;
use generate::Menu;
use judge::{Configuration, Mismatch, Verdict};
use operations::{INTEGERS, Operation, TYPES};
use oracles::Support;
use program::{Input, Program};
use rustc_hash::FxHashMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use values::{one_in, pick};

const INPUTS_PER_PROGRAM: usize = 6;
/// How many programs are handed to the threads at a time.
const BATCH: u64 = 256;
/// One fault tends to show many times, and each showing takes long to shrink.
const MAX_MISMATCHES: usize = 10;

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
    /// The CPUs to take turns with [default: each x86-64 level that the host can run]
    #[arg(long, value_delimiter = ',')]
    cpu: Vec<String>,
    /// A Cranelift setting [default: opt_level none and speed take turns]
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
    std::panic::set_hook(Box::new(|_| {}));
    if args.print {
        let case = fuzzer.case(args.seed);
        let body = case.program.to_filetest(&case.inputs[0], None);
        print!("test run\n{}\n{body}", case.configuration.header());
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
                        progress.suspend(|| println!("{report}"));
                    }
                }
            }
        }
    }
    drop(progress);
    println!("{tried} functions, {mismatches} mismatches, {no_oracle} without an oracle");
    Ok(status(mismatches))
}

struct Fuzzer {
    /// Each with what the oracles support under it, found when first asked.
    configurations: Vec<(Configuration, FxHashMap<Operation, OnceLock<Support>>)>,
    operations: Vec<Operation>,
    corpus: Corpus,
}

struct Case<'a> {
    seed: u64,
    configuration: &'a Configuration,
    program: Program,
    inputs: Vec<Input>,
}

impl Fuzzer {
    fn new(args: &Args) -> Result<Fuzzer> {
        let mut cpus = args.cpu.clone();
        if cpus.is_empty() {
            let runs_here = |level: &&str| Configuration::new(level, &[], &args.gantry).is_ok();
            cpus.extend(
                setup::LEVELS
                    .into_iter()
                    .filter(runs_here)
                    .map(String::from),
            );
        }
        anyhow::ensure!(!cpus.is_empty(), "this host cannot run x86-64 code");
        let operations = operations::all();
        let mut configurations = Vec::new();
        for cpu in &cpus {
            for level in ["opt_level=none", "opt_level=speed"] {
                let settings = [&[level.to_owned()], &args.set[..]].concat();
                let configuration = Configuration::new(cpu, &settings, &args.gantry);
                let unknown = operations.iter().map(|op| (op.clone(), OnceLock::new()));
                configurations.push((
                    configuration.map_err(|error| Usage(format!("{error:#}")))?,
                    unknown.collect(),
                ));
            }
        }
        let mut corpus = Corpus::default();
        for path in source::find(&args.paths)? {
            for definition in Source::read(&path)?.parse(CallConv::SystemV)?.definitions {
                corpus.add(definition.func);
            }
        }
        Ok(Fuzzer {
            configurations,
            operations,
            corpus,
        })
    }

    fn case(&self, seed: u64) -> Case<'_> {
        let mut rng = Rng::with_seed(seed);
        let choice = rng.usize(..self.configurations.len());
        // What the oracles support is found without optimisation, in the first of each pair.
        let (unoptimized, support) = &self.configurations[choice & !1];
        let (needs_stock, needs_interpreter) = match rng.u32(..8) {
            0 => (true, false),
            1 => (false, true),
            _ => (true, true),
        };
        let allows = |operation: &Operation| {
            support.get(operation).is_some_and(|known| {
                let found = known.get_or_init(|| Support::of(operation, &*unoptimized.isa));
                (found.stock || !needs_stock) && (found.interpreter || !needs_interpreter)
            })
        };
        // With few types and few opcodes in play, results feed each other and form patterns.
        let types = pick(
            &mut rng,
            &[
                TYPES,
                TYPES,
                &TYPES[..7],
                INTEGERS,
                &INTEGERS[2..4],
                &TYPES[7..],
            ],
        );
        let fits = |ty: &Type| types.contains(ty) || *ty == cranelift_codegen::ir::types::I8;
        let dropped = pick(&mut rng, &[0, 2, 3]);
        let mut operations = Vec::new();
        for group in self.operations.chunk_by(|a, b| a.opcode == b.opcode) {
            let fitting: Vec<_> = group.iter().filter(|op| fits(&op.operands[0])).collect();
            if !fitting.is_empty() && (operations.is_empty() || rng.u32(..4) >= dropped) {
                operations.push(fitting);
            }
        }
        let menu = Menu {
            operations,
            types,
            corpus: &self.corpus,
            allows: &allows,
            big_endian: !needs_stock && one_in(&mut rng, 2),
        };
        let program = generate::program(&mut rng, &menu);
        Case {
            seed,
            configuration: &self.configurations[choice].0,
            inputs: (0..INPUTS_PER_PROGRAM)
                .map(|_| program.random_input(&mut rng))
                .collect(),
            program,
        }
    }
}

impl Case<'_> {
    fn judge(&self) -> Verdict {
        watchdog::watch(self.seed, || {
            self.configuration.judge(&self.program, &self.inputs)
        })
    }

    /// Shrinks the program, writes it as a filetest, and returns what to print.
    fn report(self, mut mismatch: Mismatch, folder: &std::path::Path) -> Result<String> {
        let configuration = self.configuration;
        let inputs = [mismatch.input.clone()];
        let program = shrink::shrink(self.program, |smaller| {
            let verdict = watchdog::watch(self.seed, || configuration.judge(smaller, &inputs));
            let Verdict::Mismatch(still) = verdict else {
                return false;
            };
            mismatch = *still;
            true
        });
        let summary = mismatch.description.lines().collect::<Vec<_>>().join(" ");
        let body = program.to_filetest(&mismatch.input, mismatch.expected.as_ref());
        let text = format!("; {summary}\ntest run\n{}\n{body}", configuration.header());
        let path = folder.join(format!("fuzz-{}.clif", self.seed));
        (std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, text)))
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(format!(
            "{}: {}: {summary}",
            path.display(),
            configuration.cpu
        ))
    }
}
