//! Holds the analyses against `src/meaning/`. The prover assumes what they say.

#[cfg(feature = "cli")]
mod exhaustive;

use super::demanded::bits_read;
use super::{KnownBits, transfer};
use crate::cfg::Cfg;
use crate::dag::{Graph, NOTHING, Node, Op, Op::*};
use crate::meaning::{self, Bits, Concrete, Domain, Flags, Inputs};
use crate::types::{Type, Type::*, low_bits};
use cranelift_codegen::ir::condcodes::IntCC;
use fastrand::Rng;

/// A node, and the types of its operands.
type Case = (Node, Vec<Type>);

/// The result, and the bits of it that are undefined. A division that traps has none.
fn evaluate((node, types): &Case, args: &[u128]) -> Option<(u128, u128)> {
    let (ty, signed) = (node.ty, |index: usize| node.ty.signed(args[index]));
    let quotient = || {
        signed(0)
            .checked_div(signed(1))
            .filter(|&q| ty.signed(q as u128) == q)
    };
    let divided = match node.op {
        Udiv => args[0].checked_div(args[1]),
        Urem => args[0].checked_rem(args[1]),
        Sdiv => quotient().map(|q| q as u128),
        Srem => (args[1] != 0).then(|| signed(0).wrapping_rem(signed(1)) as u128),
        _ => {
            return Concrete::evaluate(|domain: &dyn Domain| {
                let operand = |(&ty, &bits)| Bits::constant(domain, meaning::width_of(ty), bits);
                let (node, args) = (*node, types.iter().zip(args).map(operand).collect());
                Some(meaning::of(node.op)?(&Inputs { node, domain, args }).handle())
            });
        }
    };
    divided.map(|bits| (bits & ty.mask(), 0))
}

fn admits(known: KnownBits, bits: u128) -> bool {
    bits & known.zeros == 0
        && !bits & known.ones == 0
        && (bits ^ bits >> 1) & known.repeats == 0
        && (bits != 0 || !known.nonzero)
}

fn derive((node, _): &Case, facts: &[KnownBits]) -> KnownBits {
    let mut inputs = [KnownBits::default(); 3];
    let needed = transfer::inputs(node).len();
    inputs[..needed].copy_from_slice(&facts[..needed]);
    transfer::apply(node, &inputs)
}

fn check(case: &Case, known: KnownBits, args: &[u128]) {
    if let Some((bits, undefined)) = evaluate(case, args) {
        let holds = admits(known, bits) && admits(known, bits ^ undefined);
        assert!(
            holds,
            "{case:?} of {args:#x?} is {bits:#x}, against {known:#x?}"
        );
    }
}

