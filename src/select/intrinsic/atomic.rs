//! Sequentially consistent loads, stores and updates.

use super::{at, barrier};
use crate::job::Job;
use crate::machine::Operand::{Def, EarlyDef, FixedDef, FixedUse, LateUse, Mem, Modify, Use};
use crate::machine::reg::{RAX, RBX, RCX, RDX};
use crate::machine::{Builder, Inst, Kind, Operand, Reg, cmpxchg, sized};
use crate::types::Type;
use cranelift_codegen::ir::{self, AtomicRmwOp as Op, Endianness, InstructionData, Opcode};
use iced_x86::Code::*;
use iced_x86::CpuidFeature;

/// Fails with the reason why the instruction cannot be compiled.
pub fn lower(
    b: &mut Builder,
    job: Job,
    inst: ir::Inst,
    args: &[Reg],
    results: &[Reg],
) -> Result<(), &'static str> {
    let dfg = &job.func.dfg;
    let data = &dfg.insts[inst];
    let ty = Type::from_clif(dfg.ctrl_typevar(inst)).filter(|ty| ty.is_int() && !ty.is_vector());
    let ty = ty.ok_or("needs an integer type")?;
    let trap = trap_code(job, inst, ty)?;
    if ty == Type::I128 && !job.target.has(CpuidFeature::CMPXCHG16B) {
        return Err("needs has_cmpxchg16b");
    }
    let mut selected = match (data.opcode(), data) {
        (_, &InstructionData::AtomicRmw { op, .. }) => {
            update(b, op, ty, args[0], &args[1..], results)
        }
        // An exchange is a store and a fence in one.
        (Opcode::AtomicStore, _) => {
            let (value, address) = args.split_at(args.len() - 1);
            update(b, Op::Xchg, ty, address[0], value, &[])
        }
        (Opcode::AtomicCas, _) => compare_and_swap(ty, args[0], &args[1..], results),
        _ if ty == Type::I128 => {
            let zeros = [(); 4].map(|()| b.constant(Type::I64, 0));
            compare_and_swap(ty, args[0], &zeros, results)
        }
        _ => barrier(Kind::Load(ty), [Def(results[0]), Mem(at(args[0]))]),
    };
    selected.trap = trap;
    b.push(selected);
    Ok(())
}

fn trap_code(job: Job, inst: ir::Inst, ty: Type) -> Result<Option<ir::TrapCode>, &'static str> {
    let dfg = &job.func.dfg;
    let flags = dfg.insts[inst]
        .memflags_data(dfg)
        .ok_or("has no memory flags")?;
    match flags.explicit_endianness() {
        Some(Endianness::Big) if ty != Type::I8 => Err("cannot be big-endian"),
        _ => Ok(flags.trap_code()),
    }
}

/// An update whose flags are wanted. The operand is what is subtracted, or the index of a bit.
pub fn locked_for_flags(
    job: Job,
    inst: ir::Inst,
    op: Op,
    ty: Type,
    address: Reg,
    operand: Operand,
) -> Result<Inst, &'static str> {
    let codes = match (op, operand) {
        (Op::Or, _) => [INVALID, Bts_rm16_imm8, Bts_rm32_imm8, Bts_rm64_imm8],
        (Op::And, _) => [INVALID, Btr_rm16_imm8, Btr_rm32_imm8, Btr_rm64_imm8],
        (Op::Xor, _) => [INVALID, Btc_rm16_imm8, Btc_rm32_imm8, Btc_rm64_imm8],
        (_, Operand::Imm(-128..=127)) => {
            [Sub_rm8_imm8, Sub_rm16_imm8, Sub_rm32_imm8, Sub_rm64_imm8]
        }
        (_, Operand::Imm(_)) => [Sub_rm8_imm8, Sub_rm16_imm16, Sub_rm32_imm32, Sub_rm64_imm32],
        _ => [Sub_rm8_r8, Sub_rm16_r16, Sub_rm32_r32, Sub_rm64_r64],
    };
    Ok(Inst {
        trap: trap_code(job, inst, ty)?,
        ..barrier(Kind::Locked(sized(ty, codes)), [Mem(at(address)), operand])
    })
}

