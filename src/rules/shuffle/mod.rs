//! Terms for the shuffle rules.

mod build;
mod chain;
mod loads;
mod terms;
