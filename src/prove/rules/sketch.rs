//! The part of a graph that a rule has looked at or built.
//!
//! A value starts as anything of its sort. It gets a type, an operation and operands only when
//! the rule asks for them, and then each that it could have, on one path or another.

use super::path::{Mode, Path, Step, Stop};
use super::signatures::{self, Sort, VECTORS};
use crate::dag::{NOTHING, Node, Op, Value};
use crate::meaning::{self, Bits, Inputs};
use crate::prove::effects::{self, Effect};
use crate::prove::term::Filler;
use crate::types::Type;
use cranelift_codegen::entity::EntityRef;
use rustc_hash::{FxHashMap, FxHashSet};

/// A use of a value for which the graph spells a constant in one way only.
#[derive(Clone, Copy)]
enum Role {
    /// Of a shift of lanes this wide. A constant is an i8 below that.
    Count(u32),
    /// Of this `lanewise` vector node. A constant has its type.
    Lanes(Value),
}

#[derive(Clone, Copy)]
enum Typing {
    Is(Sort),
    AsFor(Value),
}

struct Entry<'a> {
    same_as: Option<Value>,
    typing: Typing,
    /// The operations that it may still have, once they are few.
    allowed: Option<Vec<Op>>,
    excluded: Vec<Op>,
    node: Option<Node>,
    /// For a constant, and for a value that was read before its node was known.
    bits: Option<Bits<'a>>,
    roles: Vec<Role>,
    is_built: bool,
    /// Whether it is built, and may have been folded to a constant.
    may_fold: bool,
}

pub struct Sketch<'a> {
    pub path: Path<'a>,
    entries: Vec<Entry<'a>>,
    /// The node being rewritten.
    pub root: Value,
    /// The effects that the rule has made.
    pub effects: Vec<Value>,
    /// The nodes whose unknown bits are taken from the filler. The others' are arbitrary.
    pub filled: FxHashSet<Value>,
    pub filler: Filler,
    computed: FxHashMap<(Value, Option<Filler>), Bits<'a>>,
}

impl<'a> Sketch<'a> {
    pub fn new(path: Path<'a>) -> Self {
        let mut sketch = Sketch {
            path,
            entries: Vec::new(),
            root: NOTHING,
            effects: Vec::new(),
            filled: FxHashSet::default(),
            filler: Filler::default(),
            computed: FxHashMap::default(),
        };
        sketch.known_node(Node::new(Op::Nop, Type::Void, &[]));
        sketch
    }

    /// A value of which nothing else is known.
    pub fn any(&mut self, sort: Sort) -> Value {
        self.entries.push(Entry {
            same_as: None,
            typing: Typing::Is(sort),
            allowed: None,
            excluded: Vec::new(),
            node: None,
            bits: None,
            roles: Vec::new(),
            is_built: false,
            may_fold: false,
        });
        Value::new(self.entries.len() - 1)
    }

    pub fn known_node(&mut self, node: Node) -> Value {
        let value = self.any(Sort::Of(node.ty));
        self.entry_mut(value).node = Some(node);
        value
    }

    /// A value with these bits, whatever its node is.
    pub fn holding(&mut self, node: Node, bits: Bits<'a>) -> Value {
        let value = self.known_node(node);
        self.entry_mut(value).bits = Some(bits);
        value
    }

    pub fn constant(&mut self, ty: Type, bits: Bits<'a>) -> Step<Value> {
        if ty.bits() == 0 {
            return Err(Stop::Fault(format!("it makes a constant of type {ty}")));
        }
        Ok(self.holding(Node::new(Op::Const, ty, &[]), bits.zext(ty.bits())))
    }

    pub fn find(&self, value: Value) -> Value {
        let same = self.entries[value.index()].same_as;
        same.map_or(value, |same| self.find(same))
    }

