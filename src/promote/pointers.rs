//! Turns an access through a pointer with several targets into one access for each.
//!
//! All the slots are about to go, so their addresses become numbers that only tell them apart.

use super::survey::{Group, Slot};
use crate::analysis::memory::address;
use crate::compose::Composer;
use crate::dag::{Access, Graph, Node, Op, Value};
use crate::types::Type;
use cranelift_codegen::ir::condcodes::IntCC;
use smallvec::SmallVec;

/// Returns the slots, with each access listed at one place only.
pub fn resolve(graph: &mut Graph, group: Group) -> SmallVec<[Slot; 1]> {
    let mut slots = group.slots;
    if group.is_plain {
        return slots;
    }
    // Each access, a slot that it may reach, and the offset there.
    let mut cases = Vec::new();
    let mut starts = vec![0];
    for (position, slot) in slots.iter_mut().enumerate() {
        let accesses = slot.accesses.drain(..);
        cases.extend(accesses.filter_map(|(access, offset)| Some((access, position, offset?))));
        let end = cases
            .iter()
            .filter(|case| case.1 == position)
            .map(|case| case.2 + 1)
            .max();
        starts.push(starts[position] + end.unwrap_or(0));
    }
    cases.sort_unstable();
    for cases in cases.chunk_by(|a, b| a.0 == b.0) {
        let (access, node) = (cases[0].0, graph.node(cases[0].0));
        if let [(_, position, offset)] = *cases {
            slots[position].accesses.push((access, Some(offset)));
            continue;
        }
        let (pointer, how) = (address(graph, access), node.imm::<Access>());
        let safe = Access {
            trap: None,
            readonly: false,
            ..how
        };
        let mut composer = Composer::before(graph, access);
        let mut result = None;
        for &(_, position, offset) in cases {
            let number = starts[position] + offset - i64::from(how.offset);
            let is_target = composer.compare_with(IntCC::Equal, pointer, number);
            let old = composer.node(Node::new(Op::Load, node.ty, &[pointer]).with(safe));
            slots[position].accesses.push((old, Some(offset)));
            if node.op == Op::Store {
                let new = composer.extract(node.args[0], 0, node.ty);
                let kept = composer.select(is_target, new, old);
                let store =
                    composer.node(Node::new(Op::Store, node.ty, &[kept, pointer]).with(safe));
                slots[position].accesses.push((store, Some(offset)));
            }
            result = Some(result.map_or(old, |other| composer.select(is_target, old, other)));
        }
        remove(graph, access, result);
    }
    for (slot, start) in slots.iter().zip(starts) {
        let number = graph.add_constant(Type::I64, start as u128);
        graph.replace(slot.address, number);
    }
    slots
}

fn remove(graph: &mut Graph, access: Value, loaded: Option<Value>) {
    match loaded.filter(|_| graph.op(access) == Op::Load) {
        Some(loaded) => graph.replace(access, loaded),
        None => graph.unpin(access),
    }
}
