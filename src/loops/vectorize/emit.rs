//! Makes the vector nodes of one vector iteration, each in the narrowest lanes that will do.

use super::Refusal;
use super::body::Body;
use super::lanes::{Id, Source, fits, int, is_modular};
use crate::analysis::View;
use crate::compose::Composer;
use crate::dag::{Graph, Immediate, Node, Op, Place, Value};
use crate::job::Job;
use crate::loops::counters::Affine;
use crate::loops::form::Loop;
use crate::types::Type;
use cranelift_codegen::ir::condcodes::IntCC;
use iced_x86::CpuidFeature::{AVX2, AVX512DQ, FMA, SSE4_1, SSE4_2, SSSE3};
use rustc_hash::FxHashMap;

/// The vectors that hold a value of each iteration, in order.
pub type Parts = Vec<Value>;

pub fn vector(bits: u32) -> Type {
    int(bits).vector().unwrap_or(Type::I64X2)
}

/// A counter in lanes of some width: its value in the first vector of a stage's iteration.
pub struct Ramp {
    pub id: Id,
    pub param: Value,
    /// Its value on entry, and what each scalar iteration adds.
    pub first: Value,
    pub step: i64,
}

pub struct Emitter<'a> {
    pub graph: &'a mut Graph,
    pub job: Job<'a>,
    pub one: &'a Loop,
    pub body: &'a Body,
    /// Before the vector loop, and within it.
    pub entry: Place,
    pub place: Place,
    /// The number of the first scalar iteration: on entry, and in this round of the loop.
    pub first: Value,
    pub iteration: Value,
    /// How many iterations the copies before this one do.
    pub skipped: i64,
    pub is_paired: bool,
    /// Unless set, no parameter and no effect is added, so that all stays dead.
    pub is_real: bool,
    pub ramps: Vec<Ramp>,
    pub made: Made,
    pub cost: u32,
}

/// What has been made for one copy.
#[derive(Default)]
pub struct Made {
    parts: FxHashMap<(Id, u32), Parts>,
    masks: FxHashMap<(Id, u32), Parts>,
    uniforms: FxHashMap<Value, Value>,
    /// By the read that leads a group, and the offset from it.
    pub loads: FxHashMap<(usize, i64), Value>,
}

/// About how many instructions one iteration on single vectors takes.
pub fn cost(graph: &mut Graph, job: Job, one: &Loop, body: &Body) -> Result<u32, Refusal> {
    let (place, zero) = (one.entry(graph), graph.add_constant(Type::I64, 0));
    let mut emitter = Emitter {
        graph,
        job,
        one,
        body,
        entry: place,
        place,
        first: zero,
        iteration: zero,
        skipped: 0,
        is_paired: false,
        is_real: false,
        ramps: Vec::new(),
        made: Made::default(),
        cost: 0,
    };
    let totals = body
        .reductions
        .iter()
        .map(|sum| emitter.constant(sum.vector_type(), 0));
    let mut totals = Vec::from_iter(totals);
    emitter.iteration(&mut totals)?;
    Ok(emitter.cost)
}

