//! Which values are live into each block, and how soon each is read again.
//!
//! Within a block that is a position. Beyond it, it is the value's *heat*: the probability
//! of a read, discounted by the instructions before it. A read on a cold path or after a
//! loop is therefore far away, however few instructions lie between.

use super::costs::lesser;
use super::live_sets::{Limits, LiveIn, LiveSets};
use super::program::{NextUse, Program};
use crate::cfg::Block;
use crate::machine::{Function, Reg};
use crate::table::Table;
use std::hint::select_unpredictable;

/// What one instruction, and one call, leave of the heat of the reads behind them.
const STEP_DISCOUNT: f32 = 0.996;
const CALL_DISCOUNT: f32 = 0.75;

/// The parameters of a block that are read somewhere count as live into it.
pub struct Liveness {
    /// By block, then by value.
    live_in: Table<LiveIn>,
    starts: Table<u32>,
    /// As [`LiveSets::extents`].
    extents: Vec<Option<Block>>,
    /// By value, those that are taken to be live everywhere without being listed.
    assumed: Vec<bool>,
}

impl Liveness {
    /// Also completes `next` in every touch.
    pub fn compute(program: &mut Program, limits: Limits) -> Liveness {
        let sets = LiveSets::find(program, limits);
        let mut liveness = Liveness {
            live_in: sets.values,
            starts: sets.starts,
            extents: sets.extents,
            assumed: Vec::new(),
        };
        let mut heat = Heat::new(program);
        // A first round tells the back edges what their headers read.
        for block in program.cfg.blocks().rev() {
            if program.cfg[block].loop_depth > 0 {
                heat.gather(program, &liveness, block);
                liveness.warm(program, block, &heat);
            }
        }
        for block in program.cfg.blocks().rev() {
            heat.gather(program, &liveness, block);
            liveness.complete_touches(program, block, &heat);
            liveness.warm(program, block, &heat);
        }
        liveness
    }

    /// Lists only the parameters. Whatever is `shared` between blocks is live in them all.
    pub fn assume(function: &Function, shared: Vec<bool>) -> Liveness {
        let (mut live_in, mut starts) = (
            Table::new(),
            Table::with_capacity(function.blocks.len() + 1),
        );
        starts.push(0);
        for code in function.blocks.values() {
            live_in.extend(code.params.iter().copied().map(LiveIn::unread));
            starts.push(live_in.len() as u32);
        }
        Liveness {
            live_in,
            starts,
            extents: Vec::new(),
            assumed: shared,
        }
    }

    #[inline]
    pub fn of(&self, block: Block) -> &[LiveIn] {
        &self.live_in[self.range(block)]
    }

    /// Whether a value that is not one of the block's parameters must be kept for it.
    #[inline]
    pub fn contains(&self, program: &Program, block: Block, value: Reg) -> bool {
        if let Some(&assumed) = self.assumed.get(value.index()) {
            return assumed;
        }
        if let Some(last) = self.extent(value) {
            let home = program.value(value).block;
            return block <= last && block != home && program.cfg.dominates(home, block);
        }
        self.lists(block, value)
    }

    pub fn lists(&self, block: Block, value: Reg) -> bool {
        let listed = self.of(block);
        (listed.binary_search_by_key(&value, |live| live.value)).is_ok()
    }

    fn extent(&self, value: Reg) -> Option<Block> {
        *self.extents.get(value.index())?
    }

    /// The values that are not listed wherever they are live, each with the last block of those.
    pub fn extents(&self) -> impl Iterator<Item = (Reg, Block)> {
        let extents = self.extents.iter().enumerate();
        extents.filter_map(|(index, &last)| Some((Reg::from_index(index), last?)))
    }

    #[inline]
    fn range(&self, block: Block) -> std::ops::Range<usize> {
        let index = block.as_u32() as usize;
        self.starts[index] as usize..self.starts[index + 1] as usize
    }

