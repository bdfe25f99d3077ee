//! Lists the values that are live into each block, in space that is linear in the function.
//!
//! Exact lists can take values times blocks. Past a budget, each block lists only the values
//! that are read most densely. The others stay in memory between blocks, and count as live
//! over a range of blocks that covers the true ones.

use super::program::{NextUse, Program};
use crate::cfg::Block;
use crate::machine::Reg;
use crate::table::{Table, elements};
use std::cmp::Reverse;

#[derive(Clone, Copy)]
pub struct Limits {
    /// The budget of exact lists, in entries for each instruction.
    pub per_step: usize,
    /// What a block lists beyond that budget, besides its parameters.
    pub per_block: u32,
}

impl Limits {
    /// A block still lists more values than there are registers.
    pub const USUAL: Limits = Limits {
        per_step: 48,
        per_block: 40,
    };
}

#[derive(Clone, Copy)]
pub struct LiveIn {
    pub value: Reg,
    pub heat: f32,
    pub next: NextUse,
}

impl LiveIn {
    #[inline]
    pub fn unread(value: Reg) -> LiveIn {
        LiveIn {
            value,
            heat: 0.0,
            next: NextUse::NEVER,
        }
    }
}

elements!(LiveIn, Visit, (Option<Block>, u32));

pub struct LiveSets {
    /// By block, then ascending.
    pub values: Table<LiveIn>,
    /// Where each block's values start, and the last one's end.
    pub starts: Table<u32>,
    /// By value: for one that some list lacks, the last block in which it may be live. Empty
    /// if the lists are exact.
    pub extents: Vec<Option<Block>>,
}

impl LiveSets {
    pub fn find(program: &Program, limits: Limits) -> LiveSets {
        let reads = Reads::new(program);
        let budget = limits.per_step * program.steps.len();
        let mut walk = Walk::new(program, &reads, u32::MAX);
        if (reads.values()).all(|value| walk.list(value) && walk.found.len() <= budget) {
            return walk.finish(Vec::new());
        }
        drop(walk);
        LiveSets::bounded(program, &reads, limits.per_block)
    }

    fn bounded(program: &Program, reads: &Reads, most_per_block: u32) -> LiveSets {
        let mut extents = extents(program, reads);
        let density = |value: Reg| {
            let home = program.value(value).block;
            let length = extents[value.index()].unwrap_or(home).as_u32() - home.as_u32() + 1;
            let weight: f32 = reads.of(value).map(|block| program.weight(block)).sum();
            (weight / length as f32, value)
        };
        let mut order: Vec<_> = reads.values().map(density).collect();
        order.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut walk = Walk::new(program, reads, most_per_block);
        for (_, value) in order {
            if walk.list(value) {
                extents[value.index()] = None;
            }
        }
        let mut sets = walk.finish(extents);
        for bounds in sets.starts.windows(2) {
            sets.values[bounds[0] as usize..bounds[1] as usize]
                .sort_unstable_by_key(|live| live.value);
        }
        sets
    }
}

/// For each value, the blocks that read it and do not define it first, in descending order.
struct Reads {
    /// By value, the start of a linked list in `links`. Index 0 ends each.
    heads: Table<u32>,
    links: Table<(Option<Block>, u32)>,
}

impl Reads {
    fn new(program: &Program) -> Reads {
        let mut heads = Table::filled(0u32, program.values.len());
        let mut links = Table::with_capacity(program.steps.len());
        links.push((None, 0));
        for block in program.cfg.blocks() {
            let mut add = |value: Reg| {
                let head = &mut heads[value.index()];
                if links[*head as usize].0 != Some(block) {
                    links.push((Some(block), *head));
                    *head = links.len() as u32 - 1;
                }
            };
            (program.first_reads(block).iter()).for_each(|&(value, _)| add(value));
            let arguments = program.arguments(block).iter().copied();
            arguments
                .filter(|&value| is_live_on_entry(program, block, value))
                .for_each(add);
        }
        Reads { heads, links }
    }

    fn values(&self) -> impl Iterator<Item = Reg> {
        let heads = self.heads.iter().enumerate();
        heads.filter_map(|(index, &head)| (head != 0).then_some(Reg::from_index(index)))
    }

    fn of(&self, value: Reg) -> impl Iterator<Item = Block> {
        let mut link = self.heads[value.index()];
        std::iter::from_fn(move || {
            let block;
            (block, link) = self.links[link as usize];
            block
        })
    }
}

