//! Bounds what one function spends on moving bytes, and lowers a shuffle once that is spent.

use crate::dag::{Node, Op, Value};
use crate::rules::Rewriter;
use crate::shuffle::{Instruction, Kind, Mask, Pick, cost};
use crate::types::Type::I8X16;
use iced_x86::CpuidFeature::SSSE3;

/// A function's budget is so much, and so much more for each of its instructions. The unit is
/// about one instruction that the search simulates.
const FREE_EFFORT: usize = 32_000;
const EFFORT_PER_INST: usize = 8;

/// Without optimisation, the budget is divided by this.
const UNOPTIMISED_SHARE: usize = 8;

/// The effort of following 16 bytes through one node.
const LOOK: usize = 2;

/// An index that gives zero, in a `shuffle` and in a `pshufb`.
const NO_BYTE: u8 = 0x80;

impl Rewriter<'_, '_> {
    pub(super) fn has_effort_left(&self) -> bool {
        let budget = FREE_EFFORT + EFFORT_PER_INST * self.job.func.dfg.num_insts();
        let share = match self.job.optimizes() {
            true => 1,
            false => UNOPTIMISED_SHARE,
        };
        self.facts.shuffles.effort < budget / share
    }

    /// Pays for a look at one node, if the budget allows.
    pub(super) fn look(&mut self) -> Option<()> {
        self.facts.shuffles.effort += LOOK;
        self.has_effort_left().then_some(())
    }

    /// Lowers a `shuffle` or a constant `swizzle` with a search for short sequences only.
    /// Without SSSE3 a `shuffle` may stay, for emission to spell out word by word.
    pub(super) fn plain_shuffle(&mut self, value: Value) -> Option<Value> {
        let most = match self.has(SSSE3) {
            true => cost::SHUFFLE + cost::POOL,
            false => 4 * cost::SHUFFLE,
        };
        if let Some(problem) = self.problem_alone(value)
            && let Some(plan) = self.search(&problem, Some(most + 1))
        {
            return Some(self.build_plan(&problem, &plan));
        }
        let node = self.graph.node(value);
        let [a, b, _] = node.args;
        if node.op == Op::Swizzle {
            let swizzle = Instruction::new(Op::Swizzle, I8X16, self.graph.constant(b)?);
            let indices = indices_into(0, &swizzle.picks()?);
            return Some(self.add(Node::new(Op::Shuffle, I8X16, &[a, a]).with(indices)));
        }
        self.has(SSSE3).then_some(())?;
        let picks = crate::shuffle::picks(&node)?;
        let parts = [(0, a), (1, b)].map(|(operand, table)| {
            let indices = self
                .graph
                .add_constant(I8X16, indices_into(operand, &picks));
            self.add(Node::new(Op::X86Pshufb, I8X16, &[table, indices]))
        });
        Some(self.add(Node::new(Op::Bor, node.ty, &parts)))
    }
}

/// The indices that take an operand's bytes to where `picks` has them, among zeros.
fn indices_into(operand: usize, picks: &Mask) -> u128 {
    u128::from_le_bytes(picks.0.map(|pick: Pick| match pick.kind() {
        Kind::Byte(number) if number / 16 == operand => number as u8 % 16,
        _ => NO_BYTE,
    }))
}
