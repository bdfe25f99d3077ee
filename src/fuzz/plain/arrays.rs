//! The arrays of a loop: how they are indexed, and where they lie for each input.

use super::expressions::wrap;
use super::locals::Local;
use super::loops::Trip;
use super::parameters::{Base, Invariant};
use super::{Author, INPUTS, MEMORY_BYTES, PerInput};
use crate::fuzz::pages::GUARD_BYTES;
use cranelift_codegen::ir::Opcode::*;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, StackSlot, Value};

#[derive(Clone, Copy)]
pub struct Array {
    element: Type,
    flags: MemFlagsData,
    /// What an access may add to the index, as in `a[i - 1]`.
    neighbours: &'static [i64],
    addressing: Addressing,
    /// The lowest offset into memory that it touches, for others to overlap.
    lowest: PerInput,
}

#[derive(Clone, Copy)]
enum Addressing {
    Memory(Base, Index),
    /// With a bounds check against this length.
    Checked(Base, Index, Invariant),
    Slot(StackSlot, Index),
    Pointer(Local),
}

/// `column * factor + row * width + addend`, where the column and the row are counters.
#[derive(Clone, Copy)]
struct Index {
    /// The type of that arithmetic, and how its result is extended.
    ty: Type,
    signed: bool,
    /// The level of a loop, and the factor of its counter.
    terms: [(usize, i64); 2],
    addend: Option<Invariant>,
}

/// A pointer that the latch moves along an array.
pub struct Walker {
    pub pointer: Local,
    pub stride: i64,
    pub starts: PerInput,
}

/// An input, and the offset of an element from its array's base.
type Touch = (usize, i64);

/// The offsets of the first, the lowest and the highest element that are touched. The last two
/// count from the first, since offsets may wrap.
#[derive(Clone, Copy)]
struct Extent {
    first: i64,
    low: i64,
    high: i64,
}

fn extents(touches: impl Iterator<Item = Touch>) -> [Option<Extent>; INPUTS] {
    let mut extents = [None; INPUTS];
    for (input, first) in touches {
        let extent = extents[input].get_or_insert(Extent {
            first,
            low: 0,
            high: 0,
        });
        let distance = first.wrapping_sub(extent.first);
        (extent.low, extent.high) = (extent.low.min(distance), extent.high.max(distance));
    }
    extents
}

