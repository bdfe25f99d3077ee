//! The meanings of the nodes that reach selection, against the instructions that they become.

use super::page::GuardedPage;
use super::{filetest_functions, rewrite};
use crate::cli::jit;
use crate::cli::setup::{LEVELS, Setup};
use crate::cond::Cond;
use crate::dag::{Node, Op};
use crate::machine::{Class, Form, Slot};
use crate::meaning::{self, Bits, Concrete, Domain, Inputs};
use crate::prove::effects::effect;
use crate::prove::sample::Sampler;
use crate::target::Target;
use crate::types::{Type, low_bits};
use iced_x86::{Code, Encoder, Instruction, MemoryOperand, OpKind, Register};
use std::collections::{BTreeMap, BTreeSet};

const TRIES: u64 = 64;

/// Where each of the meanings' flags is in RFLAGS.
const FLAG_POSITIONS: [u32; 5] = [0, 2, 6, 7, 11];

/// An index into the machine's state. The first three are also x86's register numbers.
type Place = usize;
const RAX: Place = 0;
const RCX: Place = 1;
const RDX: Place = 2;
const FLAGS: Place = 3;
const XMM0: Place = 4;
type State = [u128; 8];

/// A node, with the instructions that should compute it.
struct Case {
    node: Node,
    operand_types: Vec<Type>,
    instructions: Vec<Instruction>,
    operands: Vec<Place>,
    result: Place,
}

fn register(place: Place, bytes: u8) -> Register {
    let first = match bytes {
        1 => Register::AL,
        2 => Register::AX,
        4 => Register::EAX,
        8 => Register::RAX,
        _ => Register::XMM0,
    };
    first + (place % XMM0) as u32
}

/// The instruction of a row of the table of forms. `count` is a constant last operand.
fn from_form(form: &Form, node: Node, count: Option<u128>) -> (Instruction, Vec<Place>, Place) {
    let (mut instruction, mut places) = (Instruction::default(), Vec::new());
    instruction.set_code(form.code);
    let mut takes_count = false;
    for (index, slot) in (0..).zip(&*form.slots) {
        let (Slot::Reg(class, bytes) | Slot::RegOrMem(class, bytes)) = *slot else {
            takes_count = node.op.info().immediates.is_empty();
            instruction.set_op_kind(index, OpKind::Immediate8);
            instruction.set_immediate8(count.filter(|_| takes_count).unwrap_or(node.imm) as u8);
            continue;
        };
        // Only the last register of a form with four is the same as its first.
        let place = match class {
            _ if form.counts_in_cl && index as usize == form.slots.len() - 1 => RCX,
            Class::Gpr => [RAX, RDX, RCX][index as usize],
            Class::Xmm => XMM0 + 1 + index as usize % 3,
        };
        instruction.set_op_register(index, register(place, bytes));
        places.push(place);
    }
    let result = if node.ty == Type::Flags {
        FLAGS
    } else {
        places[0]
    };
    let arity = node.operands().len() - usize::from(takes_count);
    let mut operands = places.split_off(places.len().saturating_sub(arity));
    operands.resize(arity, if operands[0] < XMM0 { FLAGS } else { XMM0 });
    (instruction, operands, result)
}

