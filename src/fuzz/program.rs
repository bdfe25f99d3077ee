//! A program under test, what it is given, and what it leaves behind.

use super::values::{self, one_in, pick};
use crate::cli::jit::Outcome;
use crate::cli::values::{bits_of, data_value};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{Function, Type, types};
use fastrand::Rng;

/// The size of the memory in [`Program::random_input`].
pub const MEMORY_BYTES: usize = 256;

/// The last function is the entry. The first parameter of each is the address of the memory.
#[derive(Clone)]
pub struct Program {
    pub functions: Vec<Function>,
}

#[derive(Clone)]
pub enum Argument {
    Value(DataValue),
    /// The address of the memory, plus this.
    Address(i64),
}

#[derive(Clone)]
pub struct Input {
    pub args: Vec<Argument>,
    pub memory: Vec<u8>,
}

impl Input {
    /// The arguments for a run whose memory lies at `address`.
    pub fn arguments(&self, address: u64) -> Vec<DataValue> {
        let resolve = |argument: &Argument| match argument {
            Argument::Value(value) => value.clone(),
            Argument::Address(offset) => DataValue::I64(offset.wrapping_add_unsigned(address)),
        };
        self.args.iter().map(resolve).collect()
    }
}

/// How a run ended, and the memory at that moment.
pub struct Observation {
    pub outcome: Outcome,
    pub memory: Vec<u8>,
}

impl Program {
    pub fn main(&self) -> &Function {
        &self.functions[self.functions.len() - 1]
    }

    fn param_types(&self) -> impl Iterator<Item = Type> {
        (self.main().signature.params[1..].iter()).map(|param| param.value_type)
    }

    pub fn random_input(&self, rng: &mut Rng) -> Input {
        let mut args: Vec<DataValue> = Vec::new();
        for ty in self.param_types() {
            // Many idioms turn on two operands being equal.
            let twin = args
                .iter()
                .rfind(|arg| arg.ty() == ty)
                .filter(|_| one_in(rng, 6));
            args.push(
                twin.cloned()
                    .unwrap_or_else(|| data_value(ty, values::bits(rng, ty))),
            );
        }
        let mut memory = vec![0; MEMORY_BYTES];
        for chunk in memory.chunks_mut(16) {
            let ty = pick(
                rng,
                &[types::I8X16, types::I32X4, types::I64X2, types::F32X4],
            );
            chunk.copy_from_slice(&values::bits(rng, ty).to_le_bytes());
        }
        let values = args.into_iter().map(Argument::Value);
        let args = [Argument::Address(0)].into_iter().chain(values).collect();
        Input { args, memory }
    }
}

impl Observation {
    /// What differs from `expected`, if anything.
    pub fn difference(&self, expected: &Observation) -> Option<String> {
        let same_end = match (&self.outcome, &expected.outcome) {
            (Outcome::Returned(a), Outcome::Returned(b)) => {
                a.iter().map(bits_of).eq(b.iter().map(bits_of))
            }
            (Outcome::Trapped(a), Outcome::Trapped(b)) => a == b,
            _ => false,
        };
        if !same_end {
            return Some(format!(
                "got {}, expected {}",
                self.outcome, expected.outcome
            ));
        }
        if self.memory == expected.memory {
            return None;
        }
        let at = (0..self.memory.len()).find(|&at| self.memory[at] != expected.memory[at])?;
        Some(format!(
            "after {}, byte {at} of memory is {:#04x}, expected {:#04x}",
            self.outcome, self.memory[at], expected.memory[at]
        ))
    }
}
