//! Models of the terms that ask an analysis or search the graph.
//!
//! Such a term may give any answer that keeps its promise, or none. So a proof holds however
//! much the analyses find out.

use super::Results;
use crate::dag::{Node, Op, Value};
use crate::meaning::{self, Bits, Flags, Inputs};
use crate::prove::rules::datum::Datum;
use crate::prove::rules::path::{Mode, Step};
use crate::prove::rules::signatures::{INTEGERS, Sort};
use crate::prove::rules::sketch::Sketch;
use crate::types::Type;

/// What a term gives.
#[derive(Clone, Copy)]
pub enum Answer {
    /// It promises something only if it is true.
    Truth,
    /// Of which only so many low bits can be set, and how wide it is.
    Number(u32, u32),
    /// The same, or nothing.
    NumberIfAny(u32, u32),
    /// Perhaps a value that can be read as this argument can.
    Like(usize),
    /// Perhaps values of these kinds.
    Values(&'static [&'static [Sort]]),
}

const FLAGS: &[Sort] = &[Sort::Of(Type::Flags)];
const INTEGER: &[Sort] = &{
    let [a, b, c, d, e] = INTEGERS;
    [
        Sort::Of(a),
        Sort::Of(b),
        Sort::Of(c),
        Sort::Of(d),
        Sort::Of(e),
    ]
};
const REGISTER: &[Sort] = INTEGER.split_at(4).0;

pub fn answer(method: &str) -> Option<Answer> {
    Some(match method {
        "bits_are_zero" | "is_mask" | "is_nonnegative" | "is_nonzero" | "are_disjoint"
        | "is_bit" | "never" | "holds_here" | "are_complements" | "is_difference" => Answer::Truth,
        "known_zeros" | "known_ones" => Answer::Number(64, 64),
        "leading_zeros" | "sign_bits" => Answer::Number(8, 64),
        "may_be_set" | "may_be_clear" => Answer::Number(128, 128),
        "known_order" | "truth_here" => Answer::NumberIfAny(1, 64),
        "constant_before_shift" => Answer::NumberIfAny(64, 64),
        "known_value" | "demand_bits" | "inverted" => Answer::Like(0),
        "demand" | "cheaper_constant" => Answer::Like(1),
        "carry" | "as_carry" | "as_inverse_carry" | "into_carry" | "chained" => {
            Answer::Values(&[FLAGS])
        }
        "sign_as_bit" => Answer::Values(&[REGISTER]),
        "variable_bit" => Answer::Values(&[INTEGER, REGISTER]),
        _ => return None,
    })
}

pub fn call<'a>(
    sketch: &mut Sketch<'a>,
    method: &str,
    answer: Answer,
    data: &[Datum<'a>],
    mode: Mode,
) -> Step<Results<'a>> {
    let is_total = matches!(answer, Answer::Truth | Answer::Number(..));
    if !is_total && !sketch.path.matches(mode)? {
        return Ok(None);
    }
    let mut results = Vec::new();
    match answer {
        Answer::Truth => results.push(sketch.path.any(1).into()),
        Answer::Number(used, width) | Answer::NumberIfAny(used, width) => {
            results.push(sketch.path.any(used).zext(width).into());
        }
        Answer::Like(index) => {
            let sort = Sort::reading(sketch.sort(data[index].value()).example());
            results.push(sketch.any(sort).into());
        }
        Answer::Values(kinds) => {
            for sorts in kinds {
                let sort = sketch.path.choose(sorts)?;
                results.push(sketch.any(sort).into());
            }
        }
    }
    for part in promise(sketch, method, data, &results)? {
        sketch.path.assume(part)?;
    }
    Ok(Some(results))
}

/// What holds if the term gives these results. It is cut by lanes, so each can be proved alone.
pub fn promise<'a>(
    sketch: &mut Sketch<'a>,
    method: &str,
    data: &[Datum<'a>],
    results: &[Datum<'a>],
) -> Step<Vec<Bits<'a>>> {
    Ok(match results[0] {
        Datum::Number(truth) if truth.width() == 1 => {
            let parts = if_true(sketch, method, data)?;
            parts.into_iter().map(|part| !truth | part).collect()
        }
        Datum::Number(number) => of_number(sketch, method, data, number)?,
        _ => of_values(sketch, method, data, results)?,
    })
}