impl Emitter<'_> {
    /// Emits one copy of the body, and takes it into the reductions.
    pub fn iteration(&mut self, totals: &mut [Value]) -> Result<(), Refusal> {
        self.made = Made {
            uniforms: std::mem::take(&mut self.made.uniforms),
            ..Made::default()
        };
        for (reduction, total) in self.body.reductions.iter().zip(totals) {
            *total = self.accumulate(reduction, *total)?;
        }
        self.write_all()
    }

    pub fn node(&mut self, node: Node) -> Value {
        use Op::*;
        let has = |feature| self.job.target.has(feature);
        self.cost += match (node.op, node.ty.lane_bits()) {
            (Umulhi, 32) => 6,
            (Imul, 64) if !has(AVX512DQ) => 4,
            (Imul, 32) if !has(SSE4_1) => 6,
            (Imul, 32) | (Fadd | Fsub | Fmul | Fma | Shuffle, _) => {
                2 + 3 * u32::from(node.op == Shuffle && !has(SSSE3))
            }
            (Icmp | Smin | Smax | Umin | Umax | Iabs | Sshr, 64) => {
                if has(SSE4_2) {
                    3
                } else {
                    9
                }
            }
            (Ishl | Ushr | Sshr, 8) | (Bitselect | MaskedLoad, _) => 2,
            (MaskedStore | FcvtToSintSat, _) => 4,
            (Fdiv | Sqrt | Fmin | Fmax | FcvtFromUint | FcvtToUintSat, _) => 8,
            _ => 1,
        };
        match self.is_real {
            true => self.graph.emit(node, self.place),
            false => self.graph.add(node, self.place),
        }
    }

    pub fn op(&mut self, op: Op, ty: Type, operands: &[Value]) -> Value {
        self.node(Node::new(op, ty, operands))
    }

    pub fn constant(&mut self, ty: Type, lane: i64) -> Value {
        self.graph.add_constant(ty, ty.splat(lane as u128))
    }

    fn with(&mut self, op: Op, ty: Type, a: Value, k: i64) -> Value {
        let b = self.constant(if op.info().shift { Type::I8 } else { ty }, k);
        self.op(op, ty, &[a, b])
    }

    /// Byte `i` of the result is byte `pick(i)` of the two.
    pub fn shuffle(
        &mut self,
        ty: Type,
        [a, b]: [Value; 2],
        pick: impl Fn(usize) -> usize,
    ) -> Value {
        let picks = u128::from_le_bytes(std::array::from_fn(|byte| pick(byte) as u8));
        self.node(Node::new(Op::Shuffle, ty, &[a, b]).with(picks))
    }

    fn repeated(&self, vector: Value, bits: u32) -> Parts {
        vec![vector; (bits / self.body.lanes.narrowest) as usize]
    }

    /// One operation on each part of its operands.
    fn each(&mut self, op: Op, imm: u128, ty: Type, operands: &[Parts]) -> Parts {
        let part = |index: usize| {
            let operands = Vec::from_iter(operands.iter().map(|parts| parts[index]));
            self.node(Node::new(op, ty, &operands).with(imm))
        };
        (0..operands[0].len()).map(part).collect()
    }

    fn all_parts(&mut self, ids: &[Id], bits: u32) -> Result<Vec<Parts>, Refusal> {
        ids.iter().map(|&id| self.parts(id, bits)).collect()
    }

    /// Lanes of this width with the low bits of a value. Any beyond its own type are arbitrary.
    pub fn parts(&mut self, id: Id, bits: u32) -> Result<Parts, Refusal> {
        if let Some(parts) = self.made.parts.get(&(id, bits)) {
            return Ok(parts.clone());
        }
        let lane = self.body.lanes[id];
        let ty = lane
            .ty
            .vector()
            .filter(|ty| ty.is_float())
            .unwrap_or(vector(bits));
        let parts = match lane.source {
            Source::Constant(number) => {
                let constant = self.constant(ty, number);
                self.repeated(constant, bits)
            }
            Source::Uniform(value) => {
                let scalar = self.uniform(value);
                let mut composer = Composer::at(self.graph, self.entry);
                let scalar = composer.resize(scalar, ty.lane(), Op::Uextend);
                let splat = composer.op(Op::Splat, ty, &[scalar]);
                self.repeated(splat, bits)
            }
            Source::Counter(affine, step) => self.counter(id, affine, step, bits),
            _ if lane.is_boolean => {
                let masks = self.mask(id, bits)?;
                self.each(Op::Ineg, 0, ty, &[masks])
            }
            _ if bits > lane.native => {
                let narrow = self.parts(id, bits / 2)?;
                self.widen(
                    &narrow,
                    bits / 2,
                    if lane.bounds.0 >= 0 {
                        View::Unsigned
                    } else {
                        View::Signed
                    },
                )
            }
            _ if bits < lane.floor.min(lane.native) => {
                let wide = self.parts(id, 2 * bits)?;
                let is_whole = 2 * bits <= lane.ty.bits();
                let view = [View::Unsigned, View::Signed]
                    .into_iter()
                    .find(|&view| is_whole && fits(lane.bounds, view, bits));
                self.narrow(&wide, bits, view)
            }
            Source::Read(read) => self.read(read)?,
            Source::Apply(op, imm, operands) => self.apply(id, op, imm, operands, ty)?,
        };
        self.made.parts.insert((id, bits), parts.clone());
        Ok(parts)
    }

    /// Computes before the vector loop what the scalar one computes anew each time.
    fn uniform(&mut self, value: Value) -> Value {
        let value = self.graph.resolve(value);
        if self.one.is_invariant(self.graph, value) {
            return value;
        } else if let Some(&copy) = self.made.uniforms.get(&value) {
            return copy;
        }
        let mut node = self.graph.node(value);
        node.args = node.args.map(|operand| self.uniform(operand));
        let copy = self
            .graph
            .add(node, self.entry.with_source(self.graph.source(value)));
        self.made.uniforms.insert(value, copy);
        copy
    }

    fn counter(&mut self, id: Id, affine: Affine, step: i64, bits: u32) -> Parts {
        let (ty, count) = (vector(bits), i64::from(self.body.lanes.count()));
        let known = self
            .ramps
            .iter()
            .find(|ramp| ramp.id == id && self.graph.ty(ramp.param) == ty);
        let param = known.map(|ramp| ramp.param).unwrap_or_else(|| {
            let mut composer = Composer::at(self.graph, self.entry);
            let start = affine.after(&mut composer, self.first);
            let start = composer.resize(start, ty.lane(), Op::Uextend);
            let offset = |lane: u32| {
                (step.wrapping_mul(lane.into()) as u128 & ty.lane_mask()) << (lane * bits)
            };
            let offsets = composer
                .graph
                .add_constant(ty, (0..ty.lanes()).map(offset).sum());
            let splat = composer.op(Op::Splat, ty, &[start]);
            let mut first = composer.op(Op::Iadd, ty, &[splat, offsets]);
            if self.is_paired {
                let upper = composer.with(Op::Iadd, first, step.wrapping_mul(count));
                first = composer.op(Op::Pair, ty, &[first, upper]);
            }
            let param = if self.is_real {
                self.graph.add_open_param(self.place.block, ty)
            } else {
                first
            };
            self.ramps.push(Ramp {
                id,
                param,
                first,
                step,
            });
            self.cost += 1;
            param
        });
        let starts = (0..count).step_by(ty.lanes() as usize);
        let part = |start: i64| match start + self.skipped {
            0 => param,
            ahead => self.with(Op::Iadd, ty, param, step.wrapping_mul(ahead)),
        };
        starts.map(part).collect()
    }

    pub fn widen(&mut self, parts: &[Value], from: u32, view: View) -> Parts {
        let halves = match view {
            View::Unsigned => [Op::UwidenLow, Op::UwidenHigh],
            View::Signed => [Op::SwidenLow, Op::SwidenHigh],
        };
        parts
            .iter()
            .flat_map(|&part| halves.map(|half| self.op(half, vector(2 * from), &[part])))
            .collect()
    }

    /// The low half of each lane. In the view given, if any, that is all of it.
    fn narrow(&mut self, parts: &[Value], to: u32, view: Option<View>) -> Parts {
        let (ty, width) = (vector(to), to as usize / 8);
        let pack = |pair: &[Value]| match view.filter(|_| to < 32) {
            Some(View::Signed) => self.op(Op::Snarrow, ty, pair),
            Some(View::Unsigned) => self.op(Op::Unarrow, ty, pair),
            None => self.shuffle(ty, [pair[0], pair[1]], |byte| 2 * byte - byte % width),
        };
        parts.chunks(2).map(pack).collect()
    }

    /// All ones in the lanes where a boolean holds.
    pub fn mask(&mut self, id: Id, bits: u32) -> Result<Parts, Refusal> {
        if let Some(parts) = self.made.masks.get(&(id, bits)) {
            return Ok(parts.clone());
        }
        let (lanes, ty) = (&self.body.lanes, vector(bits));
        let (lane, Source::Apply(op, imm, operands)) = (lanes[id], lanes[id].source) else {
            let ones = self.parts(id, bits)?[0];
            let mask = Composer::at(self.graph, self.entry).op(Op::Ineg, ty, &[ones]);
            return Ok(self.repeated(mask, bits));
        };
        let computed = operands
            .iter()
            .filter(|&&id| matches!(lanes[id].source, Source::Apply(..)));
        let least = match op {
            Op::Icmp | Op::Fcmp => lane.native,
            _ => computed.map(|&id| lanes[id].native).min().unwrap_or(bits),
        };
        let parts = match op {
            _ if bits > lane.native => {
                let narrow = self.mask(id, bits / 2)?;
                self.widen(&narrow, bits / 2, View::Signed)
            }
            _ if bits < least => {
                let wide = self.mask(id, 2 * bits)?;
                self.narrow(&wide, bits, Some(View::Signed))
            }
            Op::Fcmp => {
                let compared = self.all_parts(&operands[..2], bits)?;
                self.each(op, imm, ty, &compared)
            }
            Op::Icmp => {
                let cc = IntCC::unpack(imm);
                let is_natural = operands[..2].iter().all(|&id| {
                    lanes[id].bounds.0 >= 0 && fits(lanes[id].bounds, View::Signed, bits)
                });
                let cc = match lanes.exact_width(&operands[..2], View::of(cc)).1 {
                    _ if is_natural => signed(cc),
                    View::Unsigned => cc.unsigned(),
                    View::Signed => cc,
                };
                let compared = self.all_parts(&operands[..2], bits)?;
                self.each(op, cc.pack(), ty, &compared)
            }
            Op::Uextend | Op::Sextend | Op::Ireduce => self.mask(operands[0], bits)?,
            _ => {
                let operands = operands[..if op == Op::Select { 3 } else { 2 }].iter();
                let masks: Vec<Parts> = operands
                    .map(|&id| self.mask(id, bits))
                    .collect::<Result<_, _>>()?;
                self.each(
                    if op == Op::Select { Op::Bitselect } else { op },
                    0,
                    ty,
                    &masks,
                )
            }
        };
        self.made.masks.insert((id, bits), parts.clone());
        Ok(parts)
    }

    /// `ty` has lanes in which the operation can be done.
    fn apply(
        &mut self,
        id: Id,
        op: Op,
        imm: u128,
        operands: [Id; 3],
        ty: Type,
    ) -> Result<Parts, Refusal> {
        use Op::*;
        let (lanes, bits, [a, b, _]) = (&self.body.lanes, ty.lane_bits(), operands);
        let (from, arity) = (lanes[a].ty, op.info().arity.unwrap_or(0));
        let has = |feature| self.job.target.has(feature);
        Ok(match op {
            Select => {
                let mut all = self.all_parts(&operands[1..], bits)?;
                all.insert(0, self.mask(a, bits)?);
                self.each(Bitselect, 0, ty, &all)
            }
            Uextend | Sextend if bits > from.bits() => {
                let (spare, parts) = (i64::from(bits - from.bits()), self.parts(a, bits)?);
                let extend = |part| match op {
                    Uextend => self.with(Band, ty, part, from.mask() as i64),
                    _ => {
                        let raised = self.with(Ishl, ty, part, spare);
                        self.with(Sshr, ty, raised, spare)
                    }
                };
                parts.into_iter().map(extend).collect()
            }
            Uextend | Sextend | Ireduce | Bitcast => self.parts(a, bits)?,
            Ishl | Ushr | Sshr => self.shift(op, a, b, ty)?,
            Smin | Smax | Umin | Umax => {
                let is_unsigned =
                    lanes.exact_width(&operands[..2], View::Signed).1 == View::Unsigned;
                let op = match op {
                    Smin if is_unsigned => Umin,
                    Smax if is_unsigned => Umax,
                    op => op,
                };
                let compared = self.all_parts(&operands[..2], bits)?;
                self.each(op, 0, ty, &compared)
            }
            Bswap => {
                let (last, parts) = (bits as usize / 8 - 1, self.parts(a, bits)?);
                parts
                    .into_iter()
                    .map(|part| self.shuffle(ty, [part; 2], |byte| byte ^ last))
                    .collect()
            }
            Fpromote | FcvtFromSint if bits == 64 => {
                let (op, mut all) = (
                    if op == Fpromote {
                        FvpromoteLow
                    } else {
                        Cvtdq2pd
                    },
                    Parts::new(),
                );
                for part in self.parts(a, 32)? {
                    let high = self.shuffle(self.graph.ty(part), [part; 2], |byte| byte | 8);
                    all.extend([part, high].map(|half| self.op(op, ty, &[half])));
                }
                all
            }
            Fdemote => {
                let wide = self.parts(a, 64)?;
                let halves = self.each(Fvdemote, 0, ty, &[wide]);
                halves
                    .chunks(2)
                    .map(|pair| self.shuffle(ty, [pair[0], pair[1]], |byte| byte + (byte & 8)))
                    .collect()
            }
            Fma if !has(FMA) => return Err("it has an operation that vectors lack"),
            Ceil | Floor | Trunc | Nearest if !has(SSE4_1) => {
                return Err("it has an operation that vectors lack");
            }
            _ => {
                debug_assert!(is_modular(op) || bits == lanes[id].native);
                let all = self.all_parts(&operands[..arity], bits)?;
                self.each(op, imm, ty, &all)
            }
        })
    }

    fn shift(&mut self, op: Op, a: Id, count: Id, ty: Type) -> Result<Parts, Refusal> {
        let (lanes, bits) = (&self.body.lanes, ty.lane_bits());
        let op = if op == Op::Sshr && lanes[a].bounds.0 >= 0 {
            Op::Ushr
        } else {
            op
        };
        let parts = self.parts(a, bits)?;
        let by = match lanes[count].source {
            Source::Constant(k) if k >= bits.into() && op != Op::Sshr => {
                let zero = self.constant(ty, 0);
                return Ok(self.repeated(zero, bits));
            }
            Source::Constant(k) => self.constant(Type::I8, k.min(i64::from(bits) - 1)),
            Source::Uniform(value) => self.uniform(value),
            _ if bits < 32 || !self.job.target.has(AVX2) || (op, bits) == (Op::Sshr, 64) => {
                return Err("it shifts by a count that varies");
            }
            _ => {
                let counts = self.parts(count, bits)?.into_iter();
                let counts = counts
                    .map(|part| self.with(Op::Band, ty, part, i64::from(bits) - 1))
                    .collect();
                let op = match op {
                    Op::Ishl => Op::Psllv,
                    Op::Ushr => Op::Psrlv,
                    _ => Op::Psrav,
                };
                return Ok(self.each(op, 0, ty, &[parts, counts]));
            }
        };
        let counts = self.repeated(by, bits);
        Ok(self.each(op, 0, ty, &[parts, counts]))
    }
}

/// x86 has only signed compares of vectors.
fn signed(cc: IntCC) -> IntCC {
    let is_twin =
        |other: &&IntCC| other.unsigned() == cc.unsigned() && View::of(**other) == View::Signed;
    IntCC::all().iter().find(is_twin).copied().unwrap_or(cc)
}
