//! Collects encoded instructions, and gives jumps and padding their sizes at the end.

use crate::cond::Cond;
use iced_x86::{Code, ConstantOffsets, Encoder, IcedError, Instruction};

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

pub struct Assembler {
    encoder: Encoder,
    length: u32,
    gaps: Vec<Gap>,
    labels: Vec<Position>,
    distances: Vec<Distance>,
}

pub struct Assembled {
    pub bytes: Vec<u8>,
    /// By the labels' numbers.
    pub offsets: Vec<u32>,
}

impl Assembler {
    /// The first `labels` labels exist from the start.
    pub fn new(labels: usize, expected_bytes: usize) -> Assembler {
        let mut encoder = Encoder::new(64);
        encoder.set_buffer(Vec::with_capacity(expected_bytes));
        Assembler {
            encoder,
            length: 0,
            gaps: Vec::with_capacity(labels),
            labels: vec![Position::default(); labels],
            distances: Vec::new(),
        }
    }

    /// A label at the next byte. [`Assembler::bind`] may move it later.
    pub fn here(&mut self) -> Label {
        self.back(0)
    }

    /// A label inside the last instruction, this far from its end.
    pub fn back(&mut self, bytes: u32) -> Label {
        self.labels.push(self.position(bytes));
        Label(self.labels.len() as u32 - 1)
    }

    pub fn bind(&mut self, label: Label) {
        self.labels[label.0 as usize] = self.position(0);
    }

    fn position(&self, back: u32) -> Position {
        Position {
            fixed: self.length - back,
            gaps: self.gaps.len() as u32,
        }
    }

    /// Encodes an instruction as if it stood at address 0, and returns its length.
    pub fn encode(&mut self, instruction: &Instruction) -> Result<u32, IcedError> {
        let length = self.encoder.encode(instruction, 0)? as u32;
        self.length += length;
        Ok(length)
    }

    /// Where the last instruction's displacement and immediate are.
    pub fn fields(&self) -> ConstantOffsets {
        self.encoder.get_constant_offsets()
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.encoder.write_u8(byte));
        self.length += bytes.len() as u32;
    }

    /// The condition is one of the hardware's sixteen.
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
        let fixed = self.length;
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

    pub fn finish(mut self) -> Result<Assembled, IcedError> {
        let mut shifts = vec![0; self.gaps.len() + 1];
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
        let offsets: Vec<u32> = self.labels.iter().map(offset).collect();
        let mut bytes = self.fill_gaps(&offsets, shifts[self.gaps.len()])?;
        for distance in &self.distances {
            let [field, target, origin] =
                [distance.field, distance.target, distance.origin].map(|l| offsets[l.0 as usize]);
            let value = (target.wrapping_sub(origin)).wrapping_add_signed(distance.addend);
            bytes[field as usize..][..4].copy_from_slice(&value.to_le_bytes());
        }
        Ok(Assembled { bytes, offsets })
    }

    /// `shifts[n]` becomes the size of the first `n` gaps. Returns whether any jump shrank.
    fn shorten_jumps(&mut self, shifts: &mut [u32]) -> bool {
        for (index, gap) in self.gaps.iter().enumerate() {
            shifts[index + 1] = shifts[index] + u32::from(gap.size);
        }
        let mut changed = false;
        for (index, gap) in self.gaps.iter_mut().enumerate() {
            let Filler::Jump(_, target) = gap.filler else {
                continue;
            };
            let target = self.labels[target.0 as usize];
            let forward = target.gaps as usize > index;
            let size = if forward { gap.size } else { SHORT_JUMP_BYTES };
            let end = gap.fixed + shifts[index] + u32::from(size);
            let distance = (target.fixed + shifts[target.gaps as usize]).wrapping_sub(end);
            if gap.size > SHORT_JUMP_BYTES && i8::try_from(distance as i32).is_ok() {
                gap.size = SHORT_JUMP_BYTES;
                changed = true;
            }
        }
        changed
    }

    fn fill_gaps(&mut self, offsets: &[u32], gap_bytes: u32) -> Result<Vec<u8>, IcedError> {
        let fixed = self.encoder.take_buffer();
        let mut bytes = Vec::with_capacity(fixed.len() + gap_bytes as usize);
        let mut copied = 0;
        for gap in &self.gaps {
            bytes.extend_from_slice(&fixed[copied..gap.fixed as usize]);
            copied = gap.fixed as usize;
            match gap.filler {
                Filler::Jump(cond, target) => {
                    let code = jump_code(cond, gap.size == SHORT_JUMP_BYTES);
                    let jump = Instruction::with_branch(code, offsets[target.0 as usize].into())?;
                    let address = bytes.len() as u64;
                    self.encoder.set_buffer(bytes);
                    self.encoder.encode(&jump, address)?;
                    bytes = self.encoder.take_buffer();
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
        Ok(bytes)
    }
}

fn jump_code(cond: Option<Cond>, short: bool) -> Code {
    match (cond, short) {
        (None, true) => Code::Jmp_rel8_64,
        (None, false) => Code::Jmp_rel32_64,
        (Some(cond), true) => conditional(Code::Jo_rel8_64, Code::Jno_rel8_64, cond),
        (Some(cond), false) => conditional(Code::Jo_rel32_64, Code::Jno_rel32_64, cond),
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
