//! Spares the shuffle search the questions that it has answered.

use crate::dag::{Node, Value};
use crate::shuffle::{Plan, Request};
use crate::target::{Features, Target};
use cranelift_codegen::entity::EntitySet;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::RefCell;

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
        let (plan, effort) = search_once(request, target, limit);
        self.effort += effort;
        self.answers
            .insert(request.clone(), plan.clone().ok_or(bound));
        plan
    }
}

/// How many answers a thread keeps from one function to the next.
const MOST_KEPT: usize = 224;

/// The functions of a program ask much the same. Each is charged the effort of the search, so that
/// its code does not depend on those before it.
fn search_once(request: &Request, target: &Target, limit: Option<i32>) -> (Option<Plan>, usize) {
    type Question = (Request, Features, Option<i32>);
    thread_local! {
        static KEPT: RefCell<FxHashMap<Question, (Option<Plan>, usize)>> = RefCell::default();
    }
    KEPT.with_borrow_mut(|kept| {
        if kept.len() == MOST_KEPT {
            kept.clear();
        }
        let answer = kept
            .entry((request.clone(), target.features(), limit))
            .or_insert_with(|| {
                let mut effort = 0;
                (request.plan(target, limit, &mut effort), effort)
            });
        answer.clone()
    })
}
