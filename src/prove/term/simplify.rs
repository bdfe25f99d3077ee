//! Identities that take terms apart into runs of bits.
//!
//! They leave each lane of a vector a small term of its own, and settle most claims about
//! moving bits without a solver.

use super::{Arena, Id, padded};
use crate::meaning::Primitive::{self, *};
use crate::types::low_bits;

impl Arena {
    /// An equal term, if a simpler one is known. A constant operand that commutes is second.
    pub(super) fn simplify(&mut self, primitive: Primitive, width: u32, args: &[Id]) -> Option<Id> {
        let [a, b, c] = padded(args);
        if let [Some(x), Some(y), Some(z)] = [a, b, c].map(|arg| self.number(arg)) {
            let bits = primitive.evaluate(width, self.width(a), [x, y, z]);
            return Some(self.constant(width, bits));
        }
        match primitive {
            Extract(start) => self.simplify_extract(a, start, width),
            Concat => self.simplify_concat(a, b),
            SignExtend => self.simplify_sign_extend(a, width),
            And | Or | Xor => self.simplify_bitwise(primitive, a, b),
            Shl | Ushr | Sshr => self.simplify_shift(primitive, a, b),
            Select => self.simplify_select(a, b, c),
            Udiv => self.simplify_udiv(a, b),
            Eq => (self.constant_difference(a, b)).map(|gap| self.constant(1, (gap == 0).into())),
            Ult | Slt if a == b => Some(self.constant(1, 0)),
            Ult if self.number(b) == Some(0) => Some(self.constant(1, 0)),
            Slt if self.number(b) == Some(0) => Some(self.sign(a)),
            Add | Sub if self.number(b) == Some(0) => Some(a),
            _ => None,
        }
    }

    fn extract(&mut self, id: Id, start: u32, width: u32) -> Id {
        self.apply(Extract(start), width, &[id])
    }

    pub(super) fn sign(&mut self, id: Id) -> Id {
        self.extract(id, self.width(id) - 1, 1)
    }

    fn concat(&mut self, low: Id, high: Id) -> Id {
        self.apply(Concat, self.width(low) + self.width(high), &[low, high])
    }

    fn zero_extend(&mut self, id: Id, width: u32) -> Id {
        let zeros = self.constant(width - self.width(id), 0);
        self.concat(id, zeros)
    }

    fn simplify_extract(&mut self, id: Id, start: u32, width: u32) -> Option<Id> {
        if width == self.width(id) {
            return Some(id);
        }
        let (primitive, [a, b, c]) = self.parts(id)?;
        let (end, seam) = (start + width, self.width(a));
        Some(match primitive {
            Extract(skipped) => self.extract(a, skipped + start, width),
            Concat | SignExtend if end <= seam => self.extract(a, start, width),
            Concat if start >= seam => self.extract(b, start - seam, width),
            Concat => {
                let low = self.extract(a, start, seam - start);
                let high = self.extract(b, 0, end - seam);
                self.concat(low, high)
            }
            SignExtend => {
                let start = start.min(seam - 1);
                let rest = self.extract(a, start, seam - start);
                self.apply(SignExtend, width, &[rest])
            }
            And | Or | Xor => {
                let args = [a, b].map(|arg| self.extract(arg, start, width));
                self.apply(primitive, width, &args)
            }
            Select => {
                let [b, c] = [b, c].map(|arg| self.extract(arg, start, width));
                self.apply(Select, width, &[a, b, c])
            }
            _ => return None,
        })
    }

    /// Keeps a chain leaning to the low side, and joins neighbouring runs.
    fn simplify_concat(&mut self, low: Id, high: Id) -> Option<Id> {
        if let Some((Concat, [middle, top, _])) = self.parts(high) {
            let low = self.concat(low, middle);
            return Some(self.concat(low, top));
        }
        match self.parts(low) {
            Some((Concat, [bottom, middle, _])) => {
                let joined = self.joined(middle, high)?;
                Some(self.concat(bottom, joined))
            }
            _ => self.joined(low, high),
        }
    }

    fn joined(&mut self, low: Id, high: Id) -> Option<Id> {
        let seam = self.width(low);
        let width = seam + self.width(high);
        if let (Some(low), Some(high)) = (self.number(low), self.number(high)) {
            return Some(self.constant(width, low | high << seam));
        }
        match (self.parts(low)?, self.parts(high)?) {
            ((Extract(start), [a, ..]), (Extract(next), [b, ..])) => {
                (a == b && start + seam == next).then(|| self.extract(a, start, width))
            }
            _ => None,
        }
    }

