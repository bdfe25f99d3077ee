//! One machine instruction.

use super::reg::{Reg, RegSet};
use super::{ConstantId, Form, SymbolId};
use crate::cfg::Block;
use crate::cond::Cond;
use crate::types::Type;
use cranelift_codegen::ir::{
    self, AtomicRmwOp, ExceptionTag, MemFlagsData, StackSlot, TrapCode, ValueLabel,
};
use cranelift_codegen::packed_option::PackedOption;
use iced_x86::Code;
use smallvec::SmallVec;
use std::num::NonZeroU32;

#[derive(Clone, Debug)]
pub struct Inst {
    pub kind: Kind,
    /// For [`Kind::Real`], the form's explicit operands in Intel order, then implicit ones.
    pub operands: SmallVec<[Operand; 3]>,
    pub flags_in: Option<FlagsUse>,
    /// Set only where some instruction reads these flags.
    pub flags_out: Option<FlagsId>,
    pub effect: Effect,
    /// The code to record if the instruction faults.
    pub trap: Option<TrapCode>,
    /// The two source registers may change places. In a form with a `Modify` they are
    /// its input and the next operand; otherwise they are the first two that are read.
    pub commutative: bool,
    /// The CLIF instruction that this serves, for source locations and other metadata.
    pub source: PackedOption<ir::Inst>,
}

// Anything larger is moved by a call of `memcpy`.
const _: () = assert!(size_of::<Inst>() <= 128);

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum Kind {
    /// One x86 instruction.
    Real(Code),
    /// `Def`, `Use`: a copy of the whole register, within one class. Of a pair it is the lower half.
    Copy,
    /// `Def`: a constant, zero-extended to the whole register. It leaves the flags alone
    /// and can be recomputed anywhere.
    Constant(ConstantId),
    /// `Def`, `Mem`: reads exactly this type's bytes, and zeroes the rest of the register.
    Load(Type),
    /// `Mem`, then `Use` or `Imm`: writes exactly this type's bytes.
    Store(Type),
    /// `Def`: the address of a symbol, by whichever relocation the target needs.
    SymbolAddress(SymbolId),
    /// `Def`: the low byte becomes 1 if `flags_in` holds, else 0. One of the 16 plain conditions.
    SetIf,
    /// `Modify`, `Use`: takes the second value if `flags_in` holds. It is a `cmov` of
    /// this type (`I32` or `I64`), or a branch around a copy for vector registers.
    /// No `cmov`s can test [`Cond::FloatEq`]: exchange the values and test the opposite.
    MoveIf(Type),
    /// `FixedDef` of a register that needs no REX prefix, `FixedUse` of `rax`: zero-extends `ah`.
    HighByte,
    /// Traps with `trap` if `flags_in` holds.
    TrapIf,
    /// First in the entry block: a `FixedDef` for each argument that arrives in a register.
    Entry,
    /// The `Use` of an indirect callee, then `FixedUse`s, `FixedDef`s and `Clobbers`. With
    /// `handlers` it is a terminator: its results are defined in every successor, and the
    /// last successor is the normal return.
    Call(Box<Call>),
    /// An instruction with a memory operand that is read and written atomically. Operands
    /// are as for `Real`.
    Locked(Code),
    /// A compare-and-swap loop. `LateUse`s of the address and the operand, `FixedDef`s of the
    /// old value in `rax` (and `rdx`), then temporaries for the new one.
    AtomicLoop(AtomicRmwOp, Type),
    /// `EarlyDef`, two `Use`s, then two `EarlyDef` general temporaries: a `shuffle` with the
    /// constant's bytes as indices, on plain SSE2.
    GatherBytes(ConstantId),
    /// `rep movsb`, with its three registers as `FixedUse`s and `Clobbers`.
    CopyBytes,
    /// `FixedDef` of `rax`, `Clobbers`: the address of a thread-local symbol.
    TlsAddress(SymbolId),
    /// `Def`: the address of the exception handler that is this successor of this block.
    HandlerAddress(ir::Block, u32),
    /// `FixedUse`s of the contexts to store and to load and of the payload, `FixedDef` of the
    /// payload that comes back, `Clobbers`.
    StackSwitch,
    /// `Use`: writes the pinned register.
    SetPinned,
    /// No bytes: the place of its source's debug tags.
    SequencePoint,
    /// No bytes: the label takes a new value of this size, which is in each `Use` and `Mem`, and
    /// nowhere if there is no operand. Only after allocation.
    ValueLabel(ValueLabel, u32),

    /// Terminator: `Use`s are the arguments of the only successor.
    Jump,
    /// Terminator: the first successor if `flags_in` holds, else the second.
    Branch,
    /// Terminator: `Use` of an index that is zero-extended and already clamped, then two
    /// `EarlyDef` temporaries. Any `i32` will do if [`super::switch::ranges`] covers the targets.
    JumpTable(Box<Table>),
    /// Terminator: traps with `trap`.
    Trap,
    /// Terminator: a `FixedUse` for each result that leaves in a register.
    Return,
    /// Terminator: `FixedUse`s, of an indirect callee first. The number is the size of the
    /// stack arguments, which already stand where this function's own ended.
    TailCall(Callee, u32),
}

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Table {
    /// For each index, and then the default.
    pub targets: Box<[Block]>,
}

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Call {
    pub callee: Callee,
    /// The bytes of stack arguments that the callee removes.
    pub callee_pops: u32,
    pub patchable: bool,
    /// The callee uses no stack and cannot stop, so the caller needs no frame for its sake.
    pub is_light: bool,
    /// The exception table of a `try_call`.
    pub handlers: Option<Box<[Catch]>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Callee {
    /// Within reach of a 32-bit displacement.
    Near(SymbolId),
    /// Through its entry in the global offset table.
    Got(SymbolId),
    /// The first operand.
    Indirect,
}

/// One item of an exception table. The handlers are the block's successors, in order.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Catch {
    Tag(ExceptionTag),
    All,
    /// A context that was stored at this distance from [`Base::OutgoingArgs`].
    Context(u32),
}

