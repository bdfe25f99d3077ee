//! What an instruction reads, computes and writes, in terms that do not depend on its form.
//!
//! The selected function and the decoded bytes are both read through this. So `add` and `lea`,
//! `cmp` and `sub`, or the three forms of a fused multiply-add, come out the same.

use crate::machine::reg::{RAX, RBX, RCX, RDX, XMM0};
use crate::machine::{Class, Form, Reg, Slot};
use iced_x86::{Code, CpuidFeature, Mnemonic, RflagsBits as Flag};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use std::rc::Rc;

pub const ALL_FLAGS: u32 = u32::MAX;

/// A function of some values. Nothing is assumed of it but that it is one.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Op {
    pub kind: Kind,
    /// The bytes of the first operand.
    pub width: u8,
    /// Tells apart the forms of a mnemonic that take as many values.
    pub variant: u8,
    /// Which of the results, or [`Op::FLAGS`].
    pub part: u8,
    pub imm: i64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Kind {
    Instruction(Mnemonic),
    /// The first value, the second shifted by `variant` if there is one, and `imm`.
    Sum,
    /// Two factors and an addend. The variant has the signs and the lanes.
    Fused,
    /// The second value if the third is true, else the first.
    Select,
    HighByte,
    /// What is at an address. `imm` says when.
    Load,
}

impl Op {
    pub const FLAGS: u8 = u8::MAX;

    pub const fn new(kind: Kind, width: u8) -> Op {
        Op {
            kind,
            width,
            variant: 0,
            part: 0,
            imm: 0,
        }
    }

    /// The flags of `test`, or of `cmp` for [`Mnemonic::Sub`].
    pub fn flags_of(mnemonic: Mnemonic, width: u8) -> Op {
        Op {
            part: Op::FLAGS,
            ..Op::new(Kind::Instruction(mnemonic), width)
        }
    }

    /// Whether low bytes of the result depend only on as many of each operand.
    pub fn narrows(&self) -> bool {
        use Mnemonic::*;
        match self.kind {
            Kind::Sum => true,
            Kind::Instruction(Imul) => self.variant == 0,
            Kind::Instruction(name) => {
                matches!(name, Sub | Adc | Sbb | And | Or | Xor | Neg | Not | Shl)
            }
            _ => false,
        }
    }

    pub fn at_width(self, width: u8) -> Op {
        let imm = signed(self.imm, width);
        Op { width, imm, ..self }
    }
}

pub fn signed(value: i64, bytes: u8) -> i64 {
    let unused = 64 - 8 * u32::from(bytes.clamp(1, 8));
    value << unused >> unused
}

/// `base + (index << shift) + disp`.
#[derive(Clone, Copy)]
pub struct Sum<T> {
    pub base: Option<T>,
    pub index: Option<T>,
    pub shift: u8,
    pub disp: i64,
}

impl<T: Copy> Sum<T> {
    /// With a base wherever the same can be said with one.
    pub fn new(base: Option<T>, index: Option<T>, shift: u8, disp: i64) -> Sum<T> {
        let (base, index, shift) = match (base, index, shift) {
            (_, None, _) => (base, None, 0),
            (None, _, 0) => (index, None, 0),
            (None, _, 1) => (index, index, 0),
            _ => (base, index, shift),
        };
        Sum {
            base,
            index,
            shift,
            disp,
        }
    }

    pub fn map<U>(self, map: impl Fn(T) -> U) -> Sum<U> {
        Sum {
            base: self.base.map(&map),
            index: self.index.map(&map),
            shift: self.shift,
            disp: self.disp,
        }
    }

    pub fn op(&self, width: u8) -> Op {
        Op {
            variant: self.shift,
            imm: signed(self.disp, width),
            ..Op::new(Kind::Sum, width)
        }
    }

