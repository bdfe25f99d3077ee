//! The function as the allocator sees it: values, and the steps that touch them.

use super::berth::Berth;
use super::frequency::Frequencies;
use crate::abi;
use crate::cfg::{Block, Cfg};
use crate::job::Job;
use crate::machine::reg::RegSet;
use crate::machine::{BlockCode, Class, ConstantId, Effect, Function, Inst, Kind, Operand, Reg};
use crate::table::{Table, elements};
use crate::types::Type;
use iced_x86::{Code, Mnemonic};
use std::ops::Range;

/// A set of real registers, one bit for each.
pub type Mask = u32;

#[inline]
pub fn bit(real: Reg) -> Mask {
    1 << real.index()
}

#[inline]
pub fn class_mask(class: Class) -> Mask {
    0xffff << (16 * class as u32)
}

#[inline]
pub fn members(mask: Mask) -> impl Iterator<Item = Reg> {
    RegSet(mask).iter()
}

#[derive(Clone, Copy)]
pub struct Value {
    pub class: Class,
    /// What a spill stores.
    pub spill_type: Type,
    pub block: Block,
    pub origin: Origin,
    /// Born in a fixed register, or in the place of a value that was.
    pub is_anchored: bool,
    /// While the program is built, one more than the index of its latest touch.
    touched: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Result,
    /// The block's parameter at this position.
    Param(u32),
    /// Never computed where it is defined, but reloaded like a value that was spilled.
    Constant(ConstantId),
    /// Likewise, by running this one of [`Program::recipes`].
    Recipe(u32),
}

/// When a value is next read. Sooner is less.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct NextUse(pub u32);

impl NextUse {
    pub const NEVER: NextUse = NextUse(u32::MAX);
    const BEYOND_BLOCK: u32 = 1 << 31;

    /// Floats that are not negative order as their bits do.
    #[inline]
    pub fn from_heat(heat: f32) -> NextUse {
        NextUse(NextUse::BEYOND_BLOCK + 1f32.to_bits().saturating_sub(heat.to_bits()))
    }

    /// How good a victim the value is at step `now`. One that needs no store counts as
    /// twice as far away.
    #[inline]
    pub fn remoteness(self, now: usize, clean: bool) -> u32 {
        const HALF_THE_HEAT: u32 = 1 << (f32::MANTISSA_DIGITS - 1);
        if self.0 < NextUse::BEYOND_BLOCK {
            (self.0 - now as u32) << u32::from(clean)
        } else {
            self.0.saturating_add(u32::from(clean) * HALF_THE_HEAT)
        }
    }
}

/// An index into the wishes, once they are gathered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct WishId(pub u32);

impl WishId {
    /// Any register will do.
    pub const NONE: WishId = WishId(0);
}

/// One value that a step reads or writes.
#[derive(Clone, Copy)]
pub struct Touch {
    pub value: Reg,
    pub class: Class,
    pub next: NextUse,
    /// The value stays in a register afterwards.
    pub keep: bool,
    /// Where the plan has the value meanwhile.
    pub berth: Berth,
    /// The value comes from memory.
    pub reloaded: bool,
    /// For a definition or a reload, where the value would like to be.
    pub wish: WishId,
}

impl Touch {
    #[inline]
    fn new(value: Reg, class: Class) -> Touch {
        Touch {
            value,
            class,
            next: NextUse::NEVER,
            keep: false,
            berth: Berth::NONE,
            reloaded: false,
            wish: WishId::NONE,
        }
    }
}

/// One instruction.
#[derive(Clone, Copy)]
pub struct Step {
    first_use: u32,
    first_def: u32,
    end: u32,
    pub fixed_uses: Mask,
    /// Clobbered, or the place of a fixed result.
    pub destroyed: Mask,
    /// By class, how many other values can outlive the instruction in registers. It is
    /// `u8::MAX` if the instruction takes none of those.
    pub room: [u8; 2],
    pub has_tie: bool,
    pub has_early_def: bool,
    /// Whatever destroys eight registers is as good as a call.
    pub is_call: bool,
    pub is_copy: bool,
    /// The allocator drops the instruction, and makes its result where that is needed.
    pub is_deferred: bool,
}

