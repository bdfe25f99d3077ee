//! The product of compiling one function, in terms that every Cranelift release shares.
//!
//! Offsets count bytes from the function's first instruction, and every list is in ascending
//! order of offset. `src/cranelift/` turns this into Cranelift's `CompiledCode`.

use crate::cfg::Block;
use crate::summary::Summary;
use cranelift_codegen::ValueLocRange;
use cranelift_codegen::binemit::{Addend, CodeOffset, Reloc};
use cranelift_codegen::ir::{
    DebugTag, ExceptionTag, ExternalName, RelSourceLoc, TrapCode, Type, ValueLabel,
};
use cranelift_codegen::isa::unwind::UnwindInst;
use cranelift_codegen::{ExceptionContextLoc, MachDebugTagPos};

/// Machine code and its metadata.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Code {
    /// The instructions, then the constant pool and the jump tables.
    pub bytes: Vec<u8>,
    /// Where the instructions end: `bytes.len()` if there is no data.
    pub data_start: CodeOffset,
    /// What the first byte must be aligned to: a power of two that covers the pool, the aligned
    /// loops and `log2_min_function_alignment`.
    pub alignment: u32,
    pub relocations: Vec<Relocation>,
    pub traps: Vec<Trap>,
    pub source_ranges: Vec<SourceRange>,
    /// Every call that returns here, library calls included.
    pub call_sites: Vec<CallSite>,
    pub patchable_calls: Vec<PatchableCall>,
    pub stack_maps: Vec<StackMap>,
    pub debug_tags: Vec<DebugTags>,
    pub frame: Frame,
    /// Each label once, with its ranges.
    pub value_labels: Vec<(ValueLabel, Vec<ValueLocRange>)>,
    /// Empty unless `machine_code_cfg_info` is set.
    pub block_starts: Vec<CodeOffset>,
    /// Pairs of block starts, from and to. Empty unless `machine_code_cfg_info` is set.
    pub block_edges: Vec<(CodeOffset, CodeOffset)>,
    /// Where the code of each block and of each copy starts, if the code is to be checked.
    pub landmarks: Vec<(CodeOffset, Block)>,
    /// The prologue's steps, each at the end of the instruction that takes it. Empty unless
    /// `unwind_info` is set.
    pub unwind: Vec<(CodeOffset, UnwindInst)>,
    /// What its callers may rely on, if the job has callees.
    pub summary: Option<Summary>,
    /// The assembly as text, if it was asked for.
    pub listing: Option<String>,
}

/// A field that the linker or the JIT fills in.
#[derive(Clone, Debug, PartialEq)]
pub struct Relocation {
    /// Of the field, not of its instruction.
    pub offset: CodeOffset,
    pub kind: Reloc,
    pub target: ExternalName,
    pub addend: Addend,
}

/// An instruction that may fault.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trap {
    /// Of the first byte, prefixes included.
    pub offset: CodeOffset,
    pub code: TrapCode,
}

/// The instructions that came from one place in the source. Never empty.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SourceRange {
    pub start: CodeOffset,
    pub end: CodeOffset,
    /// As in `Function::srclocs`.
    pub location: RelSourceLoc,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CallSite {
    pub return_address: CodeOffset,
    /// `rbp - rsp` in the function's body, for a `try_call`.
    pub frame_offset: Option<u32>,
    /// The exception table of a `try_call`, in its own order.
    pub handlers: Vec<Handler>,
}

/// One item of an exception table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Handler {
    /// Exceptions with this tag resume at this offset.
    Tag(ExceptionTag, CodeOffset),
    /// All exceptions resume at this offset.
    Default(CodeOffset),
    /// Where to find the context in which the tags that follow are read.
    Context(ExceptionContextLoc),
}

/// A call that the embedder may overwrite with NOPs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PatchableCall {
    pub return_address: CodeOffset,
    /// Of the call instruction, in bytes.
    pub length: u32,
}

/// Where the live references are during a call.
#[derive(Clone, Debug, PartialEq)]
pub struct StackMap {
    pub return_address: CodeOffset,
    /// `rbp - rsp` in the function's body.
    pub frame_size: u32,
    /// Each reference's type and its distance above `rsp`, in any order.
    pub entries: Vec<(Type, u32)>,
}

/// The debug tags of one CLIF instruction.
#[derive(Clone, Debug, PartialEq)]
pub struct DebugTags {
    pub offset: CodeOffset,
    /// `Post` at a return address, `Pre` at the start of an instruction.
    pub position: MachDebugTagPos,
    pub tags: Vec<DebugTag>,
}

/// Where the function's stack slots are.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Frame {
    /// `rbp - rsp` in the function's body, or 0 without a frame.
    pub size: u32,
    /// The distance above `rsp` of each sized stack slot, in the order of their numbers.
    pub slot_offsets: Vec<u32>,
}
