//! The ways to run a program: natively by either backend, or in Cranelift's interpreter.

use super::generate::writer::Writer;
use super::operations::Operation;
use super::program::{Input, MEMORY_BYTES, Memory, Observation, Program};
use crate::cli::compiler::Compiler;
use crate::cli::jit::{Jit, Outcome};
use crate::cli::panic::catch_panic;
use crate::cli::values::{bits_of, data_value};
use crate::types::low_bits;
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{
    AbiParam, Block, Function, Inst, InstBuilder, MemFlagsData, Opcode, Signature, TrapCode, types,
};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_interpreter::environment::FunctionStore;
use cranelift_interpreter::instruction::DfgInstructionContext;
use cranelift_interpreter::interpreter::InterpreterState;
use cranelift_interpreter::state::State;
use cranelift_interpreter::step::{ControlFlow, CraneliftTrap, step};
use fastrand::Rng;

/// More steps than any generated program takes.
const FUEL: u64 = 1_000_000;

fn arguments(address: usize, input: &Input) -> Vec<DataValue> {
    [&[DataValue::I64(address as i64)], &input.args[..]].concat()
}

pub fn run_natively(jit: &Jit, program: &Program, input: &Input) -> Observation {
    let mut memory = input.memory.clone();
    let address = memory.0.as_mut_ptr().expose_provenance();
    let outcome = jit.call(program.functions.len() - 1, &arguments(address, input));
    Observation { outcome, memory }
}

/// `None` if the interpreter cannot run the program.
pub fn interpret(program: &Program, input: &Input) -> Option<Observation> {
    let mut functions = FunctionStore::default();
    for function in &program.functions {
        functions.add(function.name.to_string(), function);
    }
    // Only the stack is addressable, so the memory lies at its bottom, at address zero.
    let mut state = InterpreterState::default().with_function_store(functions);
    state.stack = input.memory.0.to_vec();
    state.frame_offset = MEMORY_BYTES;
    let run = || call(&mut state, program.main(), &arguments(0, input));
    let outcome = catch_panic(run).ok()??;
    let memory = Memory(*state.stack.first_chunk()?);
    Some(Observation { outcome, memory })
}

/// Steps through a function. `Interpreter` does the same, but keeps its memory private.
fn call<'a>(
    state: &mut InterpreterState<'a>,
    func: &'a Function,
    args: &[DataValue],
) -> Option<Outcome> {
    let enter = |state: &mut InterpreterState, block: Block, args: &[DataValue]| {
        (state.current_frame_mut()).set_all(func.dfg.block_params(block), args.to_vec());
        func.layout.first_inst(block)
    };
    state.push_frame(func);
    let mut inst = enter(state, func.layout.entry_block()?, args)?;
    for _ in 0..FUEL {
        let flow = match corrected(state, func, inst) {
            Some(flow) => flow,
            None => step(state, DfgInstructionContext::new(inst, &func.dfg)).ok()?,
        };
        let results = match flow {
            ControlFlow::Continue => Vec::new(),
            ControlFlow::Assign(results) => results.to_vec(),
            ControlFlow::ContinueAt(block, args) => {
                inst = enter(state, block, &args)?;
                continue;
            }
            ControlFlow::Call(callee, args) => match call(state, callee, &args)? {
                Outcome::Returned(results) => results,
                trapped => return Some(trapped),
            },
            ControlFlow::Return(results) => {
                state.pop_frame();
                return Some(Outcome::Returned(results.to_vec()));
            }
            ControlFlow::Trap(CraneliftTrap::User(code)) => return Some(Outcome::Trapped(code)),
            _ => return None,
        };
        (state.current_frame_mut()).set_all(func.dfg.inst_results(inst), results);
        inst = func.layout.next_inst(inst)?;
    }
    None
}

