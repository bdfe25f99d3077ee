//! The functions that `compile`, `compare` and `explain` work on, all with the same settings.

use super::Usage;
use super::listing;
use super::parallel::Jobs;
use super::setup::TargetArgs;
use super::source::{self, Definition, Source};
use super::symbols::symbol;
use anyhow::{Context as _, Result, bail, ensure};
use cranelift_codegen::ir::Opcode;
use cranelift_codegen::isa::{CallConv, OwnedTargetIsa};
use std::collections::BTreeSet;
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
        let setup = target.choose(source)?;
        Ok((source, source.parse(setup.call_conv())?.definitions, setup))
    });
    let files = files.into_iter().collect::<Result<Vec<_>>>()?;
    let needed = needed_settings(files.iter().flat_map(|(_, definitions, _)| definitions));
    let defaults = [DEFAULTS, defaults, &needed].concat();
    let mut inputs = Vec::new();
    for (source, definitions, setup) in files {
        let isa = setup
            .with_defaults(&defaults)
            .isa()
            .with_context(|| source.name.clone())?;
        inputs.extend(definitions.into_iter().map(|definition| Input {
            definition,
            isa: isa.clone(),
        }));
    }
    ensure!(!inputs.is_empty(), "{}: no functions", sources[0].name);
    Ok(inputs)
}

/// The settings that a program takes for granted. CLIF that a compiler has dumped, such as
/// Wasmtime's, has no `set` lines.
pub fn needed_settings<'a>(
    definitions: impl IntoIterator<Item = &'a Definition<'a>>,
) -> Vec<&'static str> {
    use Opcode::{GetFramePointer, GetReturnAddress, ReturnCall, ReturnCallIndirect};
    let mut settings = BTreeSet::new();
    for Definition { func, .. } in definitions {
        // Whoever reads one frame pointer may walk them all.
        let mut opcodes = source::insts(func).map(|inst| func.dfg.insts[inst].opcode());
        if opcodes.any(|op| {
            matches!(
                op,
                GetFramePointer | GetReturnAddress | ReturnCall | ReturnCallIndirect
            )
        }) {
            settings.insert("preserve_frame_pointers");
        }
        // This convention is Cranelift's own, so no C caller can disagree about its results.
        if func.signature.call_conv == CallConv::Tail {
            settings.insert("enable_multi_ret_implicit_sret");
        }
    }
    settings.into_iter().collect()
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
