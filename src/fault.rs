//! How a pass reports a fault of its own.

use cranelift_codegen::CodegenError;
use std::fmt::Display;

/// A fault in Gantry itself, reported instead of wrong code. Of Cranelift's errors, only
/// this one shows its text to every embedder.
pub fn internal_error(fault: impl Display) -> CodegenError {
    CodegenError::Unsupported(format!("internal error in Gantry: {fault}"))
}
