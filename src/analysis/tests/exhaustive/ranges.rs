//! The arithmetic of ranges, orders and intervals, apart from any graph.

use super::{compute, signed};
use crate::analysis::interval::Interval;
use crate::analysis::orders::{Orders, mirrored};
use crate::analysis::{Bounds, Range, View, exact, joint_condition};
use crate::cfg::Cfg;
use crate::dag::{Graph, NOTHING, Node, Op, Place};
use crate::types::{Type, low_bits};
use cranelift_codegen::ir::condcodes::IntCC;

const WIDTH: u32 = 3;
const END: u128 = 1 << WIDTH;

fn all_bounds((least, greatest): Bounds) -> impl Iterator<Item = Bounds> + Clone {
    (least..=greatest).flat_map(move |low| (low..=greatest).map(move |high| (low, high)))
}

/// The values of a range, as a set.
fn members(range: Range) -> u8 {
    let [(least, greatest), (low, high)] = range.bounds;
    let run = |from: i128, to: i128| match from <= to {
        true => (low_bits((to + 1).clamp(0, 8) as u32) & !low_bits(from.clamp(0, 8) as u32)) as u8,
        false => 0,
    };
    run(least, greatest) & (run(low, high.min(3)) | run(low.max(-4) + 8, high.min(-1) + 8))
}

/// Every range that has a value, however loose its bounds are.
fn ranges() -> Vec<(Range, u8)> {
    let [unsigned, signed] = Range::full(WIDTH).bounds.map(all_bounds);
    let all = unsigned.flat_map(|first| signed.clone().map(move |second| [first, second]));
    let all = all.map(|bounds| Range {
        width: WIDTH,
        bounds,
    });
    all.map(|range| (range, members(range)))
        .filter(|range| range.1 != 0)
        .collect()
}

fn values(set: u8) -> impl Iterator<Item = u128> + Clone {
    (0..END).filter(move |x| set >> x & 1 == 1)
}

fn holds(cc: IntCC, width: u32, x: u128, y: u128) -> bool {
    compute([(width, x), (width, y)], |[a, b]| a.compare(cc, b)) == 1
}

/// The one order in which two values stand.
fn order(x: u128, y: u128) -> u8 {
    let true_ones = IntCC::all().iter().filter(|&&cc| holds(cc, WIDTH, x, y));
    let order = true_ones.fold(u8::MAX, |all, &cc| all & Orders::of(cc).0);
    assert_eq!(order.count_ones(), 1);
    order
}

#[test]
fn all_ranges_are_joined_and_narrowed_rightly() {
    let (all, conditions) = (ranges(), IntCC::all());
    let orders = Vec::from_iter((0..END * END).map(|both| order(both / END, both % END)));
    for &(b, ys) in &all {
        let orders_of = |x| values(ys).fold(0, |any, y| any | orders[(x * END + y) as usize]);
        let to_b = Vec::from_iter((0..END).map(orders_of));
        let may_hold = |&cc: &IntCC| {
            let xs = (0..END).filter(|&x| to_b[x as usize] & Orders::of(cc).0 != 0);
            (cc, xs.fold(0, |set, x| set | 1 << x))
        };
        let narrowed: Vec<(IntCC, u8)> = conditions.iter().map(may_hold).collect();
        for &(a, xs) in &all {
            let covers = |range: Range, set: u8| set & !members(range) == 0;
            assert!(covers(a.either(b), xs | ys), "{a:?} or {b:?}");
            let found = values(xs).fold(0, |any, x| any | to_b[x as usize]);
            assert_eq!(found & !Orders::between(a, b), 0, "{a:?} to {b:?}");
            for &(cc, left) in &narrowed {
                assert!(covers(a.given(cc, b), xs & left), "{a:?} {cc} {b:?}");
            }
        }
    }
}

#[test]
fn all_bounds_wrap_and_compute_rightly() {
    let all = ranges();
    for bounds in all_bounds((-20, 20)) {
        let wrapped = (bounds.0..=bounds.1).fold(0, |set, x| set | 1 << x.rem_euclid(8));
        for &(range, set) in &all {
            let missed = set & wrapped & !members(range.within(bounds));
            assert_eq!(missed, 0, "{range:?} within {bounds:?}");
        }
    }
    for (a, b) in all_bounds((-4, 7)).flat_map(|a| all_bounds((-4, 7)).map(move |b| (a, b))) {
        for (x, y) in (a.0..=a.1).flat_map(|x| (b.0..=b.1).map(move |y| (x, y))) {
            let results = [x + y, x - y, x * y, x << y.max(0)];
            for (op, result) in [Op::Iadd, Op::Isub, Op::Imul, Op::Ishl]
                .into_iter()
                .zip(results)
            {
                let is_within = |(least, greatest)| least <= result && result <= greatest;
                assert!(exact(op, a, b).is_none_or(is_within), "{op:?} {a:?} {b:?}");
            }
        }
    }
    assert_eq!(Range::full(8).bounds(View::Signed), (signed(0x80, 8), 127));
}

