//! Counted loops and their bodies.

use super::arrays::Array;
use super::branches::{Compare, Operand};
use super::counting::{Counting, Test};
use super::locals::Local;
use super::parameters::{Base, Invariant};
use super::{Author, INPUTS, MEMORY_BYTES};
use cranelift_codegen::ir::Opcode::*;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{Block, InstBuilder, MemFlagsData, Value};

/// The most times that a body runs in one call.
const MOST_TRIPS: usize = 600;
/// Well past four 256-bit vectors of bytes, and past the range of an 8-bit counter.
const LONGEST: usize = 300;
const MAX_NEST: usize = 3;

/// One run of a loop's body.
#[derive(Clone, Copy, Default)]
pub struct Trip {
    pub input: usize,
    /// How many came before it since the loop was entered.
    pub number: i64,
    /// The counters, outermost first.
    pub counters: [i64; MAX_NEST],
}

pub struct Loop {
    pub counter: Local,
    pub signed: bool,
    pub end: Invariant,
    /// Every trip that can happen. Branches and exits only leave some out.
    pub trips: Vec<Trip>,
    /// The type of most of its elements.
    pub element: Type,
    pub arrays: Vec<Array>,
    pub latch: Block,
    pub exit: Block,
}

/// What decides whether a loop goes on.
#[derive(Clone, Copy)]
enum Limit {
    Invariant(Invariant),
    /// The counter of the loop around, for a triangular nest.
    Outer(Local),
    /// A pointer that walks an array, and where it stops.
    Pointer(Local, IntCC, Base),
}

