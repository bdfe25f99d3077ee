//! What the nodes of the graph cost, on the scale of the shuffle search.

use super::chain::Chain;
use crate::analysis::lanes::instruction_of;
use crate::dag::{Op, Value};
use crate::machine::Form;
use crate::rules::Rewriter;
use crate::shuffle::{Instruction, cost};

/// For a node that is not an instruction, and that the search cannot make either.
const EMULATION: i32 = 3 * cost::SHUFFLE;

impl Rewriter<'_, '_> {
    /// A guess at what is saved on the operands that no byte comes from.
    pub(super) fn dropped_work(&self, chain: &Chain) -> i32 {
        let sources = chain.origins.sources();
        let operands = chain.released.iter().copied();
        let saving = |value: Value| match self.graph.op(value) {
            _ if sources.contains(&value) || chain.spent.contains(&value) => 0,
            Op::Const => 0,
            op if op.is_pure() && chain.is_spent(self.graph, value) => cost::LOGIC,
            // A node that was only looked through is not gone.
            _ => i32::from(chain.shared == 0),
        };
        operands.map(saving).max().unwrap_or(0)
    }

    pub(super) fn price_of(&mut self, values: &[Value]) -> i32 {
        values.iter().map(|&value| self.price(value)).sum()
    }

    /// What a node that moves bytes will cost, on the scale of the search.
    pub(super) fn price(&mut self, value: Value) -> i32 {
        let node = self.graph.node(value);
        let (operand, from) = (node.args[0], self.graph.ty(node.args[0]));
        let reads_load = self.graph.op(operand) == Op::Load;
        match node.op {
            Op::Ireduce => return 0,
            Op::Uextend | Op::Sextend => return if reads_load { 0 } else { cost::LOGIC },
            Op::Extractlane if node.imm == 0 && node.ty.is_float() => return 0,
            Op::Extractlane if node.imm != 0 && node.ty.is_int() => {
                return cost::TRANSFER + cost::BLEND;
            }
            Op::Extractlane | Op::LowLane | Op::Bitcast => return cost::TRANSFER,
            Op::InVector if from.is_float() => return 0,
            Op::ScalarToVector if from.is_float() && reads_load => return 0,
            Op::InVector | Op::ScalarToVector if from.in_gpr() => {
                let becomes_load =
                    self.graph.uses(operand) == 1 && self.foldable_size(operand) >= Some(4);
                let extends = node.op == Op::ScalarToVector && from.bytes() < 4 && !reads_load;
                return cost::TRANSFER * i32::from(!becomes_load)
                    + cost::LOGIC * i32::from(extends);
            }
            _ => {}
        }
        let is_split = self.is_among_pairs() && crate::shuffle::spans_halves(node.op);
        if is_split || Form::for_op(self.job.target, node.op, node.ty, from).is_none() {
            return self
                .plan_alone(value)
                .map_or(EMULATION, |(_, plan)| plan.cost);
        }
        let Some((instruction, operands)) = instruction_of(self.graph, &node) else {
            return cost::LOGIC;
        };
        if matches!(node.op, Op::Bxor | Op::Andn) {
            return cost::LOGIC;
        }
        let mut price = instruction.cost();
        for (slot, &operand) in operands[..instruction.arity()].iter().enumerate() {
            let memory = memory_size(&instruction, slot);
            price += match (self.graph.constant(operand), memory) {
                (Some(bits), _) => cost::constant(bits, memory == Some(16)),
                (None, Some(size)) => -self.saved_by_folding(operand, size),
                (None, None) => 0,
            };
        }
        price
    }

    /// Whether the instruction for `value` takes `operand` from memory.
    pub(super) fn takes_from_memory(&self, value: Value, operand: Value) -> bool {
        instruction_of(self.graph, &self.graph.node(value)).is_some_and(
            |(instruction, operands)| {
                (0..2).any(|slot| {
                    let size =
                        memory_size(&instruction, slot).filter(|_| operands[slot] == operand);
                    size.is_some_and(|size| self.saved_by_folding(operand, size) > 0)
                })
            },
        )
    }

    /// What is saved if an instruction that reads `size` bytes takes `operand` from memory.
    fn saved_by_folding(&self, operand: Value, size: usize) -> i32 {
        let node = self.graph.node(operand);
        let (load, transfer) = match node.op {
            Op::InVector | Op::ScalarToVector => (node.args[0], size < 4),
            _ => (operand, false),
        };
        let is_single = self.graph.uses(operand) == 1 && self.graph.uses(load) == 1;
        match is_single && self.foldable_size(load) == Some(size) {
            true => cost::LOAD + cost::TRANSFER * i32::from(transfer),
            false => 0,
        }
    }
}

/// How many bytes an instruction reads if this operand is memory. `bor` may take either so.
fn memory_size(instruction: &Instruction, slot: usize) -> Option<usize> {
    let (at, size) = instruction.memory()?;
    (at == slot || instruction.op == Op::Bor).then_some(size)
}
