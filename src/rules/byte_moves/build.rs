//! Puts the answer of the shuffle search into the graph.

use super::problem::Problem;
use crate::dag::{Node, Op, Value};
use crate::rules::Rewriter;
use crate::shuffle::{Action, Instruction, Kind, Pick, Plan, Source};
use crate::types::Type::{self, *};
use smallvec::SmallVec;

/// The most actions, sources included, of a plan whose result is merged again.
const SHORT_PLAN: usize = 4;

impl Rewriter<'_, '_> {
    /// Before lowering that is a single `shuffle`, and so not always possible.
    pub(super) fn build(&mut self, problem: &Problem, plan: &Plan) -> Option<Value> {
        match self.before_lowering() {
            true => self.build_shuffle(problem, plan),
            false => Some(self.build_plan(problem, plan)),
        }
    }

    /// Whether one `shuffle` can take bytes from all of these.
    pub(super) fn fit_one_shuffle(&self, sources: &[Value]) -> bool {
        sources.len() <= 2
            && sources
                .iter()
                .all(|&value| self.graph.ty(value).is_vector())
    }

    pub(super) fn build_plan(&mut self, problem: &Problem, plan: &Plan) -> Value {
        let mut built = SmallVec::<[Value; 8]>::new();
        for action in &plan.actions {
            let value = match *action {
                Action::Source(index) => {
                    self.as_vector(problem.values[index], &problem.request.sources[index])
                }
                Action::Constant(bits) => self.graph.add_constant(I8X16, bits),
                Action::Run(instruction, [a, b]) => {
                    let second = match (instruction.op, plan.actions[b]) {
                        (Op::Insertlane, Action::Source(index)) => problem.values[index],
                        _ => built[b],
                    };
                    self.build_instruction(instruction, [built[a], second], problem.request.float)
                }
            };
            built.push(value);
        }
        // The last node of a long plan is not worth another look either.
        let inner = built.len() - usize::from(built.len() <= SHORT_PLAN);
        for (&value, action) in built[..inner].iter().zip(&plan.actions) {
            if matches!(action, Action::Run(..)) && !self.graph.is_live(value) {
                self.facts.shuffles.inner_nodes.insert(value);
            }
        }
        built[built.len() - 1]
    }

    fn as_vector(&mut self, value: Value, source: &Source) -> Value {
        let scalar = self.graph.ty(value);
        let (op, ty, lane) = match scalar.vector() {
            None => return value,
            Some(ty) if source.holds[15] != Pick::ZERO => (Op::InVector, ty, value),
            Some(I8X16 | I16X8) => {
                let extended = self.add(Node::new(Op::Uextend, I32, &[value]));
                (Op::ScalarToVector, I32X4, extended)
            }
            Some(ty) => (Op::ScalarToVector, ty, value),
        };
        self.add(Node::new(op, ty, &[lane]))
    }

    fn build_instruction(
        &mut self,
        instruction: Instruction,
        [a, b]: [Value; 2],
        float: bool,
    ) -> Value {
        let Instruction { op, ty, control } = instruction;
        let mut constant = |ty: Type| self.graph.add_constant(ty, control);
        let node = match op {
            Op::Ishl | Op::Ushr | Op::Sshr => Node::new(op, ty, &[a, constant(I8)]),
            Op::Band | Op::X86Pshufb => Node::new(op, ty, &[a, constant(ty)]),
            Op::Pblendv => Node::new(op, ty, &[a, b, constant(ty)]),
            Op::Vpermi2b => Node::new(op, ty, &[constant(ty), a, b]),
            _ => {
                // These serve both kinds of lane, and their type tells later shuffles which it is.
                let serves_both = matches!(op, Op::Pshufd | Op::Shufps | Op::Insertps)
                    || (op, ty) == (Op::Broadcast, I32X4);
                let ty = if serves_both {
                    [I32X4, F32X4][usize::from(float)]
                } else {
                    ty
                };
                Node::new(op, ty, &[a, b][..instruction.arity()]).with(control)
            }
        };
        self.add(node)
    }

    /// A generic node with the bytes of a plan, if one is enough.
    fn build_shuffle(&mut self, problem: &Problem, plan: &Plan) -> Option<Value> {
        let Problem { request, values } = problem;
        self.fit_one_shuffle(values).then_some(())?;
        if plan.actions.len() == 1 {
            return Some(self.build_plan(problem, plan));
        }
        let (mut indices, mut constant) = ([0x80; 16], [0; 16]);
        for (i, index) in indices.iter_mut().enumerate() {
            let (Kind::Byte(number) | Kind::Sign(number)) = plan.holds[i].kind() else {
                continue;
            };
            *index = match request.sources.get(number / 16) {
                Some(source) => number / 16 * 16 + source.holds.locate(&plan.holds, i)?,
                None if values.len() == 1 => {
                    constant[i] = request.constant[number % 16];
                    16 + i
                }
                None => return None,
            } as u8;
        }
        let second = match u128::from_le_bytes(constant) {
            0 => *values.last()?,
            bits => self.graph.add_constant(I8X16, bits),
        };
        let node = Node::new(Op::Shuffle, I8X16, &[values[0], second]);
        Some(self.add(node.with(u128::from_le_bytes(indices))))
    }
}
