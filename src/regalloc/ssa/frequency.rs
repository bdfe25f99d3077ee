//! Estimates how often each block runs, for one call of the function.

use crate::cfg::Block;
use crate::machine::{Function, Kind};

/// The odds of an edge to a cold or trapping block, against 1 for an ordinary edge.
const COLD: f32 = 1.0 / 1024.0;
const LOOP_EXIT: f32 = 1.0 / 16.0;
const CALL: f32 = 0.5;
const FEWEST_TRIPS: f32 = 4.0;
const MOST_TRIPS: f32 = 32.0;

/// Deeper nests get the trip counts of their outer loops only roughly.
const DEEPEST_NEST: u32 = 4;

pub struct Frequencies {
    of_block: Vec<f32>,
    /// For a block with one predecessor, the probability that it follows that one.
    probability: Vec<f32>,
}

impl Frequencies {
    pub fn uniform(function: &Function) -> Frequencies {
        Frequencies {
            of_block: vec![1.0; function.cfg.len()],
            probability: vec![1.0; function.cfg.len()],
        }
    }

    pub fn estimate(function: &Function) -> Frequencies {
        let cfg = &function.cfg;
        let mut estimate = Frequencies {
            of_block: vec![1.0; cfg.len()],
            probability: probabilities(function),
        };
        // Each round settles the trip counts of one more level of loops, from the inside.
        let depth = cfg.blocks().map(|block| cfg[block].loop_depth).max();
        let mut trips = vec![1.0; cfg.len()];
        for _ in 0..=depth.unwrap_or(0).min(DEEPEST_NEST) {
            for block in cfg.blocks().skip(1) {
                let entering = estimate.flow(function, block, |pred| pred < block);
                estimate.of_block[index(block)] =
                    (entering * trips[index(block)]).clamp(1e-24, 1e24);
            }
            for header in cfg.blocks().filter(|&b| cfg[b].loop_header == Some(b)) {
                let returning = estimate.flow(function, header, |pred| pred >= header);
                let leaving = (1.0 - returning / estimate.of(header)).max(1.0 / MOST_TRIPS);
                trips[index(header)] = leaving.recip().max(FEWEST_TRIPS);
            }
        }
        estimate
    }

    fn flow(&self, function: &Function, block: Block, from: impl Fn(Block) -> bool) -> f32 {
        let preds = function.cfg[block].preds.iter().filter(|&&pred| from(pred));
        preds.map(|&pred| self.of(pred)).sum::<f32>() * self.probability(block)
    }

    pub fn of(&self, block: Block) -> f32 {
        self.of_block[index(block)]
    }

    /// The probability that `block` follows a predecessor.
    pub fn probability(&self, block: Block) -> f32 {
        self.probability[index(block)]
    }
}

fn index(block: Block) -> usize {
    block.as_u32() as usize
}

/// Programs branch around calls more often than to them, as Ball and Larus observed.
fn leads_to_call(function: &Function, block: Block) -> bool {
    function.blocks[block]
        .insts
        .iter()
        .any(|inst| matches!(inst.kind, Kind::Call(_)))
}

fn probabilities(function: &Function) -> Vec<f32> {
    let cfg = &function.cfg;
    let mut doomed = vec![false; cfg.len()];
    for block in cfg.blocks().rev() {
        let succs = &cfg[block].succs;
        let last = function.blocks[block].insts.last();
        doomed[index(block)] = last.is_some_and(|last| matches!(last.kind, Kind::Trap))
            || !succs.is_empty() && succs.iter().all(|&succ| doomed[index(succ)]);
    }
    let mut probability = vec![1.0; cfg.len()];
    for block in cfg.blocks().filter(|&block| cfg[block].succs.len() > 1) {
        let last = function.blocks[block].insts.last();
        let calls = last.is_some_and(|last| matches!(last.kind, Kind::Call(_)));
        let odds = |succ: Block| match &cfg[succ] {
            // Only the last successor of a call is not an exception handler.
            _ if calls && cfg[block].succs.last() != Some(&succ) => COLD,
            info if info.cold || doomed[index(succ)] => COLD,
            info if info.loop_depth < cfg[block].loop_depth => LOOP_EXIT,
            _ if leads_to_call(function, succ) => CALL,
            _ => 1.0,
        };
        let total: f32 = cfg[block].succs.iter().map(|&succ| odds(succ)).sum();
        for &succ in &cfg[block].succs {
            probability[index(succ)] = odds(succ) / total;
        }
    }
    probability
}
