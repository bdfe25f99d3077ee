//! The part of the graph that a claim looks at.

use crate::dag::{Graph, NOTHING, Node, Op, Value};
use crate::meaning;
use crate::watch::Firing;
use cranelift_codegen::entity::EntityRef;
use rustc_hash::FxHashSet;
use std::collections::{BTreeSet, VecDeque};

/// How many nodes that were there before the rewrite one walk may open.
const LARGEST_CONE: usize = 128;

/// How far a claim looks beyond the nodes that both sides of a rewrite share.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Scope {
    /// How many levels of shared nodes are opened. Those below are arbitrary inputs.
    pub depth: u32,
    /// Whether an input is taken to be as the analyses describe it.
    pub trusts_facts: bool,
}

pub struct Region {
    /// The nodes whose meaning counts.
    pub open: BTreeSet<Value>,
    /// The open nodes that only the old side needs.
    pub dying: FxHashSet<Value>,
    /// The open nodes that the old side needs.
    old: BTreeSet<Value>,
    /// The loads that only the new side has.
    pub new_loads: Vec<Value>,
    pub old_loads: Vec<Value>,
}

/// A rewrite with its nodes numbered afresh. Those of one shape make the same claim.
#[derive(PartialEq, Eq, Hash)]
pub struct Shape {
    tops: Vec<Value>,
    nodes: Vec<Node>,
    is_used: bool,
}

impl Region {
    pub fn new(graph: &Graph, firing: &Firing, depth: u32) -> Region {
        let computes = |value| {
            let op = graph.op(value);
            meaning::of(op).is_some() || op.info().effect && op.info().arity.is_some()
        };
        let walk = |tops: &[Value], opens: &dyn Fn(Value) -> bool| walk(graph, tops, opens);
        let old_top = [firing.root];
        let new_tops = [firing.effects, &[firing.replacement]].concat();
        let passes = |value| computes(value) || graph.op(value) == Op::Load;
        let (old, new) = (walk(&old_top, &passes), walk(&new_tops, &passes));
        let is_load = |value: &Value| graph.op(*value) == Op::Load;
        let old_near = walk(&old_top, &|value| passes(value) && !new.contains(&value));
        // The new side may compute from the old one's operands what an operand had computed too.
        let is_reused = |value| {
            let is_near = |value| old_near.contains(&value) || graph.op(value) == Op::Const;
            computes(value) && !is_near(value) && graph.operands(value).all(is_near)
        };
        let is_shared = |value| old.contains(&value) && new.contains(&value) && !is_reused(value);

        let near = walk(&new_tops, &|value| passes(value) && !is_shared(value));
        let new_loads: Vec<_> = near
            .into_iter()
            .filter(is_load)
            .filter(|&v| !is_shared(v))
            .collect();
        // No rule may look through a Spectre guard, so what it gives stays arbitrary.
        let opens = |value| match graph.op(value) {
            _ if value == firing.root => true,
            Op::Load => !new_loads.is_empty(),
            _ => computes(value) && !(is_guard(graph, value) && old.contains(&value)),
        };

        let mut open = BTreeSet::new();
        let mut frontier = [&old_top[..], &new_tops].concat();
        for level in 0..=depth {
            let enters = |value| {
                let is_near = old.contains(&value) || new.contains(&value);
                let is_next = !is_shared(value) || level > 0 && frontier.contains(&value);
                is_near && opens(value) && (is_next || is_load(&value))
            };
            let (inner, outer): (Vec<_>, Vec<_>) = (walk(&frontier, &enters).into_iter())
                .filter(|value| !open.contains(value))
                .partition(|&value| enters(value));
            open.extend(inner);
            frontier = outer;
        }
        let needed = |tops: &[Value]| walk_all(graph, tops, &open);
        let (before, after) = (needed(&old_top), needed(&new_tops));
        Region {
            dying: before.difference(&after).copied().collect(),
            old_loads: before.iter().copied().filter(is_load).collect(),
            old: before,
            new_loads,
            open,
        }
    }

    pub fn is_on_old_side(&self, value: Value) -> bool {
        self.old.contains(&value)
    }

    /// `None` if the claim also depends on where the nodes stand.
    pub fn shape(&self, graph: &Graph, firing: &Firing) -> Option<Shape> {
        let tops = [&[firing.root, firing.replacement], firing.effects].concat();
        let is_earlier_effect = |value| {
            graph.op(value).info().effect
                && value != firing.root
                && !firing.effects.contains(&value)
        };
        if !self.new_loads.is_empty() || self.open.iter().any(|&value| is_earlier_effect(value)) {
            return None;
        }
        let mut met = Vec::new();
        let number = |met: &mut Vec<Value>, value: Value| {
            let index = met.iter().position(|&other| other == value);
            Value::new(index.unwrap_or_else(|| {
                met.push(value);
                met.len() - 1
            }))
        };
        let tops = tops.into_iter().map(|top| number(&mut met, top)).collect();
        let mut nodes = Vec::new();
        while let Some(&value) = met.get(nodes.len()) {
            let mut node = graph.node(value);
            if self.open.contains(&value) || node.op == Op::Const {
                node.args = node.args.map(|arg| number(&mut met, arg));
            } else {
                node = Node::new(Op::Param, node.ty, &[]);
            }
            nodes.push(node);
        }
        let is_used = graph.uses(firing.root) > 0;
        Some(Shape {
            tops,
            nodes,
            is_used,
        })
    }
}

pub fn is_guard(graph: &Graph, value: Value) -> bool {
    matches!(graph.op(value), Op::GuardedSelect | Op::GuardedCmov)
}

/// The nodes that `tops` reach through those that `opens` accepts, nearest first, up to a limit.
fn walk(graph: &Graph, tops: &[Value], opens: &dyn Fn(Value) -> bool) -> BTreeSet<Value> {
    let mut budget = LARGEST_CONE;
    reach(graph, tops, |value| {
        let is_old = graph.is_live(value) && graph.op(value) != Op::Const;
        let affordable = budget > 0 || !is_old;
        budget = budget.saturating_sub(is_old.into());
        affordable && opens(value)
    })
}

/// The open nodes that `tops` reach.
fn walk_all(graph: &Graph, tops: &[Value], open: &BTreeSet<Value>) -> BTreeSet<Value> {
    &reach(graph, tops, |value| open.contains(&value)) & open
}

fn reach(graph: &Graph, tops: &[Value], mut opens: impl FnMut(Value) -> bool) -> BTreeSet<Value> {
    let (mut seen, mut queue) = (BTreeSet::new(), VecDeque::from_iter(tops.iter().copied()));
    while let Some(value) = queue.pop_front() {
        if value != NOTHING && seen.insert(value) && opens(value) {
            queue.extend(graph.operands(value));
        }
    }
    seen
}
