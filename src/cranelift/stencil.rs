//! Turns [`Code`] into Cranelift's `CompiledCode`.
//!
//! Cranelift has no public constructor for it, but reads one from the bytes that its incremental
//! cache stores. So the types here serialise as Cranelift's private ones do. Postcard writes
//! neither names nor struct boundaries: only the order of fields and variants counts.
//!
//! Any release may change that order, so each process first has a sample read back.

mod probe;

use crate::emit::code::{Code, Handler, Relocation, SourceRange, StackMap, Trap};
use crate::table::Table;
use cranelift_codegen::binemit::CodeOffset;
use cranelift_codegen::bitset::CompoundBitSet;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::incremental_cache::CacheKvStore;
use cranelift_codegen::ir::function::{FunctionStencil, VersionMarker};
use cranelift_codegen::ir::{
    DebugTag, ExceptionTag, ExternalName, Function, StackSlot, StackSlotKey, Type, ValueLabel,
};
use cranelift_codegen::isa::unwind::UnwindInst;
use cranelift_codegen::isa::{self, OwnedTargetIsa, x64};
use cranelift_codegen::{
    CodegenError, CodegenResult, Context, ExceptionContextLoc, MachDebugTagPos, MachInst,
    ValueLocRange, settings,
};
use postcard::ser_flavors::Flavor;
use serde::{Serialize, Serializer};
use std::borrow::Cow;
use std::cell::Cell;
use std::mem;
use std::ops::Range;
use std::sync::LazyLock;

/// Makes `code` what [`Context::compiled_code`] returns.
///
/// Only `compile` and `compile_with_cache` can set that, so the code is offered as a cache hit.
pub fn install(code: &Code, context: &mut Context) -> CodegenResult<()> {
    check_format()?;
    let entry = cache_entry(code, &context.func);
    offer(&entry, context)
        .then_some(())
        .ok_or_else(unknown_format)
}

/// As [`install`], without the cost of a key, for whoever needs no `Context`.
#[cfg(feature = "cli")]
pub fn compiled_code(
    code: &Code,
    func: &Function,
) -> CodegenResult<cranelift_codegen::CompiledCode> {
    use cranelift_codegen::incremental_cache::try_finish_recompile;
    check_format()?;
    try_finish_recompile(func, &cache_entry(code, func)).map_err(|_| unknown_format())
}

fn cache_entry(code: &Code, func: &Function) -> Table<u8> {
    encode(&(VersionMarker, Stencil::new(code, func)))
}

/// Returns whether Cranelift took the entry.
fn offer(entry: &[u8], context: &mut Context) -> bool {
    // With the caller's settings, `enable_incremental_compilation_cache_checks` would have
    // Cranelift compile the function itself.
    static DEFAULT_ISA: LazyLock<OwnedTargetIsa> = LazyLock::new(|| {
        let builder = isa::lookup_by_name("x86_64").expect("the `x86` feature is on");
        let flags = settings::Flags::new(settings::builder());
        builder.finish(flags).expect("the defaults are valid")
    });

    thread_local! {
        static STAND_IN: Cell<Option<Box<FunctionStencil>>> = const { Cell::new(None) };
    }

    // The lookup sees a stand-in with one empty block. That is quick to hash, and fails the
    // verifier, so a miss cannot end in a compile by Cranelift's backend.
    let mut other = STAND_IN.take().unwrap_or_else(|| {
        let mut stand_in = Function::new().stencil;
        let block = stand_in.dfg.make_block();
        stand_in.layout.append_block(block);
        Box::new(stand_in)
    });
    let mut cache = OneEntry(entry);
    mem::swap(&mut context.func.stencil, &mut other);
    let hit = context
        .compile_with_cache(&**DEFAULT_ISA, &mut cache, &mut ControlPlane::default())
        .is_ok_and(|(_, hit)| hit);
    mem::swap(&mut context.func.stencil, &mut other);
    STAND_IN.set(Some(other));
    hit
}

fn check_format() -> CodegenResult<()> {
    static IS_KNOWN: LazyLock<bool> =
        LazyLock::new(|| reads_probe(&cache_entry(&probe::code(), &probe::function())));
    IS_KNOWN.then_some(()).ok_or_else(unknown_format)
}

fn reads_probe(entry: &[u8]) -> bool {
    // Cranelift's accessors index by what they have read.
    let outcome = std::panic::catch_unwind(|| {
        let mut context = Context::for_function(probe::function());
        offer(entry, &mut context) && context.compiled_code().is_some_and(probe::arrived)
    });
    outcome.unwrap_or(false)
}

