//! CLIF instructions that no rule rewrites.