    pub fn terms(&self) -> SmallVec<[T; 2]> {
        let mut terms = SmallVec::new();
        if let Some(base) = self.base {
            terms.push(base);
        }
        if let Some(index) = self.index {
            terms.push(index);
        }
        terms
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Operand(u32),
    /// The address of the memory operand, which is this one.
    Address(u32),
    Fixed(Reg),
    /// The carry flag, as a byte.
    Carry,
}

/// An operation, and for each of its arguments the position among the inputs.
#[derive(Clone)]
pub struct Formula {
    pub op: Op,
    pub order: SmallVec<[usize; 4]>,
}

pub enum Work {
    /// Only flags, if anything.
    Nothing,
    /// The only input, zero-extended.
    Move,
    /// Of inputs.
    Sum(Sum<usize>),
    /// `lea`.
    Address,
    Compute(Formula),
}

pub struct Operation {
    pub form: &'static Form,
    /// Each with the bytes that are read.
    pub inputs: SmallVec<[(Place, u8); 4]>,
    /// Each with the bytes that are written.
    pub outputs: SmallVec<[(Place, u8); 2]>,
    pub work: Work,
    /// The instruction as it stands, on all inputs.
    pub literal: Formula,
    /// What sets the same flags, each with the flags for which that is so.
    pub flags: SmallVec<[(Formula, u32); 1]>,
    /// The flags that are left as by a `test` of the result.
    pub like_test: u32,
    /// A result of 32 bits may leave the rest of its register as it was.
    pub may_keep_upper: bool,
}

/// The parts of an instruction that its operation depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape {
    pub code: Code,
    pub imm: Option<i64>,
    /// The position of the memory operand.
    pub memory: Option<u32>,
    pub locked: bool,
}

impl Operation {
    pub fn new(shape: Shape) -> Operation {
        let form = Form::of(shape.code);
        let imm = match form.slots.last() {
            Some(&Slot::Imm(bytes)) => shape.imm.map(|imm| signed(imm, bytes)),
            _ => shape.imm,
        };
        let width = form.slots.first().map_or(0, |&slot| size(form, slot));
        let name = form.code.mnemonic();
        let mut operation = Operation {
            form,
            inputs: SmallVec::new(),
            outputs: SmallVec::new(),
            work: Work::Nothing,
            literal: Formula {
                op: Op::new(Kind::Instruction(name), width),
                order: SmallVec::new(),
            },
            flags: SmallVec::new(),
            like_test: like_test(name, width, imm),
            may_keep_upper: matches!(name, Mnemonic::Bsf | Mnemonic::Bsr | Mnemonic::Cmpxchg),
        };
        operation.add_explicit(shape);
        let last_read = operation.inputs.last().map_or(0, |input| input.1);
        operation.add_implicit(width);
        let literal = &mut operation.literal;
        literal.order = (0..operation.inputs.len()).collect();
        literal.op.imm = imm.unwrap_or(0);
        if name == Mnemonic::Imul && form.slots.len() == 1 || !literal.op.narrows() {
            literal.op.variant = last_read + 64 * form.slots.len().min(3) as u8;
        }
        operation.flags = operation.flag_formulas(imm);
        operation.work = operation.work(shape, imm);
        operation
    }

    pub fn mnemonic(&self) -> Mnemonic {
        self.form.code.mnemonic()
    }

    /// Whether it may fault, and so must stay below the checks that come before it.
    pub fn divides(&self) -> bool {
        matches!(self.mnemonic(), Mnemonic::Div | Mnemonic::Idiv)
    }

    /// Whether it reaches memory otherwise than by one plain load or store.
    pub fn takes_address(&self) -> bool {
        (self.inputs.iter()).any(|input| matches!(input.0, Place::Address(_)))
    }

    fn add_explicit(&mut self, shape: Shape) {
        use Mnemonic::*;
        let (form, name) = (self.form, self.mnemonic());
        let by_address = shape.locked || matches!(name, Vpmaskmovd | Vpmaskmovq);
        for (position, &slot) in (0..).zip(&*form.slots) {
            let (place, in_memory) = (Place::Operand(position), shape.memory == Some(position));
            let (reads, writes) = match (position, name) {
                _ if matches!(slot, Slot::Imm(_) | Slot::Other) || name == Lea && in_memory => {
                    continue;
                }
                _ if in_memory && by_address => {
                    self.inputs.push((Place::Address(position), 8));
                    continue;
                }
                // From memory, these are plain loads.
                (0, Movss | Movsd) => (shape.memory.is_none(), true),
                (0, _) => (form.reads_first, form.writes_first),
                (1, Mulx) => (false, true),
                (1, Xchg | Xadd) => (true, true),
                _ => (true, false),
            };
            let accessed = match slot {
                Slot::RegOrMem(..) => size(form, slot).min(form.memory_bytes as u8),
                _ => size(form, slot),
            };
            if reads {
                self.inputs.push((place, accessed));
            }
            if writes {
                let whole = if in_memory {
                    accessed
                } else {
                    size(form, slot)
                };
                self.outputs.push((place, whole));
            }
        }
    }

