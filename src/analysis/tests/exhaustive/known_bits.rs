//! Known bits and sign bits. The code takes the width from its facts, so small ones exercise it.

use super::{compute, signed};
use crate::analysis::{KnownBits, transfer};
use crate::dag::{Node, Op, Op::*, Value};
use crate::meaning::{self, Bits};
use crate::types::{Type, low_bits};
use cranelift_codegen::ir::condcodes::IntCC;
use std::collections::HashSet;

/// For operations on two values.
const WIDTH: u32 = 4;

/// A fact, and every value that it admits.
type Fact = (KnownBits, Vec<u128>);

fn admits(known: KnownBits, bits: u128) -> bool {
    bits & known.zeros == 0
        && !bits & known.ones == 0
        && (bits ^ bits >> 1) & known.repeats == 0
        && (bits != 0 || !known.nonzero)
}

/// Every fact of this width that some value meets.
fn facts(width: u32) -> Vec<Fact> {
    let (mut all, mut seen, end) = (Vec::new(), HashSet::new(), 1u128 << width);
    for (zeros, ones) in (0..end).flat_map(|zeros| (0..end).map(move |ones| (zeros, ones))) {
        for repeats in (0..end / 2).take_while(|_| zeros & ones == 0) {
            let known = KnownBits::new(width, zeros, ones, repeats);
            if known.repeats != repeats {
                continue;
            }
            for known in [known, known.nonzero_if(true)] {
                let values = Vec::from_iter((0..end).filter(|&bits| admits(known, bits)));
                if !values.is_empty() && seen.insert((zeros, ones, repeats, known.nonzero)) {
                    all.push((known, values));
                }
            }
        }
    }
    all
}

fn apply(op: Op, ty: Type, operands: &[KnownBits]) -> KnownBits {
    let node = Node::new(op, ty, &[1, 2, 3].map(Value::from_u32)[..operands.len()]);
    let mut inputs = [KnownBits::default(); 3];
    let needed = transfer::inputs(&node).len().min(operands.len());
    inputs[..needed].copy_from_slice(&operands[..needed]);
    transfer::apply(&node, &inputs)
}

/// The members of a set of small numbers.
fn members(mut set: u128) -> impl Iterator<Item = u128> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros().into());
        set &= set.wrapping_sub(1);
        lowest
    })
}

/// Checks `derive` for every pair of facts. `results` gives the set of what two values may give.
fn check_pairs(
    what: &str,
    [left, right]: [&[Fact]; 2],
    results: impl Fn(u128, u128) -> u128,
    derive: impl Fn(KnownBits, KnownBits) -> KnownBits,
) {
    let [xs, ys] = [left, right].map(|facts| 0..1 << facts[0].0.width);
    let row = |y| Vec::from_iter(xs.clone().map(|x| results(x, y)));
    let table: Vec<_> = ys.map(row).collect();
    for (a, xs) in left {
        let with = |row: &Vec<u128>| xs.iter().fold(0, |set, &x| set | row[x as usize]);
        let sets: Vec<_> = table.iter().map(with).collect();
        for (b, ys) in right {
            let (known, set) = (
                derive(*a, *b),
                ys.iter().fold(0, |set, &y| set | sets[y as usize]),
            );
            let holds = members(set).all(|bits| admits(known, bits));
            assert!(holds, "{what} of {a:x?} and {b:x?} is not {known:x?}");
        }
    }
}

type Binary = for<'a> fn([Bits<'a>; 2]) -> Bits<'a>;
type Check = fn(KnownBits, KnownBits) -> bool;

fn results(widths: [u32; 2], operation: Binary) -> impl Fn(u128, u128) -> u128 {
    move |x, y| 1 << compute([(widths[0], x), (widths[1], y)], operation)
}

fn check_operations(operations: &[(Op, Binary)]) {
    let all = facts(WIDTH);
    for &(op, operation) in operations {
        let traps = |x, y| match op {
            Sdiv => y == 0 || (signed(x, WIDTH), signed(y, WIDTH)) == (-1 << (WIDTH - 1), -1),
            _ => y == 0 && op.info().effect,
        };
        let results = results([WIDTH; 2], operation);
        let results = |x, y| if traps(x, y) { 0 } else { results(x, y) };
        check_pairs(op.info().name, [&all; 2], results, |a, b| {
            apply(op, Type::I8, &[a, b])
        });
    }
}

