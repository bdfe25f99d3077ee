//! `gantry compile`.

use super::compiler::BackendArgs;
use super::input::{self, Input};
use super::listing::Listing;
use super::panic::in_cranelift;
use super::parallel::{Jobs, Progress};
use super::setup::TargetArgs;
use super::symbols::{Symbols, symbol};
use anyhow::{Context as _, Result, anyhow, bail};
use cranelift_codegen::Context;
use cranelift_module::{FuncId, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};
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
        .iter()
        .map(|input| input.definition.func.clone())
        .collect();
    // A listing alone needs no symbols, so it may show two functions of one name.
    let symbols = match args.output {
        Some(_) => Symbols::link(&mut functions, |index| inputs[index].definition.to_string())?,
        None => Symbols::default(),
    };

    let progress = Progress::new(inputs.len(), "functions");
    let compiled = args.jobs.map(
        functions.into_iter().zip(&inputs).collect(),
        |(func, input)| {
            let context = compiler.compile(func, &*input.isa);
            progress.tick();
            context.map_err(|error| input.definition.locate(error))
        },
    );
    drop(progress);
    let contexts = all_or_errors(compiled)?;

    let mut text = String::new();
    if args.asm {
        for (input, context) in inputs.iter().zip(&contexts) {
            let listing = Listing::new(context, &*input.isa, &symbols)?;
            text += &format!("{}:\n{listing}\n", symbol(&context.func.name));
        }
    }
    if let Some(output) = &args.output {
        let object = object(&inputs, &contexts, &symbols)?;
        std::fs::write(output, object)
            .with_context(|| format!("cannot write {}", output.display()))?;
    }
    std::io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn all_or_errors(results: Vec<Result<Context>>) -> Result<Vec<Context>> {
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

fn object(inputs: &[Input], contexts: &[Context], symbols: &Symbols) -> Result<Vec<u8>> {
    let Input {
        isa,
        definition: first,
    } = &inputs[0];
    if let Some(other) = inputs
        .iter()
        .find(|input| input.isa.triple() != isa.triple())
    {
        bail!(
            "{first} is for {}, but {} is for {}; choose one with --target",
            isa.triple(),
            other.definition,
            other.isa.triple()
        );
    }
    let builder = ObjectBuilder::new(isa.clone(), "gantry", default_libcall_names())
        .with_context(|| format!("cannot write an object for {}", isa.triple()))?;
    let mut module = crate::wrap(ObjectModule::new(builder));
    symbols.declare(&mut module)?;
    for ((id, context), input) in (0..).map(FuncId::from_u32).zip(contexts).zip(inputs) {
        in_cranelift("object writer", || Ok(module.define_compiled(id, context)?))
            .flatten()
            .with_context(|| input.definition.to_string())?;
    }
    Ok(in_cranelift("object writer", || module.finish().emit())??)
}
