//! Moves arithmetic on a loop's invariants out of the loop, where that needs no more registers.
//!
//! The mid-end repeats an operation with a constant wherever it is used, as in `i != (n & -4)`.
//! If the loop has no other use for `n`, the result can take its place.

use super::frequency::Frequencies;
use crate::cfg::Block;
use crate::machine::Operand::{Imm, Modify};
use crate::machine::{Effect, Function, Inst, Kind, Reg};
use rustc_hash::FxHashMap;

pub fn hoist(function: &mut Function, frequencies: &Frequencies) {
    let cfg = &function.cfg;
    let looping = || {
        cfg.blocks()
            .filter_map(|block| Some((block, cfg[block].loop_header?)))
    };
    if looping().next().is_none() {
        return;
    }
    // A dominator has a lower number, so what is defined before a header is invariant. So is
    // what no loop defines.
    let mut homes = vec![Block::ENTRY; function.reg_count()];
    let mut candidates = vec![false; function.reg_count()];
    for (block, header) in looping() {
        let code = &function.blocks[block];
        code.params
            .iter()
            .for_each(|param| homes[param.index()] = block);
        for inst in &code.insts {
            let results = inst.operands.iter().filter_map(|operand| operand.def());
            results.for_each(|result| homes[result.index()] = block);
            if let Some(input) = only_input(inst) {
                candidates[input.index()] |= homes[input.index()] < header;
            }
        }
    }
    let mut reads: FxHashMap<(Block, Reg), u32> = FxHashMap::default();
    for (block, header) in looping() {
        let operands = function.blocks[block]
            .insts
            .iter()
            .flat_map(|inst| &inst.operands);
        operands
            .flat_map(|operand| operand.uses())
            .for_each(|value| {
                if candidates[value.index()] {
                    *reads.entry((header, value)).or_default() += 1;
                }
            });
    }
    for (block, header) in looping().filter(|_| !reads.is_empty()) {
        // Only a jump comes before the header, and it reads no flags.
        let Some(before) = cfg[header]
            .idom
            .filter(|&idom| cfg[idom].succs[..] == [header])
        else {
            continue;
        };
        if frequencies.of(block) <= frequencies.of(before) {
            continue;
        }
        let moves = |inst: &mut Inst| {
            only_input(inst).is_some_and(|input| {
                homes[input.index()] < header && reads.get(&(header, input)) == Some(&1)
            })
        };
        let moved: Vec<_> = function.blocks[block].insts.extract_if(.., moves).collect();
        let code = &mut function.blocks[before].insts;
        let jump = code.len() - 1;
        code.splice(jump..jump, moved);
    }
}

/// The input of an instruction that combines one register with an immediate, and does nothing else.
fn only_input(inst: &Inst) -> Option<Reg> {
    let (Kind::Real(_), &[Modify { input, .. }, Imm(_)]) = (&inst.kind, &inst.operands[..]) else {
        return None;
    };
    let is_pure = inst.effect == Effect::None && inst.trap.is_none();
    let ignores_flags = inst.flags_in.is_none() && inst.flags_out.is_none();
    (is_pure && ignores_flags && !input.is_real()).then_some(input)
}
