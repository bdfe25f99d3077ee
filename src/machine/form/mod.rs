//! What iced-x86 knows about an instruction form, gathered by `build.rs` for the passes to ask.

mod encoding;
mod slot;
mod table;

pub use encoding::{Encoding, Scheme};
pub use slot::{Class, Slot};

use crate::target::Target;
use iced_x86::{Code, CpuidFeature, OpKind};
use std::ops::Deref;

/// Each fills one line of the cache.
#[derive(Debug)]
#[repr(align(64))]
pub struct Form {
    pub code: Code,
    pub slots: Slots,
    /// What the CPU must have, padded with `X64`.
    pub features: [CpuidFeature; 3],
    pub reads_first: bool,
    pub writes_first: bool,
    /// The last operand is `cl`.
    pub counts_in_cl: bool,
    /// How iced-x86 is told of the last operand, if that is an immediate.
    #[cfg_attr(not(test), expect(dead_code))]
    pub immediate: OpKind,
    /// The bytes that a memory operand accesses.
    pub memory_bytes: u32,
    /// A memory operand must be aligned to 16 bytes.
    pub needs_alignment: bool,
    /// The flags that may change, as [`iced_x86::RflagsBits`].
    pub flags_modified: u32,
    /// The same operation with an immediate as its last operand.
    pub with_imm: Option<Code>,
    /// The same with a sign-extended 8-bit immediate.
    pub with_imm8: Option<Code>,
    /// For `op reg, reg/mem`, the form `op reg/mem, reg`, and the other way round.
    pub reversed: Option<Code>,
    /// For an operation on 8 or 16 bits, the same on 32.
    pub widened: Option<Code>,
    /// For a fused multiply-add in the 213 form, the 132 and 231 forms.
    pub regrouped: Option<[Code; 2]>,
    /// For an operation on vectors, the same on each half of a pair.
    pub doubled: Option<Code>,
    /// `None` if Gantry cannot write the form.
    pub encoding: Option<Encoding>,
}

const _: () = assert!(size_of::<Form>() == 64);

/// A form's explicit operands, and how many there are.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Slots([Slot; 4], u8);

impl Deref for Slots {
    type Target = [Slot];

    #[inline]
    fn deref(&self) -> &[Slot] {
        &self.0[..usize::from(self.1).min(4)]
    }
}

mod rows {
    use super::{
        Class::*, Code, Code::*, CpuidFeature, Encoding, Form, OpKind, Scheme::*, Slot::*, Slots,
    };

    include!(concat!(env!("OUT_DIR"), "/forms.rs"));

    impl Form {
        #[inline]
        pub fn of(code: Code) -> &'static Form {
            &FORMS[code as usize]
        }
    }
}

impl Target {
    /// Whether the CPU can run this instruction form.
    #[inline]
    pub fn supports(&self, code: Code) -> bool {
        let [a, b, c] = Form::of(code).features;
        self.has(a) & self.has(b) & self.has(c)
    }
}
