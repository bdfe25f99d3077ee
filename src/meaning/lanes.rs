//! The operations of `isle/nodes/generic.table` that only vectors have.

use super::{Bits, Inputs, Meaning};
use crate::dag::Op;
use crate::types::Type;

pub fn meaning(op: Op) -> Option<Meaning> {
    Some(match op {
        Op::Splat => |n| {
            let lane = n.register(0, n.lane_bits());
            n.each_lane(|_| lane)
        },
        Op::ScalarToVector => |n| n.register(0, n.lane_bits()).zext(128),
        Op::Extractlane => |n| n.vector(0).lane(n.width(), n.node.imm as u32),
        Op::Insertlane => |n| {
            let vector = n.vector(0);
            n.each_lane(|index| match index == n.node.imm as u32 {
                true => n.register(1, n.lane_bits()),
                false => vector.lane(n.lane_bits(), index),
            })
        },
        Op::Shuffle => |n| {
            let (sources, picks) = ([n.vector(0), n.vector(1)], n.node.imm.to_le_bytes());
            Bits::join(16, |index| match picks[index as usize] {
                pick @ 0..32 => sources[usize::from(pick / 16)].lane(8, (pick % 16).into()),
                _ => n.constant(8, 0),
            })
        },
        Op::Swizzle => |n| look_up(n, |index| !index.high(4).is_zero()),
        Op::X86Pshufb => |n| look_up(n, Bits::sign),
        Op::Blendv => |n| n.lanewise(|[mask, a, b]| mask.sign().select(a, b)),

        Op::VanyTrue => |n| (!n.vector(0).is_zero()).zext(n.width()),
        Op::VallTrue => |n| bit_per_lane(n, Bits::is_zero).is_zero().zext(n.width()),
        Op::VhighBits => |n| bit_per_lane(n, Bits::sign).zext(n.width()),

        Op::AvgRound => |n| widely(n, Bits::zext, |a, b, w| (a + b + a.like(1)).extract(1, w)),
        Op::UaddSat => |n| widely(n, Bits::zext, |a, b, w| (a + b).saturate_unsigned(w)),
        Op::UsubSat => |n| widely(n, Bits::zext, |a, b, w| (a - b).saturate_unsigned(w)),
        Op::SaddSat => |n| widely(n, Bits::sext, |a, b, w| (a + b).saturate_signed(w)),
        Op::SsubSat => |n| widely(n, Bits::sext, |a, b, w| (a - b).saturate_signed(w)),
        Op::SqmulRoundSat => |n| n.lanewise(|[a, b]| q_product(a, b).saturate_signed(a.width())),
        Op::X86Pmulhrsw => |n| n.lanewise(|[a, b]| q_product(a, b).low(a.width())),
        Op::X86Pmaddubsw => |n| n.lanewise(|[signed, unsigned]| dot_bytes(unsigned, signed)),

        Op::IaddPairwise => |n| narrowing(n, |pair, width| pair.low(width) + pair.high(width)),
        Op::Snarrow => |n| narrowing(n, Bits::saturate_signed),
        Op::Unarrow => |n| narrowing(n, Bits::saturate_unsigned),
        Op::Uunarrow => |n| narrowing(n, |a, width| a.umin(a.like((1 << width) - 1)).low(width)),
        Op::SwidenLow => |n| widening(n, n.register(0, 64), Bits::sext),
        Op::SwidenHigh => |n| widening(n, n.vector(0).high(64), Bits::sext),
        Op::UwidenLow => |n| widening(n, n.register(0, 64), Bits::zext),
        Op::UwidenHigh => |n| widening(n, n.vector(0).high(64), Bits::zext),
        Op::FvpromoteLow => |n| widening(n, n.register(0, 64), Bits::float_to_float),
        Op::Fvdemote => |n| {
            let doubles = n.vector(0);
            Bits::join(2, |index| doubles.lane(64, index).float_to_float(32)).zext(128)
        },

        _ => return None,
    })
}

/// Brings a lane to another width.
type Resize<'a> = fn(Bits<'a>, u32) -> Bits<'a>;

/// Each byte of the second operand picks one of the first, or else zero.
fn look_up<'a>(n: &Inputs<'a>, gives_zero: fn(Bits<'a>) -> Bits<'a>) -> Bits<'a> {
    let (table, indices) = (n.vector(0), n.vector(1));
    Bits::join(16, |position| {
        let index = indices.lane(8, position);
        gives_zero(index).select(index.like(0), table.lane_at(8, index))
    })
}

/// A truth value for each lane of the type that the immediate names.
fn bit_per_lane<'a>(n: &Inputs<'a>, test: fn(Bits<'a>) -> Bits<'a>) -> Bits<'a> {
    let (ty, vector) = (n.node.imm::<Type>(), n.vector(0));
    Bits::join(ty.lanes(), |index| test(vector.lane(ty.lane_bits(), index)))
}

/// Gives `lane` its operands with two bits to spare, and the width of its result.
fn widely<'a>(
    n: &Inputs<'a>,
    extend: Resize<'a>,
    lane: fn(Bits<'a>, Bits<'a>, u32) -> Bits<'a>,
) -> Bits<'a> {
    let width = n.lane_bits();
    n.lanewise(|[a, b]| lane(extend(a, width + 2), extend(b, width + 2), width))
}

/// The rounded product of two fixed-point fractions, one bit wider than they are.
fn q_product<'a>(a: Bits<'a>, b: Bits<'a>) -> Bits<'a> {
    let width = a.width();
    let product = a.sext(2 * width) * b.sext(2 * width);
    (product + product.like(1 << (width - 2))).high(width + 1)
}

/// Makes a lane from each double-width lane of the first operand, then of the second.
pub fn narrowing<'a>(n: &Inputs<'a>, narrow: Resize<'a>) -> Bits<'a> {
    let (sources, width) = ([n.vector(0), n.vector(1)], n.lane_bits());
    let each = 64 / width;
    n.each_lane(|i| {
        narrow(
            sources[(i / each) as usize].lane(2 * width, i % each),
            width,
        )
    })
}

fn widening<'a>(n: &Inputs<'a>, half: Bits<'a>, widen: Resize<'a>) -> Bits<'a> {
    n.each_lane(|index| widen(half.lane(n.lane_bits() / 2, index), n.lane_bits()))
}

pub fn dot_bytes<'a>(unsigned: Bits<'a>, signed: Bits<'a>) -> Bits<'a> {
    let product = |i| signed.lane(8, i).sext(16) * unsigned.lane(8, i).zext(16);
    (product(0).sext(17) + product(1).sext(17)).saturate_signed(16)
}
