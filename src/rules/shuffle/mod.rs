//! Terms for the shuffle rules.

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
