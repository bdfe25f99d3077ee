//! Where blocks lead once jumps are threaded and epilogues shared, and which are cold.

use super::{Frame, is_mergeable, is_plain};
use crate::cfg::Block;
use crate::machine::{BlockCode, Function, Inst, Kind, switch};
use crate::table::{Set, Table};
use cranelift_codegen::entity::{EntitySet, PrimaryMap};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use std::hash::{Hash, Hasher};

/// An epilogue that restores this many registers is longer than it is worth repeating.
const SHARED_EPILOGUE_SAVES: u32 = 2;

/// The most instructions that are copied to save a jump to a return, a branch or a dispatch.
const COPIED_BEFORE_RETURN: usize = 1;
const COPIED_BEFORE_BRANCH: usize = 3;
const COPIED_WITH_DISPATCH: usize = 17;

/// Longer blocks than the moves on an edge are seldom equal.
const MERGED_INSTS: usize = 8;

/// The end of a block, where copies of others may stand in for a jump.
#[derive(Clone, Copy)]
pub struct Spot {
    pub home: Block,
    pub next: Option<Block>,
    /// How many instructions have been copied there.
    pub copied: usize,
}

impl Spot {
    pub fn in_order(order: &[Block], position: usize) -> Spot {
        Spot {
            home: order[position],
            next: order.get(position + 1).copied(),
            copied: 0,
        }
    }
}

pub struct Flow {
    pub successors: PrimaryMap<Block, SmallVec<[Block; 2]>>,
    /// Where the edges to each block lead once jumps are threaded.
    pub stand_ins: PrimaryMap<Block, Block>,
    pub reachable: Set<Block>,
    pub cold: Set<Block>,
    /// The blocks that jump through a table.
    dispatches: EntitySet<Block>,
    shares_epilogue: bool,
    /// Whether to copy and merge blocks.
    tunes: bool,
}

impl Flow {
    pub fn new(function: &Function, tunes: bool) -> Flow {
        let cfg = &function.cfg;
        // The shared epilogue is often one more.
        let mut successors = PrimaryMap::with_capacity(cfg.len() + 1);
        for block in cfg.blocks() {
            successors.push(match cfg[block].succs[..] {
                [only] => smallvec![only],
                [first, second] => smallvec![first, second],
                ref all => SmallVec::from_slice(all),
            });
        }
        Flow {
            successors,
            stand_ins: PrimaryMap::new(),
            reachable: Set::with_capacity(cfg.len() + 1),
            cold: cold_blocks(function),
            dispatches: EntitySet::new(),
            shares_epilogue: false,
            tunes,
        }
    }

    pub fn simplify(&mut self, function: &mut Function) {
        self.thread_jumps(function);
        let mut pending = Table::filled(Block::ENTRY, 1);
        while let Some(block) = pending.pop() {
            if self.reachable.insert(block) {
                self.successors[block]
                    .iter()
                    .for_each(|&next| pending.push(next));
                if let Some(Kind::JumpTable(table)) =
                    function.blocks[block].insts.last().map(|last| &last.kind)
                    && switch::tests(&table.targets).is_none()
                {
                    self.dispatches.insert(block);
                }
            }
        }
    }

    /// Moves the last `length` instructions of a block to a new one, which it jumps to.
    pub fn split(&mut self, function: &mut Function, block: Block, length: usize) -> Block {
        let tail = function.cfg.add_block(u32::MAX, false);
        let head = &mut function.blocks[block].insts;
        let insts = head.split_off(head.len() - length);
        head.push(Inst::new(Kind::Jump, []));
        function.blocks.push(BlockCode {
            params: SmallVec::new(),
            insts,
        });
        let successors = std::mem::replace(&mut self.successors[block], smallvec![tail]);
        self.successors.push(successors);
        if self.cold.contains(block) {
            self.cold.insert(tail);
        }
        tail
    }

    /// Makes every return a jump to one new block, if the epilogue is long.
    pub fn share_epilogue(&mut self, function: &mut Function, frame: &Frame) {
        self.shares_epilogue = frame.saved.len() >= SHARED_EPILOGUE_SAVES;
        if !self.shares_epilogue {
            return;
        }
        let exit = function.cfg.add_block(u32::MAX, false);
        let mut shared = None;
        for (block, code) in &mut function.blocks {
            if let Some(last) = code.insts.last_mut()
                && matches!(last.kind, Kind::Return)
            {
                shared = Some(std::mem::replace(last, Inst::new(Kind::Jump, [])));
                self.successors[block] = smallvec![exit];
            }
        }
        self.successors.push(SmallVec::new());
        function.blocks.push(BlockCode {
            params: SmallVec::new(),
            insts: shared.into_iter().collect(),
        });
    }