#[test]
fn all_orders_chain_and_decide_rightly() {
    let sets_with = |order: u8| (0..32).filter(move |set| set & order != 0).map(Orders);
    for (x, y) in (0..END * END).map(|both| (both / END, both % END)) {
        assert_eq!(mirrored(order(x, y)), order(y, x));
        for first in sets_with(order(x, y)) {
            assert_ne!(mirrored(first.0) & order(y, x), 0);
            for &cc in IntCC::all() {
                assert_ne!(first.decide(cc), Some(!holds(cc, WIDTH, x, y)));
            }
        }
        for z in 0..END {
            let (onward, whole) = (order(y, z), order(x, z));
            for first in sets_with(order(x, y)) {
                assert!(sets_with(onward).all(|second| first.then(second) & whole != 0));
            }
        }
        for (&first, &second) in IntCC::all()
            .iter()
            .flat_map(|a| IntCC::all().iter().map(move |b| (a, b)))
        {
            let [a, b] = [first, second].map(|cc| holds(cc, WIDTH, x, y));
            for (op, joint) in [(Op::Band, a & b), (Op::Bor, a | b), (Op::Bxor, a ^ b)] {
                let found = joint_condition(op, first, second);
                assert!(found.is_none_or(|cc| holds(cc, WIDTH, x, y) == joint));
            }
        }
    }
}

fn contains(interval: Interval, x: u64) -> bool {
    x.wrapping_sub(interval.start) & 0xff < interval.size
}

#[test]
fn intervals_of_bytes_meet_rightly_at_every_size_and_distance() {
    let interval = |start: u64, size| Interval {
        subject: NOTHING,
        start: start & 0xff,
        size,
        ty: Type::I8,
    };
    let set_of = |both: u64| {
        let half = |first: u64| {
            let inside = (0..128).filter(|x| contains(interval(both, both >> 8), first + x));
            inside.fold(0u128, |set, x| set | 1 << x)
        };
        (half(0), half(128))
    };
    let sets: Vec<_> = (0..1 << 16).map(set_of).collect();
    let set = |interval: Interval| sets[(interval.size << 8 | interval.start) as usize];
    for (size, distance) in (1..256).flat_map(|size| (0..256).map(move |gap| (size, gap))) {
        let a = interval(size * 7 + distance * 2, size);
        let (low, high) = set(a);
        assert_eq!(set(a.complement()), (!low, !high));
        for other_size in 1..256 {
            let b = interval(a.start + distance, other_size);
            if let Some(both) = a.meet(b) {
                assert!(set(both) == (low & set(b).0, high & set(b).1));
            }
        }
    }
}

#[test]
fn every_compare_of_a_byte_has_the_right_interval() {
    let mut cfg = Cfg::default();
    cfg.add_block(0, false);
    cfg.analyze();
    let (mut graph, place) = (Graph::new(cfg, 0), Place::default());
    let x = graph.add(Node::new(Op::StackAddr, Type::I8, &[]), place);
    for (&cc, k) in IntCC::all()
        .iter()
        .flat_map(|cc| (0..256).map(move |k| (cc, k)))
    {
        let truth = Vec::from_iter((0..256).map(|x| holds(cc, 8, x, k)));
        for offset in [0, 1, 0x80, k, 0xff - k] {
            let [addend, bound] = [offset, k].map(|bits| graph.add_constant(Type::I8, bits));
            let sum = graph.add(Node::new(Op::Iadd, Type::I8, &[x, addend]), place);
            let compare = Node::new(
                Op::Icmp,
                Type::I8,
                &[if offset == 0 { x } else { sum }, bound],
            );
            let compare = graph.add(compare.with(cc), place);
            let Some(interval) = Interval::of(&graph, compare) else {
                assert!(truth.iter().all(|&holds| holds == truth[0]));
                continue;
            };
            let is_right = |x| contains(interval, x) == truth[(x + offset as u64) as usize % 256];
            assert!(
                interval.subject == x && (0..256).all(is_right),
                "{cc} {k} {offset}"
            );
        }
    }
}
