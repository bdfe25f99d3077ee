//! `gantry compile`.

use super::batch::Batch;
use super::compiler::{BackendArgs, Compiled};
use super::listing::Listing;
use super::parallel::{Jobs, Progress};
use super::setup::TargetArgs;
use super::symbols::{Symbols, symbol};
use super::{input, object};
use anyhow::{Context as _, Result, anyhow};
use cranelift_codegen::ir::Function;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

/// How many failed functions are reported in full.
const MAX_ERRORS: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// CLIF files, folders of them, or `-` for standard input
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// The object file to write
    #[arg(short, long, value_name = "OUT.o", required_unless_present = "asm")]
    output: Option<PathBuf>,
    /// Print the code
    #[arg(long)]
    asm: bool,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    backend: BackendArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    args.target.check()?;
    input::refuse_to_overwrite(args.output.as_deref(), &args.files)?;
    let compiler = args.backend.compiler(args.backend.gantry.options());
    let sources = input::read(&args.files)?;
    let mut inputs = input::parse(&sources, &args.target, &[], &args.jobs)?;
    compiler.inline_inputs(&mut inputs)?;

    let mut functions: Vec<_> = inputs
        .iter_mut()
        .map(|input| input.definition.take_function())
        .collect();
    let batch = Batch::new(&functions);
    // A listing alone needs no symbols, so it may show two functions of one name.
    let symbols = match args.output {
        Some(_) => Symbols::link(&mut functions, |index| inputs[index].definition.to_string())?,
        None => Symbols::default(),
    };

    let progress = Progress::new(inputs.len(), "functions");
    let mut compiled = BTreeMap::new();
    for wave in &batch.waves {
        let take = |&at: &usize| (at, std::mem::replace(&mut functions[at], Function::new()));
        compiled.extend(
            args.jobs
                .map(wave.iter().map(take).collect(), |(at, func)| {
                    let result = compiler.compile(batch.unit(at, func), &*inputs[at].isa);
                    progress.tick();
                    (
                        at,
                        result.map_err(|error| inputs[at].definition.locate(error)),
                    )
                }),
        );
    }
    drop(progress);
    let compiled = all_or_errors(compiled.into_values().collect())?;

    let mut text = String::new();
    if args.asm {
        for (input, one) in inputs.iter().zip(&compiled) {
            let listing = Listing::new(one, &*input.isa, &symbols)?;
            text += &format!("{}:\n{listing}\n", symbol(&one.func.name));
        }
    }
    if let Some(output) = &args.output {
        let object = object::write(&inputs, &compiled, &symbols, &batch)?;
        std::fs::write(output, object)
            .with_context(|| format!("cannot write {}", output.display()))?;
    }
    std::io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn all_or_errors(results: Vec<Result<Compiled>>) -> Result<Vec<Compiled>> {
    let errors = results.iter().filter_map(|result| result.as_ref().err());
    let mut messages: Vec<_> = errors.map(|error| format!("{error:#}")).collect();
    if messages.len() > MAX_ERRORS {
        let more = messages.drain(MAX_ERRORS..).count();
        messages.push(format!("{more} more functions failed"));
    }
    if !messages.is_empty() {
        return Err(anyhow!(messages.join("\nerror: ")));
    }
    results.into_iter().collect()
}
