//! Moves arithmetic on a loop's invariants out of the loop, where that needs no more registers.
//!
//! The mid-end repeats an operation with a constant wherever it is used, as in `i != (n & -4)`.
//! If the loop has no other use for `n`, the result can take its place.

use super::frequency::Frequencies;
use crate::cfg::{Block, Cfg};
use crate::machine::Operand::{Imm, Modify};
use crate::machine::{Effect, Function, Inst, Kind, Reg};
use rustc_hash::FxHashMap;

pub fn hoist(function: &mut Function, frequencies: &Frequencies) {
    let cfg = &function.cfg;
    if looping(cfg).next().is_none() {
        return;
    }
    let (homes, candidates) = survey(function);
    let reads = count_reads(function, &candidates);
    if reads.is_empty() {
        return;
    }
    for (block, header) in looping(cfg) {
        // Only a jump comes before the header, and it reads no flags.
        let only_enters = |&idom: &Block| cfg[idom].succs[..] == [header];
        let Some(before) = cfg[header].idom.filter(only_enters) else {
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

/// Each block that is in a loop, and the header of the innermost.
fn looping(cfg: &Cfg) -> impl Iterator<Item = (Block, Block)> {
    let with_header = |block| Some((block, cfg[block].loop_header?));
    cfg.blocks().filter_map(with_header)
}

/// For each register, the block that defines it, and whether a loop does arithmetic on it that
/// could move. A dominator has a lower number, so what is defined before a header is invariant.
/// So is what no loop defines, which is put down to the entry.
fn survey(function: &Function) -> (Vec<Block>, Vec<bool>) {
    let mut homes = vec![Block::ENTRY; function.reg_count()];
    let mut candidates = vec![false; function.reg_count()];
    for (block, header) in looping(&function.cfg) {
        let code = &function.blocks[block];
        for param in &code.params {
            homes[param.index()] = block;
        }
        for inst in &code.insts {
            let results = inst.operands.iter().filter_map(|operand| operand.def());
            results.for_each(|result| homes[result.index()] = block);
            if let Some(input) = only_input(inst) {
                candidates[input.index()] |= homes[input.index()] < header;
            }
        }
    }
    (homes, candidates)
}

/// How often each loop, by its header, reads each of the candidates.
fn count_reads(function: &Function, candidates: &[bool]) -> FxHashMap<(Block, Reg), u32> {
    let mut reads = FxHashMap::default();
    for (block, header) in looping(&function.cfg) {
        for inst in &function.blocks[block].insts {
            let values = inst.operands.iter().flat_map(|operand| operand.uses());
            let counted = values.filter(|value| candidates[value.index()]);
            counted.for_each(|value| *reads.entry((header, value)).or_default() += 1);
        }
    }
    reads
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