#[test]
fn arithmetic_on_all_facts() {
    check_operations(&[
        (Iadd, |[a, b]| a + b),
        (Isub, |[a, b]| a - b),
        (Imul, |[a, b]| a * b),
        (Umulhi, |[a, b]| a.umulhi(b)),
        (Smulhi, |[a, b]| a.smulhi(b)),
        (Udiv, |[a, b]| a.udiv(b)),
        (Urem, |[a, b]| a.urem(b)),
        (Sdiv, |[a, b]| a.sdiv(b)),
        (Srem, |[a, b]| a.srem(b)),
    ]);
}

#[test]
fn logic_and_extremes_on_all_facts() {
    check_operations(&[
        (Band, |[a, b]| a & b),
        (Bor, |[a, b]| a | b),
        (Bxor, |[a, b]| a ^ b),
        (Andn, |[a, b]| !a & b),
        (Smin, |[a, b]| a.smin(b)),
        (Smax, |[a, b]| a.smax(b)),
        (Umin, |[a, b]| a.umin(b)),
        (Umax, |[a, b]| a.umax(b)),
    ]);
}

#[test]
fn carries_choices_and_joins_on_all_facts() {
    let (all, mask) = (facts(WIDTH), low_bits(WIDTH));
    let pairs = [&all[..]; 2];
    let of = |op| move |a, b| apply(op, Type::I8, &[a, b]);
    let with_carry = |x: u128, y: u128| 1u128 << ((x + y) & mask) | 1u128 << ((x + y + 1) & mask);
    check_pairs("adc", pairs, with_carry, of(Adc));
    check_pairs("sbb", pairs, |x, y| with_carry(x, y ^ mask), of(Sbb));
    let select = |a, b| apply(Select, Type::I8, &[KnownBits::unknown(8), a, b]);
    check_pairs("select", pairs, |x, y| 1 << x | 1 << y, select);
    let when_equal = |x, y| u128::from(x == y) << x;
    check_pairs("both", pairs, when_equal, KnownBits::both);
    check_pairs("also", pairs, when_equal, KnownBits::also);
    for op in [Bzhi, Btr, Bts] {
        // These are said of any index, so any bits may be cleared, or any one set.
        let changed = |x: u128, y: u128| match op {
            Bts => 1u128 << (x | 1 << (y % u128::from(WIDTH))),
            _ => 1u128 << (x & y),
        };
        check_pairs(op.info().name, pairs, changed, of(op));
    }
    let narrow = facts(3);
    let joined = |x: u128, y: u128| 1u128 << (x | y << WIDTH);
    check_pairs("iconcat", [&all, &narrow], joined, of(Iconcat));

    let narrow = facts(2);
    for (mask, masks) in &narrow {
        let chosen = |x: u128, y: u128| {
            masks
                .iter()
                .fold(0u128, |set, m| set | 1u128 << (m & x | !m & y))
        };
        let derive = |a, b| apply(Bitselect, Type::I8, &[*mask, a, b]);
        check_pairs("bitselect", [&narrow; 2], chosen, derive);
    }
}

#[test]
fn shifts_on_all_facts() {
    let all = facts(WIDTH);
    let shifts: [(Op, Binary); 8] = [
        (Ishl, |[a, n]| a << n),
        (Ushr, |[a, n]| a >> n),
        (Sshr, |[a, n]| a.sshr(n)),
        (Rotl, |[a, n]| a.funnel_left(a, n)),
        (Rotr, |[a, n]| a.funnel_right(a, n)),
        (Shl, |[a, n]| a << n),
        (Shr, |[a, n]| a >> n),
        (Sar, |[a, n]| a.sshr(n)),
    ];
    for (op, operation) in shifts {
        // The hardware's counts reach beyond the width.
        let count_bits = WIDTH.ilog2() + if op.info().shift { 0 } else { 2 };
        let derive = |a, count: KnownBits| apply(op, Type::I8, &[a, count.zero_extend(8)]);
        let results = results([WIDTH, count_bits], operation);
        check_pairs(op.info().name, [&all, &facts(count_bits)], results, derive);
    }
}

