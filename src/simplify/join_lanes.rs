//! Computes on one vector the values that adjacent stores write, if they are made alike.

use crate::analysis::memory::{self, Location, Touch};
use crate::compose::Composer;
use crate::dag::{Access, Graph, Node, Op, Value, Values};
use crate::job::Job;
use crate::machine::Form;
use crate::types::Type;

const MAX_DEPTH: u32 = 10;
/// The most nodes that may stand between the first load and the last.
const MAX_DISTANCE: usize = 96;
/// The instructions that must be saved. A wide load may have to wait for narrow stores.
const LEAST_GAIN: i32 = 3;

/// How a vector of some scalars is made.
pub enum Lanes {
    Constant(u128),
    Splat(Value),
    /// The load with the lowest address, and the one that comes last.
    Load(Value, Value),
    Inserted(Values),
    /// One of the scalar nodes, and the vector operands.
    Apply(Value, Vec<Lanes>),
}

struct Planner<'a> {
    graph: &'a Graph,
    job: Job<'a>,
    ty: Type,
    /// How many instructions fewer there would be.
    gain: i32,
}

impl Lanes {
    /// For values that fill a vector, if that pays.
    pub fn plan(graph: &Graph, job: Job, values: &[Value]) -> Option<Lanes> {
        let lane = graph.ty(values[0]);
        let ty = lane
            .vector()
            .filter(|ty| ty.lanes() as usize == values.len())?;
        let gain = values.len() as i32 - 1;
        let mut planner = Planner {
            graph,
            job,
            ty,
            gain,
        };
        let lanes = values
            .iter()
            .all(|&value| graph.ty(value) == lane)
            .then(|| planner.plan(values, MAX_DEPTH))?;
        (planner.gain >= LEAST_GAIN).then_some(lanes)
    }

    pub fn build(&self, composer: &mut Composer, ty: Type) -> Value {
        match *self {
            Lanes::Constant(bits) => composer.graph.add_constant(ty, bits),
            Lanes::Splat(value) => composer.op(Op::Splat, ty, &[value]),
            Lanes::Load(lowest, latest) => {
                let (node, place) = (composer.graph.node(lowest), composer.graph.place(latest));
                let access = Access {
                    aligned: false,
                    ..node.imm()
                };
                composer.graph.add(
                    Node {
                        ty,
                        ..node.with(access)
                    },
                    place,
                )
            }
            Lanes::Inserted(ref values) => {
                let first = composer.op(Op::ScalarToVector, ty, &values[..1]);
                (1u64..)
                    .zip(&values[1..])
                    .fold(first, |vector, (lane, &value)| {
                        composer.node(Node::new(Op::Insertlane, ty, &[vector, value]).with(lane))
                    })
            }
            Lanes::Apply(model, ref operands) => {
                let mut node = Node {
                    ty,
                    ..composer.graph.node(model)
                };
                for (slot, operand) in node.args.iter_mut().zip(operands) {
                    *slot = operand.build(composer, ty);
                }
                composer.node(node)
            }
        }
    }
}

