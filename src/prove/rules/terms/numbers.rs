//! Models of the terms that compute with constants.

use crate::meaning::Bits;
use crate::prove::rules::datum::Datum;
use crate::prove::term::Terms;
use crate::types::{Type, low_bits};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};

/// Whether the term has a result, and what that is. `None` if this is no model of it.
pub fn call<'a>(
    terms: &'a Terms,
    method: &str,
    data: &[Datum<'a>],
) -> Option<(Bits<'a>, Vec<Datum<'a>>)> {
    let n = |index: usize| data[index].number();
    let (one, yes) = (terms.number(64, 1), terms.number(1, 1));
    if let Some(result) = total(terms, method, data) {
        return Some((yes, vec![result.into()]));
    }
    let (is_defined, result) = match method {
        "halves" => {
            let halves = [n(0).low(64), n(0).high(64)];
            return Some((yes, halves.map(|half| half.zext(128).into()).to_vec()));
        }
        "k_exact_div" => (!n(1).is_zero() & n(0).urem(n(1)).is_zero(), n(0).udiv(n(1))),
        "power_of_two" => (is_power_of_two(n(0)), n(0).trailing_zeros()),
        "low_ones" => ((n(0) & (n(0) + one)).is_zero(), (!n(0)).trailing_zeros()),
        "lea_factor" => {
            let is = |factor| n(0).equals(one.like(factor));
            let shift = is(3).select(one, is(5).select(one.like(2), one.like(3)));
            (is(3) | is(5) | is(9), shift)
        }
        "next_bound" => next_bound(data[0].atom(), data[1].atom(), n(2))?,
        "ignoring_equal" => {
            let strict = match data[1].atom() {
                FloatCC::LessThanOrEqual => FloatCC::LessThan,
                FloatCC::GreaterThanOrEqual => FloatCC::GreaterThan,
                FloatCC::UnorderedOrLessThan => FloatCC::UnorderedOrLessThanOrEqual,
                FloatCC::UnorderedOrGreaterThan => FloatCC::UnorderedOrGreaterThanOrEqual,
                _ => return Some((!yes, Vec::new())),
            };
            let is_zero = (n(2) & !sign_bit(data[0].atom(), one)?).is_zero();
            return Some((!is_zero, vec![strict.into()]));
        }
        _ => return None,
    };
    Some((is_defined, vec![result.into()]))
}

fn total<'a>(terms: &'a Terms, method: &str, data: &[Datum<'a>]) -> Option<Bits<'a>> {
    let n = |index: usize| data[index].number();
    let ty = || data[0].atom::<Type>();
    Some(match method {
        "pack" => match data[0] {
            Datum::Atom(atom) => terms.number(128, atom.pack()?),
            other => other.number().zext(128),
        },
        "unpack_u64" => n(0).low(64),
        "join_halves" => n(0) | n(1) << 64,
        "k_add" => n(0) + n(1),
        "k_sub" => n(0) - n(1),
        "k_mul" => n(0) * n(1),
        "k_div" => n(1).is_zero().select(n(1), n(0).udiv(n(1))),
        "k_and" | "both" => n(0) & n(1),
        "k_or" | "either" => n(0) | n(1),
        "k_xor" => n(0) ^ n(1),
        "k_min" => n(0).umin(n(1)),
        "k_not" | "not" => !n(0),
        "k_neg" => -n(0),
        "k_shl" => n(0) << n(1),
        "k_shr" => n(0) >> n(1),
        "k_sar" => n(0).sshr(n(1)),
        "k_trailing_zeros" => n(0).trailing_zeros(),
        "low_mask" => !(n(0).like(u128::MAX) << n(0)),
        "k_sext" => signed(ty(), n(1))?.low(64),
        "k_zext" => n(1) & n(1).like(ty().lane_mask()),
        "k_abs" => signed(ty(), n(1))?.abs().low(64),
        "k_eq" => n(0).equals(n(1)),
        "k_ne" => !n(0).equals(n(1)),
        "k_lt" => n(0).ult(n(1)),
        "k_le" => !n(1).ult(n(0)),
        "fits_imm8" => fits(ty(), n(1), 8)?,
        "fits_imm32" => fits(ty(), n(1), 32)?,
        "no_common_bits" => (n(0) & n(1)).is_zero(),
        "is_next_bound" => {
            let toggled = match data[1].atom() {
                IntCC::SignedLessThan => IntCC::SignedLessThanOrEqual,
                IntCC::SignedGreaterThanOrEqual => IntCC::SignedGreaterThan,
                IntCC::UnsignedLessThan => IntCC::UnsignedLessThanOrEqual,
                IntCC::UnsignedGreaterThanOrEqual => IntCC::UnsignedGreaterThan,
                _ => return Some(terms.number(1, 0)),
            };
            let (exists, next) = next_bound(ty(), toggled, n(3))?;
            exists & next.equals(n(2))
        }
        _ => return None,
    })
}

/// All the numbers that an extractor accepts, if they are few.
pub fn accepted_by(method: &str) -> Option<Vec<u128>> {
    match method {
        "power_of_two" => Some((0..64).map(|n| 1 << n).collect()),
        "low_ones" => Some((0..=64).map(low_bits).collect()),
        "lea_factor" => Some(vec![3, 5, 9]),
        _ => None,
    }
}

pub fn is_power_of_two(k: Bits<'_>) -> Bits<'_> {
    !k.is_zero() & (k & (k - k.like(1))).is_zero()
}

/// A lane as a signed number, of 64 bits unless the lane has more.
fn signed(ty: Type, k: Bits<'_>) -> Option<Bits<'_>> {
    let width = Some(ty.lane_bits()).filter(|&width| width > 0)?;
    Some(k.zext(width).sext(width.max(64)))
}

fn fits(ty: Type, k: Bits<'_>, width: u32) -> Option<Bits<'_>> {
    let k = signed(ty, k)?;
    Some(k.low(width).sext(k.width()).equals(k))
}

fn sign_bit(ty: Type, like: Bits<'_>) -> Option<Bits<'_>> {
    Some(like.like(1 << ty.lane_bits().checked_sub(1)?))
}

fn next_bound(ty: Type, cc: IntCC, k: Bits<'_>) -> Option<(Bits<'_>, Bits<'_>)> {
    let next = (k + k.like(1)) & k.like(ty.lane_mask());
    let is_usable = match cc {
        IntCC::UnsignedLessThanOrEqual | IntCC::UnsignedGreaterThan => !next.is_zero(),
        IntCC::SignedLessThanOrEqual | IntCC::SignedGreaterThan => {
            !next.equals(sign_bit(ty, k)?) & !k.is_zero()
        }
        _ => k.sized(1, 0),
    };
    Some((is_usable & (fits(ty, next, 32)? | !fits(ty, k, 32)?), next))
}
