//! The `;;!` lines with which Wasmtime's own scripts start.

use crate::engine::ALL_FEATURES;
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use wasmtime::WasmFeatures as F;

/// What a script with a header has without asking.
const BASE: F = F::WASM1
    .union(F::MULTI_VALUE)
    .union(F::SIGN_EXTENSION)
    .union(F::SATURATING_FLOAT_TO_INT);

/// A feature, and one that it builds on. No row adds to the first column of an earlier one.
const IMPLIED: [(F, F); 5] = [
    (F::GC, F::FUNCTION_REFERENCES),
    (F::FUNCTION_REFERENCES, F::REFERENCE_TYPES),
    (F::EXCEPTIONS, F::REFERENCE_TYPES),
    (F::REFERENCE_TYPES, F::BULK_MEMORY),
    (F::RELAXED_SIMD, F::SIMD),
];

/// What a script asks of its engine.
pub struct Needs {
    pub features: F,
    pub canonical_nans: bool,
    pub branch_hints: bool,
    /// Something that this build of Wasmtime does not have.
    pub lacking: Option<String>,
}

impl Needs {
    pub fn of_features(features: F) -> Needs {
        Needs {
            features,
            canonical_nans: false,
            branch_hints: false,
            lacking: None,
        }
    }

    /// A script without a header gets every feature.
    pub fn of_script(text: &str) -> Result<Needs> {
        let lines = text.lines().map_while(|line| line.strip_prefix(";;!"));
        let header = Vec::from_iter(lines).join("\n");
        if header.is_empty() {
            return Ok(Needs::of_features(ALL_FEATURES));
        }
        let options: BTreeMap<String, bool> =
            toml::from_str(&header).context("bad `;;!` header")?;
        let mut needs = Needs::of_features(BASE);
        for (name, _) in options.into_iter().filter(|&(_, on)| on) {
            match name.as_str() {
                // These two are for Wasmtime's test runner.
                "hogs_memory" | "spec_test" => {}
                "nan_canonicalization" => needs.canonical_nans = true,
                "branch_hinting" => needs.branch_hints = true,
                _ if name.starts_with("component_model") => needs.lacking = Some(name),
                _ => {
                    let feature = F::from_name(&name.to_uppercase())
                        .with_context(|| format!("unknown feature `{name}` in the `;;!` header"))?;
                    match ALL_FEATURES.contains(feature) {
                        true => needs.features |= feature,
                        false => needs.lacking = Some(name),
                    }
                }
            }
        }
        for (feature, implied) in IMPLIED {
            if needs.features.contains(feature) {
                needs.features |= implied;
            }
        }
        Ok(needs)
    }
}
