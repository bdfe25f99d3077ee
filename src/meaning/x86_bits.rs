//! The operations of `isle/nodes/x86_bits.table`.

use super::{Bits, Inputs, Meaning};
use crate::dag::Op;

pub fn meaning(op: Op) -> Option<Meaning> {
    Some(match op {
        Op::AnyExtend => |n| n.register(0, n.width()),

        Op::Blsi => |n| n.lanewise(|[a]| a & -a),
        Op::Blsr => |n| n.lanewise(|[a]| a & (a - a.like(1))),
        Op::Blsmsk => |n| n.lanewise(|[a]| a ^ (a - a.like(1))),
        Op::Bzhi => |n| n.args[0] & !(!n.args[0].like(0) << n.args[1].low(8).zext(n.width())),
        Op::Bts => |n| n.args[0] | indexed_bit(n),
        Op::Btr => |n| n.args[0] & !indexed_bit(n),
        Op::Btc => |n| n.args[0] ^ indexed_bit(n),

        Op::BlendBySign => |n| n.lanewise(|[a, b, mask]| mask.sign().select(b, a)),

        Op::Fmsub => |n| n.lanewise(|[a, b, c]| a.fma(b, c.fneg())),
        Op::Fnmadd => |n| n.lanewise(|[a, b, c]| a.fneg().fma(b, c)),
        Op::Fnmsub => |n| n.lanewise(|[a, b, c]| a.fneg().fma(b, c.fneg())),

        _ => return None,
    })
}

fn indexed_bit<'a>(n: &Inputs<'a>) -> Bits<'a> {
    n.args[0].like(1) << n.args[1].modulo(n.width())
}
