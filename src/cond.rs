//! Conditions on the x86 flags.

/// The sixteen conditions of the hardware in their encoding order, then the two that
/// float equality needs two flags for. Each stands beside its opposite.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Cond {
    O,
    No,
    B,
    Ae,
    E,
    Ne,
    Be,
    A,
    S,
    Ns,
    P,
    Np,
    L,
    Ge,
    Le,
    G,
    /// `E` and `Np`.
    FloatEq,
    /// `Ne` or `P`.
    FloatNe,
}

use Cond::*;
use iced_x86::RflagsBits as Bit;

impl Cond {
    pub const ALL: [Cond; 18] = [
        O, No, B, Ae, E, Ne, Be, A, S, Ns, P, Np, L, Ge, Le, G, FloatEq, FloatNe,
    ];

    pub fn opposite(self) -> Cond {
        Cond::ALL[self as usize ^ 1]
    }

    /// The condition that holds after a `cmp` with its operands exchanged.
    pub fn swapped(self) -> Option<Cond> {
        Some(match self {
            E | Ne => self,
            B => A,
            A => B,
            Ae => Be,
            Be => Ae,
            L => G,
            G => L,
            Ge => Le,
            Le => Ge,
            _ => return None,
        })
    }

    /// The flags that decide the condition, as [`iced_x86::RflagsBits`].
    pub fn reads(self) -> u32 {
        match self {
            O | No => Bit::OF,
            B | Ae => Bit::CF,
            E | Ne => Bit::ZF,
            Be | A => Bit::CF | Bit::ZF,
            S | Ns => Bit::SF,
            P | Np => Bit::PF,
            L | Ge => Bit::SF | Bit::OF,
            Le | G => Bit::SF | Bit::OF | Bit::ZF,
            FloatEq | FloatNe => Bit::ZF | Bit::PF,
        }
    }
}

impl std::fmt::Display for Cond {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, f)
    }
}
