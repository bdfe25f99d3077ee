//! Clears the upper halves of the vector registers before other code runs. While they are in use,
//! some CPUs make every SSE instruction wait for them.

use crate::cfg::Block;
use crate::machine::{Effect, Function, Inst, Kind, Reg};
use crate::types::Type;
use cranelift_codegen::entity::EntitySet;
use iced_x86::Code;

pub fn clear_before_leaving(function: &mut Function) {
    let mut entered_in_use = EntitySet::new();
    let mut pending: Vec<Block> = function.cfg.blocks().collect();
    while let Some(block) = pending.pop() {
        if walk(function, block, entered_in_use.contains(block), |_| {}) {
            let succs = function.cfg[block].succs.iter();
            pending.extend(succs.filter(|&&succ| entered_in_use.insert(succ)));
        }
    }
    let mut positions = Vec::new();
    for block in function.cfg.blocks() {
        walk(
            function,
            block,
            entered_in_use.contains(block),
            |position| positions.push(position),
        );
        let insts = &mut function.blocks[block].insts;
        for position in positions.drain(..).rev() {
            let clear = Inst {
                effect: Effect::Barrier,
                source: insts[position].source,
                ..Inst::real(Code::VEX_Vzeroupper, [])
            };
            insts.insert(position, clear);
        }
    }
}

/// Tells where the halves must be cleared, and returns whether the block leaves them in use.
fn walk(function: &Function, block: Block, mut in_use: bool, mut clear: impl FnMut(usize)) -> bool {
    let is_pair = |reg: Reg| !reg.is_real() && function.reg_type(reg) == Type::Pair;
    for (position, inst) in function.blocks[block].insts.iter().enumerate() {
        use Kind::*;
        if !matches!(
            inst.kind,
            Call(_) | TailCall(..) | Return | TlsAddress(_) | StackSwitch
        ) {
            in_use |= inst
                .operands
                .iter()
                .flat_map(|operand| operand.uses())
                .any(is_pair);
        } else if std::mem::take(&mut in_use) {
            clear(position);
        }
    }
    in_use
}
