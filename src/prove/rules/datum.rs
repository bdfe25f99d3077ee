//! What a variable of a rule can stand for.

use crate::cond::Cond;
use crate::dag::{Immediate, Op, Trap, Value};
use crate::meaning::Bits;
use crate::types::Type;
use cranelift_codegen::ir::TrapCode;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};

/// One of a few things. A proof takes each in turn.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Atom {
    Type(Type),
    Op(Op),
    IntCC(IntCC),
    FloatCC(FloatCC),
    Cond(Cond),
    Trap(Trap),
    /// A constant that is only ever passed on, such as a feature of the CPU.
    Other(&'static str),
}

#[derive(Clone, Copy)]
pub enum Datum<'a> {
    Atom(Atom),
    /// A `bool`, `u64` or `u128`. A proof covers all of its values at once.
    Number(Bits<'a>),
    Value(Value),
}

impl Atom {
    /// The constant that rules spell as `$name`.
    pub fn named(name: &'static str) -> Atom {
        fn find<T: Copy + std::fmt::Debug>(all: &[T], name: &str) -> Option<T> {
            all.iter().copied().find(|one| format!("{one:?}") == name)
        }
        let found = match name {
            "NO_TRAP" => Some(Atom::Trap(None)),
            "DIVISION_BY_ZERO" => Some(Atom::Trap(Some(TrapCode::INTEGER_DIVISION_BY_ZERO))),
            "INTEGER_OVERFLOW" => Some(Atom::Trap(Some(TrapCode::INTEGER_OVERFLOW))),
            "BAD_CONVERSION" => Some(Atom::Trap(Some(TrapCode::BAD_CONVERSION_TO_INTEGER))),
            _ if let Some(op) = name.strip_prefix("Op.") => find(Op::ALL, op).map(Atom::Op),
            _ if let Some(cond) = name.strip_prefix("Cond.") => {
                find(&Cond::ALL, cond).map(Atom::Cond)
            }
            _ if let Some(cc) = name.strip_prefix("F_") => {
                cc.to_lowercase().parse().ok().map(Atom::FloatCC)
            }
            _ => (find(&Type::ALL, name).map(Atom::Type))
                .or_else(|| name.to_lowercase().parse().ok().map(Atom::IntCC)),
        };
        found.unwrap_or(Atom::Other(name))
    }

    /// Its bits as a node's immediate.
    pub fn pack(self) -> Option<u128> {
        match self {
            Atom::Type(ty) => Some(ty.pack()),
            Atom::IntCC(cc) => Some(cc.pack()),
            Atom::FloatCC(cc) => Some(cc.pack()),
            Atom::Cond(cond) => Some(cond.pack()),
            Atom::Trap(code) => Some(code.pack()),
            Atom::Op(_) | Atom::Other(_) => None,
        }
    }

    pub fn show(self) -> String {
        match self {
            Atom::Type(ty) => ty.show(),
            Atom::Op(op) => op.info().name.to_owned(),
            Atom::IntCC(cc) => cc.show(),
            Atom::FloatCC(cc) => cc.show(),
            Atom::Cond(cond) => cond.show(),
            Atom::Trap(code) => code.show(),
            Atom::Other(name) => name.to_owned(),
        }
    }
}

/// ISLE has checked the types, so each of these is asked only of the right kind.
impl<'a> Datum<'a> {
    pub fn number(self) -> Bits<'a> {
        let Datum::Number(bits) = self else {
            unreachable!("a number is expected");
        };
        bits
    }

    pub fn value(self) -> Value {
        let Datum::Value(value) = self else {
            unreachable!("a value is expected");
        };
        value
    }

    pub fn atom<T: TryFrom<Atom>>(self) -> T {
        match self {
            Datum::Atom(atom) if let Ok(inner) = atom.try_into() => inner,
            _ => unreachable!("a {} is expected", std::any::type_name::<T>()),
        }
    }

    /// Gives a literal the width of its declared type.
    pub fn declared(self, ty: &str) -> Self {
        match (self, ty) {
            (Datum::Number(bits), "u64") => Datum::Number(bits.zext(64)),
            _ => self,
        }
    }
}

macro_rules! atoms {
    ($($kind:ident),*) => {$(
        impl From<$kind> for Datum<'_> {
            fn from(inner: $kind) -> Self {
                Datum::Atom(Atom::$kind(inner))
            }
        }

        impl TryFrom<Atom> for $kind {
            type Error = ();
            fn try_from(atom: Atom) -> Result<Self, ()> {
                match atom {
                    Atom::$kind(inner) => Ok(inner),
                    _ => Err(()),
                }
            }
        }
    )*};
}

atoms!(Type, Op, IntCC, FloatCC, Cond, Trap);

impl From<Value> for Datum<'_> {
    fn from(value: Value) -> Self {
        Datum::Value(value)
    }
}

impl<'a> From<Bits<'a>> for Datum<'a> {
    fn from(bits: Bits<'a>) -> Self {
        Datum::Number(bits)
    }
}
