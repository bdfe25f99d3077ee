//! Sets of byte positions in a vector, with one bit for each.

pub const ALL_BYTES: u16 = u16::MAX;

const LOW_BIT: u64 = 0x0101_0101_0101_0101;
const TOP_BIT: u64 = LOW_BIT << 7;

/// The members of a set, in rising order.
#[inline]
pub fn members(mut set: u16) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}

/// The bytes whose top bit is set.
#[inline]
pub fn negative_bytes(bits: u128) -> u16 {
    // The product has the eight top bits side by side in its top byte.
    let gather = |half: u64| ((half & TOP_BIT).wrapping_mul(0x0002_0408_1020_4081) >> 56) as u16;
    gather(bits as u64) | gather((bits >> 64) as u64) << 8
}

#[inline]
pub fn nonzero_bytes(bits: u128) -> u16 {
    const LOW_SEVEN: u128 = u128::MAX / 0xff * 0x7f;
    negative_bytes(((bits & LOW_SEVEN) + LOW_SEVEN) | bits)
}

/// The bytes that are all ones.
#[inline]
pub fn full_bytes(bits: u128) -> u16 {
    !nonzero_bytes(!bits)
}

/// A constant with all ones at these positions.
#[inline]
pub fn ones_at(positions: u16) -> u128 {
    let spread = |set: u8| {
        let own_bits = (u64::from(set) * LOW_BIT) & 0x8040_2010_0804_0201;
        u128::from(((own_bits + !TOP_BIT) >> 7 & LOW_BIT) * 0xff)
    };
    spread(positions as u8) | spread((positions >> 8) as u8) << 64
}

/// The bytes of one lane.
#[inline]
pub fn lane_positions(lane: usize, width: usize) -> u16 {
    (((1u32 << width) - 1) << (lane * width)) as u16
}

/// The bytes of these lanes.
pub fn positions_of(lanes: u16, width: usize) -> u16 {
    let lanes = members(lanes).take_while(|lane| lane * width < 16);
    lanes.fold(0, |set, lane| set | lane_positions(lane, width))
}

/// The lowest byte of every lane.
#[inline]
pub fn lane_starts(width: usize) -> u16 {
    [ALL_BYTES, 0x5555, 0x1111, 0x0101, 1][width.trailing_zeros() as usize]
}

/// The lowest byte of each lane that holds any of these positions.
#[inline]
pub fn touched_starts(positions: u16, width: usize) -> u16 {
    let below_top = !(lane_starts(width) << (width - 1));
    (((positions & below_top) + below_top) | positions) >> (width - 1) & lane_starts(width)
}

/// All bytes of the lanes that hold any of these positions.
#[inline]
pub fn whole_lanes(positions: u16, width: usize) -> u16 {
    touched_starts(positions, width) * lane_positions(0, width)
}

/// The lanes that hold any of these positions, one bit each.
#[inline]
pub fn lanes_of(positions: u16, width: usize) -> u16 {
    members(touched_starts(positions, width)).fold(0, |set, start| set | 1 << (start / width))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bit_tricks_agree_with_loops() {
        for set in 0..=ALL_BYTES {
            let bytes = |member: u8, other: u8| {
                let byte = |i: usize| if set >> i & 1 != 0 { member } else { other };
                u128::from_le_bytes(std::array::from_fn(byte))
            };
            assert_eq!(ones_at(set), bytes(0xff, 0));
            assert_eq!(negative_bytes(bytes(0x80, 0x7f)), set);
            assert_eq!(nonzero_bytes(bytes(1 << (set % 8), 0)), set);
            assert_eq!(full_bytes(bytes(0xff, !(1 << (set % 8)))), set);
            for width in [1, 2, 4, 8, 16] {
                let touched = (0..16 / width).filter(|&i| set & lane_positions(i, width) != 0);
                let lanes = touched.fold(0, |lanes, lane| lanes | 1 << lane);
                assert_eq!(lanes_of(set, width), lanes);
                assert_eq!(whole_lanes(set, width), positions_of(lanes, width));
            }
        }
    }
}
