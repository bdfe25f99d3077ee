//! Proofs of rewrites.
