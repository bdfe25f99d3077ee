//! Turns a set of parallel moves into instructions, none of which changes the flags.

use super::edits::Move;
use super::program::{Mask, Program, bit, class_mask, members};
use super::slots::Slots;
use crate::machine::reg::{RAX, REAL_COUNT, XMM0};
use crate::machine::{Class, Function, Inst, Kind, Operand, Reg};
use crate::regalloc::insts::{copy, reload, spill, spill_slot};
use crate::table::{Table, elements};
use crate::types::Type;
use iced_x86::Code;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Real(Reg),
    Slot(u32),
    /// A value that is recomputed.
    Nowhere(Reg),
}

#[derive(Clone, Copy)]
struct Transfer {
    value: Reg,
    to: Place,
    from: Place,
    /// How the value is loaded, if it comes from memory, and stored, if it goes there.
    from_type: Type,
    to_type: Type,
    done: bool,
}

#[derive(Clone, Copy, Default)]
struct Traffic {
    /// The transfers that have yet to read the place.
    readers: u32,
    writer: Option<u32>,
}

elements!(Transfer, Traffic);

pub struct Sequencer<'a> {
    program: &'a Program,
    slots: &'a Slots,
    /// The size of the spill area, which grows if no register is free for a temporary.
    pub bytes: u32,
    /// What keeps a whole vector register.
    whole_vector: Type,
    transfers: Table<Transfer>,
    /// For each register, then each four bytes of the spill area and of the spare slots.
    traffic: Table<Traffic>,
    ready: Table<u32>,
    /// The registers that hold something which is needed after the moves.
    settled: Mask,
}

/// The two slots beyond the values' own.
#[derive(Clone, Copy)]
enum Spare {
    Cycle,
    Borrow,
}

