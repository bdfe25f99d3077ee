//! What a function would add to its caller, and whether it can stand in one at all.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    self, ArgumentPurpose, Function, GlobalValueData, Inst, Opcode, ValueDef,
};
use cranelift_codegen::isa::CallConv;
use rustc_hash::FxHashSet;

const CALL: u32 = 4;
const LARGEST_VARIABLE: u32 = 16;

/// About how many machine instructions are left of a body once it is optimised. It is `None` for
/// one that needs a frame of its own.
pub fn of(func: &Function) -> Option<u32> {
    let is_copied =
        |param: &ir::AbiParam| matches!(param.purpose, ArgumentPurpose::StructArgument(_));
    let is_symbol = |global: &GlobalValueData| matches!(global, GlobalValueData::Symbol { .. });
    func.layout.entry_block()?;
    if func.signature.params.iter().any(is_copied)
        || !func.global_values.values().all(is_symbol)
        || func.stack_limit != Default::default()
    {
        return None;
    }
    let insts = func
        .layout
        .blocks()
        .flat_map(|block| func.layout.block_insts(block));
    insts.map(|inst| weight(func, inst)).sum()
}

/// Whether each of its calls can take over the handlers of a `try_call` in this convention.
pub fn suits_handlers(func: &Function, convention: CallConv) -> bool {
    let payloads = convention.exception_payload_types(I64);
    let blocks = func.layout.blocks();
    let insts = blocks.flat_map(|block| func.layout.block_insts(block));
    let signatures = insts.filter_map(|inst| func.dfg.call_signature(inst));
    signatures
        .map(|signature| func.dfg.signatures[signature].call_conv)
        .all(|own| own.supports_exceptions() && own.exception_payload_types(I64) == payloads)
}

fn weight(func: &Function, inst: Inst) -> Option<u32> {
    use Opcode::*;
    let args = func.dfg.inst_args(inst);
    let ends_in = |opcode| {
        args.last()
            .is_some_and(|&arg| maker(func, arg) == Some(opcode))
    };
    Some(match func.dfg.insts[inst].opcode() {
        GetFramePointer | GetStackPointer | GetReturnAddress | GetExceptionHandlerAddress => {
            return None;
        }
        ReturnCall | ReturnCallIndirect | StackSwitch => return None,
        Iconst | F32const | F64const | Vconst | StackAddr | FuncAddr | SymbolValue => 0,
        Jump | Return | Trap | Ireduce | Uextend | Sextend | Bitcast | Icmp | Nop => 0,
        // The sum is likely to be part of an address, and the slot to become a value.
        Iadd | Imul if ends_in(Iconst) && func.dfg.ctrl_typevar(inst).bits() == 64 => 0,
        Load | Store if ends_in(StackAddr) => 0,
        Brif => 2,
        BrTable => 8,
        opcode if opcode.is_call() => CALL + args.len() as u32,
        _ => 1,
    })
}

/// The operation that gives a value, unless that is a parameter.
pub fn maker(func: &Function, value: ir::Value) -> Option<Opcode> {
    match func.dfg.value_def(func.dfg.resolve_aliases(value)) {
        ValueDef::Result(inst, _) => Some(func.dfg.insts[inst].opcode()),
        _ => None,
    }
}

/// What a body takes from its caller's budgets. A slot that is only loaded and stored is a variable
/// in another form, so neither it nor its accesses count.
#[derive(Clone, Copy)]
pub struct Bulk {
    pub insts: usize,
    pub slot_bytes: u64,
}

pub fn bulk(func: &Function) -> Bulk {
    let slot_at = |address: ir::Value| {
        let inst = func.dfg.value_def(func.dfg.resolve_aliases(address)).inst();
        func.dfg.insts[inst?].stack_slot()
    };
    let mut in_memory = FxHashSet::default();
    let mut insts = 0;
    for inst in (func.layout.blocks()).flat_map(|block| func.layout.block_insts(block)) {
        let args = func.dfg.inst_args(inst);
        match func.dfg.insts[inst].opcode() {
            Opcode::StackAddr => {}
            Opcode::Load if slot_at(args[0]).is_some() => {}
            Opcode::Store if slot_at(args[1]).is_some() => in_memory.extend(slot_at(args[0])),
            _ => {
                insts += 1;
                in_memory.extend(func.dfg.inst_values(inst).filter_map(slot_at));
            }
        }
    }
    let slots = func.sized_stack_slots.iter();
    let kept = slots.filter(|(id, slot)| {
        in_memory.contains(id) || slot.key.is_some() || slot.size > LARGEST_VARIABLE
    });
    Bulk {
        insts,
        slot_bytes: kept.map(|(_, slot)| u64::from(slot.size)).sum(),
    }
}
