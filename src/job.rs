//! What every pass may read while one function is compiled.

use crate::options::{Lever, Options};
use crate::summary::{Callees, Summary};
use crate::target::{StackLimit, Target};
use cranelift_codegen::ir;
use cranelift_codegen::settings::OptLevel;

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub func: &'a ir::Function,
    pub target: &'a Target,
    pub options: &'a Options,
    /// Present if the function is one of several that may know of each other.
    pub callees: Option<&'a Callees<'a>>,
}

impl<'a> Job<'a> {
    /// What is known of the function that a plain call reaches.
    pub fn callee(&self, call: ir::Inst) -> Option<&'a Summary> {
        let callees = self.callees.filter(|_| self.optimizes())?;
        match self.func.dfg.insts[call] {
            ir::InstructionData::Call {
                opcode: ir::Opcode::Call,
                func_ref,
                ..
            } => callees.get(func_ref),
            _ => None,
        }
    }

    /// Whether to spend compile time on better code. Two of Cranelift's settings ask not to.
    #[inline]
    pub fn optimizes(&self) -> bool {
        self.target.opt_level != OptLevel::None && !self.hurries()
    }

    /// Whether work may move out of a loop. An embedder that meters execution forbids it.
    pub fn hoists(&self) -> bool {
        self.optimizes() && self.target.enables_licm
    }

    /// Whether a debugger asks for values, of which it reads every bit.
    pub fn has_labels(&self) -> bool {
        (self.func.dfg.values_labels.as_ref()).is_some_and(|labels| !labels.is_empty())
    }

    /// Whether code may grow for the sake of speed.
    pub fn may_grow(&self) -> bool {
        self.optimizes() && self.target.opt_level == OptLevel::Speed
    }

    /// Whether to check the bytes against the function as it was selected.
    pub fn checks_code(&self) -> bool {
        self.options.verify || self.target.flags.regalloc_checker()
    }

    pub fn stack_limit(&self) -> Option<StackLimit> {
        (self.target.release.stack_limit)(self.func)
    }

    /// Always, but in the benchmark.
    #[inline]
    pub fn uses(&self, _lever: Lever) -> bool {
        #[cfg(feature = "unstable")]
        return !self.options.without.contains(&_lever);
        #[cfg(not(feature = "unstable"))]
        true
    }

    /// Whether to leave out the combines too, and what the allocator can do without. Cranelift
    /// offers this setting to those who would take twice the code for a quicker compile.
    #[inline]
    pub fn hurries(&self) -> bool {
        self.target.is_single_pass
    }
}
