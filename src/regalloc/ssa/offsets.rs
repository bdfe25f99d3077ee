//! Computes `x + constant` again after a call, where `x` outlives the call anyway.
//!
//! The sum would otherwise need a callee-saved register or a slot of its own. Pointers into a
//! frame or an object are the usual case. The order of the blocks stands in for liveness.

use crate::cfg::Block;
use crate::machine::Operand::{Def, Imm, Mem, Modify};
use crate::machine::{Address, Base, Function, Inst, Kind, Reg};
use crate::table::{Table, elements};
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

/// An instruction that reads a sum with a call in between.
#[derive(Clone, Copy)]
struct LateRead {
    block: Block,
    position: u32,
    calls: u32,
}

elements!(Offset, LateRead);

struct Survey {
    offsets: Table<Offset>,
    /// By [`Reg::index`], the position in `offsets`.
    numbers: Table<Option<u32>>,
    /// By [`Reg::index`], the number of calls before the last read.
    last_reads: Table<u32>,
    /// By block.
    calls_before: Table<u32>,
    late_reads: Table<LateRead>,
}

pub fn recompute(function: &mut Function) {
    if !function.frame.makes_calls {
        return;
    }
    let mut survey = Survey::new(function);
    let late_reads = std::mem::take(&mut survey.late_reads);
    let mut added = Vec::new();
    for reads in late_reads.chunk_by(|a, b| a.block == b.block) {
        let block = reads[0].block;
        let mut insts = std::mem::take(&mut function.blocks[block].insts);
        for &read in reads {
            for operand in &mut insts[read.position as usize].operands {
                operand.map_uses(|value| survey.nearest(function, read, value, &mut added));
            }
        }
        merge(&mut insts, &mut added);
        function.blocks[block].insts = insts;
    }
    drop_unread(function, &survey.offsets, &survey.numbers);
}

impl Survey {
    fn new(function: &Function) -> Survey {
        let (mut offsets, mut late_reads) = (Table::<Offset>::new(), Table::new());
        let mut numbers = Table::filled(None, function.reg_count());
        let mut last_reads = Table::filled(0, function.reg_count());
        let (mut calls_before, mut calls) = (Table::with_capacity(function.blocks.len()), 0);
        for (block, code) in &function.blocks {
            calls_before.push(calls);
            for (position, inst) in (0..).zip(&code.insts) {
                let mut is_late = false;
                inst.uses().for_each(|reg| {
                    last_reads[reg.index()] = calls;
                    if let Some(number) = numbers[reg.index()] {
                        let offset = &mut offsets[number as usize];
                        offset.is_read |= offset.original.calls == calls;
                        is_late |= offset.original.calls != calls;
                    }
                });
                if is_late {
                    late_reads.push(LateRead {
                        block,
                        position,
                        calls,
                    });
                }
                if let Some(sum) = sum(inst).filter(|sum| numbers[sum.base.index()].is_none()) {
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
        }
        Survey {
            offsets,
            numbers,
            last_reads,
            calls_before,
            late_reads,
        }
    }

    /// What to read in the place of `value`. Its instruction is `added` if it is new.
    fn nearest(
        &mut self,
        function: &mut Function,
        LateRead {
            block,
            position,
            calls,
        }: LateRead,
        value: Reg,
        added: &mut Vec<(u32, Inst)>,
    ) -> Reg {
        let Some(number) = self.numbers[value.index()] else {
            return value;
        };
        let offset = &mut self.offsets[number as usize];
        if offset.latest.calls == calls && function.cfg.dominates(offset.latest.block, block) {
            return offset.latest.value;
        }
        // An instruction in a loop without calls would be dearer than the register.
        let header = function.cfg[block].loop_header;
        let is_quiet = header.is_some_and(|it| self.calls_before[it.as_u32() as usize] == calls);
        let Sum {
            lea, base, disp, ..
        } = offset.sum;
        if is_quiet || self.last_reads[base.index()] < calls {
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
    }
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

#[inline]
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
fn merge(insts: &mut Vec<Inst>, added: &mut Vec<(u32, Inst)>) {
    let Some(&(first, _)) = added.first() else {
        return;
    };
    let mut rest: Table<Inst> = insts.drain(first as usize..).collect();
    let mut added = added.drain(..).peekable();
    for (position, inst) in (first..).zip(rest.drain(..)) {
        while let Some((_, lea)) = added.next_if(|&(at, _)| at == position) {
            insts.push(lea);
        }
        insts.push(inst);
    }
}
