//! Runs a program natively, and finds which oracles can run an operation.

use super::generate::writer::Writer;
use super::interpreter::interpret;
use super::operations::Operation;
use super::pages;
use super::program::{Input, Observation, Program};
use crate::cli::compiler::Compiler;
use crate::cli::jit::Jit;
use cranelift_codegen::ir::{AbiParam, InstBuilder, MemFlagsData, Signature, types};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use fastrand::Rng;

pub fn run_natively(jit: &Jit, program: &Program, input: &Input) -> Observation {
    let run = |address| {
        jit.call(
            program.functions.len() - 1,
            &input.arguments(address as u64),
        )
    };
    let (outcome, memory) = pages::lend(&input.memory, run);
    Observation { outcome, memory }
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
                .all(|_| interpret(&program, &program.random_input(&mut rng)).is_ok()),
        }
    }
}
