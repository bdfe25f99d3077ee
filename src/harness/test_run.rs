//! `test run`: executes a file's functions at each CPU and optimisation level.

use super::child::Event;
use super::coverage::{self, Fired};
use super::plan::{self, Configuration};
use super::worker::Test;
use crate::cli::directive::Directive;
use crate::cli::jit::Jit;
use anyhow::Result;
use cranelift_codegen::isa::OwnedTargetIsa;

pub fn run(test: &Test) -> Result<()> {
    let directives = test
        .file
        .definitions
        .iter()
        .map(Directive::all_of)
        .collect::<Result<Vec<_>>>()?;
    let executed = coverage::executed(&test.file.definitions, &directives);
    for Configuration {
        description,
        isa,
        runs,
    } in plan::configurations(test)?
    {
        Event::Settings(description).send();
        if runs {
            Event::Tested.send();
            run_with(test, &isa, &directives, &executed).unwrap_or_else(Event::fail);
        } else if test.args.unfired_rules {
            coverage::evaluate(test, &*isa, &executed);
        }
    }
    Ok(())
}

fn run_with(
    test: &Test,
    isa: &OwnedTargetIsa,
    directives: &[Vec<Directive>],
    executed: &[bool],
) -> Result<()> {
    let definitions = &test.file.definitions;
    let functions = definitions
        .iter()
        .map(|definition| definition.func.clone())
        .collect();
    let place = |index: usize| definitions[index].to_string();
    let jit = Jit::with(&test.compiler, isa, functions, place, |index, func| {
        Event::Step(format!("{}: compiling it", place(index))).send();
        let mut fired = Fired::default();
        let compiled = test
            .compiler
            .compile_observed(func, &**isa, &mut fired, |_| {});
        if test.args.unfired_rules && executed[index] && compiled.is_ok() {
            fired.send();
        }
        Ok(compiled
            .map_err(|error| Event::fail(definitions[index].locate(error)))
            .ok())
    })?;

    for (index, directives) in directives
        .iter()
        .enumerate()
        .filter(|(index, _)| jit.has(*index))
    {
        for directive in directives {
            let place = definitions[index].at(directive.line);
            Event::Step(format!("{place}: {}", directive.text)).send();
            match directive.judge(&jit.call(index, &directive.args)) {
                Ok(None) => {}
                Ok(Some(printed)) => Event::Printed(printed).send(),
                Err(error) => Event::fail(error.context(place)),
            }
        }
    }
    Ok(())
}
