//! Calls, tail calls and returns, with the records of call sites.

use super::edges::Node;
use super::state::{State, whole_bytes};
use super::{Next, Path, Walk};
use crate::abi;
use crate::check::frame::{ARGUMENTS, is_aligned};
use crate::check::listing::Line;
use crate::check::reference::{Event, Exit, Input, Transfer};
use crate::check::value::{Root, Value};
use crate::check::{Checked, require};
use crate::emit::code::Handler;
use crate::machine::reg::{RSP, RegSet};
use crate::machine::{Call, Callee, Catch};
use cranelift_codegen::ExceptionContextLoc;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{self, ExternalName};
use iced_x86::{Code, Register};
use std::rc::Rc;

/// Whether the instruction's last four bytes are relocated in this way to a symbol.
pub fn refers_to(line: &Line, kind: Reloc, name: &ExternalName) -> bool {
    line.relocation.is_some_and(|it| {
        (it.kind, &it.target, it.addend) == (kind, name, -4)
            && it.offset + 4 == line.instruction.next_ip32()
    })
}

pub fn calls_directly(line: &Line, name: &ExternalName) -> bool {
    let is_direct = matches!(
        line.instruction.code(),
        Code::Call_rel32_64 | Code::Jmp_rel32_64
    );
    is_direct && refers_to(line, Reloc::X86CallPCRel4, name)
}

pub fn require_inputs(state: &State, inputs: &[Input]) -> Checked {
    match inputs
        .iter()
        .find(|(reg, want)| !state.reg(*reg).holds(want))
    {
        Some((reg, _)) => Err(format!("{reg:?} does not hold what it should")),
        None => Ok(()),
    }
}

impl<'a> Walk<'a> {
    pub(super) fn call(&mut self, path: &mut Path, line: &Line) -> Checked<Next> {
        if self.outline_probe(path, line)? {
            return Ok(Next::Following);
        }
        let Some(Event::Call(call, transfer)) = path.event() else {
            return Err("the function makes no call here".into());
        };
        self.require_callee(&path.state, line, call.callee, transfer)?;
        match call.is_light {
            true => self.require_balance(&path.state)?,
            false => self.require_ready_to_call(&path.state)?,
        }
        self.require_stack_map(line, transfer.source)?;
        let length = line.patchable.map(|site| site.length as usize);
        let expected = call.patchable.then_some(line.instruction.len());
        require(length == expected, "its record for patching is wrong")?;
        self.transfer(path, transfer)?;
        self.enter_handlers(path, line, call)?;
        let rsp = self.frame.rsp + i64::from(call.callee_pops);
        self.move_rsp(&mut path.state, rsp)?;
        Ok(Next::Following)
    }

    /// The next event takes and gives these registers.
    pub(super) fn transfer(&self, path: &mut Path, transfer: &Transfer) -> Checked {
        let state = &mut path.state;
        require_inputs(state, &transfer.inputs)?;
        state.has_begun = true;
        self.unwinding.allows(transfer.clobbers, state)?;
        let unknown = Rc::new(Value::default());
        for reg in transfer.clobbers.iter() {
            state.set(reg, unknown.clone());
        }
        // No convention preserves the upper half of a vector register.
        for reg in (RegSet::XMMS - transfer.clobbers).iter() {
            state.set(reg, state.reg(reg).low(16));
        }
        for &(reg, name, bytes) in &transfer.outputs {
            self.set_reg(path, reg, Value::of(Root::Name(name), bytes))?;
        }
        path.truths.clear();
        path.finish_event();
        Ok(())
    }

    fn require_callee(
        &self,
        state: &State,
        line: &Line,
        callee: Callee,
        transfer: &Transfer,
    ) -> Checked {
        let (symbols, instruction) = (&self.reference.function.symbols, &line.instruction);
        let is_indirect = matches!(instruction.code(), Code::Call_rm64 | Code::Jmp_rm64);
        let is_right = match callee {
            Callee::Near(id) => calls_directly(line, &symbols[id].name),
            Callee::Got(id) => {
                is_indirect
                    && instruction.memory_base() == Register::RIP
                    && !instruction.has_segment_prefix()
                    && refers_to(line, Reloc::X86GOTPCRel4, &symbols[id].name)
            }
            Callee::Indirect => (line.reg(0).zip(transfer.callee))
                .is_some_and(|(reg, address)| is_indirect && state.reg(reg).holds(&address)),
        };
        require(is_right, "it has the wrong callee")
    }

    fn require_balance(&self, state: &State) -> Checked {
        require(state.rsp()? == self.frame.rsp, "the stack is not balanced")
    }

    pub(super) fn require_ready_to_call(&self, state: &State) -> Checked {
        self.require_balance(state)?;
        require(is_aligned(self.frame.rsp, 16), "the stack is not aligned")?;
        self.require_frame(state)?;
        self.require_unwindable(state)
    }

