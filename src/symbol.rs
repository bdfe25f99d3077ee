//! The functions and data that code refers to by name.

use cranelift_codegen::entity::entity_impl;
use cranelift_codegen::ir::ExternalName;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SymbolId(u32);
entity_impl!(SymbolId, "symbol");

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Symbol {
    pub name: ExternalName,
    pub offset: i64,
    /// Within reach of a 32-bit displacement.
    pub colocated: bool,
}
