//! The stack pointer, the guards against its overflow, and the unwind information.

use super::branches::Fork;
use super::calls::calls_directly;
use super::state::{State, whole_bytes};
use super::{Path, Walk};
use crate::abi;
use crate::check::frame::{ALIGNED, ARGUMENTS, Frame};
use crate::check::listing::{self, Line, Listing};
use crate::check::value::{Root, Value};
use crate::check::{Checked, require};
use crate::cond::Cond;
use crate::job::Job;
use crate::machine::Reg;
use crate::machine::reg::{R10, R11, RAX, RBP, RSP, RegSet};
use cranelift_codegen::ir::{ExternalName, LibCall, TrapCode};
use cranelift_codegen::isa::unwind::UnwindInst;
use iced_x86::{Code, Mnemonic, Register};
use regalloc2::{PReg, RegClass};

/// The return address and the caller's `rbp`.
const LINK_BYTES: u32 = 16;

const MISDESCRIBED: &str = "the unwind information does not describe the frame";

/// What the unwind information says.
pub struct Unwinding {
    /// Each saved register, and its offset.
    saves: Vec<(Reg, i64)>,
    /// The caller's registers that an unwinder takes to be unchanged.
    untouchable: RegSet,
    /// Those of them that the guards may borrow, since nothing unwinds until they are back.
    borrowed: RegSet,
}

impl Unwinding {
    pub fn new(listing: &Listing, frame: &Frame, job: Job) -> Checked<Unwinding> {
        let mut unwinding = Unwinding {
            saves: Vec::new(),
            untouchable: RegSet::EMPTY,
            borrowed: abi::stack_check_scratch(job),
        };
        let steps = &listing.code.unwind[..];
        if !job.target.flags.unwind_info() || !frame.present {
            return require(steps.is_empty(), MISDESCRIBED).map(|()| unwinding);
        }
        let [
            (
                _,
                UnwindInst::PushFrameRegs {
                    offset_upward_to_caller_sp: LINK_BYTES,
                },
            ),
            (
                _,
                UnwindInst::DefineNewFrame {
                    offset_upward_to_caller_sp: LINK_BYTES,
                    offset_downward_to_clobbers: depth,
                },
            ),
            ref saves @ ..,
        ] = *steps
        else {
            return Err(MISDESCRIBED.into());
        };
        unwinding.untouchable = abi::callee_saved(job);
        for (_, step) in saves {
            let &UnwindInst::SaveReg {
                clobber_offset,
                reg,
            } = step
            else {
                return Err(MISDESCRIBED.into());
            };
            let reg = real(reg.into());
            let offset = frame.rbp - i64::from(depth) + i64::from(clobber_offset);
            unwinding.saves.push((reg, offset));
            unwinding.untouchable = unwinding.untouchable - RegSet::only(reg);
        }
        let saves_rsp = unwinding.saves.iter().any(|save| save.0 == RSP);
        require(saves_rsp == frame.alignment.is_some(), MISDESCRIBED)?;
        Ok(unwinding)
    }

    pub fn allows(&self, written: RegSet, state: &State) -> Checked {
        let borrowed = if state.has_begun {
            RegSet::EMPTY
        } else {
            self.borrowed
        };
        let is_described = ((written & self.untouchable) - borrowed).is_empty();
        require(
            is_described,
            "an unwinder could not restore what it overwrites",
        )
    }
}

fn real(reg: PReg) -> Reg {
    match reg.class() {
        RegClass::Int => Reg::gpr(reg.hw_enc() as u8 % 16),
        _ => Reg::xmm(reg.hw_enc() as u8 % 16),
    }
}

impl<'a> Walk<'a> {
    pub(super) fn push(&mut self, path: &mut Path, line: &Line) -> Checked {
        let value = match (line.instruction.code(), line.reg(0)) {
            (Code::Push_r64 | Code::Push_rm64, Some(reg)) => path.state.reg(reg).low(8),
            (Code::Push_rm64, None) => self.load(path, line, 8)?,
            _ => return Err("it pushes what the function has no use for".into()),
        };
        let rsp = path.state.rsp()? - 8;
        let is_for_guards = line
            .reg(0)
            .is_some_and(|it| self.unwinding.borrowed.contains(it));
        if rsp < -8 && !is_for_guards {
            self.require_limit_tests(&path.state)?;
        }
        self.set_rsp(&mut path.state, rsp);
        self.keep(path, rsp, 8, &value)
    }

    pub(super) fn pop(&self, path: &mut Path, line: &Line) -> Checked {
        let reg = match (line.instruction.code(), line.reg(0)) {
            (Code::Pop_r64, Some(reg)) if reg != RSP => reg,
            (Code::Leaveq, _) => {
                require(
                    path.state.rsp()? == self.frame.rsp,
                    "the stack is not balanced",
                )?;
                self.set_reg(path, RSP, path.state.reg(RBP).low(8))?;
                RBP
            }
            _ => return Err("it pops what the function has no use for".into()),
        };
        let rsp = path.state.rsp()?;
        let value = match self.is_private(path, rsp, 8)? {
            true => self.spills.read(&path.state, rsp, 8),
            false => Value::default(),
        };
        self.set_rsp(&mut path.state, rsp + 8);
        self.set_reg(path, reg, value)
    }

