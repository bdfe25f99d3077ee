//! Jumps and traps.

use super::data::condition;
use super::{Next, Open, Path, Walk};
use crate::check::listing::{self, Line};
use crate::check::operation::Place;
use crate::check::reference::{Event, Exit};
use crate::check::value::Name;
use crate::check::{Checked, require};
use crate::cond::Cond;
use crate::machine::reg::{RAX, RDX, RegSet};
use cranelift_codegen::ir::TrapCode;
use iced_x86::Mnemonic;

/// One conditional jump, or the two that test floats for equality.
#[derive(Clone, Copy)]
pub struct Fork {
    pub cond: Cond,
    pub taken: usize,
    pub other: usize,
}

impl Fork {
    /// Where it leads if a condition of the selected function holds, and where if not.
    pub(super) fn sides(&self, path: &Path, name: Name) -> Option<[usize; 2]> {
        if path.truths.contains(&(self.cond, name)) {
            return Some([self.taken, self.other]);
        }
        (path.truths.contains(&(self.cond.opposite(), name))).then_some([self.other, self.taken])
    }
}

impl<'a> Walk<'a> {
    pub(super) fn jump(&mut self, path: &mut Path, line: &Line) -> Checked<Next> {
        match line.local_target() {
            Some(target) => Ok(Next::At(self.listing.position(target)?)),
            None => self.tail_call(path, line),
        }
    }

    pub(super) fn trap(&self, path: &mut Path, line: &Line) -> Checked<Next> {
        path.require_events_done()?;
        let Exit::Trap(code) = path.duties.exit else {
            return Err("the function does not trap here".into());
        };
        self.may_trap(path, line, code)?;
        Ok(Next::Nothing)
    }

    pub(super) fn require_trap(&self, at: usize, code: TrapCode) -> Checked {
        let line = self.listing.line(at)?;
        let traps = line.instruction.mnemonic() == Mnemonic::Ud2 && line.trap == Some(code);
        require(traps, "it does not lead to the right trap")
    }

    fn fork(&self, line: &Line, at: usize) -> Option<Fork> {
        Some(Fork {
            cond: condition(line).filter(|_| line.instruction.is_jcc_short_or_near())?,
            taken: self.listing.position(line.local_target()?).ok()?,
            other: at + 1,
        })
    }

    fn float_fork(&self, first: Fork) -> Option<Fork> {
        let second = self.plain(first.other).filter(|_| first.cond == Cond::Ne)?;
        let second = self.fork(second, first.other)?;
        let cond = match second.cond {
            Cond::P if second.taken == first.taken => Cond::FloatNe,
            Cond::Np if second.other == first.taken => Cond::FloatEq,
            _ => return None,
        };
        Some(Fork { cond, ..second })
    }

    pub(super) fn branch(&mut self, path: &mut Path<'a>, line: &Line) -> Checked<Next> {
        let single = self
            .fork(line, path.at)
            .ok_or("it leads to no instruction")?;
        for fork in self.float_fork(single).into_iter().chain([single]) {
            if let Some(at) = self.conditional(path, fork)? {
                return Ok(Next::At(at));
            }
        }
        if self.probe_loop(path, single)? {
            return Ok(Next::At(single.other));
        }
        (self.case_test(path, single))
            .ok_or_else(|| "the function tests no such condition here".into())
    }

    /// Where the path goes on, if the fork is on a condition of the selected function.
    fn conditional(&mut self, path: &mut Path<'a>, fork: Fork) -> Checked<Option<usize>> {
        if self.skipped_copy(path, fork)? {
            return Ok(Some(fork.taken));
        }
        if let Some(onward) = self.limit_test(path, fork)? {
            return Ok(Some(onward));
        }
        let name = match (path.event(), &path.duties.exit, &path.open) {
            (Some(&(Event::TrapIf(name, _) | Event::RetryIf(name))), ..)
            | (None, &Exit::Branch(name, _), Open::All) => name,
            _ => return Ok(None),
        };
        let Some([if_true, if_false]) = fork.sides(path, name) else {
            return Ok(None);
        };
        match (path.event(), &path.duties.exit) {
            (Some(&Event::TrapIf(_, code)), _) => {
                self.require_trap(if_true, code)?;
                self.require_frame(&path.state)?;
                path.finish_event();
            }
            (None, &Exit::Branch(_, [taken, other])) => {
                self.split(path, if_true, Open::One(taken));
                path.open = Open::One(other);
            }
            _ => {
                self.require_repeatable(path, if_true)?;
                path.finish_event();
            }
        }
        Ok(Some(if_false))
    }

    pub(super) fn split(&mut self, path: &Path<'a>, at: usize, open: Open) {
        self.forks.push(Path {
            at,
            open,
            straight: 0,
            ..path.clone()
        });
    }

    /// A vector register has no `cmov`, so its copy is jumped over.
    fn skipped_copy(&self, path: &mut Path, fork: Fork) -> Checked<bool> {
        let copy = self.plain(fork.other).filter(|line| {
            matches!(
                line.instruction.mnemonic(),
                Mnemonic::Movaps | Mnemonic::Vmovaps
            ) && fork.taken == fork.other + 1
        });
        let Some((to, from)) = copy.and_then(|line| line.reg(0).zip(line.reg(1))) else {
            return Ok(false);
        };
        let values = [&**path.state.reg(to), path.state.reg(from)];
        let chosen = self.select(path, fork.cond.opposite(), values, 16);
        if chosen.roots().is_empty() {
            return Ok(false);
        }
        self.set_reg(path, to, chosen)?;
        Ok(true)
    }

    /// One turn of a compare-and-swap loop stands for all, if each starts from the same registers
    /// but for what the swap has found.
    fn require_repeatable(&self, path: &Path, start: usize) -> Checked {
        let is_loop = path.retry == Some(start) && path.at - start <= path.straight;
        require(is_loop, "it does not try again from the right place")?;
        let (mut carried, mut written) = (RegSet::EMPTY, RegSet::EMPTY);
        for line in &self.listing.lines[start..path.at] {
            let regs = |places: &[(Place, u8)]| {
                let regs = places.iter().filter_map(|place| match place.0 {
                    Place::Fixed(reg) => Some(reg),
                    Place::Operand(at) => line.reg(at),
                    Place::Address(_) => listing::reg(line.instruction.memory_base()),
                    Place::Carry => None,
                });
                regs.fold(RegSet::EMPTY, |all, reg| all | RegSet::only(reg))
            };
            carried = carried | (regs(&line.operation.inputs) - written);
            written = written | regs(&line.operation.outputs);
        }
        let is_wide = self
            .earlier(path, 1)
            .map(|swap| swap.operation.outputs.len())
            == Some(2);
        let found = RegSet::of(if is_wide { &[RAX, RDX] } else { &[RAX] });
        let is_same = ((carried & written) - found).is_empty();
        require(is_same, "the loop destroys what its next turn needs")
    }
}
