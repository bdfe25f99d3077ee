//! Checks on machine code.
