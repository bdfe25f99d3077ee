//! Terms for the shuffle rules.

mod build;
mod chain;
mod demand;
mod loads;
mod merge;
mod operations;
mod price;
mod problem;
mod scalars;
mod terms;

pub use demand::prune_lanes;
