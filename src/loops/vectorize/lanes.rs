//! What one iteration computes, as expressions without branches, each with the range of its value
//! and the width of the lanes that it needs.

use super::Refusal;
use crate::analysis::{Bounds, View, exact};
use crate::dag::{Immediate, Op, Value};
use crate::loops::counters::Affine;
use crate::types::Type;
use cranelift_codegen::ir::condcodes::IntCC;
use std::ops::Index;

pub type Id = usize;

/// A floor that constrains nothing.
const ANY_WIDTH: u32 = 64;

#[derive(Clone, Copy)]
pub enum Source {
    Constant(i64),
    /// The same in every iteration.
    Uniform(Value),
    /// Its start and its step.
    Counter(Affine, i64),
    /// An index among the loop's reads.
    Read(usize),
    /// The operation, its immediate and its operands, of which the first fills those it lacks.
    Apply(Op, u128, [Id; 3]),
}

#[derive(Clone, Copy)]
pub struct Lane {
    pub source: Source,
    pub ty: Type,
    /// Read as signed.
    pub bounds: Bounds,
    /// Whether it is 0 or 1, and is computed as a mask.
    pub is_boolean: bool,
    /// The narrowest lanes that give all of it without packing.
    pub native: u32,
    /// The narrowest that give its low bits so.
    pub floor: u32,
}

pub struct Lanes {
    all: Vec<Lane>,
    /// The bits of the narrowest lanes.
    pub narrowest: u32,
}

impl Index<Id> for Lanes {
    type Output = Lane;

    fn index(&self, id: Id) -> &Lane {
        &self.all[id]
    }
}

/// Whether the low bits of the result need only the low bits of the operands.
pub fn is_modular(op: Op) -> bool {
    use Op::*;
    matches!(
        op,
        Iadd | Isub | Imul | Ineg | Band | Bor | Bxor | Bnot | Select
    )
}

pub fn int(bits: u32) -> Type {
    Type::int(bits).unwrap_or(Type::I64)
}

fn union(a: Bounds, b: Bounds) -> Bounds {
    (a.0.min(b.0), a.1.max(b.1))
}

pub fn fits((least, greatest): Bounds, view: View, bits: u32) -> bool {
    let (floor, ceiling) = view.limits(int(bits));
    floor <= least && greatest <= ceiling
}

fn full(ty: Type) -> Bounds {
    View::Signed.limits(ty.as_int())
}

impl Lanes {
    pub fn new(narrowest: u32) -> Lanes {
        Lanes {
            all: Vec::new(),
            narrowest,
        }
    }

    /// How many iterations one vector iteration does.
    pub fn count(&self) -> u32 {
        128 / self.narrowest
    }

    /// The narrowest lanes that hold these numbers, in one view or the other.
    fn fit(&self, bounds: Bounds) -> u32 {
        let holds = |&bits: &u32| View::BOTH.into_iter().any(|view| fits(bounds, view, bits));
        [8, 16, 32]
            .into_iter()
            .find(holds)
            .unwrap_or(64)
            .max(self.narrowest)
    }

    pub fn leaf(&mut self, source: Source, ty: Type, bounds: Option<Bounds>) -> Id {
        let bounds = bounds
            .filter(|bounds| bounds.0 <= bounds.1)
            .unwrap_or(full(ty));
        let is_read = matches!(source, Source::Read(_));
        let has_width = is_read || ty.is_float();
        let is_fixed = matches!(source, Source::Constant(_) | Source::Uniform(_));
        self.all.push(Lane {
            source,
            ty,
            bounds,
            is_boolean: is_fixed && bounds.0 >= 0 && bounds.1 <= 1,
            native: if has_width { ty.bits() } else { self.narrowest },
            floor: if has_width { ty.bits() } else { ANY_WIDTH },
        });
        self.all.len() - 1
    }

    pub fn constant(&mut self, ty: Type, bits: i64) -> Id {
        let number = ty.signed(bits as u128);
        self.leaf(
            Source::Constant(number as i64),
            ty,
            ty.is_int().then_some((number, number)),
        )
    }

