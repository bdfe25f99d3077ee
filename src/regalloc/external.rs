//! Allocation by regalloc2.

use super::insts::{copy, is_idle_copy, reload, set_def, spill, spill_slot};
use super::labels::{self, Assignment};
use crate::abi;
use crate::job::Job;
use crate::machine::reg::RegSet;
use crate::machine::{Class, Function, Inst, Kind, Operand, Reg};
use crate::types::Type;
use cranelift_codegen::settings::RegallocAlgorithm;
use cranelift_codegen::{CodegenError, CodegenResult};
use regalloc2 as ra;
use std::ops::Range;

/// regalloc2 counts the spill area in units of this many bytes.
const SLOT_BYTES: u32 = 8;

pub fn run(function: &mut Function, job: Job) -> CodegenResult<()> {
    let assignments = labels::assignments(function, job);
    let view = View::new(function, &assignments);
    let environment = environment(job);
    let options = ra::RegallocOptions {
        verbose_log: false,
        validate_ssa: job.options.verify,
        algorithm: match job.target.flags.regalloc_algorithm() {
            RegallocAlgorithm::Backtracking => ra::Algorithm::Ion,
            RegallocAlgorithm::SinglePass => ra::Algorithm::Fastalloc,
        },
    };
    let output = ra::run(&view, &environment, &options)
        .map_err(|error| CodegenError::Unsupported(format!("regalloc2 failed: {error}")))?;
    rewrite(function, &output, &assignments);
    Ok(())
}

fn environment(job: Job) -> ra::MachineEnv {
    let saved = abi::callee_saved(job);
    let by_class =
        |regs| [RegSet::GPRS, RegSet::XMMS, RegSet::EMPTY].map(|class| preg_set(regs & class));
    ra::MachineEnv {
        preferred_regs_by_class: by_class(abi::allocatable(job) - saved),
        non_preferred_regs_by_class: by_class(saved),
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    }
}

fn reg_class(class: Class) -> ra::RegClass {
    match class {
        Class::Gpr => ra::RegClass::Int,
        Class::Xmm => ra::RegClass::Float,
    }
}

fn preg(reg: Reg) -> ra::PReg {
    ra::PReg::new(reg.encoding().into(), reg_class(reg.real_class()))
}

fn preg_set(regs: RegSet) -> ra::PRegSet {
    regs.iter().map(preg).collect()
}

fn real(allocation: ra::Allocation) -> Option<Reg> {
    allocation.as_reg().map(|preg| match preg.class() {
        ra::RegClass::Int => Reg::gpr(preg.hw_enc() as u8),
        _ => Reg::xmm(preg.hw_enc() as u8),
    })
}

fn offset(allocation: ra::Allocation) -> u32 {
    allocation.index() as u32 * SLOT_BYTES
}

/// The function as regalloc2 wants to see it.
#[derive(Default)]
struct View {
    blocks: Vec<BlockView>,
    insts: Vec<InstView>,
    operands: Vec<ra::Operand>,
    labels: Vec<(ra::VReg, ra::Inst, ra::Inst, u32)>,
    reg_count: usize,
}

struct BlockView {
    insts: ra::InstRange,
    preds: Vec<ra::Block>,
    succs: Vec<ra::Block>,
    params: Vec<ra::VReg>,
    arguments: Vec<ra::VReg>,
    cold: bool,
}

struct InstView {
    operands: Range<usize>,
    clobbers: RegSet,
    /// For a terminator, whether it has successors.
    branches: Option<bool>,
}

impl View {
    fn new(function: &Function, assignments: &[Assignment]) -> View {
        let vreg = |reg: Reg| ra::VReg::new(reg.index(), reg_class(function.class(reg)));
        let number = |block: &crate::cfg::Block| ra::Block(block.as_u32());
        let mut view = View {
            reg_count: function.reg_count(),
            ..View::default()
        };
        for (block, code) in &function.blocks {
            let info = &function.cfg[block];
            let first = ra::Inst::new(view.insts.len());
            let mut arguments = Vec::new();
            for inst in &code.insts {
                let start = view.operands.len();
                let mut clobbers = RegSet(0);
                if let Kind::Jump = inst.kind {
                    arguments.extend(inst.operands.iter().flat_map(|o| o.uses()).map(vreg));
                } else {
                    clobbers = view.add_operands(inst, vreg);
                }
                view.insts.push(InstView {
                    operands: start..view.operands.len(),
                    clobbers,
                    branches: inst.is_terminator().then_some(!info.succs.is_empty()),
                });
            }
            view.blocks.push(BlockView {
                insts: ra::InstRange::new(first, ra::Inst::new(view.insts.len())),
                preds: info.preds.iter().map(number).collect(),
                succs: info.succs.iter().map(number).collect(),
                params: code.params.iter().copied().map(vreg).collect(),
                arguments,
                cold: info.cold,
            });
        }
        for (index, assignment) in (0..).zip(assignments) {
            let first = view.blocks[assignment.block.as_u32() as usize]
                .insts
                .first();
            let inst = ra::Inst::new(first.index() + assignment.position);
            let asked = |value| (vreg(value), inst, inst.next(), index);
            view.labels.extend(assignment.value.map(asked));
        }
        view.labels.sort_unstable();
        view
    }

