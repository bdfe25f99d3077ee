//! Turns the names in CLIF text into the numbered symbols that a `Module` wants.

use anyhow::{Result, ensure};
use cranelift_codegen::ir::function::{FunctionParameters, FunctionStencil};
use cranelift_codegen::ir::{ExternalName, Function, GlobalValueData, Signature, UserExternalName};
use cranelift_module::{Linkage, Module};
use std::collections::HashMap;

const FUNCTIONS: u32 = 0;
const DATA: u32 = 1;

/// The symbols of a set of functions. Definition `n` gets `FuncId` `n`; imports follow.
#[derive(Default)]
pub struct Symbols {
    numbers: HashMap<String, UserExternalName>,
    functions: Vec<(String, Signature)>,
    /// Each name, and whether it is thread-local.
    data: Vec<(String, bool)>,
    definitions: usize,
}

/// The symbol for a name in CLIF text: `%puts` is `puts`, and `u0:3` stays as it is.
pub fn symbol(name: impl ToString) -> String {
    let name = name.to_string();
    name.strip_prefix('%').unwrap_or(&name).to_owned()
}

impl Symbols {
    /// Numbers every symbol that `functions` define or use, and makes them refer to the
    /// numbers. `place` describes a function, given its index, for an error message.
    pub fn link(functions: &mut [Function], place: impl Fn(usize) -> String) -> Result<Symbols> {
        let mut symbols = Symbols {
            definitions: functions.len(),
            ..Symbols::default()
        };
        for (index, func) in functions.iter().enumerate() {
            let first = symbols.function(symbol(&func.name), &func.signature).index as usize;
            ensure!(
                first == index,
                "{} is defined twice; the first is at {}",
                place(index),
                place(first)
            );
        }
        // A name that anything calls is a function, even where only its address is taken.
        for func in functions.iter() {
            for callee in func.dfg.ext_funcs.values() {
                if let Some(name) = spell(&callee.name, &func.params) {
                    symbols.function(name, &func.dfg.signatures[callee.signature]);
                }
            }
        }
        for func in functions {
            symbols.renumber(func);
        }
        Ok(symbols)
    }

    fn function(&mut self, name: String, signature: &Signature) -> &UserExternalName {
        self.numbers.entry(name).or_insert_with_key(|name| {
            self.functions.push((name.clone(), signature.clone()));
            UserExternalName::new(FUNCTIONS, self.functions.len() as u32 - 1)
        })
    }

    fn renumber(&mut self, func: &mut Function) {
        let old = std::mem::replace(&mut func.params, FunctionParameters::new());
        if !old.base_srcloc().is_default() {
            func.params.ensure_base_srcloc(old.base_srcloc());
        }
        for (name, _, tls) in names_mut(&mut func.stencil) {
            let Some(spelling) = spell(name, &old) else {
                continue;
            };
            let number = self.numbers.entry(spelling).or_insert_with_key(|name| {
                self.data.push((name.clone(), tls));
                UserExternalName::new(DATA, self.data.len() as u32 - 1)
            });
            *name = ExternalName::User(func.params.ensure_user_func_name(number.clone()));
        }
    }

    /// Declares every symbol in an empty module, which numbers them in the same way.
    pub fn declare(&self, module: &mut dyn Module) -> Result<()> {
        for (index, (name, signature)) in self.functions.iter().enumerate() {
            let defined = index < self.definitions;
            let linkage = if defined {
                Linkage::Export
            } else {
                Linkage::Import
            };
            module.declare_function(name, linkage, signature)?;
        }
        for (name, tls) in &self.data {
            module.declare_data(name, Linkage::Import, true, *tls)?;
        }
        Ok(())
    }

    pub fn is_import(&self, number: &UserExternalName) -> bool {
        number.namespace == DATA || number.index as usize >= self.definitions
    }

    /// The symbol that a number stands for.
    pub fn name(&self, number: &UserExternalName) -> Option<&str> {
        let index = number.index as usize;
        match number.namespace {
            FUNCTIONS => self.functions.get(index).map(|(name, _)| &**name),
            _ => self.data.get(index).map(|(name, _)| &**name),
        }
    }
}

/// The symbol for a name, unless it is one that Cranelift itself resolves.
fn spell(name: &ExternalName, params: &FunctionParameters) -> Option<String> {
    match name {
        ExternalName::TestCase(name) => Some(symbol(name)),
        ExternalName::User(reference) => Some(params.user_named_funcs()[*reference].to_string()),
        ExternalName::LibCall(_) | ExternalName::KnownSymbol(_) => None,
    }
}

/// Each name that a function refers to, whether it is colocated, and whether it is thread-local.
pub fn names_mut(
    func: &mut FunctionStencil,
) -> impl Iterator<Item = (&mut ExternalName, &mut bool, bool)> {
    let callees = func
        .dfg
        .ext_funcs
        .values_mut()
        .map(|callee| (&mut callee.name, &mut callee.colocated, false));
    callees.chain(
        func.global_values
            .values_mut()
            .filter_map(|global| match global {
                GlobalValueData::Symbol {
                    name,
                    colocated,
                    tls,
                    ..
                } => Some((name, colocated, *tls)),
                _ => None,
            }),
    )
}
