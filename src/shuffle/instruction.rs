//! What each instruction does to bytes, and what it costs.

use super::positions::{full_bytes, nonzero_bytes};
use super::{Mask, Pick};
use crate::dag::{Node, Op};
use crate::types::Type;

/// Costs, in tenths of a shuffle that takes one cycle on one or two ports.
pub mod cost {
    pub const SHUFFLE: i32 = 10;
    /// These run on any vector port.
    pub const BLEND: i32 = 9;
    pub const LOGIC: i32 = 7;
    /// A move between a general and a vector register.
    pub const TRANSFER: i32 = 10;
    /// A load that is an instruction of its own.
    pub const LOAD: i32 = 9;
    /// An operand in the constant pool.
    pub const POOL: i32 = 3;
    /// Taking a pair apart, a second instruction, and putting the results together.
    pub const HALVES: i32 = 30;
    /// A register of zeros, which takes no port and which others share.
    pub const ZERO: i32 = 2;

    /// A constant operand, of an instruction that can or cannot read it from the pool.
    pub fn constant(bits: u128, is_absorbed: bool) -> i32 {
        match bits {
            0 => ZERO,
            _ if is_absorbed => POOL,
            _ => POOL + LOAD,
        }
    }
}

/// An operation on up to two vectors.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Instruction {
    pub op: Op,
    pub ty: Type,
    /// The immediate, or the constant operand that steers it: a count, a mask or indices.
    pub control: u128,
}

/// Whether the instruction has no form that does the same to each half of a pair.
pub fn spans_halves(op: Op) -> bool {
    use Op::*;
    matches!(
        op,
        UwidenLow | UwidenQuarter | UwidenEighth | SwidenLow | SwidenQuarter | SwidenEighth
    ) || matches!(
        op,
        Broadcast | MergeLow | KeepLow | Insertps | Insertlane | Vpermi2b
    )
}

/// Where each byte of a node comes from, if its operation and immediate alone say so.
pub fn picks(node: &Node) -> Option<Mask> {
    use Op::*;
    match node.op {
        Ishl | Ushr | Sshr | Rotl | Rotr | Band | Swizzle | X86Pshufb | Pblendv | Vpermi2b => None,
        op => Instruction::new(op, node.ty, node.imm).picks(),
    }
}

impl Instruction {
    pub const fn new(op: Op, ty: Type, control: u128) -> Instruction {
        Instruction { op, ty, control }
    }

    /// The bytes in a lane. Written as a shift, it turns divisions by it into shifts too.
    #[inline]
    fn width(&self) -> usize {
        1 << (self.ty.lane_bits() / 8).trailing_zeros()
    }

    /// By how many times an extension widens its lanes.
    fn widening(&self) -> Option<usize> {
        use Op::*;
        match self.op {
            UwidenLow | UwidenHigh | SwidenLow | SwidenHigh => Some(2),
            UwidenQuarter | SwidenQuarter => Some(4),
            UwidenEighth | SwidenEighth => Some(8),
            _ => None,
        }
    }

    pub fn picks(&self) -> Option<Mask> {
        use Op::*;
        if !self.ty.is_vector() {
            return None;
        }
        let (width, imm) = (self.width(), self.control as usize);
        let (controls, byte, zero) = (self.control.to_le_bytes(), Pick::byte, Pick::ZERO);
        let low_then = |count, rest| Mask::from_fn(|i| if i < count { byte(i) } else { rest });
        let indexed = |limit: u8, modulus: u8| {
            Mask::from_fn(|i| match controls[i] < limit {
                true => byte((controls[i] & (modulus - 1)).into()),
                false => zero,
            })
        };
        let field = |lane: usize| imm >> (lane % 4 * 2) & 3;
        let count = 16 / width;
        Some(match self.op {
            Shuffle => indexed(32, 32),
            Swizzle => indexed(16, 16),
            X86Pshufb => indexed(128, 16),
            Vpermi2b => Mask::from_fn(|i| byte((controls[i] % 32).into())),
            Band => (Mask::of_source(0).with(!full_bytes(self.control), Pick::ANY))
                .with(!nonzero_bytes(self.control), zero),
            Pblendv => {
                Mask::from_fn(|i| byte(i + 16 * usize::from(controls[i | (width - 1)] >> 7)))
            }
            InVector => low_then(width, Pick::ANY),
            ScalarToVector => low_then(width, zero),
            KeepLow => low_then(8, zero),
            Splat | Broadcast => lanes(width, |_| 0),
            Insertlane => lanes(width, |lane| if lane == imm { count } else { lane }),
            MergeLow => lanes(width, |lane| if lane == 0 { count } else { lane }),
            Blend => lanes(width, |lane| lane + count * (imm >> lane & 1)),
            UnpackLow => lanes(width, |lane| lane / 2 + lane % 2 * count),
            UnpackHigh => lanes(width, |lane| (count + lane) / 2 + lane % 2 * count),
            Pshufd => lanes(4, field),
            Pshuflw => lanes(2, |lane| if lane < 4 { field(lane) } else { lane }),
            Pshufhw => lanes(2, |lane| if lane < 4 { lane } else { 4 + field(lane) }),
            Shufps => lanes(4, |lane| field(lane) + lane / 2 * 4),
            Insertps => Mask::from_fn(|i| match i / 4 {
                lane if imm >> lane & 1 != 0 => zero,
                lane if lane == field(2) => byte(16 + 4 * field(3) + i % 4),
                _ => byte(i),
            }),
            Palignr => Mask::from_fn(|i| byte((i + imm + 16) % 32)),
            Pslldq => Mask::from_fn(|i| i.checked_sub(imm).map_or(zero, byte)),
            Psrldq => Mask::from_fn(|i| if i + imm < 16 { byte(i + imm) } else { zero }),
            Ishl | Ushr | Sshr | Rotl | Rotr => return self.shifted(),
            _ => self.widened(self.widening()?),
        })
    }

