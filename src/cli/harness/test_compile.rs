//! `test compile`: holds each function's code against what the file expects.

use super::child::Event;
use super::plan;
use super::worker::Test;
use crate::cli::listing::{self, Listing};
use crate::cli::setup::Setup;
use crate::cli::source::{Comment, Definition};
use crate::cli::symbols::Symbols;
use anyhow::{Context as _, Result, anyhow, bail, ensure};
use cranelift_codegen::CodegenError;
use cranelift_codegen::isa::TargetIsa;
use filecheck::{CheckerBuilder, NO_VARIABLES};
use std::ops::Range;

/// The comment that opens a function's expected listing.
const HEADING: &str = "; Assembly";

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
    let mut listings = vec![Vec::new(); test.file.definitions.len()];
    let mut complete = true;
    for target in &test.targets {
        // What a file expects holds only for its own CPUs, so `--cpu` does not apply.
        let setup = target
            .clone()
            .with(&test.args.target.set)
            .with(&[listing::SETTING]);
        let isa = setup.isa()?;
        Event::Settings(plan::describe(&setup, &*isa)).send();
        for (definition, listings) in test.file.definitions.iter().zip(&mut listings) {
            Event::Step(format!("{definition}: compiling it")).send();
            match check(test, expect, definition, &*isa) {
                Ok(listing) => listings.extend(
                    listing
                        .iter()
                        .flat_map(|listing| as_comments(listing, test, &setup)),
                ),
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
        return bless(test, &listings);
    }
    Event::Settings(String::new()).send();
    for (definition, listing) in test.file.definitions.iter().zip(&listings) {
        if let Err(error) = compare(expected(definition), listing) {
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
    let compiled = test.compiler.compile(definition.func.clone(), isa);
    let context = match (compiled, expect) {
        (Ok(_), Expect::Failure) => {
            bail!("{definition}: compiles, but the file says `expect-fail`")
        }
        (Err(error), Expect::Failure) if is_refusal(&error) => return Ok(None),
        (compiled, _) => compiled.map_err(|error| definition.locate(error))?,
    };
    if test.args.no_expect {
        return Ok(None);
    }
    let listing = Listing::new(&context, isa, &Symbols::default())?;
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

/// Whether an error is the clean refusal that `expect-fail` asks for, not a fault in the backend.
fn is_refusal(error: &anyhow::Error) -> bool {
    match error.downcast_ref() {
        Some(CodegenError::Verifier(errors)) => !errors
            .0
            .iter()
            .any(|e| e.message.starts_with("internal error")),
        other => other.is_some(),
    }
}

/// A listing as the file holds it. With several targets, each has a heading of its own.
fn as_comments(listing: &Listing, test: &Test, setup: &Setup) -> Vec<String> {
    let heading = match test.targets.len() {
        1 => format!("{HEADING}:"),
        _ => format!("{HEADING} for {}:", setup.cpu_name()),
    };
    let lines = listing.lines.iter().map(|line| format!("; {}", line.text));
    [heading].into_iter().chain(lines).collect()
}

/// The comments that hold a function's expected listing.
fn expected<'a>(definition: &'a Definition) -> &'a [Comment<'a>] {
    let is_heading =
        |comment: &Comment| comment.text.starts_with(HEADING) && comment.text.ends_with(':');
    let comments = &definition.comments[..];
    let comments = &comments[comments
        .iter()
        .position(is_heading)
        .unwrap_or(comments.len())..];
    let listed = comments.iter().enumerate().take_while(|&(index, comment)| {
        let is_line = comment.text.starts_with(";   ") || comment.text.starts_with("; .");
        comment.line == comments[0].line + index && (is_line || is_heading(comment))
    });
    &comments[..listed.count()]
}

fn compare(expected: &[Comment], got: &[String]) -> Result<()> {
    let expected: Vec<_> = expected.iter().map(|comment| comment.text).collect();
    if expected == got {
        return Ok(());
    }
    ensure!(
        !expected.is_empty(),
        "no `{HEADING}:` block follows it; --bless writes one"
    );
    let width = expected
        .iter()
        .map(|line| line.len())
        .fold("expected".len(), usize::max);
    let mut table = format!(
        "the code differs; --bless accepts it\n{:width$}   got",
        "expected"
    );
    for row in 0..expected.len().max(got.len()) {
        let (left, right) = (
            expected.get(row).map_or("", |line| line),
            got.get(row).map_or("", |line| line),
        );
        table += &format!(
            "\n{left:width$} {} {right}",
            if left == right { ' ' } else { '|' }
        );
    }
    Err(anyhow!(table))
}

/// Writes each function's listing after it, and leaves every other byte of the file alone.
fn bless(test: &Test, listings: &[Vec<String>]) -> Result<()> {
    let name = &test.source.name;
    let original =
        std::fs::read_to_string(test.path).with_context(|| format!("cannot bless {name}"))?;
    let line_end = if original.contains("\r\n") {
        "\r\n"
    } else {
        "\n"
    };
    let mut lines: Vec<_> = original.split_inclusive('\n').map(str::to_owned).collect();
    if let Some(last) = lines.last_mut().filter(|last| !last.ends_with('\n')) {
        *last += line_end;
    }
    for (definition, listing) in test.file.definitions.iter().zip(listings).rev() {
        let replaced: Range<usize> = match expected(definition) {
            [] => definition.last_line()..definition.last_line(),
            old @ [first, ..] => first.line - 1..first.line - 1 + old.len(),
        };
        lines.splice(
            replaced,
            listing.iter().map(|line| format!("{line}{line_end}")),
        );
    }
    let blessed = lines.concat();
    if blessed != original {
        std::fs::write(test.path, blessed).with_context(|| format!("cannot write {name}"))?;
        Event::Printed("blessed".to_owned()).send();
    }
    Ok(())
}
