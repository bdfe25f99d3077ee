//! Prologues, epilogues and their unwind information.

use super::Emitter;
use super::code::CallSite;
use super::encode::Arg::{self, Imm};
use super::metadata::real_reg;
use crate::abi::alignment::{CALLER_SP, FIRST_LINK};
use crate::abi::{self, Location, Signature};
use crate::cond::Cond;
use crate::finish::{EarlyExit, Realignment};
use crate::machine::Reg;
use crate::machine::reg::{R10, R11, RAX, RBP, RSP, RegSet};
use crate::types::Type;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{
    ArgumentPurpose, ExternalName, GlobalValue, GlobalValueData, LibCall, RelSourceLoc, TrapCode,
};
use cranelift_codegen::isa::unwind::UnwindInst;
use cranelift_codegen::settings::ProbestackStrategy;
use iced_x86::Code::*;

/// The return address and the saved `rbp`.
const LINK_BYTES: u32 = 16;

/// No stack lies this close to address 0, so a smaller frame cannot wrap around.
const MAY_WRAP_BYTES: u32 = 32 << 10;

/// A loop is shorter than more probes than this.
const MAX_UNROLLED_PROBES: u32 = 3;

const SP: Arg = Arg::Reg(RSP);
const BP: Arg = Arg::Reg(RBP);

