//! States that one rewrite changes nothing that a program can observe.

use super::formula::{Formula, Origins};
use super::region::{Region, is_guard};
use super::term::{self, Filler, Id, Term, Terms, id};
use super::translate::{Translator, Unstated};
use crate::dag::{Access, Graph, Immediate, Op, Trap, Value};
use crate::meaning::Bits;
use crate::types::Type;
use crate::watch::Firing;
use std::fmt::Write;

/// Other values for the old side's undefined bits than zero, to see which results follow them.
const UNDEFINED_SAMPLES: [u128; 3] = [
    u128::MAX,
    0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835,
    0x4d5a_62c7_b3e1_1f8b_2a96_d54e_e173_0b6a,
];

/// Stands among trap codes for a fault that has none.
const UNRECORDED_FAULT: u128 = 0x100;

/// Something that a program can observe.
struct Observation<'a> {
    /// Says everything about it but its value, so the two sides must agree on the words.
    what: String,
    bits: Bits<'a>,
}

struct Comparison {
    what: String,
    before: Id,
    after: Id,
    holds: Id,
}

pub struct Claim {
    terms: Vec<Term>,
    whole: Id,
    /// Together they say as much as the whole.
    parts: Vec<Id>,
    comparisons: Vec<Comparison>,
    inputs: Vec<(Value, Id)>,
    nodes: Vec<Value>,
}

impl Claim {
    pub fn new(
        graph: &Graph,
        firing: &Firing,
        region: &Region,
        trusts_facts: bool,
    ) -> Result<Claim, Unstated> {
        let guards = |&value: &Value| is_guard(graph, value) && !region.dying.contains(&value);
        if is_guard(graph, firing.root) && !region.open.iter().any(guards) {
            return Err("a Spectre guard is lost".to_owned());
        }
        let terms = Terms::default();
        let mut translator = Translator::new(graph, firing, region, &terms, trusts_facts);
        if trusts_facts {
            translator.assume_earlier_checks();
            translator.assume_comparisons()?;
        }
        let before = translator.old_side()?;
        let free = translator.free_bits(&before)?;
        let after = translator.side(firing.effects, firing.replacement)?;
        let [old, new] = [&before, &after]
            .map(|side| side.iter().map(|seen| &seen.what[..]).collect::<Vec<_>>());
        if old != new {
            return Err(format!("the effects change from {old:?} to {new:?}"));
        }

        let lanes = [firing.root, firing.replacement].map(|value| graph.ty(value).lane_bits());
        let lane_bits = lanes[0].max(lanes[1]).clamp(8, 64);
        let (mut comparisons, mut parts) = (Vec::new(), Vec::new());
        let mut compare = |what, old: Bits<'_>, new: Bits<'_>, holds: Id| {
            let (before, after) = (id(old), id(new));
            comparisons.push(Comparison {
                what,
                before,
                after,
                holds,
            });
        };
        let yes = terms.number(1, 1);
        for ((old, new), free) in before.into_iter().zip(after).zip(free) {
            let width = if old.bits.width() == 128 {
                lane_bits
            } else {
                old.bits.width()
            };
            let agrees = |i| {
                (old.bits & !free)
                    .lane(width, i)
                    .equals((new.bits & !free).lane(width, i))
            };
            let lanes: Vec<_> = (0..old.bits.width() / width).map(agrees).collect();
            compare(
                old.what,
                old.bits,
                new.bits,
                id(lanes.iter().fold(yes, |all, &lane| all & lane)),
            );
            parts.extend(lanes);
        }
        for &load in &region.new_loads {
            let holds = translator.is_safe(load)?;
            compare(
                format!("whether {load} is in bounds and aligned as it says"),
                yes,
                holds,
                id(holds),
            );
            parts.push(holds);
        }
        let given = |part| id(!translator.assumed | part);
        Ok(Claim {
            whole: given(parts.iter().fold(yes, |all, &part| all & part)),
            parts: parts.into_iter().map(given).collect(),
            comparisons,
            inputs: translator
                .inputs
                .iter()
                .map(|&(value, bits)| (value, id(bits)))
                .collect(),
            nodes: region.open.iter().copied().collect(),
            terms: terms.take(),
        })
    }

    pub fn whole(&self) -> (Formula, Origins) {
        Formula::of(&self.terms, self.whole)
    }

    pub fn parts(&self) -> impl Iterator<Item = (Formula, Origins)> {
        self.parts
            .iter()
            .map(|&part| Formula::of(&self.terms, part))
    }

    /// Describes how the claim fails for these values of a formula's variables.
    pub fn explain(&self, graph: &Graph, origins: &Origins, assignment: &[u128]) -> String {
        let values = term::evaluate_at(&self.terms, origins, assignment);
        let hex = |id: Id| {
            format!(
                "{:#01$x}",
                values[id],
                2 + self.terms[id].width.div_ceil(4) as usize
            )
        };
        let mut text = String::new();
        for &(value, bits) in &self.inputs {
            let _ = writeln!(text, "{}  is {}", graph.describe(value), hex(bits));
        }
        for &value in &self.nodes {
            let _ = writeln!(text, "{}", graph.describe(value));
        }
        for Comparison {
            what,
            before,
            after,
            holds,
        } in &self.comparisons
        {
            if values[*holds] == 0 {
                let _ = writeln!(text, "{what}: {} becomes {}", hex(*before), hex(*after));
            }
        }
        text
    }
}

