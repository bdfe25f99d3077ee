//! Gantry, a drop-in x86-64 backend for Cranelift.

mod cfg;
mod cond;
mod job;
mod machine;
mod options;
mod target;
mod types;

pub use options::Options;
