//! Finds a value that is put together from adjacent loads, by following each byte to memory.

use crate::analysis::memory::{self, Location};
use crate::dag::{Access, Node, Op, Value};
use crate::rules::Rewriter;
use crate::types::Type;
use smallvec::SmallVec;
use std::array::from_fn;

/// Eight bytes joined one by one are about this deep.
const MAX_DEPTH: u32 = 12;

/// For each byte of a value, the load and the byte of it that it is, or `None` if it is zero.
type Bytes = [Option<(Value, usize)>; 8];

impl Rewriter<'_, '_> {
    #[inline]
    pub fn as_wide_load(&mut self, root: Value) -> Option<Value> {
        // A load of the whole width leaves no room for another.
        let is_whole = |part| matches!(self.graph.op(part), Op::Load | Op::Const | Op::Param);
        let [a, b, _] = self.graph.args(root);
        (!is_whole(a) && !is_whole(b)).then(|| self.wide_load(root))?
    }

    fn wide_load(&mut self, root: Value) -> Option<Value> {
        let ty = self.graph.ty(root);
        let bytes = self
            .loaded_bytes(root, MAX_DEPTH)
            .filter(|_| self.before_lowering())?;
        let first = bytes.iter().position(Option::is_some)?;
        let parts: SmallVec<[_; 8]> = bytes[first..].iter().map_while(|&byte| byte).collect();
        let part = Type::int(8 * parts.len() as u32)?;
        if bytes.iter().flatten().count() > parts.len()
            || parts.iter().all(|byte| byte.0 == parts[0].0)
        {
            return None;
        }
        let last = memory::last_of_run(self.graph, parts.iter().map(|byte| byte.0))?;
        let anchor = Location::of(self.graph, self.job, last);
        let offset = |&(load, byte): &(Value, usize)| {
            let location = Location::of(self.graph, self.job, load);
            let is_alike = location.shares_region(&anchor) && location.readonly == anchor.readonly;
            anchor
                .distance_to(&location)
                .filter(|_| is_alike)?
                .checked_add(byte as i64)
        };
        let offsets: SmallVec<[i64; 8]> = parts.iter().map(offset).collect::<Option<_>>()?;
        let direction = offsets[1].wrapping_sub(offsets[0]);
        if direction.unsigned_abs() != 1
            || offsets
                .windows(2)
                .any(|pair| pair[1].wrapping_sub(pair[0]) != direction)
        {
            return None;
        }
        let old = self.graph.node(last);
        let access: Access = old.imm();
        let access = Access {
            offset: access
                .offset
                .checked_add((*offsets.iter().min()?).try_into().ok()?)?,
            aligned: false,
            ..access
        };
        let mut value = (self.graph).add(
            Node {
                ty: part,
                ..old.with(access)
            },
            self.graph.place(last),
        );
        if direction < 0 {
            value = self.add(Node::new(Op::Bswap, part, &[value]));
        }
        if part != ty {
            value = self.add(Node::new(Op::Uextend, ty, &[value]));
        }
        let count = self.int(Type::I8, 8 * first as u64);
        Some(if first == 0 {
            value
        } else {
            self.add(Node::new(Op::Ishl, ty, &[value, count]))
        })
    }

    /// Only through nodes that die with the root.
    fn loaded_bytes(&self, value: Value, depth: u32) -> Option<Bytes> {
        use Op::*;
        let (op, ty, [a, b, _]) = (
            self.graph.op(value),
            self.graph.ty(value),
            self.graph.args(value),
        );
        if !ty.in_gpr() || value != self.root && !self.one_use(value) {
            return None;
        }
        let size = ty.bytes() as usize;
        let inner = |operand| self.loaded_bytes(operand, depth.checked_sub(1)?);
        let step = || {
            self.lane_constant(b)
                .filter(|count| count % 8 == 0)
                .map(|count| count as usize / 8)
        };
        let bytes: Bytes = match op {
            Load if !self.graph.is_pinned(value) => from_fn(|i| Some((value, i))),
            Uextend | Ireduce => inner(a)?,
            Bswap => inner(a).map(|bytes| from_fn(|i| bytes[(size - 1 + 8 - i) % 8]))?,
            Ishl => step().and_then(|step| {
                inner(a).map(|bytes| from_fn(|i| bytes[i.checked_sub(step)?]))
            })?,
            Bor | Bxor | Iadd => {
                let (left, right) = (inner(a)?, inner(b)?);
                let is_disjoint = left
                    .iter()
                    .zip(&right)
                    .all(|(x, y)| x.is_none() || y.is_none());
                is_disjoint.then(|| from_fn(|i| left[i].or(right[i])))?
            }
            _ => return None,
        };
        Some(from_fn(|i| bytes[i].filter(|_| i < size)))
    }
}
