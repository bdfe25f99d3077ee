//! Makes a copy of a rule for each order of its commutative operands.

use crate::nodes::Node;
use cranelift_isle::ast::{Expr, Ident, Pattern, Rule};
use std::collections::HashMap;

/// Extractors that only match constants, which the graph always keeps second.
const CONSTANTS: [&str; 6] = ["const", "iconst", "fconst", "zero", "one", "ones"];

pub type Nodes<'a> = HashMap<&'a str, &'a Node>;

/// The rule as written, then its other orders.
pub fn orders(rule: &Rule, nodes: &Nodes) -> Vec<Rule> {
    let mut mentions = Vec::new();
    variables(&rule.pattern, &mut mentions);
    for iflet in &rule.iflets {
        variables(&iflet.pattern, &mut mentions);
        variables_read(&iflet.expr, &mut mentions);
    }
    let commuter = Commuter { nodes, mentions };
    // The root is the term being defined, which may itself be a node's constructor.
    let mut rules: Vec<Rule> = (commuter.below(&rule.pattern).into_iter())
        .map(|pattern| Rule {
            pattern,
            ..rule.clone()
        })
        .collect();
    for (index, iflet) in rule.iflets.iter().enumerate() {
        let patterns = commuter.orders(&iflet.pattern);
        rules = product(&rules, &patterns, |rule, pattern| {
            rule.iflets[index].pattern = pattern;
        });
    }
    rules
}

struct Commuter<'a> {
    nodes: &'a Nodes<'a>,
    mentions: Vec<String>,
}

impl Commuter<'_> {
    fn orders(&self, pattern: &Pattern) -> Vec<Pattern> {
        let mut orders = self.below(pattern);
        let swapped: Vec<_> = orders.iter().filter_map(|p| self.swapped(p)).collect();
        orders.extend(swapped);
        orders
    }

    /// Every order of the patterns inside this one.
    fn below(&self, pattern: &Pattern) -> Vec<Pattern> {
        let mut orders = vec![pattern.clone()];
        for (index, child) in children(&mut pattern.clone()).iter().enumerate() {
            orders = product(&orders, &self.orders(child), |parent, child| {
                children(parent)[index] = child;
            });
        }
        orders
    }

    fn swapped(&self, pattern: &Pattern) -> Option<Pattern> {
        let Pattern::Term { sym, args, pos } = pattern else {
            return None;
        };
        let node = self.nodes.get(sym.0.as_str())?;
        let first = 1 + node.immediates.len();
        let [a, b] = args.get(first..first + 2)? else {
            return None;
        };
        let commutes = node.is("commutative") || node.is("mirrored");
        let symmetric = node.is("commutative") || self.matches_anything(&args[1]);
        if !commutes
            || is_constant(b)
            || (symmetric && self.matches_anything(a) && self.matches_anything(b))
        {
            return None;
        }
        let mut args = args.clone();
        args.swap(first, first + 1);
        if node.is("mirrored") {
            args[1] = Pattern::Term {
                sym: Ident(format!("swapped_{}", node.immediates[0]), *pos),
                args: vec![args[1].clone()],
                pos: *pos,
            };
        }
        let (sym, pos) = (sym.clone(), *pos);
        Some(Pattern::Term { sym, args, pos })
    }

    fn matches_anything(&self, pattern: &Pattern) -> bool {
        match pattern {
            Pattern::Wildcard { .. } => true,
            Pattern::Var { var, .. } => self.mentions.iter().filter(|&m| *m == var.0).count() == 1,
            _ => false,
        }
    }
}

/// `name @ pattern` must come before any other mention of `name`, which swapping can
/// undo. `(and name pattern)` means the same in any order.
pub fn unbind(pattern: &mut Pattern) {
    if let Pattern::BindPattern { var, subpat, pos } = pattern.clone() {
        let subpats = vec![Pattern::Var { var, pos }, *subpat];
        *pattern = Pattern::And { subpats, pos };
    }
    children(pattern).iter_mut().for_each(unbind);
}

fn product<T: Clone>(wholes: &[T], parts: &[Pattern], put: impl Fn(&mut T, Pattern)) -> Vec<T> {
    let mut all = Vec::new();
    for whole in wholes {
        for part in parts {
            let mut whole = whole.clone();
            put(&mut whole, part.clone());
            all.push(whole);
        }
    }
    all
}

pub fn children(pattern: &mut Pattern) -> &mut [Pattern] {
    match pattern {
        Pattern::Term { args, .. } => args,
        Pattern::And { subpats, .. } => subpats,
        _ => &mut [],
    }
}

fn variables(pattern: &Pattern, names: &mut Vec<String>) {
    if let Pattern::Var { var, .. } = pattern {
        names.push(var.0.clone());
    }
    for child in children(&mut pattern.clone()) {
        variables(child, names);
    }
}

fn variables_read(expr: &Expr, names: &mut Vec<String>) {
    match expr {
        Expr::Var { name, .. } => names.push(name.0.clone()),
        Expr::Term { args, .. } => args.iter().for_each(|arg| variables_read(arg, names)),
        Expr::Let { defs, body, .. } => {
            defs.iter().for_each(|def| variables_read(&def.val, names));
            variables_read(body, names);
        }
        _ => {}
    }
}

fn is_constant(pattern: &Pattern) -> bool {
    match pattern {
        Pattern::Term { sym, .. } => CONSTANTS.contains(&sym.0.as_str()),
        Pattern::And { subpats, .. } => subpats.iter().any(is_constant),
        _ => false,
    }
}
