//! The blocks of the graph: each run of CLIF blocks that only follow each other, and one on each
//! edge that needs it.

use crate::cfg::{Block, Cfg};
use cranelift_codegen::entity::{PrimaryMap, SecondaryMap};
use cranelift_codegen::ir::{self, BlockArg, BlockCall, InstructionData, Opcode};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
pub enum Origin {
    /// Begins with this block.
    Clif(ir::Block),
    /// Holds only the jump that makes this call.
    Edge(BlockCall),
}

pub struct Blocks {
    pub origins: PrimaryMap<Block, Origin>,
    /// How many edges lead to each CLIF block. With one, its arguments need no parameters.
    pub entries: SecondaryMap<ir::Block, u32>,
    /// For each `br_table`, the successor for each index and then the default.
    pub tables: FxHashMap<ir::Inst, Box<[u32]>>,
}

impl Blocks {
    /// The jump that ends a block, if it is the only way to its target.
    pub fn continuation(&self, func: &ir::Function, block: ir::Block) -> Option<BlockCall> {
        match func.dfg.insts[func.layout.last_inst(block)?] {
            InstructionData::Jump { destination, .. } => {
                let is_alone = self.entries[destination.block(&func.dfg.value_lists)] == 1;
                is_alone.then_some(destination)
            }
            _ => None,
        }
    }
}

pub fn plan(func: &ir::Function, entry: ir::Block) -> (Cfg, Blocks) {
    let count = func.dfg.num_blocks();
    let mut planner = Planner {
        func,
        cfg: Cfg::with_capacity(count + count / 2),
        blocks: Blocks {
            origins: PrimaryMap::with_capacity(count + count / 2),
            entries: count_entries(func, entry),
            tables: FxHashMap::default(),
        },
        ranks: SecondaryMap::with_capacity(count),
        numbers: SecondaryMap::with_capacity(count),
        pending: Vec::new(),
    };
    for (rank, block) in (0..).zip(func.layout.blocks()) {
        planner.ranks[block] = rank;
    }
    planner.block_for(entry);
    while let Some((block, first)) = planner.pending.pop() {
        planner.add_exits(block, first);
    }
    let Planner {
        mut cfg,
        mut blocks,
        ..
    } = planner;
    let order = cfg.renumber(cfg.reachable());
    blocks.origins = order.iter().map(|&old| blocks.origins[old]).collect();
    (cfg, blocks)
}

fn exits(func: &ir::Function, block: ir::Block) -> &[BlockCall] {
    let dfg = &func.dfg;
    func.layout.last_inst(block).map_or(&[], |inst| {
        dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables)
    })
}

fn count_entries(func: &ir::Function, entry: ir::Block) -> SecondaryMap<ir::Block, u32> {
    let mut entries = SecondaryMap::new();
    entries.resize(func.dfg.num_blocks());
    entries[entry] = 1;
    let mut pending = vec![entry];
    while let Some(block) = pending.pop() {
        for call in exits(func, block) {
            let target = call.block(&func.dfg.value_lists);
            entries[target] += 1;
            pending.extend((entries[target] == 1).then_some(target));
        }
    }
    entries
}

struct Planner<'a> {
    func: &'a ir::Function,
    cfg: Cfg,
    blocks: Blocks,
    ranks: SecondaryMap<ir::Block, u32>,
    numbers: SecondaryMap<ir::Block, Option<Block>>,
    /// The blocks that have no successors yet.
    pending: Vec<(Block, ir::Block)>,
}

impl Planner<'_> {
    fn block_for(&mut self, first: ir::Block) -> Block {
        *self.numbers[first].get_or_insert_with(|| {
            let block = (self.cfg).add_block(self.ranks[first], self.func.layout.is_cold(first));
            self.blocks.origins.push(Origin::Clif(first));
            self.pending.push((block, first));
            block
        })
    }

    fn add_exits(&mut self, block: Block, mut last: ir::Block) {
        let (func, lists) = (self.func, &self.func.dfg.value_lists);
        while let Some(call) = self.blocks.continuation(func, last) {
            last = call.block(lists);
            self.cfg[block].cold |= func.layout.is_cold(last) && block != Block::ENTRY;
        }
        self.cfg[block].source = Some(last);
        let Some(inst) = func.layout.last_inst(last) else {
            return;
        };
        let opcode = func.dfg.insts[inst].opcode();
        if opcode != Opcode::BrTable {
            (exits(func, last).iter()).for_each(|&call| _ = self.add_exit(block, opcode, call));
            return;
        }
        let mut known = FxHashMap::<(ir::Block, Vec<BlockArg>), u32>::default();
        let positions = exits(func, last).iter().map(|&call| {
            let key = (call.block(lists), call.args(lists).collect());
            *(known.entry(key)).or_insert_with(|| self.add_exit(block, opcode, call))
        });
        let mut table: Box<[u32]> = positions.collect();
        // CLIF lists the default first.
        table.rotate_left(1);
        self.blocks.tables.insert(inst, table);
    }

    /// Returns the position of the new successor.
    fn add_exit(&mut self, block: Block, opcode: Opcode, call: BlockCall) -> u32 {
        let source = call.block(&self.func.dfg.value_lists);
        let mut target = self.block_for(source);
        if opcode.is_call() || opcode != Opcode::Jump && self.blocks.entries[source] > 1 {
            let cold = self.cfg[block].cold || self.func.layout.is_cold(source);
            let edge = self.cfg.add_block(self.ranks[source], cold);
            self.blocks.origins.push(Origin::Edge(call));
            self.cfg.connect(edge, target);
            target = edge;
        }
        self.cfg.connect(block, target);
        self.cfg[block].succs.len() as u32 - 1
    }
}
