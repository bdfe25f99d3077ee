//! The `.eh_frame` section of an ELF object.
//!
//! `ObjectModule` writes one only for functions that it compiled itself.

use super::backend::is_x86_64;
use cranelift_codegen::gimli::write::{
    self, Address, CommonInformationEntry, EndianVec, FrameTable, RelocateWriter, RelocationTarget,
};
use cranelift_codegen::gimli::{DW_EH_PE_pcrel, DW_EH_PE_sdata4, LittleEndian};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::isa::unwind::{UnwindInfo, systemv};
use cranelift_module::FuncId;
use cranelift_object::ObjectProduct;
use cranelift_object::object::write::{Relocation, StandardSection};
use cranelift_object::object::{RelocationFlags, elf};
use target_lexicon::BinaryFormat;

#[derive(Default)]
pub struct EhFrame {
    functions: Vec<(FuncId, systemv::UnwindInfo)>,
}

impl EhFrame {
    pub fn is_wanted(isa: &dyn TargetIsa) -> bool {
        is_x86_64(isa)
            && isa.triple().binary_format == BinaryFormat::Elf
            && isa.flags().unwind_info()
    }

    pub fn add(&mut self, id: FuncId, info: Option<UnwindInfo>) {
        if let Some(UnwindInfo::SystemV(info)) = info {
            self.functions.push((id, info));
        }
    }

    pub fn write(&self, mut cie: CommonInformationEntry, product: &mut ObjectProduct) {
        if self.functions.is_empty() {
            return;
        }
        // Absolute addresses would need relocating at load time, in a read-only section.
        cie.fde_address_encoding = DW_EH_PE_pcrel | DW_EH_PE_sdata4;
        let mut table = FrameTable::default();
        let cie = table.add_cie(cie);
        for (symbol, (_, info)) in self.functions.iter().enumerate() {
            table.add_fde(cie, info.to_fde(Address::Symbol { symbol, addend: 0 }));
        }
        let mut contents = write::EhFrame(Contents {
            bytes: EndianVec::new(LittleEndian),
            relocations: Vec::new(),
        });
        let written = table.write_eh_frame(&mut contents);
        written.expect("Cranelift's unwind information can be encoded");
        let Contents { bytes, relocations } = contents.0;

        let section = product.object.section_id(StandardSection::EhFrame);
        let start = (product.object).append_section_data(section, bytes.slice(), 8);
        for relocation in relocations {
            let RelocationTarget::Symbol(index) = relocation.target else {
                unreachable!("`.eh_frame` refers to no other section");
            };
            // By section, since a shared library's own symbol may be overridden by another's.
            let function = product.function_symbol(self.functions[index].0);
            let place = product.object.symbol_section_and_offset(function);
            let (symbol, offset) = place.expect("the function is defined");
            let relocation = Relocation {
                offset: start + relocation.offset as u64,
                symbol,
                addend: offset as i64,
                flags: RelocationFlags::Elf {
                    r_type: elf::R_X86_64_PC32,
                },
            };
            let added = product.object.add_relocation(section, relocation);
            added.expect("ELF for x86-64 has explicit addends");
        }
    }
}

struct Contents {
    bytes: EndianVec<LittleEndian>,
    relocations: Vec<write::Relocation>,
}

impl RelocateWriter for Contents {
    type Writer = EndianVec<LittleEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, relocation: write::Relocation) {
        self.relocations.push(relocation);
    }
}
