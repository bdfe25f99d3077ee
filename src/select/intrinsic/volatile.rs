//! Loads and stores that must happen as they are written.

use super::barrier;
use crate::job::Job;
use crate::machine::Operand::{Def, Mem, Use};
use crate::machine::{Address, Base, Builder, Inst, Kind, Reg};
use crate::types::Type;
use cranelift_codegen::ir::{self, Opcode};

/// The address is the last of `args`. The graph extends what is loaded, and orders its bytes.
pub fn lower(b: &mut Builder, job: Job, inst: ir::Inst, args: &[Reg], results: &[Reg]) {
    let dfg = &job.func.dfg;
    let data = &dfg.insts[inst];
    let is_load = data.opcode().can_load();
    let value = match is_load {
        true => dfg.first_result(inst),
        false => dfg.inst_args(inst)[0],
    };
    let ty = part_moved(data.opcode(), dfg.value_type(value));
    let (stored, base) = (&args[..args.len() - 1], args[args.len() - 1]);
    let trap = data.memflags_data(dfg).and_then(|flags| flags.trap_code());
    for (&reg, offset) in stored.iter().chain(results).zip([0, 8]) {
        let memory = Mem(Address::new(Base::Reg(base), offset));
        let access = match is_load {
            true => barrier(Kind::Load(ty), [Def(reg), memory]),
            false => barrier(Kind::Store(ty), [memory, Use(reg)]),
        };
        b.push(Inst { trap, ..access });
    }
}

/// What goes between memory and one register.
fn part_moved(opcode: Opcode, value: ir::Type) -> Type {
    use Opcode::*;
    let bytes = match opcode {
        Load | Store => value.bytes(),
        Uload8 | Sload8 | Istore8 => 1,
        Uload16 | Sload16 | Istore16 => 2,
        Uload32 | Sload32 | Istore32 => 4,
        _ => 8,
    };
    match (value.is_int(), bytes) {
        (true, 1) => Type::I8,
        (true, 2) => Type::I16,
        (true, 4) => Type::I32,
        (true, _) => Type::I64,
        (false, 2) => Type::F16,
        (false, 4) => Type::F32,
        (false, 8) => Type::F64,
        (false, _) => Type::I64X2,
    }
}
