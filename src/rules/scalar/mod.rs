//! The terms of the scalar rules in `isle/combine/` that are written in Rust.

mod bytes;
mod carries;
mod classes;
mod compares;
mod demand;
mod division;
mod floats;
mod loads;
mod products;
mod trees;
mod wide_loads;
