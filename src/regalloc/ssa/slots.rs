//! Decides where each spilled value is stored, and gives it a slot.

use super::edits::{Action, Birth, Edit, Edits};
use super::liveness::Liveness;
use super::program::{NextUse, Program};
use crate::machine::Reg;
use crate::table::{Table, elements};
use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

/// What each store after a value's first costs for its size, in executions of the
/// definition. In a loop, where speed counts for more, it is in calls of the function.
const STORE_SIZE_COST: f32 = 0.2;

pub struct Slots {
    /// By [`Reg::index`].
    homes: Table<Home>,
    pub bytes: u32,
}

#[derive(Clone, Copy, Default)]
struct Home {
    /// An index into the list of webs while those are built, and then the offset.
    place: Option<u32>,
    stored_at_birth: bool,
}

elements!(Home);

/// Values that share a slot so that passing one for another moves nothing.
struct Web {
    /// Where the slot is in use, from start to end. A step reads at twice its index, and
    /// writes just after.
    ranges: SmallVec<[(u32, u32); 4]>,
    bytes: u32,
    /// How often it is stored to.
    weight: f32,
}

impl Slots {
    /// Slots are shared only as far as `liveness` is known.
    pub fn assign(program: &Program, liveness: Option<&Liveness>, edits: &mut Edits) -> Slots {
        let mut slots = Slots {
            homes: Table::new(),
            bytes: 0,
        };
        if edits.stores.is_empty() && edits.slot_params.is_empty() {
            return slots;
        }
        slots.homes.resize(program.values.len(), Home::default());
        let mut webs = Vec::new();
        for &(value, block) in edits.stores.iter().chain(&edits.slot_params) {
            let web = *slots.homes[value.index()].place.get_or_insert_with(|| {
                let bytes = program.value(value).spill_type.bytes();
                webs.push(Web {
                    ranges: SmallVec::new(),
                    bytes,
                    weight: 0.0,
                });
                webs.len() as u32 - 1
            });
            webs[web as usize].weight += program.weight(block);
        }
        slots.place_stores(program, edits);
        let offsets: Vec<u32> = match liveness {
            Some(liveness) => {
                slots.find_ranges(program, liveness, &mut webs);
                let leaders = slots.coalesce(program, edits, &mut webs);
                let offsets = slots.lay_out(&webs);
                leaders.into_iter().map(|leader| offsets[leader]).collect()
            }
            None => webs.iter().map(|web| slots.reserve(web.bytes)).collect(),
        };
        for home in slots.homes.iter_mut() {
            home.place = home.place.map(|web| offsets[web as usize]);
        }
        slots
    }

    /// The checker reports a value that is read without having been given a slot.
    #[inline]
    pub fn offset(&self, value: Reg) -> u32 {
        self.place(value).unwrap_or(0)
    }

    #[inline]
    pub fn place(&self, value: Reg) -> Option<u32> {
        self.homes.get(value.index())?.place
    }

    #[inline]
    pub fn is_stored_at_birth(&self, value: Reg) -> bool {
        self.homes
            .get(value.index())
            .is_some_and(|home| home.stored_at_birth)
    }

    /// A value is stored either wherever it leaves its register, or once where it is born.
    fn place_stores(&mut self, program: &Program, edits: &mut Edits) {
        edits.stores.sort_unstable();
        for stores in edits.stores.chunk_by(|a, b| a.0 == b.0) {
            let value = stores[0].0;
            let scattered: f32 = stores.iter().map(|&(_, block)| program.weight(block)).sum();
            let once = program.weight(program.value(value).block);
            let larger = STORE_SIZE_COST * once.min(1.0) * (stores.len() - 1) as f32;
            self.homes[value.index()].stored_at_birth =
                edits.births[value.index()].is_some() && once <= (scattered + larger) * 1.01;
        }
        for param in &edits.born_stored {
            self.homes[param.index()].stored_at_birth = true;
        }
        let mut scattered = std::mem::take(&mut edits.list);
        edits.list.reserve(scattered.len());
        for stores in edits.stores.chunk_by(|a, b| a.0 == b.0) {
            let value = stores[0].0;
            if let Some(Birth { step, real: from }) = edits.births[value.index()]
                && self.is_stored_at_birth(value)
            {
                let action = Action::Store { value, from };
                edits.list.push(Edit { step, action });
            }
        }
        let remaining = scattered.drain(..).filter(|edit| match edit.action {
            Action::Store { value, .. } => !self.is_stored_at_birth(value),
            _ => true,
        });
        edits.list.extend(remaining);
    }

