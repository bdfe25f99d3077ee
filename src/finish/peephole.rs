//! Chooses the forms that depend on which registers were allocated, or on the flags being dead.

use super::is_plain;
use crate::machine::Operand::{Def, Imm, Mem, Modify, Use};
use crate::machine::{Address, Base, Class, ConstantId, Form, Inst, Kind, Reg, Slot};
use cranelift_codegen::entity::PrimaryMap;
use iced_x86::Code::{self, *};
use iced_x86::{EncodingKind, Mnemonic, RflagsBits};

/// How far a zeroing moves up to get ahead of the flags.
const MAX_HOIST: usize = 6;

pub fn run(insts: &mut Vec<Inst>, constants: &PrimaryMap<ConstantId, u128>) {
    let (mut flags_live, mut carry_live) = (false, false);
    let (mut end, mut may_drop) = (insts.len(), false);
    while end > 0 {
        let may_zero = matches!(
            insts[end - 1].kind,
            Kind::Constant(_) | Kind::Real(Movzx_r32_rm8)
        );
        if may_zero && zero_before_flags(&mut insts[..end], flags_live, constants) {
            continue;
        }
        end -= 1;
        let (before, rest) = insts.split_at_mut(end);
        let inst = &mut rest[0];
        match inst.kind {
            Kind::Constant(id) if !flags_live && constants[id] == 0 => zero_by_xor(inst),
            Kind::Copy => may_drop |= before.last().is_some_and(is_copy) || is_idle(inst),
            Kind::Real(code) if inst.flags_out.is_none() => {
                widen(inst, Form::of(code));
                if let Mnemonic::Add | Mnemonic::Sub | Mnemonic::Shl = code.mnemonic() {
                    if let Some(copy) = before.last_mut() {
                        absorb_copy(copy, inst);
                    }
                    shorten_step(inst);
                    double_by_adding(inst);
                }
                prefer_short_vex(inst);
            }
            // `inc` and `dec` set every flag but the carry as `add` and `sub` do.
            Kind::Real(_) if !carry_live && matches!(inst.operands[..], [_, Imm(1 | -1)]) => {
                shorten_step(inst);
            }
            _ => {}
        }
        let read = inst.flags_in.map_or(0, |read| read.cond.reads());
        carry_live = read & RflagsBits::CF != 0 || carry_live && inst.flags_out.is_none();
        flags_live = inst.flags_in.is_some() || flags_live && inst.flags_out.is_none();
    }
    if may_drop {
        drop_needless_copies(insts);
    }
}

/// Drops a copy of a register to itself, and one that undoes the copy before it.
fn drop_needless_copies(insts: &mut Vec<Inst>) {
    let mut previous = None;
    insts.retain(|inst| {
        let copy = match inst.kind {
            Kind::Copy => moved(inst),
            _ => None,
        };
        let needless = copy.is_some_and(|(to, from)| to == from || previous == Some((from, to)));
        if !needless {
            previous = copy;
        }
        !needless
    });
}

fn is_copy(inst: &Inst) -> bool {
    matches!(inst.kind, Kind::Copy)
}

fn is_idle(copy: &Inst) -> bool {
    moved(copy).is_some_and(|(to, from)| to == from)
}

/// The target and the source of a move between registers.
fn moved(inst: &Inst) -> Option<(Reg, Reg)> {
    match inst.operands[..] {
        [Def(to), Use(from)] => Some((to, from)),
        _ => None,
    }
}

/// If the last instruction is a zero while flags are live, or extends a `setcc`, puts an `xor`
/// ahead of the flags' producer in its stead. Returns whether it did.
fn zero_before_flags(
    insts: &mut [Inst],
    flags_live: bool,
    constants: &PrimaryMap<ConstantId, u128>,
) -> bool {
    let [before @ .., last] = &*insts else {
        return false;
    };
    let (reg, before) = match (&last.kind, &last.operands[..], before) {
        (&Kind::Constant(id), &[Def(reg)], _) if flags_live && constants[id] == 0 => (reg, before),
        (Kind::Real(Movzx_r32_rm8), &[Def(reg), Use(from)], [before @ .., set])
            if from == reg && set.kind == Kind::SetIf && set.operands[0] == Def(reg) =>
        {
            (reg, before)
        }
        _ => return false,
    };
    let passable = |(_, inst): &(usize, &Inst)| is_plain(inst) && !inst.mentioned().contains(reg);
    let nearest = before.iter().enumerate().rev().take(MAX_HOIST);
    let mut passed = nearest.take_while(passable);
    match passed.find(|(_, inst)| inst.flags_out.is_some()) {
        Some((start, producer))
            if producer.flags_in.is_none() && reg.real_class() == Class::Gpr =>
        {
            let source = producer.source;
            insts[start..].rotate_right(1);
            let zero = Inst::real(Xor_r32_rm32, [Def(reg), Use(reg)]);
            insts[start] = Inst { source, ..zero };
            true
        }
        _ => false,
    }
}

