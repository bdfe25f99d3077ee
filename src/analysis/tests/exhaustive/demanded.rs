//! Demanded bits: no bit that an operation is said not to read can change a demanded one.

use crate::analysis::demanded::bits_read;
use crate::cfg::Cfg;
use crate::dag::{Graph, Node, Op, Op::*, Value};
use crate::meaning;
use crate::types::Type::{self, I8, I16};
use crate::types::low_bits;

/// For each bit of the input, the bits of the result that it changes for some input.
fn influence(width: u32, result: impl Fn(u128) -> u128) -> Vec<u128> {
    let results: Vec<_> = (0..1 << width).map(result).collect();
    let changed = |bit: u32| {
        let pairs = results.iter().enumerate();
        pairs.fold(0, |any, (x, result)| any | result ^ results[x ^ 1 << bit])
    };
    (0..width).map(changed).collect()
}

/// Checks every set of demanded bits, against what each bit of an operand can change.
fn check(graph: &Graph, node: Node, index: usize, influence: &[u128]) {
    for demanded in 0..=node.ty.mask() {
        let read = bits_read(graph, &node, index, demanded).unwrap_or(u128::MAX);
        for (bit, changed) in influence.iter().enumerate() {
            let is_right = read >> bit & 1 == 1 || changed & demanded == 0;
            assert!(
                is_right,
                "{node:?} reads bit {bit} of operand {index} for {demanded:#x}"
            );
        }
    }
}

/// A node that is no constant.
fn unknown(graph: &mut Graph, ty: Type) -> Value {
    graph.add(Node::new(StackAddr, ty, &[]), Default::default())
}

fn result(op: Op, ty: Type, operands: &[(Type, u128)]) -> u128 {
    meaning::compute(Node::new(op, ty, &[]), operands).unwrap()
}

#[test]
fn operations_on_two_bytes_read_no_more_than_they_say() {
    let mut graph = Graph::new(Cfg::default(), 0);
    let x = unknown(&mut graph, I8);
    for op in [
        Band, Bor, Bxor, Andn, Iadd, Isub, Imul, Ishl, Ushr, Sshr, Rotl, Rotr,
    ] {
        let result = |both: u128| result(op, I8, &[(I8, both & 0xff), (I8, both >> 8)]);
        let table: Vec<_> = (0..1 << 16).map(result).collect();
        let changed = influence(16, |both| table[both as usize]);
        for (index, changed) in changed.chunks(8).enumerate() {
            check(&graph, Node::new(op, I8, &[x, x]), index, changed);
        }
        for k in 0..if op.info().shift { 8 } else { 256 } {
            let node = Node::new(op, I8, &[x, graph.add_constant(I8, k)]);
            check(
                &graph,
                node,
                0,
                &influence(8, |a| table[(a | k << 8) as usize]),
            );
        }
    }
}

#[test]
fn operations_on_one_value_read_no_more_than_they_say() {
    let mut graph = Graph::new(Cfg::default(), 0);
    for (op, ty, from) in [
        (Bnot, I8, I8),
        (Ineg, I8, I8),
        (Uextend, I16, I8),
        (Sextend, I16, I8),
        (Ireduce, I8, I16),
        (Bswap, I16, I16),
        (Bitcast, Type::F16, I16),
        (Fneg, Type::F16, Type::F16),
        (Fabs, Type::F16, Type::F16),
    ] {
        let node = Node::new(op, ty, &[unknown(&mut graph, from)]);
        let result = |x| result(op, ty, &[(from, x & low_bits(from.bits()))]);
        check(&graph, node, 0, &influence(from.bits(), result));
    }
}
