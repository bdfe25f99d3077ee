//! Where the bytes of a vector come from, and which of them are read.

use super::KnownBits;
use crate::dag::Node;

/// The fact about a node that moves lanes, or `None` if it is not one of these.
pub fn transfer(_node: &Node, _operands: &[KnownBits; 3]) -> Option<KnownBits> {
    None
}
