//! Has Cranelift put the chosen bodies in place of their calls, and adds what it leaves out.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::inline::{Inline, InlineCommand};
use cranelift_codegen::ir::{self, ExternalName, Function, GlobalValueData, Inst, Opcode};
use cranelift_codegen::traversals::Dfs;
use cranelift_codegen::{CodegenResult, Context};
use rustc_hash::FxHashMap;
use std::borrow::Cow;

/// Where the copies of a callee's instructions and symbols begin among the caller's.
struct Splice<'a> {
    call: Inst,
    callee: &'a Function,
    first_inst: usize,
    first_global: usize,
}

struct Splicer<'a> {
    chosen: FxHashMap<Inst, &'a Function>,
    done: Vec<Splice<'a>>,
}

impl Inline for Splicer<'_> {
    fn inline(
        &mut self,
        caller: &Function,
        call: Inst,
        _: Opcode,
        _: ir::FuncRef,
        _: &[ir::Value],
    ) -> InlineCommand<'_> {
        let Some(callee) = self.chosen.remove(&call) else {
            return InlineCommand::KeepCall;
        };
        self.done.push(Splice {
            call,
            callee,
            first_inst: caller.dfg.num_insts(),
            first_global: caller.global_values.len(),
        });
        InlineCommand::Inline {
            callee: Cow::Borrowed(callee),
            visit_callee: false,
        }
    }
}

pub fn run(context: &mut Context, chosen: FxHashMap<Inst, &Function>) -> CodegenResult<()> {
    let mut splicer = Splicer {
        chosen,
        done: Vec::new(),
    };
    context.inline(&mut splicer)?;
    let mut end = context.func.dfg.num_insts();
    for splice in splicer.done.iter().rev() {
        splice.rename_symbols(&mut context.func);
        splice.locate(&mut context.func, end);
        end = splice.first_inst;
    }
    Ok(())
}

impl Splice<'_> {
    /// A copied symbol still has the number that the callee gave its name.
    fn rename_symbols(&self, caller: &mut Function) {
        for (index, global) in self.callee.global_values.values().enumerate() {
            if let GlobalValueData::Symbol {
                name: ExternalName::User(number),
                ..
            } = *global
            {
                let number = caller.declare_imported_user_function(
                    self.callee.params.user_named_funcs()[number].clone(),
                );
                let copy =
                    &mut caller.global_values[ir::GlobalValue::new(self.first_global + index)];
                if let GlobalValueData::Symbol { name, .. } = copy {
                    *name = ExternalName::User(number);
                }
            }
        }
    }

    /// Gives each copy its original's source location, or else the call's. The copies are the last
    /// instructions before `end`, in the order of a search from the entry.
    fn locate(&self, caller: &mut Function, end: usize) {
        let (callee, fallback) = (self.callee, caller.srcloc(self.call));
        if fallback.is_default() && callee.params.base_srcloc().is_default() {
            return;
        }
        let mut search = Dfs::new();
        let originals = Vec::from_iter(
            search
                .pre_order_iter(callee)
                .flat_map(|block| callee.layout.block_insts(block)),
        );
        for (copy, &original) in (self.first_inst..end).rev().zip(originals.iter().rev()) {
            let own = callee.srcloc(original);
            let location = if own.is_default() { fallback } else { own };
            if !location.is_default() {
                caller.set_srcloc(Inst::new(copy), location);
            }
        }
    }
}
