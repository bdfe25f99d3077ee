//! Reads masks, shifts, packs, extensions and inserts as the shuffles that they are.

use crate::analysis::{Facts, KnownBits};
use crate::dag::{Graph, Node, Op, Value};
use crate::shuffle::positions::{full_bytes, lane_positions};
use crate::shuffle::{Instruction, Mask, Pick};
use crate::types::low_bits;

/// What one node does to the bytes of its operands.
pub struct Moves {
    /// [`Pick::ANY`] for each byte that is computed.
    pub picks: Mask,
    pub operands: [Value; 2],
}

impl Moves {
    /// A byte of all ones, which only a `bor` picks.
    pub const ONES: Pick = Pick::byte(16 * Pick::CONSTANT_SOURCE);

    /// `None` for an operation that computes every byte, whatever its operands are.
    pub fn of(graph: &Graph, facts: &mut Facts, value: Value) -> Option<Moves> {
        use Op::*;
        let node = graph.node(value);
        let [a, b, c] = node.args;
        let mut known = |operand| facts.known_bits(graph, operand);
        let (picks, operands) = match node.op {
            _ if !node.ty.is_vector() => (scalar(graph, &node)?, [a, a]),
            Band | Bor | Bxor | Andn => (logic(node.op, known(a), known(b)), [a, b]),
            Bitselect => (chosen(known(a)), [b, c]),
            Snarrow | Unarrow | Uunarrow => (narrowed(&node, [known(a), known(b)]), [a, b]),
            _ => {
                let (instruction, operands) = instruction_of(graph, &node)?;
                (instruction.picks()?, operands)
            }
        };
        Some(Moves { picks, operands })
    }

    /// Whether none of these bytes is computed.
    pub fn cover(&self, positions: u16) -> bool {
        self.picks.positions_of(Pick::ANY) & positions == 0
    }
}

/// A node as an instruction of the shuffle search, with the operands that are not its control.
#[inline]
pub fn instruction_of(graph: &Graph, node: &Node) -> Option<(Instruction, [Value; 2])> {
    use Op::*;
    let [a, b, c] = node.args;
    let (op, control, operands) = match node.op {
        Ishl | Ushr | Sshr | Rotl | Rotr | Band | Swizzle | X86Pshufb => {
            (node.op, graph.constant(b)?, [a, a])
        }
        Pblendv => (Pblendv, graph.constant(c)?, [a, b]),
        Blendv => (Pblendv, graph.constant(a)?, [c, b]),
        Vpermi2b => (Vpermi2b, graph.constant(a)?, [b, c]),
        op => (op, node.imm, [a, b]),
    };
    Some((Instruction::new(op, node.ty, control), operands))
}

/// Whether a scalar is a lane of a vector, but for a few casts and changes of width.
pub fn leaves_vector(graph: &Graph, mut value: Value) -> bool {
    use Op::*;
    for _ in 0..3 {
        match graph.op(value) {
            Extractlane | LowLane | Bitcast => return true,
            Ireduce | Uextend | Sextend => value = graph.node(value).args[0],
            _ => break,
        }
    }
    false
}

/// The steps between a lane of one vector and a lane of another.
fn scalar(graph: &Graph, node: &Node) -> Option<Mask> {
    let from = graph.ty(node.args[0]);
    let (size, operand_size) = (node.ty.bytes() as usize, from.bytes() as usize);
    let start = match node.op {
        Op::Extractlane | Op::LowLane => node.imm as usize * size,
        Op::Bitcast | Op::Ireduce | Op::Uextend | Op::Sextend if from.vector().is_some() => 0,
        _ => return None,
    };
    let copied = Mask::from_fn(|i| Pick::byte(start + i));
    let above_operand = !lane_positions(0, operand_size);
    let extended = match node.op {
        Op::Uextend => copied.with(above_operand, Pick::ZERO),
        Op::Sextend => copied.with(above_operand, Pick::byte(operand_size - 1).sign()),
        _ => copied,
    };
    Some(extended.with(!lane_positions(0, size), Pick::ANY))
}

fn logic(op: Op, a: KnownBits, b: KnownBits) -> Mask {
    let a = if op == Op::Andn { !a } else { a };
    // The bits in which the result is zero, is one, and is each operand.
    let (zeros, ones, first, second) = match op {
        Op::Bor => (
            a.zeros & b.zeros,
            a.ones | b.ones,
            b.zeros | a.ones,
            a.zeros | b.ones,
        ),
        Op::Bxor => (a.zeros & b.zeros, 0, b.zeros, a.zeros),
        Op::Andn => (a.zeros | b.zeros, 0, 0, a.ones | b.zeros),
        _ => (a.zeros | b.zeros, 0, b.ones | a.zeros, a.ones | b.zeros),
    };
    if zeros | ones | first | second == 0 {
        return Mask::ANY;
    }
    (in_place(first, second))
        .with(full_bytes(ones), Moves::ONES)
        .with(full_bytes(zeros), Pick::ZERO)
}

fn chosen(condition: KnownBits) -> Mask {
    in_place(condition.ones, condition.zeros)
}

/// The bytes of an operation whose result has these bits of each operand.
fn in_place(first: u128, second: u128) -> Mask {
    (Mask::ANY.with_bytes_of(full_bytes(second), &Mask::of_source(1)))
        .with_bytes_of(full_bytes(first), &Mask::of_source(0))
}

/// A lane that cannot saturate is its low half.
fn narrowed(node: &Node, operands: [KnownBits; 2]) -> Mask {
    let (size, bits) = (node.ty.lane().bytes() as usize, node.ty.lane_bits());
    let mut picks = Mask::ANY;
    for (operand, known) in operands.iter().enumerate() {
        let dropped = match node.op {
            Op::Snarrow => known.repeats >> (bits - 1),
            _ => known.zeros >> bits,
        };
        for start in (0..16).step_by(2 * size) {
            if !(dropped >> (8 * start)) & low_bits(bits) == 0 {
                for i in 0..size {
                    picks[8 * operand + start / 2 + i] = Pick::byte(16 * operand + start + i);
                }
            }
        }
    }
    picks
}