    fn shifted(&self) -> Option<Mask> {
        let (width, bits) = (self.width(), self.control as usize);
        let spreads_sign = self.op == Op::Sshr && bits == 8 * width - 1;
        if bits % 8 != 0 && !spreads_sign {
            return None;
        }
        let distance = bits.div_ceil(8);
        Some(match self.op {
            Op::Ishl => Mask::from_fn(|i| match i % width >= distance {
                true => Pick::byte(i - distance),
                false => Pick::ZERO,
            }),
            Op::Ushr | Op::Sshr => Mask::from_fn(|i| match self.op {
                _ if i % width + distance < width => Pick::byte(i + distance),
                Op::Sshr => Pick::byte(i | (width - 1)).sign(),
                _ => Pick::ZERO,
            }),
            op => {
                let down = if op == Op::Rotl {
                    width - distance
                } else {
                    distance
                };
                Mask::from_fn(|i| Pick::byte(i - i % width + (i + down) % width))
            }
        })
    }

    fn widened(&self, times: usize) -> Mask {
        use Op::*;
        let (wide, narrow) = (self.width(), self.width() / times);
        let start = 8 * usize::from(matches!(self.op, UwidenHigh | SwidenHigh));
        let signed = matches!(
            self.op,
            SwidenLow | SwidenHigh | SwidenQuarter | SwidenEighth
        );
        Mask::from_fn(|i| match (start + i / wide * narrow, i % wide) {
            (base, at) if at < narrow => Pick::byte(base + at),
            (base, _) if signed => Pick::byte(base + narrow - 1).sign(),
            _ => Pick::ZERO,
        })
    }

    /// What the result holds when the operands hold these bytes. `sign` names the copies
    /// of a byte's top bit.
    pub fn simulate(&self, operands: [&Mask; 2], sign: impl Fn(Pick) -> Pick) -> Mask {
        match self.op {
            Op::Bor => Mask::from_fn(|i| match [operands[0][i], operands[1][i]] {
                [pick, Pick::ZERO] | [Pick::ZERO, pick] => pick,
                _ => Pick::ANY,
            }),
            Op::Snarrow | Op::Unarrow => Mask::from_fn(|i| {
                let (width, operand) = (self.width(), operands[i / 8]);
                let (kept, dropped) = operand.0[i % 8 / width * 2 * width..].split_at(width);
                let in_range = match self.op {
                    Op::Snarrow => sign(kept[width - 1]),
                    _ => Pick::ZERO,
                };
                match in_range != Pick::ANY && dropped[..width].iter().all(|&p| p == in_range) {
                    true => kept[i % width],
                    false => Pick::ANY,
                }
            }),
            _ => (self.picks()).map_or(Mask::ANY, |picks| {
                Mask::from_fn(|i| Mask::select(operands, picks[i]))
            }),
        }
    }

    /// The cost with the control, but without the other operands.
    pub fn cost(&self) -> i32 {
        use cost::*;
        match self.op {
            Op::Blend if self.width() == 4 => BLEND,
            Op::Bor => LOGIC,
            Op::Band => LOGIC + POOL,
            Op::X86Pshufb => SHUFFLE + POOL,
            Op::Insertlane => TRANSFER + BLEND,
            // Two or three micro-ops, steered from a register.
            Op::Pblendv | Op::Vpermi2b => 2 * LOGIC + LOAD + POOL,
            _ => SHUFFLE,
        }
    }

    /// The operand that may be memory, and how many bytes are then read.
    pub fn memory(&self) -> Option<(usize, usize)> {
        use Op::*;
        match (self.op, self.ty) {
            (UnpackLow | MergeLow, Type::F64X2) => Some((1, 8)),
            (Pshufd | Pshuflw | Pshufhw, _) => Some((0, 16)),
            (Shufps | UnpackLow | UnpackHigh | Blend | Palignr, _) => Some((1, 16)),
            (Bor | Snarrow | Unarrow | Pblendv | Vpermi2b, _) => Some((1, 16)),
            (Insertps, _) => (self.control >> 6 == 0).then_some((1, 4)),
            (Insertlane, _) => Some((1, self.width())),
            (Broadcast, _) => Some((0, self.width())),
            (KeepLow, _) => Some((0, 8)),
            _ => self.widening().map(|times| (0, 16 / times)),
        }
    }

    /// How many vectors the instruction takes, besides its control.
    pub fn arity(&self) -> usize {
        use Op::*;
        match self.op {
            Band | X86Pshufb | Ishl | Ushr | Sshr => 1,
            op => op.info().arity.map_or(0, |arity| arity.min(2)),
        }
    }
}

/// Whole lanes, each taken from the one that `from` names.
#[inline]
fn lanes(width: usize, from: impl Fn(usize) -> usize) -> Mask {
    Mask::from_fn(|i| Pick::byte(from(i / width) * width + i % width))
}
