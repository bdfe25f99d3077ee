//! Finds the address mode that absorbs the most of a sum.

use super::Rewriter;
use crate::dag::{Access, Node, Op, Value};
use crate::types::Type;

/// How many levels of a sum are looked into. Each may be tried in two orders.
const MAX_DEPTH: u32 = 4;

/// A value with this many users, such as the start of a heap, is in a register anyway.
const COMMON_BASE_USES: u32 = 6;

/// `base + (index << shift) + disp`, as far as it is filled.
#[derive(Clone, Copy, Default)]
struct Mode {
    base: Option<Value>,
    index: Option<Value>,
    shift: u64,
    disp: i32,
    /// The instructions that the mode makes needless, less those that it adds.
    saved: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// Part of a memory operand, where arithmetic is free even if others need it too.
    Memory,
    /// A `lea`, which must pay for itself.
    Value,
}

struct Matcher<'r, 'a, 'o> {
    rewriter: &'r mut Rewriter<'a, 'o>,
    ty: Type,
    purpose: Purpose,
}

impl Rewriter<'_, '_> {
    pub fn address_mode(&mut self, pointer: Value, access: Access) -> Option<Value> {
        if self.graph.op(pointer) == Op::Address {
            return None;
        }
        let start = Mode {
            disp: access.offset,
            ..Mode::default()
        };
        let mut matcher = Matcher {
            rewriter: self,
            ty: Type::I64,
            purpose: Purpose::Memory,
        };
        let mode = matcher.absorb(start, pointer, 0)?;
        if mode.base == Some(pointer) {
            return None;
        }
        Some(matcher.node(Op::Address, mode))
    }

    /// No rule rewrites a masked access, since what it reads has no meaning to prove.
    pub fn give_masked_accesses_modes(&mut self) {
        let is_masked =
            |&value: &Value| matches!(self.graph.op(value), Op::MaskedLoad | Op::MaskedStore);
        for access in Vec::from_iter(self.graph.all_nodes().filter(is_masked)) {
            (self.root, self.place) = (access, self.graph.place(access));
            if let Some(mode) = self.address_mode(self.graph.args(access)[1], Access::of_table()) {
                self.graph.set_input(access, 1, mode);
            }
        }
    }

    pub fn without_offset(&self, access: Access) -> Access {
        Access {
            offset: 0,
            ..access
        }
    }

    /// Whether a sum goes back to where one of its operands came from, which is one `add`.
    fn updates_in_place(&self, sum: Value) -> bool {
        let graph = &*self.graph;
        let is_spent_load = |&load: &Value| graph.op(load) == Op::Load && graph.uses(load) == 1;
        let load = graph
            .operands(sum)
            .find(is_spent_load)
            .filter(|_| graph.uses(sum) == 1);
        load.zip(graph.users(sum).next())
            .is_some_and(|(load, store)| {
                // The store has its address mode already, and the load not yet.
                let [pointer, mode] = [graph.args(load)[0], graph.args(store)[1]];
                let base = |address| {
                    if matches!(graph.op(address), Op::Address | Op::Iadd) {
                        graph.args(address)[0]
                    } else {
                        address
                    }
                };
                graph.op(store) == Op::Store && base(pointer) == base(mode)
            })
    }

    pub fn as_lea(&mut self, value: Value) -> Option<Value> {
        let graph = &*self.graph;
        let may_save = |operand| {
            graph.uses(operand) == 1 && graph.op(operand).is_pure() && !graph.op(operand).floats()
                || graph.op(operand) == Op::StackAddr
        };
        if !graph.operands(value).any(may_save)
            || self.job.hurries()
            || self.updates_in_place(value)
        {
            return None;
        }
        let mut matcher = Matcher {
            ty: self.graph.ty(value),
            rewriter: self,
            purpose: Purpose::Value,
        };
        let mode = matcher.take_apart(Mode::default(), value, 0)?;
        (mode.saved >= 2).then(|| matcher.node(Op::Lea, mode))
    }

    pub fn lea_factor(&self, factor: u64) -> Option<u64> {
        matches!(factor, 3 | 5 | 9).then(|| (factor - 1).ilog2().into())
    }
}

