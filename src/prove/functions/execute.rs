//! Runs a whole graph on symbols.
//!
//! A round goes through the blocks in order, each under the condition that control reaches it.
//! A jump backwards waits for the next round.

use super::memory::{self, Initial, Writes};
use crate::cfg::Block;
use crate::dag::{Access, Graph, Node, Op, Value};
use crate::meaning::{self, Bits, Inputs};
use crate::prove::claim::trap_number;
use crate::prove::effects;
use crate::prove::term::Terms;
use crate::types::Type;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{Function, Opcode, StackSlot};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// How many jumps backwards are followed, not counting those that are certain to be taken.
pub const ITERATIONS: u32 = 3;
const MOST_ROUNDS: u32 = 64;
/// The formula grows with the square of this.
const MOST_BYTES: usize = 200;

/// Why a function cannot be stated.
pub type Unmodelled = String;

/// What both sides start from.
pub struct World<'a> {
    pub terms: &'a Terms,
    pub func: &'a Function,
    pub arguments: Vec<Bits<'a>>,
    pub initial: Initial<'a>,
    /// The addresses of symbols, and the like.
    pub ambient: FxHashMap<(Op, u128), Bits<'a>>,
}

/// What a run leaves.
pub struct Outcome<'a> {
    /// Zero if it returns.
    pub trap: Bits<'a>,
    pub results: Vec<Bits<'a>>,
    pub writes: Writes<'a>,
    /// Whether it needs more iterations than were followed.
    pub is_cut_off: Bits<'a>,
    /// Whether each access stays in its slot or the heap, and no slot is read before it is written.
    pub is_defined: Bits<'a>,
}

/// Whether control comes along an edge, and what it passes.
type Arrival<'a> = (Bits<'a>, Vec<(Value, Bits<'a>)>);

#[derive(Clone, Copy)]
struct Definition<'a> {
    round: u32,
    /// What the node gives if it runs in that round, and what it last gave in any.
    fresh: Bits<'a>,
    latest: Bits<'a>,
}

struct Machine<'a, 'w> {
    world: &'w mut World<'a>,
    graph: &'w Graph,
    values: FxHashMap<Value, Definition<'a>>,
    arrivals: BTreeMap<(u32, Block), Vec<Arrival<'a>>>,
    round: u32,
    block: Block,
    /// The last block at which this round may have begun. It skips no dominator from there on.
    last_start: Block,
    is_reached: Bits<'a>,
    outcome: Outcome<'a>,
}

pub fn run<'a>(world: &mut World<'a>, graph: &Graph) -> Result<Outcome<'a>, Unmodelled> {
    if graph.has_pairs() {
        return Err("it runs on pairs of vectors".to_owned());
    }
    let (terms, params) = (world.terms, graph.params(Block::ENTRY).iter().copied());
    let (yes, no) = (terms.number(1, 1), terms.number(1, 0));
    let entry = (yes, params.zip(world.arguments.iter().copied()).collect());
    let mut machine = Machine {
        world,
        graph,
        values: FxHashMap::default(),
        arrivals: BTreeMap::from([((0, Block::ENTRY), vec![entry])]),
        round: 0,
        block: Block::ENTRY,
        last_start: Block::ENTRY,
        is_reached: yes,
        outcome: Outcome {
            trap: terms.number(9, 0),
            results: Vec::new(),
            writes: Writes::default(),
            is_cut_off: no,
            is_defined: yes,
        },
    };
    for (index, table) in (0..).zip(&graph.tables) {
        for (address, &byte) in (memory::table_address(index)..).zip(table) {
            let (address, byte) = (terms.number(64, address), terms.number(8, byte.into()));
            machine.outcome.writes.store(yes, address, byte);
        }
    }
    machine.rounds()?;
    Ok(machine.outcome)
}