/// What `TargetIsa::compile_function` returns.
#[cfg(cranelift_137)]
pub fn convert(
    code: &Code,
    func: &Function,
) -> CodegenResult<cranelift_codegen::CompiledCodeStencil> {
    check_format()?;
    postcard::from_bytes(&encode(&Stencil::new(code, func))).map_err(|_| unknown_format())
}

fn encode(value: &impl Serialize) -> Table<u8> {
    let bytes = postcard::serialize_with_flavor(value, Output(Table::new()));
    bytes.expect("every sequence has a known length")
}

/// Appends the few bytes of a number without a call of `memcpy`.
struct Output(Table<u8>);

impl Flavor for Output {
    type Output = Table<u8>;

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        match *bytes {
            [only] => self.0.push(only),
            [first, second] => self.0.extend_from_slice(&[first, second]),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<Table<u8>> {
        Ok(self.0)
    }
}

fn unknown_format() -> CodegenError {
    CodegenError::Unsupported(format!(
        "Gantry does not know how Cranelift {} stores compiled code",
        cranelift_codegen::VERSION
    ))
}

/// A cache that has the same answer for every key.
struct OneEntry<'a>(&'a [u8]);

impl CacheKvStore for OneEntry<'_> {
    fn get(&self, _key: &[u8]) -> Option<Cow<'_, [u8]>> {
        Some(Cow::Borrowed(self.0))
    }

    fn insert(&mut self, _key: &[u8], _value: Vec<u8>) {}
}

/// `CompiledCodeStencil`.
#[derive(Serialize)]
struct Stencil<'a> {
    buffer: Buffer<'a>,
    nop_units: Mapped<'a, Vec<u8>>,
    /// Always absent, since Gantry keeps constants in the code.
    #[cfg(cranelift_139)]
    constants: Option<()>,
    vcode: Option<&'a str>,
    value_labels_ranges: &'a [(ValueLabel, Vec<ValueLocRange>)],
    bb_starts: &'a [CodeOffset],
    bb_edges: &'a [(CodeOffset, CodeOffset)],
}

/// `MachBufferFinalized`.
#[cfg(not(cranelift_137))]
#[derive(Serialize)]
struct Buffer<'a> {
    data: Bytes<'a>,
    relocs: Mapped<'a, Relocation>,
    traps: Mapped<'a, Trap>,
    call_sites: Vec<MachCallSite>,
    patchable_call_sites: Vec<(CodeOffset, u32)>,
    exception_handlers: Vec<MachHandler>,
    srclocs: Mapped<'a, SourceRange>,
    debug_tags: Vec<(CodeOffset, MachDebugTagPos, Range<u32>)>,
    debug_tag_pool: Vec<&'a DebugTag>,
    user_stack_maps: Vec<(CodeOffset, u32, UserStackMap)>,
    frame_layout: Option<FrameLayout>,
    unwind_info: &'a [(CodeOffset, UnwindInst)],
    alignment: u32,
}

/// `MachBufferInner`.
#[cfg(cranelift_137)]
#[derive(Serialize)]
struct Buffer<'a> {
    data: Bytes<'a>,
    traps: Mapped<'a, Trap>,
    relocs: Mapped<'a, Relocation>,
    exception_handlers: Vec<MachHandler>,
    call_sites: Vec<MachCallSite>,
    patchable_call_sites: Vec<(CodeOffset, u32)>,
    debug_tags: Vec<(CodeOffset, MachDebugTagPos, Range<u32>)>,
    debug_tag_pool: Vec<&'a DebugTag>,
    user_stack_maps: Vec<(CodeOffset, u32, UserStackMap)>,
    unwind_info: &'a [(CodeOffset, UnwindInst)],
    frame_layout: Option<FrameLayout>,
    srclocs: Mapped<'a, SourceRange>,
    alignment: u32,
}

/// Written as a `Vec<u8>` is, but in one copy.
struct Bytes<'a>(&'a [u8]);

impl Serialize for Bytes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

/// A record that Cranelift stores in another shape.
trait Record {
    fn stored(&self) -> impl Serialize;
}

struct Mapped<'a, T>(&'a [T]);

impl<T: Record> Serialize for Mapped<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(T::stored))
    }
}

impl Record for Vec<u8> {
    fn stored(&self) -> impl Serialize {
        Bytes(self)
    }
}

impl Record for Trap {
    fn stored(&self) -> impl Serialize {
        (self.offset, self.code)
    }
}

impl Record for SourceRange {
    fn stored(&self) -> impl Serialize {
        #[cfg(cranelift_137)]
        let location = cranelift_codegen::ir::MaybeRelSourceLoc::rel(self.location);
        #[cfg(not(cranelift_137))]
        let location = self.location;
        (self.start, self.end, location)
    }
}

impl Record for Relocation {
    fn stored(&self) -> impl Serialize {
        let target = RelocTarget::ExternalName(&self.target);
        (self.offset, self.kind, target, self.addend)
    }
}

