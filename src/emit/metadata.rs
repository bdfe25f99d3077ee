//! Records what an embedder needs to know about the code.

use super::Emitter;
use super::code::{Code, DebugTags, Frame, Handler, SourceRange, StackMap, Trap};
use crate::cfg::Block;
use crate::finish::Layout;
use crate::machine::{Class, Inst, Reg};
use cranelift_codegen::ir::{self, RelSourceLoc, TrapCode};
use cranelift_codegen::{MachDebugTagPos, RealReg};
use regalloc2::{PReg, RegClass};
use rustc_hash::FxHashMap;

/// The ranges that have begun and not yet ended.
#[derive(Default)]
pub struct Open {
    pub location: RelSourceLoc,
    location_start: u32,
    /// The blocks that end in a `try_call`, once an instruction has asked for one.
    pub catchers: Option<FxHashMap<ir::Block, Block>>,
}

pub fn real_reg(reg: Reg) -> RealReg {
    let class = match reg.real_class() {
        Class::Gpr => RegClass::Int,
        Class::Xmm => RegClass::Float,
    };
    PReg::new(reg.encoding().into(), class).into()
}

impl Emitter<'_> {
    /// Makes room for the records that code of this many instructions is likely to have.
    pub(super) fn reserve_records(&mut self, insts: usize) {
        let (code, symbols) = (&mut self.code, self.layout.function.symbols.len());
        code.relocations.reserve_exact(symbols);
        code.call_sites.reserve_exact(symbols);
        if !self.job.func.srclocs.is_empty() {
            code.source_ranges.reserve_exact(insts);
        }
        if self.layout.frame.present && self.job.target.flags.unwind_info() {
            code.unwind
                .reserve_exact(2 + self.layout.frame.saved.len() as usize);
        }
    }

    /// Records that the next instruction may fault.
    #[inline]
    pub(super) fn may_trap(&mut self, trap: Option<TrapCode>) {
        if let Some(code) = trap {
            let offset = self.asm.here().0;
            self.code.traps.push(Trap { offset, code });
        }
    }

    /// Tells the checker that the code of a block starts here.
    #[inline]
    pub(super) fn landmark(&mut self, block: Block) {
        if self.job.checks_code() {
            self.code.landmarks.push((self.asm.here().0, block));
        }
    }

    /// Code that serves no CLIF instruction, such as a spill, counts with what precedes it.
    #[inline]
    pub(super) fn locate(&mut self, source: Option<ir::Inst>) {
        if let Some(source) = source {
            self.set_location(self.job.func.srclocs[source]);
        }
    }

    pub(super) fn set_location(&mut self, location: RelSourceLoc) {
        if location == self.open.location {
            return;
        }
        let end = self.asm.here().0;
        let start = std::mem::replace(&mut self.open.location_start, end);
        let location = std::mem::replace(&mut self.open.location, location);
        if !location.is_default() {
            (self.code.source_ranges).push(SourceRange {
                start,
                end,
                location,
            });
        }
    }

    pub(super) fn stack_map(&mut self, inst: &Inst) {
        let (dfg, frame) = (&self.job.func.dfg, &self.layout.frame);
        let Some(entries) = inst
            .source
            .expand()
            .and_then(|inst| dfg.user_stack_map_entries(inst))
        else {
            return;
        };
        let entries = entries.iter().map(|entry| {
            let slot_offset = frame.slot_offsets[entry.slot.as_u32() as usize];
            (entry.ty, slot_offset + entry.offset)
        });
        self.code.stack_maps.push(StackMap {
            return_address: self.asm.here().0,
            frame_size: frame.size,
            entries: entries.collect(),
        });
    }

    pub(super) fn debug_tags(&mut self, inst: &Inst, position: MachDebugTagPos) {
        let all = &self.job.func.debug_tags;
        if let Some(source) = inst.source.expand().filter(|&source| all.has(source)) {
            self.code.debug_tags.push(DebugTags {
                offset: self.asm.here().0,
                position,
                tags: all.get(source).to_vec(),
            });
        }
    }
}

/// Replaces label numbers with offsets, and adds what concerns the function as a whole.
pub fn settle(code: &mut Code, offsets: &[u32], layout: &Layout) {
    let settle = |label: &mut u32| *label = offsets[*label as usize];
    settle(&mut code.data_start);
    (code.relocations.iter_mut()).for_each(|relocation| settle(&mut relocation.offset));
    (code.traps.iter_mut()).for_each(|trap| settle(&mut trap.offset));
    (code.patchable_calls.iter_mut()).for_each(|call| settle(&mut call.return_address));
    (code.stack_maps.iter_mut()).for_each(|map| settle(&mut map.return_address));
    (code.debug_tags.iter_mut()).for_each(|tags| settle(&mut tags.offset));
    (code.unwind.iter_mut()).for_each(|(offset, _)| settle(offset));
    (code.landmarks.iter_mut()).for_each(|(offset, _)| settle(offset));
    for site in &mut code.call_sites {
        settle(&mut site.return_address);
        for handler in &mut site.handlers {
            if let Handler::Tag(_, target) | Handler::Default(target) = handler {
                settle(target);
            }
        }
    }
    code.source_ranges.retain_mut(|range| {
        settle(&mut range.start);
        settle(&mut range.end);
        range.start < range.end
    });
    code.frame = Frame {
        size: layout.frame.size,
        slot_offsets: layout.frame.slot_offsets.clone(),
    };
}