/// The instructions for the nodes that selection treats apart.
fn special(node: Node, from: Type) -> Option<(Vec<Instruction>, Vec<Place>, Place)> {
    use Code::*;
    let size = from.bytes().checked_ilog2().map(|log| log as usize);
    let on_rcx = |codes: [Code; 4]| {
        Instruction::with1(*codes.get(size?)?, register(RCX, from.bytes() as u8)).ok()
    };
    let nth = |first: Code, step: usize, cond: Cond| {
        Code::try_from(first as usize + step * cond as usize).ok()
    };
    let pair = vec![RAX, RCX];
    let (instruction, operands, result) = match node.op {
        Op::Setcc | Op::Cmov | Op::GuardedCmov
            if matches!(node.imm(), Cond::FloatEq | Cond::FloatNe) =>
        {
            return None;
        }
        Op::Setcc => (
            Instruction::with1(nth(Seto_rm8, 1, node.imm())?, Register::AL).ok()?,
            vec![FLAGS],
            RAX,
        ),
        Op::Cmov | Op::GuardedCmov if node.ty.in_gpr() => {
            let code = nth(Cmovo_r64_rm64, 3, node.imm())?;
            (
                Instruction::with2(code, Register::RAX, Register::RCX).ok()?,
                vec![FLAGS, RCX, RAX],
                RAX,
            )
        }
        Op::Address | Op::Lea => {
            let (shift, displacement) = node.imm_pair::<u64, u64>();
            let displacement = (displacement as i32).into();
            let sum = MemoryOperand::with_base_index_scale_displ_size(
                Register::RAX,
                Register::RCX,
                1 << shift,
                displacement,
                8,
            );
            (
                Instruction::with2(Lea_r64_m, Register::RAX, sum).ok()?,
                pair,
                RAX,
            )
        }
        Op::AnyExtend => (Instruction::with(Nopd), vec![RAX], RAX),
        Op::UmulFlags => (
            on_rcx([Mul_rm8, Mul_rm16, Mul_rm32, Mul_rm64])?,
            pair,
            FLAGS,
        ),
        Op::SmulFlags => (
            on_rcx([Imul_rm8, Imul_rm16, Imul_rm32, Imul_rm64])?,
            pair,
            FLAGS,
        ),
        Op::WideQuotient | Op::WideRemainder => {
            let result = if node.op == Op::WideQuotient {
                RAX
            } else {
                RDX
            };
            (
                Instruction::with1(Div_rm64, Register::RCX).ok()?,
                vec![RDX, RAX, RCX],
                result,
            )
        }
        Op::DivQuotient | Op::DivRemainder | Op::IdivQuotient | Op::IdivRemainder
            if size > Some(0) =>
        {
            let (extension, codes) = match node.op {
                Op::DivQuotient | Op::DivRemainder => (
                    Instruction::with2(Xor_r32_rm32, Register::EDX, Register::EDX).ok()?,
                    [Div_rm8, Div_rm16, Div_rm32, Div_rm64],
                ),
                _ => (
                    Instruction::with([Cbw, Cwd, Cdq, Cqo][size?]),
                    [Idiv_rm8, Idiv_rm16, Idiv_rm32, Idiv_rm64],
                ),
            };
            let result = if matches!(node.op, Op::DivQuotient | Op::IdivQuotient) {
                RAX
            } else {
                RDX
            };
            return Some((vec![extension, on_rcx(codes)?], pair, result));
        }
        _ => return None,
    };
    Some((vec![instruction], operands, result))
}

/// Each kind of node that is left once the rules have run on the filetests, with the operations
/// for which no case can be made.
fn cases() -> (Vec<(Case, Option<u128>)>, BTreeSet<Op>) {
    let cpus = [LEVELS[0], LEVELS[1], LEVELS[2], "native"];
    let isas = cpus.map(|cpu| jit::isa(&Setup::default().on_cpu(cpu).with(&["opt_level=speed"])));
    let targets: Vec<_> = isas
        .iter()
        .flatten()
        .map(|isa| Target::new(&**isa))
        .collect();
    let (mut cases, mut left) = (BTreeMap::new(), BTreeSet::new());
    for func in filetest_functions() {
        for target in &targets {
            let Some(graph) = rewrite(&func, target, None) else {
                continue;
            };
            for value in graph.all_nodes() {
                let node = graph.node(value);
                let operand_types: Vec<_> = node.operands().iter().map(|&v| graph.ty(v)).collect();
                let Some(&from) = operand_types.first() else {
                    continue;
                };
                let count = graph.constant(node.args[operand_types.len() - 1]);
                let form =
                    Form::for_op(target, node.op, node.ty, from).filter(|_| node.op.is_pure());
                let by_form = form.map(|form| from_form(form, node, count));
                let by_form = by_form
                    .map(|(instruction, operands, result)| (vec![instruction], operands, result));
                let Some((instructions, operands, result)) =
                    by_form.or_else(|| special(node, from))
                else {
                    left.insert(node.op);
                    continue;
                };
                let count = count.filter(|_| operands.len() < operand_types.len());
                let key = (
                    node.op,
                    node.ty,
                    node.imm,
                    count,
                    operand_types.clone(),
                    instructions[0].code(),
                );
                cases.insert(
                    key,
                    (
                        Case {
                            node,
                            operand_types,
                            instructions,
                            operands,
                            result,
                        },
                        count,
                    ),
                );
            }
        }
    }
    (cases.into_values().collect(), left)
}

/// Runs one case's instructions at a time.
struct Cpu(GuardedPage);

