//! Terms for the shuffle rules.

mod build;
mod chain;
mod demand;
mod loads;
mod operations;
mod scalars;
mod terms;

pub use demand::prune_lanes;