impl Author<'_> {
    pub(super) fn load_element(&mut self) -> Value {
        let array = self.array(None, 2);
        let (address, offset) = self.element(array);
        self.out
            .ins()
            .load(array.element, array.flags, address, offset)
    }

    pub(super) fn store_element(&mut self, value: Value) {
        let ty = Some(self.type_of(value)).filter(|_| !self.one_in(4));
        let array = self.array(ty, 3);
        let value = self.cast(value, array.element);
        let (address, offset) = self.element(array);
        self.out.ins().store(array.flags, value, address, offset);
    }

    /// `a[i] += x`, where the index may be invariant.
    pub(super) fn update_element(&mut self) {
        let (ty, invariant) = (self.integer_type(), self.rng.bool());
        let array = self.new_array(ty, invariant);
        let (change, (address, offset)) = (self.expression(ty), self.element(array));
        let old = self.out.ins().load(ty, array.flags, address, offset);
        let new = self.out.ins().iadd(old, change);
        self.out.ins().store(array.flags, new, address, offset);
    }

    /// One of the loop's arrays once in `reuse` times, and otherwise a new one.
    fn array(&mut self, ty: Option<Type>, reuse: u32) -> Array {
        let arrays = &self.loops[self.loops.len() - 1].arrays;
        let crowded = arrays.len() >= 4;
        match self.rng.choice(arrays).copied() {
            Some(array) if crowded || self.one_in(reuse) => array,
            _ => {
                let (element, invariant) = (ty.unwrap_or_else(|| self.any_type()), self.one_in(12));
                self.new_array(element, invariant)
            }
        }
    }

    fn blank_array(&mut self, element: Type, addressing: Addressing) -> Array {
        let neighbours: [&[i64]; 10] = [
            &[0],
            &[0],
            &[0],
            &[0],
            &[0],
            &[0, -1],
            &[0, 1],
            &[-1, 0, 1],
            &[0, 1, 2],
            &[0, -4, 8],
        ];
        Array {
            element,
            flags: self.flags(),
            neighbours: self.pick(&neighbours),
            addressing,
            lowest: [0; INPUTS],
        }
    }

    fn new_array(&mut self, element: Type, invariant: bool) -> Array {
        // An index that wraps may span more than there is, but an invariant one always fits.
        let mut attempts =
            (0..).map(|attempt| self.attempt_array(element, invariant || attempt > 4));
        let array = attempts
            .find_map(|array| array)
            .expect("the attempts do not end");
        self.innermost().arrays.push(array);
        array
    }

    fn attempt_array(&mut self, element: Type, invariant: bool) -> Option<Array> {
        let (index, size) = (self.index(invariant), i64::from(element.bytes()));
        let unplaced = Base::Parameter(self.memory);
        let mut array = self.blank_array(element, Addressing::Memory(unplaced, index));
        let trips = &self.loops[self.loops.len() - 1].trips;
        let touches: Vec<Touch> = (trips.iter())
            .flat_map(|trip| array.neighbours.iter().map(move |&by| (trip, by)))
            .map(|(trip, by)| {
                (
                    trip.input,
                    self.index_at(index, trip, by).wrapping_mul(size),
                )
            })
            .collect();
        let within = |bytes: i64| {
            touches
                .iter()
                .all(|touch| (0..=bytes - size).contains(&touch.1))
        };
        if let Some(&record) = self.rng.choice(&self.scope.records)
            && within(record.bytes)
        {
            array.addressing = Addressing::Slot(record.slot, index);
        } else if self.one_in(8) && index.ty != I8 && within(MEMORY_BYTES) {
            let length = self.length(index.ty, &touches, size);
            let ends = (0..INPUTS).filter(|&input| length.values[input] > 0);
            let ends =
                ends.flat_map(|input| [(input, 0), (input, (length.values[input] - 1) * size)]);
            let bases = self.lay_out(&mut array, &ends.collect::<Vec<_>>())?;
            array.addressing = Addressing::Checked(self.base(bases), index, length);
        } else {
            let bases = self.lay_out(&mut array, &touches)?;
            array.addressing = Addressing::Memory(self.base(bases), index);
        }
        Some(array)
    }

    /// The loop's own bound, or a length that most often just holds the elements.
    fn length(&mut self, ty: Type, touches: &[Touch], size: i64) -> Invariant {
        let end = self.innermost().end;
        let fits = |length: &i64| (0..=MEMORY_BYTES / size).contains(length);
        if end.ty == ty && end.values.iter().all(fits) && self.rng.bool() {
            return end;
        }
        let mut lengths = [0; INPUTS];
        for &(input, offset) in touches {
            lengths[input] = lengths[input].max(offset / size + 1);
        }
        let short = self.per_input(|rng| if rng.u32(..6) == 0 { rng.i64(1..12) } else { 0 });
        self.invariant(
            ty,
            std::array::from_fn(|input| (lengths[input] - short[input]).max(0)),
        )
    }

    pub(super) fn walker(&mut self) -> Option<Walker> {
        let element = self.any_type();
        let size = i64::from(element.bytes());
        let stride = size * self.pick(&[1, 1, 1, 1, -1, 2, 3]);
        let mut array = self.blank_array(element, Addressing::Pointer(self.scope.locals[0]));
        let touch = |trip: &Trip| {
            let (input, at) = (trip.input, trip.number * stride);
            array
                .neighbours
                .iter()
                .map(move |by| (input, at + by * size))
        };
        let touches: Vec<Touch> = self.innermost().trips.iter().flat_map(touch).collect();
        let starts = self.lay_out(&mut array, &touches)?;
        let start = self.address_at(starts);
        let pointer = self.local(start);
        array.addressing = Addressing::Pointer(pointer);
        self.innermost().arrays.push(array);
        Some(Walker {
            pointer,
            stride,
            starts,
        })
    }

    fn index(&mut self, invariant: bool) -> Index {
        let level = self.loops.len() - 1;
        let (counter, signed) = (self.loops[level].counter.ty, self.loops[level].signed);
        let factor = if invariant {
            0
        } else {
            self.pick(&[1, 1, 1, 1, 1, 1, 1, 1, -1, -1, 2, 3, 4])
        };
        let width = if level > 0 {
            self.pick(&[0, 1, 7, 16, 33])
        } else {
            0
        };
        let mut terms = [(level, factor), (self.rng.usize(..level.max(1)), width)];
        if level > 0 && !invariant && self.one_in(5) {
            terms = [(terms[0].0, width), (terms[1].0, factor)];
        }
        let ty = match counter {
            I8 | I16 if !self.one_in(4) => I32,
            _ if self.one_in(5) => I64,
            _ => counter,
        };
        let addends = match factor {
            // `a[n - 1 - i]`
            -1 => Some(self.loops[level].end.values.map(|end| end.wrapping_sub(1))),
            _ => self.one_in(8).then(|| self.per_input(|rng| rng.i64(0..20))),
        };
        Index {
            ty,
            signed: signed != self.one_in(10),
            terms,
            addend: addends.map(|values| self.invariant(ty, values)),
        }
    }

    /// The value that [`Author::compute_index`] will have.
    fn index_at(&self, index: Index, trip: &Trip, neighbour: i64) -> i64 {
        let mut sum = index.addend.map_or(0, |addend| addend.values[trip.input]);
        for (level, factor) in index.terms {
            sum = sum.wrapping_add(trip.counters[level].wrapping_mul(factor));
        }
        wrap(sum.wrapping_add(neighbour), index.ty, index.signed)
    }

    fn compute_index(&mut self, index: Index, neighbour: i64) -> Value {
        let mut sum = index.addend.map(|addend| self.read_invariant(addend));
        for (level, factor) in index.terms.into_iter().filter(|term| term.1 != 0) {
            let counter = self.read(self.loops[level].counter);
            let counter = self.convert(counter, index.ty, self.loops[level].signed);
            let scaled = |author: &mut Self| match factor {
                1 => counter,
                _ => author.with_constant(Imul, counter, factor),
            };
            sum = Some(match sum {
                Some(sum) if factor == -1 => self.out.ins().isub(sum, counter),
                Some(sum) => {
                    let term = scaled(self);
                    self.out.ins().iadd(sum, term)
                }
                None => scaled(self),
            });
        }
        match sum {
            Some(sum) => self.displace(sum, neighbour),
            None => self.constant(index.ty, neighbour),
        }
    }

    /// Chooses the array's base for each input, so that only an access with a trap code faults.
    fn lay_out(&mut self, array: &mut Array, touches: &[Touch]) -> Option<PerInput> {
        let size = i64::from(array.element.bytes());
        let may_fault = self.habits.faults && !array.flags.notrap();
        let (is_static, grain) = (self.one_in(4), if self.one_in(8) { 1 } else { size });
        let all = touches
            .iter()
            .map(|&(input, at)| (if is_static { 0 } else { input }, at));
        let other = self
            .rng
            .choice(&self.loops[self.loops.len() - 1].arrays)
            .map(|other| other.lowest);
        // An array that is never touched need not exist.
        let mut bases = [MEMORY_BYTES + 64; INPUTS];
        for (input, extent) in extents(all).into_iter().enumerate() {
            let Some(Extent { first, low, high }) = extent else {
                continue;
            };
            let span = high
                .checked_sub(low)
                .filter(|&span| span < GUARD_BYTES as i64 / 2)?;
            let last = MEMORY_BYTES - size - span;
            let lowest = match (self.rng.u32(..16), other) {
                _ if last < 0 && !may_fault => return None,
                _ if last < 0 => low + size * self.rng.i64(0..MEMORY_BYTES / size),
                (0, _) if may_fault => last + self.rng.i64(1..=span + 1),
                (1, _) if may_fault && self.rng.bool() => -self.rng.i64(1..=span + 1),
                (0..4, _) => last,
                (4, _) => 0,
                (5..10, Some(other)) => {
                    let reach = self.pick(&[0, size, 4 * size, 40, 140]);
                    (other[input] + self.rng.i64(-reach..=reach)).clamp(0, last)
                }
                _ => self.rng.i64(0..=last),
            };
            array.lowest[input] = lowest - lowest.rem_euclid(grain);
            bases[input] = (array.lowest[input] - low).wrapping_sub(first);
        }
        if is_static {
            (bases, array.lowest) = ([bases[0]; INPUTS], [array.lowest[0]; INPUTS]);
        }
        if grain == size && self.rng.bool() {
            array.flags.set_aligned();
        }
        Some(bases)
    }

    /// The address and the offset of an access to an element.
    fn element(&mut self, array: Array) -> (Value, i32) {
        let (neighbour, size) = (
            self.pick(array.neighbours),
            i64::from(array.element.bytes()),
        );
        let (base, index) = match array.addressing {
            Addressing::Pointer(pointer) => return (self.read(pointer), (neighbour * size) as i32),
            Addressing::Slot(slot, index) => (self.out.ins().stack_addr(I64, slot, 0), index),
            Addressing::Memory(base, index) | Addressing::Checked(base, index, _) => {
                (self.read_base(base), index)
            }
        };
        let at = self.compute_index(index, neighbour);
        let wide = self.convert(at, I64, index.signed);
        let offset = match size {
            1 => wide,
            _ if self.rng.bool() => self.with_constant(Imul, wide, size),
            _ => self.with_constant(Ishl, wide, size.ilog2().into()),
        };
        let mut address = self.out.ins().iadd(base, offset);
        if let Addressing::Checked(_, _, length) = array.addressing {
            let (length, exit) = (self.read_invariant(length), self.innermost().exit);
            let beyond = self
                .out
                .ins()
                .icmp(IntCC::UnsignedGreaterThanOrEqual, at, length);
            match self.rng.u32(..4) {
                0 => self.jump_if(beyond, exit),
                1 if self.habits.faults && !array.flags.notrap() => {
                    let null = self.constant(I64, 0);
                    address = self.out.ins().select_spectre_guard(beyond, null, address);
                }
                _ => self.trap_if(beyond),
            }
        }
        (address, 0)
    }
}
