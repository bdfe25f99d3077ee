//! What CLIF's computing instructions mean, in plain Rust.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{InstructionData, Opcode, Type, types};
use std::cmp::Ordering;

/// The bits of a value, zero-extended.
#[derive(Clone, Copy, Debug)]
pub struct Val {
    pub ty: Type,
    pub bits: u128,
}

impl Val {
    pub fn new(ty: Type, bits: u128) -> Val {
        let bits = bits & u128::MAX >> (128 - ty.bits());
        Val { ty, bits }
    }

    pub fn from_lanes(ty: Type, mut lane: impl FnMut(u32) -> u128) -> Val {
        let placed = |i| Val::new(ty.lane_type(), lane(i)).bits << (i * ty.lane_bits());
        Val::new(ty, (0..ty.lane_count()).map(placed).sum())
    }

    pub fn lane(self, index: u32) -> Val {
        Val::new(
            self.ty.lane_type(),
            self.bits >> (index * self.ty.lane_bits()),
        )
    }

    pub fn lanes(self) -> impl Iterator<Item = Val> {
        (0..self.ty.lane_count()).map(move |index| self.lane(index))
    }

    fn signed(self) -> i128 {
        let spare = 128 - self.ty.bits();
        (self.bits << spare) as i128 >> spare
    }

    /// Every f32 is an f64, and its four basic operations and root round the same by way of one.
    pub fn float(self) -> f64 {
        match self.ty {
            types::F32 => f32::from_bits(self.bits as u32).into(),
            _ => f64::from_bits(self.bits as u64),
        }
    }

    fn bytes_reversed(self) -> Val {
        let spare = 128 - self.ty.lane_bits();
        Val::from_lanes(self.ty, |i| self.lane(i).bits.swap_bytes() >> spare)
    }
}

pub fn float_bits(ty: Type, value: f64) -> u128 {
    match ty {
        types::F32 => (value as f32).to_bits().into(),
        _ => value.to_bits().into(),
    }
}

/// What an instruction has beside its operands and `InstructionData`.
pub struct Extras {
    pub big_endian: bool,
    pub picks: [u8; 16],
}

/// The results, or `None` if the instruction traps.
pub fn evaluate(
    data: InstructionData,
    extras: &Extras,
    args: &[Val],
    ty: Type,
) -> Option<Vec<u128>> {
    use Opcode::*;
    let [a, b, c] = [0, 1, 2].map(|index| args[index.min(args.len() - 1)]);
    let (count, opcode) = (ty.lane_count(), data.opcode());
    let each = |lane: &dyn Fn(u32) -> u128| Val::from_lanes(ty, lane).bits;
    // The lanes of `a`, then those of `b`.
    let joined = |i: u32| [a, b][(i / a.ty.lane_count()) as usize].lane(i % a.ty.lane_count());
    let (least, greatest) = signed_limits(ty);
    let index = match data {
        InstructionData::BinaryImm8 { imm, .. } | InstructionData::TernaryImm8 { imm, .. } => {
            imm.into()
        }
        _ => 0,
    };
    let result = match opcode {
        Isplit => return Some(vec![Val::new(ty, a.bits).bits, a.bits >> ty.bits()]),
        UaddOverflow | SaddOverflow | UsubOverflow | SsubOverflow | UmulOverflow | SmulOverflow
        | UaddOverflowCin | SaddOverflowCin | UsubOverflowBin | SsubOverflowBin => {
            return Some(overflowing(
                opcode,
                a,
                b,
                args.get(2).is_some_and(|c| c.bits != 0),
            ));
        }
        UaddOverflowTrap => Some(overflowing(UaddOverflow, a, b, false)).filter(|r| r[1] == 0)?[0],
        Select | SelectSpectreGuard => [c, b][usize::from(a.bits != 0)].bits,
        Bitcast if extras.big_endian => Val::new(ty, a.bytes_reversed().bits).bytes_reversed().bits,
        Bitcast | ScalarToVector => a.bits,
        Splat => each(&|_| a.bits),
        Extractlane => a.lane(index).bits,
        Insertlane => each(&|i| if i == index { b.bits } else { a.lane(i).bits }),
        Shuffle => each(&|i| joined(extras.picks[i as usize].into()).bits),
        Swizzle | X86Pshufb => each(&|i| match (opcode, b.lane(i).bits as u32) {
            (Swizzle, 16..) | (_, 128..) => 0,
            (_, pick) => a.lane(pick % 16).bits,
        }),
        VanyTrue => (a.bits != 0).into(),
        VallTrue => a.lanes().all(|lane| lane.bits != 0).into(),
        VhighBits => a
            .lanes()
            .zip(0..)
            .map(|(lane, i)| u128::from(lane.signed() < 0) << i)
            .sum(),
        Snarrow => each(&|i| joined(i).signed().clamp(least, greatest) as u128),
        Unarrow => each(&|i| joined(i).signed().clamp(0, greatest - least) as u128),
        Uunarrow => each(&|i| joined(i).bits.min((greatest - least) as u128)),
        SwidenLow => each(&|i| a.lane(i).signed() as u128),
        SwidenHigh => each(&|i| a.lane(i + count).signed() as u128),
        UwidenLow => each(&|i| a.lane(i).bits),
        UwidenHigh => each(&|i| a.lane(i + count).bits),
        IaddPairwise => each(&|i| joined(2 * i).bits + joined(2 * i + 1).bits),
        X86Pmaddubsw => each(&|i| {
            let product = |j| a.lane(j).signed() * b.lane(j).bits as i128;
            (product(2 * i) + product(2 * i + 1)).clamp(least, greatest) as u128
        }),
        FvpromoteLow => each(&|i| float_bits(types::F64, a.lane(i).float())),
        Fvdemote => each(&|i| {
            if i < 2 {
                float_bits(types::F32, a.lane(i).float())
            } else {
                0
            }
        }),
        _ => {
            let lane = |i| {
                let args = [a, b, c].map(|arg| arg.lane(i % arg.ty.lane_count()));
                lanewise(data, args, ty)
            };
            let lanes: Vec<u128> = (0..count).map(lane).collect::<Option<_>>()?;
            each(&|i| lanes[i as usize])
        }
    };
    Some(vec![Val::new(ty, result).bits])
}

