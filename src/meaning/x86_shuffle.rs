//! The operations of `isle/nodes/x86_shuffle.table`.

use super::lanes::narrowing;
use super::{Bits, Inputs, Meaning};
use crate::dag::Op::{self, *};
use crate::shuffle::{Kind, Mask, picks};

pub fn meaning(op: Op) -> Option<Meaning> {
    Some(match op {
        InVector | Pshufd | Pshuflw | Pshufhw | Shufps | Insertps | UnpackLow | UnpackHigh
        | Blend | MergeLow | KeepLow | Broadcast | Palignr | Pslldq | Psrldq | UwidenQuarter
        | UwidenEighth | SwidenQuarter | SwidenEighth => moved_bytes,
        LowLane => |n| n.register(0, n.width()),
        Vpermi2b => |n| {
            let (indices, a, b) = (n.vector(0), n.vector(1), n.vector(2));
            Bits::join(16, |position| {
                let index = indices.lane(8, position);
                (index.bit(4)).select(b.lane_at(8, index), a.lane_at(8, index))
            })
        },

        Hadd => |n| narrowing(n, |pair, w| pair.low(w).fadd(pair.high(w))),
        Hsub => |n| match n.node.ty.is_float() {
            true => narrowing(n, |pair, w| pair.low(w).fsub(pair.high(w))),
            false => narrowing(n, |pair, w| pair.low(w) - pair.high(w)),
        },
        HaddSat => |n| narrowing(n, |pair, w| saturating(pair, w, |even, odd| even + odd)),
        HsubSat => |n| narrowing(n, |pair, w| saturating(pair, w, |even, odd| even - odd)),

        FaddLow => |n| in_low_lane(n, Bits::fadd),
        FsubLow => |n| in_low_lane(n, Bits::fsub),
        FmulLow => |n| in_low_lane(n, Bits::fmul),
        FdivLow => |n| in_low_lane(n, Bits::fdiv),
        _ => return None,
    })
}

type Operation<'a> = fn(Bits<'a>, Bits<'a>) -> Bits<'a>;

fn moved_bytes<'a>(n: &Inputs<'a>) -> Bits<'a> {
    let mask = picks(&n.node).unwrap_or(Mask::ANY);
    let sources = [n.vector(0), n.vector(n.args.len() - 1)];
    let byte = |number: usize| sources[number / 16].lane(8, number as u32 % 16);
    Bits::join(16, |position| match mask[position as usize].kind() {
        Kind::Byte(number) => byte(number),
        Kind::Sign(number) => byte(number).sign().sext(8),
        Kind::Zero => n.constant(8, 0),
        Kind::Unknown => n.undefined(8),
    })
}

fn saturating<'a>(pair: Bits<'a>, width: u32, operation: Operation<'a>) -> Bits<'a> {
    let [even, odd] = [pair.low(width), pair.high(width)].map(|lane| lane.sext(width + 1));
    operation(even, odd).saturate_signed(width)
}

fn in_low_lane<'a>(n: &Inputs<'a>, operation: Operation<'a>) -> Bits<'a> {
    let (a, width) = (n.vector(0), n.lane_bits());
    operation(a.low(width), n.register(1, width)).below(a.high(128 - width))
}