    fn simplify_sign_extend(&mut self, id: Id, width: u32) -> Option<Id> {
        if width == self.width(id) {
            return Some(id);
        }
        match self.parts(id)? {
            (SignExtend, [source, ..]) => Some(self.apply(SignExtend, width, &[source])),
            (Concat, [low, high, _]) if self.number(high).is_some() => {
                let high = self.apply(SignExtend, width - self.width(low), &[high]);
                Some(self.concat(low, high))
            }
            _ => None,
        }
    }

    fn simplify_bitwise(&mut self, primitive: Primitive, a: Id, b: Id) -> Option<Id> {
        let width = self.width(a);
        let ones = low_bits(width);
        let seam = match (primitive, self.number(b), self.parts(a), self.parts(b)) {
            (Xor, ..) if a == b => return Some(self.constant(width, 0)),
            _ if a == b => return Some(a),
            (And, Some(0), ..) => return Some(b),
            (_, Some(0), ..) => return Some(a),
            (And, Some(mask), ..) if mask == ones => return Some(a),
            (Or, Some(mask), ..) if mask == ones => return Some(b),
            (Xor, Some(_), Some((Xor, [inner, earlier, _])), _)
                if self.number(earlier).is_some() =>
            {
                let both = self.apply(Xor, width, &[earlier, b]);
                return Some(self.apply(Xor, width, &[inner, both]));
            }
            (_, _, Some((Concat, [low, ..])), _) | (.., Some((Concat, [low, ..]))) => {
                self.width(low)
            }
            // A mask of one run of ones, or of zeros, becomes the runs that it keeps.
            (And | Or, Some(mask), ..) if ((mask ^ mask >> 1) & ones >> 1).count_ones() <= 2 => {
                mask.trailing_zeros().max(mask.trailing_ones())
            }
            _ => return None,
        };
        let [low, high] = [(0, seam), (seam, width - seam)].map(|(start, width)| {
            let args = [a, b].map(|arg| self.extract(arg, start, width));
            self.apply(primitive, width, &args)
        });
        Some(self.concat(low, high))
    }

    fn simplify_shift(&mut self, primitive: Primitive, a: Id, count: Id) -> Option<Id> {
        let width = self.width(a);
        let count = self.number(count)?.min(width.into()) as u32;
        Some(match primitive {
            _ if count == 0 => a,
            Sshr => {
                let start = count.min(width - 1);
                let kept = self.extract(a, start, width - start);
                self.apply(SignExtend, width, &[kept])
            }
            _ if count == width => self.constant(width, 0),
            Ushr => {
                let kept = self.extract(a, count, width - count);
                self.zero_extend(kept, width)
            }
            _ => {
                let (zeros, kept) = (self.constant(count, 0), self.extract(a, 0, width - count));
                self.concat(zeros, kept)
            }
        })
    }

    fn simplify_select(&mut self, condition: Id, then: Id, otherwise: Id) -> Option<Id> {
        match (self.number(condition), self.parts(condition)) {
            (Some(0), _) => Some(otherwise),
            (Some(_), _) => Some(then),
            _ if then == otherwise => Some(then),
            (_, Some((Xor, [opposite, one, _]))) if self.number(one).is_some() => {
                Some(self.apply(Select, self.width(then), &[opposite, otherwise, then]))
            }
            _ => None,
        }
    }

    /// Divides at the width that the operands need.
    fn simplify_udiv(&mut self, a: Id, b: Id) -> Option<Id> {
        let width = self.width(a);
        if let Some(divisor) = self.number(b).filter(|divisor| divisor.is_power_of_two()) {
            let count = self.constant(width, divisor.ilog2().into());
            return Some(self.apply(Ushr, width, &[a, count]));
        }
        let half = Some(width / 2).filter(|&half| half >= 8)?;
        for operand in [a, b] {
            let high = self.extract(operand, half, width - half);
            self.number(high).filter(|&bits| bits == 0)?;
        }
        let args = [a, b].map(|arg| self.extract(arg, 0, half));
        let (quotient, zero) = (self.apply(Udiv, half, &args), self.constant(half, 0));
        let by_zero = self.apply(Eq, 1, &[args[1], zero]);
        let high = self.apply(SignExtend, width - half, &[by_zero]);
        Some(self.concat(quotient, high))
    }
}