/// Every operation that the analyses know, at this integer type.
fn cases(ty: Type) -> Vec<Case> {
    let mut cases = Vec::new();
    let mut add = |ops: &[Op], ty: Type, operands: &[Type], imm: u128| {
        let values: Vec<_> = (1..=operands.len() as u32)
            .map(crate::dag::Value::from_u32)
            .collect();
        let case = |&op| (Node::new(op, ty, &values).with(imm), operands.to_vec());
        cases.extend(ops.iter().map(case));
    };
    add(&[Ineg, Iabs, Bnot, Popcnt], ty, &[ty], 0);
    add(
        &[Iadd, Isub, Imul, Umulhi, Smulhi, Smin, Smax, Umin, Umax],
        ty,
        &[ty, ty],
        0,
    );
    add(&[Band, Bor, Bxor, Andn], ty, &[ty, ty], 0);
    add(&[Ishl, Ushr, Sshr, Rotl, Rotr], ty, &[ty, I8], 0);
    add(&[Bitselect], ty, &[ty; 3], 0);
    add(&[Select], ty, &[I8, ty, ty], 0);
    if let Some(float) = ty.as_float() {
        add(&[Fneg, Fabs], float, &[float], 0);
        add(&[Fcopysign], float, &[float, float], 0);
    }
    if ty.is_vector() {
        add(
            &[AvgRound, UaddSat, UsubSat, SaddSat, SsubSat, Icmp],
            ty,
            &[ty, ty],
            0,
        );
        add(&[Blendv], ty, &[ty; 3], 0);
        add(&[Splat, ScalarToVector], ty, &[ty.lane()], 0);
        add(&[Extractlane], ty.lane(), &[ty], 1);
        add(&[Insertlane], ty, &[ty, ty.lane()], 1);
        add(&[VhighBits], I32, &[ty], crate::dag::Immediate::pack(ty));
        add(
            &[Shuffle],
            ty,
            &[ty, ty],
            0x1f1e_1110_0f0e_ff03_0202_0100_1312_8007,
        );
        if let Some(wide) = ty.widened() {
            add(&[Snarrow, Unarrow, Uunarrow], ty, &[wide, wide], 0);
            add(&[IaddPairwise], ty, &[ty, ty], 0);
            add(
                &[SwidenLow, SwidenHigh, UwidenLow, UwidenHigh],
                wide,
                &[ty],
                0,
            );
        }
        return cases;
    }
    add(&[Bitrev, Bswap, Clz, Cls, Ctz, Bmask], ty, &[ty], 0);
    add(&[Udiv, Urem, Sdiv, Srem], ty, &[ty, ty], 0);
    let Some(wide) = ty.widened() else {
        add(&[Iconcat], ty, &[I64, I64], 0);
        add(&[Ihigh], I64, &[ty], 0);
        return cases;
    };
    add(&[Uextend, Sextend, AnyExtend], wide, &[ty], 0);
    add(&[Ireduce], ty, &[wide], 0);
    add(&[Blsi, Blsr], ty, &[ty], 0);
    add(&[Bsf, Bsr], ty, &[ty, ty], 0);
    add(&[Lea], ty, &[ty, ty], 2 | (-24i64 as u128) << 64);
    add(&[Adc, Sbb], ty, &[ty, ty, Type::Flags], 0);
    add(&[Shl, Shr, Sar, Bzhi, Bts, Btr], ty, &[ty, I8], 0);
    add(&[Shld, Shrd], ty, &[ty, ty, I8], 0);
    cases
}

/// A few values that have something in common, and all that they have.
fn family(rng: &mut Rng, ty: Type) -> (Vec<u128>, KnownBits) {
    if ty == Type::Flags {
        return (vec![0, low_bits(Flags::WIDTH)], KnownBits::default());
    }
    let (width, lane) = (ty.bits(), ty.lane_bits());
    let any = rng.u128(..);
    let base = [0, u128::MAX, any, ty.splat(any), ty.splat(1 << (lane - 1))][rng.usize(..5)];
    let varying = ty.splat(low_bits(rng.u32(..=lane)) << [0, rng.u32(..lane)][rng.usize(..2)]);
    let flips = [0, u128::MAX][rng.usize(..2)];
    let mut member = |_| (base ^ rng.u128(..) & varying ^ [0, flips][rng.usize(..2)]) & ty.mask();
    let values: Vec<_> = (0..3).map(&mut member).collect();
    let facts = values.iter().map(|&bits| KnownBits::constant(width, bits));
    let common = facts.reduce(KnownBits::either).unwrap();
    (values, common)
}

/// Calls `visit` with each way to take one value from every list.
fn combinations(lists: &[Vec<u128>], mut visit: impl FnMut(&[u128])) {
    for mut index in 0..lists.iter().map(Vec::len).product() {
        let mut pick = |list: &Vec<u128>| {
            let digit = index % list.len();
            index /= list.len();
            list[digit]
        };
        visit(&lists.iter().map(&mut pick).collect::<Vec<_>>());
    }
}

fn bytes_within(known: KnownBits) -> Vec<u128> {
    (0..256).filter(|&bits| admits(known, bits)).collect()
}

