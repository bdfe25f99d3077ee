//! Writes one instruction, by its form's [`Encoding`].

use super::encode::Arg;
use crate::machine::reg::{R13, RBP, RSP};
use crate::machine::{Address, Base, Class, Encoding, Form, Reg, Scheme, Slot};

/// The values of ModRM's top bits.
const WITH_DISP8: u8 = 0x40;
const WITH_DISP32: u8 = 0x80;
const DIRECT: u8 = 0xc0;

/// As ModRM's `rm`, it announces a SIB byte. As an index, it means none.
const ESCAPE: u8 = 4;

/// Without a displacement in ModRM's top bits, this base means `rip`, or in a SIB byte none.
const NO_BASE: u8 = 5;

/// A register's number, with this bit if it is `spl`, `bpl`, `sil` or `dil`, which need REX.
const NEEDS_REX: u8 = 0x10;

/// An instruction is shorter than 16 bytes, and each field is written as eight.
const ROOM: usize = 24;

/// What ModRM and the bytes after it say of the `rm` operand.
#[derive(Default)]
struct Rm {
    modrm: u8,
    sib: Option<u8>,
    disp: i32,
    disp_bytes: u8,
    /// The registers in full, for the prefix to extend them.
    base: u8,
    index: u8,
}

/// `address` gives the registers and displacement of a memory operand, or `None` if it is relative
/// to `rip`, which leaves a field of zeros. Fails if the operands do not fit.
#[inline]
pub fn write(
    code: &mut Vec<u8>,
    form: &Form,
    args: &[Arg],
    address: impl FnOnce(&Arg) -> Option<Address>,
) -> Option<()> {
    let encoding = form.encoding.as_ref()?;
    let (mut numbers, mut immediate, mut memory) = ([0; 8], 0, None);
    let slots = &*form.slots;
    let args = args.get(..slots.len())?;
    for at in 0..slots.len() {
        let (arg, slot) = (&args[at], slots[at]);
        match (arg, slot) {
            (&Arg::Reg(reg), _) => numbers[at] = number(reg, slot)?,
            (&Arg::Imm(value), Slot::Imm(_) | Slot::Other) => immediate = value,
            (Arg::Imm(_), _) => return None,
            // A form that selection may only give a register can still be a load.
            (_, Slot::Reg(..)) if form.memory_bytes == 0 => return None,
            _ if at == usize::from(encoding.rm) => memory = Some(arg),
            _ => return None,
        }
    }
    let field = |at: u8| numbers[usize::from(at) % 8];
    let (reg, in_opcode) = (field(encoding.reg), field(encoding.in_opcode));
    let rm = match memory.map(address) {
        None if encoding.rm == Encoding::UNUSED => Rm::default(),
        None => Rm::direct(field(encoding.rm)),
        Some(None) => Rm::RELATIVE,
        Some(Some(address)) => {
            let is_scaled = encoding.scheme == Scheme::Evex;
            Rm::memory(
                address,
                if is_scaled {
                    form.memory_bytes.trailing_zeros()
                } else {
                    0
                },
            )?
        }
    };
    let base = rm.base | in_opcode;
    let extensions = (reg & 8) >> 1 | (rm.index & 8) >> 2 | (base & 8) >> 3;
    let start = code.len();
    code.resize(start + ROOM, 0);
    let out = &mut Cursor {
        room: code[start..].first_chunk_mut()?,
        length: 0,
    };
    match encoding.scheme {
        Scheme::Legacy => legacy(out, encoding, extensions, (reg | base) & NEEDS_REX != 0),
        _ => vex(out, encoding, extensions, field(encoding.vvvv)),
    }
    out.put(encoding.opcode | in_opcode & 7, 1);
    let modrm = encoding.modrm.unwrap_or(0) | (reg & 7) << 3 | rm.modrm;
    out.put(modrm, encoding.modrm.is_some().into());
    out.put(rm.sib.unwrap_or(0), rm.sib.is_some().into());
    out.put(rm.disp, rm.disp_bytes);
    // A fourth register stands in the immediate.
    out.put(
        immediate | i64::from(field(3)) << 4,
        encoding.immediate_bytes,
    );
    let end = start + usize::from(out.length);
    code.truncate(end);
    Some(())
}

/// Writes fields of any length, zero included, without a branch.
struct Cursor<'a> {
    room: &'a mut [u8; ROOM],
    length: u8,
}

impl Cursor<'_> {
    #[inline]
    fn put(&mut self, value: impl Into<i64>, bytes: u8) {
        let at = usize::from(self.length) % 16;
        self.room[at..at + 8].copy_from_slice(&value.into().to_le_bytes());
        self.length += bytes;
    }
}

