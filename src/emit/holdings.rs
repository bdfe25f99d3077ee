//! Follows the values of labels through the copies, spills and reloads of the final code.

use crate::cfg::Block;
use crate::finish::Layout;
use crate::machine::Operand::{Mem, Modify, Use};
use crate::machine::{Base, Inst, Kind, Operand, Reg, Worklist};
use cranelift_codegen::entity::SecondaryMap;
use iced_x86::Code::{Mov_r32_rm32, Xchg_rm64_r64};
use smallvec::{SmallVec, smallvec};

/// Each block keeps a list, so a limit keeps the cost linear. Later arrivals go unseen.
const MOST_HOLDINGS: usize = 512;

/// The bytes that a copy of a whole register moves.
const WHOLE: u32 = 16;

/// Memory comes first, since a value stays there longer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Argument(i32),
    Spill(i32),
    Reg(Reg),
}

/// A place that holds a label's current value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Holding {
    pub label: u32,
    pub place: Place,
    bytes: u32,
}

/// In ascending order.
#[derive(Clone, Default)]
pub struct Holdings(pub Vec<Holding>);

/// What holds on every path to the start of each block.
pub fn at_entries(layout: &Layout) -> SecondaryMap<Block, Option<Holdings>> {
    let mut entries = SecondaryMap::new();
    entries[Block::ENTRY] = Some(Holdings::default());
    let mut pending = Worklist::from_entry();
    while let Some(block) = pending.pop() {
        let mut holdings = entries[block].clone().unwrap_or_default();
        for inst in layout.insts(block) {
            holdings.step(inst);
        }
        for &next in layout.successors(block) {
            let changed = match &mut entries[next] {
                Some(entry) => entry.retain(|holding| holdings.0.binary_search(holding).is_ok()),
                entry => entry.replace(holdings.clone()).is_none(),
            };
            if changed {
                pending.insert(next);
            }
        }
    }
    entries
}

impl Holdings {
    /// Returns whether anything may have changed.
    pub fn step(&mut self, inst: &Inst) -> bool {
        if let Kind::ValueLabel(label, bytes) = inst.kind {
            let label = label.as_u32();
            self.retain(|holding| holding.label != label);
            for place in inst.operands.iter().filter_map(place) {
                self.insert(Holding {
                    label,
                    place,
                    bytes,
                });
            }
            return true;
        }
        let mut arriving = SmallVec::<[Holding; 4]>::new();
        for (to, from, bytes) in moves(inst) {
            let moved = (self.0.iter()).filter(|it| Some(it.place) == from && it.bytes <= bytes);
            arriving.extend(moved.filter_map(|&it| Some(Holding { place: to?, ..it })));
        }
        let written = inst.written();
        let stored = match (&inst.kind, inst.operands.first().and_then(place)) {
            (Kind::Store(ty), Some(Place::Spill(start))) => start..start + ty.bytes() as i32,
            _ => 0..0,
        };
        let lost = self.retain(|holding| match holding.place {
            Place::Reg(reg) => !written.contains(reg),
            Place::Spill(start) => {
                start >= stored.end || start + holding.bytes as i32 <= stored.start
            }
            Place::Argument(_) => true,
        });
        arriving.iter().for_each(|&holding| self.insert(holding));
        lost || !arriving.is_empty()
    }

    /// Returns whether anything went.
    fn retain(&mut self, keep: impl Fn(&Holding) -> bool) -> bool {
        let before = self.0.len();
        self.0.retain(keep);
        self.0.len() < before
    }

    fn insert(&mut self, holding: Holding) {
        if let (Err(at), ..MOST_HOLDINGS) = (self.0.binary_search(&holding), self.0.len()) {
            self.0.insert(at, holding);
        }
    }
}

fn place(operand: &Operand) -> Option<Place> {
    match *operand {
        Mem(address) if address.base == Base::Spills => Some(Place::Spill(address.disp)),
        Mem(address) if address.base == Base::IncomingArgs => Some(Place::Argument(address.disp)),
        Use(reg) => Some(Place::Reg(reg)),
        other => other.def().map(Place::Reg),
    }
}

/// A target, a source and a size.
type Move = (Option<Place>, Option<Place>, u32);

/// Whatever the instruction only moves.
fn moves(inst: &Inst) -> SmallVec<[Move; 2]> {
    let [first, second] = &inst.operands[..] else {
        return SmallVec::new();
    };
    let (to, from) = (place(first), place(second));
    match (&inst.kind, first, second) {
        (Kind::Copy, ..) => smallvec![(to, from, WHOLE)],
        (Kind::Real(Mov_r32_rm32), ..) => smallvec![(to, from, 4)],
        (Kind::Load(ty), ..) => smallvec![(to, from, ty.bytes())],
        // What a tail call stores over the arguments is not followed.
        (Kind::Store(ty), Mem(address), _) if address.base == Base::Spills => {
            smallvec![(to, from, ty.bytes())]
        }
        (Kind::Real(Xchg_rm64_r64), Modify { .. }, Modify { .. }) => {
            smallvec![(to, from, WHOLE), (from, to, WHOLE)]
        }
        _ => SmallVec::new(),
    }
}