fn if_true<'a>(sketch: &mut Sketch<'a>, method: &str, data: &[Datum<'a>]) -> Step<Vec<Bits<'a>>> {
    let v = |index: usize| data[index].value();
    let mut each_lane = |holds: &dyn Fn(Bits<'a>) -> Bits<'a>| {
        let lanes = lanes(sketch, data[0].atom(), v(1))?;
        Ok(lanes.into_iter().map(holds).collect())
    };
    let part = match method {
        "bits_are_zero" => {
            let mask = data[2].number();
            return each_lane(&|lane| (lane & mask.zext(lane.width())).is_zero());
        }
        "is_mask" => return each_lane(&|lane| lane.equals(lane.sign().sext(lane.width()))),
        "is_nonnegative" => return each_lane(&|lane| !lane.sign()),
        "never" => {
            let (node, domain) = (Node::new(data[0].atom(), Type::I8, &[]), sketch.path.terms);
            let overflows = meaning::of(node.op).expect("it is a check for overflow");
            let pairs = lane_pairs(sketch, data[1].atom(), v(2), v(3))?.into_iter();
            let inputs = pairs.map(|pair| pair.into_iter().collect());
            let checks = inputs.map(|args| overflows(&Inputs { node, domain, args }));
            return Ok(checks.map(Bits::is_zero).collect());
        }
        "is_nonzero" => !sketch.bits(v(0))?.is_zero(),
        "is_bit" => (sketch.bits(v(0))? >> 1).is_zero(),
        "are_disjoint" => (whole(sketch, v(0))? & whole(sketch, v(1))?).is_zero(),
        "are_complements" => {
            let (a, b) = (sketch.bits(v(0))?, sketch.bits(v(1))?);
            match sketch.sort(v(0)).example().is_vector() && a.width() == b.width() {
                true => b.equals(!a),
                false => sketch.path.truth(true),
            }
        }
        "is_difference" => {
            let [result, a, b] = [sketch.bits(v(0))?, sketch.bits(v(1))?, sketch.bits(v(2))?];
            let [whole, first, second] = [0, 1, 2].map(|index| sketch.sort(v(index)));
            match INTEGER.contains(&first) && first == second {
                true if whole == first => result.equals(a - b),
                is_known => sketch.path.truth(!is_known),
            }
        }
        "holds_here" => {
            let bits = sketch.bits(v(1))?;
            let holds = bits.compare(data[0].atom(), data[2].number().zext(bits.width()));
            holds & is_in(sketch, v(1), REGISTER)
        }
        _ => unreachable!("`{method}` is no test"),
    };
    Ok(vec![part])
}

fn of_number<'a>(
    sketch: &mut Sketch<'a>,
    method: &str,
    data: &[Datum<'a>],
    number: Bits<'a>,
) -> Step<Vec<Bits<'a>>> {
    let (v, ty) = (|i: usize| data[i].value(), || data[0].atom::<Type>());
    let mut each_lane = |in_range: Bits<'a>, holds: &dyn Fn(Bits<'a>, Bits<'a>) -> Bits<'a>| {
        let lanes = lanes(sketch, ty(), v(1))?.into_iter();
        let parts = lanes.map(|lane| holds(lane, number.zext(lane.width())));
        Ok(parts.chain([in_range]).collect())
    };
    let is_in_lane = || (number & !number.like(ty().lane_mask())).is_zero();
    let is_count = || !number.like(ty().lane_bits().max(1).into()).ult(number);
    Ok(match method {
        "known_zeros" => return each_lane(is_in_lane(), &|lane, zeros| (lane & zeros).is_zero()),
        "known_ones" => return each_lane(is_in_lane(), &|lane, ones| (!lane & ones).is_zero()),
        "leading_zeros" => {
            return each_lane(is_count(), &|lane, n| (lane & !(!n.like(0) >> n)).is_zero());
        }
        "sign_bits" => {
            return each_lane(is_count() & !number.is_zero(), &|lane, n| {
                let unlike_sign = lane ^ lane.sign().sext(lane.width());
                (unlike_sign & !(!n.like(0) >> n)).is_zero()
            });
        }
        "may_be_set" => zero_bytes(whole(sketch, v(0))? & !number),
        "may_be_clear" => zero_bytes((!sketch.bits(v(0))?).zext(128) & !number),
        "known_order" => (lane_pairs(sketch, ty(), v(2), v(3))?.into_iter())
            .map(|[a, b]| a.compare(data[1].atom(), b).equals(number.bit(0)))
            .collect(),
        "truth_here" => vec![sketch.bits(v(0))?.is_zero() ^ number.bit(0)],
        "constant_before_shift" => {
            let (op, ty): (Op, Type) = (data[0].atom(), data[1].atom());
            let (k, count) = (data[2].number(), data[3].number());
            let ignored = !(!k.like(0) << count) & k.like(if op == Op::Band { !0 } else { 0 });
            vec![((number << count ^ k) & k.like(ty.lane_mask()) & !ignored).is_zero()]
        }
        _ => unreachable!("`{method}` gives no number"),
    })
}

fn of_values<'a>(
    sketch: &mut Sketch<'a>,
    method: &str,
    data: &[Datum<'a>],
    results: &[Datum<'a>],
) -> Step<Vec<Bits<'a>>> {
    let index = match method {
        "demand" | "cheaper_constant" => 1,
        "chained" => 3,
        _ => 0,
    };
    let subject = data[index].value();
    let (given, found) = (sketch.bits(subject)?, sketch.bits(results[0].value())?);
    let agree_in = |demanded: Bits<'a>| zero_bytes((given ^ found) & demanded.low(given.width()));
    let is_integer = is_in(sketch, subject, INTEGER);
    let is = |bit: Bits<'a>| vec![is_integer, given.equals(bit.zext(given.width()))];
    Ok(match method {
        "known_value" => vec![found.equals(given)],
        "inverted" => {
            let is_vector = sketch.sort(subject).example().is_vector();
            vec![sketch.path.truth(is_vector), given.equals(!found)]
        }
        "demand_bits" => agree_in(data[1].number()),
        "cheaper_constant" => agree_in(data[2].number()),
        "demand" => {
            let (ty, lane): (Type, _) = (data[0].atom(), data[2].number());
            agree_in(Bits::join(ty.lanes(), |_| lane.zext(ty.lane_bits())).zext(128))
        }
        "carry" | "as_carry" | "into_carry" | "chained" => is(Flags::unpack(found).carry),
        "as_inverse_carry" => is(!Flags::unpack(found).carry),
        "sign_as_bit" => is(found.sign()),
        "variable_bit" => {
            let count = sketch.bits(results[1].value())?.modulo(found.width());
            is((found >> count).bit(0))
        }
        _ => unreachable!("`{method}` gives no value"),
    })
}

fn is_in<'a>(sketch: &Sketch<'a>, value: Value, sorts: &[Sort]) -> Bits<'a> {
    sketch.path.truth(sorts.contains(&sketch.sort(value)))
}