impl Step {
    /// Whether no register matters to the instruction.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.first_use == self.end && self.destroyed == 0
    }

    /// Indices into [`Program::touches`], one for each distinct value.
    #[inline]
    pub fn uses(&self) -> Range<usize> {
        self.first_use as usize..self.first_def as usize
    }

    #[inline]
    pub fn defs(&self) -> Range<usize> {
        self.first_def as usize..self.end as usize
    }

    #[inline]
    pub fn touches(&self) -> Range<usize> {
        self.first_use as usize..self.end as usize
    }
}

pub struct BlockSteps {
    pub steps: Range<usize>,
    touches: Range<u32>,
    /// What the block's jump passes, as a range of [`Program::arguments`].
    arguments: Range<u32>,
    /// A range of [`Program::first_reads`].
    first_reads: Range<u32>,
    /// The block whose registers this one inherits.
    pub only_pred: Option<Block>,
    pub calls: u32,
}

impl BlockSteps {
    /// Whether registers are chosen afresh here.
    #[inline]
    pub fn is_join(&self) -> bool {
        self.only_pred.is_none()
    }
}

elements!(Value, Touch, Step, BlockSteps, (Reg, NextUse));

pub struct Blocks(Table<BlockSteps>);

impl Blocks {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Block, &BlockSteps)> {
        (0..).map(Block::from_u32).zip(self.0.iter())
    }
}

impl std::ops::Index<Block> for Blocks {
    type Output = BlockSteps;

    #[inline]
    fn index(&self, block: Block) -> &BlockSteps {
        &self.0[block.as_u32() as usize]
    }
}

pub struct Program {
    pub cfg: Cfg,
    pub frequencies: Frequencies,
    pub allocatable: Mask,
    pub callee_saved: Mask,
    /// By class, how many registers there are.
    pub capacity: [u8; 2],
    pub blocks: Blocks,
    pub steps: Table<Step>,
    /// To begin with, `next` knows only of the reads in the same block.
    pub touches: Table<Touch>,
    /// By [`Reg::index`].
    pub values: Table<Value>,
    pub has_pairs: bool,
    arguments: Table<Reg>,
    first_reads: Table<(Reg, NextUse)>,
    recipes: Table<Inst>,
}

/// Where the touches of the block and of the step that are being added begin.
#[derive(Clone, Copy)]
struct Cursor {
    block: Block,
    of_block: u32,
    of_step: u32,
}

impl Program {
    /// Takes the function's CFG, which the caller puts back when allocation is over.
    pub fn new(function: &mut Function, frequencies: Frequencies, job: Job) -> Program {
        let undefined = Value {
            class: Class::Gpr,
            spill_type: Type::I64,
            block: Block::ENTRY,
            origin: Origin::Result,
            is_anchored: false,
            touched: 0,
        };
        let inst_count = function.blocks.values().map(|code| code.insts.len()).sum();
        let allocatable = abi::allocatable(job);
        let mut program = Program {
            values: Table::filled(undefined, function.reg_count()),
            cfg: std::mem::take(&mut function.cfg),
            frequencies,
            allocatable: allocatable.0,
            callee_saved: abi::callee_saved(job).0,
            capacity: [RegSet::GPRS, RegSet::XMMS].map(|class| (allocatable & class).len() as u8),
            blocks: Blocks(Table::with_capacity(function.blocks.len())),
            steps: Table::with_capacity(inst_count),
            touches: Table::with_capacity(inst_count * 2),
            has_pairs: false,
            arguments: Table::new(),
            first_reads: Table::with_capacity(inst_count),
            recipes: Table::new(),
        };
        for (block, code) in &function.blocks {
            program.add_block(function, block, code);
        }
        program
    }

    fn add_block(&mut self, function: &Function, block: Block, code: &BlockCode) {
        for (position, &param) in (0..).zip(&code.params) {
            self.define(function, param, block, Origin::Param(position));
        }
        let (first_step, of_block) = (self.steps.len(), self.touches.len() as u32);
        let (first_argument, first_read) = (self.arguments.len(), self.first_reads.len());
        let mut calls = 0;
        for inst in &code.insts {
            let of_step = self.touches.len() as u32;
            let step = self.step(
                function,
                Cursor {
                    block,
                    of_block,
                    of_step,
                },
                inst,
            );
            calls += u32::from(step.is_call);
            self.steps.push(step);
        }
        self.blocks.0.push(BlockSteps {
            steps: first_step..self.steps.len(),
            touches: of_block..self.touches.len() as u32,
            arguments: first_argument as u32..self.arguments.len() as u32,
            first_reads: first_read as u32..self.first_reads.len() as u32,
            only_pred: match self.cfg[block].preds[..] {
                [pred] if code.params.is_empty() => Some(pred),
                _ => None,
            },
            calls,
        });
    }

