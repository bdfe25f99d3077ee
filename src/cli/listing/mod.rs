//! Disassembles either backend's code into readable Intel syntax.

mod flow;

use super::compiler::Compiled;
use super::symbols::{Symbols, symbol};
use anyhow::{Result, ensure};
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::UserExternalName;
use cranelift_codegen::isa::TargetIsa;
use flow::{Flow, Mark};
use iced_x86::{Formatter, Instruction, IntelFormatter, OpKind, SymbolResolver, SymbolResult};
use std::collections::{BTreeMap, HashMap};
use std::fmt::{self, Display};
use target_lexicon::Architecture;

/// The setting that records where blocks start, without which those that only a jump table
/// reaches are not listed.
pub const SETTING: &str = "machine_code_cfg_info";

pub struct Listing {
    pub lines: Vec<Line>,
}

/// A label, an instruction or data.
pub struct Line {
    pub text: String,
    pub instruction: Option<Instruction>,
}

pub fn check_target(isa: &dyn TargetIsa) -> Result<()> {
    let architecture = isa.triple().architecture;
    ensure!(
        architecture == Architecture::X86_64,
        "only x86-64 code can be listed, not {architecture}"
    );
    Ok(())
}

impl Listing {
    /// Lists a compiled function. `symbols` is empty unless it has renumbered the function.
    pub fn new(compiled: &Compiled, isa: &dyn TargetIsa, symbols: &Symbols) -> Result<Listing> {
        check_target(isa)?;
        let code = &compiled.code;
        let flow = Flow::new(code);
        let labels = labels(&flow);
        let relocations = relocations(compiled, symbols);
        let mut formatter = formatter(Operands::new(&flow, &labels, &relocations));
        let traps: HashMap<_, _> = code
            .buffer
            .traps()
            .iter()
            .map(|t| (u64::from(t.offset), t.code))
            .collect();

        let mut lines = Vec::new();
        let mut offsets: Vec<_> = flow
            .instructions
            .keys()
            .chain(flow.marks.keys())
            .copied()
            .collect();
        offsets.sort_unstable();
        offsets.dedup();
        for offset in offsets {
            let mut push = |text| {
                lines.push(Line {
                    text,
                    instruction: None,
                })
            };
            if let Some(label) = labels.get(&offset) {
                push(format!("{label}:"));
            }
            match flow.marks.get(&offset) {
                Some(Mark::Table(targets)) => {
                    for target in targets {
                        push(format!("  .long {}-{}", labels[target], labels[&offset]));
                    }
                }
                Some(&Mark::Constant(size)) => {
                    let bytes = code.code_buffer();
                    let end = if size == 0 {
                        flow.end_of_data(offset, bytes)
                    } else {
                        offset + size as u64
                    };
                    match bytes.get(offset as usize..end as usize) {
                        Some(constant) => constant.chunks(16).map(data).for_each(push),
                        None => push("  # outside the function".to_owned()),
                    }
                }
                Some(Mark::Code) | None => {}
            }
            if let Some(instruction) = flow.instructions.get(&offset) {
                let mut text = "  ".to_owned();
                formatter.format(instruction, &mut text);
                if let Some(trap) = traps.get(&offset) {
                    text += &format!("  # trap: {trap}");
                }
                lines.push(Line {
                    text,
                    instruction: Some(*instruction),
                });
            }
        }
        Ok(Listing { lines })
    }
}

impl Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.lines
            .iter()
            .try_for_each(|line| writeln!(f, "{}", line.text))
    }
}

fn formatter(operands: Operands) -> IntelFormatter {
    let mut formatter = IntelFormatter::with_options(Some(Box::new(operands)), None);
    let options = formatter.options_mut();
    options.set_space_after_operand_separator(true);
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_add_leading_zero_to_hex_numbers(false);
    options.set_signed_immediate_operands(true);
    options.set_show_branch_size(false);
    formatter
}

