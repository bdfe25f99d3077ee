//! Checks that machine code is well formed. [`crate::check`] checks what it does.

use super::{Base, Class, Form, Function, Inst, Kind, Operand, Reg, Slot};
use crate::cfg::Block;
use crate::job::Job;
use rustc_hash::FxHashSet;

type Outcome = Result<(), String>;

/// SSA form, operands that fit their instructions, and nothing beyond the CPU.
pub fn unallocated(function: &Function, job: Job) -> Outcome {
    check_instructions(function, job)?;
    check_definitions(function)?;
    check_flags_are_set(function)
}

/// Only real registers, which meet their constraints.
pub fn allocated(function: &Function, job: Job) -> Outcome {
    check_instructions(function, job)?;
    if let Some((block, _)) = function
        .blocks
        .iter()
        .find(|(_, code)| !code.params.is_empty())
    {
        return Err(format!("{block} still has parameters"));
    }
    each_inst(function, |_, _, inst| {
        inst.operands.iter().try_for_each(|&operand| {
            let mut regs = operand.uses().chain(operand.def());
            require(regs.all(Reg::is_real), "a register is still virtual")?;
            match operand {
                Operand::Modify { input, output } => {
                    require(input == output, "the tied registers differ")
                }
                Operand::FixedUse(reg, real) | Operand::FixedDef(reg, real) => {
                    require(reg == real, "an operand is not in its fixed register")
                }
                Operand::Mem(address) if address.base == Base::Spills => require(
                    (0..function.spill_bytes as i32).contains(&address.disp),
                    "the address is outside the spill area",
                ),
                _ => Ok(()),
            }
        })
    })
}

fn require(holds: bool, complaint: &str) -> Outcome {
    if holds { Ok(()) } else { Err(complaint.into()) }
}

/// Runs `check` on each instruction and its position, and says where it fails.
fn each_inst(
    function: &Function,
    mut check: impl FnMut(Block, usize, &Inst) -> Outcome,
) -> Outcome {
    for (block, code) in &function.blocks {
        for (position, inst) in code.insts.iter().enumerate() {
            check(block, position, inst).map_err(|why| format!("{block}: `{inst}`: {why}"))?;
        }
    }
    Ok(())
}

fn check_instructions(function: &Function, job: Job) -> Outcome {
    if let Some((block, _)) = function
        .blocks
        .iter()
        .find(|(_, code)| code.insts.is_empty())
    {
        return Err(format!("{block} is empty"));
    }
    each_inst(function, |block, position, inst| {
        let is_last = position + 1 == function.blocks[block].insts.len();
        require(
            inst.is_terminator() == is_last,
            "a block must end with its only terminator",
        )?;
        for operand in &inst.operands {
            check_operand(function, operand)?;
        }
        if let Some(form) = inst.form() {
            require(
                job.target.supports(form.code),
                "the CPU lacks this instruction",
            )?;
            check_form(function, inst, form)
        } else {
            check_pseudo(function, block, inst)
        }
    })
}

fn check_operand(function: &Function, operand: &Operand) -> Outcome {
    match *operand {
        Operand::Modify {
            input: a,
            output: b,
        }
        | Operand::FixedUse(a, b)
        | Operand::FixedDef(a, b) => require(
            function.class(a) == function.class(b),
            "an operand mixes register classes",
        ),
        Operand::Mem(address) => require(
            address.shift <= 3 && operand.uses().all(|reg| function.class(reg) == Class::Gpr),
            "the address cannot be encoded",
        ),
        _ => Ok(()),
    }
}

/// The class of an operand that is a register.
fn class_of(function: &Function, operand: Operand) -> Option<Class> {
    match operand {
        Operand::Mem(_) => None,
        _ => (operand.def().or(operand.uses().next())).map(|reg| function.class(reg)),
    }
}

