//! Chooses among the three forms of a fused multiply-add, which differ in the operand that
//! they overwrite and the one that may be memory.

use crate::machine::{Inst, Kind, Operand, Reg};
use iced_x86::{Code, OpCodeTableKind};
use rustc_hash::FxHashMap;
use std::sync::LazyLock;

/// The 132 and 231 forms of each 213 form. Their opcodes are 16 below and above its own.
static FORMS: LazyLock<FxHashMap<Code, [Code; 2]>> = LazyLock::new(|| {
    let key = |code: Code| {
        let op_code = code.op_code();
        (op_code.op_code(), op_code.w(), op_code.l())
    };
    let all = Code::values().filter(|code| code.cpuid_features() == [iced_x86::CpuidFeature::FMA]);
    let by_key: FxHashMap<_, Code> = all.map(|code| (key(code), code)).collect();
    let others = |(&(op_code, w, l), &code): (&(u32, u32, u32), &Code)| {
        let at = |op_code| by_key.get(&(op_code, w, l)).copied();
        Some((code, [at(op_code - 16)?, at(op_code + 16)?]))
    };
    by_key.iter().filter_map(others).collect()
});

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
        ) if code.op_code().table() == OpCodeTableKind::T0F38 && FORMS.contains_key(code) => {
            Some([input, factor, addend])
        }
        _ => None,
    }
}

/// Overwrites an operand that `dies`, the addend by preference since sums accumulate, and
/// puts `loaded` last.
pub fn choose_form(inst: &mut Inst, loaded: Option<Reg>, dies: impl Fn(Reg) -> bool) {
    let (Some([mut a, mut b, addend]), Kind::Real(code)) = (operands(inst), &inst.kind) else {
        return;
    };
    let [form_132, form_231] = FORMS[code];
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
