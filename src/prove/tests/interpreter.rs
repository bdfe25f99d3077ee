//! The meanings of generic nodes, against Cranelift's interpreter.

use super::operations::{Ending, OPERATIONS, Operation};
use crate::cli::panic::catch_panic;
use crate::cli::values::bits_of;
use crate::dag::Op;
use crate::meaning;
use crate::types::low_bits;
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{self, Function, Opcode, types};
use cranelift_interpreter::environment::FunctionStore;
use cranelift_interpreter::interpreter::{Interpreter, InterpreterState};
use cranelift_interpreter::step::{ControlFlow, CraneliftTrap};
use std::collections::BTreeSet;

const TRIES: u64 = 64;

/// The interpreter has none of these. They are tested as compiled code, on the CPU.
const NOT_INTERPRETED: [Op; 9] = [
    Op::Quotient,
    Op::SignedQuotient,
    Op::Remainder,
    Op::SignedRemainder,
    Op::Blendv,
    Op::AvgRound,
    Op::X86Pshufb,
    Op::X86Pmulhrsw,
    Op::X86Pmaddubsw,
];

/// `None` where the interpreter has no answer.
fn interpret(func: &Function, args: &[DataValue]) -> Option<Ending> {
    let state = InterpreterState::default().with_function_store(FunctionStore::from(func));
    match catch_panic(|| Interpreter::new(state).call_by_name(&func.name.to_string(), args))
        .ok()?
        .ok()?
    {
        ControlFlow::Return(results) => Some(Ok(results.to_vec())),
        ControlFlow::Trap(CraneliftTrap::User(code)) => Some(Err(Some(code))),
        _ => None,
    }
}

/// The interpreter's own mistakes.
fn is_mistaken(operation: &Operation, ending: &Ending) -> bool {
    use Opcode::*;
    let returns = operation
        .func
        .signature
        .returns
        .iter()
        .map(|result| result.value_type);
    let mut results = ending.iter().flatten().zip(returns.clone());
    match operation.opcode() {
        // It reports an overflow of the first step even if the carry undoes it.
        SaddOverflowCin | SsubOverflowBin => true,
        // It converts by way of an i128, which saturates.
        FcvtToSint | FcvtToUint | FcvtToSintSat | FcvtToUintSat => returns.eq([types::I128]),
        Fmin | Fmax | Ceil | Floor | Trunc | Nearest => {
            results.any(|(x, ty)| has_signalling_nan(x, ty))
        }
        _ => results.any(|(result, ty)| result.ty().bits() != ty.bits()),
    }
}

fn has_signalling_nan(value: &DataValue, ty: ir::Type) -> bool {
    let signalling = match ty.lane_bits() {
        32 => 0x7f80_0001..0x7fc0_0000,
        _ => 0x7ff0_0000_0000_0001..0x7ff8_0000_0000_0000,
    };
    let magnitude = |lane| bits_of(value) >> (lane * ty.lane_bits()) & low_bits(ty.lane_bits() - 1);
    (0..ty.lane_count()).any(|lane| signalling.contains(&magnitude(lane)))
}

#[test]
fn generic_meanings_agree_with_the_interpreter() {
    let (mut checked, mut wrong) = (BTreeSet::from([Op::Const]), Vec::new());
    for operation in OPERATIONS.iter() {
        let (func, graph) = (&operation.func, &operation.graph);
        for args in (0..TRIES).map(|seed| operation.arguments(seed)) {
            let Some(ending) =
                interpret(func, &args).filter(|ending| !is_mistaken(operation, ending))
            else {
                continue;
            };
            checked.extend(
                graph
                    .values()
                    .filter(|&v| graph.is_live(v))
                    .map(|value| graph.op(value)),
            );
            if !operation.allows(&args, &ending) {
                wrong.push(format!("{func}gives {ending:x?} for {args:x?}"));
                break;
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));

    let generic = Op::ALL.iter().take_while(|&&op| op != Op::Load);
    let unchecked = generic.filter(|op| meaning::of(**op).is_some() && !checked.contains(op));
    assert_eq!(Vec::from_iter(unchecked.copied()), NOT_INTERPRETED);
}
