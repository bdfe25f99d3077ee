//! Lets the constants that a loop uses live across it.
//!
//! Only the definitions move. A constant is computed where it enters a register, so one
//! that finds no room costs what it did before.

use super::frequency::Frequencies;
use super::program::lazy_constant;
use crate::cfg::Block;
use crate::machine::{Class, ConstantId, Function, Inst, Kind, Operand, Reg};
use crate::table::{Table, elements};
use cranelift_codegen::entity::SecondaryMap;
use rustc_hash::FxHashMap;

/// The least share of a loop's iterations in which a constant is used.
const LEAST_SHARE: f32 = 0.2;

/// No more than this could find a register, and each makes the loop's live sets larger.
const MOST_PER_LOOP: u8 = 24;

elements!(Option<ConstantId>);

pub fn hoist(function: &mut Function, frequencies: &Frequencies) {
    if !function.cfg.has_cycles() {
        return;
    }
    let mut contents: Table<Option<ConstantId>> = Table::new();
    let mut hoisted: FxHashMap<(Block, ConstantId, Class), Reg> = FxHashMap::default();
    let mut counts: SecondaryMap<Block, u8> = SecondaryMap::new();
    for block in function.cfg.blocks() {
        let Some(header) = function.cfg[block].loop_header else {
            continue;
        };
        let Some(before) = function.cfg[header].idom else {
            continue;
        };
        if frequencies.of(block) < LEAST_SHARE * frequencies.of(header) {
            continue;
        }
        // Selection makes a constant in the block that uses it.
        let mut insts = function.blocks[block].insts.iter();
        let Some(first) = insts.position(|inst| matches!(inst.kind, Kind::Constant(_))) else {
            continue;
        };
        contents.resize(function.reg_count(), None);
        let mut insts = std::mem::take(&mut function.blocks[block].insts);
        let is_jump = |inst: &Inst| matches!(inst.kind, Kind::Jump);
        for inst in insts[first..].iter_mut().filter(|inst| !is_jump(inst)) {
            if let Some((value, id)) = lazy_constant(inst) {
                contents[value.index()] = Some(id);
            }
            for operand in &mut inst.operands {
                // A copy to a fixed or overwritten register is no cheaper than a small constant.
                let is_copied = matches!(operand, Operand::FixedUse(..))
                    || matches!(operand, Operand::Modify { .. }) && !inst.commutative;
                operand.map_uses(|value| {
                    // No call keeps the upper half of a pair, so selection has placed those.
                    let moves = |&id: &ConstantId| !is_copied && !function.is_paired(id);
                    let Some(id) = contents[value.index()].filter(moves) else {
                        return value;
                    };
                    let class = function.class(value);
                    if let Some(&shared) = hoisted.get(&(header, id, class)) {
                        function.widen_reg(shared, function.reg_type(value));
                        return shared;
                    }
                    if counts[header] == MOST_PER_LOOP {
                        return value;
                    }
                    counts[header] += 1;
                    let shared = function.new_reg(function.reg_type(value));
                    let code = &mut function.blocks[before].insts;
                    let constant = Inst::new(Kind::Constant(id), [Operand::Def(shared)]);
                    code.insert(code.len() - 1, constant);
                    hoisted.insert((header, id, class), shared);
                    shared
                });
            }
        }
        function.blocks[block].insts = insts;
    }
}