    /// A signal may overwrite whatever is below `rsp`.
    fn set_rsp(&self, state: &mut State, to: i64) {
        if let Some(from) = state.reg(RSP).stack_offset().filter(|&from| to < from) {
            self.spills.erase(state, to..from);
        }
        state.set(RSP, Value::of(Root::Stack(to), 8));
    }

    pub(super) fn move_rsp(&self, state: &mut State, to: i64) -> Checked {
        let from = state.rsp()?;
        let is_near = |origin: i64| to.abs_diff(origin) <= u32::MAX.into();
        let stays_below = to <= ALIGNED && from <= ALIGNED && is_near(ALIGNED);
        require(is_near(0) || stays_below, "it loses the stack pointer")?;
        let is_balanced =
            from > ALIGNED || stays_below || [self.frame.rsp, self.frame.rbp].contains(&from);
        require(is_balanced, "the stack is not balanced")?;
        if to < from {
            self.require_limit_tests(state)?;
            self.require_probes(state, self.frame.lowest(to))?;
        }
        self.set_rsp(state, to);
        Ok(())
    }

    /// `and rsp, -alignment`.
    pub(super) fn align(&self, path: &mut Path, line: &Line) -> Checked {
        let is_expected = line.imm(1).map(i64::wrapping_neg) == self.frame.alignment
            && line.imm(1).is_some()
            && line.operation.literal.op.width == 8
            && path.state.rsp()? == self.frame.first_link;
        require(is_expected, "it loses the stack pointer")?;
        self.require_guards(&path.state)?;
        path.truths.clear();
        self.set_rsp(&mut path.state, ALIGNED);
        Ok(())
    }

    /// What must be so wherever the function traps or calls.
    pub(super) fn require_frame(&self, state: &State) -> Checked {
        if !self.frame.present {
            let may_omit = !self.job.target.flags.preserve_frame_pointers();
            require(may_omit && state.rsp()? == 0, "the frame is not there")?;
            return self.require_guards(state);
        }
        let is_linked = state.reg(RBP).stack_offset() == Some(self.frame.rbp);
        require(
            is_linked && state.rsp()? <= self.frame.rsp,
            "the frame is not there",
        )?;
        self.require_guards(state)
    }

    pub(super) fn require_guards(&self, state: &State) -> Checked {
        self.require_limit_tests(state)?;
        self.require_probes(state, -8 - self.frame.reach)
    }

    fn require_limit_tests(&self, state: &State) -> Checked {
        let are_made = state.limit_tests.count_ones() as usize == self.reference.overflows.len();
        require(are_made, "the stack limit has not been checked")
    }

    /// `None` if no probes are asked for.
    fn page(&self) -> Option<i64> {
        let flags = &self.job.target.flags;
        (flags.enable_probestack()).then(|| 1 << flags.probestack_size_log2().clamp(4, 31))
    }

    fn require_probes(&self, state: &State, lowest: i64) -> Checked {
        let is_near = |page| lowest >= state.probed.min(-8) - page;
        require(
            self.page().is_none_or(is_near),
            "a page of the stack is not probed",
        )
    }

    pub(super) fn touch(&self, state: &mut State, offset: i64) {
        if offset < state.probed && self.page().is_some_and(|it| offset >= state.probed - it) {
            state.probed = offset;
        }
    }

    /// Where the path goes on, if the fork is one of the tests for a stack overflow.
    pub(super) fn limit_test(&self, path: &mut Path, fork: Fork) -> Checked<Option<usize>> {
        for (number, &overflows) in self.reference.overflows.iter().enumerate() {
            if path.state.limit_tests >> number & 1 == 0
                && let Some([failed, onward]) = fork.sides(path, overflows)
            {
                let is_linked = path.state.reg(RBP).stack_offset() == Some(-8);
                require(
                    is_linked && !path.state.has_begun,
                    "the limit is checked out of place",
                )?;
                self.require_overflow(path, failed)?;
                path.state.limit_tests |= 1 << number;
                return Ok(Some(onward));
            }
        }
        Ok(None)
    }

    /// A handler is entered as the function was.
    fn require_overflow(&self, path: &Path, at: usize) -> Checked {
        let Some(handler) = self.job.stack_limit().and_then(|limit| limit.handler) else {
            return self.require_trap(at, TrapCode::STACK_OVERFLOW);
        };
        let mut path = Path { at, ..path.clone() };
        let mut line = self.listing.line(at)?;
        while line.instruction.mnemonic() == Mnemonic::Pop {
            self.pop(&mut path, line)?;
            path.at += 1;
            line = self.listing.line(path.at)?;
        }
        let mut arguments = self.reference.arguments.iter();
        let is_right = line.instruction.mnemonic() == Mnemonic::Jmp
            && calls_directly(line, &self.job.func.dfg.ext_funcs[handler].name)
            && arguments
                .all(|&(reg, name, bytes)| path.state.reg(reg).has(Root::Name(name), bytes));
        require(
            is_right,
            "it does not lead to the handler of the stack limit",
        )?;
        self.require_restored(&path.state, 0)
    }

