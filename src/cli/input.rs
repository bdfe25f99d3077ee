//! The functions that `compile`, `compare` and `explain` work on, all with the same settings.

use super::Usage;
use super::listing;
use super::parallel::Jobs;
use super::setup::TargetArgs;
use super::source::{self, Definition, Source};
use super::symbols::symbol;
use anyhow::{Context as _, Result, bail, ensure};
use cranelift_codegen::isa::OwnedTargetIsa;
use std::path::{Path, PathBuf};

/// The settings that hold unless the file or the command line says otherwise.
const DEFAULTS: &[&str] = &["opt_level=speed", "is_pic", listing::SETTING];

/// How many names a message offers in place of one that is not there.
const NAMES_OFFERED: usize = 10;

/// A function to compile, with the settings of its file.
pub struct Input<'a> {
    pub definition: Definition<'a>,
    pub isa: OwnedTargetIsa,
}

pub fn read(paths: &[PathBuf]) -> Result<Vec<Source>> {
    source::find(paths)?
        .iter()
        .map(|path| Source::read(path))
        .collect()
}

/// Every function in `sources`. `defaults` are settings that a command adds to the usual ones.
pub fn parse<'a>(
    sources: &'a [Source],
    target: &TargetArgs,
    defaults: &[&str],
    jobs: &Jobs,
) -> Result<Vec<Input<'a>>> {
    let files = jobs.map(sources.iter().collect(), |source| -> Result<_> {
        let setup = target.choose(source, &[DEFAULTS, defaults].concat())?;
        let definitions = source.parse(setup.call_conv())?.definitions;
        let isa = setup.isa().with_context(|| source.name.clone())?;
        Ok(definitions.into_iter().map(move |definition| Input {
            definition,
            isa: isa.clone(),
        }))
    });
    let files = files.into_iter().collect::<Result<Vec<_>>>()?;
    let inputs: Vec<_> = files.into_iter().flatten().collect();
    ensure!(!inputs.is_empty(), "{}: no functions", sources[0].name);
    Ok(inputs)
}

/// Keeps the functions that `--function` names.
pub fn select<'a>(inputs: Vec<Input<'a>>, name: Option<&str>) -> Result<Vec<Input<'a>>> {
    let Some(name) = name else { return Ok(inputs) };
    let name_of = |input: &Input| symbol(&input.definition.func.name);
    let (chosen, others): (Vec<_>, Vec<_>) = inputs
        .into_iter()
        .partition(|input| name_of(input) == symbol(name));
    if chosen.is_empty() {
        let mut names: Vec<_> = others.iter().take(NAMES_OFFERED).map(name_of).collect();
        names.extend((others.len() > NAMES_OFFERED).then(|| "...".to_owned()));
        bail!(
            "no function is named `{name}`; the input has {}",
            names.join(", ")
        );
    }
    Ok(chosen)
}

/// Keeps a slip of the hand from replacing CLIF by a command's output.
pub fn refuse_to_overwrite(output: Option<&Path>, inputs: &[PathBuf]) -> Result<()> {
    if let Some(output) = output
        && let Ok(existing) = output.canonicalize()
        && (source::find(inputs)?.iter())
            .any(|input| input.canonicalize().is_ok_and(|input| input == existing))
    {
        bail!(Usage(format!(
            "the output {} is also an input",
            output.display()
        )));
    }
    Ok(())
}
