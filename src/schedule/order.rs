//! List scheduling from the bottom of a block up.
//!
//! Processors reorder for latency themselves, so the only aims are few live values and
//! flags that reach their readers. A block that has both keeps its order.

use super::graph::{Graph, Node};
use crate::machine::{Class, Inst};
use std::collections::BTreeSet;

/// A shorter block cannot run out of registers by itself.
pub const SHORTEST_CROWDED_BLOCK: usize = 20;

/// The values of each [`Class`] that fit in registers, allowing for a few that only pass through.
const ROOM: [i32; 2] = [11, 15];

/// How many ready instructions are weighed against each other.
const WINDOW: usize = 12;

/// Reorders the block if that lowers its pressure, or if its flags are `tangled`. Returns whether
/// it did.
pub fn improve(insts: &mut Vec<Inst>, graph: &Graph, tangled: bool) -> bool {
    let incoming: Vec<u32> = (0..insts.len() as u32).collect();
    let mut best = if tangled {
        Scheduler::new(graph, &incoming, false).run()
    } else {
        incoming.clone()
    };
    let mut least = excess(graph, &best);
    if least > 0 {
        let on_demand = ranks_on_demand(graph);
        for (ranks, thrifty) in [(&incoming, true), (&on_demand, false), (&on_demand, true)] {
            let order = Scheduler::new(graph, ranks, thrifty).run();
            let cost = excess(graph, &order);
            if cost < least {
                (best, least) = (order, cost);
            }
            if least == 0 {
                break;
            }
        }
    }
    if best != incoming {
        let mut old: Vec<Option<Inst>> = insts.drain(..).map(Some).collect();
        insts.extend(best.iter().filter_map(|&at| old[at as usize].take()));
    }
    best != incoming
}

/// Ranks that put each instruction just before the first that waits for it, depth first. The
/// incoming order is the producer's, which may compute much and use it only later.
fn ranks_on_demand(graph: &Graph) -> Vec<u32> {
    let mut is_awaited = vec![false; graph.nodes.len()];
    for &earlier in graph.nodes.iter().flat_map(|node| &node.after) {
        is_awaited[earlier as usize] = true;
    }
    let roots = (0..graph.nodes.len() as u32).filter(|&at| !is_awaited[at as usize]);
    let mut stack: Vec<_> = roots.rev().map(|root| (root, false)).collect();
    let (mut ranks, mut seen) = (vec![0; graph.nodes.len()], vec![false; graph.nodes.len()]);
    let mut next = 0;
    while let Some((at, expanded)) = stack.pop() {
        if expanded {
            (ranks[at as usize], next) = (next, next + 1);
        } else if !std::mem::replace(&mut seen[at as usize], true) {
            stack.push((at, true));
            let first = stack.len();
            stack.extend(graph.nodes[at as usize].after.iter().map(|&v| (v, false)));
            stack[first..].sort_unstable_by_key(|&(earlier, _)| std::cmp::Reverse(earlier));
        }
    }
    ranks
}

/// The live values that find no register, summed over the instructions.
fn excess(graph: &Graph, order: &[u32]) -> u64 {
    let mut live = Live::at_end(graph);
    let mut total = 0;
    for &position in order.iter().rev() {
        live.step_over(&graph.nodes[position as usize]);
        let over = |class: usize| (live.counts[class] - ROOM[class]).max(0) as u64;
        total += over(0) + over(1);
    }
    total
}

/// The values that are live at a point which moves up the block.
struct Live<'a> {
    graph: &'a Graph,
    live: Vec<bool>,
    counts: [i32; 2],
}

