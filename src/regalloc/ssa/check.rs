//! Checks an allocation by running it on symbols, as regalloc2's checker does.
//!
//! Each register and slot holds a set of values. The inserted instructions move those sets,
//! a jump renames arguments to parameters, and a join keeps what all its edges agree on.
//! Every operand must find its value, with all the bytes of its type. This shares nothing
//! with the allocator but the two functions and which instruction became which.

use super::program::{is_deferred, lazy_constant, repeatable};
use super::rewrite::Provenance;
use crate::cfg::Block;
use crate::machine::reg::RegSet;
use crate::machine::{Address, Base, ConstantId, Function, Inst, Kind, Operand, Reg, Worklist};
use crate::schedule::commute;
use crate::types::Type;
use iced_x86::Code;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Symbol {
    Value(Reg),
    Constant(u128),
    PairedConstant(u128),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Real(Reg),
    /// An offset and a size.
    Slot(i32, u32),
}

/// The symbols in a place, each with the number of its low bytes that are right.
type Contents = BTreeMap<Symbol, u32>;

const VECTOR: u32 = 16;
const WHOLE: u32 = 32;

#[derive(Clone, Default, PartialEq)]
struct State(BTreeMap<Place, Contents>);

struct Checker<'a> {
    before: &'a Function,
    constants: Vec<Option<ConstantId>>,
    /// The values that each repeatable instruction makes.
    recipes: BTreeMap<String, Contents>,
    state: State,
}

pub fn run(before: &Function, after: &Function, provenance: &Provenance) -> Result<(), String> {
    let mut checker = Checker {
        before,
        constants: vec![None; before.reg_count()],
        recipes: BTreeMap::new(),
        state: State::default(),
    };
    for inst in before.blocks.values().flat_map(|code| &code.insts) {
        if let Some(value) = repeatable(inst) {
            checker
                .recipes
                .entry(recipe(&inst.kind, inst.operands[1]))
                .or_default()
                .insert(Symbol::Value(value), WHOLE);
        }
    }
    for (value, id) in before
        .blocks
        .values()
        .flat_map(|code| &code.insts)
        .filter_map(lazy_constant)
    {
        checker.constants[value.index()] = Some(id);
    }
    let mut starts = vec![0];
    starts.extend(after.blocks.values().scan(0, |end, code| {
        *end += code.insts.len();
        Some(*end)
    }));
    // States only shrink, so a fault on the way to the fixed point is a fault at it too.
    let mut entries = BTreeMap::from([(Block::ENTRY, State::default())]);
    let mut pending = Worklist::from_entry();
    while let Some(block) = pending.pop() {
        checker.state = entries[&block].clone();
        let provenance = &provenance[starts[block.as_u32() as usize]..];
        checker
            .block(block, &after.blocks[block].insts, provenance)
            .map_err(|why| format!("{block}: {why}"))?;
        for &succ in &before.cfg[block].succs {
            let changed = match entries
                .get_mut(&succ)
                .filter(|_| before.cfg[succ].preds.len() > 1)
            {
                Some(entry) => entry.meet(&checker.state),
                None => {
                    entries.insert(succ, checker.state.clone()).as_ref() != Some(&checker.state)
                }
            };
            if changed {
                pending.insert(succ);
            }
        }
    }
    Ok(())
}

fn recipe(kind: &Kind, memory: Operand) -> String {
    format!("{kind:?} {memory}")
}

impl State {
    /// Returns whether anything was lost.
    fn meet(&mut self, other: &State) -> bool {
        let mut changed = false;
        self.0.retain(|place, contents| {
            contents.retain(|symbol, bytes| {
                let theirs = other.0.get(place).and_then(|contents| contents.get(symbol));
                let common = theirs.map_or(0, |theirs| *theirs.min(bytes));
                changed |= std::mem::replace(bytes, common) != common;
                common > 0
            });
            !contents.is_empty()
        });
        changed
    }

    fn get(&self, real: Reg) -> Contents {
        self.0.get(&Place::Real(real)).cloned().unwrap_or_default()
    }

    fn set(&mut self, place: Place, contents: Contents) {
        if let Place::Slot(offset, bytes) = place {
            let nearby = self.0.range(
                Place::Slot(offset - WHOLE as i32, 0)..Place::Slot(offset + bytes as i32, 0),
            );
            let overlaps = |place: &Place| matches!(*place, Place::Slot(at, size) if at + size as i32 > offset);
            for stale in nearby
                .map(|(&place, _)| place)
                .filter(overlaps)
                .collect::<Vec<_>>()
            {
                self.0.remove(&stale);
            }
        }
        self.0.insert(place, contents);
    }

    /// What a read of `bytes` finds. It may not go beyond what was stored.
    fn load(&self, offset: i32, bytes: u32) -> Contents {
        let mut stored = self
            .0
            .range(Place::Slot(offset, bytes)..=Place::Slot(offset, WHOLE));
        stored
            .next()
            .map(|(_, contents)| contents.clone())
            .unwrap_or_default()
    }
}