/// Whether a value that `block` or a later block reads must already exist on entry.
fn is_live_on_entry(program: &Program, block: Block, value: Reg) -> bool {
    program.value(value).block != block || program.param_position(block, value).is_some()
}

/// What the walk needs of a block, in few bytes.
#[derive(Clone, Copy)]
struct Visit {
    /// The value that was last listed here.
    latest: Option<Reg>,
    count: u32,
    first_pred: Option<Block>,
    has_more_preds: bool,
}

/// Goes from the reads of each value up to its definition.
struct Walk<'a> {
    program: &'a Program,
    reads: &'a Reads,
    most_per_block: u32,
    visits: Table<Visit>,
    found: Table<(Block, Reg)>,
    pending: Table<Block>,
}

impl<'a> Walk<'a> {
    fn new(program: &'a Program, reads: &'a Reads, most_per_block: u32) -> Walk<'a> {
        let visit = |block| Visit {
            latest: None,
            count: 0,
            first_pred: program.cfg[block].preds.first().copied(),
            has_more_preds: program.cfg[block].preds.len() > 1,
        };
        Walk {
            program,
            reads,
            most_per_block,
            visits: program.cfg.blocks().map(visit).collect(),
            found: Table::with_capacity(reads.links.len() * 4),
            pending: Table::new(),
        }
    }

    /// Returns whether each block in which the value is live had room for it.
    fn list(&mut self, value: Reg) -> bool {
        let home = self.program.value(value).block;
        // Marking its home ends the walk there.
        let visit = &mut self.visits[home.as_u32() as usize];
        visit.latest = Some(value);
        if self.program.param_position(home, value).is_some() {
            visit.count += 1;
            self.found.push((home, value));
        }
        let mut is_complete = true;
        let (visits, most) = (&mut self.visits[..], self.most_per_block);
        let mut reads = self.reads.of(value);
        while let Some(mut block) = self.pending.pop().or_else(|| reads.next()) {
            loop {
                let visit = &mut visits[block.as_u32() as usize];
                if visit.latest.replace(value) == Some(value) {
                    break;
                }
                if visit.count >= most {
                    is_complete = false;
                    break;
                }
                visit.count += 1;
                self.found.push((block, value));
                let Some(pred) = visit.first_pred else { break };
                if visit.has_more_preds {
                    let others = self.program.cfg[block].preds[1..].iter();
                    others.for_each(|&other| self.pending.push(other));
                }
                block = pred;
            }
        }
        is_complete
    }

    /// Each block's values are in the order in which they were listed.
    fn finish(self, extents: Vec<Option<Block>>) -> LiveSets {
        // Each block's cursor is one entry on, and so ends as the start of the next.
        let mut starts = Table::filled(0, self.visits.len() + 2);
        for (index, visit) in self.visits.iter().enumerate() {
            starts[index + 2] = starts[index + 1] + visit.count;
        }
        starts.pop();
        let mut values = Table::filled(LiveIn::unread(Reg::from_index(0)), self.found.len());
        let (cursors, lists) = (&mut starts[1..], &mut values[..]);
        for &(block, value) in self.found.iter() {
            let cursor = &mut cursors[block.as_u32() as usize];
            lists[*cursor as usize].value = value;
            *cursor += 1;
        }
        LiveSets {
            values,
            starts,
            extents,
        }
    }
}

/// By value, a block after which it is dead: the last that reads it, or else the last from which
/// edges lead back to a read without passing the definition.
fn extents(program: &Program, reads: &Reads) -> Vec<Option<Block>> {
    let mut values: Vec<Reg> = reads.values().collect();
    values.sort_by_key(|&value| Reverse(program.value(value).block));
    let mut extents = vec![None; program.values.len()];
    let mut headers = program.cfg.blocks().rev().peekable();
    // What the back edges below the current definition span, merged and in descending order.
    let mut cycles: Vec<(Block, Block)> = Vec::new();
    for value in values {
        let home = program.value(value).block;
        while let Some(header) = headers.next_if(|&header| header > home) {
            let latches = program.cfg[header].preds.iter().copied();
            let Some(mut end) = latches.max().filter(|&latch| latch >= header) else {
                continue;
            };
            while let Some((_, inner_end)) = cycles.pop_if(|&mut (start, _)| start <= end) {
                end = end.max(inner_end);
            }
            cycles.push((header, end));
        }
        extents[value.index()] = reads.of(value).next().map(|last| {
            let around = cycles.get(cycles.partition_point(|&(start, _)| start > last));
            around.map_or(last, |&(_, end)| end.max(last))
        });
    }
    extents
}
