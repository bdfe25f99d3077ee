//! Finds sums of two products that `pmaddwd` or `pmaddubsw` computes.
//!
//! Each lane of the sum is taken apart into four factors. The instruction's operands are
//! then gathered from wherever the bytes of those factors first came from, so it does not
//! matter how the program split even lanes from odd ones, or how it extended them.

use crate::analysis::lanes::{Origin, Origins};
use crate::dag::{Node, Op, Value};
use crate::rules::Rewriter;
use crate::types::Type::{self, I16X8, I32X4};
use smallvec::SmallVec;

#[derive(Clone, Copy)]
struct Factor {
    least: i128,
    greatest: i128,
    low_bytes: [Origin; 2],
    /// Where the lowest byte first came from.
    origin: Origin,
}

impl Factor {
    fn constant(value: i128) -> Factor {
        let bytes = [value as u8, (value >> 8) as u8].map(Origin::Constant);
        Factor {
            least: value,
            greatest: value,
            low_bytes: bytes,
            origin: bytes[0],
        }
    }

    fn fits<T: TryFrom<i128>>(&self) -> bool {
        T::try_from(self.least).is_ok() && T::try_from(self.greatest).is_ok()
    }

    /// Sorts the bytes of one source together and in order, and constants last.
    fn position(&self) -> (bool, Option<(Value, u8)>) {
        match self.origin {
            Origin::Byte(source, index) => (false, Some((source, index))),
            _ => (true, None),
        }
    }
}

#[derive(Clone, Copy)]
struct Product {
    factors: [Factor; 2],
    /// Whether the program multiplies here, as opposed to shifting or just adding.
    multiplies: bool,
}

impl Product {
    /// Gives each factor to the operand that can hold it.
    fn arranged(mut self, ty: Type) -> Option<Product> {
        self.factors.sort_by_key(Factor::position);
        let [a, b] = self.factors;
        let fits = |[a, b]: &[Factor; 2]| match ty {
            I32X4 => a.fits::<i16>() && b.fits::<i16>(),
            _ => a.fits::<u8>() && b.fits::<i8>(),
        };
        self.factors = [[a, b], [b, a]].into_iter().find(fits)?;
        Some(self)
    }

    fn negated(mut self) -> Option<Product> {
        let constant = self.factors.iter_mut().find(|f| f.least == f.greatest)?;
        *constant = Factor::constant(-constant.least);
        Some(self)
    }

    fn extremes(&self) -> [i128; 2] {
        let [a, b] = self.factors;
        let corners = [a.least, a.greatest].map(|a| [a * b.least, a * b.greatest]);
        let corners = corners.as_flattened().iter();
        corners.fold([i128::MAX, i128::MIN], |[low, high], &c| {
            [low.min(c), high.max(c)]
        })
    }
}

impl Rewriter<'_, '_> {
    pub fn as_dot_product(&mut self, sum: Value) -> Option<Value> {
        let Node { op, ty, args, .. } = self.graph.node(sum);
        self.dot_product(ty, op, args[0], args[1])
    }

    pub fn dot_product(&mut self, ty: Type, op: Op, a: Value, b: Value) -> Option<Value> {
        // Gathering an operand is worth one multiplication of 32-bit lanes, or two of words.
        let (instruction, affordable) = match (ty, op) {
            (I32X4, Op::SaddSat | Op::Snarrow) => return None,
            (I32X4, _) => (Op::Pmaddwd, 2),
            (I16X8, _) if self.native(Op::Pmaddubsw, ty) => (Op::Pmaddubsw, 1),
            _ => return None,
        };
        let mut products = SmallVec::<[Product; 16]>::new();
        for lane in 0..ty.lanes() {
            let [first, second] = self.summands(ty, op, [a, b], lane)?;
            let mut pair = [first.arranged(ty)?, second.arranged(ty)?];
            let [[low, high], [more_low, more_high]] = pair.each_ref().map(Product::extremes);
            let saturates = low + more_low < i16::MIN.into() || high + more_high > i16::MAX.into();
            if ty == I16X8 && saturates && !matches!(op, Op::SaddSat | Op::Snarrow) {
                return None;
            }
            pair.sort_by_key(|product| {
                let (a, b) = (product.factors[0].position(), product.factors[1].position());
                (a.min(b), a.max(b))
            });
            products.extend(pair);
        }
        let multiplies = products.iter().all(|product| product.multiplies);
        let affordable = if multiplies { affordable } else { 0 };
        let (first, spent) = self.operand(&products, 0, affordable > 0)?;
        let (second, _) = self.operand(&products, 1, affordable > spent)?;
        Some(self.add(Node::new(instruction, ty, &[first, second])))
    }