#[derive(Serialize)]
enum RelocTarget<'a> {
    ExternalName(&'a ExternalName),
}

#[derive(Serialize)]
struct MachCallSite {
    ret_addr: CodeOffset,
    frame_offset: Option<u32>,
    exception_handler_range: Range<u32>,
}

#[derive(Serialize)]
enum MachHandler {
    Tag(ExceptionTag, CodeOffset),
    Default(CodeOffset),
    Context(ExceptionContextLoc),
}

impl From<&Handler> for MachHandler {
    fn from(handler: &Handler) -> MachHandler {
        match *handler {
            Handler::Tag(tag, offset) => MachHandler::Tag(tag, offset),
            Handler::Default(offset) => MachHandler::Default(offset),
            Handler::Context(location) => MachHandler::Context(location),
        }
    }
}

#[derive(Serialize)]
struct UserStackMap {
    by_type: Vec<(Type, CompoundBitSet)>,
    sp_to_sized_stack_slots: Option<u32>,
}

impl From<&StackMap> for UserStackMap {
    fn from(map: &StackMap) -> UserStackMap {
        // The sets have a bit for each byte, so count from the lowest reference.
        let base = map.entries.iter().map(|&(_, at)| at).min().unwrap_or(0);
        let mut by_type: Vec<(Type, CompoundBitSet)> = Vec::new();
        for &(ty, offset) in &map.entries {
            let index = by_type.iter().position(|&(other, _)| other == ty);
            let index = index.unwrap_or_else(|| {
                by_type.push((ty, CompoundBitSet::new()));
                by_type.len() - 1
            });
            by_type[index].1.insert((offset - base) as usize);
        }
        UserStackMap {
            by_type,
            sp_to_sized_stack_slots: Some(base),
        }
    }
}

/// `MachBufferFrameLayout`.
#[derive(Serialize)]
struct FrameLayout {
    frame_to_fp_offset: u32,
    stackslots: SecondaryMap<StackSlot, (u32, Option<StackSlotKey>)>,
}

impl<'a> Stencil<'a> {
    fn new(code: &'a Code, func: &Function) -> Stencil<'a> {
        static NOP_UNITS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(x64::Inst::gen_nop_units);
        Stencil {
            buffer: Buffer::new(code, func),
            nop_units: Mapped(&NOP_UNITS),
            #[cfg(cranelift_139)]
            constants: None,
            vcode: code.listing.as_deref(),
            value_labels_ranges: &code.value_labels,
            bb_starts: &code.block_starts,
            bb_edges: &code.block_edges,
        }
    }
}

impl<'a> Buffer<'a> {
    fn new(code: &'a Code, func: &Function) -> Buffer<'a> {
        let mut exception_handlers = Vec::new();
        let call_sites = map(&code.call_sites, |site| MachCallSite {
            ret_addr: site.return_address,
            frame_offset: site.frame_offset,
            exception_handler_range: append(&mut exception_handlers, &site.handlers),
        });

        let mut debug_tag_pool = Vec::new();
        let debug_tags = map(&code.debug_tags, |at| {
            let range = append(&mut debug_tag_pool, &at.tags);
            (at.offset, at.position, range)
        });

        let slots = func.sized_stack_slots.iter().zip(&code.frame.slot_offsets);
        let stackslots = slots.map(|((slot, data), &offset)| (slot, (offset, data.key)));

        Buffer {
            data: Bytes(&code.bytes),
            relocs: Mapped(&code.relocations),
            traps: Mapped(&code.traps),
            call_sites,
            patchable_call_sites: map(&code.patchable_calls, |call| {
                (call.return_address, call.length)
            }),
            exception_handlers,
            srclocs: Mapped(&code.source_ranges),
            debug_tags,
            debug_tag_pool,
            user_stack_maps: map(&code.stack_maps, |map| {
                (map.return_address, map.frame_size, map.into())
            }),
            frame_layout: Some(FrameLayout {
                frame_to_fp_offset: code.frame.size,
                stackslots: stackslots.collect(),
            }),
            unwind_info: &code.unwind,
            alignment: code.alignment,
        }
    }
}

fn map<'a, T, U>(items: &'a [T], convert: impl FnMut(&'a T) -> U) -> Vec<U> {
    items.iter().map(convert).collect()
}

/// Adds `items` to a pool that several lists share, and says where they are.
fn append<'a, T, U: From<&'a T>>(pool: &mut Vec<U>, items: &'a [T]) -> Range<u32> {
    let start = pool.len() as u32;
    pool.extend(items.iter().map(U::from));
    start..pool.len() as u32
}

#[cfg(test)]
mod tests;
