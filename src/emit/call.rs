//! Calls, and the sequences that behave like them.

use super::code::{CallSite, Handler, PatchableCall};
use super::encode::Arg::{self, Imm, Rip};
use super::{Emitter, args};
use crate::cfg::Block;
use crate::machine::reg::{R11, RAX, RBP, RCX, RDI, RDX, RSI, RSP};
use crate::machine::{Address, Base, Call, Callee, Catch, Inst, Kind, SymbolId};
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{self, ExternalName, KnownSymbol, LibCall};
use cranelift_codegen::settings::TlsModel;
use cranelift_codegen::{ExceptionContextLoc, MachDebugTagPos};
use iced_x86::Code::{self, *};

/// Where Windows keeps a thread's array of TLS blocks, from `gs`.
const TEB_TLS_ARRAY: i32 = 0x58;

const GS_PREFIX: u8 = 0x65;

const NEAR_CALL_BYTES: u32 = 5;

impl Emitter<'_> {
    /// `handlers` are the blocks that a `try_call` may resume at.
    pub(super) fn call(&mut self, inst: &Inst, call: &Call, handlers: &[Block]) {
        self.transfer(inst, call.callee, Call_rel32_64, Call_rm64);
        let return_address = self.asm.here().0;
        let mut blocks = handlers.iter().map(|block| block.as_u32());
        let catches = call.handlers.as_deref().unwrap_or_default();
        let handlers = catches.iter().filter_map(|catch| match *catch {
            Catch::Tag(tag) => Some(Handler::Tag(tag, blocks.next()?)),
            Catch::All => Some(Handler::Default(blocks.next()?)),
            Catch::Context(offset) => Some(Handler::Context(ExceptionContextLoc::SPOffset(offset))),
        });
        self.code.call_sites.push(CallSite {
            return_address,
            frame_offset: call.handlers.is_some().then_some(self.layout.frame.size),
            handlers: handlers.collect(),
        });
        match (call.patchable, call.callee) {
            (false, _) => {}
            (true, Callee::Near(_)) => self.code.patchable_calls.push(PatchableCall {
                return_address,
                length: NEAR_CALL_BYTES,
            }),
            (true, _) => self.unsupported("a patchable call that is not colocated".into()),
        }
        self.stack_map(inst);
        self.debug_tags(inst, self.job.target.release.after_call);
        self.allocate(call.callee_pops);
    }

    pub(super) fn tail_call(&mut self, inst: &Inst, callee: Callee, argument_bytes: u32) {
        self.debug_tags(inst, MachDebugTagPos::Pre);
        self.epilogue();
        self.drop_arguments(self.layout.frame.argument_bytes - argument_bytes);
        self.transfer(inst, callee, Jmp_rel32_64, Jmp_rm64);
    }

    /// The callee of a light call that has nothing left to come back to.
    pub(super) fn returns_through(&self, inst: &Inst, next: &Inst) -> Option<Callee> {
        let frame = &self.layout.frame;
        let is_bare = !frame.present && frame.argument_bytes == 0 && self.labels.is_none();
        match (&inst.kind, &next.kind) {
            (Kind::Call(call), Kind::Return) if call.is_light && is_bare => Some(call.callee),
            _ => None,
        }
    }

    pub(super) fn leave_by(&mut self, call: &Inst, callee: Callee) {
        self.locate(call.source.expand());
        self.transfer(call, callee, Jmp_rel32_64, Jmp_rm64);
        self.write_stubs();
    }

    /// Removes stack arguments from above the return address.
    pub(super) fn drop_arguments(&mut self, bytes: u32) {
        if bytes > 0 {
            self.op(Pop_r64, &[Arg::Reg(R11)]);
            self.release(bytes);
            self.op(Push_r64, &[Arg::Reg(R11)]);
        }
    }

    fn transfer(&mut self, inst: &Inst, callee: Callee, near: Code, indirect: Code) {
        let symbols = &self.layout.function.symbols;
        match callee {
            Callee::Near(id) => self.branch_to(near, Reloc::X86CallPCRel4, &symbols[id].name),
            Callee::Got(id) => {
                self.op(indirect, &[Rip]);
                self.relocate(4, Reloc::X86GOTPCRel4, &symbols[id].name, -4);
            }
            Callee::Indirect => self.op(indirect, &args(inst)),
        }
    }

    pub(super) fn branch_to(&mut self, code: Code, kind: Reloc, name: &ExternalName) {
        self.op(code, &[Imm(0)]);
        self.relocate(4, kind, name, -4);
    }

    pub(super) fn tls_address(&mut self, id: SymbolId) {
        let symbol = &self.layout.function.symbols[id];
        let [rax, rcx, rdi] = [RAX, RCX, RDI].map(Arg::Reg);
        match self.job.target.flags.tls_model() {
            // Linkers rewrite this sequence, and know it by its idle prefixes.
            TlsModel::ElfGd => {
                self.asm.bytes(&[0x66]);
                self.op(Lea_r64_m, &[rdi, Rip]);
                self.relocate(4, Reloc::ElfX86_64TlsGd, &symbol.name, -4);
                self.asm.bytes(&[0x66, 0x66, 0x48]);
                let resolver = ExternalName::LibCall(LibCall::ElfTlsGetAddr);
                self.branch_to(Call_rel32_64, Reloc::X86CallPLTRel4, &resolver);
            }
            TlsModel::Macho => {
                self.op(Mov_r64_rm64, &[rdi, Rip]);
                self.relocate(4, Reloc::MachOX86_64Tlv, &symbol.name, -4);
                self.op(Call_rm64, &[Arg::at(RDI, 0)]);
            }
            TlsModel::Coff => {
                self.op(Mov_r32_rm32, &[rax, Rip]);
                let index = ExternalName::KnownSymbol(KnownSymbol::CoffTlsIndex);
                self.relocate(4, Reloc::X86PCRel4, &index, -4);
                let array = Arg::Mem(Address::new(Base::None, TEB_TLS_ARRAY));
                self.asm.bytes(&[GS_PREFIX]);
                self.op(Mov_r64_rm64, &[rcx, array]);
                let block = Address {
                    index: Some(RAX),
                    shift: 3,
                    ..Address::new(Base::Reg(RCX), 0)
                };
                self.op(Mov_r64_rm64, &[rax, Arg::Mem(block)]);
                // Any displacement that takes four bytes makes room for the relocation.
                self.op(Lea_r64_m, &[rax, Arg::at(RAX, i32::MAX)]);
                self.relocate(4, Reloc::X86SecRel, &symbol.name, 0);
            }
            TlsModel::None => self.fail("a thread-local address without a model"),
        }
        self.add_offset(RAX, symbol.offset);
    }

    pub(super) fn handler_address(&mut self, to: Arg, source: ir::Block, index: u32) {
        let layout = self.layout;
        let catchers = self.open.catchers.get_or_insert_with(|| {
            let catches = |&&block: &&Block| {
                let last = layout.insts(block).last();
                last.is_some_and(|last| matches!(last.kind, Kind::Call(_)))
            };
            let named = |&block: &Block| Some((layout.function.cfg[block].source?, block));
            let catching = layout.order.iter().filter(catches);
            catching.filter_map(named).collect()
        });
        let successors = catchers.get(&source).map(|&block| layout.successors(block));
        match successors.and_then(|successors| successors.get(index as usize)) {
            Some(&handler) => self.op(Lea_r64_m, &[to, Arg::At(handler.into())]),
            // The call cannot be reached, so nothing will be thrown to this address.
            None => self.op(Mov_r32_imm32, &[to, Imm(0)]),
        }
    }

    /// A context is `rsp`, `rbp` and `rip`. The one to store, at `rsi`, may also be the one to
    /// load, at `rdx`.
    pub(super) fn stack_switch(&mut self, inst: &Inst) {
        let [rax, rcx] = [RAX, RCX].map(Arg::Reg);
        let resume = self.asm.here();
        self.op(Lea_r64_m, &[rcx, Arg::At(resume)]);
        for (reg, offset) in [(RSP, 0), (RBP, 8), (RCX, 16)] {
            self.op(Mov_r64_rm64, &[rax, Arg::at(RDX, offset)]);
            self.op(Mov_rm64_r64, &[Arg::at(RSI, offset), Arg::Reg(reg)]);
            if reg != RCX {
                self.copy(reg, rax);
            }
        }
        self.op(Jmp_rm64, &[rax]);
        self.asm.bind(resume);
        if self.job.target.release.stack_switch_has_stack_map {
            self.stack_map(inst);
        }
    }
}
