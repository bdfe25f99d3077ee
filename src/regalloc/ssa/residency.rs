//! Which values are in registers where, without yet saying in which.

use super::program::{NextUse, Program, WishId};
use super::spans::Spans;
use crate::cfg::Block;
use crate::machine::Reg;
use crate::table::{Table, elements};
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

elements!(Entry, (Reg, Resident), (Block, usize));

pub struct Residency {
    pub entries: Table<Entry>,
    entry_spans: Spans,
    exits: Table<(Reg, Resident)>,
    /// By block. One that is planned again keeps its old exit until it has a new one.
    exit_spans: Table<(u32, u32)>,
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
    #[inline]
    pub fn may_be_read(&self, value: Reg, step: usize) -> bool {
        (self.last_reads.get(value.index())).is_some_and(|&last| last as usize >= step)
    }

    pub fn with_capacity(blocks: usize) -> Residency {
        Residency {
            entries: Table::with_capacity(6 * blocks),
            entry_spans: Spans::with_capacity(blocks),
            exits: Table::with_capacity(8 * blocks),
            exit_spans: Table::filled((0, 0), blocks),
            last_reads: Vec::new(),
        }
    }

    /// Records what is in registers as the next block begins. From here on, its entries keep them.
    pub fn begin_block(&mut self, residents: [&mut [(Reg, Resident)]; 2]) {
        for class in residents {
            let numbers = self.entries.len() as u32..;
            let numbered = class.iter_mut().zip(numbers);
            self.entries
                .extend(numbered.map(|((value, resident), number)| Entry {
                    value: *value,
                    needed: false,
                    inherited: std::mem::replace(&mut resident.latest, Latest::Entry(number)),
                    wish: WishId::NONE,
                }));
        }
        self.entry_spans.end_block(self.entries.len());
    }

    pub fn end_block(&mut self, block: Block, residents: [&[(Reg, Resident)]; 2]) {
        let start = self.exits.len() as u32;
        for class in residents.into_iter().filter(|class| !class.is_empty()) {
            self.exits.extend_from_slice(class);
        }
        self.exit_spans[block.as_u32() as usize] = (start, self.exits.len() as u32);
    }

    /// Forgets the entries from `block` on, so that those blocks can be planned again.
    pub fn go_back(&mut self, block: Block) {
        self.entries.truncate(self.entry_spans.of(block).start);
        self.entry_spans.go_back(block);
    }

    /// Indices into [`Residency::entries`].
    #[inline]
    pub fn entries_of(&self, block: Block) -> Range<usize> {
        self.entry_spans.of(block)
    }

    #[inline]
    pub fn holds_at_exit(&self, block: Block, value: Reg) -> bool {
        self.at_exit(block, value).is_some()
    }

    #[inline]
    pub fn exit(&self, block: Block) -> &[(Reg, Resident)] {
        let (start, end) = self.exit_spans[block.as_u32() as usize];
        &self.exits[start as usize..end as usize]
    }

    #[inline]
    fn at_exit(&self, block: Block, value: Reg) -> Option<&Resident> {
        let found = self.exit(block).iter().find(|resident| resident.0 == value);
        found.map(|(_, resident)| resident)
    }

    /// Whether the back edge from `latch` has to load some entry of its header.
    pub fn disagrees(&self, program: &Program, latch: Block, header: Block) -> bool {
        let mut entries = self.entries[self.entries_of(header)].iter();
        entries.any(|entry| !self.holds_at_exit(latch, program.source(latch, header, entry.value)))
    }

    /// Keeps a value in its register from `latest` on. Returns whether that is news to an entry.
    #[inline]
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
        let mut pending = Table::new();
        for current in program.cfg.blocks().rev() {
            if !program.blocks[current].is_join {
                for index in self.entries_of(current) {
                    let Entry {
                        needed, inherited, ..
                    } = self.entries[index];
                    if needed {
                        self.keep(program, inherited);
                    }
                }
                continue;
            }
            for index in self.entries_of(current) {
                if self.entries[index].needed {
                    pending.push((current, index));
                }
            }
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
