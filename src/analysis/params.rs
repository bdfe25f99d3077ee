//! Facts about block parameters.
//!
//! At a join they are what every predecessor agrees on. Around a loop a fact is guessed
//! from the values that enter, and kept if it implies itself one iteration later.

use super::{Facts, KnownBits, transfer};
use crate::dag::{Graph, Op, Value};
use crate::types::low_bits;
use smallvec::{SmallVec, smallvec};

/// The most values that may flow into a parameter for it to be analysed.
const MAX_SOURCES: usize = 32;
/// The most nodes that are looked at to check one guess.
const MAX_STEPS: u32 = 32;

type Values = SmallVec<[Value; 8]>;

impl Facts {
    pub(super) fn derive_param(&mut self, graph: &Graph, param: Value) -> Option<KnownBits> {
        let unknown = KnownBits::unknown(graph.ty(param).bits());
        let block = graph.block(param);
        if graph.cfg[block].preds.len() > MAX_SOURCES {
            return Some(unknown);
        }
        // What earlier blocks compute cannot be waiting for this parameter.
        let (mut entering, mut loops) = (None, false);
        for &source in graph.inputs(param) {
            if graph.block(source) >= block {
                loops = true;
                continue;
            }
            let known = *self.require(graph, source)?;
            let agreed = entering.map_or(known, |others| known.either(others));
            if agreed.is_unknown() {
                return Some(unknown);
            }
            entering = Some(agreed);
        }
        Some(match entering {
            Some(entering) if loops => self.invariant(graph, param, entering).unwrap_or(unknown),
            _ => entering.unwrap_or(unknown),
        })
    }

    fn invariant(&self, graph: &Graph, param: Value, entering: KnownBits) -> Option<KnownBits> {
        let web = Web::around(self, graph, param)?;
        let once = web.step(entering);
        if once == entering {
            return Some(once);
        }
        // A counter changes one more bit with each iteration, but never the lowest known ones.
        let low = low_bits((once.zeros | once.ones).trailing_ones());
        let aligned = KnownBits::new(once.width, once.zeros & low, once.ones & low, 0);
        let guesses = [once, aligned, KnownBits::unknown(once.width)];
        guesses.chunk_by(KnownBits::eq).find_map(|alike| {
            let guess = alike[0];
            let next = web.step(guess);
            (next.either(guess) == guess).then_some(next)
        })
    }
}

/// Parameters that pass a value among themselves, and the other values that they are given.
struct Web<'a> {
    facts: &'a Facts,
    graph: &'a Graph,
    params: Values,
    sources: Values,
}

impl<'a> Web<'a> {
    fn around(facts: &'a Facts, graph: &'a Graph, param: Value) -> Option<Web<'a>> {
        let (mut params, mut sources): (Values, Values) = (smallvec![param], smallvec![]);
        let (mut next, mut edges) = (0, 0);
        while let Some(&param) = params.get(next) {
            next += 1;
            // The function's own parameters can be anything.
            graph.inputs(param).first()?;
            for &source in graph.inputs(param) {
                edges += 1;
                if edges > MAX_SOURCES {
                    return None;
                }
                let passes_on = graph.op(source) == Op::Param && facts.cached(source).is_none();
                let list = if passes_on { &mut params } else { &mut sources };
                if !list.contains(&source) {
                    list.push(source);
                }
            }
        }
        Some(Web {
            facts,
            graph,
            params,
            sources,
        })
    }

    /// What holds for every source, if `guess` holds for every parameter.
    fn step(&self, guess: KnownBits) -> KnownBits {
        let mut steps = MAX_STEPS;
        let sources = self.sources.iter();
        (sources.map(|&source| self.assuming(guess, source, &mut steps)))
            .reduce(KnownBits::either)
            .unwrap_or(guess)
    }

    fn assuming(&self, guess: KnownBits, value: Value, steps: &mut u32) -> KnownBits {
        if self.params.contains(&value) {
            return guess;
        }
        if let Some(&known) = self.facts.at_hand(self.graph, value) {
            return known;
        }
        let node = self.graph.node(value);
        let mut inputs = [KnownBits::default(); 3];
        for (input, &operand) in inputs.iter_mut().zip(transfer::inputs(&node)) {
            *input = match *steps == 0 && self.graph.op(operand) != Op::Const {
                true => KnownBits::unknown(self.graph.ty(operand).bits()),
                false => {
                    *steps = steps.saturating_sub(1);
                    self.assuming(guess, operand, steps)
                }
            };
        }
        transfer::apply(&node, &inputs)
    }
}
