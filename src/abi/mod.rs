//! Calling conventions.
