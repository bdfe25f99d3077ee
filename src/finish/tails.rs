//! Shares the last instructions of the blocks that lead to one join.
//!
//! A block that jumps to the join may as well jump into the block that falls into it, so no path
//! gains a jump. Most such tails are the moves on an edge.

use super::{Flow, Spot, is_mergeable};
use crate::cfg::Block;
use crate::machine::{Function, Inst, Kind};
use crate::table::Table;

pub fn share(function: &mut Function, flow: &mut Flow, order: &mut Vec<Block>) {
    let join_of = |function: &Function, flow: &Flow, block: Block| {
        let last = function.blocks[block].insts.split_last();
        let jumps = last.is_some_and(|(last, body)| {
            matches!(last.kind, Kind::Jump) && body.last().is_some_and(is_mergeable)
        });
        jumps.then(|| flow.successors[block][0])
    };
    // By join, the position of the block that falls into it.
    let mut above = Table::filled(None, function.blocks.len());
    for (position, pair) in (0u32..).zip(order.windows(2)) {
        if join_of(function, flow, pair[0]) == Some(pair[1]) {
            above[pair[1].as_u32() as usize] = Some(position);
        }
    }

    // The position of the block that keeps a tail, the tail's length, and the block that loses it.
    let mut shared = Vec::new();
    for (position, &block) in order.iter().enumerate() {
        let Some(join) = join_of(function, flow, block) else {
            continue;
        };
        let keeper = above[join.as_u32() as usize].map(|keeper| keeper as usize);
        let Some(keeper) = keeper.filter(|&keeper| keeper != position) else {
            continue;
        };
        let length = common_tail(function, order[keeper], block);
        // A loop would start above its aligned header.
        if length > 0
            && function.cfg[block].loop_depth <= function.cfg[order[keeper]].loop_depth
            && !flow.duplicates(function, Spot::in_order(order, position), join)
        {
            let insts = &mut function.blocks[block].insts;
            insts.drain(insts.len() - 1 - length..insts.len() - 1);
            shared.push((keeper, length, block));
        }
    }
    if shared.is_empty() {
        return;
    }
    shared.sort_unstable_by_key(|&(keeper, length, _)| (keeper, std::cmp::Reverse(length)));
    let mut shared = shared.into_iter().peekable();
    for (position, mut tail) in std::mem::take(order).into_iter().enumerate() {
        order.push(tail);
        while let Some((_, length, block)) = shared.next_if(|&(keeper, ..)| keeper == position) {
            if length + 1 < function.blocks[tail].insts.len() {
                tail = flow.split(function, tail, length + 1);
                order.push(tail);
            }
            flow.successors[block][0] = tail;
        }
    }
}

/// How many instructions before their jumps two blocks have in common.
fn common_tail(function: &Function, a: Block, b: Block) -> usize {
    let backwards = |block: Block| function.blocks[block].insts.iter().rev().skip(1);
    let agree = |(a, b): &(&Inst, &Inst)| {
        a.kind == b.kind && a.operands == b.operands && is_mergeable(a) && is_mergeable(b)
    };
    backwards(a).zip(backwards(b)).take_while(agree).count()
}
