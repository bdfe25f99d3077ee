//! Which functions of a batch call which.

use cranelift_codegen::ir::{
    ExternalName, FuncRef, Function, Inst, InstructionData, UserExternalName, UserFuncName,
};
use rustc_hash::FxHashMap;

/// How a call names a function.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Name {
    Numbered(UserExternalName),
    Spelled(Vec<u8>),
}

impl Name {
    pub fn of(func: &Function, name: &ExternalName) -> Option<Name> {
        match name {
            ExternalName::User(number) => {
                let number = func.params.user_named_funcs().get(*number);
                number.cloned().map(Name::Numbered)
            }
            ExternalName::TestCase(text) => Some(Name::Spelled(text.raw().to_vec())),
            _ => None,
        }
    }

    /// The name that a function gives itself.
    pub fn own(func: &Function) -> Name {
        match &func.name {
            UserFuncName::User(number) => Name::Numbered(number.clone()),
            UserFuncName::Testcase(text) => Name::Spelled(text.raw().to_vec()),
        }
    }
}

/// The calls by name, but for tail calls.
pub fn calls(func: &Function) -> impl Iterator<Item = (Inst, FuncRef, Name)> {
    let blocks = func.layout.blocks();
    let insts = blocks.flat_map(|block| func.layout.block_insts(block));
    insts.filter_map(|inst| match func.dfg.insts[inst] {
        InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. } => {
            let name = Name::of(func, &func.dfg.ext_funcs.get(func_ref)?.name)?;
            Some((inst, func_ref, name))
        }
        _ => None,
    })
}

pub struct CallGraph {
    /// For each function, its calls within the batch, each with the callee's position.
    pub calls: Vec<Vec<(FuncRef, usize)>>,
}

impl CallGraph {
    /// No call reaches a function without a name.
    pub fn new<'a>(batch: impl IntoIterator<Item = (Option<Name>, &'a Function)>) -> CallGraph {
        let (names, functions): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        let named = names.into_iter().enumerate();
        let positions: FxHashMap<Name, usize> =
            named.filter_map(|(at, name)| Some((name?, at))).collect();
        let within = |(_, callee, name)| Some((callee, *positions.get(&name)?));
        let calls_of = |func| calls(func).filter_map(within).collect();
        CallGraph {
            calls: functions.into_iter().map(calls_of).collect(),
        }
    }

    /// Each function after those that it calls, but for the call that closes a cycle.
    pub fn callees_first(&self) -> Vec<usize> {
        let (mut order, mut seen) = (Vec::new(), vec![false; self.calls.len()]);
        let mut pending = Vec::from_iter((0..seen.len()).rev().map(|function| (function, false)));
        while let Some((function, is_expanded)) = pending.pop() {
            if is_expanded {
                order.push(function);
            } else if !std::mem::replace(&mut seen[function], true) {
                pending.push((function, true));
                pending.extend(self.calls[function].iter().map(|call| (call.1, false)));
            }
        }
        order
    }
}