    pub fn as_constant(&self, id: Id) -> Option<i64> {
        match self[id].source {
            Source::Constant(number) => Some(number),
            _ => None,
        }
    }

    /// The operands, if the lane is this operation.
    pub fn operands(&self, id: Id, op: Op) -> Option<[Id; 3]> {
        match self[id].source {
            Source::Apply(own, _, operands) if own == op => Some(operands),
            _ => None,
        }
    }

    /// The lanes in which an operation that reads whole numbers is done, and how it reads them.
    pub fn exact_width(&self, operands: &[Id], view: View) -> (u32, View) {
        let all = operands.iter().map(|&id| self[id]);
        let bounds = all.clone().map(|lane| lane.bounds).fold((0, 0), union);
        let own = self[operands[0]].ty.bits();
        let bits = all
            .fold(self.fit(bounds), |bits, lane| bits.max(lane.native))
            .min(own);
        match bounds.0 {
            ..0 => (bits, view),
            _ if fits(bounds, View::Signed, bits) => (bits, view),
            _ => (bits, View::Unsigned),
        }
    }

    fn push(&mut self, op: Op, imm: u128, ty: Type, operands: &[Id]) -> Id {
        use Op::*;
        let ids = [0, 1, 2].map(|index| *operands.get(index).unwrap_or(&operands[0]));
        let data = operands[usize::from(op == Select)..]
            .iter()
            .map(|&id| self[id]);
        let bounds = self
            .bounds(op, ty, ids)
            .filter(|&bounds| ty.is_int() && fits(bounds, View::Signed, ty.bits()));
        let bounds = bounds.unwrap_or(full(ty));
        let is_logic = matches!(op, Band | Bor | Bxor | Select | Uextend | Sextend | Ireduce);
        let is_boolean =
            matches!(op, Icmp | Fcmp) || is_logic && data.clone().all(|lane| lane.is_boolean);
        let widest = data
            .clone()
            .fold(self.narrowest, |bits, lane| bits.max(lane.native));
        let floor = data.fold(ANY_WIDTH, |bits, lane| bits.min(lane.floor));
        let own = ty.bits().max(self.narrowest);
        let first = self[ids[0]];
        let both = |bits| (bits, bits);
        let (native, floor) = match op {
            Fcmp => (first.ty.bits(), ANY_WIDTH),
            Icmp => (self.exact_width(operands, View::Signed).0, ANY_WIDTH),
            Select if is_boolean => (widest.max(first.native), ANY_WIDTH),
            _ if is_boolean => (widest, ANY_WIDTH),
            _ if ty.is_float() || first.ty.is_float() => both(ty.bits()),
            Ireduce => (widest.max(self.fit(bounds)).min(own), floor.min(own)),
            Imul => (widest.max(self.fit(bounds)).max(16), floor.max(16)),
            Uextend | Sextend => (widest.max(self.fit(bounds)), floor),
            Ishl if self.as_constant(ids[1]).is_some() => {
                (widest.max(self.fit(bounds)), first.floor)
            }
            _ if is_modular(op) => (widest.max(self.fit(bounds)), floor),
            Ushr if first.bounds.0 < 0 => both(own),
            Ushr | Sshr if self.as_constant(ids[1]).is_some() => {
                both(self.exact_width(&ids[..1], View::Signed).0)
            }
            Iabs | Smin | Smax | Umin | Umax => both(self.exact_width(operands, View::Signed).0),
            _ => both(own),
        };
        self.all.push(Lane {
            source: Source::Apply(op, imm, ids),
            ty,
            bounds,
            is_boolean,
            native,
            floor,
        });
        self.all.len() - 1
    }