    fn add_implicit(&mut self, width: u8) {
        use Mnemonic::*;
        let name = self.mnemonic();
        let (inputs, outputs, read, written): (&[Reg], &[Reg], u8, u8) = match (name, width) {
            (Imul, _) if self.form.slots.len() > 1 => return,
            (Mul | Imul, 1) => (&[RAX], &[RAX], 1, 2),
            (Mul | Imul, _) => (&[RAX], &[RAX, RDX], width, width),
            (Div | Idiv, 1) => (&[RAX], &[RAX], 2, 2),
            (Div | Idiv, _) => (&[RAX, RDX], &[RAX, RDX], width, width),
            (Mulx, _) => (&[RDX], &[], width, 0),
            (Cwd, _) => (&[RAX], &[RDX], 2, 2),
            (Cdq, _) => (&[RAX], &[RDX], 4, 4),
            (Cqo, _) => (&[RAX], &[RDX], 8, 8),
            (Cmpxchg, _) => (&[RAX], &[RAX], width, width),
            (Cmpxchg16b, _) => (&[RAX, RDX, RBX, RCX], &[RAX, RDX], 8, 8),
            (Pblendvb | Blendvps | Blendvpd, _) => (&[XMM0], &[], 16, 0),
            (Adc | Sbb, _) => return self.inputs.push((Place::Carry, 1)),
            _ => return,
        };
        (self.inputs).extend(inputs.iter().map(|&reg| (Place::Fixed(reg), read)));
        (self.outputs).extend(outputs.iter().map(|&reg| (Place::Fixed(reg), written)));
    }

    fn flag_formulas(&self, imm: Option<i64>) -> SmallVec<[(Formula, u32); 1]> {
        use Mnemonic::*;
        let Formula { op, order } = &self.literal;
        let like = |name, imm, order: &[usize]| Formula {
            op: Op {
                imm,
                ..Op::flags_of(name, op.width)
            },
            order: order.into(),
        };
        let step = |by: i64| {
            let mask = ALL_FLAGS & !Flag::CF;
            smallvec![(like(Add, by, &[0]), mask), (like(Sub, -by, &[0]), mask)]
        };
        let formula = match (self.mnemonic(), imm) {
            _ if self.form.flags_modified == 0 => return SmallVec::new(),
            (Inc, _) => return step(1),
            (Dec, _) => return step(-1),
            (Cmp | Sub, Some(0)) => like(And, 0, &[0, 0]),
            (Cmp, _) => like(Sub, op.imm, order),
            (Test, _) => like(And, op.imm, order),
            (Add, _) => like(Add, op.imm, order),
            _ => Formula {
                op: Op {
                    part: Op::FLAGS,
                    ..*op
                },
                order: order.clone(),
            },
        };
        smallvec![(formula, ALL_FLAGS)]
    }

    fn work(&mut self, shape: Shape, imm: Option<i64>) -> Work {
        use Mnemonic::*;
        let Formula { mut op, mut order } = self.literal.clone();
        let offset = |disp| Work::Sum(Sum::new(Some(0), None, 0, disp));
        let bits = 8 * i64::from(op.width);
        let mut rename = |name, reads: [u8; 2], inputs: &mut [(Place, u8)]| {
            op = Op::new(Kind::Instruction(name), 16);
            (inputs.iter_mut().zip(reads)).for_each(|(input, bytes)| input.1 = bytes);
        };
        let (name, is_binary) = (self.mnemonic(), self.inputs.len() == 2);
        match (name, imm) {
            (Lea, _) => return Work::Address,
            _ if self.outputs.is_empty() => return Work::Nothing,
            _ if self.takes_address() => {}
            (Mov | Movzx | Movd | Vmovd | Movq | Vmovq, None) => return Work::Move,
            (Movaps | Vmovaps | Movups | Vmovups, _) => return Work::Move,
            (Movss | Vmovss | Movsd | Vmovsd, _) if !is_binary => {
                self.inputs[0].1 = self.form.memory_bytes as u8;
                return Work::Move;
            }
            (Add, None) => return Work::Sum(Sum::new(Some(0), Some(1), 0, 0)),
            (Add, Some(imm)) => return offset(imm),
            (Sub, Some(imm)) => return offset(-imm),
            (Inc, _) => return offset(1),
            (Dec, _) => return offset(-1),
            (Shl, Some(count @ 1..=3)) => {
                return Work::Sum(Sum::new(None, Some(0), count as u8, 0));
            }
            (Shrd, Some(count)) if (1..bits).contains(&count) => {
                (op.kind, op.imm) = (Kind::Instruction(Shld), bits - count);
                order.swap(0, 1);
            }
            (Movlhps | Vmovlhps | Movhps | Vmovhps | Punpcklqdq | Vpunpcklqdq, _)
            | (Unpcklpd | Vunpcklpd, _)
                if is_binary && self.literal.op.width == 16 =>
            {
                // A folded load of sixteen bytes is still read whole.
                let read = shape.memory.map_or(8, |_| self.form.memory_bytes as u8);
                rename(Movlhps, [8, read], &mut self.inputs);
            }
            (Movsd | Vmovsd | Movlps | Vmovlps, _) if is_binary => {
                rename(Movlps, [16, 8], &mut self.inputs);
            }
            (Insertps | Vinsertps, Some(imm)) => match shape.memory {
                Some(_) => op.imm = imm & 0x3f,
                None if imm & 0xc0 != 0 => self.inputs[1].1 = 16,
                None => {}
            },
            _ if self.form.features[0] == CpuidFeature::FMA => return self.fused(),
            _ => {}
        }
        Work::Compute(Formula { op, order })
    }

