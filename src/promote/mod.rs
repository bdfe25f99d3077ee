//! Turns the stack slots whose address does not escape into values.
//!
//! It needs a tidy graph and leaves one. A slot that must stay in memory, but that nothing else
//! can reach, has its accesses marked as private.

mod fields;
mod pointers;
mod survey;

use crate::dag::{Access, Frontiers, Op};
use crate::rules::Rewriter;
use crate::watch::Step;
use cranelift_codegen::CodegenResult;
use fields::Fields;
use survey::{Group, Reach};

/// A slot that holds another's address must go first. This many such links are followed.
const MAX_ROUNDS: usize = 4;

pub fn run(rewriter: &mut Rewriter) -> CodegenResult<()> {
    for _ in 0..MAX_ROUNDS {
        if !slots(rewriter) {
            break;
        }
    }
    Ok(())
}

/// Promotes what can be promoted now, and returns whether anything could.
pub fn slots(rewriter: &mut Rewriter) -> bool {
    let job = rewriter.job;
    if !job.optimizes() || !rewriter.graph.may_have(Op::StackAddr) {
        return false;
    }
    let mut frontiers = None;
    for group in survey::groups(rewriter.graph, job) {
        let plans: Option<Vec<_>> = (group.slots.iter())
            .map(|slot| Fields::plan(rewriter.graph, job, slot))
            .collect();
        match plans.filter(|_| group.reach == Reach::Known) {
            Some(plans) if rewriter.takes(Step::PromoteSlot, group.slots[0].address) => {
                let graph = &mut *rewriter.graph;
                let frontiers = frontiers.get_or_insert_with(|| Frontiers::new(&graph.cfg));
                let slots = pointers::resolve(graph, group);
                for (fields, slot) in plans.into_iter().zip(slots) {
                    graph.vacated.insert(slot.id);
                    fields.promote(graph, frontiers, slot.accesses);
                }
            }
            _ => mark_accesses(rewriter, &group),
        }
    }
    if frontiers.is_some() {
        rewriter.graph.tidy();
    }
    frontiers.is_some()
}

/// An access that lies inside its slot cannot trap, whatever its flags say.
fn mark_accesses(rewriter: &mut Rewriter, group: &Group) {
    let graph = &mut *rewriter.graph;
    for slot in &group.slots {
        let size = rewriter.job.func.sized_stack_slots[slot.id].size;
        for &(value, offset) in &slot.accesses {
            let node = graph.node(value);
            let mut access: Access = node.imm();
            let last = i64::from(size) - i64::from(node.ty.bytes());
            if group.is_plain && offset.is_some_and(|offset| (0..=last).contains(&offset)) {
                access.trap = None;
            }
            if group.reach != Reach::Anywhere {
                access.private = Some(group.slots[0].id);
            }
            graph.set_node(value, node.with(access));
            if node.op == Op::Load && access.trap.is_none() {
                graph.unpin(value);
            }
        }
    }
}
