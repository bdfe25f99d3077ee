//! Asks iced-x86 about each instruction form, and writes the answers out as a table.
//!
//! Asking at run time would cost every process some milliseconds before its first function.

#[path = "../src/machine/form/slot.rs"]
mod slot;

use iced_x86::{
    Code, CpuidFeature, EncodingKind, Instruction, InstructionInfoFactory, InstructionInfoOptions,
    Mnemonic, OpAccess, OpCodeOperandKind as K, OpKind, Register,
};
use slot::{Class, Slot};
use std::collections::HashMap;

/// The forms of one mnemonic and encoding, with their operands.
type Family = Vec<(Code, Vec<Slot>)>;

type Names = HashMap<String, Code>;

/// A row for each `Code`. One that is of no use has that of `Code::INVALID`.
pub fn to_rust() -> String {
    let mut families: HashMap<_, Family> = HashMap::new();
    for code in Code::values().filter(|&code| is_usable(code)) {
        let family = families.entry((code.mnemonic(), code.encoding()));
        family.or_default().push((code, slots_of(code)));
    }
    let names: Names = Code::values()
        .map(|code| (format!("{code:?}"), code))
        .collect();
    let invalid = row(Code::INVALID, &Family::new(), &names);
    let rows = Vec::from_iter(Code::values().map(|code| match is_usable(code) {
        true => row(code, &families[&(code.mnemonic(), code.encoding())], &names),
        false => "UNUSABLE,\n".to_owned(),
    }));
    format!(
        "const UNUSABLE: Form = {};\nstatic FORMS: [Form; {}] = [\n{}];\n",
        invalid.trim_end_matches([',', '\n']),
        rows.len(),
        rows.concat(),
    )
}

/// Leaves out what needs another mode, or registers and addresses that Gantry never uses.
fn is_usable(code: Code) -> bool {
    const FOREIGN: [&str; 8] = ["zmm", "tmm", "mm_", "k_", "kp1", "st", "bnd", "mem_"];
    let form = code.op_code();
    let is_foreign = |kind: &K| {
        let name = format!("{kind:?}");
        FOREIGN.iter().any(|prefix| name.starts_with(prefix))
    };
    form.is_instruction()
        && form.mode64()
        && form.op_count() <= 4
        && !form.op_kinds().iter().any(is_foreign)
}

