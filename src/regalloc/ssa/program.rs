//! The function as the allocator sees it: values, and the steps that touch them.

use super::frequency::Frequencies;
use crate::abi;
use crate::cfg::{Block, Cfg};
use crate::job::Job;
use crate::machine::reg::REAL_COUNT;
use crate::machine::{Class, ConstantId, Effect, Function, Inst, Kind, Operand, Reg};
use crate::types::Type;
use cranelift_codegen::entity::PrimaryMap;
use iced_x86::{Code, Mnemonic};
use std::ops::Range;

/// A set of real registers, one bit for each.
pub type Mask = u32;

pub fn bit(real: Reg) -> Mask {
    1 << real.index()
}

pub fn class_mask(class: Class) -> Mask {
    0xffff << (16 * class as u32)
}

pub fn members(mut mask: Mask) -> impl Iterator<Item = Reg> {
    std::iter::from_fn(move || {
        let lowest = (mask != 0).then(|| Reg::from_index(mask.trailing_zeros() as usize));
        mask &= mask.wrapping_sub(1);
        lowest
    })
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
    pub fn from_heat(heat: f32) -> NextUse {
        NextUse(NextUse::BEYOND_BLOCK + 1f32.to_bits() - heat.clamp(0.0, 1.0).to_bits())
    }

    /// How good a victim the value is at step `now`. One that needs no store counts as
    /// twice as far away.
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
    /// The value comes from memory.
    pub reloaded: bool,
    /// For a definition or a reload, where the value would like to be.
    pub wish: WishId,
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
    /// By class, the results that may go in any register.
    pub loose_results: [u8; 2],
    pub has_tie: bool,
    pub has_early_def: bool,
    /// Whatever destroys eight registers is as good as a call.
    pub is_call: bool,
}

impl Step {
    /// Whether no register matters to the instruction.
    pub fn is_idle(&self) -> bool {
        self.first_use == self.end && self.destroyed == 0
    }

    /// Indices into [`Program::touches`], one for each distinct value.
    pub fn uses(&self) -> Range<usize> {
        self.first_use as usize..self.first_def as usize
    }

    pub fn defs(&self) -> Range<usize> {
        self.first_def as usize..self.end as usize
    }

    pub fn touches(&self) -> Range<usize> {
        self.first_use as usize..self.end as usize
    }
}

pub struct BlockSteps {
    pub steps: Range<usize>,
    /// What the block's jump passes, as a range of [`Program::arguments`].
    arguments: Range<usize>,
    /// Registers are chosen afresh here, rather than inherited from the one predecessor.
    pub is_join: bool,
    pub calls: usize,
}

pub struct Program {
    pub cfg: Cfg,
    pub frequencies: Frequencies,
    pub allocatable: Mask,
    pub callee_saved: Mask,
    pub blocks: PrimaryMap<Block, BlockSteps>,
    pub steps: Vec<Step>,
    pub touches: Vec<Touch>,
    /// By [`Reg::index`].
    pub values: Vec<Value>,
    arguments: Vec<Reg>,
    recipes: Vec<Inst>,
}

impl Program {
    /// Takes the function's CFG, which the caller puts back when allocation is over.
    pub fn new(function: &mut Function, frequencies: Frequencies, job: Job) -> Program {
        let value = |index| {
            let ty = match Reg::from_index(index) {
                reg if index >= REAL_COUNT => function.reg_type(reg),
                _ => Type::I64,
            };
            Value {
                class: Class::of(ty),
                spill_type: spill_type(ty),
                block: Block::ENTRY,
                origin: Origin::Result,
                is_anchored: false,
            }
        };
        let inst_count = function.blocks.values().map(|code| code.insts.len()).sum();
        let mut program = Program {
            values: (0..function.reg_count()).map(value).collect(),
            cfg: std::mem::take(&mut function.cfg),
            frequencies,
            allocatable: abi::allocatable(job).0,
            callee_saved: abi::callee_saved(job).0,
            blocks: PrimaryMap::with_capacity(function.blocks.len()),
            steps: Vec::with_capacity(inst_count),
            touches: Vec::with_capacity(inst_count * 5 / 2),
            arguments: Vec::new(),
            recipes: Vec::new(),
        };
        for (block, code) in &function.blocks {
            for (position, &param) in (0..).zip(&code.params) {
                program.define(param, block, Origin::Param(position));
            }
            let (first_step, first_argument) = (program.steps.len(), program.arguments.len());
            for inst in &code.insts {
                program.add_step(block, inst);
            }
            program.blocks.push(BlockSteps {
                steps: first_step..program.steps.len(),
                arguments: first_argument..program.arguments.len(),
                calls: (program.steps[first_step..].iter())
                    .filter(|step| step.is_call)
                    .count(),
                is_join: program.cfg[block].preds.len() != 1 || !code.params.is_empty(),
            });
        }
        program
    }

    fn define(&mut self, value: Reg, block: Block, origin: Origin) {
        let value = &mut self.values[value.index()];
        (value.block, value.origin) = (block, origin);
    }

