//! A guard that is off by one lets its rule fire where no test expects it to. So each
//! filetest's function is rewritten again with one constant or condition changed a little.

use super::{filetest_functions, rewrite};
use crate::cli::setup::{LEVELS, Setup};
use crate::cli::source::insts;
use crate::prove::Evaluator;
use crate::target::Target;
use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use cranelift_codegen::ir::{Function, Inst, InstructionData};

/// Longer functions test something other than a rule.
const MOST_INSTRUCTIONS: usize = 24;

/// One more and one less, and a mask that is a bit wider.
const NUDGES: [fn(u64) -> u64; 3] = [|k| k.wrapping_add(1), |k| k.wrapping_sub(1), |k| k << 1 | 1];

/// `None` if the instruction has nothing to change.
fn nudged(func: &Function, inst: Inst, which: usize) -> Option<Function> {
    let mut changed = func.clone();
    let dfg = &mut changed.stencil.dfg;
    let (nudge, mut data) = (NUDGES[which], dfg.insts[inst]);
    let lane_bits = dfg
        .value_type(*dfg.inst_results(inst).first()?)
        .lane_bits()
        .min(64);
    let sign = 1 << (lane_bits - 1);
    let float = |bits: u64| if which == 2 { bits ^ sign } else { nudge(bits) };
    match &mut data {
        InstructionData::UnaryImm { imm, .. } => {
            *imm = ((nudge(imm.bits() as u64) & u64::MAX >> (64 - lane_bits)) as i64).into();
        }
        InstructionData::UnaryIeee32 { imm, .. } => {
            *imm = f32::from_bits(float(imm.bits().into()) as u32).into()
        }
        InstructionData::UnaryIeee64 { imm, .. } => *imm = f64::from_bits(float(imm.bits())).into(),
        InstructionData::UnaryConst {
            constant_handle, ..
        } => {
            let mut bytes = dfg.constants.get(*constant_handle).clone().into_vec();
            for lane in bytes.chunks_mut(lane_bits as usize / 8) {
                let bits = lane
                    .iter()
                    .rev()
                    .fold(0, |bits, &byte| bits << 8 | u64::from(byte));
                lane.copy_from_slice(&nudge(bits).to_le_bytes()[..lane.len()]);
            }
            *constant_handle = dfg.constants.insert(bytes.into());
        }
        InstructionData::IntCompare { cond, .. } => {
            let other_sign = IntCC::all()
                .iter()
                .find(|cc| *cc != cond && cc.unsigned() == cond.unsigned());
            *cond = [
                Some(cond.complement()),
                Some(cond.swap_args().complement()),
                other_sign.copied(),
            ][which]?;
        }
        InstructionData::FloatCompare { cond, .. } => {
            let all = FloatCC::all();
            let index = all.iter().position(|cc| cc == cond)?;
            *cond = all[(index + [1, all.len() - 1, 4][which]) % all.len()];
        }
        _ => return None,
    }
    dfg.insts[inst] = data;
    Some(changed)
}

fn check_at(level: &str) {
    let target = Target::new(&*Setup::default().on_cpu(level).isa().unwrap());
    let (mut evaluator, mut tried, mut wrong) = (Evaluator::default(), 0, Vec::new());
    for func in filetest_functions()
        .iter()
        .filter(|func| func.dfg.num_insts() <= MOST_INSTRUCTIONS)
    {
        for inst in insts(func) {
            for changed in (0..NUDGES.len()).filter_map(|which| nudged(func, inst, which)) {
                tried += usize::from(rewrite(&changed, &target, Some(&mut evaluator)).is_some());
                wrong.extend(
                    evaluator
                        .refutations
                        .drain(..)
                        .take(1)
                        .map(|how| format!("{changed}{how}")),
                );
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(tried > 1000, "only {tried} were tried");
}

#[test]
fn no_rule_is_wrong_near_a_filetest_on_the_baseline() {
    check_at(LEVELS[0]);
}

#[test]
fn no_rule_is_wrong_near_a_filetest_with_avx2() {
    check_at(LEVELS[2]);
}
