//! The blocks of the graph: CLIF's reachable ones, and one on each edge that needs it.

use crate::cfg::{Block, Cfg};
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::entity::{PrimaryMap, SecondaryMap};
use cranelift_codegen::ir::{self, BlockArg, BlockCall, Opcode};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

#[derive(Clone, Copy)]
pub enum Origin {
    Clif(ir::Block),
    /// Holds only the jump that makes this call.
    Edge(BlockCall),
}

pub struct Blocks {
    pub origins: PrimaryMap<Block, Origin>,
    /// For a block that a single edge leads to, that edge. Its arguments need no parameters.
    pub only_entry: SecondaryMap<Block, Option<BlockCall>>,
    /// For a block that ends in `br_table`, the target for each index, then the default.
    pub tables: FxHashMap<Block, Box<[Block]>>,
}

/// A way out of a block.
enum Exit {
    Direct(BlockCall),
    Through(Block),
}

pub fn plan(func: &ir::Function, domtree: &DominatorTree) -> (Cfg, Blocks) {
    let dfg = &func.dfg;
    let branches = |block: ir::Block| match func.layout.last_inst(block) {
        Some(inst) => (
            dfg.insts[inst].opcode(),
            dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables),
        ),
        None => (Opcode::Trap, &[][..]),
    };
    let mut entries = SecondaryMap::<ir::Block, u32>::new();
    entries.resize(dfg.num_blocks());
    for &block in domtree.cfg_postorder() {
        for call in branches(block).1 {
            entries[call.block(&dfg.value_lists)] += 1;
        }
    }

    let expected = 2 * domtree.cfg_postorder().len();
    let mut cfg = Cfg::with_capacity(expected);
    let mut blocks = Blocks {
        origins: PrimaryMap::with_capacity(expected),
        only_entry: SecondaryMap::new(),
        tables: FxHashMap::default(),
    };
    let mut numbers = SecondaryMap::<ir::Block, Option<Block>>::new();
    numbers.resize(dfg.num_blocks());
    // The edge block, if any, in front of a block with a single entry.
    let mut gates = SecondaryMap::<ir::Block, Option<Block>>::new();
    let mut exits: Vec<(Block, Opcode, SmallVec<[Exit; 2]>)> = Vec::with_capacity(expected);
    let mut new_edges = Vec::new();
    for &source in domtree.cfg_rpo() {
        let idom = gates[source].or(domtree.idom(source).and_then(|idom| numbers[idom]));
        let cold = func.layout.is_cold(source);
        let block = cfg.add_block(Some(source), cold, idom);
        blocks.origins.push(Origin::Clif(source));
        numbers[source] = Some(block);

        let (opcode, calls) = branches(source);
        let mut own_exits = SmallVec::new();
        let mut table_edges = FxHashMap::<(ir::Block, Vec<BlockArg>), Block>::default();
        for &call in calls {
            let target = call.block(&dfg.value_lists);
            let forks = opcode.is_call() || entries[target] > 1;
            if opcode == Opcode::Jump || !forks {
                own_exits.push(Exit::Direct(call));
                continue;
            }
            let mut add_edge = || {
                let cold = cold || func.layout.is_cold(target);
                let edge = cfg.add_block(None, cold, Some(block));
                blocks.origins.push(Origin::Edge(call));
                new_edges.push((
                    edge,
                    Opcode::Jump,
                    SmallVec::from_iter([Exit::Direct(call)]),
                ));
                edge
            };
            let edge = match opcode {
                Opcode::BrTable => *table_edges
                    .entry((target, call.args(&dfg.value_lists).collect()))
                    .or_insert_with(add_edge),
                _ => add_edge(),
            };
            if entries[target] == 1 {
                gates[target] = Some(edge);
            }
            own_exits.push(Exit::Through(edge));
        }
        exits.push((block, opcode, own_exits));
        exits.append(&mut new_edges);
    }

    blocks.only_entry.resize(cfg.len());
    let mut targets = Vec::new();
    for (block, opcode, own_exits) in exits {
        targets.clear();
        for exit in own_exits {
            let target = match exit {
                Exit::Through(edge) => edge,
                Exit::Direct(call) => {
                    let source = call.block(&dfg.value_lists);
                    let target = numbers[source].unwrap_or(Block::ENTRY);
                    blocks.only_entry[target] = (entries[source] == 1).then_some(call);
                    target
                }
            };
            if cfg[target].preds.last() != Some(&block) {
                cfg.connect(block, target);
            }
            targets.push(target);
        }
        if opcode == Opcode::BrTable {
            // CLIF lists the default first.
            targets.rotate_left(1);
            blocks.tables.insert(block, targets[..].into());
        }
    }
    cfg.analyze();
    (cfg, blocks)
}
