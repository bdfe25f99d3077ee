//! Finds where a branch goes when the block before it has just set its operand to a constant.
//!
//! Front ends leave these for `&&` and `||`, and for the tag of a result that was inlined.

use crate::cfg::Block;
use crate::cond::Cond;
use crate::machine::Operand::{Def, Imm, Use};
use crate::machine::{Function, Inst, Kind, Reg, Slot};
use iced_x86::{Code, Mnemonic};

/// Where `from` can go instead of jumping to `target`, which leads to `successors`.
pub fn destination(
    function: &Function,
    from: Block,
    target: Block,
    successors: &[Block],
) -> Option<Block> {
    let constant = |reg| constant_at_end(function, &function.blocks[from].insts, reg);
    let (last, body) = function.blocks[target].insts.split_last()?;
    match (&last.kind, body) {
        (Kind::JumpTable(table), []) => {
            let targets = &table.targets;
            let index = constant(last.operands[0].uses().next()?)? as u32;
            targets.get(index as usize).or(targets.last()).copied()
        }
        (Kind::Branch, [compare]) => {
            let form = compare.form()?;
            let (Slot::Reg(_, bytes) | Slot::RegOrMem(_, bytes)) = form.slots[0] else {
                return None;
            };
            let (left, right) = match (form.code.mnemonic(), &compare.operands[..]) {
                (Mnemonic::Test, &[Use(a), Use(b)]) if a == b => (constant(a)?, 0),
                (Mnemonic::Cmp, &[Use(a), Imm(b)]) => (constant(a)?, b.into()),
                _ => return None,
            };
            // At the top of the word, every width compares alike.
            let unused = 64 - 8 * u32::from(bytes);
            let taken = holds(last.flags_in?.cond, left << unused, right << unused)?;
            successors.get(usize::from(!taken)).copied()
        }
        _ => None,
    }
}

fn constant_at_end(function: &Function, insts: &[Inst], reg: Reg) -> Option<i64> {
    let writer = insts.iter().rfind(|inst| inst.written().contains(reg))?;
    match (&writer.kind, &writer.operands[..]) {
        (&Kind::Constant(id), _) => Some(function.constants[id] as i64),
        (Kind::Real(Code::Xor_r32_rm32), &[Def(_), Use(same)]) if same == reg => Some(0),
        _ => None,
    }
}

/// Whether the condition holds after `cmp a, b`.
fn holds(cond: Cond, a: i64, b: i64) -> Option<bool> {
    Some(match cond {
        Cond::E => a == b,
        Cond::B => (a as u64) < b as u64,
        Cond::Be => a as u64 <= b as u64,
        Cond::L => a < b,
        Cond::Le => a <= b,
        Cond::S => a.wrapping_sub(b) < 0,
        Cond::Ne | Cond::Ae | Cond::A | Cond::Ge | Cond::G | Cond::Ns => {
            !holds(cond.opposite(), a, b)?
        }
        _ => return None,
    })
}
