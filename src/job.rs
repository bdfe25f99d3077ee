//! What every pass may read while one function is compiled.

use crate::Options;
use crate::target::Target;
use cranelift_codegen::ir;
use cranelift_codegen::settings::OptLevel;

#[derive(Clone, Copy)]
pub struct Job<'a> {
    /// The function as Cranelift's mid-end left it.
    pub func: &'a ir::Function,
    pub target: &'a Target,
    pub options: &'a Options,
}

impl Job<'_> {
    /// Whether to spend compile time on better code.
    pub fn optimizes(&self) -> bool {
        self.target.flags.opt_level() != OptLevel::None
    }
}