/// `values` are the expected value and then its replacement.
fn compare_and_swap(ty: Type, address: Reg, values: &[Reg], old: &[Reg]) -> Inst {
    let memory = Mem(at(address));
    if ty == Type::I128 {
        let inputs = values.iter().zip([RAX, RDX, RBX, RCX]);
        let inputs = inputs.map(|(&reg, real)| FixedUse(reg, real));
        let outputs = [FixedDef(old[0], RAX), FixedDef(old[1], RDX)];
        let operands = [memory].into_iter().chain(inputs).chain(outputs);
        return barrier(Kind::Locked(cmpxchg(ty)), operands);
    }
    let code = cmpxchg(ty);
    let operands = [
        memory,
        Use(values[1]),
        FixedUse(values[0], RAX),
        FixedDef(old[0], RAX),
    ];
    barrier(Kind::Locked(code), operands)
}

/// `old` is empty if nothing wants the old value.
fn update(b: &mut Builder, op: Op, ty: Type, address: Reg, operand: &[Reg], old: &[Reg]) -> Inst {
    let part = ty.min(Type::I64);
    let result = |b: &mut Builder, index: usize| match old.get(index) {
        Some(&reg) => reg,
        None => b.new_reg(part),
    };
    if ty == Type::I128 {
        let inputs = [address, operand[0], operand[1]].map(LateUse);
        let outputs = [RAX, RDX, RBX, RCX].into_iter().enumerate();
        let outputs = outputs.map(|(index, real)| FixedDef(result(b, index), real));
        return barrier(Kind::AtomicLoop(op, ty), inputs.into_iter().chain(outputs));
    }
    let (memory, mut input) = (Mem(at(address)), operand[0]);
    let in_place = match op {
        Op::Add => Some([Add_rm8_r8, Add_rm16_r16, Add_rm32_r32, Add_rm64_r64]),
        Op::Sub => Some([Sub_rm8_r8, Sub_rm16_r16, Sub_rm32_r32, Sub_rm64_r64]),
        Op::And => Some([And_rm8_r8, And_rm16_r16, And_rm32_r32, And_rm64_r64]),
        Op::Or => Some([Or_rm8_r8, Or_rm16_r16, Or_rm32_r32, Or_rm64_r64]),
        Op::Xor => Some([Xor_rm8_r8, Xor_rm16_r16, Xor_rm32_r32, Xor_rm64_r64]),
        _ => None,
    };
    if let Some(codes) = in_place.filter(|_| old.is_empty()) {
        return barrier(Kind::Locked(sized(ty, codes)), [memory, Use(input)]);
    }
    if op == Op::Sub {
        let output = b.new_reg(ty);
        let code = sized(ty, [Neg_rm8, Neg_rm16, Neg_rm32, Neg_rm64]);
        b.push(Inst::real(code, [Modify { input, output }]));
        input = output;
    }
    let output = result(b, 0);
    let codes = match op {
        Op::Add | Op::Sub => [Xadd_rm8_r8, Xadd_rm16_r16, Xadd_rm32_r32, Xadd_rm64_r64],
        Op::Xchg => [Xchg_rm8_r8, Xchg_rm16_r16, Xchg_rm32_r32, Xchg_rm64_r64],
        _ => {
            let operands = [
                LateUse(address),
                LateUse(input),
                FixedDef(output, RAX),
                EarlyDef(b.new_reg(Type::I64)),
            ];
            return barrier(Kind::AtomicLoop(op, ty), operands);
        }
    };
    barrier(
        Kind::Locked(sized(ty, codes)),
        [memory, Modify { input, output }],
    )
}
