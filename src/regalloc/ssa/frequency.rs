//! Estimates how often each block runs, for one call of the function.

use crate::cfg::Block;
use crate::machine::{Function, Kind};
use crate::table::Table;

/// The odds of an edge to a cold or trapping block, against 1 for an ordinary edge.
const COLD: f32 = 1.0 / 1024.0;
const LOOP_EXIT: f32 = 1.0 / 16.0;
const CALL: f32 = 0.5;
const FEWEST_TRIPS: f32 = 4.0;
const MOST_TRIPS: f32 = 32.0;

/// Deeper nests get the trip counts of their outer loops only roughly.
const DEEPEST_NEST: u32 = 4;

pub struct Frequencies {
    of_block: Table<f32>,
    /// For a block with one predecessor, the probability that it follows that one.
    probability: Table<f32>,
}

impl Frequencies {
    pub fn uniform(function: &Function) -> Frequencies {
        Frequencies {
            of_block: Table::filled(1.0, function.cfg.len()),
            probability: Table::filled(1.0, function.cfg.len()),
        }
    }

    pub fn estimate(function: &Function) -> Frequencies {
        let cfg = &function.cfg;
        let mut estimate = Frequencies {
            of_block: Table::filled(1.0, cfg.len()),
            probability: probabilities(function),
        };
        // Each round settles the trip counts of one more level of loops, from the inside.
        let is_header = |&block: &Block| cfg[block].loop_header == Some(block);
        let headers: Table<Block> = cfg.blocks().filter(is_header).collect();
        let depth = headers.iter().map(|&header| cfg[header].loop_depth).max();
        let mut trips = Table::filled(1.0, cfg.len());
        let mut first = 1;
        for _ in 0..=depth.unwrap_or(0).min(DEEPEST_NEST) {
            for block in (first..cfg.len() as u32).map(Block::from_u32) {
                let entering = estimate.flow(function, block, |pred| pred < block);
                estimate.of_block[index(block)] =
                    (entering * trips[index(block)]).clamp(1e-24, 1e24);
            }
            first = headers.first().map_or(1, |header| header.as_u32().max(1));
            for &header in headers.iter() {
                let returning = estimate.flow(function, header, |pred| pred >= header);
                let leaving = (1.0 - returning / estimate.of(header)).max(1.0 / MOST_TRIPS);
                trips[index(header)] = leaving.recip().max(FEWEST_TRIPS);
            }
        }
        estimate
    }

    #[inline]
    fn flow(&self, function: &Function, block: Block, from: impl Fn(Block) -> bool) -> f32 {
        let preds = function.cfg[block].preds.iter().filter(|&&pred| from(pred));
        preds.map(|&pred| self.of(pred)).sum::<f32>() * self.probability(block)
    }

    #[inline]
    pub fn of(&self, block: Block) -> f32 {
        self.of_block[index(block)]
    }

    /// The probability that `block` follows a predecessor.
    #[inline]
    pub fn probability(&self, block: Block) -> f32 {
        self.probability[index(block)]
    }
}

#[inline]
fn index(block: Block) -> usize {
    block.as_u32() as usize
}

/// Programs branch around calls more often than to them, as Ball and Larus observed. A light
/// call counts as ordinary work.
fn leads_to_call(function: &Function, block: Block) -> bool {
    function.blocks[block]
        .insts
        .iter()
        .any(|inst| matches!(&inst.kind, Kind::Call(call) if !call.is_light))
}

fn probabilities(function: &Function) -> Table<f32> {
    let cfg = &function.cfg;
    let mut doomed = Table::filled(false, cfg.len());
    for block in cfg.blocks().rev() {
        let succs = &cfg[block].succs;
        let last = function.blocks[block].insts.last();
        doomed[index(block)] = last.is_some_and(|last| matches!(last.kind, Kind::Trap))
            || !succs.is_empty() && succs.iter().all(|&succ| doomed[index(succ)]);
    }
    let mut probability = Table::filled(1.0, cfg.len());
    for block in cfg.blocks().filter(|&block| cfg[block].succs.len() > 1) {
        let last = function.blocks[block].insts.last();
        let calls = last.is_some_and(|last| matches!(last.kind, Kind::Call(_)));
        let odds = |succ: Block| match &cfg[succ] {
            // Only the last successor of a call is not an exception handler.
            _ if calls && cfg[block].succs.last() != Some(&succ) => COLD,
            info if info.cold || doomed[index(succ)] => COLD,
            info if info.loop_depth < cfg[block].loop_depth => LOOP_EXIT,
            _ if function.frame.makes_calls && leads_to_call(function, succ) => CALL,
            _ => 1.0,
        };
        let mut total = 0.0;
        for &succ in &cfg[block].succs {
            probability[index(succ)] = odds(succ);
            total += probability[index(succ)];
        }
        for &succ in &cfg[block].succs {
            probability[index(succ)] /= total;
        }
    }
    probability
}
