//! The constants and jump tables that follow a function's instructions.

use super::assembler::{Assembler, Label};
use crate::cfg::Block;
use crate::finish::Layout;
use crate::machine::{ConstantId, Kind};
use cranelift_codegen::entity::SecondaryMap;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Pool {
    /// Each constant's label, and how many of its bytes are read: a power of two.
    constants: SecondaryMap<ConstantId, Option<(Label, u32)>>,
    /// Each of the function's tables of data that is used.
    data: BTreeMap<u32, Label>,
    /// By the block that ends in the table.
    tables: FxHashMap<Block, Label>,
}

impl Pool {
    /// `bytes` are read at `disp`. If it is 0, the address is taken, and all may be read.
    pub fn label(&mut self, asm: &mut Assembler, id: ConstantId, disp: i32, bytes: u32) -> Label {
        let (label, size) = self.constants[id].get_or_insert_with(|| (asm.here(), 1));
        let end = if bytes == 0 {
            16
        } else {
            disp.clamp(0, 16) as u32 + bytes
        };
        *size = end
            .next_power_of_two()
            .clamp(*size, bytes.max(*size).max(16));
        *label
    }

    pub fn data(&mut self, asm: &mut Assembler, index: u32) -> Label {
        *self.data.entry(index).or_insert_with(|| asm.here())
    }

    pub fn table(&mut self, asm: &mut Assembler, block: Block) -> Label {
        *self.tables.entry(block).or_insert_with(|| asm.here())
    }

    /// Writes the data with the largest first, so that all of it is naturally aligned.
    /// Returns the alignment that it needs.
    pub fn write(&self, asm: &mut Assembler, layout: &Layout) -> u32 {
        let used = self.constants.iter();
        let mut used: Vec<_> = used
            .filter_map(|(id, entry)| Some((id, (*entry)?)))
            .collect();
        used.sort_by_key(|&(_, (_, size))| Reverse(size));
        let largest = used.first().map_or(1, |&(_, (_, size))| size);
        let alignment = largest.max(if self.tables.is_empty() { 1 } else { 4 });
        let alignment = alignment.max(if self.data.is_empty() { 1 } else { 8 });
        asm.align(alignment, alignment as u8 - 1);
        for (id, (label, size)) in used {
            asm.bind(label);
            let twice = [layout.function.constants[id].to_le_bytes(); 2];
            asm.bytes(&twice.as_flattened()[..size as usize]);
        }
        for (&index, &label) in &self.data {
            asm.align(8, 7);
            asm.bind(label);
            asm.bytes(&layout.function.tables[index as usize]);
        }
        if !self.tables.is_empty() {
            asm.align(4, 3);
            layout
                .order
                .iter()
                .for_each(|&block| self.write_table(asm, layout, block));
        }
        alignment
    }

    fn write_table(&self, asm: &mut Assembler, layout: &Layout, block: Block) {
        let kind = layout.insts(block).last().map(|last| &last.kind);
        if let (Some(&table), Some(Kind::JumpTable(cases))) = (self.tables.get(&block), kind) {
            asm.bind(table);
            for &target in &cases.targets {
                let entry = asm.here();
                asm.bytes(&[0; 4]);
                asm.distance(entry, target.into(), table, 0);
            }
        }
    }
}