    fn find_ranges(&self, program: &Program, liveness: &Liveness, webs: &mut [Web]) {
        for (block, code) in program.blocks.iter() {
            let (start, end) = (2 * code.steps.start as u32, 2 * code.steps.end as u32);
            for live in liveness.of(block) {
                if let Some(web) = self.place(live.value) {
                    match webs[web as usize].ranges.last_mut() {
                        Some(last) if last.1 == start => last.1 = end,
                        _ => webs[web as usize].ranges.push((start, end)),
                    }
                }
            }
            let mut now = code.steps.start;
            for index in program.touches_of(block) {
                let touch = &program.touches[index];
                let Some(web) = self.place(touch.value) else {
                    continue;
                };
                while program.steps[now].touches().end <= index {
                    now += 1;
                }
                let (ranges, written) = (&mut webs[web as usize].ranges, 2 * now as u32 + 1);
                if program.steps[now].defs().contains(&index) {
                    ranges.push((written, end));
                } else if let (NextUse::NEVER, Some(last)) = (touch.next, ranges.last_mut()) {
                    last.1 = written;
                }
            }
        }
        for (value, last) in liveness.extents() {
            if let Some(web) = self.place(value) {
                let start = program.blocks[program.value(value).block].steps.start;
                let end = program.blocks[last].steps.end;
                webs[web as usize].ranges = smallvec![(2 * start as u32, 2 * end as u32)];
            }
        }
    }

    /// Merges the webs of parameters in slots with those of their arguments, hottest first.
    /// Returns the web that each has become part of.
    fn coalesce(&self, program: &Program, edits: &Edits, webs: &mut [Web]) -> Vec<usize> {
        let mut pairs = Vec::new();
        for &(param, join) in &edits.slot_params {
            for &pred in &program.cfg[join].preds {
                let argument = program.source(pred, join, param);
                if let (Some(a), Some(b)) = (self.place(param), self.place(argument)) {
                    pairs.push((program.weight(pred), a as usize, b as usize));
                }
            }
        }
        pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut leaders: Vec<usize> = (0..webs.len()).collect();
        let mut merged: Vec<BTreeMap<u32, u32>> = vec![BTreeMap::new(); webs.len()];
        let mut refused = FxHashSet::default();
        for (_, a, b) in pairs {
            let (mut large, mut small) = (leader(&mut leaders, a), leader(&mut leaders, b));
            if large == small || webs[large].bytes != webs[small].bytes {
                continue;
            }
            for web in [large, small] {
                merged[web].extend(webs[web].ranges.drain(..));
            }
            if merged[large].len() < merged[small].len() {
                (large, small) = (small, large);
            }
            let overlaps = |(&start, &end): (&u32, &u32)| {
                merged[large]
                    .range(..end)
                    .next_back()
                    .is_some_and(|(_, &until)| until > start)
            };
            if refused.contains(&(large, small)) || merged[small].iter().any(overlaps) {
                refused.insert((large, small));
                continue;
            }
            let ranges = std::mem::take(&mut merged[small]);
            merged[large].extend(ranges);
            webs[large].weight += webs[small].weight;
            leaders[small] = large;
        }
        for (web, ranges) in webs.iter_mut().zip(merged) {
            web.ranges.extend(ranges);
        }
        (0..webs.len())
            .map(|web| leader(&mut leaders, web))
            .collect()
    }

    fn reserve(&mut self, bytes: u32) -> u32 {
        let offset = self.bytes.next_multiple_of(bytes);
        self.bytes = offset + bytes;
        offset
    }

    /// Webs of one size share a slot if one ends before the other starts. The busiest
    /// slots come first, where displacements are shortest.
    fn lay_out(&mut self, webs: &[Web]) -> Vec<u32> {
        let span = |web: &Web| Some((web.ranges.first()?.0, web.ranges.last()?.1));
        let mut order: Vec<_> = (webs.iter().enumerate())
            .filter_map(|(i, web)| Some((span(web)?, i)))
            .collect();
        order.sort_unstable();
        let mut in_use = BinaryHeap::new();
        let mut free: [BinaryHeap<Reverse<usize>>; 4] = Default::default();
        let size_class = |bytes: u32| bytes.ilog2() as usize - 2;
        // The size and weight of each slot.
        let mut slots: Vec<(u32, f32)> = Vec::new();
        let mut slot_of = vec![0; webs.len()];
        for ((start, end), index) in order {
            while let Some(&Reverse((_, slot))) =
                in_use.peek().filter(|Reverse((until, _))| *until <= start)
            {
                in_use.pop();
                let (bytes, _): (u32, f32) = slots[slot];
                free[size_class(bytes)].push(Reverse(slot));
            }
            let web = &webs[index];
            let Reverse(slot) = free[size_class(web.bytes)].pop().unwrap_or_else(|| {
                slots.push((web.bytes, 0.0));
                Reverse(slots.len() - 1)
            });
            slots[slot].1 += web.weight;
            slot_of[index] = slot;
            in_use.push(Reverse((end, slot)));
        }
        let mut order: Vec<usize> = (0..slots.len()).collect();
        order.sort_by(|&a, &b| {
            let (a, b) = (slots[a], slots[b]);
            b.0.cmp(&a.0).then(b.1.total_cmp(&a.1))
        });
        let mut offsets = vec![0; slots.len()];
        for slot in order {
            offsets[slot] = self.reserve(slots[slot].0);
        }
        slot_of.into_iter().map(|slot| offsets[slot]).collect()
    }
}

fn leader(leaders: &mut [usize], mut web: usize) -> usize {
    while leaders[web] != web {
        leaders[web] = leaders[leaders[web]];
        web = leaders[web];
    }
    web
}
