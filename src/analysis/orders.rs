//! Whether a comparison is decided at a place, given the branches above it.

use super::passed::MAX_EDGES;
use super::ranges::MAX_DEPTH;
use super::{Facts, Range, View};
use crate::cfg::Block;
use crate::dag::{Graph, NOTHING, Op, Place, Value};
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};

/// How many values may stand between the two that are compared.
const MAX_LINKS: u32 = 2;

/// How far a query searches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// The tests of the values themselves.
    Tests,
    /// Also the ranges of what they are made of.
    Ranges,
    /// Also chains of comparisons and the course of counters, which decide the checks in loops.
    Chains,
}

/// The ways in which two integers may be ordered: equal, or each view's order apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Orders(pub(super) u8);

const EQUAL: u8 = 1;
/// By view. The other bits say that the first is the greater.
const LESS: [u8; 2] = [0b00110, 0b01010];
const ANY: u8 = 0b11111;
/// Where the two have one sign.
const VIEWS_AGREE: u8 = 0b10011;

impl Orders {
    pub fn of(cc: IntCC) -> Orders {
        let less = LESS[View::of(cc) as usize];
        Orders(match cc.unsigned() {
            IntCC::Equal => EQUAL,
            IntCC::UnsignedLessThan => less,
            IntCC::UnsignedLessThanOrEqual => less | EQUAL,
            _ => ANY & !Orders::of(cc.complement()).0,
        })
    }

    pub fn decide(self, cc: IntCC) -> Option<bool> {
        let holding = self.0 & Orders::of(cc).0;
        (holding == self.0 || holding == 0).then_some(holding != 0)
    }

    /// Of the first value to the third, given this to the second and `next` from there.
    pub(super) fn then(self, next: Orders) -> u8 {
        let sides = LESS
            .into_iter()
            .flat_map(|less| [less, ANY & !less & !EQUAL]);
        let one_way = sides.filter(|side| (self.0 | next.0) & !(side | EQUAL) == 0);
        one_way.fold(ANY, |all, side| all & (side | self.0 & next.0 & EQUAL))
    }

    pub(super) fn between(a: Range, b: Range) -> u8 {
        let mut possible = ANY;
        for view in View::BOTH {
            let (x, y, less) = (a.bounds(view), b.bounds(view), LESS[view as usize]);
            let may = |can: bool, orders: u8| if can { orders } else { 0 };
            possible &= may(x.0 < y.1, less)
                | may(x.0 <= y.1 && y.0 <= x.1, EQUAL)
                | may(x.1 > y.0, ANY & !less & !EQUAL);
        }
        let (x, y) = (a.bounds(View::Signed), b.bounds(View::Signed));
        let have_one_sign = x.0.min(y.0) >= 0 || x.1.max(y.1) < 0;
        possible & if have_one_sign { VIEWS_AGREE } else { ANY }
    }
}

/// The one condition for two that compare the same operands, joined by `band`, `bor` or `bxor`.
pub fn joint_condition(op: Op, first: IntCC, second: IntCC) -> Option<IntCC> {
    let (a, b) = (Orders::of(first).0, Orders::of(second).0);
    let joint = match op {
        Op::Band => a & b,
        Op::Bor => a | b,
        _ => a ^ b,
    };
    IntCC::all()
        .iter()
        .copied()
        .find(|&cc| Orders::of(cc).0 == joint)
}

impl Facts {
    /// Whether a value in a general register is other than zero.
    pub fn truth(&mut self, graph: &Graph, condition: Value, place: Place) -> Option<bool> {
        self.truth_with(Effort::Chains, graph, condition, place)
    }

    pub fn truth_with(
        &mut self,
        effort: Effort,
        graph: &Graph,
        condition: Value,
        place: Place,
    ) -> Option<bool> {
        let node = graph.node(condition);
        let [a, b, _] = node.args;
        if node.op == Op::Icmp && graph.ty(a).in_gpr() {
            return self.compare_with(effort, graph, node.imm(), [a, b], place);
        }
        match self.range(graph, condition, place).bounds(View::Unsigned) {
            (1.., _) => Some(true),
            (_, ..=0) => Some(false),
            _ => None,
        }
    }

