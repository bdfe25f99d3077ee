//! Chooses the calls whose callee takes their place. It works on CLIF, before the other passes.

mod size;
mod splice;

use crate::call_graph::{CallGraph, Name, calls};
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{Function, Inst, Opcode};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::loop_analysis::LoopAnalysis;
use cranelift_codegen::settings::OptLevel;
use cranelift_codegen::{CodegenResult, Context, verify_function};
use rustc_hash::FxHashMap;

/// The largest callee that is inlined anywhere, that is in a loop, and that has one call.
const SMALL: u32 = 40;
const SMALL_IN_LOOP: u32 = 110;
const SMALL_IF_SOLE: u32 = 500;
/// A body of this size is no larger than its call.
const TINY: u32 = 6;
/// How much larger it may be for each argument that is a constant or a slot's address.
const KNOWN_ARGUMENT: u32 = 15;
/// A caller may grow by this many CLIF instructions, and by so many times its own.
const BASE_GROWTH: usize = 4000;
const GROWTH_FACTOR: usize = 2;
/// The most that its frame may grow, for the sake of deep recursion.
const MAX_SLOT_BYTES: u64 = 4096;

struct Callee {
    body: Function,
    size: u32,
    bulk: size::Bulk,
    /// Whether only one call of it is known.
    is_sole: bool,
}

/// The functions that later ones may inline, each with its own callees inlined.
#[derive(Default)]
pub struct Library {
    callees: FxHashMap<Name, Callee>,
}

/// A function of a batch. One without a name is never inlined, as if the linker may replace it.
pub struct Member<'a> {
    pub name: Option<Name>,
    pub context: &'a mut Context,
}

impl Library {
    /// Inlines within a batch, callees first, and from the batches before it. A function that
    /// fails Cranelift's verifier is left as it is, for compiling it to say why.
    pub fn inline(&mut self, batch: &mut [Member], isa: &dyn TargetIsa) -> CodegenResult<()> {
        let graph = CallGraph::new(batch.iter().map(|it| (it.name.clone(), &it.context.func)));
        let mut counts = vec![0; batch.len()];
        (graph.calls.iter().flatten()).for_each(|call| counts[call.1] += 1);
        let mut sole = Vec::new();
        for position in graph.callees_first() {
            let Member { name, context } = &mut batch[position];
            if isa.flags().enable_verifier() && verify_function(&context.func, isa).is_err() {
                continue;
            }
            let chosen = self.choose(&context.func, isa.flags().opt_level());
            if !chosen.is_empty() {
                splice::run(context, chosen)?;
            }
            let is_sole = counts[position] == 1;
            let limit = if is_sole {
                SMALL_IF_SOLE
            } else {
                SMALL_IN_LOOP + 4 * KNOWN_ARGUMENT
            };
            if let Some(name) = name
                && let Some(size) = size::of(&context.func).filter(|&size| size <= limit)
            {
                self.callees.entry(name.clone()).or_insert(Callee {
                    body: context.func.clone(),
                    size,
                    bulk: size::bulk(&context.func),
                    is_sole,
                });
                sole.extend(is_sole.then(|| name.clone()));
            }
        }
        for name in sole {
            self.callees
                .entry(name)
                .and_modify(|callee| callee.is_sole = false);
        }
        Ok(())
    }

    /// The calls that gain most for their size come first, for as long as the caller may grow.
    fn choose(&self, caller: &Function, level: OptLevel) -> FxHashMap<Inst, &Function> {
        let mut loops = None;
        let mut sites = Vec::new();
        for (call, reference, name) in calls(caller) {
            let (Some(callee), Some(block)) =
                (self.callees.get(&name), caller.layout.inst_block(call))
            else {
                continue;
            };
            let declared = &caller.dfg.ext_funcs[reference];
            let (cfg, loops) = loops.get_or_insert_with(|| find_loops(caller));
            let is_known = |&&arg: &&_| {
                matches!(
                    size::maker(caller, arg),
                    Some(
                        Opcode::Iconst | Opcode::StackAddr | Opcode::FuncAddr | Opcode::SymbolValue
                    )
                )
            };
            let known = caller
                .dfg
                .inst_args(call)
                .iter()
                .filter(is_known)
                .count()
                .min(4) as u32;
            let in_loop = loops.innermost_loop(block).is_some();
            let ends_badly = caller
                .layout
                .last_inst(block)
                .is_some_and(|last| caller.dfg.insts[last].opcode() == Opcode::Trap);
            let limit = match in_loop {
                _ if level == OptLevel::SpeedAndSize
                    || caller.layout.is_cold(block)
                    || ends_badly =>
                {
                    TINY
                }
                _ if callee.is_sole => SMALL_IF_SOLE,
                true => SMALL_IN_LOOP + KNOWN_ARGUMENT * known,
                false => SMALL + KNOWN_ARGUMENT * known,
            };
            let fits = cfg.is_reachable(block)
                && caller.dfg.signatures[declared.signature] == callee.body.signature
                && (caller.dfg.insts[call].opcode() != Opcode::TryCall
                    || size::suits_handlers(&callee.body, callee.body.signature.call_conv));
            if fits && callee.size <= limit && !declared.patchable {
                sites.push((callee.size / if in_loop { 4 } else { 1 }, call, callee));
            }
        }
        if sites.is_empty() {
            return FxHashMap::default();
        }
        sites.sort_by_key(|site| (site.0, site.1));
        let (mut insts, mut bytes) = (
            BASE_GROWTH + GROWTH_FACTOR * size::bulk(caller).insts,
            MAX_SLOT_BYTES,
        );
        let affordable = sites.into_iter().filter_map(|(_, call, callee)| {
            (insts, bytes) = (
                insts.checked_sub(callee.bulk.insts)?,
                bytes.checked_sub(callee.bulk.slot_bytes)?,
            );
            Some((call, &callee.body))
        });
        affordable.collect()
    }
}

fn find_loops(func: &Function) -> (DominatorTree, LoopAnalysis) {
    let cfg = ControlFlowGraph::with_function(func);
    let (tree, mut loops) = (
        DominatorTree::with_function(func, &cfg),
        LoopAnalysis::new(),
    );
    loops.compute(func, &cfg, &tree);
    (tree, loops)
}
