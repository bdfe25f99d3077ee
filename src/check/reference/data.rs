//! Reads the instructions that compute, load and store.

use super::{Access, Candidate, Event, Flags, Reader, When};
use crate::abi;
use crate::check::Checked;
use crate::check::frame::ARGUMENTS;
use crate::check::operation::{self, Formula, Op, Operation, Place, Shape, Sum, Work};
use crate::check::value::{Known, Name, Root, Want};
use crate::cond::Cond;
use crate::machine::Operand::{self, Def, FixedDef, FixedUse, Imm, Mem, Modify, Use};
use crate::machine::{Address, Base, Class, Effect, FlagsUse, Inst, Kind, Reg};
use iced_x86::{Code, Mnemonic};
use smallvec::SmallVec;

const MALFORMED: &str = "the operands do not fit";

/// The results of an instruction, and its flags.
type Results = (SmallVec<[Want; 2]>, Option<Flags>);

impl<'a> Reader<'a, '_> {
    pub(super) fn inst(&mut self, inst: &'a Inst) -> Checked {
        let function = self.reference.function;
        let (result, want) = match (&inst.kind, &inst.operands[..]) {
            (Kind::Real(_), &[Def(result), Use(abi::PINNED)]) => {
                let (name, _) = self.define_fresh(result);
                self.add(Event::GetPinned(name), false);
                return Ok(());
            }
            // It is for speed, and what it destroys is found in the code.
            (Kind::Real(Code::VEX_Vzeroupper), _) => return Ok(()),
            (&(Kind::Real(code) | Kind::Locked(code)), _) => return self.real(inst, code),
            (Kind::Copy, &[Def(result), Use(from)]) => (result, self.want(from)?.low(16)),
            (&Kind::Constant(id), &[Def(result)]) => {
                let bits = function.constants[id];
                let upper = if function.is_paired(id) { bits } else { 0 };
                (result, Want::constant(Known::exactly([bits, upper], 32)))
            }
            (Kind::Load(ty), &[Def(result), Mem(address)]) => {
                let bytes = ty.bytes() as u8;
                let loaded = self.load(self.access(inst, bytes), address, inst.effect)?;
                (result, loaded.zero_extended(bytes, 16))
            }
            (Kind::Store(ty), &[Mem(address), stored]) => {
                let bytes = ty.bytes() as u8;
                let value = match stored {
                    Imm(imm) => Want::constant(Known::integer(imm.into(), bytes)),
                    _ => self.read(stored)?.low(bytes),
                };
                let address = self.address(address, 8)?;
                let access = self.access(inst, bytes);
                self.add(Event::Store(Access { address, ..access }, value), false);
                return Ok(());
            }
            (&Kind::SymbolAddress(id), &[Def(result)]) => (result, self.symbol(id)),
            (Kind::SetIf, &[Def(result)]) => (result, Want::named(self.condition(inst)?, 1)),
            (Kind::MoveIf(ty), &[Modify { output, input }, Use(other)]) => {
                let width = match function.class(output) {
                    Class::Gpr => ty.bytes().max(4) as u8,
                    Class::Xmm => 16,
                };
                let read = inst.flags_in.ok_or(MALFORMED)?;
                let values = [self.want(input)?, self.want(other)?];
                (output, self.move_if(read, values, width)?)
            }
            (Kind::HighByte, &[FixedDef(result, _), FixedUse(pair, _)]) => {
                let op = Op::new(operation::Kind::HighByte, 1);
                (result, self.pure(op, vec![self.want(pair)?.low(2)]))
            }
            _ => return self.effect(inst),
        };
        self.define(result, want);
        Ok(())
    }

    pub(super) fn read(&self, operand: Operand) -> Checked<Want> {
        match (operand, operand.uses().next()) {
            (Mem(_), _) => Err(MALFORMED.into()),
            (_, Some(reg)) => self.want(reg),
            (_, None) => Ok(Want::ANYTHING),
        }
    }

    pub(super) fn pure(&mut self, op: Op, args: Vec<Want>) -> Want {
        let candidate = Candidate::new(args, op.width);
        let name = self.reference.names.name(op, When::Always, candidate);
        Want::named(name, op.width)
    }

    /// Its address is left to fill in.
    fn access(&self, inst: &Inst, bytes: u8) -> Access {
        Access {
            address: Want::ANYTHING,
            bytes,
            aligned: matches!(inst.effect, Effect::Load(it) | Effect::Store(it) if it.aligned()),
            trap: inst.trap,
        }
    }

    fn load(&mut self, access: Access, address: Address, effect: Effect) -> Checked<Want> {
        let (address, bytes) = (self.address(address, 8)?, access.bytes);
        if access.trap.is_some() || effect == Effect::Barrier {
            let name = self.fresh();
            let event = Event::Load(Access { address, ..access }, name);
            self.add(event, effect != Effect::Barrier);
            return Ok(Want::named(name, bytes));
        }
        let (when, after) = self.window(effect, false);
        let candidate = Candidate {
            after,
            aligned: access.aligned,
            ..Candidate::new(vec![address], bytes)
        };
        let op = Op::new(operation::Kind::Load, 0);
        let name = self.reference.names.name(op, when, candidate);
        Ok(Want::named(name, bytes))
    }

    /// When something that is no event may happen, and after how many events.
    fn window(&self, effect: Effect, may_fault: bool) -> (When, usize) {
        let when = match effect {
            Effect::None if !may_fault => return (When::Always, 0),
            Effect::None => When::InBlock(self.block),
            Effect::Load(flags) if flags.readonly() => When::InBlock(self.block),
            _ => When::InEpoch(self.block, self.epoch()),
        };
        let is_safe = matches!(effect, Effect::Load(flags) if flags.can_move());
        (when, if is_safe { 0 } else { self.events.len() })
    }

    pub(super) fn address(&mut self, address: Address, width: u8) -> Checked<Want> {
        let on_stack = |offset| Some(Want::of(Root::Stack(offset), 8));
        let base = match address.base {
            Base::None => None,
            Base::Reg(reg) => Some(self.want(reg)?),
            Base::Slot(slot) => on_stack(self.frame.slot(slot)?),
            Base::IncomingArgs => on_stack(ARGUMENTS),
            Base::OutgoingArgs => on_stack(self.frame.rsp),
            Base::Table(index) => Some(Want::of(Root::Table(index), 8)),
            Base::Symbol(id) => Some(self.symbol(id)),
            Base::Spills | Base::Constant(_) => return Err("only later passes have such".into()),
        };
        let index = address.index.map(|reg| self.want(reg)).transpose()?;
        let sum = Sum::new(base, index, address.shift, address.disp.into());
        Ok(self.reference.names.name_sum(sum, width))
    }

    pub(super) fn condition(&mut self, inst: &Inst) -> Checked<Name> {
        let read = inst.flags_in.ok_or(MALFORMED)?;
        Ok(self.holds(self.flags_read(read)?, read.cond))
    }

    fn flags_read(&self, read: FlagsUse) -> Checked<Flags> {
        (self.flags.get(&read.flags).copied()).ok_or_else(|| "the flags are not set".into())
    }

    pub(super) fn holds(&mut self, flags: Flags, cond: Cond) -> Name {
        let names = &mut self.reference.names;
        match flags.like_test {
            Some((test, same)) if cond.reads() & !same == 0 => {
                let name = names.condition(test, cond);
                names.share_condition(flags.name, cond, name);
                name
            }
            _ => names.condition(flags.name, cond),
        }
    }

    fn move_if(&mut self, read: FlagsUse, values: [Want; 2], width: u8) -> Checked<Want> {
        let flags = self.flags_read(read)?;
        if read.cond == Cond::FloatNe && width < 16 {
            let first = self.select(flags, Cond::Ne, values, width);
            return Ok(self.select(flags, Cond::P, [first, values[1]], width));
        }
        Ok(self.select(flags, read.cond, values, width))
    }

    pub(super) fn select(&mut self, flags: Flags, cond: Cond, of: [Want; 2], width: u8) -> Want {
        let condition = Want::named(self.holds(flags, cond), 1);
        let args = vec![of[0].low(width), of[1].low(width), condition];
        self.pure(Op::new(operation::Kind::Select, width), args)
    }

    fn real(&mut self, inst: &Inst, code: Code) -> Checked {
        let mut shape = Shape {
            code,
            imm: None,
            memory: None,
            locked: matches!(inst.kind, Kind::Locked(_)),
        };
        for (position, operand) in (0..).zip(&inst.operands) {
            match *operand {
                Imm(imm) => shape.imm = Some(imm.into()),
                Mem(_) => shape.memory = Some(position),
                _ => {}
            }
        }
        let operation = self.operations.get(shape);
        let mut inputs = Vec::with_capacity(operation.inputs.len());
        for &(place, bytes) in &operation.inputs {
            inputs.push(self.input(inst, place, bytes)?.low(bytes));
        }
        // A scalar operation passes on the other lanes of its first operand, but not to a scalar.
        if let (true, [(_, 16), (_, lane)], Some(result)) = (
            inst.commutative,
            &operation.inputs[..],
            written(inst, Place::Operand(0)),
        ) && self.bytes(result) <= *lane
        {
            inputs[0] = inputs[0].low(*lane);
        }
        let is_event = inst.trap.is_some() && (operation.divides() || operation.takes_address())
            || matches!(inst.effect, Effect::Store(_) | Effect::Barrier);
        let (results, flags) = match (&operation.work, &inst.operands[..]) {
            (Work::Address, &[_, Mem(address)]) => {
                let sum = self.address(address, operation.literal.op.width)?;
                ([sum].into_iter().collect(), None)
            }
            _ if is_event => self.ordered(&operation, inputs, inst),
            _ => self.compute(&operation, &inputs, inst),
        };
        for (&(place, bytes), result) in operation.outputs.iter().zip(results) {
            let reg = written(inst, place).ok_or(MALFORMED)?;
            let clears = bytes == 4 && operation.writes_general() && !operation.may_keep_upper;
            self.define(
                reg,
                if clears {
                    result.zero_extended(4, 8)
                } else {
                    result
                },
            );
        }
        self.flags.extend(inst.flags_out.zip(flags));
        Ok(())
    }

    fn input(&mut self, inst: &Inst, place: Place, bytes: u8) -> Checked<Want> {
        let operand = match place {
            Place::Carry => return Ok(Want::named(self.condition(inst)?, 1)),
            Place::Operand(at) | Place::Address(at) => inst.operands.get(at as usize),
            Place::Fixed(real) => {
                (inst.operands.iter()).find(|it| matches!(**it, FixedUse(_, at) if at == real))
            }
        };
        match (*operand.ok_or(MALFORMED)?, place) {
            (Mem(address), Place::Address(_)) => self.address(address, 8),
            (Mem(address), _) => self.load(self.access(inst, bytes), address, inst.effect),
            (operand, _) => self.read(operand),
        }
    }

    pub(super) fn ordered(
        &mut self,
        operation: &Operation,
        args: Vec<Want>,
        inst: &Inst,
    ) -> Results {
        let results: SmallVec<_> = operation.outputs.iter().map(|_| self.fresh()).collect();
        let wants = results.iter().zip(&operation.outputs);
        let wants = wants
            .map(|(&name, output)| Want::named(name, output.1))
            .collect();
        let name = self.fresh();
        let event = Event::Instruction {
            op: operation.literal.op,
            args,
            results,
            flags: name,
            trap: inst.trap,
        };
        self.add(event, inst.effect == Effect::None);
        let like_test = None;
        (wants, Some(Flags { name, like_test }))
    }

    /// `inst` gives the effect, and says whether the operands commute and the flags are wanted.
    pub(super) fn compute(
        &mut self,
        operation: &Operation,
        inputs: &[Want],
        inst: &Inst,
    ) -> Results {
        let effect = Some(inst.effect).filter(|_| operation.takes_address());
        let (when, after) = self.window(effect.unwrap_or(Effect::None), operation.divides());
        let names = &mut self.reference.names;
        let mut results = SmallVec::new();
        match &operation.work {
            Work::Move => results.push(inputs[0].zero_extended(operation.inputs[0].1, 16)),
            Work::Sum(sum) => {
                let width = operation.literal.op.width;
                results.push(names.name_sum(sum.map(|at| inputs[at]), width));
            }
            Work::Compute(formula) => {
                for (part, &(_, bytes)) in (0..).zip(&operation.outputs) {
                    let candidate = Candidate {
                        after,
                        ..candidate(formula, inputs, bytes, inst.commutative)
                    };
                    let name = names.name(Op { part, ..formula.op }, when, candidate);
                    results.push(Want::named(name, bytes));
                }
            }
            Work::Nothing | Work::Address => {}
        }
        let Some((formula, _)) = inst.flags_out.and(operation.flags.first()) else {
            return (results, None);
        };
        let flags = candidate(formula, inputs, 0, inst.commutative);
        let name = names.name(formula.op, When::Always, flags);
        let like_test = results
            .first()
            .filter(|_| operation.like_test != 0)
            .map(|&result| {
                let test = Op::flags_of(Mnemonic::And, formula.op.width);
                let name = names.name(test, When::Always, Candidate::new(vec![result; 2], 0));
                (name, operation.like_test)
            });
        (results, Some(Flags { name, like_test }))
    }
}

fn candidate(formula: &Formula, inputs: &[Want], bytes: u8, commutes: bool) -> Candidate {
    let args = formula.order.iter().map(|&at| inputs[at]).collect();
    Candidate {
        commutes: commutes || formula.op.kind == operation::Kind::Fused,
        ..Candidate::new(args, bytes)
    }
}

fn written(inst: &Inst, place: Place) -> Option<Reg> {
    match place {
        Place::Operand(at) => inst.operands.get(at as usize)?.def(),
        _ => inst.operands.iter().find_map(|operand| match *operand {
            FixedDef(reg, real) if place == Place::Fixed(real) => Some(reg),
            _ => None,
        }),
    }
}
