//! Carries out the `test` commands of one file.

use super::child::Event;
use super::{Args, test_compile, test_run};
use crate::cli::compiler::Compiler;
use crate::cli::setup::Setup;
use crate::cli::source::{File, Source};
use anyhow::{Result, anyhow, bail};
use cranelift_codegen::isa::CallConv;
use std::path::Path;

/// What a test command works on.
pub struct Test<'a> {
    pub args: &'a Args,
    pub path: &'a Path,
    pub source: &'a Source,
    pub file: File<'a>,
    /// The file's x86-64 `target` lines.
    pub targets: Vec<Setup>,
    pub compiler: Compiler,
}

pub fn run(args: &Args, path: &Path) {
    if let Err(error) = test(args, path) {
        Event::fail(error);
    }
    Event::Finished.send();
}

fn test(args: &Args, path: &Path) -> Result<()> {
    let source = Source::read(path)?;
    let file = source.parse(CallConv::Fast)?;
    let mut targets = Setup::of_header(&source)?;
    targets.retain(Setup::is_x64);
    let mut options = args.backend.gantry.options();
    options.verify = true;
    // A `test` line is the only place in a header where the reader accepts unknown words.
    let mut commands = Vec::new();
    for words in &file.commands {
        let [name @ ("run" | "compile"), ref flags @ ..] = words[..] else {
            continue;
        };
        let mut options = options.clone();
        let mut expect = test_compile::Expect::Checks;
        let mut disabled = Vec::new();
        for &flag in flags {
            match (name, flag) {
                _ if let Some(rule) = flag.strip_prefix("disable-rule=") => disabled.push(rule),
                (_, "contract-fma") => options.contract_fma = true,
                (_, "reassociate-floats") => options.reassociate_floats = true,
                (_, "regalloc2") => options.use_regalloc2 = true,
                ("compile", "precise-output") => expect = test_compile::Expect::Listing,
                ("compile", "expect-fail") => expect = test_compile::Expect::Failure,
                _ => bail!("{}: `test {name}` has no option `{flag}`", source.name),
            }
        }
        let mut compiler = args.backend.compiler(options);
        for rule in disabled {
            let refusal = |reason| anyhow!("{}: `{rule}`: {reason}", source.name);
            compiler.disable(rule).map_err(refusal)?;
        }
        commands.push((name, expect, compiler));
    }
    if commands.is_empty() {
        Event::Omitted("no `test run` or `test compile`".to_owned()).send();
    } else if targets.is_empty() {
        Event::Omitted("no x86-64 target".to_owned()).send();
        return Ok(());
    }

    let mut test = Test {
        args,
        path,
        source: &source,
        file,
        targets,
        compiler: Compiler::Stock,
    };
    for (name, expect, compiler) in commands {
        test.compiler = compiler;
        match name {
            "run" => test_run::run(&test),
            _ => test_compile::run(&test, expect),
        }?;
    }
    Ok(())
}
