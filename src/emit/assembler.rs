//! Collects encoded instructions, and gives jumps and padding their sizes at the end.

use crate::cond::Cond;
use crate::table::{Table, elements};
use iced_x86::Code;

/// Each round can only shorten jumps, so stopping early is safe, and keeps this linear.
const RELAXATION_ROUNDS: usize = 4;

const SHORT_JUMP_BYTES: u8 = 2;

/// The no-ops of each length that both Intel and AMD recommend.
const NOPS: [&[u8]; 9] = [
    &[0x90],
    &[0x66, 0x90],
    &[0x0f, 0x1f, 0x00],
    &[0x0f, 0x1f, 0x40, 0x00],
    &[0x0f, 0x1f, 0x44, 0x00, 0x00],
    &[0x66, 0x0f, 0x1f, 0x44, 0x00, 0x00],
    &[0x0f, 0x1f, 0x80, 0x00, 0x00, 0x00, 0x00],
    &[0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
    &[0x66, 0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
];

/// A place in the code, whose offset is known only once [`Assembler::finish`] has run.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Label(pub u32);

#[derive(Clone, Copy, Default, PartialEq)]
struct Position {
    /// The bytes of fixed size before it.
    fixed: u32,
    /// The gaps before it.
    gaps: u32,
}

/// Bytes whose number depends on where things end up.
struct Gap {
    fixed: u32,
    size: u8,
    filler: Filler,
}

#[derive(Clone, Copy)]
enum Filler {
    Jump(Option<Cond>, Label),
    /// No-ops up to this alignment, unless that would take more than the gap's size.
    Align(u32),
}

/// A 32-bit field that holds `target - origin + addend`.
struct Distance {
    field: Label,
    target: Label,
    origin: Label,
    addend: i32,
}

elements!(Position, Gap, Distance);

pub struct Assembler {
    /// All but the gaps.
    fixed: Table<u8>,
    gaps: Table<Gap>,
    labels: Table<Position>,
    distances: Table<Distance>,
}

pub struct Assembled {
    pub bytes: Vec<u8>,
    /// By the labels' numbers.
    pub offsets: Table<u32>,
}

impl Assembler {
    /// The first `labels` labels exist from the start.
    pub fn new(labels: usize, expected_bytes: usize) -> Assembler {
        Assembler {
            fixed: Table::with_capacity(expected_bytes),
            gaps: Table::with_capacity(labels),
            labels: Table::filled(Position::default(), labels),
            distances: Table::new(),
        }
    }

    /// A label at the next byte. [`Assembler::bind`] may move it later.
    #[inline]
    pub fn here(&mut self) -> Label {
        self.back(0)
    }

    /// A label inside the last instruction, this far from its end.
    #[inline]
    pub fn back(&mut self, bytes: u32) -> Label {
        let position = self.position(bytes);
        self.labels.push(position);
        Label(self.labels.len() as u32 - 1)
    }

    #[inline]
    pub fn bind(&mut self, label: Label) {
        self.labels[label.0 as usize] = self.position(0);
    }

    fn position(&self, back: u32) -> Position {
        Position {
            fixed: self.fixed.len() as u32 - back,
            gaps: self.gaps.len() as u32,
        }
    }

    /// What to append an instruction to.
    #[inline]
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.fixed
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.fixed.extend_from_slice(bytes);
    }

    /// Zeroes the four bytes that begin this far back.
    pub fn clear(&mut self, back: u32) {
        let start = self.fixed.len() - back as usize;
        self.fixed[start..][..4].fill(0);
    }

    /// The condition is one of the hardware's sixteen.
    #[inline]
    pub fn jump(&mut self, cond: Option<Cond>, target: Label) {
        self.gap(
            if cond.is_some() { 6 } else { 5 },
            Filler::Jump(cond, target),
        );
    }

    pub fn align(&mut self, alignment: u32, most_bytes: u8) {
        self.gap(most_bytes, Filler::Align(alignment));
    }

    fn gap(&mut self, size: u8, filler: Filler) {
        let fixed = self.fixed.len() as u32;
        self.gaps.push(Gap {
            fixed,
            size,
            filler,
        });
    }

    /// Has the four bytes at `field` set to `target - origin + addend`.
    pub fn distance(&mut self, field: Label, target: Label, origin: Label, addend: i32) {
        self.distances.push(Distance {
            field,
            target,
            origin,
            addend,
        });
    }

    pub fn finish(mut self) -> Assembled {
        let mut shifts = Table::filled(0, self.gaps.len() + 1);
        for _ in 0..RELAXATION_ROUNDS {
            if !self.shorten_jumps(&mut shifts) {
                break;
            }
        }
        // Padding was taken at its largest so far, so no distance grows when it is settled.
        for (index, gap) in self.gaps.iter_mut().enumerate() {
            if let Filler::Align(alignment) = gap.filler {
                let padding = (gap.fixed + shifts[index]).wrapping_neg() % alignment;
                gap.size = if padding <= gap.size.into() {
                    padding as u8
                } else {
                    0
                };
            }
            shifts[index + 1] = shifts[index] + u32::from(gap.size);
        }
        let offset = |position: &Position| position.fixed + shifts[position.gaps as usize];
        let offsets: Table<u32> = self.labels.iter().map(offset).collect();
        let mut bytes = self.fill_gaps(&offsets, shifts[self.gaps.len()]);
        for distance in self.distances.iter() {
            let [field, target, origin] =
                [distance.field, distance.target, distance.origin].map(|l| offsets[l.0 as usize]);
            let value = (target.wrapping_sub(origin)).wrapping_add_signed(distance.addend);
            bytes[field as usize..][..4].copy_from_slice(&value.to_le_bytes());
        }
        Assembled { bytes, offsets }
    }

    /// `shifts[n]` becomes the size of the first `n` gaps. Returns whether any jump shrank.
    fn shorten_jumps(&mut self, shifts: &mut [u32]) -> bool {
        for (index, gap) in self.gaps.iter().enumerate() {
            shifts[index + 1] = shifts[index] + u32::from(gap.size);
        }
        let mut changed = false;
        for (index, gap) in self.gaps.iter_mut().enumerate() {
            let (Filler::Jump(_, target), true) = (gap.filler, gap.size > SHORT_JUMP_BYTES) else {
                continue;
            };
            let target = self.labels[target.0 as usize];
            let forward = target.gaps as usize > index;
            let size = if forward { gap.size } else { SHORT_JUMP_BYTES };
            let end = gap.fixed + shifts[index] + u32::from(size);
            let distance = (target.fixed + shifts[target.gaps as usize]).wrapping_sub(end);
            if i8::try_from(distance as i32).is_ok() {
                gap.size = SHORT_JUMP_BYTES;
                changed = true;
            }
        }
        changed
    }

    fn fill_gaps(&self, offsets: &[u32], gap_bytes: u32) -> Vec<u8> {
        let fixed = &self.fixed;
        let mut bytes = Vec::with_capacity(fixed.len() + gap_bytes as usize + size_of::<i64>());
        let mut copied = 0;
        for gap in self.gaps.iter() {
            bytes.extend_from_slice(&fixed[copied..gap.fixed as usize]);
            copied = gap.fixed as usize;
            match gap.filler {
                Filler::Jump(cond, target) => {
                    let end = bytes.len() as i64 + i64::from(gap.size);
                    let distance = i64::from(offsets[target.0 as usize]) - end;
                    let (opcode, length) = jump_opcode(cond, gap.size == SHORT_JUMP_BYTES);
                    // A copy of a fixed size needs no call of `memcpy`.
                    bytes.extend_from_slice(&(distance << (8 * length) | opcode).to_le_bytes());
                    bytes.truncate(end as usize);
                }
                Filler::Align(_) => {
                    let mut left = usize::from(gap.size);
                    while left > 0 {
                        let nop = NOPS[left.min(NOPS.len()) - 1];
                        bytes.extend_from_slice(nop);
                        left -= nop.len();
                    }
                }
            }
        }
        bytes.extend_from_slice(&fixed[copied..]);
        bytes
    }
}

/// With its length in bytes.
fn jump_opcode(cond: Option<Cond>, short: bool) -> (i64, u8) {
    match (cond, short) {
        (None, true) => (0xeb, 1),
        (None, false) => (0xe9, 1),
        (Some(cond), true) => (0x70 + cond as i64, 1),
        (Some(cond), false) => (0x800f + ((cond as i64) << 8), 2),
    }
}

/// The form for `cond`, given those for the first two conditions. iced-x86 numbers its forms
/// in the order of their opcodes.
pub fn conditional(overflow: Code, no_overflow: Code, cond: Cond) -> Code {
    let stride = no_overflow as usize - overflow as usize;
    let plain = !matches!(cond, Cond::FloatEq | Cond::FloatNe);
    let code = Code::try_from(overflow as usize + stride * cond as usize);
    code.ok().filter(|_| plain).unwrap_or(Code::INVALID)
}
