//! The callee's side of a convention: taking arguments and returning results.

use super::{at, barrier, beyond, lea, load, store};
use crate::abi::{self, Location, Passing, Signature};
use crate::job::Job;
use crate::machine::Operand::{FixedDef, FixedUse};
use crate::machine::reg::RAX;
use crate::machine::{Address, Base, Builder, Effect, Kind, Reg};
use crate::types::Type;
use cranelift_codegen::CodegenResult;
use cranelift_codegen::ir::ArgumentPurpose;

/// Defines `params`: a register for each of the function's parameters, and two for an `i128`.
pub fn entry(b: &mut Builder, job: Job, params: &[Reg]) -> CodegenResult<()> {
    let clif = &job.func.signature;
    let signature = Signature::new(clif, job.target)?;
    let incoming = |offset| beyond(Address::new(Base::IncomingArgs, 0), offset);
    let overwritten = signature.arg_bytes > 0 && has_tail_call(job);
    let mut entry = barrier(Kind::Entry, []);
    let mut loads = Vec::new();
    let mut fetch = |ty, reg, address| {
        let mut inst = load(ty, reg, address);
        if !overwritten && matches!(address.base, Base::IncomingArgs) {
            inst.effect = Effect::None;
        }
        loads.push(inst);
    };
    let mut addresses = Vec::new();
    for (place, &param) in signature.args.iter().zip(params) {
        let (ty, reg) = match place.passing {
            Passing::Reference(_) => (Type::I64, b.new_reg(Type::I64)),
            _ => (place.ty, param),
        };
        match (place.location, place.passing) {
            (Location::Reg(real), _) => entry.operands.push(FixedDef(reg, real)),
            (Location::Stack(offset), Passing::Struct(_)) => {
                addresses.push(lea(reg, incoming(offset)));
            }
            (Location::Stack(offset), _) => fetch(ty, reg, incoming(offset)),
        }
        if reg != param {
            fetch(place.ty, param, at(reg));
        }
    }
    if let Some(location) = signature.result_area {
        let pointer = b.new_reg(Type::I64);
        match location {
            Location::Reg(real) => entry.operands.push(FixedDef(pointer, real)),
            Location::Stack(offset) => fetch(Type::I64, pointer, incoming(offset)),
        }
        b.function.frame.result_area = Some(pointer);
    }
    let struct_return = abi::special_param(clif, ArgumentPurpose::StructReturn);
    b.function.frame.struct_return = struct_return.map(|index| params[index]);
    b.function.frame.incoming_bytes = signature.arg_bytes;
    b.push(entry);
    for inst in loads.into_iter().chain(addresses) {
        b.push(inst);
    }
    Ok(())
}

fn has_tail_call(job: Job) -> bool {
    let layout = &job.func.layout;
    let terminators = layout.blocks().filter_map(|block| layout.last_inst(block));
    let mut opcodes = terminators.map(|inst| job.func.dfg.insts[inst].opcode());
    opcodes.any(|opcode| opcode.is_call() && opcode.is_return())
}

pub fn leave(b: &mut Builder, job: Job, values: &[Reg]) -> CodegenResult<()> {
    let signature = Signature::new(&job.func.signature, job.target)?;
    let mut leave = barrier(Kind::Return, []);
    for (place, &value) in signature.results.iter().zip(values) {
        match (place.location, b.function.frame.result_area) {
            (Location::Reg(real), _) => leave.operands.push(FixedUse(value, real)),
            (Location::Stack(offset), Some(area)) => {
                b.push(store(place.stored, beyond(at(area), offset), value));
            }
            (Location::Stack(_), None) => unreachable!("the entry takes the result area"),
        }
    }
    if let Some(pointer) = b.function.frame.struct_return {
        leave.operands.push(FixedUse(pointer, RAX));
    }
    b.push(leave);
    Ok(())
}