    #[inline]
    fn define(
        &mut self,
        function: &Function,
        reg: Reg,
        block: Block,
        origin: Origin,
    ) -> &mut Value {
        let (value, ty) = (&mut self.values[reg.index()], function.reg_type(reg));
        (value.class, value.spill_type) = (Class::of(ty), spill_type(ty));
        (value.block, value.origin) = (block, origin);
        self.has_pairs |= ty == Type::Pair;
        value
    }

    #[inline]
    fn step(&mut self, function: &Function, at: Cursor, inst: &Inst) -> Step {
        let mut step = Step {
            first_use: at.of_step,
            first_def: at.of_step,
            end: at.of_step,
            fixed_uses: 0,
            destroyed: 0,
            room: [u8::MAX; 2],
            has_tie: false,
            has_early_def: false,
            is_call: false,
            is_copy: matches!(inst.kind, Kind::Copy),
            is_deferred: false,
        };
        if let Kind::Jump = inst.kind {
            inst.uses().for_each(|value| self.arguments.push(value));
        } else if let Some((value, id)) = lazy_constant(inst) {
            self.define(function, value, at.block, Origin::Constant(id));
            step.is_deferred = true;
        } else if let Some(value) = repeatable(inst) {
            self.define(
                function,
                value,
                at.block,
                Origin::Recipe(self.recipes.len() as u32),
            );
            self.recipes.push(inst.clone());
            step.is_deferred = true;
        } else {
            self.add_touches(function, at, inst, &mut step);
        }
        step
    }

    #[inline]
    fn add_touches(&mut self, function: &Function, at: Cursor, inst: &Inst, step: &mut Step) {
        let mut results = inst.operands.len()..inst.operands.len();
        for (position, operand) in inst.operands.iter().enumerate() {
            match *operand {
                Operand::FixedUse(_, real) => step.fixed_uses |= bit(real),
                Operand::FixedDef(_, real) => step.destroyed |= bit(real),
                Operand::Clobbers(regs) => step.destroyed |= regs.0,
                Operand::Modify { input, .. } => step.has_tie |= !input.is_real(),
                Operand::EarlyDef(_) | Operand::LateUse(_) => step.has_early_def = true,
                _ => {}
            }
            if operand.def().is_some() {
                results = results.start.min(position)..position + 1;
            }
            for value in operand.uses().filter(|value| !value.is_real()) {
                self.read(at, value);
            }
        }
        step.first_def = self.touches.len() as u32;
        if step.destroyed != 0 {
            step.is_call = step.destroyed.count_ones() >= 8;
            for class in [Class::Gpr, Class::Xmm] {
                if step.destroyed & class_mask(class) != 0 {
                    let left = self.registers(class) & !step.destroyed;
                    step.room[class as usize] = left.count_ones() as u8;
                }
            }
        }
        for &operand in &inst.operands[results] {
            let Some(reg) = operand.def().filter(|reg| !reg.is_real()) else {
                continue;
            };
            let is_anchored = self.anchors(inst, operand, step);
            let touched = self.touches.len() as u32 + 1;
            let value = self.define(function, reg, at.block, Origin::Result);
            (value.is_anchored, value.touched) = (is_anchored, touched);
            let class = value.class;
            self.touches.push(Touch::new(reg, class));
            if !matches!(operand, Operand::FixedDef(..)) {
                let room = &mut step.room[class as usize];
                *room = self.capacity[class as usize].min(*room).saturating_sub(1);
            }
        }
        step.end = self.touches.len() as u32;
    }

    #[inline]
    fn read(&mut self, at: Cursor, reg: Reg) {
        let (value, now) = (
            &mut self.values[reg.index()],
            NextUse(self.steps.len() as u32),
        );
        if value.touched > at.of_step {
            return;
        }
        if value.touched > at.of_block {
            self.touches[value.touched as usize - 1].next = now;
        } else if value.block != at.block || matches!(value.origin, Origin::Param(_)) {
            self.first_reads.push((reg, now));
        }
        self.touches.push(Touch::new(reg, value.class));
        value.touched = self.touches.len() as u32;
    }