impl Matcher<'_, '_, '_> {
    fn node(&mut self, op: Op, mut mode: Mode) -> Value {
        // Without a base the encoding needs four bytes of displacement.
        if mode.base.is_none() && mode.shift == 1 {
            (mode.base, mode.shift) = (mode.index, 0);
        }
        let graph = &self.rewriter.graph;
        let is_slot = |value: Option<Value>| value.is_some_and(|v| graph.op(v) == Op::StackAddr);
        if mode.shift == 0 && (mode.base.is_none() || is_slot(mode.index)) {
            std::mem::swap(&mut mode.base, &mut mode.index);
        }
        let absent = self.rewriter.int(self.ty, 0);
        let operands = [mode.base, mode.index].map(|part| part.unwrap_or(absent));
        let disp = i64::from(mode.disp) as u64;
        (self.rewriter).add(Node::new(op, self.ty, &operands).with_pair(mode.shift, disp))
    }

    /// Adds `value` to the mode: in parts if they fit, or else as one register.
    fn absorb(&mut self, mode: Mode, value: Value, depth: u32) -> Option<Mode> {
        if let Some(k) = self.rewriter.lane_constant(value)
            && let Some(mode) = self.displace(mode, k)
        {
            return Some(mode);
        }
        if depth < MAX_DEPTH
            && self.may_take_apart(value)
            && let Some(mode) = self.take_apart(mode, value, depth)
        {
            return Some(mode);
        }
        self.register(mode, value)
    }

    fn may_take_apart(&self, value: Value) -> bool {
        match self.purpose {
            Purpose::Value => self.rewriter.one_use(value),
            // In a loop, two invariant registers would stay occupied in place of one.
            Purpose::Memory => {
                let [a, b, _] = self.rewriter.graph.node(value).args;
                !self.rewriter.is_outside_loop(value)
                    || self.rewriter.is_constant(b)
                    || self.is_common_base(a)
                    || self.is_common_base(b)
            }
        }
    }

    fn is_common_base(&self, value: Value) -> bool {
        let graph = &self.rewriter.graph;
        graph.uses(value) >= COMMON_BASE_USES && graph.ty(value) == Type::I64
    }

    fn register(&self, mut mode: Mode, value: Value) -> Option<Mode> {
        mode.saved += u32::from(self.rewriter.graph.op(value) == Op::StackAddr);
        match (mode.base, mode.index) {
            (None, _) => mode.base = Some(value),
            (_, None) => mode.index = Some(value),
            _ => return None,
        }
        Some(mode)
    }

    /// At 32 bits or fewer the sum wraps, so every displacement fits.
    fn displace(&self, mode: Mode, k: u64) -> Option<Mode> {
        let sum = self.ty.signed(k.wrapping_add(mode.disp as u64).into());
        let disp = sum.try_into().ok()?;
        Some(Mode { disp, ..mode })
    }

    fn take_apart(&mut self, mode: Mode, value: Value, depth: u32) -> Option<Mode> {
        let Node { op, args, .. } = self.rewriter.graph.node(value);
        let [a, b, _] = args;
        let inner = Mode {
            saved: mode.saved + 1,
            ..mode
        };
        match (op, self.rewriter.lane_constant(b)) {
            (Op::Iadd | Op::Bor, _) if self.is_sum(op, a, b) => self.sum(inner, a, b, depth + 1),
            (Op::Isub, Some(k)) => {
                self.absorb(self.displace(inner, k.wrapping_neg())?, a, depth + 1)
            }
            (Op::Ishl, Some(count)) => self.product(inner, value, a, 1 << count),
            (Op::Imul, Some(k)) if !self.rewriter.is_wide_product(value) => {
                self.product(inner, value, a, k)
            }
            (Op::Band, Some(mask)) => self.masked_shift(mode, value, a, mask),
            (Op::Uextend, _) => self.extended(mode, value, a, depth),
            _ => None,
        }
    }

    /// A sum whose flags are in use is computed anyway, so a `lea` gains nothing from it.
    fn is_sum(&mut self, op: Op, a: Value, b: Value) -> bool {
        match op {
            Op::Iadd => {
                self.purpose == Purpose::Memory
                    || !self.rewriter.has_partner(Op::AddFlags, Type::Flags, a, b)
            }
            Op::Bor => self.rewriter.are_disjoint(a, b),
            _ => false,
        }
    }

    fn sum(&mut self, mode: Mode, a: Value, b: Value, depth: u32) -> Option<Mode> {
        let is_taken = |part: Option<Value>| u32::from(part.is_some());
        let needs_register = |operand| u32::from(!self.rewriter.is_constant(operand));
        if is_taken(mode.base) + is_taken(mode.index) + needs_register(a) + needs_register(b) > 2 {
            return None;
        }
        let mut in_order = |first, second| {
            let mode = self.absorb(mode, first, depth)?;
            self.absorb(mode, second, depth)
        };
        (in_order(a, b).or_else(|| in_order(b, a)))
            .or_else(|| self.register(self.register(mode, a)?, b))
    }

    /// Splits `value` into `x + k`.
    fn plus_constant(&mut self, value: Value) -> Option<(Value, u64)> {
        let Node { op, args, .. } = self.rewriter.graph.node(value);
        let k = self.rewriter.lane_constant(args[1])?;
        match op {
            Op::Isub => Some((args[0], k.wrapping_neg())),
            _ => self.is_sum(op, args[0], args[1]).then_some((args[0], k)),
        }
    }

    /// Adds `whole`, which is `x * factor`.
    fn product(&mut self, mut mode: Mode, whole: Value, mut x: Value, factor: u64) -> Option<Mode> {
        if mode.index.is_some() {
            return None;
        }
        if self.may_take_apart(x)
            && let Some((inner, k)) = self.plus_constant(x)
            && let Some(displaced) = self.displace(mode, k.wrapping_mul(factor))
        {
            (mode, x) = (displaced, inner);
            mode.saved += 1;
        }
        let shift = u64::from(factor.trailing_zeros().min(3));
        let rest = factor >> shift;
        if let (Some(shift), None) = (self.rewriter.lea_factor(factor), mode.base) {
            (mode.base, mode.index, mode.shift) = (Some(x), Some(x), shift);
        } else if rest == 1 {
            (mode.index, mode.shift) = (Some(x), shift);
        } else if self.rewriter.lea_factor(rest).is_some() && self.rewriter.one_use(whole) {
            let rest = self.rewriter.int(self.ty, rest);
            let index = self.rewriter.add(Node::new(Op::Imul, self.ty, &[x, rest]));
            (mode.index, mode.shift) = (Some(index), shift);
            // That takes a `lea` of its own, and the whole would have taken a shift too.
            mode.saved -= u32::from(shift == 0);
        } else {
            return None;
        }
        Some(mode)
    }

    /// `band(ishl(x, shift), mask)` is `band(x, mask >> shift)`, scaled.
    fn masked_shift(
        &mut self,
        mode: Mode,
        whole: Value,
        shifted: Value,
        mask: u64,
    ) -> Option<Mode> {
        let (x, shift) = self.scalable(mode, whole, shifted)?;
        let mask = self
            .rewriter
            .k_sar(self.rewriter.k_sext(self.ty, mask), shift);
        let mask = self.rewriter.int(self.ty, mask);
        let index = self.rewriter.add(Node::new(Op::Band, self.ty, &[x, mask]));
        Some(scaled(mode, index, shift))
    }

    /// Splits `shifted`, the only operand of `whole`, into a value and a shift of 1 to 3.
    fn scalable(&self, mode: Mode, whole: Value, shifted: Value) -> Option<(Value, u64)> {
        let Node { op, args, .. } = self.rewriter.graph.node(shifted);
        let shift = self.rewriter.lane_constant(args[1])?;
        let fits = op == Op::Ishl && (1..=3).contains(&shift) && mode.index.is_none();
        // A node that this search has just made has no users at all.
        let private = self.rewriter.graph.uses(whole) <= 1 && self.rewriter.one_use(shifted);
        (fits && private).then_some((args[0], shift))
    }

    /// Arithmetic leaves a zero extension only where known bits show that it cannot wrap.
    fn extended(&mut self, mode: Mode, whole: Value, narrow: Value, depth: u32) -> Option<Mode> {
        let from = self.rewriter.graph.ty(narrow);
        if let Some((x, shift)) = self.scalable(mode, whole, narrow) {
            let fits = self.rewriter.leading_zeros(from, x) >= shift;
            return fits.then(|| scaled(mode, self.extend(x), shift));
        }
        if self.rewriter.graph.uses(whole) > 1 || !self.rewriter.one_use(narrow) {
            return None;
        }
        let (x, k) = self.plus_constant(narrow)?;
        let k = self.rewriter.k_zext(from, k);
        let largest = !u128::from(self.rewriter.known_zeros(from, x)) & from.mask();
        if self.rewriter.graph.op(narrow) != Op::Bor && largest + u128::from(k) > from.mask() {
            return None;
        }
        let mut mode = self.displace(mode, k)?;
        mode.saved += 1;
        let extended = self.extend(x);
        let deeper = (depth < MAX_DEPTH).then(|| self.extended(mode, extended, x, depth + 1));
        deeper.flatten().or_else(|| self.register(mode, extended))
    }

    fn extend(&mut self, x: Value) -> Value {
        self.rewriter.add(Node::new(Op::Uextend, self.ty, &[x]))
    }
}

fn scaled(mode: Mode, index: Value, shift: u64) -> Mode {
    Mode {
        index: Some(index),
        shift,
        saved: mode.saved + 1,
        ..mode
    }
}