    /// Leads every edge past the blocks that do nothing but jump, and to one of several
    /// that do the same.
    fn thread_jumps(&mut self, function: &mut Function) {
        let mut destination: PrimaryMap<Block, Block> = function.blocks.keys().collect();
        let find = |destination: &mut PrimaryMap<Block, Block>, mut block: Block| {
            while destination[block] != block {
                destination[block] = destination[destination[block]];
                block = destination[block];
            }
            block
        };
        let mut twins = FxHashMap::default();
        twins.reserve(function.cfg.len() / 6);
        // Successors come first, so a branch whose arms turn out to be empty goes as well.
        for (block, code) in function.blocks.iter_mut().rev() {
            let successors = &mut self.successors[block];
            if let (Some(last), &[taken, other]) = (code.insts.last_mut(), &successors[..])
                && matches!(last.kind, Kind::Branch)
                && find(&mut destination, taken) == find(&mut destination, other)
            {
                *last = Inst::new(Kind::Jump, []);
                successors.truncate(1);
            }
            let code: &BlockCode = code;
            let (&[next], Some((last, body))) = (&successors[..], code.insts.split_last()) else {
                continue;
            };
            if block == Block::ENTRY || !matches!(last.kind, Kind::Jump) {
                continue;
            }
            let next = find(&mut destination, next);
            if body.is_empty() {
                destination[block] = next;
            } else if self.tunes && body.len() <= MERGED_INSTS && body.iter().all(is_mergeable) {
                let region = (function.cfg[block].loop_header, self.cold.contains(block));
                destination[block] = *twins.entry((next, region, Work(body))).or_insert(block);
            }
        }
        drop(twins);
        for (block, code) in &mut function.blocks {
            let mut redirect = |target: &mut Block| *target = find(&mut destination, *target);
            self.successors[block].iter_mut().for_each(&mut redirect);
            if let Some(Kind::JumpTable(table)) = code.insts.last_mut().map(|last| &mut last.kind) {
                table.targets.iter_mut().for_each(redirect);
            }
            destination[block] = find(&mut destination, block);
        }
        self.stand_ins = destination;
    }

    /// A short arm with a call is skipped far more often than not, so a loop should fall past it.
    pub fn set_calls_aside(&mut self, function: &Function) {
        let cfg = &function.cfg;
        for block in cfg.blocks().filter(|&it| cfg[it].loop_depth > 0) {
            let &[first, second] = &self.successors[block][..] else {
                continue;
            };
            for (arm, other) in [(first, second), (second, first)] {
                if let [join] = self.successors[arm][..]
                    && (other == join || self.successors[other][..] == [join])
                    && cfg[arm].preds[..] == [block]
                    && cfg[arm].loop_depth == cfg[block].loop_depth
                    && arm < join
                    && !self.cold.contains(other)
                    && makes_call(function, arm)
                    && (other == join || !makes_call(function, other))
                {
                    self.cold.insert(arm);
                }
            }
        }
    }

    pub fn duplicates(&self, function: &Function, spot: Spot, target: Block) -> bool {
        let Some((last, body)) = function.blocks[target].insts.split_last() else {
            return false;
        };
        let hot = !self.cold.contains(spot.home);
        let falls = || (spot.next).is_some_and(|next| self.successors[target].contains(&next));
        let most = match last.kind {
            Kind::Return if !self.shares_epilogue => COPIED_BEFORE_RETURN,
            _ if hot && self.leads_to_dispatch(function, spot, target) => return self.tunes,
            Kind::Branch if hot && falls() => COPIED_BEFORE_BRANCH,
            _ => return false,
        };
        self.tunes && body.len() <= most && body.iter().all(is_plain)
    }

    /// Whether a short way, with none but cold turnings, leads back to a dispatch. With a copy
    /// of it, each handler of an interpreter has a branch of its own to be predicted.
    fn leads_to_dispatch(&self, function: &Function, spot: Spot, mut block: Block) -> bool {
        let mut copied = spot.copied;
        while !self.dispatches.is_empty() {
            let insts = &function.blocks[block].insts;
            copied += insts.len();
            if copied > COPIED_WITH_DISPATCH || !insts.iter().rev().skip(1).all(is_plain) {
                break;
            }
            if self.dispatches.contains(block) {
                return function.cfg.dominates(block, spot.home);
            }
            let is_cold = |it| self.cold.contains(it);
            block = match (insts.last().map(|it| &it.kind), &self.successors[block][..]) {
                (Some(Kind::Jump), &[next]) => next,
                (Some(Kind::Branch), &[next, rare] | &[rare, next]) if is_cold(rare) => next,
                _ => break,
            };
        }
        false
    }
}

/// A light call counts as ordinary work.
fn makes_call(function: &Function, block: Block) -> bool {
    let mut insts = function.blocks[block].insts.iter();
    insts.any(|inst| matches!(&inst.kind, Kind::Call(call) if !call.is_light))
}

/// Instructions, apart from where they come from.
struct Work<'a>(&'a [Inst]);

impl PartialEq for Work<'_> {
    fn eq(&self, other: &Self) -> bool {
        let agree = |(a, b): (&Inst, &Inst)| a.kind == b.kind && a.operands == b.operands;
        self.0.len() == other.0.len() && self.0.iter().zip(other.0).all(agree)
    }
}

impl Eq for Work<'_> {}

impl Hash for Work<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        for inst in self.0 {
            (&inst.kind, &inst.operands[..]).hash(state);
        }
    }
}

/// Blocks that are marked cold, trap or catch, and those that only lead to or follow such.
fn cold_blocks(function: &Function) -> Set<Block> {
    let cfg = &function.cfg;
    let mut cold = Set::with_capacity(cfg.len() + 1);
    let terminator = |block: Block| function.blocks[block].insts.last().map(|last| &last.kind);
    for block in cfg.blocks().rev().filter(|&block| block != Block::ENTRY) {
        let successors = &cfg[block].succs;
        let doomed = !successors.is_empty() && successors.iter().all(|&next| cold.contains(next));
        if cfg[block].cold
            || doomed
            || successors.is_empty() && matches!(terminator(block), Some(Kind::Trap))
        {
            cold.insert(block);
        }
    }
    for block in cfg.blocks().skip(1) {
        let rarely = |&from: &Block| {
            let catches = cfg[from].succs.last() != Some(&block)
                && matches!(terminator(from), Some(Kind::Call(_)));
            from >= block || catches || cold.contains(from)
        };
        if cfg[block].preds.iter().all(rarely) {
            cold.insert(block);
        }
    }
    cold
}
