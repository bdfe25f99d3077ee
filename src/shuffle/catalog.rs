//! The instructions that have few enough immediates to be listed.

use super::{Instruction, Mask, Pick};
use crate::dag::Op::{self, *};
use crate::types::Type::{self, *};
use iced_x86::CpuidFeature::{self, AVX2, SSE2, SSE3, SSE4_1, SSSE3};
use std::sync::LazyLock;

pub struct Listed {
    pub instruction: Instruction,
    pub needs: CpuidFeature,
    pub picks: Mask,
    /// For each operand, the positions that reach the result.
    pub reads: [u16; 2],
}

/// Among instructions that do the same, the earlier one is preferred.
pub struct Catalog {
    /// Of one operand, keeping all its bytes that they move.
    pub broadcasts: Vec<Listed>,
    /// Of one operand, bringing in zeros.
    pub zero_filling: Vec<Listed>,
    /// Of one operand, bringing in copies of signs.
    pub sign_filling: Vec<Listed>,
    /// For integers, and for floats.
    pub unpacks: [Vec<Listed>; 2],
    /// Their picks hold where no lane saturates.
    pub packs: Vec<Listed>,
    /// The others of two operands.
    pub splices: Vec<Listed>,
}

pub static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let broadcasts = [I8X16, I16X8, I32X4].map(|ty| listed(Broadcast, ty, 0, AVX2));
    // Each kind of 64-bit unpack can take a load of another size.
    let unpacks = [[I64X2, F64X2, I32X4], [F64X2, I64X2, F32X4]].map(|[own, other, dwords]| {
        let both = [own, dwords, I16X8, I8X16].map(|ty| [(UnpackLow, ty), (UnpackHigh, ty)]);
        let all = both.into_iter().flatten().chain([(UnpackLow, other)]);
        all.map(|(op, ty)| listed(op, ty, 0, SSE2)).collect()
    });
    let merges = [F32X4, F64X2].map(|ty| listed(MergeLow, ty, 0, SSE2));
    let alignments = (1..16).map(|bytes| listed(Palignr, I8X16, bytes, SSSE3));
    let whole_shifts =
        (1..16).flat_map(|bytes| [Psrldq, Pslldq].map(|op| listed(op, I8X16, bytes, SSE2)));
    let sign_spreads = [I16X8, I32X4].map(|ty| listed(Sshr, ty, ty.lane_bits() - 1, SSE2));
    Catalog {
        broadcasts: (broadcasts.into_iter())
            .chain([listed(Broadcast, F64X2, 0, SSE3)])
            .collect(),
        zero_filling: shifts(Ushr, &[I16X8, I32X4, I64X2])
            .chain(shifts(Ishl, &[I16X8, I32X4, I64X2]))
            .chain([listed(KeepLow, I64X2, 0, SSE2)])
            .chain(extensions([UwidenLow, UwidenQuarter, UwidenEighth]))
            .chain(whole_shifts)
            .collect(),
        sign_filling: extensions([SwidenLow, SwidenQuarter, SwidenEighth])
            .chain(shifts(Sshr, &[I16X8, I32X4]))
            .chain(sign_spreads)
            .collect(),
        unpacks,
        packs: vec![
            pack(Unarrow, I8X16, SSE2),
            pack(Snarrow, I8X16, SSE2),
            pack(Snarrow, I16X8, SSE2),
            pack(Unarrow, I16X8, SSE4_1),
        ],
        splices: merges.into_iter().chain(alignments).collect(),
    }
});

fn shifts(op: Op, types: &[Type]) -> impl Iterator<Item = Listed> {
    types.iter().flat_map(move |&ty| {
        (1..ty.lane().bytes()).map(move |bytes| listed(op, ty, 8 * bytes, SSE2))
    })
}

fn extensions([half, quarter, eighth]: [Op; 3]) -> impl Iterator<Item = Listed> {
    let halves = [I16X8, I32X4, I64X2].map(|ty| (half, ty));
    let others = [(quarter, I32X4), (quarter, I64X2), (eighth, I64X2)];
    (halves.into_iter().chain(others)).map(|(op, ty)| listed(op, ty, 0, SSE4_1))
}

fn listed(op: Op, ty: Type, control: u32, needs: CpuidFeature) -> Listed {
    let instruction = Instruction::new(op, ty, control.into());
    with_picks(instruction, instruction.picks().unwrap_or(Mask::ANY), needs)
}

fn pack(op: Op, ty: Type, needs: CpuidFeature) -> Listed {
    let width = ty.lane().bytes() as usize;
    let low_halves = Mask::from_fn(|i| Pick::byte(2 * i - i % width));
    with_picks(Instruction::new(op, ty, 0), low_halves, needs)
}

fn with_picks(instruction: Instruction, picks: Mask, needs: CpuidFeature) -> Listed {
    let mut reads = [0; 2];
    for number in picks.0.iter().filter_map(|pick| pick.number()) {
        reads[number / 16] |= 1 << (number % 16);
    }
    Listed {
        instruction,
        needs,
        picks,
        reads,
    }
}
