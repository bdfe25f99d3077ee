//! Makes a failing program smaller while it still fails.

use super::generate::writer::{constant, safeguard};
use super::program::Program;
use crate::cli::source::insts;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, Value};
use rustc_hash::FxHashSet;

/// An instruction has at most this many simpler stand-ins.
const ALTERNATIVES: usize = 4;

pub fn shrink(mut program: Program, mut fails: impl FnMut(&Program) -> bool) -> Program {
    let mut shrunk = true;
    while std::mem::take(&mut shrunk) {
        for index in (0..program.functions.len()).rev() {
            for inst in Vec::from_iter(insts(&program.functions[index]))
                .into_iter()
                .rev()
            {
                for alternative in 0..ALTERNATIVES {
                    let mut candidate = program.clone();
                    let func = &mut candidate.functions[index];
                    if simplify(func, inst, alternative) {
                        remove_dead_code(func);
                        if fails(&candidate) {
                            (program, shrunk) = (candidate, true);
                            break;
                        }
                    }
                }
            }
        }
    }
    program
}

/// Turns a branch into a jump, or replaces an instruction by zeros or by an operand.
fn simplify(func: &mut Function, inst: Inst, alternative: usize) -> bool {
    if func.layout.inst_block(inst).is_none() || func.srcloc(inst) == safeguard() {
        return false;
    }
    let dfg = &mut func.dfg;
    let data = dfg.insts[inst];
    if data.opcode().is_terminator() {
        let targets = data.branch_destination(&dfg.jump_tables, &dfg.exception_tables);
        let Some(&destination) = targets.get(alternative).filter(|_| targets.len() > 1) else {
            return false;
        };
        let opcode = Opcode::Jump;
        dfg.insts[inst] = InstructionData::Jump {
            opcode,
            destination,
        };
        return true;
    }
    let (results, args) = (dfg.inst_results(inst).to_vec(), dfg.inst_args(inst));
    // An address differs from run to run, so it must not become a value.
    let takes_address = data.opcode().can_load() || data.opcode().is_call();
    let stand_ins: Vec<Value> = match (alternative.checked_sub(1), &results[..]) {
        _ if args.is_empty() || is_wide_constant(func, inst) => return false,
        (None, _) => {
            let mut cursor = FuncCursor::new(func).at_inst(inst);
            let mut zero = |&result: &Value| {
                let ty = cursor.func.dfg.value_type(result);
                constant(&mut cursor, ty, 0)
            };
            results.iter().map(&mut zero).collect()
        }
        (Some(index), &[result]) if !takes_address => match func.dfg.inst_args(inst).get(index) {
            Some(&arg) if func.dfg.value_type(arg) == func.dfg.value_type(result) => vec![arg],
            _ => return false,
        },
        _ => return false,
    };
    func.dfg.clear_results(inst);
    func.layout.remove_inst(inst);
    for (result, stand_in) in results.into_iter().zip(stand_ins) {
        func.dfg.change_to_alias(result, stand_in);
    }
    func.dfg.resolve_all_aliases();
    true
}

/// An i128 constant takes three instructions, and cannot get simpler.
fn is_wide_constant(func: &Function, inst: Inst) -> bool {
    let dfg = &func.dfg;
    let is_iconst = |&arg: &Value| {
        (dfg.value_def(arg).inst()).is_some_and(|def| dfg.insts[def].opcode() == Opcode::Iconst)
    };
    dfg.insts[inst].opcode() == Opcode::Iconcat && dfg.inst_args(inst).iter().all(is_iconst)
}

fn remove_dead_code(func: &mut Function) {
    let domtree = DominatorTree::with_function(func, &ControlFlowGraph::with_function(func));
    for block in func.layout.blocks().collect::<Vec<_>>() {
        if !domtree.is_reachable(block) {
            while let Some(inst) = func.layout.first_inst(block) {
                func.layout.remove_inst(inst);
            }
            func.layout.remove_block(block);
        }
    }
    let live = live_values(func);
    for inst in Vec::from_iter(insts(func)) {
        let results = func.dfg.inst_results(inst);
        if !has_effect(func, inst) && !results.iter().any(|result| live.contains(result)) {
            func.layout.remove_inst(inst);
        }
    }
    let cfg = ControlFlowGraph::with_function(func);
    for block in func.layout.blocks().skip(1).collect::<Vec<_>>() {
        let params = func.dfg.block_params(block).to_vec();
        for (index, &param) in params.iter().enumerate().rev() {
            if live.contains(&param) {
                continue;
            }
            let dfg = &mut func.dfg;
            dfg.remove_block_param(param);
            for predecessor in cfg.pred_iter(block) {
                let data = &mut dfg.insts[predecessor.inst];
                for call in
                    data.branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables)
                {
                    if call.block(&dfg.value_lists) == block {
                        call.remove(index, &mut dfg.value_lists);
                    }
                }
            }
        }
    }
}

fn has_effect(func: &Function, inst: Inst) -> bool {
    let opcode = func.dfg.insts[inst].opcode();
    !func.dfg.has_results(inst) || opcode.can_trap() || opcode.can_load() || opcode.is_call()
}

/// The values that an effect needs.
fn live_values(func: &Function) -> FxHashSet<Value> {
    let dfg = &func.dfg;
    let (mut live, mut known) = (FxHashSet::default(), usize::MAX);
    let backwards = Vec::from_iter(insts(func)).into_iter().rev();
    while std::mem::replace(&mut known, live.len()) != live.len() {
        for inst in backwards.clone() {
            if has_effect(func, inst) || dfg.inst_results(inst).iter().any(|v| live.contains(v)) {
                live.extend(dfg.inst_args(inst));
            }
            for call in dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables)
            {
                let params = dfg.block_params(call.block(&dfg.value_lists));
                for (param, arg) in params.iter().zip(call.args(&dfg.value_lists)) {
                    if live.contains(param) {
                        live.extend(arg.as_value());
                    }
                }
            }
        }
    }
    live
}