    fn entry(&self, value: Value) -> &Entry<'a> {
        &self.entries[self.find(value).index()]
    }

    fn entry_mut(&mut self, value: Value) -> &mut Entry<'a> {
        let index = self.find(value).index();
        &mut self.entries[index]
    }

    /// Its node, if that is known. Where [`Self::sort`] is any vector, its type is only an example.
    pub fn node(&self, value: Value) -> Option<Node> {
        self.entry(value).node
    }

    /// The bits of a constant, or of an input that has been read.
    pub fn given_bits(&self, value: Value) -> Option<Bits<'a>> {
        self.entry(value).bits
    }

    pub fn is_built(&self, value: Value) -> bool {
        self.entry(value).is_built
    }

    /// The index of the entry that holds the value's sort, and that sort.
    fn typing(&self, value: Value) -> (usize, Sort) {
        match self.entries[value.index()].typing {
            Typing::Is(sort) => (value.index(), sort),
            Typing::AsFor(other) => self.typing(other),
        }
    }

    pub fn sort(&self, value: Value) -> Sort {
        self.typing(value).1
    }

    pub fn ty(&mut self, value: Value) -> Step<Type> {
        let (holder, sort) = self.typing(value);
        let ty = match sort {
            Sort::Of(ty) => ty,
            Sort::Vector => self.path.choose(&VECTORS)?,
        };
        self.entries[holder].typing = Typing::Is(Sort::Of(ty));
        Ok(ty)
    }

    fn may_share_type(&self, a: Value, b: Value) -> bool {
        self.sort(a).admits(self.sort(b)) || self.sort(b).admits(self.sort(a))
    }

    fn share_type(&mut self, a: Value, b: Value) -> Step<()> {
        let [(first, sort), (second, _)] = [a, b].map(|value| self.typing(value));
        if !self.may_share_type(a, b) {
            return Err(Stop::Impossible);
        } else if first != second && sort == Sort::Vector {
            self.entries[first].typing = Typing::AsFor(Value::new(second));
        } else if first != second {
            self.entries[second].typing = Typing::AsFor(Value::new(first));
        }
        Ok(())
    }

    /// Whether the value has one of these operations.
    pub fn has_op(&mut self, value: Value, wanted: &[Op], mode: Mode) -> Step<bool> {
        self.settle_folding(value)?;
        let (entry, sort) = (self.entry(value), self.sort(value));
        if let Some(node) = entry.node {
            return Ok(wanted.contains(&node.op));
        }
        let exists = |op, ty| signatures::operands(op, ty).is_none_or(|all| !all.is_empty());
        let is_possible = |op: &Op| {
            let fits = match sort {
                Sort::Of(ty) => exists(*op, ty),
                Sort::Vector => VECTORS.iter().any(|&ty| exists(*op, ty)),
            };
            let is_allowed = entry.allowed.as_ref().is_none_or(|ops| ops.contains(op));
            fits && is_allowed && !entry.excluded.contains(op)
        };
        let possible: Vec<_> = wanted.iter().copied().filter(is_possible).collect();
        let is_certain = (entry.allowed.as_ref()).is_some_and(|ops| ops.len() == possible.len());
        let has = !possible.is_empty() && (is_certain || self.path.matches(mode)?);
        let entry = self.entry_mut(value);
        if has {
            entry.allowed = Some(possible);
        } else {
            (entry.allowed.iter_mut()).for_each(|ops| ops.retain(|op| !possible.contains(op)));
            entry.excluded.extend(possible);
        }
        Ok(has)
    }

    /// Whether it is known to be 0 or 1 without a look at its operands.
    pub fn is_condition(&self, value: Value) -> bool {
        let are_conditions = |ops: &Vec<Op>| ops.iter().all(|&op| signatures::is_condition(op));
        let allowed = self.entry(value).allowed.as_ref();
        self.sort(value) == Sort::Of(Type::I8) && allowed.is_some_and(are_conditions)
    }

    /// Gives the value one of the operations that [`Self::has_op`] has left it.
    pub fn open(&mut self, value: Value) -> Step<Node> {
        if let Some(node) = self.node(value) {
            return Ok(node);
        }
        let Some(allowed) = self.entry(value).allowed.clone() else {
            return Err(Stop::Unmodelled("it matches any operation".to_owned()));
        };
        let op = self.path.choose(&allowed)?;
        if op == Op::Const {
            return self.open_constant(value, None);
        }
        let ty = match signatures::ignores_lanes(op) {
            true => self.sort(value).example(),
            false => self.ty(value)?,
        };
        let unknown = || Stop::Unmodelled(format!("it matches `{}`", op.info().name));
        let lists = signatures::operands(op, ty).ok_or_else(unknown)?;
        let sorts = self.path.choose(&lists)?;
        let immediates = signatures::immediates(op, ty).ok_or_else(unknown)?;
        let operands: Vec<_> = sorts.iter().map(|&sort| self.any(sort)).collect();
        let node = Node::new(op, ty, &operands).with(self.path.choose(&immediates)?);
        for (&operand, sort) in operands.iter().zip(sorts) {
            if op.info().lanewise && ty.is_vector() && sort == Sort::Vector {
                self.entry_mut(operand).roles.push(Role::Lanes(value));
            }
        }
        if op.info().shift {
            let role = Role::Count(ty.lane_bits());
            self.entry_mut(operands[1]).roles.push(role);
        }
        self.entry_mut(value).node = Some(node);
        if let Some(is_safe) = self.has_safe_divisor(node, Mode::Require)? {
            self.path.assume(is_safe)?;
        }
        // An operand has run, so it did not trap.
        if op.info().effect && self.find(value) != self.find(self.root) {
            for (traps, _) in self.effect(value)?.traps {
                self.path.assume(!traps)?;
            }
        }
        if let Some(read) = self.entry(value).bits {
            let computed = self.compute(value, node)?;
            self.path.assume(read.equals(computed))?;
        }
        Ok(node)
    }

    /// Makes the value a constant, perhaps one that repeats a lane of this width.
    pub fn open_constant(&mut self, value: Value, lane_bits: Option<u32>) -> Step<Node> {
        let ty = self.sort(value).example();
        let lane = (self.path.terms).variable(lane_bits.unwrap_or(ty.bits()), ty);
        let bits = Bits::join(ty.bits() / lane.width(), |_| lane);
        let node = Node::new(Op::Const, ty, &[]);
        self.entry_mut(value).node = Some(node);
        let read = *self.entry_mut(value).bits.get_or_insert(bits);
        self.path.assume(read.equals(bits))?;
        self.spell_constant(value)?;
        Ok(node)
    }

    /// The type that the value has if it is a constant.
    pub fn type_as_constant(&mut self, value: Value) -> Step<Type> {
        for role in self.entry(value).roles.clone() {
            if let Role::Lanes(user) = role {
                self.share_type(value, user)?;
            }
        }
        self.ty(value)
    }

    fn spell_constant(&mut self, value: Value) -> Step<()> {
        for role in std::mem::take(&mut self.entry_mut(value).roles) {
            match role {
                Role::Lanes(user) => self.share_type(value, user)?,
                Role::Count(_) if self.sort(value) != Sort::Of(Type::I8) => {
                    return Err(Stop::Impossible);
                }
                Role::Count(width) => {
                    let count = self.bits(value)?;
                    self.path.assume(count.ult(count.like(width.into())))?;
                    (self.path.few_valued).push((count, (0..width.into()).collect()));
                }
            }
        }
        Ok(())
    }

    pub fn is_constant(&mut self, value: Value, mode: Mode) -> Step<bool> {
        Ok(self.has_op(value, &[Op::Const], mode)? && self.open(value)?.op == Op::Const)
    }

    /// For a division that must not trap, whether it divides by a constant for which it cannot.
    fn has_safe_divisor(&mut self, node: Node, mode: Mode) -> Step<Option<Bits<'a>>> {
        let is_signed = matches!(node.op, Op::SignedQuotient | Op::SignedRemainder);
        if !is_signed && !matches!(node.op, Op::Quotient | Op::Remainder) {
            return Ok(None);
        }
        let is_constant = self.is_constant(node.args[1], mode)?;
        let divisor = self.bits(node.args[1])?;
        let may_overflow = self.path.truth(is_signed) & (!divisor).is_zero();
        let is_safe = self.path.truth(is_constant) & !divisor.is_zero() & !may_overflow;
        Ok(Some(is_safe))
    }

    /// Whether the two are one node.
    pub fn are_same(&mut self, a: Value, b: Value, mode: Mode) -> Step<bool> {
        let (a, b) = (self.find(a), self.find(b));
        if a == b {
            return Ok(true);
        }
        let is_within = |inner, outer| self.reached_from(&[outer]).contains(&inner);
        let is_nested = is_within(a, b) || is_within(b, a);
        // What is built from constants may be folded to one of them.
        let is_cycle = is_nested && !self.is_built(a) && !self.is_built(b);
        if is_cycle || !self.may_share_type(a, b) || !self.path.matches(mode)? {
            return Ok(false);
        }
        self.share_type(a, b)?;
        let is_blank = |value| {
            let entry = self.entry(value);
            entry.node.is_none() && entry.bits.is_none() && entry.allowed.is_none() && !is_nested
        };
        let Some((blank, kept)) = [(b, a), (a, b)].into_iter().find(|pair| is_blank(pair.0)) else {
            let are_equal = self.bits(a)?.equals(self.bits(b)?);
            return self.path.assume(are_equal).map(|()| true);
        };
        let roles = std::mem::take(&mut self.entry_mut(blank).roles);
        self.entry_mut(blank).same_as = Some(kept);
        self.entry_mut(kept).roles.extend(roles);
        if self.node(kept).is_some_and(|node| node.op == Op::Const) {
            self.spell_constant(kept)?;
        }
        Ok(true)
    }

    /// Adds a node that is no constant, as the rule asks.
    pub fn build(&mut self, node: Node) -> Step<Value> {
        let (name, ty) = (node.op.info().name, node.ty);
        let sorts: Vec<_> = node.operands().iter().map(|&v| self.sort(v)).collect();
        let fits = |wanted: &Vec<Sort>| wanted.iter().zip(&sorts).all(|(a, &b)| a.admits(b));
        if signatures::operands(node.op, ty).is_some_and(|lists| !lists.iter().any(fits)) {
            return Err(Stop::Fault(format!("it makes {name}.{ty} of {sorts:?}")));
        }
        let takes_lane = matches!(node.op, Op::Extractlane | Op::Insertlane);
        if takes_lane && node.imm >= (128 / ty.lane_bits()).into() {
            return Err(Stop::Fault(format!(
                "it makes {name}.{ty} of lane {}",
                node.imm
            )));
        }
        if let Some(is_safe) = self.has_safe_divisor(node, Mode::Try)? {
            let what = "it makes a pure division that may trap";
            self.path.owed.push((what, is_safe));
        }
        let value = self.known_node(node);
        let entry = self.entry_mut(value);
        entry.is_built = true;
        entry.may_fold = ty.bits() > 0 && meaning::of(node.op).is_some();
        self.effects.extend(node.op.info().effect.then_some(value));
        Ok(value)
    }

    /// Decides whether a built node was folded, as one whose first operand is a constant may be.
    fn settle_folding(&mut self, value: Value) -> Step<()> {
        if std::mem::take(&mut self.entry_mut(value).may_fold)
            && let Some(node) = self.node(value)
            && self.is_constant(node.args[0], Mode::Try)?
            && self.path.matches(Mode::Try)?
        {
            let bits = self.bits(value)?;
            let entry = self.entry_mut(value);
            (entry.node, entry.bits) = (Some(Node::new(Op::Const, node.ty, &[])), Some(bits));
        }
        Ok(())
    }

    /// These values, and all that they are known to be computed from.
    pub fn reached_from(&self, tops: &[Value]) -> FxHashSet<Value> {
        let (mut reached, mut pending) = (FxHashSet::default(), tops.to_vec());
        while let Some(value) = pending.pop() {
            if value != NOTHING && reached.insert(self.find(value)) {
                pending.extend(self.node(value).iter().flat_map(|node| node.args));
            }
        }
        reached
    }

    fn filler_for(&self, value: Value) -> Option<Filler> {
        (self.filled.contains(&self.find(value))).then_some(self.filler)
    }

    pub fn bits(&mut self, value: Value) -> Step<Bits<'a>> {
        let key = (self.find(value), self.filler_for(value));
        if let Some(bits) = (self.entry(value).bits).or(self.computed.get(&key).copied()) {
            return Ok(bits);
        }
        let ty = self.sort(value).example();
        if ty == Type::Void {
            return Err(Stop::Fault("it reads a node that has no value".to_owned()));
        }
        if let Some(node) = self.node(value) {
            let bits = self.compute(value, node)?;
            self.computed.insert(key, bits);
            return Ok(bits);
        }
        let bits = match self.is_condition(value) {
            true => self.path.any(1).zext(8),
            false => self.path.terms.variable(meaning::width_of(ty), ty),
        };
        self.entry_mut(value).bits = Some(bits);
        Ok(bits)
    }

    fn inputs(&mut self, value: Value, node: Node) -> Step<Inputs<'a>> {
        let args = node.operands().iter().map(|&operand| self.bits(operand));
        let (args, domain) = (args.collect::<Step<_>>()?, self.path.terms);
        domain.filler.set(self.filler_for(value));
        Ok(Inputs { node, domain, args })
    }

    fn compute(&mut self, value: Value, node: Node) -> Step<Bits<'a>> {
        match meaning::of(node.op) {
            Some(meaning) => Ok(meaning(&self.inputs(value, node)?)),
            None => self.effect(value)?.value.ok_or_else(|| meaningless(node)),
        }
    }

    pub fn effect(&mut self, value: Value) -> Step<Effect<'a>> {
        let node = self.open(value)?;
        effects::effect(&self.inputs(value, node)?).ok_or_else(|| meaningless(node))
    }
}

fn meaningless(node: Node) -> Stop {
    Stop::Unmodelled(format!("it makes `{}`", node.op.info().name))
}
