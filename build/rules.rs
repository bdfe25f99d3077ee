//! Compiles the rules, adding what ISLE lacks: names that reach the running program,
//! switches, commuted operands, and source order as the default priority.

use crate::commute::{self, Nodes};
use crate::groups::Groups;
use crate::nodes::Node;
use crate::{Result, Source, matchers, shadow, tags};
use cranelift_isle::ast::{Decl, Def, Expr, Extern, Ident, IfLet, LetDef, Pattern, Rule};
use cranelift_isle::error::Error;
use cranelift_isle::files::Files;
use cranelift_isle::lexer::{Lexer, Pos};
use cranelift_isle::sema::{TermEnv, TermId, TypeEnv};
use cranelift_isle::trie_again::RuleSet;
use cranelift_isle::{parser, recursion, trie_again};
use std::collections::HashSet;

pub struct Compiled {
    pub matchers: String,
    /// The expression for the table of rules.
    pub list: String,
}

pub fn compile(sources: Vec<Source>, nodes: &[Node]) -> Result<Compiled> {
    let files = Files::from_names_and_contents(sources);
    let (mut defs, mut rules) = (Vec::new(), Vec::new());
    for (file, text) in files.file_texts.iter().enumerate() {
        let parsed = Lexer::new(file, text).and_then(parser::parse);
        for def in parsed.map_err(|error| report(&[error], &files))? {
            match def {
                Def::Rule(rule) => rules.push(rule),
                other => defs.push(other),
            }
        }
    }
    declare_rust_terms(&mut defs, &rules);

    let mut editor = Editor {
        files: &files,
        nodes: nodes.iter().map(|node| (&node.name[..], node)).collect(),
        predicates: predicates(&defs),
        names: HashSet::new(),
        list: String::new(),
        groups: Groups::new(&defs),
    };
    rules.sort_by_key(|rule| std::cmp::Reverse(rule.prio.unwrap_or(0)));
    let mut priority = 0;
    for rule in rules {
        for mut order in editor.edit(rule)? {
            priority -= 1;
            order.prio = Some(priority);
            defs.push(Def::Rule(order));
        }
    }
    defs.extend(editor.groups.declarations());
    defs.iter_mut().for_each(look_before_filters);

    let (types, terms, sets) = analyze(&defs).map_err(|errors| report(&errors, &files))?;
    let mut matchers = editor.groups.dispatchers(nodes);
    for (term, set) in &sets {
        matchers += &matchers::function(*term, set, &types, &terms)?;
    }
    Ok(Compiled {
        matchers,
        list: format!("&[\n{}]", editor.list),
    })
}

type Analyzed = (TypeEnv, TermEnv, Vec<(TermId, RuleSet)>);

/// ISLE's front end, but for its overlap check.
fn analyze(defs: &[Def]) -> std::result::Result<Analyzed, Vec<Error>> {
    let mut types = TypeEnv::from_ast(defs)?;
    let terms = TermEnv::from_ast(&mut types, defs, true)?;
    let (mut rule_sets, mut errors) = trie_again::build(&terms);
    for (_, set) in &mut rule_sets {
        shadow::drop_shadowed(set, &mut errors);
    }
    if !errors.is_empty() {
        return Err(errors);
    }
    recursion::check(&rule_sets, &terms)?;
    Ok((types, terms, rule_sets))
}

/// Writes `(single pattern)` as `(and pattern (single _))`, so that the shape can be tested first.
fn look_before_filters(def: &mut Def) {
    fn split(pattern: &mut Pattern) {
        commute::children(pattern).iter_mut().for_each(split);
        if let Pattern::Term { sym, args, pos } = pattern
            && matches!(sym.0.as_str(), "single" | "local")
            && let [inner] = &mut args[..]
        {
            let pos = *pos;
            let inner = std::mem::replace(inner, Pattern::Wildcard { pos });
            let subpats = vec![inner, pattern.clone()];
            *pattern = Pattern::And { subpats, pos };
        }
    }
    match def {
        Def::Extractor(extractor) => split(&mut extractor.template),
        Def::Rule(rule) => {
            split(&mut rule.pattern);
            (rule.iflets.iter_mut()).for_each(|iflet| split(&mut iflet.pattern));
        }
        _ => {}
    }
}

fn report(errors: &[Error], files: &Files) -> String {
    let describe = |error: &Error| match error {
        Error::ParseError { msg, span }
        | Error::TypeError { msg, span }
        | Error::UnreachableError { msg, span }
        | Error::RecursionError { msg, span } => {
            format!("error: {}: {msg}\n", span.from.pretty_print_line(files))
        }
        other => format!("error: {other:?}\n"),
    };
    let mut lines: Vec<_> = errors.iter().map(describe).collect();
    lines.dedup();
    lines.concat()
}

