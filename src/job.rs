//! What every pass may read while one function is compiled.

use crate::Options;
use crate::target::Target;
use cranelift_codegen::ir;
use cranelift_codegen::settings::{OptLevel, RegallocAlgorithm};

#[derive(Clone, Copy)]
pub struct Job<'a> {
    /// The function as Cranelift's mid-end left it.
    pub func: &'a ir::Function,
    pub target: &'a Target,
    pub options: &'a Options,
}

impl Job<'_> {
    /// Whether to spend compile time on better code. Two of Cranelift's settings ask not to.
    pub fn optimizes(&self) -> bool {
        let flags = &self.target.flags;
        flags.opt_level() != OptLevel::None
            && flags.regalloc_algorithm() != RegallocAlgorithm::SinglePass
    }
}
