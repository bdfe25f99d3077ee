//! CLIF leaves the bits of a computed NaN open. This finds the runs and rewrites that read them.

use crate::dag::{Graph, Op, Value};
use crate::pipeline::Observer;
use crate::prove::Evaluator;
use crate::watch::Firing;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::{Function, InstBuilder, Opcode, TrapCode};

/// A code that no generated program uses.
pub const MADE_NAN: TrapCode = TrapCode::unwrap_user(100);

/// As deep as rules rebuild operands.
const DEPTH: u32 = 7;

fn can_make_nan(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(opcode, Fadd | Fsub | Fmul | Fdiv | Fma | Sqrt | Fmin | Fmax)
        || matches!(opcode, Ceil | Floor | Trunc | Nearest)
        || matches!(opcode, Fpromote | Fdemote | Fvdemote | FvpromoteLow)
}

/// Makes the function trap with [`MADE_NAN`] as soon as it computes one.
pub fn trap_on_nan(function: &mut Function) {
    let mut cursor = FuncCursor::new(function);
    while cursor.next_block().is_some() {
        while let Some(inst) = cursor.next_inst() {
            if can_make_nan(cursor.func.dfg.insts[inst].opcode()) {
                let result = cursor.func.dfg.first_result(inst);
                cursor.goto_after_inst(inst);
                let mut is_nan = cursor.ins().fcmp(FloatCC::Unordered, result, result);
                if cursor.func.dfg.value_type(is_nan).is_vector() {
                    is_nan = cursor.ins().vany_true(is_nan);
                }
                cursor.ins().trapnz(is_nan, MADE_NAN);
                cursor.goto_inst(inst);
            }
        }
    }
}

/// The evaluator cannot follow the open bits of a NaN through integer operations, so this drops
/// its refutations of such rewrites. They are checked only by running the program.
pub struct Lenient<'a>(pub &'a mut Evaluator);

impl Observer for Lenient<'_> {}

impl crate::watch::Watcher for Lenient<'_> {
    fn step(&mut self, _: &Graph, step: crate::watch::Step, _: Value) -> bool {
        super::tally::note(step);
        true
    }

    fn rewrite(&mut self, graph: &Graph, firing: &Firing) {
        let before = self.0.refutations.len();
        self.0.rewrite(graph, firing);
        if self.0.refutations.len() > before && reads_nan_bits(graph, firing.root, DEPTH) {
            self.0.refutations.truncate(before);
        }
    }
}

fn reads_nan_bits(graph: &Graph, value: Value, depth: u32) -> bool {
    let reads_bits = graph.ty(value).is_int() && graph.op(value) != Op::Fcmp;
    // A generic node has the name of its CLIF instruction.
    let makes_nan = |op: Op| op == Op::Round || op.info().name.parse().is_ok_and(can_make_nan);
    depth > 0
        && graph.operands(value).any(|operand| {
            (reads_bits && makes_nan(graph.op(operand)))
                || reads_nan_bits(graph, operand, depth - 1)
        })
}
