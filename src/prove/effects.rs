//! What each effect computes, and when it traps.

use crate::dag::{Op, Trap};
use crate::meaning::{Bits, Flags, Inputs};
use cranelift_codegen::ir::TrapCode;

/// Memory accesses are apart, as they need the state of memory.
#[derive(Default)]
pub struct Effect<'a> {
    pub value: Option<Bits<'a>>,
    /// Each condition for a trap, in the order in which they are checked. Without a code it
    /// is a fault that no handler expects.
    pub traps: Vec<(Bits<'a>, Trap)>,
    /// What decides where control goes next.
    pub branch: Option<Bits<'a>>,
}

const BY_ZERO: Trap = Some(TrapCode::INTEGER_DIVISION_BY_ZERO);
const OVERFLOW: Trap = Some(TrapCode::INTEGER_OVERFLOW);
const NOT_A_NUMBER: Trap = Some(TrapCode::BAD_CONVERSION_TO_INTEGER);

/// `None` for an operation that has no model.
pub fn effect<'a>(n: &Inputs<'a>) -> Option<Effect<'a>> {
    let trap = |condition, code| Effect {
        traps: vec![(condition, code)],
        ..Effect::default()
    };
    let branch = |condition| Effect {
        branch: Some(condition),
        ..Effect::default()
    };
    let op = n.node.op;
    Some(match op {
        Op::Udiv => division(n, Bits::udiv, BY_ZERO, None),
        Op::Urem => division(n, Bits::urem, BY_ZERO, None),
        Op::Sdiv => division(n, Bits::sdiv, BY_ZERO, Some(OVERFLOW)),
        Op::Srem => division(n, Bits::srem, BY_ZERO, None),
        Op::DivQuotient => division(n, Bits::udiv, n.node.imm(), None),
        Op::DivRemainder => division(n, Bits::urem, n.node.imm(), None),
        Op::IdivQuotient => division(n, Bits::sdiv, n.node.imm(), Some(n.node.imm())),
        Op::IdivRemainder => division(n, Bits::srem, n.node.imm(), Some(n.node.imm())),
        Op::FcvtToSint | Op::FcvtToUint => {
            let (int, fits) = n.args[0].float_to_int(op == Op::FcvtToSint, n.width());
            Effect {
                value: Some(int),
                traps: vec![(n.args[0].is_nan(), NOT_A_NUMBER), (!fits, OVERFLOW)],
                branch: None,
            }
        }
        Op::Trap => trap(n.constant(1, 1), n.node.imm()),
        Op::Trapz => trap(n.args[0].is_zero(), n.node.imm()),
        Op::Trapnz => trap(!n.args[0].is_zero(), n.node.imm()),
        Op::TrapIf => {
            let (cond, code) = n.node.imm_pair();
            trap(Flags::unpack(n.args[0]).satisfy(cond), code)
        }
        Op::Brif => branch(!n.args[0].is_zero()),
        Op::Jcc => branch(Flags::unpack(n.args[0]).satisfy(n.node.imm())),
        Op::BrTable => branch(n.args[0].below(n.constant(64, n.node.imm))),
        _ => return None,
    })
}

fn division<'a>(
    n: &Inputs<'a>,
    divide: fn(Bits<'a>, Bits<'a>) -> Bits<'a>,
    on_zero: Trap,
    on_overflow: Option<Trap>,
) -> Effect<'a> {
    let (a, b) = (n.args[0], n.args[1]);
    let overflows = a.equals(a.signed_min()) & (!b).is_zero();
    let mut traps = vec![(b.is_zero(), on_zero)];
    traps.extend(on_overflow.map(|code| (overflows, code)));
    Effect {
        value: Some(divide(a, b)),
        traps,
        branch: None,
    }
}
