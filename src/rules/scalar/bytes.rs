//! Finds byte swaps, by following each byte of a scalar back to where it came from.

use crate::dag::{Node, Op, Value};
use crate::rules::Rewriter;
use crate::types::Type;
use smallvec::SmallVec;
use std::array::from_fn;

/// The most nodes that one search visits. A 64-bit swap, byte by byte, takes about 30.
const MAX_STEPS: u32 = 48;

/// For each byte of a value, the byte of another that it equals, or `None` if it is zero.
type Origins = [Option<(Value, usize)>; 8];

struct Search {
    steps: u32,
    /// The instructions that would die with the root.
    saved: u32,
    /// Whether to look into values that have several users.
    through_shared: bool,
    entered_shared: bool,
    /// Each node that was looked into, and how much of `saved` stays if it is the source.
    subtrees: SmallVec<[(Value, u32); 16]>,
}

impl Rewriter<'_, '_> {
    #[inline]
    pub fn as_byte_swap(&mut self, root: Value) -> Option<Value> {
        let may_swap = self.graph.ty(root).in_gpr() && self.may_swap_bytes(root);
        (may_swap && self.before_lowering()).then(|| self.byte_swap(root))?
    }

    fn byte_swap(&mut self, root: Value) -> Option<Value> {
        let ty = self.graph.ty(root);
        for through_shared in [true, false] {
            let mut search = Search {
                steps: MAX_STEPS,
                saved: 0,
                through_shared,
                entered_shared: false,
                subtrees: SmallVec::new(),
            };
            let origins = self.scalar_origins(root, true, &mut search);
            if let Some((swap, cost)) = self.swap_for(ty, &origins) {
                let (source, _) = origins.into_iter().flatten().next()?;
                let kept = search.subtrees.iter().find(|&&(value, _)| value == source);
                return (cost + kept.map_or(0, |&(_, size)| size) < search.saved).then_some(swap);
            }
            if !search.entered_shared {
                break;
            }
        }
        None
    }

    /// A quick test, which nearly every node fails.
    #[inline]
    fn may_swap_bytes(&mut self, root: Value) -> bool {
        use Op::*;
        let node = self.graph.node(root);
        let moves_bytes = |&part: &Value| match self.graph.op(part) {
            Ishl | Ushr | Rotl => {
                let count = self.graph.constant(self.graph.node(part).args[1]);
                count.is_some_and(|count| count % 8 == 0)
            }
            op => matches!(op, Bor | Bxor | Iadd | Band | Bswap | Uextend | Ireduce),
        };
        let [a, b, _] = node.args;
        match node.op {
            Bor | Bxor | Iadd => [a, b].iter().all(moves_bytes) && self.are_disjoint(a, b),
            Band | Ireduce | Rotl | Ushr => {
                matches!(self.graph.op(a), Bor | Bxor | Bswap | Rotl) && self.one_use(a)
            }
            _ => false,
        }
    }

    fn scalar_origins(&mut self, value: Value, dies: bool, search: &mut Search) -> Origins {
        let node = self.graph.node(value);
        let explore = search.steps > 0 && node.ty.in_gpr() && (dies || search.through_shared);
        search.steps = search.steps.saturating_sub(1);
        let saved = search.saved;
        let moved = explore
            .then(|| self.moved_bytes(value, dies, search))
            .flatten();
        search.saved = match moved {
            Some(_) => search.saved + u32::from(dies && node.op != Op::Ireduce),
            None => saved,
        };
        search.entered_shared |= moved.is_some() && !dies;
        search.subtrees.push((value, search.saved - saved));
        let possible = self.may_be_set(value).to_le_bytes();
        let origins = moved.unwrap_or(from_fn(|i| Some((value, i))));
        from_fn(|i| origins[i].filter(|_| possible[i] != 0))
    }

