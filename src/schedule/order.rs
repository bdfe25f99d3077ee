//! List scheduling from the bottom of a block up.
//!
//! Processors reorder for latency themselves, so the only aims are few live values and
//! flags that reach their readers. A block that has both keeps its order.

use super::graph::{CONSTANT, Graph, Node, Values};
use super::ranks::RankSet;
use crate::machine::Inst;
use crate::table::{Table, elements};

/// A shorter block cannot run out of registers by itself.
pub const SHORTEST_CROWDED_BLOCK: usize = 20;

/// The values of each class that fit in registers, allowing for a few that only pass through.
const ROOM: [i32; 2] = [11, 15];

/// How many ready instructions are weighed against each other.
const WINDOW: usize = 12;

/// Reorders the block if that lowers its pressure, or if its flags are `tangled`. Returns whether
/// it did.
pub fn improve(insts: &mut Vec<Inst>, values: &Values, tangled: bool) -> bool {
    let count = insts.len() as u32;
    let mut least = u64::MAX;
    if !tangled {
        let mut live = Live::at_end(values);
        (0..count)
            .rev()
            .for_each(|position| live.step_over(position));
        least = live.excess;
    }
    if least == 0 {
        return false;
    }
    let graph = Graph::new(insts, values);
    let (incoming, mut on_demand) = ((0..count).collect(), None);
    let mut best = None;
    let attempts = [(false, false), (false, true), (true, false), (true, true)];
    for (is_on_demand, thrifty) in attempts.into_iter().skip(usize::from(!tangled)) {
        let by_rank: &Table<u32> = match is_on_demand {
            true => on_demand.get_or_insert_with(|| order_on_demand(&graph)),
            false => &incoming,
        };
        if let Some((order, excess)) = Scheduler::new(&graph, values, by_rank, thrifty).run(least) {
            (best, least) = (Some(order), excess);
        }
        if least == 0 {
            break;
        }
    }
    let Some(best) = best.filter(|best| **best != *incoming) else {
        return false;
    };
    let mut old: Table<Option<Inst>> = insts.drain(..).map(Some).collect();
    insts.extend(best.iter().filter_map(|&at| old[at as usize].take()));
    true
}

elements!(Option<Inst>, (u32, bool), Liveness);

/// Puts each instruction just before the first that waits for it, depth first. The
/// incoming order is the producer's, which may compute much and use it only later.
fn order_on_demand(graph: &Graph) -> Table<u32> {
    let mut is_awaited = Table::filled(false, graph.nodes.len());
    for &earlier in graph.nodes.iter().flat_map(|node| graph.before(node)) {
        is_awaited[earlier as usize] = true;
    }
    let roots = (0..graph.nodes.len() as u32).filter(|&at| !is_awaited[at as usize]);
    let mut stack: Table<_> = roots.rev().map(|root| (root, false)).collect();
    let mut order = Table::with_capacity(graph.nodes.len());
    let mut seen = Table::filled(false, graph.nodes.len());
    while let Some((at, expanded)) = stack.pop() {
        if expanded {
            order.push(at);
        } else if !std::mem::replace(&mut seen[at as usize], true) {
            stack.push((at, true));
            let (first, earlier) = (stack.len(), graph.before(&graph.nodes[at as usize]));
            let unseen = earlier.iter().filter(|&&it| !seen[it as usize]);
            unseen.for_each(|&it| stack.push((it, false)));
            stack[first..].sort_unstable_by_key(|&(earlier, _)| std::cmp::Reverse(earlier));
        }
    }
    order
}

#[derive(Clone, Copy)]
struct Liveness {
    class: u8,
    is_live: bool,
}

/// The values that are live at a point which moves up the block.
struct Live<'a> {
    values: &'a Values,
    states: Table<Liveness>,
    counts: [i32; CONSTANT as usize + 1],
    /// The live values that find no register, summed over the instructions so far.
    excess: u64,
}

