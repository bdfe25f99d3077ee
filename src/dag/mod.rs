//! The graph of one function: its nodes, how they are built from CLIF, and their checks.

mod build;
mod graph;
mod immediate;
mod node;
mod print;
mod sharing;
mod uses;
mod verify;

pub use build::build;
pub use graph::{Graph, Place};
pub use immediate::{Access, Immediate, Trap};
pub use node::{NOTHING, Node, Op, Value};
pub use verify::verify;
