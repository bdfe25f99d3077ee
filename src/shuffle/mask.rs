//! Names for bytes, and vectors of them.

use std::ops::{Index, IndexMut, Range};

/// What one byte of a vector holds, or should hold.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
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

    pub fn source(self) -> Option<usize> {
        self.number().map(|number| number / 16)
    }

    #[inline]
    pub fn fits(self, want: Pick) -> bool {
        want.0 == Pick::ANY.0 || want.0 == self.0
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Mask(pub [Pick; 16]);

impl Mask {
    pub const ANY: Mask = Mask([Pick::ANY; 16]);
    pub const ZERO: Mask = Mask([Pick::ZERO; 16]);

    #[inline]
    pub fn from_fn(pick: impl FnMut(usize) -> Pick) -> Mask {
        Mask(std::array::from_fn(pick))
    }

    /// The bytes of a source, in order.
    pub fn of_source(source: usize) -> Mask {
        Mask::from_fn(|i| Pick::byte(16 * source + i))
    }

    /// The positions at which `test` holds, one bit each.
    #[inline]
    pub fn positions(&self, test: impl Fn(Pick) -> bool) -> u16 {
        (0..16).fold(0, |set, i| set | u16::from(test(self.0[i])) << i)
    }

    pub fn contains(&self, pick: Pick) -> bool {
        self.0.contains(&pick)
    }

    /// The sources that bytes stem from, one bit each.
    pub fn sources(&self) -> u8 {
        let sources = self.0.iter().filter_map(|pick| pick.source());
        sources.fold(0, |set, source| set | 1 << source)
    }

    /// The same mask, with `pick` at these positions.
    pub fn with(&self, positions: u16, pick: Pick) -> Mask {
        Mask::from_fn(|i| match positions >> i & 1 {
            0 => self.0[i],
            _ => pick,
        })
    }

    /// The same mask, for when something else clears its zero bytes.
    pub fn ignoring_zeros(&self) -> Mask {
        self.with(self.positions(|pick| pick == Pick::ZERO), Pick::ANY)
    }

    #[inline]
    fn bits(&self) -> u128 {
        u128::from_le_bytes(self.0.map(|pick| pick.0))
    }

    /// All ones in the bytes that are not [`Pick::ANY`].
    #[inline]
    fn cares(&self) -> u128 {
        const LOW: u128 = u128::MAX / 0xff * 0x7f;
        let inverted = !self.bits();
        ((((inverted & LOW) + LOW) | inverted) >> 7 & (u128::MAX / 0xff)) * 0xff
    }

    #[inline]
    pub fn fits(&self, want: &Mask) -> bool {
        (self.bits() ^ want.bits()) & want.cares() == 0
    }

    /// Whether lane `from`, of `width` bytes, has what lane `to` wants.
    #[inline]
    pub fn lane_fits(&self, from: usize, want: &Mask, to: usize, width: usize) -> bool {
        let (mut have, mut wanted) = (from * width, to * width);
        while wanted < (to + 1) * width {
            if !self.0[have].fits(want.0[wanted]) {
                return false;
            }
            (have, wanted) = (have + 1, wanted + 1);
        }
        true
    }

    /// Which of `lanes` has what lane `to` wants. One that need not move is preferred.
    #[inline]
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
        let likely = [to, home]
            .into_iter()
            .find(|&from| lanes.contains(&from) && fits(from));
        likely.or_else(|| lanes.find(|&from| fits(from)))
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
        for (&pick, &wanted) in self.0.iter().zip(&want.0) {
            let Some(number) = pick.number() else {
                pick.fits(wanted).then_some(())?;
                continue;
            };
            let need = &mut needs[number / 16].0[number % 16];
            if *need == Pick::ANY {
                *need = match (pick.kind(), wanted.kind()) {
                    (Kind::Sign(_), Kind::Sign(signed)) => Pick::byte(signed),
                    _ => wanted,
                };
            }
            if !Mask::select([&needs[0], &needs[1]], pick).fits(wanted) {
                return None;
            }
        }
        Some(needs)
    }
}

impl Index<usize> for Mask {
    type Output = Pick;

    fn index(&self, position: usize) -> &Pick {
        &self.0[position]
    }
}

impl IndexMut<usize> for Mask {
    fn index_mut(&mut self, position: usize) -> &mut Pick {
        &mut self.0[position]
    }
}

/// The positions of the bytes of one lane.
pub fn lane_positions(lane: usize, width: usize) -> u16 {
    (((1u32 << width) - 1) << (lane * width)) as u16
}

/// The lanes that hold any of these positions, one bit each.
pub fn lanes_of(positions: u16, width: usize) -> u16 {
    let touched = (0..16 / width).filter(|&lane| positions & lane_positions(lane, width) != 0);
    touched.fold(0, |set, lane| set | 1 << lane)
}

/// A constant with all ones at these positions.
pub fn ones_at(positions: u16) -> u128 {
    u128::from_le_bytes(std::array::from_fn(|i| 0xff * (positions >> i & 1) as u8))
}