    /// As [`Facts::truth`], but quick to give up where only the known bits could tell, and where
    /// little is to be expected or gained.
    pub fn truth_by_branches(
        &mut self,
        graph: &Graph,
        condition: Value,
        place: Place,
    ) -> Option<bool> {
        self.start_query(graph, place);
        self.has_leads(graph, condition, MAX_DEPTH + 1)
            .then(|| self.truth_with(effort_at(graph, place), graph, condition, place))?
    }

    fn has_leads(&self, graph: &Graph, value: Value, depth: u32) -> bool {
        use Op::*;
        let [a, b, _] = graph.args(value);
        let leads = |operand| depth > 0 && self.has_leads(graph, operand, depth - 1);
        match graph.op(value) {
            Const => depth > MAX_DEPTH,
            _ if self.conditions.has_tested(value) => true,
            Param => graph.inputs(value).len() <= MAX_EDGES && graph.block(value) != Block::ENTRY,
            Select | Remainder | Urem | Quotient | SignedQuotient | Smin | Smax | Umin | Umax => {
                true
            }
            Icmp | Iadd | Isub | Imul | Ishl | Ushr | Sshr | Band => leads(a) || leads(b),
            Ireduce | Uextend | Sextend => leads(a),
            _ => false,
        }
    }

    pub fn compare(
        &mut self,
        graph: &Graph,
        cc: IntCC,
        a: Value,
        b: Value,
        place: Place,
    ) -> Option<bool> {
        self.compare_with(Effort::Chains, graph, cc, [a, b], place)
    }

    pub fn compare_with(
        &mut self,
        effort: Effort,
        graph: &Graph,
        cc: IntCC,
        [a, b]: [Value; 2],
        place: Place,
    ) -> Option<bool> {
        self.start_query(graph, place);
        let orders = match effort {
            Effort::Tests => self.direct_orders(graph, a, b, place, 0),
            Effort::Ranges => self.direct_orders(graph, a, b, place, MAX_DEPTH),
            Effort::Chains => self.orders(graph, a, b, place, MAX_LINKS),
        };
        orders.decide(cc)
    }

    fn direct_orders(
        &mut self,
        graph: &Graph,
        a: Value,
        b: Value,
        place: Place,
        depth: u32,
    ) -> Orders {
        if a == b {
            return Orders(EQUAL);
        }
        let x = self.range_within(graph, a, place, depth);
        let mut possible = match x.is_full() && graph.op(b) != Op::Const {
            true => ANY,
            false => Orders::between(x, self.range_within(graph, b, place, depth)),
        };
        for &(cc, other) in &self.conditions.relations(graph, a, place) {
            if other == b || other == NOTHING && graph.constant(b) == Some(0) {
                possible &= Orders::of(cc).0;
            }
        }
        Orders(possible)
    }

    pub(super) fn orders(
        &mut self,
        graph: &Graph,
        a: Value,
        b: Value,
        place: Place,
        links: u32,
    ) -> Orders {
        let depth = MAX_DEPTH + links - MAX_LINKS;
        let Orders(mut possible) = self.direct_orders(graph, a, b, place, depth);
        // Ranges have said all that there is to say about a constant.
        let is_open = |possible: u8| possible.count_ones() > 1;
        if graph.op(a) == Op::Const || graph.op(b) == Op::Const || links == 0 || self.fuel == 0 {
            return Orders(possible);
        }
        for &(cc, other) in &self.conditions.relations(graph, a, place) {
            let leads_on = other != b && !matches!(graph.op(other), Op::Const | Op::Nop);
            if leads_on && cc != IntCC::NotEqual && is_open(possible) {
                let first = Orders(self.orders(graph, a, other, place, 0).0 & Orders::of(cc).0);
                possible &= first.then(self.orders(graph, other, b, place, links - 1));
            }
        }
        if is_open(possible) {
            possible &= self.orders_by_origin(graph, a, b, place, links - 1);
        }
        if is_open(possible) {
            possible &= mirrored(self.orders_by_origin(graph, b, a, place, links - 1));
        }
        Orders(possible)
    }

