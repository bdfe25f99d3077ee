//! `gantry run`.

use super::compiler::BackendArgs;
use super::directive::Directive;
use super::input::needed_settings;
use super::jit::{self, Jit};
use super::setup::TargetArgs;
use super::source::Source;
use anyhow::{Context as _, Result, ensure};
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// A CLIF file, or `-` for standard input
    file: PathBuf,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    backend: BackendArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    args.target.check()?;
    let compiler = args.backend.compiler(args.backend.gantry.options());
    let source = Source::read(&args.file)?;
    let mut setup = args.target.choose(&source)?;
    if setup.cpu.is_none() && setup.features.is_empty() && setup.is_x64() {
        setup = setup.on_cpu("native");
    }
    let definitions = source.parse(setup.call_conv())?.definitions;
    let directives = definitions
        .iter()
        .map(Directive::all_of)
        .collect::<Result<Vec<_>>>()?;
    let any = directives.iter().any(|list| !list.is_empty());
    ensure!(
        any,
        "{}: no `; run:`, `; trap:` or `; print:` line to carry out",
        source.name
    );

    let setup = setup.with_defaults(&needed_settings(&definitions));
    let isa = jit::isa(&setup.with_defaults(&["opt_level=speed"]))
        .with_context(|| source.name.clone())?;
    let functions = definitions
        .iter()
        .map(|definition| definition.func.clone())
        .collect();
    let jit = Jit::with(
        &compiler,
        &isa,
        functions,
        |index| definitions[index].to_string(),
        |index, func| {
            compiler
                .compile(func, &*isa)
                .map(Some)
                .map_err(|e| definitions[index].locate(e))
        },
    )?;

    let (mut passed, mut failed) = (0, 0);
    for (index, directives) in directives.iter().enumerate() {
        for directive in directives {
            match directive.judge(&jit.call(index, &directive.args)) {
                Ok(None) => passed += 1,
                Ok(Some(printed)) => writeln!(std::io::stdout(), "{printed}")?,
                Err(error) => {
                    failed += 1;
                    eprintln!("{}: {error}", definitions[index].at(directive.line));
                }
            }
        }
    }
    if passed + failed > 0 {
        writeln!(std::io::stdout(), "{passed} passed, {failed} failed")?;
    }
    Ok(super::status(failed))
}
