//! Calling conventions: which registers survive a call, and where values travel.

pub mod alignment;
mod signature;

#[cfg(feature = "cli")]
pub use signature::check_pointers;
pub use signature::{Location, Passing, Signature};

use crate::job::Job;
use crate::machine::reg::*;
use cranelift_codegen::ir::{self, ArgumentPurpose};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::settings::ProbestackStrategy;

pub const PINNED: Reg = R15;

/// Where a handler finds an exception's payloads.
pub const PAYLOADS: [Reg; 2] = [RAX, RDX];

/// Every register that may hold a value. `rbp` is always kept for the frame.
pub fn allocatable(job: Job) -> RegSet {
    let all = (RegSet::GPRS | RegSet::XMMS) - RegSet::of(&[RSP, RBP]);
    if job.target.flags.enable_pinned_reg() {
        all - RegSet::only(PINNED)
    } else {
        all
    }
}

/// The allocatable registers that this function must save if it writes them.
pub fn callee_saved(job: Job) -> RegSet {
    allocatable(job) & preserved(job.func.signature.call_conv)
}

/// The allocatable registers that a call destroys.
pub fn clobbered(job: Job, callee: CallConv, catches: bool) -> RegSet {
    // Only the System V unwinder restores saved registers on its way to a handler.
    if catches && callee != CallConv::SystemV {
        allocatable(job)
    } else {
        allocatable(job) - preserved(callee)
    }
}

fn preserved(convention: CallConv) -> RegSet {
    const SYSTEM_V: RegSet = RegSet::of(&[RBX, R12, R13, R14, R15]);
    const XMM6_TO_15: RegSet = RegSet(u32::MAX << Reg::xmm(6).index());
    match convention {
        CallConv::Winch => RegSet::EMPTY,
        CallConv::PreserveAll => RegSet::GPRS | RegSet::XMMS,
        CallConv::WindowsFastcall => SYSTEM_V | RegSet::of(&[RSI, RDI]) | XMM6_TO_15,
        _ => SYSTEM_V,
    }
}

/// Whether the callee removes its stack arguments.
pub fn callee_pops(job: Job, convention: CallConv) -> bool {
    convention == CallConv::Tail
        || convention == CallConv::Winch && job.target.release.winch_callee_pops
}

/// What the prologue may overwrite while it checks the stack limit and probes.
pub fn stack_check_scratch(job: Job) -> RegSet {
    let flags = &job.target.flags;
    let probes = flags.enable_probestack();
    if probes && flags.probestack_strategy() == ProbestackStrategy::Outline {
        RegSet::of(&[RAX, R10, R11])
    } else if probes || job.stack_limit().is_some() {
        RegSet::of(&[R10, R11])
    } else {
        RegSet::EMPTY
    }
}

/// The position of a special parameter among [`Signature::args`].
pub fn special_param(signature: &ir::Signature, purpose: ArgumentPurpose) -> Option<usize> {
    let index = signature.special_param_index(purpose)?;
    let is_split = |param: &&ir::AbiParam| param.value_type == ir::types::I128;
    Some(index + signature.params[..index].iter().filter(is_split).count())
}
