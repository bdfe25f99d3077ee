//! The graph as text.

use super::{Graph, Op, Value};
use crate::cfg::Block;
use crate::types::Type;
use std::fmt;

impl Graph {
    /// The operation with its type and immediates, as in `icmp.i8 slt`.
    pub fn label(&self, value: Value) -> String {
        let node = self.node(value);
        let mut label = node.op.info().name.to_string();
        if node.ty != Type::Void {
            label += &format!(".{}", node.ty);
        }
        match node.op.info().immediates {
            [] => label,
            [only] => format!("{label} {}", only(node.imm)),
            [first, second, ..] => {
                let (low, high) = node.imm_pair();
                format!("{label} {} {}", first(low), second(high))
            }
        }
    }

    /// One line, as in `n7 = iadd.i32 n5, n6`.
    pub fn describe(&self, value: Value) -> String {
        let operands: Vec<_> = self.inputs(value).iter().map(Value::to_string).collect();
        let line = format!("{value} = {} {}", self.label(value), operands.join(", "));
        line.trim_end().to_string()
    }

    /// The live parameters and nodes of a block. Constants are in the entry block.
    pub fn contents(&self, block: Block) -> Vec<Value> {
        let values = self.values().skip(1);
        let values = values.take(if block == Block::ENTRY { self.len() } else { 0 });
        let floating = values.filter(|&value| self.op(value).floats() && self.is_live(value));
        let params = self.live_params(block).into_iter();
        params.chain(floating).chain(self.nodes(block)).collect()
    }
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for block in self.cfg.blocks() {
            match &self.cfg[block].preds[..] {
                [] | [_] => writeln!(f, "{block}:")?,
                preds => writeln!(f, "{block}: from {preds:?}")?,
            }
            for value in self.contents(block) {
                write!(f, "    {}", self.describe(value))?;
                if matches!(self.op(value), Op::Jump | Op::Brif | Op::Jcc | Op::BrTable) {
                    write!(f, " -> {:?}", self.cfg[block].succs)?;
                }
                writeln!(f)?;
            }
        }
        Ok(())
    }
}
