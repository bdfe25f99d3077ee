//! Drops zero extensions of registers whose upper bits are already clear, and repeated ones.
//!
//! A spill keeps that true without keeping those bits: it stores at least 32, and whatever
//! brings a value back into a register clears the rest.

use super::{defs, uses};
use crate::cfg::Block;
use crate::job::Job;
use crate::machine::{Class, Function, Inst, Kind, Operand, Reg, Slot};
use crate::types::Type;
use iced_x86::{Code, Mnemonic};
use rustc_hash::FxHashSet;

pub fn drop_redundant(function: &mut Function, job: Job) {
    let mut all = function.blocks.values().flat_map(|code| &code.insts);
    if !all.any(|inst| extension(inst).is_some()) {
        return;
    }
    let flows = flows(function);
    let mut widths = significant_bits(function);
    let early = match job.hurries() {
        true => FxHashSet::default(),
        false => extended_at_birth(function, &flows, &widths),
    };
    early.iter().for_each(|reg| widths[reg.index()] = 32);
    widen_params(flows, &mut widths);
    let mut replacement: Vec<Option<Reg>> = vec![None; function.reg_count()];
    // The last extension of each register: its block, the bits that it keeps, and its result.
    let mut latest: Vec<Option<(Block, u8, Reg)>> = vec![None; function.reg_count()];
    // Definitions dominate uses, so one pass in block order sees each replacement in time.
    for block in function.cfg.blocks() {
        let mut insts = std::mem::take(&mut function.blocks[block].insts);
        insts.retain_mut(|inst| {
            for operand in &mut inst.operands {
                operand.map_uses(|reg| replacement[reg.index()].unwrap_or(reg));
            }
            match extension(inst) {
                Some((output, input, bits)) if widths[input.index()] <= bits => {
                    replacement[output.index()] = Some(input);
                    false
                }
                Some((output, input, bits)) => match latest[input.index()] {
                    Some((home, kept, same)) if (home, kept) == (block, bits) => {
                        replacement[output.index()] = Some(same);
                        false
                    }
                    _ => {
                        latest[input.index()] = Some((block, bits, output));
                        true
                    }
                },
                None => true,
            }
        });
        let receivers = insts.iter().filter(|inst| receives(inst));
        if !early.is_empty() && receivers.flat_map(defs).any(|reg| early.contains(&reg)) {
            insts = extend_results(function, insts, &early);
        }
        function.blocks[block].insts = insts;
    }
    for reg in (function.value_labels.iter_mut()).filter_map(|it| it.reg.as_mut()) {
        *reg = replacement[reg.index()].unwrap_or(*reg);
    }
}

/// Each argument of a jump, and the parameter that it becomes.
fn flows(function: &Function) -> Vec<(Reg, Reg)> {
    let mut flows = Vec::new();
    for (block, code) in &function.blocks {
        if let Some(jump) = code.insts.last()
            && matches!(jump.kind, Kind::Jump)
        {
            let params = &function.blocks[function.cfg[block].succs[0]].params;
            flows.extend(uses(jump).zip(params.iter().copied()));
        }
    }
    flows
}

/// The 32-bit arguments and results of calls that are extended somewhere, perhaps after
/// passing through parameters. Extending them at once leaves one value live instead of two.
fn extended_at_birth(function: &Function, flows: &[(Reg, Reg)], widths: &[u8]) -> FxHashSet<Reg> {
    let mut received = FxHashSet::default();
    let mut pending = Vec::new();
    for inst in function.blocks.values().flat_map(|code| &code.insts) {
        match extension(inst) {
            Some((_, input, 32)) if widths[input.index()] != 32 => pending.push(input),
            _ if receives(inst) => {
                received.extend(defs(inst).filter(|&reg| function.reg_type(reg) == Type::I32));
            }
            _ => {}
        }
    }
    if received.is_empty() {
        return received;
    }
    let mut sources: Vec<(Reg, Reg)> = flows.iter().map(|&(from, to)| (to, from)).collect();
    sources.sort_unstable();
    let mut wanted = FxHashSet::default();
    while let Some(reg) = pending.pop() {
        if wanted.insert(reg) {
            pending.extend(paired_with(&sources, reg));
        }
    }
    received.retain(|reg| wanted.contains(reg));
    received
}

fn receives(inst: &Inst) -> bool {
    matches!(inst.kind, Kind::Entry | Kind::Call(_)) && !inst.is_terminator()
}

fn paired_with(sorted: &[(Reg, Reg)], reg: Reg) -> impl Iterator<Item = Reg> {
    let first = sorted.partition_point(|&(key, _)| key < reg);
    sorted[first..]
        .iter()
        .take_while(move |pair| pair.0 == reg)
        .map(|pair| pair.1)
}

/// Has each of `early` defined by an extension of what defined it before.
fn extend_results(function: &mut Function, insts: Vec<Inst>, early: &FxHashSet<Reg>) -> Vec<Inst> {
    let mut extended = Vec::with_capacity(insts.len() + 4);
    for inst in insts {
        let (position, source) = (extended.len(), inst.source);
        extended.push(inst);
        for at in 0..extended[position].operands.len() {
            if let Operand::FixedDef(reg, real) = extended[position].operands[at]
                && early.contains(&reg)
            {
                let raw = function.new_reg(Type::I32);
                extended[position].operands[at] = Operand::FixedDef(raw, real);
                let inst = Inst::real(Code::Mov_r32_rm32, [Operand::Def(reg), Operand::Use(raw)]);
                extended.push(Inst { source, ..inst });
            }
        }
    }
    extended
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

/// For each register, a count of low bits above which all 64 are zero. Parameters start at 0.
fn significant_bits(function: &Function) -> Vec<u8> {
    let mut widths = vec![64; function.reg_count()];
    for code in function.blocks.values() {
        for param in &code.params {
            widths[param.index()] = 0;
        }
        for inst in &code.insts {
            if let Some(reg) = inst.operands.first().and_then(|first| first.def())
                && !reg.is_real()
            {
                widths[reg.index()] = bits_written(function, inst);
            }
        }
    }
    widths
}

/// A parameter is as wide as its widest argument. Widths take five values, so each register
/// is revisited at most four times.
fn widen_params(mut flows: Vec<(Reg, Reg)>, widths: &mut [u8]) {
    flows.sort_unstable();
    let mut pending: Vec<Reg> = flows.iter().map(|&(argument, _)| argument).collect();
    pending.dedup();
    while let Some(argument) = pending.pop() {
        for param in paired_with(&flows, argument) {
            if widths[param.index()] < widths[argument.index()] {
                widths[param.index()] = widths[argument.index()];
                pending.push(param);
            }
        }
    }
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
