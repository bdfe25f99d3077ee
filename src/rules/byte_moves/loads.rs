//! Shrinks and joins the loads that a shuffle reads. They must be unable to trap.

use crate::analysis::lanes::{Origin, Origins};
use crate::analysis::memory;
use crate::dag::{Access, Graph, Node, Op, Value};
use crate::rules::Rewriter;
use crate::shuffle::cost;
use crate::types::Type::{self, *};
use smallvec::SmallVec;

/// A load, and where it starts from the base that its group shares.
type Member = (Value, i64);

impl Rewriter<'_, '_> {
    /// The same bytes from fewer or smaller loads, and what that saves.
    pub(super) fn tighter_loads(
        &mut self,
        origins: &Origins,
        is_spent: impl Fn(&Graph, Value) -> bool,
    ) -> Option<(Origins, i32)> {
        let is_free = |&load: &Value| self.can_reload(load, 0) && is_spent(self.graph, load);
        let mut loads: SmallVec<[Value; 4]> =
            origins.sources().iter().copied().filter(is_free).collect();
        let (mut tighter, mut saving) = (*origins, 0);
        while let Some(&first) = loads.first() {
            let mut group = SmallVec::<[Member; 4]>::new();
            loads.retain(|load| {
                let offset = self.distance(first, *load);
                group.extend(offset.map(|offset| (*load, offset)));
                offset.is_none()
            });
            if self.load_once(&mut tighter, &group).is_some() {
                saving += 1 + cost::LOAD * (group.len() as i32 - 1);
            }
        }
        (saving > 0).then_some((tighter, saving))
    }

    /// How far `load` starts after `first`, if they read the same memory in the same block.
    fn distance(&self, first: Value, load: Value) -> Option<i64> {
        let describe = |load: Value| {
            let node = self.graph.node(load);
            let (access, address) = (node.imm::<Access>(), self.graph.node(node.args[0]));
            let (base, added) = match self.graph.constant(address.args[1]) {
                Some(added) if address.op == Op::Iadd => (address.args[0], added as i64),
                _ => (node.args[0], 0),
            };
            let memory = (base, access.flags, self.graph.block(load));
            (memory, added.wrapping_add(access.offset.into()))
        };
        let ((memory, start), (other, offset)) = (describe(first), describe(load));
        let distance = offset.wrapping_sub(start);
        (memory == other && distance.unsigned_abs() < 32).then_some(distance)
    }

    /// Takes all that `origins` uses of a group from one load, of bytes that the group covers.
    fn load_once(&mut self, origins: &mut Origins, group: &[Member]) -> Option<()> {
        // One bit for each byte, from 32 before the first load.
        let spread = |bytes: &dyn Fn(Value) -> u16| {
            let sets = group
                .iter()
                .map(|&(load, at)| u128::from(bytes(load)) << (at + 32));
            sets.fold(0, |all, set| all | set)
        };
        let used = spread(&|load| origins.used(load));
        let covered = spread(&|load| u16::MAX >> (16 - self.graph.ty(load).bytes()));
        let float = group
            .iter()
            .any(|&(load, _)| self.graph.ty(load).is_float());
        let types = [I8, I16, F32, F64, if float { F32X4 } else { I32X4 }];
        let (ty, start) = types.into_iter().find_map(|ty| {
            let starts = [
                used.trailing_zeros(),
                used.ilog2() + 1 - ty.bytes().min(used.ilog2()),
            ];
            let fits = |&start: &u32| {
                let window = ((1u128 << ty.bytes()) - 1) << start;
                used & !window == 0 && window & !covered == 0
            };
            Some((ty, i64::from(starts.into_iter().find(fits)?) - 32))
        })?;
        if matches!(group, [(only, _)] if self.graph.ty(*only).bytes() == ty.bytes()) {
            return None;
        }
        let load = self.load_after(group, ty, start)?;
        *origins = Origins::from_fn(|i| {
            let mut origin = origins[i];
            if let Origin::Byte(value, index) | Origin::Sign(value, index) = &mut origin
                && let Some(&(_, offset)) = group.iter().find(|(member, _)| member == value)
            {
                (*value, *index) = (load, (offset + i64::from(*index) - start) as u8);
            }
            origin
        });
        Some(())
    }

    /// A load in the place of the group's last, so that none runs earlier than it did.
    fn load_after(&mut self, group: &[Member], ty: Type, start: i64) -> Option<Value> {
        let last = memory::last_of_run(self.graph, group.iter().map(|member| member.0))?;
        let &(_, offset) = group.iter().find(|member| member.0 == last)?;
        let old = self.graph.node(last);
        let mut access = old.imm::<Access>();
        access.offset = access.offset.checked_add((start - offset) as i32)?;
        access.aligned &=
            ty.bits() <= old.ty.bits() && (start - offset) % i64::from(ty.bytes()) == 0;
        let node = Node {
            ty,
            ..old.with(access)
        };
        Some(self.graph.add(node, self.graph.place(last)))
    }
}