#[test]
fn compares_and_overflows_on_all_facts() {
    let all = facts(WIDTH);
    let answer = |known: Option<bool>| match known {
        Some(holds) => KnownBits::constant(1, holds.into()),
        None => KnownBits::unknown(1),
    };
    for &cc in IntCC::all() {
        let holds = |x, y| 1 << compute([(WIDTH, x), (WIDTH, y)], |[a, b]| a.compare(cc, b));
        check_pairs(&cc.to_string(), [&all; 2], holds, |a, b| {
            answer(a.compare(cc, b))
        });
    }
    let checks: [(Check, Binary); 5] = [
        (KnownBits::add_may_wrap, |[a, b]| (a + b).ult(a)),
        (KnownBits::add_may_overflow, |[a, b]| {
            a.sum_overflows(b, a + b)
        }),
        (KnownBits::subtract_may_overflow, |[a, b]| {
            a.sum_overflows(!b, a - b)
        }),
        (KnownBits::multiply_may_wrap, |[a, b]| a.umul_overflows(b)),
        (KnownBits::multiply_may_overflow, |[a, b]| {
            a.smul_overflows(b)
        }),
    ];
    for (may, overflows) in checks {
        let derive = |a, b| answer((!may(a, b)).then_some(false));
        check_pairs(
            "overflow",
            [&all; 2],
            results([WIDTH; 2], overflows),
            derive,
        );
    }
}

#[test]
fn operations_on_one_byte_on_all_facts() {
    use Type::{I8, I16};
    let all = facts(8);
    let on_bytes = [
        Ineg, Iabs, Bnot, Popcnt, Bitrev, Clz, Cls, Ctz, Blsi, Blsr, Bmask,
    ];
    let extensions = [Uextend, Sextend].map(|op| (op, I16));
    for (op, ty) in on_bytes.map(|op| (op, I8)).into_iter().chain(extensions) {
        let result = |bits| meaning::compute(Node::new(op, ty, &[]), &[(I8, bits)]).unwrap();
        let results: Vec<_> = (0..256).map(result).collect();
        for (a, values) in &all {
            let known = apply(op, ty, &[*a]);
            let holds = values.iter().all(|&x| admits(known, results[x as usize]));
            assert!(holds, "{op:?} of {a:x?} is not {known:x?}");
        }
    }
    for (a, values) in &all {
        let [first, last] = [Bsf, Bsr].map(|op| apply(op, I8, &[KnownBits::constant(8, 0), *a]));
        let (unsigned, range) = (a.unsigned_range(), a.signed_range());
        for &x in values {
            let (byte, number) = (x as u8, signed(x, 8));
            assert!(admits(first, (byte.trailing_zeros() % 8).into()), "{a:x?}");
            assert!(admits(last, (byte | 1).ilog2().into()), "{a:x?}");
            assert!((unsigned.0..=unsigned.1).contains(&x), "{a:x?}");
            assert!((range.0..=range.1).contains(&number), "{a:x?}");
            assert!(a.leading_zeros() <= byte.leading_zeros(), "{a:x?}");
            assert!(a.trailing_zeros() <= byte.trailing_zeros(), "{a:x?}");
            let sign_bits = byte.leading_zeros().max(byte.leading_ones());
            assert!(a.sign_bits() <= sign_bits, "{a:x?}");
        }
    }
}

/// Vector operations are put together from these and the scalar ones.
#[test]
fn lanes_and_saturation_on_all_facts() {
    const WIDE: u32 = 6;
    for (a, values) in facts(WIDE) {
        let check = |known: KnownBits, result: &dyn Fn(u128) -> u128| {
            let holds = |&x: &u128| admits(known, result(x) & low_bits(known.width));
            assert!(values.iter().all(holds), "{a:x?} does not give {known:x?}");
        };
        for (offset, width) in (0..WIDE).flat_map(|at| (1..=WIDE - at).map(move |n| (at, n))) {
            check(a.field(offset, width), &|x| x >> offset);
        }
        for offset in [0, WIDE / 2] {
            check(a.common_lane(WIDE / 2), &|x| x >> offset);
        }
        for (least, greatest) in [(-4, 3), (0, 7)] {
            let clamped = |x| signed(x, WIDE).clamp(least, greatest) as u128;
            check(a.saturated(3, least, greatest), &clamped);
        }
    }
}