/// `None` for a register of the wrong class, or a virtual one.
#[inline]
fn number(reg: Reg, slot: Slot) -> Option<u8> {
    let (Slot::Reg(class, bytes) | Slot::RegOrMem(class, bytes)) = slot else {
        return None;
    };
    let needs_rex = (bytes == 1) & (reg.encoding() >= 4);
    (reg.is_real() && reg.real_class() == class)
        .then_some(reg.encoding() | if needs_rex { NEEDS_REX } else { 0 })
}

/// `extensions` holds the bits R, X and B.
#[inline]
fn legacy(out: &mut Cursor, encoding: &Encoding, extensions: u8, needs_rex: bool) {
    const PREFIXES: [u8; 4] = [0, 0x66, 0xf3, 0xf2];
    const ESCAPES: [u16; 4] = [0, 0x0f, 0x380f, 0x3a0f];
    if encoding.narrow {
        out.put(PREFIXES[1], 1);
    }
    if encoding.prefix != 0 {
        out.put(PREFIXES[usize::from(encoding.prefix) % 4], 1);
    }
    let rex = u8::from(encoding.w) << 3 | extensions;
    out.put(0x40 | rex, ((rex != 0) | needs_rex).into());
    out.put(ESCAPES[usize::from(encoding.map) % 4], encoding.map.min(2));
}

#[inline]
fn vex(out: &mut Cursor, encoding: &Encoding, extensions: u8, vvvv: u8) {
    let first = !extensions << 5 | encoding.map;
    let second = u8::from(encoding.w) << 7 | (!vvvv & 15) << 3 | encoding.prefix;
    let (prefix, bytes) = if encoding.scheme == Scheme::Evex {
        // No register is above 15, and there is no mask.
        ([0x62, first | 0x10, second | 4, encoding.l << 5 | 8], 4)
    } else if encoding.map == 1 && !encoding.w && extensions & 3 == 0 {
        ([0xc5, first & 0x80 | second | encoding.l << 2, 0, 0], 2)
    } else {
        ([0xc4, first, second | encoding.l << 2, 0], 3)
    };
    out.put(u32::from_le_bytes(prefix), bytes);
}

impl Rm {
    const RELATIVE: Rm = Rm {
        modrm: NO_BASE,
        sib: None,
        disp: 0,
        disp_bytes: 4,
        base: 0,
        index: 0,
    };

    fn direct(number: u8) -> Rm {
        Rm {
            modrm: DIRECT | number & 7,
            base: number,
            ..Rm::default()
        }
    }

    /// A short displacement is shifted left by `scale`.
    #[inline]
    fn memory(address: Address, scale: u32) -> Option<Rm> {
        let (base, index, shift) = arrange(address);
        let number = |reg: Reg| number(reg, Slot::Reg(Class::Gpr, 8));
        let index = match index {
            Some(RSP) => return None,
            Some(index) => Some(number(index)?),
            None => None,
        };
        let disp = address.disp;
        let (base, mode, disp, disp_bytes) = match base {
            None => (NO_BASE, 0, disp, 4),
            Some(base) => match (number(base)?, i8::try_from(disp >> scale)) {
                (base, _) if disp == 0 && base & 7 != NO_BASE => (base, 0, 0, 0),
                (base, Ok(short)) if i32::from(short) << scale == disp => {
                    (base, WITH_DISP8, short.into(), 1)
                }
                (base, _) => (base, WITH_DISP32, disp, 4),
            },
        };
        let sib = match index {
            Some(index) => Some(shift << 6 | (index & 7) << 3 | base & 7),
            None if base & 7 == ESCAPE || (base, mode) == (NO_BASE, 0) => {
                Some(ESCAPE << 3 | base & 7)
            }
            None => None,
        };
        Some(Rm {
            modrm: mode | if sib.is_some() { ESCAPE } else { base & 7 },
            sib,
            disp,
            disp_bytes,
            base,
            index: index.unwrap_or(0),
        })
    }
}

/// The base, index and shift that write an address most briefly.
#[inline]
fn arrange(address: Address) -> (Option<Reg>, Option<Reg>, u8) {
    let Address {
        disp, index, shift, ..
    } = address;
    match (address.base, index) {
        // Without a base there is always a four-byte displacement.
        (Base::None, Some(_)) if shift == 0 => (index, None, 0),
        (Base::None, Some(_)) if shift == 1 => (index, index, 0),
        // `rsp` cannot be an index, and `rbp` and `r13` as bases need a displacement.
        (Base::Reg(base), Some(other))
            if shift == 0 && (other == RSP || disp == 0 && [RBP, R13].contains(&base)) =>
        {
            (index, Some(base), 0)
        }
        (Base::Reg(base), _) => (Some(base), index, shift),
        _ => (None, index, shift),
    }
}

#[cfg(test)]
mod tests;
