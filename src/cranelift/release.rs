//! Where the calling conventions and the metadata of the supported releases differ.

use cranelift_codegen::binemit::Reloc;

const IS_137: bool = cfg!(cranelift_137);

/// Whether a `winch` callee pops its stack arguments.
pub const WINCH_CALLEE_POPS: bool = IS_137;

/// Whether `windows_fastcall` returns a second float or vector in xmm1.
pub const FASTCALL_RETURNS_IN_XMM1: bool = IS_137;

/// Whether `stack_switch` is a safepoint, with a stack map at the address where it resumes.
pub const STACK_SWITCH_HAS_STACK_MAP: bool = IS_137;

/// The relocation in `lea reg, [rip + symbol]`.
pub const NEAR_ADDRESS_RELOC: Reloc = if IS_137 {
    Reloc::X86PCRel4
} else {
    Reloc::X86CallPCRel4
};
