//! Tests for a quick return before the prologue, so that such a call pays for no frame.
//!
//! Unwind information describes one frame, and Wasmtime finds callers by `rbp`. So the path
//! without a frame may neither call nor trap. With `preserve_frame_pointers` it still links `rbp`.

use super::frame::borrows_register;
use super::{Flow, Frame, is_plain};
use crate::abi::{self, Location, Signature};
use crate::cfg::Block;
use crate::cond::Cond;
use crate::job::Job;
use crate::machine::Operand::{Def, EarlyDef, FixedDef, FixedUse, Mem, Modify, Use};
use crate::machine::reg::{RBP, RSP, RegSet};
use crate::machine::{Base, Effect, Function, Inst, Kind, Reg};
use cranelift_codegen::ir::ArgumentPurpose;

/// This keeps the end of the prologue within the 255 bytes that Windows allows.
const MAX_INSTS: usize = 12;

const MAX_EXIT_BLOCKS: usize = 4;

pub struct EarlyExit {
    /// Sets the flags.
    pub test: Vec<Inst>,
    /// When to go on to the prologue.
    pub stay_if: Cond,
    /// What comes before the `ret`.
    pub exit: Path,
}

/// Some blocks, each with its instructions but the last.
type Path = Vec<(Block, Vec<Inst>)>;

/// Moves the entry block's work and one of its arms out of the function, if that arm returns.
pub fn split(
    function: &mut Function,
    flow: &mut Flow,
    frame: &Frame,
    job: Job,
) -> Option<EarlyExit> {
    if !frame.present || frame.growth > 0 || !(frame.saved & RegSet::XMMS).is_empty() {
        return None;
    }
    let [arrival, test @ .., branch] = &function.blocks[Block::ENTRY].insts[..] else {
        return None;
    };
    let cond = branch.flags_in?.cond;
    // A store must not take place if the stack check is going to trap.
    let harmless =
        |inst: &Inst| is_frameless(inst, job) && !matches!(inst.effect, Effect::Store(_));
    if test.len() > MAX_INSTS || !test.iter().all(harmless) {
        return None;
    }
    let arms = flow.successors[Block::ENTRY].clone();
    let path = |arm| exit_path(function, flow, arm, MAX_INSTS - test.len(), job);
    let ((mut exit, results), stay, stay_if) = match (path(arms[0]), path(arms[1])) {
        (Some(exit), None) => (exit, arms[1], cond.opposite()),
        (None, Some(exit)) => (exit, arms[0], cond),
        _ => return None,
    };

    let mut test = test.to_vec();
    let needed_by_prologue = prologue_registers(job)?;
    let written = union(&test, Inst::written);
    if !(written & needed_by_prologue).is_empty() {
        return None;
    }
    // Saved registers cannot be written yet, so free ones stand in for them.
    let mentioned = exit.iter().map(|(_, insts)| union(insts, Inst::mentioned));
    let mentioned = mentioned.fold(results | union(&test, Inst::mentioned), |a, b| a | b);
    let busy = mentioned | arrival.written() | needed_by_prologue | abi::callee_saved(job);
    let mut free = ((abi::allocatable(job) & RegSet::GPRS) - busy).iter();
    let mut remaining = vec![arrival.clone()];
    for saved in (mentioned & frame.saved).iter() {
        let stand_in = free.next().filter(|_| !arrival.written().contains(saved))?;
        let later = exit.iter_mut().flat_map(|(_, insts)| insts);
        (test.iter_mut().chain(later)).for_each(|inst| rename(inst, saved, stand_in));
        if written.contains(saved) {
            remaining.push(Inst::new(Kind::Copy, [Def(saved), Use(stand_in)]));
        }
    }
    remaining.push(Inst::new(Kind::Jump, []));
    function.blocks[Block::ENTRY].insts = remaining;
    flow.successors[Block::ENTRY] = [stay].into_iter().collect();
    Some(EarlyExit {
        test,
        stay_if,
        exit,
    })
}

/// The way from `block` to a return, if it needs no frame, and the registers that that reads.
fn exit_path(
    function: &Function,
    flow: &Flow,
    mut block: Block,
    mut most: usize,
    job: Job,
) -> Option<(Path, RegSet)> {
    let mut path = Vec::new();
    for _ in 0..MAX_EXIT_BLOCKS {
        let (last, body) = function.blocks[block].insts.split_last()?;
        most = most.checked_sub(body.len())?;
        if flow.cold.contains(block) || !body.iter().all(|inst| is_frameless(inst, job)) {
            return None;
        }
        path.push((block, body.to_vec()));
        match last.kind {
            Kind::Jump => block = flow.successors[block][0],
            Kind::Return => return Some((path, last.mentioned())),
            _ => break,
        }
    }
    None
}

/// What the stack checks read or overwrite.
fn prologue_registers(job: Job) -> Option<RegSet> {
    let checks = abi::stack_check_scratch(job);
    match job.stack_limit() {
        None => return Some(checks),
        // A handler takes the arguments as they came.
        Some(limit) if limit.handler.is_some() => return None,
        Some(_) => {}
    }
    let signature = Signature::new(&job.func.signature, job.target).ok()?;
    let index = abi::special_param(&job.func.signature, ArgumentPurpose::VMContext)?;
    match signature.args[index].location {
        Location::Reg(context) => Some(checks | RegSet::only(context)),
        Location::Stack(_) => Some(checks),
    }
}

fn is_frameless(inst: &Inst, job: Job) -> bool {
    let movable = |operand: &_| match *operand {
        Mem(address) => matches!(
            address.base,
            Base::None | Base::Reg(_) | Base::Constant(_) | Base::Table(_) | Base::Symbol(_)
        ),
        FixedUse(..) | FixedDef(..) => false,
        _ => true,
    };
    (is_plain(inst) || matches!(inst.kind, Kind::SymbolAddress(_)))
        && !borrows_register(inst, job)
        && inst.trap.is_none()
        && inst.effect != Effect::Barrier
        && inst.operands.iter().all(movable)
        && (inst.mentioned() & RegSet::of(&[RSP, RBP])).is_empty()
}

fn union(insts: &[Inst], regs: fn(&Inst) -> RegSet) -> RegSet {
    insts
        .iter()
        .fold(RegSet::EMPTY, |all, inst| all | regs(inst))
}

fn rename(inst: &mut Inst, from: Reg, to: Reg) {
    let renamed = |reg| if reg == from { to } else { reg };
    for operand in &mut inst.operands {
        operand.map_uses(renamed);
        if let Def(reg) | EarlyDef(reg) | Modify { output: reg, .. } = operand {
            *reg = renamed(*reg);
        }
    }
}
