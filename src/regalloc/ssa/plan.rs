//! What the planner leaves in registers, and which of it any read finds there.

use super::berth::{Berth, ByBerth};
use super::program::{Mask, Program, WishId};
use super::residency::{Entry, Exit, Residency};
use super::spans::Spans;
use crate::cfg::Block;
use crate::machine::Reg;
use crate::table::{Table, elements};
use cranelift_codegen::entity::EntityRef;

/// The values in registers at one point.
#[derive(Clone, Copy)]
pub struct Residents {
    pub values: ByBerth<Reg>,
    pub occupied: Mask,
    /// Memory does not hold these.
    pub dirty: Mask,
}

impl Residents {
    /// [`Berth::NONE`] if it is not among them.
    #[inline]
    pub fn find(&self, program: &Program, value: Reg) -> Berth {
        Berth::first(self.values.holding(value, program.value(value).class) & self.occupied)
    }
}

#[derive(Clone, Copy)]
pub struct BlockPlan {
    pub exit: Residents,
    /// The berths that still hold what they did on entry.
    pub kept: Mask,
    /// The berths in which some read finds what they held on entry.
    pub needed: Mask,
    /// For a join, its place in [`Plan::arrivals`].
    pub arrival: u32,
}

elements!(BlockPlan, Residents, (Block, Mask));

pub struct Plan {
    pub blocks: Table<BlockPlan>,
    /// What the berths of each join hold on entry. Any other block finds what its predecessor left.
    pub arrivals: Table<Residents>,
}

impl Plan {
    #[inline]
    pub fn exit(&self, block: Block) -> &Residents {
        &self.blocks[block.index()].exit
    }

    /// Where `pred` leaves what `join` finds in `berth`.
    #[inline]
    pub fn source(&self, program: &Program, pred: Block, join: Block, berth: Berth) -> Berth {
        let value = self.arrivals[self.blocks[join.index()].arrival as usize].values[berth];
        self.exit(pred)
            .find(program, program.source(pred, join, value))
    }

    /// Cuts each stay in a register back to the last block that reads it.
    pub fn trim(mut self, program: &Program) -> Residency {
        let unwanted = Exit {
            wanted: 0,
            sources: ByBerth::filled(Berth::NONE),
        };
        let mut exits = Table::filled(unwanted, self.blocks.len());
        self.propagate_needs(program, &mut exits);
        self.keep_arguments(program, &mut exits);
        let mut entries = Table::with_capacity(4 * self.blocks.len());
        let mut spans = Spans::with_capacity(self.blocks.len());
        for (block, plan) in program.cfg.blocks().zip(self.blocks.iter()) {
            let values = match program.blocks[block].only_pred {
                Some(pred) => &self.exit(pred).values,
                None => &self.arrivals[plan.arrival as usize].values,
            };
            for berth in Berth::all(plan.needed) {
                entries.push(Entry {
                    value: values[berth],
                    berth,
                    wish: WishId::NONE,
                });
            }
            spans.end_block(entries.len());
        }
        Residency::planned(entries, spans, exits)
    }

    fn propagate_needs(&mut self, program: &Program, exits: &mut [Exit]) {
        // From the bottom up, only a back edge can bring news to a block that has been passed.
        let mut pending = Table::new();
        for current in program.cfg.blocks().rev() {
            let mut next = Some((current, self.blocks[current.index()].needed));
            while let Some((block, needed)) = next {
                for &pred in &program.cfg[block].preds {
                    let exit = &mut exits[pred.index()];
                    let mut wanted = needed;
                    if program.blocks[block].is_join() {
                        wanted = 0;
                        for berth in Berth::all(needed) {
                            exit.sources[berth] = self.source(program, pred, block, berth);
                            wanted |= exit.sources[berth].bit();
                        }
                    }
                    exit.wanted |= wanted;
                    let plan = &mut self.blocks[pred.index()];
                    let news = wanted & plan.kept & !plan.needed;
                    plan.needed |= news;
                    if pred >= current && news != 0 {
                        pending.push((pred, news));
                    }
                }
                next = pending.pop();
            }
        }
    }

    /// Lets an argument go straight from its register to a parameter in memory.
    fn keep_arguments(&mut self, program: &Program, exits: &mut [Exit]) {
        for mut block in program.cfg.blocks() {
            let exit = self.exit(block);
            let berths = program
                .arguments(block)
                .iter()
                .map(|&it| exit.find(program, it));
            let mut passed = berths.fold(0, |set, berth| set | berth.bit()) & exit.dirty;
            while passed != 0 {
                let plan = &mut self.blocks[block.index()];
                let news = passed & plan.kept & !plan.needed;
                // It is not worth a register at a join.
                let Some(pred) = program.blocks[block].only_pred else {
                    exits[block.index()].wanted |= passed & !news;
                    break;
                };
                exits[block.index()].wanted |= passed;
                plan.needed |= news;
                (block, passed) = (pred, news);
            }
        }
    }
}
