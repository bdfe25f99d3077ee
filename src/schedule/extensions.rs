//! Drops zero extensions of registers whose upper bits are already clear.

use crate::machine::{Class, Function, Inst, Kind, Operand, Reg, Slot};
use iced_x86::{Code, Mnemonic};

pub fn drop_redundant(function: &mut Function) {
    let mut all = function.blocks.values().flat_map(|code| &code.insts);
    if !all.any(|inst| extension(inst).is_some()) {
        return;
    }
    let widths = significant_bits(function);
    let mut replacement: Vec<Option<Reg>> = vec![None; function.reg_count()];
    // Definitions dominate uses, so one pass in block order sees each replacement in time.
    for block in function.cfg.blocks() {
        let mut insts = std::mem::take(&mut function.blocks[block].insts);
        insts.retain_mut(|inst| {
            for operand in &mut inst.operands {
                operand.map_uses(|reg| replacement[reg.index()].unwrap_or(reg));
            }
            match extension(inst) {
                Some((output, input, bits)) if widths[input.index()] <= bits => {
                    function.widen_reg(input, function.reg_type(output));
                    replacement[output.index()] = Some(input);
                    false
                }
                _ => true,
            }
        });
        function.blocks[block].insts = insts;
    }
    for (_, reg) in &mut function.value_labels {
        *reg = replacement[reg.index()].unwrap_or(*reg);
    }
}

/// The output and input of a zero extension, and the bits that it keeps.
fn extension(inst: &Inst) -> Option<(Reg, Reg, u8)> {
    let Kind::Real(code) = inst.kind else {
        return None;
    };
    let bits = kept_bits(code)?;
    match inst.operands[..] {
        [Operand::Def(output), Operand::Use(input)] if !output.is_real() => {
            Some((output, input, bits))
        }
        _ => None,
    }
}

fn kept_bits(code: Code) -> Option<u8> {
    match code {
        Code::Movzx_r32_rm8 | Code::Movzx_r64_rm8 => Some(8),
        Code::Movzx_r32_rm16 | Code::Movzx_r64_rm16 => Some(16),
        Code::Mov_r32_rm32 | Code::Mov_rm32_r32 => Some(32),
        _ => None,
    }
}

/// For each register, a count of low bits above which all 64 are zero.
fn significant_bits(function: &Function) -> Vec<u8> {
    let mut widths = vec![64; function.reg_count()];
    let mut flows = Vec::new();
    for (block, code) in &function.blocks {
        for param in &code.params {
            widths[param.index()] = 0;
        }
        for inst in &code.insts {
            if let Kind::Jump = inst.kind {
                let params = &function.blocks[function.cfg[block].succs[0]].params;
                flows.extend(super::uses(inst).zip(params.iter().copied()));
            } else if let Some(reg) = inst.operands.first().and_then(|first| first.def())
                && !reg.is_real()
            {
                widths[reg.index()] = bits_written(function, inst);
            }
        }
    }
    // A parameter is as wide as its widest argument. Widths take five values, so each
    // register is revisited at most four times.
    flows.sort_unstable();
    let mut pending: Vec<Reg> = flows.iter().map(|&(argument, _)| argument).collect();
    pending.dedup();
    while let Some(argument) = pending.pop() {
        let first = flows.partition_point(|&(from, _)| from < argument);
        for &(_, param) in flows[first..].iter().take_while(|flow| flow.0 == argument) {
            if widths[param.index()] < widths[argument.index()] {
                widths[param.index()] = widths[argument.index()];
                pending.push(param);
            }
        }
    }
    widths
}

/// The significant bits of the instruction's first operand, which it defines.
fn bits_written(function: &Function, inst: &Inst) -> u8 {
    let rounded = |bits: u32| bits.next_power_of_two().clamp(8, 64) as u8;
    match inst.kind {
        Kind::Constant(id) => rounded(128 - function.constants[id].leading_zeros()),
        Kind::Load(ty) | Kind::MoveIf(ty) => rounded(ty.bits()),
        Kind::HighByte => 8,
        Kind::Real(code) => {
            let form = inst.form().filter(|form| form.writes_first);
            let writes_32_bits = matches!(
                form.and_then(|form| form.slots.first()),
                Some(Slot::Reg(Class::Gpr, 4) | Slot::RegOrMem(Class::Gpr, 4))
            );
            match code.mnemonic() {
                _ if !writes_32_bits => kept_bits(code).unwrap_or(64),
                // These may leave the whole destination as it was.
                Mnemonic::Bsf | Mnemonic::Bsr | Mnemonic::Cmpxchg => 64,
                Mnemonic::Pextrb | Mnemonic::Vpextrb => 8,
                Mnemonic::Pextrw | Mnemonic::Vpextrw => 16,
                Mnemonic::Pmovmskb | Mnemonic::Vpmovmskb => 16,
                _ => kept_bits(code).unwrap_or(32),
            }
        }
        _ => 64,
    }
}
