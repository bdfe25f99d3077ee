//! Selects the CLIF instructions that no rule rewrites: calls, atomics and the frame's own.

mod atomic;
mod call;
mod callee;
mod volatile;

pub use atomic::locked_for_flags;
pub use call::libcall;
pub use callee::entry;

use crate::abi;
use crate::job::Job;
use crate::machine::Operand::{Clobbers, Def, FixedDef, FixedUse, Mem, Use};
use crate::machine::reg::{RAX, RBP, RCX, RDI, RDX, RSI, RSP, RegSet};
use crate::machine::{Address, Base, Builder, Effect, Inst, Kind, Operand, Reg, Symbol};
use crate::types::Type;
use cranelift_codegen::ir::{self, InstructionData as Data, MemFlagsData, Opcode};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::settings::{StackSwitchModel, TlsModel};
use cranelift_codegen::{CodegenError, CodegenResult};
use iced_x86::Code;

/// Selects `inst`, whose value arguments are in `args`, and defines `results`.
///
/// An `i128` takes two registers. A `try_call` has its exception contexts after its arguments,
/// and its payloads after its results. An `atomic_rmw` whose result is unused may have none.
pub fn lower(
    b: &mut Builder,
    job: Job,
    inst: ir::Inst,
    args: &[Reg],
    results: &[Reg],
) -> CodegenResult<()> {
    let data = &job.func.dfg.insts[inst];
    let flags = &job.target.flags;
    let unsupported = |reason: &str| Err(refusal(job, inst, reason));
    let read = |reg: Reg| Inst::real(Code::Mov_r64_rm64, [Def(results[0]), Use(reg)]);
    let selected = match (data.opcode(), data) {
        (Opcode::Return, _) => return callee::leave(b, job, args),
        (Opcode::AtomicLoad | Opcode::AtomicStore | Opcode::AtomicRmw | Opcode::AtomicCas, _) => {
            return atomic::lower(b, job, inst, args, results).or_else(unsupported);
        }
        (_, Data::Load { .. } | Data::Store { .. }) => {
            volatile::lower(b, job, inst, args, results);
            return Ok(());
        }
        (Opcode::Fence, _) => barrier(Kind::Real(Code::Mfence), []),
        (Opcode::Debugtrap, _) => barrier(Kind::Real(Code::Int3), []),
        (Opcode::SequencePoint, _) => barrier(Kind::SequencePoint, []),
        (Opcode::GetPinnedReg | Opcode::SetPinnedReg, _) if !flags.enable_pinned_reg() => {
            return unsupported("needs enable_pinned_reg");
        }
        (Opcode::GetPinnedReg, _) => Inst {
            effect: Effect::Barrier,
            ..read(abi::PINNED)
        },
        (Opcode::SetPinnedReg, _) => barrier(Kind::SetPinned, [Use(args[0])]),
        (opcode @ (Opcode::GetFramePointer | Opcode::GetStackPointer), _) => {
            b.function.frame.observed = true;
            read(if opcode == Opcode::GetFramePointer {
                RBP
            } else {
                RSP
            })
        }
        (Opcode::GetReturnAddress, _) => {
            b.function.frame.observed = true;
            let address = Address::new(Base::Reg(RBP), 8);
            load(Type::I64, results[0], address)
        }
        (_, &Data::ExceptionHandlerAddress { block, imm, .. }) => Inst::new(
            Kind::HandlerAddress(block, imm.bits() as u32),
            [Def(results[0])],
        ),
        (Opcode::StackSwitch, _) if flags.stack_switch_model() != StackSwitchModel::Basic => {
            return unsupported("needs stack_switch_model=basic");
        }
        (Opcode::StackSwitch, _) => {
            let inputs = [RSI, RDX, RDI].into_iter().zip(args);
            let inputs = inputs.map(|(real, &reg)| FixedUse(reg, real));
            let others = abi::allocatable(job) - RegSet::only(RDI);
            let outputs = [FixedDef(results[0], RDI), Clobbers(others)];
            barrier(Kind::StackSwitch, inputs.chain(outputs))
        }
        (Opcode::TlsValue, &Data::UnaryGlobalValue { global_value, .. }) => {
            match tls_address(b, job, global_value, results[0]) {
                Ok(selected) => selected,
                Err(reason) => return unsupported(reason),
            }
        }
        _ => match job.func.dfg.call_signature(inst) {
            Some(signature) => return call::lower(b, job, inst, signature, args, results),
            None => return unsupported("has no x86-64 form"),
        },
    };
    b.push(selected);
    Ok(())
}

pub fn refusal(job: Job, inst: ir::Inst, reason: &str) -> CodegenError {
    CodegenError::Unsupported(format!("`{}` {reason}", job.func.dfg.display_inst(inst)))
}

fn tls_address(
    b: &mut Builder,
    job: Job,
    global: ir::GlobalValue,
    result: Reg,
) -> Result<Inst, &'static str> {
    let ir::GlobalValueData::Symbol { name, offset, .. } = &job.func.global_values[global] else {
        return Err("needs a symbol");
    };
    if i32::try_from(offset.bits()).is_err() {
        return Err("has an offset beyond 32 bits");
    }
    let clobbered = match job.target.flags.tls_model() {
        TlsModel::None => return Err("needs a tls_model"),
        TlsModel::Coff => RegSet::only(RCX),
        TlsModel::ElfGd | TlsModel::Macho => {
            abi::clobbered(job, CallConv::SystemV, false) - RegSet::only(RAX)
        }
    };
    let symbol = b.function.symbols.push(Symbol {
        name: name.clone(),
        offset: offset.bits(),
        colocated: false,
    });
    let operands = [FixedDef(result, RAX), Clobbers(clobbered)];
    Ok(barrier(Kind::TlsAddress(symbol), operands))
}

fn barrier(kind: Kind, operands: impl IntoIterator<Item = Operand>) -> Inst {
    Inst {
        effect: Effect::Barrier,
        ..Inst::new(kind, operands)
    }
}

/// A load that cannot fault, and that keeps its order with stores and calls.
fn load(ty: Type, result: Reg, address: Address) -> Inst {
    Inst {
        effect: Effect::Load(MemFlagsData::new().with_notrap()),
        ..Inst::new(Kind::Load(ty), [Def(result), Mem(address)])
    }
}

fn store(ty: Type, address: Address, value: Reg) -> Inst {
    Inst {
        effect: Effect::Store(MemFlagsData::new().with_notrap()),
        ..Inst::new(Kind::Store(ty), [Mem(address), Use(value)])
    }
}

fn lea(result: Reg, address: Address) -> Inst {
    Inst::real(Code::Lea_r64_m, [Def(result), Mem(address)])
}

/// `offset` bytes beyond `start`. Argument areas are small enough for this never to overflow.
fn beyond(start: Address, offset: u32) -> Address {
    Address::new(start.base, start.disp + offset as i32)
}

fn at(pointer: Reg) -> Address {
    Address::new(Base::Reg(pointer), 0)
}
