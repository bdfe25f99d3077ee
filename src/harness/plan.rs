//! Chooses the CPUs and optimisation levels at which a `test run` file runs.

use super::child::Event;
use super::worker::Test;
use crate::cli::jit;
use crate::cli::setup::{self, LEVELS, Setup};
use crate::cli::source::{Definition, insts};
use anyhow::Result;
use cranelift_codegen::ir::{Function, Inst, Opcode, types};
use cranelift_codegen::isa::OwnedTargetIsa;
use std::collections::HashSet;

pub struct Configuration {
    pub description: String,
    pub isa: OwnedTargetIsa,
    /// Whether this machine has all of its CPU features.
    pub runs: bool,
}

/// Each distinct configuration of the backend that applies to the file.
pub fn configurations(test: &Test) -> Result<Vec<Configuration>> {
    let needs = needed_features(&test.file.definitions);
    let levels = LEVELS.iter().flat_map(|level| {
        test.targets
            .iter()
            .map(|target| target.clone().on_cpu(level))
    });
    let own = test.targets.iter().cloned().map(|setup| (setup, &[][..]));
    let candidates = levels.map(|setup| (setup, &needs[..])).chain(own);

    let mut seen = HashSet::new();
    let mut configurations = Vec::new();
    for (setup, own_needs) in candidates {
        let setup = test.args.target.apply(setup);
        let needs = if test.args.target.cpu.is_some() {
            &needs
        } else {
            own_needs
        };
        let cpu = setup.cpu_name();
        let isa = setup.isa()?;
        if let Some((opcode, feature)) = needs
            .iter()
            .find(|(_, feature)| !setup::has(&*isa, feature))
        {
            Event::Omitted(format!("{cpu}: {opcode} needs {feature}")).send();
            continue;
        }
        let runs = jit::check_host(&*isa)
            .map_err(|error| Event::Omitted(format!("{cpu}: {error}")).send())
            .is_ok();
        for setup in optimisation_levels(setup) {
            let isa = if runs { jit::isa(&setup) } else { setup.isa() }?;
            if seen.insert(setup::fingerprint(&*isa)) {
                configurations.push(Configuration {
                    description: setup.describe(&*isa),
                    isa,
                    runs,
                });
            }
        }
    }
    Ok(configurations)
}

fn optimisation_levels(setup: Setup) -> Vec<Setup> {
    if setup.sets("opt_level") {
        return vec![setup];
    }
    vec![
        setup.clone().with(&["opt_level=none"]),
        setup.with(&["opt_level=speed"]),
    ]
}

/// The operations that are defined only on CPUs with some feature, each with that feature.
fn needed_features(definitions: &[Definition]) -> Vec<(Opcode, &'static str)> {
    let mut needs = Vec::new();
    for Definition { func, .. } in definitions {
        needs.extend(
            insts(func).filter_map(|inst| {
                Some((func.dfg.insts[inst].opcode(), needed_feature(func, inst)?))
            }),
        );
    }
    needs
}

fn needed_feature(func: &Function, inst: Inst) -> Option<&'static str> {
    match func.dfg.insts[inst].opcode() {
        Opcode::X86Pshufb | Opcode::X86Pmulhrsw | Opcode::X86Pmaddubsw => Some("has_ssse3"),
        Opcode::Blendv => Some("has_sse41"),
        Opcode::AtomicLoad | Opcode::AtomicStore | Opcode::AtomicRmw | Opcode::AtomicCas => {
            (func.dfg.ctrl_typevar(inst) == types::I128).then_some("has_cmpxchg16b")
        }
        _ => None,
    }
}