impl Checker<'_> {
    fn symbol(&self, value: Reg) -> Symbol {
        let constant = self.constants[value.index()];
        constant.map_or(Symbol::Value(value), |id| self.constant(id))
    }

    fn constant(&self, id: ConstantId) -> Symbol {
        match self.before.is_paired(id) {
            true => Symbol::PairedConstant(self.before.constants[id]),
            false => Symbol::Constant(self.before.constants[id]),
        }
    }

    /// What is left of `contents` in its low `bytes`, with zeros above.
    fn cut(&self, mut contents: Contents, bytes: u32) -> Contents {
        for (symbol, right) in &mut contents {
            let needed = match *symbol {
                Symbol::Value(value) => self.before.reg_type(value).bytes(),
                Symbol::Constant(bits) => VECTOR - bits.leading_zeros() / 8,
                Symbol::PairedConstant(_) => WHOLE,
            };
            if bytes < needed {
                *right = bytes.min(*right);
            }
        }
        contents
    }

    fn block(
        &mut self,
        block: Block,
        insts: &[Inst],
        provenance: &[Option<u32>],
    ) -> Result<(), String> {
        let mut originals = (0..).zip(&self.before.blocks[block].insts);
        for (inst, &position) in insts.iter().zip(provenance) {
            let outcome = match position {
                None => self.inserted(inst),
                Some(position) => loop {
                    match originals.next() {
                        Some((at, original)) if at == position => {
                            break self.kept(block, original, inst);
                        }
                        Some((_, original)) => self.dropped(original)?,
                        None => break Err("it is out of order".into()),
                    }
                },
            };
            outcome.map_err(|why| format!("`{inst}`: {why}"))?;
        }
        originals
            .next()
            .map_or(Ok(()), |(_, lost)| Err(format!("`{lost}` is missing")))
    }

    fn inserted(&mut self, inst: &Inst) -> Result<(), String> {
        use Operand::{Def, Imm, Mem, Modify, Use};
        let constant = |bits| Contents::from([(Symbol::Constant(bits), WHOLE)]);
        let (place, contents) = match (&inst.kind, &inst.operands[..]) {
            (Kind::ValueLabel(..), _) => return Ok(()),
            (Kind::Copy, &[Def(to), Use(from)]) => {
                (Place::Real(to), self.cut(self.state.get(from), VECTOR))
            }
            (Kind::Real(Code::VEX_Vmovaps_ymm_ymmm256), &[Def(to), Use(from)]) => {
                (Place::Real(to), self.state.get(from))
            }
            (Kind::Real(Code::Mov_r32_rm32), &[Def(to), Use(from)]) => {
                (Place::Real(to), self.cut(self.state.get(from), 4))
            }
            (&Kind::Constant(id), &[Def(to)]) => (
                Place::Real(to),
                Contents::from([(self.constant(id), WHOLE)]),
            ),
            (
                Kind::Load(ty),
                &[
                    Def(to),
                    Mem(Address {
                        base: Base::Spills,
                        disp,
                        ..
                    }),
                ],
            ) => (
                Place::Real(to),
                self.cut(self.state.load(disp, ty.bytes()), ty.bytes()),
            ),
            (
                Kind::Store(ty),
                &[
                    Mem(Address {
                        base: Base::Spills,
                        disp,
                        ..
                    }),
                    from,
                ],
            ) => {
                let contents = match from {
                    Use(from) => self.state.get(from),
                    Imm(value) => constant(value as u128 & ty.mask()),
                    _ => Contents::new(),
                };
                (
                    Place::Slot(disp, ty.bytes()),
                    self.cut(contents, ty.bytes()),
                )
            }
            (
                Kind::Real(Code::Xchg_rm64_r64),
                &[Modify { input: a, .. }, Modify { input: b, .. }],
            ) => {
                let old = self.state.get(b);
                self.state.set(Place::Real(b), self.state.get(a));
                (Place::Real(a), old)
            }
            (kind, &[Def(to), memory @ Mem(_)]) => (
                Place::Real(to),
                self.recipes
                    .get(&recipe(kind, memory))
                    .cloned()
                    .unwrap_or_default(),
            ),
            _ => return Err("the allocator has no reason to insert it".into()),
        };
        self.state.set(place, contents);
        Ok(())
    }

    fn dropped(&mut self, original: &Inst) -> Result<(), String> {
        match (&original.kind, &original.operands[..]) {
            _ if is_deferred(original) => {}
            (Kind::Copy, [to, from]) => {
                self.rename(&Vec::from_iter(to.def().into_iter().zip(from.uses())))
            }
            _ => return Err(format!("`{original}` is missing")),
        }
        Ok(())
    }

    /// Gives each value a second name, all at once.
    fn rename(&mut self, pairs: &[(Reg, Reg)]) {
        let new_names: BTreeSet<Symbol> =
            pairs.iter().map(|&(new, _)| Symbol::Value(new)).collect();
        let mut names: BTreeMap<Symbol, Vec<Reg>> = BTreeMap::new();
        for &(new, old) in pairs {
            let symbol = self.symbol(old);
            names.entry(symbol).or_default().push(new);
            // A store of an immediate shows only the bytes that the new name keeps.
            if let Symbol::Constant(bits) = symbol {
                let kept = bits & self.before.reg_type(new).mask().max(u32::MAX.into());
                names.entry(Symbol::Constant(kept)).or_default().push(new);
            }
        }
        for contents in self.state.0.values_mut() {
            let mut added = Vec::new();
            for (symbol, &right) in &*contents {
                for &new in names.get(symbol).into_iter().flatten() {
                    let complete = right >= self.before.reg_type(new).bytes();
                    added.push((Symbol::Value(new), if complete { WHOLE } else { right }));
                }
            }
            contents.retain(|symbol, _| !new_names.contains(symbol));
            contents.extend(added);
        }
    }

    fn kept(&mut self, block: Block, original: &Inst, inst: &Inst) -> Result<(), String> {
        if let Kind::Jump = original.kind {
            let params = &self.before.blocks[self.before.cfg[block].succs[0]].params;
            let arguments = original.operands.iter().flat_map(|operand| operand.uses());
            self.rename(&Vec::from_iter(params.iter().copied().zip(arguments)));
            return Ok(());
        }
        let mut commuted = original.clone();
        commute(&mut commuted);
        let matches = |wanted: &Inst| {
            wanted.flags_in == inst.flags_in && self.reads_match(&wanted.operands, inst)
        };
        if !matches(original) && !matches(&commuted) {
            return Err(format!("it does not read the values of `{original}`"));
        }
        check_overlaps(inst)?;
        if inst.kind == Kind::Real(Code::VEX_Vzeroupper) {
            for real in RegSet::XMMS.iter() {
                self.state
                    .set(Place::Real(real), self.cut(self.state.get(real), VECTOR));
            }
        }
        for operand in &inst.operands {
            if let Operand::Clobbers(regs) = operand {
                regs.iter()
                    .for_each(|real| self.state.set(Place::Real(real), Contents::new()));
            }
        }
        for (wanted, given) in original.operands.iter().zip(&inst.operands) {
            if let (Some(value), Some(real)) = (wanted.def().filter(|v| !v.is_real()), given.def())
            {
                // What an earlier iteration left under this name is stale.
                self.state
                    .0
                    .values_mut()
                    .for_each(|contents| _ = contents.remove(&Symbol::Value(value)));
                self.state.set(
                    Place::Real(real),
                    Contents::from([(Symbol::Value(value), WHOLE)]),
                );
            }
        }
        Ok(())
    }

    fn holds(&self, contents: &Contents, value: Reg) -> bool {
        contents
            .get(&self.symbol(value))
            .is_some_and(|&right| right >= self.before.reg_type(value).bytes())
    }

    fn reads_match(&self, wanted: &[Operand], inst: &Inst) -> bool {
        let matches = |(wanted, given): (&Operand, &Operand)| match (*wanted, *given) {
            (Operand::Use(value), Operand::Mem(address)) => match (address.base, inst.form()) {
                (Base::Constant(id), _) => self.constants[value.index()] == Some(id),
                (Base::Spills, Some(form)) => {
                    self.holds(&self.state.load(address.disp, form.memory_bytes), value)
                }
                (_, Some(form)) => {
                    let ty = self.before.reg_type(value);
                    let loads = [Type::I8, Type::I16, Type::I32, ty].into_iter();
                    loads
                        .filter(|ty| ty.bytes() >= form.memory_bytes)
                        .any(|ty| {
                            let loaded = self.recipes.get(&recipe(&Kind::Load(ty), *given));
                            loaded.is_some_and(|contents| self.holds(contents, value))
                        })
                }
                _ => false,
            },
            (Operand::Imm(_), _) => wanted == given,
            // A `test` of a slot with itself has become a compare with zero.
            (Operand::Use(_), Operand::Imm(0)) => matches!(inst.operands[0], Operand::Mem(_)),
            _ => wanted.uses().zip(given.uses()).all(|(value, real)| {
                if value.is_real() {
                    value == real
                } else {
                    self.holds(&self.state.get(real), value)
                }
            }),
        };
        wanted.iter().zip(&inst.operands).all(matches)
    }
}

/// Results may not share a register with each other, or with what is read too late.
fn check_overlaps(inst: &Inst) -> Result<(), String> {
    for (at, result) in inst.operands.iter().enumerate() {
        for (_, other) in inst
            .operands
            .iter()
            .enumerate()
            .filter(|&(other, _)| other != at)
        {
            let collides = match (*result, result.def()) {
                (Operand::Clobbers(regs), _) => match *other {
                    Operand::FixedDef(..) => false,
                    Operand::LateUse(real) => regs.contains(real),
                    _ => other.def().is_some_and(|real| regs.contains(real)),
                },
                (_, None) => false,
                (Operand::EarlyDef(_), Some(real)) if other.uses().any(|used| used == real) => true,
                (_, Some(real)) => other.def() == Some(real) || *other == Operand::LateUse(real),
            };
            if collides {
                return Err(format!("`{result}` collides with `{other}`"));
            }
        }
    }
    Ok(())
}
