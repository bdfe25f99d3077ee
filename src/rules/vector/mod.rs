//! Terms for the vector rules.
