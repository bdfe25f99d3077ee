//! The product of compilation.