    fn bounds(&self, op: Op, ty: Type, ids: [Id; 3]) -> Option<Bounds> {
        use Op::*;
        let [a, b, c] = ids.map(|id| self[id].bounds);
        let count = self.as_constant(ids[1]);
        // The least number of the form 2^n - 1 for which both lie within !it and it.
        let span = || (1 << (128 - a.1.max(b.1).max(!a.0).max(!b.0).leading_zeros())) - 1;
        let are_natural = a.0 >= 0 && b.0 >= 0;
        Some(match op {
            Icmp | Fcmp => (0, 1),
            Iadd | Isub | Imul => exact(op, a, b)?,
            Ishl => count.and_then(|_| exact(op, a, b))?,
            Ineg => (-a.1, -a.0),
            Bnot => (!a.1, !a.0),
            Select => union(b, c),
            Sextend | Ireduce => a,
            Uextend if a.0 >= 0 => a,
            Uextend => View::Unsigned.limits(self[ids[0]].ty),
            Band if a.0 >= 0 || b.0 >= 0 => {
                (0, [a, b].iter().filter(|x| x.0 >= 0).map(|x| x.1).min()?)
            }
            Band | Bor | Bxor => (if are_natural { 0 } else { !span() }, span()),
            Ushr if a.0 < 0 => (0, ty.mask() as i128 >> count?),
            Ushr | Sshr => count.map_or(union(a, (0, 0)), |count| (a.0 >> count, a.1 >> count)),
            Iabs => (0, a.1.max(-a.0)),
            Smin => (a.0.min(b.0), a.1.min(b.1)),
            Smax => (a.0.max(b.0), a.1.max(b.1)),
            Umin if a.0 >= 0 || b.0 >= 0 => {
                (0, [a, b].iter().filter(|x| x.0 >= 0).map(|x| x.1).min()?)
            }
            Umin | Umax => union(a, b),
            _ => return None,
        })
    }

    /// An operation at the type of its first operand.
    pub fn binary(&mut self, op: Op, a: Id, b: Id) -> Id {
        self.push(op, 0, self[a].ty, &[a, b])
    }

    fn with(&mut self, op: Op, a: Id, k: i64) -> Id {
        let b = self.constant(
            if op.info().shift {
                Type::I8
            } else {
                self[a].ty
            },
            k,
        );
        self.binary(op, a, b)
    }

    pub fn resize(&mut self, id: Id, ty: Type, extension: Op) -> Id {
        match self[id].ty.bits().cmp(&ty.bits()) {
            std::cmp::Ordering::Less => self.push(extension, 0, ty, &[id]),
            std::cmp::Ordering::Equal => id,
            std::cmp::Ordering::Greater => self.push(Op::Ireduce, 0, ty, &[id]),
        }
    }

    /// The boolean that says whether a value is other than zero.
    fn truth(&mut self, id: Id) -> Id {
        if self[id].is_boolean {
            return self.resize(id, Type::I8, Op::Uextend);
        }
        let id = self.resize(id, int(self[id].ty.bits().max(self.narrowest)), Op::Uextend);
        let zero = self.constant(self[id].ty, 0);
        self.push(Op::Icmp, IntCC::NotEqual.pack(), Type::I8, &[id, zero])
    }

    pub fn select(&mut self, condition: Id, a: Id, b: Id) -> Id {
        let (ty, [known, x, y]) = (self[a].ty, [condition, a, b].map(|id| self.as_constant(id)));
        if a == b || known.is_some() || x.is_some() && x == y {
            return if known == Some(0) { b } else { a };
        }
        let condition = self.truth(condition);
        if !self[a].is_boolean || !self[b].is_boolean {
            return self.push(Op::Select, 0, ty, &[condition, a, b]);
        }
        let holds = self.resize(condition, ty, Op::Uextend);
        let fails = self.with(Op::Bxor, holds, 1);
        match (x, y) {
            (Some(1), Some(0)) => holds,
            (Some(0), Some(1)) => fails,
            (Some(1), _) => self.binary(Op::Bor, holds, b),
            (Some(0), _) => self.binary(Op::Band, fails, b),
            (_, Some(1)) => self.binary(Op::Bor, fails, a),
            (_, Some(0)) => self.binary(Op::Band, holds, a),
            _ => self.push(Op::Select, 0, ty, &[condition, a, b]),
        }
    }

