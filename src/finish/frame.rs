//! The stack frame. From the top down:
//!
//! ```text
//! stack arguments, and room for the larger ones of a tail call
//! return address
//! caller's rbp             <- rbp
//! saved general registers
//! saved vector registers
//! spills
//! stack slots
//! outgoing arguments       <- rsp
//! ```
//!
//! [`alignment`] shows what an aligned frame has above this.

use crate::abi;
use crate::abi::alignment::{self, SECOND_LINK_BYTES, STACK_ALIGNMENT};
use crate::job::Job;
use crate::machine::reg::{RAX, RBP, RCX, RDX, RSP, RegSet};
use crate::machine::{Address, Base, Function, Inst, Kind, Operand};
use crate::types::Type;
use cranelift_codegen::settings::TlsModel;
use cranelift_codegen::{CodegenError, CodegenResult};
use iced_x86::{Code, CpuidFeature};
use std::fmt;

/// Cranelift's limit.
const MAX_FRAME_BYTES: u64 = 1 << 30;

pub struct Frame {
    /// Whether `rbp` is pushed. If not, `rsp` never moves.
    pub present: bool,
    /// Whether the function makes any call but light ones, tail calls included.
    pub calls: bool,
    pub saved: RegSet,
    /// What the body may write, saved or not, and the callees of its tail calls.
    pub written: RegSet,
    /// `rbp - rsp` in the body.
    pub size: u32,
    /// The stack arguments and the room for those of tail calls.
    pub argument_bytes: u32,
    /// How far the prologue moves the return address down to make that room.
    pub growth: u32,
    pub realignment: Option<Realignment>,
    /// Above `rsp`, by the slots' numbers.
    pub slot_offsets: Vec<u32>,
    spill_offset: u32,
}

/// How the prologue moves `rsp` down before it pushes the second link.
#[derive(Clone, Copy)]
pub struct Realignment {
    pub alignment: u32,
    /// What is left empty below the aligned address.
    pub padding: u32,
}

impl Realignment {
    /// The most by which the frame moves.
    pub fn bytes(self) -> u32 {
        self.alignment - STACK_ALIGNMENT + self.padding + SECOND_LINK_BYTES
    }
}

impl Frame {
    pub(super) fn new(function: &Function, job: Job) -> CodegenResult<Frame> {
        let needs = &function.frame;
        let flags = &job.target.flags;
        let (mut written, mut calls, mut tail_calls) = (RegSet::EMPTY, false, false);
        let (mut uses_stack, mut traps) = (false, false);
        for inst in function.blocks.values().flat_map(|block| &block.insts) {
            match inst.kind {
                Kind::Entry => continue,
                Kind::Call(ref call) => calls |= !call.is_light,
                Kind::StackSwitch => calls = true,
                Kind::TlsAddress(_) => calls |= flags.tls_model() != TlsModel::Coff,
                Kind::TailCall(..) => tail_calls = true,
                Kind::Real(Code::Int3) => traps = true,
                Kind::SequencePoint => uses_stack = true,
                _ if borrows_register(inst, job) => {
                    uses_stack = true;
                    written = written | RegSet::of(&[RAX, RCX, RDX]);
                }
                _ => {}
            }
            traps |= inst.trap.is_some();
            for operand in &inst.operands {
                written = written | operand.written();
                uses_stack |= is_slot(operand);
            }
        }
        let saved = written & abi::callee_saved(job);

        let slot_base = u64::from(needs.outgoing_bytes).next_multiple_of(16);
        let alignment = needs.alignment.unwrap_or(STACK_ALIGNMENT);
        let mut slot_bytes = 0u64;
        let mut slot_offsets = Vec::with_capacity(job.func.sized_stack_slots.len());
        for (id, slot) in &job.func.sized_stack_slots {
            if needs.vacated.contains(id) {
                slot_offsets.push(slot_base as u32);
                continue;
            }
            // Only a slot that nothing reads or writes can ask for more than the frame has.
            let offset =
                slot_bytes.next_multiple_of(alignment::of_slot(slot).min(alignment).into());
            slot_offsets.push((slot_base + offset) as u32);
            slot_bytes = offset + u64::from(slot.size);
        }
        let spill_offset = slot_base + slot_bytes.next_multiple_of(16);
        let locals = spill_offset + u64::from(function.spill_bytes).next_multiple_of(16);
        let argument_bytes = needs.incoming_bytes.max(needs.tail_call_bytes);
        let growth = argument_bytes - needs.incoming_bytes;
        let slack = 2 * u64::from(needs.alignment.unwrap_or(0));
        if locals + slack + u64::from(growth + save_area_bytes(saved)) > MAX_FRAME_BYTES {
            return Err(CodegenError::ImplLimitExceeded);
        }

        let from_slots_to_link = (locals - slot_base) as u32 + save_area_bytes(saved);
        let realignment = needs.alignment.map(|alignment| Realignment {
            alignment,
            padding: (from_slots_to_link + SECOND_LINK_BYTES).wrapping_neg() % alignment,
        });
        let needs_alignment = calls || needs.observed || realignment.is_some();
        let present = needs_alignment
            || flags.preserve_frame_pointers()
            || uses_stack
            // Cranelift always names `rbp` as the frame register, and Windows checks it.
            || traps && job.target.unwinds_as_windows()
            || !saved.is_empty()
            || function.spill_bytes + needs.outgoing_bytes + growth > 0
            || tail_calls && job.stack_limit().is_some();
        let only_pushes = locals == 0 && (saved & RegSet::XMMS).is_empty();
        Ok(Frame {
            present,
            calls: calls || tail_calls,
            saved,
            written: if tail_calls {
                abi::allocatable(job)
            } else {
                written
            },
            size: match present {
                false => 0,
                true if only_pushes && !needs_alignment => 8 * saved.len(),
                true => locals as u32 + save_area_bytes(saved),
            },
            argument_bytes,
            growth,
            realignment,
            slot_offsets,
            spill_offset: spill_offset as u32,
        })
    }

