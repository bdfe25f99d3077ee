//! Models of the terms that look at one node, or build a few.

use super::Results;
use super::numbers::is_power_of_two;
use crate::dag::{NOTHING, Node, Op, Value};
use crate::meaning::Bits;
use crate::prove::rules::datum::Datum;
use crate::prove::rules::path::{Mode, Step, Stop};
use crate::prove::rules::sketch::Sketch;
use crate::types::Type;

/// `None` if this is no model of the term.
pub fn call<'a>(
    sketch: &mut Sketch<'a>,
    method: &str,
    data: &[Datum<'a>],
    mode: Mode,
) -> Step<Option<Results<'a>>> {
    let (n, v) = (|i: usize| data[i].number(), |i: usize| data[i].value());
    let (terms, ty) = (sketch.path.terms, || data[0].atom::<Type>());
    let truth = |holds: bool| Datum::Number(terms.number(1, holds.into()));
    let result = match method {
        "type_of" => sketch.ty(v(0))?.into(),
        "same" => truth(sketch.are_same(v(0), v(1), mode)?),
        "is_constant" => truth(sketch.is_constant(v(0), mode)?),
        "lane_constant" => {
            let lane = lane_constant(sketch, v(0), mode)?;
            return Ok(Some(lane.map(|lane| vec![lane.into()])));
        }
        "all_ones_constant" => {
            let is_ones = sketch.is_constant(v(0), mode)? && {
                let bits = sketch.bits(v(0))?;
                sketch.path.branch((!bits).is_zero(), mode)?
            };
            return Ok(Some(is_ones.then(Vec::new)));
        }
        "reads_flags" => {
            let readers = [Op::Setcc, Op::Cmov, Op::Jcc, Op::TrapIf];
            if !sketch.has_op(v(0), &readers, mode)? {
                return Ok(Some(None));
            }
            let node = sketch.open(v(0))?;
            let (cond, _) = node.imm_pair::<crate::cond::Cond, u64>();
            return Ok(Some(Some(vec![cond.into(), node.args[0].into()])));
        }
        "no_lane_is" => {
            let differs = |lane: Bits<'a>| !lane.equals(n(2).zext(lane.width()));
            every_lane(sketch, ty(), v(1), differs)?.into()
        }
        "lanes_are_powers_of_two" => every_lane(sketch, ty(), v(1), is_power_of_two)?.into(),
        _ => match build(sketch, method, data)? {
            Some(value) => value.into(),
            None => return Ok(None),
        },
    };
    Ok(Some(Some(vec![result])))
}

fn build<'a>(sketch: &mut Sketch<'a>, method: &str, data: &[Datum<'a>]) -> Step<Option<Value>> {
    let (n, v) = (|i: usize| data[i].number(), |i: usize| data[i].value());
    let (terms, ty) = (sketch.path.terms, || data[0].atom::<Type>());
    let magnitude = || terms.number(128, ty().lane_mask() >> 1);
    let value = match method {
        "make" if data[0].atom::<Op>() == Op::Const => sketch.constant(data[1].atom(), n(2)),
        "make" => {
            let op: Op = data[0].atom();
            let immediate = sketch.path.listed(n(2), op.info().name)?;
            sketch.build(Node::new(op, data[1].atom(), &[v(3), v(4), v(5)]).with(immediate))
        }
        "flags_of" => sketch.build(Node::new(data[0].atom(), Type::Flags, &[v(1), v(2), v(3)])),
        "int" => from_lanes(sketch, ty(), |_| n(1)),
        "negated_constant" => from_lanes(sketch, ty(), |_| -n(1)),
        "sign_constant" => from_lanes(sketch, ty(), |_| !magnitude()),
        "magnitude_constant" => from_lanes(sketch, ty(), |_| magnitude()),
        "add_to_lanes" => map_lanes(sketch, ty(), v(1), |lane| lane + n(2).zext(lane.width())),
        "lane_logarithms" => map_lanes(sketch, ty(), v(1), |lane| {
            (lane.is_zero()).select(lane.like(128), lane.trailing_zeros())
        }),
        "pick_lanes" => {
            let (digits, size) = (sketch.path.listed(n(1), method)?, ty().lane().bytes());
            let lane = |index: u32| (digits >> (4 * (ty().lanes() - 1 - index)) & 15) as u32;
            pick_bytes(sketch, v(2), v(3), |i| lane(i / size) * size + i % size)
        }
        "spread_byte" => {
            let byte = sketch.path.listed(n(0), method)?;
            pick_bytes(sketch, v(1), v(1), |_| byte as u32)
        }
        "lane_by_lane" => {
            let types = [data[1].atom(), data[2].atom()];
            lane_by_lane(sketch, data[0].atom(), types, [v(3), v(4), v(5)])
        }
        _ => return Ok(None),
    };
    value.map(Some)
}

