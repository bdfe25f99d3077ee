//! The decoded instructions, each with the records that are about it.

use super::operation::{Operation, Operations, Shape};
use super::{Checked, require};
use crate::cfg::Block;
use crate::emit::code::{CallSite, Code, PatchableCall, Relocation, StackMap};
use crate::job::Job;
use crate::machine::{Form, Reg};
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::TrapCode;
use cranelift_codegen::isa::unwind::UnwindInst;
use iced_x86::{ConstantOffsets, Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};
use std::rc::Rc;

pub struct Listing<'a> {
    pub code: &'a Code,
    pub lines: Vec<Line<'a>>,
}

pub struct Line<'a> {
    pub instruction: Instruction,
    pub operation: Rc<Operation>,
    pub trap: Option<TrapCode>,
    pub relocation: Option<&'a Relocation>,
    /// The blocks that are said to start here, in order.
    pub blocks: &'a [(u32, Block)],
    // The rest are records of the instruction's end.
    pub unwind: &'a [(u32, UnwindInst)],
    pub call_site: Option<&'a CallSite>,
    pub patchable: Option<&'a PatchableCall>,
    pub stack_map: Option<&'a StackMap>,
}

/// Takes the records from the front of a list that are at one of these offsets.
fn take<'a, T>(list: &mut &'a [T], offsets: (u32, u32), offset: fn(&T) -> u32) -> &'a [T] {
    let mut count = 0;
    while count < list.len() && (offsets.0..=offsets.1).contains(&offset(&list[count])) {
        count += 1;
    }
    let (taken, rest) = list.split_at(count);
    *list = rest;
    taken
}

fn take_one<'a, T>(list: &mut &'a [T], at: u32, offset: fn(&T) -> u32) -> Option<&'a T> {
    let (first, rest) = list.split_first()?;
    (offset(first) == at).then(|| {
        *list = rest;
        first
    })
}

impl<'a> Listing<'a> {
    pub fn decode(code: &'a Code, job: Job) -> Checked<Listing<'a>> {
        let bytes = code.bytes.get(..code.data_start as usize);
        let bytes = bytes.ok_or("the instructions end beyond the bytes")?;
        let mut decoder = Decoder::new(64, bytes, DecoderOptions::NONE);
        let (mut lines, mut operations) = (Vec::new(), Operations::default());
        let (mut traps, mut relocations) = (&code.traps[..], &code.relocations[..]);
        let (mut blocks, mut unwind) = (&code.landmarks[..], &code.unwind[..]);
        let (mut sites, mut maps) = (&code.call_sites[..], &code.stack_maps[..]);
        let mut patchables = &code.patchable_calls[..];
        while decoder.can_decode() {
            let instruction = decoder.decode();
            let (start, end) = (instruction.ip32(), instruction.next_ip32());
            let fault = |why| format!("at {start:#x}, `{instruction}`: {why}");
            let shape = shape(&instruction, job).map_err(fault)?;
            let relocation = match take(&mut relocations, (start, end - 1), |it| it.offset) {
                [] => None,
                [only] => {
                    let fields = decoder.get_constant_offsets(&instruction);
                    check_field(code, only, start, fields).map_err(fault)?;
                    Some(only)
                }
                _ => return Err(fault("it has several relocations".into())),
            };
            let mut line = Line {
                instruction,
                operation: operations.get(shape),
                trap: take_one(&mut traps, start, |it| it.offset).map(|it| it.code),
                relocation,
                blocks: take(&mut blocks, (start, start), |it| it.0),
                unwind: take(&mut unwind, (end, end), |it| it.0),
                call_site: None,
                patchable: None,
                stack_map: None,
            };
            if instruction.mnemonic() == Mnemonic::Call {
                line.call_site = take_one(&mut sites, end, |it| it.return_address);
                line.patchable = take_one(&mut patchables, end, |it| it.return_address);
            }
            // A `stack_switch` ends in a jump.
            if matches!(instruction.mnemonic(), Mnemonic::Call | Mnemonic::Jmp) {
                line.stack_map = take_one(&mut maps, end, |it| it.return_address);
            }
            lines.push(line);
        }
        let left_over = [
            (traps.len(), "a trap"),
            (relocations.len(), "a relocation"),
            (unwind.len(), "a step of the unwind information"),
            (sites.len() + patchables.len(), "a call site"),
            (maps.len(), "a stack map"),
        ];
        match left_over.iter().find(|left| left.0 > 0) {
            Some((_, what)) => Err(format!("{what} is at no instruction that could have one")),
            None => Ok(Listing { code, lines }),
        }
    }

    /// The position of the instruction at an offset.
    pub fn position(&self, offset: u64) -> Checked<usize> {
        let found = (self.lines).binary_search_by_key(&offset, |line| line.instruction.ip());
        found.map_err(|_| format!("no instruction starts at {offset:#x}"))
    }

    pub fn line(&self, position: usize) -> Checked<&Line<'a>> {
        (self.lines.get(position)).ok_or_else(|| "the code runs beyond its end".into())
    }