/// Numbers the labels of each kind in order of address.
fn labels(flow: &Flow) -> HashMap<u64, String> {
    let mut counts = HashMap::new();
    let labels = flow.marks.iter().map(|(&offset, mark)| {
        let kind = match mark {
            Mark::Code => 'L',
            Mark::Constant(_) => 'C',
            Mark::Table(_) => 'T',
        };
        let count = counts
            .entry(kind)
            .and_modify(|count| *count += 1)
            .or_insert(0);
        (offset, format!(".{kind}{count}"))
    });
    labels.collect()
}

/// The operand that each relocation stands for, by offset.
fn relocations(Compiled { func, code }: &Compiled, symbols: &Symbols) -> BTreeMap<u64, String> {
    let operands = code.buffer.relocs().iter().map(|reloc| {
        let shown = reloc.target.display(Some(&func.params));
        let renumbered = parse_number(&shown).and_then(|number| symbols.name(&number));
        let mut operand = renumbered.map_or_else(|| symbol(&shown), str::to_owned);
        // A relative field counts from its end, which the addend makes up for.
        let (suffix, bias) = match reloc.kind {
            Reloc::X86CallPCRel4 | Reloc::X86PCRel4 => ("", 4),
            Reloc::X86CallPLTRel4 => ("@PLT", 4),
            Reloc::X86GOTPCRel4 => ("@GOTPCREL", 4),
            Reloc::ElfX86_64TlsGd => ("@TLSGD", 4),
            Reloc::MachOX86_64Tlv => ("@TLVP", 4),
            Reloc::X86SecRel => ("@SECREL", 0),
            _ => ("", 0),
        };
        operand += suffix;
        if reloc.addend != -bias {
            operand += &format!("{:+}", reloc.addend.wrapping_add(bias));
        }
        (u64::from(reloc.offset), operand)
    });
    operands.collect()
}

/// Reads a name of the form `u0:3`.
fn parse_number(name: &str) -> Option<UserExternalName> {
    let (namespace, index) = name.strip_prefix('u')?.split_once(':')?;
    Some(UserExternalName::new(
        namespace.parse().ok()?,
        index.parse().ok()?,
    ))
}

/// A line of data, in the widest unit that divides it.
fn data(bytes: &[u8]) -> String {
    let (name, width) = [(".quad", 8), (".long", 4), (".short", 2)]
        .into_iter()
        .find(|(_, width)| bytes.len().is_multiple_of(*width))
        .unwrap_or((".byte", 1));
    let units = bytes.chunks(width).map(|unit| {
        unit.iter()
            .rev()
            .fold("0x".to_owned(), |text, byte| format!("{text}{byte:02x}"))
    });
    format!("  {name} {}", units.collect::<Vec<_>>().join(", "))
}

/// The name of the one address in each instruction that has one, by the instruction's offset.
struct Operands(HashMap<u64, String>);

impl Operands {
    fn new(
        flow: &Flow,
        labels: &HashMap<u64, String>,
        relocations: &BTreeMap<u64, String>,
    ) -> Operands {
        let names = flow
            .instructions
            .iter()
            .filter_map(|(&offset, instruction)| {
                let name = match relocations.range(offset..instruction.next_ip()).next() {
                    Some((_, name)) => name,
                    None if instruction.is_ip_rel_memory_operand() => {
                        labels.get(&instruction.ip_rel_memory_address())?
                    }
                    None if instruction.op0_kind() == OpKind::NearBranch64 => {
                        labels.get(&instruction.near_branch_target())?
                    }
                    None => return None,
                };
                Some((offset, name.clone()))
            });
        Operands(names.collect())
    }
}

impl SymbolResolver for Operands {
    fn symbol(
        &mut self,
        instruction: &Instruction,
        _: u32,
        operand: Option<u32>,
        address: u64,
        _: u32,
    ) -> Option<SymbolResult<'_>> {
        let kind = instruction.op_kind(operand?);
        let is_address = matches!(
            kind,
            OpKind::Memory | OpKind::NearBranch64 | OpKind::Immediate64
        );
        let name = self.0.get(&instruction.ip()).filter(|_| is_address)?;
        Some(SymbolResult::with_str(address, name))
    }
}
