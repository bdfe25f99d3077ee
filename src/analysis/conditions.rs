//! What the branches and traps above a place have tested.
//!
//! A mispredicted branch makes its fact false. So these facts never join the known bits, by which
//! masks, extensions and the conditions of Spectre guards are simplified.

use crate::cfg::Block;
use crate::dag::{Graph, NOTHING, Op, Place, Value};
use crate::table::{Table, elements};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use smallvec::SmallVec;

/// How many tests of one value are looked at, and how many of them are used.
const MAX_TESTS: usize = 32;
const MAX_RELATIONS: usize = 6;
/// How many blocks above an edge are searched for tests that have not been noted yet.
const MAX_UNNOTED: usize = 4;
/// How many levels of `band` and `bor` a condition is split at.
const MAX_SPLITS: u32 = 2;

/// Says how a value compares with another, which is [`NOTHING`] for zero.
pub type Relation = (IntCC, Value);
pub type Relations = SmallVec<[Relation; MAX_RELATIONS]>;

struct Test {
    subject: Value,
    relation: Relation,
    /// It holds in the blocks that this one dominates, and there after the trap, if it is one's.
    block: Block,
    trap: Value,
    /// One more than the index of the test of the same value before it, or 0.
    earlier: u32,
}

elements!(Test);

/// Tests are noted in order and only as far as has been asked, so the nearest come first.
#[derive(Default)]
pub struct Conditions {
    generation: Option<u32>,
    tests: Table<Test>,
    latest: Table<u32>,
    /// The block being noted, and the last effect noted in it.
    block: usize,
    passed: Option<Value>,
}

impl Conditions {
    pub fn note_up_to(&mut self, graph: &Graph, place: Place) {
        if self.generation != Some(graph.generation()) {
            for test in self.tests.drain(..) {
                self.latest[test.subject.index()] = 0;
            }
            (self.generation, self.block, self.passed) = (Some(graph.generation()), 0, None);
        }
        while self.block <= place.block.index() {
            let block = Block::new(self.block);
            if self.passed.is_none() {
                if let Some((condition, truth)) = entry_condition(graph, block) {
                    self.note(graph, condition, truth, block, NOTHING);
                }
                self.passed = Some(NOTHING);
            }
            let first = match self.passed {
                _ if !graph.may_have_checks(block) => NOTHING,
                Some(NOTHING) | None => graph.first(block),
                Some(passed) => graph.next(passed),
            };
            for value in graph.nodes_from(first) {
                if block == place.block && !graph.comes_before(value, place) {
                    return;
                }
                if let op @ (Op::Trapz | Op::Trapnz) = graph.op(value) {
                    self.note(graph, graph.args(value)[0], op == Op::Trapz, block, value);
                }
                // A pure node may yet move, and so cannot mark the way.
                if !graph.op(value).is_pure() {
                    self.passed = Some(value);
                }
            }
            (self.block, self.passed) = (self.block + 1, None);
        }
    }

    fn note(&mut self, graph: &Graph, condition: Value, truth: bool, block: Block, trap: Value) {
        split(
            graph,
            condition,
            truth,
            MAX_SPLITS,
            &mut |value, relation| {
                if self.latest.len() <= value.index() {
                    self.latest.resize(graph.len(), 0);
                }
                let number = self.tests.len() as u32 + 1;
                let earlier = std::mem::replace(&mut self.latest[value.index()], number);
                self.tests.push(Test {
                    subject: value,
                    relation,
                    block,
                    trap,
                    earlier,
                });
            },
        );
    }

    /// Whether a test of the value has been noted, anywhere.
    #[inline]
    pub fn has_tested(&self, value: Value) -> bool {
        self.latest(value) != 0
    }

    /// Whether the tests in and before a block have been noted.
    pub fn has_passed(&self, block: Block) -> bool {
        block.index() < self.block
    }

    /// The number of the last test of a value, or 0.
    #[inline]
    pub fn latest(&self, value: Value) -> u32 {
        *self.latest.get(value.index()).unwrap_or(&0)
    }

    /// What is known of a value at a place.
    #[inline]
    pub fn relations(&self, graph: &Graph, value: Value, place: Place) -> Relations {
        match self.has_tested(value) || place.block.index() >= self.block {
            true => self.search(graph, value, place),
            false => Relations::new(),
        }
    }

    fn search(&self, graph: &Graph, value: Value, place: Place) -> Relations {
        let mut found = Relations::new();
        let above = std::iter::successors(Some(place.block), |&block| graph.cfg[block].idom);
        for block in above
            .take(MAX_UNNOTED)
            .take_while(|b| (b.index(), false) >= (self.block, self.passed.is_some()))
        {
            if let Some((condition, truth)) = entry_condition(graph, block) {
                split(
                    graph,
                    condition,
                    truth,
                    MAX_SPLITS,
                    &mut |subject, relation| {
                        if subject == value {
                            found.push(relation);
                        }
                    },
                );
            }
        }
        let (mut number, most) = (self.latest(value), found.len() + MAX_RELATIONS);
        for _ in 0..MAX_TESTS {
            let Some(test) = number.checked_sub(1).filter(|_| found.len() < most) else {
                break;
            };
            let test = &self.tests[test as usize];
            let holds = match test.trap {
                NOTHING => graph.cfg.dominates(test.block, place.block),
                trap => graph.comes_before(trap, place),
            };
            if holds {
                found.push((test.relation.0, graph.resolve(test.relation.1)));
            }
            number = test.earlier;
        }
        found
    }
}

/// The condition of the branch that is the only way into a block, and its outcome there.
#[inline]
fn entry_condition(graph: &Graph, block: Block) -> Option<(Value, bool)> {
    let [pred] = graph.cfg[block].preds[..] else {
        return None;
    };
    let branch = graph.terminator(pred);
    (graph.op(branch) == Op::Brif)
        .then(|| (graph.args(branch)[0], graph.cfg[pred].succs[0] == block))
}

/// Tells what follows for each value from whether a condition is other than zero.
fn split(
    graph: &Graph,
    condition: Value,
    truth: bool,
    depth: u32,
    tell: &mut impl FnMut(Value, Relation),
) {
    let node = graph.node(condition);
    let [a, b, _] = node.args;
    match (node.op, truth) {
        (Op::Const, _) => {}
        (Op::Icmp, _) if graph.ty(a).in_gpr() => {
            let cc: IntCC = node.imm();
            let cc = if truth { cc } else { cc.complement() };
            tell(a, (cc, b));
            if graph.op(b) != Op::Const {
                tell(b, (cc.swap_args(), a));
            }
        }
        (op, _) => {
            let cc = if truth { IntCC::NotEqual } else { IntCC::Equal };
            tell(condition, (cc, NOTHING));
            if depth > 0 && op == if truth { Op::Band } else { Op::Bor } {
                split(graph, a, truth, depth - 1, tell);
                split(graph, b, truth, depth - 1, tell);
            }
        }
    }
}