    /// `sub rsp, page`, a store to `[rsp]`, `cmp rsp, end` and `jne`, of which one turn has run.
    pub(super) fn probe_loop(&self, path: &mut Path, fork: Fork) -> Checked<bool> {
        let (Some(step), Some(touch), Some(compare), Some(page)) = (
            self.earlier(path, 3),
            self.earlier(path, 2),
            self.earlier(path, 1),
            self.page(),
        ) else {
            return Ok(false);
        };
        let is_on_rsp = |line: &Line, name| {
            (line.instruction.mnemonic(), line.instruction.op0_register()) == (name, Register::RSP)
        };
        let store = &touch.instruction;
        let is_loop = (fork.cond, fork.taken) == (Cond::Ne, path.at - 3)
            && is_on_rsp(step, Mnemonic::Sub)
            && step.imm(1) == Some(page)
            && store.code() == Code::Mov_rm32_r32
            && listing::reg(store.memory_base()) == Some(RSP)
            && (store.memory_index(), store.memory_displacement64()) == (Register::None, 0)
            && is_on_rsp(compare, Mnemonic::Cmp);
        let end = compare.reg(1).filter(|&end| is_loop && end != RSP);
        let Some(end) = end.and_then(|end| path.state.reg(end).stack_offset()) else {
            return Ok(false);
        };
        let distance = path.state.rsp()?.saturating_sub(end);
        let ends = (0..=u32::MAX.into()).contains(&distance) && distance % page == 0;
        require(
            ends && path.state.probed == path.state.rsp()?,
            "the probes do not end",
        )?;
        path.state.probed = end;
        self.set_rsp(&mut path.state, end);
        Ok(true)
    }

    /// The library's probe takes a size in `rax`.
    pub(super) fn outline_probe(&self, path: &mut Path, line: &Line) -> Checked<bool> {
        let name = ExternalName::LibCall(LibCall::Probestack);
        let is_due = self.page().is_some_and(|page| self.frame.reach >= page)
            && path.state.probed > -8 - self.frame.reach;
        if !is_due || !calls_directly(line, &name) {
            return Ok(false);
        }
        self.require_limit_tests(&path.state)?;
        let bytes = path.state.reg(RAX).known.number(8);
        let is_right = bytes == Some(self.frame.reach as u128) && line.call_site.is_some();
        require(is_right, "it does not probe the whole frame")?;
        path.state.probed = path.state.rsp()? - self.frame.reach;
        path.truths.clear();
        for reg in [RAX, R10, R11] {
            self.set_reg(path, reg, Value::default())?;
        }
        Ok(true)
    }

    /// Each step must be so once its instruction has run.
    pub(super) fn check_unwinding(&self, path: &Path, line: &Line) -> Checked {
        let state = &path.state;
        for (_, step) in line.unwind {
            let is_so = match *step {
                UnwindInst::PushFrameRegs { .. } => {
                    line.instruction.mnemonic() == Mnemonic::Push
                        && state.rsp()? == -8
                        && self.is_saved(state, RBP, -8)
                }
                UnwindInst::DefineNewFrame { .. } => {
                    line.reg(0) == Some(RBP) && state.reg(RBP).stack_offset() == Some(-8)
                }
                UnwindInst::SaveReg { reg, .. } => {
                    let reg = real(reg.into());
                    let mut saves = self.unwinding.saves.iter().filter(|save| save.0 == reg);
                    let is_intact = reg == RSP || state.reg(reg).has(Root::Saved(reg), 8);
                    is_intact && saves.all(|&(reg, offset)| self.is_saved(state, reg, offset))
                }
                _ => false,
            };
            require(is_so, MISDESCRIBED)?;
        }
        Ok(())
    }

    fn is_saved(&self, state: &State, reg: Reg, offset: i64) -> bool {
        let root = if reg == RSP {
            Root::Stack(ARGUMENTS)
        } else {
            Root::Saved(reg)
        };
        let bytes = whole_bytes(reg);
        self.spills.read(state, offset, bytes).has(root, bytes)
    }

    /// A walk along `rbp`, or an unwinder, finds the caller and its registers.
    pub(super) fn require_unwindable(&self, state: &State) -> Checked {
        let return_address = self.spills.read(state, self.frame.rbp + 8, 8);
        let is_linked =
            self.is_saved(state, RBP, self.frame.rbp) && return_address.has(Root::ReturnAddress, 8);
        require(is_linked, "`rbp` does not lead to the caller")?;
        let mut saves = self.unwinding.saves.iter();
        require(
            saves.all(|&(reg, offset)| self.is_saved(state, reg, offset)),
            MISDESCRIBED,
        )
    }
}
