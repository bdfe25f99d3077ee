//! What is known of the registers and the frame at one point.

use super::Walk;
use crate::abi;
use crate::check::stack::{Cell, Cells};
use crate::check::value::{Known, Name, Root, Value, Want};
use crate::check::{Checked, require};
use crate::machine::Reg;
use crate::machine::reg::{RBP, REAL_COUNT, RSP, RegSet};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

/// No store is wider.
const WIDEST: i64 = 32;

#[derive(Clone)]
pub struct State {
    regs: [Rc<Value>; REAL_COUNT],
    cells: Cells,
    /// Whether the function may have written to its slots or to arguments.
    pub has_begun: bool,
    /// A bit for each of the tests for a stack overflow that has been made.
    pub limit_tests: u8,
    /// Every page from here up has been touched.
    pub probed: i64,
}

impl State {
    pub fn reg(&self, reg: Reg) -> &Rc<Value> {
        &self.regs[reg.index()]
    }

    pub fn set(&mut self, reg: Reg, value: impl Into<Rc<Value>>) {
        self.regs[reg.index()] = value.into();
    }

    pub fn rsp(&self) -> Checked<i64> {
        (self.reg(RSP).stack_offset()).ok_or_else(|| "`rsp` is not known".into())
    }

    pub fn clear_upper_halves(&mut self) {
        for reg in RegSet::XMMS.iter() {
            let mut value = self.reg(reg).low(16);
            value.known = value.known.zero_extended(16, 32);
            self.set(reg, value);
        }
    }

    /// Drops the names that depend on this block or a later one.
    pub fn forget_from(&mut self, block: u32) {
        for value in &mut self.regs {
            if value.latest_home() >= block {
                *value = value.before(block).into();
            }
        }
        self.cells.forget_from(block);
    }

    /// Keeps what `other` agrees with, and returns whether anything is lost.
    pub fn meet(&mut self, other: &State) -> bool {
        let mut is_weaker = self.cells.meet(&other.cells);
        for at in 0..REAL_COUNT {
            let (ours, theirs) = (&mut self.regs[at], &other.regs[at]);
            if !Rc::ptr_eq(ours, theirs)
                && let Some(weaker) = ours.meet(theirs)
            {
                (*ours, is_weaker) = (weaker.into(), true);
            }
        }
        let before = (self.has_begun, self.limit_tests, self.probed);
        self.has_begun |= other.has_begun;
        self.limit_tests &= other.limit_tests;
        self.probed = self.probed.max(other.probed);
        is_weaker || before != (self.has_begun, self.limit_tests, self.probed)
    }
}

/// Something by which a value can be looked for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Clue {
    Root(Root),
    LowByte(u8),
}

/// A register, or the number of a cell.
#[derive(Clone, Copy)]
pub enum Holder {
    Reg(usize),
    Cell(usize),
}

/// Numbers the cells of all states, and remembers what each has ever held.
pub struct Spills {
    numbers: BTreeMap<i64, usize>,
    room: usize,
    /// Each list is in order.
    holders: FxHashMap<Clue, Vec<usize>>,
}

impl Spills {
    /// Each instruction stores to one place at most, and the return address is there already.
    pub fn new(instructions: usize) -> Spills {
        Spills {
            numbers: BTreeMap::new(),
            room: instructions + 1,
            holders: FxHashMap::default(),
        }
    }

    pub fn read(&self, state: &State, offset: i64, bytes: u8) -> Value {
        let cell = self
            .numbers
            .get(&offset)
            .and_then(|&at| state.cells.get(at));
        cell.map_or_else(Value::default, |cell| cell.value.low(bytes))
    }

    pub fn write(&mut self, state: &mut State, offset: i64, bytes: u8, value: &Value) -> Checked {
        self.erase(state, offset..offset + i64::from(bytes));
        let next = self.numbers.len();
        let number = *self.numbers.entry(offset).or_insert(next);
        require(number < self.room, "it stores to more than one place")?;
        let value = value.low(bytes);
        for &(root, _) in value.roots() {
            self.list(Clue::Root(root), number);
        }
        if let Some(byte) = value.known.number(1) {
            self.list(Clue::LowByte(byte as u8), number);
        }
        state.cells.set(number, Some(Cell { bytes, value }));
        Ok(())
    }