    fn add_step(&mut self, block: Block, inst: &Inst) {
        let mut operands = &inst.operands[..];
        if let Some((value, id)) = lazy_constant(inst) {
            self.define(value, block, Origin::Constant(id));
            operands = &[];
        } else if let Some(value) = repeatable(inst) {
            self.define(value, block, Origin::Recipe(self.recipes.len() as u32));
            self.recipes.push(inst.clone());
            operands = &[];
        } else if let Kind::Jump = inst.kind {
            self.arguments
                .extend(operands.iter().flat_map(|operand| operand.uses()));
            operands = &[];
        }
        let first_use = self.touches.len();
        let (mut fixed_uses, mut destroyed) = (0, 0);
        let (mut has_tie, mut has_early_def) = (false, false);
        for &operand in operands {
            match operand {
                Operand::FixedUse(_, real) => fixed_uses |= bit(real),
                Operand::FixedDef(_, real) => destroyed |= bit(real),
                Operand::Clobbers(regs) => destroyed |= regs.0,
                Operand::Modify { input, .. } => has_tie |= !input.is_real(),
                Operand::EarlyDef(_) | Operand::LateUse(_) => has_early_def = true,
                _ => {}
            }
            for value in operand.uses() {
                let earlier = &self.touches[first_use..];
                if !earlier.iter().any(|touch| touch.value == value) {
                    self.touch(value);
                }
            }
        }
        let first_def = self.touches.len();
        let mut loose_results = [0; 2];
        for &operand in operands {
            let Some(value) = operand.def() else { continue };
            self.define(value, block, Origin::Result);
            let is_loose = !value.is_real() && !matches!(operand, Operand::FixedDef(..));
            loose_results[self.value(value).class as usize] += u8::from(is_loose);
            self.values[value.index()].is_anchored = match operand {
                Operand::FixedDef(..) => true,
                Operand::Modify { .. } if absorbs_copy(inst) => false,
                Operand::Modify { input, .. } if !inst.commutative => self.value(input).is_anchored,
                Operand::Modify { .. } => self.touches[first_use..first_def]
                    .iter()
                    .all(|touch| self.value(touch.value).is_anchored),
                _ => false,
            };
            self.touch(value);
        }
        self.steps.push(Step {
            first_use: first_use as u32,
            first_def: first_def as u32,
            end: self.touches.len() as u32,
            fixed_uses,
            destroyed,
            loose_results,
            has_tie,
            has_early_def,
            is_call: destroyed != 0 && destroyed.count_ones() >= 8,
        });
    }

    fn touch(&mut self, value: Reg) {
        if !value.is_real() {
            self.touches.push(Touch {
                value,
                class: self.value(value).class,
                next: NextUse::NEVER,
                keep: false,
                reloaded: false,
                wish: WishId::NONE,
            });
        }
    }

    pub fn value(&self, value: Reg) -> &Value {
        &self.values[value.index()]
    }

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
    pub fn is_recomputed(&self, value: Reg) -> bool {
        matches!(
            self.value(value).origin,
            Origin::Constant(_) | Origin::Recipe(_)
        )
    }

    pub fn registers(&self, class: Class) -> Mask {
        self.allocatable & class_mask(class)
    }

    pub fn weight(&self, block: Block) -> f32 {
        self.frequencies.of(block)
    }

    /// The touches of all of the block's steps.
    pub fn touches_of(&self, block: Block) -> &[Touch] {
        let steps = &self.blocks[block].steps;
        &self.touches[self.steps[steps.start].uses().start..self.steps[steps.end - 1].defs().end]
    }

    pub fn arguments(&self, block: Block) -> &[Reg] {
        &self.arguments[self.blocks[block].arguments.clone()]
    }

    /// The position of `value` among the parameters of `block`.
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
    pub fn source(&self, pred: Block, block: Block, value: Reg) -> Reg {
        (self.param_position(block, value)).map_or(value, |position| self.arguments(pred)[position])
    }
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
pub fn lazy_constant(inst: &Inst) -> Option<(Reg, ConstantId)> {
    match (&inst.kind, &inst.operands[..]) {
        (&Kind::Constant(id), &[Operand::Def(value)]) if !value.is_real() => Some((value, id)),
        _ => None,
    }
}

/// The result of an instruction that gives the same wherever it stands: the address of a
/// stack slot or a symbol, or a stack argument that nothing overwrites.
pub fn repeatable(inst: &Inst) -> Option<Reg> {
    let &[Operand::Def(value), memory @ Operand::Mem(_)] = &inst.operands[..] else {
        return None;
    };
    let repeats = matches!(inst.kind, Kind::Load(_) | Kind::Real(Code::Lea_r64_m))
        && (inst.effect, inst.trap) == (Effect::None, None)
        && memory.uses().next().is_none();
    (repeats && !value.is_real()).then_some(value)
}

/// Whether the allocator drops the instruction, and makes its result where that is needed.
pub fn is_deferred(inst: &Inst) -> bool {
    lazy_constant(inst).is_some() || repeatable(inst).is_some()
}

/// Nothing is gained by storing less than four bytes.
fn spill_type(ty: Type) -> Type {
    match ty {
        Type::I8 | Type::I16 => Type::I32,
        Type::F16 => Type::F32,
        _ => ty,
    }
}
