//! The values that each iteration combines with something of its own, in any order.

use super::Refusal;
use super::body::Reader;
use super::emit::{Emitter, vector};
use super::lanes::{Id, fits};
use crate::analysis::View;
use crate::compose::Composer;
use crate::dag::{Node, Op, Value};
use crate::types::Type;
use rustc_hash::{FxHashMap, FxHashSet};

const REFUSAL: Refusal = "an iteration needs what the one before computes";

pub struct Reduction {
    pub param: Value,
    pub next: Value,
    pub op: Op,
    pub ty: Type,
    /// What one iteration contributes.
    pub term: Id,
}

/// The values in the loop that follow from a parameter.
struct Chain {
    members: FxHashSet<Value>,
    op: Op,
    identity: Id,
    /// For each member, what it has combined the parameter with.
    terms: FxHashMap<Value, Id>,
}

fn identity(op: Op, ty: Type) -> i64 {
    let (least, greatest) = View::Signed.limits(ty.as_int());
    let float = |x: f64| {
        if ty == Type::F32 {
            (x as f32).to_bits().into()
        } else {
            x.to_bits() as i64
        }
    };
    match op {
        Op::Band | Op::Umin => -1,
        Op::Imul => 1,
        Op::Smin => greatest as i64,
        Op::Smax => least as i64,
        Op::Fadd => float(-0.0),
        Op::Fmul => float(1.0),
        Op::Fmin => float(f64::INFINITY),
        Op::Fmax => float(f64::NEG_INFINITY),
        _ => 0,
    }
}

fn family(op: Op) -> Op {
    match op {
        Op::Isub => Op::Iadd,
        Op::Fsub => Op::Fadd,
        op => op,
    }
}

impl Reader<'_, '_, '_> {
    pub fn reduction(&mut self, param: Value) -> Result<Reduction, Refusal> {
        use Op::*;
        let (graph, one) = (self.graph(), self.one);
        let (next, ty) = (
            graph.argument(param, one.latch.ok_or(REFUSAL)?),
            graph.ty(param),
        );
        let (mut members, mut pending) = (FxHashSet::default(), vec![param]);
        while let Some(value) = pending.pop() {
            let is_carried = |user| graph.op(user) == Param && graph.block(user) == one.header;
            if members.insert(value) {
                pending.extend(
                    graph
                        .users(value)
                        .filter(|&user| !one.is_invariant(graph, user) && !is_carried(user)),
                );
            }
        }
        let first = one
            .nodes(graph)
            .find(|&value| members.contains(&value) && graph.op(value) != Select);
        let op = match first.map(|value| family(graph.op(value))) {
            Some(op @ (Iadd | Imul | Band | Bor | Bxor | Smin | Smax | Umin | Umax))
                if ty.is_int() =>
            {
                op
            }
            Some(op @ (Fmin | Fmax)) => op,
            Some(op @ (Fadd | Fmul)) if self.rewriter.job.options.reassociate_floats => op,
            Some(Fadd | Fmul) => return Err("regrouping its floats would change their rounding"),
            _ => return Err(REFUSAL),
        };
        let identity = self.body.lanes.constant(ty, identity(op, ty));
        let terms = FxHashMap::from_iter([(param, identity)]);
        let term = self.term(
            next,
            &mut Chain {
                members,
                op,
                identity,
                terms,
            },
        )?;
        Ok(Reduction {
            param,
            next,
            op,
            ty,
            term,
        })
    }

    fn term(&mut self, value: Value, chain: &mut Chain) -> Result<Id, Refusal> {
        if let Some(&term) = chain.terms.get(&value) {
            return Ok(term);
        }
        let node = self.graph().node(value);
        let [mut a, mut b, c] = node.args;
        if node.op.info().commutative && chain.members.contains(&b) {
            std::mem::swap(&mut a, &mut b);
        }
        let term = match node.op {
            _ if !chain.members.contains(&value) => return Err(REFUSAL),
            Op::Param => {
                self.joined(value, &mut |reader, argument| reader.term(argument, chain))?
            }
            Op::Select => {
                let [condition, x, y] = [self.lane(a)?, self.term(b, chain)?, self.term(c, chain)?];
                self.body.lanes.select(condition, x, y)
            }
            op if family(op) == chain.op => {
                let [earlier, own] = [self.term(a, chain)?, self.lane(b)?];
                match earlier == chain.identity && op == chain.op {
                    true => own,
                    false => self.body.lanes.apply(op, 0, node.ty, &[earlier, own])?,
                }
            }
            _ => return Err(REFUSAL),
        };
        chain.terms.insert(value, term);
        Ok(term)
    }
}

