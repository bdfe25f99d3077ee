//! Merges the edits into the function.

use super::edits::{Action, Edits};
use super::parallel_moves::Sequencer;
use super::program::Program;
use super::slots::Slots;
use crate::machine::{Base, Function, Inst, Kind, Operand, Reg};
use crate::regalloc::insts::{is_idle_copy, spill, spill_slot};
use crate::regalloc::labels::Assignment;
use crate::table::Table;

pub fn run(
    function: &mut Function,
    program: &Program,
    mut edits: Edits,
    slots: &Slots,
    labels: &[Assignment],
) {
    edits.list.sort_by_key(|edit| edit.step);
    let mut pending = edits.list.iter().peekable();
    let mut sequencer = Sequencer::new(program, slots);
    let is_dropped = |step: usize, inst: &Inst| {
        let step = &program.steps[step];
        step.is_deferred || step.is_copy && is_idle_copy(inst)
    };
    let mut old = Table::new();
    for (block, code) in program.blocks.iter() {
        let mut out = std::mem::take(&mut function.blocks[block].insts);
        // What comes before the first change stays where it is.
        let next_edit = pending.peek().map_or(usize::MAX, |edit| edit.step as usize);
        let unedited = (code.steps.start..next_edit).zip(&out);
        let kept = unedited
            .take_while(|&(step, inst)| !is_dropped(step, inst))
            .count();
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
                    Action::Label {
                        index,
                        real,
                        stored,
                    } => {
                        let assignment = &labels[index as usize];
                        let home = assignment.value.and_then(|value| {
                            let stored =
                                stored || real.is_some() && slots.is_stored_at_birth(value);
                            labelled_home(program, slots, value, stored)
                        });
                        out.push(assignment.mark(real.map(Operand::Use).into_iter().chain(home)));
                    }
                    Action::ReadSlot(value) => {
                        let operands = inst.operands.iter_mut();
                        let memory = operands.filter(|operand| matches!(operand, Operand::Mem(_)));
                        memory.for_each(|operand| *operand = spill_slot(slots.offset(value)));
                    }
                }
            }
            if !is_dropped(step, &inst) {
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
}

/// The memory in which a debugger finds a value: its slot if it is `stored`, or its stack argument.
fn labelled_home(program: &Program, slots: &Slots, value: Reg, stored: bool) -> Option<Operand> {
    let Some(recipe) = program.recipe(value) else {
        return slots.place(value).filter(|_| stored).map(spill_slot);
    };
    match (&recipe.kind, recipe.operands[1]) {
        (Kind::Load(_), memory @ Operand::Mem(address)) if address.base == Base::IncomingArgs => {
            Some(memory)
        }
        _ => None,
    }
}
