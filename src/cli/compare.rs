//! `gantry compare`.

use super::compiler::{Compiler, GantryArgs};
use super::input::{self, Input};
use super::listing::{self, Listing};
use super::parallel::{Jobs, Progress};
use super::setup::TargetArgs;
use super::symbols::{Symbols, symbol};
use anyhow::{Context as _, Result};
use cranelift_codegen::CodegenError;
use iced_x86::{Instruction, Mnemonic, OpKind, Register};
use serde::Serialize;
use serde_json::json;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

/// Each function is compiled this often by each backend, and the shortest time counts.
const RUNS: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    /// CLIF files, folders of them, or `-` for standard input
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Compare only the function of this name
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    /// Print only the totals
    #[arg(long)]
    totals: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    gantry: GantryArgs,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Figures {
    instructions: usize,
    bytes: usize,
    spills: usize,
    copies: usize,
    compile_seconds: f64,
}

/// What one backend made of one function.
#[derive(Serialize)]
#[serde(untagged)]
enum Side {
    Compiled {
        #[serde(flatten)]
        figures: Figures,
        assembly: Vec<String>,
    },
    Failed {
        error: String,
    },
}

#[derive(Serialize)]
struct Pair<'a> {
    name: String,
    file: &'a str,
    stock: Side,
    gantry: Side,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    args.target.check()?;
    let gantry = args.gantry.compiler(args.gantry.options());
    let sources = input::read(&args.files)?;
    // Cranelift's verifier would take most of the time on both sides, so it runs once, apart.
    let inputs = input::parse(
        &sources,
        &args.target,
        &["enable_verifier=false"],
        &args.jobs,
    )?;
    let inputs = input::select(inputs, args.function.as_deref())?;

    let progress = Progress::new(inputs.len(), "functions");
    let pairs = args.jobs.map(inputs.iter().collect(), |input| {
        let Input { definition, isa } = input;
        listing::check_target(&**isa)?;
        cranelift_codegen::verify_function(&definition.func, &**isa)
            .map_err(|errors| definition.locate(CodegenError::Verifier(errors).into()))?;
        let [stock, gantry] = [&Compiler::Stock, &gantry].map(|compiler| {
            measure(compiler, input).unwrap_or_else(|error| Side::Failed {
                error: format!("{error:#}"),
            })
        });
        progress.tick();
        Ok(Pair {
            name: symbol(&definition.func.name),
            file: &definition.source.name,
            stock,
            gantry,
        })
    });
    drop(progress);
    let pairs = pairs.into_iter().collect::<Result<Vec<_>>>()?;

    let both: Vec<_> = pairs
        .iter()
        .filter_map(|pair| Some([pair.stock.figures()?, pair.gantry.figures()?]))
        .collect();
    let [stock, gantry] = [0, 1].map(|side| {
        both.iter()
            .fold(Figures::default(), |sum, pair| sum.plus(pair[side]))
    });
    let shown = if args.totals { &[] } else { &pairs[..] };
    let mut out = BufWriter::new(std::io::stdout().lock());
    if args.json {
        let totals = json!({ "functions": both.len(), "stock": stock, "gantry": gantry });
        writeln!(out, "{}", json!({ "functions": shown, "totals": totals }))?;
    } else {
        for pair in shown {
            write_pair(&mut out, pair)?;
        }
        write_totals(&mut out, both.len(), stock, gantry)?;
        if both.len() < pairs.len() {
            writeln!(
                out,
                "Left out: {} that a backend could not compile.",
                pairs.len() - both.len()
            )?;
        }
    }
    out.flush()?;

    let mut failures = 0;
    for pair in &pairs {
        if let Side::Failed { error } = &pair.gantry {
            eprintln!("error: {error}");
            failures += 1;
        }
    }
    Ok(super::status(failures))
}

fn measure(compiler: &Compiler, Input { definition, isa }: &Input) -> Result<Side> {
    let mut compile_seconds = f64::INFINITY;
    let mut timed = || {
        let func = definition.func.clone();
        let start = Instant::now();
        let context = compiler.compile(func, &**isa);
        compile_seconds = compile_seconds.min(start.elapsed().as_secs_f64());
        context.map_err(|error| definition.locate(error))
    };
    for _ in 1..RUNS {
        timed()?;
    }
    let context = timed()?;

    let listing = Listing::new(&context, &**isa, &Symbols::default())?;
    let instructions = listing.lines.iter().filter_map(|line| line.instruction);
    let instructions: Vec<_> = instructions
        .filter(|inst| inst.mnemonic() != Mnemonic::Nop)
        .collect();
    let has_frame = instructions
        .iter()
        .any(|inst| (inst.op0_register(), inst.op1_register()) == (Register::RBP, Register::RSP));
    let figures = Figures {
        instructions: instructions.len(),
        bytes: context
            .compiled_code()
            .context("not compiled")?
            .code_buffer()
            .len(),
        spills: instructions
            .iter()
            .filter(|inst| touches_frame(inst, has_frame))
            .count(),
        copies: instructions.iter().filter(|inst| is_copy(inst)).count(),
        compile_seconds,
    };
    let assembly = listing.lines.into_iter().map(|line| line.text).collect();
    Ok(Side::Compiled { figures, assembly })
}

