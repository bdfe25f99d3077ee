//! Merges the edits into the function.

use super::edits::{Action, Edits};
use super::parallel_moves::Sequencer;
use super::program::{Program, is_deferred};
use super::slots::Slots;
use crate::machine::{Function, Inst, Kind, Operand};
use crate::regalloc::insts::{is_idle_copy, spill, spill_slot};

/// For each instruction of the result, in order, its position in its block before
/// allocation, if it had one.
pub type Provenance = Vec<Option<u32>>;

pub fn run(
    function: &mut Function,
    program: &Program,
    mut edits: Edits,
    slots: &Slots,
) -> Provenance {
    edits.list.sort_by_key(|edit| edit.step);
    let mut pending = edits.list.iter().peekable();
    let mut sequencer = Sequencer::new(program, slots);
    let mut provenance = Vec::with_capacity(program.steps.len() + edits.list.len());
    let mut old = Vec::new();
    for (block, code) in &program.blocks {
        let mut out = std::mem::take(&mut function.blocks[block].insts);
        let first = provenance.len();
        // What comes before the first change stays where it is.
        let next_edit = pending.peek().map_or(usize::MAX, |edit| edit.step as usize);
        let unedited = out.iter().take(next_edit - code.steps.start);
        let kept = unedited.take_while(|inst| !is_dropped(inst)).count();
        provenance.extend((0..kept as u32).map(Some));
        old.extend(out.drain(kept..));
        for (step, mut inst) in code.steps.clone().skip(kept).zip(old.drain(..)) {
            while let Some(edit) = pending.next_if(|edit| edit.step as usize == step) {
                match edit.action {
                    Action::Store { value, from } => {
                        let ty = program.value(value).spill_type;
                        out.push(spill(ty, slots.offset(value), from));
                    }
                    Action::Parallel {
                        ref moves,
                        occupied,
                    } => {
                        let moves = &edits.moves[moves.start as usize..moves.end as usize];
                        sequencer.emit(function, moves, occupied, &mut out);
                    }
                    Action::ReadSlot(value) => {
                        let operands = inst.operands.iter_mut();
                        let memory = operands.filter(|operand| matches!(operand, Operand::Mem(_)));
                        memory.for_each(|operand| *operand = spill_slot(slots.offset(value)));
                    }
                }
            }
            provenance.resize(first + out.len(), None);
            if !is_dropped(&inst) {
                provenance.push(Some((step - code.steps.start) as u32));
                out.push(inst);
            }
        }
        if let Some(jump) = out.last_mut()
            && matches!(jump.kind, Kind::Jump)
        {
            jump.operands.clear();
        }
        function.blocks[block].insts = out;
        function.blocks[block].params.clear();
    }
    function.spill_bytes = sequencer.bytes;
    provenance
}

fn is_dropped(inst: &Inst) -> bool {
    is_deferred(inst) || is_idle_copy(inst)
}
