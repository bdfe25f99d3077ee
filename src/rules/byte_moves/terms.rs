//! The small terms of the shuffle rules.

use crate::analysis::lanes::is_horizontal;
use crate::dag::{Node, Op, Value};
use crate::rules::Rewriter;
use crate::types::Type::I8X16;

impl Rewriter<'_, '_> {
    #[inline]
    pub fn widening(&self, op: Op) -> Option<Op> {
        use Op::*;
        matches!(op, UwidenLow | UwidenHigh | SwidenLow | SwidenHigh).then_some(op)
    }

    #[inline]
    pub fn narrowing(&self, op: Op) -> Option<Op> {
        matches!(op, Op::Snarrow | Op::Unarrow | Op::Uunarrow).then_some(op)
    }

    #[inline]
    pub fn horizontal(&self, op: Op) -> Option<Op> {
        is_horizontal(op).then_some(op)
    }

    pub fn looked_up(&mut self, table: Value, indices: Value) -> Value {
        let mut result = self.int(I8X16, 0);
        for index in 0..16 {
            let (entry, key) = (self.spread_byte(index, table), self.int(I8X16, index));
            let matches = self.add(Node::new(Op::Pcmpeq, I8X16, &[indices, key]));
            let found = self.add(Node::new(Op::Band, I8X16, &[matches, entry]));
            result = match index {
                0 => found,
                _ => self.add(Node::new(Op::Bor, I8X16, &[result, found])),
            };
        }
        result
    }
}