/// Whether an instruction loads from or stores to the stack frame. Stock saves registers with
/// `mov` and Gantry with `push`, so both count.
fn touches_frame(inst: &Instruction, has_frame: bool) -> bool {
    let is_frame = |register| register == Register::RSP || has_frame && register == Register::RBP;
    match inst.mnemonic() {
        Mnemonic::Lea => false,
        Mnemonic::Push | Mnemonic::Pop => !is_frame(inst.op0_register()),
        _ => is_frame(inst.memory_base()),
    }
}

/// Whether an instruction copies one register to another, other than to set up a frame.
fn is_copy(inst: &Instruction) -> bool {
    use Mnemonic::{
        Mov, Movapd, Movaps, Movdqa, Movdqu, Movups, Vmovapd, Vmovaps, Vmovdqa, Vmovdqu, Vmovups,
    };
    matches!(
        inst.mnemonic(),
        Mov | Movaps
            | Movapd
            | Movups
            | Movdqa
            | Movdqu
            | Vmovaps
            | Vmovapd
            | Vmovups
            | Vmovdqa
            | Vmovdqu
    ) && inst.op_kinds().all(|kind| kind == OpKind::Register)
        && ![inst.op0_register(), inst.op1_register()].contains(&Register::RSP)
}

impl Figures {
    fn plus(self, other: Figures) -> Figures {
        Figures {
            instructions: self.instructions + other.instructions,
            bytes: self.bytes + other.bytes,
            spills: self.spills + other.spills,
            copies: self.copies + other.copies,
            compile_seconds: self.compile_seconds + other.compile_seconds,
        }
    }
}

impl Side {
    fn figures(&self) -> Option<Figures> {
        match self {
            Side::Compiled { figures, .. } => Some(*figures),
            Side::Failed { .. } => None,
        }
    }

    /// The lines of this side's column.
    fn column(&self, backend: &str) -> Vec<String> {
        match self {
            Side::Compiled { figures, assembly } => {
                let title = format!(
                    "{backend}: {} instructions, {} bytes",
                    figures.instructions, figures.bytes
                );
                [title]
                    .into_iter()
                    .chain(assembly.iter().cloned())
                    .collect()
            }
            Side::Failed { .. } => vec![format!("{backend}: does not compile")],
        }
    }
}

fn write_pair(out: &mut impl Write, pair: &Pair) -> Result<()> {
    writeln!(out, "{} ({})", pair.name, pair.file)?;
    let (left, right) = (pair.stock.column("stock"), pair.gantry.column("Gantry"));
    let width = left.iter().map(String::len).max().unwrap_or(0);
    for row in 0..left.len().max(right.len()) {
        let [left, right] = [&left, &right].map(|column| column.get(row).map_or("", |line| line));
        writeln!(out, "{}", format!("{left:width$} | {right}").trim_end())?;
    }
    if let Side::Failed { error } = &pair.stock {
        writeln!(out, "stock: {error}")?;
    }
    Ok(writeln!(out)?)
}

fn write_totals(
    out: &mut impl Write,
    functions: usize,
    stock: Figures,
    gantry: Figures,
) -> Result<()> {
    let title = format!(
        "{functions} function{}",
        if functions == 1 { "" } else { "s" }
    );
    writeln!(
        out,
        "{title:18}{:>11}{:>11}{:>8}",
        "stock", "Gantry", "ratio"
    )?;
    let [stock, gantry] = [stock, gantry].map(|f| {
        [
            f.instructions as f64,
            f.bytes as f64,
            f.spills as f64,
            f.copies as f64,
            f.compile_seconds * 1e3,
        ]
    });
    let rows = [
        ("instructions", 0),
        ("bytes", 0),
        ("spills", 0),
        ("copies", 0),
        ("compile time, ms", 2),
    ];
    for (((name, decimals), stock), gantry) in rows.into_iter().zip(stock).zip(gantry) {
        let ratio = if stock > 0.0 {
            format!("{:.2}", gantry / stock)
        } else {
            "-".to_owned()
        };
        writeln!(
            out,
            "{name:18}{stock:11.decimals$}{gantry:11.decimals$}{ratio:>8}"
        )?;
    }
    if cfg!(debug_assertions) {
        writeln!(
            out,
            "This is a debug build of gantry, so the compile times mean little."
        )?;
    }
    Ok(())
}
