//! Makes sure that each reader of the flags finds the ones it names.

use super::{Usage, is_barrier, is_pure, mnemonic};
use crate::cond::Cond;
use crate::machine::{FlagsId, FlagsUse, Function, Inst, Kind, Operand, Reg, Slot};
use crate::table::Table;
use crate::types::Type;
use iced_x86::{Code, Mnemonic, RflagsBits};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// How far an instruction sinks to take the place of a `test`.
const REACH: usize = 12;

const TESTS: [Code; 4] = [
    Code::Test_rm8_r8,
    Code::Test_rm16_r16,
    Code::Test_rm32_r32,
    Code::Test_rm64_r64,
];

const COMPARES: [Code; 4] = [
    Code::Cmp_r8_rm8,
    Code::Cmp_r16_rm16,
    Code::Cmp_r32_rm32,
    Code::Cmp_r64_rm64,
];

pub const COMPARES_WITH_IMM8: [Code; 4] = [
    Code::Cmp_rm8_imm8,
    Code::Cmp_rm16_imm8,
    Code::Cmp_rm32_imm8,
    Code::Cmp_rm64_imm8,
];

/// Whether the instruction only sets flags, and so can be repeated anywhere.
#[inline]
fn is_compare(inst: &Inst) -> bool {
    inst.flags_out.is_some()
        && inst.flags_in.is_none()
        && inst.defs().next().is_none()
        && is_pure(inst)
}

/// Whether some flags that cannot simply be recomputed are lost before they are read.
pub fn are_tangled(insts: &[Inst]) -> bool {
    let mut current = None;
    // Only a carry chain or a checked operation has such flags, and few blocks have any.
    let mut costly = FxHashSet::default();
    for inst in insts {
        if let Some(read) = inst.flags_in {
            if current != Some(read.flags) && costly.contains(&read.flags) {
                return true;
            }
            current = Some(read.flags);
        }
        if !is_compare(inst)
            && (inst.flags_out.is_some() || current.is_some() && inst.clobbers_flags())
        {
            current = inst.flags_out;
            costly.extend(current);
        }
    }
    false
}

/// Whether every reader finds its flags, and every compare stands just before a reader.
pub fn are_settled(insts: &[Inst]) -> bool {
    let mut current = None;
    let mut unread = false;
    for inst in insts {
        match inst.flags_in {
            Some(read) if current != Some(read.flags) => return false,
            None if unread => return false,
            _ => {}
        }
        unread = is_compare(inst);
        if inst.flags_out.is_some() || current.is_some() && inst.clobbers_flags() {
            current = inst.flags_out;
        }
    }
    true
}

/// Sinks compares to their readers, where the two can fuse, and brings back lost flags.
pub fn repair(function: &mut Function, insts: &mut Vec<Inst>, usage: &mut Usage) {
    let mut repair = Repair {
        function,
        usage,
        placed: Table::with_capacity(insts.len() + 2),
        producers: FxHashMap::default(),
        current: None,
        saved: FxHashMap::default(),
        saves: Vec::new(),
    };
    for inst in insts.drain(..) {
        repair.add(inst);
    }
    repair.saves.sort_by_key(|&(after, _)| after);
    let mut saves = repair.saves.into_iter().peekable();
    for (position, inst) in repair.placed.drain(..).enumerate() {
        insts.push(inst);
        while let Some((_, save)) = saves.next_if(|&(after, _)| after == position) {
            insts.push(save);
        }
    }
}

enum Producer {
    /// Held back until a reader needs it.
    Compare(Inst),
    /// A position in [`Repair::placed`].
    Placed(usize),
}

struct Repair<'a> {
    function: &'a mut Function,
    usage: &'a mut Usage,
    placed: Table<Inst>,
    producers: FxHashMap<FlagsId, Producer>,
    /// The flags that the processor holds, by their incoming name, and what set them.
    current: Option<(FlagsId, usize)>,
    /// The bytes that hold a condition of some flags.
    saved: FxHashMap<(FlagsId, Cond), Reg>,
    /// Instructions to insert after the given positions.
    saves: Vec<(usize, Inst)>,
}

