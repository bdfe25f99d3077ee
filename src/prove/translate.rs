//! Turns the nodes of a region into terms.

use super::effects::{self, Effect};
use super::region::Region;
use super::term::{Filler, Terms};
use crate::analysis::Facts;
use crate::cfg::Block;
use crate::dag::{Access, Graph, Op, Value};
use crate::meaning::{self, Bits, Inputs};
use crate::types::Type;
use crate::watch::Firing;
use rustc_hash::FxHashMap;

/// Why a rewrite cannot be stated as a formula.
pub type Unstated = String;

/// A state of memory: a block, and the last effect there that may have written to it.
type Moment = (Block, Option<Value>);

pub struct Translator<'a> {
    pub graph: &'a Graph,
    pub firing: &'a Firing<'a>,
    pub region: &'a Region,
    pub terms: &'a Terms,
    /// `None` unless the analyses are trusted.
    facts: Option<Facts>,
    /// What the old side's own unknown bits are taken to be.
    pub filler: Filler,
    values: FxHashMap<(Value, Option<Filler>), Bits<'a>>,
    /// The address and value of each byte read so far.
    memory: Vec<(Moment, Bits<'a>, Bits<'a>)>,
    /// What is known to hold whenever the rewritten node runs.
    pub assumed: Bits<'a>,
    /// The nodes that are taken to have any value, and the loads.
    pub inputs: Vec<(Value, Bits<'a>)>,
}

impl<'a> Translator<'a> {
    pub fn new(
        graph: &'a Graph,
        firing: &'a Firing,
        region: &'a Region,
        terms: &'a Terms,
        trusts_facts: bool,
    ) -> Self {
        Translator {
            graph,
            firing,
            region,
            terms,
            facts: trusts_facts.then(Facts::default),
            filler: Filler::default(),
            values: FxHashMap::default(),
            memory: Vec::new(),
            assumed: terms.number(1, 1),
            inputs: Vec::new(),
        }
    }

    fn filler_for(&self, value: Value) -> Option<Filler> {
        self.region.dying.contains(&value).then_some(self.filler)
    }

