//! What a function is compiled for: Cranelift's settings and the CPU's features.

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{FuncRef, Function, GlobalValue, MemFlagsData};
use cranelift_codegen::settings::{Flags, OptLevel, RegallocAlgorithm};
use iced_x86::CpuidFeature;
use target_lexicon::{OperatingSystem, Triple};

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

/// Where the supported releases of Cranelift expect different code.
#[derive(Clone, Copy)]
pub struct Release {
    /// Whether a `winch` callee pops its stack arguments.
    pub winch_callee_pops: bool,
    /// Whether `windows_fastcall` returns a second float or vector in xmm1.
    pub fastcall_returns_in_xmm1: bool,
    /// Whether `stack_switch` is a safepoint, with a stack map at the address where it resumes.
    pub stack_switch_has_stack_map: bool,
    /// The relocation in `lea reg, [rip + symbol]`.
    pub near_address: Reloc,
    /// Whether `tail` passes the pointer to the stack results after the other arguments.
    pub tail_result_area_is_last: bool,
    /// The position of a call's debug tags, at its return address.
    pub after_call: cranelift_codegen::MachDebugTagPos,
    pub stack_limit: fn(&Function) -> Option<StackLimit>,
    pub is_volatile: fn(MemFlagsData) -> bool,
}

/// What a prologue checks `rsp` against.
#[derive(Clone, Copy)]
pub struct StackLimit {
    pub limit: GlobalValue,
    /// What to jump to, with the function's arguments, in place of a trap. It does not return.
    pub handler: Option<FuncRef>,
}

#[derive(Clone)]
pub struct Target {
    pub triple: Triple,
    pub flags: Flags,
    pub release: Release,
    /// The setting `enable_licm`, which not every release has.
    pub enables_licm: bool,
    /// Two settings that are asked for too often to decode each time.
    pub opt_level: OptLevel,
    pub is_single_pass: bool,
    features: Features,
}

/// One bit for each [`CpuidFeature`].
pub type Features = [u64; 4];

impl Target {
    pub fn features(&self) -> Features {
        self.features
    }

    /// A CPU with these features beyond the baseline.
    pub fn with_features(
        triple: Triple,
        flags: Flags,
        release: Release,
        features: impl Iterator<Item = CpuidFeature>,
    ) -> Target {
        let licm = flags.iter().find(|flag| flag.name == "enable_licm");
        let mut target = Target {
            enables_licm: licm.is_none_or(|flag| flag.as_bool() == Some(true)),
            opt_level: flags.opt_level(),
            is_single_pass: flags.regalloc_algorithm() == RegallocAlgorithm::SinglePass,
            triple,
            flags,
            release,
            features: [0; 4],
        };
        for feature in BASELINE.iter().copied().chain(features) {
            target.set(feature, true);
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

    /// Whether the code is to be unwound by the tables of Windows, which say less than DWARF's.
    pub fn unwinds_as_windows(&self) -> bool {
        self.flags.unwind_info() && self.triple.operating_system == OperatingSystem::Windows
    }

    /// Whether a 64-bit division may take several times as long as a 32-bit one of the same
    /// numbers. It does on Intel's CPUs before Ice Lake, which have none of these features.
    pub fn divides_slowly(&self) -> bool {
        let newer = [
            CpuidFeature::AVX_VNNI,
            CpuidFeature::AVX512_VBMI,
            CpuidFeature::AVX512_BITALG,
        ];
        !newer.into_iter().any(|feature| self.has(feature))
    }
}
