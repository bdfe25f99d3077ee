//! Spares the shuffle search the questions that it has answered.

use crate::dag::{Node, Value};
use crate::shuffle::{Plan, Request};
use crate::target::Target;
use cranelift_codegen::entity::EntitySet;
use rustc_hash::{FxHashMap, FxHashSet};

/// An attempt to replace the chain that ends in a node.
#[derive(PartialEq, Eq, Hash)]
pub struct Merge {
    pub node: Node,
    /// With fewer uses, more of the chain would die.
    pub operand_uses: [u32; 3],
    pub bytes: u16,
    pub before_lowering: bool,
}

#[derive(Default)]
pub struct Memo {
    /// The nodes within the sequences that the search has made, which it could not improve.
    pub inner_nodes: EntitySet<Value>,
    /// The merges that found nothing.
    pub fruitless: FxHashSet<Merge>,
    /// What the search, and the walks along chains that feed it, have taken.
    pub effort: usize,
    /// The plan, or else a cost that none is below.
    answers: FxHashMap<Request, Result<Plan, i32>>,
}

impl Memo {
    /// As [`Request::plan`].
    pub fn plan(&mut self, request: &Request, target: &Target, limit: Option<i32>) -> Option<Plan> {
        let bound = limit.unwrap_or(i32::MAX);
        match self.answers.get(request) {
            Some(Ok(plan)) => return (plan.cost < bound).then(|| plan.clone()),
            Some(&Err(floor)) if bound <= floor => return None,
            _ => {}
        }
        let plan = request.plan(target, limit, &mut self.effort);
        self.answers
            .insert(request.clone(), plan.clone().ok_or(bound));
        plan
    }
}
