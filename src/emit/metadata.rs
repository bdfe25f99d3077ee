//! Records what an embedder needs to know about the code.

use super::Emitter;
use super::code::{Code, DebugTags, Frame, Handler, SourceRange, StackMap, Trap};
use super::encode::Arg;
use crate::cfg::Block;
use crate::finish::Layout;
use crate::job::Job;
use crate::machine::{Class, Inst, Reg};
use cranelift_codegen::ir::{self, RelSourceLoc, TrapCode, ValueLabel};
use cranelift_codegen::{LabelValueLoc, MachDebugTagPos, RealReg, ValueLocRange};
use regalloc2::{PReg, RegClass};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// The ranges that have begun and not yet ended.
#[derive(Default)]
pub struct Open {
    pub location: RelSourceLoc,
    location_start: u32,
    /// By label: where the value is, and since when.
    values: BTreeMap<u32, (LabelValueLoc, u32)>,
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
    /// Records that the next instruction may fault.
    pub(super) fn may_trap(&mut self, trap: Option<TrapCode>) {
        if let Some(code) = trap {
            let offset = self.asm.here().0;
            self.code.traps.push(Trap { offset, code });
        }
    }

    /// Code that serves no CLIF instruction, such as a spill, counts with what precedes it.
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

    pub(super) fn value_label(&mut self, label: ValueLabel, place: Option<Arg>) {
        let here = self.asm.here().0;
        let location = match place {
            Some(Arg::Reg(reg)) => Some(LabelValueLoc::Reg(real_reg(reg).into())),
            Some(Arg::Mem(spill)) => Some(LabelValueLoc::CFAOffset(
                self.layout.frame.spill_from_cfa(spill.disp),
            )),
            _ => None,
        };
        let ended = match location {
            Some(location) => self.open.values.insert(label.as_u32(), (location, here)),
            None => self.open.values.remove(&label.as_u32()),
        };
        if let Some((loc, start)) = ended {
            let range = ValueLocRange {
                loc,
                start,
                end: here,
            };
            self.code.value_labels.push((label, vec![range]));
        }
    }

    pub(super) fn close_value_labels(&mut self) {
        while let Some((&label, _)) = self.open.values.first_key_value() {
            self.value_label(ValueLabel::from_u32(label), None);
        }
    }
}

/// Replaces label numbers with offsets, and adds what concerns the function as a whole.
pub fn settle(code: &mut Code, offsets: &[u32], layout: &Layout, job: Job) {
    let settle = |label: &mut u32| *label = offsets[*label as usize];
    settle(&mut code.data_start);
    (code.relocations.iter_mut()).for_each(|relocation| settle(&mut relocation.offset));
    (code.traps.iter_mut()).for_each(|trap| settle(&mut trap.offset));
    (code.patchable_calls.iter_mut()).for_each(|call| settle(&mut call.return_address));
    (code.stack_maps.iter_mut()).for_each(|map| settle(&mut map.return_address));
    (code.debug_tags.iter_mut()).for_each(|tags| settle(&mut tags.offset));
    (code.unwind.iter_mut()).for_each(|(offset, _)| settle(offset));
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
    code.value_labels = merged_value_labels(&code.value_labels, offsets);
    code.frame = Frame {
        size: layout.frame.size,
        slot_offsets: layout.frame.slot_offsets.clone(),
    };
    if job.target.flags.machine_code_cfg_info() {
        let start = |block: &Block| offsets[block.as_u32() as usize];
        code.block_starts = layout.order.iter().map(start).collect();
        code.block_starts.dedup();
        for block in &layout.order {
            let edges = layout.successors(*block).iter();
            (code.block_edges).extend(edges.map(|next| (start(block), start(next))));
        }
        code.block_edges.sort_unstable();
        code.block_edges.dedup();
    }
}

/// Gathers each label's ranges, and joins those that meet.
fn merged_value_labels(
    pieces: &[(ValueLabel, Vec<ValueLocRange>)],
    offsets: &[u32],
) -> Vec<(ValueLabel, Vec<ValueLocRange>)> {
    let mut merged = BTreeMap::<u32, Vec<ValueLocRange>>::new();
    for (label, ranges) in pieces {
        for &ValueLocRange { loc, start, end } in ranges {
            let (start, end) = (offsets[start as usize], offsets[end as usize]);
            if start == end {
                continue;
            }
            let known = merged.entry(label.as_u32()).or_default();
            match known.last_mut() {
                Some(last) if last.end == start && last.loc == loc => last.end = end,
                _ => known.push(ValueLocRange { loc, start, end }),
            }
        }
    }
    let labelled = |(label, ranges)| (ValueLabel::from_u32(label), ranges);
    merged.into_iter().map(labelled).collect()
}
