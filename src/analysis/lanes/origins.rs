//! Reads masks, shifts, packs, extensions and inserts as the shuffles that they are.

use crate::analysis::{Facts, KnownBits};
use crate::dag::{Graph, Node, Op, Value};
use crate::shuffle::{Instruction, Kind, Mask, Pick};
use crate::types::low_bits;
use smallvec::SmallVec;

/// The most nodes that [`Origins::trace`] looks through.
const MAX_STEPS: usize = 24;

/// Where one byte comes from. A value may be a scalar.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Origin {
    /// Nobody asked.
    Any,
    Constant(u8),
    Byte(Value, u8),
    /// Eight copies of that byte's top bit.
    Sign(Value, u8),
}

impl Origin {
    pub fn value(self) -> Option<Value> {
        match self {
            Origin::Byte(value, _) | Origin::Sign(value, _) => Some(value),
            Origin::Any | Origin::Constant(_) => None,
        }
    }

    fn sign(self) -> Origin {
        match self {
            Origin::Byte(value, index) => Origin::Sign(value, index),
            Origin::Constant(byte) => Origin::Constant((byte as i8 >> 7) as u8),
            other => other,
        }
    }

    fn of(graph: &Graph, value: Value, index: usize) -> Origin {
        match graph.constant(value) {
            Some(bits) => Origin::Constant(bits.to_le_bytes()[index]),
            None => Origin::Byte(value, index as u8),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Origins(pub [Origin; 16]);

impl Origins {
    /// The bytes of a value itself, at these positions.
    pub fn of(graph: &Graph, value: Value, positions: u16) -> Origins {
        Origins(std::array::from_fn(|i| match positions >> i & 1 {
            0 => Origin::Any,
            _ => Origin::of(graph, value, i),
        }))
    }

    /// These bytes of a value in terms of its operands, if it only moves them.
    pub fn of_operands(
        graph: &Graph,
        facts: &mut Facts,
        value: Value,
        positions: u16,
    ) -> Option<Origins> {
        let mut origins = read(graph, facts, value)?;
        for (i, origin) in origins.iter_mut().enumerate() {
            match positions >> i & 1 {
                0 => *origin = Origin::Any,
                _ => (*origin != Origin::Any).then_some(())?,
            }
        }
        Some(Origins(origins))
    }

    /// The same bytes, followed as far back as they go, whatever else uses the nodes between.
    pub fn trace(self, graph: &Graph, facts: &mut Facts) -> Origins {
        let next = |origins: &Origins| origins.step(graph, facts);
        let steps = std::iter::successors(Some(self), next);
        steps.take(MAX_STEPS).last().unwrap_or(self)
    }

    /// Looks through one of the sources, if any only moves bytes.
    pub fn step(&self, graph: &Graph, facts: &mut Facts) -> Option<Origins> {
        (self.sources().iter()).find_map(|&source| self.through(graph, facts, source))
    }

    /// The same bytes of other values.
    pub fn renamed(&self, graph: &Graph, rename: impl Fn(Value) -> Value) -> Origins {
        Origins(self.0.map(|origin| match origin {
            Origin::Byte(value, i) => Origin::of(graph, rename(value), i.into()),
            Origin::Sign(value, i) => Origin::of(graph, rename(value), i.into()).sign(),
            other => other,
        }))
    }

    /// The values that bytes come from, in order of appearance.
    pub fn sources(&self) -> SmallVec<[Value; 4]> {
        let mut sources = SmallVec::new();
        let mut last = None;
        for origin in self.0 {
            if let Origin::Byte(value, _) | Origin::Sign(value, _) = origin
                && last.replace(value) != Some(value)
                && !sources.contains(&value)
            {
                sources.push(value);
            }
        }
        sources
    }

    /// Whether no dword has bytes from two values.
    pub fn moves_dwords(&self) -> bool {
        self.0.chunks(4).all(|dword| {
            let mut values = dword.iter().filter_map(|origin| origin.value());
            values
                .next()
                .is_none_or(|first| values.all(|value| value == first))
        })
    }

    /// The bytes of `source` that are used, one bit each.
    pub fn used(&self, source: Value) -> u16 {
        self.0.iter().fold(0, |set, origin| match *origin {
            Origin::Byte(value, i) | Origin::Sign(value, i) if value == source => set | 1 << i,
            _ => set,
        })
    }

    /// The same bytes in terms of the operands of `source`, if it only moves those that are used.
    pub fn through(&self, graph: &Graph, facts: &mut Facts, source: Value) -> Option<Origins> {
        let inner = read(graph, facts, source)?;
        let mut result = *self;
        for origin in result.0.iter_mut().filter(|o| o.value() == Some(source)) {
            *origin = match *origin {
                Origin::Byte(_, index) => inner[usize::from(index)],
                Origin::Sign(_, index) => inner[usize::from(index)].sign(),
                other => other,
            };
            if *origin == Origin::Any {
                return None;
            }
        }
        Some(result)
    }
}

/// A node as an instruction of the shuffle search, with the operands that are not its control.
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

/// The origin of each byte among a node's operands, or [`Origin::Any`] if it is computed.
fn read(graph: &Graph, facts: &mut Facts, value: Value) -> Option<[Origin; 16]> {
    use Op::*;
    let node = graph.node(value);
    let [a, b, c] = node.args;
    let (mask, operands) = match node.op {
        _ if !node.ty.is_vector() => (scalar(graph, &node)?, [a, a]),
        Band | Bor | Bxor | Andn => {
            let known = [a, b].map(|operand| facts.known_bits(graph, operand));
            return Some(logic(graph, &node, known));
        }
        Bitselect => {
            let known = facts.known_bits(graph, a);
            let (ones, zeros) = (known.ones.to_le_bytes(), known.zeros.to_le_bytes());
            let choose = |i| match (ones[i], zeros[i]) {
                (0xff, _) => Pick::byte(i),
                (_, 0xff) => Pick::byte(16 + i),
                _ => Pick::ANY,
            };
            (Mask::from_fn(choose), [b, c])
        }
        Snarrow | Unarrow | Uunarrow => {
            let known = [a, b].map(|operand| facts.known_bits(graph, operand));
            (narrowed(&node, known), [a, b])
        }
        _ => {
            let (instruction, operands) = instruction_of(graph, &node)?;
            (instruction.picks()?, operands)
        }
    };
    let byte = |number: usize| Origin::of(graph, operands[number / 16], number % 16);
    Some(mask.0.map(|pick| match pick.kind() {
        Kind::Byte(number) => byte(number),
        Kind::Sign(number) => byte(number).sign(),
        Kind::Zero => Origin::Constant(0),
        Kind::Unknown => Origin::Any,
    }))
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
    Some(Mask::from_fn(|i| match node.op {
        _ if i >= size => Pick::ANY,
        Op::Uextend if i >= operand_size => Pick::ZERO,
        Op::Sextend if i >= operand_size => Pick::byte(operand_size - 1).sign(),
        _ => Pick::byte(start + i),
    }))
}

fn logic(graph: &Graph, node: &Node, [a, b]: [KnownBits; 2]) -> [Origin; 16] {
    let a = if node.op == Op::Andn { !a } else { a };
    // The bits that are zero, that are one, and in which the result is each operand.
    let sets = match node.op {
        Op::Bor => [
            a.zeros & b.zeros,
            a.ones | b.ones,
            b.zeros | a.ones,
            a.zeros | b.ones,
        ],
        Op::Bxor => [a.zeros & b.zeros, 0, b.zeros, a.zeros],
        Op::Andn => [a.zeros | b.zeros, 0, 0, a.ones | b.zeros],
        _ => [a.zeros | b.zeros, 0, b.ones | a.zeros, a.ones | b.zeros],
    }
    .map(u128::to_le_bytes);
    std::array::from_fn(|i| match sets.iter().position(|set| set[i] == 0xff) {
        Some(0) => Origin::Constant(0),
        Some(1) => Origin::Constant(0xff),
        Some(set) => Origin::of(graph, node.args[set - 2], i),
        None => Origin::Any,
    })
}

/// A lane that cannot saturate is its low half.
fn narrowed(node: &Node, operands: [KnownBits; 2]) -> Mask {
    let (size, bits) = (node.ty.lane().bytes() as usize, node.ty.lane_bits());
    Mask::from_fn(|i| {
        let (known, start) = (operands[i / 8], i % 8 / size * 2 * size);
        let above = 8 * start as u32 + bits;
        let unchanged = match node.op {
            Op::Snarrow => known.repeats >> (above - 1),
            _ => known.zeros >> above,
        };
        match !unchanged & low_bits(bits) {
            0 => Pick::byte(i / 8 * 16 + start + i % size),
            _ => Pick::ANY,
        }
    })
}