    /// The two products that `op` adds up in one lane.
    fn summands(&mut self, ty: Type, op: Op, args: [Value; 2], lane: u32) -> Option<[Product; 2]> {
        let half = ty.lanes() / 2;
        let (source, even) = (args[(lane / half) as usize], lane % half * 2);
        Some(match op {
            Op::IaddPairwise => [
                self.product(ty, source, even)?,
                self.product(ty, source, even + 1)?,
            ],
            Op::Snarrow => {
                let [a, b, _] = self.graph.node(source).args;
                [even, even + 1].map(|word| Product {
                    factors: [a, b].map(|factor| self.factor(ty, factor, word)),
                    multiplies: true,
                })
            }
            Op::Isub => [
                self.product(ty, args[0], lane)?,
                self.product(ty, args[1], lane)?.negated()?,
            ],
            _ => [
                self.product(ty, args[0], lane)?,
                self.product(ty, args[1], lane)?,
            ],
        })
    }

    fn product(&mut self, ty: Type, value: Value, lane: u32) -> Option<Product> {
        let (source, index) = match self.graph.op(value) {
            Op::Shuffle | Op::Insertlane => self
                .product_origin(ty, value, lane)
                .unwrap_or((value, lane)),
            _ => (value, lane),
        };
        let node = self.graph.node(source);
        let absorbed = node.ty == ty && self.one_use(value);
        let (multiplied, by) = match (node.op, self.graph.constant(node.args[1])) {
            (Op::Imul, _) if absorbed => (node.args[0], self.factor(ty, node.args[1], index)),
            (Op::Ishl, Some(count)) if absorbed => (node.args[0], Factor::constant(1 << count)),
            // Most sums end here, before any byte is traced.
            _ if self.known(source).lane(ty, index).sign_bits() < ty.lane_bits() / 2 => {
                return None;
            }
            _ => (source, Factor::constant(1)),
        };
        Some(Product {
            factors: [self.factor(ty, multiplied, index), by],
            multiplies: absorbed && node.op == Op::Imul,
        })
    }

    fn factor(&mut self, ty: Type, value: Value, lane: u32) -> Factor {
        if let Some(bits) = self.graph.constant(value) {
            return Factor::constant(ty.signed(ty.lane_of(bits, lane)));
        }
        let (least, greatest) = self.known(value).lane(ty, lane).signed_range();
        let start = (lane * ty.lane().bytes()) as u8;
        let low_bytes = [Origin::Byte(value, start), Origin::Byte(value, start + 1)];
        Factor {
            least,
            greatest,
            low_bytes,
            origin: low_bytes[0].trace(self.graph, self.facts),
        }
    }

    /// One operand of the instruction, and how many shuffles it takes.
    fn operand(
        &mut self,
        products: &[Product],
        side: usize,
        may_shuffle: bool,
    ) -> Option<(Value, u32)> {
        let size = 16 / products.len();
        let byte = |at: usize| products[at / size].factors[side].low_bytes[at % size];
        self.assemble(Origins::from_fn(byte), may_shuffle)
    }
}
