//! Where blocks lead once jumps are threaded and epilogues shared, and which are cold.

use super::Frame;
use crate::cfg::Block;
use crate::machine::{BlockCode, Function, Inst, Kind};
use cranelift_codegen::entity::{EntitySet, PrimaryMap};
use smallvec::{SmallVec, smallvec};

/// An epilogue that restores this many registers is longer than it is worth repeating.
const SHARED_EPILOGUE_SAVES: u32 = 2;

/// The most instructions that are copied to save a jump to a return, a branch or a dispatch.
const COPIED_BEFORE_RETURN: usize = 1;
const COPIED_BEFORE_BRANCH: usize = 3;
const COPIED_BEFORE_DISPATCH: usize = 10;

pub struct Flow {
    pub successors: PrimaryMap<Block, SmallVec<[Block; 2]>>,
    pub reachable: EntitySet<Block>,
    pub cold: EntitySet<Block>,
    shares_epilogue: bool,
}

impl Flow {
    pub fn new(function: &mut Function, frame: &Frame) -> Flow {
        let cfg = &function.cfg;
        let mut flow = Flow {
            successors: cfg.blocks().map(|block| cfg[block].succs.clone()).collect(),
            reachable: EntitySet::with_capacity(cfg.len() + 1),
            cold: cold_blocks(function),
            shares_epilogue: frame.saved.len() >= SHARED_EPILOGUE_SAVES,
        };
        if flow.shares_epilogue {
            flow.share_epilogue(function);
        }
        flow.thread_jumps(function);
        let mut pending = vec![Block::ENTRY];
        while let Some(block) = pending.pop() {
            if flow.reachable.insert(block) {
                pending.extend_from_slice(&flow.successors[block]);
            }
        }
        flow
    }

    /// Makes every return a jump to one new block.
    fn share_epilogue(&mut self, function: &mut Function) {
        let exit = function.cfg.add_block(None, false, None);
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
            params: Vec::new(),
            insts: shared.into_iter().collect(),
        });
    }

    /// Leads every edge past the blocks that do nothing but jump.
    fn thread_jumps(&mut self, function: &mut Function) {
        let mut destination: PrimaryMap<Block, Block> = function.blocks.keys().collect();
        let find = |destination: &mut PrimaryMap<Block, Block>, mut block: Block| {
            while destination[block] != block {
                destination[block] = destination[destination[block]];
                block = destination[block];
            }
            block
        };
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
            let silent = |inst: &Inst| matches!(inst.kind, Kind::Jump | Kind::ValueLabel(_));
            if block != Block::ENTRY && !successors.is_empty() && code.insts.iter().all(silent) {
                destination[block] = find(&mut destination, successors[0]);
            }
        }
        for (block, code) in &mut function.blocks {
            let table = match code.insts.last_mut().map(|last| &mut last.kind) {
                Some(Kind::JumpTable(targets)) => &mut targets[..],
                _ => &mut [],
            };
            for target in self.successors[block].iter_mut().chain(table) {
                *target = find(&mut destination, *target);
            }
        }
    }

    pub fn duplicates(
        &self,
        function: &Function,
        from: Block,
        target: Block,
        next: Option<Block>,
    ) -> bool {
        let Some((last, body)) = function.blocks[target].insts.split_last() else {
            return false;
        };
        let hot = !self.cold.contains(from);
        let most = match last.kind {
            Kind::Return if !self.shares_epilogue => COPIED_BEFORE_RETURN,
            Kind::Branch if hot && next.is_some_and(|b| self.successors[target].contains(&b)) => {
                COPIED_BEFORE_BRANCH
            }
            // Each handler of an interpreter then has a branch of its own to be predicted.
            Kind::JumpTable(_) if hot && function.cfg.dominates(target, from) => {
                COPIED_BEFORE_DISPATCH
            }
            _ => return false,
        };
        let plain = |inst: &Inst| {
            use Kind::*;
            matches!(
                inst.kind,
                Real(_) | Copy | Constant(_) | Load(_) | Store(_) | MoveIf(_)
            )
        };
        body.len() <= most && body.iter().all(plain)
    }
}

/// Blocks that are marked cold, trap or catch, and those that only lead to or follow such.
fn cold_blocks(function: &Function) -> EntitySet<Block> {
    let cfg = &function.cfg;
    let mut cold = EntitySet::with_capacity(cfg.len() + 1);
    let terminator = |block: Block| function.blocks[block].insts.last().map(|last| &last.kind);
    for block in cfg.blocks().rev().filter(|&block| block != Block::ENTRY) {
        let successors = &cfg[block].succs;
        let doomed = !successors.is_empty() && successors.iter().all(|&next| cold.contains(next));
        if cfg[block].cold || doomed || matches!(terminator(block), Some(Kind::Trap)) {
            cold.insert(block);
        }
    }
    for block in cfg.blocks().skip(1) {
        let rarely = |&from: &Block| {
            let catches = matches!(terminator(from), Some(Kind::Call(_)))
                && cfg[from].succs.last() != Some(&block);
            from >= block || catches || cold.contains(from)
        };
        if cfg[block].preds.iter().all(rarely) {
            cold.insert(block);
        }
    }
    cold
}
