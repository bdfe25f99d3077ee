//! The order of blocks: likely successors fall through, loops stay together, cold code is last.

use super::Flow;
use crate::cfg::{Block, Cfg};
use crate::machine::{Function, Kind};
use crate::table::Table;
use cranelift_codegen::entity::{EntityRef, EntitySet};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Beyond this, one jump is nothing to an iteration. It also keeps rotation linear.
const MAX_ROTATED_BLOCKS: usize = 32;

/// A longer loop spans so many fetch windows that one more does not matter.
const MAX_ALIGNED_INSTS: usize = 32;

/// The greater is placed first. A block in a deeper loop can only be ready while that loop is
/// being placed, so this keeps loops together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Urgency {
    hot: bool,
    depth: u32,
}

/// Reverse postorder, with the cold blocks last.
pub fn by_number(function: &Function, flow: &Flow) -> Vec<Block> {
    let blocks = function.cfg.blocks();
    let reachable = blocks.filter(|&block| flow.reachable.contains(block));
    let (mut cold, mut order): (Vec<_>, Vec<_>) = reachable.partition(|&b| flow.cold.contains(b));
    order.append(&mut cold);
    order
}

/// Places a block once all the blocks that lead forward to it are placed, cold ones aside.
pub fn place(function: &Function, flow: &Flow) -> Vec<Block> {
    let cfg = &function.cfg;
    let waits =
        |from: Block, to: Block| from < to && (flow.cold.contains(to) || !flow.cold.contains(from));
    let reachable = || cfg.blocks().filter(|&block| flow.reachable.contains(block));
    let mut waiting = Table::filled(0u32, cfg.len());
    for block in reachable() {
        for &next in &flow.successors[block] {
            waiting[next.index()] += u32::from(waits(block, next));
        }
    }
    let key = |block: Block| {
        let info = &cfg[block];
        let urgency = Urgency {
            hot: !flow.cold.contains(block),
            depth: info.loop_depth - u32::from(info.loop_header == Some(block)),
        };
        (urgency, Reverse(info.rank), Reverse(block))
    };

    let mut order = Vec::with_capacity(cfg.len());
    let seeds = reachable().filter(|&block| block != Block::ENTRY && waiting[block.index()] == 0);
    let mut ready: BinaryHeap<_> = seeds.map(key).collect();
    let mut current = Some(Block::ENTRY);
    while let Some(block) = current {
        order.push(block);
        let mut best = None;
        let successors = flow.successors[block].iter();
        for &next in successors.filter(|&&next| waits(block, next)) {
            waiting[next.index()] -= 1;
            if waiting[next.index()] == 0 {
                let candidate = key(next);
                if let Some(other) = best {
                    ready.push(candidate.min(other));
                }
                best = best.max(Some(candidate));
            }
        }
        if let Some(passed) = best.take_if(|best| ready.peek().is_some_and(|it| it.0 > best.0)) {
            ready.push(passed);
        }
        current = best.or_else(|| ready.pop()).map(|(.., block)| block.0);
    }
    order
}

/// Rotates small loops so that they end in a conditional branch, and aligns the tightest.
pub fn shape_loops(
    function: &Function,
    flow: &Flow,
    order: &mut [Block],
    aligned: &mut EntitySet<Block>,
) {
    let cfg = &function.cfg;
    if !cfg.has_cycles() {
        return;
    }
    // Inner loops come later, and are rotated before the loop around them moves their blocks.
    for start in (1..order.len()).rev() {
        let header = order[start];
        if cfg[header].loop_header != Some(header) || flow.cold.contains(header) {
            continue;
        }
        let inside = |block: Block| {
            cfg[block].loop_depth >= cfg[header].loop_depth
                && !flow.cold.contains(block)
                && enclosing(cfg, block, cfg[header].loop_depth) == Some(header)
        };
        let nearby = order[start..].iter().take(MAX_ROTATED_BLOCKS + 1);
        let length = nearby.take_while(|&&block| inside(block)).count();
        if length > MAX_ROTATED_BLOCKS {
            continue;
        }
        let follower = order.get(start + length).copied();
        let body = &mut order[start..start + length];
        if let Some(bottom) = best_bottom(flow, body, follower) {
            body.rotate_left(bottom + 1);
        }
        let innermost = body.iter().all(|&b| cfg[b].loop_header == Some(header));
        let insts = || body.iter().flat_map(|&block| &function.blocks[block].insts);
        if innermost
            && insts().nth(MAX_ALIGNED_INSTS).is_none()
            && !insts().any(|inst| matches!(inst.kind, Kind::Call(_)))
        {
            aligned.insert(body[0]);
        }
    }
}

/// The header of the loop of this depth around `block`, looking only a few loops out.
fn enclosing(cfg: &Cfg, block: Block, depth: u32) -> Option<Block> {
    let headers = std::iter::successors(cfg[block].loop_header, |&h| cfg[h].outer_header);
    (headers.take(MAX_ROTATED_BLOCKS)).find(|&header| cfg[header].loop_depth == depth)
}

/// If the loop ends in a plain jump to its header, the position of a block that would end it
/// better: one that branches either onwards in the loop or out of it.
fn best_bottom(flow: &Flow, body: &[Block], follower: Option<Block>) -> Option<usize> {
    let (&last, others) = body.split_last()?;
    if flow.successors[last][..] != body[..1] {
        return None;
    }
    let exit = |position: usize| match flow.successors[body[position]][..] {
        [next, exit] | [exit, next] if next == body[position + 1] && !body.contains(&exit) => {
            Some(exit)
        }
        _ => None,
    };
    let exits = (0..others.len()).filter_map(|position| Some((position, exit(position)?)));
    let best = exits.max_by_key(|&(position, exit)| (Some(exit) == follower, position));
    best.map(|(position, _)| position)
}
