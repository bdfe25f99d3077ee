//! Which values are live into each block, and how soon each is read again.
//!
//! Within a block that is a position. Beyond it, it is the value's *heat*: the probability
//! of a read, discounted by the instructions before it. A read on a cold path or after a
//! loop is therefore far away, however few instructions lie between.

use super::live_sets::{Limits, LiveSets};
use super::program::{NextUse, Program};
use crate::cfg::Block;
use crate::machine::{Function, Reg};

/// What one instruction, and one call, leave of the heat of the reads behind them.
const STEP_DISCOUNT: f32 = 0.996;
const CALL_DISCOUNT: f32 = 0.75;

#[derive(Clone, Copy)]
pub struct LiveIn {
    pub value: Reg,
    pub heat: f32,
    pub next: NextUse,
}

/// The parameters of a block that are read somewhere count as live into it.
pub struct Liveness {
    /// By block, then by value.
    live_in: Vec<LiveIn>,
    starts: Vec<u32>,
    /// As [`LiveSets::extents`].
    extents: Vec<Option<Block>>,
    /// By value, those that are taken to be live everywhere without being listed.
    assumed: Vec<bool>,
}

impl Liveness {
    /// Also sets `next` in every touch.
    pub fn compute(program: &mut Program, limits: Limits) -> Liveness {
        let mut liveness = Liveness::find(program, limits);
        let mut heat = Heat {
            of_value: vec![0.0; program.values.len()],
            live_out: Vec::new(),
        };
        // A first round tells the back edges what their headers read.
        for block in program.cfg.blocks().rev() {
            if program.cfg[block].loop_depth > 0 {
                heat.gather(program, &liveness, block);
                liveness.warm(program, block, &mut heat);
                heat.clear();
            }
        }
        let mut next = vec![NextUse::NEVER; program.values.len()];
        for block in program.cfg.blocks().rev() {
            heat.gather(program, &liveness, block);
            liveness.number_uses(program, block, &heat, &mut next);
            liveness.warm(program, block, &mut heat);
            heat.clear();
        }
        liveness
    }

    /// Lists only the parameters. Whatever is `shared` between blocks is live in them all.
    pub fn assume(function: &Function, shared: Vec<bool>) -> Liveness {
        let (mut live_in, mut starts) = (Vec::new(), Vec::with_capacity(function.blocks.len() + 1));
        starts.push(0);
        for code in function.blocks.values() {
            live_in.extend(code.params.iter().map(|&value| LiveIn {
                value,
                heat: 0.0,
                next: NextUse::NEVER,
            }));
            starts.push(live_in.len() as u32);
        }
        Liveness {
            live_in,
            starts,
            extents: Vec::new(),
            assumed: shared,
        }
    }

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

    fn range(&self, block: Block) -> std::ops::Range<usize> {
        let index = block.as_u32() as usize;
        self.starts[index] as usize..self.starts[index + 1] as usize
    }

    fn find(program: &Program, limits: Limits) -> Liveness {
        let sets = LiveSets::find(program, limits);
        let unread = |value| LiveIn {
            value,
            heat: 0.0,
            next: NextUse::NEVER,
        };
        Liveness {
            live_in: sets.values.into_iter().map(unread).collect(),
            starts: sets.starts,
            extents: sets.extents,
            assumed: Vec::new(),
        }
    }

    /// Sets the heat of what is live into the block.
    fn warm(&mut self, program: &Program, block: Block, heat: &mut Heat) {
        let range = self.range(block);
        let steps = &program.steps[program.blocks[block].steps.clone()];
        // A negative heat marks a value that the block itself reads.
        let mut discount = 1.0;
        for step in steps {
            for touch in &program.touches[step.uses()] {
                let heat = &mut heat.of_value[touch.value.index()];
                if heat.is_sign_positive() {
                    *heat = -discount;
                }
            }
            let calls = step.is_call;
            discount = faded(discount * if calls { CALL_DISCOUNT } else { STEP_DISCOUNT });
        }
        for live in &mut self.live_in[range] {
            let heat = heat.of_value[live.value.index()];
            live.heat = if heat < 0.0 {
                -heat
            } else {
                faded(heat.min(1.0) * discount)
            };
        }
        for touch in program.touches_of(block) {
            heat.of_value[touch.value.index()] = 0.0;
        }
    }

    fn number_uses(
        &mut self,
        program: &mut Program,
        block: Block,
        heat: &Heat,
        next: &mut [NextUse],
    ) {
        if !self.extents.is_empty() {
            let goes_back = program.cfg[block].succs.iter().any(|&succ| succ <= block);
            for touch in program.touches_of(block) {
                if (self.extent(touch.value)).is_some_and(|last| block < last || goes_back) {
                    next[touch.value.index()] = NextUse::from_heat(0.0);
                }
            }
        }
        for &value in &heat.live_out {
            next[value.index()] = NextUse::from_heat(heat.of_value[value.index()]);
        }
        for index in program.blocks[block].steps.clone().rev() {
            for touch in &mut program.touches[program.steps[index].touches()] {
                touch.next =
                    std::mem::replace(&mut next[touch.value.index()], NextUse(index as u32));
            }
        }
        let range = self.range(block);
        for live in &mut self.live_in[range] {
            live.next = next[live.value.index()];
        }
        for touch in program.touches_of(block) {
            next[touch.value.index()] = NextUse::NEVER;
        }
        for value in &heat.live_out {
            next[value.index()] = NextUse::NEVER;
        }
    }
}

/// Keeps heats positive, and clear of the subnormal range where arithmetic is slow.
fn faded(heat: f32) -> f32 {
    heat.max(1e-12)
}

/// The heat of each value at the end of one block.
struct Heat {
    of_value: Vec<f32>,
    live_out: Vec<Reg>,
}

impl Heat {
    fn gather(&mut self, program: &Program, liveness: &Liveness, block: Block) {
        for &succ in &program.cfg[block].succs {
            let probability = program.frequencies.probability(succ);
            let has_params = !program.arguments(block).is_empty();
            for live in liveness.of(succ) {
                let value = match has_params {
                    true => program.source(block, succ, live.value),
                    false => live.value,
                };
                self.add(value, probability * live.heat);
            }
        }
    }

    fn clear(&mut self) {
        for value in self.live_out.drain(..) {
            self.of_value[value.index()] = 0.0;
        }
    }

    fn add(&mut self, value: Reg, heat: f32) {
        let total = &mut self.of_value[value.index()];
        if *total == 0.0 {
            self.live_out.push(value);
        }
        *total += faded(heat);
    }
}
