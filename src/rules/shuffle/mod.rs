//! Terms for the shuffle rules.
