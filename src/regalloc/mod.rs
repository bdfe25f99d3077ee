//! Register allocation: from virtual registers in SSA form to real ones.

mod external;
mod insts;
mod ssa;
#[cfg(test)]
mod tests;

use crate::job::Job;
use crate::machine::Function;
use cranelift_codegen::CodegenResult;

pub fn run(function: &mut Function, job: Job) -> CodegenResult<()> {
    // Only regalloc2 follows values for a debugger.
    if job.options.use_regalloc2 || !function.value_labels.is_empty() {
        external::run(function, job)
    } else {
        ssa::run(function, job)
    }
}
