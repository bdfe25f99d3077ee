//! The text behind `CompiledCode::vcode`.

use crate::emit::code::Code;
use cranelift_codegen::ir::function::FunctionParameters;
use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};

/// One line for each instruction, with its offset, relocations and trap, and then the data.
pub fn write(code: &Code, params: &FunctionParameters) -> String {
    let (instructions, data) = code.bytes.split_at(code.data_start as usize);
    let mut formatter = IntelFormatter::new();
    let style = formatter.options_mut();
    style.set_space_after_operand_separator(true);
    style.set_hex_prefix("0x");
    style.set_hex_suffix("");
    style.set_uppercase_hex(false);
    style.set_branch_leading_zeros(false);

    let mut relocations = code.relocations.iter().peekable();
    let mut traps = code.traps.iter().peekable();
    let mut text = String::new();
    for instruction in Decoder::new(64, instructions, DecoderOptions::NONE) {
        let end = instruction.next_ip32();
        text += &format!("{:6x}: ", instruction.ip());
        formatter.format(&instruction, &mut text);
        while let Some(relocation) = relocations.next_if(|relocation| relocation.offset < end) {
            let name = relocation.target.display(Some(params));
            text += &format!(" ; {} {name}{:+}", relocation.kind, relocation.addend);
        }
        if let Some(trap) = traps.next_if(|trap| trap.offset < end) {
            text += &format!(" ; trap: {}", trap.code);
        }
        text.push('\n');
    }
    for (offset, row) in (code.data_start..).step_by(16).zip(data.chunks(16)) {
        let bytes: Vec<_> = row.iter().map(|byte| format!("{byte:#04x}")).collect();
        text += &format!("{offset:6x}: .byte {}\n", bytes.join(", "));
    }
    text
}
