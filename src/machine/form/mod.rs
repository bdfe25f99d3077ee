//! What iced-x86 knows about an instruction form, gathered once for the passes to ask.

mod table;

use super::Class;
use iced_x86::{
    Code, EncodingKind, Instruction, InstructionInfoFactory, Mnemonic, OpAccess,
    OpCodeOperandKind as K, OpKind, Register,
};
use smallvec::SmallVec;
use std::sync::{LazyLock, OnceLock};

/// What one explicit operand may be.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Slot {
    /// A register, viewed at this many bytes.
    Reg(Class, u8),
    RegOrMem(Class, u8),
    Mem,
    /// An immediate that is encoded in this many bytes.
    Imm(u8),
    /// Anything else, such as a branch target or the 1 of a short shift.
    Other,
}

#[derive(Debug)]
pub struct Form {
    pub code: Code,
    pub slots: SmallVec<[Slot; 5]>,
    pub reads_first: bool,
    pub writes_first: bool,
    /// The bytes that a memory operand accesses.
    pub memory_bytes: u32,
    /// A memory operand must be aligned to 16 bytes.
    pub needs_alignment: bool,
    /// The flags that may change, as [`iced_x86::RflagsBits`].
    pub flags_modified: u32,
    /// The same operation with an immediate as its last operand.
    pub with_imm: Option<Code>,
    /// The same with a sign-extended 8-bit immediate.
    pub with_imm8: Option<Code>,
    /// For `op reg, reg/mem`, the form `op reg/mem, reg`, and the other way round.
    pub reversed: Option<Code>,
    /// For an operation on 8 or 16 bits, the same on 32.
    pub widened: Option<Code>,
}

impl Form {
    pub fn of(code: Code) -> &'static Form {
        static FORMS: LazyLock<Vec<OnceLock<Box<Form>>>> =
            LazyLock::new(|| Code::values().map(|_| OnceLock::new()).collect());
        FORMS[code as usize].get_or_init(|| Box::new(Form::describe(code)))
    }

    fn describe(code: Code) -> Form {
        let slots = slots_of(code);
        let sample = sample(code, &slots);
        let first = InstructionInfoFactory::new().info(&sample).op0_access();
        let memory_bytes = code.op_code().memory_size().size() as u32;
        let unaligned = matches!(
            code.mnemonic(),
            Mnemonic::Movups | Mnemonic::Movupd | Mnemonic::Movdqu
        );
        let with_imm_of = |bytes: u8| match slots[..] {
            [Slot::Reg(class, size) | Slot::RegOrMem(class, size), _] => {
                let (source, imm) = (Slot::RegOrMem(class, size), Slot::Imm(bytes.min(size)));
                sibling(code, &[source, imm])
                    .or_else(|| sibling(code, &[Slot::Reg(class, size), source, imm]))
            }
            [target, source, _] => sibling(code, &[target, source, Slot::Imm(bytes)]),
            _ => None,
        };
        let narrow = matches!(
            slots.first(),
            Some(Slot::Reg(Class::Gpr, 1 | 2) | Slot::RegOrMem(Class::Gpr, 1 | 2))
        );
        Form {
            code,
            reads_first: !matches!(first, OpAccess::Write | OpAccess::None),
            writes_first: !matches!(first, OpAccess::Read | OpAccess::CondRead | OpAccess::None),
            memory_bytes,
            needs_alignment: code.encoding() == EncodingKind::Legacy
                && memory_bytes == 16
                && !unaligned,
            flags_modified: sample.rflags_modified(),
            with_imm: with_imm_of(4).or_else(|| with_imm_of(1)),
            with_imm8: with_imm_of(1),
            reversed: match slots[..] {
                [a, b] if a != b => sibling(code, &[b, a]),
                _ => None,
            },
            widened: narrow.then(|| sibling(code, &widen(&slots))).flatten(),
            slots,
        }
    }
}

fn widen(slots: &[Slot]) -> SmallVec<[Slot; 5]> {
    let widen = |&slot| match slot {
        Slot::Reg(class, _) => Slot::Reg(class, 4),
        Slot::RegOrMem(class, _) => Slot::RegOrMem(class, 4),
        Slot::Imm(2) => Slot::Imm(4),
        other => other,
    };
    slots.iter().map(widen).collect()
}

/// The form of the same mnemonic and encoding that has these operands.
fn sibling(code: Code, slots: &[Slot]) -> Option<Code> {
    static BY_MNEMONIC: LazyLock<Vec<Code>> = LazyLock::new(|| {
        let mut codes: Vec<_> = Code::values().collect();
        codes.sort_by_key(|code| code.mnemonic());
        codes
    });
    let first = BY_MNEMONIC.partition_point(|other| other.mnemonic() < code.mnemonic());
    let family = BY_MNEMONIC[first..].iter().copied();
    (family.take_while(|other| other.mnemonic() == code.mnemonic())).find(|&other| {
        other.encoding() == code.encoding()
            && other.op_code().mode64()
            && !other.op_code().op_kinds().iter().any(is_fixed_register)
            && slots_of(other)[..] == *slots
    })
}

fn is_fixed_register(kind: &K) -> bool {
    matches!(kind, K::al | K::cl | K::ax | K::eax | K::rax)
}

fn slots_of(code: Code) -> SmallVec<[Slot; 5]> {
    use Class::{Gpr, Xmm};
    let slot = |kind: &K| match kind {
        K::r8_reg | K::r8_opcode | K::al | K::cl => Slot::Reg(Gpr, 1),
        K::r16_reg | K::r16_rm | K::r16_opcode | K::ax => Slot::Reg(Gpr, 2),
        K::r32_reg | K::r32_rm | K::r32_opcode | K::r32_vvvv | K::eax => Slot::Reg(Gpr, 4),
        K::r64_reg | K::r64_rm | K::r64_opcode | K::r64_vvvv | K::rax => Slot::Reg(Gpr, 8),
        K::xmm_reg | K::xmm_rm | K::xmm_vvvv | K::xmm_is4 => Slot::Reg(Xmm, 16),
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
    let mut slots: SmallVec<_> = code.op_code().op_kinds().iter().map(slot).collect();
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
