//! Runs a rule on a sketch of the graph, as the generated matchers would on a real one.

use super::datum::{Atom, Datum};
use super::path::{Mode, Step, Stop};
use super::signatures::Sort;
use super::sketch::Sketch;
use super::syntax::{Book, Expr, Literal, Name, Pattern, Rule};
use super::terms::{RustTerms, native::Native};
use crate::dag::{Immediate, NOTHING, Node, Op, Value};
use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};

pub type Bindings<'a> = Vec<(Name, Datum<'a>)>;

pub struct Interpreter<'a, 'r> {
    book: &'r Book,
    pub sketch: Sketch<'a>,
    rust: RustTerms<'a, 'r>,
    /// Whether a rule of a test or a partial term applies only if those before it do not. Few rules need
    /// that, and it makes many more paths.
    keeps_order: bool,
    /// Each pattern that has met a node, the node, and whether its operands were exchanged.
    orders: Vec<(*const Pattern, Value, bool)>,
}

impl<'a, 'r> Interpreter<'a, 'r> {
    pub fn new(
        book: &'r Book,
        sketch: Sketch<'a>,
        native: &'r mut Native,
        keeps_order: bool,
    ) -> Self {
        Interpreter {
            book,
            sketch,
            rust: RustTerms::new(native),
            keeps_order,
            orders: Vec::new(),
        }
    }

    /// Why the matchers may never take this path, so that a failure on it refutes nothing.
    pub fn doubt(&self) -> Option<String> {
        let mut orders = self.orders.iter();
        let wavers = orders.any(|&(at, node, order)| self.orders.contains(&(at, node, !order)));
        let guess = self
            .rust
            .guessed
            .map(|term| format!("it relies on `{term}`"));
        guess.or(wavers.then(|| "it relies on the order of operands".to_owned()))
    }

    /// What the rule's variables stand for, if its patterns and guards match.
    pub fn attempt(
        &mut self,
        rule: &Rule,
        arguments: &[Datum<'a>],
        mode: Mode,
    ) -> Step<Option<Bindings<'a>>> {
        let mut bound = Bindings::new();
        if !self.all_match(&rule.patterns, arguments, &mut bound, mode)? {
            return Ok(None);
        }
        for (pattern, guard) in &rule.guards {
            match self.evaluate(guard, &mut bound, mode)? {
                Some(datum) if self.matches(pattern, datum, &mut bound, mode)? => {}
                _ => return Ok(None),
            }
        }
        Ok(Some(bound))
    }

