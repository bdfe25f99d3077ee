//! Bytes and metadata.

pub mod code;