/// What an instruction does, where the interpreter gets it wrong.
fn corrected(
    state: &InterpreterState,
    func: &Function,
    inst: Inst,
) -> Option<ControlFlow<'static>> {
    let ty = func.dfg.value_type(*func.dfg.inst_results(inst).first()?);
    let last = *func.dfg.inst_args(inst).last()?;
    let operand = || bits_of(state.current_frame().get(last));
    let assign = |results: &[u128]| {
        Some(ControlFlow::Assign(
            results.iter().map(|&bits| data_value(ty, bits)).collect(),
        ))
    };
    match func.dfg.insts[inst].opcode() {
        // It loses the bits of an i128 that becomes a vector.
        Opcode::Bitcast => assign(&[operand()]),
        // It splits everything at bit 64.
        Opcode::Isplit => assign(&[operand(), operand() >> ty.bits()]),
        // It reports an overflow of the first step even if the carry undoes it.
        opcode @ (Opcode::SaddOverflowCin | Opcode::SsubOverflowBin) => {
            let [a, b] =
                [0, 1].map(|i| bits_of(state.current_frame().get(func.dfg.inst_args(inst)[i])));
            let (b, carry) = match opcode {
                Opcode::SaddOverflowCin => (b, operand() != 0),
                _ => (!b, operand() == 0),
            };
            let sum = a.wrapping_add(b).wrapping_add(carry.into());
            let overflows = ((a ^ sum) & (b ^ sum)) >> (ty.bits() - 1) & 1;
            let results = [data_value(ty, sum), data_value(types::I8, overflows)];
            Some(ControlFlow::Assign(results.into_iter().collect()))
        }
        // It traps on `MIN % -1`.
        Opcode::Srem if operand() == low_bits(ty.bits()) => assign(&[0]),
        // It computes these in an i128, and so misses the ends of that range.
        opcode @ (Opcode::FcvtToSint | Opcode::FcvtToUint | Opcode::FcvtToUintSat)
            if ty == types::I128 =>
        {
            let float = match func.dfg.value_type(last) {
                types::F32 => f32::from_bits(operand() as u32).into(),
                _ => f64::from_bits(operand() as u64),
            };
            let (range, bits) = match opcode {
                Opcode::FcvtToSint => (i128::MIN as f64..i128::MAX as f64, float as i128 as u128),
                _ => (0.0..u128::MAX as f64, float as u128),
            };
            let code = match float.is_nan() {
                _ if opcode == Opcode::FcvtToUintSat || range.contains(&float.trunc()) => {
                    return assign(&[bits]);
                }
                true => TrapCode::BAD_CONVERSION_TO_INTEGER,
                false => TrapCode::INTEGER_OVERFLOW,
            };
            Some(ControlFlow::Trap(CraneliftTrap::User(code)))
        }
        _ => None,
    }
}

/// Which oracles can run an operation.
#[derive(Clone, Copy)]
pub struct Support {
    pub stock: bool,
    pub interpreter: bool,
}

impl Support {
    /// Finds out by trying.
    pub fn of(operation: &Operation, isa: &dyn TargetIsa) -> Support {
        let mut rng = Rng::with_seed(0);
        let mut signature = Signature::new(CallConv::SystemV);
        let types = [&[types::I64], &operation.operands[..]].concat();
        signature
            .params
            .extend(types.into_iter().map(AbiParam::new));
        let mut out = Writer::new(&mut rng, "probe", signature);
        let params = out.pool.clone();
        let inst = out.apply(operation, &params[1..]);
        for result in out.func.dfg.inst_results(inst).to_vec() {
            out.cursor()
                .ins()
                .store(MemFlagsData::new(), result, params[0], 0);
        }
        out.cursor().ins().return_(&[]);
        let program = Program {
            functions: vec![out.func],
        };
        Support {
            stock: Compiler::Stock.compile(program.main().clone(), isa).is_ok(),
            interpreter: (0..4)
                .all(|_| interpret(&program, &program.random_input(&mut rng)).is_some()),
        }
    }
}
