//! The kinds of operand that a form has. `build.rs` reads this file too.

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Class {
    Gpr,
    Xmm,
}

/// What one explicit operand may be.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Slot {
    /// A register, viewed at this many bytes.
    Reg(Class, u8),
    RegOrMem(Class, u8),
    Mem,
    /// An immediate that is encoded in this many bytes.
    Imm(u8),
    /// Anything else, such as a branch target or the 1 of a short shift.
    Other,
}
