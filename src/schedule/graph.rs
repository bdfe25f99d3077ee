//! What constrains the order of one block, and which values each instruction keeps alive.

use super::{Usage, is_barrier, is_pure};
use crate::machine::{Class, Effect, Function, Inst, Kind, Reg};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::Range;

/// Instructions are named by their position in the incoming order, which is a valid one.
pub struct Graph {
    pub nodes: Vec<Node>,
    pub values: Vec<Value>,
    /// Runs of instructions that end with a barrier, which stays last.
    pub regions: Vec<Range<usize>>,
}

#[derive(Default)]
pub struct Node {
    /// What must come earlier, within the region.
    pub after: SmallVec<[u32; 4]>,
    /// Indices into [`Graph::values`], without repeats.
    pub uses: SmallVec<[u32; 4]>,
    pub defs: SmallVec<[u32; 2]>,
    /// The first of the instructions in the region that flags link this one to.
    pub group: u32,
    /// The member of the group just before this one.
    pub earlier_in_group: Option<u32>,
    pub clobbers_flags: bool,
}

pub struct Value {
    /// `None` for a constant, which needs no register until it is used.
    pub class: Option<Class>,
    /// Defined here and used in another block.
    pub escapes: bool,
    definition: Option<u32>,
    reg: Reg,
    local_uses: u32,
}

/// The index in [`Graph::values`] that each register last had, kept from block to block.
#[derive(Default)]
pub struct Numbering(Vec<u32>);

impl Graph {
    pub fn new(
        function: &Function,
        insts: &[Inst],
        usage: &Usage,
        numbering: &mut Numbering,
    ) -> Graph {
        let mut graph = Graph {
            nodes: Vec::with_capacity(insts.len()),
            values: Vec::with_capacity(insts.len()),
            regions: Vec::new(),
        };
        numbering.0.resize(function.reg_count(), 0);
        let mut start = 0;
        for (position, inst) in insts.iter().enumerate() {
            graph.add_node(function, inst, start as u32, numbering);
            if is_barrier(inst) {
                graph.order_effects(insts, start..position);
                graph.link_flags(insts, start..position + 1);
                graph.regions.push(start..position + 1);
                start = position + 1;
            }
        }
        for value in &mut graph.values {
            value.escapes = value.definition.is_some() && usage.of(value.reg) > value.local_uses;
        }
        graph
    }

    fn add_node(&mut self, function: &Function, inst: &Inst, start: u32, numbers: &mut Numbering) {
        let position = self.nodes.len() as u32;
        let mut node = Node {
            group: position,
            clobbers_flags: inst.clobbers_flags(),
            ..Node::default()
        };
        for reg in inst.uses().filter(|reg| !reg.is_real()) {
            let index = self.number(function, reg, numbers);
            let value = &mut self.values[index as usize];
            value.local_uses += 1;
            if value.local_uses == 1 || !node.uses.contains(&index) {
                node.uses.push(index);
                let in_region = value.definition.filter(|&at| at >= start);
                node.after.extend(in_region);
            }
        }
        for reg in inst.defs().filter(|reg| !reg.is_real()) {
            let index = self.number(function, reg, numbers);
            let value = &mut self.values[index as usize];
            value.definition = Some(position);
            if let Kind::Constant(_) = inst.kind {
                value.class = None;
            }
            node.defs.push(index);
        }
        self.nodes.push(node);
    }

    fn number(&mut self, function: &Function, reg: Reg, numbering: &mut Numbering) -> u32 {
        let index = &mut numbering.0[reg.index()];
        let known = self.values.get(*index as usize);
        if known.is_none_or(|value| value.reg != reg) {
            *index = self.values.len() as u32;
            self.values.push(Value {
                class: Some(function.class(reg)),
                escapes: false,
                definition: None,
                reg,
                local_uses: 0,
            });
        }
        *index
    }

    /// Chains stores and traps. Anything else with an effect stays below the last of
    /// those, which may be the check that makes it safe, and above the next store.
    fn order_effects(&mut self, insts: &[Inst], region: Range<usize>) {
        let mut last_in_chain = None;
        let mut reads = Vec::new();
        for position in region {
            let inst = &insts[position];
            if is_pure(inst) {
                continue;
            }
            let after = &mut self.nodes[position].after;
            after.extend(last_in_chain);
            let stores = matches!(inst.effect, Effect::Store(_));
            if stores {
                after.extend(reads.drain(..));
            }
            if stores || inst.trap.is_some() {
                last_in_chain = Some(position as u32);
            } else {
                reads.push(position as u32);
            }
        }
    }

    fn link_flags(&mut self, insts: &[Inst], region: Range<usize>) {
        let mut producers = FxHashMap::default();
        let mut last_members = FxHashMap::default();
        for position in region {
            let inst = &insts[position];
            if let Some(&producer) = inst.flags_in.and_then(|read| producers.get(&read.flags)) {
                let group = self.nodes[producer as usize].group;
                let node = &mut self.nodes[position];
                node.after.push(producer);
                node.group = group;
                node.earlier_in_group = last_members.insert(group, position as u32).or(Some(group));
            }
            if let Some(flags) = inst.flags_out {
                producers.insert(flags, position as u32);
            }
        }
    }
}
