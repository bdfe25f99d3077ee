//! A function of machine instructions.

use super::reg::REAL_COUNT;
use super::{Class, FlagsId, Inst, Reg};
use crate::cfg::{Block, Cfg};
use crate::symbol::{Symbol, SymbolId};
use crate::table::Table;
use crate::types::Type;
use cranelift_codegen::entity::{EntitySet, PrimaryMap, entity_impl};
use cranelift_codegen::ir::{self, ValueLabel};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cell::RefCell;
use std::num::NonZeroU32;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ConstantId(u32);
entity_impl!(ConstantId, "const");

#[derive(Clone, Default)]
pub struct BlockCode {
    /// Empty after allocation.
    pub params: SmallVec<[Reg; 4]>,
    /// The last one is the terminator.
    pub insts: Vec<Inst>,
}

/// A CLIF value that a debugger asks for.
#[derive(Clone, Copy)]
pub struct Labelled {
    /// Those of one block stand together, in the order in which it assigns them.
    pub block: Block,
    pub label: ValueLabel,
    pub source: ir::Value,
    /// `None` if the value is not computed.
    pub reg: Option<Reg>,
}

/// What selection has learnt about the function's frame.
#[derive(Clone, Default)]
pub struct FrameNeeds {
    /// The size of this function's stack arguments.
    pub incoming_bytes: u32,
    /// The most stack arguments that a tail call passes.
    pub tail_call_bytes: u32,
    /// The most that a call needs at the bottom of the frame.
    pub outgoing_bytes: u32,
    /// What the slots need, if that is more than a call gives.
    pub alignment: Option<u32>,
    /// The slots that became values, and so need no room.
    pub vacated: EntitySet<ir::StackSlot>,
    /// Whether there is a [`Kind::Call`](super::Kind::Call).
    pub makes_calls: bool,
    /// The body reads `rbp` or `rsp` as a value.
    pub observed: bool,
    /// Where results go that do not fit in registers.
    pub result_area: Option<Reg>,
    /// The `sret` parameter, which is returned as well.
    pub struct_return: Option<Reg>,
}

/// Until allocation, each virtual register has one definition, which dominates its uses.
/// Flags never cross from one block to another.
#[derive(Clone, Default)]
pub struct Function {
    pub cfg: Cfg,
    pub blocks: PrimaryMap<Block, BlockCode>,
    pub constants: PrimaryMap<ConstantId, u128>,
    pub symbols: PrimaryMap<SymbolId, Symbol>,
    pub value_labels: Vec<Labelled>,
    /// Constant data that code takes the address of.
    pub tables: Vec<Box<[u8]>>,
    /// The size of the spill area, which the allocator sets.
    pub spill_bytes: u32,
    pub frame: FrameNeeds,
    reg_types: Table<Type>,
    flags_count: u32,
    constant_ids: FxHashMap<u128, ConstantId>,
    paired_constants: EntitySet<ConstantId>,
}

/// How many lists of instructions a thread keeps for its next function, and their capacity.
const MOST_SPARE_LISTS: usize = 256;
const SPARE_INSTS: usize = 12;

thread_local! {
    static SPARE_LISTS: RefCell<Vec<Vec<Inst>>> = const { RefCell::new(Vec::new()) };
}

impl BlockCode {
    /// Makes room for about this many more instructions.
    #[inline]
    pub fn reserve(&mut self, block: Block, insts: usize) {
        // Beyond the blocks that spare lists can serve, memory counts for more.
        let is_usual = insts <= SPARE_INSTS && (block.as_u32() as usize) < MOST_SPARE_LISTS;
        if is_usual && self.insts.capacity() == 0 {
            let spare = SPARE_LISTS.try_with(|spares| spares.borrow_mut().pop());
            self.insts = (spare.ok().flatten()).unwrap_or_else(|| Vec::with_capacity(SPARE_INSTS));
        } else {
            self.insts.reserve_exact(insts);
        }
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        // This fails only while the thread is ending.
        let _ = SPARE_LISTS.try_with(|spares| {
            let mut spares = spares.borrow_mut();
            for code in self.blocks.values_mut() {
                if spares.len() < MOST_SPARE_LISTS && code.insts.capacity() == SPARE_INSTS {
                    code.insts.clear();
                    spares.push(std::mem::take(&mut code.insts));
                }
            }
        });
    }
}

impl Function {
    /// With this many empty blocks, and no edges yet.
    pub fn new(blocks: usize) -> Function {
        let mut function = Function::default();
        // Finishing often adds one.
        function.blocks.reserve_exact(blocks + 1);
        for _ in 0..blocks {
            function.blocks.push(BlockCode::default());
        }
        function
    }

    #[inline]
    pub fn new_reg(&mut self, ty: Type) -> Reg {
        self.reg_types.push(ty);
        Reg::from_index(self.reg_count() - 1)
    }

    /// One more than the highest [`Reg::index`].
    pub fn reg_count(&self) -> usize {
        REAL_COUNT + self.reg_types.len()
    }

    /// The type of a virtual register, which says how many of its bytes a spill must keep.
    #[inline]
    pub fn reg_type(&self, reg: Reg) -> Type {
        self.reg_types[reg.index() - REAL_COUNT]
    }

    /// Makes a spill keep more of `reg`, once something relies on its upper bits.
    pub fn widen_reg(&mut self, reg: Reg, ty: Type) {
        let known = &mut self.reg_types[reg.index() - REAL_COUNT];
        if ty.bits() > known.bits() {
            *known = ty;
        }
    }

    #[inline]
    pub fn class(&self, reg: Reg) -> Class {
        if reg.is_real() {
            reg.real_class()
        } else {
            Class::of(self.reg_type(reg))
        }
    }

    pub fn new_flags(&mut self) -> FlagsId {
        self.flags_count += 1;
        FlagsId(NonZeroU32::MIN.saturating_add(self.flags_count - 1))
    }

    /// A constant with these bits in each half of a pair.
    pub fn paired_constant(&mut self, bits: u128) -> ConstantId {
        let known = self
            .paired_constants
            .iter()
            .find(|&id| self.constants[id] == bits);
        let id = known.unwrap_or_else(|| self.constants.push(bits));
        self.paired_constants.insert(id);
        id
    }

    pub fn is_paired(&self, id: ConstantId) -> bool {
        self.paired_constants.contains(id)
    }

    pub fn constant(&mut self, bits: u128) -> ConstantId {
        *self
            .constant_ids
            .entry(bits)
            .or_insert_with(|| self.constants.push(bits))
    }
}
