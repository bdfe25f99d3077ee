//! Orders each block, keeps the flags intact, and folds loads into their users.

mod commute;
mod extensions;
mod flags;
mod fma;
mod fold;
mod graph;
mod memory_operand;
mod order;
mod overwrite;
mod ranks;

pub use commute::{commute, commuting_pair};
pub use memory_operand::{Memory, fold_operand};

use crate::job::Job;
use crate::machine::{Effect, Function, Inst, Kind, Reg};
use crate::options::Lever;
use crate::table::Table;
use iced_x86::Mnemonic;

pub fn run(function: &mut Function, job: Job) {
    let cleans = job.uses(Lever::Cleanup);
    let mut usage = match cleans {
        true => extensions::drop_redundant(function, job),
        false => Usage::count(function),
    };
    let by_pressure = job.optimizes() && job.uses(Lever::Scheduling);
    let mut values = None;
    let carried = by_pressure.then(|| overwrite::Carried::find(function));
    for block in function.cfg.blocks() {
        // Many blocks hold only a jump.
        if function.blocks[block].insts.len() == 1 {
            continue;
        }
        let mut insts = std::mem::take(&mut function.blocks[block].insts);
        let mut settled = flags::are_settled(&insts);
        let tangled = !settled && flags::are_tangled(&insts);
        if tangled || by_pressure && insts.len() >= order::SHORTEST_CROWDED_BLOCK {
            let values = values.get_or_insert_with(graph::Values::default);
            values.read(function, &insts, &usage);
            if order::improve(&mut insts, values, tangled) {
                settled = flags::are_settled(&insts);
            }
        }
        if !settled {
            flags::repair(function, &mut insts, &mut usage);
        }
        if let Some(carried) = &carried {
            overwrite::sink(&mut insts, &usage, carried);
        }
        if cleans && !job.hurries() {
            flags::drop_tests(&mut insts, &mut usage);
        }
        function.blocks[block].insts = insts;
    }
    fold::run(function, &mut usage);
}

/// How many operands read each register.
struct Usage(Table<u32>);

impl Usage {
    fn count(function: &Function) -> Usage {
        let mut usage = Usage(Table::filled(0, function.reg_count()));
        for inst in function.blocks.values().flat_map(|code| &code.insts) {
            usage.add(inst);
        }
        usage
    }

    fn of(&self, reg: Reg) -> u32 {
        self.0[reg.index()]
    }

    fn add(&mut self, inst: &Inst) {
        inst.uses().for_each(|reg| {
            if reg.index() >= self.0.len() {
                self.0.resize(reg.index() + 1, 0);
            }
            self.0[reg.index()] += 1;
        });
    }

    fn remove(&mut self, inst: &Inst) {
        inst.uses().for_each(|reg| self.forget(reg));
    }

    fn forget(&mut self, reg: Reg) {
        self.0[reg.index()] -= 1;
    }
}

#[inline]
fn mnemonic(inst: &Inst) -> Option<Mnemonic> {
    match inst.kind {
        Kind::Real(code) => Some(code.mnemonic()),
        _ => None,
    }
}

/// Whether nothing may move across the instruction.
fn is_barrier(inst: &Inst) -> bool {
    let movable = matches!(
        inst.kind,
        Kind::Real(_)
            | Kind::Copy
            | Kind::Constant(_)
            | Kind::Load(_)
            | Kind::Store(_)
            | Kind::SymbolAddress(_)
            | Kind::SetIf
            | Kind::MoveIf(_)
            | Kind::HighByte
            | Kind::TrapIf
    );
    !movable || inst.effect == Effect::Barrier || inst.defs().any(Reg::is_real)
}

/// Whether only its operands and the flags order the instruction.
///
/// A division without a trap code relies on the checks before it.
fn is_pure(inst: &Inst) -> bool {
    inst.effect == Effect::None
        && inst.trap.is_none()
        && !is_barrier(inst)
        && !matches!(mnemonic(inst), Some(Mnemonic::Div | Mnemonic::Idiv))
}
