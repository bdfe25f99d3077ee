//! Register allocation: from virtual registers in SSA form to real ones.

mod external;
mod insts;
mod labels;
mod ssa;
#[cfg(test)]
mod tests;

use crate::abi;
use crate::job::Job;
use crate::machine::Function;
use cranelift_codegen::CodegenResult;

pub fn run(function: &mut Function, job: Job) -> CodegenResult<()> {
    abi::alignment::prepare(function, job)?;
    labels::keep_context_alive(function, job);
    if job.options.use_regalloc2 {
        external::run(function, job)
    } else {
        ssa::run(function, job)
    }
}