impl Cpu {
    fn load(&mut self, instructions: &[Instruction]) {
        let mut encoder = Encoder::new(64);
        for instruction in instructions.iter().chain([&Instruction::with(Code::Retnq)]) {
            encoder
                .encode(instruction, 0)
                .unwrap_or_else(|error| panic!("{instruction}: {error}"));
        }
        let bytes = encoder.take_buffer();
        self.0.bytes()[..bytes.len()].copy_from_slice(&bytes);
    }

    fn run(&self, state: &mut State) {
        let positions = (0..).zip(FLAG_POSITIONS);
        state[FLAGS] = positions
            .clone()
            .map(|(bit, position)| (state[FLAGS] >> bit & 1) << position)
            .sum();
        // SAFETY: the instructions touch only these registers, and their inputs do not make them fault.
        unsafe {
            std::arch::asm!(
                "mov rax, [rdi]", "mov rcx, [rdi+16]", "mov rdx, [rdi+32]",
                "movups xmm0, [rdi+64]", "movups xmm1, [rdi+80]",
                "movups xmm2, [rdi+96]", "movups xmm3, [rdi+112]",
                "push qword ptr [rdi+48]", "popfq", "call rsi", "pushfq", "pop qword ptr [rdi+48]",
                "mov [rdi], rax", "mov [rdi+32], rdx", "movups [rdi+80], xmm1",
                in("rdi") state.as_mut_ptr(),
                in("rsi") self.0.address(),
                clobber_abi("sysv64"),
            );
        }
        state[FLAGS] = positions
            .map(|(bit, position)| (state[FLAGS] >> position & 1) << bit)
            .sum();
    }
}

/// Says how the CPU and the meaning differ on some input, if they do.
fn disagreement(cpu: &Cpu, case: &Case, count: Option<u128>, seed: u64) -> Option<String> {
    let (node, mut sampler) = (case.node, Sampler::new(seed, Vec::new()));
    // What lies above an operand in its register must not matter.
    let mut state: State = std::array::from_fn(|_| sampler.value(128, Type::I8X16));
    let widths = case.operand_types.iter().map(|&ty| meaning::width_of(ty));
    let mut args: Vec<_> = widths
        .clone()
        .zip(&case.operand_types)
        .map(|(width, &ty)| sampler.value(width, ty))
        .collect();
    if let Some(count) = count {
        *args.last_mut()? = count;
    } else if node.op.info().shift && node.ty.bits() < 32 {
        // Lowering has reduced the count, which the hardware would take modulo 32.
        args[1] %= u128::from(node.ty.bits());
    }
    for ((&place, &arg), width) in case.operands.iter().zip(&args).zip(widths.clone()) {
        state[place] = state[place] & !low_bits(width) | arg;
    }
    let compute = |domain: &dyn Domain| {
        let args = widths
            .clone()
            .zip(&args)
            .map(|(width, &bits)| Bits::constant(domain, width, bits));
        let n = Inputs {
            node,
            domain,
            args: args.collect(),
        };
        let bits = match meaning::of(node.op) {
            Some(meaning) => meaning(&n),
            None => {
                effect(&n)
                    .filter(|effect| effect.traps.iter().all(|trap| trap.0.handle() == 0))?
                    .value?
            }
        };
        Some(bits.handle())
    };
    let mask = low_bits(meaning::width_of(node.ty));
    // Where nothing is defined, the instruction may fault.
    let (expected, open) = Concrete::evaluate(compute).filter(|&(_, open)| open != mask)?;
    cpu.run(&mut state);
    let got = state[case.result] & mask;
    let instruction = case.instructions.last()?;
    ((got ^ expected) & !open != 0).then(|| {
        format!("{node:?} of {args:x?} is {expected:x}, but `{instruction}` gives {got:x}")
    })
}

#[test]
fn meanings_agree_with_the_cpu() {
    let ((cases, mut left), mut cpu) = (cases(), Cpu(GuardedPage::new()));
    let mut wrong = Vec::new();
    for (case, count) in &cases {
        cpu.load(&case.instructions);
        wrong.extend((0..TRIES).find_map(|seed| disagreement(&cpu, case, *count, seed)));
        left.remove(&case.node.op);
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(cases.len() > 100, "only {} cases", cases.len());
    // The generic operations come first, and the interpreter has those.
    left.retain(|&op| op > Op::Trap && op.is_pure());
    assert_eq!(
        left,
        BTreeSet::new(),
        "these need an instruction in `special`"
    );
}
