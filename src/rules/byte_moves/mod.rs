//! Terms for the rules about nodes that only move bytes. They ask `src/shuffle/` for instructions.

mod budget;
mod build;
mod chain;
mod demand;
mod horizontal;
mod loads;
mod merge;
mod operations;
mod price;
mod problem;
mod prune;
mod scalars;
mod terms;

pub use prune::prune_lanes;
