//! The graph of one function: its nodes and blocks, the edits that passes make, and their checks.

mod changes;
mod copy;
mod edges;
mod graph;
mod immediate;
mod labels;
mod node;
mod order;
mod print;
mod sharing;
mod tidy;
mod uses;
mod variable;
mod verify;

pub use copy::Copies;
pub use graph::{Graph, Values};
pub use immediate::{Access, Immediate, Trap};
pub use labels::Label;
pub use node::{NOTHING, Node, Op, Value};
pub use order::Place;
pub use uses::Use;
pub use variable::{Frontiers, Variable};
pub use verify::verify;