struct Editor<'a> {
    files: &'a Files,
    nodes: Nodes<'a>,
    predicates: HashSet<String>,
    names: HashSet<String>,
    list: String,
    groups: Groups,
}

impl<'a> Editor<'a> {
    fn edit(&mut self, mut rule: Rule) -> Result<Vec<Rule>> {
        let pos = rule.pos;
        commute::unbind(&mut rule.pattern);
        for iflet in &mut rule.iflets {
            commute::unbind(&mut iflet.pattern);
            // `(if (predicate ...))` asks for a true result.
            if let (Pattern::Wildcard { .. }, Expr::Term { sym, .. }) =
                (&iflet.pattern, &iflet.expr)
                && self.predicates.contains(&sym.0)
            {
                iflet.pattern = Pattern::ConstBool { val: true, pos };
            }
        }
        let term = rule.pattern.root_term().map(|term| term.0.clone());
        let term = term.unwrap_or_default();
        let entry = self.groups.assign(&mut rule.pattern, &self.nodes);
        let place = pos.pretty_print_line(self.files);
        if entry.is_some() && !place.starts_with(&format!("isle/{term}/")) {
            return Err(format!("{place}: a rule of `{term}` belongs in isle/{term}/").into());
        }
        let Some(Ident(name, _)) = rule.name.take() else {
            return match entry {
                Some(_) => Err(format!("{place}: the rule has no name").into()),
                None => Ok(commute::orders(&rule, &self.nodes)),
            };
        };
        let id = Expr::ConstInt {
            val: self.names.len() as i128,
            pos,
        };
        if !self.names.insert(name.clone()) {
            return Err(format!("{place}: a second rule is named {name}").into());
        }
        let optional = entry == Some(true);
        self.list += &format!(
            "    Rule {{ name: {name:?}, file: {:?}, line: {}, optional: {optional}, llvm: &{:?} }},\n",
            self.files.file_names[pos.file],
            self.files.file_line_maps[pos.file].line(pos.offset) + 1,
            tags::routines(&self.files.file_texts[pos.file][..pos.offset]),
        );
        let record = LetDef {
            var: Ident("_".to_string(), pos),
            ty: Ident("Unit".to_string(), pos),
            val: Box::new(call("fired", id.clone(), pos)),
            pos,
        };
        rule.expr = Expr::Let {
            defs: vec![record],
            body: Box::new(rule.expr),
            pos,
        };
        let mut orders = commute::orders(&rule, &self.nodes);
        for order in orders.iter_mut().filter(|_| optional) {
            order.iflets.push(IfLet {
                pattern: Pattern::ConstBool { val: true, pos },
                expr: call("enabled", id.clone(), pos),
                pos,
            });
        }
        Ok(orders)
    }
}

fn call(term: &str, argument: Expr, pos: Pos) -> Expr {
    Expr::Term {
        sym: Ident(term.to_string(), pos),
        args: vec![argument],
        pos,
    }
}

fn predicates(defs: &[Def]) -> HashSet<String> {
    let predicate = |def: &Def| match def {
        Def::Decl(decl) if decl.ret_ty.0 == "bool" => Some(decl.term.0.clone()),
        _ => None,
    };
    defs.iter().filter_map(predicate).collect()
}

/// A term with no rule and no extractor is the Rust method of the same name.
fn declare_rust_terms(defs: &mut Vec<Def>, rules: &[Rule]) {
    let by_rules = rules.iter().filter_map(|rule| rule.pattern.root_term());
    let mut defined: HashSet<String> = by_rules.map(|term| term.0.clone()).collect();
    defined.extend(defs.iter().filter_map(|def| match def {
        Def::Extractor(extractor) => Some(extractor.term.0.clone()),
        Def::Extern(Extern::Extractor { term, .. } | Extern::Constructor { term, .. }) => {
            Some(term.0.clone())
        }
        _ => None,
    }));
    let in_rust = |def: &Def| match def {
        Def::Decl(Decl { term, pos, .. }) if !defined.contains(&term.0) => {
            Some(Def::Extern(Extern::Constructor {
                term: term.clone(),
                func: term.clone(),
                pos: *pos,
            }))
        }
        _ => None,
    };
    let externs: Vec<Def> = defs.iter().filter_map(in_rust).collect();
    defs.extend(externs);
}