/// The slot that an address is computed from by sums.
pub fn slot_of(graph: &Graph, mut address: Value) -> Option<StackSlot> {
    let is_on_stack = |value| matches!(graph.op(value), Op::StackAddr | Op::Iadd);
    for _ in 0..8 {
        match graph.node(address) {
            node if node.op == Op::StackAddr => return Some(StackSlot::new(node.imm as usize)),
            node if node.op == Op::Iadd => {
                let is_slot = |&value: &Value| graph.op(value) == Op::StackAddr;
                let operands = || node.operands().iter().copied();
                address = (operands().find(is_slot)).or(operands().find(|&v| is_on_stack(v)))?;
            }
            _ => break,
        }
    }
    None
}

impl<'a> Machine<'a, '_> {
    fn rounds(&mut self) -> Result<(), Unmodelled> {
        let mut iterations = 0;
        while let Some((&(round, block), arrivals)) = self.arrivals.first_key_value() {
            if round > self.round {
                let is_certain = self.world.terms.known(arrivals[0].0) == Some(1);
                iterations += u32::from(!is_certain);
                if iterations > ITERATIONS || round > MOST_ROUNDS {
                    break;
                }
                self.last_start = self.arrivals.keys().last().map_or(block, |key| key.1);
            }
            (self.round, self.block) = (round, block);
            let arrivals = self.arrivals.remove(&(round, block)).unwrap_or_default();
            self.enter(&arrivals);
            self.graph
                .nodes(block)
                .try_for_each(|value| self.execute(value))?;
        }
        let waiting = self.arrivals.values().flatten();
        self.outcome.is_cut_off = waiting.fold(self.outcome.is_cut_off, |any, edge| any | edge.0);
        Ok(())
    }

    fn enter(&mut self, arrivals: &[Arrival<'a>]) {
        let ((first, passed), others) = (&arrivals[0], &arrivals[1..]);
        self.is_reached = others.iter().fold(*first, |any, edge| any | edge.0);
        for (index, &(param, bits)) in passed.iter().enumerate() {
            let merge = |bits, edge: &Arrival<'a>| edge.0.select(edge.1[index].1, bits);
            self.define(param, others.iter().fold(bits, merge));
        }
    }

    fn define(&mut self, value: Value, fresh: Bits<'a>) {
        let before = self.values.get(&value).map_or(fresh, |known| known.latest);
        let definition = Definition {
            round: self.round,
            fresh,
            latest: self.is_reached.select(fresh, before),
        };
        self.values.insert(value, definition);
    }

    fn read(&self, value: Value) -> Result<Bits<'a>, Unmodelled> {
        let (node, home) = (self.graph.node(value), self.graph.block(value));
        let has_run = home == self.block || home >= self.last_start;
        match (node.op, self.values.get(&value)) {
            (Op::Const, _) => Ok(self.world.terms.number(node.ty.bits(), node.imm)),
            (Op::StackAddr, _) => Ok(self.world.terms.number(64, memory::slot_address(node.imm))),
            (_, Some(known)) if known.round == self.round && has_run => Ok(known.fresh),
            (_, Some(known)) => Ok(known.latest),
            (_, None) => Err(format!("it reads `{}`", node.op.info().name)),
        }
    }

    fn execute(&mut self, value: Value) -> Result<(), Unmodelled> {
        let (node, domain) = (self.graph.node(value), self.world.terms);
        let args = self.graph.operands(value).map(|operand| self.read(operand));
        let args = args.collect::<Result<_, _>>()?;
        let inputs = Inputs { node, domain, args };
        let unknown = || format!("it has a `{}`", node.op.info().name);
        let result = match node.op {
            _ if let Some(meaning) = meaning::of(node.op) => Some(meaning(&inputs)),
            Op::Nop => None,
            Op::Table => Some(domain.number(64, memory::table_address(node.imm))),
            Op::Symbol | Op::Ambient => {
                let known = self.world.ambient.entry((node.op, node.imm));
                Some(*known.or_insert_with(|| domain.variable(node.ty.bits(), node.ty)))
            }
            Op::Load | Op::Store => self.access(node, &inputs.args)?,
            Op::Intrinsic => self.leave(value, &inputs.args).map(|()| None)?,
            Op::Jump | Op::Brif | Op::Jcc | Op::BrTable => self.branch(&inputs).map(|()| None)?,
            _ => {
                let effect = effects::effect(&inputs).ok_or_else(unknown)?;
                for (traps, code) in effect.traps {
                    let (earlier, code) = (self.outcome.trap, domain.number(9, trap_number(code)));
                    self.outcome.trap = (self.is_reached & traps).select(code, earlier);
                    self.is_reached = self.is_reached & !traps;
                }
                effect.value
            }
        };
        result.into_iter().for_each(|bits| self.define(value, bits));
        Ok(())
    }

    fn access(&mut self, node: Node, args: &[Bits<'a>]) -> Result<Option<Bits<'a>>, Unmodelled> {
        let (index, size) = (usize::from(node.op == Op::Store), node.ty.bytes());
        let address = args[index] + args[index].like(node.imm::<Access>().offset as u128);
        let slot = slot_of(self.graph, node.args[index]);
        let mut is_defined = match slot {
            Some(slot) => {
                let offset = address - address.like(memory::slot_address(slot.index() as u128));
                let end = self.world.func.sized_stack_slots[slot].size + 1;
                offset.ult(offset.like(end.saturating_sub(size).into()))
            }
            None => memory::is_in_heap(address, size),
        };
        let (world, writes) = (&mut *self.world, &mut self.outcome.writes);
        if world.initial.len() + writes.len() > MOST_BYTES {
            return Err("it touches too much memory".to_owned());
        }
        let mut loaded = None;
        if node.op == Op::Store {
            writes.store(self.is_reached, address, args[0].low(node.ty.bits()));
        }
        for index in (0..size).filter(|_| node.op == Op::Load) {
            let place = address + address.like(index.into());
            let (byte, is_written) = writes.load(world.terms, &mut world.initial, place);
            is_defined = is_defined & (is_written | is_written.like(slot.is_none().into()));
            loaded = Some(loaded.map_or(byte, |low: Bits| low.below(byte)));
        }
        self.outcome.is_defined = self.outcome.is_defined & (!self.is_reached | is_defined);
        Ok(loaded)
    }

    fn leave(&mut self, value: Value, results: &[Bits<'a>]) -> Result<(), Unmodelled> {
        let source = self.graph.source(value).expand();
        match source.map(|inst| self.world.func.dfg.insts[inst].opcode()) {
            Some(Opcode::Return) => {}
            Some(opcode) => return Err(format!("it has a `{opcode}`")),
            None => return Err("it has a call".to_owned()),
        }
        let earlier = &self.outcome.results;
        let merge = |(index, &bits): (usize, &Bits<'a>)| {
            (self.is_reached).select(bits, earlier.get(index).copied().unwrap_or(bits))
        };
        self.outcome.results = results.iter().enumerate().map(merge).collect();
        Ok(())
    }

    fn branch(&mut self, inputs: &Inputs<'a>) -> Result<(), Unmodelled> {
        let (graph, node, terms) = (self.graph, inputs.node, self.world.terms);
        let succs = &graph.cfg[self.block].succs;
        let mut is_taken = vec![terms.number(1, (succs.len() == 1).into()); succs.len()];
        if node.op == Op::BrTable {
            let (table, index) = (
                &graph.jump_tables[node.imm as usize],
                inputs.args[0].zext(64),
            );
            let index = index.umin(index.like(table.len() as u128 - 1));
            for (entry, &target) in (0..).zip(table) {
                let is_taken = &mut is_taken[target as usize];
                *is_taken = *is_taken | index.equals(index.like(entry));
            }
        } else if let Some(holds) = effects::effect(inputs).and_then(|effect| effect.branch) {
            is_taken = vec![holds, !holds];
        }
        for (&succ, is_taken) in succs.iter().zip(is_taken) {
            let is_taken = self.is_reached & is_taken;
            if terms.known(is_taken) != Some(0) {
                let pass = |param| Ok((param, self.read(graph.argument(param, self.block))?));
                let params = graph.live_params(succ).into_iter();
                let passed = params
                    .filter(|&param| graph.ty(param) != Type::Void)
                    .map(pass);
                let passed = passed.collect::<Result<_, Unmodelled>>()?;
                let round = self.round + u32::from(succ <= self.block);
                (self.arrivals.entry((round, succ)).or_default()).push((is_taken, passed));
            }
        }
        Ok(())
    }
}