    /// Bytes that follow the instructions.
    pub fn data(&self, offset: u64, length: usize) -> Option<&'a [u8]> {
        let rest = self.code.bytes.get(usize::try_from(offset).ok()?..)?;
        (rest.get(..length)).filter(|_| offset >= self.code.data_start.into())
    }
}

impl Line<'_> {
    /// Where a direct jump within the function leads.
    pub fn local_target(&self) -> Option<u64> {
        let is_direct = self.instruction.op0_kind() == OpKind::NearBranch64;
        (is_direct && self.relocation.is_none()).then(|| self.instruction.near_branch64())
    }

    /// The register that an operand is, if it starts at the lowest byte.
    pub fn reg(&self, operand: u32) -> Option<Reg> {
        let is_register = self.instruction.op_kind(operand) == OpKind::Register;
        reg(self.instruction.op_register(operand)).filter(|_| is_register)
    }

    pub fn imm(&self, operand: u32) -> Option<i64> {
        (self.instruction.try_immediate(operand).ok()).map(|imm| imm as i64)
    }
}

pub fn reg(register: Register) -> Option<Reg> {
    let from = |first: Register| (register as u8).wrapping_sub(first as u8);
    match register {
        _ if from(Register::RAX) < 16 => Some(Reg::gpr(from(Register::RAX))),
        _ if from(Register::EAX) < 16 => Some(Reg::gpr(from(Register::EAX))),
        _ if from(Register::XMM0) < 16 => Some(Reg::xmm(from(Register::XMM0))),
        _ if from(Register::YMM0) < 16 => Some(Reg::xmm(from(Register::YMM0))),
        _ if from(Register::AX) < 16 => Some(Reg::gpr(from(Register::AX))),
        _ if from(Register::AL) < 4 => Some(Reg::gpr(from(Register::AL))),
        _ if from(Register::SPL) < 12 => Some(Reg::gpr(from(Register::SPL) + 4)),
        _ => None,
    }
}

/// Refuses every feature of the encoding that the rest of the checker does not look at.
fn shape(instruction: &Instruction, job: Job) -> Checked<Shape> {
    let code = instruction.code();
    let is_known = !instruction.is_invalid() && Form::of(code).code == code;
    require(is_known, "it is not an instruction")?;
    require(job.target.supports(code), "the CPU lacks this instruction")?;
    let is_masked = instruction.op_mask() != Register::None || instruction.is_broadcast();
    let is_repeated = instruction.has_rep_prefix() || instruction.has_repne_prefix();
    let is_plain = !is_masked && (!is_repeated || code.mnemonic() == Mnemonic::Movsb);
    require(is_plain, "it has a prefix that nothing calls for")?;
    let (mut imm, mut memory) = (None, None);
    for operand in 0..instruction.op_count() {
        match instruction.op_kind(operand) {
            OpKind::Register => {}
            OpKind::Memory => memory = Some(operand),
            _ => imm = instruction.try_immediate(operand).ok(),
        }
    }
    let exchanges = code.mnemonic() == Mnemonic::Xchg && memory.is_some();
    Ok(Shape {
        code,
        imm: imm.map(|imm| imm as i64),
        memory,
        locked: instruction.has_lock_prefix() || exchanges,
    })
}

/// A relocation must cover one whole field, which is zero since some formats add what it holds.
fn check_field(code: &Code, relocation: &Relocation, start: u32, at: ConstantOffsets) -> Checked {
    let size = if relocation.kind == Reloc::Abs8 { 8 } else { 4 };
    let field = ((relocation.offset - start) as usize, size);
    let fits = match at.has_displacement() {
        true => field == (at.displacement_offset(), at.displacement_size()),
        false => field == (at.immediate_offset(), at.immediate_size()),
    };
    require(fits, "its relocation is not at its field")?;
    let bytes = &code.bytes[relocation.offset as usize..][..size];
    require(bytes == &[0; 8][..size], "its relocated field is not zero")
}