    /// Lists each operand's virtual uses, then its definition. Returns the clobbers.
    fn add_operands(&mut self, inst: &Inst, vreg: impl Fn(Reg) -> ra::VReg) -> RegSet {
        let first = self.operands.len();
        let (mut clobbers, mut fixed) = (0, 0);
        for &operand in &inst.operands {
            for reg in operand.uses().filter(|reg| !reg.is_real()).map(&vreg) {
                self.operands.push(match operand {
                    Operand::LateUse(_) => ra::Operand::reg_use_at_end(reg),
                    Operand::FixedUse(_, real) => ra::Operand::reg_fixed_use(reg, preg(real)),
                    _ => ra::Operand::reg_use(reg),
                });
            }
            if let Operand::Clobbers(regs) = operand {
                clobbers |= regs.0;
            }
            if let Some(reg) = operand.def().filter(|reg| !reg.is_real()).map(&vreg) {
                self.operands.push(match operand {
                    Operand::EarlyDef(_) => ra::Operand::reg_def_at_start(reg),
                    Operand::FixedDef(_, real) => {
                        fixed |= 1 << real.index();
                        ra::Operand::reg_fixed_def(reg, preg(real))
                    }
                    Operand::Modify { .. } => {
                        ra::Operand::reg_reuse_def(reg, self.operands.len() - 1 - first)
                    }
                    _ => ra::Operand::reg_def(reg),
                });
            }
        }
        RegSet(clobbers & !fixed)
    }
}

impl ra::Function for View {
    fn num_insts(&self) -> usize {
        self.insts.len()
    }

    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }

    fn entry_block(&self) -> ra::Block {
        ra::Block(0)
    }

    fn block_insns(&self, block: ra::Block) -> ra::InstRange {
        self.blocks[block.index()].insts
    }

    fn block_succs(&self, block: ra::Block) -> &[ra::Block] {
        &self.blocks[block.index()].succs
    }

    fn block_preds(&self, block: ra::Block) -> &[ra::Block] {
        &self.blocks[block.index()].preds
    }

    fn block_params(&self, block: ra::Block) -> &[ra::VReg] {
        &self.blocks[block.index()].params
    }

    fn is_ret(&self, inst: ra::Inst) -> bool {
        self.insts[inst.index()].branches == Some(false)
    }

    fn is_branch(&self, inst: ra::Inst) -> bool {
        self.insts[inst.index()].branches == Some(true)
    }

    fn branch_blockparams(&self, block: ra::Block, _: ra::Inst, _: usize) -> &[ra::VReg] {
        &self.blocks[block.index()].arguments
    }

    fn inst_operands(&self, inst: ra::Inst) -> &[ra::Operand] {
        &self.operands[self.insts[inst.index()].operands.clone()]
    }

    fn inst_clobbers(&self, inst: ra::Inst) -> ra::PRegSet {
        match self.insts[inst.index()].clobbers {
            RegSet(0) => ra::PRegSet::empty(),
            clobbers => preg_set(clobbers),
        }
    }

    fn num_vregs(&self) -> usize {
        self.reg_count
    }

    fn debug_value_labels(&self) -> &[(ra::VReg, ra::Inst, ra::Inst, u32)] {
        &self.labels
    }

    fn spillslot_size(&self, class: ra::RegClass) -> usize {
        if class == ra::RegClass::Int { 1 } else { 2 }
    }

    fn is_block_cold(&self, block: ra::Block) -> bool {
        self.blocks[block.index()].cold
    }
}

fn rewrite(function: &mut Function, output: &ra::Output, assignments: &[Assignment]) {
    function.spill_bytes = output.num_spillslots as u32 * SLOT_BYTES;
    let mut edits = output.edits.iter().peekable();
    let places = label_places(assignments.len(), output);
    let mut marks = assignments.iter().zip(places).peekable();
    let mut number = ra::Inst::new(0);
    for (block, code) in &mut function.blocks {
        code.params.clear();
        for (position, mut inst) in std::mem::take(&mut code.insts).into_iter().enumerate() {
            // No move follows a terminator, so those after an instruction wait for the next.
            let point = ra::ProgPoint::before(number);
            while let Some((_, ra::Edit::Move { from, to })) = edits.next_if(|e| e.0 <= point) {
                code.insts.extend(transfer(*to, *from));
            }
            while let Some((assignment, place)) =
                marks.next_if(|(next, _)| (next.block, next.position) == (block, position))
            {
                code.insts.push(assignment.mark(place));
            }
            assign(&mut inst, output.inst_allocs(number));
            if !is_idle_copy(&inst) {
                code.insts.push(inst);
            }
            number = number.next();
        }
    }
}

/// For each assignment, where its value is.
fn label_places(count: usize, output: &ra::Output) -> Vec<Option<Operand>> {
    let mut places = vec![None; count];
    for &(index, from, _, place) in &output.debug_locations {
        if from.pos() == ra::InstPosition::Before {
            let operand = real(place).map_or_else(|| spill_slot(offset(place)), Operand::Use);
            places[index as usize] = Some(operand);
        }
    }
    places
}

fn transfer(to: ra::Allocation, from: ra::Allocation) -> Option<Inst> {
    let whole = |reg: Reg| match reg.real_class() {
        Class::Gpr => Type::I64,
        Class::Xmm => Type::F32X4,
    };
    Some(match (real(to), real(from)) {
        (Some(to), Some(from)) => copy(to, from),
        (Some(to), None) => reload(whole(to), to, offset(from)),
        (None, from) => spill(whole(from?), offset(to), from?),
    })
}

fn assign(inst: &mut Inst, allocations: &[ra::Allocation]) {
    if let Kind::Jump = inst.kind {
        return inst.operands.clear();
    }
    let mut allocations = allocations.iter().copied();
    let mut next = |reg: Reg| match reg.is_real() {
        true => reg,
        false => allocations.next().and_then(real).unwrap_or(reg),
    };
    for operand in &mut inst.operands {
        operand.map_uses(&mut next);
        if let Some(reg) = operand.def() {
            set_def(operand, next(reg));
        }
    }
}
