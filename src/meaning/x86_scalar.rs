//! The operations of `isle/nodes/x86_scalar.table`.

use super::generic::choose;
use super::{Bits, Flags, Inputs, Meaning, Rounding};
use crate::dag::Op;
use cranelift_codegen::ir::condcodes::FloatCC::{self, *};

pub fn meaning(op: Op) -> Option<Meaning> {
    Some(match op {
        Op::Cmp => |n| Flags::of_difference(n.args[0], n.args[1], n.constant(1, 0)).pack(),
        Op::Test => |n| Flags::of_logic(n.args[0] & n.args[1]).pack(),
        Op::AddFlags => |n| Flags::of_sum(n.args[0], n.args[1], n.constant(1, 0)).pack(),
        Op::NegFlags => {
            |n| Flags::of_difference(n.args[0].like(0), n.args[0], n.constant(1, 0)).pack()
        }
        Op::Adc => |n| n.args[0] + n.args[1] + carry(n).zext(n.width()),
        Op::AdcFlags => |n| Flags::of_sum(n.args[0], n.args[1], carry(n)).pack(),
        Op::Sbb => |n| n.args[0] - n.args[1] - carry(n).zext(n.width()),
        Op::SbbFlags => |n| Flags::of_difference(n.args[0], n.args[1], carry(n)).pack(),
        Op::UmulFlags => |n| product_flags(n.args[0].umul_overflows(n.args[1])),
        Op::SmulFlags => |n| product_flags(n.args[0].smul_overflows(n.args[1])),
        Op::Bt => |n| {
            let index = n.args[1].modulo(n.args[0].width());
            Flags::only_carry((n.args[0] >> index).bit(0)).pack()
        },
        Op::Ucomis => |n| {
            let holds = |cc| n.args[0].fcompare(cc, n.args[1]);
            let flags = Flags {
                carry: holds(UnorderedOrLessThan),
                parity: holds(Unordered),
                zero: holds(UnorderedOrEqual),
                sign: n.constant(1, 0),
                overflow: n.constant(1, 0),
            };
            flags.pack()
        },

        Op::Setcc => |n| condition(n).zext(n.width()),
        Op::Cmov | Op::GuardedCmov => |n| choose(n, condition(n)),
        Op::Address | Op::Lea => address,

        Op::Shl => |n| n.args[0] << n.args[1].modulo(32),
        Op::Shr => |n| n.args[0] >> n.args[1].modulo(32),
        Op::Sar => |n| n.args[0].sshr(n.args[1].modulo(32)),
        Op::Shld => |n| n.args[0].funnel_left(n.args[1], n.args[2]),
        Op::Shrd => |n| n.args[0].funnel_right(n.args[1], n.args[2]),
        Op::Bsf => |n| n.lanewise(|[fallback, a]| a.is_zero().select(fallback, a.trailing_zeros())),
        Op::Bsr => |n| {
            let top = n.constant(n.width(), (n.width() - 1).into());
            n.lanewise(|[fallback, a]| a.is_zero().select(fallback, top - a.leading_zeros()))
        },
        Op::Andn => |n| n.lanewise(|[a, b]| !a & b),
        Op::WideQuotient => |n| wide_division(n, Bits::udiv),
        Op::WideRemainder => |n| wide_division(n, Bits::urem),

        Op::MinOrSecond => |n| n.lanewise(|[a, b]| a.fcompare(LessThan, b).select(a, b)),
        Op::MaxOrSecond => |n| n.lanewise(|[a, b]| a.fcompare(GreaterThan, b).select(a, b)),
        Op::CmpMask => |n| {
            n.lanewise(|[a, b]| match PREDICATES[n.node.imm as usize % 16] {
                Ok(cc) => a.fcompare(cc, b).sext(a.width()),
                Err(always) => n.constant(1, always.into()).sext(a.width()),
            })
        },
        Op::Round => |n| {
            use Rounding::*;
            let mode = [Nearest, Down, Up, TowardsZero][n.node.imm as usize % 4];
            n.lanewise(|[a]| a.round(mode))
        },
        Op::Cvtt => |n| n.converting(|[a]| a.float_to_int_or_min(n.lane_bits())),

        _ => return None,
    })
}

/// The predicates of `cmpps`, of which two are constant.
const PREDICATES: [Result<FloatCC, bool>; 16] = [
    Ok(Equal),
    Ok(LessThan),
    Ok(LessThanOrEqual),
    Ok(Unordered),
    Ok(NotEqual),
    Ok(UnorderedOrGreaterThanOrEqual),
    Ok(UnorderedOrGreaterThan),
    Ok(Ordered),
    Ok(UnorderedOrEqual),
    Ok(UnorderedOrLessThan),
    Ok(UnorderedOrLessThanOrEqual),
    Err(false),
    Ok(OrderedNotEqual),
    Ok(GreaterThanOrEqual),
    Ok(GreaterThan),
    Err(true),
];

fn carry<'a>(n: &Inputs<'a>) -> Bits<'a> {
    Flags::unpack(n.args[2]).carry
}

fn condition<'a>(n: &Inputs<'a>) -> Bits<'a> {
    Flags::unpack(n.args[0]).satisfy(n.node.imm())
}

fn product_flags(overflow: Bits<'_>) -> Bits<'_> {
    let flags = Flags {
        overflow,
        ..Flags::only_carry(overflow)
    };
    flags.pack()
}

/// Keeps only as much of the shift and the displacement as an instruction can hold.
fn address<'a>(n: &Inputs<'a>) -> Bits<'a> {
    let (shift, displacement) = n.node.imm_pair::<u64, u64>();
    let displacement = n.constant(32, displacement.into()).sext(n.width());
    n.lanewise(|[base, index]| base + (index << (shift % 4) as u32) + displacement)
}

fn wide_division<'a>(n: &Inputs<'a>, divide: fn(Bits<'a>, Bits<'a>) -> Bits<'a>) -> Bits<'a> {
    n.lanewise(|[high, low, divisor]| {
        let result = divide(low.below(high), divisor.zext(128)).low(64);
        high.ult(divisor).select(result, n.undefined(64))
    })
}