fn signed_limits(ty: Type) -> (i128, i128) {
    let spare = 128 - ty.lane_bits();
    (i128::MIN >> spare, i128::MAX >> spare)
}

fn overflowing(opcode: Opcode, a: Val, b: Val, carry: bool) -> Vec<u128> {
    use Opcode::*;
    let (x, y, s, t) = (a.bits, b.bits, a.signed(), b.signed());
    let unsigned =
        |(bits, wrapped): (u128, bool)| (bits, wrapped || Val::new(a.ty, bits).bits != bits);
    let signed = |(value, wrapped): (i128, bool)| {
        (
            value as u128,
            wrapped || Val::new(a.ty, value as u128).signed() != value,
        )
    };
    // Adding the carry can undo a signed overflow of the sum.
    let signed_sum = |t: i128, carry: bool| {
        let (sum, first) = s.overflowing_add(t);
        let (sum, second) = sum.overflowing_add(carry.into());
        signed((sum, first != second))
    };
    let (bits, overflows) = match opcode {
        UaddOverflow | UaddOverflowCin => unsigned(x.carrying_add(y, carry)),
        UsubOverflow | UsubOverflowBin => unsigned(x.borrowing_sub(y, carry)),
        SaddOverflow | SaddOverflowCin => signed_sum(t, carry),
        SsubOverflow | SsubOverflowBin => signed_sum(!t, !carry),
        UmulOverflow => unsigned(x.overflowing_mul(y)),
        _ => signed(s.overflowing_mul(t)),
    };
    vec![Val::new(a.ty, bits).bits, overflows.into()]
}

