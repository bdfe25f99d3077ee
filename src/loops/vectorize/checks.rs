//! What must hold for vectors to give what the loop does: no index wraps, and no access meets one
//! that it would change places with. What is not known is tested before the loop.

use super::Refusal;
use super::body::Body;
use super::streams::Stream;
use crate::analysis::sums::Sum;
use crate::compose::Composer;
use crate::dag::Value;
use crate::loops::indexes::{Indexes, MAX_ITERATIONS};
use crate::types::Type;
use cranelift_codegen::ir::condcodes::IntCC;

const MAX_OVERLAP_TESTS: usize = 16;
/// A load that needs parts of two stores less than this many bytes ago must wait for both.
const FORWARDED_BYTES: i64 = 256;

/// The bytes that some parallel streams reach in the first iteration.
#[derive(Clone, PartialEq)]
struct Extent {
    /// Without a constant.
    base: Sum,
    step: i64,
}

/// In a vector iteration, all of `first` comes before all of `second`.
struct Overlap {
    first: Extent,
    second: Extent,
    /// For each of the two, the least offset and the end.
    spans: [(i64, i64); 2],
    /// Whether the two may also stand the other way round within one scalar iteration.
    is_swapped: bool,
}

#[derive(Default)]
pub struct Checks {
    pub indexes: Indexes,
    overlaps: Vec<Overlap>,
}

fn hull(a: (i64, i64), b: (i64, i64)) -> (i64, i64) {
    (a.0.min(b.0), a.1.max(b.1))
}

impl Checks {
    /// About how many instructions the tests of overlap take.
    pub fn cost(&self) -> usize {
        5 * self.overlaps.len()
    }

    /// Returns how many iterations can run at once.
    pub fn add_dependences(&mut self, body: &Body) -> Result<u32, Refusal> {
        let (mut window, lanes) = (u32::MAX, body.lanes.count());
        for (index, write) in body.writes.iter().enumerate() {
            let reads = body
                .reads
                .iter()
                .map(|read| (&read.stream, read.position, true));
            let earlier = body.writes[..index]
                .iter()
                .map(|other| (&other.stream, other.last, false));
            // A store that is left to the last iteration must be read by none.
            let unseen = body
                .loads
                .iter()
                .filter(|_| write.value.is_none())
                .map(|load| (load, 0, true));
            for (first, position, is_read) in reads.chain(earlier).chain(unseen) {
                let (second, is_swapped) = (&write.stream, position > write.first);
                if first.location.readonly || first.location.is_unrelated(&second.location) {
                    continue;
                }
                let Some(distance) = first.distance_to(second) else {
                    self.add_overlap(first, second, is_swapped)?;
                    continue;
                };
                // The first's iteration is this much later than the second's.
                let meets = |later: i64| {
                    (1 - second.bytes()..first.bytes()).contains(&(distance - later * first.step))
                };
                let nearest = (i64::from(!is_swapped)..FORWARDED_BYTES).find(|&later| meets(later));
                let stalls = is_read && distance.abs() < FORWARDED_BYTES && distance % 32 != 0;
                match nearest {
                    Some(later) if later < lanes.into() || stalls => {
                        return Err("an iteration needs what an earlier one stores");
                    }
                    Some(later) => window = window.min(later as u32),
                    None => {}
                }
            }
        }
        Some(window)
            .filter(|_| self.overlaps.len() <= MAX_OVERLAP_TESTS)
            .ok_or("too many accesses may overlap")
    }

    fn add_overlap(
        &mut self,
        first: &Stream,
        second: &Stream,
        is_swapped: bool,
    ) -> Result<(), Refusal> {
        let [a, b] = [first, second].map(|stream| {
            let offset = i64::from(i32::try_from(stream.start.constant).ok()?);
            let base = Sum {
                constant: 0,
                ..stream.start.clone()
            };
            Some((
                Extent {
                    base,
                    step: stream.step,
                },
                (offset, offset + stream.bytes()),
            ))
        });
        let ((first, one), (second, other)) = a.zip(b).ok_or("an address has a large offset")?;
        match self
            .overlaps
            .iter_mut()
            .find(|known| (&known.first, &known.second) == (&first, &second))
        {
            Some(known) => {
                known.spans = [hull(known.spans[0], one), hull(known.spans[1], other)];
                known.is_swapped |= is_swapped;
            }
            None => self.overlaps.push(Overlap {
                first,
                second,
                spans: [one, other],
                is_swapped,
            }),
        }
        Ok(())
    }

    /// The conditions under which `window` iterations may run at once. The last is number `last`.
    pub fn conditions(&self, composer: &mut Composer, last: Value, window: u32) -> Vec<Value> {
        let mut all = Vec::new();
        if self.indexes.len() > 0 || self.overlaps.iter().any(|overlap| !overlap.is_parallel()) {
            all.push(composer.compare_with(IntCC::UnsignedLessThan, last, MAX_ITERATIONS));
        }
        all.extend(self.indexes.conditions(composer, last));
        all.extend(
            self.overlaps
                .iter()
                .map(|overlap| overlap.is_absent(composer, last, window)),
        );
        all
    }
}

impl Overlap {
    fn is_parallel(&self) -> bool {
        self.first.step == self.second.step
    }

    /// The two meet if the distance of their bases is in one interval, so one compare tells.
    fn is_absent(&self, composer: &mut Composer, last: Value, window: u32) -> Value {
        let [(start, end), (other_start, other_end)] = self.spans;
        let (mut least, mut greatest) = (Sum::zero(Type::I64), Sum::zero(Type::I64));
        (least.constant, greatest.constant) = (start - other_end + 1, end - other_start - 1);
        if self.is_parallel() {
            let [near, far] = [i64::from(!self.is_swapped), i64::from(window) - 1]
                .map(|later| later * self.first.step);
            least.constant += near.min(far);
            greatest.constant += near.max(far);
        } else {
            let iterations = Sum::of(composer.graph, last, |_| false);
            let (own, other) = (self.first.step, -self.second.step);
            least.add(&iterations, own.min(0) + other.min(0));
            greatest.add(&iterations, own.max(0) + other.max(0));
        }
        let mut distance = self.second.base.clone();
        distance.add(&self.first.base, -1);
        distance.add(&least, -1);
        greatest.add(&least, -1);
        let [distance, size] = [distance, greatest].map(|sum| sum.compute(composer));
        composer.compare(IntCC::UnsignedGreaterThan, distance, size)
    }
}