impl<'a> Live<'a> {
    fn at_end(graph: &'a Graph) -> Live<'a> {
        let mut live = Live {
            graph,
            live: vec![false; graph.values.len()],
            counts: [0; 2],
        };
        for (index, value) in (0..).zip(&graph.values) {
            live.set(index, value.escapes);
        }
        live
    }

    fn set(&mut self, value: u32, live: bool) {
        let was = std::mem::replace(&mut self.live[value as usize], live);
        if let Some(class) = self.class(value) {
            self.counts[class as usize] += i32::from(live) - i32::from(was);
        }
    }

    fn class(&self, value: u32) -> Option<Class> {
        self.graph.values[value as usize].class
    }

    fn step_over(&mut self, node: &Node) {
        node.defs.iter().for_each(|&value| self.set(value, false));
        node.uses.iter().for_each(|&value| self.set(value, true));
    }

    fn is_full(&self, class: Class) -> bool {
        self.counts[class as usize] >= ROOM[class as usize]
    }

    /// How many more values of the classes that are full would be live above `node`.
    fn growth(&self, node: &Node) -> i32 {
        let count = |values: &[u32], live: bool| {
            let counts = |&&value: &&u32| {
                self.live[value as usize] == live
                    && self.class(value).is_some_and(|class| self.is_full(class))
            };
            values.iter().filter(counts).count() as i32
        };
        count(&node.uses, false) - count(&node.defs, true)
    }
}

/// Places a group of instructions that flags link in one piece, where dependences allow.
struct Scheduler<'a> {
    graph: &'a Graph,
    /// The instruction with the higher rank goes lower.
    ranks: &'a [u32],
    /// Whether pressure overrules the ranks once registers run out.
    thrifty: bool,
    live: Live<'a>,
    /// For each group, the dependences on it from unplaced instructions of other groups.
    waiting: Vec<u32>,
    /// For each group, its last unplaced member.
    last: Vec<Option<u32>>,
    /// The rank and last member of each group that nothing waits for.
    ready: BTreeSet<(u32, u32)>,
    /// A group that had to be placed in part, whose flags are therefore live.
    broken: Option<u32>,
    placed: Vec<bool>,
    order: Vec<u32>,
}

impl<'a> Scheduler<'a> {
    fn new(graph: &'a Graph, ranks: &'a [u32], thrifty: bool) -> Scheduler<'a> {
        let count = graph.nodes.len();
        let mut waiting = vec![0; count];
        let mut last = vec![None; count];
        for (position, node) in (0..).zip(&graph.nodes) {
            last[node.group as usize] = Some(position);
            for &earlier in &node.after {
                let group = graph.nodes[earlier as usize].group;
                waiting[group as usize] += u32::from(group != node.group);
            }
        }
        Scheduler {
            graph,
            ranks,
            thrifty,
            live: Live::at_end(graph),
            waiting,
            last,
            ready: BTreeSet::new(),
            broken: None,
            placed: vec![false; count],
            order: Vec::with_capacity(count),
        }
    }

    fn run(mut self) -> Vec<u32> {
        for region in self.graph.regions.iter().rev() {
            for group in region.clone() {
                self.offer(group as u32);
            }
            self.place(region.end as u32 - 1);
            // When groups wait for each other, the last unplaced instruction is still free.
            for lowest in region.clone().rev() {
                while !self.placed[lowest] {
                    self.place(self.choose().unwrap_or(lowest as u32));
                }
            }
        }
        self.order.reverse();
        self.order
    }

    fn node(&self, position: u32) -> &'a Node {
        &self.graph.nodes[position as usize]
    }

    fn offer(&mut self, group: u32) {
        if let (0, Some(last)) = (self.waiting[group as usize], self.last[group as usize]) {
            self.ready.insert((self.ranks[last as usize], last));
        }
    }

    fn choose(&self) -> Option<u32> {
        let mut window = self.ready.iter().rev().take(WINDOW).map(|&(_, last)| last);
        if let Some(group) = self.broken {
            if self.waiting[group as usize] == 0 {
                return self.last[group as usize];
            }
            let harmless = |&last: &u32| {
                let node = self.node(last);
                node.group == last && !node.clobbers_flags
            };
            if let Some(last) = window.clone().find(harmless) {
                return Some(last);
            }
        }
        if self.thrifty && (self.live.is_full(Class::Gpr) || self.live.is_full(Class::Xmm)) {
            window.min_by_key(|&last| self.live.growth(self.node(last)))
        } else {
            window.next()
        }
    }

    /// Places the last member of a group, and the others too if nothing waits for them.
    fn place(&mut self, last: u32) {
        let group = self.node(last).group;
        let whole = self.ready.remove(&(self.ranks[last as usize], last));
        while let Some(position) = self.last[group as usize] {
            let node = self.node(position);
            self.last[group as usize] = node.earlier_in_group;
            self.placed[position as usize] = true;
            self.order.push(position);
            self.live.step_over(node);
            for &earlier in &node.after {
                let other = self.node(earlier).group;
                if other != group {
                    self.waiting[other as usize] -= 1;
                    self.offer(other);
                }
            }
            if !whole {
                break;
            }
        }
        if self.last[group as usize].is_some() {
            self.broken = Some(group);
        } else if self.broken == Some(group) {
            self.broken = None;
        }
    }
}
