//! Replaces what x86 lacks by x86 nodes, and then chooses among the equal forms.

mod arguments;
mod atomics;

use crate::compose::Composer;
use crate::dag::Op;
use crate::machine::switch;
use crate::rules::{Phase, Rewriter};
use crate::types::Type;
use cranelift_codegen::CodegenResult;

/// A table with this many cases may be doubled to spare its clamp, as an interpreter's is.
const MIN_PADDED_CASES: usize = 8;

pub fn run(rewriter: &mut Rewriter) -> CodegenResult<()> {
    rewriter.graph.settle_places();
    arguments::trim(rewriter);
    if rewriter.job.optimizes() {
        atomics::run(rewriter);
    }
    clamp_switches(rewriter);
    rewriter.settle_all(Phase::Lower)
}

pub fn choose(rewriter: &mut Rewriter) -> CodegenResult<()> {
    if rewriter.graph.may_have(Op::MaskedLoad) || rewriter.graph.may_have(Op::MaskedStore) {
        rewriter.give_masked_accesses_modes();
    }
    rewriter.settle_from_below(Phase::Choose)
}

/// A few cases are found by compares, which take any index. Known bits hold even on a
/// mispredicted path, so they too can keep an index within its table.
fn clamp_switches(rewriter: &mut Rewriter) {
    let graph = &mut *rewriter.graph;
    let may_switch = !graph.jump_tables.is_empty();
    for block in graph.cfg.blocks().filter(|_| may_switch) {
        let branch = graph.terminator(block);
        let node = graph.node(branch);
        if node.op != Op::BrTable || switch::ranges(&graph.jump_tables[node.imm as usize]).is_some()
        {
            continue;
        }
        let (mut index, last) = (node.args[0], graph.jump_tables[node.imm as usize].len() - 1);
        let greatest = rewriter.facts.known_bits(graph, index).possible();
        let is_padded = rewriter.job.may_grow()
            && last >= MIN_PADDED_CASES
            && (last as u128..2 * last as u128).contains(&greatest);
        if is_padded {
            let table = &mut graph.jump_tables[node.imm as usize];
            let padding = std::iter::repeat_n(table[last], greatest as usize - last);
            *table = table.iter().copied().chain(padding).collect();
        }
        let fits = is_padded || greatest <= last as u128;
        let mut composer = Composer::before(graph, branch);
        if !fits {
            index = composer.clamp(index, last);
        }
        let wide = composer.resize(index, Type::I64, Op::Uextend);
        graph.set_input(branch, 0, wide);
    }
}
