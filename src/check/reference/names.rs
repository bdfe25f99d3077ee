//! Names the values of the selected function, and finds the names of what the code computes.

use crate::cfg::Block;
use crate::check::operation::{Op, Sum};
use crate::check::value::{Known, Name, Root, Value, Want};
use crate::cond::Cond;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// When something may be computed, beyond its operands being there.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum When {
    Always,
    InBlock(Block),
    /// After this many of the block's events that may change memory.
    InEpoch(Block, u32),
}

/// One use of an operation by the selected function.
#[derive(PartialEq)]
pub struct Candidate {
    pub args: Vec<Want>,
    /// The first two arguments may change places.
    pub commutes: bool,
    /// How many of its block's events must have happened: they may be what makes it safe.
    pub after: usize,
    /// Of the result.
    pub bytes: u8,
    /// For a load, whether its address is aligned to its size.
    pub aligned: bool,
}

impl Candidate {
    pub fn new(args: Vec<Want>, bytes: u8) -> Candidate {
        Candidate {
            args,
            commutes: false,
            after: 0,
            bytes,
            aligned: false,
        }
    }

    fn accepts(&self, values: &[&Value]) -> bool {
        let fit = |swaps: bool| {
            let mut at = 0;
            while at < values.len() {
                let from = if swaps && at < 2 { 1 - at } else { at };
                if !values[from].holds(&self.args[at]) {
                    return false;
                }
                at += 1;
            }
            true
        };
        values.len() == self.args.len()
            && (fit(false) || self.commutes && values.len() > 1 && fit(true))
    }

    /// The newest root has the fewest users.
    fn anchor(&self) -> Anchor {
        let root = self.args.iter().filter_map(|arg| arg.root).max();
        let number = || self.args.iter().find_map(|arg| arg.known.number(4));
        match root {
            Some((root, _)) => Anchor::Root(root),
            None => number().map_or(Anchor::None, |low| Anchor::Number(low as u32)),
        }
    }
}

/// Something that one of a candidate's arguments must have, by which it is filed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Anchor {
    None,
    Number(u32),
    Root(Root),
}

type Uses = FxHashMap<Anchor, Vec<(Candidate, Name)>>;

#[derive(Default)]
pub struct Names {
    count: u32,
    uses: FxHashMap<(Op, When), Uses>,
    /// For some flags, the conditions that are read from them, each beside its opposite.
    conditions: FxHashMap<Name, SmallVec<[(Cond, Name); 2]>>,
    opposites: FxHashMap<Name, Name>,
}

impl Names {
    pub fn fresh(&mut self, home: u32) -> Name {
        self.count += 1;
        let number = self.count;
        Name { home, number }
    }

    pub fn name(&mut self, op: Op, when: When, candidate: Candidate) -> Name {
        let uses = self.uses.entry((op, when)).or_default();
        let filed = uses.entry(candidate.anchor()).or_default();
        if let Some((_, name)) = filed.iter().rfind(|entry| entry.0 == candidate) {
            return *name;
        }
        let roots = candidate.args.iter().filter_map(|arg| arg.root);
        let home = match when {
            When::Always => roots.map(|root| root.0.home()).max().unwrap_or(0),
            When::InBlock(block) | When::InEpoch(block, _) => block.as_u32(),
        };
        self.count += 1;
        let number = self.count;
        filed.push((candidate, Name { home, number }));
        Name { home, number }
    }

    /// Visits the uses of `op` whose arguments these values are, some perhaps twice.
    pub fn find(
        &self,
        op: Op,
        when: When,
        values: &[&Value],
        visit: &mut dyn FnMut(&Candidate, Name),
    ) {
        let Some(uses) = self.uses.get(&(op, when)) else {
            return;
        };
        let mut try_anchor = |anchor| {
            for (candidate, name) in uses.get(&anchor).map_or(&[][..], Vec::as_slice) {
                if candidate.accepts(values) {
                    visit(candidate, *name);
                }
            }
        };
        let mut may_be_unanchored = true;
        for value in values {
            for &(root, _) in value.roots() {
                try_anchor(Anchor::Root(root));
            }
            if let Some(low) = value.known.number(4) {
                try_anchor(Anchor::Number(low as u32));
            }
            may_be_unanchored &= value.known != Known::NOTHING;
        }
        if may_be_unanchored {
            try_anchor(Anchor::None);
        }
    }

