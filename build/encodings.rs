//! Asks iced-x86 how each instruction form is written in bytes.

#[path = "../src/machine/form/encoding.rs"]
#[expect(dead_code, reason = "it is only printed")]
mod encoding;

use encoding::{Encoding, Scheme};
use iced_x86::{Code, EncodingKind, MandatoryPrefix, OpCodeOperandKind as K, OpCodeTableKind};

/// `None` if the form needs a field or a prefix that Gantry never writes.
pub fn of(code: Code) -> Option<Encoding> {
    let info = code.op_code();
    let scheme = match code.encoding() {
        EncodingKind::Legacy => Scheme::Legacy,
        EncodingKind::VEX => Scheme::Vex,
        EncodingKind::EVEX => Scheme::Evex,
        _ => return None,
    };
    // These count a short displacement in lanes, and all others in whole operands.
    let name = format!("{:?}", code.mnemonic());
    let counts_lanes = name.contains("compress") || name.contains("expand");
    if !info.is_instruction() || info.fwait() || info.address_size() == 32 || counts_lanes {
        return None;
    }
    let (opcode, modrm) = match info.op_code().to_le_bytes() {
        [second, first, ..] if info.op_code_len() == 2 => (first, Some(second)),
        [only, ..] if info.is_group() => (only, Some((info.group_index() as u8) << 3)),
        [only, ..] if info.is_rm_group() => (only, Some(0xc0 | info.rm_group_index() as u8)),
        [only, ..] => (only, None),
    };
    let mut encoding = Encoding {
        scheme,
        narrow: info.operand_size() == 16,
        prefix: match info.mandatory_prefix() {
            MandatoryPrefix::P66 => 1,
            MandatoryPrefix::PF3 => 2,
            MandatoryPrefix::PF2 => 3,
            _ => 0,
        },
        map: match info.table() {
            OpCodeTableKind::Normal => 0,
            OpCodeTableKind::T0F => 1,
            OpCodeTableKind::T0F38 => 2,
            OpCodeTableKind::T0F3A => 3,
            _ => return None,
        },
        w: info.w() == 1 || info.operand_size() == 64 && !info.default_op_size64(),
        l: info.l() as u8,
        opcode,
        modrm,
        reg: Encoding::UNUSED,
        rm: Encoding::UNUSED,
        vvvv: Encoding::UNUSED,
        in_opcode: Encoding::UNUSED,
        immediate_bytes: 0,
    };
    for (position, &kind) in (0..).zip(info.op_kinds()) {
        place(&mut encoding, kind, position)?;
    }
    if encoding.reg.min(encoding.rm) != Encoding::UNUSED {
        encoding.modrm.get_or_insert(0);
    }
    Some(encoding)
}

fn place(encoding: &mut Encoding, kind: K, position: u8) -> Option<()> {
    // The immediate comes last, and there is one at most.
    (encoding.immediate_bytes == 0).then_some(())?;
    match kind {
        K::r8_reg | K::r16_reg | K::r32_reg | K::r64_reg | K::xmm_reg | K::ymm_reg => {
            encoding.reg = position;
        }
        K::r16_rm | K::r32_rm | K::r64_rm | K::xmm_rm | K::ymm_rm | K::mem => {
            encoding.rm = position
        }
        K::r8_or_mem | K::r16_or_mem | K::r32_or_mem | K::r64_or_mem => encoding.rm = position,
        K::xmm_or_mem | K::ymm_or_mem => encoding.rm = position,
        K::r32_vvvv | K::r64_vvvv | K::xmm_vvvv | K::ymm_vvvv => encoding.vvvv = position,
        K::r8_opcode | K::r16_opcode | K::r32_opcode | K::r64_opcode => {
            encoding.in_opcode = position;
        }
        K::imm8 | K::imm8sex16 | K::imm8sex32 | K::imm8sex64 | K::xmm_is4 | K::ymm_is4 => {
            encoding.immediate_bytes = 1;
        }
        K::imm16 => encoding.immediate_bytes = 2,
        K::imm32 | K::imm32sex64 | K::br64_4 => encoding.immediate_bytes = 4,
        K::imm64 => encoding.immediate_bytes = 8,
        K::al | K::cl | K::ax | K::eax | K::rax | K::imm8_const_1 => {}
        _ => return None,
    }
    Some(())
}