#[test]
fn facts_hold_for_every_byte_that_the_operands_admit() {
    let mut rng = Rng::with_seed(1);
    for case in cases(I8)
        .iter()
        .filter(|(_, types)| types == &[I8] || types == &[I8, I8])
    {
        for _ in 0..24 {
            let facts: Vec<_> = case.1.iter().map(|&ty| family(&mut rng, ty).1).collect();
            let known = derive(case, &facts);
            let lists: Vec<_> = facts.into_iter().map(bytes_within).collect();
            combinations(&lists, |args| check(case, known, args));
        }
    }
}

#[test]
fn facts_hold_at_every_type() {
    let mut rng = Rng::with_seed(2);
    for case in Type::ALL
        .into_iter()
        .filter(|ty| ty.is_int())
        .flat_map(cases)
    {
        for _ in 0..if case.0.ty.is_vector() { 20 } else { 150 } {
            let (lists, facts): (Vec<_>, Vec<_>) =
                case.1.iter().map(|&ty| family(&mut rng, ty)).unzip();
            let known = derive(&case, &facts);
            assert_eq!(known.width, case.0.ty.bits(), "{case:?}");
            combinations(&lists, |args| check(&case, known, args));
        }
    }
}

#[test]
fn compares_and_overflows_are_decided_rightly() {
    let (mut rng, mut decided) = (Rng::with_seed(3), 0);
    for ty in [I8, I16, I64, I128].repeat(300) {
        let [(xs, x), (ys, y)] = [ty; 2].map(|ty| family(&mut rng, ty));
        let node = |op| Node::new(op, I8, &[]);
        let orders = (IntCC::all().iter()).map(|&cc| (node(Icmp).with(cc), x.compare(cc, y)));
        let overflows = [
            (UaddOverflows, x.add_may_wrap(y)),
            (SaddOverflows, x.add_may_overflow(y)),
            (SsubOverflows, x.subtract_may_overflow(y)),
            (UmulOverflows, x.multiply_may_wrap(y)),
            (SmulOverflows, x.multiply_may_overflow(y)),
        ];
        let overflows = overflows.map(|(op, may)| (node(op), (!may).then_some(false)));
        let lists = [xs, ys];
        for (node, answer) in orders.chain(overflows) {
            let Some(answer) = answer else { continue };
            let (case, known) = ((node, vec![ty, ty]), KnownBits::constant(8, answer.into()));
            combinations(&lists, |args| check(&case, known, args));
            decided += 1;
        }
    }
    assert!(decided > 3000, "only {decided} were decided");
}

#[test]
fn unread_bits_make_no_difference() {
    let mut rng = Rng::with_seed(4);
    let mut graph = Graph::new(Cfg::default(), 0);
    for mut case in Type::ALL
        .into_iter()
        .filter(|ty| ty.is_int())
        .flat_map(cases)
    {
        for _ in 0..if case.1.contains(&Type::Flags) { 0 } else { 40 } {
            let mut args: Vec<_> = case.1.iter().map(|&ty| family(&mut rng, ty).0[0]).collect();
            if case.0.op.info().shift {
                args[1] %= u128::from(case.0.ty.lane_bits());
            }
            case.0.args = std::array::from_fn(|index| match args.get(index) {
                Some(&bits) => graph.add_constant(case.1[index], bits),
                None => NOTHING,
            });
            let (index, demanded) = (rng.usize(..args.len()), family(&mut rng, case.0.ty).0[0]);
            let Some(read) = bits_read(&graph, &case.0, index, demanded) else {
                continue;
            };
            let result = |args: &[u128]| evaluate(&case, args).map(|(bits, _)| bits & demanded);
            let before = result(&args);
            args[index] ^= rng.u128(..) & !read & case.1[index].mask();
            assert_eq!(before, result(&args), "{case:?} reads more than {read:#x}");
        }
    }
}
