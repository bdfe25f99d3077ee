//! The terms of `isle/combine/load_fields.isle`.

use crate::analysis::memory::{self, Location};
use crate::dag::{Op, Value};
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
        let [first, second] = [low, high].map(|half| Location::of(self.graph, self.job, half));
        let last = memory::last_of_run(self.graph, [low, high])?;
        (last == high && first.distance_to(&second) == Some(8))
            .then(|| self.reload(Type::I8X16, low, 0))
    }
}
