//! How a form is written in bytes. `build.rs` reads this file too.

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Scheme {
    Legacy,
    Vex,
    Evex,
}

#[derive(Clone, Copy, Debug)]
pub struct Encoding {
    pub scheme: Scheme,
    /// It has the prefix for 16-bit operands.
    pub narrow: bool,
    /// The mandatory prefix and the opcode's map, as VEX numbers them.
    pub prefix: u8,
    pub map: u8,
    pub w: bool,
    pub l: u8,
    pub opcode: u8,
    /// The bits of the ModRM byte that belong to the opcode, if there is such a byte.
    pub modrm: Option<u8>,
    /// The position of the operand that each field holds, or [`Encoding::UNUSED`].
    pub reg: u8,
    pub rm: u8,
    pub vvvv: u8,
    pub in_opcode: u8,
    /// The size of the immediate that holds the last operand, which may be a register.
    pub immediate_bytes: u8,
}

impl Encoding {
    /// No form has an operand at this position.
    pub const UNUSED: u8 = 4;
}