    pub fn erase(&self, state: &mut State, bytes: Range<i64>) {
        for (&start, &number) in self.numbers.range(bytes.start - (WIDEST - 1)..bytes.end) {
            let cell = state.cells.get(number);
            if cell.is_some_and(|cell| start + i64::from(cell.bytes) > bytes.start) {
                state.cells.set(number, None);
            }
        }
    }

    fn list(&mut self, clue: Clue, number: usize) {
        let holders = self.holders.entry(clue).or_default();
        if holders.last().is_none_or(|&last| last < number) {
            holders.push(number);
        } else if let Err(at) = holders.binary_search(&number) {
            holders.insert(at, number);
        }
    }

    /// Visits every place that holds a value.
    pub fn find(&self, state: &State, want: &Want, mut visit: impl FnMut(Holder)) {
        for at in 0..REAL_COUNT {
            if state.regs[at].holds(want) {
                visit(Holder::Reg(at));
            }
        }
        let clue = match want.root {
            Some((root, _)) => Some(Clue::Root(root)),
            None => want.known.number(1).map(|byte| Clue::LowByte(byte as u8)),
        };
        for &number in clue
            .and_then(|it| self.holders.get(&it))
            .into_iter()
            .flatten()
        {
            if (state.cells.get(number)).is_some_and(|cell| cell.value.holds(want)) {
                visit(Holder::Cell(number));
            }
        }
    }

    /// Gives more names to what a place holds, each for some of its bytes.
    pub fn name(&mut self, state: &mut State, holder: Holder, names: &[(Name, u8)]) {
        let add = |value: &mut Value, most: u8| {
            for &(name, bytes) in names {
                value.add(Root::Name(name), bytes.min(most));
            }
        };
        match holder {
            Holder::Reg(at) => add(Rc::make_mut(&mut state.regs[at]), u8::MAX),
            Holder::Cell(number) => {
                if let Some(&Cell { bytes, ref value }) = state.cells.get(number) {
                    let mut value = value.clone();
                    add(&mut value, bytes);
                    state.cells.set(number, Some(Cell { bytes, value }));
                    for &(name, _) in names {
                        self.list(Clue::Root(Root::Name(name)), number);
                    }
                }
            }
        }
    }
}

impl Walk<'_> {
    /// The registers that the caller must get back.
    pub(super) fn saved(&self) -> RegSet {
        let summary = self.listing.code.summary.as_ref();
        let spared = summary.map_or(RegSet::EMPTY, |it| {
            abi::allocatable(self.job) - RegSet(it.destroyed)
        });
        abi::callee_saved(self.job) | spared | RegSet::only(RBP)
    }

    pub(super) fn entry_state(&mut self) -> Checked<State> {
        let unknown = Rc::new(Value::constant(Known::NOTHING));
        let mut state = State {
            regs: std::array::from_fn(|_| unknown.clone()),
            cells: Cells::with_room_for(self.spills.room),
            has_begun: false,
            limit_tests: 0,
            probed: 0,
        };
        state.set(RSP, Value::of(Root::Stack(0), 8));
        for reg in self.saved().iter() {
            state.set(reg, Value::of(Root::Saved(reg), whole_bytes(reg)));
        }
        for &(reg, name, bytes) in &self.reference.arguments {
            self.spills
                .name(&mut state, Holder::Reg(reg.index()), &[(name, bytes)]);
        }
        let return_address = Value::of(Root::ReturnAddress, 8);
        self.spills.write(&mut state, 0, 8, &return_address)?;
        Ok(state)
    }
}

/// How much of a register a convention can preserve.
pub fn whole_bytes(reg: Reg) -> u8 {
    if RegSet::GPRS.contains(reg) { 8 } else { 16 }
}
