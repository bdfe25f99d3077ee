//! The terms of the scalar rules in `isle/combine/` that are written in Rust.

mod arguments;
mod bytes;
mod carries;
mod classes;
mod compares;
mod demand;
mod floats;
mod loads;
mod products;
mod steps;
mod trees;
