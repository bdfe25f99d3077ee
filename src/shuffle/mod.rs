//! Finds the cheapest instructions that bring bytes where a mask wants them.
//!
//! The search knows nothing of the graph. It runs each instruction that it tries on
//! byte numbers, and keeps a sequence only if the numbers come out as wanted.

mod baseline;
mod catalog;
mod instruction;
mod join;
mod mask;
mod permute;
mod plan;
pub mod positions;
mod request;
mod search;

pub use instruction::{Instruction, cost, picks, spans_halves};
pub use mask::{Kind, Mask, Pick};
pub use plan::Plan;
pub use request::{Action, Request, Source};
