//! Which bytes of its vector operands a node reads, given the bytes of it that are read.
//!
//! This relies on constants alone, so it holds however the other operands are simplified.

use super::instruction_of;
use crate::dag::{Graph, Node, Op, Value};
use crate::shuffle::positions::{
    ALL_BYTES, lane_positions, lane_starts, lanes_of, members, nonzero_bytes, positions_of,
    whole_lanes,
};
use cranelift_codegen::entity::SecondaryMap;

/// How the bytes of an operation's result depend on those of its operands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// Each bit on that bit alone.
    Bit,
    /// Each byte on those at or below it in its lane.
    Carry,
    /// Each lane on that lane alone.
    Lane,
}

/// `None` for an operation that is not known to keep lanes apart.
pub fn reach(op: Op) -> Option<Reach> {
    use Op::*;
    Some(match op {
        Band | Bor | Bxor | Bnot | Andn | Bitselect | Ternlog | Select => Reach::Bit,
        Iadd | Isub | Imul | Ineg => Reach::Carry,
        Umulhi | Smulhi | Iabs | Smin | Smax | Umin | Umax | Popcnt | Icmp | Pcmpeq | Pcmpgt
        | Ishl | Ushr | Sshr | Rotl | Rotr | Psllv | Psrlv | Psrav | AvgRound | UaddSat
        | SaddSat | UsubSat | SsubSat | SqmulRoundSat | X86Pmulhrsw | X86Pmaddubsw | Pmaddubsw
        | Pmaddwd | Pdpwssd | Pmuludq | Pmuldq | Psadbw | Blendv | Pblendv | Fadd | Fsub | Fmul
        | Fdiv | Fma | Sqrt | Fneg | Fabs | Fcopysign | Fmin | Fmax | MinOrSecond | MaxOrSecond
        | Ceil | Floor | Trunc | Nearest | Round | Fcmp | CmpMask | FcvtFromSint | FcvtFromUint
        | FcvtToSintSat | FcvtToUintSat | Cvtt | Cvttu => Reach::Lane,
        _ => return None,
    })
}

/// Whether each lane of the result is made from two neighbouring lanes' worth of an operand.
#[inline]
pub fn is_horizontal(op: Op) -> bool {
    use Op::*;
    matches!(
        op,
        Snarrow | Unarrow | Uunarrow | IaddPairwise | Hadd | Hsub | HaddSat | HsubSat
    )
}

/// The bytes of `operand`, a vector, that can affect the `demanded` ones of a node.
pub fn bytes_read(graph: &Graph, node: &Node, operand: Value, demanded: u16) -> u16 {
    if node.op == Op::Insertlane {
        return demanded & !lane_positions(node.imm as usize, node.ty.lane().bytes() as usize);
    }
    if let Some((instruction, operands)) = instruction_of(graph, node)
        && node.op != Op::Band
        && operands.contains(&operand)
        && graph.op(operand) != Op::Const
        && let Some(picks) = instruction.picks()
    {
        let own = |slot: usize| match operands[slot] == operand {
            true => picks.taken_from(slot),
            false => 0,
        };
        let numbers = members(demanded & (own(0) | own(1))).filter_map(|i| picks[i].number());
        return numbers.fold(0, |set, number| set | 1 << (number % 16));
    }
    let slots = (0..3).filter(|&slot| node.args[slot] == operand);
    slots.fold(0, |set, slot| {
        set | read_in_slot(graph, node, slot, demanded)
    })
}

fn read_in_slot(graph: &Graph, node: &Node, slot: usize, demanded: u16) -> u16 {
    use Op::*;
    let width = (node.ty.lane().bytes() as usize).max(1);
    let lanes = || lanes_of(demanded, width);
    let in_lanes = || whole_lanes(demanded, width);
    // The lanes in which the other of two operands is not a constant zero.
    let beside_nonzero = |width: usize| {
        let constant = graph.constant(node.args[slot ^ 1]);
        constant.map_or(ALL_BYTES, |bits| whole_lanes(nonzero_bytes(bits), width))
    };
    match (node.op, slot) {
        (Extractlane | LowLane, _) => lane_positions(node.imm as usize, width),
        _ if !node.ty.is_vector() => ALL_BYTES,
        (Psll | Psrl | Psra, 1) => lane_positions(0, 8),
        (FvpromoteLow | Cvtdq2pd | Cvtudq2pd, _) => positions_of(lanes(), 4),
        (Fvdemote | Cvttpd2dq, _) => positions_of(lanes(), 8),
        (FaddLow | FsubLow | FmulLow | FdivLow, 1) => in_lanes() & lane_positions(0, width),
        (Psll | Psrl | Psra | FaddLow | FsubLow | FmulLow | FdivLow, 0) => in_lanes(),
        (Pmuludq | Pmuldq, _) => in_lanes() & 0x0f0f,
        (Swizzle | X86Pshufb, 1) => demanded,
        (Band, _) => demanded & beside_nonzero(1),
        (Pmaddwd, _) => in_lanes() & beside_nonzero(2),
        (Pmaddubsw, _) => in_lanes() & beside_nonzero(1),
        (op, _) if is_horizontal(op) => positions_of(lanes() >> (slot * 8 / width), 2 * width),
        (op, _) => match reach(op) {
            Some(Reach::Bit) => demanded,
            _ if demanded == ALL_BYTES => ALL_BYTES,
            Some(Reach::Carry) => {
                (1..width).fold(demanded, |set, _| set | (set & !lane_starts(width)) >> 1)
            }
            Some(Reach::Lane) => in_lanes(),
            None => ALL_BYTES,
        },
    }
}

/// For each vector, the bytes that any user reads, in whichever block.
pub fn demanded_bytes(graph: &Graph) -> SecondaryMap<Value, u16> {
    let mut demanded = SecondaryMap::<Value, u16>::with_capacity(graph.len());
    let is_vector = |value| graph.ty(value).is_vector();
    // A set only grows, so a vector is visited at most 16 times.
    let reads_vectors_anyway = |&value: &Value| {
        !(is_vector(value) && graph.op(value).is_pure()) && graph.operands(value).any(is_vector)
    };
    let mut pending: Vec<Value> = graph.all_nodes().filter(reads_vectors_anyway).collect();
    while let Some(user) = pending.pop() {
        let (node, own) = (graph.node(user), demanded[user]);
        let mut read = |value: Value, bytes: u16| {
            if bytes & !demanded[value] != 0 {
                demanded[value] |= bytes;
                pending.push(value);
            }
        };
        if node.op == Op::Param && is_vector(user) {
            (graph.inputs(user).iter()).for_each(|&value| read(value, own));
        }
        for operand in graph.operands(user).filter(|&operand| is_vector(operand)) {
            match node.op.is_pure() {
                true => read(operand, bytes_read(graph, &node, operand, own)),
                false => read(operand, ALL_BYTES),
            }
        }
    }
    demanded
}
