//! Stands in for `cranelift_jit`, so that a JIT switches by changing its `use` line.
//!
//! ```
//! use gantry_x64::jit::{JITBuilder, JITModule};
//!
//! struct Compiler {
//!     module: JITModule,
//! }
//!
//! let builder = JITBuilder::new(cranelift_module::default_libcall_names())?;
//! let mut compiler = Compiler { module: JITModule::new(builder) };
//! // Define, finalise and run functions, as often as need be.
//! compiler.module.finalize_definitions()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use super::{Wrapped, wrap};
#[doc(no_inline)]
pub use cranelift_jit::*;
use cranelift_module::ModuleResult;

/// A [`cranelift_jit::JITModule`] whose functions Gantry compiles. For one with
/// [`Options`](crate::Options), pass Cranelift's to [`Backend::wrap`](crate::Backend::wrap).
pub type JITModule = Wrapped<cranelift_jit::JITModule>;

impl JITModule {
    /// As [`cranelift_jit::JITModule::new`].
    pub fn new(builder: JITBuilder) -> JITModule {
        wrap(cranelift_jit::JITModule::new(builder))
    }

    /// As [`cranelift_jit::JITModule::finalize_definitions`].
    ///
    /// # Errors
    ///
    /// The memory cannot be made executable.
    #[allow(clippy::result_large_err, reason = "the error type is Cranelift's")]
    pub fn finalize_definitions(&mut self) -> ModuleResult<()> {
        self.inner.finalize_definitions()
    }

    /// As [`cranelift_jit::JITModule::free_memory`].
    ///
    /// # Safety
    ///
    /// None of the module's functions is running, and none is called afterwards.
    pub unsafe fn free_memory(self) {
        // SAFETY: the caller has made the same promise about the generated code.
        unsafe { self.inner.free_memory() }
    }
}
