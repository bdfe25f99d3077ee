//! Names for bytes, and vectors of them.

use super::positions::{members, negative_bytes, nonzero_bytes, ones_at};
use std::hash::{Hash, Hasher};
use std::ops::{Index, IndexMut, Range};

/// What one byte of a vector holds, or should hold.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Pick(u8);

/// A [`Pick`], decoded. The bytes of source `s` are numbered from `16 * s`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Kind {
    Byte(usize),
    /// Eight copies of that byte's top bit.
    Sign(usize),
    Zero,
    /// Of what a vector holds, anything else. Of what it should hold, anything at all.
    Unknown,
}

impl Pick {
    pub const ZERO: Pick = Pick(0xfe);
    pub const ANY: Pick = Pick(0xff);
    /// How many sources can be numbered. The last stands for a constant.
    pub const SOURCES: usize = 5;
    pub const CONSTANT_SOURCE: usize = Pick::SOURCES - 1;
    const SIGN: u8 = 0x80;
    /// The bits that number the source. All are set in `ZERO` and `ANY`.
    const SOURCE: u8 = 0x70;

    pub const fn byte(number: usize) -> Pick {
        Pick(number as u8)
    }

    #[inline]
    pub const fn kind(self) -> Kind {
        match self {
            Pick::ZERO => Kind::Zero,
            Pick::ANY => Kind::Unknown,
            Pick(number @ ..Pick::SIGN) => Kind::Byte(number as usize),
            Pick(number) => Kind::Sign((number - Pick::SIGN) as usize),
        }
    }

    /// Eight copies of this byte's top bit.
    #[inline]
    pub const fn sign(self) -> Pick {
        Pick(self.0 | Pick::SIGN)
    }

    /// The number of the byte that this one stems from.
    #[inline]
    pub const fn number(self) -> Option<usize> {
        match self.kind() {
            Kind::Byte(number) | Kind::Sign(number) => Some(number),
            Kind::Zero | Kind::Unknown => None,
        }
    }

    /// Whether the byte that this one stems from is in a set, which has a bit for each of two
    /// operands' bytes. The answer for a pick that stems from none is arbitrary.
    #[inline]
    pub fn is_among(self, bytes: u32) -> bool {
        bytes >> (self.0 % 32) & 1 != 0
    }

    #[inline]
    pub fn source(self) -> Option<usize> {
        self.number().map(|number| number / 16)
    }

    #[inline]
    pub fn fits(self, want: Pick) -> bool {
        want.0 == Pick::ANY.0 || want.0 == self.0
    }
}

#[derive(Clone, Copy, Eq, Debug)]
pub struct Mask(pub [Pick; 16]);

impl Mask {
    pub const ANY: Mask = Mask([Pick::ANY; 16]);
    pub const ZERO: Mask = Mask([Pick::ZERO; 16]);

    /// Unlike `array::from_fn`, this inlines `pick` in every build, and so is unrolled.
    #[inline]
    pub fn from_fn(mut pick: impl FnMut(usize) -> Pick) -> Mask {
        let mut mask = Mask::ANY;
        for i in 0..16 {
            mask.0[i] = pick(i);
        }
        mask
    }

    /// The bytes of a source, in order.
    #[inline]
    pub fn of_source(source: usize) -> Mask {
        Mask::from_fn(|i| Pick::byte(16 * source + i))
    }

    #[inline]
    fn from_bits(bits: u128) -> Mask {
        let bytes = bits.to_le_bytes();
        Mask::from_fn(|i| Pick(bytes[i]))
    }

    #[inline]
    fn bits(&self) -> u128 {
        let mut bytes = [0; 16];
        for (byte, pick) in bytes.iter_mut().zip(&self.0) {
            *byte = pick.0;
        }
        u128::from_le_bytes(bytes)
    }

    /// The positions whose picks agree with `pick` in these bits.
    #[inline]
    fn matching(&self, pick: Pick, bits: u8) -> u16 {
        let everywhere = |byte: u8| u128::from_le_bytes([byte; 16]);
        !nonzero_bytes((self.bits() ^ everywhere(pick.0)) & everywhere(bits))
    }

    #[inline]
    pub fn positions_of(&self, pick: Pick) -> u16 {
        self.matching(pick, u8::MAX)
    }

    /// The positions that hold the byte that `pick` stems from, or copies of its sign.
    #[inline]
    pub fn akin_to(&self, pick: Pick) -> u16 {
        self.matching(pick, !Pick::SIGN)
    }

    /// The positions that stem from a source.
    #[inline]
    pub fn taken_from(&self, source: usize) -> u16 {
        self.matching(Pick::byte(16 * source), Pick::SOURCE)
    }

    /// The positions that stem from any source.
    #[inline]
    pub fn taken(&self) -> u16 {
        !self.matching(Pick::ANY, Pick::SOURCE)
    }

    /// The positions that hold copies of a sign.
    #[inline]
    pub fn signs(&self) -> u16 {
        negative_bytes(self.bits()) & self.taken()
    }

