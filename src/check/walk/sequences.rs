//! The events that take a fixed sequence of instructions, or one of their own.

use super::calls::refers_to;
use super::edges::Node;
use super::{Next, Path, Walk};
use crate::abi::PINNED;
use crate::check::listing::Line;
use crate::check::reference::{Event, Transfer};
use crate::check::value::{Root, Value};
use crate::check::{Checked, require};
use crate::machine::SymbolId;
use crate::machine::reg::RAX;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{ExternalName, KnownSymbol, LibCall};
use cranelift_codegen::settings::TlsModel;
use iced_x86::{Code, Mnemonic, Register};

/// The bytes of an instruction, and how its last four are relocated.
type Pattern<'n> = (&'static [u8], Option<(Reloc, &'n ExternalName)>);

const REP_MOVSB: [Pattern; 1] = [(&[0xf3, 0xa4], None)];

/// Exchanges `rsp`, `rbp` and `rip` with the context at `rdx`, and leaves the old ones at `rsi`.
const STACK_SWITCH: [Pattern; 10] = [
    (&[0x48, 0x8d, 0x0d, 30, 0, 0, 0], None), // lea rcx, [the end]
    (&[0x48, 0x8b, 0x02], None),              // mov rax, [rdx]
    (&[0x48, 0x89, 0x26], None),              // mov [rsi], rsp
    (&[0x48, 0x8b, 0xe0], None),              // mov rsp, rax
    (&[0x48, 0x8b, 0x42, 8], None),           // mov rax, [rdx + 8]
    (&[0x48, 0x89, 0x6e, 8], None),           // mov [rsi + 8], rbp
    (&[0x48, 0x8b, 0xe8], None),              // mov rbp, rax
    (&[0x48, 0x8b, 0x42, 16], None),          // mov rax, [rdx + 16]
    (&[0x48, 0x89, 0x4e, 16], None),          // mov [rsi + 16], rcx
    (&[0xff, 0xe0], None),                    // jmp rax
];

impl<'a> Walk<'a> {
    /// `None` if the instruction does not start the next event, or is an ordinary one.
    pub(super) fn sequence(&mut self, path: &mut Path<'a>, line: &Line) -> Checked<Option<Next>> {
        let instruction = &line.instruction;
        let takes_own_address = || {
            instruction.code() == Code::Lea_r64_m
                && instruction.memory_base() == Register::RIP
                && line.relocation.is_none()
        };
        let copied =
            || (line.reg(0).zip(line.reg(1))).filter(|_| instruction.code() == Code::Mov_r64_rm64);
        match path.event() {
            None if takes_own_address() => return self.table_jump(path, line),
            Some(Event::CopyBytes(transfer)) => return self.fixed(path, &REP_MOVSB, transfer),
            Some(Event::TlsAddress(id, transfer)) => return self.tls_address(path, *id, transfer),
            Some(Event::StackSwitch(transfer)) => return self.stack_switch(path, transfer),
            Some(Event::Gather {
                sources,
                indices,
                result,
            }) if matches!(instruction.mnemonic(), Mnemonic::Xorps | Mnemonic::Vxorps) => {
                return self.gather(path, sources, indices, *result);
            }
            Some(&Event::HandlerAddress(block, name)) if takes_own_address() => {
                let Ok(at) = self.listing.position(instruction.ip_rel_memory_address()) else {
                    return Ok(None);
                };
                self.graph.promised.push(Node::start(block, at));
                let to = line.reg(0).ok_or("it has no result")?;
                self.set_reg(path, to, Value::of(Root::Name(name), 8))?;
            }
            Some(&Event::GetPinned(name)) => match copied() {
                Some((to, PINNED)) => self.set_reg(path, to, Value::of(Root::Name(name), 8))?,
                _ => return Ok(None),
            },
            Some(Event::SetPinned(want)) => match copied() {
                Some((PINNED, from)) => {
                    require(path.state.reg(from).holds(want), "it pins the wrong value")?;
                }
                _ => return Ok(None),
            },
            _ => return Ok(None),
        }
        path.finish_event();
        Ok(Some(Next::Following))
    }

    fn starts(&self, at: usize, patterns: &[Pattern]) -> bool {
        let lines = self.listing.lines.get(at..at + patterns.len());
        let fits = |(line, (bytes, relocation)): (&Line, &Pattern)| {
            let range = line.instruction.ip() as usize..line.instruction.next_ip() as usize;
            let is_relocated = match (*relocation, line.relocation) {
                (Some((Reloc::X86SecRel, name)), Some(it)) => {
                    (it.kind, &it.target, it.addend) == (Reloc::X86SecRel, name, 0)
                }
                (Some((kind, name)), _) => refers_to(line, kind, name),
                (None, found) => found.is_none(),
            };
            self.listing.code.bytes[range] == **bytes && is_relocated && line.trap.is_none()
        };
        lines.is_some_and(|lines| lines.iter().zip(patterns).all(fits))
    }

    fn fixed(
        &self,
        path: &mut Path,
        patterns: &[Pattern],
        transfer: &Transfer,
    ) -> Checked<Option<Next>> {
        if !self.starts(path.at, patterns) {
            return Ok(None);
        }
        self.transfer(path, transfer)?;
        Ok(Some(Next::At(path.at + patterns.len())))
    }

    fn stack_switch(&self, path: &mut Path, transfer: &Transfer) -> Checked<Option<Next>> {
        if self.starts(path.at, &STACK_SWITCH) {
            self.require_ready_to_call(&path.state)?;
            let is_safepoint = self.job.target.release.stack_switch_has_stack_map;
            let last = self.listing.line(path.at + STACK_SWITCH.len() - 1)?;
            self.require_stack_map(last, transfer.source.filter(|_| is_safepoint))?;
        }
        self.fixed(path, &STACK_SWITCH, transfer)
    }

    /// Linkers know these sequences by their bytes.
    fn tls_address(
        &self,
        path: &mut Path,
        id: SymbolId,
        transfer: &Transfer,
    ) -> Checked<Option<Next>> {
        let symbol = &self.reference.function.symbols[id];
        let resolver = ExternalName::LibCall(LibCall::ElfTlsGetAddr);
        let index = ExternalName::KnownSymbol(KnownSymbol::CoffTlsIndex);
        let own = |kind| Some((kind, &symbol.name));
        let model = self.job.target.flags.tls_model();
        let patterns: &[Pattern] = match model {
            TlsModel::ElfGd => &[
                (
                    &[0x66, 0x48, 0x8d, 0x3d, 0, 0, 0, 0],
                    own(Reloc::ElfX86_64TlsGd),
                ),
                (
                    &[0x66, 0x66, 0x48, 0xe8, 0, 0, 0, 0],
                    Some((Reloc::X86CallPLTRel4, &resolver)),
                ),
            ],
            TlsModel::Macho => &[
                (&[0x48, 0x8b, 0x3d, 0, 0, 0, 0], own(Reloc::MachOX86_64Tlv)),
                (&[0xff, 0x17], None),
            ],
            TlsModel::Coff => &[
                (&[0x8b, 0x05, 0, 0, 0, 0], Some((Reloc::X86PCRel4, &index))),
                (&[0x65, 0x48, 0x8b, 0x0c, 0x25, 0x58, 0, 0, 0], None),
                (&[0x48, 0x8b, 0x04, 0xc1], None),
                (&[0x48, 0x8d, 0x80, 0, 0, 0, 0], own(Reloc::X86SecRel)),
            ],
            TlsModel::None => return Ok(None),
        };
        if !self.starts(path.at, patterns) {
            return Ok(None);
        }
        if model != TlsModel::Coff {
            self.require_ready_to_call(&path.state)?;
        }
        let end = path.at + patterns.len();
        let adds_offset = self.plain(end).is_some_and(|line| {
            let lea = &line.instruction;
            (lea.code(), line.reg(0)) == (Code::Lea_r64_m, Some(RAX))
                && (lea.memory_base(), lea.memory_index()) == (Register::RAX, Register::None)
                && lea.memory_displacement64() as i64 == symbol.offset
        });
        require(
            symbol.offset == 0 || adds_offset,
            "the symbol's offset is not added",
        )?;
        self.transfer(path, transfer)?;
        Ok(Some(Next::At(end + usize::from(symbol.offset != 0))))
    }
}
