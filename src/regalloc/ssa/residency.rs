//! Which values are in registers where, without yet saying in which.

use super::program::{NextUse, Program, WishId};
use super::spans::Spans;
use crate::cfg::Block;
use crate::machine::Reg;
use std::ops::Range;

/// What an instruction on an edge costs for its size, as a share of the join's frequency.
pub const EDGE_SIZE_COST: f32 = 1.0 / 32.0;

/// A value that is in a register on entry to a block.
#[derive(Clone, Copy)]
pub struct Entry {
    pub value: Reg,
    /// Some read finds the value in that register. The finished plan has no other entries.
    needed: bool,
    /// With one predecessor, what keeps the value in its register there.
    inherited: Latest,
    pub wish: WishId,
}

#[derive(Clone, Copy)]
pub enum Latest {
    Entry(u32),
    Touch(u32),
}

#[derive(Clone, Copy)]
pub struct Resident {
    pub next: NextUse,
    /// Memory holds the value too.
    pub clean: bool,
    /// What must keep the value in its register if it is read again.
    pub latest: Latest,
}

pub struct Residency {
    pub entries: Vec<Entry>,
    entry_spans: Spans,
    exits: Vec<(Reg, Resident)>,
    exit_spans: Spans,
    /// Without a plan: by value, the last step that reads it.
    last_reads: Vec<u32>,
}

impl Residency {
    /// Cuts each stay in a register back to the last read that it serves.
    pub fn trim(&mut self, program: &mut Program) {
        self.propagate_needs(program);
        self.keep_arguments(program);
        self.drop_needless_entries(program);
    }

    /// No entries. A block takes over from its one predecessor what may still be read.
    pub fn unplanned(blocks: usize, last_reads: Vec<u32>) -> Residency {
        let mut residency = Residency::with_capacity(0);
        (0..blocks).for_each(|_| residency.entry_spans.end_block(0));
        Residency {
            last_reads,
            ..residency
        }
    }

    /// Whether a value that is no entry is worth its register at `step` all the same.
    pub fn may_be_read(&self, value: Reg, step: usize) -> bool {
        (self.last_reads.get(value.index())).is_some_and(|&last| last as usize >= step)
    }

    pub fn with_capacity(blocks: usize) -> Residency {
        Residency {
            entries: Vec::with_capacity(8 * blocks),
            entry_spans: Spans::with_capacity(blocks),
            exits: Vec::with_capacity(8 * blocks),
            exit_spans: Spans::with_capacity(blocks),
            last_reads: Vec::new(),
        }
    }

    /// Records what is in registers as the next block begins. From here on, its entries keep them.
    pub fn begin_block<'r>(&mut self, residents: impl Iterator<Item = &'r mut (Reg, Resident)>) {
        residents.for_each(|(value, resident)| {
            let entry = Latest::Entry(self.entries.len() as u32);
            self.entries.push(Entry {
                value: *value,
                needed: false,
                inherited: std::mem::replace(&mut resident.latest, entry),
                wish: WishId::NONE,
            });
        });
        self.entry_spans.end_block(self.entries.len());
    }

    pub fn end_block(&mut self, residents: [&[(Reg, Resident)]; 2]) {
        for class in residents.into_iter().filter(|class| !class.is_empty()) {
            self.exits.extend_from_slice(class);
        }
        self.exit_spans.end_block(self.exits.len());
    }

    /// Indices into [`Residency::entries`].
    pub fn entries_of(&self, block: Block) -> Range<usize> {
        self.entry_spans.of(block)
    }

    pub fn holds_at_exit(&self, block: Block, value: Reg) -> bool {
        self.at_exit(block, value).is_some()
    }

    pub fn exit(&self, block: Block) -> &[(Reg, Resident)] {
        &self.exits[self.exit_spans.of(block)]
    }

    fn at_exit(&self, block: Block, value: Reg) -> Option<&Resident> {
        let found = self.exit(block).iter().find(|resident| resident.0 == value);
        found.map(|(_, resident)| resident)
    }

    pub fn back_edges_disagree(&self, program: &Program) -> bool {
        program.cfg.blocks().any(|block| {
            let preds = program.cfg[block].preds.iter();
            let mut latches = preds.filter(|&&pred| pred >= block);
            latches.any(|&latch| {
                self.entries[self.entries_of(block)].iter().any(|entry| {
                    !self.holds_at_exit(latch, program.source(latch, block, entry.value))
                })
            })
        })
    }

    /// Keeps a value in its register from `latest` on. Returns whether that is news to an entry.
    pub fn keep(&mut self, program: &mut Program, latest: Latest) -> bool {
        match latest {
            Latest::Entry(index) => {
                !std::mem::replace(&mut self.entries[index as usize].needed, true)
            }
            Latest::Touch(index) => {
                program.touches[index as usize].keep = true;
                false
            }
        }
    }

    fn propagate_needs(&mut self, program: &mut Program) {
        // From the bottom up, only a back edge can bring news to a block that has been passed.
        let mut pending = Vec::new();
        for current in program.cfg.blocks().rev() {
            let needed = self
                .entries_of(current)
                .filter(|&index| self.entries[index].needed);
            pending.extend(needed.map(|index| (current, index)));
            while let Some((block, index)) = pending.pop() {
                let Entry {
                    value, inherited, ..
                } = self.entries[index];
                for position in 0..program.cfg[block].preds.len() {
                    let pred = program.cfg[block].preds[position];
                    let latest = match program.blocks[block].is_join {
                        true => (self.at_exit(pred, program.source(pred, block, value)))
                            .map(|resident| resident.latest),
                        false => Some(inherited),
                    };
                    if let Some(latest) = latest
                        && self.keep(program, latest)
                        && let (Latest::Entry(index), true) = (latest, pred >= current)
                    {
                        pending.push((pred, index as usize));
                    }
                }
            }
        }
    }

    fn drop_needless_entries(&mut self, program: &Program) {
        let (mut spans, mut kept) = (Spans::with_capacity(program.blocks.len()), 0);
        for block in program.cfg.blocks() {
            for index in self.entries_of(block) {
                self.entries[kept] = self.entries[index];
                kept += usize::from(self.entries[kept].needed);
            }
            spans.end_block(kept);
        }
        self.entries.truncate(kept);
        self.entry_spans = spans;
    }

    /// Lets an argument go straight from its register to a parameter in memory.
    fn keep_arguments(&mut self, program: &mut Program) {
        for jumping in program.cfg.blocks() {
            for position in 0..program.arguments(jumping).len() {
                let (mut block, value) = (jumping, program.arguments(jumping)[position]);
                while let Some(&Resident {
                    latest,
                    clean: false,
                    ..
                }) = self.at_exit(block, value)
                {
                    let at_join =
                        program.blocks[block].is_join && matches!(latest, Latest::Entry(_));
                    if at_join || !self.keep(program, latest) {
                        break;
                    }
                    block = program.cfg[block].preds[0];
                }
            }
        }
    }
}
