//! Where each value label takes a new value.
//!
//! The allocator marks each such point with the places that hold the value there. Emission
//! follows it from then on.

use crate::cfg::Block;
use crate::job::Job;
use crate::machine::{Function, Inst, Kind, Labelled, Operand, Reg};
use cranelift_codegen::ir::{self, ArgumentPurpose, ValueDef, ValueLabel};
use rustc_hash::FxHashMap;
use std::cmp::Ordering;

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

/// A labelled value, and the CLIF instruction that defines it unless it is a parameter.
type Definition = (Labelled, Option<ir::Inst>);

/// In the order of the code.
pub fn assignments(function: &Function, job: Job) -> Vec<Assignment> {
    let mut all = Vec::new();
    if function.value_labels.is_empty() {
        return all;
    }
    let by_block = definitions(function, job);
    let results = results(function);
    for (block, code) in &function.blocks {
        let source = function.cfg[block].source;
        let Some(definitions) = source.and_then(|source| by_block.get(&source)) else {
            continue;
        };
        let layout = &job.func.layout;
        let follows = |inst: &Inst, other: Option<ir::Inst>| {
            (inst.source.expand()).is_some_and(|own| {
                layout.inst_block(own) == source && clif_order(layout, Some(own), other).is_gt()
            })
        };
        let (first, last) = (all.len(), code.insts.len() - 1);
        let mut reached = usize::from(block == Block::ENTRY);
        for &(labelled, inst) in definitions {
            while inst.is_some() && reached < last && !follows(&code.insts[reached], inst) {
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

/// By CLIF block, in the order of the CLIF.
fn definitions(function: &Function, job: Job) -> FxHashMap<ir::Block, Vec<Definition>> {
    let (dfg, layout) = (&job.func.dfg, &job.func.layout);
    let mut by_block = FxHashMap::<_, Vec<_>>::default();
    for &labelled in &function.value_labels {
        let (block, inst) = match dfg.value_def(labelled.source) {
            ValueDef::Result(inst, _) => (layout.inst_block(inst), Some(inst)),
            ValueDef::Param(block, _) => (Some(block), None),
            ValueDef::Union(..) => continue,
        };
        if let Some(block) = block {
            by_block.entry(block).or_default().push((labelled, inst));
        }
    }
    for definitions in by_block.values_mut() {
        definitions.sort_by(|a, b| clif_order(layout, a.1, b.1));
    }
    by_block
}

/// For two places in one block. `None` is its start.
fn clif_order(layout: &ir::Layout, a: Option<ir::Inst>, b: Option<ir::Inst>) -> Ordering {
    match (a, b) {
        (Some(a), Some(b)) => layout.pp_cmp(a, b),
        _ => a.is_some().cmp(&b.is_some()),
    }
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