fn zero_by_xor(inst: &mut Inst) {
    if let [Def(reg)] = inst.operands[..]
        && reg.real_class() == Class::Gpr
    {
        inst.kind = Kind::Real(Xor_r32_rm32);
        inst.operands.push(Use(reg));
    }
}

/// The bytes of a general register that the form's first operand is.
fn width(form: &Form) -> Option<u8> {
    match form.slots.first()? {
        Slot::Reg(Class::Gpr, bytes) | Slot::RegOrMem(Class::Gpr, bytes) => Some(*bytes),
        _ => None,
    }
}

/// Writing 8 or 16 bits merges with the rest of the register, and 16 costs a prefix.
fn widen(inst: &mut Inst, form: &Form) {
    use Mnemonic::*;
    let Some(wide) = form.widened else { return };
    let low_bits_suffice = matches!(
        form.code.mnemonic(),
        Add | Sub | Adc | Sbb | And | Or | Xor | Neg | Not | Shl | Imul
    );
    let registers_only = (inst.operands.iter()).all(|operand| !matches!(operand, Mem(_)));
    if low_bits_suffice && registers_only && matches!(inst.operands[0], Def(_) | Modify { .. }) {
        inst.kind = Kind::Real(wide);
    }
}

/// `mov a, b` and then `add a, c` is `lea a, [b + c]`. The copy is left with nothing to do.
fn absorb_copy(copy: &mut Inst, inst: &mut Inst) {
    let (Some(form), Some((to, from))) = (inst.form(), moved(copy)) else {
        return;
    };
    let code = match (width(form), &copy.kind) {
        (Some(4), Kind::Copy | Kind::Real(Mov_r32_rm32)) => Lea_r32_m,
        (Some(8), Kind::Copy) => Lea_r64_m,
        _ => return,
    };
    let [Modify { output, .. }, other] = inst.operands[..] else {
        return;
    };
    if output != to || from == to {
        return;
    }
    let offset = |disp| Address::new(Base::Reg(from), disp);
    let indexed = |base, index, shift| Address {
        index: Some(index),
        shift,
        ..Address::new(base, 0)
    };
    let address = match (form.code.mnemonic(), other) {
        (Mnemonic::Add, Imm(value)) => offset(value),
        (Mnemonic::Sub, Imm(value)) if value != i32::MIN => offset(-value),
        (Mnemonic::Add, Use(reg)) if reg == to => indexed(Base::Reg(from), from, 0),
        (Mnemonic::Add, Use(reg)) => indexed(Base::Reg(from), reg, 0),
        (Mnemonic::Shl, Imm(1)) => indexed(Base::Reg(from), from, 0),
        (Mnemonic::Shl, Imm(count @ 2..=3)) => indexed(Base::None, from, count as u8),
        _ => return,
    };
    inst.kind = Kind::Real(code);
    inst.operands[0] = Def(to);
    inst.operands[1] = Mem(address);
    copy.kind = Kind::Copy;
    copy.operands[1] = Use(to);
}

/// Steps of one need no immediate, and 128 fits in a byte only when it is negated.
fn shorten_step(inst: &mut Inst) {
    let (Some(form), &[_, Imm(value)]) = (inst.form(), &inst.operands[..]) else {
        return;
    };
    let step = match form.code.mnemonic() {
        Mnemonic::Add => value,
        Mnemonic::Sub => value.wrapping_neg(),
        _ => return,
    };
    let (code, imm): (Code, Option<i32>) = match (step, width(form)) {
        (1, Some(4)) => (Inc_rm32, None),
        (1, Some(8)) => (Inc_rm64, None),
        (-1, Some(4)) => (Dec_rm32, None),
        (-1, Some(8)) => (Dec_rm64, None),
        (128, Some(4)) => (Sub_rm32_imm8, Some(-128)),
        (128, Some(8)) => (Sub_rm64_imm8, Some(-128)),
        (-128, Some(4)) => (Add_rm32_imm8, Some(-128)),
        (-128, Some(8)) => (Add_rm64_imm8, Some(-128)),
        _ => return,
    };
    inst.kind = Kind::Real(code);
    inst.operands.truncate(1);
    inst.operands.extend(imm.map(Imm));
}

/// More ports can add than shift.
fn double_by_adding(inst: &mut Inst) {
    let add = match inst.kind {
        Kind::Real(Shl_rm32_imm8) => Add_r32_rm32,
        Kind::Real(Shl_rm64_imm8) => Add_r64_rm64,
        _ => return,
    };
    if let [Modify { input, .. }, count @ Imm(1)] = &mut inst.operands[..] {
        *count = Use(*input);
        inst.kind = Kind::Real(add);
    }
}

/// The two-byte VEX prefix cannot name a high register as the last source.
fn prefer_short_vex(inst: &mut Inst) {
    if let (true, Kind::Real(code), [Def(_), Use(a), Use(b)]) =
        (inst.commutative, &inst.kind, &mut inst.operands[..])
        && code.encoding() == EncodingKind::VEX
        && b.encoding() >= 8
    {
        std::mem::swap(a, b);
    }
}
