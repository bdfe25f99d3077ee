//! What each node computes.