    /// Any operation of the graph, in terms of those that vectors have.
    pub fn apply(&mut self, op: Op, imm: u128, ty: Type, operands: &[Id]) -> Result<Id, Refusal> {
        use Op::*;
        let (a, b) = (operands[0], *operands.get(1).unwrap_or(&operands[0]));
        let (from, count) = (self[a].ty, self.as_constant(b));
        let is_signed = matches!(op, Sshr | Iabs | Smin | Smax)
            || op == Icmp && View::of(IntCC::unpack(imm)) == View::Signed;
        Ok(match op {
            Select => self.select(a, b, operands[2]),
            Bmask => {
                let holds = self.truth(a);
                let one = self.resize(holds, ty, Uextend);
                self.push(Ineg, 0, ty, &[one])
            }
            Rotl | Rotr if let Some(count) = count => {
                let left = if op == Rotl { count } else { -count }.rem_euclid(ty.bits().into());
                let high = self.with(Ishl, a, left);
                let right = self.constant(
                    Type::I8,
                    (i64::from(ty.bits()) - left) % i64::from(ty.bits()),
                );
                let low = self.apply(Ushr, 0, ty, &[a, right])?;
                self.binary(Bor, high, low)
            }
            Quotient | SignedQuotient | Remainder | SignedRemainder => self.divide(op, a, count)?,
            _ if is_modular(op) && ty.is_int() || op == Ishl && count.is_some() => {
                self.push(op, 0, ty, operands)
            }
            Uextend | Sextend | Ireduce => self.push(op, 0, ty, operands),
            Ishl | Ushr | Sshr if count.is_none() && from.bits() < self.narrowest => {
                return Err("it shifts a narrow value by a variable count");
            }
            Icmp | Ushr | Sshr | Iabs | Smin | Smax | Umin | Umax
                if from.bits() < self.narrowest =>
            {
                let (wide, extension) = (
                    int(self.narrowest),
                    if is_signed { Sextend } else { Uextend },
                );
                let mut operands = operands.to_vec();
                let widened = if op.info().shift { 1 } else { operands.len() };
                operands[..widened]
                    .iter_mut()
                    .for_each(|id| *id = self.resize(*id, wide, extension));
                let result = self.apply(op, imm, if op == Icmp { ty } else { wide }, &operands)?;
                self.resize(result, ty, extension)
            }
            Iabs if self[a].bounds.0 >= 0 => a,
            Iabs if let Some(distance) = self.distance(a) => distance,
            Icmp | Ishl | Ushr | Sshr | Iabs | Smin | Smax | Umin | Umax => {
                self.push(op, imm, ty, operands)
            }
            FcvtFromSint | FcvtFromUint => {
                let extension = if op == FcvtFromSint { Sextend } else { Uextend };
                let wide = self.resize(a, Type::I64, extension);
                let bounds = self[wide].bounds;
                if fits(bounds, View::Signed, 32) && (op == FcvtFromSint || bounds.0 >= 0) {
                    let narrow = self.resize(a, Type::I32, extension);
                    self.push(FcvtFromSint, 0, ty, &[narrow])
                } else if (from, ty) == (Type::I32, Type::F32) {
                    self.push(op, 0, ty, &[a])
                } else {
                    return Err("it converts integers of more than 32 bits");
                }
            }
            FcvtToSintSat | FcvtToUintSat if (from, ty) == (Type::F32, Type::I32) => {
                self.push(op, 0, ty, &[a])
            }
            Bswap | Bitcast if ty.bits() >= self.narrowest => self.push(op, 0, ty, &[a]),
            Fadd | Fsub | Fmul | Fdiv | Fma | Sqrt | Fneg | Fabs | Fmin | Fmax | Fcmp
            | MinOrSecond | MaxOrSecond | Ceil | Floor | Trunc | Nearest | Fpromote | Fdemote
            | Band | Bor | Bxor | Fcopysign => self.push(op, imm, ty, operands),
            _ => return Err("it has an operation that vectors lack"),
        })
    }

