//! The types, operands and immediates that each operation can have.
//!
//! A proof assumes this of the nodes that a rule matches, and checks it of those that it builds.

use crate::cond::Cond;
use crate::dag::{Immediate, Op, Op::*};
use crate::types::Type::{self, *};
use cranelift_codegen::ir::TrapCode;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};

/// What a node asks of an operand's type.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Sort {
    Of(Type),
    /// A node reads a vector in its own way, whichever type that has.
    Vector,
}

use Sort::{Of, Vector};

pub const VECTORS: [Type; 6] = [I8X16, I16X8, I32X4, I64X2, F32X4, F64X2];
pub const INTEGERS: [Type; 5] = [I8, I16, I32, I64, I128];
const REGISTERS: [Type; 4] = [I8, I16, I32, I64];
const WORDS: [Type; 2] = [I32, I64];
const FLOATS: [Type; 2] = [F32, F64];

impl Sort {
    /// The operands that can be read as a `ty`.
    pub fn reading(ty: Type) -> Sort {
        if ty.is_vector() { Vector } else { Of(ty) }
    }

    pub fn admits(self, other: Sort) -> bool {
        self == other || matches!((self, other), (Vector, Of(ty)) if ty.is_vector())
    }

    /// A type of the same width.
    pub fn example(self) -> Type {
        match self {
            Of(ty) => ty,
            Vector => I64X2,
        }
    }
}

/// Whether a scalar result is always 0 or 1.
pub fn is_condition(op: Op) -> bool {
    matches!(op, Icmp | Fcmp | Setcc | VanyTrue | VallTrue) || is_overflow_check(op)
}

fn is_overflow_check(op: Op) -> bool {
    matches!(op, UaddOverflows | SaddOverflows | UsubOverflows)
        || matches!(op, SsubOverflows | UmulOverflows | SmulOverflows)
}

/// Whether the result is the same however a vector is cut into lanes.
pub fn ignores_lanes(op: Op) -> bool {
    matches!(op, Const | Band | Bor | Bxor | Bnot | Andn | Bitselect)
}

