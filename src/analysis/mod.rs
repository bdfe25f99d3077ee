//! Facts about the values of the graph.

use crate::dag::{Graph, Value};

/// The bits that are the same in every run, over a whole value of up to 128 bits.
#[derive(Clone, Copy, PartialEq, Eq, Default, Debug)]
pub struct KnownBits {
    pub zeros: u128,
    pub ones: u128,
}

/// What has been found out so far. A fact stays true when a value is replaced by an equal one.
#[derive(Default)]
pub struct Facts {}

impl Facts {
    pub fn known_bits(&mut self, graph: &Graph, value: Value) -> KnownBits {
        graph
            .constant(value)
            .map_or(KnownBits::default(), |bits| KnownBits {
                zeros: !bits & graph.ty(value).mask(),
                ones: bits,
            })
    }

    /// How many top bits of every lane of `lane_bits` equal its sign, the sign included.
    pub fn sign_bits(&mut self, _graph: &Graph, _value: Value, _lane_bits: u32) -> u32 {
        1
    }

    /// Whether a scalar is never zero.
    pub fn is_nonzero(&mut self, graph: &Graph, value: Value) -> bool {
        self.known_bits(graph, value).ones != 0
    }
}
