//! The ranges of code in which a debugger finds each value label in one place.

use super::Emitter;
use super::assembler::Label;
use super::holdings::{self, Holdings, Place};
use super::metadata::real_reg;
use crate::cfg::Block;
use crate::finish::Layout;
use crate::machine::Inst;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::ValueLabel;
use cranelift_codegen::{LabelValueLoc, ValueLocRange};
use std::collections::BTreeMap;

pub struct Labels {
    entries: SecondaryMap<Block, Option<Holdings>>,
    holdings: Holdings,
    /// By ascending label: the place of the range that has begun, and its start.
    open: Vec<(u32, Place, Label)>,
    /// Until the end, each offset is the number of a [`Label`].
    closed: BTreeMap<u32, Vec<ValueLocRange>>,
}

impl Labels {
    pub fn new(layout: &Layout) -> Option<Labels> {
        (!layout.function.value_labels.is_empty()).then(|| Labels {
            entries: holdings::at_entries(layout),
            holdings: Holdings::default(),
            open: Vec::new(),
            closed: BTreeMap::new(),
        })
    }

    /// Drops the empty ranges, and joins those that meet.
    pub fn settle(self, offsets: &[u32]) -> Vec<(ValueLabel, Vec<ValueLocRange>)> {
        let settled = self.closed.into_iter().filter_map(|(label, mut ranges)| {
            ranges.retain_mut(|range| {
                range.start = offsets[range.start as usize];
                range.end = offsets[range.end as usize];
                range.start < range.end
            });
            ranges.dedup_by(|range, last| {
                let meets = (last.end, last.loc) == (range.start, range.loc);
                last.end = if meets { range.end } else { last.end };
                meets
            });
            (!ranges.is_empty()).then_some((ValueLabel::from_u32(label), ranges))
        });
        settled.collect()
    }
}

impl Emitter<'_> {
    #[inline]
    pub(super) fn begin_labels(&mut self, block: Block) {
        if let Some(labels) = &mut self.labels {
            labels.holdings = labels.entries[block].clone().unwrap_or_default();
            self.update_ranges();
        }
    }

    #[inline]
    pub(super) fn follow_labels(&mut self, inst: &Inst) {
        if (self.labels.as_mut()).is_some_and(|labels| labels.holdings.step(inst)) {
            self.update_ranges();
        }
    }

    #[inline]
    pub(super) fn end_labels(&mut self) {
        if let Some(labels) = &mut self.labels {
            labels.holdings = Holdings::default();
            self.update_ranges();
        }
    }

    /// A range goes on for as long as its place holds the value.
    fn update_ranges(&mut self) {
        let Some(labels) = &mut self.labels else {
            return;
        };
        let (here, frame, held) = (self.asm.here(), &self.layout.frame, &labels.holdings.0);
        labels.open.retain(|&(label, place, start)| {
            let holds = held.binary_search_by_key(&(label, place), |it| (it.label, it.place));
            if holds.is_err() {
                let loc = match place {
                    Place::Reg(reg) => LabelValueLoc::Reg(real_reg(reg).into()),
                    Place::Spill(disp) => LabelValueLoc::CFAOffset(frame.spill_from_cfa(disp)),
                    Place::Argument(disp) => LabelValueLoc::CFAOffset(disp.into()),
                };
                let (start, end) = (start.0, here.0);
                (labels.closed.entry(label).or_default()).push(ValueLocRange { loc, start, end });
            }
            holds.is_ok()
        });
        for (at, places) in held.chunk_by(|a, b| a.label == b.label).enumerate() {
            let label = places[0].label;
            if labels.open.get(at).is_none_or(|open| open.0 != label) {
                labels.open.insert(at, (label, places[0].place, here));
            }
        }
    }
}
