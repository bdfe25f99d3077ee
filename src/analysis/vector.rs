//! What is known about the nodes of `isle/nodes/x86_vector.table`.

use super::KnownBits;
use crate::dag::Node;

/// The fact about a node, given those about its operands, or `None` if it is not one of these.
pub fn transfer(_node: &Node, _operands: &[KnownBits; 3]) -> Option<KnownBits> {
    None
}