fn row(code: Code, family: &Family, names: &Names) -> String {
    let (slots, kinds) = (slots_of(code), code.op_code().op_kinds());
    let sibling = |wanted: &[Slot]| {
        let is_free = |code: Code| !code.op_code().op_kinds().iter().any(is_fixed_register);
        let mut members = family.iter();
        (members.find(|(code, slots)| slots == wanted && is_free(*code))).map(|member| member.0)
    };
    let with_imm_of = |bytes: u8| match slots[..] {
        [Slot::Reg(class, size) | Slot::RegOrMem(class, size), _] => {
            let (source, imm) = (Slot::RegOrMem(class, size), Slot::Imm(bytes.min(size)));
            sibling(&[source, imm]).or_else(|| sibling(&[Slot::Reg(class, size), source, imm]))
        }
        [target, source, _] => sibling(&[target, source, Slot::Imm(bytes)]),
        _ => None,
    };
    let reversed = match slots[..] {
        [a, b] if a != b => sibling(&[b, a]),
        _ => None,
    };
    let widened = match slots.first() {
        Some(Slot::Reg(Class::Gpr, 1 | 2) | Slot::RegOrMem(Class::Gpr, 1 | 2)) => {
            sibling(&widen(&slots))
        }
        _ => None,
    };
    let sample = sample(code, &slots);
    let options = InstructionInfoOptions::NO_MEMORY_USAGE;
    let first = InstructionInfoFactory::new()
        .info_options(&sample, options)
        .op0_access();
    let memory_bytes = code.op_code().memory_size().size();
    let features = [0, 1, 2].map(|index| {
        let feature = code.cpuid_features().get(index);
        format!("CpuidFeature::{:?}", feature.unwrap_or(&CpuidFeature::X64))
    });
    assert!(code.cpuid_features().len() <= features.len());
    let features = features.join(", ");
    let padded = [0, 1, 2, 3].map(|index| slots.get(index).copied().unwrap_or(Slot::Other));
    let count = slots.len();
    let is_unaligned = matches!(
        code.mnemonic(),
        Mnemonic::Movups | Mnemonic::Movupd | Mnemonic::Movdqu
    );
    format!(
        "Form {{ code: {code:?}, slots: Slots({padded:?}, {count}), features: [{features}], reads_first: {}, writes_first: {}, \
         counts_in_cl: {}, immediate: OpKind::{:?}, memory_bytes: {memory_bytes}, \
         needs_alignment: {}, flags_modified: {}, with_imm: {:?}, with_imm8: {:?}, \
         reversed: {reversed:?}, widened: {widened:?}, regrouped: {:?}, doubled: {:?}, \
         encoding: {:?} }},\n",
        !matches!(first, OpAccess::Write | OpAccess::None),
        !matches!(first, OpAccess::Read | OpAccess::CondRead | OpAccess::None),
        kinds.contains(&K::cl),
        immediate(kinds),
        code.encoding() == EncodingKind::Legacy && memory_bytes == 16 && !is_unaligned,
        sample.rflags_modified(),
        with_imm_of(4).or_else(|| with_imm_of(1)),
        with_imm_of(1),
        regrouped(code),
        doubled(code, names),
        crate::encodings::of(code),
    )
}

/// The form that does the same to each half of 256 bits.
fn doubled(code: Code, names: &Names) -> Option<Code> {
    use Mnemonic::*;
    let has_count = matches!(
        code.mnemonic(),
        Vpsllw | Vpslld | Vpsllq | Vpsrlw | Vpsrld | Vpsrlq | Vpsraw | Vpsrad | Vpsraq
    ) && code.op_code().op_kinds().last() == Some(&K::xmm_or_mem);
    let name = match code.mnemonic() {
        Vmovlhps => return Some(Code::VEX_Vunpcklpd_ymm_ymm_ymmm256),
        Vpermi2b => return None,
        _ => format!("{code:?}"),
    };
    let widened = |word: &str| match word {
        "xmm" => "ymm".to_owned(),
        _ if has_count => word.to_owned(),
        _ => word.replace("xmmm128", "ymmm256").replace("m128", "m256"),
    };
    let wide = Vec::from_iter(name.split('_').map(widened)).join("_");
    let is_whole = matches!(code.op_code().memory_size().size(), 0 | 16);
    names
        .get(&wide)
        .copied()
        .filter(|&wide| wide != code && is_whole && is_usable(wide))
}

fn immediate(kinds: &[K]) -> OpKind {
    match kinds.last() {
        Some(K::imm8sex16) => OpKind::Immediate8to16,
        Some(K::imm8sex32) => OpKind::Immediate8to32,
        Some(K::imm8sex64) => OpKind::Immediate8to64,
        Some(K::imm16) => OpKind::Immediate16,
        Some(K::imm32) => OpKind::Immediate32,
        Some(K::imm32sex64) => OpKind::Immediate32to64,
        Some(K::imm64) => OpKind::Immediate64,
        _ => OpKind::Immediate8,
    }
}

/// The opcodes of the 132 and 231 forms of a fused multiply-add are 16 below and above the 213's.
fn regrouped(code: Code) -> Option<[Code; 2]> {
    let is_fused = |code: &Code| code.cpuid_features() == [CpuidFeature::FMA];
    let own = Some(code).filter(is_fused)?.op_code();
    let at = |opcode: u32| {
        Code::values().filter(is_fused).find(|other| {
            let other = other.op_code();
            (other.op_code(), other.w(), other.l()) == (opcode, own.w(), own.l())
        })
    };
    Some([at(own.op_code() - 16)?, at(own.op_code() + 16)?])
}

