//! The boundary with Cranelift. Nothing outside this module knows which release that is.

pub mod release;
