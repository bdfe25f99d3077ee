//! Keeps in a register what a loop would otherwise pass from one iteration to the next in memory.

use super::counters::Counter;
use super::form::{self, Loop};
use super::hoist::Progress;
use crate::analysis::memory::{self, Location, Touch};
use crate::analysis::sums::Sum;
use crate::cfg::Block;
use crate::compose::Composer;
use crate::dag::{Access, Frontiers, Graph, Node, Op, Value, Values, Variable};
use crate::job::Job;
use crate::rules::Rewriter;
use crate::watch::Step;

/// A loop with more accesses is left alone, and one keeps no more locations than this.
const MAX_ACCESSES: usize = 96;
const MAX_KEPT: usize = 6;

struct Use {
    value: Value,
    location: Location,
    is_store: bool,
    /// Whether it runs whenever the loop is entered.
    is_certain: bool,
}

/// The loads and stores of a loop, in order, if it has no calls, and a store to such an address.
fn accesses(
    graph: &Graph,
    job: Job,
    one: &Loop,
    is_wanted: impl Fn(Value) -> bool,
) -> Option<Vec<Use>> {
    let mut until_call = (one.nodes(graph)).take_while(|&value| graph.op(value) != Op::Intrinsic);
    until_call.find(|&value| {
        graph.op(value) == Op::Store
            && is_plain(graph, value)
            && is_wanted(memory::address(graph, value))
    })?;
    let (mut all, mut progress) = (Vec::new(), Progress::new(graph, one));
    for value in one.nodes(graph) {
        match graph.op(value) {
            Op::Load | Op::Store if all.len() < MAX_ACCESSES => all.push(Use {
                value,
                location: Location::of(graph, job, value),
                is_store: graph.op(value) == Op::Store,
                is_certain: progress.reaches(graph, value),
            }),
            _ if matches!(memory::touch(graph, value), Touch::Nothing) => {}
            _ => return None,
        }
        progress.pass(graph, one, value);
    }
    Some(all)
}

/// Whether an access moves exactly its own value, and cannot trap.
fn is_plain(graph: &Graph, access: Value) -> bool {
    let is_whole =
        graph.op(access) == Op::Load || graph.ty(graph.args(access)[0]) == graph.ty(access);
    is_whole && !memory::may_trap(graph, access)
}

/// Makes a variable of each fixed location that only the loop's own stores to it can change.
/// Returns whether there was any.
pub fn keep_locations(rewriter: &mut Rewriter) -> bool {
    let mut frontiers = None;
    for one in form::loops(rewriter.graph) {
        for _ in 0..MAX_KEPT {
            let Some(plan) = Kept::find(rewriter.graph, rewriter.job, &one) else {
                break;
            };
            if !rewriter.takes(Step::KeepInRegister, plan.model) {
                break;
            }
            let frontiers = frontiers.get_or_insert_with(|| Frontiers::new(&rewriter.graph.cfg));
            plan.apply(rewriter.graph, frontiers, &one);
        }
    }
    frontiers.is_some()
}

struct Kept {
    /// One of the stores.
    model: Value,
    members: Vec<Value>,
    /// Whether the stores can wait until the loop is left.
    sinks: bool,
}

impl Kept {
    fn find(graph: &Graph, job: Job, one: &Loop) -> Option<Kept> {
        let all = accesses(graph, job, one, |address| one.is_invariant(graph, address))?;
        let is_fixed = |access: &&Use| {
            access.is_store && one.is_invariant(graph, memory::address(graph, access.value))
        };
        all.iter().filter(is_fixed).find_map(|model| {
            let is_member = |other: &&Use| {
                other.location.is_same(&model.location)
                    && graph.ty(other.value) == graph.ty(model.value)
                    && is_plain(graph, other.value)
            };
            let (members, others): (Vec<&Use>, Vec<&Use>) = all.iter().partition(is_member);
            let mut rivals = others
                .iter()
                .filter(|other| other.location.may_overlap(&model.location));
            let is_readable = members.iter().any(|member| member.is_certain)
                || model.location.is_inside_slot(graph, job);
            if !is_readable || rivals.clone().any(|rival| rival.is_store) {
                return None;
            }
            // No store may be added on a path that had none, unless no other thread can see it.
            let is_stored_before = |(block, _): (Block, Block)| {
                members.iter().any(|member| {
                    member.is_store && graph.cfg.dominates(graph.block(member.value), block)
                })
            };
            let is_unseen = !model.location.has_escaped()
                || one.exits(graph).all(is_stored_before)
                    && !one.nodes(graph).any(|v| memory::may_trap(graph, v));
            let sinks =
                rivals.next().is_none() && is_unseen && (1..=4).contains(&one.exits(graph).count());
            (sinks || members.iter().any(|member| !member.is_store)).then(|| Kept {
                model: model.value,
                members: members.iter().map(|member| member.value).collect(),
                sinks,
            })
        })
    }

