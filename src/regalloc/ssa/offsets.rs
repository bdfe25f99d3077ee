//! Computes `x + constant` again after a call, where `x` outlives the call anyway.
//!
//! The sum would otherwise need a callee-saved register or a slot of its own. Pointers into a
//! frame or an object are the usual case. The order of the blocks stands in for liveness.

use crate::cfg::Block;
use crate::machine::Operand::{Def, Imm, Mem, Modify};
use crate::machine::{Address, Base, Function, Inst, Kind, Reg};
use iced_x86::Code::{self, *};

/// `value = base + disp`.
#[derive(Clone, Copy)]
struct Sum {
    value: Reg,
    /// The `lea` of its width.
    lea: Code,
    base: Reg,
    disp: i32,
}

#[derive(Clone, Copy)]
struct Offset {
    sum: Sum,
    /// Where it was first computed.
    original: Instance,
    latest: Instance,
    /// Whether the original still has a reader.
    is_read: bool,
}

#[derive(Clone, Copy)]
struct Instance {
    value: Reg,
    block: Block,
    /// The number of calls before it.
    calls: u32,
}

pub fn recompute(function: &mut Function) {
    let Some(last_reads) = last_reads(function) else {
        return;
    };
    let mut numbers: Vec<Option<u32>> = vec![None; function.reg_count()];
    let mut offsets: Vec<Offset> = Vec::new();
    let mut calls_before = Vec::with_capacity(function.blocks.len());
    let (mut calls, mut added) = (0, Vec::new());
    for block in function.cfg.blocks() {
        calls_before.push(calls);
        // An instruction in a loop without calls would be dearer than the register.
        let header = function.cfg[block].loop_header;
        let quiet = header.map_or(0, |header| calls_before[header.as_u32() as usize]);
        let mut insts = std::mem::take(&mut function.blocks[block].insts);
        for (position, inst) in insts.iter_mut().enumerate() {
            let mut nearest = |value: Reg| {
                let Some(number) = numbers[value.index()] else {
                    return value;
                };
                let offset = &mut offsets[number as usize];
                let latest = offset.latest;
                if latest.calls == calls && function.cfg.dominates(latest.block, block) {
                    offset.is_read |= latest.value == value;
                    return latest.value;
                }
                let Sum {
                    lea, base, disp, ..
                } = offset.sum;
                let is_near = calls == offset.original.calls.max(quiet);
                if is_near || last_reads[base.index()] < calls {
                    offset.is_read = true;
                    return value;
                }
                let value = function.new_reg(function.reg_type(value));
                let address = Address::new(Base::Reg(base), disp);
                added.push((position, Inst::real(lea, [Def(value), Mem(address)])));
                offset.latest = Instance {
                    value,
                    block,
                    calls,
                };
                value
            };
            let sum = sum(inst);
            (inst.operands.iter_mut()).for_each(|operand| operand.map_uses(&mut nearest));
            if let Some(sum) = sum.filter(|sum| numbers[sum.base.index()].is_none()) {
                let original = Instance {
                    value: sum.value,
                    block,
                    calls,
                };
                numbers[sum.value.index()] = Some(offsets.len() as u32);
                offsets.push(Offset {
                    sum,
                    original,
                    latest: original,
                    is_read: false,
                });
            }
            calls += u32::from(matches!(inst.kind, Kind::Call(_)));
        }
        function.blocks[block].insts = merged(insts, &mut added);
    }
    drop_unread(function, &offsets, &numbers);
}

/// Removes the sums whose every reader now has a later one. `numbers` is by [`Reg::index`].
fn drop_unread(function: &mut Function, offsets: &[Offset], numbers: &[Option<u32>]) {
    let is_unread = |value: Reg| {
        let number = numbers.get(value.index()).copied().flatten();
        number.is_some_and(|number| !offsets[number as usize].is_read)
    };
    let mut blocks: Vec<_> = (offsets.iter().filter(|offset| !offset.is_read))
        .map(|offset| offset.original.block)
        .collect();
    blocks.dedup();
    for block in blocks {
        let insts = &mut function.blocks[block].insts;
        insts.retain(|inst| !sum(inst).is_some_and(|sum| is_unread(sum.value)));
    }
}

/// For each register, the number of calls before its last read. `None` if there are no calls.
fn last_reads(function: &Function) -> Option<Vec<u32>> {
    let (mut last_reads, mut calls) = (vec![0; function.reg_count()], 0);
    for code in function.blocks.values() {
        for inst in &code.insts {
            let read = inst.operands.iter().flat_map(|operand| operand.uses());
            read.for_each(|reg| last_reads[reg.index()] = calls);
            calls += u32::from(matches!(inst.kind, Kind::Call(_)));
        }
    }
    (calls > 0).then_some(last_reads)
}

fn sum(inst: &Inst) -> Option<Sum> {
    let Kind::Real(code) = inst.kind else {
        return None;
    };
    let lea = match code {
        Add_rm32_imm32 => Lea_r32_m,
        Add_rm64_imm32 => Lea_r64_m,
        _ => return None,
    };
    match inst.operands[..] {
        [Modify { input, output }, Imm(disp)] if inst.flags_out.is_none() && !input.is_real() => {
            Some(Sum {
                value: output,
                lea,
                base: input,
                disp,
            })
        }
        _ => None,
    }
}

/// Puts each of `added` before the instruction at its position.
fn merged(insts: Vec<Inst>, added: &mut Vec<(usize, Inst)>) -> Vec<Inst> {
    if added.is_empty() {
        return insts;
    }
    let mut all = Vec::with_capacity(insts.len() + added.len());
    let mut added = added.drain(..).peekable();
    for (position, inst) in insts.into_iter().enumerate() {
        while let Some((_, lea)) = added.next_if(|&(at, _)| at == position) {
            all.push(lea);
        }
        all.push(inst);
    }
    all
}