    /// The greater less the lesser, if that is what the magnitude of this difference is.
    fn distance(&mut self, difference: Id) -> Option<Id> {
        let [a, b, _] = self.operands(difference, Op::Isub)?;
        let (bounds, ty) = (exact(Op::Isub, self[a].bounds, self[b].bounds)?, self[a].ty);
        let greatest = bounds.1.max(-bounds.0);
        let bits = self.exact_width(&[a, b], View::Signed).0;
        if !fits((0, greatest), View::Signed, ty.bits()) || bits >= self[difference].native {
            return None;
        }
        let [greater, lesser] = [Op::Smax, Op::Smin].map(|op| self.binary(op, a, b));
        let distance = self.binary(Op::Isub, greater, lesser);
        let lane = &mut self.all[distance];
        (lane.bounds, lane.native) = ((0, greatest), bits);
        Some(distance)
    }

    /// By the smallest reciprocal that is exact over the dividend's range.
    fn divide(&mut self, op: Op, dividend: Id, divisor: Option<i64>) -> Result<Id, Refusal> {
        const REFUSAL: Refusal = "it divides a wide value";
        let (ty, is_signed) = (
            self[dividend].ty,
            matches!(op, Op::SignedQuotient | Op::SignedRemainder),
        );
        let divisor = divisor
            .filter(|&k| k > 0 && ty != Type::I64)
            .ok_or(REFUSAL)?;
        let is_negative = is_signed && self[dividend].bounds.0 < 0;
        let own = self.resize(
            dividend,
            int(ty.bits().max(self.narrowest)),
            if is_signed { Op::Sextend } else { Op::Uextend },
        );
        let magnitude = if is_negative {
            self.push(Op::Iabs, 0, self[own].ty, &[own])
        } else {
            own
        };
        let wide = self.resize(magnitude, Type::I64, Op::Uextend);
        let greatest = self[wide].bounds.1;
        let reciprocal = |shift: i64| {
            let factor = ((1 << shift) + i128::from(divisor) - 1) / i128::from(divisor);
            let error = factor * i128::from(divisor) - (1 << shift);
            (error * greatest < 1 << shift && factor >> 32 == 0).then_some((factor as i64, shift))
        };
        let (factor, shift) = (0..64).find_map(reciprocal).ok_or(REFUSAL)?;
        let fits_high_product = |bits: i64| {
            (bits..64)
                .find_map(reciprocal)
                .filter(|&(factor, _)| {
                    (greatest | i128::from(factor)) >> bits == 0
                        && (greatest * i128::from(factor)) >> (2 * bits - 1) == 0
                })
                .map(|found| (bits, found))
        };
        let widths = [16, 32].into_iter().filter(|&bits| {
            factor > 1
                && bits >= self.narrowest.into()
                && (greatest * i128::from(factor)) >> bits != 0
        });
        let shifted =
            if let Some((bits, (factor, shift))) = widths.into_iter().find_map(fits_high_product) {
                let narrow = self.resize(wide, int(bits as u32), Op::Uextend);
                let high = self.with(Op::Umulhi, narrow, factor);
                self.all[high].bounds = (0, (greatest * i128::from(factor)) >> bits);
                let high = self.resize(high, Type::I64, Op::Sextend);
                self.with(Op::Ushr, high, shift - bits)
            } else {
                let product = if factor == 1 {
                    wide
                } else {
                    self.with(Op::Imul, wide, factor)
                };
                self.with(Op::Ushr, product, shift)
            };
        let mut quotient = self.resize(shifted, ty, Op::Uextend);
        if is_negative {
            let zero = self.constant(self[own].ty, 0);
            let is_below = self.push(
                Op::Icmp,
                IntCC::SignedLessThan.pack(),
                Type::I8,
                &[own, zero],
            );
            let negated = self.push(Op::Ineg, 0, ty, &[quotient]);
            quotient = self.select(is_below, negated, quotient);
        }
        if matches!(op, Op::Quotient | Op::SignedQuotient) {
            return Ok(quotient);
        }
        let multiple = self.with(Op::Imul, quotient, divisor);
        Ok(self.binary(Op::Isub, dividend, multiple))
    }
}