    /// `None` if a partial term has no result.
    pub fn evaluate(
        &mut self,
        expr: &Expr,
        bound: &mut Bindings<'a>,
        mode: Mode,
    ) -> Step<Option<Datum<'a>>> {
        match expr {
            Expr::Variable(name) => Ok(Some(look_up(bound, name).expect("ISLE binds each name"))),
            Expr::Literal(literal) => Ok(Some(self.literal(*literal))),
            Expr::Let(definitions, body) => {
                let outer = bound.len();
                for (name, definition) in definitions {
                    let Some(datum) = self.evaluate(definition, bound, mode)? else {
                        return Ok(None);
                    };
                    bound.push((name, datum));
                }
                let result = self.evaluate(body, bound, mode);
                bound.truncate(outer);
                result
            }
            Expr::Call(name, exprs) => {
                let (term, mut arguments) = (&self.book.0[name], Vec::new());
                for (expr, ty) in exprs.iter().zip(&term.parameters) {
                    let Some(datum) = self.evaluate(expr, bound, mode)? else {
                        return Ok(None);
                    };
                    arguments.push(datum.declared(ty));
                }
                let result = self.call(name, &arguments, mode)?;
                Ok(result.map(|datum| datum.declared(term.result)))
            }
        }
    }

    fn call(&mut self, name: Name, arguments: &[Datum<'a>], mode: Mode) -> Step<Option<Datum<'a>>> {
        let term = &self.book.0[name];
        if term.rules.is_empty() {
            let (method, sketch) = (term.constructor.unwrap_or(name), &mut self.sketch);
            let is_test = term.result == "bool" && !term.is_partial;
            let mode = if term.is_partial { mode } else { Mode::Try };
            let results = (self.rust).call(sketch, method, arguments, is_test, mode)?;
            return Ok(results.map(|results| results[0]));
        }
        if term.is_recursive {
            return Err(Stop::Unmodelled(format!("`{name}` is recursive")));
        }
        let has_default = term.rules.last().is_some_and(|last| {
            last.guards.is_empty() && last.patterns.iter().all(|one| self.accepts_all(one))
        });
        if (term.is_partial || term.result == "bool" && has_default) && !self.keeps_order {
            if term.is_partial && !self.sketch.path.matches(mode)? {
                return Ok(None);
            }
            let rule = self.sketch.path.choose(&Vec::from_iter(&term.rules))?;
            let bound = self.attempt(rule, arguments, Mode::Require)?;
            let mut bound = bound.ok_or(Stop::Impossible)?;
            let result = self.evaluate(&rule.result, &mut bound, Mode::Require)?;
            return result.ok_or(Stop::Impossible).map(Some);
        }
        for rule in &term.rules {
            if let Some(mut bound) = self.attempt(rule, arguments, Mode::Try)? {
                return self.evaluate(&rule.result, &mut bound, mode);
            }
        }
        match term.is_partial {
            true => Ok(None),
            false => Err(Stop::Fault(format!("no rule of `{name}` matches"))),
        }
    }

    fn literal(&self, literal: Literal) -> Datum<'a> {
        match literal {
            Literal::Number(bits) => self.sketch.path.terms.number(128, bits).into(),
            Literal::Truth(holds) => self.sketch.path.truth(holds).into(),
            Literal::Atom(atom) => Datum::Atom(atom),
            Literal::Nothing => NOTHING.into(),
        }
    }

    fn all_match(
        &mut self,
        patterns: &[Pattern],
        data: &[Datum<'a>],
        bound: &mut Bindings<'a>,
        mode: Mode,
    ) -> Step<bool> {
        for (pattern, &datum) in patterns.iter().zip(data) {
            if !self.matches(pattern, datum, bound, mode)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn matches(
        &mut self,
        pattern: &Pattern,
        datum: Datum<'a>,
        bound: &mut Bindings<'a>,
        mode: Mode,
    ) -> Step<bool> {
        match pattern {
            _ if self.accepts_all(pattern) => Ok(true),
            Pattern::Any => Ok(true),
            Pattern::Variable(name) => match look_up(bound, name) {
                Some(earlier) => self.are_equal(earlier, datum, mode),
                None => {
                    bound.push((name, datum));
                    Ok(true)
                }
            },
            Pattern::Literal(literal) => self.are_equal(datum, self.literal(*literal), mode),
            Pattern::All(all) => self.all_match(all, &vec![datum; all.len()], bound, mode),
            Pattern::Extractor("node", parts) => {
                self.node_matches(parts, datum.value(), bound, mode)
            }
            Pattern::Extractor(name, parts) => {
                let method = self.book.0[name].extractor.unwrap_or(name);
                match (self.rust).call(&mut self.sketch, method, &[datum], false, mode)? {
                    Some(results) => self.all_match(parts, &results, bound, mode),
                    None => Ok(false),
                }
            }
        }
    }

    /// Whether a pattern matches anything, and binds nothing.
    fn accepts_all(&self, pattern: &Pattern) -> bool {
        match pattern {
            Pattern::Any => true,
            Pattern::Extractor(name, parts) => {
                parts.iter().all(|part| self.accepts_all(part)) && self.book.0[name].always_extracts
            }
            _ => false,
        }
    }

    fn are_equal(&mut self, a: Datum<'a>, b: Datum<'a>, mode: Mode) -> Step<bool> {
        match (a, b) {
            (Datum::Atom(a), b) => Ok(matches!(b, Datum::Atom(b) if a == b)),
            (Datum::Value(a), b) => self.sketch.are_same(a, b.value(), mode),
            (Datum::Number(a), b) => {
                let b = b.number().zext(a.width());
                let are_equal = match self.sketch.path.terms.known(b) {
                    Some(1) if a.width() == 1 => a,
                    _ => a.equals(b),
                };
                self.sketch.path.branch(are_equal, mode)
            }
        }
    }

    /// The operations that a pattern may match, unless it may match them all.
    fn operations(&mut self, pattern: &Pattern, bound: &Bindings<'a>) -> Option<Vec<Op>> {
        match pattern {
            Pattern::Literal(Literal::Atom(Atom::Op(op))) => Some(vec![*op]),
            Pattern::Variable(name) => Some(vec![look_up(bound, name)?.atom()]),
            Pattern::All(all) => all.iter().find_map(|one| self.operations(one, bound)),
            Pattern::Extractor(name, _) => self.rust.class(self.book.0[name].extractor?),
            _ => None,
        }
    }

    /// Asks no more about the value than the patterns need, since each question makes more paths.
    fn node_matches(
        &mut self,
        parts: &[Pattern],
        value: Value,
        bound: &mut Bindings<'a>,
        mode: Mode,
    ) -> Step<bool> {
        let (op, ty, rest) = (&parts[0], &parts[1], &parts[2..]);
        if let Sort::Of(known) = self.sketch.sort(value)
            && !self.matches(ty, known.into(), bound, mode)?
        {
            return Ok(false);
        }
        let wanted = self.operations(op, bound);
        if wanted.is_none() && self.sketch.node(value).is_none() {
            return Err(Stop::Unmodelled("it matches any operation".to_owned()));
        }
        if !(self.sketch).has_op(value, wanted.as_deref().unwrap_or(Op::ALL), mode)? {
            return Ok(false);
        }
        let is_class = match op {
            Pattern::Extractor(_, inner) => inner.iter().all(|one| self.accepts_all(one)),
            _ => matches!(op, Pattern::Literal(_)),
        };
        let is_shallow = rest.iter().all(|part| self.accepts_all(part));
        if is_class && is_shallow && self.sketch.is_condition(value) {
            return Ok(true);
        }
        let node = match self.sketch.node(value) {
            Some(node) if !is_shallow => self.in_either_order(parts, value, node)?,
            Some(node) => node,
            None => {
                self.orders
                    .push((parts.as_ptr(), self.sketch.find(value), false));
                self.sketch.open(value)?
            }
        };
        if !self.accepts_all(ty) {
            let known = self.sketch.ty(value)?;
            if !self.matches(ty, known.into(), bound, mode)? {
                return Ok(false);
            }
        }
        let immediate = match node.op {
            Op::Const => self.sketch.bits(value)?.zext(128),
            _ => self.sketch.path.terms.number(128, node.imm),
        };
        let [a, b, c] = node.args.map(Datum::Value);
        Ok(self.matches(op, node.op.into(), bound, mode)?
            && self.all_match(rest, &[immediate.into(), a, b, c], bound, mode)?)
    }

    /// A node that is met again. The graph may hold its operands the other way round.
    fn in_either_order(&mut self, parts: &[Pattern], value: Value, mut node: Node) -> Step<Node> {
        let info = node.op.info();
        if self.sketch.is_built(value) && (info.shift || info.lanewise && node.ty.is_vector()) {
            let reason = format!("it looks into a new `{}`", info.name);
            return Err(Stop::Unmodelled(reason));
        }
        let is_exchanged =
            (info.commutative || info.mirrored) && self.sketch.path.choose(&[false, true])?;
        self.orders
            .push((parts.as_ptr(), self.sketch.find(value), is_exchanged));
        if is_exchanged {
            node.args.swap(0, 1);
            match node.op {
                Op::Icmp => node.imm = node.imm::<IntCC>().swap_args().pack(),
                Op::Fcmp => node.imm = node.imm::<FloatCC>().swap_args().pack(),
                _ => {}
            }
        }
        Ok(node)
    }
}

fn look_up<'a>(bound: &Bindings<'a>, name: &str) -> Option<Datum<'a>> {
    let found = bound.iter().rfind(|(other, _)| *other == name);
    found.map(|&(_, datum)| datum)
}