    /// The recursion is as deep as the region, which is bounded.
    pub fn value(&mut self, value: Value) -> Result<Bits<'a>, Unstated> {
        let key = (value, self.filler_for(value));
        if let Some(&known) = self.values.get(&key) {
            return Ok(known);
        }
        let (op, ty) = (self.graph.op(value), self.graph.ty(value));
        let bits = match meaning::of(op) {
            _ if ty == Type::Void => return Err(format!("{value} has no value")),
            _ if op != Op::Const && !self.region.open.contains(&value) => self.input(value),
            Some(meaning) => meaning(&self.operands(value)?),
            None if op == Op::Load => self.load(value)?,
            None => self.result_of_effect(value)?,
        };
        if bits.width() != meaning::width_of(ty) {
            return Err(format!("{value} has operands of the wrong type"));
        }
        if self.region.open.contains(&value) {
            self.assume_remembered(value, bits);
        }
        self.values.insert(key, bits);
        Ok(bits)
    }

    /// What was known of a node stays true when a step rewrites its operands, though it may no
    /// longer follow from them.
    fn assume_remembered(&mut self, value: Value, bits: Bits<'a>) {
        if let Some(facts) = &mut self.facts
            && let Some(given) = self.firing.facts.found_so_far(value)
            && self.graph.ty(value) != Type::Flags
        {
            let fresh = facts.known_bits(self.graph, value);
            let (zeros, ones) = (given.zeros & !fresh.zeros, given.ones & !fresh.ones);
            let holds = (bits & bits.like(zeros | ones)).equals(bits.like(ones));
            let repeats = bits.equals(repeating(bits, given.repeats & !fresh.repeats));
            self.assumed = self.assumed & holds & repeats;
            if given.nonzero && !fresh.nonzero {
                self.assumed = self.assumed & !bits.is_zero();
            }
        }
    }

    fn operands(&mut self, value: Value) -> Result<Inputs<'a>, Unstated> {
        let node = self.graph.node(value);
        let args = node.operands().iter().map(|&operand| self.value(operand));
        let args = args.collect::<Result<_, _>>()?;
        self.terms.filler.set(self.filler_for(value));
        let domain = self.terms;
        Ok(Inputs { node, domain, args })
    }

    pub fn effect(&mut self, value: Value) -> Result<Effect<'a>, Unstated> {
        let name = self.graph.op(value).info().name;
        effects::effect(&self.operands(value)?).ok_or_else(|| format!("`{name}` has no meaning"))
    }

    fn result_of_effect(&mut self, value: Value) -> Result<Bits<'a>, Unstated> {
        let effect = self.effect(value)?;
        self.assume_passed(value, &effect);
        effect.value.ok_or_else(|| format!("{value} has no value"))
    }

    /// An effect on every path to the rewritten node did not trap.
    fn assume_passed(&mut self, value: Value, effect: &Effect<'a>) {
        let (graph, root) = (self.graph, self.firing.root);
        // Dominators lag behind a removed edge, but an operand has run in any case.
        let has_run = graph.comes_before(value, graph.place(root))
            || value != root && self.region.is_on_old_side(value);
        // The rule's own effects stand before the root too, but have yet to run.
        if has_run && !self.firing.effects.contains(&value) {
            for &(traps, _) in &effect.traps {
                self.assumed = self.assumed & !traps;
            }
        }
    }

    /// Takes in what the rule was told of the branches above it.
    pub fn assume_comparisons(&mut self) -> Result<(), Unstated> {
        for &(cc, a, b) in self.firing.comparisons {
            self.assumed = self.assumed & self.value(a)?.compare(cc, self.value(b)?);
        }
        Ok(())
    }

    /// Takes in the earlier checks of the rewritten effect's own operands.
    pub fn assume_earlier_checks(&mut self) {
        let (graph, root) = (self.graph, self.graph.node(self.firing.root));
        if !root.op.info().effect {
            return;
        }
        for earlier in graph.effects() {
            if graph
                .operands(earlier)
                .all(|operand| root.operands().contains(&operand))
                && let Ok(effect) = self.effect(earlier)
            {
                self.assume_passed(earlier, &effect);
            }
        }
    }

    fn input(&mut self, value: Value) -> Bits<'a> {
        let (graph, ty) = (self.graph, self.graph.ty(value));
        let mut bits = self.terms.variable(meaning::width_of(ty), ty);
        if let Some(facts) = self.facts.as_mut().filter(|_| ty != Type::Flags) {
            let given = self.firing.facts.found_so_far(value);
            let known = given.unwrap_or_else(|| facts.known_bits(graph, value));
            let repeating = |x| repeating(x, known.repeats);
            // Shaping the input, rather than only assuming, lets random values meet the facts.
            bits = repeating(bits) & bits.like(!known.zeros) | bits.like(known.ones);
            self.assumed = self.assumed & bits.equals(repeating(bits));
            if known.nonzero {
                self.assumed = self.assumed & !bits.is_zero();
            }
        }
        self.inputs.push((value, bits));
        bits
    }

    /// Where a load or store begins.
    pub fn address(&mut self, access: Value) -> Result<Bits<'a>, Unstated> {
        let node = self.graph.node(access);
        let base = self.value(node.args[usize::from(node.op == Op::Store)])?;
        Ok(base + base.like(node.imm::<Access>().offset as u128))
    }

    fn moment(&self, load: Value) -> Moment {
        let place = self.graph.place(load);
        let writes = |&effect: &Value| {
            matches!(
                self.graph.op(effect),
                Op::Store | Op::MaskedStore | Op::Intrinsic
            ) && self.graph.comes_before(effect, place)
        };
        let last = self.graph.nodes_backwards(place.block).find(writes);
        (place.block, last)
    }

    fn load(&mut self, load: Value) -> Result<Bits<'a>, Unstated> {
        let (address, moment) = (self.address(load)?, self.moment(load));
        let ty = self.graph.ty(load);
        let fresh = self.terms.variable(ty.bits(), ty);
        let mut bytes = Vec::new();
        for index in 0..ty.bytes() {
            let place = address + address.like(index.into());
            let earlier = self.memory.iter().filter(|read| read.0 == moment);
            let byte = earlier.fold(fresh.lane(8, index), |byte, &(_, other, value)| {
                place.equals(other).select(value, byte)
            });
            bytes.push((moment, place, byte));
        }
        let bits = Bits::join(ty.bytes(), |index| bytes[index as usize].2);
        self.memory.extend(bytes);
        self.inputs.push((load, bits));
        Ok(bits)
    }
}

/// With each bit in `repeats` made equal to the one above it.
fn repeating(x: Bits<'_>, repeats: u128) -> Bits<'_> {
    Bits::join(x.width(), |bit| {
        x.bit(bit + (repeats >> bit).trailing_ones())
    })
}
