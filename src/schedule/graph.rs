//! What constrains the order of one block, and which values each instruction keeps alive.
//!
//! Instructions are named by their position in the incoming order, which is a valid one.

use super::{Usage, is_barrier, is_pure};
use crate::machine::{Effect, Function, Inst, Kind, Reg};
use crate::table::{Table, elements};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// What needs no register until it is used, beside each [`Class`](crate::machine::Class).
pub const CONSTANT: u8 = 2;

pub struct Value {
    /// A class's number, or [`CONSTANT`].
    pub class: u8,
    /// Defined here and used in another block.
    pub escapes: bool,
    definition: Option<u32>,
    reg: Reg,
    local_uses: u32,
    /// The latest instruction that reads it.
    reader: u32,
}

/// The values of one block. Most blocks need no more than this.
#[derive(Default)]
pub struct Values {
    pub all: Table<Value>,
    /// Indices into `all`: for each instruction its uses without repeats, and then its results.
    operands: Table<u32>,
    /// For each instruction, where those two lists start. The last number ends them all.
    bounds: Table<u32>,
    /// The index in `all` that each register last had, kept from block to block.
    numbers: Table<u32>,
}

impl Values {
    pub fn read(&mut self, function: &Function, insts: &[Inst], usage: &Usage) {
        self.all.clear();
        self.operands.clear();
        self.bounds.clear();
        self.numbers.resize(function.reg_count(), 0);
        for (position, inst) in (0..).zip(insts) {
            self.bounds.push(self.operands.len() as u32);
            inst.uses().filter(|reg| !reg.is_real()).for_each(|reg| {
                let index = self.number(function, reg);
                let value = &mut self.all[index as usize];
                value.local_uses += 1;
                if std::mem::replace(&mut value.reader, position) != position {
                    self.operands.push(index);
                }
            });
            self.bounds.push(self.operands.len() as u32);
            for reg in inst.defs().filter(|reg| !reg.is_real()) {
                let index = self.number(function, reg);
                let value = &mut self.all[index as usize];
                value.definition = Some(position);
                if let Kind::Constant(_) = inst.kind {
                    value.class = CONSTANT;
                }
                self.operands.push(index);
            }
        }
        self.bounds.push(self.operands.len() as u32);
        for value in self.all.iter_mut() {
            value.escapes = value.definition.is_some() && usage.of(value.reg) > value.local_uses;
        }
    }

    #[inline]
    fn number(&mut self, function: &Function, reg: Reg) -> u32 {
        let index = &mut self.numbers[reg.index()];
        if (self.all.get(*index as usize)).is_none_or(|value| value.reg != reg) {
            *index = self.all.len() as u32;
            self.all.push(Value {
                class: function.class(reg) as u8,
                escapes: false,
                definition: None,
                reg,
                local_uses: 0,
                reader: u32::MAX,
            });
        }
        *index
    }

    /// The uses and the results of an instruction.
    #[inline]
    pub fn of(&self, position: u32) -> (&[u32], &[u32]) {
        let bounds = &self.bounds[2 * position as usize..][..3];
        let both = &self.operands[bounds[0] as usize..bounds[2] as usize];
        both.split_at((bounds[1] - bounds[0]) as usize)
    }
}

pub struct Node {
    /// A range of [`Graph::earlier`].
    after: Range<u32>,
    /// The first of the instructions in the region that flags link this one to.
    pub group: u32,
    /// The member of the group just before this one.
    pub earlier_in_group: Option<u32>,
    /// In the first of a group, the last.
    pub last_in_group: u32,
    pub clobbers_flags: bool,
}

elements!(Value, Node);

#[derive(Default)]
pub struct Graph {
    pub nodes: Table<Node>,
    /// Where each run of instructions ends, with a barrier that stays last.
    pub region_ends: Table<u32>,
    earlier: Table<u32>,
}

impl Graph {
    pub fn new(insts: &[Inst], values: &Values) -> Graph {
        let mut graph = Graph::default();
        let (mut start, mut effects) = (0, Effects::default());
        let mut producers = FxHashMap::default();
        for (position, inst) in (0..).zip(insts) {
            let first = graph.earlier.len() as u32;
            for &value in values.of(position).0 {
                if let Some(at) = values.all[value as usize]
                    .definition
                    .filter(|&at| at >= start)
                {
                    graph.earlier.push(at);
                }
            }
            let ends_region = is_barrier(inst);
            if !ends_region && !is_pure(inst) {
                effects.add(position, inst, &mut graph.earlier);
            }
            let (mut group, mut earlier_in_group) = (position, None);
            let producer = inst.flags_in.and_then(|read| producers.get(&read.flags));
            if let Some(&producer) = producer.filter(|&&at| at >= start) {
                graph.earlier.push(producer);
                group = graph.nodes[producer as usize].group;
                let last = &mut graph.nodes[group as usize].last_in_group;
                earlier_in_group = Some(std::mem::replace(last, position));
            }
            if let Some(flags) = inst.flags_out {
                producers.insert(flags, position);
            }
            graph.nodes.push(Node {
                after: first..graph.earlier.len() as u32,
                group,
                earlier_in_group,
                last_in_group: position,
                clobbers_flags: inst.clobbers_flags(),
            });
            if ends_region {
                start = position + 1;
                graph.region_ends.push(start);
                effects.reads.clear();
                effects.last_in_chain = None;
            }
        }
        graph
    }

    /// What must come before the node, within its region.
    #[inline]
    pub fn before(&self, node: &Node) -> &[u32] {
        &self.earlier[node.after.start as usize..node.after.end as usize]
    }
}

/// Chains stores and traps. Anything else with an effect stays below the last of
/// those, which may be the check that makes it safe, and above the next store.
#[derive(Default)]
struct Effects {
    last_in_chain: Option<u32>,
    reads: Table<u32>,
}

impl Effects {
    fn add(&mut self, position: u32, inst: &Inst, earlier: &mut Vec<u32>) {
        earlier.extend(self.last_in_chain);
        let stores = matches!(inst.effect, Effect::Store(_));
        if stores {
            earlier.append(&mut self.reads);
        }
        if stores || inst.trap.is_some() {
            self.last_in_chain = Some(position);
        } else {
            self.reads.push(position);
        }
    }
}
