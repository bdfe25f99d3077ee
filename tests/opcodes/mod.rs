//! Every instruction that only computes, with every type of up to 128 bits that Cranelift's
//! verifier accepts, gives the model's result at each CPU level, or is refused.

mod cases;
mod model;

use cases::{Case, FIRST_RESULT};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{Opcode, Type, types};
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{CodegenError, Context};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use fastrand::Rng;
use libtest_mimic::Trial;
use model::Val;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{LazyLock, Once};

const INPUTS_PER_CASE: usize = 48;

/// Each level, with the flags that it adds to the one before.
const LEVELS: [(&str, &str); 4] = [
    ("x86-64", ""),
    ("x86-64-v2", "sse3 ssse3 sse41 sse42 popcnt cmpxchg16b"),
    ("x86-64-v3", "avx avx2 fma bmi1 bmi2 lzcnt"),
    ("x86-64-v4", "avx512f avx512vl avx512dq"),
];

static CASES: LazyLock<Vec<Case>> = LazyLock::new(cases::all);

pub fn tests() -> Vec<Trial> {
    let trial = |name: &str, test: Box<dyn FnOnce() + Send>| {
        Trial::test(format!("opcodes::{name}"), || {
            test();
            Ok(())
        })
    };
    let results = (0..LEVELS.len()).map(|level| {
        trial(
            LEVELS[level].0,
            Box::new(move || results_match_the_model(level)),
        )
        .with_ignored_flag(!host_has(level))
    });
    results
        .chain([trial("refusals", Box::new(refusals_are_clear))])
        .collect()
}

/// The list in `docs/vectors.md`.
fn is_refused(case: &Case) -> bool {
    use Opcode::*;
    let (from, to) = (case.args[0], case.results[0]);
    let exotic = [from, to]
        .iter()
        .any(|ty| matches!(ty.lane_type(), types::F16 | types::F128));
    match case.opcode() {
        Bitcast | Splat | ScalarToVector | Insertlane | Extractlane | Select
        | SelectSpectreGuard | Bitselect | Blendv | Band | Bor | Bxor | Bnot | VanyTrue
        | VallTrue | VhighBits => false,
        Fneg | Fabs | Fcopysign => exotic && to.is_vector(),
        X86Cvtt2dq => {
            let has_instruction =
                to.lane_type() == types::I32 || (from, to) == (types::F64X2, types::I64X2);
            exotic || changes_lane_count(case) || !to.is_vector() || !has_instruction
        }
        _ => exotic || changes_lane_count(case),
    }
}

/// Cranelift documents these as invalid, though its verifier lets them pass.
fn changes_lane_count(case: &Case) -> bool {
    let converts = case.opcode().to_string().contains("cvt");
    converts && case.args[0].lane_count() != case.results[0].lane_count()
}

fn refusals_are_clear() {
    let isa = isa_for(2);
    for case in CASES.iter().filter(|case| is_refused(case)) {
        let mut context = Context::for_function(case.func.clone());
        let error = gantry_x64::compile(&mut context, &*isa)
            .err()
            .map(|error| error.inner);
        assert!(
            matches!(error, Some(CodegenError::Unsupported(_))),
            "{}: {error:?}",
            case.describe()
        );
        // From a vector, Cranelift's own backend converts to f32 or f64 whatever is asked for.
        let from_lanes =
            case.opcode().to_string().starts_with("fcvt_from") && case.args[0].is_vector();
        let stock_does_better =
            !changes_lane_count(case) && !from_lanes && stock_compiles(case, &isa);
        assert!(!stock_does_better, "Cranelift compiles {}", case.describe());
    }
}

fn stock_compiles(case: &Case, isa: &OwnedTargetIsa) -> bool {
    // Cranelift's own backend panics on some of what it lacks, which need not be printed.
    thread_local!(static EXPECTS_PANIC: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !EXPECTS_PANIC.get() {
                print(info)
            }
        }));
    });
    let mut context = Context::for_function(case.func.clone());
    let compile = || {
        context
            .compile(&**isa, &mut ControlPlane::default())
            .is_ok()
    };
    EXPECTS_PANIC.set(true);
    let compiled = panic::catch_unwind(AssertUnwindSafe(compile));
    EXPECTS_PANIC.set(false);
    compiled.unwrap_or(false)
}