impl<'a> Translator<'a> {
    fn old_side(&mut self) -> Result<Vec<Observation<'a>>, Unstated> {
        let root = self.firing.root;
        let effects = Vec::from_iter(self.graph.node(root).has_effect().then_some(root));
        self.side(&effects, root)
    }

    /// What can be seen of running these effects and then using the result.
    fn side(&mut self, effects: &[Value], result: Value) -> Result<Vec<Observation<'a>>, Unstated> {
        let mut seen = Vec::new();
        let mut trap = self.terms.number(9, 0);
        let mut observe = |what: String, bits: Bits<'a>, trap: Bits<'a>| {
            let bits = trap.is_zero().select(bits, bits.like(0));
            seen.push(Observation { what, bits });
        };
        for &value in effects {
            let node = self.graph.node(value);
            if matches!(node.op, Op::Load | Op::Store) {
                let Access {
                    trap: code, flags, ..
                } = node.imm();
                let (name, size) = (node.op.info().name, node.ty.bytes());
                let access = format!("a {size}-byte {name} ({}, {flags:?})", code.show());
                observe(format!("whether {access} runs"), trap.sized(1, 1), trap);
                observe(
                    format!("the address of {access}"),
                    self.address(value)?,
                    trap,
                );
                if node.op == Op::Store {
                    let stored = self.value(node.args[0])?;
                    observe("the value stored".into(), stored.low(node.ty.bits()), trap);
                }
                continue;
            }
            let effect = self.effect(value)?;
            for (condition, code) in effect.traps {
                trap = (trap.is_zero() & condition).select(trap.like(trap_number(code)), trap);
            }
            if let Some(branch) = effect.branch {
                observe("the branch taken".into(), branch, trap);
            }
        }
        if self.graph.uses(self.firing.root) > 0 {
            let bits = self.value(result)?;
            observe(format!("the {}-bit result", bits.width()), bits, trap);
        }
        observe("the trap code".into(), trap, trap.like(0));
        Ok(seen)
    }

    /// For each observation of the old side, the bits that the old side itself leaves open.
    fn free_bits(&mut self, observed: &[Observation<'a>]) -> Result<Vec<Bits<'a>>, Unstated> {
        let first: Vec<_> = observed.iter().map(|seen| seen.bits).collect();
        let free = open_bits(self.terms, &first, |filler| {
            self.filler = filler;
            Ok(self.old_side()?.iter().map(|seen| seen.bits).collect())
        });
        self.filler = Filler::default();
        free
    }

    /// Whether a new load reads only bytes that the old side reads, and is aligned if it says so.
    fn is_safe(&mut self, load: Value) -> Result<Bits<'a>, Unstated> {
        let (address, ty) = (self.address(load)?, self.graph.ty(load));
        let mut was_aligned = address.sized(1, 1);
        let mut covered = vec![address.sized(1, 0); ty.bytes() as usize];
        for &old in &self.region.old_loads {
            let (start, size) = (self.address(old)?, self.graph.ty(old).bytes());
            was_aligned = was_aligned & self.keeps_alignment(old, start);
            for (index, covered) in (0..).zip(&mut covered) {
                *covered =
                    *covered | (address + address.like(index) - start).ult(start.like(size.into()));
            }
        }
        let aligned = !was_aligned | self.keeps_alignment(load, address);
        Ok(covered.into_iter().fold(aligned, |all, byte| all & byte))
    }

    fn keeps_alignment(&self, load: Value, address: Bits<'a>) -> Bits<'a> {
        let node = self.graph.node(load);
        let unit = if node.imm::<Access>().aligned {
            node.ty
        } else {
            Type::I8
        };
        (address & address.like((unit.bytes() - 1).into())).is_zero()
    }
}

/// The bits of each observation that change when it is made `again` with other unknown bits.
pub fn open_bits<'a, E>(
    terms: &Terms,
    observed: &[Bits<'a>],
    mut again: impl FnMut(Filler) -> Result<Vec<Bits<'a>>, E>,
) -> Result<Vec<Bits<'a>>, E> {
    let nan = terms.filled_nan.get().then_some((0, u128::MAX));
    let undefined = (UNDEFINED_SAMPLES.iter()).filter(|_| terms.filled_undefined.get());
    let samples: Vec<_> = undefined.map(|&bits| (bits, 0)).chain(nan).collect();
    let mut open: Vec<_> = observed.iter().map(|bits| bits.like(0)).collect();
    for (undefined, nan) in samples {
        let others = again(Filler { undefined, nan })?;
        for ((open, &first), other) in open.iter_mut().zip(observed).zip(others) {
            *open = match nan {
                0 => *open | whole_bytes(first ^ other),
                _ => *open | first ^ other,
            };
        }
    }
    Ok(open)
}

pub fn trap_number(code: Trap) -> u128 {
    code.map_or(UNRECORDED_FAULT, |_| code.pack())
}

/// Sets all of each byte that has a bit set. Flags are left as they are.
fn whole_bytes(bits: Bits<'_>) -> Bits<'_> {
    match bits.width() % 8 {
        0 => Bits::join(bits.width() / 8, |index| {
            (!bits.lane(8, index).is_zero()).sext(8)
        }),
        _ => bits,
    }
}