    pub(super) fn require_stack_map(&self, line: &Line, source: Option<ir::Inst>) -> Checked {
        let entries = source.and_then(|inst| self.job.func.dfg.user_stack_map_entries(inst));
        let (Some(entries), Some(map)) = (entries, line.stack_map) else {
            let agree = entries.is_some() == line.stack_map.is_some();
            return require(agree, "a stack map is missing, or one too many");
        };
        let mut expected = Vec::with_capacity(entries.len());
        for entry in entries {
            let offset = self.frame.slot(entry.slot)? + i64::from(entry.offset);
            expected.push((entry.ty, (offset - self.frame.rsp) as u32));
        }
        let mut found = map.entries.clone();
        for list in [&mut expected, &mut found] {
            list.sort_unstable_by_key(|&(ty, offset)| (offset, ty.bits()));
        }
        let is_right = expected == found && map.frame_size == self.listing.code.frame.size;
        require(is_right, "its stack map is wrong")
    }

    /// The unwinder sets `rsp` by the record's frame offset, and jumps to one of its handlers.
    fn enter_handlers(&mut self, path: &Path, line: &Line, call: &Call) -> Checked {
        const WRONG: &str = "its exception table is wrong";
        let site = line.call_site.ok_or("it is not recorded as a call site")?;
        let catches = call.handlers.as_deref();
        let frame_offset = catches.map(|_| self.listing.code.frame.size);
        let catches = catches.unwrap_or_default();
        require(site.frame_offset == frame_offset, WRONG)?;
        require(site.handlers.len() == catches.len(), WRONG)?;
        let mut blocks = self.reference.function.cfg[path.block].succs.iter();
        for (&catch, &handler) in catches.iter().zip(&site.handlers) {
            let offset = match (catch, handler) {
                (Catch::Tag(ours), Handler::Tag(theirs, offset)) if ours == theirs => offset,
                (Catch::All, Handler::Default(offset)) => offset,
                (Catch::Context(ours), Handler::Context(ExceptionContextLoc::SPOffset(theirs)))
                    if ours == theirs =>
                {
                    continue;
                }
                _ => return Err(WRONG.into()),
            };
            let at = self.listing.position(offset.into())?;
            let node = Node::start(*blocks.next().ok_or(WRONG)?, at);
            self.enter(path.block, node, path.state.clone());
        }
        Ok(())
    }

    pub(super) fn ret(&self, path: &Path, line: &Line) -> Checked<Next> {
        let popped = match line.instruction.code() {
            Code::Retnq => 0,
            Code::Retnq_imm16 => line.instruction.immediate16().into(),
            _ => return Err("it is not a plain return".into()),
        };
        self.returns(path, popped)
    }

    fn returns(&self, path: &Path, popped: i64) -> Checked<Next> {
        let Exit::Return(results) = &path.duties.exit else {
            return Err("the function does not return here".into());
        };
        let pops = abi::callee_pops(self.job, self.job.func.signature.call_conv);
        let given_up = if pops { self.frame.incoming_bytes } else { 0 };
        require_inputs(&path.state, results)?;
        path.require_events_done()?;
        self.require_restored(&path.state, given_up - popped)?;
        Ok(Next::Nothing)
    }

    pub(super) fn tail_call(&self, path: &mut Path, line: &Line) -> Checked<Next> {
        if let Some(Event::Call(call, transfer)) = path.event()
            && call.is_light
        {
            self.require_callee(&path.state, line, call.callee, transfer)?;
            self.transfer(path, transfer)?;
            return self.returns(path, call.callee_pops.into());
        }
        let Exit::TailCall(callee, bytes, transfer) = &path.duties.exit else {
            return Err("the function makes no tail call here".into());
        };
        require(line.stack_map.is_none(), "it has a stack map")?;
        self.require_callee(&path.state, line, *callee, transfer)?;
        require_inputs(&path.state, &transfer.inputs)?;
        self.require_guards(&path.state)?;
        let arguments = ARGUMENTS + self.frame.incoming_bytes - i64::from(*bytes);
        path.require_events_done()?;
        self.require_restored(&path.state, arguments - 8)?;
        Ok(Next::Nothing)
    }

    /// The function is left with `rsp` here, at the return address.
    pub(super) fn require_restored(&self, state: &State, rsp: i64) -> Checked {
        let is_balanced = state.reg(RSP).stack_offset() == Some(rsp);
        require(is_balanced, "the stack is not balanced")?;
        let top = self.spills.read(state, rsp, 8);
        require(
            top.has(Root::ReturnAddress, 8),
            "the return address is lost",
        )?;
        let is_lost = |&reg: &_| !state.reg(reg).has(Root::Saved(reg), whole_bytes(reg));
        match self.saved().iter().find(is_lost) {
            Some(reg) => Err(format!("{reg:?} is not restored")),
            None => Ok(()),
        }
    }
}
