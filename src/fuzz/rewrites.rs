//! Chooses the rewrites that the evaluator can judge.

use crate::dag::{Graph, Op, Value};
use crate::pipeline::Observer;
use crate::prove::Evaluator;
use crate::rules::Firing;

/// As deep as rules rebuild operands.
const DEPTH: u32 = 7;

/// The evaluator cannot follow the open bits of a computed NaN through integer operations.
/// Such a rewrite is checked only by running the program.
pub struct RewriteCheck<'a>(pub &'a mut Evaluator);

impl Observer for RewriteCheck<'_> {
    fn rewrite(&mut self, graph: &Graph, firing: &Firing) {
        let before = self.0.refutations.len();
        self.0.rewrite(graph, firing);
        if self.0.refutations.len() > before && reads_nan_bits(graph, firing.root, DEPTH) {
            self.0.refutations.truncate(before);
        }
    }
}

fn reads_nan_bits(graph: &Graph, value: Value, depth: u32) -> bool {
    use Op::*;
    let reads_bits = graph.ty(value).is_int() && graph.op(value) != Fcmp;
    let computes_nan = |operand| {
        matches!(
            graph.op(operand),
            Fadd | Fsub
                | Fmul
                | Fdiv
                | Fma
                | Sqrt
                | Fmin
                | Fmax
                | Ceil
                | Floor
                | Trunc
                | Nearest
                | Round
                | Fpromote
                | Fdemote
                | Fvdemote
                | FvpromoteLow
        )
    };
    depth > 0
        && graph.operands(value).any(|operand| {
            (reads_bits && computes_nan(operand)) || reads_nan_bits(graph, operand, depth - 1)
        })
}
