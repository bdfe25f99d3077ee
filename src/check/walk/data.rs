//! The instructions that copy and compute.

use super::{Path, Walk};
use crate::abi;
use crate::check::listing::Line;
use crate::check::operation::{ALL_FLAGS, Formula, Kind, Op, Operation, Place, Work};
use crate::check::reference::{Event, When};
use crate::check::value::{Known, Name, Root, Value};
use crate::check::{Checked, require};
use crate::cond::Cond;
use crate::machine::Reg;
use crate::machine::reg::{RAX, RSP, RegSet};
use cranelift_codegen::binemit::Reloc;
use iced_x86::{ConditionCode, EncodingKind, Mnemonic, OpKind, Register};
use smallvec::SmallVec;
use std::rc::Rc;

const UNCALLED_FOR: &str = "the function computes nothing like this of these values";

type Values = SmallVec<[Rc<Value>; 4]>;

pub fn condition(line: &Line) -> Option<Cond> {
    let code = line.instruction.condition_code();
    (code != ConditionCode::None).then(|| Cond::ALL[code as usize - ConditionCode::o as usize])
}

impl<'a> Walk<'a> {
    pub(super) fn data(&mut self, path: &mut Path<'a>, line: &Line) -> Checked {
        let operation = &*line.operation;
        let name = operation.mnemonic();
        if line.instruction.op1_register() == Register::AH && name == Mnemonic::Movzx {
            let op = Op::new(Kind::HighByte, 1);
            let mut byte = self.reference.names.result(op, &[path.state.reg(RAX)]);
            byte.known = Known::NOTHING.zero_extended(1, 8);
            return self.write(path, line, operation.outputs[0], byte);
        }
        if name == Mnemonic::And && line.reg(0) == Some(RSP) {
            return self.align(path, line);
        }
        if let Some(relocation) = line.relocation.filter(|_| !has_memory(line)) {
            let is_address = name == Mnemonic::Mov && relocation.kind == Reloc::Abs8;
            require(is_address, "it has a relocation")?;
            return self.write(
                path,
                line,
                operation.outputs[0],
                self.symbol(relocation, 0)?,
            );
        }
        let mut inputs = Values::new();
        for &(place, bytes) in &operation.inputs {
            inputs.push(self.read(path, line, place, bytes)?);
        }
        let mut values = SmallVec::<[&Value; 4]>::new();
        for input in &inputs {
            values.push(input);
        }
        if operation.form.flags_modified != 0 {
            path.truths.clear();
        }
        if self.is_ordered(path, line) {
            return self.ordered(path, line, &values);
        }
        let results = self.results(path, line, &values)?;
        if !operation.flags.is_empty() {
            self.set_flags(path, operation, &values, results.first());
        }
        // If `mulx` names one register twice, that gets the first result.
        for (&output, result) in operation.outputs.iter().zip(results).rev() {
            self.write(path, line, output, result)?;
        }
        Ok(())
    }

    fn read(&self, path: &mut Path, line: &Line, place: Place, bytes: u8) -> Checked<Rc<Value>> {
        Ok(match place {
            Place::Fixed(reg) => path.state.reg(reg).clone(),
            Place::Carry => truth(path, Cond::B).into(),
            Place::Address(_) => self.address(path, line, 8)?.into(),
            Place::Operand(at) => match line.reg(at) {
                Some(reg) => path.state.reg(reg).clone(),
                None => {
                    require_memory(line, at)?;
                    self.load(path, line, bytes)?.into()
                }
            },
        })
    }

    fn results(
        &self,
        path: &Path,
        line: &Line,
        values: &[&Value],
    ) -> Checked<SmallVec<[Value; 2]>> {
        let (operation, names) = (&*line.operation, &self.reference.names);
        let width = operation.literal.op.width;
        let mut results = SmallVec::new();
        match (&operation.work, condition(line)) {
            (Work::Move, _) => {
                let bytes = operation.inputs[0].1;
                let mut moved = values[0].low(bytes);
                moved.known = moved.known.zero_extended(bytes, 16);
                results.push(moved);
            }
            (Work::Address, _) => results.push(self.address(path, line, width)?),
            (Work::Sum(sum), _) => results.push(names.sum(sum.map(|at| values[at]), width)),
            (Work::Nothing, _) => require(!operation.flags.is_empty(), UNCALLED_FOR)?,
            (Work::Compute(_), Some(cond)) => results.push(match *values {
                [] => truth(path, cond),
                [kept, taken] => self.select(path, cond, [kept, taken], width),
                _ => return Err(UNCALLED_FOR.into()),
            }),
            (Work::Compute(_), _) if operation.mnemonic() == Mnemonic::Mov => {
                let imm = line.imm(1).ok_or(UNCALLED_FOR)?;
                results.push(Value::constant(Known::integer(imm, width)));
            }
            (Work::Compute(_), _) if operation.mnemonic() == Mnemonic::Xchg => {
                results.extend([values[1].low(width), values[0].low(width)]);
            }
            (Work::Compute(formula), _) => {
                for part in 0..operation.outputs.len() as u8 {
                    results.push(self.computed(path, line, formula, part, values)?);
                }
            }
        }
        Ok(results)
    }

