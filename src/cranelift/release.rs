//! Where the supported releases differ: in calling conventions, and in how metadata is read.

use crate::emit::code::{CallSite, Handler};
use crate::target::{Release, StackLimit};
use cranelift_codegen::binemit::{CodeOffset, Reloc};
use cranelift_codegen::ir::{ExternalName, Function, MemFlagsData};
use cranelift_codegen::{CompiledCode, MachDebugTagPos};
#[cfg(not(cranelift_137))]
use cranelift_codegen::{
    FinalizedMachExceptionHandler as MachExceptionHandler, FinalizedRelocTarget as RelocTarget,
};
#[cfg(cranelift_137)]
use cranelift_codegen::{MachExceptionHandler, RelocTarget};

const IS_137: bool = cfg!(cranelift_137);

pub const RELEASE: Release = Release {
    winch_callee_pops: IS_137,
    fastcall_returns_in_xmm1: IS_137,
    stack_switch_has_stack_map: IS_137,
    near_address: match cfg!(cranelift_136) {
        true => Reloc::X86PCRel4,
        false => Reloc::X86CallPCRel4,
    },
    tail_result_area_is_last: cfg!(cranelift_139),
    #[cfg(cranelift_139)]
    after_call: MachDebugTagPos::PostCall,
    #[cfg(not(cranelift_139))]
    after_call: MachDebugTagPos::Post,
    stack_limit,
    is_volatile,
};

fn stack_limit(func: &Function) -> Option<StackLimit> {
    #[cfg(cranelift_139)]
    let (limit, handler) = (func.stack_limit.limit()?, func.stack_limit.handler());
    #[cfg(not(cranelift_139))]
    let (limit, handler) = (func.stack_limit?, None);
    Some(StackLimit { limit, handler })
}

fn is_volatile(_flags: MemFlagsData) -> bool {
    #[cfg(cranelift_138)]
    return _flags.volatile();
    #[cfg(not(cranelift_138))]
    false
}

/// What the first byte of compiled code must be aligned to.
pub fn alignment(code: &CompiledCode) -> u32 {
    #[cfg(cranelift_137)]
    return code.buffer.min_alignment;
    #[cfg(not(cranelift_137))]
    return code.buffer.alignment;
}

/// Each relocation's offset and the symbol that it names. Relocations to labels are left out.
pub fn relocated_names(code: &CompiledCode) -> impl Iterator<Item = (CodeOffset, &ExternalName)> {
    let relocations = code.buffer.relocs().iter();
    relocations.filter_map(|relocation| match &relocation.target {
        RelocTarget::ExternalName(name) => Some((relocation.offset, name)),
        _ => None,
    })
}

/// The call sites of code from either backend.
pub fn call_sites(code: &CompiledCode) -> impl Iterator<Item = CallSite> {
    #[cfg(cranelift_137)]
    let offset = |target: cranelift_codegen::LabelOrOffset| target.as_offset();
    #[cfg(not(cranelift_137))]
    let offset = std::convert::identity;

    let handler = move |handler: &MachExceptionHandler| match *handler {
        MachExceptionHandler::Tag(tag, target) => Handler::Tag(tag, offset(target)),
        MachExceptionHandler::Default(target) => Handler::Default(offset(target)),
        MachExceptionHandler::Context(location) => Handler::Context(location),
    };
    code.buffer.call_sites().map(move |site| CallSite {
        return_address: site.ret_addr,
        frame_offset: site.frame_offset,
        handlers: site.exception_handlers.iter().map(handler).collect(),
    })
}
