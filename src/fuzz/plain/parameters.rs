//! Values that the generator knows and the compiler does not, and the inputs that supply them.

use super::{Author, INPUTS, MEMORY_BYTES, PerInput};
use crate::cli::values::data_value;
use crate::fuzz::program::{Argument, Input};
use crate::fuzz::values::{self, pick};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{AbiParam, InstBuilder, Value};
use fastrand::Rng;

/// The entry's parameters come in these groups, so that few signatures need a trampoline.
const GROUP: [Type; 3] = [I64, I32, I64];

/// What a function needs from its caller.
#[derive(Clone, Copy)]
pub enum Parameter {
    /// Not used so far.
    Spare(Type),
    /// Any value.
    Data(Type),
    Number(Type, PerInput),
    /// These offsets into the program's memory.
    Address(PerInput),
    /// Any address with this many bytes to read and write.
    Pointer(i64),
    /// The address of this helper.
    Callee(usize),
}

impl Parameter {
    fn ty(self) -> Type {
        match self {
            Parameter::Spare(ty) | Parameter::Data(ty) | Parameter::Number(ty, _) => ty,
            Parameter::Address(_) | Parameter::Pointer(_) | Parameter::Callee(_) => I64,
        }
    }
}

/// A number that is the same throughout a run.
#[derive(Clone, Copy)]
pub struct Invariant {
    pub ty: Type,
    pub values: PerInput,
    /// Absent for a constant.
    parameter: Option<Value>,
}

/// An address in or near the program's memory that is the same throughout a run.
#[derive(Clone, Copy)]
pub enum Base {
    Parameter(Value),
    Offset(Invariant),
}

fn is_uniform(values: &PerInput) -> bool {
    values.iter().all(|&value| value == values[0])
}

impl Author<'_> {
    pub(super) fn parameter(&mut self, parameter: Parameter) -> Value {
        let ty = parameter.ty();
        let is_spare = |other: &Parameter| matches!(*other, Parameter::Spare(t) if t == ty);
        if let Some(index) = self.parameters.iter().position(is_spare) {
            self.parameters[index] = parameter;
            return self.out.block_params(self.entry)[index + 1];
        }
        let is_entry = self.role.calls_deep == 0;
        for &ty in if is_entry {
            &GROUP[..]
        } else {
            std::slice::from_ref(&ty)
        } {
            self.parameters.push(Parameter::Spare(ty));
            self.out.func.signature.params.push(AbiParam::new(ty));
            self.out.func.dfg.append_block_param(self.entry, ty);
        }
        self.parameter(parameter)
    }

    /// A constant if it can be, and otherwise a parameter.
    pub(super) fn invariant(&mut self, ty: Type, values: PerInput) -> Invariant {
        let passed = if ty == I64 { I64 } else { I32 };
        let hidden = !is_uniform(&values) || self.one_in(12);
        Invariant {
            ty,
            values,
            parameter: hidden.then(|| self.parameter(Parameter::Number(passed, values))),
        }
    }

    pub(super) fn read_invariant(&mut self, invariant: Invariant) -> Value {
        match invariant.parameter {
            Some(value) => self.convert(value, invariant.ty, false),
            None => self.constant(invariant.ty, invariant.values[0]),
        }
    }

    pub(super) fn base(&mut self, offsets: PerInput) -> Base {
        match is_uniform(&offsets) || self.one_in(4) {
            true => Base::Offset(self.invariant(I64, offsets)),
            false => Base::Parameter(self.parameter(Parameter::Address(offsets))),
        }
    }

    pub(super) fn read_base(&mut self, base: Base) -> Value {
        match base {
            Base::Parameter(address) => address,
            Base::Offset(offset) => {
                let offset = self.read_invariant(offset);
                self.out.ins().iadd(self.memory, offset)
            }
        }
    }

    pub(super) fn address_at(&mut self, offsets: PerInput) -> Value {
        let base = self.base(offsets);
        self.read_base(base)
    }

    pub(super) fn per_input(&mut self, mut choose: impl FnMut(&mut Rng) -> i64) -> PerInput {
        std::array::from_fn(|_| choose(self.rng))
    }
}

/// The inputs for an entry with these parameters.
pub fn inputs(rng: &mut Rng, parameters: &[Parameter]) -> Vec<Input> {
    let memories = [(); 3].map(|()| memory(rng));
    let input = |index: usize| {
        let arguments = parameters.iter().map(|&parameter| match parameter {
            Parameter::Address(offsets) => Argument::Address(offsets[index]),
            Parameter::Number(ty, values) => Argument::Value(data_value(ty, values[index] as u128)),
            other => Argument::Value(data_value(other.ty(), values::bits(rng, other.ty()))),
        });
        Input {
            args: [Argument::Address(0)]
                .into_iter()
                .chain(arguments)
                .collect(),
            memory: memories[index % memories.len()].clone(),
        }
    };
    (0..INPUTS).map(input).collect()
}

/// Noise, with some share of values from the edges of one type.
fn memory(rng: &mut Rng) -> Vec<u8> {
    let ty = pick(rng, &[I8X16, I16X8, I32X4, I64X2, F32X4]);
    let edges = [(); 8].map(|()| values::bits(rng, ty));
    let share = pick(rng, &[0, 8, 24, 32]);
    let mut bytes = vec![0; MEMORY_BYTES as usize];
    rng.fill(&mut bytes);
    for chunk in bytes.as_chunks_mut::<16>().0 {
        if chunk[0] % 32 < share {
            let edge = edges[usize::from(chunk[1]) % edges.len()];
            *chunk = edge
                .rotate_left(u32::from(chunk[2]) * ty.lane_bits())
                .to_le_bytes();
        }
    }
    bytes
}