    fn apply(self, graph: &mut Graph, frontiers: &mut Frontiers, one: &Loop) {
        let (store, source) = (graph.node(self.model), graph.source(self.model));
        let load = Node::new(Op::Load, store.ty, &store.args[1..2]).with(store.imm::<Access>());
        let first = graph.add(load, one.entry(graph).with_source(source));
        let mut assignments = vec![(one.preheader, first)];
        for &member in self
            .members
            .iter()
            .filter(|&&member| graph.op(member) == Op::Store)
        {
            assignments.pop_if(|last| last.0 == graph.block(member));
            assignments.push((graph.block(member), graph.args(member)[0]));
        }
        let mut variable =
            Variable::new(&graph.cfg, frontiers, store.ty, &assignments, one.preheader);
        let mut latest = None;
        for &member in &self.members {
            let block = graph.block(member);
            if graph.op(member) == Op::Store {
                latest = Some((block, graph.args(member)[0]));
            } else {
                let value = match latest {
                    Some((home, value)) if home == block => value,
                    _ => variable.at_start(graph, block),
                };
                graph.replace(member, value);
            }
        }
        if self.sinks {
            for (from, exit) in Vec::from_iter(one.exits(graph)) {
                let mut last = store;
                last.args[0] = variable.at_end(graph, from);
                graph.emit(last, graph.start(exit).with_source(source));
            }
            self.members.iter().for_each(|&member| graph.unpin(member));
        }
    }
}

/// Has each load take the value that the iteration before stored there.
pub fn carry_stores(rewriter: &mut Rewriter) {
    for one in form::loops(rewriter.graph) {
        let Some(latch) = one.latch.filter(|_| one.has_one_cycle(rewriter.graph)) else {
            continue;
        };
        let all = accesses(rewriter.graph, rewriter.job, &one, |_| true).unwrap_or_default();
        for position in 0..all.len() {
            if let Some((store, address)) =
                stored_before(rewriter.graph, &one, latch, &all, position)
                && rewriter.takes(Step::CarryStore, all[position].value)
            {
                let (graph, load) = (&mut *rewriter.graph, all[position].value);
                let (mut node, place) = (
                    graph.node(load),
                    one.entry(graph).with_source(graph.source(load)),
                );
                node.args[0] = address.compute(&mut Composer::at(graph, place));
                let mut incoming = Values::from_elem(graph.add(node, place), 2);
                incoming[graph.cfg[latch].edge as usize] = graph.args(store)[0];
                let param = graph.add_param(one.header, node.ty, incoming);
                graph.replace(load, param);
            }
        }
    }
}

/// The store whose value a load reads one iteration later, and the load's first address.
fn stored_before(
    graph: &Graph,
    one: &Loop,
    latch: Block,
    all: &[Use],
    position: usize,
) -> Option<(Value, Sum)> {
    let load = &all[position];
    let spoils = |others: &[Use], location| {
        others
            .iter()
            .any(|other| other.is_store && other.location.may_overlap(location))
    };
    if load.is_store
        || !load.is_certain
        || !is_plain(graph, load.value)
        || !graph.is_live(load.value)
        || spoils(&all[..position], &load.location)
    {
        return None;
    }
    let sum_of = |access| {
        Sum::of(graph, memory::address(graph, access), |v| {
            !one.is_invariant(graph, v)
        })
    };
    let offset_of = |access| i64::from(graph.node(access).imm::<Access>().offset);
    let (address, mut stride) = (sum_of(load.value), 0i64);
    let mut first = address.clone();
    for (value, factor) in first
        .terms
        .iter_mut()
        .filter(|term| !one.is_invariant(graph, term.0))
    {
        let counter = Counter::of(graph, one, *value)?;
        (*value, stride) = (
            counter.start,
            stride.wrapping_add(counter.step.wrapping_mul(*factor)),
        );
    }
    let next = address
        .constant
        .wrapping_add(offset_of(load.value))
        .wrapping_add(stride);
    let stores = all.iter().enumerate().filter(|(_, access)| access.is_store);
    let (_, store) = stores.rev().find(|&(index, store)| {
        let own = sum_of(store.value);
        (
            &own.terms,
            own.constant.wrapping_add(offset_of(store.value)),
        ) == (&address.terms, next)
            && graph.ty(store.value) == graph.ty(load.value)
            && is_plain(graph, store.value)
            && graph.cfg.dominates(graph.block(store.value), latch)
            && !spoils(&all[index + 1..], &store.location)
    })?;
    Some((store.value, first))
}
