//! What is decided once registers are known: peepholes, the frame and the order of blocks.

mod early_exit;
mod flow;
mod frame;
mod order;
mod peephole;
mod tails;

pub use early_exit::EarlyExit;
pub use flow::Spot;
pub use frame::{Frame, Realignment};

use crate::abi;
use crate::cfg::Block;
use crate::job::Job;
use crate::machine::reg::{R11, RegSet};
use crate::machine::{self, Inst};
use crate::options::Lever;
use cranelift_codegen::CodegenResult;
use cranelift_codegen::entity::{EntitySet, PrimaryMap};
use flow::Flow;
use std::fmt;

/// A function that is ready to be encoded.
pub struct Layout {
    /// Its `cfg` no longer says where blocks lead: [`Layout::successors`] does.
    pub function: machine::Function,
    pub frame: Frame,
    /// What comes before the prologue, or with `preserve_frame_pointers` before all but its link.
    pub early_exit: Option<EarlyExit>,
    /// The blocks that can be reached, the entry first.
    pub order: Vec<Block>,
    /// The blocks that begin a loop which is worth aligning.
    pub aligned: EntitySet<Block>,
    flow: Flow,
}

pub fn run(mut function: machine::Function, job: Job) -> CodegenResult<Layout> {
    for block in function.blocks.values_mut().filter(|_| !job.hurries()) {
        peephole::run(&mut block.insts, &function.constants);
    }
    let frame = Frame::new(&function, job)?;
    let tunes = job.optimizes() && job.uses(Lever::Layout);
    let mut flow = Flow::new(&function, tunes);
    let mut early_exit = None;
    if job.uses(Lever::Frames) {
        if job.optimizes() {
            early_exit = early_exit::split(&mut function, &mut flow, &frame, job);
        }
        flow.share_epilogue(&mut function, &frame);
    }
    flow.simplify(&mut function);
    if tunes && job.may_grow() {
        flow.set_calls_aside(&function);
    }
    let mut order = match job.hurries() {
        true => order::by_number(&function, &flow),
        false => order::place(&function, &flow),
    };
    let mut aligned = EntitySet::new();
    if tunes {
        order::shape_loops(&function, &flow, &mut order, &mut aligned);
        tails::share(&mut function, &mut flow, &mut order);
    }
    Ok(Layout {
        function,
        frame,
        early_exit,
        order,
        aligned,
        flow,
    })
}

/// Whether an instruction is ordinary code with no metadata but a trap, and so can be copied.
fn is_plain(inst: &Inst) -> bool {
    use machine::Kind::*;
    matches!(
        inst.kind,
        Real(_) | Copy | Constant(_) | Load(_) | Store(_) | SetIf | MoveIf(_)
    )
}

/// A trap belongs to one source location, so it cannot serve two.
fn is_mergeable(inst: &Inst) -> bool {
    is_plain(inst) && inst.trap.is_none() && inst.flags_in.is_none()
}

impl Layout {
    pub fn insts(&self, block: Block) -> &[Inst] {
        &self.function.blocks[block].insts
    }

    /// In the order that the block's terminator gives them.
    pub fn successors(&self, block: Block) -> &[Block] {
        &self.flow.successors[block]
    }

    /// The registers that may differ when the function returns.
    pub fn destroyed(&self, job: Job) -> RegSet {
        let mut written = self.frame.written | abi::stack_check_scratch(job);
        if job
            .stack_limit()
            .is_some_and(|limit| limit.handler.is_some())
        {
            written = abi::allocatable(job);
        }
        // An epilogue pops into it.
        if self.frame.present || self.frame.argument_bytes > 0 {
            written = written | RegSet::only(R11);
        }
        if let Some(EarlyExit { test, exit, .. }) = &self.early_exit {
            let insts = exit.iter().flat_map(|(_, insts)| insts).chain(test);
            written = insts.fold(written, |all, inst| all | inst.written());
        }
        written - abi::callee_saved(job)
    }

    /// For each block, the one that edges to it lead to instead, or else itself.
    pub fn stand_ins(&self) -> &PrimaryMap<Block, Block> {
        &self.flow.stand_ins
    }

    /// Whether a copy of `target` is better than a jump to it.
    pub fn duplicates(&self, spot: Spot, target: Block) -> bool {
        self.flow.duplicates(&self.function, spot, target)
    }

    pub fn is_cold(&self, block: Block) -> bool {
        self.flow.cold.contains(block)
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(EarlyExit {
            test,
            stay_if,
            exit,
        }) = &self.early_exit
        {
            test.iter().try_for_each(|inst| writeln!(f, "{inst}"))?;
            writeln!(f, "unless {stay_if:?}:")?;
            let mut exit = exit.iter().flat_map(|(_, insts)| insts);
            exit.try_for_each(|inst| writeln!(f, "    {inst}"))?;
            writeln!(f, "    return")?;
        }
        writeln!(f, "{}", self.frame)?;
        for &block in &self.order {
            let cold = if self.flow.cold.contains(block) {
                " cold"
            } else {
                ""
            };
            let aligned = if self.aligned.contains(block) {
                " aligned"
            } else {
                ""
            };
            write!(f, "{block}{cold}{aligned}:")?;
            for inst in self.insts(block) {
                write!(f, "\n    {inst}")?;
            }
            match self.successors(block) {
                [] => writeln!(f)?,
                successors => writeln!(f, " -> {successors:?}")?,
            }
        }
        Ok(())
    }
}
