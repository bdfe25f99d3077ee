//! What a function is compiled for: Cranelift's settings and the CPU's features.

use crate::machine::Form;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::Flags;
use iced_x86::CpuidFeature;
use target_lexicon::Triple;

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

/// What every x86-64 CPU has.
const BASELINE: &[CpuidFeature] = &[
    CpuidFeature::INTEL8086,
    CpuidFeature::INTEL186,
    CpuidFeature::INTEL286,
    CpuidFeature::INTEL386,
    CpuidFeature::INTEL486,
    CpuidFeature::X64,
    CpuidFeature::CMOV,
    CpuidFeature::MULTIBYTENOP,
    CpuidFeature::SSE,
    CpuidFeature::SSE2,
];

/// Features whose instructions are VEX-encoded, and so unusable without AVX.
const NEED_AVX: &[CpuidFeature] = &[
    CpuidFeature::AVX2,
    CpuidFeature::FMA,
    CpuidFeature::AVX_VNNI,
];

#[derive(Clone)]
pub struct Target {
    pub triple: Triple,
    pub flags: Flags,
    /// One bit for each [`CpuidFeature`].
    features: [u64; 4],
}

impl Target {
    /// Reads the settings of Cranelift's own x86-64 backend.
    pub fn new(isa: &dyn TargetIsa) -> Target {
        let mut target = Target {
            triple: isa.triple().clone(),
            flags: isa.flags().clone(),
            features: [0; 4],
        };
        for &feature in BASELINE {
            target.set(feature, true);
        }
        for flag in isa.isa_flags() {
            if let Some(&(_, feature)) = FEATURES.iter().find(|(name, _)| *name == flag.name) {
                target.set(feature, flag.as_bool() == Some(true));
            }
        }
        if !target.has(CpuidFeature::AVX) {
            for &feature in NEED_AVX {
                target.set(feature, false);
            }
        }
        target
    }

    fn set(&mut self, feature: CpuidFeature, on: bool) {
        let (word, bit) = (feature as usize / 64, feature as usize % 64);
        self.features[word] = self.features[word] & !(1 << bit) | u64::from(on) << bit;
    }

    pub fn has(&self, feature: CpuidFeature) -> bool {
        self.features[feature as usize / 64] >> (feature as usize % 64) & 1 != 0
    }

    /// Whether the CPU can run this instruction form.
    #[inline]
    pub fn supports(&self, code: iced_x86::Code) -> bool {
        let [a, b, c] = Form::of(code).features;
        self.has(a) & self.has(b) & self.has(c)
    }
}
