//! Writes the decisions for a term as a Rust function.

use crate::Result;
use crate::decide::{Decision, Planner, Test};
use cranelift_isle::sema::{ExternalSig, ReturnKind, Sym, TermEnv, TermId, TypeEnv, TypeId};
use cranelift_isle::trie_again::{Binding, BindingId, Constraint, RuleSet};
use std::collections::{BTreeMap, BTreeSet};

pub fn function(term: TermId, set: &RuleSet, types: &TypeEnv, terms: &TermEnv) -> Result<String> {
    let mut writer = Writer {
        set,
        types,
        terms,
        code: String::new(),
        scope: Vec::new(),
    };
    let signature = writer.constructor(term)?;
    let parameters = signature.param_tys.iter().enumerate();
    let parameters = parameters.map(|(index, &ty)| format!(", arg{index}: {}", writer.ty(ty)));
    let (parameters, name) = (String::from_iter(parameters), &signature.func_name);
    let result = writer.ty(signature.ret_tys[0]);
    let (result, otherwise) = match signature.ret_kind {
        ReturnKind::Option => (format!("Option<{result}>"), "None".to_string()),
        _ => (
            result.into(),
            format!("unreachable!(\"no rule of {name}\")"),
        ),
    };
    writer.code = format!("pub fn {name}(ctx: &mut C{parameters}) -> {result} {{\n");
    writer.decisions(&Planner::plan(set, types, terms))?;
    Ok(format!("{}{otherwise}\n}}\n", writer.code))
}

struct Writer<'a> {
    set: &'a RuleSet,
    types: &'a TypeEnv,
    terms: &'a TermEnv,
    code: String,
    /// The bindings that have a variable here.
    scope: Vec<BindingId>,
}

impl<'a> Writer<'a> {
    fn decisions(&mut self, decisions: &[Decision]) -> Result<()> {
        for decision in decisions {
            match decision {
                Decision::Fire(rule) => {
                    for &effect in &rule.impure {
                        self.value(effect)?;
                    }
                    let result = self.value(rule.result)?;
                    self.code += &format!("return {result};\n");
                }
                Decision::Among(arms) => {
                    for (index, (test, inside)) in arms.iter().enumerate() {
                        let (condition, bound) = self.condition(*test)?;
                        self.code += if index == 0 { "" } else { "else " };
                        self.branch(&condition, bound, inside)?;
                    }
                }
                Decision::Gate(wanted, inside) => {
                    let condition = self.gate(wanted)?;
                    self.branch(&condition, None, inside)?;
                }
            }
        }
        Ok(())
    }

    fn branch(&mut self, test: &str, bound: Option<BindingId>, inside: &[Decision]) -> Result<()> {
        let outer = self.scope.len();
        self.scope.extend(bound);
        self.code += &format!("if {test} {{\n");
        self.decisions(inside)?;
        self.code += "}\n";
        self.scope.truncate(outer);
        Ok(())
    }

    /// The test in Rust, and what it binds.
    fn condition(&mut self, test: Test) -> Result<(String, Option<BindingId>)> {
        let (subject, expected) = match test {
            Test::Same(a, b) => (a, self.value(b)?),
            Test::Is(a, Constraint::ConstBool { val, .. }) => (a, val.to_string()),
            Test::Is(a, Constraint::ConstInt { val, ty }) => (a, self.integer(val, ty)),
            Test::Is(a, Constraint::ConstPrim { val }) => (a, self.constant(val)),
            Test::Is(source, Constraint::Some) => {
                let inner = self.set.find_binding(&Binding::MatchSome { source });
                let name = inner.map_or("_".to_string(), variable);
                return Ok((format!("let Some({name}) = {}", self.value(source)?), inner));
            }
            Test::Is(..) => return Err(UNSUPPORTED.into()),
        };
        Ok((format!("{} == {expected}", self.value(subject)?), None))
    }

    fn gate(&mut self, wanted: &[(BindingId, Sym)]) -> Result<String> {
        let mut by_operand = BTreeMap::<_, BTreeSet<_>>::new();
        for &(operand, op) in wanted {
            let ops = by_operand.entry(operand).or_default();
            ops.insert(self.constant(op));
        }
        let mut tests = Vec::new();
        for (operand, ops) in by_operand {
            let ops = Vec::from_iter(ops).join(" | ");
            tests.push(format!("matches!({}, {ops})", self.value(operand)?));
        }
        Ok(tests.join(" || "))
    }

    /// An expression for the binding, after whatever statements that takes.
    fn value(&mut self, id: BindingId) -> Result<String> {
        if self.scope.contains(&id) {
            return Ok(variable(id));
        }
        let expression = match self.set.bindings[id.index()] {
            Binding::ConstBool { val, .. } => return Ok(val.to_string()),
            Binding::ConstInt { val, ty } => return Ok(self.integer(val, ty)),
            Binding::ConstPrim { val } => return Ok(self.constant(val)),
            Binding::Argument { index } => return Ok(format!("arg{}", index.index())),
            Binding::MakeSome { inner } => format!("Some({})", self.value(inner)?),
            Binding::MatchSome { source } => format!("{}?", self.value(source)?),
            Binding::MatchTuple { source, field } => {
                // Each field of a node is read when it is needed, so that none is kept in vain.
                let whole = match self.set.bindings[source.index()] {
                    Binding::Extractor { term, parameter } => self.extraction(term, parameter)?,
                    _ => self.value(source)?,
                };
                format!("{whole}.{}", field.index())
            }
            Binding::Extractor { term, parameter } => self.extraction(term, parameter)?,
            Binding::Constructor {
                term,
                ref parameters,
                ..
            } => self.call(&self.constructor(term)?, parameters)?,
            _ => return Err(UNSUPPORTED.into()),
        };
        self.code += &format!("let {} = {expression};\n", variable(id));
        self.scope.push(id);
        Ok(variable(id))
    }

    fn extraction(&mut self, term: TermId, input: BindingId) -> Result<String> {
        let signature = self.terms.terms[term.index()].extractor_sig(self.types);
        self.call(&signature.ok_or(UNSUPPORTED)?, &[input])
    }

    fn constructor(&self, term: TermId) -> Result<ExternalSig> {
        let signature = self.terms.terms[term.index()].constructor_sig(self.types);
        Ok(signature.ok_or(UNSUPPORTED)?)
    }

    fn call(&mut self, callee: &ExternalSig, arguments: &[BindingId]) -> Result<String> {
        let mut call = format!("{}(ctx", callee.full_name);
        for &argument in arguments {
            call += &format!(", {}", self.value(argument)?);
        }
        Ok(call + ")")
    }

    fn ty(&self, ty: TypeId) -> &'a str {
        self.types.types[ty.index()].name(self.types)
    }

    fn integer(&self, value: i128, ty: TypeId) -> String {
        format!("({value}_i128 as {})", self.ty(ty))
    }

    /// An ISLE constant cannot contain `::`.
    fn constant(&self, name: Sym) -> String {
        self.types.syms[name.index()].replace('.', "::")
    }
}

const UNSUPPORTED: &str = "rules cannot use ISLE's enums, structs or iterators";

fn variable(binding: BindingId) -> String {
    format!("v{}", binding.index())
}
