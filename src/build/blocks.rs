//! The blocks of the graph: each run of CLIF blocks that only follow each other, and one on each
//! edge that needs it.

use crate::cfg::{self, Block, Cfg};
use crate::table::{Table, elements};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{self, BlockArg, BlockCall, InstructionData, Opcode};
use cranelift_codegen::packed_option::ReservedValue;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

#[derive(Clone, Copy)]
pub enum Origin {
    /// Begins with this block.
    Clif(ir::Block),
    /// Holds only the jump that makes this call.
    Edge(BlockCall),
}

elements!(Origin, ir::Block, (Block, ir::Block));

pub struct Blocks {
    pub origins: Table<Origin>,
    /// How many edges lead to each CLIF block. With one, its arguments need no parameters.
    pub entries: Table<u32>,
    /// For each `br_table`, the successor for each index and then the default.
    pub tables: FxHashMap<ir::Inst, Box<[u32]>>,
}

impl Blocks {
    /// The block that an edge leads to, if no other does.
    #[inline]
    pub fn only_target(&self, func: &ir::Function, edge: BlockCall) -> Option<ir::Block> {
        Some(edge.block(&func.dfg.value_lists)).filter(|target| self.entries[target.index()] == 1)
    }
}

pub fn plan(func: &ir::Function, entry: ir::Block) -> (Cfg, Blocks) {
    let count = func.dfg.num_blocks();
    let mut planner = Planner {
        func,
        cfg: Cfg::with_capacity(count + count / 2),
        blocks: Blocks {
            origins: Table::with_capacity(count + count / 2),
            entries: count_entries(func, entry),
            tables: FxHashMap::default(),
        },
        ranks: Table::filled(0, count),
        numbers: Table::filled(Block::reserved_value(), count),
        pending: Table::new(),
    };
    for (rank, block) in (0..).zip(func.layout.blocks()) {
        planner.ranks[block.index()] = rank;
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
    let mut numbers = cfg.renumber(&cfg.reachable());
    cfg::permute(&mut blocks.origins, &mut numbers);
    (cfg, blocks)
}

fn exits(func: &ir::Function, block: ir::Block) -> &[BlockCall] {
    let dfg = &func.dfg;
    func.layout.last_inst(block).map_or(&[], |inst| {
        dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables)
    })
}

fn count_entries(func: &ir::Function, entry: ir::Block) -> Table<u32> {
    let (mut entries, mut pending) = (Table::filled(0, func.dfg.num_blocks()), Table::new());
    entries[entry.index()] = 1;
    pending.push(entry);
    while let Some(block) = pending.pop() {
        for call in exits(func, block) {
            let target = call.block(&func.dfg.value_lists);
            entries[target.index()] += 1;
            if entries[target.index()] == 1 {
                pending.push(target);
            }
        }
    }
    entries
}

struct Planner<'a> {
    func: &'a ir::Function,
    cfg: Cfg,
    blocks: Blocks,
    ranks: Table<u32>,
    numbers: Table<Block>,
    /// The blocks that have no successors yet.
    pending: Table<(Block, ir::Block)>,
}

impl Planner<'_> {
    fn block_for(&mut self, first: ir::Block) -> Block {
        let number = &mut self.numbers[first.index()];
        if number.is_reserved_value() {
            *number =
                (self.cfg).add_block(self.ranks[first.index()], self.func.layout.is_cold(first));
            self.blocks.origins.push(Origin::Clif(first));
            self.pending.push((*number, first));
        }
        *number
    }

    fn add_exits(&mut self, block: Block, mut last: ir::Block) {
        let (func, dfg, lists) = (self.func, &self.func.dfg, &self.func.dfg.value_lists);
        let (inst, data) = loop {
            self.cfg[block].source = Some(last);
            let Some(inst) = func.layout.last_inst(last) else {
                return;
            };
            match &dfg.insts[inst] {
                &InstructionData::Jump { destination, .. }
                    if let Some(next) = self.blocks.only_target(func, destination) =>
                {
                    last = next;
                    self.cfg[block].cold |= func.layout.is_cold(last) && block != Block::ENTRY;
                }
                data => break (inst, data),
            }
        };
        let (opcode, exits) = (
            data.opcode(),
            data.branch_destination(&dfg.jump_tables, &dfg.exception_tables),
        );
        if opcode != Opcode::BrTable {
            exits
                .iter()
                .for_each(|&call| _ = self.add_exit(block, opcode, call));
            return;
        }
        let mut known = FxHashMap::<(ir::Block, SmallVec<[BlockArg; 2]>), u32>::default();
        let positions = exits.iter().map(|&call| {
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
        if opcode.is_call() || opcode != Opcode::Jump && self.blocks.entries[source.index()] > 1 {
            let cold = self.cfg[block].cold || self.func.layout.is_cold(source);
            let edge = self.cfg.add_block(self.ranks[source.index()], cold);
            self.blocks.origins.push(Origin::Edge(call));
            self.cfg.connect(edge, target);
            target = edge;
        }
        self.cfg.connect(block, target);
        self.cfg[block].succs.len() as u32 - 1
    }
}
