//! Shuffle lowering.