/// Each list of operands that a node can have. `None` for an operation that is not described.
pub fn operands(op: Op, ty: Type) -> Option<Vec<Vec<Sort>>> {
    let (own, flags, arity) = (Sort::reading(ty), Of(Flags), op.info().arity?);
    let one = |exists: bool, sorts: &[Sort]| Vec::from_iter(exists.then(|| sorts.to_vec()));
    let alike = |exists: bool| one(exists, &[own; 3][..arity]);
    let each = |exists: bool, types: &[Type], sorts: &dyn Fn(Sort) -> Vec<Sort>| {
        let types = types.iter().filter(|_| exists);
        types.map(|&ty| sorts(Of(ty))).collect::<Vec<_>>()
    };
    let all_of = |exists, types: &[Type]| each(exists, types, &|sort| vec![sort; arity]);
    let integers = |wanted: &dyn Fn(u32) -> bool| {
        Vec::from_iter(INTEGERS.into_iter().filter(|from| wanted(from.bits())))
    };
    let (is_data, lane) = (ty.bits() > 0, ty.lane_bits());
    let (is_scalar_int, is_word) = (INTEGERS.contains(&ty), WORDS.contains(&ty));
    let is_float = FLOATS.contains(&ty.lane());
    let is_int_vector = ty.is_vector() && ty.is_int();
    Some(match op {
        Nop | Trap => alike(ty == Void),
        Const | Band | Bor | Bxor | Bnot | Andn | Bitselect | Blendv => alike(is_data),
        Iadd | Isub | Imul | Umulhi | Smulhi | Ineg | Iabs | Smin | Smax | Umin | Umax | Popcnt => {
            alike(ty.is_int())
        }
        Udiv | Sdiv | Urem | Srem | Bitrev | Bswap | Clz | Cls | Ctz => alike(is_scalar_int),
        Quotient | SignedQuotient | Remainder | SignedRemainder | DivQuotient | DivRemainder
        | IdivQuotient | IdivRemainder | Lea | Blsi | Blsr | Blsmsk => alike(ty.in_gpr()),
        Bsf | Bsr => alike(is_word),
        WideQuotient | WideRemainder => alike(ty == I64),
        _ if is_overflow_check(op) => all_of(ty == I8, &INTEGERS),
        Ishl | Ushr | Sshr | Rotl | Rotr => each(ty.is_int(), &REGISTERS, &|n| vec![own, n]),
        Shl | Shr | Sar => each(matches!(ty, I8 | I16), &REGISTERS, &|n| vec![own, n]),
        Bzhi | Bts | Btr | Btc => each(is_word, &REGISTERS, &|n| vec![own, n]),
        Shld | Shrd => each(ty.in_gpr(), &REGISTERS, &|n| vec![own, own, n]),

        Icmp if ty.is_vector() => alike(ty.is_int()),
        Icmp => all_of(ty == I8, &INTEGERS),
        Fcmp if ty.is_vector() => alike(lane >= 32),
        Fcmp => all_of(ty == I8, &FLOATS),
        Select | GuardedSelect => each(is_data, &INTEGERS, &|test| vec![test, own, own]),
        Bmask => all_of(is_scalar_int, &INTEGERS),
        Ireduce => all_of(is_scalar_int, &integers(&|from| from > lane)),
        Uextend | Sextend => all_of(is_scalar_int, &integers(&|from| from < lane)),
        AnyExtend => all_of(ty.in_gpr(), &integers(&|from| from < lane)),
        Iconcat => all_of(ty == I128, &[I64]),
        Ihigh => all_of(ty == I64, &[I128]),
        Bitcast => {
            let sources = Type::ALL
                .into_iter()
                .filter(|from| from.bits() == ty.bits());
            let mut sorts: Vec<_> = sources.map(|from| vec![Sort::reading(from)]).collect();
            sorts.dedup();
            sorts.retain(|sorts| is_data && sorts[0] != own);
            sorts
        }

        Fneg | Fabs | Fcopysign => alike(ty.is_float()),
        Fadd | Fsub | Fmul | Fdiv | Fma | Sqrt | Fmin | Fmax | Ceil | Floor | Trunc | Nearest
        | Fmsub | Fnmadd | Fnmsub | MinOrSecond | MaxOrSecond | CmpMask | Round | BlendBySign => {
            alike(is_float)
        }
        Fpromote => all_of(ty == F64, &[F32]),
        Fdemote => all_of(ty == F32, &[F64]),
        FcvtFromSint | FcvtFromUint if ty.is_vector() => alike(is_float),
        FcvtFromSint | FcvtFromUint => all_of(is_float, &INTEGERS),
        FcvtToSintSat | FcvtToUintSat | Cvtt | Cvttu if ty.is_vector() => {
            alike(ty.is_int() && lane >= 32)
        }
        FcvtToSintSat | FcvtToUintSat | FcvtToSint | FcvtToUint => all_of(is_scalar_int, &FLOATS),
        Cvtt => all_of(is_word, &FLOATS),

        Splat | ScalarToVector | InVector => one(ty.is_vector(), &[Of(ty.lane())]),
        Extractlane => one(ty.vector().is_some(), &[Vector]),
        Insertlane => one(ty.is_vector(), &[Vector, Of(ty.lane())]),
        VanyTrue | VallTrue => one(ty == I8, &[Vector]),
        VhighBits => one(ty.in_gpr(), &[Vector]),
        Shuffle | Pblendv | Ternlog => alike(ty.is_vector()),
        Swizzle | X86Pshufb => alike(ty == I8X16),
        AvgRound | UaddSat | SaddSat | UsubSat | SsubSat | Pcmpeq | Pcmpgt | Psll | Psrl | Psra
        | Psllv | Psrlv | Psrav => alike(is_int_vector),
        IaddPairwise | Snarrow | Unarrow | Uunarrow => alike(is_int_vector && lane < 64),
        SwidenLow | SwidenHigh | UwidenLow | UwidenHigh => alike(is_int_vector && lane > 8),
        SqmulRoundSat | X86Pmulhrsw => alike(matches!(ty, I16X8 | I32X4)),
        X86Pmaddubsw | Pmaddubsw => alike(ty == I16X8),
        Pmaddwd | Pdpwssd | Cvttpd2dq => alike(ty == I32X4),
        Pmuludq | Pmuldq | Psadbw => alike(ty == I64X2),
        Fvdemote => alike(ty == F32X4),
        FvpromoteLow | Cvtdq2pd | Cvtudq2pd => alike(ty == F64X2),
        Pmovmskb | Movmskps | Movmskpd => one(ty == I32, &[Vector]),
        LowLane => one(is_word, &[Vector]),

        Cmp | Test | AddFlags | NegFlags | UmulFlags | SmulFlags => all_of(ty == Flags, &REGISTERS),
        AdcFlags | SbbFlags => each(ty == Flags, &REGISTERS, &|a| vec![a, a, flags]),
        Bt => (WORDS.iter())
            .flat_map(|&a| each(ty == Flags, &REGISTERS, &|n| vec![Of(a), n]))
            .collect(),
        Ucomis => all_of(ty == Flags, &FLOATS),
        Ptest | Vtestps | Vtestpd => one(ty == Flags, &[Vector; 2]),
        Adc | Sbb => one(ty.in_gpr(), &[own, own, flags]),
        Setcc => one(ty == I8, &[flags]),
        Cmov => one(is_data && ty != I128, &[flags, own, own]),
        GuardedCmov => one(ty.in_gpr(), &[flags, own, own]),
        Jcc | TrapIf => one(ty == Void, &[flags]),
        Brif | Trapz | Trapnz => all_of(ty == Void, &INTEGERS),
        _ => return None,
    })
}

/// Every immediate of a node that is no constant, or `None` if there are too many to take in turn.
pub fn immediates(op: Op, ty: Type) -> Option<Vec<u128>> {
    fn packed<T: Immediate>(all: &[T]) -> Vec<u128> {
        all.iter().map(|one| one.pack()).collect()
    }
    // No rule can name a user's code, so one stands for them all.
    let codes = [
        Some(TrapCode::unwrap_user(1)),
        Some(TrapCode::INTEGER_DIVISION_BY_ZERO),
        Some(TrapCode::INTEGER_OVERFLOW),
        Some(TrapCode::BAD_CONVERSION_TO_INTEGER),
        None,
    ];
    Some(match op {
        _ if op.info().immediates.is_empty() => vec![0],
        Icmp => packed(IntCC::all()),
        Fcmp => packed(FloatCC::all()),
        Setcc | Cmov | GuardedCmov | Jcc => packed(&Cond::ALL),
        Trap | Trapz | Trapnz => packed(&codes[..4]),
        DivQuotient | DivRemainder | IdivQuotient | IdivRemainder => packed(&codes),
        TrapIf => (packed(&codes[..4]).into_iter())
            .flat_map(|code| Cond::ALL.map(|cond| cond.pack() | code << 64))
            .collect(),
        VallTrue | VhighBits => packed(&VECTORS),
        Extractlane | Insertlane => (0..(128 / ty.lane_bits()).into()).collect(),
        CmpMask => (0..16).collect(),
        Round => (0..4).collect(),
        Ternlog => (0..256).collect(),
        _ => return None,
    })
}