impl<'a> Sequencer<'a> {
    pub fn new(program: &'a Program, slots: &'a Slots) -> Sequencer<'a> {
        Sequencer {
            program,
            slots,
            bytes: slots.bytes,
            whole_vector: match program.has_pairs {
                true => Type::Pair,
                false => Type::F32X4,
            },
            transfers: Table::new(),
            traffic: Table::new(),
            ready: Table::new(),
            settled: 0,
        }
    }

    /// `occupied` holds the registers that matter afterwards.
    pub fn emit(
        &mut self,
        function: &Function,
        moves: &[Move],
        occupied: Mask,
        out: &mut Vec<Inst>,
    ) {
        if are_independent(moves) {
            for &moved in moves {
                if let Some(transfer) = self.transfer(moved) {
                    self.write(function, transfer, out);
                }
            }
            return;
        }
        let places = REAL_COUNT + self.slots.bytes as usize / 4 + 20;
        self.traffic.resize(places, Traffic::default());
        self.settled = occupied;
        self.transfers.clear();
        for &moved in moves {
            if let Some(transfer) = self.transfer(moved) {
                self.add(transfer);
            }
        }
        for index in (0..self.transfers.len() as u32).rev() {
            if self.traffic_at(self.transfers[index as usize].to).readers == 0 {
                self.ready.push(index);
            }
        }
        for index in 0..self.transfers.len() {
            loop {
                while let Some(next) = self.ready.pop() {
                    self.perform(function, next as usize, out);
                }
                if self.transfers[index].done {
                    break;
                }
                self.break_cycle(function, index, out);
            }
        }
    }

    #[inline]
    fn place(&self, end: Reg) -> Place {
        if end.is_real() {
            Place::Real(end)
        } else if self.program.is_recomputed(end) {
            Place::Nowhere(end)
        } else {
            Place::Slot(self.slots.offset(end))
        }
    }

    /// `None` if the value is there already.
    #[inline]
    fn transfer(&self, moved: Move) -> Option<Transfer> {
        let (to, mut from) = (self.place(moved.to), self.place(moved.from));
        let at_home = moved.is_home || self.slots.is_stored_at_birth(moved.value);
        if at_home && !moved.to.is_real() && to == self.place(moved.value) {
            return None;
        }
        let from_type = self.program.value(moved.value).spill_type;
        let to_type = match to {
            Place::Real(_) => from_type,
            _ => self.program.value(moved.to).spill_type,
        };
        // A constant is as cheap to make again as to copy, and then waits for nothing.
        if let (Some(_), Place::Real(real)) = (self.program.constant(moved.value), to)
            && real.real_class() == Class::Gpr
        {
            from = Place::Nowhere(moved.value);
        }
        Some(Transfer {
            value: moved.value,
            to,
            from,
            from_type,
            to_type,
            done: false,
        })
    }

    fn add(&mut self, transfer: Transfer) {
        let Transfer { to, from, .. } = transfer;
        if let Place::Real(real) = to {
            self.settled &= !bit(real);
        }
        self.traffic_at(to).writer = Some(self.transfers.len() as u32);
        if !matches!(from, Place::Nowhere(_)) {
            self.traffic_at(from).readers += 1;
        }
        self.transfers.push(transfer);
    }

    #[inline]
    fn traffic_at(&mut self, place: Place) -> &mut Traffic {
        &mut self.traffic[match place {
            Place::Real(real) => real.index(),
            Place::Slot(offset) => REAL_COUNT + offset as usize / 4,
            Place::Nowhere(_) => unreachable!("nothing waits for a value that is recomputed"),
        }]
    }

    fn perform(&mut self, function: &Function, index: usize, out: &mut Vec<Inst>) {
        let mut transfer = self.transfers[index];
        // A value is loaded once. A register that has received it is not written again.
        let has_loaded = |other: &&Transfer| other.done && other.value == transfer.value;
        if let (Place::Slot(_), Place::Real(_)) = (transfer.from, transfer.to)
            && let Some(other) = self.transfers.iter().take(REAL_COUNT).find(has_loaded)
            && matches!(other.to, Place::Real(_))
        {
            transfer.from = other.to;
        }
        self.write(function, transfer, out);
        self.finish(index);
        self.release(self.transfers[index].from);
    }

    fn finish(&mut self, index: usize) {
        let to = self.transfers[index].to;
        self.transfers[index].done = true;
        self.traffic_at(to).writer = None;
        if let Place::Real(real) = to {
            self.settled |= bit(real);
        }
    }

    /// Notes that one reader is done with `place`.
    fn release(&mut self, place: Place) {
        if !matches!(place, Place::Nowhere(_)) {
            let traffic = self.traffic_at(place);
            traffic.readers -= 1;
            let writer = traffic.writer.filter(|_| traffic.readers == 0);
            self.ready.extend(writer);
        }
    }

    /// Only cycles are left, so each place has one reader and one writer.
    fn break_cycle(&mut self, function: &Function, index: usize, out: &mut Vec<Inst>) {
        let transfer = self.transfers[index];
        let class = Class::of(transfer.from_type);
        let free = self.free(class_mask(class));
        if let (None, Class::Gpr, Place::Real(to), Place::Real(from)) =
            (free, class, transfer.to, transfer.from)
        {
            return self.exchange(index, to, from, out);
        }
        let aside = free.map_or_else(|| Place::Slot(self.spare(Spare::Cycle)), Place::Real);
        let set_aside = Transfer {
            to: aside,
            to_type: transfer.from_type,
            ..transfer
        };
        self.write(function, set_aside, out);
        self.transfers[index].from = aside;
        self.traffic_at(aside).readers += 1;
        self.release(transfer.from);
    }

    fn exchange(&mut self, index: usize, to: Reg, from: Reg, out: &mut Vec<Inst>) {
        let both = [to, from].map(|real| Operand::Modify {
            input: real,
            output: real,
        });
        out.push(Inst::real(Code::Xchg_rm64_r64, both));
        self.finish(index);
        self.traffic_at(Place::Real(to)).readers = 0;
        let reads_old = |transfer: &Transfer| !transfer.done && transfer.from == Place::Real(to);
        if let Some(reader) = self.transfers.iter().position(reads_old) {
            self.transfers[reader].from = Place::Real(from);
            if self.transfers[reader].to == Place::Real(from) {
                self.finish(reader);
                self.traffic_at(Place::Real(from)).readers = 0;
            }
        }
    }

    /// A register that holds nothing, and that the function need not save.
    fn free(&self, among: Mask) -> Option<Reg> {
        let unused = among & self.program.allocatable & !self.program.callee_saved & !self.settled;
        members(unused).find(|real| self.traffic[real.index()].readers == 0)
    }

    fn spare(&mut self, spare: Spare) -> u32 {
        let size = self.whole_vector.bytes();
        let offset = self.slots.bytes.next_multiple_of(16) + size * spare as u32;
        self.bytes = self.bytes.max(offset + size);
        offset
    }

    fn write(&mut self, function: &Function, transfer: Transfer, out: &mut Vec<Inst>) {
        let Transfer {
            to,
            from,
            from_type,
            to_type,
            ..
        } = transfer;
        match (to, from) {
            (Place::Real(to), Place::Real(from)) if from_type == Type::I32 => {
                let operands = [Operand::Def(to), Operand::Use(from)];
                out.push(Inst::real(Code::Mov_r32_rm32, operands));
            }
            (Place::Real(to), Place::Real(from)) if from_type == Type::Pair => {
                let operands = [Operand::Def(to), Operand::Use(from)];
                out.push(Inst::real(Code::VEX_Vmovaps_ymm_ymmm256, operands));
            }
            (Place::Real(to), Place::Real(from)) => out.push(copy(to, from)),
            (Place::Real(to), Place::Slot(from)) => out.push(reload(fit(from_type, to), to, from)),
            (Place::Real(to), Place::Nowhere(value)) => {
                let constant = self.program.constant(value);
                out.extend(constant.map(|id| Inst::new(Kind::Constant(id), [Operand::Def(to)])));
                out.extend(self.program.recipe(value).cloned().map(|mut inst| {
                    inst.operands[0] = Operand::Def(to);
                    inst
                }));
            }
            (Place::Slot(to), Place::Real(from)) => out.push(spill(fit(to_type, from), to, from)),
            (Place::Slot(to), _) => {
                let ty = to_type.as_int();
                if let (Place::Nowhere(value), true) = (from, ty.in_gpr())
                    && let Some(id) = self.program.constant(value)
                    && let Ok(immediate) = i32::try_from(ty.signed(function.constants[id]))
                {
                    let operands = [spill_slot(to), Operand::Imm(immediate)];
                    return out.push(Inst::new(Kind::Store(ty), operands));
                }
                self.write_through_register(function, transfer, out);
            }
            (Place::Nowhere(_), _) => unreachable!("a move has a place to go"),
        }
    }

    fn write_through_register(
        &mut self,
        function: &Function,
        transfer: Transfer,
        out: &mut Vec<Inst>,
    ) {
        let class = Class::of(transfer.from_type);
        // A vector register can carry a general value from slot to slot.
        let carrier = matches!(transfer.from, Place::Slot(_)).then_some(Class::Xmm);
        let free = [class]
            .into_iter()
            .chain(carrier)
            .find_map(|class| self.free(class_mask(class)));
        let (any, whole) = match class {
            Class::Gpr => (RAX, Type::I64),
            Class::Xmm => (XMM0, self.whole_vector),
        };
        let via = free.unwrap_or(any);
        let borrowed = free.is_none().then(|| self.spare(Spare::Borrow));
        out.extend(borrowed.map(|offset| spill(whole, offset, via)));
        let (to, from) = (Place::Real(via), Place::Real(via));
        self.write(function, Transfer { to, ..transfer }, out);
        self.write(function, Transfer { from, ..transfer }, out);
        out.extend(borrowed.map(|offset| reload(whole, via, offset)));
    }
}

/// Whether the moves can be made in their order, as most can: each goes to a register that none
/// reads, and no value comes from its home twice.
fn are_independent(moves: &[Move]) -> bool {
    let (mut read, mut written) = (0, 0);
    for (at, moved) in moves.iter().enumerate() {
        if !moved.to.is_real() {
            return false;
        }
        written |= bit(moved.to);
        if moved.from.is_real() {
            read |= bit(moved.from);
        } else if moves[..at].iter().any(|other| other.value == moved.value) {
            return false;
        }
    }
    read & written == 0
}

/// The type of the same size for the class of `real`.
fn fit(ty: Type, real: Reg) -> Type {
    match real.real_class() {
        class if class == Class::of(ty) => ty,
        Class::Gpr => ty.as_int(),
        Class::Xmm => ty.as_float().unwrap_or(ty),
    }
}
