//! `gantry explain`.

mod dot;
mod html;
mod record;
mod text;

use super::Usage;
use super::compiler::GantryArgs;
use super::input;
use super::parallel::Jobs;
use super::retired;
use super::setup::TargetArgs;
use anyhow::{Context as _, Result, bail};
use record::Record;
use std::io::Write as _;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// A CLIF file, or `-` for standard input
    file: PathBuf,
    /// Explain only the function of this name
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    /// Also print the function after each pass
    #[arg(long, group = "form")]
    passes: bool,
    /// Draw the graph, in Graphviz's language
    #[arg(long, group = "form")]
    dot: bool,
    /// The pass after which to draw the graph [default: the last that has one]
    #[arg(long, value_name = "PASS", requires = "dot")]
    after: Option<String>,
    /// Write one self-contained page, with a column for each pass
    #[arg(long, group = "form")]
    html: bool,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    gantry: GantryArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    args.target.check()?;
    let files = std::slice::from_ref(&args.file);
    input::refuse_to_overwrite(args.output.as_deref(), files)?;
    let compiler = args.gantry.compiler(args.gantry.options());
    let sources = input::read(files)?;
    let mut inputs = input::parse(&sources, &args.target, &[], &Jobs::default())?;
    compiler.inline_inputs(&mut inputs)?;
    let inputs = input::select(inputs, args.function.as_deref())?;
    let records = inputs
        .iter()
        .map(|input| Record::new(&compiler, input, args.html));
    let records = records.collect::<Result<Vec<_>>>()?;

    let mut text = String::new();
    if args.html {
        html::write(&mut text, &args.file.display().to_string(), &records)?;
    } else {
        for record in &records {
            if args.dot {
                write_dot(
                    &mut text,
                    record,
                    args.after.as_deref().map(retired::current_pass),
                )?;
            } else {
                text::write(&mut text, record, args.passes)?;
            }
        }
    }
    match &args.output {
        Some(path) => std::fs::write(path, text)
            .with_context(|| format!("cannot write {}", path.display()))?,
        None => std::io::stdout().write_all(text.as_bytes())?,
    }

    // What came before a failure is the best clue to it, so that is written first.
    let errors: Vec<_> = records
        .iter()
        .filter_map(|record| record.error.as_ref())
        .collect();
    for error in &errors {
        eprintln!("error: {error:#}");
    }
    Ok(super::status(errors.len()))
}

fn write_dot(out: &mut String, record: &Record, after: Option<&str>) -> Result<()> {
    let graphs = record
        .passes
        .iter()
        .filter_map(|pass| Some((pass.name, pass.graph.as_ref()?)));
    match graphs
        .clone()
        .rfind(|(name, _)| after.is_none_or(|after| after == *name))
    {
        Some((name, graph)) => dot::write(out, &format!("{} after {name}", record.name), graph)?,
        None if record.error.is_some() => {}
        None => {
            let names: Vec<_> = graphs.map(|(name, _)| name).collect();
            bail!(Usage(format!("--after takes one of {}", names.join(", "))));
        }
    }
    Ok(())
}
