//! Follows the address of each slot to all that is done with it.

use crate::dag::{Access, Graph, Op, Use, Value};
use crate::job::Job;
use cranelift_codegen::entity::{EntityRef, EntitySet};
use cranelift_codegen::ir::{DebugTag, StackSlot};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

/// A pointer that may have more values than this is taken to have any within its slots.
const MAX_TARGETS: usize = 4;

/// How much is known of the accesses to a slot, from the most to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// Each is at one of a few constant offsets.
    Known,
    /// All are listed.
    Listed,
    Anywhere,
}

pub struct Slot {
    pub id: StackSlot,
    /// Its `stack_addr`.
    pub address: Value,
    /// Each load and store, once for each offset in the slot at which it may begin.
    pub accesses: Vec<(Value, Option<i64>)>,
}

/// Slots whose addresses meet in parameters or selects, and so share one fate.
pub struct Group {
    pub slots: SmallVec<[Slot; 1]>,
    pub reach: Reach,
    /// Whether no address passes through a parameter or select.
    pub is_plain: bool,
}

/// The positions in a group's slots, and the offsets, that a pointer may have. `None` is any.
type Targets = SmallVec<[(usize, Option<i64>); 1]>;

pub fn groups(graph: &Graph, job: Job) -> Vec<Group> {
    // All that could be learnt of a slot that a call gets is which accesses cannot trap.
    let is_passed = |address| (graph.users(address)).any(|user| graph.op(user) == Op::Intrinsic);
    let mut addresses = (graph.slot_addresses())
        .filter(|&address| graph.may_trap_in_memory || !is_passed(address))
        .peekable();
    if addresses.peek().is_none() {
        return Vec::new();
    }
    let mut survey = Survey {
        graph,
        targets: FxHashMap::default(),
        pending: Vec::new(),
        slots: Vec::new(),
        reach: Vec::new(),
        merges: Vec::new(),
    };
    addresses.for_each(|address| survey.follow(address));
    let may_go = survey.reach.iter().any(|&reach| reach != Reach::Anywhere);
    let watched = if may_go {
        watched_slots(graph, job)
    } else {
        EntitySet::new()
    };
    for (slot, reach) in survey.slots.iter().zip(&mut survey.reach) {
        if watched.contains(slot.id) || job.func.sized_stack_slots[slot.id].key.is_some() {
            *reach = Reach::Anywhere;
        }
    }
    survey.into_groups()
}

/// The slots that a collector or a debugger reads.
fn watched_slots(graph: &Graph, job: Job) -> EntitySet<StackSlot> {
    let mut watched = EntitySet::new();
    let intrinsics = graph
        .values()
        .filter(|&value| graph.op(value) == Op::Intrinsic);
    for inst in intrinsics.filter_map(|value| graph.source(value).expand()) {
        let entries = job.func.dfg.user_stack_map_entries(inst).unwrap_or(&[]);
        watched.extend(entries.iter().map(|entry| entry.slot));
        watched.extend(
            job.func
                .debug_tags
                .get(inst)
                .iter()
                .filter_map(|tag| match tag {
                    DebugTag::StackSlot(slot) => Some(*slot),
                    DebugTag::User(_) => None,
                }),
        );
    }
    watched
}

struct Survey<'g> {
    graph: &'g Graph,
    targets: FxHashMap<Value, Targets>,
    pending: Vec<(Value, Option<i64>)>,
    slots: Vec<Slot>,
    reach: Vec<Reach>,
    /// The parameters and selects that an address passes through.
    merges: Vec<Value>,
}

