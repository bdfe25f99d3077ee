//! Reading a value from its home: its spill slot, or the memory that it was loaded from.

use super::program::Program;
use crate::machine::{Address, Base, Function, Inst, Kind, Operand, Reg};
use crate::schedule::{Memory, fold_operand};
use crate::types::Type;

/// Makes `inst` read `value` from its home in memory, if it can. A
/// slot's offset is filled in later.
pub fn read_from_home(function: &Function, program: &Program, inst: &mut Inst, value: Reg) -> bool {
    let memory = |address, ty: Type| Memory {
        address,
        bytes: ty.bytes(),
        may_narrow: true,
        aligned: address.base == Base::Spills && ty.bytes() == 16,
    };
    let memory = match (program.constant(value), program.recipe(value)) {
        (Some(id), _) => Memory::of_constant(function, value, id),
        (_, Some(recipe)) => match (&recipe.kind, recipe.operands[1]) {
            (&Kind::Load(ty), Operand::Mem(address)) => Some(memory(address, ty)),
            _ => None,
        },
        _ => Some(memory(
            Address::new(Base::Spills, 0),
            program.value(value).spill_type,
        )),
    };
    memory.is_some_and(|memory| fold_operand(inst, value, memory))
}
