//! What is known about the nodes of `isle/nodes/x86_vector.table`.

use super::KnownBits;
use crate::dag::{Node, Op};

/// The fact about a node, given those about its operands, or `None` if it is not one of these.
pub fn transfer(node: &Node, operands: &[KnownBits; 3]) -> Option<KnownBits> {
    let (ty, width) = (node.ty, node.ty.lane_bits());
    let &[a, b, c] = operands;
    let binary = |lane: &dyn Fn(KnownBits, KnownBits) -> KnownBits| {
        KnownBits::lanewise(ty, [a, b], |[a, b]| lane(a, b))
    };
    let signed_product = |a: KnownBits, b: KnownBits, offset| {
        let [a, b] = [a, b].map(|factor| factor.field(offset, width / 2).sign_extend(width));
        a.times(b)
    };
    Some(match node.op {
        Op::Pcmpeq | Op::Pcmpgt => KnownBits::mask(width).splat(ty),
        Op::Pblendv => binary(&KnownBits::either),
        Op::Ternlog if node.imm == 0xca => a & b | !a & c,
        Op::Psrl | Op::Psrlv => binary(&|a, _| KnownBits::at_most(width, a.possible())),
        Op::Psra | Op::Psrav => binary(&|a, _| KnownBits::with_sign_bits(width, a.sign_bits())),
        Op::Pmuludq => binary(&|a, b| {
            let [a, b] = [a, b].map(|factor| factor.field(0, 32).zero_extend(64));
            a.times(b)
        }),
        Op::Pmuldq => binary(&|a, b| signed_product(a, b, 0)),
        Op::Pmaddwd => binary(&|a, b| signed_product(a, b, 0).plus(signed_product(a, b, 16))),
        Op::Psadbw => KnownBits::at_most(width, 8 * 255).splat(ty),
        Op::Pmovmskb => KnownBits::at_most(width, 0xffff),
        Op::Movmskps => KnownBits::at_most(width, 0xf),
        Op::Movmskpd => KnownBits::at_most(width, 0x3),
        Op::Cvttpd2dq => KnownBits::unknown(64).zero_extend(128),
        _ => return None,
    })
}
