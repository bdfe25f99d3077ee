//! `gantry compile`.

use super::Usage;
use super::compiler::BackendArgs;
use super::listing::{self, Listing};
use super::parallel::{Jobs, Progress};
use super::setup::TargetArgs;
use super::source::{self, Definition, Source};
use super::symbols::{Symbols, symbol};
use anyhow::{Context as _, Result, anyhow, bail, ensure};
use cranelift_codegen::Context;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_module::{FuncId, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// The settings that hold unless the file or the command line says otherwise.
const DEFAULTS: &[&str] = &["opt_level=speed", "is_pic", listing::SETTING];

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

/// A function to compile, with the settings of its file.
pub struct Input<'a> {
    pub definition: Definition<'a>,
    pub isa: OwnedTargetIsa,
}

pub fn read_all(paths: &[PathBuf]) -> Result<Vec<Source>> {
    source::find(paths)?
        .iter()
        .map(|path| Source::read(path))
        .collect()
}

/// Every function in `sources`, with the settings that `gantry compile` gives it.
pub fn inputs<'a>(
    sources: &'a [Source],
    target: &TargetArgs,
    jobs: &Jobs,
) -> Result<Vec<Input<'a>>> {
    let files = jobs.map(sources.iter().collect(), |source| -> Result<_> {
        let setup = target.choose(source, DEFAULTS)?;
        let definitions = source.parse(setup.call_conv())?.definitions;
        let isa = setup.isa().with_context(|| source.name.clone())?;
        Ok(definitions.into_iter().map(move |definition| Input {
            definition,
            isa: isa.clone(),
        }))
    });
    let inputs: Vec<_> = files
        .into_iter()
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .flatten()
        .collect();
    ensure!(!inputs.is_empty(), "{}: no functions", sources[0].name);
    Ok(inputs)
}

pub fn run(args: &Args) -> Result<ExitCode> {
    args.target.check()?;
    if let Some(output) = &args.output {
        refuse_to_overwrite(output, &args.files)?;
    }
    let compiler = args.backend.compiler(args.backend.gantry.options());
    let sources = read_all(&args.files)?;
    let inputs = inputs(&sources, &args.target, &args.jobs)?;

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

    if let Some(output) = &args.output {
        let object = object(&inputs, &contexts, &symbols)?;
        std::fs::write(output, object)
            .with_context(|| format!("cannot write {}", output.display()))?;
    }
    if args.asm {
        let mut out = BufWriter::new(std::io::stdout().lock());
        for (input, context) in inputs.iter().zip(&contexts) {
            let listing = Listing::new(context, &*input.isa, &symbols)?;
            writeln!(out, "{}:\n{listing}", symbol(&context.func.name))?;
        }
        out.flush()?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Keeps a slip of the hand from replacing CLIF by a command's output.
pub fn refuse_to_overwrite(output: &Path, inputs: &[PathBuf]) -> Result<()> {
    if let Ok(existing) = output.canonicalize()
        && source::find(inputs)?
            .iter()
            .any(|input| input.canonicalize().is_ok_and(|input| input == existing))
    {
        bail!(Usage(format!(
            "the output {} is also an input",
            output.display()
        )));
    }
    Ok(())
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
        super::compiler::catch_panic(|| Ok(module.define_compiled(id, context)?))
            .flatten()
            .with_context(|| input.definition.to_string())?;
    }
    Ok(super::compiler::catch_panic(|| module.finish().emit())??)
}