    /// The names of an operation that may be computed anywhere. It also does the work of the same
    /// operation on fewer bytes, if those depend on no others.
    pub fn result(&self, op: Op, values: &[&Value]) -> Value {
        let mut result = Value::default();
        let mut add = |candidate: &Candidate, name| result.add(Root::Name(name), candidate.bytes);
        self.find(op, When::Always, values, &mut add);
        if op.width == 4 && op.narrows() {
            self.find(op.at_width(2), When::Always, values, &mut add);
            self.find(op.at_width(1), When::Always, values, &mut add);
        }
        result
    }

    /// An address counts as its origin, so that it does not matter how the offset is split.
    pub fn name_sum(&mut self, mut sum: Sum<Want>, width: u8) -> Want {
        let split = |term: Option<Want>| {
            let (root, _) = term?.root.filter(|root| root.1 >= width)?;
            root.split()
        };
        if sum.shift == 0 && split(sum.base).is_none() && split(sum.index).is_some() {
            std::mem::swap(&mut sum.base, &mut sum.index);
        }
        if let Some((origin, offset)) = split(sum.base) {
            sum.disp = sum.disp.wrapping_add(offset);
            sum.base = Some(Want::of(origin, 8));
            if sum.index.is_none() {
                return Want::of(origin.at(sum.disp), width);
            }
        }
        let sum = sum.map(|term| term.low(width));
        match (sum.base, sum.index, sum.disp) {
            (None, None, disp) => Want::constant(Known::integer(disp, width)),
            (Some(base), None, 0) => base,
            _ => {
                let candidate = Candidate {
                    commutes: sum.shift == 0,
                    ..Candidate::new(sum.terms().to_vec(), width)
                };
                Want::named(self.name(sum.op(width), When::Always, candidate), width)
            }
        }
    }

    /// The counterpart of [`Names::name_sum`] for the code.
    pub fn sum(&self, sum: Sum<&Value>, width: u8) -> Value {
        let mut result = match (sum.base, sum.index, sum.disp) {
            (None, None, disp) => return Value::constant(Known::integer(disp, width)),
            (Some(base), None, 0) => return base.low(width),
            _ => self.result(sum.op(width), &sum.terms()),
        };
        self.add_offsets(sum, width, &mut result);
        if sum.shift == 0 && sum.index.is_some() {
            let (base, index) = (sum.index, sum.base);
            self.add_offsets(Sum { base, index, ..sum }, width, &mut result);
        }
        result
    }

    /// Adds what the sum is, given that its base is an address.
    fn add_offsets(&self, sum: Sum<&Value>, width: u8, result: &mut Value) {
        for &(root, bytes) in sum.base.map_or(&[][..], Value::roots) {
            let Some((origin, offset)) = root.split() else {
                break;
            };
            let (base, disp) = (Value::of(origin, bytes), sum.disp.wrapping_add(offset));
            if sum.index.is_none() {
                result.add(origin.at(disp), width.min(bytes));
            } else {
                let base = Some(&base);
                let whole = Sum { base, disp, ..sum };
                result.include(&self.result(whole.op(width), &whole.terms()));
            }
        }
    }

    /// The byte that is 1 if `cond` holds of these flags, and else 0.
    pub fn condition(&mut self, flags: Name, cond: Cond) -> Name {
        if let Some(&(_, name)) = self.conditions(flags).iter().find(|it| it.0 == cond) {
            return name;
        }
        let (name, opposite) = (self.fresh(flags.home), self.fresh(flags.home));
        self.opposites.extend([(name, opposite), (opposite, name)]);
        self.share_condition(flags, cond, name);
        name
    }

    /// Says that a condition which has a name can be read from these flags as well.
    pub fn share_condition(&mut self, flags: Name, cond: Cond, name: Name) {
        let known = self.conditions.entry(flags).or_default();
        if !known.contains(&(cond, name)) {
            known.extend([(cond, name), (cond.opposite(), self.opposites[&name])]);
        }
    }

    pub fn conditions(&self, flags: Name) -> &[(Cond, Name)] {
        self.conditions.get(&flags).map_or(&[], |known| known)
    }

    /// `None` unless the name is that of a condition.
    pub fn opposite(&self, name: Name) -> Option<Name> {
        self.opposites.get(&name).copied()
    }
}
