//! Switches, state machines and loops with several entries.

use super::Author;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{Block, InstBuilder, JumpTableData, Opcode, Value};

impl Author<'_> {
    /// Ends the block with a jump table or a chain of compares. `key` is an i32.
    fn dispatch(&mut self, key: Value, first: i64, targets: &[Block], default: Block) {
        if self.one_in(4) {
            for (number, &target) in (first..).zip(targets) {
                let equal = self.compare_with(IntCC::Equal, key, number);
                self.jump_if(equal, target);
            }
            self.out.ins().jump(default, &[]);
            return;
        }
        let index = if first == 0 {
            key
        } else {
            self.with_constant(Opcode::Isub, key, first)
        };
        let dfg = &mut self.out.func.dfg;
        let calls: Vec<_> = targets
            .iter()
            .map(|&target| dfg.block_call(target, &[]))
            .collect();
        let table = JumpTableData::new(dfg.block_call(default, &[]), &calls);
        let table = self.out.create_jump_table(table);
        self.out.ins().br_table(index, table);
    }

    /// A switch with `cases` cases and a default, some of which share an arm or have none. `arm`
    /// is told which it writes.
    fn cases(&mut self, cases: usize, mut arm: impl FnMut(&mut Self, usize)) {
        let mut key = self.leaf(I32);
        if !self.one_in(5) {
            let mask = (cases + self.rng.usize(..2)).next_power_of_two() - 1;
            key = self.with_constant(Opcode::Band, key, mask as i64);
        }
        let join = self.out.create_block();
        let arms: Vec<_> = (0..=cases).map(|_| self.out.create_block()).collect();
        let (mut targets, irregular) = (arms.clone(), self.rng.bool());
        for target in &mut targets {
            if irregular && self.one_in(4) {
                *target = self.pick(&[join, arms[0]]);
            }
        }
        let first = self.pick(&[0, 0, 0, 1, 2, -1]);
        self.dispatch(key, first, &targets[..cases], targets[cases]);
        let used = |index: &usize| targets.contains(&arms[*index]);
        for index in (0..=cases).filter(used) {
            self.out.switch_to_block(arms[index]);
            self.scoped(|author| arm(author, index));
            let falls_to = (index + 1..=cases)
                .find(used)
                .filter(|_| irregular && self.one_in(6));
            self.out
                .ins()
                .jump(falls_to.map_or(join, |next| arms[next]), &[]);
        }
        self.out.switch_to_block(join);
    }

    pub(super) fn switch(&mut self) {
        let cases = self.rng.usize(1..5);
        self.cases(cases, |author, _| author.block());
    }

    /// A switch that only chooses constants: bits, a progression, or any.
    pub(super) fn table(&mut self) {
        let results: Vec<_> = (0..self.rng.u32(1..3))
            .map(|_| {
                let ty = self.any_type();
                let initial = self.leaf(ty);
                (
                    self.declare(initial),
                    self.rng.u32(..4),
                    self.rng.i64(-3..40),
                )
            })
            .collect();
        let cases = self.pick(&[3, 4, 5, 8, 9, 16, 20]);
        self.cases(cases, |author, index| {
            for &(local, kind, step) in &results {
                let value = match kind {
                    0 if local.ty.is_int() => author.constant(local.ty, index as i64 * step + 5),
                    1 if local.ty.is_int() => {
                        let bit = author.rng.i64(0..2);
                        author.constant(local.ty, bit)
                    }
                    _ => author.any_constant(local.ty),
                };
                author.write(local, value);
            }
        });
    }

    /// A loop around a switch whose arms choose the next one.
    pub(super) fn machine(&mut self) {
        let states = self.rng.i64(2..5);
        let turns = self.rng.i64(1..9);
        let (fuel, state) = (self.local_of(I32, turns), self.local_of(I32, 0));
        let [head, exit] = [(); 2].map(|()| self.out.create_block());
        let arms: Vec<_> = (0..states).map(|_| self.out.create_block()).collect();
        self.fall_into(head);
        let left = self.increase(fuel, -1);
        let spent = self.compare_with(IntCC::SignedLessThan, left, 0);
        self.jump_if(spent, exit);
        let key = self.read(state);
        self.dispatch(key, 0, &arms, exit);
        for arm in arms {
            self.out.switch_to_block(arm);
            self.scoped(Self::simple_statement);
            let next = self.rng.i64(0..states);
            self.set(state, next);
            if self.rng.bool() {
                let (condition, other) = (self.condition(), self.rng.i64(0..=states));
                self.when(condition, |author| author.set(state, other));
            }
            self.out.ins().jump(head, &[]);
        }
        self.out.switch_to_block(exit);
    }

    /// Blocks that branch to each other until their fuel runs out.
    pub(super) fn tangle(&mut self) {
        let turns = self.rng.i64(1..7);
        let (fuel, exit) = (self.local_of(I32, turns), self.out.create_block());
        let blocks: Vec<_> = (0..self.rng.u32(2..4))
            .map(|_| self.out.create_block())
            .collect();
        let condition = self.condition();
        self.out
            .ins()
            .brif(condition, blocks[0], &[], blocks[1], &[]);
        for (index, &block) in blocks.iter().enumerate() {
            self.out.switch_to_block(block);
            self.block();
            let left = self.increase(fuel, -1);
            let spent = self.compare_with(IntCC::Equal, left, 0);
            self.jump_if(spent, exit);
            let (next, other) = (blocks[(index + 1) % blocks.len()], self.pick(&blocks));
            let condition = self.condition();
            self.out.ins().brif(condition, next, &[], other, &[]);
        }
        self.out.switch_to_block(exit);
    }
}
