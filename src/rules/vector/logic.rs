//! Complements, and truth tables for `vpternlog`.

use crate::dag::{Immediate, Node, Op, Value};
use crate::rules::Rewriter;
use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use smallvec::SmallVec;

/// The columns of a truth table that stand for the first, second and third operand.
const COLUMNS: [u8; 3] = [0xf0, 0xcc, 0xaa];
const MAX_DEPTH: u32 = 4;

type Leaves = SmallVec<[Value; 4]>;

impl Rewriter<'_, '_> {
    pub fn are_complements(&self, a: Value, b: Value) -> bool {
        let (first, second) = (self.graph.node(a), self.graph.node(b));
        let complement = match first.op {
            // One order only, so that choices by the same pair share a constant.
            Op::Const => {
                return second.op == Op::Const
                    && first.imm == !second.imm
                    && first.imm < second.imm;
            }
            Op::Icmp => first.imm::<IntCC>().complement().pack(),
            Op::Fcmp => first.imm::<FloatCC>().complement().pack(),
            _ => return self.inverted(b) == Some(a),
        };
        second == first.with(complement) || self.inverted(b) == Some(a)
    }

    pub fn merged_logic(&mut self, root: Value) -> Option<Value> {
        let node = self.graph.node(root);
        if self.lacks(Op::Ternlog, node.ty) {
            return None;
        }
        let mut leaves = self.leaves_below(root, &Leaves::new(), MAX_DEPTH)?;
        if leaves.is_empty()
            || node
                .operands()
                .iter()
                .all(|operand| leaves.contains(operand))
        {
            return None;
        }
        // The first operand is overwritten, and the last may be memory.
        leaves.sort_by_key(|&leaf| (self.is_constant(leaf), self.graph.uses(leaf) > 1));
        while leaves.len() < 3 {
            leaves.insert(0, leaves[0]);
        }
        let table = u64::from(self.truth_table(root, &leaves));
        Some(self.add(Node::new(Op::Ternlog, node.ty, &leaves).with(table)))
    }

    /// Adds the inputs of a logic node to `known`, looking through as much further logic
    /// as keeps them to three.
    fn leaves_below(&self, value: Value, known: &Leaves, depth: u32) -> Option<Leaves> {
        let node = self.graph.node(value);
        let mut leaves = known.clone();
        for &operand in node.operands() {
            if self.all_ones_constant(operand).is_none() && !leaves.contains(&operand) {
                leaves.push(operand);
            }
        }
        for &operand in node.operands() {
            let is_logic = matches!(
                self.graph.op(operand),
                Op::Band | Op::Bor | Op::Bxor | Op::Andn | Op::Ternlog
            );
            if depth > 0 && is_logic && self.graph.ty(operand).is_vector() && self.one_use(operand)
            {
                let others = leaves.iter().copied().filter(|&leaf| leaf != operand);
                leaves =
                    (self.leaves_below(operand, &others.collect(), depth - 1)).unwrap_or(leaves);
            }
        }
        (leaves.len() <= 3).then_some(leaves)
    }

    fn truth_table(&self, value: Value, leaves: &[Value]) -> u8 {
        if let Some(index) = leaves.iter().position(|&leaf| leaf == value) {
            return COLUMNS[index];
        }
        let node = self.graph.node(value);
        let operand = |index: usize| self.truth_table(node.args[index], leaves);
        match node.op {
            Op::Band => operand(0) & operand(1),
            Op::Bor => operand(0) | operand(1),
            Op::Bxor => operand(0) ^ operand(1),
            Op::Andn => !operand(0) & operand(1),
            Op::Ternlog => {
                let columns = [0, 1, 2].map(operand);
                let entry = |row: u8| columns.iter().fold(0, |entry, c| entry << 1 | c >> row & 1);
                (0..8)
                    .map(|row| (node.imm as u8 >> entry(row) & 1) << row)
                    .sum()
            }
            // The one input that is not a leaf is all ones.
            _ => u8::MAX,
        }
    }
}