fn whole<'a>(sketch: &mut Sketch<'a>, value: Value) -> Step<Bits<'a>> {
    Ok(sketch.bits(value)?.zext(128))
}

fn zero_bytes(bits: Bits<'_>) -> Vec<Bits<'_>> {
    let bytes = (0..bits.width() / 8).map(|index| bits.lane(8, index));
    bytes.map(Bits::is_zero).collect()
}

/// The lanes of a value that is read as a `ty`. Nothing is known of one that is too narrow.
fn lanes<'a>(sketch: &mut Sketch<'a>, ty: Type, value: Value) -> Step<Vec<Bits<'a>>> {
    let (width, size) = (ty.lane_bits(), sketch.sort(value).example().bits());
    if width == 0 || size < width {
        return Ok(Vec::new());
    }
    let (bits, count) = (sketch.bits(value)?, ty.lanes().min(size / width));
    Ok((0..count).map(|index| bits.lane(width, index)).collect())
}

fn lane_pairs<'a>(
    sketch: &mut Sketch<'a>,
    ty: Type,
    a: Value,
    b: Value,
) -> Step<Vec<[Bits<'a>; 2]>> {
    let pairs = lanes(sketch, ty, a)?.into_iter().zip(lanes(sketch, ty, b)?);
    Ok(pairs.map(<[_; 2]>::from).collect())
}
