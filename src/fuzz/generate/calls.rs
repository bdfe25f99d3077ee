//! Random signatures and calls.

use super::rare::may_throw;
use super::{Generator, Menu};
use crate::fuzz::values::{one_in, pick};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{
    AbiParam, ExtFuncData, ExternalName, FuncRef, Function, Inst, InstBuilder, SigRef, Signature,
    UserStackMapEntry, Value,
};
use cranelift_codegen::isa::CallConv::{self, *};
use fastrand::Rng;

/// What a function is to the program.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Main,
    Helper,
    Thrower,
}

/// The first parameter of every function is the address of the program's memory.
pub fn signature(rng: &mut Rng, menu: &Menu, callees: &[Function], role: Role) -> Signature {
    let conventions: &[CallConv] = match (menu.rare, role) {
        (None, _) => &[SystemV, Fast, Tail],
        // The harness restores no registers on its way to a handler.
        (_, Role::Thrower) => &[Tail],
        (_, Role::Main) => &[SystemV, Fast, Tail, Tail, WindowsFastcall],
        (_, Role::Helper) => &[
            SystemV,
            Fast,
            Tail,
            Tail,
            WindowsFastcall,
            Winch,
            PreserveAll,
        ],
    };
    let mut signature = Signature::new(pick(rng, conventions));
    signature.params.push(AbiParam::new(I64));
    for _ in 0..pick(rng, &[2, 3, 4, 6, 12]) {
        signature.params.push(abi_param(rng, menu));
    }
    let like = callees.iter().rfind(|it| it.signature.call_conv == Tail);
    match (signature.call_conv, like) {
        (PreserveAll, _) => {}
        // Only then can the one call the other in its tail.
        (Tail, Some(like)) if menu.rare.is_some() && !one_in(rng, 4) => {
            signature.returns = like.signature.returns.clone();
        }
        _ => (0..rng.u32(1..4)).for_each(|_| signature.returns.push(abi_param(rng, menu))),
    }
    signature
}

fn abi_param(rng: &mut Rng, menu: &Menu) -> AbiParam {
    let param = AbiParam::new(pick(rng, menu.types));
    match rng.u32(..8) {
        0 if matches!(param.value_type, I8 | I16 | I32) => param.uext(),
        1 if matches!(param.value_type, I8 | I16 | I32) => param.sext(),
        _ => param,
    }
}

impl Generator<'_> {
    pub fn call(&mut self) {
        let callee = &self.callees[self.out.rng.usize(..self.callees.len())];
        let may_catch = self.menu.rare.is_some_and(|rare| rare.is_for_stock)
            && matches!(callee.signature.call_conv, SystemV | Tail);
        if may_throw(callee) && !may_throw(&self.out.func) || may_catch && self.out.rng.bool() {
            return self.try_call(callee);
        }
        let (target, signature, args) = self.prepare_call(callee);
        let call = match self.address_of(target) {
            Some(address) => (self.out.cursor().ins()).call_indirect(signature, address, &args),
            None => self.out.cursor().ins().call(target, &args),
        };
        self.add_stack_map(call);
        self.out.pool.extend(self.out.func.dfg.inst_results(call));
    }

    pub fn import(&mut self, name: &str, signature: Signature) -> (FuncRef, SigRef) {
        let signature = self.out.func.import_signature(signature);
        let target = self.out.func.import_function(ExtFuncData {
            name: ExternalName::testcase(name),
            signature,
            colocated: self.menu.rare.is_some() && self.out.rng.bool(),
            patchable: false,
        });
        (target, signature)
    }

    /// The callee as this function knows it, and arguments for it.
    pub fn prepare_call(&mut self, callee: &Function) -> (FuncRef, SigRef, Vec<Value>) {
        let name = callee.name.to_string();
        let (target, signature) = self.import(&name[1..], callee.signature.clone());
        let types: Vec<_> = (callee.signature.params[1..].iter().map(|p| p.value_type)).collect();
        let args = [&[self.memory], &self.out.operands(&types)[..]].concat();
        (target, signature, args)
    }

    /// The address, if the call is to be indirect.
    pub fn address_of(&mut self, target: FuncRef) -> Option<Value> {
        let is_indirect = one_in(self.out.rng, 3);
        is_indirect.then(|| (self.out).safeguarded(|out| out.cursor().ins().func_addr(I64, target)))
    }

    /// No collector reads it, but the checker does, and the slot has to stay in memory.
    pub fn add_stack_map(&mut self, call: Inst) {
        let Some(slot) = self.slot.filter(|_| self.menu.rare.is_some()) else {
            return;
        };
        for offset in [0, 16, 40].into_iter().filter(|_| self.out.rng.bool()) {
            let entry = UserStackMapEntry {
                ty: I64,
                slot,
                offset,
            };
            self.out.func.dfg.append_user_stack_map_entry(call, entry);
        }
    }
}