impl Reduction {
    pub fn vector_type(&self) -> Type {
        self.ty.vector().unwrap_or(self.ty)
    }

    pub fn start(&self, composer: &mut Composer) -> Value {
        composer.int(self.vector_type(), identity(self.op, self.ty))
    }

    pub fn combine(&self, composer: &mut Composer, a: Value, b: Value) -> Value {
        composer.op(self.op, self.vector_type(), &[a, b])
    }

    /// Combines the lanes of a vector with each other, and with a scalar.
    pub fn finish(&self, composer: &mut Composer, mut lanes: Value, scalar: Value) -> Value {
        for bytes in [8, 4, 2, 1]
            .into_iter()
            .take_while(|&bytes| u32::from(bytes) >= self.ty.bytes())
        {
            let picks = u128::from_le_bytes(std::array::from_fn(|byte| byte as u8 ^ bytes));
            let swapped = composer
                .node(Node::new(Op::Shuffle, self.vector_type(), &[lanes, lanes]).with(picks));
            lanes = self.combine(composer, lanes, swapped);
        }
        let total = composer.op(Op::Extractlane, self.ty, &[lanes]);
        composer.op(self.op, self.ty, &[scalar, total])
    }
}

impl Emitter<'_> {
    /// Takes one vector iteration into a reduction.
    pub fn accumulate(&mut self, reduction: &Reduction, total: Value) -> Result<Value, Refusal> {
        let (op, ty) = (reduction.op, reduction.vector_type());
        let mut parts = match op {
            Op::Iadd => self.partial_sums(reduction.term, ty)?,
            _ => self.parts(reduction.term, ty.lane_bits())?,
        };
        while parts.len() > 1 {
            parts = parts.chunks(2).map(|pair| self.op(op, ty, pair)).collect();
        }
        Ok(self.op(op, ty, &[total, parts[0]]))
    }

    /// Vectors whose lanes add up to the same as those of a term. Neighbours are added while they
    /// are still narrow.
    fn partial_sums(&mut self, id: Id, ty: Type) -> Result<Vec<Value>, Refusal> {
        let (lanes, bits) = (&self.body.lanes, ty.lane_bits());
        let (lane, is_word) = (lanes[id], |id: &Id| {
            lanes[*id].native <= 16 && fits(lanes[*id].bounds, View::Signed, 16)
        });
        let factors = lanes
            .operands(id, Op::Imul)
            .filter(|factors| factors[..2].iter().all(is_word));
        let dwords = if let Some([a, b, _]) = factors.filter(|_| bits == 32) {
            let [a, b] = [self.parts(a, 16)?, self.parts(b, 16)?];
            let product = |emitter: &mut Self, half, words: [Value; 2]| {
                let factors = words.map(|words| emitter.op(half, Type::I32X4, &[words]));
                emitter.op(Op::Imul, Type::I32X4, &factors)
            };
            let pairs = a.into_iter().zip(b).map(|(a, b)| {
                let products =
                    [Op::SwidenLow, Op::SwidenHigh].map(|half| product(self, half, [a, b]));
                self.op(Op::IaddPairwise, Type::I32X4, &products)
            });
            pairs.collect()
        } else if lane.native == 8 && bits > 8 && fits(lane.bounds, View::Unsigned, 8) {
            let (bytes, zero) = (self.parts(id, 8)?[0], self.constant(Type::I8X16, 0));
            return Ok(vec![self.op(Op::Psadbw, Type::I64X2, &[bytes, zero])]);
        } else if lane.native <= 16
            && bits >= 32
            && View::BOTH
                .into_iter()
                .any(|view| fits(lane.bounds, view, 16))
        {
            let view = if fits(lane.bounds, View::Signed, 16) {
                View::Signed
            } else {
                View::Unsigned
            };
            let words = self.parts(id, 16)?;
            let halves = self.widen(&words, 16, view);
            halves
                .chunks(2)
                .map(|pair| self.op(Op::IaddPairwise, vector(32), pair))
                .collect()
        } else {
            return self.parts(id, bits);
        };
        let dwords: Vec<Value> = dwords;
        Ok(if bits == 64 {
            self.widen(&dwords, 32, View::Signed)
        } else {
            dwords
        })
    }
}
