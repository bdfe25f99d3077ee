//! The operations of `isle/nodes/x86_shuffle.table`.

use super::Meaning;
use crate::dag::Op;

pub fn meaning(_op: Op) -> Option<Meaning> {
    None
}
