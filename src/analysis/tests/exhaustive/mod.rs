//! Checks the analyses on every fact and every value of a small width. Proofs trust them.

mod demanded;
mod known_bits;
mod places;
mod ranges;

use crate::meaning::{Bits, Concrete};

/// What `operation` gives for numbers of these widths.
fn compute<const N: usize>(
    operands: [(u32, u128); N],
    operation: impl for<'a> Fn([Bits<'a>; N]) -> Bits<'a>,
) -> u128 {
    let result = Concrete::evaluate(|domain| {
        let operands = operands.map(|(width, bits)| Bits::constant(domain, width, bits));
        Some(operation(operands).handle())
    });
    result.unwrap().0
}

fn signed(bits: u128, width: u32) -> i128 {
    (bits << (128 - width)) as i128 >> (128 - width)
}