    #[inline]
    pub fn contains(&self, pick: Pick) -> bool {
        self.positions_of(pick) != 0
    }

    /// The sources that bytes stem from, one bit each.
    pub fn sources(&self) -> u8 {
        let (mut sources, mut rest) = (0, self.taken());
        while let Some(first) = members(rest).next() {
            let source = usize::from(self.0[first].0 & Pick::SOURCE) / 16;
            sources |= 1 << source;
            rest &= !self.taken_from(source);
        }
        sources
    }

    /// The same mask, with `pick` at these positions.
    #[inline]
    pub fn with(&self, positions: u16, pick: Pick) -> Mask {
        self.with_bytes_of(positions, &Mask([pick; 16]))
    }

    /// The same mask, with what `other` has at these positions.
    #[inline]
    pub fn with_bytes_of(&self, positions: u16, other: &Mask) -> Mask {
        Mask::from_bits(self.bits() ^ (self.bits() ^ other.bits()) & ones_at(positions))
    }

    /// The same mask, for when something else clears its zero bytes.
    pub fn ignoring_zeros(&self) -> Mask {
        self.with(self.positions_of(Pick::ZERO), Pick::ANY)
    }

    /// The positions that do not have what is wanted.
    #[inline]
    pub fn misfits(&self, want: &Mask) -> u16 {
        nonzero_bytes(self.bits() ^ want.bits()) & !want.positions_of(Pick::ANY)
    }

    #[inline]
    pub fn fits(&self, want: &Mask) -> bool {
        self.misfits(want) == 0
    }

    /// Whether lane `from`, of `width` bytes, has what lane `to` wants.
    #[inline]
    pub fn lane_fits(&self, from: usize, want: &Mask, to: usize, width: usize) -> bool {
        let (have, wanted) = (
            &self.0[from * width..][..width],
            &want.0[to * width..][..width],
        );
        (0..width).all(|byte| have[byte].fits(wanted[byte]))
    }

    /// Which of `lanes` has what lane `to` wants. One that need not move is preferred.
    #[inline(always)]
    pub fn find_lane(
        &self,
        mut lanes: Range<usize>,
        want: &Mask,
        to: usize,
        width: usize,
    ) -> Option<usize> {
        let fits = |from: usize| self.lane_fits(from, want, to, width);
        // In a source, a byte is where its number says.
        let home = usize::from(want.0[to * width].0 % 16) / width;
        if lanes.contains(&to) && fits(to) {
            return Some(to);
        } else if lanes.contains(&home) && fits(home) {
            return Some(home);
        }
        lanes.find(|&from| fits(from))
    }

    /// Where the byte that `to` wants is. Of several, one whose neighbours come along.
    pub fn locate(&self, want: &Mask, to: usize) -> Option<usize> {
        [4, 2, 1].into_iter().find_map(|width| {
            Some(self.find_lane(0..16 / width, want, to / width, width)? * width + to % width)
        })
    }

    /// What this pick of an instruction gives, when its operands hold these bytes.
    #[inline]
    pub fn select(operands: [&Mask; 2], pick: Pick) -> Pick {
        match pick.kind() {
            Kind::Byte(number) => operands[number / 16].0[number % 16],
            Kind::Sign(number) => operands[number / 16].0[number % 16].sign(),
            Kind::Zero | Kind::Unknown => pick,
        }
    }

    /// What the operands of an instruction with these picks must hold for it to give `want`.
    pub fn pull_back(&self, want: &Mask) -> Option<[Mask; 2]> {
        let mut needs = [Mask::ANY; 2];
        // An extension copies a byte before it copies that byte's sign.
        for to in members(!want.positions_of(Pick::ANY)) {
            let (pick, wanted) = (self.0[to], want.0[to]);
            let given = match pick.kind() {
                Kind::Byte(number) => needs[number / 16].require(number % 16, wanted),
                Kind::Sign(number) => {
                    let signed = wanted.number().map_or(wanted, Pick::byte);
                    needs[number / 16].require(number % 16, signed).sign()
                }
                Kind::Zero | Kind::Unknown => pick,
            };
            if given != wanted {
                return None;
            }
        }
        Some(needs)
    }

    /// Asks for `pick` at a position, unless it is spoken for, and gives what it then holds.
    #[inline]
    fn require(&mut self, position: usize, pick: Pick) -> Pick {
        if self.0[position] == Pick::ANY {
            self.0[position] = pick;
        }
        self.0[position]
    }
}

impl PartialEq for Mask {
    #[inline]
    fn eq(&self, other: &Mask) -> bool {
        self.bits() == other.bits()
    }
}

impl Hash for Mask {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bits().hash(state);
    }
}

impl Index<usize> for Mask {
    type Output = Pick;

    #[inline]
    fn index(&self, position: usize) -> &Pick {
        &self.0[position]
    }
}

impl IndexMut<usize> for Mask {
    #[inline]
    fn index_mut(&mut self, position: usize) -> &mut Pick {
        &mut self.0[position]
    }
}
