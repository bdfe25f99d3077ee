//! Settles the block of each value, now that sharing and hoisting have moved them all up.
//!
//! It needs a tidy graph. From here on blocks and edges stay as they are.

mod recompute;
mod returns;
mod shortcuts;
mod sink;

use crate::rules::Rewriter;
use crate::simplify;
use cranelift_codegen::CodegenResult;

pub fn run(rewriter: &mut Rewriter) -> CodegenResult<()> {
    if !rewriter.job.optimizes() {
        return Ok(());
    }
    simplify::stores(rewriter)?;
    if rewriter.job.may_grow() {
        shortcuts::run(rewriter);
    }
    sink::loads(rewriter);
    if rewriter.graph.cfg.len() > 1 {
        simplify::bypass_joins(rewriter);
        if rewriter.job.may_grow() {
            returns::run(rewriter);
        }
        rewriter.graph.settle_places();
        let cheap = sink::run(rewriter);
        recompute::run(rewriter, &cheap);
    }
    Ok(())
}
