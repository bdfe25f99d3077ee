//! Order within blocks.