impl Emitter<'_> {
    /// With the early exit, if there is one.
    pub(super) fn prologue(&mut self) {
        let frame = &self.layout.frame;
        if !frame.present {
            return;
        }
        let links_first = self.job.target.flags.preserve_frame_pointers();
        if links_first {
            self.link();
        }
        if let Some(early) = &self.layout.early_exit {
            self.early_exit(early, links_first);
        }
        if !links_first {
            self.link();
        }
        let callee = if frame.calls { LINK_BYTES } else { 0 };
        let slack = frame.realignment.map_or(0, Realignment::bytes);
        self.guard_stack(frame.growth + slack + frame.size + callee);
        if frame.growth > 0 {
            self.op(Pop_r64, &[BP]);
            self.op(Pop_r64, &[Arg::Reg(R11)]);
            self.allocate(frame.growth);
            self.op(Push_r64, &[Arg::Reg(R11)]);
            self.op(Push_r64, &[BP]);
            self.copy(RBP, SP);
        }
        if let Some(realignment) = frame.realignment {
            self.realign(realignment);
        }
        for (reg, count) in frame.pushed().iter().zip(1..) {
            self.op(Push_r64, &[Arg::Reg(reg)]);
            self.unwind_save(reg, frame.save_area_bytes() - 8 * count);
        }
        self.allocate(frame.size - 8 * frame.pushed().len());
        for (reg, offset, memory) in self.saved_vectors() {
            self.store(Type::I64X2, memory, Arg::Reg(reg), None);
            self.unwind_save(reg, offset);
        }
    }

    fn link(&mut self) {
        self.op(Push_r64, &[BP]);
        self.unwind(UnwindInst::PushFrameRegs {
            offset_upward_to_caller_sp: LINK_BYTES,
        });
        self.copy(RBP, SP);
        self.unwind(UnwindInst::DefineNewFrame {
            offset_upward_to_caller_sp: LINK_BYTES,
            offset_downward_to_clobbers: self.layout.frame.save_area_bytes(),
        });
    }

    /// Pushes the second link. It needs no register, since `preserve_all` has none to spare.
    fn realign(&mut self, Realignment { alignment, padding }: Realignment) {
        let frame = &self.layout.frame;
        self.op(And_rm64_imm32, &[SP, Imm(-i64::from(alignment))]);
        self.allocate(padding);
        self.op(Push_r64, &[BP]);
        self.op(Push_r64, &[BP]);
        let to_caller_sp = Imm((LINK_BYTES + frame.growth).into());
        self.op(Add_rm64_imm32, &[Arg::at(RSP, 0), to_caller_sp]);
        self.op(Push_rm64, &[Arg::at(RBP, 8)]);
        self.op(Push_rm64, &[Arg::at(RBP, 0)]);
        self.copy(RBP, SP);
        self.unwind_save(RSP, frame.save_area_bytes() + CALLER_SP as u32);
    }

    /// Leaves `rsp` at the return address.
    pub(super) fn epilogue(&mut self) {
        let frame = &self.layout.frame;
        if !frame.present {
            return;
        }
        self.end_labels();
        for (reg, _, memory) in self.saved_vectors() {
            self.load(Type::I64X2, reg, memory, None);
        }
        let only_link = frame.pushed().is_empty();
        if only_link && frame.size > 0 && frame.realignment.is_none() {
            return self.op(Leaveq, &[]);
        }
        match frame.size - 8 * frame.pushed().len() {
            _ if only_link => {}
            8 if !abi::callee_saved(self.job).contains(R11) => self.op(Pop_r64, &[Arg::Reg(R11)]),
            bytes => self.release(bytes),
        }
        for reg in frame.pushed().iter().rev() {
            self.op(Pop_r64, &[Arg::Reg(reg)]);
        }
        if frame.realignment.is_some() {
            self.copy(RSP, Arg::at(RBP, FIRST_LINK));
        }
        self.op(Pop_r64, &[BP]);
    }

    fn early_exit(&mut self, early: &EarlyExit, is_linked: bool) {
        let onward = self.asm.here();
        self.insts(&early.test);
        self.branch_edge(early.stay_if, onward);
        self.fall_into_new_block();
        for (block, insts) in &early.exit {
            self.landmark(*block);
            self.insts(insts);
        }
        if is_linked {
            self.op(Pop_r64, &[BP]);
        }
        self.ret();
        self.set_location(RelSourceLoc::default());
        self.begin_block(onward);
    }

    pub(super) fn ret(&mut self) {
        if !abi::callee_pops(self.job, self.job.func.signature.call_conv) {
            return self.op(Retnq, &[]);
        }
        match self.layout.frame.argument_bytes {
            bytes @ 1..=0xffff => self.op(Retnq_imm16, &[Imm(bytes.into())]),
            bytes => {
                self.drop_arguments(bytes);
                self.op(Retnq, &[]);
            }
        }
    }

    /// Each with its offset in the save area, and its address.
    fn saved_vectors(&self) -> impl Iterator<Item = (Reg, u32, Arg)> + use<> {
        let frame = &self.layout.frame;
        let bottom = -(frame.save_area_bytes() as i32);
        let offsets = (frame.saved & RegSet::XMMS).iter().zip((0..).step_by(16));
        offsets.map(move |(reg, offset)| (reg, offset, Arg::at(RBP, bottom + offset as i32)))
    }

    pub(super) fn allocate(&mut self, bytes: u32) {
        match bytes {
            0 => {}
            8 => self.op(Push_r64, &[Arg::Reg(RAX)]),
            _ => self.op(Sub_rm64_imm32, &[SP, Imm(bytes.into())]),
        }
    }

    pub(super) fn release(&mut self, bytes: u32) {
        if bytes > 0 {
            self.op(Add_rm64_imm32, &[SP, Imm(bytes.into())]);
        }
    }

    fn unwind(&mut self, step: UnwindInst) {
        if self.job.target.flags.unwind_info() {
            self.code.unwind.push((self.asm.here().0, step));
        }
    }

    fn unwind_save(&mut self, reg: Reg, clobber_offset: u32) {
        let reg = real_reg(reg);
        self.unwind(UnwindInst::SaveReg {
            clobber_offset,
            reg,
        });
    }

    /// Checks the limit and probes, for `bytes` below `rbp`.
    fn guard_stack(&mut self, bytes: u32) {
        let flags = &self.job.target.flags;
        let limit = self.job.stack_limit().filter(|_| bytes > 0);
        let page = 1 << flags.probestack_size_log2().clamp(4, 31);
        let probes = flags.enable_probestack() && bytes >= page;
        if limit.is_none() && !probes {
            return;
        }
        (self.kept_scratch().iter()).for_each(|reg| self.op(Push_r64, &[Arg::Reg(reg)]));
        if let Some(limit) = limit {
            self.check_limit(limit.limit, bytes);
        }
        match flags.probestack_strategy() {
            _ if !probes => {}
            ProbestackStrategy::Inline => self.probe(bytes / page, page),
            ProbestackStrategy::Outline => {
                self.integer(RAX, bytes.into());
                let name = ExternalName::LibCall(LibCall::Probestack);
                self.branch_to(Call_rel32_64, Reloc::X86CallPCRel4, &name);
                self.code.call_sites.push(CallSite {
                    return_address: self.asm.here().0,
                    frame_offset: None,
                    handlers: Vec::new(),
                });
            }
        }
        self.restore_scratch();
    }

    /// Only `preserve_all` has to keep any of the registers that the guards use.
    fn kept_scratch(&self) -> RegSet {
        abi::stack_check_scratch(self.job) & abi::callee_saved(self.job)
    }

    fn restore_scratch(&mut self) {
        for reg in self.kept_scratch().iter().rev() {
            self.op(Pop_r64, &[Arg::Reg(reg)]);
        }
    }

    fn check_limit(&mut self, limit: GlobalValue, bytes: u32) {
        let Some(limit) = self.limit_operand(limit) else {
            let reason = "a stack limit that is not an i64 `vmctx` or loaded by way of it";
            return self.unsupported(reason.into());
        };
        let lowest = Arg::Reg(R11);
        if bytes < MAY_WRAP_BYTES {
            self.op(Lea_r64_m, &[lowest, Arg::at(RBP, -(bytes as i32))]);
        } else {
            self.copy(R11, BP);
            self.op(Sub_rm64_imm32, &[lowest, Imm(bytes.into())]);
            self.overflow_if_below();
        }
        self.op(Cmp_r64_rm64, &[lowest, limit]);
        self.overflow_if_below();
    }

    fn overflow_if_below(&mut self) {
        if let Some(handler) = self.job.stack_limit().and_then(|limit| limit.handler) {
            let name = &self.job.func.dfg.ext_funcs[handler].name;
            return self.unless(Cond::Ae, |this| {
                this.restore_scratch();
                this.op(Pop_r64, &[BP]);
                this.branch_to(Jmp_rel32_64, Reloc::X86CallPCRel4, name);
            });
        }
        if self.layout.frame.realignment.is_none() {
            return self.trap_if(Cond::B, TrapCode::STACK_OVERFLOW);
        }
        // Beyond the prologue, an unwinder would look for the second link.
        self.unless(Cond::Ae, |this| {
            this.may_trap(Some(TrapCode::STACK_OVERFLOW));
            this.op(Ud2, &[]);
        });
    }

    /// Follows the limit's chain of loads in `r10`, but for the last one.
    fn limit_operand(&mut self, mut global: GlobalValue) -> Option<Arg> {
        let func = self.job.func;
        let mut offsets = Vec::new();
        while let GlobalValueData::Load { base, offset, .. } = func.global_values[global] {
            if offsets.len() == func.global_values.len() {
                return None;
            }
            offsets.push(i32::from(offset));
            global = base;
        }
        if !matches!(func.global_values[global], GlobalValueData::VMContext) {
            return None;
        }
        let index = abi::special_param(&func.signature, ArgumentPurpose::VMContext)?;
        let signature = Signature::new(&func.signature, self.job.target).ok()?;
        (signature.args[index].ty == Type::I64).then_some(())?;
        let mut value = match signature.args[index].location {
            Location::Reg(reg) => Arg::Reg(reg),
            Location::Stack(offset) => Arg::at(RBP, (LINK_BYTES + offset) as i32),
        };
        for &offset in offsets.iter().rev() {
            let base = match value {
                Arg::Reg(reg) => reg,
                memory => {
                    self.copy(R10, memory);
                    R10
                }
            };
            value = Arg::at(base, offset);
        }
        Some(value)
    }

    /// Touches each page from the top down. `rsp` moves along, as Valgrind and some kernels
    /// refuse an access far below it.
    fn probe(&mut self, pages: u32, page: u32) {
        let touch = |this: &mut Self| {
            this.allocate(page);
            this.op(Mov_rm32_r32, &[Arg::at(RSP, 0), SP]);
        };
        if pages <= MAX_UNROLLED_PROBES {
            (0..pages).for_each(|_| touch(self));
        } else {
            let end = Arg::Reg(R11);
            self.op(Lea_r64_m, &[end, Arg::at(RSP, -((pages * page) as i32))]);
            let again = self.asm.here();
            touch(self);
            self.op(Cmp_r64_rm64, &[SP, end]);
            self.jump_if(Cond::Ne, again);
        }
        self.release(pages * page);
    }
}
