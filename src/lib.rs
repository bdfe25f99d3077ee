//! Gantry, a drop-in x86-64 backend for Cranelift.

mod abi;
mod analysis;
mod cfg;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod cond;
mod cranelift;
mod dag;
mod emit;
mod finish;
#[cfg(feature = "cli")]
mod fuzz;
mod job;
mod machine;
mod meaning;
mod options;
mod pipeline;
#[cfg(feature = "cli")]
mod prove;
mod regalloc;
mod rules;
mod schedule;
mod select;
mod shuffle;
mod target;
mod types;

pub use options::Options;