impl Repair<'_> {
    fn add(&mut self, mut inst: Inst) {
        if let Some(flags) = inst.flags_out
            && is_compare(&inst)
        {
            self.usage.remove(&inst);
            self.producers.insert(flags, Producer::Compare(inst));
            return;
        }
        if let Some(read) = inst.flags_in {
            inst.flags_in = Some(self.provide(read, &inst));
        }
        if let Some(flags) = inst.flags_out.take() {
            let position = self.placed.len();
            self.producers.insert(flags, Producer::Placed(position));
            self.current = Some((flags, position));
        } else if inst.clobbers_flags() {
            self.current = None;
        }
        self.placed.push(inst);
    }

    /// Has the processor hold what `reader` wants to know, and says how to read it.
    fn provide(&mut self, read: FlagsUse, reader: &Inst) -> FlagsUse {
        if let Some((flags, position)) = self.current
            && flags == read.flags
        {
            return self.read_from(position, read.cond);
        }
        let (mut inst, cond, complete) = match self.producers[&read.flags] {
            Producer::Compare(ref compare) => (compare.clone(), read.cond, true),
            Producer::Placed(position) => {
                let producer = &self.placed[position];
                if let Some(test) = test_of_result(producer, read.cond) {
                    (test, read.cond, false)
                } else if let Some(compare) = compare_like(producer) {
                    (compare, read.cond, true)
                } else {
                    let (restore, cond) = self.restore(position, read, reader);
                    (restore, cond, false)
                }
            }
        };
        inst.flags_out = None;
        if inst.source.is_none() {
            inst.source = reader.source;
        }
        self.usage.add(&inst);
        let position = self.placed.len();
        self.placed.push(inst);
        self.current = complete.then_some((read.flags, position));
        self.read_from(position, cond)
    }

    fn read_from(&mut self, position: usize, cond: Cond) -> FlagsUse {
        let flags_out = &mut self.placed[position].flags_out;
        let flags = *flags_out.get_or_insert_with(|| self.function.new_flags());
        FlagsUse { flags, cond }
    }

    /// Saves a condition in a byte while it still holds. Returns the instruction that
    /// turns the byte back into flags, and the condition to read from those.
    fn restore(&mut self, producer: usize, read: FlagsUse, reader: &Inst) -> (Inst, Cond) {
        let byte = match self.saved.get(&(read.flags, read.cond)) {
            Some(&byte) => byte,
            None => {
                let byte = self.function.new_reg(Type::I8);
                let mut save = Inst::new(Kind::SetIf, [Operand::Def(byte)]);
                save.flags_in = Some(self.read_from(producer, read.cond));
                save.source = self.placed[producer].source;
                self.saves.push((producer, save));
                self.saved.insert((read.flags, read.cond), byte);
                byte
            }
        };
        if let Kind::Real(_) = reader.kind {
            // `adc` and `sbb` can only read the carry, which 1 + 255 sets.
            let sum = Operand::Modify {
                input: byte,
                output: self.function.new_reg(Type::I8),
            };
            let add = Inst::real(Code::Add_rm8_imm8, [sum, Operand::Imm(-1)]);
            (add, Cond::B)
        } else {
            (test(TESTS[0], byte), Cond::Ne)
        }
    }
}

fn test(code: Code, reg: Reg) -> Inst {
    Inst::real(code, [Operand::Use(reg), Operand::Use(reg)])
}

/// The base-2 logarithm of the bytes in the first operand.
pub fn width(inst: &Inst) -> Option<usize> {
    match inst.form()?.slots.first()? {
        Slot::Reg(_, bytes @ ..=8) | Slot::RegOrMem(_, bytes @ ..=8) => {
            Some(bytes.ilog2() as usize)
        }
        _ => None,
    }
}

/// The flags that the instruction leaves as a `test` of its result would.
fn flags_like_test(inst: &Inst) -> u32 {
    use Mnemonic::*;
    const BY_RESULT: u32 = RflagsBits::ZF | RflagsBits::SF;
    let shifts = || match (inst.operands.get(1), width(inst)) {
        (Some(&Operand::Imm(count)), Some(width)) => (1..8 << width).contains(&count),
        _ => false,
    };
    match mnemonic(inst) {
        Some(And | Or | Xor | Andn) => BY_RESULT | RflagsBits::CF | RflagsBits::OF,
        Some(Add | Sub | Adc | Sbb | Neg | Inc | Dec | Blsr | Blsi | Bzhi) => BY_RESULT,
        Some(Popcnt | Bextr) => RflagsBits::ZF,
        Some(Blsmsk) => RflagsBits::SF,
        Some(Shl | Shr | Sar) if shifts() => BY_RESULT,
        _ => 0,
    }
}