fn widen(slots: &[Slot]) -> Vec<Slot> {
    let widen = |&slot| match slot {
        Slot::Reg(class, _) => Slot::Reg(class, 4),
        Slot::RegOrMem(class, _) => Slot::RegOrMem(class, 4),
        Slot::Imm(2) => Slot::Imm(4),
        other => other,
    };
    slots.iter().map(widen).collect()
}

fn is_fixed_register(kind: &K) -> bool {
    matches!(kind, K::al | K::cl | K::ax | K::eax | K::rax)
}

fn slots_of(code: Code) -> Vec<Slot> {
    use Class::{Gpr, Xmm};
    let slot = |kind: &K| match kind {
        K::r8_reg | K::r8_opcode | K::al | K::cl => Slot::Reg(Gpr, 1),
        K::r16_reg | K::r16_rm | K::r16_opcode | K::ax => Slot::Reg(Gpr, 2),
        K::r32_reg | K::r32_rm | K::r32_opcode | K::r32_vvvv | K::eax => Slot::Reg(Gpr, 4),
        K::r64_reg | K::r64_rm | K::r64_opcode | K::r64_vvvv | K::rax => Slot::Reg(Gpr, 8),
        K::xmm_reg | K::xmm_rm | K::xmm_vvvv | K::xmm_is4 => Slot::Reg(Xmm, 16),
        K::ymm_reg | K::ymm_rm | K::ymm_vvvv | K::ymm_is4 => Slot::Reg(Xmm, 32),
        K::ymm_or_mem => Slot::RegOrMem(Xmm, 32),
        K::r8_or_mem => Slot::RegOrMem(Gpr, 1),
        K::r16_or_mem => Slot::RegOrMem(Gpr, 2),
        K::r32_or_mem => Slot::RegOrMem(Gpr, 4),
        K::r64_or_mem => Slot::RegOrMem(Gpr, 8),
        K::xmm_or_mem => Slot::RegOrMem(Xmm, 16),
        K::mem => Slot::Mem,
        K::imm8 | K::imm8sex16 | K::imm8sex32 | K::imm8sex64 => Slot::Imm(1),
        K::imm16 => Slot::Imm(2),
        K::imm32 | K::imm32sex64 => Slot::Imm(4),
        K::imm64 => Slot::Imm(8),
        _ => Slot::Other,
    };
    let mut slots: Vec<_> = code.op_code().op_kinds().iter().map(slot).collect();
    // With memory, these take their register index from the whole address space.
    if let Mnemonic::Bt | Mnemonic::Btc | Mnemonic::Btr | Mnemonic::Bts = code.mnemonic()
        && let [first, index @ Slot::Reg(..)] = &mut slots[..]
    {
        *first = *index;
    }
    // With memory, these clear the lanes that they would otherwise keep.
    if let Code::Movss_xmm_xmmm32 | Code::Movsd_xmm_xmmm64 = code {
        slots[1] = slots[0];
    }
    slots
}

/// An instruction with distinct registers and an ordinary count, so that iced-x86 does
/// not take it for a zeroing idiom or a shift by nothing.
fn sample(code: Code, slots: &[Slot]) -> Instruction {
    let mut sample = Instruction::default();
    sample.set_code(code);
    sample.set_immediate8(3);
    for (index, slot) in (0..).zip(slots) {
        match slot {
            Slot::Reg(class, _) | Slot::RegOrMem(class, _) => {
                let first = match class {
                    Class::Gpr => Register::RAX,
                    Class::Xmm => Register::XMM0,
                };
                sample.set_op_register(index, first + index);
            }
            Slot::Mem => sample.set_op_kind(index, OpKind::Memory),
            Slot::Imm(_) => sample.set_op_kind(index, OpKind::Immediate8),
            Slot::Other => {}
        }
    }
    sample
}