fn results_match_the_model(level: usize) {
    let mut builder = JITBuilder::with_isa(isa_for(level), default_libcall_names());
    builder.symbols(c_library());
    let mut module = gantry_x64::wrap(JITModule::new(builder));
    let mut faults = Vec::new();
    let mut compiled = Vec::new();
    for case in CASES.iter().filter(|case| !is_refused(case)) {
        let id = module
            .declare_anonymous_function(&case.func.signature)
            .unwrap();
        match module.define_function(id, &mut Context::for_function(case.func.clone())) {
            Ok(()) => compiled.push((case, id)),
            Err(error) => faults.push(format!("{}: {error:?}", case.describe())),
        }
    }
    let mut jit = module.into_inner();
    jit.finalize_definitions().unwrap();
    let mut rng = Rng::with_seed(level as u64);
    for (case, id) in compiled {
        // SAFETY: this is the signature of every case, and each touches only these slots.
        let code: Compiled = unsafe { std::mem::transmute(jit.get_finalized_function(id)) };
        faults.extend((0..INPUTS_PER_CASE).find_map(|_| mismatch(case, code, &mut rng)));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// What scalar rounding and `fma` call on a CPU without the instructions.
fn c_library() -> impl Iterator<Item = (&'static str, *const u8)> {
    macro_rules! functions {
        ($ty:ty: $($name:literal = $method:ident($($more:ident),*)),*) => {[$({
            extern "C" fn function(x: $ty $(, $more: $ty)*) -> $ty {
                x.$method($($more),*)
            }
            ($name, function as *const u8)
        }),*]};
    }
    let singles = functions!(f32: "ceilf" = ceil(), "floorf" = floor(), "truncf" = trunc(),
        "nearbyintf" = round_ties_even(), "fmaf" = mul_add(y, z));
    let doubles = functions!(f64: "ceil" = ceil(), "floor" = floor(), "trunc" = trunc(),
        "nearbyint" = round_ties_even(), "fma" = mul_add(y, z));
    singles.into_iter().chain(doubles)
}

type Compiled = extern "C" fn(&mut [u128; 5]);

/// Runs one random input, unless it would trap.
fn mismatch(case: &Case, code: Compiled, rng: &mut Rng) -> Option<String> {
    let mut args: Vec<Val> = case.args.iter().map(|&ty| sample(ty, rng)).collect();
    if let [a, b, ..] = &mut args[..]
        && a.ty == b.ty
    {
        *b = Val::from_lanes(b.ty, |i| {
            if rng.u8(..6) == 0 {
                a.lane(i).bits
            } else {
                b.lane(i).bits
            }
        });
    }
    let data = case.func.dfg.insts[case.inst];
    let expected = model::evaluate(data, &case.extras, &args, case.results[0])?;
    let mut slots = [0; 5];
    slots
        .iter_mut()
        .zip(&args)
        .for_each(|(slot, arg)| *slot = arg.bits);
    code(&mut slots);
    let actual = &slots[FIRST_RESULT..];
    let agree = (0..expected.len()).all(|i| {
        let [a, b] = [expected[i], actual[i]].map(|bits| Val::new(case.results[i], bits));
        a.lanes()
            .zip(b.lanes())
            .all(|(a, b)| a.bits == b.bits || both_nan(case, a, b))
    });
    (!agree).then(|| {
        format!(
            "{}: {args:x?} gave {actual:x?}, not {expected:x?}",
            case.describe()
        )
    })
}

/// Float arithmetic may choose which NaN it gives.
fn both_nan(case: &Case, a: Val, b: Val) -> bool {
    use Opcode::*;
    matches!(
        case.opcode(),
        Fadd | Fsub
            | Fmul
            | Fdiv
            | Fma
            | Sqrt
            | Fmin
            | Fmax
            | Ceil
            | Floor
            | Trunc
            | Nearest
            | Fpromote
            | Fdemote
            | Fvdemote
            | FvpromoteLow
    ) && a.float().is_nan()
        && b.float().is_nan()
}

/// Mostly values at and around the powers of two, where results change their kind.
fn sample(ty: Type, rng: &mut Rng) -> Val {
    let lane = ty.lane_type();
    Val::from_lanes(ty, |_| {
        let nudge = rng.i128(-1..=1);
        let sign = [1, -1][rng.usize(..2)];
        if matches!(lane, types::F32 | types::F64) && rng.u8(..5) > 0 {
            let size = match rng.u8(..4) {
                0 => *rng.choice(&[0.0, 0.0, f64::INFINITY, f64::NAN]).unwrap(),
                1 => f64::from(rng.u16(..600)) / 4.0,
                _ => 2f64.powi(
                    *rng.choice(&[-1, 0, 7, 8, 15, 16, 23, 31, 32, 52, 63, 64, 127, 128])
                        .unwrap(),
                ),
            };
            return model::float_bits(lane, size * sign as f64).wrapping_add_signed(nudge);
        }
        match rng.u8(..6) {
            0 => nudge as u128,
            1 => (1u128 << (lane.bits() - 1)).wrapping_add_signed(nudge),
            2 => (1i128 << rng.u32(..lane.bits()))
                .wrapping_mul(sign)
                .wrapping_add(nudge) as u128,
            3 => rng.u128(..) >> (128 - rng.u32(1..=lane.bits())),
            _ => rng.u128(..),
        }
    })
}

fn flags_of(level: usize) -> impl Iterator<Item = String> {
    let features = LEVELS[..=level]
        .iter()
        .flat_map(|(_, added)| added.split_whitespace());
    features.map(|feature| format!("has_{feature}"))
}

fn shared_flags() -> settings::Flags {
    settings::Flags::new(settings::builder())
}

fn isa_for(level: usize) -> OwnedTargetIsa {
    let mut builder = isa::lookup(target_lexicon::HOST).unwrap();
    flags_of(level).for_each(|flag| builder.enable(&flag).unwrap());
    builder.finish(shared_flags()).unwrap()
}

fn host_has(level: usize) -> bool {
    let host = cranelift_native::builder()
        .unwrap()
        .finish(shared_flags())
        .unwrap()
        .isa_flags();
    let is_set = |flag: String| {
        host.iter()
            .any(|set| set.name == flag && set.as_bool() == Some(true))
    };
    cfg!(target_arch = "x86_64") && flags_of(level).all(is_set)
}