impl<'a> Live<'a> {
    fn at_end(values: &'a Values) -> Live<'a> {
        let mut counts = [0; CONSTANT as usize + 1];
        let states = values.all.iter().map(|value| {
            counts[usize::from(value.class)] += i32::from(value.escapes);
            Liveness {
                class: value.class,
                is_live: value.escapes,
            }
        });
        Live {
            values,
            states: states.collect(),
            counts,
            excess: 0,
        }
    }

    #[inline]
    fn set(&mut self, value: u32, is_live: bool) {
        let state = &mut self.states[value as usize];
        self.counts[usize::from(state.class)] += i32::from(is_live) - i32::from(state.is_live);
        state.is_live = is_live;
    }

    #[inline]
    fn step_over(&mut self, position: u32) {
        let (uses, defs) = self.values.of(position);
        defs.iter().for_each(|&value| self.set(value, false));
        uses.iter().for_each(|&value| self.set(value, true));
        let over = |class: usize| (self.counts[class] - ROOM[class]).max(0) as u64;
        self.excess += over(0) + over(1);
    }

    /// One bit for each class.
    #[inline]
    fn full_classes(&self) -> u8 {
        u8::from(self.counts[0] >= ROOM[0]) | u8::from(self.counts[1] >= ROOM[1]) << 1
    }

    /// How many more values of the `full` classes would be live above the instruction.
    #[inline]
    fn growth(&self, position: u32, full: u8) -> i32 {
        let count = |values: &[u32], is_live: bool| {
            let states = values.iter().map(|&value| self.states[value as usize]);
            let counts = states.map(|it| full >> it.class & u8::from(it.is_live == is_live));
            counts.map(i32::from).sum::<i32>()
        };
        let (uses, defs) = self.values.of(position);
        count(uses, false) - count(defs, true)
    }
}

/// Places a group of instructions that flags link in one piece, where dependences allow.
struct Scheduler<'a> {
    graph: &'a Graph,
    /// The instruction with the higher rank goes lower.
    by_rank: &'a [u32],
    ranks: Table<u32>,
    /// Whether pressure overrules the ranks once registers run out.
    thrifty: bool,
    live: Live<'a>,
    /// For each group, the dependences on it from unplaced instructions of other groups.
    waiting: Table<u32>,
    /// For each group, its last unplaced member.
    last: Table<Option<u32>>,
    /// The rank of the last member of each group that nothing waits for.
    ready: RankSet,
    /// A group that had to be placed in part, whose flags are therefore live.
    broken: Option<u32>,
    placed: Table<bool>,
    order: Table<u32>,
}

impl<'a> Scheduler<'a> {
    fn new(
        graph: &'a Graph,
        values: &'a Values,
        by_rank: &'a [u32],
        thrifty: bool,
    ) -> Scheduler<'a> {
        let count = graph.nodes.len();
        let (mut waiting, mut ranks) = (Table::filled(0, count), Table::filled(0, count));
        for (rank, (node, &position)) in (0..).zip(graph.nodes.iter().zip(by_rank)) {
            ranks[position as usize] = rank;
            for &earlier in graph.before(node) {
                let group = graph.nodes[earlier as usize].group;
                waiting[group as usize] += u32::from(group != node.group);
            }
        }
        let last =
            |(position, node): (u32, &Node)| (node.group == position).then_some(node.last_in_group);
        Scheduler {
            graph,
            by_rank,
            ranks,
            thrifty,
            live: Live::at_end(values),
            waiting,
            last: (0..count as u32)
                .zip(graph.nodes.iter())
                .map(last)
                .collect(),
            ready: RankSet::below(count),
            broken: None,
            placed: Table::filled(false, count),
            order: Table::with_capacity(count),
        }
    }

    /// The order and its excess, if that stays below `limit`.
    fn run(mut self, limit: u64) -> Option<(Table<u32>, u64)> {
        let ends = &self.graph.region_ends;
        for (index, &end) in ends.iter().enumerate().rev() {
            let region = index.checked_sub(1).map_or(0, |above| ends[above])..end;
            region.clone().for_each(|group| self.offer(group));
            self.place(end - 1);
            // When groups wait for each other, the last unplaced instruction is still free.
            for lowest in region.rev() {
                while !self.placed[lowest as usize] {
                    self.place(self.choose().unwrap_or(lowest));
                }
                if self.live.excess >= limit {
                    return None;
                }
            }
        }
        self.order.reverse();
        Some((self.order, self.live.excess))
    }

    #[inline]
    fn node(&self, position: u32) -> &'a Node {
        &self.graph.nodes[position as usize]
    }

    #[inline]
    fn offer(&mut self, group: u32) {
        if let (0, Some(last)) = (self.waiting[group as usize], self.last[group as usize]) {
            self.ready.insert(self.ranks[last as usize]);
        }
    }

    #[inline]
    fn window(&self) -> impl Iterator<Item = u32> {
        let ranks = self.ready.descending().take(WINDOW);
        ranks.map(|rank| self.by_rank[rank as usize])
    }

    fn choose(&self) -> Option<u32> {
        if let Some(group) = self.broken {
            if self.waiting[group as usize] == 0 {
                return self.last[group as usize];
            }
            let harmless = |&last: &u32| {
                let node = self.node(last);
                node.group == last && !node.clobbers_flags
            };
            if let Some(last) = self.window().find(harmless) {
                return Some(last);
            }
        }
        match self.live.full_classes() {
            full @ 1.. if self.thrifty => {
                self.window().min_by_key(|&it| self.live.growth(it, full))
            }
            _ => self.window().next(),
        }
    }

    /// Places the last member of a group, and the others too if nothing waits for them.
    fn place(&mut self, last: u32) {
        let group = self.node(last).group;
        let whole = self.ready.remove(self.ranks[last as usize]);
        while let Some(position) = self.last[group as usize] {
            let node = self.node(position);
            self.last[group as usize] = node.earlier_in_group;
            self.placed[position as usize] = true;
            self.order.push(position);
            self.live.step_over(position);
            for &earlier in self.graph.before(node) {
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
