//! Terms for the scalar rules.
