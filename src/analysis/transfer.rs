//! What is known about a node, given what is known about its operands.

use super::demanded::signs;
use super::{KnownBits, lanes, vector};
use crate::dag::{Node, Op, Value};
use crate::types::{Type, low_bits};

/// The operands that [`apply`] needs facts about. Leaving out the rest ends the search early.
pub fn inputs(node: &Node) -> &[Value] {
    use Op::*;
    match node.op {
        Load | Result | Setcc | Icmp | Fcmp | CmpMask | Bmask | Fadd | Fsub | Fmul | Fdiv | Fma
        | Sqrt | FcvtFromSint | FcvtFromUint | FcvtToSint | FcvtToUint | Cvtt => &[],
        _ if node.ty.bits() == 0 => &[],
        _ => node.operands(),
    }
}

/// Whether nothing is known of the result unless something is of each operand.
#[inline]
pub fn needs_both(op: Op) -> bool {
    matches!(op, Op::Iadd | Op::Isub | Op::Bxor)
}

pub fn apply(node: &Node, operands: &[KnownBits; 3]) -> KnownBits {
    use Op::*;
    let (ty, width) = (node.ty, node.ty.bits());
    let &[a, b, c] = operands;
    let unary = |f: fn(KnownBits) -> KnownBits| KnownBits::lanewise(ty, [a], |[a]| f(a));
    let binary = |f: fn(KnownBits, KnownBits) -> KnownBits| {
        KnownBits::lanewise(ty, [a, b], |[a, b]| f(a, b))
    };
    let sign = || KnownBits::constant(width, signs(ty));
    match node.op {
        _ if width == 0 => KnownBits::default(),
        Const => KnownBits::constant(width, node.imm),
        StackAddr => KnownBits::unknown(width).nonzero_if(true),
        Load | Result | Fadd | Fsub | Fmul | Fdiv | Fma => KnownBits::unknown(width),

        Iadd => binary(KnownBits::plus),
        Isub => binary(KnownBits::minus),
        Imul => binary(KnownBits::times),
        Umulhi => binary(KnownBits::times_high),
        Smulhi => binary(KnownBits::times_high_signed),
        Ineg => unary(KnownBits::negated),
        Iabs => unary(KnownBits::magnitude),
        Smin => binary(|a, b| a.signed_extreme(b, i128::min)),
        Smax => binary(|a, b| a.signed_extreme(b, i128::max)),
        Umin => binary(KnownBits::unsigned_min),
        Umax => binary(KnownBits::unsigned_max),
        Udiv | Quotient | DivQuotient => a.quotient(b),
        Urem | Remainder | DivRemainder => a.remainder(b),
        Sdiv | SignedQuotient | IdivQuotient => a.signed_quotient(b),
        Srem | SignedRemainder | IdivRemainder => a.signed_remainder(b),
        Adc => a.plus_carry(b, None),
        Sbb if node.args[0] == node.args[1] => KnownBits::mask(width),
        Sbb => a.plus_carry(!b, None),
        Lea => {
            let (shift, displacement) = node.imm_pair::<u64, u64>();
            let displacement = KnownBits::constant(width, displacement as i32 as u128);
            a.plus(b.shift_left(shift as u32)).plus(displacement)
        }

        Band => a & b,
        Bor => a | b,
        Bxor => a ^ b,
        Bnot => !a,
        Andn => !a & b,
        Blsi => (a & KnownBits::unknown(width)).nonzero_if(a.nonzero),
        Blsr | Bzhi | Btr => a & KnownBits::unknown(width),
        Bts => (a | KnownBits::unknown(width)).nonzero_if(true),
        Bitselect => {
            let agreed = KnownBits::new(width, b.zeros & c.zeros, b.ones & c.ones, 0);
            (a & b | !a & c).also(agreed)
        }
        Ishl | Ushr | Sshr | Rotl | Rotr => {
            let count = b.field(0, ty.lane_bits().ilog2());
            KnownBits::lanewise(ty, [a], |[a]| shift(node.op, a, count))
        }
        Shl => shift(Ishl, a, b.field(0, 5)),
        Shr => shift(Ushr, a, b.field(0, 5)),
        Sar => shift(Sshr, a, b.field(0, 5)),
        Shld | Shrd => match c.field(0, width.ilog2()).value() {
            Some(count) if node.op == Shld => b.concat(a).field(width - count as u32, width),
            Some(count) => a.concat(b).field(count as u32, width),
            None => KnownBits::unknown(width),
        },
        Bitrev => a.reversed(u128::reverse_bits),
        Bswap => a.reversed(u128::swap_bytes),
        Clz | Ctz => {
            let most = match node.op {
                _ if a.ones == 0 => width - u32::from(a.nonzero),
                Clz => width - 1 - a.ones.ilog2(),
                _ => a.ones.trailing_zeros(),
            };
            KnownBits::at_most(width, most.into())
        }
        Cls => KnownBits::at_most(width, (width - 1).into()),
        Popcnt => unary(|a| {
            KnownBits::at_most(a.width, a.possible().count_ones().into()).nonzero_if(a.nonzero)
        }),
        Bsf | Bsr => {
            let index = KnownBits::at_most(width, (b.possible() | 1).ilog2().into());
            if b.nonzero { index } else { index.either(a) }
        }

        Icmp | Fcmp if ty.is_vector() => KnownBits::mask(ty.lane_bits()).splat(ty),
        CmpMask | Bmask => KnownBits::mask(ty.lane_bits()).splat(ty),
        Icmp | Fcmp | Setcc | VanyTrue | VallTrue | UaddOverflows | SaddOverflows
        | UsubOverflows | SsubOverflows | UmulOverflows | SmulOverflows => {
            KnownBits::at_most(width, 1)
        }
        Select | GuardedSelect | Cmov | GuardedCmov => b.either(c),

        Ireduce => a.field(0, width),
        Ihigh => a.field(64, 64),
        Uextend => a.zero_extend(width),
        AnyExtend => a.concat(KnownBits::unknown(width - a.width)),
        Sextend => a.sign_extend(width),
        Iconcat => a.concat(b),
        Bitcast => a,
        Fneg => a ^ sign(),
        Fabs => a & !sign(),
        Fcopysign => a & !sign() | b & sign(),

        _ => (across_lanes(node, operands))
            .or_else(|| vector::transfer(node, operands))
            .or_else(|| lanes::transfer(node, operands))
            .unwrap_or(KnownBits::unknown(width)),
    }
}

