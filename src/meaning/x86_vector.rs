//! The operations of `isle/nodes/x86_vector.table`.

use super::lanes::dot_bytes;
use super::{Bits, Flags, Inputs, Meaning};
use crate::dag::Op;
use crate::types::Type;

pub fn meaning(op: Op) -> Option<Meaning> {
    Some(match op {
        Op::Pcmpeq => |n| n.lanewise(|[a, b]| a.equals(b).sext(a.width())),
        Op::Pcmpgt => |n| n.lanewise(|[a, b]| b.slt(a).sext(a.width())),
        Op::Pblendv => |n| n.lanewise(|[clear, set, mask]| mask.sign().select(set, clear)),
        Op::Ternlog => |n| n.lanewise(|operands| look_up_bits(n.node.imm, &operands)),

        Op::Psll => |n| shift_all(n, |a, count| a << count),
        Op::Psrl => |n| shift_all(n, |a, count| a >> count),
        Op::Psra => |n| shift_all(n, Bits::sshr),
        Op::Psllv => |n| n.lanewise(|[a, count]| a << count),
        Op::Psrlv => |n| n.lanewise(|[a, count]| a >> count),
        Op::Psrav => |n| n.lanewise(|[a, count]| a.sshr(count)),

        Op::Pmuludq => |n| n.lanewise(|[a, b]| a.low(32).zext(64) * b.low(32).zext(64)),
        Op::Pmuldq => |n| n.lanewise(|[a, b]| a.low(32).sext(64) * b.low(32).sext(64)),
        Op::Pmaddwd => |n| n.lanewise(|[a, b]| dot_words(a, b)),
        Op::Pdpwssd => |n| n.lanewise(|[sum, a, b]| sum + dot_words(a, b)),
        Op::Pmaddubsw => |n| n.lanewise(|[unsigned, signed]| dot_bytes(unsigned, signed)),
        Op::Psadbw => |n| {
            n.lanewise(|[a, b]| {
                let distance = |i| (a.lane(8, i).zext(16) - b.lane(8, i).zext(16)).abs();
                (1..8)
                    .fold(distance(0), |sum, i| sum + distance(i))
                    .zext(64)
            })
        },

        Op::Pmovmskb => |n| top_bits(n, 8),
        Op::Movmskps => |n| top_bits(n, 32),
        Op::Movmskpd => |n| top_bits(n, 64),
        Op::Ptest => |n| test_bits(n, u128::MAX),
        Op::Vtestps => |n| test_bits(n, Type::I32X4.splat(1 << 31)),
        Op::Vtestpd => |n| test_bits(n, Type::I64X2.splat(1 << 63)),

        Op::Cvtdq2pd => |n| n.each_lane(|i| n.register(0, 64).lane(32, i).int_to_float(true, 64)),
        Op::Cvtudq2pd => |n| n.each_lane(|i| n.register(0, 64).lane(32, i).int_to_float(false, 64)),
        Op::Cvttpd2dq => {
            |n| Bits::join(2, |i| n.vector(0).lane(64, i).float_to_int_or_min(32)).zext(128)
        }
        Op::Cvttu => |n| {
            n.lanewise(|[a]| {
                let (int, fits) = a.float_to_int(false, a.width());
                fits.select(int, !int.like(0))
            })
        },

        _ => return None,
    })
}

/// Each bit is the entry of a truth table, whose upper half is for a set first operand.
fn look_up_bits<'a>(table: u128, operands: &[Bits<'a>; 3]) -> Bits<'a> {
    let [a, b, c] = *operands;
    let entry = |index: u32| a.sized(1, table >> index & 1).sext(a.width());
    let by_c = |first| c.bitselect(entry(first + 1), entry(first));
    let by_b = |first| b.bitselect(by_c(first + 2), by_c(first));
    a.bitselect(by_b(4), by_b(0))
}

fn shift_all<'a>(n: &Inputs<'a>, shift: fn(Bits<'a>, Bits<'a>) -> Bits<'a>) -> Bits<'a> {
    let count = n.register(1, 64);
    let count = count.umin(count.like(n.lane_bits().into()));
    n.lanewise(|[a]| shift(a, count.low(a.width())))
}

fn dot_words<'a>(a: Bits<'a>, b: Bits<'a>) -> Bits<'a> {
    let product = |i| a.lane(16, i).sext(32) * b.lane(16, i).sext(32);
    product(0) + product(1)
}

fn top_bits<'a>(n: &Inputs<'a>, lane_bits: u32) -> Bits<'a> {
    let vector = n.vector(0);
    Bits::join(128 / lane_bits, |i| vector.lane(lane_bits, i).sign()).zext(n.width())
}

fn test_bits<'a>(n: &Inputs<'a>, tested: u128) -> Bits<'a> {
    let (a, b) = (n.vector(0), n.vector(1) & n.constant(128, tested));
    let flags = Flags {
        carry: (!a & b).is_zero(),
        zero: (a & b).is_zero(),
        parity: n.constant(1, 0),
        sign: n.constant(1, 0),
        overflow: n.constant(1, 0),
    };
    flags.pack()
}