    fn moved_bytes(&mut self, value: Value, dies: bool, search: &mut Search) -> Option<Origins> {
        use Op::*;
        let Node {
            op,
            ty,
            args: [a, b, _],
            ..
        } = self.graph.node(value);
        let size = ty.bytes() as usize;
        let constant = self.lane_constant(b);
        let step = constant
            .filter(|count| count % 8 == 0)
            .map(|c| c as usize / 8);
        let moves_bytes = match op {
            Bor | Bxor => true,
            Iadd => self.are_disjoint(a, b),
            Band => constant.is_some(),
            Ishl | Ushr | Rotl => step.is_some(),
            Bswap | Uextend | Ireduce => self.graph.ty(a).in_gpr(),
            _ => false,
        };
        if !moves_bytes {
            return None;
        }
        let mut operand = |x| self.scalar_origins(x, dies && self.one_use(x), search);
        let (first, step) = (operand(a), step.unwrap_or(0));
        let second = matches!(op, Bor | Bxor | Iadd).then(|| operand(b));
        let mask = constant.unwrap_or(0).to_le_bytes();
        Some(from_fn(|i| match (op, second) {
            _ if i >= size => None,
            (_, Some(second)) if first[i].is_some() && second[i].is_some() => Some((value, i)),
            (_, Some(second)) => first[i].or(second[i]),
            (Band, _) if mask[i] != 0xff => Some((value, i)),
            (Ishl, _) => first[i.checked_sub(step)?],
            (Ushr, _) => *first.get(i + step)?,
            (Rotl, _) => first[(i + size - step) % size],
            (Bswap, _) => first[size - 1 - i],
            _ => first[i],
        }))
    }

    /// A value with these bytes, made by one swap, and the instructions that it takes.
    fn swap_for(&mut self, ty: Type, origins: &Origins) -> Option<(Value, u32)> {
        let bytes = || (0..8).filter_map(|i| Some((i, origins[i]?)));
        let ((first, (source, from)), (last, _)) = (bytes().next()?, bytes().next_back()?);
        let size = (bytes().map(|(_, (_, from))| from + 1).max()?).next_power_of_two();
        // A swap keeps the sum of a byte's old and new position the same for all of them.
        let sum = first + from;
        let shifted = bytes().all(|(i, (_, from))| i + from == sum);
        let rotated = last < size && bytes().all(|(i, (_, from))| (i + from) % size == sum % size);
        let one_source = bytes().all(|(_, (value, _))| value == source);
        if bytes().count() < 2 || size < 2 || !one_source || !(shifted || rotated) {
            return None;
        }

        let part = Type::int(8 * size as u32)?;
        let mut code = Sequence {
            value: source,
            cost: 0,
        };
        self.resize_in(&mut code, part);
        match part {
            Type::I16 => self.append(&mut code, Op::Rotl, Type::I8, 8),
            _ => self.append_unary(&mut code, Op::Bswap, part),
        }
        let distance = 8 * sum.abs_diff(size - 1) as u64;
        if !shifted {
            self.append(&mut code, Op::Rotl, Type::I8, 8 * (sum as u64 + 1));
        } else if sum < size - 1 {
            self.append(&mut code, Op::Ushr, Type::I8, distance);
        }
        self.resize_in(&mut code, ty);
        if shifted && sum > size - 1 {
            self.append(&mut code, Op::Ishl, Type::I8, distance);
        }
        let mask = bytes().fold(0, |mask, (i, _)| mask | 0xff << (8 * i));
        if self.may_be_set(code.value) & !u128::from(mask) != 0 {
            self.append(&mut code, Op::Band, ty, mask);
        }
        Some((code.value, code.cost))
    }

    fn resize_in(&mut self, code: &mut Sequence, ty: Type) {
        let from = self.graph.ty(code.value);
        if from != ty {
            let op = if from < ty { Op::Uextend } else { Op::Ireduce };
            self.append_unary(code, op, ty);
        }
    }

    fn append_unary(&mut self, code: &mut Sequence, op: Op, ty: Type) {
        code.value = self.add(Node::new(op, ty, &[code.value]));
        code.cost += u32::from(op != Op::Ireduce);
    }

    fn append(&mut self, code: &mut Sequence, op: Op, constant_type: Type, constant: u64) {
        let operands = [code.value, self.int(constant_type, constant)];
        code.value = self.add(Node::new(op, self.graph.ty(code.value), &operands));
        code.cost += 1;
    }
}

/// A value under construction, and the instructions that it has taken so far.
struct Sequence {
    value: Value,
    cost: u32,
}
