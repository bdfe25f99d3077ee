//! The operations of `isle/nodes/generic.table` that scalars have.

use super::{Bits, Inputs, Meaning, Rounding, lanes};
use crate::dag::Op;

pub fn meaning(op: Op) -> Option<Meaning> {
    Some(match op {
        Op::Const => |n| n.constant(n.width(), n.node.imm),

        Op::Iadd => |n| n.lanewise(|[a, b]| a + b),
        Op::Isub => |n| n.lanewise(|[a, b]| a - b),
        Op::Imul => |n| n.lanewise(|[a, b]| a * b),
        Op::Umulhi => |n| n.lanewise(|[a, b]| a.umulhi(b)),
        Op::Smulhi => |n| n.lanewise(|[a, b]| a.smulhi(b)),
        Op::Ineg => |n| n.lanewise(|[a]| -a),
        Op::Iabs => |n| n.lanewise(|[a]| a.abs()),
        Op::Smin => |n| n.lanewise(|[a, b]| a.smin(b)),
        Op::Smax => |n| n.lanewise(|[a, b]| a.smax(b)),
        Op::Umin => |n| n.lanewise(|[a, b]| a.umin(b)),
        Op::Umax => |n| n.lanewise(|[a, b]| a.umax(b)),
        Op::Quotient => |n| n.args[0].udiv(n.args[1]),
        Op::Remainder => |n| n.args[0].urem(n.args[1]),
        Op::SignedQuotient => |n| n.args[0].sdiv(n.args[1]),
        Op::SignedRemainder => |n| n.args[0].srem(n.args[1]),

        Op::UaddOverflows => |n| test(n, |a, b| (a + b).ult(a)),
        Op::SaddOverflows => |n| test(n, |a, b| a.sum_overflows(b, a + b)),
        Op::UsubOverflows => |n| test(n, Bits::ult),
        Op::SsubOverflows => |n| test(n, |a, b| a.sum_overflows(!b, a - b)),
        Op::UmulOverflows => |n| test(n, Bits::umul_overflows),
        Op::SmulOverflows => |n| test(n, Bits::smul_overflows),

        Op::Band => |n| n.lanewise(|[a, b]| a & b),
        Op::Bor => |n| n.lanewise(|[a, b]| a | b),
        Op::Bxor => |n| n.lanewise(|[a, b]| a ^ b),
        Op::Bnot => |n| n.lanewise(|[a]| !a),
        Op::Bitselect => |n| n.lanewise(|[mask, a, b]| mask.bitselect(a, b)),
        Op::Ishl => |n| shift(n, |a, count| a << count),
        Op::Ushr => |n| shift(n, |a, count| a >> count),
        Op::Sshr => |n| shift(n, Bits::sshr),
        Op::Rotl => |n| shift(n, |a, count| a.funnel_left(a, count)),
        Op::Rotr => |n| shift(n, |a, count| a.funnel_right(a, count)),
        Op::Bitrev => |n| n.lanewise(|[a]| a.reversed(1)),
        Op::Bswap => |n| n.lanewise(|[a]| a.reversed(8)),
        Op::Clz => |n| n.lanewise(|[a]| a.leading_zeros()),
        Op::Cls => |n| n.lanewise(|[a]| a.sign().select(!a, a).leading_zeros() - a.like(1)),
        Op::Ctz => |n| n.lanewise(|[a]| a.trailing_zeros()),
        Op::Popcnt => |n| n.lanewise(|[a]| a.count_ones()),

        Op::Icmp => |n| test(n, |a, b| a.compare(n.node.imm(), b)),
        Op::Fcmp => |n| test(n, |a, b| a.fcompare(n.node.imm(), b)),
        Op::Select | Op::GuardedSelect => |n| choose(n, !n.args[0].is_zero()),
        Op::Bmask => |n| (!n.args[0].is_zero()).sext(n.width()),

        Op::Ireduce => |n| n.args[0].low(n.width()),
        Op::Uextend => |n| n.args[0].zext(n.width()),
        Op::Sextend => |n| n.args[0].sext(n.width()),
        Op::Iconcat => |n| n.args[0].below(n.args[1]),
        Op::Ihigh => |n| n.args[0].high(n.width()),
        Op::Bitcast => |n| n.register(0, n.width()),

        Op::Fadd => |n| n.lanewise(|[a, b]| a.fadd(b)),
        Op::Fsub => |n| n.lanewise(|[a, b]| a.fsub(b)),
        Op::Fmul => |n| n.lanewise(|[a, b]| a.fmul(b)),
        Op::Fdiv => |n| n.lanewise(|[a, b]| a.fdiv(b)),
        Op::Fma => |n| n.lanewise(|[a, b, c]| a.fma(b, c)),
        Op::Sqrt => |n| n.lanewise(|[a]| a.sqrt()),
        Op::Fneg => |n| n.lanewise(|[a]| a.fneg()),
        Op::Fabs => |n| n.lanewise(|[a]| a.with_sign(a.sized(1, 0))),
        Op::Fcopysign => |n| n.lanewise(|[a, b]| a.with_sign(b.sign())),
        Op::Fmin => |n| n.lanewise(|[a, b]| a.fmin(b)),
        Op::Fmax => |n| n.lanewise(|[a, b]| a.fmax(b)),
        Op::Ceil => |n| n.lanewise(|[a]| a.round(Rounding::Up)),
        Op::Floor => |n| n.lanewise(|[a]| a.round(Rounding::Down)),
        Op::Trunc => |n| n.lanewise(|[a]| a.round(Rounding::TowardsZero)),
        Op::Nearest => |n| n.lanewise(|[a]| a.round(Rounding::Nearest)),
        Op::Fpromote | Op::Fdemote => |n| n.args[0].float_to_float(n.width()),
        Op::FcvtFromSint => |n| n.converting(|[a]| a.int_to_float(true, n.lane_bits())),
        Op::FcvtFromUint => |n| n.converting(|[a]| a.int_to_float(false, n.lane_bits())),
        Op::FcvtToSintSat => |n| n.converting(|[a]| a.float_to_int_saturating(true, n.lane_bits())),
        Op::FcvtToUintSat => {
            |n| n.converting(|[a]| a.float_to_int_saturating(false, n.lane_bits()))
        }

        _ => return lanes::meaning(op),
    })
}

/// 0 or 1 for scalars, and a mask for vectors.
fn test<'a>(n: &Inputs<'a>, holds: impl Fn(Bits<'a>, Bits<'a>) -> Bits<'a>) -> Bits<'a> {
    n.converting(|[a, b]| match n.node.ty.is_vector() {
        true => holds(a, b).sext(n.lane_bits()),
        false => holds(a, b).zext(n.width()),
    })
}

fn shift<'a>(n: &Inputs<'a>, by: impl Fn(Bits<'a>, Bits<'a>) -> Bits<'a>) -> Bits<'a> {
    let count = n.args[1].modulo(n.lane_bits());
    n.lanewise(|[a]| by(a, count))
}

/// The second operand if the condition holds, else the third.
pub fn choose<'a>(n: &Inputs<'a>, condition: Bits<'a>) -> Bits<'a> {
    condition.select(n.register(1, n.width()), n.register(2, n.width()))
}