fn test_of_result(producer: &Inst, cond: Cond) -> Option<Inst> {
    if cond.reads() & !flags_like_test(producer) != 0 {
        return None;
    }
    let result = producer.operands.first()?.def()?;
    Some(test(TESTS[width(producer)?], result))
}

/// The compare that sets the same flags as a subtraction.
fn compare_like(producer: &Inst) -> Option<Inst> {
    const COMPARES_WITH_IMM: [Code; 4] = [
        Code::Cmp_rm8_imm8,
        Code::Cmp_rm16_imm16,
        Code::Cmp_rm32_imm32,
        Code::Cmp_rm64_imm32,
    ];
    let (Mnemonic::Sub, &[Operand::Modify { input, .. }, right]) =
        (mnemonic(producer)?, &producer.operands[..])
    else {
        return None;
    };
    let codes = match right {
        Operand::Use(_) => COMPARES,
        Operand::Imm(-128..=127) => COMPARES_WITH_IMM8,
        Operand::Imm(_) => COMPARES_WITH_IMM,
        _ => return None,
    };
    let code = codes[width(producer)?];
    Some(Inst::real(code, [Operand::Use(input), right]))
}

/// The register of a `test r, r`.
pub fn tested_reg(inst: &Inst) -> Option<Reg> {
    match (&inst.kind, &inst.operands[..]) {
        (Kind::Real(code), &[Operand::Use(a), Operand::Use(b)]) if a == b => {
            TESTS.contains(code).then_some(a)
        }
        _ => None,
    }
}

/// Lets the instruction that computes a value stand in for a `test` of it.
pub fn drop_tests(insts: &mut Vec<Inst>, usage: &mut Usage) {
    let mut dropped = SmallVec::<[usize; 8]>::new();
    for position in 1..insts.len() {
        let Some(at) = stand_in_for_test(insts, position) else {
            continue;
        };
        usage.remove(&insts[position]);
        insts[at].flags_out = insts[position].flags_out.take();
        let between = &insts[at + 1..position];
        if between.iter().any(Inst::clobbers_flags) {
            insts[at..position].rotate_left(1);
        }
        dropped.push(position);
    }
    if !dropped.is_empty() {
        let mut dropped = dropped.into_iter().peekable();
        let mut positions = 0..;
        insts.retain(|_| dropped.next_if_eq(&positions.next().unwrap_or(0)).is_none());
    }
}

/// The position of an instruction whose flags can replace those of the `test` at
/// `position`, either where it is or after sinking there.
#[inline]
fn stand_in_for_test(insts: &[Inst], position: usize) -> Option<usize> {
    let test = &insts[position];
    let flags = test.flags_out?;
    let reg = tested_reg(test)?;
    let defines = |inst: &Inst| inst.operands.first().and_then(|first| first.def()) == Some(reg);
    let at = (position.saturating_sub(REACH)..position).rfind(|&at| defines(&insts[at]))?;
    let (candidate, between) = (&insts[at], &insts[at + 1..position]);
    if candidate.flags_out.is_some() || !is_pure(candidate) || width(candidate) != width(test) {
        return None;
    }
    let mut wanted = 0;
    for reader in &insts[position + 1..] {
        if let Some(read) = reader.flags_in.filter(|read| read.flags == flags) {
            wanted |= read.cond.reads();
        }
        if reader.clobbers_flags() {
            break;
        }
    }
    let pins = |inst: &Inst| is_barrier(inst) || inst.uses().any(|used| used == reg);
    let stays = !between.iter().any(Inst::clobbers_flags);
    let sinks = candidate.flags_in.is_none()
        && !between.iter().any(pins)
        // A test that was dropped before must keep its position until it is removed.
        && between.iter().all(|inst| inst.flags_out.is_some() || tested_reg(inst).is_none());
    (wanted & !flags_like_test(candidate) == 0 && (stays || sinks)).then_some(at)
}
