//! Puts byte origins to the shuffle search, and its answer into the graph.

use crate::analysis::KnownBits;
use crate::analysis::lanes::{Origin, Origins};
use crate::dag::{Access, Node, Op, Value};
use crate::rules::Rewriter;
use crate::shuffle::{Action, Instruction, Kind, Mask, Pick, Plan, Request, Source};
use crate::types::Type::{self, *};
use iced_x86::CpuidFeature;
use smallvec::SmallVec;

/// The most actions, sources included, of a plan whose result is merged again.
const SHORT_PLAN: usize = 4;

/// A request, and the values that its sources stand for.
pub struct Problem {
    pub request: Request,
    pub values: SmallVec<[Value; 4]>,
}

impl Rewriter<'_, '_> {
    /// `None` if there are too many sources. `is_spent` says that nothing else needs a value.
    pub(super) fn problem(
        &mut self,
        origins: &Origins,
        is_spent: impl Fn(&Self, Value) -> bool,
    ) -> Option<Problem> {
        let mut request = Request {
            want: Mask::ANY,
            sources: SmallVec::new(),
            constant: [0; 16],
            float: false,
        };
        let mut values = SmallVec::<[Value; 4]>::new();
        // Among equal plans the search overwrites the first source, which is then the oldest.
        let mut sources = origins.sources();
        sources.sort_unstable();
        for value in sources {
            let used = origins.used(value);
            let zeros = self.known_in_lanes(value).zeros.to_le_bytes();
            if (0..16).all(|i| used >> i & 1 == 0 || zeros[i] == 0xff) {
                continue;
            }
            if values.len() == Pick::CONSTANT_SOURCE {
                return None;
            }
            let ty = self.graph.ty(value);
            request.float |= ty.is_float();
            request.sources.push(Source {
                holds: self.holds(
                    value,
                    values.len(),
                    origins.0.contains(&Origin::Constant(0)),
                ),
                nonnegative: (0..16).fold(0, |set, i| set | u16::from(zeros[i] >> 7) << i),
                gpr: ty.in_gpr().then_some(ty),
                load: self.foldable_size(value).filter(|_| is_spent(self, value)),
                stays: !is_spent(self, value),
            });
            values.push(value);
        }
        let name = |value, index: u8| match values.iter().position(|&other| other == value) {
            Some(source) => request.sources[source].holds[index.into()],
            None => Pick::ZERO,
        };
        request.want = Mask::from_fn(|i| match origins.0[i] {
            Origin::Any => Pick::ANY,
            Origin::Constant(0) => Pick::ZERO,
            Origin::Constant(byte) => {
                request.constant[i] = byte;
                Pick::byte(16 * Pick::CONSTANT_SOURCE + i)
            }
            Origin::Byte(value, index) => name(value, index),
            Origin::Sign(value, index) => name(value, index).sign(),
        });
        Some(Problem { request, values })
    }

    /// Names the bytes of a source, so that those known to be equal can stand for each other.
    fn holds(&mut self, value: Value, source: usize, wants_zeros: bool) -> Mask {
        let (node, known) = (self.graph.node(value), self.known_in_lanes(value));
        let (zeros, repeats) = (known.zeros.to_le_bytes(), known.repeats.to_le_bytes());
        let above = match node.ty {
            I32 | I64 => Pick::ZERO,
            I8 | I16 if wants_zeros => Pick::ZERO,
            F32 | F64 if node.op == Op::Load => Pick::ZERO,
            _ => Pick::ANY,
        };
        let mut holds = Mask::of_source(source);
        for i in 0..16 {
            holds[i] = match repeats[i] & 0x7f == 0x7f {
                _ if i >= node.ty.bytes() as usize => above,
                _ if zeros[i] == 0xff => Pick::ZERO,
                true if i > 0 && repeats[i - 1] & 0x80 != 0 => holds[i - 1].sign(),
                true => holds[i].sign(),
                false => holds[i],
            };
        }
        holds
    }

    /// What is known about a value, with the range of a clamp, which takes two nodes to see.
    /// A truncation of such lanes is a pack.
    fn known_in_lanes(&mut self, value: Value) -> KnownBits {
        let (known, outer) = (self.known(value), self.graph.node(value));
        let inner = self.graph.node(outer.args[0]);
        let clamps = matches!(
            (outer.op, inner.op),
            (Op::Smin, Op::Smax) | (Op::Smax, Op::Smin)
        );
        if !clamps || outer.ty != inner.ty || !outer.ty.is_vector() {
            return known;
        }
        // The result lies between the bounds, so it starts with the bits that they share.
        let [a, b] = [outer, inner].map(|node| self.known(node.args[1]));
        known.also(KnownBits::lanewise(outer.ty, [a, b], |[a, b]| {
            let signs = KnownBits::with_sign_bits(a.width, a.sign_bits().min(b.sign_bits()));
            signs.also(KnownBits::at_most(a.width, a.possible() | b.possible()))
        }))
    }

    /// The size of a load that an instruction here could take as its operand.
    pub(super) fn foldable_size(&self, value: Value) -> Option<usize> {
        let node = self.graph.node(value);
        let size = node.ty.bytes() as usize;
        let allowed = || size < 16 || self.has(CpuidFeature::AVX) || node.imm::<Access>().aligned;
        (node.op == Op::Load && self.is_local(value) && allowed()).then_some(size)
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
    pub(super) fn build_shuffle(&mut self, problem: &Problem, plan: &Plan) -> Option<Value> {
        let Problem { request, values } = problem;
        if values.len() > 2
            || values
                .iter()
                .any(|&value| !self.graph.ty(value).is_vector())
        {
            return None;
        }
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
