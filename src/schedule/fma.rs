//! Chooses among the three forms of a fused multiply-add, which differ in the operand that
//! they overwrite and the one that may be memory.

use crate::machine::{Form, Inst, Kind, Operand, Reg};

/// The two factors and the addend of an instruction in the 213 form.
pub fn operands(inst: &Inst) -> Option<[Reg; 3]> {
    match (&inst.kind, &inst.operands[..]) {
        (
            Kind::Real(code),
            &[
                Operand::Modify { input, .. },
                Operand::Use(factor),
                Operand::Use(addend),
            ],
        ) if Form::of(*code).regrouped.is_some() => Some([input, factor, addend]),
        _ => None,
    }
}

/// Overwrites an operand that `dies`, the addend by preference since sums accumulate, and
/// puts `loaded` last.
pub fn choose_form(inst: &mut Inst, loaded: Option<Reg>, dies: impl Fn(Reg) -> bool) {
    let others = inst.form().and_then(|form| form.regrouped);
    let (Some([mut a, mut b, addend]), Some([form_132, form_231])) = (operands(inst), others)
    else {
        return;
    };
    if loaded == Some(a) {
        (a, b) = (b, a);
    }
    let (code, order) = if dies(addend) && loaded != Some(addend) {
        (form_231, [addend, a, b])
    } else if loaded == Some(b) {
        (form_132, [a, addend, b])
    } else {
        return;
    };
    inst.kind = Kind::Real(code);
    inst.commutative = false;
    for (operand, reg) in inst.operands.iter_mut().zip(order) {
        operand.map_uses(|_| reg);
    }
}