    /// Sets the heat and the next read of what is live into the block.
    fn warm(&mut self, program: &Program, block: Block, heat: &Heat) {
        let (range, through) = (self.range(block), heat.through[block.as_u32() as usize]);
        let at_end = heat.at_end();
        for live in &mut self.live_in[range.clone()] {
            let at_end = at_end(live.value);
            (live.heat, live.next) = (faded(lesser(at_end, 1.0) * through), next_use(at_end));
        }
        let listed = &mut self.live_in[range];
        for &(value, next) in program.first_reads(block) {
            if let Ok(at) = listed.binary_search_by_key(&value, |live| live.value) {
                (listed[at].heat, listed[at].next) = (heat.before[next.0 as usize], next);
            }
        }
    }

    /// Gives the last touch of each value in the block its next read.
    fn complete_touches(&self, program: &mut Program, block: Block, heat: &Heat) {
        let (touches, at_end) = (program.touches_of(block), heat.at_end());
        for touch in &mut program.touches[touches.clone()] {
            touch.next = touch.next.min(next_use(at_end(touch.value)));
        }
        if !self.extents.is_empty() {
            let goes_back = program.cfg[block].succs.iter().any(|&succ| succ <= block);
            for touch in &mut program.touches[touches] {
                if (self.extent(touch.value)).is_some_and(|last| block < last || goes_back) {
                    touch.next = touch.next.min(NextUse::from_heat(0.0));
                }
            }
        }
    }
}

/// Keeps heats positive, and clear of the subnormal range where arithmetic is slow.
#[inline]
fn faded(heat: f32) -> f32 {
    if heat > 1e-12 { heat } else { 1e-12 }
}

/// The heat of each value at the end of one block.
struct Heat {
    /// A round and the bits of a heat. Only those of the current round count.
    of_value: Table<(u32, u32)>,
    round: u32,
    /// What is left of a heat at the start of the block: by step, and by block for its end.
    before: Table<f32>,
    through: Table<f32>,
}

impl Heat {
    fn new(program: &Program) -> Heat {
        let mut before = Table::with_capacity(program.steps.len());
        let mut through = Table::with_capacity(program.blocks.len());
        for (_, code) in program.blocks.iter() {
            let mut discount = 1.0;
            before.extend(program.steps[code.steps.clone()].iter().map(|step| {
                let factor = if step.is_call {
                    CALL_DISCOUNT
                } else {
                    STEP_DISCOUNT
                };
                let next = faded(discount * factor);
                std::mem::replace(&mut discount, next)
            }));
            through.push(discount);
        }
        Heat {
            of_value: Table::filled((0, 0), program.values.len()),
            round: 0,
            before,
            through,
        }
    }

    fn gather(&mut self, program: &Program, liveness: &Liveness, block: Block) {
        self.round += 1;
        let (round, of_value) = (self.round, &mut self.of_value[..]);
        let mut add = |value: Reg, heat: f32| {
            let total = &mut of_value[value.index()];
            *total = (round, (heat_in(round, *total) + faded(heat)).to_bits());
        };
        let has_params = !program.arguments(block).is_empty();
        for &succ in &program.cfg[block].succs {
            let probability = program.frequencies.probability(succ);
            let heats = liveness
                .of(succ)
                .iter()
                .map(|it| (it.value, probability * it.heat));
            match has_params {
                true => {
                    heats.for_each(|(value, heat)| add(program.source(block, succ, value), heat))
                }
                false => heats.for_each(|(value, heat)| add(value, heat)),
            }
        }
    }

    /// Gives zero for a value that is not live.
    #[inline]
    fn at_end(&self) -> impl Fn(Reg) -> f32 {
        let (round, of_value) = (self.round, &self.of_value[..]);
        move |value| heat_in(round, of_value[value.index()])
    }
}

#[inline]
fn heat_in(current: u32, (round, heat): (u32, u32)) -> f32 {
    f32::from_bits(select_unpredictable(round == current, heat, 0))
}

#[inline]
fn next_use(heat: f32) -> NextUse {
    select_unpredictable(
        heat.to_bits() != 0,
        NextUse::from_heat(heat),
        NextUse::NEVER,
    )
}