    pub fn pushed(&self) -> RegSet {
        self.saved & RegSet::GPRS
    }

    /// How far below `rbp` the saved registers reach, as a multiple of 16.
    pub fn save_area_bytes(&self) -> u32 {
        save_area_bytes(self.saved)
    }

    /// The distance of a spill from DWARF's CFA, which is just above the link at `rbp`.
    pub fn spill_from_cfa(&self, disp: i32) -> i64 {
        i64::from(self.spill_offset) + i64::from(disp) - i64::from(self.size) - 16
    }

    /// Rewrites an address in one of the frame's areas in terms of `rsp` or `rbp`.
    pub fn resolve(&self, address: Address) -> Address {
        let above_rsp = match address.base {
            Base::OutgoingArgs => 0,
            Base::Slot(slot) => self.slot_offsets[slot.as_u32() as usize],
            Base::Spills => self.spill_offset,
            Base::IncomingArgs if self.present => self.size + 16 + self.growth,
            Base::IncomingArgs => 8,
            _ => return address,
        };
        let from_rsp = address.disp.wrapping_add(above_rsp as i32);
        let from_rbp = from_rsp.wrapping_sub(self.size as i32);
        // `rsp` costs an index byte, which only a shorter displacement makes up for.
        let short = |disp: i32| i8::try_from(disp).is_ok();
        let (base, disp) = if self.present && (short(from_rbp) || !short(from_rsp)) {
            (RBP, from_rbp)
        } else {
            (RSP, from_rsp)
        };
        Address {
            base: Base::Reg(base),
            disp,
            ..address
        }
    }
}

/// Whether it pushes a register to borrow it, which an unwinder can follow only by `rbp`.
pub(super) fn borrows_register(inst: &Inst, job: Job) -> bool {
    matches!(inst.kind, Kind::Store(Type::F16)) && !job.target.has(CpuidFeature::SSE4_1)
}

fn is_slot(operand: &Operand) -> bool {
    matches!(operand, Operand::Mem(address) if matches!(address.base, Base::Slot(_)))
}

fn save_area_bytes(saved: RegSet) -> u32 {
    (8 * (saved & RegSet::GPRS).len()).next_multiple_of(16) + 16 * (saved & RegSet::XMMS).len()
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if !self.present {
            return f.write_str("no frame");
        }
        let saved: Vec<_> = self.saved.iter().collect();
        write!(f, "frame of {} bytes, saving {saved:?}", self.size)?;
        (self.realignment).map_or(Ok(()), |it| write!(f, ", aligned to {}", it.alignment))
    }
}