    #[inline]
    fn anchors(&self, inst: &Inst, result: Operand, step: &Step) -> bool {
        let is_anchored = |value| self.value(value).is_anchored;
        match result {
            Operand::FixedDef(..) => true,
            Operand::Modify { input, .. } => {
                let mut inputs = self.touches[step.uses()].iter();
                is_anchored(input)
                    && !absorbs_copy(inst)
                    && (!inst.commutative || inputs.all(|touch| is_anchored(touch.value)))
            }
            _ => false,
        }
    }

    #[inline]
    pub fn value(&self, value: Reg) -> &Value {
        &self.values[value.index()]
    }

    #[inline]
    pub fn constant(&self, value: Reg) -> Option<ConstantId> {
        match self.value(value).origin {
            Origin::Constant(id) => Some(id),
            _ => None,
        }
    }

    pub fn recipe(&self, value: Reg) -> Option<&Inst> {
        match self.value(value).origin {
            Origin::Recipe(index) => Some(&self.recipes[index as usize]),
            _ => None,
        }
    }

    /// Whether the value is made again, rather than stored, when it leaves its register.
    #[inline]
    pub fn is_recomputed(&self, value: Reg) -> bool {
        matches!(
            self.value(value).origin,
            Origin::Constant(_) | Origin::Recipe(_)
        )
    }

    #[inline]
    pub fn registers(&self, class: Class) -> Mask {
        self.allocatable & class_mask(class)
    }

    #[inline]
    pub fn weight(&self, block: Block) -> f32 {
        self.frequencies.of(block)
    }

    /// The touches of all of the block's steps, as indices into [`Program::touches`].
    #[inline]
    pub fn touches_of(&self, block: Block) -> Range<usize> {
        indices(&self.blocks[block].touches)
    }

    #[inline]
    pub fn arguments(&self, block: Block) -> &[Reg] {
        &self.arguments[indices(&self.blocks[block].arguments)]
    }

    /// The values that exist on entry to the block and that its steps read, each with its first read.
    #[inline]
    pub fn first_reads(&self, block: Block) -> &[(Reg, NextUse)] {
        &self.first_reads[indices(&self.blocks[block].first_reads)]
    }

    /// The position of `value` among the parameters of `block`.
    #[inline]
    pub fn param_position(&self, block: Block, value: Reg) -> Option<usize> {
        match *self.value(value) {
            Value {
                block: home,
                origin: Origin::Param(position),
                ..
            } if home == block => Some(position as usize),
            _ => None,
        }
    }

    /// The name that `pred` has for a value which is live on entry to `block`.
    #[inline]
    pub fn source(&self, pred: Block, block: Block, value: Reg) -> Reg {
        (self.param_position(block, value)).map_or(value, |position| self.arguments(pred)[position])
    }
}

#[inline]
fn indices(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

/// Whether a copy of the tied input costs nothing, since a copy and an addition become one `lea`.
pub fn absorbs_copy(inst: &Inst) -> bool {
    let is_memory = |operand: &Operand| matches!(operand, Operand::Mem(_));
    let adds = |mnemonic| match mnemonic {
        Mnemonic::Shl => inst.operands.get(1) == Some(&Operand::Imm(1)),
        other => other == Mnemonic::Add,
    };
    matches!(inst.kind, Kind::Real(code) if adds(code.mnemonic()))
        && inst.flags_out.is_none()
        && !inst.operands.iter().any(is_memory)
}

/// The value and the contents of a constant that the allocator may compute where it likes.
#[inline]
pub fn lazy_constant(inst: &Inst) -> Option<(Reg, ConstantId)> {
    match (&inst.kind, &inst.operands[..]) {
        (&Kind::Constant(id), &[Operand::Def(value)]) if !value.is_real() => Some((value, id)),
        _ => None,
    }
}

/// The result of an instruction that gives the same wherever it stands: the address of a
/// stack slot or a symbol, or a stack argument that nothing overwrites.
#[inline]
fn repeatable(inst: &Inst) -> Option<Reg> {
    let &[Operand::Def(value), memory @ Operand::Mem(_)] = &inst.operands[..] else {
        return None;
    };
    let repeats = matches!(inst.kind, Kind::Load(_) | Kind::Real(Code::Lea_r64_m))
        && (inst.effect, inst.trap) == (Effect::None, None)
        && memory.uses().next().is_none();
    (repeats && !value.is_real()).then_some(value)
}

/// Nothing is gained by storing less than four bytes.
#[inline]
fn spill_type(ty: Type) -> Type {
    match ty {
        Type::I8 | Type::I16 => Type::I32,
        Type::F16 => Type::F32,
        _ => ty,
    }
}