/// After allocation every register is real, and a `Modify` names the same one twice.
///
/// A real register in a `Use` or an address before allocation is one that is never
/// allocated, such as `rsp`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
// A plain tag, with the uses and the definitions each in one run, makes them quick to tell apart.
#[repr(u8)]
pub enum Operand {
    Use(Reg),
    /// Still needed while results are written, so it shares a register with none of them.
    LateUse(Reg),
    /// The first register must be in the second, which is real.
    FixedUse(Reg, Reg),
    /// One register that holds `input` before and `output` after.
    Modify {
        output: Reg,
        input: Reg,
    },
    Def(Reg),
    /// Written before the inputs are read, so it shares a register with none of them.
    EarlyDef(Reg),
    FixedDef(Reg, Reg),
    /// Real registers that the instruction destroys.
    Clobbers(RegSet),
    Mem(Address),
    /// Sign-extended to the operand's size.
    Imm(i32),
}

/// `base + (index << shift) + disp`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Address {
    pub base: Base,
    pub index: Option<Reg>,
    pub shift: u8,
    pub disp: i32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Base {
    None,
    Reg(Reg),
    /// The displacement is within ±2^29, so that the slot's own offset can be added.
    Slot(StackSlot),
    /// The start of the spill area, which is aligned to 16 bytes.
    Spills,
    /// The start of the stack arguments that this function received.
    IncomingArgs,
    /// The start of the stack arguments of the next call.
    OutgoingArgs,
    /// A pool entry: 16 bytes are readable and aligned if the instruction needs them. No index.
    Constant(ConstantId),
    /// One of the function's tables of data, which is aligned to 8 bytes. No index.
    Table(u32),
    /// A near symbol, relative to `rip`. No index.
    Symbol(SymbolId),
}

/// A value of the flags. Like a virtual register, it has one definition.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct FlagsId(pub NonZeroU32);

/// `adc` and `sbb` read [`Cond::B`].
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct FlagsUse {
    pub flags: FlagsId,
    pub cond: Cond,
}

/// What orders an instruction besides its operands and its `trap`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Effect {
    None,
    Load(MemFlagsData),
    /// Writes memory, and may read it too.
    Store(MemFlagsData),
    /// Keeps its place among all effects and traps.
    Barrier,
}

impl Address {
    pub const fn new(base: Base, disp: i32) -> Address {
        Address {
            base,
            index: None,
            shift: 0,
            disp,
        }
    }
}

impl Inst {
    #[inline]
    pub fn new(kind: Kind, list: impl IntoIterator<Item = Operand>) -> Inst {
        // Pushes are inlined, and `collect` is not.
        let mut operands = SmallVec::new();
        list.into_iter().for_each(|operand| operands.push(operand));
        Inst {
            kind,
            operands,
            flags_in: None,
            flags_out: None,
            effect: Effect::None,
            trap: None,
            commutative: false,
            source: None.into(),
        }
    }

    #[inline]
    pub fn real(code: Code, operands: impl IntoIterator<Item = Operand>) -> Inst {
        Inst::new(Kind::Real(code), operands)
    }

