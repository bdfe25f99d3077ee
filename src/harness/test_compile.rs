//! `test compile`: holds each function's code against what the file expects.

use super::assembly;
use super::child::Event;
use super::coverage::Fired;
use super::worker::Test;
use crate::cli::compiler::{Compiler, is_refusal};
use crate::cli::listing::{self, Listing};
use crate::cli::source::Definition;
use crate::cli::symbols::Symbols;
use crate::rules::RULES;
use crate::watch::Step;
use anyhow::{Context as _, Result, bail, ensure};
use cranelift_codegen::isa::TargetIsa;
use filecheck::{CheckerBuilder, NO_VARIABLES};

#[derive(Clone, Copy, PartialEq)]
pub enum Expect {
    /// The filecheck lines match.
    Checks,
    /// The listing is the one that follows the function.
    Listing,
    /// Compilation gives an error.
    Failure,
}

pub fn run(test: &Test, expect: Expect) -> Result<()> {
    Event::Tested.send();
    let mut blocks = vec![Vec::new(); test.file.definitions.len()];
    let mut complete = true;
    for target in &test.targets {
        // What a file expects holds only for its own CPUs, so `--cpu` does not apply.
        let setup = target
            .clone()
            .with(&test.args.target.set)
            .with(&[listing::SETTING]);
        let isa = setup.isa()?;
        let cpu = (test.targets.len() > 1).then(|| setup.cpu_name());
        Event::Settings(setup.describe(&*isa)).send();
        for (definition, block) in test.file.definitions.iter().zip(&mut blocks) {
            Event::Step(format!("{definition}: compiling it")).send();
            match check(test, expect, definition, &*isa) {
                Ok(None) => {}
                Ok(Some(listing)) => block.extend(assembly::as_comments(&listing, cpu.as_deref())),
                Err(error) => {
                    complete = false;
                    Event::fail(error);
                }
            }
        }
    }
    if expect != Expect::Listing || test.args.no_expect || !complete {
        return Ok(());
    }
    if test.args.bless {
        return bless(test, &blocks);
    }
    Event::Settings(String::new()).send();
    for (definition, block) in test.file.definitions.iter().zip(&blocks) {
        if let Err(error) = assembly::compare(definition, block) {
            Event::fail(error.context(definition.to_string()));
        }
    }
    Ok(())
}

/// Compiles and checks one function. Returns its listing if that is still to be compared.
fn check(
    test: &Test,
    expect: Expect,
    definition: &Definition,
    isa: &dyn TargetIsa,
) -> Result<Option<Listing>> {
    let mut fired = Fired::default();
    let compiled =
        (test.compiler).compile_observed(definition.func.clone(), isa, &mut fired, |_| {});
    let compiled = match (compiled, expect) {
        (Ok(_), Expect::Failure) => {
            bail!("{definition}: compiles, but the file says `expect-fail`")
        }
        (Err(error), Expect::Failure) if is_refusal(&error) => return Ok(None),
        (compiled, _) => compiled.map_err(|error| definition.locate(error))?,
    };
    if test.args.no_expect {
        return Ok(None);
    }
    if !matches!(test.compiler, Compiler::Stock) {
        check_fired(definition, &fired)?;
    }
    let listing = Listing::new(&compiled, isa, &Symbols::default())?;
    if expect == Expect::Listing {
        return Ok(Some(listing));
    }
    let mut builder = CheckerBuilder::new();
    for comment in test.file.preamble.iter().chain(&definition.comments) {
        builder
            .directive(comment.text)
            .with_context(|| definition.at(comment.line))?;
    }
    let explained = builder.finish().explain(&listing.to_string(), NO_VARIABLES);
    let (matched, explanation) = explained.with_context(|| definition.to_string())?;
    ensure!(
        matched,
        "{definition}: the filecheck lines do not match\n{explanation}"
    );
    Ok(None)
}

/// Holds the function's `; fires:` and `; never:` lines against the rules and steps that fired.
fn check_fired(definition: &Definition, fired: &Fired) -> Result<()> {
    for comment in &definition.comments {
        let text = comment.text.trim_start_matches([';', ' ', '\t']);
        let (is_expected, names) = match text.split_once(':') {
            Some(("fires", names)) => (true, names),
            Some(("never", names)) => (false, names),
            _ => continue,
        };
        let place = definition.at(comment.line);
        for name in names.split([',', ' ', '\t']).filter(|it| !it.is_empty()) {
            let is_known = RULES.iter().any(|rule| rule.name == name)
                || Step::ALL.iter().any(|step| step.name() == name);
            ensure!(is_known, "{place}: no rule or step is named `{name}`");
            ensure!(
                fired.names.contains(name) == is_expected,
                "{place}: {name} {}",
                if is_expected {
                    "does not fire"
                } else {
                    "fires"
                }
            );
        }
    }
    Ok(())
}

fn bless(test: &Test, blocks: &[Vec<String>]) -> Result<()> {
    let blessed = assembly::replace(test.source, &test.file.definitions, blocks);
    if blessed != test.source.bytes {
        std::fs::write(test.path, blessed)
            .with_context(|| format!("cannot write {}", test.source.name))?;
        Event::Printed("blessed".to_owned()).send();
    }
    Ok(())
}
