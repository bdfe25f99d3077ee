//! `gantry-wasm bench`.
//!
//! Every figure is a ratio to Cranelift's own backend within one round, so that a drift in the
//! machine's speed cancels out. Stock also runs against itself, which shows what noise is left.

use crate::compile::Counts;
use crate::run::Stats;
use anyhow::{Context, Result, ensure};
use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Output};
use tempfile::NamedTempFile;

#[derive(clap::Args)]
pub struct Args {
    /// The programs. The executables NAME.llvm and NAME.native beside NAME.wasm give those columns
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// How often to compile and run each
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Instead of timing, count the instructions executed at x86-64-v3 under valgrind, and the
    /// copies and stack accesses in the code
    #[arg(long)]
    count: bool,
    /// Compare Gantry with itself, with one part switched off at a time
    #[arg(long, conflicts_with = "count")]
    levers: bool,
    /// Options of `run`, for both backends
    #[arg(last = true)]
    options: Vec<String>,
}

const SPREAD: &str = "± is half the range of the middle rounds.";

/// The heading of each lever, and the options that switch it off.
const LEVERS: [(&str, &[&str]); 7] = [
    ("Allocator", &["--regalloc2"]),
    ("Scheduling", &["--without=scheduling"]),
    ("Layout", &["--without=layout"]),
    ("Frames", &["--without=frames"]),
    ("Cleanup", &["--without=cleanup"]),
    ("Combines", &["--without=combines"]),
    ("Control", &[]),
];

type Measure<'a> = &'a dyn Fn(&Path) -> Result<Row>;