/// One lane of a result of type `result`. Bits above the lane do not matter.
fn lanewise(data: InstructionData, [a, b, c]: [Val; 3], result: Type) -> Option<u128> {
    use Opcode::*;
    let (ty, width) = (result.lane_type(), a.ty.bits());
    let (x, y, s, t) = (a.bits, b.bits, a.signed(), b.signed());
    let (least, greatest) = signed_limits(ty);
    let (all, sign) = (Val::new(ty, u128::MAX).bits, least as u128);
    let truth = |holds: bool| u128::from(holds) * if result.is_vector() { all } else { 1 };
    let n = (y % u128::from(width)) as u32;
    let float = |value| float_bits(ty, value);
    let high_product = || {
        let (low, high) = x.carrying_mul(y, 0);
        low.unbounded_shr(width) | high
    };
    let leading_zeros = |bits: u128| u128::from(bits.leading_zeros() - (128 - width));
    let fixed_product = || (s * t + (1 << (width - 2))) >> (width - 1);
    let whole = a.float().trunc();
    let fits_signed =
        |ty| (signed_limits(ty).0 as f64..-(signed_limits(ty).0 as f64)).contains(&whole);
    Some(match data.opcode() {
        Iadd => x.wrapping_add(y),
        Isub => x.wrapping_sub(y),
        Imul => x.wrapping_mul(y),
        Ineg => x.wrapping_neg(),
        Iabs => s.unsigned_abs(),
        Umulhi => high_product(),
        Smulhi => (high_product().wrapping_sub(if s < 0 { y } else { 0 })).wrapping_sub(if t < 0 {
            x
        } else {
            0
        }),
        Udiv => x.checked_div(y)?,
        Urem => x.checked_rem(y)?,
        Sdiv => s.checked_div(t).filter(|&quotient| quotient <= greatest)? as u128,
        Srem => (t != 0).then(|| s.wrapping_rem(t))? as u128,
        Smin => s.min(t) as u128,
        Smax => s.max(t) as u128,
        Umin => x.min(y),
        Umax => x.max(y),
        AvgRound => (x + y).div_ceil(2),
        UaddSat => (x + y).min(all),
        UsubSat => x.saturating_sub(y),
        SaddSat => (s + t).clamp(least, greatest) as u128,
        SsubSat => (s - t).clamp(least, greatest) as u128,
        SqmulRoundSat => fixed_product().min(greatest) as u128,
        X86Pmulhrsw => fixed_product() as u128,

        Band => x & y,
        Bor => x | y,
        Bxor => x ^ y,
        Bnot => !x,
        Bitselect => x & y | !x & c.bits,
        Blendv => [c, b][usize::from(s < 0)].bits,
        Ishl => x << n,
        Ushr => x >> n,
        Sshr => (s >> n) as u128,
        Rotl => x << n | x.unbounded_shr(width - n),
        Rotr => x >> n | x.unbounded_shl(width - n),
        Bitrev => x.reverse_bits() >> (128 - width),
        Bswap => a.bytes_reversed().bits,
        Clz => leading_zeros(x),
        Cls => leading_zeros(s.max(!s) as u128) - 1,
        Ctz => x.trailing_zeros().min(width).into(),
        Popcnt => x.count_ones().into(),
        Bmask => u128::from(x != 0) * all,
        Ireduce | Uextend => x,
        Sextend => s as u128,
        Iconcat => x | y << width,
        Icmp => truth(int_order_holds(data.cond_code()?, a, b)),
        Fcmp => truth(float_order_holds(
            data.fp_cond_code()?,
            a.float().partial_cmp(&b.float()),
        )),

        Fadd => float(a.float() + b.float()),
        Fsub => float(a.float() - b.float()),
        Fmul => float(a.float() * b.float()),
        Fdiv => float(a.float() / b.float()),
        Sqrt => float(a.float().sqrt()),
        Fma if ty == types::F32 => float(
            (a.float() as f32)
                .mul_add(b.float() as f32, c.float() as f32)
                .into(),
        ),
        Fma => float(a.float().mul_add(b.float(), c.float())),
        Fneg => x ^ sign,
        Fabs => x & !sign,
        Fcopysign => x & !sign | y & sign,
        Fmin | Fmax if a.float().is_nan() || b.float().is_nan() => float(f64::NAN),
        Fmin => float(std::cmp::min_by(a.float(), b.float(), f64::total_cmp)),
        Fmax => float(std::cmp::max_by(a.float(), b.float(), f64::total_cmp)),
        Ceil => float(a.float().ceil()),
        Floor => float(a.float().floor()),
        Trunc => float(whole),
        Nearest => float(a.float().round_ties_even()),
        Fpromote | Fdemote => float(a.float()),
        FcvtFromSint if ty == types::F32 => float((s as f32).into()),
        FcvtFromUint if ty == types::F32 => float((x as f32).into()),
        FcvtFromSint => float(s as f64),
        FcvtFromUint => float(x as f64),
        FcvtToSintSat => (whole as i128).clamp(least, greatest) as u128,
        FcvtToUintSat => (whole as u128).min(all),
        FcvtToSint => fits_signed(ty).then_some(whole as i128 as u128)?,
        FcvtToUint => (0.0..-2.0 * least as f64)
            .contains(&whole)
            .then_some(whole as u128)?,
        X86Cvtt2dq if fits_signed(types::I32) => whole as i128 as u128,
        X86Cvtt2dq => i32::MIN as u128,
        other => panic!("the model lacks {other}"),
    })
}

fn int_order_holds(cc: IntCC, a: Val, b: Val) -> bool {
    use IntCC::*;
    let order = match cc == cc.unsigned() {
        true => a.bits.cmp(&b.bits),
        false => a.signed().cmp(&b.signed()),
    };
    match cc {
        Equal => order.is_eq(),
        NotEqual => order.is_ne(),
        SignedLessThan | UnsignedLessThan => order.is_lt(),
        SignedLessThanOrEqual | UnsignedLessThanOrEqual => order.is_le(),
        SignedGreaterThan | UnsignedGreaterThan => order.is_gt(),
        SignedGreaterThanOrEqual | UnsignedGreaterThanOrEqual => order.is_ge(),
    }
}

fn float_order_holds(cc: FloatCC, order: Option<Ordering>) -> bool {
    use FloatCC::*;
    match cc {
        Ordered => order.is_some(),
        Unordered => order.is_none(),
        Equal => order.is_some_and(Ordering::is_eq),
        OrderedNotEqual => order.is_some_and(Ordering::is_ne),
        LessThan => order.is_some_and(Ordering::is_lt),
        LessThanOrEqual => order.is_some_and(Ordering::is_le),
        GreaterThan => order.is_some_and(Ordering::is_gt),
        GreaterThanOrEqual => order.is_some_and(Ordering::is_ge),
        UnorderedOrEqual => order.is_none_or(Ordering::is_eq),
        NotEqual => order.is_none_or(Ordering::is_ne),
        UnorderedOrLessThan => order.is_none_or(Ordering::is_lt),
        UnorderedOrLessThanOrEqual => order.is_none_or(Ordering::is_le),
        UnorderedOrGreaterThan => order.is_none_or(Ordering::is_gt),
        UnorderedOrGreaterThanOrEqual => order.is_none_or(Ordering::is_ge),
    }
}
