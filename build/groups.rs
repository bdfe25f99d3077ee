//! Splits the terms that the passes call, so that a node meets only the rules that could match it.
//!
//! Each operation's rules get a term of their own, and those for several operations a quick test.

use crate::commute::Nodes;
use crate::nodes::Node;
use cranelift_isle::ast::{Decl, Def, Extern, Ident, Pattern};
use cranelift_isle::lexer::Pos;
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// The terms that the passes call, and whether their rules may be switched off.
const ENTRIES: [(&str, bool); 3] = [("combine", true), ("lower", false), ("choose", true)];

pub struct Groups {
    /// The Rust method behind each extractor.
    extractors: HashMap<String, String>,
    entries: [Entry; ENTRIES.len()],
}

#[derive(Default)]
struct Entry {
    /// The term and the test, in Rust, for each run of rules that hold for several operations.
    general: Vec<(String, String)>,
    /// The term for each operation with rules of its own, and what each of them asks of its type.
    particular: BTreeMap<String, BTreeSet<String>>,
}

impl Groups {
    pub fn new(defs: &[Def]) -> Groups {
        let extractor = |def: &Def| match def {
            Def::Extern(Extern::Extractor {
                term,
                func,
                infallible: false,
                ..
            }) => Some((term.0.clone(), func.0.clone())),
            _ => None,
        };
        Groups {
            extractors: defs.iter().filter_map(extractor).collect(),
            entries: Default::default(),
        }
    }

    /// Moves a rule for an entry into its group, and says if it is optional. Call it in order
    /// of priority.
    pub fn assign(&mut self, pattern: &mut Pattern, nodes: &Nodes) -> Option<bool> {
        let Pattern::Term { sym, args, .. } = pattern else {
            return None;
        };
        let index = ENTRIES.iter().position(|(entry, _)| *entry == sym.0)?;
        let (name, optional) = ENTRIES[index];
        let root = root_term(args.first()?);
        if let Some(&node) = root.and_then(|(term, _)| nodes.get(term)) {
            let test = root.and_then(|(_, args)| self.test("ty", args.first()?));
            sym.0 = format!("{name}__{}", node.name);
            let tests = self.entries[index].particular.entry(sym.0.clone());
            tests.or_default().insert(test.unwrap_or("true".into()));
        } else {
            let test = root.and_then(|root| self.quick_test(root));
            let test = test.unwrap_or_else(|| "true".to_string());
            let general = &mut self.entries[index].general;
            if general.last().is_none_or(|(_, last)| *last != test) {
                general.push((format!("{name}__{}", general.len()), test));
            }
            sym.0 = general.last()?.0.clone();
        }
        Some(optional)
    }

    /// What the pattern asks of the node's operation, or failing that of a type.
    fn quick_test(&self, (term, args): (&str, &[Pattern])) -> Option<String> {
        match (term, args) {
            ("unary" | "binary", [op, ty, first, ..]) => (self.test("op", op))
                .or_else(|| self.test("ty", ty))
                .or_else(|| match root_term(first)? {
                    ("type_is", [ty]) => self.test("ctx.type_of(ctx.view(value).3)", ty),
                    _ => None,
                }),
            ("type_is", [ty]) => self.test("ty", ty),
            _ => None,
        }
    }

    fn test(&self, subject: &str, pattern: &Pattern) -> Option<String> {
        if let Pattern::ConstPrim { val, .. } = pattern {
            return Some(format!("{subject} == {}", val.0.replace('.', "::")));
        }
        let method = self.extractors.get(root_term(pattern)?.0)?;
        Some(format!("ctx.{method}({subject}).is_some()"))
    }

    pub fn declarations(&self) -> impl Iterator<Item = Def> {
        self.entries.iter().flat_map(|entry| {
            let general = entry.general.iter().map(|(term, _)| term);
            general
                .chain(entry.particular.keys())
                .map(|term| declare(term))
        })
    }

    /// For each entry, a function that tries the rules for several operations, then the node's own.
    /// It has an arm for each operation, in which the compiler decides the tests of that.
    pub fn dispatchers(&self, nodes: &[Node]) -> String {
        let mut code = String::new();
        for ((name, optional), entry) in ENTRIES.iter().zip(&self.entries) {
            let attempts = |groups: &[(String, String)]| {
                String::from_iter(groups.iter().map(|(term, test)| {
                    format!(
                        "if {test} && let found @ Some(_) = constructor_{term}(ctx, value) \
                         {{ return found; }}\n"
                    )
                }))
            };
            let for_all = entry.general.iter().take_while(|(_, test)| test == "true");
            let (for_all, for_some) = entry.general.split_at(for_all.count());
            let signature = "(ctx: &mut C, op: Op, ty: Type, value: Value) -> Option<Value>";
            code += &format!(
                "#[cfg_attr(not(debug_assertions), inline(always))]\n\
                 fn {name}_several{signature} {{\n{}None\n}}\n\
                 #[inline]\npub fn {name}{signature} {{\n{}match op {{\n",
                attempts(for_some),
                attempts(for_all),
            );
            for node in nodes {
                let (op, term) = (node.variant(), format!("{name}__{}", node.name));
                code += &format!("Op::{op} => {name}_several(ctx, Op::{op}, ty, value)");
                if entry.particular.contains_key(&term) {
                    code += &format!(".or_else(|| constructor_{term}(ctx, value))");
                }
                code += ",\n";
            }
            code += "}\n}\n";
            // The others are tried on every node anyway.
            if !optional {
                code += &entry.filter(name, nodes);
            }
        }
        code
    }
}

impl Entry {
    /// A function that says whether any rule could match a node, by its operation and type.
    fn filter(&self, name: &str, nodes: &[Node]) -> String {
        let mut code = format!(
            "#[inline]\npub fn may_{name}(ctx: &C, op: Op, ty: Type, value: Value) -> bool {{\n"
        );
        for (_, test) in &self.general {
            code += &format!("if {test} {{ return true; }}\n");
        }
        code += "match op {\n";
        for node in nodes {
            if let Some(tests) = self.particular.get(&format!("{name}__{}", node.name)) {
                let tests = Vec::from_iter(tests.iter().map(String::as_str)).join(" || ");
                code += &format!("Op::{} => {tests},\n", node.variant());
            }
        }
        code + "_ => false,\n}\n}\n"
    }
}

/// The outermost term of a pattern, and its arguments.
fn root_term(pattern: &Pattern) -> Option<(&str, &[Pattern])> {
    match pattern {
        Pattern::Term { sym, args, .. } => Some((&sym.0, args)),
        Pattern::And { subpats, .. } => subpats.iter().find_map(root_term),
        _ => None,
    }
}

fn declare(term: &str) -> Def {
    let pos = Pos::default();
    let value = Ident("Value".to_string(), pos);
    Def::Decl(Decl {
        term: Ident(term.to_string(), pos),
        arg_tys: vec![value.clone()],
        ret_ty: value,
        pure: false,
        multi: false,
        partial: true,
        rec: false,
        pos,
    })
}
