//! Runs of adjacent loads and stores, which a compiler may merge, and near misses of them.

use super::{Author, INTEGERS, MEMORY_BYTES};
use cranelift_codegen::ir::Opcode::*;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value};

/// Where the pieces of a run lie.
#[derive(Clone, Copy)]
struct Run {
    base: Value,
    /// Added to each piece's offset in 32 bits, as Wasm does. The sum may wrap.
    index: Option<Value>,
    piece: Type,
    flags: MemFlagsData,
}

impl Author<'_> {
    pub(super) fn run(&mut self) {
        let piece = self.pick(&[I8, I8, I8, I16, I16, I32, I64]);
        let count = self.pick(&[2, 2, 3, 4, 4, 8]);
        let mut order: Vec<i64> = (0..count).collect();
        match self.rng.u32(..8) {
            0 => self.rng.shuffle(&mut order),
            1 => order.reverse(),
            2 => order[0] = count - 1,
            _ => {}
        }
        let bits = i64::from(piece.bits());
        let fits = |ty: &&Type| i64::from(ty.bits()) >= count * bits;
        let (run, big_endian) = (self.run_of(piece, count), self.one_in(3));
        let shift = |at: i64| bits * if big_endian { count - 1 - at } else { at };
        match (INTEGERS.iter().find(fits), self.rng.u32(..6)) {
            (Some(&whole), 0 | 1) => {
                let (mut sum, join) = (self.constant(whole, 0), self.pick(&[Bor, Bor, Iadd, Bxor]));
                for at in order {
                    let (value, signed) = (self.load_piece(run, at), self.one_in(12));
                    let wide = self.convert(value, whole, signed);
                    let moved = self.with_constant(Ishl, wide, shift(at));
                    sum = self.binary(join, sum, moved);
                }
                self.declare(sum);
            }
            (Some(&whole), 2 | 3) => {
                let (value, down) = (self.leaf(whole), self.pick(&[Ushr, Sshr]));
                for at in order {
                    let moved = self.with_constant(down, value, shift(at));
                    let part = self.convert(moved, piece, false);
                    self.store_piece(run, at, part);
                }
            }
            (_, 0 | 4) => {
                let same = self.rng.bool().then(|| self.leaf(piece));
                for at in order {
                    let value = same.unwrap_or_else(|| self.any_constant(piece));
                    self.store_piece(run, at, value);
                }
            }
            _ => self.map_pieces(run, &order),
        }
    }

    /// Copies each piece from another run, or does the same arithmetic on each.
    fn map_pieces(&mut self, to: Run, order: &[i64]) {
        let [from, other] = [(); 2].map(|()| self.run_of(to.piece, order.len() as i64));
        let opcode = self
            .rng
            .bool()
            .then(|| self.pick(&[Iadd, Isub, Imul, Bxor, Smax]));
        let (with_constants, at_once) = (self.one_in(3), self.pick(&[1, 2, order.len()]));
        for group in order.chunks(at_once) {
            let compute = |&at: &i64| {
                let value = self.load_piece(from, at);
                let Some(opcode) = opcode else { return value };
                let operand = match with_constants {
                    true => self.any_constant(to.piece),
                    false => self.load_piece(other, at),
                };
                self.binary(opcode, value, operand)
            };
            let values: Vec<_> = group.iter().map(compute).collect();
            for (&at, value) in group.iter().zip(values) {
                self.store_piece(to, at, value);
            }
        }
    }

    fn run_of(&mut self, piece: Type, count: i64) -> Run {
        let (flags, bytes) = (self.flags(), count * i64::from(piece.bytes()));
        let mut run = Run {
            base: self.memory,
            index: None,
            piece,
            flags,
        };
        if !(self.habits.faults && !flags.notrap() && self.rng.bool()) {
            let place = self.place(bytes);
            let offset = self.offset_in(place, bytes);
            run.base = self.displace(place.address, offset);
            return run;
        }
        // For some inputs, the run crosses the end of memory or its index wraps.
        let starts = self.per_input(|rng| match rng.u32(..6) {
            0 => MEMORY_BYTES - rng.i64(0..bytes),
            _ => MEMORY_BYTES - bytes - rng.i64(0..16),
        });
        if self.rng.bool() {
            run.base = self.address_at(starts);
            return run;
        }
        let indexes = self.per_input(|rng| match rng.u32(..6) {
            0 => (1 << 32) - rng.i64(1..=bytes),
            _ => rng.i64(0..64),
        });
        run.base = self.address_at(std::array::from_fn(|input| starts[input] - indexes[input]));
        let index = self.invariant(I32, indexes);
        run.index = Some(self.read_invariant(index));
        run
    }

    fn piece_address(&mut self, run: Run, at: i64) -> (Value, i32) {
        // Something in between may overlap or trap.
        match self.rng.u32(..40) {
            0 => self.simple_statement(),
            1 => self.check(),
            _ => {}
        }
        let offset = at * i64::from(run.piece.bytes());
        match run.index {
            Some(index) => {
                let sum = self.with_constant(Iadd, index, offset);
                let wide = self.out.ins().uextend(I64, sum);
                (self.out.ins().iadd(run.base, wide), 0)
            }
            None if self.rng.bool() => (run.base, offset as i32),
            None => (self.displace(run.base, offset), 0),
        }
    }

    fn load_piece(&mut self, run: Run, at: i64) -> Value {
        let (address, offset) = self.piece_address(run, at);
        self.out.ins().load(run.piece, run.flags, address, offset)
    }

    fn store_piece(&mut self, run: Run, at: i64, value: Value) {
        let (address, offset) = self.piece_address(run, at);
        self.out.ins().store(run.flags, value, address, offset);
    }
}