/// One lane, shifted or rotated by a count that is already reduced.
fn shift(op: Op, a: KnownBits, count: KnownBits) -> KnownBits {
    let (width, least) = (a.width, count.ones as u32);
    let most = count.possible() as u32;
    match (op, least == most) {
        (Op::Ishl, true) => a.shift_left(least),
        (Op::Ushr, true) => a.shift_right(least),
        (Op::Sshr, true) => a.shift_right_signed(least),
        (Op::Rotl, true) => a.rotate_right(width - least),
        (Op::Rotr, true) => a.rotate_right(least),
        (Op::Ishl, false) => {
            let top = !low_bits(width - a.leading_zeros() + most);
            KnownBits::new(width, top | low_bits(a.trailing_zeros() + least), 0, 0)
                .nonzero_if(a.ones & low_bits(width.saturating_sub(most)) != 0)
        }
        (Op::Sshr, false) if a.leading_zeros() == 0 => {
            KnownBits::with_sign_bits(width, a.sign_bits() + least)
        }
        (Op::Ushr | Op::Sshr, false) => KnownBits::at_most(width, a.possible() >> least)
            .nonzero_if(a.ones.unbounded_shr(most) != 0),
        _ => KnownBits::unknown(width).nonzero_if(a.nonzero),
    }
}

/// The generic operations that only vectors have.
fn across_lanes(node: &Node, &[a, b, c]: &[KnownBits; 3]) -> Option<KnownBits> {
    use Op::*;
    let (ty, bits, count) = (node.ty, node.ty.lane_bits(), node.ty.lanes());
    let (signed_max, unsigned_max) = (low_bits(bits - 1) as i128, low_bits(bits) as i128);
    let narrow = |clamp: &dyn Fn(KnownBits) -> KnownBits| {
        let wide = |i| [a, b][(i * 2 / count) as usize].field(i * 2 % count * bits, 2 * bits);
        KnownBits::from_lanes(ty, |i| clamp(wide(i)))
    };
    let widen = |first: u32, extend: fn(KnownBits, u32) -> KnownBits| {
        KnownBits::from_lanes(ty, |i| {
            extend(a.field(first + i * bits / 2, bits / 2), bits)
        })
    };
    let exactly = |extend: fn(KnownBits, u32) -> KnownBits,
                   f: &dyn Fn(KnownBits, KnownBits) -> KnownBits| {
        KnownBits::lanewise(ty, [a, b], |[a, b]| {
            f(extend(a, bits + 2), extend(b, bits + 2))
        })
    };
    let (unsigned, signed) = (KnownBits::zero_extend, KnownBits::sign_extend);
    let clamp_unsigned = |wide: KnownBits| wide.saturated(bits, 0, unsigned_max);
    let clamp_signed = |wide: KnownBits| wide.saturated(bits, !signed_max, signed_max);
    Some(match node.op {
        Splat => a.splat(ty),
        ScalarToVector => a.zero_extend(128),
        Extractlane => a.lane(ty, node.imm as u32),
        Insertlane => KnownBits::from_lanes(ty, |i| match u128::from(i) == node.imm {
            true => b,
            false => a.lane(ty, i),
        }),
        Blendv => KnownBits::lanewise(ty, [b, c], |[b, c]| b.either(c)),
        VhighBits => KnownBits::at_most(bits, low_bits(node.imm::<Type>().lanes())),
        AvgRound => exactly(unsigned, &|a, b| a.plus_carry(b, Some(true)).field(1, bits)),
        UaddSat => exactly(unsigned, &|a, b| clamp_unsigned(a.plus(b))),
        UsubSat => exactly(unsigned, &|a, b| clamp_unsigned(a.minus(b))),
        SaddSat => exactly(signed, &|a, b| clamp_signed(a.plus(b))),
        SsubSat => exactly(signed, &|a, b| clamp_signed(a.minus(b))),
        IaddPairwise => narrow(&|pair| pair.field(0, bits).plus(pair.field(bits, bits))),
        Snarrow => narrow(&clamp_signed),
        Unarrow => narrow(&clamp_unsigned),
        Uunarrow => narrow(&|wide| {
            let limit = KnownBits::constant(wide.width, low_bits(bits));
            wide.unsigned_min(limit).field(0, bits)
        }),
        SwidenLow => widen(0, signed),
        SwidenHigh => widen(64, signed),
        UwidenLow => widen(0, unsigned),
        UwidenHigh => widen(64, unsigned),
        _ => return None,
    })
}
