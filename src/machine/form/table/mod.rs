//! The instruction forms that compute each operation of the graph.
//!
//! A row names the register form. Its operands are the node's, in order: a form that
//! overwrites its first operand ties it to the node's first, an immediate operand is
//! the node's immediate or a shift's constant count, and a surplus vector operand goes in `xmm0`. Immediate and
//! memory variants follow from [`Form`](super::Form).

/// Defines `forms` from rows of `Op: type [, first operand's type] => best form ... worst;`.
macro_rules! forms {
    ($($($op:ident)|+ : $ty:pat $(, $from:pat)? => $($code:ident)+;)*) => {
        pub fn forms(
            op: crate::dag::Op,
            ty: crate::types::Type,
            from: crate::types::Type,
        ) -> &'static [iced_x86::Code] {
            #[allow(unused_imports)]
            use crate::types::Type::*;
            #[allow(clippy::unneeded_wildcard_pattern)]
            match (op, ty, from) {
                $(($(crate::dag::Op::$op)|+, $ty, $($from,)? ..) => &[$(iced_x86::Code::$code),+],)*
                _ => &[],
            }
        }
    };
}

mod bits;
mod float;
mod integer;
mod shuffle;
mod vector;

use crate::dag::Op;
use crate::machine::Form;
use crate::target::Target;
use crate::types::Type;
use iced_x86::Code;

impl Form {
    /// The best form that the CPU has for a node of type `ty` whose first operand is a `from`.
    pub fn for_op(target: &Target, op: Op, ty: Type, from: Type) -> Option<&'static Form> {
        let best = |codes: &[Code]| codes.iter().copied().find(|&code| target.supports(code));
        best(integer::forms(op, ty, from))
            .or_else(|| best(bits::forms(op, ty, from)))
            .or_else(|| best(float::forms(op, ty, from)))
            .or_else(|| best(vector::forms(op, ty, from)))
            .or_else(|| best(shuffle::forms(op, ty, from)))
            .map(Form::of)
    }
}
