//! Where each value label takes a new value.
//!
//! The allocator marks each such point with the places that hold the value there. Emission
//! follows it from then on.

use crate::cfg::Block;
use crate::job::Job;
use crate::machine::{Function, Inst, Kind, Operand, Reg};
use cranelift_codegen::ir::{self, ArgumentPurpose, ValueDef, ValueLabel};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
pub struct Assignment {
    pub block: Block,
    /// Of the instruction that it comes before.
    pub position: usize,
    pub label: ValueLabel,
    /// `None` if the value is not computed, so that the label only loses its old one.
    pub value: Option<Reg>,
    bytes: u32,
}

impl Assignment {
    pub fn mark(&self, places: impl IntoIterator<Item = Operand>) -> Inst {
        Inst::new(Kind::ValueLabel(self.label, self.bytes), places)
    }
}

/// A debugger finds Wasmtime's memories through `vmctx`, so every way out reads that.
pub fn keep_context_alive(function: &mut Function, job: Job) {
    if function.value_labels.is_empty() {
        return;
    }
    let context = job.func.special_param(ArgumentPurpose::VMContext);
    let mut labelled = function.value_labels.iter();
    let Some(reg) = labelled.find_map(|it| it.reg.filter(|_| Some(it.source) == context)) else {
        return;
    };
    for (block, code) in &mut function.blocks {
        if let (Some(last), true) = (code.insts.last_mut(), function.cfg[block].succs.is_empty()) {
            last.operands.push(Operand::Use(reg));
        }
    }
}

/// In the order of the code.
pub fn assignments(function: &Function, job: Job) -> Vec<Assignment> {
    let mut all = Vec::new();
    if function.value_labels.is_empty() {
        return all;
    }
    let (layout, results) = (&job.func.layout, results(function));
    let ranks: FxHashMap<ir::Block, usize> = layout.blocks().zip(0..).collect();
    for labels in function.value_labels.chunk_by(|a, b| a.block == b.block) {
        let (block, code) = (labels[0].block, &function.blocks[labels[0].block]);
        let follows = |inst: &Inst, definition: ValueDef| {
            let home = |inst| layout.inst_block(inst).map(|block| ranks[&block]);
            inst.source.expand().is_some_and(|own| match definition {
                ValueDef::Result(other, _) if home(own) == home(other) => {
                    layout.pp_cmp(own, other).is_gt()
                }
                ValueDef::Result(other, _) => home(own) > home(other),
                ValueDef::Param(block, _) => home(own) >= ranks.get(&block).copied(),
                ValueDef::Union(..) => true,
            })
        };
        let (first, last) = (all.len(), code.insts.len() - 1);
        let mut reached = usize::from(block == Block::ENTRY);
        for labelled in labels {
            let definition = job.func.dfg.value_def(labelled.source);
            let inst = definition.inst();
            let is_param = labelled
                .reg
                .is_some_and(|reg| results[reg.index()].is_none());
            let is_first = inst.is_none() && (is_param || all.len() == first);
            while !is_first && reached < last && !follows(&code.insts[reached], definition) {
                reached += 1;
            }
            // The value may be another's that was computed before, or may have sunk.
            let position = match labelled.reg.and_then(|reg| results[reg.index()]) {
                Some((home, at)) if home == block && code.insts[at].source == inst.into() => at + 1,
                Some((home, at)) if home == block => reached.max(at + 1),
                _ => reached,
            };
            let unknown = Assignment {
                block,
                position: reached,
                label: labelled.label,
                value: None,
                bytes: job.func.dfg.value_type(labelled.source).bytes(),
            };
            // The old value ends where the CLIF says, even if the new one comes later.
            all.extend((reached < position).then_some(unknown));
            all.extend((position <= last).then_some(Assignment {
                position,
                value: labelled.reg,
                ..unknown
            }));
        }
        drop_overtaken(&mut all, first);
    }
    all
}

/// By [`Reg::index`], the block and the position of the instruction that writes the register.
fn results(function: &Function) -> Vec<Option<(Block, usize)>> {
    let mut results = vec![None; function.reg_count()];
    for (block, code) in &function.blocks {
        for (position, inst) in code.insts.iter().enumerate() {
            for reg in inst.operands.iter().filter_map(|operand| operand.def()) {
                results[reg.index()] = Some((block, position));
            }
        }
    }
    results
}

/// Puts one block's assignments, from `first` on, in the order of the code. One that scheduling
/// has put behind a later one to the same label would undo that, and goes.
fn drop_overtaken(all: &mut Vec<Assignment>, first: usize) {
    let mut later = FxHashMap::default();
    for assignment in all.split_off(first).into_iter().rev() {
        let next = later.entry(assignment.label).or_insert(usize::MAX);
        if assignment.position < *next {
            *next = assignment.position;
            all.push(assignment);
        }
    }
    all[first..].sort_by_key(|assignment| assignment.position);
}