pub fn main(args: &Args) -> Result<ExitCode> {
    if args.levers {
        let headings = LEVERS.map(|(heading, _)| heading);
        println!("Ratios to Gantry with every part on. {SPREAD}\n\nRun time:\n");
        table(args, &headings, &|file| lever_times(args, file))?;
        println!("\nCode size:\n");
        table(args, &headings, &|file| lever_sizes(args, file))?;
    } else if args.count {
        println!("Ratios to stock; lower is better.\n");
        let headings = ["Instructions executed", "Copies", "Stack accesses", "Both"];
        table(args, &headings, &|file| count(args, file))?;
    } else {
        println!("Ratios to stock; lower is better. {SPREAD}\n");
        let headings = [
            "Run time",
            "Control",
            "LLVM",
            "Native",
            "Compile time",
            "Control",
            "Compile memory",
            "Code size",
        ];
        table(args, &headings, &|file| time(args, file))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn table(args: &Args, headings: &[&str], measure: Measure) -> Result<()> {
    println!("| Program | {} |", headings.join(" | "));
    println!("|{}", " --- |".repeat(headings.len() + 1));

    let mut columns = vec![Vec::new(); headings.len()];
    for file in &args.files {
        let row = measure(file).with_context(|| file.display().to_string())?;
        let name = file.file_stem().unwrap_or_default().to_string_lossy();
        print_row(&name, row.iter().map(|ratios| summary(ratios)));
        for (column, ratios) in columns.iter_mut().zip(&row) {
            column.extend(quantile(ratios, 0.5));
        }
    }
    let means = columns.iter().map(|medians| {
        let logarithms: f64 = medians.iter().map(|ratio| ratio.ln()).sum();
        let complete = medians.len() == args.files.len();
        summary(
            complete
                .then(|| (logarithms / medians.len() as f64).exp())
                .as_slice(),
        )
    });
    print_row("**Geometric mean**", means);
    Ok(())
}

/// For each column, the ratio in each round.
type Row = Vec<Vec<f64>>;

fn time(args: &Args, file: &Path) -> Result<Row> {
    let mut row = vec![Vec::new(); 8];
    for round in 0..args.rounds as usize {
        let mut stats = [(); 3].map(|()| Stats::default());
        // Each takes each place in the order in turn.
        for index in (round..round + 3).map(|turn| turn % 3) {
            let backend = ["stock", "gantry", "stock"][index];
            let output = execute(subcommand(args, "run", file, backend)?.arg("--stats"))?;
            stats[index] = last_line(&output.stderr)?;
        }
        let [stock, gantry, control] = stats;
        row[0].push(gantry.run_cpu_s / stock.run_cpu_s);
        row[1].push(control.run_cpu_s / stock.run_cpu_s);
        for (column, extension) in [(2, "llvm"), (3, "native")] {
            let program = std::path::absolute(file.with_extension(extension))?;
            if program.exists() {
                let other: Stats = last_line(&execute(&mut Command::new(program))?.stderr)?;
                row[column].push(other.run_cpu_s / stock.run_cpu_s);
            }
        }
        row[4].push(gantry.compile_cpu_s / stock.compile_cpu_s);
        row[5].push(control.compile_cpu_s / stock.compile_cpu_s);
        row[6] = vec![gantry.compile_peak_kib as f64 / stock.compile_peak_kib as f64];
        row[7] = vec![gantry.text_bytes as f64 / stock.text_bytes as f64];
    }
    Ok(row)
}

fn lever_times(args: &Args, file: &Path) -> Result<Row> {
    let options = LEVERS.iter().map(|&(_, options)| options).chain([&[][..]]);
    let modules = options.map(|options| Ok(compiled(args, file, "gantry", options)?.0));
    let modules = modules.collect::<Result<Vec<_>>>()?;
    let mut row = vec![Vec::new(); LEVERS.len()];
    for round in 0..args.rounds as usize {
        let mut times = vec![0.0; modules.len()];
        for index in (round..round + modules.len()).map(|turn| turn % modules.len()) {
            let mut run = subcommand(args, "run", modules[index].path(), "gantry")?;
            times[index] = last_line::<Stats>(&execute(run.arg("--stats"))?.stderr)?.run_cpu_s;
        }
        for (ratios, time) in row.iter_mut().zip(&times) {
            ratios.push(time / times[LEVERS.len()]);
        }
    }
    Ok(row)
}

fn lever_sizes(args: &Args, file: &Path) -> Result<Row> {
    let size = |options: &[&str]| -> Result<f64> {
        Ok(compiled(args, file, "gantry", options)?.1.code_bytes as f64)
    };
    let whole = size(&[])?;
    let ratio = |&(_, options)| Ok(vec![size(options)? / whole]);
    LEVERS.iter().map(ratio).collect()
}

fn compiled(
    args: &Args,
    file: &Path,
    backend: &str,
    options: &[&str],
) -> Result<(NamedTempFile, Counts)> {
    let module = tempfile::Builder::new().suffix(".cwasm").tempfile()?;
    let mut compile = subcommand(args, "compile", file, backend)?;
    let output = execute(compile.args(options).arg("-o").arg(module.path()))?;
    Ok((module, last_line(&output.stdout)?))
}

fn count(args: &Args, file: &Path) -> Result<Row> {
    let figures = |backend| -> Result<[f64; 4]> {
        // Valgrind knows no AVX-512, and would be slow to compile.
        let cpu = ["--cpu", "x86-64-v3"];
        let (module, counts) = compiled(args, file, backend, &cpu)?;
        let mut run = subcommand(args, "run", module.path(), backend)?;
        let (copies, accesses) = (counts.copies as f64, counts.stack_accesses as f64);
        Ok([
            executed(run.args(cpu))?,
            copies,
            accesses,
            copies + accesses,
        ])
    };
    let pairs = figures("gantry")?.into_iter().zip(figures("stock")?);
    Ok(pairs.map(|(gantry, stock)| vec![gantry / stock]).collect())
}

fn executed(command: &Command) -> Result<f64> {
    let mut valgrind = Command::new("valgrind");
    valgrind.args([
        "--tool=cachegrind",
        "--cache-sim=no",
        "--cachegrind-out-file=/dev/null",
    ]);
    let output = execute(valgrind.arg(command.get_program()).args(command.get_args()))?;
    let report = String::from_utf8_lossy(&output.stderr);
    let (_, count) = report
        .rsplit_once("refs:")
        .context("valgrind gave no count")?;
    Ok(count.trim().replace(',', "").parse()?)
}

fn subcommand(args: &Args, name: &str, file: &Path, backend: &str) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command
        .arg(name)
        .arg(file)
        .args(["--backend", backend])
        .args(&args.options);
    Ok(command)
}

fn execute(command: &mut Command) -> Result<Output> {
    let output = command
        .output()
        .with_context(|| format!("cannot start {command:?}"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{command:?} failed ({}):\n{errors}",
        output.status
    );
    Ok(output)
}

fn last_line<T: serde::de::DeserializeOwned>(output: &[u8]) -> Result<T> {
    let output = String::from_utf8_lossy(output);
    Ok(serde_json::from_str(output.lines().last().unwrap_or(""))?)
}

fn quantile(ratios: &[f64], fraction: f64) -> Option<f64> {
    let mut sorted = ratios.to_vec();
    sorted.sort_by(f64::total_cmp);
    let place = sorted.len().checked_sub(1)? as f64 * fraction;
    let (below, above) = (
        sorted[place.floor() as usize],
        sorted[place.ceil() as usize],
    );
    Some(below + (above - below) * place.fract())
}

fn summary(ratios: &[f64]) -> String {
    match [0.25, 0.5, 0.75].map(|fraction| quantile(ratios, fraction)) {
        [Some(low), Some(median), Some(high)] if ratios.len() > 1 => {
            format!("{median:.3} ± {:.3}", (high - low) / 2.0)
        }
        [_, Some(only), _] => format!("{only:.3}"),
        _ => "-".into(),
    }
}

fn print_row(name: &str, cells: impl Iterator<Item = String>) {
    println!("| {name} | {} |", cells.collect::<Vec<_>>().join(" | "));
}
