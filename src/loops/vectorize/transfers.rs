//! Loads and stores the elements of a stream, as whole vectors and shuffles.
//!
//! A load may read the gaps between the elements, which lie in the same pages, but nothing beyond.

use super::Refusal;
use super::body::Write;
use super::emit::{Emitter, Parts};
use super::streams::Stream;
use crate::compose::Composer;
use crate::dag::{Access, Node, Op, Value};
use crate::types::Type;

const BYTES: i64 = 16;

impl Emitter<'_> {
    /// How far a stream moves in one vector iteration, and so how far apart a pair's halves are.
    fn advance(&self, stream: &Stream) -> i64 {
        stream.step * i64::from(self.body.lanes.count())
    }

    /// The address of the stream, and the offset from it, for this copy.
    fn start_of(&mut self, stream: &Stream) -> (Value, i64) {
        self.place.source = self.graph.source(stream.access);
        let address = stream.address(
            &mut Composer::at(self.graph, self.place),
            self.entry,
            self.iteration,
        );
        (address, self.skipped * stream.step)
    }

    fn access(&self, stream: &Stream, offset: i64) -> Access {
        Access {
            offset: offset as i32,
            aligned: false,
            ..self.graph.node(stream.access).imm()
        }
    }

    fn load(&mut self, stream: &Stream, offset: i64) -> Value {
        let ((address, start), ty) = (self.start_of(stream), vector_of(stream));
        let load = |emitter: &mut Self, offset| {
            emitter.node(
                Node::new(Op::Load, ty, &[address]).with(emitter.access(stream, start + offset)),
            )
        };
        let lower = load(self, offset);
        if !self.is_paired {
            return lower;
        }
        let upper = load(self, offset + self.advance(stream));
        self.op(Op::Pair, ty, &[lower, upper])
    }

    fn store(&mut self, stream: &Stream, offset: i64, value: Value) {
        let ((address, start), ty) = (self.start_of(stream), vector_of(stream));
        let halves = match self.is_paired {
            true => {
                Vec::from([Op::LowerHalf, Op::UpperHalf].map(|half| self.op(half, ty, &[value])))
            }
            false => vec![value],
        };
        for (half, ahead) in halves.into_iter().zip([0, self.advance(stream)]) {
            self.node(
                Node::new(Op::Store, ty, &[half, address])
                    .with(self.access(stream, start + offset + ahead)),
            );
        }
    }

    /// A vector whose byte `i` is the byte of a source that `origin(i)` names.
    fn gather(&mut self, ty: Type, origin: impl Fn(usize) -> (Value, usize)) -> Value {
        let origins: [_; 16] = std::array::from_fn(origin);
        let mut sources = Vec::from_iter(origins.iter().map(|origin| origin.0));
        sources.sort_unstable();
        sources.dedup();
        // Where each byte of the first source stands in the result so far.
        let (first, mut result) = (sources[0], sources[0]);
        let mut places = origins.map(|(source, byte)| if source == first { byte } else { 0 });
        if sources.len() == 1 && places != std::array::from_fn(|byte| byte) {
            return self.shuffle(ty, [first; 2], |byte| places[byte]);
        }
        for &next in &sources[1..] {
            result = self.shuffle(ty, [result, next], |byte| match origins[byte] {
                (source, own) if source == next => 16 + own,
                _ => places[byte],
            });
            places = std::array::from_fn(|byte| byte);
        }
        result
    }

    pub fn read(&mut self, index: usize) -> Result<Parts, Refusal> {
        let (reads, count) = (&self.body.reads, i64::from(self.body.lanes.count()));
        let (stream, size) = (&reads[index].stream, reads[index].stream.bytes());
        if let Some(mask) = reads[index].mask {
            let masks = self.mask(mask, stream.ty.bits())?;
            let loaded = self.masked(stream, &masks, None);
            return Ok(self.regroup(&loaded, false));
        }
        // The reads of one record share their loads.
        let distance = |other: usize| {
            let is_alike = reads[other].mask.is_none()
                && reads[other].stream.location.shares_region(&stream.location);
            stream.distance_to(&reads[other].stream).filter(|_| {
                is_alike && reads[other].stream.location.readonly == stream.location.readonly
            })
        };
        let fields = |from: i64| {
            (0..reads.len())
                .filter_map(move |other| Some((distance(other)?, other)))
                .filter(move |field| (from..from + stream.step.abs()).contains(&field.0))
        };
        let (lowest, leader) = fields(size - stream.step.abs()).min().unwrap_or((0, index));
        let end = fields(lowest)
            .map(|(at, other)| at + reads[other].stream.bytes())
            .max()
            .unwrap_or(size)
            .min(lowest + stream.step.abs());
        if stream.step.abs() >= BYTES.max(4 * (end - lowest)) {
            return Err("it reads little of each record");
        }
        let travel = (count - 1) * stream.step;
        let (begin, end) = (lowest + travel.min(0), end + travel.max(0));
        let part = |part: i64| {
            let origins: [_; 16] = std::array::from_fn(|byte| {
                let element = (part * BYTES + byte as i64) / size;
                let at = element * stream.step + byte as i64 % size;
                let start = (at - (at - begin) % BYTES).min(end - BYTES);
                let known = self.made.loads.get(&(leader, start - lowest)).copied();
                let loaded =
                    known.unwrap_or_else(|| self.load(&reads[leader].stream, start - lowest));
                self.made.loads.insert((leader, start - lowest), loaded);
                (loaded, (at - start) as usize)
            });
            self.gather(vector_of(stream), |byte| origins[byte])
        };
        Ok((0..count * size / BYTES).map(part).collect())
    }

    pub fn write_all(&mut self) -> Result<(), Refusal> {
        let writes = Vec::from_iter(
            self.body
                .writes
                .iter()
                .filter(|write| write.value.is_some()),
        );
        let mut values = Vec::new();
        for write in &writes {
            let bits = write.stream.ty.bits();
            let mask = write.mask.map(|mask| self.mask(mask, bits)).transpose()?;
            values.extend(
                write
                    .value
                    .map(|value| self.parts(value, bits))
                    .transpose()?
                    .map(|parts| (parts, mask)),
            );
        }
        let mut next = 0;
        while let Some(&write) = writes.get(next) {
            let fields =
                &values[next..][..(write.stream.step.abs() / write.stream.bytes()) as usize];
            match &fields[0] {
                (parts, Some(masks)) => _ = self.masked(&write.stream, masks, Some(parts)),
                _ => self.write(write, &Vec::from_iter(fields.iter().map(|field| &field.0))),
            }
            next += fields.len();
        }
        Ok(())
    }

    /// Stores the records whose first field is `write`.
    fn write(&mut self, write: &Write, fields: &[&Parts]) {
        let (stream, count) = (&write.stream, i64::from(self.body.lanes.count()));
        let (size, record) = (stream.bytes(), stream.step.abs());
        let begin = ((count - 1) * stream.step).min(0);
        for start in (0..count * record).step_by(BYTES as usize) {
            let vector = self.gather(vector_of(stream), |byte| {
                let at = start + byte as i64;
                let element = if stream.step > 0 {
                    at / record
                } else {
                    count - 1 - at / record
                };
                let within = (element * size + at % size) as usize;
                (
                    fields[(at % record / size) as usize][within / 16],
                    within % 16,
                )
            });
            self.store(stream, begin + start, vector);
        }
    }

    /// A masked access to a pair takes 32 adjacent bytes. Returns what is loaded, in that order.
    fn masked(&mut self, stream: &Stream, masks: &[Value], stored: Option<&Parts>) -> Parts {
        let (size, ty) = (BYTES << u32::from(self.is_paired), vector_of(stream));
        let (masks, stored) = (
            self.regroup(masks, true),
            stored.map(|parts| self.regroup(parts, true)),
        );
        let (address, start) = self.start_of(stream);
        let access = |(index, mask): (usize, Value)| {
            let address = Composer::at(self.graph, self.place).with(
                Op::Iadd,
                address,
                start + size * index as i64,
            );
            let node = match &stored {
                Some(parts) => Node::new(Op::MaskedStore, ty, &[mask, address, parts[index]]),
                None => Node::new(Op::MaskedLoad, ty, &[mask, address]),
            };
            self.node(node.with(size as u64))
        };
        masks.into_iter().enumerate().map(access).collect()
    }

    /// Deals the halves of pairs into the order of memory, or back into that of two iterations.
    fn regroup(&mut self, parts: &[Value], into_memory: bool) -> Parts {
        let count = parts.len();
        if !self.is_paired || count == 1 {
            return parts.to_vec();
        }
        let ty = self.graph.ty(parts[0]);
        let pair = |index: usize| {
            let halves = [0, 1].map(|half| {
                let (part, half) = match into_memory {
                    true => ((2 * index + half) % count, (2 * index + half) / count),
                    false => ((half * count + index) / 2, (half * count + index) % 2),
                };
                self.op([Op::LowerHalf, Op::UpperHalf][half], ty, &[parts[part]])
            });
            self.op(Op::Pair, ty, &halves)
        };
        (0..count).map(pair).collect()
    }
}

fn vector_of(stream: &Stream) -> Type {
    stream.ty.vector().unwrap_or(Type::I8X16)
}