    #[inline]
    pub fn form(&self) -> Option<&'static Form> {
        match self.kind {
            Kind::Real(code) => Some(Form::of(code)),
            _ => None,
        }
    }

    pub fn is_terminator(&self) -> bool {
        match &self.kind {
            Kind::Call(call) => call.handlers.is_some(),
            Kind::Jump
            | Kind::Branch
            | Kind::JumpTable(_)
            | Kind::Trap
            | Kind::Return
            | Kind::TailCall(..) => true,
            _ => false,
        }
    }

    /// The registers that the operands read, with repeats.
    #[inline]
    pub fn uses(&self) -> impl Iterator<Item = Reg> {
        self.operands.iter().flat_map(|operand| operand.uses())
    }

    #[inline]
    pub fn defs(&self) -> impl Iterator<Item = Reg> {
        self.operands.iter().filter_map(|operand| operand.def())
    }

    /// The real registers that may differ after an allocated instruction.
    #[inline]
    pub fn written(&self) -> RegSet {
        let written = self.operands.iter().map(|operand| operand.written());
        written.fold(RegSet::EMPTY, |all, regs| all | regs)
    }

    /// The real registers that an allocated instruction reads or writes.
    pub fn mentioned(&self) -> RegSet {
        self.uses()
            .fold(self.written(), |all, reg| all | RegSet::only(reg))
    }

    /// Whether any flag may differ afterwards.
    #[inline]
    pub fn clobbers_flags(&self) -> bool {
        match self.kind {
            Kind::Real(code) => Form::of(code).flags_modified != 0,
            Kind::Copy
            | Kind::Constant(_)
            | Kind::Load(_)
            | Kind::Store(_)
            | Kind::SetIf
            | Kind::MoveIf(_)
            | Kind::HighByte
            | Kind::SetPinned
            | Kind::SequencePoint
            | Kind::ValueLabel(..)
            | Kind::TrapIf => false,
            _ => true,
        }
    }
}

/// Simpler than a chain of options, and so always inlined.
struct Uses(Option<Reg>, Option<Reg>);

impl Iterator for Uses {
    type Item = Reg;

    #[inline]
    fn next(&mut self) -> Option<Reg> {
        std::mem::replace(&mut self.0, self.1.take())
    }
}

impl Operand {
    /// The registers that the operand reads.
    #[inline]
    pub fn uses(self) -> impl Iterator<Item = Reg> {
        let (first, second) = match self {
            Operand::Use(reg)
            | Operand::LateUse(reg)
            | Operand::FixedUse(reg, _)
            | Operand::Modify { input: reg, .. } => (Some(reg), None),
            Operand::Mem(Address {
                base: Base::Reg(base),
                index,
                ..
            }) => (Some(base), index),
            Operand::Mem(address) => (address.index, None),
            _ => (None, None),
        };
        Uses(first, second)
    }

    /// Replaces each register that the operand reads.
    #[inline]
    pub fn map_uses(&mut self, mut map: impl FnMut(Reg) -> Reg) {
        match self {
            Operand::Use(reg)
            | Operand::LateUse(reg)
            | Operand::FixedUse(reg, _)
            | Operand::Modify { input: reg, .. } => *reg = map(*reg),
            Operand::Mem(address) => {
                if let Base::Reg(base) = &mut address.base {
                    *base = map(*base);
                }
                address.index = address.index.map(map);
            }
            _ => {}
        }
    }

    /// The real registers that an allocated operand may change.
    #[inline]
    pub fn written(self) -> RegSet {
        match self {
            Operand::Clobbers(regs) => regs,
            other => other.def().map_or(RegSet::EMPTY, RegSet::only),
        }
    }

    /// The register that the operand writes.
    #[inline]
    pub fn def(self) -> Option<Reg> {
        match self {
            Operand::Def(reg)
            | Operand::EarlyDef(reg)
            | Operand::FixedDef(reg, _)
            | Operand::Modify { output: reg, .. } => Some(reg),
            _ => None,
        }
    }
}

/// Picks from an instruction's forms for 8, 16, 32 and 64 bits.
pub fn sized(ty: Type, forms: [Code; 4]) -> Code {
    forms[ty.bytes().ilog2() as usize]
}

/// The compare-and-swap for an integer type.
pub fn cmpxchg(ty: Type) -> Code {
    match ty.bytes() {
        1 => Code::Cmpxchg_rm8_r8,
        2 => Code::Cmpxchg_rm16_r16,
        4 => Code::Cmpxchg_rm32_r32,
        8 => Code::Cmpxchg_rm64_r64,
        _ => Code::Cmpxchg16b_m128,
    }
}
