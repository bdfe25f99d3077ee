//! Which values are live into each block, and how soon each is read again.
//!
//! Within a block that is a position. Beyond it, it is the value's *heat*: the probability
//! of a read, discounted by the instructions before it. A read on a cold path or after a
//! loop is therefore far away, however few instructions lie between.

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
    /// By value, those that are taken to be live everywhere without being listed.
    assumed: Vec<bool>,
}

impl Liveness {
    /// Also sets `next` in every touch.
    pub fn compute(program: &mut Program) -> Liveness {
        let mut liveness = Liveness::find(program);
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
            assumed: shared,
        }
    }

    pub fn of(&self, block: Block) -> &[LiveIn] {
        &self.live_in[self.range(block)]
    }

    /// For a value that is not one of the block's parameters.
    pub fn contains(&self, block: Block, value: Reg) -> bool {
        if let Some(&assumed) = self.assumed.get(value.index()) {
            return assumed;
        }
        let listed = self.of(block);
        (listed.binary_search_by_key(&value, |live| live.value)).is_ok()
    }

    fn range(&self, block: Block) -> std::ops::Range<usize> {
        let index = block.as_u32() as usize;
        self.starts[index] as usize..self.starts[index + 1] as usize
    }

    /// Walks from the reads of each value up to its definition.
    fn find(program: &Program) -> Liveness {
        // For each value a linked list of the blocks that read it, which ends at index 0.
        let mut reads = Vec::with_capacity(program.steps.len());
        reads.push((None, 0));
        let mut last_read = vec![0u32; program.values.len()];
        for block in program.cfg.blocks() {
            // A result is not live on entry, so it does no harm to look at it.
            let values = program.touches_of(block).iter().map(|touch| touch.value);
            let all = values.chain(program.arguments(block).iter().copied());
            all.filter(|&value| is_live_on_entry(program, block, value))
                .for_each(|value| {
                    let latest = &mut last_read[value.index()];
                    if reads[*latest as usize].0 != Some(block) {
                        reads.push((Some(block), *latest));
                        *latest = reads.len() as u32 - 1;
                    }
                });
        }
        let mut latest = vec![None; program.blocks.len()];
        let mut found = Vec::with_capacity(reads.len() * 4);
        let mut starts = vec![0; program.blocks.len() + 2];
        let mut pending = Vec::new();
        for (index, &last) in last_read.iter().enumerate().filter(|&(_, &last)| last != 0) {
            let value = Reg::from_index(index);
            let home = program.value(value).block;
            let is_param = program.param_position(home, value).is_some();
            let mut read = last;
            while let (Some(block), earlier) = reads[read as usize] {
                pending.push(block);
                read = earlier;
            }
            while let Some(block) = pending.pop() {
                let index = block.as_u32() as usize;
                if latest[index] == Some(value) || block == home && !is_param {
                    continue;
                }
                latest[index] = Some(value);
                found.push((index as u32, value));
                starts[index + 2] += 1;
                if block != home {
                    let preds = program.cfg[block].preds.iter();
                    preds.for_each(|&pred| pending.push(pred));
                }
            }
        }
        for index in 1..starts.len() {
            starts[index] += starts[index - 1];
        }
        let unset = LiveIn {
            value: Reg::from_index(0),
            heat: 0.0,
            next: NextUse::NEVER,
        };
        let mut live_in = vec![unset; found.len()];
        for (block, value) in found {
            let cursor = &mut starts[block as usize + 1];
            live_in[*cursor as usize].value = value;
            *cursor += 1;
        }
        Liveness {
            live_in,
            starts,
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

/// Whether a value that `block` or a later block reads must already exist on entry.
fn is_live_on_entry(program: &Program, block: Block, value: Reg) -> bool {
    program.value(value).block != block || program.param_position(block, value).is_some()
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
