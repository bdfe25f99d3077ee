//! Simplifying a term, and lifting it into a formula, must keep its value.

use crate::meaning::{Bits, Concrete, Domain};
use crate::prove::formula::Formula;
use crate::prove::sample::Sampler;
use crate::prove::term::{self, Terms};
use crate::types::{Type, low_bits};
use fastrand::Rng;

const WIDTHS: [u32; 6] = [8, 16, 32, 64, 128, 24];

/// Random expressions over the inputs, of the shapes that the simplifier looks for.
fn expressions<'a>(seed: u64, inputs: impl Iterator<Item = Bits<'a>>) -> Vec<Bits<'a>> {
    let mut rng = Rng::with_seed(seed);
    let mut pool: Vec<_> = inputs.collect();
    for _ in 0..24 {
        let [a, b, c] = [3, 8, pool.len()]
            .map(|recent| pool[pool.len() - 1 - rng.usize(..recent.min(pool.len()))]);
        let width = a.width();
        let b = match rng.u8(..8) {
            0 => a.like(rng.u128(..=u128::from(width) + 1)),
            1 => a.like(low_bits(rng.u32(..=width)) << rng.u32(..width)),
            2 => a.like(!(low_bits(rng.u32(..=width)) << rng.u32(..width))),
            3 => b.sext(width),
            _ => b.zext(width),
        };
        let start = rng.u32(..width) & [!0, !7][rng.usize(..2)];
        let other_width = WIDTHS[rng.usize(..WIDTHS.len())];
        pool.push(match rng.u8(..22) {
            0 | 1 => a + b,
            2 => a - b,
            3 => a * b,
            4 => a & b,
            5 => a | b,
            6 => a ^ b,
            7 => !a,
            8 => a << b,
            9 => a >> b,
            10 => a.sshr(b),
            11 => a.udiv(b),
            12 => a.equals(b).sext(width),
            13 => a.ult(b).zext(width),
            14 => (!a.slt(b)).select(a, c.zext(width)),
            15 => a.extract(start, rng.u32(1..=width - start)),
            16 => a.zext(other_width),
            17 => a.sext(other_width),
            18 if width + c.width() <= 128 => a.below(c),
            19 if start > 0 => a.low(start).below(b.high(width - start)),
            20 => a << start,
            _ => a.zext(other_width).udiv(c.zext(other_width)),
        });
    }
    pool
}

#[test]
fn simplified_terms_keep_their_values() {
    let widths = &WIDTHS[..5];
    for seed in 0..1500 {
        let terms = Terms::default();
        let variables: Vec<_> = widths
            .iter()
            .map(|&width| terms.variable(width, Type::Void))
            .collect();
        let ids: Vec<_> = expressions(seed, variables.into_iter())
            .into_iter()
            .map(term::id)
            .collect();
        let terms = terms.take();
        let (formula, origins) = Formula::of(&terms, ids[ids.len() - 1]);
        let mut sampler = Sampler::new(seed, Vec::new());
        for _ in 0..6 {
            let inputs: Vec<_> = widths
                .iter()
                .map(|&width| sampler.value(width, Type::Void))
                .collect();
            let values = term::evaluate(&terms, |variable| inputs[variable]);
            let compare = |domain: &dyn Domain| {
                let numbers = widths
                    .iter()
                    .zip(&inputs)
                    .map(|(&width, &bits)| Bits::constant(domain, width, bits));
                let expected: Vec<_> = expressions(seed, numbers)
                    .into_iter()
                    .map(Bits::handle)
                    .collect();
                let got: Vec<_> = ids.iter().map(|&id| values[id]).collect();
                assert_eq!(got, expected, "seed {seed}, inputs {inputs:x?}");
                expected.last().copied()
            };
            let (last, _) = Concrete::evaluate(compare).unwrap();
            let mut runs = origins
                .iter()
                .map(|&(variable, start)| inputs[variable] >> start);
            let lifted = term::evaluate(&formula.0, |_| runs.next().unwrap());
            assert_eq!(
                lifted.last(),
                Some(&last),
                "seed {seed}, inputs {inputs:x?}"
            );
        }
    }
}

#[test]
fn regrouped_products_are_plainly_equal() {
    let terms = Terms::default();
    let [a, b] = [(); 2].map(|()| terms.variable(64, Type::I64));
    let halves = |x: u32, y: u32| a.lane(32, x).zext(64) * b.lane(32, y).zext(64);
    let right = halves(0, 0) + ((halves(0, 1) + halves(1, 0)) << 32);
    let wrong = halves(0, 0) + (halves(0, 1) << 32);
    let claims = [right, wrong].map(|product| term::id(product.equals(a * b)));
    let terms = terms.take();
    assert_eq!(
        claims.map(|claim| Formula::of(&terms, claim).0.is_plainly_true()),
        [true, false]
    );
}
