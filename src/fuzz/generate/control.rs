//! Random branches, jump tables and loops.

use super::Generator;
use crate::fuzz::values::{one_in, pick};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{
    Block, BlockArg, BlockCall, InstBuilder, InstructionData, JumpTableData, Opcode, Value,
};

impl Generator<'_> {
    pub fn some_types(&mut self) -> Vec<Type> {
        let most = if self.out.crowded { 18 } else { 4 };
        let count = self.out.rng.usize(..most);
        (0..count)
            .map(|_| pick(self.out.rng, self.menu.types))
            .collect()
    }

    fn call_to(&mut self, block: Block, leading: &[Value]) -> BlockCall {
        let params = &self.out.func.dfg.block_params(block)[leading.len()..];
        let types: Vec<_> = params.iter().map(|&v| self.out.type_of(v)).collect();
        let values = [leading, &self.out.operands(&types)].concat();
        let args: Vec<_> = values.into_iter().map(BlockArg::Value).collect();
        self.out.func.dfg.block_call(block, &args)
    }

    /// Ends the block with a branch to any of the targets.
    pub fn branch(&mut self, targets: &[Block], leading: &[Value]) {
        let calls: Vec<_> = targets.iter().map(|&t| self.call_to(t, leading)).collect();
        let data = match calls[..] {
            [destination] => InstructionData::Jump {
                opcode: Opcode::Jump,
                destination,
            },
            [first, second] => InstructionData::Brif {
                opcode: Opcode::Brif,
                arg: self.out.condition(),
                blocks: [first, second],
            },
            _ => {
                let mut arg = self.out.operand(I32);
                if !one_in(self.out.rng, 4) {
                    let mask = self.out.constant(I32, 7);
                    arg = self.out.cursor().ins().band(arg, mask);
                }
                let table = JumpTableData::new(calls[0], &calls[1..]);
                InstructionData::BranchTable {
                    opcode: Opcode::BrTable,
                    arg,
                    table: self.out.func.create_jump_table(table),
                }
            }
        };
        self.out.build(data, INVALID);
    }

    /// Arms that meet again. Some edges skip the arms, and some share one.
    pub fn alternatives(&mut self, steps: u32, depth: u32) {
        let types = self.some_types();
        let join = self.out.new_block(&types);
        let count = pick(self.out.rng, &[1, 1, 2, 2, 4]);
        let arms: Vec<_> = (0..count).map(|_| self.out.new_block(&[])).collect();
        let mut targets = arms.clone();
        while targets.len() < 2 || one_in(self.out.rng, 4) {
            targets.push(pick(self.out.rng, &[join, join, arms[0]]));
        }
        self.out.rng.shuffle(&mut targets);
        self.branch(&targets, &[]);
        let scope = self.out.pool.len();
        for arm in arms {
            self.out.enter(arm, scope);
            if one_in(self.out.rng, 8) {
                self.out.func.layout.set_cold(arm);
            }
            self.statements(steps / count, depth);
            self.keep_latest(1, scope);
            self.branch(&[join], &[]);
        }
        self.out.enter(join, scope);
    }

    /// Blocks that branch to each other until their fuel runs out. One makes a plain
    /// loop, and several make one with many entries.
    pub fn tangle(&mut self, steps: u32, depth: u32) {
        let types = [&[I32], &self.some_types()[..]].concat();
        let count = pick(self.out.rng, &[1, 1, 1, 2, 3]);
        let blocks: Vec<_> = (0..count).map(|_| self.out.new_block(&types)).collect();
        let exit = self.out.new_block(&types[1..]);
        let turns = self.out.rng.u128(1..5);
        let fuel = self.out.safeguarded(|out| out.constant(I32, turns));
        self.branch(&blocks, &[fuel]);
        let mut scope = self.out.pool.len();
        for &block in &blocks {
            self.out.enter(block, scope);
            let fuel = self.out.func.dfg.block_params(block)[0];
            self.statements(steps / count, depth);
            let again = self.out.new_block(&[]);
            let calls = [self.call_to(again, &[]), self.call_to(exit, &[])];
            let left = self.out.safeguarded(|out| {
                let one = out.constant(I32, 1);
                let left = out.cursor().ins().isub(fuel, one);
                let data = InstructionData::Brif {
                    opcode: Opcode::Brif,
                    arg: left,
                    blocks: calls,
                };
                out.build(data, I32);
                left
            });
            let body = self.out.pool.len();
            self.out.enter(again, body);
            self.branch(&blocks, &[left]);
            if count == 1 {
                scope = body;
            }
        }
        self.out.enter(exit, scope);
    }
}
