//! `gantry compare`.

mod measure;
mod text;

use super::compiler::{Compiler, GantryArgs};
use super::input::{self, Input};
use super::listing;
use super::panic::in_cranelift;
use super::parallel::{Jobs, Progress};
use super::setup::TargetArgs;
use super::symbols::symbol;
use anyhow::Result;
use cranelift_codegen::CodegenError;
use measure::{Figures, Side, measure};
use serde::Serialize;
use serde_json::json;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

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
    let mut inlined = input::parse(
        &sources,
        &args.target,
        &["enable_verifier=false"],
        &args.jobs,
    )?;
    gantry.inline_inputs(&mut inlined)?;
    let [inputs, inlined] =
        [inputs, inlined].map(|all| input::select(all, args.function.as_deref()));
    let (inputs, inlined) = (inputs?, inlined?);

    let progress = Progress::new(inputs.len(), "functions");
    let pairs = args
        .jobs
        .map(inputs.iter().zip(&inlined).collect(), |(input, inlined)| {
            let Input { definition, isa } = input;
            listing::check_target(&**isa)?;
            let verify = || cranelift_codegen::verify_function(&definition.func, &**isa);
            in_cranelift("verifier", verify)
                .map_err(|error| definition.locate(error))?
                .map_err(|errors| definition.locate(CodegenError::Verifier(errors).into()))?;
            let [stock, gantry] =
                [(&Compiler::Stock, input), (&gantry, inlined)].map(|(compiler, input)| {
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
            text::write_pair(&mut out, pair)?;
        }
        text::write_totals(&mut out, both.len(), stock, gantry)?;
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
