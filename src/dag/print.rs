//! The graph as text.

use super::{Graph, NOTHING, Op, Value};
use crate::types::Type;
use cranelift_codegen::entity::SecondaryMap;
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
        let operands: Vec<_> = self.operands(value).map(|v| v.to_string()).collect();
        let line = format!("{value} = {} {}", self.label(value), operands.join(", "));
        line.trim_end().to_string()
    }

    /// The live nodes of each block in source order. Constants are in the entry block.
    pub fn by_block(&self) -> SecondaryMap<crate::cfg::Block, Vec<Value>> {
        let mut order = self.postorder();
        order.sort_by_key(|&value| self.place(value).position);
        let mut blocks = SecondaryMap::<_, Vec<_>>::new();
        for value in order.into_iter().filter(|&value| value != NOTHING) {
            blocks[self.place(value).block].push(value);
        }
        blocks
    }
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let nodes = self.by_block();
        for block in self.cfg.blocks() {
            writeln!(f, "{block}:")?;
            for &value in &nodes[block] {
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
