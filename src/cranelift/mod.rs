//! The meeting point with Cranelift.
