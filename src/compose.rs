//! Builds the nodes that a pass needs, folding what it can so that the pass sees constants.

use crate::dag::{Graph, Node, Op, Place, Value};
use crate::meaning;
use crate::types::Type;
use cranelift_codegen::ir::condcodes::IntCC;
use smallvec::SmallVec;
use std::cmp::Ordering;

pub struct Composer<'g> {
    pub graph: &'g mut Graph,
    pub place: Place,
}

impl<'g> Composer<'g> {
    pub fn at(graph: &'g mut Graph, place: Place) -> Composer<'g> {
        Composer { graph, place }
    }

    /// Just before a node.
    pub fn before(graph: &'g mut Graph, value: Value) -> Composer<'g> {
        let place = graph.place(value);
        Composer::at(graph, place)
    }

    pub fn node(&mut self, node: Node) -> Value {
        let constant = |&value: &Value| Some((self.graph.ty(value), self.graph.constant(value)?));
        let operands = node.operands().iter().map(constant);
        let folds = node.op != Op::GuardedSelect && operands.clone().all(|known| known.is_some());
        let operands = folds.then(|| SmallVec::<[_; 3]>::from_iter(operands.flatten()));
        match operands.and_then(|operands| meaning::compute(node, &operands)) {
            Some(bits) => self.graph.add_constant(node.ty, bits),
            None => self.graph.emit(node, self.place),
        }
    }

    pub fn op(&mut self, op: Op, ty: Type, operands: &[Value]) -> Value {
        self.node(Node::new(op, ty, operands))
    }

    /// A constant with this in every lane.
    pub fn int(&mut self, ty: Type, lane: i64) -> Value {
        self.graph.add_constant(ty, ty.splat(lane as u128))
    }

    /// An operation at the type of its first operand.
    pub fn binary(&mut self, op: Op, a: Value, b: Value) -> Value {
        let [left, right] = [a, b].map(|operand| self.graph.signed_constant(operand));
        match (op, left, right) {
            (Op::Iadd | Op::Isub | Op::Bor | Op::Ishl | Op::Ushr, _, Some(0)) => a,
            (Op::Iadd | Op::Bor, Some(0), _) => b,
            (Op::Imul, _, Some(1)) | (Op::Imul | Op::Ishl, Some(0), _) => a,
            (Op::Imul, Some(1), _) | (Op::Imul, _, Some(0)) => b,
            _ => self.op(op, self.graph.ty(a), &[a, b]),
        }
    }

    /// An operation with a constant.
    pub fn with(&mut self, op: Op, a: Value, k: i64) -> Value {
        let ty = if op.info().shift {
            Type::I8
        } else {
            self.graph.ty(a)
        };
        let b = self.int(ty, k);
        self.binary(op, a, b)
    }

    pub fn compare(&mut self, cc: IntCC, a: Value, b: Value) -> Value {
        self.node(Node::new(Op::Icmp, Type::I8, &[a, b]).with(cc))
    }

    pub fn compare_with(&mut self, cc: IntCC, a: Value, k: i64) -> Value {
        let b = self.int(self.graph.ty(a), k);
        self.compare(cc, a, b)
    }

    pub fn select(&mut self, condition: Value, a: Value, b: Value) -> Value {
        match self.graph.constant(condition) {
            Some(0) => b,
            None if a != b => self.op(Op::Select, self.graph.ty(a), &[condition, a, b]),
            _ => a,
        }
    }

    /// The lesser of an index and `last`, by a `cmov`, so that not even a mispredicted path
    /// leaves the table.
    pub fn clamp(&mut self, index: Value, last: usize) -> Value {
        let ty = self.graph.ty(index);
        let last = self.int(ty, last as i64);
        let inside = self.compare(IntCC::UnsignedLessThan, index, last);
        self.op(Op::GuardedSelect, ty, &[inside, index, last])
    }

    /// An integer at another width, by `extension` if that is wider.
    pub fn resize(&mut self, value: Value, ty: Type, extension: Op) -> Value {
        match self.graph.ty(value).bits().cmp(&ty.bits()) {
            Ordering::Less => self.op(extension, ty, &[value]),
            Ordering::Equal => value,
            Ordering::Greater => self.op(Op::Ireduce, ty, &[value]),
        }
    }

    /// The same bits as another type of the same size.
    pub fn cast(&mut self, value: Value, ty: Type) -> Value {
        let from = self.graph.ty(value);
        match from == ty || from.is_vector() && ty.is_vector() {
            true => value,
            false => self.op(Op::Bitcast, ty, &[value]),
        }
    }

    /// What a load of `ty` would give, `skip` bytes into a store of `value`. Ask [`can_extract`].
    pub fn extract(&mut self, value: Value, skip: u32, ty: Type) -> Value {
        let from = self.graph.ty(value);
        if from.bits() == ty.bits() {
            return self.cast(value, ty);
        }
        let part = if from.bits() == 128 {
            let lane = if ty.vector().is_some() {
                ty
            } else {
                ty.as_int()
            };
            let vector = self.cast(value, Type::I8X16);
            self.node(
                Node::new(Op::Extractlane, lane, &[vector]).with(u64::from(skip / ty.bytes())),
            )
        } else {
            let bits = self.cast(value, from.as_int());
            let shifted = self.with(Op::Ushr, bits, (8 * skip).into());
            self.resize(shifted, ty.as_int(), Op::Uextend)
        };
        self.cast(part, ty)
    }

    /// What a load of `ty` would give from these values, each stored at its offset. They must
    /// cover it, and each must be one that [`can_extract`] from it.
    pub fn assemble(&mut self, ty: Type, parts: &[(u32, Value)]) -> Value {
        let carrier = if ty.bits() == 128 {
            Type::I8X16
        } else {
            ty.as_int()
        };
        let mut whole = self.int(carrier, 0);
        for &(offset, part) in parts {
            let from = self.graph.ty(part);
            whole = match (from.vector(), from.as_int().vector()) {
                _ if from.bits() == ty.bits() => return self.cast(part, ty),
                (Some(lanes), _) | (_, Some(lanes)) if carrier.is_vector() => {
                    let operands = [whole, self.cast(part, lanes.lane())];
                    let lane = u64::from(offset / from.bytes());
                    self.node(Node::new(Op::Insertlane, lanes, &operands).with(lane))
                }
                _ => {
                    let bits = self.cast(part, from.as_int());
                    let wide = self.resize(bits, carrier, Op::Uextend);
                    let shifted = self.with(Op::Ishl, wide, (8 * offset).into());
                    self.binary(Op::Bor, whole, shifted)
                }
            };
        }
        self.cast(whole, ty)
    }
}

/// Whether `size` bytes, `skip` bytes into a value of `whole` bytes, are a field of it. In a
/// vector register they must be a lane.
pub fn can_extract(whole: u32, skip: u32, size: u32) -> bool {
    skip + size <= whole && (whole < 16 || skip.is_multiple_of(size))
}
