//! Calls of small functions, which are written when they are first called.

use super::parameters::Parameter;
use super::{Author, Role, function};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    ExtFuncData, ExternalName, FuncRef, Function, InstBuilder, UserFuncName, Value,
};

const MAX_CALLS_DEEP: u32 = 3;
const MAX_HELPERS: usize = 3;

pub struct Helper {
    pub function: Function,
    parameters: Vec<Parameter>,
    /// Whether it is short enough for a loop to call.
    repeatable: bool,
}

fn name(index: usize) -> String {
    format!("helper{index}")
}

impl Author<'_> {
    pub(super) fn call(&mut self) {
        let Some(index) = self.helper() else {
            return self.simple_statement();
        };
        let mut arguments = vec![self.memory];
        for parameter in self.helpers[index].parameters.clone() {
            arguments.push(self.argument(parameter));
        }
        let callee = self.import(index);
        let call = if self.one_in(4) {
            let address = self.address_of(index);
            let signature = self.out.func.dfg.ext_funcs[callee].signature;
            self.out.ins().call_indirect(signature, address, &arguments)
        } else {
            self.out.ins().call(callee, &arguments)
        };
        if !self.one_in(6) {
            let result = self.out.inst_results(call)[0];
            self.declare(result);
        }
    }

    /// A helper that is finished, so that no call recurses.
    fn helper(&mut self) -> Option<usize> {
        let repeated = self.role.repeated || !self.loops.is_empty();
        let suits = |index: &usize| self.helpers[*index].repeatable || !repeated;
        let old: Vec<_> = (0..self.helpers.len()).filter(suits).collect();
        let old = self.rng.choice(old);
        let is_full = self.helpers.len() >= MAX_HELPERS || self.role.calls_deep == MAX_CALLS_DEEP;
        if is_full || (old.is_some() && !self.one_in(3)) {
            return old;
        }
        let role = Role {
            calls_deep: self.role.calls_deep + 1,
            repeated,
            result: self.integer_type(),
        };
        let (mut function, parameters) = function(self.rng, self.habits, self.helpers, role);
        function.name = UserFuncName::testcase(name(self.helpers.len()));
        self.helpers.push(Helper {
            function,
            parameters,
            repeatable: repeated,
        });
        Some(self.helpers.len() - 1)
    }

    fn argument(&mut self, parameter: Parameter) -> Value {
        match parameter {
            Parameter::Spare(ty) | Parameter::Data(ty) if self.one_in(4) => self.any_constant(ty),
            Parameter::Spare(ty) | Parameter::Data(ty) => self.leaf(ty),
            Parameter::Number(ty, values) => {
                let number = self.invariant(ty, values);
                self.read_invariant(number)
            }
            Parameter::Address(offsets) => self.address_at(offsets),
            Parameter::Pointer(room) => self.pointer_to(room),
            Parameter::Callee(index) => self.address_of(index),
        }
    }

    /// A helper may leave it to its caller to supply the address.
    fn address_of(&mut self, index: usize) -> Value {
        if self.role.calls_deep > 0 && !self.one_in(4) {
            return self.parameter(Parameter::Callee(index));
        }
        let callee = self.import(index);
        self.out.ins().func_addr(I64, callee)
    }

    fn import(&mut self, index: usize) -> FuncRef {
        let signature = self.helpers[index].function.signature.clone();
        let signature = self.out.import_signature(signature);
        self.out.import_function(ExtFuncData {
            name: ExternalName::testcase(name(index)),
            signature,
            colocated: true,
            patchable: false,
        })
    }
}
