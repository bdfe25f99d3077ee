//! Sinks an instruction below the other readers of the value whose register it should take.
//!
//! Most x86 instructions overwrite an operand, so one that runs while that is still needed costs
//! a copy. So does the next value of a loop's parameter.

use super::{Usage, is_barrier, is_pure};
use crate::machine::{Function, Inst, Operand, Reg};
use crate::table::Table;

/// How far an instruction sinks.
const REACH: usize = 24;

/// For each value that a back edge passes, the parameter that it becomes. A parameter of
/// a loop's header maps to itself.
pub struct Carried(Table<Option<Reg>>);

impl Carried {
    pub fn find(function: &Function) -> Carried {
        if !function.cfg.has_cycles() {
            return Carried(Table::new());
        }
        let mut carried = Table::filled(None, function.reg_count());
        for (block, code) in &function.blocks {
            if let (&[header], Some(jump)) = (&function.cfg[block].succs[..], code.insts.last())
                && header <= block
            {
                for (argument, &param) in jump.uses().zip(&function.blocks[header].params) {
                    carried[argument.index()].get_or_insert(param);
                    carried[param.index()] = Some(param);
                }
            }
        }
        Carried(carried)
    }

    fn get(&self, reg: Reg) -> Option<Reg> {
        *self.0.get(reg.index())?
    }
}

pub fn sink(insts: &mut [Inst], usage: &Usage, carried: &Carried) {
    // Nothing sinks below the terminator.
    for position in (0..insts.len().saturating_sub(2)).rev() {
        if let Some(last) = last_reader(insts, position, usage, carried) {
            insts[position..=last].rotate_left(1);
        }
    }
}

/// The position below which the instruction at `position` needs no copy, if it can go there.
fn last_reader(insts: &[Inst], position: usize, usage: &Usage, carried: &Carried) -> Option<usize> {
    let inst = &insts[position];
    let result = inst.operands.first()?.def()?;
    let old = match inst.operands[..] {
        _ if let Some(param) = carried.get(result) => param,
        [Operand::Modify { .. }, Operand::Use(other), ..]
            if inst.commutative && usage.of(other) == 1 =>
        {
            return None;
        }
        [Operand::Modify { input, .. }, ..] if usage.of(input) > 1 => input,
        _ => return None,
    };
    let has_one_result = inst.operands[1..]
        .iter()
        .all(|operand| operand.def().is_none());
    if inst.flags_in.is_some() || inst.flags_out.is_some() || !has_one_result || !is_pure(inst) {
        return None;
    }
    let reads = |inst: &Inst, reg| inst.uses().filter(|&used| used == reg).count() as u32;
    let (mut last, mut seen) = (None, reads(inst, old));
    let mut pinned = false;
    for (at, later) in insts.iter().enumerate().skip(position + 1).take(REACH) {
        let mut count = 0;
        later.uses().for_each(|used| {
            pinned |= used == result;
            count += u32::from(used == old);
        });
        pinned = pinned || is_barrier(later);
        match count {
            0 if pinned && last.is_none() => return None,
            0 => {}
            _ if pinned => return None,
            count => (last, seen) = (Some(at), seen + count),
        }
    }
    let last = last?;
    let earlier = insts[position.saturating_sub(REACH)..position].iter();
    let dies = carried.get(old).is_some()
        || seen + earlier.map(|inst| reads(inst, old)).sum::<u32>() == usage.of(old);
    let flags_are_read = || {
        let next = insts[last + 1..]
            .iter()
            .find(|inst| inst.flags_in.is_some() || inst.clobbers_flags());
        next.is_some_and(|inst| inst.flags_in.is_some())
    };
    (dies && !(inst.clobbers_flags() && flags_are_read())).then_some(last)
}