    fn computed(
        &self,
        path: &Path,
        line: &Line,
        formula: &Formula,
        part: u8,
        values: &[&Value],
    ) -> Checked<Value> {
        let (operation, op) = (&*line.operation, Op { part, ..formula.op });
        let args = arranged(formula, values);
        let mut result = Value::default();
        if operation.divides() || operation.takes_address() {
            self.in_window(path, op, &args, &mut |_, candidate, name| {
                result.add(Root::Name(name), candidate.bytes);
            });
        } else {
            result = self.reference.names.result(op, &args);
        }
        if let Some(evident) = evident(line, values) {
            result.include(&evident);
            result.known = evident.known;
        } else {
            require(!result.roots().is_empty(), UNCALLED_FOR)?;
        }
        let written = operation.outputs[usize::from(part)].1;
        let significant = operation.significant_bytes(written);
        if significant < written {
            result.known = result.known.zero_extended(significant, written);
        }
        Ok(result)
    }

    /// The second value if `cond` holds, and else the first.
    pub(super) fn select(&self, path: &Path, cond: Cond, [a, b]: [&Value; 2], width: u8) -> Value {
        let (names, op) = (&self.reference.names, Op::new(Kind::Select, width));
        let mut result = names.result(op, &[a, b, &truth(path, cond)]);
        result.include(&names.result(op, &[b, a, &truth(path, cond.opposite())]));
        // What holds of both holds of either. Both may be one register, which this overwrites.
        let common = a.meet(b);
        let common = common.as_ref().unwrap_or(a).low(width);
        result.include(&common);
        result.known = common.known;
        result
    }

    fn set_flags(
        &self,
        path: &mut Path,
        operation: &Operation,
        values: &[&Value],
        result: Option<&Value>,
    ) {
        let names = &self.reference.names;
        let mut set = |op, args: &[&Value], same| {
            names.find(op, When::Always, args, &mut |_, flags| {
                self.learn(path, flags, same);
            });
        };
        for (formula, same) in &operation.flags {
            set(formula.op, &arranged(formula, values), *same);
        }
        let Op { width, imm, .. } = operation.literal.op;
        if let Some(result) = result.filter(|_| operation.like_test != 0) {
            let test = Op::flags_of(Mnemonic::And, width);
            set(test, &[result, result], operation.like_test);
        }
        // A condition that was saved in a byte comes back.
        let (byte, cond) = match (operation.mnemonic(), values, imm) {
            _ if width != 1 => return,
            (Mnemonic::Test, &[a, b], _) if std::ptr::eq(a, b) => (a, Cond::Ne),
            (Mnemonic::Cmp, &[byte], 0) => (byte, Cond::Ne),
            (Mnemonic::Add, &[byte], -1) => (byte, Cond::B),
            _ => return,
        };
        for &(root, _) in byte.roots() {
            if let Root::Name(name) = root
                && let Some(opposite) = names.opposite(name)
            {
                path.truths
                    .extend([(cond, name), (cond.opposite(), opposite)]);
            }
        }
    }

    /// The flags in `same` are now those that have this name.
    fn learn(&self, path: &mut Path, flags: Name, same: u32) {
        for &truth in self.reference.names.conditions(flags) {
            if truth.0.reads() & !same == 0 {
                path.truths.push(truth);
            }
        }
    }

    /// Whether the instruction can only be an event.
    fn is_ordered(&self, path: &Path, line: &Line) -> bool {
        let operation = &*line.operation;
        match operation.mnemonic() {
            Mnemonic::Mfence | Mnemonic::Int3 => true,
            Mnemonic::Div | Mnemonic::Idiv => line.trap.is_some() && !path.has_trapped,
            Mnemonic::Vpmaskmovd | Mnemonic::Vpmaskmovq => operation.outputs.is_empty(),
            _ => operation.takes_address(),
        }
    }

