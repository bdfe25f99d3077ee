//! Runs a program in Cranelift's interpreter, on a memory that notices undefined accesses.

use super::program::{Input, Observation, Program};
use super::storage::{Fault, Storage};
use crate::cli::jit::Outcome;
use crate::cli::panic::catch_panic;
use crate::cli::values::{bits_of, data_value};
use crate::types::low_bits;
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{
    Block, Endianness, Function, Inst, InstructionData, Opcode, TrapCode, types,
};
use cranelift_interpreter::environment::FunctionStore;
use cranelift_interpreter::instruction::DfgInstructionContext;
use cranelift_interpreter::interpreter::InterpreterState;
use cranelift_interpreter::state::State;
use cranelift_interpreter::step::{ControlFlow, CraneliftTrap, step};

/// More steps than a generated program takes.
const FUEL: u64 = 1_000_000;

/// Why a run has no result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stuck {
    /// The interpreter lacks an instruction, or ran out of fuel.
    Unable,
    /// An access strayed, or read a slot before writing it.
    Undefined,
}

pub fn interpret(program: &Program, input: &Input) -> Result<Observation, Stuck> {
    interpret_shifted(program, input, 0)
}

/// Whether what a run leaves behind depends on where its memory and its slots lie.
pub fn depends_on_addresses(program: &Program, input: &Input, run: &Observation) -> bool {
    let moved = interpret_shifted(program, input, 0x13_579b_d0f0);
    !moved.is_ok_and(|moved| moved.difference(run).is_none())
}

fn interpret_shifted(program: &Program, input: &Input, shift: u64) -> Result<Observation, Stuck> {
    let mut functions = FunctionStore::default();
    for function in &program.functions {
        functions.add(function.name.to_string(), function);
    }
    let mut machine = Machine {
        state: InterpreterState::default().with_function_store(functions),
        storage: Storage::new(&input.memory, shift),
        fuel: FUEL,
    };
    let args = input.arguments(machine.storage.memory_address());
    let outcome = catch_panic(|| machine.call(program.main(), &args));
    Ok(Observation {
        outcome: outcome.map_err(|_| Stuck::Unable)??,
        memory: machine.storage.memory,
    })
}

struct Machine<'a> {
    state: InterpreterState<'a>,
    storage: Storage,
    fuel: u64,
}

impl<'a> Machine<'a> {
    fn call(&mut self, func: &'a Function, args: &[DataValue]) -> Result<Outcome, Stuck> {
        let first_slot = self.storage.slots.len();
        let slots = func.sized_stack_slots.values();
        (self.storage.slots).extend(slots.map(|slot| vec![None; slot.size as usize]));
        self.state.push_frame(func);
        let entry = func.layout.entry_block().ok_or(Stuck::Unable)?;
        let mut next = self.enter(func, entry, args);
        while let Some(inst) = next.filter(|_| self.fuel > 0) {
            self.fuel -= 1;
            let results = match self.step(func, inst, first_slot)? {
                ControlFlow::Continue => Vec::new(),
                ControlFlow::Assign(results) => results.to_vec(),
                ControlFlow::ContinueAt(block, args) => {
                    next = self.enter(func, block, &args);
                    continue;
                }
                ControlFlow::Call(callee, args) => match self.call(callee, &args)? {
                    Outcome::Returned(results) => results,
                    trapped => return Ok(trapped),
                },
                ControlFlow::ReturnCall(callee, args) => {
                    self.state.pop_frame();
                    self.storage.slots.truncate(first_slot);
                    return self.call(callee, &args);
                }
                ControlFlow::Return(results) => {
                    self.state.pop_frame();
                    self.storage.slots.truncate(first_slot);
                    return Ok(Outcome::Returned(results.to_vec()));
                }
                ControlFlow::Trap(CraneliftTrap::User(code)) => return Ok(Outcome::Trapped(code)),
                _ => break,
            };
            (self.state.current_frame_mut()).set_all(func.dfg.inst_results(inst), results);
            next = func.layout.next_inst(inst);
        }
        Err(Stuck::Unable)
    }

    fn enter(&mut self, func: &Function, block: Block, args: &[DataValue]) -> Option<Inst> {
        (self.state.current_frame_mut()).set_all(func.dfg.block_params(block), args.to_vec());
        func.layout.first_inst(block)
    }

    fn step(
        &mut self,
        func: &Function,
        inst: Inst,
        first_slot: usize,
    ) -> Result<ControlFlow<'a>, Stuck> {
        match func.dfg.insts[inst] {
            InstructionData::StackAddr {
                stack_slot, offset, ..
            } => {
                let start = self.storage.slot_address(first_slot + stack_slot.index());
                let address = DataValue::I64(start as i64 + i64::from(offset));
                Ok(ControlFlow::Assign([address].into_iter().collect()))
            }
            InstructionData::Load { .. } | InstructionData::Store { .. } => self
                .access(func, inst)
                .ok_or(Stuck::Unable)?
                .or_else(|fault| match fault {
                    Fault::Trap(code) => Ok(ControlFlow::Trap(CraneliftTrap::User(code))),
                    Fault::Undefined => Err(Stuck::Undefined),
                }),
            // The interpreter would look for the address in a memory of its own.
            data if data.memflags().is_some() && data.opcode() != Opcode::Bitcast => {
                Err(Stuck::Unable)
            }
            _ => corrected(&self.state, func, inst)
                .or_else(|| step(&mut self.state, DfgInstructionContext::new(inst, &func.dfg)).ok())
                .ok_or(Stuck::Unable),
        }
    }

    /// Carries out a load or a store, unless it widens the lanes of a vector.
    fn access(&mut self, func: &Function, inst: Inst) -> Option<Result<ControlFlow<'a>, Fault>> {
        use Opcode::*;
        let (data, args) = (func.dfg.insts[inst], func.dfg.inst_args(inst));
        let (opcode, flags) = (data.opcode(), func.dfg.mem_flags[data.memflags()?]);
        let ty = func
            .dfg
            .value_type(*func.dfg.inst_results(inst).first().unwrap_or(&args[0]));
        let size = match opcode {
            Load | Store => ty.bytes(),
            Uload8 | Sload8 | Istore8 => 1,
            Uload16 | Sload16 | Istore16 => 2,
            Uload32 | Sload32 | Istore32 => 4,
            _ => return None,
        };
        let operand = |value| bits_of(self.state.current_frame().get(value));
        let offset = data.load_store_offset()?.into();
        let address = (operand(*args.last()?) as u64).wrapping_add_signed(offset);
        let unused = 128 - 8 * size;
        let in_order = |bits: u128| match flags.endianness(Endianness::Little) {
            Endianness::Little => bits,
            Endianness::Big => bits.swap_bytes() >> unused,
        };
        if opcode.can_store() {
            let bytes = in_order(operand(args[0])).to_le_bytes();
            let stored = self.storage.store(address, &bytes[..size as usize], flags);
            return Some(stored.map(|()| ControlFlow::Continue));
        }
        let mut bytes = [0; 16];
        let loaded = self
            .storage
            .load(address, &mut bytes[..size as usize], flags);
        let mut bits = in_order(u128::from_le_bytes(bytes));
        if matches!(opcode, Sload8 | Sload16 | Sload32) {
            bits = ((bits << unused) as i128 >> unused) as u128;
        }
        Some(loaded.map(|()| ControlFlow::Assign([data_value(ty, bits)].into_iter().collect())))
    }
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