    /// What follows from how the first value is made.
    fn orders_by_origin(
        &mut self,
        graph: &Graph,
        a: Value,
        b: Value,
        place: Place,
        links: u32,
    ) -> u8 {
        let [inner, second, _] = graph.args(a);
        let is_alike = graph.op(a) == graph.op(b) && graph.op(a) != Op::Param;
        if !self.conditions.has_tested(b) && !graph.inputs(a).contains(&b) && !is_alike {
            return ANY;
        }
        let towards = |rises: bool, view: View| {
            let less = LESS[view as usize];
            if rises { ANY & !less & !EQUAL } else { less }
        };
        match graph.op(a) {
            Op::Iadd if let Some(k) = graph.signed_constant(second).filter(|&k| k != 0) => {
                let onward = self.orders(graph, inner, b, place, links);
                let views = View::BOTH.into_iter().filter(|_| onward.0 != ANY);
                let exact = views.filter(|&view| self.is_exact_within(graph, a, view, place, 2));
                Orders(exact.fold(ANY, |all, view| all & towards(k > 0, view))).then(onward)
            }
            op @ (Op::Uextend | Op::Sextend) if graph.op(b) == op => {
                let other = graph.args(b)[0];
                if graph.ty(inner) != graph.ty(other) {
                    return ANY;
                }
                let narrow = self.orders(graph, inner, other, place, links + 1).0;
                let may = |orders: u8, wide: u8| if narrow & orders != 0 { wide } else { 0 };
                let by_bits = may(EQUAL, EQUAL)
                    | may(LESS[0], LESS[0])
                    | may(!LESS[0] & !EQUAL, !LESS[0] & !EQUAL);
                if op == Op::Sextend {
                    narrow
                } else {
                    by_bits & VIEWS_AGREE
                }
            }
            Op::Remainder | Op::Urem if second == b => LESS[View::Unsigned as usize],
            Op::Param if graph.block(b) < graph.block(a) => {
                let preds = &graph.cfg[graph.block(a)].preds;
                if preds.len() > MAX_EDGES || !graph.cfg.dominates(graph.block(b), graph.block(a)) {
                    return ANY;
                }
                let mut on_edges = 0;
                for &pred in preds {
                    if on_edges != ANY {
                        on_edges |= self
                            .orders(graph, graph.argument(a, pred), b, graph.exit(pred), 0)
                            .0;
                    }
                }
                let Some(drift) = self.drift(graph, a, 2) else {
                    return on_edges;
                };
                let views = View::BOTH
                    .into_iter()
                    .filter(|&view| drift.furthest[view as usize].is_some());
                let moved = views.fold(ANY, |all, view| all & (towards(drift.rises, view) | EQUAL));
                on_edges
                    & Orders(moved).then(self.orders(graph, drift.start, b, drift.entry, links))
            }
            _ => ANY,
        }
    }
}

/// The test that repeats a loop is all but never decided, and outside loops a test costs little.
fn effort_at(graph: &Graph, place: Place) -> Effort {
    let cfg = &graph.cfg;
    let info = &cfg[place.block];
    let is_latch = |&succ: &Block| {
        matches!(cfg[succ].succs[..], [next] if next <= succ) && graph.is_empty(succ)
    };
    let is_tested_first = || {
        let goes_back = |&&pred: &&Block| pred >= place.block;
        let leaves = |&succ: &Block| !cfg.loop_contains(place.block, succ);
        cfg.is_header(place.block)
            && info.succs.iter().any(leaves)
            && !(info.preds.iter().filter(goes_back)).any(|&latch| graph.is_empty(latch))
    };
    match graph.op(place.before) {
        Op::Brif if info.loop_header.is_none() => Effort::Ranges,
        Op::Brif if info.succs.iter().any(is_latch) || is_tested_first() => Effort::Tests,
        _ => Effort::Chains,
    }
}

/// The orders of the second value to the first.
pub(super) fn mirrored(orders: u8) -> u8 {
    orders & EQUAL | (orders >> 1).reverse_bits() >> 4 << 1
}
