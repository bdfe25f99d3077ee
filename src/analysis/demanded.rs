//! Which bits of its operands a node reads, given the bits of it that are read.

use crate::dag::{Graph, Node, Op, Value};
use crate::types::{Type, low_bits};
use cranelift_codegen::entity::SecondaryMap;

/// For each value in a general register, the bits that some effect depends on.
pub fn everywhere(graph: &Graph) -> SecondaryMap<Value, u64> {
    let mut demanded = SecondaryMap::<Value, u64>::new();
    demanded.resize(graph.len());
    let mut pending: Vec<_> = graph.effects().collect();
    pending.iter().for_each(|&root| demanded[root] = u64::MAX);
    while let Some(value) = pending.pop() {
        let (node, bits) = (graph.node(value), u128::from(demanded[value]));
        let mut demand = |input: Value, read: Option<u128>| {
            let new = match (graph.ty(input), read) {
                (ty, Some(read)) if ty.in_gpr() => (read & ty.mask()) as u64,
                (_, Some(0)) => 0,
                (ty, _) if ty.in_gpr() => ty.mask() as u64,
                _ => u64::MAX,
            };
            if new & !demanded[input] != 0 {
                demanded[input] |= new;
                pending.push(input);
            }
        };
        let bits = node.ty.in_gpr().then(|| bits & node.ty.mask());
        if node.op == Op::Param {
            (graph.inputs(value).iter()).for_each(|&argument| demand(argument, bits));
        }
        for (index, operand) in graph.operands(value).enumerate() {
            demand(
                operand,
                bits.and_then(|bits| bits_read(graph, &node, index, bits)),
            );
        }
    }
    demanded
}

/// The bits of an operand that can affect the `demanded` ones, or `None` for all of them.
/// It relies on constants alone, so it holds however the other operands are simplified.
pub fn bits_read(graph: &Graph, node: &Node, index: usize, demanded: u128) -> Option<u128> {
    use Op::*;
    let (ty, width) = (node.ty, node.ty.lane_bits());
    let source = graph.ty(node.args[0]);
    let second = graph.constant(node.args[1]);
    Some(match (node.op, index) {
        (Band, 0) => demanded & second.unwrap_or(u128::MAX),
        (Bor, 0) => demanded & !second.unwrap_or(0),
        (Band | Bor | Bxor | Bnot | Andn | Bitselect | Bitcast | Fneg, _) => demanded,
        (Select | Cmov | Blendv, 1 | 2) | (Ireduce | Uextend | AnyExtend | ScalarToVector, _) => {
            demanded
        }
        (Iadd | Isub | Imul | Ineg, _) => carried_into(ty, demanded),
        (Ishl | Ushr | Sshr | Rotl | Rotr, 1) => (width - 1).into(),
        (Ishl | Ushr | Sshr | Rotl, 0) => match second {
            Some(count) => each_lane(ty, demanded, |lane| unshifted(node, lane, count as u32)),
            None if node.op == Ishl => carried_into(ty, demanded),
            None => return None,
        },
        (Bswap, _) => demanded.swap_bytes() >> (128 - width),
        (Sextend, _) if demanded > source.mask() => demanded | signs(source),
        (Sextend, _) => demanded,
        (Fabs | Fcopysign, 0) => demanded & !signs(ty),
        (Fcopysign, 1) => demanded & signs(ty),
        (Splat, _) => (0..ty.lanes()).fold(0, |any, lane| any | ty.lane_of(demanded, lane)),
        (Extractlane, _) => demanded << lane_offset(node),
        (Insertlane, 0) => demanded & !(ty.lane_mask() << lane_offset(node)),
        (Insertlane, 1) => demanded >> lane_offset(node),
        (Snarrow, _) if demanded & !signs(ty) == 0 => signs(ty.widened()?),
        _ => return None,
    })
}

/// The bits of a lane that a constant shift or rotate moves into `demanded`.
fn unshifted(shift: &Node, demanded: u128, count: u32) -> u128 {
    let width = shift.ty.lane_bits();
    match shift.op {
        Op::Ishl => demanded >> count,
        Op::Rotl => demanded >> count | demanded.unbounded_shl(width - count),
        Op::Sshr if demanded > low_bits(width - count) => demanded << count | 1 << (width - 1),
        _ => demanded << count,
    }
}

/// The bits of a sum's operands that can reach these, by way of carries.
pub fn carried_into(ty: Type, demanded: u128) -> u128 {
    each_lane(ty, demanded, up_to_highest)
}

pub fn up_to_highest(bits: u128) -> u128 {
    low_bits(128 - bits.leading_zeros())
}

/// The top bit of every lane.
pub fn signs(ty: Type) -> u128 {
    ty.splat(!(ty.lane_mask() >> 1))
}

/// The first bit of the lane that a node inserts or extracts.
pub fn lane_offset(node: &Node) -> u32 {
    node.imm as u32 * node.ty.lane_bits()
}

fn each_lane(ty: Type, bits: u128, change: impl Fn(u128) -> u128) -> u128 {
    (0..ty.lanes()).fold(0, |all, lane| {
        all | (change(ty.lane_of(bits, lane)) & ty.lane_mask()) << (lane * ty.lane_bits())
    })
}