impl Planner<'_> {
    fn plan(&mut self, values: &[Value], depth: u32) -> Lanes {
        let (graph, bits) = (self.graph, self.ty.lane_bits());
        let transfers = i32::from(self.ty.is_int());
        let constant = values.iter().rev().try_fold(0u128, |high, &value| {
            Some(high << bits | graph.constant(value)?)
        });
        let (lanes, gain) = if let Some(constant) = constant {
            (Lanes::Constant(constant), 0)
        } else if values.iter().all(|&value| value == values[0]) {
            (Lanes::Splat(values[0]), -1 - transfers)
        } else if let Some(latest) = self.last_of_adjacent(values) {
            let freed = values.iter().filter(|&&load| graph.uses(load) == 1).count() as i32;
            (Lanes::Load(values[0], latest), freed / 2 - 1)
        } else if let Some(operands) = self.alike(values).filter(|_| depth > 0) {
            let operands = operands
                .iter()
                .map(|column| self.plan(column, depth - 1))
                .collect();
            (Lanes::Apply(values[0], operands), values.len() as i32 - 1)
        } else {
            (
                Lanes::Inserted(values.into()),
                1 - (1 + transfers) * values.len() as i32 - transfers,
            )
        };
        self.gain += gain;
        lanes
    }

    /// Each operand of all the values, if one instruction can make them and nothing else needs them.
    fn alike(&self, values: &[Value]) -> Option<Vec<Values>> {
        let (graph, model) = (self.graph, self.graph.node(values[0]));
        let info = model.op.info();
        let is_twin = |&value: &Value| {
            let node = graph.node(value);
            let counts_alike =
                !info.shift || node.args[1] == model.args[1] && graph.op(node.args[1]) == Op::Const;
            (node.op, node.imm, graph.uses(value), graph.block(value))
                == (model.op, model.imm, 1, graph.block(values[0]))
                && counts_alike
        };
        // A `bitselect` is three instructions, on a vector as on a scalar.
        let is_native = model.op == Op::Bitselect
            || Form::for_op(self.job.target, model.op, self.ty, self.ty).is_some();
        let is_quick = model.op != Op::Imul || self.ty != Type::I64X2;
        if !info.lanewise || !is_native || !is_quick || !values.iter().all(is_twin) {
            return None;
        }
        let mut columns = vec![Values::new(); model.operands().len() - usize::from(info.shift)];
        for &value in values {
            let mut operands = graph.args(value);
            let likeness = |[a, b]: [Value; 2]| {
                self.likeness(a, model.args[0]) + self.likeness(b, model.args[1])
            };
            if info.commutative
                && likeness([operands[1], operands[0]]) > likeness([operands[0], operands[1]])
            {
                operands.swap(0, 1);
            }
            columns
                .iter_mut()
                .zip(operands)
                .for_each(|(column, operand)| column.push(operand));
        }
        Some(columns)
    }

    fn likeness(&self, a: Value, b: Value) -> u32 {
        let pointer = |load| Location::of(self.graph, self.job, load).pointer;
        match (self.graph.op(a), self.graph.op(b)) {
            _ if a == b => 3,
            (Op::Load, Op::Load) if pointer(a) == pointer(b) => 2,
            (own, other) => u32::from(own == other),
        }
    }

    /// The last of the values, if they are adjacent loads that can all wait for it.
    fn last_of_adjacent(&self, loads: &[Value]) -> Option<Value> {
        let (graph, job) = (self.graph, self.job);
        let is_free = |&load: &Value| {
            graph.op(load) == Op::Load
                && !graph.is_pinned(load)
                && graph.block(load) == graph.block(loads[0])
        };
        let locations = loads
            .iter()
            .all(is_free)
            .then(|| Vec::from_iter(loads.iter().map(|&load| Location::of(graph, job, load))))?;
        let is_next = |pair: &[Location]| {
            pair[0].distance_to(&pair[1]) == Some(pair[0].bytes.into())
                && pair[0].shares_region(&pair[1])
                && pair[0].readonly == pair[1].readonly
        };
        let first = *loads.iter().min_by_key(|&&load| graph.sequence(load))?;
        let mut waiting: Vec<&Location> = Vec::new();
        for value in graph
            .nodes_from(first)
            .take(MAX_DISTANCE)
            .take_while(|_| locations.windows(2).all(is_next))
        {
            waiting.extend(
                loads
                    .iter()
                    .position(|&load| load == value)
                    .map(|lane| &locations[lane]),
            );
            match memory::touch(graph, value) {
                _ if waiting.len() == loads.len() => return Some(value),
                Touch::Write
                    if waiting
                        .iter()
                        .any(|own| own.is_changed_by(&Location::of(graph, job, value))) =>
                {
                    break;
                }
                Touch::Anything => break,
                _ => {}
            }
        }
        None
    }
}
