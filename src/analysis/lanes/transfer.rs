//! What is known about `shuffle` and the nodes of `isle/nodes/x86_shuffle.table`.

use crate::analysis::KnownBits;
use crate::dag::{Node, Op};
use crate::shuffle::{Instruction, Kind, Mask, Pick, picks};

/// The fact about a node that moves lanes, or `None` if it is not one of these.
pub fn transfer(node: &Node, &[a, b, c]: &[KnownBits; 3]) -> Option<KnownBits> {
    let steered = |control: KnownBits| Instruction::new(node.op, node.ty, control.value()?).picks();
    Some(match node.op {
        Op::LowLane => a.field(0, node.ty.bits()),
        Op::X86Pshufb | Op::Swizzle => moved(&steered(b)?, [a, a]),
        Op::Vpermi2b => moved(&steered(a)?, [b, c]),
        _ => moved(&picks(node)?, [a, b]),
    })
}

fn moved(mask: &Mask, operands: [KnownBits; 2]) -> KnownBits {
    let sets =
        operands.map(|known| [known.zeros, known.ones, known.repeats].map(u128::to_le_bytes));
    let [mut zeros, mut ones, mut repeats] = [[0u8; 16]; 3];
    for at in 0..16 {
        let (pick, next) = (mask[at], mask.0.get(at + 1).copied().unwrap_or(Pick::ANY));
        let of = |number: usize| sets[number / 16].map(|set| set[number % 16]);
        let spread = |bits: u8| (bits as i8 >> 7) as u8;
        [zeros[at], ones[at], repeats[at]] = match pick.kind() {
            // The top bit keeps its link upwards only if the next byte came along.
            Kind::Byte(number) if next == Pick::byte(number + 1) => of(number),
            Kind::Byte(number) => [of(number)[0], of(number)[1], of(number)[2] & 0x7f],
            Kind::Sign(number) => [spread(of(number)[0]), spread(of(number)[1]), 0x7f],
            Kind::Zero => [0xff, 0, 0],
            Kind::Unknown => [0; 3],
        };
        let is_uniform = pick == next && repeats[at] & 0x7f == 0x7f;
        if pick.number().is_some() && (is_uniform || next == pick.sign()) {
            repeats[at] |= 0x80;
        }
    }
    let [zeros, ones, repeats] = [zeros, ones, repeats].map(u128::from_le_bytes);
    KnownBits::new(128, zeros, ones, repeats)
}