    fn ordered(&mut self, path: &mut Path, line: &Line, values: &[&Value]) -> Checked {
        let Some(Event::Instruction {
            op,
            args,
            results,
            flags,
            trap,
        }) = path.event()
        else {
            return Err("the function has no such effect here".into());
        };
        let is_same = *op == line.operation.literal.op && args.len() == values.len();
        require(is_same, "the function has another effect here")?;
        let mut operands = values.iter().zip(args);
        require(
            operands.all(|(value, arg)| value.holds(arg)),
            "an operand is wrong",
        )?;
        self.may_trap(path, line, *trap)?;
        path.finish_event();
        path.state.has_begun = true;
        self.learn(path, *flags, ALL_FLAGS);
        for (&output, &name) in line.operation.outputs.iter().zip(results) {
            self.write(path, line, output, Value::of(Root::Name(name), output.1))?;
        }
        Ok(())
    }

    fn write(&mut self, path: &mut Path, line: &Line, to: (Place, u8), value: Value) -> Checked {
        let (place, bytes) = to;
        let reg = match place {
            Place::Fixed(reg) => reg,
            Place::Operand(at) => match line.reg(at) {
                Some(reg) => reg,
                None => {
                    require_memory(line, at)?;
                    return self.store(path, line, bytes, &value);
                }
            },
            Place::Address(_) | Place::Carry => return Err(UNCALLED_FOR.into()),
        };
        let mut value = value.low(bytes);
        let zeros = Known::exactly([0; 2], 32);
        let old = path.state.reg(reg).known;
        let upper = match (RegSet::GPRS.contains(reg), bytes) {
            (true, 4) if line.operation.may_keep_upper => Known::NOTHING,
            (true, 4) => zeros.low(8),
            (true, _) => old,
            (false, 16) if line.instruction.encoding() != EncodingKind::Legacy => zeros,
            (false, _) => Known::NOTHING,
        };
        value.known = value.known.below(bytes, upper);
        self.set_reg(path, reg, value)
    }

    /// Every write of a register comes here, but for those that are events.
    pub(super) fn set_reg(&self, path: &mut Path, reg: Reg, value: Value) -> Checked {
        if reg == RSP {
            let offset = value.stack_offset().ok_or("it loses the stack pointer")?;
            return self.move_rsp(&mut path.state, offset);
        }
        let is_pinned = reg == abi::PINNED && self.job.target.flags.enable_pinned_reg();
        require(!is_pinned, "it overwrites the pinned register")?;
        self.unwinding.allows(RegSet::only(reg), &path.state)?;
        path.state.set(reg, value);
        Ok(())
    }
}

/// The byte that is 1 if `cond` holds.
fn truth(path: &Path, cond: Cond) -> Value {
    let mut byte = Value::default();
    for &(own, name) in &path.truths {
        if own == cond {
            byte.add(Root::Name(name), 1);
        }
    }
    byte
}

fn arranged<'v>(formula: &Formula, values: &[&'v Value]) -> SmallVec<[&'v Value; 4]> {
    let mut args = SmallVec::new();
    for &at in &formula.order {
        args.push(values[at]);
    }
    args
}

/// What the idioms for constants and for moving two bytes give, whatever the function computes.
fn evident(line: &Line, values: &[&Value]) -> Option<Value> {
    use Mnemonic::*;
    let Op { width, imm, .. } = line.operation.literal.op;
    let constant = |bits| Some(Value::constant(Known::exactly([bits; 2], width)));
    match (line.operation.mnemonic(), values) {
        (Xor | Xorps | Vxorps, [_, _]) if is_same_place(line) => constant(0),
        (Pcmpeqd | Vpcmpeqd, [_, _]) if is_same_place(line) => constant(u128::MAX),
        (Vbroadcasti128, &[half]) => constant(half.known.number(16)?),
        (Pextrw | Vpextrw, &[vector]) if imm == 0 => Some(vector.low(2)),
        (Pinsrw | Vpinsrw, &[vector, word]) if imm == 0 => {
            let mut result = word.low(2);
            result.known = result.known.below(2, vector.known.low(16));
            Some(result)
        }
        _ => None,
    }
}

/// Whether the last two operands are one register.
fn is_same_place(line: &Line) -> bool {
    let last = line.instruction.op_count() - 1;
    line.reg(last) == line.reg(last - 1)
}

fn has_memory(line: &Line) -> bool {
    line.instruction
        .op_kinds()
        .any(|kind| kind == OpKind::Memory)
}

fn require_memory(line: &Line, operand: u32) -> Checked {
    let is_memory = line.instruction.op_kind(operand) == OpKind::Memory;
    require(is_memory, "it names a register that holds no values")
}
