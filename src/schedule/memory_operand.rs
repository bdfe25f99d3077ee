//! The one place that turns a register operand into a memory operand.

use super::flags::{COMPARES_WITH_IMM8, tested_reg, width};
use super::{commute, commuting_pair};
use crate::machine::{
    Address, Base, Class, ConstantId, Form, Function, Inst, Kind, Operand, Reg, Slot,
};
use iced_x86::{Code, Mnemonic};

/// A place in memory that holds the value of a register.
#[derive(Clone, Copy)]
pub struct Memory {
    pub address: Address,
    pub bytes: u32,
    /// Whether an access to only the first bytes will do. It will not for one that can trap.
    pub may_narrow: bool,
    /// To 16 bytes.
    pub aligned: bool,
}

impl Memory {
    /// The pool entry of a constant that would have to be loaded into `reg`.
    pub fn of_constant(function: &Function, reg: Reg, id: ConstantId) -> Option<Memory> {
        let is_loaded =
            function.class(reg) == Class::Xmm && !matches!(function.constants[id], 0 | u128::MAX);
        is_loaded.then_some(Memory {
            address: Address::new(Base::Constant(id), 0),
            bytes: if function.is_paired(id) { 32 } else { 16 },
            may_narrow: true,
            aligned: true,
        })
    }

    fn suits(&self, form: &Form) -> bool {
        let narrower = self.may_narrow && form.memory_bytes < self.bytes;
        (form.memory_bytes == self.bytes || narrower) && (self.aligned || !form.needs_alignment)
    }
}

/// Makes `inst` read `memory` wherever it read `reg`, or leaves it alone and returns false.
pub fn fold_operand(inst: &mut Inst, reg: Reg, memory: Memory) -> bool {
    let Some(form) = inst.form() else {
        return false;
    };
    if picks_source_lane(inst, form) || inst.operands.iter().any(is_memory) {
        return false;
    }
    if let (Some(_), Some(width)) = (tested_reg(inst).filter(|&r| r == reg), width(inst)) {
        let suits = memory.suits(form);
        if suits {
            inst.kind = Kind::Real(COMPARES_WITH_IMM8[width]);
            inst.operands[0] = Operand::Mem(memory.address);
            inst.operands[1] = Operand::Imm(0);
            inst.commutative = false;
        }
        return suits;
    }
    let reads = |operand: &Operand| operand.uses().any(|used| used == reg);
    let Some(mut position) = inst.operands.iter().position(reads) else {
        return false;
    };
    if inst.uses().filter(|&used| used == reg).count() != 1 {
        return false;
    }
    let takes = |form: &Form, position: usize| {
        let slot = form.slots.get(position);
        matches!(slot, Some(Slot::RegOrMem(..) | Slot::Mem))
            && matches!(inst.operands[position], Operand::Use(_))
            && memory.suits(form)
    };
    let reversed = form.reversed.map(Form::of).filter(|_| is_symmetric(form));
    let form_for = |position| {
        let half = half_from_memory(form.code).map(Form::of);
        let mut forms = [Some(form), reversed, half].into_iter().flatten();
        forms.find(|form| takes(form, position))
    };
    let chosen = match form_for(position) {
        Some(chosen) => chosen,
        None => {
            let commutes = inst.commutative && commuting_pair(inst) == Some(position);
            let Some(chosen) = form_for(position + 1).filter(|_| commutes) else {
                return false;
            };
            commute(inst);
            position += 1;
            chosen
        }
    };
    inst.kind = Kind::Real(chosen.code);
    inst.operands[position] = Operand::Mem(memory.address);
    inst.commutative = false;
    true
}

fn is_memory(operand: &Operand) -> bool {
    matches!(operand, Operand::Mem(_))
}

/// Whether [`Form::reversed`] is the same operation, as it is for the integer ALU.
fn is_symmetric(form: &Form) -> bool {
    use Mnemonic::*;
    matches!(
        form.code.mnemonic(),
        Add | Adc | Sub | Sbb | And | Or | Xor | Cmp | Mov
    )
}

/// From memory, `insertps` ignores which source lane its immediate names.
fn picks_source_lane(inst: &Inst, form: &Form) -> bool {
    matches!(
        form.code.mnemonic(),
        Mnemonic::Insertps | Mnemonic::Vinsertps
    ) && !matches!(inst.operands.last(), Some(Operand::Imm(0..64)))
}

/// The instruction that does with eight bytes of memory what `code` does with the low half
/// of its last register.
fn half_from_memory(code: Code) -> Option<Code> {
    Some(match code {
        Code::Movlhps_xmm_xmm | Code::Punpcklqdq_xmm_xmmm128 | Code::Unpcklpd_xmm_xmmm128 => {
            Code::Movhps_xmm_m64
        }
        Code::VEX_Vmovlhps_xmm_xmm_xmm
        | Code::VEX_Vpunpcklqdq_xmm_xmm_xmmm128
        | Code::VEX_Vunpcklpd_xmm_xmm_xmmm128 => Code::VEX_Vmovhps_xmm_xmm_m64,
        Code::Movsd_xmm_xmmm64 => Code::Movlps_xmm_m64,
        Code::VEX_Vmovsd_xmm_xmm_xmm => Code::VEX_Vmovlps_xmm_xmm_m64,
        _ => return None,
    })
}

/// Makes `inst`, which only writes its first operand, write `bytes` at `address` instead.
pub fn fold_result(inst: &mut Inst, address: Address, bytes: u32) -> bool {
    let code = match inst.kind {
        Kind::Real(Code::VEX_Vpextrw_r32_xmm_imm8) => Code::VEX_Vpextrw_r32m16_xmm_imm8,
        Kind::Real(code) => code,
        _ => return false,
    };
    let form = Form::of(code);
    let fits = matches!(
        form.slots[..],
        [Slot::RegOrMem(Class::Gpr, _), Slot::Reg(Class::Xmm, _), ..]
            | [Slot::RegOrMem(Class::Xmm, 16), Slot::Reg(Class::Xmm, 32), _]
    ) && matches!(inst.operands[0], Operand::Def(_))
        && form.memory_bytes == bytes;
    if fits {
        inst.kind = Kind::Real(code);
        inst.operands[0] = Operand::Mem(address);
    }
    fits
}

/// Makes `inst`, which modifies `reg`, modify `memory` instead and define no register.
pub fn fold_destination(inst: &mut Inst, reg: Reg, memory: Memory) -> bool {
    use Mnemonic::*;
    let Some(form) = inst.form() else {
        return false;
    };
    let mnemonic = form.code.mnemonic();
    let updates_memory = matches!(mnemonic, Add | Adc | Sub | Sbb | Neg | Inc | Dec)
        || matches!(mnemonic, And | Or | Xor | Not | Shl | Shr | Sar | Rol | Ror);
    let chosen = match form.slots.first() {
        Some(Slot::RegOrMem(..)) => Some(form),
        _ => form.reversed.map(Form::of),
    };
    let (Some(chosen), Some(&Operand::Modify { input, .. })) = (chosen, inst.operands.first())
    else {
        return false;
    };
    if !updates_memory
        || chosen.memory_bytes != memory.bytes
        || inst.operands.iter().any(is_memory)
        || inst.uses().filter(|&used| used == reg).count() != 1
    {
        return false;
    }
    if input != reg {
        if commuting_pair(inst).is_none() {
            return false;
        }
        commute(inst);
    }
    inst.kind = Kind::Real(chosen.code);
    inst.operands[0] = Operand::Mem(memory.address);
    inst.commutative = false;
    true
}