impl Author<'_> {
    pub(super) fn counted_loop(&mut self) {
        let level = self.loops.len();
        let entries = match self.loops.last() {
            Some(outer) => outer.trips.clone(),
            None => (0..INPUTS)
                .map(|input| Trip {
                    input,
                    ..Trip::default()
                })
                .collect(),
        };
        let busiest = entries
            .chunk_by(|a, b| a.input == b.input)
            .map(<[_]>::len)
            .max();
        let nests = level + 1 < MAX_NEST && !self.role.repeated && self.one_in(5);
        let most = match nests || self.role.repeated {
            true => 9,
            false => LONGEST.min(MOST_TRIPS / busiest.unwrap_or(1)),
        };
        if level == MAX_NEST || most < 2 {
            return self.simple_statement();
        }
        let counting = Counting::random(self.rng, most);
        let trace = |triangular: bool| {
            let mut trips = Vec::new();
            for &entry in &entries {
                let end = if triangular {
                    entry.counters[level - 1]
                } else {
                    counting.end[entry.input]
                };
                for (number, value) in
                    (0..).zip(counting.trace(counting.start[entry.input], end, most)?)
                {
                    trips.push(Trip { number, ..entry });
                    trips.last_mut()?.counters[level] = value;
                }
            }
            Some(trips)
        };
        let end = self.invariant(counting.compared, counting.end);
        let outer = self.loops.last().map(|outer| outer.counter);
        let outer = outer.filter(|outer| outer.ty == counting.compared && self.rng.bool());
        let (limit, trips) = match outer.and_then(|outer| Some((outer, trace(true)?))) {
            Some((outer, trips)) => (Limit::Outer(outer), trips),
            None => (
                Limit::Invariant(end),
                trace(false).expect("the counting was traced"),
            ),
        };
        let start = self.invariant(counting.ty, counting.start);
        let start = self.read_invariant(start);
        let sums = self.accumulators();
        let this = Loop {
            counter: self.local(start),
            signed: counting.signed,
            end,
            trips,
            element: self.any_type(),
            arrays: Vec::new(),
            latch: self.out.create_block(),
            exit: self.out.create_block(),
        };
        let counter = this.counter;
        self.loops.push(this);
        self.iterate(&counting, limit, |author| author.body(&sums, nests));
        self.loops.pop();
        self.scope.locals.extend(sums);
        if self.one_in(3) {
            self.scope.locals.push(counter);
        }
    }

    fn accumulators(&mut self) -> Vec<Local> {
        let accumulator = |author: &mut Self| {
            let ty = if author.rng.bool() {
                author.any_type()
            } else {
                author.pick(&[I32, I64])
            };
            let initial = author.any_constant(ty);
            author.local(initial)
        };
        (0..self.pick(&[0, 0, 0, 1, 1, 2]))
            .map(|_| accumulator(self))
            .collect()
    }

    pub(super) fn innermost(&mut self) -> &mut Loop {
        self.loops.last_mut().expect("this is in a loop")
    }

    /// Writes the control flow of the innermost loop.
    fn iterate(&mut self, counting: &Counting, mut limit: Limit, body: impl FnOnce(&mut Self)) {
        let Loop {
            counter,
            latch,
            exit,
            ..
        } = *self.innermost();
        let step = self.invariant(counting.ty, [counting.step; INPUTS]);
        let walkers: Vec<_> = (0..self.pick(&[0, 0, 0, 0, 1, 2]))
            .filter_map(|_| self.walker())
            .collect();
        if let Some(walker) = walkers.first()
            && self.loops.len() == 1
            && counting.test == Test::Top
            && self.rng.bool()
        {
            let mut ends = walker.starts;
            for trip in &self.innermost().trips {
                ends[trip.input] += walker.stride;
            }
            let ordered = [IntCC::UnsignedGreaterThan, IntCC::UnsignedLessThan]
                [usize::from(walker.stride > 0)];
            limit = Limit::Pointer(
                walker.pointer,
                self.pick(&[IntCC::NotEqual, ordered]),
                self.base(ends),
            );
        }
        let test = |author: &mut Self, value: Value, target: Block| {
            let condition = author.goes_on(counting, value, limit);
            author.out.ins().brif(condition, target, &[], exit, &[]);
        };
        let top = self.out.create_block();
        let head = if counting.test == Test::Top {
            self.out.create_block()
        } else {
            top
        };
        if counting.test != Test::Guarded {
            self.fall_into(head);
        }
        if matches!(counting.test, Test::Top | Test::Guarded) {
            let value = self.read(counter);
            test(self, value, top);
            self.out.switch_to_block(top);
        }
        self.scoped(body);
        self.fall_into(latch);
        for walker in walkers {
            self.increase(walker.pointer, walker.stride);
        }
        let old = self.read(counter);
        let new = match counting.step < 0 && self.rng.bool() {
            true => self.with_constant(Isub, old, -counting.step),
            false => {
                let step = self.read_invariant(step);
                self.out.ins().iadd(old, step)
            }
        };
        self.write(counter, new);
        match counting.test {
            Test::Top => drop(self.out.ins().jump(head, &[])),
            Test::BottomBeforeStep => test(self, old, top),
            Test::Bottom | Test::Guarded => test(self, new, top),
        }
        self.out.switch_to_block(exit);
    }

    fn goes_on(&mut self, counting: &Counting, counter: Value, limit: Limit) -> Value {
        let end = match limit {
            Limit::Invariant(end) => self.read_invariant(end),
            Limit::Outer(outer) => self.read(outer),
            Limit::Pointer(pointer, cc, end) => {
                let (pointer, end) = (self.read(pointer), self.read_base(end));
                return self.out.ins().icmp(cc, pointer, end);
            }
        };
        let counter = self.convert(counter, counting.compared, counting.signed);
        self.out.ins().icmp(counting.cc, counter, end)
    }

    fn body(&mut self, sums: &[Local], nests: bool) {
        let Loop { counter, end, .. } = *self.innermost();
        if self.one_in(4) {
            let (cc, near) = (self.pick(IntCC::all()), self.pick(&[0, end.values[0]]));
            let right = Operand::Constant(near);
            self.scope.compares.push(Compare {
                cc,
                left: counter,
                right,
            });
        }
        if nests {
            self.counted_loop();
        }
        let statements = self.pick(&[0, 0, 0, 1, 1, 2]) + u32::from(sums.is_empty() && !nests);
        for _ in 0..statements {
            match self.rng.u32(..16) {
                0..9 => self.map(),
                9 | 10 => self.either(|author, _| author.map()),
                11 => self.update_element(),
                12 => self.leave(),
                _ => self.statement(),
            }
        }
        for &sum in sums {
            match self.one_in(6) {
                true => self.either(|author, _| author.reduce(sum)),
                false => self.reduce(sum),
            }
        }
    }

    /// Also a fill or a copy, where the expression is a leaf.
    fn map(&mut self) {
        let ty = self.any_type();
        let value = self.expression(ty);
        self.store_element(value);
    }

    fn reduce(&mut self, sum: Local) {
        let term = match self.rng.u32(..4) {
            0 if sum.ty.is_int() => {
                let signed = self.rng.bool();
                let [a, b] = [(); 2].map(|()| {
                    let element = self.load_element();
                    self.convert(element, sum.ty, signed)
                });
                self.out.ins().imul(a, b)
            }
            _ => self.expression(sum.ty),
        };
        let old = self.read(sum);
        let new = match self.rng.u32(..16) {
            _ if sum.ty.is_float() => {
                let opcode = self.pick(&[Fadd, Fadd, Fmin, Fmax]);
                self.binary(opcode, old, term)
            }
            0..4 => self.extreme(old, term),
            // The last value, and a hash: neither can be regrouped.
            4 => term,
            5 => {
                let scaled = self.with_constant(Imul, old, 31);
                self.out.ins().iadd(scaled, term)
            }
            6 => self.out.ins().isub(term, old),
            _ => {
                let opcode = self.pick(&[Iadd, Iadd, Iadd, Iadd, Isub, Imul, Bxor, Bor, Band]);
                self.binary(opcode, old, term)
            }
        };
        self.write(sum, new);
        // A partial sum that is seen, as in a prefix sum or a delay line.
        if self.one_in(10) {
            let seen = self.pick(&[old, new]);
            self.store_element(seen);
        }
    }

    pub(super) fn any_counter(&mut self) -> Value {
        let level = self.rng.usize(..self.loops.len());
        self.read(self.loops[level].counter)
    }

    /// A search that only a sentinel in the last element of memory keeps from faulting.
    pub(super) fn scan(&mut self) {
        let (ty, flags) = (self.integer_type(), MemFlagsData::trusted());
        let size = i64::from(ty.bytes());
        let longest = if self.loops.is_empty() && !self.role.repeated {
            200
        } else {
            8
        };
        let sentinel = self.leaf(ty);
        self.out
            .ins()
            .store(flags, sentinel, self.memory, (MEMORY_BYTES - size) as i32);
        let starts = self.per_input(|rng| MEMORY_BYTES - size * rng.i64(1..longest));
        let (base, index_type) = (self.address_at(starts), self.pick(&[I32, I64]));
        let index = self.local_of(index_type, 0);
        let [head, exit] = [(); 2].map(|()| self.out.create_block());
        self.fall_into(head);
        let at = self.read(index);
        if self.rng.bool() {
            let bound = self.rng.i64(0..2 * longest);
            let done = self.compare_with(IntCC::SignedGreaterThanOrEqual, at, bound);
            self.jump_if(done, exit);
        }
        let wide = self.cast(at, I64);
        let offset = self.with_constant(Imul, wide, size);
        let address = self.out.ins().iadd(base, offset);
        let element = self.out.ins().load(ty, flags, address, 0);
        let found = self.out.ins().icmp(IntCC::Equal, element, sentinel);
        self.jump_if(found, exit);
        self.increase(index, 1);
        self.out.ins().jump(head, &[]);
        self.out.switch_to_block(exit);
        self.scope.locals.push(index);
    }
}