impl Survey<'_> {
    fn follow(&mut self, address: Value) {
        let (graph, position) = (self.graph, self.slots.len());
        let mut slot = Slot {
            id: StackSlot::new(graph.node(address).imm as usize),
            address,
            accesses: Vec::new(),
        };
        let mut reach = Reach::Known;
        self.flow(address, position, Some(0));
        while let Some((pointer, offset)) = self.pending.pop() {
            for Use {
                user,
                slot: operand,
            } in graph.each_use(pointer)
            {
                let node = graph.node(user);
                let [a, b, _] = node.args;
                let moved = |by: Option<i64>| offset.zip(by).map(|(at, by)| at.wrapping_add(by));
                match node.op {
                    Op::Load | Op::Store if node.op == Op::Load || a != pointer => {
                        let start = moved(Some(node.imm::<Access>().offset.into()));
                        slot.accesses.push((user, start));
                    }
                    Op::Iadd if a != b => {
                        let other = node.args[1 - operand];
                        self.flow(user, position, moved(graph.signed_constant(other)));
                    }
                    Op::Isub if b != pointer => {
                        let by = graph.signed_constant(b).map(i64::wrapping_neg);
                        self.flow(user, position, moved(by));
                    }
                    Op::Select | Op::Param if a != pointer => {
                        self.merges.push(user);
                        self.flow(user, position, offset);
                    }
                    Op::Icmp => reach = reach.max(Reach::Listed),
                    _ => reach = Reach::Anywhere,
                }
            }
            if offset.is_none() {
                reach = reach.max(Reach::Listed);
            }
        }
        slot.accesses.sort_unstable();
        slot.accesses.dedup();
        self.slots.push(slot);
        self.reach.push(reach);
    }

    fn flow(&mut self, pointer: Value, position: usize, mut offset: Option<i64>) {
        let targets = self.targets.entry(pointer).or_default();
        // Those of the slot that is being followed stand last.
        let mut own = targets
            .iter()
            .rev()
            .take_while(|target| target.0 == position);
        if own.any(|target| target.1 == offset || target.1.is_none()) {
            return;
        }
        if targets.len() >= MAX_TARGETS {
            offset = None;
        }
        targets.push((position, offset));
        self.pending.push((pointer, offset));
    }

    fn into_groups(mut self) -> Vec<Group> {
        let mut leaders: Vec<usize> = (0..self.slots.len()).collect();
        let find = |leaders: &mut [usize], mut position: usize| {
            while leaders[position] != position {
                leaders[position] = leaders[leaders[position]];
                position = leaders[position];
            }
            position
        };
        let mut is_plain = vec![true; self.slots.len()];
        for (&pointer, targets) in &self.targets {
            for pair in targets.windows(2) {
                let [a, b] = [0, 1].map(|index| find(&mut leaders, pair[index].0));
                leaders[a.max(b)] = a.min(b);
            }
            // A sum of two addresses is none.
            let [a, b, _] = self.graph.args(pointer);
            let is_sum = matches!(self.graph.op(pointer), Op::Iadd | Op::Isub);
            if is_sum && self.targets.contains_key(&a) && self.targets.contains_key(&b) {
                self.reach[targets[0].0] = Reach::Anywhere;
            }
        }
        self.merges.sort_unstable();
        self.merges.dedup();
        for &merge in &self.merges {
            let position = self.targets[&merge][0].0;
            let choices =
                &self.graph.inputs(merge)[usize::from(self.graph.op(merge) == Op::Select)..];
            if !choices
                .iter()
                .all(|choice| self.targets.contains_key(choice))
            {
                self.reach[position] = Reach::Anywhere;
            }
            is_plain[position] = false;
        }
        let mut groups: Vec<Option<Group>> = Vec::new();
        for (position, slot) in self.slots.into_iter().enumerate() {
            let (reach, is_plain) = (self.reach[position], is_plain[position]);
            let leader = find(&mut leaders, position);
            groups.push(None);
            let group = groups[leader].get_or_insert(Group {
                slots: smallvec![],
                reach,
                is_plain,
            });
            group.slots.push(slot);
            group.reach = group.reach.max(reach);
            group.is_plain &= is_plain;
        }
        let is_sound = |group: &Group| group.is_plain || group.reach != Reach::Anywhere;
        groups.into_iter().flatten().filter(is_sound).collect()
    }
}