fn lane_constant<'a>(sketch: &mut Sketch<'a>, value: Value, mode: Mode) -> Step<Option<Bits<'a>>> {
    if !sketch.has_op(value, &[Op::Const], mode)? {
        return Ok(None);
    }
    let ty = sketch.type_as_constant(value)?;
    // One variable for all lanes spares the solver their equality.
    if sketch.node(value).is_none() {
        sketch.open_constant(value, (mode == Mode::Require).then_some(ty.lane_bits()))?;
    }
    let bits = sketch.bits(value)?;
    let lane = bits.low(ty.lane_bits());
    let repeats = bits.equals(Bits::join(ty.lanes(), |_| lane));
    Ok((lane.width() <= 64 && sketch.path.branch(repeats, mode)?).then(|| lane.zext(64)))
}

fn every_lane<'a>(
    sketch: &mut Sketch<'a>,
    ty: Type,
    value: Value,
    holds: impl Fn(Bits<'a>) -> Bits<'a>,
) -> Step<Bits<'a>> {
    if !sketch.is_constant(value, Mode::Try)? {
        return Ok(sketch.path.truth(false));
    }
    let bits = sketch.bits(value)?.zext(128);
    let lanes = (0..ty.lanes()).map(|index| holds(bits.lane(ty.lane_bits(), index)));
    Ok(lanes.fold(sketch.path.truth(true), |all, lane| all & lane))
}

fn from_lanes<'a>(
    sketch: &mut Sketch<'a>,
    ty: Type,
    lane: impl Fn(u32) -> Bits<'a>,
) -> Step<Value> {
    let bits = Bits::join(ty.lanes(), |index| lane(index).zext(ty.lane_bits().max(1)));
    sketch.constant(ty, bits)
}

fn map_lanes<'a>(
    sketch: &mut Sketch<'a>,
    ty: Type,
    constant: Value,
    change: impl Fn(Bits<'a>) -> Bits<'a>,
) -> Step<Value> {
    if !sketch.is_constant(constant, Mode::Try)? {
        let fault = "it changes the lanes of a value that is no constant";
        return Err(Stop::Fault(fault.to_owned()));
    }
    let bits = sketch.bits(constant)?.zext(128);
    from_lanes(sketch, ty, |index| change(bits.lane(ty.lane_bits(), index)))
}

fn pick_bytes(sketch: &mut Sketch, a: Value, b: Value, source: impl Fn(u32) -> u32) -> Step<Value> {
    let picks = u128::from_le_bytes(std::array::from_fn(|index| source(index as u32) as u8));
    sketch.build(Node::new(Op::Shuffle, Type::I8X16, &[a, b]).with(picks))
}

fn lane_by_lane(
    sketch: &mut Sketch,
    op: Op,
    [ty, from]: [Type; 2],
    operands: [Value; 3],
) -> Step<Value> {
    let mut result = NOTHING;
    for index in 0..u64::from(ty.lanes()) {
        let mut lanes = operands;
        for lane in lanes.iter_mut().filter(|lane| **lane != NOTHING) {
            *lane = sketch.build(Node::new(Op::Extractlane, from.lane(), &[*lane]).with(index))?;
        }
        let lane = sketch.build(Node::new(op, ty.lane(), &lanes))?;
        result = sketch.build(match index {
            0 => Node::new(Op::ScalarToVector, ty, &[lane]),
            _ => Node::new(Op::Insertlane, ty, &[result, lane]).with(index),
        })?;
    }
    Ok(result)
}