fn check_form(function: &Function, inst: &Inst, form: &Form) -> Outcome {
    for (index, &slot) in form.slots.iter().enumerate() {
        let fits = match (slot, inst.operands.get(index)) {
            (Slot::Other, _) | (Slot::RegOrMem(..) | Slot::Mem, Some(Operand::Mem(_))) => true,
            (Slot::Reg(class, _) | Slot::RegOrMem(class, _), Some(&operand)) => {
                class_of(function, operand) == Some(class)
            }
            (Slot::Imm(bytes @ ..4), Some(Operand::Imm(value))) => {
                (-1 << (8 * bytes - 1)..1 << (8 * bytes)).contains(value)
            }
            (Slot::Imm(_), Some(Operand::Imm(_))) => true,
            _ => false,
        };
        if !fits {
            return Err(format!("operand {index} is not a {slot:?}"));
        }
    }
    match (form.slots.first(), inst.operands.first()) {
        (Some(_), Some(Operand::Use(reg))) if !reg.is_real() => {
            require(!form.writes_first, "the first operand is overwritten")
        }
        (Some(_), Some(first)) if first.def().is_some() => {
            require(form.writes_first, "the first operand is not written")
        }
        _ => Ok(()),
    }
}

fn check_pseudo(function: &Function, block: Block, inst: &Inst) -> Outcome {
    use Operand::{Def, Imm, Mem, Modify, Use};
    let class = |reg| function.class(reg);
    let succs = &function.cfg[block].succs;
    let reads_flags = inst.flags_in.is_some();
    let fits = match (&inst.kind, &inst.operands[..]) {
        (Kind::Copy, &[to, from]) => class_of(function, to) == class_of(function, from),
        (Kind::Constant(_), [only]) => only.def().is_some(),
        (&Kind::Load(ty), &[Def(reg), Mem(_)]) | (&Kind::Store(ty), &[Mem(_), Use(reg)]) => {
            ty.bits() <= 64 || class(reg) == Class::Xmm
        }
        (Kind::Store(ty), [Mem(_), Imm(_)]) => ty.in_gpr(),
        (Kind::SetIf, [Def(_)]) => reads_flags,
        (Kind::MoveIf(_), &[Modify { input, .. }, Use(other)]) => {
            reads_flags && class(input) == class(other)
        }
        (Kind::TrapIf, []) => reads_flags && inst.trap.is_some(),
        (Kind::Branch, []) => reads_flags && succs.len() == 2,
        (Kind::Jump, arguments) if succs.len() == 1 => {
            let params = function.blocks[succs[0]].params.iter();
            let classes = arguments
                .iter()
                .map(|&argument| class_of(function, argument));
            classes.eq(params.map(|&param| Some(class(param))))
        }
        (
            Kind::Copy
            | Kind::Constant(_)
            | Kind::Load(_)
            | Kind::Store(_)
            | Kind::SetIf
            | Kind::MoveIf(_)
            | Kind::TrapIf
            | Kind::Branch
            | Kind::Jump,
            _,
        ) => false,
        _ => true,
    };
    require(fits, "the operands, flags or successors do not fit")
}

fn check_definitions(function: &Function) -> Outcome {
    // The block, and the first position in it at which the register can be read.
    let mut definitions = vec![None; function.reg_count()];
    let mut define = |reg: Reg, block, from| match definitions[reg.index()].replace((block, from)) {
        Some(_) if !reg.is_real() => Err(format!("{reg:?} is defined twice")),
        _ => Ok(()),
    };
    for (block, code) in &function.blocks {
        code.params
            .iter()
            .try_for_each(|&param| define(param, block, 0))?;
    }
    each_inst(function, |block, position, inst| {
        let mut defs = inst.operands.iter().filter_map(|operand| operand.def());
        defs.try_for_each(|reg| define(reg, block, position + 1))
    })?;
    each_inst(function, |block, position, inst| {
        let mut uses = inst.operands.iter().flat_map(|operand| operand.uses());
        uses.try_for_each(|reg| match definitions[reg.index()] {
            _ if reg.is_real() => Ok(()),
            Some((home, from)) if home == block && from <= position => Ok(()),
            Some((home, _)) if home != block && function.cfg.dominates(home, block) => Ok(()),
            _ => Err(format!("no definition of {reg:?} dominates this use")),
        })
    })
}

fn check_flags_are_set(function: &Function) -> Outcome {
    let mut set = FxHashSet::default();
    each_inst(function, |block, _, inst| {
        if let Some(read) = inst.flags_in {
            require(
                set.contains(&(block, read.flags)),
                "this block has not set the flags",
            )?;
        }
        let fresh = inst
            .flags_out
            .is_none_or(|flags| set.insert((block, flags)));
        require(fresh, "the flags are set twice")
    })
}
