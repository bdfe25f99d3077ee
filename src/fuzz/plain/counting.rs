//! Chooses how a loop counts, and works out every value that its counter takes.

use super::expressions::wrap;
use super::{INPUTS, PerInput};
use crate::fuzz::values::{one_in, pick};
use cranelift_codegen::ir::condcodes::IntCC::{self, *};
use cranelift_codegen::ir::types::*;
use fastrand::Rng;

#[derive(Clone, Copy, PartialEq)]
pub enum Test {
    Top,
    /// The body runs at least once.
    Bottom,
    /// At the bottom, on the value from before the step.
    BottomBeforeStep,
    /// Once before the loop, and then at the bottom.
    Guarded,
}

/// `for (i = start; i cc end; i += step)`.
#[derive(Clone, Copy)]
pub struct Counting {
    pub ty: Type,
    pub signed: bool,
    /// The type of `end`, to which the counter is extended for the test.
    pub compared: Type,
    pub cc: IntCC,
    pub test: Test,
    pub step: i64,
    pub start: PerInput,
    pub end: PerInput,
}

fn holds(cc: IntCC, ty: Type, a: i64, b: i64) -> bool {
    let order = match cc.unsigned() == cc {
        true => (wrap(a, ty, false) as u64).cmp(&(wrap(b, ty, false) as u64)),
        false => wrap(a, ty, true).cmp(&wrap(b, ty, true)),
    };
    match cc.unsigned() {
        Equal => order.is_eq(),
        NotEqual => order.is_ne(),
        UnsignedLessThan => order.is_lt(),
        UnsignedLessThanOrEqual => order.is_le(),
        UnsignedGreaterThan => order.is_gt(),
        _ => order.is_ge(),
    }
}

/// Most often few, or near a multiple of a vector's lanes.
fn trips(rng: &mut Rng, most: i64) -> i64 {
    let trips = match rng.u32(..8) {
        0 => rng.i64(0..3),
        1 | 2 => rng.i64(0..10),
        3 | 4 => (4 << rng.u32(..7)) + rng.i64(-1..2),
        5 => rng.i64(0..70),
        _ => rng.i64(0..=most),
    };
    trips % (most + 1)
}

/// Where a counter starts or ends: most often near zero, else where it is about to wrap.
fn anchor(rng: &mut Rng, ty: Type, step: i64, wraps: bool) -> i64 {
    if !wraps {
        return pick(rng, &[0, 0, 0, 0, 0, 1, 1, 2, 5, -1]);
    }
    let edge: i64 = pick(rng, &[0, 1 << (ty.bits() - 1), 1 << (ty.bits() / 2)]);
    let reach = pick(rng, &[3, 12, 50]);
    edge.wrapping_sub(rng.i64(-reach / 3..=reach) * step)
}

impl Counting {
    /// One that makes at most `most` trips on every input.
    pub fn random(rng: &mut Rng, most: usize) -> Counting {
        loop {
            if let Some(counting) = Counting::attempt(rng, most) {
                return counting;
            }
        }
    }

    fn attempt(rng: &mut Rng, most: usize) -> Option<Counting> {
        let ty = pick(rng, &[I8, I16, I32, I32, I32, I32, I64, I64]);
        let (signed, up) = (!one_in(rng, 3), !one_in(rng, 4));
        let cc = match rng.u32(..12) {
            0 => pick(rng, IntCC::all()),
            1..3 => NotEqual,
            3..5 => [SignedGreaterThanOrEqual, SignedLessThanOrEqual][usize::from(up)],
            _ => [SignedGreaterThan, SignedLessThan][usize::from(up)],
        };
        let size = pick(rng, &[1, 1, 1, 1, 1, 1, 1, 2, 2, 3, 4, 8, 13]);
        let mut counting = Counting {
            ty,
            signed,
            compared: match ty {
                I8 | I16 if rng.bool() => I32,
                _ if one_in(rng, 8) => I64,
                _ => ty,
            },
            cc: if signed == one_in(rng, 12) {
                cc.unsigned()
            } else {
                cc
            },
            test: pick(
                rng,
                &[
                    Test::Top,
                    Test::Top,
                    Test::Top,
                    Test::Top,
                    Test::Guarded,
                    Test::Bottom,
                    Test::Bottom,
                    Test::BottomBeforeStep,
                ],
            ),
            step: if up { size } else { -size },
            start: [0; INPUTS],
            end: [0; INPUTS],
        };
        // One bound is the anchor, and the other lies some trips away from it.
        let (wraps, from_start) = (one_in(rng, 5), up != one_in(rng, 8));
        let (fixed_anchor, constant) = (!one_in(rng, 4), one_in(rng, 3));
        let shared = anchor(rng, ty, counting.step, wraps);
        for input in 0..if constant { 1 } else { INPUTS } {
            let mut attempts = (0..6).map(|_| {
                let near = if fixed_anchor {
                    shared
                } else {
                    anchor(rng, ty, counting.step, wraps)
                };
                let slack = match cc {
                    NotEqual => 0,
                    _ if one_in(rng, 12) => -3 * counting.step,
                    _ => rng.i64(0..size),
                };
                let span = trips(rng, most as i64) * counting.step + slack;
                let (start, end) = match from_start {
                    true => (near, near.wrapping_add(span)),
                    false => (near.wrapping_sub(span), near),
                };
                (wrap(start, ty, signed), wrap(end, ty, signed))
            });
            let bounds =
                attempts.find(|&(start, end)| counting.trace(start, end, most).is_some())?;
            counting.start[input..].fill(bounds.0);
            counting.end[input..].fill(bounds.1);
        }
        Some(counting)
    }

    /// The counter on each trip, unless there are more than `most`.
    pub fn trace(&self, start: i64, end: i64, most: usize) -> Option<Vec<i64>> {
        let goes_on = |i: i64| holds(self.cc, self.compared, wrap(i, self.ty, self.signed), end);
        let mut running =
            matches!(self.test, Test::Bottom | Test::BottomBeforeStep) || goes_on(start);
        let (mut values, mut counter) = (Vec::new(), start);
        while running {
            if values.len() == most {
                return None;
            }
            values.push(counter);
            let next = wrap(counter.wrapping_add(self.step), self.ty, self.signed);
            running = goes_on(if self.test == Test::BottomBeforeStep {
                counter
            } else {
                next
            });
            counter = next;
        }
        Some(values)
    }
}
