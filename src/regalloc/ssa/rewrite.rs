//! Merges the edits into the function.

use super::edits::{Action, Edit, Edits};
use super::program::{Program, is_deferred};
use super::shuffle::Shuffler;
use super::slots::Slots;
use crate::machine::{Function, Kind, Operand};
use crate::regalloc::{is_idle_copy, spill, spill_slot};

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
    let mut shuffler = Shuffler::new(program, slots);
    let mut provenance = Vec::with_capacity(program.steps.len() + edits.list.len());
    for (block, code) in &program.blocks {
        let old = std::mem::take(&mut function.blocks[block].insts);
        let edited = pending
            .clone()
            .take_while(|edit| (edit.step as usize) < code.steps.end);
        let most = |edit: &Edit| match &edit.action {
            Action::Shuffle { moves, .. } => moves.len(),
            _ => 1,
        };
        let mut out = Vec::with_capacity(old.len() + edited.map(most).sum::<usize>());
        let first = provenance.len();
        for (step, mut inst) in code.steps.clone().zip(old) {
            while let Some(edit) = pending.next_if(|edit| edit.step as usize == step) {
                match edit.action {
                    Action::Store { value, from } => {
                        out.push(spill(
                            program.value(value).spill_type,
                            slots.offset(value),
                            from,
                        ));
                    }
                    Action::Shuffle {
                        ref moves,
                        occupied,
                    } => {
                        let moves = &edits.moves[moves.start as usize..moves.end as usize];
                        shuffler.emit(function, moves, occupied, &mut out);
                    }
                    Action::ReadSlot(value) => {
                        let memory = inst
                            .operands
                            .iter_mut()
                            .filter(|o| matches!(o, Operand::Mem(_)));
                        memory.for_each(|operand| *operand = spill_slot(slots.offset(value)));
                    }
                }
            }
            provenance.resize(first + out.len(), None);
            if let Kind::Jump = inst.kind {
                inst.operands.clear();
            }
            if !is_deferred(&inst) && !is_idle_copy(&inst) {
                provenance.push(Some((step - code.steps.start) as u32));
                out.push(inst);
            }
        }
        function.blocks[block].insts = out;
        function.blocks[block].params.clear();
    }
    function.spill_bytes = shuffler.bytes;
    provenance
}