    /// The name spells out the signs, which operands are the factors, and the lanes.
    fn fused(&mut self) -> Work {
        let name = format!("{:?}", self.mnemonic());
        let order = match &name {
            name if name.contains("132") => smallvec![0, 2, 1],
            name if name.contains("231") => smallvec![1, 2, 0],
            _ => smallvec![0, 1, 2],
        };
        let traits = ["fnm", "madd", "addsub", "subadd"].map(|part| name.contains(part));
        let traits = traits.into_iter().chain([name.ends_with('d')]);
        let op = Op {
            variant: traits.fold(0, |all, bit| 2 * all + u8::from(bit)),
            ..Op::new(Kind::Fused, self.form.memory_bytes as u8)
        };
        // The other lanes of a scalar form depend on which operand it overwrites.
        (self.inputs.iter_mut().chain(&mut self.outputs)).for_each(|place| place.1 = op.width);
        Work::Compute(Formula { op, order })
    }

    /// How many low bytes of a general register the result can reach.
    pub fn significant_bytes(&self, written: u8) -> u8 {
        use Mnemonic::*;
        match self.mnemonic() {
            Pextrb | Vpextrb => 1,
            Pextrw | Vpextrw => 2,
            Pmovmskb | Vpmovmskb => self.inputs[0].1 / 8,
            _ => written,
        }
    }

    /// What a memory operand's address must be a multiple of.
    pub fn alignment(&self) -> u8 {
        let is_aligned = self.form.needs_alignment || self.mnemonic() == Mnemonic::Vmovaps;
        if is_aligned {
            self.form.memory_bytes as u8
        } else {
            1
        }
    }

    /// Whether it writes general registers, and not vector ones.
    pub fn writes_general(&self) -> bool {
        !matches!(
            self.form.slots.first(),
            Some(Slot::Reg(Class::Xmm, _) | Slot::RegOrMem(Class::Xmm, _))
        )
    }
}

fn size(form: &Form, slot: Slot) -> u8 {
    match slot {
        Slot::Reg(_, bytes) | Slot::RegOrMem(_, bytes) => bytes,
        Slot::Mem => form.memory_bytes as u8,
        Slot::Imm(_) | Slot::Other => 0,
    }
}

fn like_test(name: Mnemonic, width: u8, imm: Option<i64>) -> u32 {
    use Mnemonic::*;
    const BY_RESULT: u32 = Flag::ZF | Flag::SF;
    let shifts = imm.is_some_and(|count| (1..8 * i64::from(width)).contains(&count));
    match name {
        And | Or | Xor | Andn => BY_RESULT | Flag::CF | Flag::OF,
        Add | Adc | Sub | Sbb | Inc | Dec | Neg | Blsi | Blsr | Bzhi => BY_RESULT,
        Shl | Shr | Sar if shifts => BY_RESULT,
        Popcnt | Bextr => Flag::ZF,
        Blsmsk => Flag::SF,
        _ => 0,
    }
}

/// The operations that have been met, each worked out once.
#[derive(Default)]
pub struct Operations(FxHashMap<Shape, Rc<Operation>>);

impl Operations {
    pub fn get(&mut self, shape: Shape) -> Rc<Operation> {
        let known = self.0.entry(shape);
        known
            .or_insert_with(|| Operation::new(shape).into())
            .clone()
    }
}
