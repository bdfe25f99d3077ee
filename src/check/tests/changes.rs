//! Changes one thing about one instruction.

use crate::emit::code::Code;
use crate::machine::{Class, Form, Slot};
use fastrand::Rng;
use iced_x86::{ConditionCode, Decoder, Encoder, Instruction, Mnemonic, OpKind, Register};
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug)]
pub enum Change {
    Register,
    Condition,
    Width,
    Displacement,
    Target,
}

impl Change {
    pub const ALL: [Change; 5] = [
        Change::Register,
        Change::Condition,
        Change::Width,
        Change::Displacement,
        Change::Target,
    ];
}

/// The changed code, and a description. `None` if the code has nothing to change in this way.
pub fn apply(code: &Code, change: Change, rng: &mut Rng) -> Option<(Code, String)> {
    let text = &code.bytes[..code.data_start as usize];
    let all: Vec<_> = Decoder::new(64, text, 0).into_iter().collect();
    (0..200).find_map(|_| {
        let old = *rng
            .choice(&all)
            .filter(|it| it.mnemonic() != Mnemonic::Nop)?;
        let new = match change {
            Change::Register => with_register(old, rng),
            Change::Condition => with_condition(old, rng),
            Change::Width => with_width(old, rng),
            Change::Displacement => with_displacement(old, rng),
            Change::Target => with_target(old, &all, rng),
        }?;
        let mut encoder = Encoder::new(64);
        encoder
            .encode(&new, old.ip())
            .ok()
            .filter(|&it| it <= old.len())?;
        let mut bytes = encoder.take_buffer();
        bytes.resize(old.len(), 0x90);
        let mut changed = code.clone();
        changed.bytes[old.ip() as usize..][..old.len()].copy_from_slice(&bytes);
        let description = format!("at {:#x}, `{old}` became `{new}`", old.ip());
        (old.to_string() != new.to_string()).then_some((changed, description))
    })
}

fn register(class: Class, bytes: u8, number: u32) -> Register {
    match (class, bytes) {
        (Class::Xmm, 32) => Register::YMM0 + number,
        (Class::Xmm, _) => Register::XMM0 + number,
        (_, 1) if number >= 4 => Register::SPL + (number - 4),
        (_, 1) => Register::AL + number,
        (_, 2) => Register::AX + number,
        (_, 4) => Register::EAX + number,
        _ => Register::RAX + number,
    }
}

fn with_register(mut instruction: Instruction, rng: &mut Rng) -> Option<Instruction> {
    let operand = rng.choice(0..instruction.op_count())?;
    let (number, in_base) = (rng.u32(..16), rng.bool());
    let other = |old: Register| {
        let class = if old.is_gpr() { Class::Gpr } else { Class::Xmm };
        (old.is_gpr() || old.is_vector_register())
            .then(|| register(class, old.size() as u8, number))
    };
    match instruction.op_kind(operand) {
        OpKind::Register => {
            instruction.set_op_register(operand, other(instruction.op_register(operand))?);
        }
        OpKind::Memory if in_base => instruction.set_memory_base(other(instruction.memory_base())?),
        OpKind::Memory => instruction.set_memory_index(other(instruction.memory_index())?),
        _ => return None,
    }
    Some(instruction)
}

/// The forms that differ only in their condition stand evenly apart.
fn with_condition(mut instruction: Instruction, rng: &mut Rng) -> Option<Instruction> {
    (instruction.condition_code() != ConditionCode::None).then_some(())?;
    let number = instruction.code() as usize;
    let stride = if instruction.op_count() == 1 && instruction.op0_kind() != OpKind::NearBranch64 {
        1
    } else {
        3
    };
    let first =
        number - stride * (instruction.condition_code() as usize - ConditionCode::o as usize);
    instruction.set_code((first + stride * rng.usize(..16)).try_into().ok()?);
    Some(instruction)
}

fn with_width(old: Instruction, rng: &mut Rng) -> Option<Instruction> {
    static FORMS: LazyLock<Vec<&Form>> =
        LazyLock::new(|| iced_x86::Code::values().map(Form::of).collect());
    let own = Form::of(old.code());
    let is_sibling = |form: &&&Form| {
        (form.code.mnemonic(), form.slots.len()) == (old.mnemonic(), own.slots.len())
            && (form.slots != own.slots || form.memory_bytes != own.memory_bytes)
    };
    let siblings: Vec<_> = FORMS.iter().filter(is_sibling).collect();
    let (form, mut new) = (*rng.choice(siblings)?, old);
    new.set_code(form.code);
    for (operand, &slot) in (0..).zip(&*form.slots) {
        match (slot, old.op_kind(operand)) {
            (Slot::Reg(class, bytes) | Slot::RegOrMem(class, bytes), OpKind::Register) => {
                let number = old.op_register(operand).full_register().number() as u32;
                new.set_op_register(operand, register(class, bytes, number));
            }
            (Slot::RegOrMem(..) | Slot::Mem, OpKind::Memory) => {}
            (Slot::Imm(_), _) => {
                new.set_op_kind(operand, form.immediate);
                new.set_immediate_u64(operand, old.try_immediate(operand).ok()?);
            }
            _ => return None,
        }
    }
    Some(new)
}

/// Of an address, or else of an immediate.
fn with_displacement(mut instruction: Instruction, rng: &mut Rng) -> Option<Instruction> {
    let operand = rng.choice(0..instruction.op_count())?;
    let step = rng.choice([1, 2, 4, 8, 16, -1, -2, -4, -8, -16])?;
    if instruction.op_kind(operand) == OpKind::Memory {
        let displacement = instruction
            .memory_displacement64()
            .wrapping_add_signed(step);
        instruction.set_memory_displacement64(displacement);
        instruction.set_memory_displ_size(instruction.memory_displ_size().max(1));
    } else {
        let imm = instruction.try_immediate(operand).ok()?;
        instruction.set_immediate_u64(operand, imm.wrapping_add_signed(step));
    }
    Some(instruction)
}

/// To another instruction nearby.
fn with_target(
    mut instruction: Instruction,
    all: &[Instruction],
    rng: &mut Rng,
) -> Option<Instruction> {
    let is_jump = instruction.is_jmp_short_or_near() || instruction.is_jcc_short_or_near();
    let target = is_jump.then(|| instruction.near_branch64())?;
    let position = all.iter().position(|it| it.ip() == target)?;
    let other = all.get(position.checked_add_signed(rng.isize(-8..=8))?)?;
    instruction.set_near_branch64(other.ip());
    Some(instruction)
}
