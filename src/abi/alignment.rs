//! Frames for slots that ask for more alignment than a call gives.
//!
//! Metadata describes a frame by one distance from `rbp` to `rsp`. So the prologue aligns the
//! whole frame, and begins it with a second link:
//!
//! ```text
//! stack arguments
//! return address
//! caller's rbp
//! padding
//! address of the first link
//! caller's rsp
//! return address
//! caller's rbp             <- rbp
//! ```

use crate::job::Job;
use crate::machine::Operand::{Def, Mem};
use crate::machine::reg::RBP;
use crate::machine::{Address, Base, Function, Inst, Kind};
use crate::types::Type;
use cranelift_codegen::ir::StackSlotData;
use cranelift_codegen::{CodegenError, CodegenResult};

/// What `rsp` is aligned to at a call.
pub const STACK_ALIGNMENT: u32 = 16;

/// From `rbp`, in an aligned frame.
pub const CALLER_SP: i32 = 16;
pub const FIRST_LINK: i32 = 24;
pub const SECOND_LINK_BYTES: u32 = 32;

pub fn of_slot(slot: &StackSlotData) -> u32 {
    1 << slot.align_shift.clamp(3, 31)
}

/// Decides whether the frame is aligned. If so, stack arguments are reached through a pointer.
pub fn prepare(function: &mut Function, job: Job) -> CodegenResult<()> {
    let slots = &job.func.sized_stack_slots;
    if slots.values().all(|slot| of_slot(slot) <= STACK_ALIGNMENT) {
        return Ok(());
    }
    let insts = function.blocks.values().flat_map(|code| &code.insts);
    let used = insts
        .flat_map(|inst| &inst.operands)
        .filter_map(|operand| match *operand {
            Mem(Address {
                base: Base::Slot(slot),
                ..
            }) => Some((of_slot(&slots[slot]), slot)),
            _ => None,
        });
    let Some((alignment, slot)) = used.max().filter(|most| most.0 > STACK_ALIGNMENT) else {
        return Ok(());
    };
    if job.target.unwinds_as_windows() {
        return Err(CodegenError::Unsupported(format!(
            "{slot} is aligned to {alignment} bytes, but Windows unwind information cannot \
             describe a frame with more than {STACK_ALIGNMENT}: align an address within a larger \
             slot, or set unwind_info=false"
        )));
    }
    function.frame.alignment = Some(alignment);
    for block in function.cfg.blocks() {
        for mut inst in std::mem::take(&mut function.blocks[block].insts) {
            for operand in &mut inst.operands {
                if let Mem(address) = operand
                    && address.base == Base::IncomingArgs
                {
                    let pointer = function.new_reg(Type::I64);
                    let saved = Mem(Address::new(Base::Reg(RBP), CALLER_SP));
                    let load = Inst::new(Kind::Load(Type::I64), [Def(pointer), saved]);
                    function.blocks[block].insts.push(load);
                    address.base = Base::Reg(pointer);
                }
            }
            function.blocks[block].insts.push(inst);
        }
    }
    Ok(())
}
