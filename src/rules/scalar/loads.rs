//! The terms of `isle/combine/load_fields.isle`.

use crate::dag::{Access, Op, Value};
use crate::rules::Rewriter;
use crate::types::Type;

impl Rewriter<'_, '_> {
    pub fn loaded_field(&mut self, load: Value, start: u64, width: u64) -> Option<Value> {
        let whole = self.graph.ty(load);
        if self.graph.op(load) != Op::Load || !whole.in_gpr() || self.graph.uses(load) != 1 {
            return None;
        }
        let part = self.int_of_width(width).filter(|&part| part < whole)?;
        let inside = start.is_multiple_of(8) && start.saturating_add(width) <= self.bits(whole);
        (inside && self.can_reload(load, start / 8)).then(|| self.reload(part, load, start / 8))
    }

    pub fn loaded_as_vector(&mut self, value: Value) -> Option<Value> {
        let whole = self.graph.node(value);
        let [low, high, _] = whole.args;
        let private = |part| self.graph.uses(part) == 1 && self.can_reload(part, 0);
        if whole.op != Op::Iconcat || !self.one_use(value) || !private(low) || !private(high) {
            return None;
        }
        // The halves of one CLIF load have no store between them.
        let [(base, start), (other_base, middle)] = [low, high].map(|half| self.location(half));
        let adjacent = base == other_base && start.wrapping_add(8) == middle;
        (adjacent && self.graph.place(low).source == self.graph.place(high).source)
            .then(|| self.reload(Type::I8X16, low, 0))
    }

    /// The address of a load, as a value and a constant.
    fn location(&self, load: Value) -> (Value, u64) {
        let node = self.graph.node(load);
        let (mut base, mut offset) = (node.args[0], node.imm::<Access>().offset as u64);
        for _ in 0..2 {
            let sum = self.graph.node(base);
            if let (Op::Iadd, Some(k)) = (sum.op, self.lane_constant(sum.args[1])) {
                (base, offset) = (sum.args[0], offset.wrapping_add(k));
            }
        }
        (base, offset)
    }
}
