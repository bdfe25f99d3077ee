//! Tells a function's instructions from its data by following control flow.

use crate::cranelift::release;
use crate::emit::code::Handler;
use cranelift_codegen::CompiledCode;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind};
use std::collections::{BTreeMap, BTreeSet};

/// What a label stands before.
pub enum Mark {
    Code,
    /// A constant of this many bytes. Zero if only its address is taken.
    Constant(usize),
    /// A jump table, with the offset that each entry leads to.
    Table(Vec<u64>),
}

/// The parts of a function, by offset.
#[derive(Default)]
pub struct Flow {
    pub instructions: BTreeMap<u64, Instruction>,
    pub marks: BTreeMap<u64, Mark>,
}

impl Flow {
    pub fn new(code: &CompiledCode) -> Flow {
        let bytes = code.code_buffer();
        let relocated: BTreeSet<_> = code
            .buffer
            .relocs()
            .iter()
            .map(|reloc| u64::from(reloc.offset))
            .collect();
        let mut flow = Flow::default();
        let mut pending = vec![0];
        pending.extend(code.bb_starts.iter().map(|&start| u64::from(start)));
        pending.extend(
            code.buffer
                .traps()
                .iter()
                .map(|trap| u64::from(trap.offset)),
        );
        for handler in release::call_sites(code).flat_map(|site| site.handlers) {
            if let Handler::Tag(_, offset) | Handler::Default(offset) = handler {
                flow.marks.insert(offset.into(), Mark::Code);
                pending.push(offset.into());
            }
        }
        let blocks: BTreeSet<_> = pending.iter().copied().collect();

        let mut decoder = Decoder::new(64, bytes, DecoderOptions::NONE);
        let mut addresses = BTreeSet::new();
        while let Some(offset) = pending.pop() {
            if flow.instructions.contains_key(&offset) || offset >= bytes.len() as u64 {
                continue;
            }
            decoder
                .set_position(offset as usize)
                .expect("the offset is in range");
            decoder.set_ip(offset);
            let instruction = decoder.decode();
            let next = instruction.next_ip();
            flow.instructions.insert(offset, instruction);

            if relocated.range(offset..next).next().is_some() {
                // The operand points outside the function.
            } else if instruction.op0_kind() == OpKind::NearBranch64 {
                flow.marks
                    .insert(instruction.near_branch_target(), Mark::Code);
                pending.push(instruction.near_branch_target());
            } else if instruction.is_ip_rel_memory_operand() {
                let target = instruction.ip_rel_memory_address();
                if instruction.mnemonic() == Mnemonic::Lea {
                    addresses.insert(target);
                } else if let Mark::Constant(size) =
                    flow.marks.entry(target).or_insert(Mark::Constant(0))
                {
                    *size = instruction.memory_size().size().max(*size);
                }
            }
            let goes_on = match instruction.flow_control() {
                // A stack switch takes the address of the instruction after its jump.
                FlowControl::IndirectBranch => {
                    addresses.contains(&next) && entry(bytes, &blocks, next, 0).is_none()
                }
                FlowControl::UnconditionalBranch | FlowControl::Return | FlowControl::Exception => {
                    false
                }
                _ => true,
            };
            if goes_on {
                pending.push(next);
            }
        }
        flow.classify(bytes, &blocks, &addresses);
        flow
    }

    /// Marks each place whose address is taken as code, a jump table or a constant.
    fn classify(&mut self, bytes: &[u8], blocks: &BTreeSet<u64>, addresses: &BTreeSet<u64>) {
        for &address in addresses {
            let is_code = self.instructions.contains_key(&address);
            self.marks.insert(
                address,
                if is_code {
                    Mark::Code
                } else {
                    Mark::Constant(0)
                },
            );
        }
        for &address in addresses {
            let room = (self.end_of_data(address, bytes) - address) / 4;
            let targets: Vec<_> = (0..room)
                .map_while(|index| entry(bytes, blocks, address, index))
                .collect();
            if !targets.is_empty() && !self.instructions.contains_key(&address) {
                self.marks
                    .extend(targets.iter().map(|&target| (target, Mark::Code)));
                self.marks.insert(address, Mark::Table(targets));
            }
        }
    }

    /// Where the data at `offset` ends, at the latest.
    pub fn end_of_data(&self, offset: u64, bytes: &[u8]) -> u64 {
        let instruction = self
            .instructions
            .range(offset + 1..)
            .next()
            .map(|(&at, _)| at);
        let mark = self.marks.range(offset + 1..).next().map(|(&at, _)| at);
        instruction
            .into_iter()
            .chain(mark)
            .fold(bytes.len() as u64, u64::min)
            .max(offset)
    }
}

/// The block that an entry of the jump table at `table` leads to, if it leads to one.
fn entry(bytes: &[u8], blocks: &BTreeSet<u64>, table: u64, index: u64) -> Option<u64> {
    let distance = bytes.get((table + 4 * index) as usize..)?.first_chunk()?;
    let target = table.checked_add_signed(i32::from_le_bytes(*distance).into())?;
    blocks.contains(&target).then_some(target)
}
