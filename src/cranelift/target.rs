//! Reads a [`Target`] off Cranelift's own x86-64 backend.

use super::release::RELEASE;
use crate::table::Table;
use crate::target::Target;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::{self, Configurable, Flags};
use iced_x86::CpuidFeature;
use std::cell::Cell;
use std::hash::{Hash, Hasher};

/// What stands before the true level in the name of an ISA whose flags say `none`.
pub const HIDDEN_LEVEL: &str = " opt_level=";

/// Cranelift's ISA flags, and the features that each one grants.
const FEATURES: &[(&str, CpuidFeature)] = &[
    ("has_sse3", CpuidFeature::SSE3),
    ("has_ssse3", CpuidFeature::SSSE3),
    ("has_sse41", CpuidFeature::SSE4_1),
    ("has_sse42", CpuidFeature::SSE4_2),
    ("has_cmpxchg16b", CpuidFeature::CMPXCHG16B),
    ("has_popcnt", CpuidFeature::POPCNT),
    ("has_lzcnt", CpuidFeature::LZCNT),
    ("has_bmi1", CpuidFeature::BMI1),
    ("has_bmi2", CpuidFeature::BMI2),
    ("has_avx", CpuidFeature::AVX),
    ("has_avx2", CpuidFeature::AVX2),
    ("has_fma", CpuidFeature::FMA),
    ("has_avx_vnni", CpuidFeature::AVX_VNNI),
    ("has_avx512f", CpuidFeature::AVX512F),
    ("has_avx512vl", CpuidFeature::AVX512VL),
    ("has_avx512dq", CpuidFeature::AVX512DQ),
    ("has_avx512bitalg", CpuidFeature::AVX512_BITALG),
    ("has_avx512vbmi", CpuidFeature::AVX512_VBMI),
    ("has_avx512vnni", CpuidFeature::AVX512_VNNI),
];

/// The target of the last function on a thread.
struct Latest {
    description: Vec<u8>,
    target: Target,
}

thread_local! {
    static LATEST: Cell<Option<Box<Latest>>> = const { Cell::new(None) };
}

/// Keeps every byte that it is given, so that no two ISAs are taken for one.
struct Description(Table<u8>);

impl Hasher for Description {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("the bytes themselves are compared")
    }
}

impl Target {
    /// Lends the ISA's target to `work`. Reading it anew would take much of a small function's time.
    pub(super) fn with<R>(isa: &dyn TargetIsa, work: impl FnOnce(&Target) -> R) -> R {
        let mut description = Description(Table::new());
        let key = (
            isa.name(),
            isa.triple(),
            isa.flags(),
            isa.isa_flags_hash_key(),
        );
        key.hash(&mut description);
        let latest = LATEST
            .take()
            .filter(|latest| latest.description == *description.0);
        let latest = latest.unwrap_or_else(|| {
            Box::new(Latest {
                description: description.0.to_vec(),
                target: Target::new(isa),
            })
        });
        let result = work(&latest.target);
        LATEST.set(Some(latest));
        result
    }

    pub fn new(isa: &dyn TargetIsa) -> Target {
        let flags = isa.isa_flags().into_iter();
        let features = flags
            .filter(|flag| flag.as_bool() == Some(true))
            .filter_map(|flag| Some(FEATURES.iter().find(|(name, _)| *name == flag.name)?.1));
        let flags = match isa.name().split_once(HIDDEN_LEVEL) {
            Some((_, level)) => at_level(isa.flags(), level),
            None => isa.flags().clone(),
        };
        Target::with_features(isa.triple().clone(), flags, RELEASE, features)
    }
}

/// The same settings, but for `opt_level`.
pub fn at_level(flags: &Flags, level: &str) -> Flags {
    let mut builder = settings::builder();
    for flag in flags.iter() {
        let value = if flag.name == "opt_level" {
            level.to_owned()
        } else {
            flag.value_string()
        };
        builder
            .set(flag.name, &value)
            .expect("the setting is Cranelift's own");
    }
    Flags::new(builder)
}

#[cfg(test)]
mod tests {
    use super::*;
    use cranelift_codegen::isa;

    #[test]
    fn each_isa_gets_its_own_target() {
        let (linux, windows) = ("x86_64-unknown-linux-gnu", "x86_64-pc-windows-msvc");
        for (triple, has_avx, is_pic) in [
            (linux, false, false),
            (linux, true, false),
            (linux, true, true),
            (windows, true, true),
            (linux, false, false),
        ] {
            let (mut cpu, mut flags) = (isa::lookup_by_name(triple).unwrap(), settings::builder());
            cpu.set("has_avx", &has_avx.to_string()).unwrap();
            flags.set("is_pic", &is_pic.to_string()).unwrap();
            Target::with(&*cpu.finish(Flags::new(flags)).unwrap(), |target| {
                assert_eq!(target.triple.to_string(), triple);
                assert_eq!(target.has(CpuidFeature::AVX), has_avx);
                assert_eq!(target.flags.is_pic(), is_pic);
            });
        }
    }
}
