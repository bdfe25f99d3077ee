//! Facts about values.
