//! Reads the text of the rules. The build has checked it, so a surprise here is a fault.

use super::datum::Atom;
use std::collections::HashMap;

pub type Name = &'static str;

/// The text of each file in `isle/`, in the order in which the build reads them.
pub static SOURCES: &[&str] = include!(concat!(env!("OUT_DIR"), "/rule_sources.rs"));

#[derive(Clone)]
pub enum Pattern {
    Any,
    /// Binds the name, or compares with what it is bound to.
    Variable(Name),
    Literal(Literal),
    All(Vec<Pattern>),
    /// A term whose extractor is in Rust. Macros are expanded.
    Extractor(Name, Vec<Pattern>),
}

#[derive(Clone, Copy)]
pub enum Literal {
    Number(u128),
    Truth(bool),
    Atom(Atom),
    Nothing,
}

pub enum Expr {
    Variable(Name),
    Literal(Literal),
    Call(Name, Vec<Expr>),
    Let(Vec<(Name, Expr)>, Box<Expr>),
}

pub struct Rule {
    pub name: Option<Name>,
    pub term: Name,
    /// The outermost term of the first pattern, as it is written.
    pub head: Option<Name>,
    pub patterns: Vec<Pattern>,
    pub guards: Vec<(Pattern, Expr)>,
    pub result: Expr,
    priority: i64,
}

#[derive(Default)]
pub struct Term {
    pub parameters: Vec<Name>,
    pub result: Name,
    pub is_partial: bool,
    pub is_recursive: bool,
    /// The Rust methods, where they are not named as the term is.
    pub extractor: Option<Name>,
    pub constructor: Option<Name>,
    pub always_extracts: bool,
    /// In the order in which they are tried.
    pub rules: Vec<Rule>,
}

/// Every term, by name.
pub struct Book(pub HashMap<Name, Term>);

enum Tree {
    Word(Name),
    List(Vec<Tree>),
}

impl Tree {
    fn word(&self) -> Option<Name> {
        match self {
            Tree::Word(word) => Some(word),
            Tree::List(_) => None,
        }
    }

    fn name(&self) -> Name {
        self.word().expect("ISLE has a name here")
    }

    fn list(&self) -> &[Tree] {
        match self {
            Tree::Word(_) => &[],
            Tree::List(items) => items,
        }
    }
}

fn trees(text: Name) -> Vec<Tree> {
    let mut open = vec![Vec::new()];
    for line in text.lines() {
        let code = line.split(';').next().unwrap_or_default();
        for piece in code.split_inclusive(['(', ')']) {
            let words = piece.trim_end_matches(['(', ')']).split_whitespace();
            let mut innermost = open.pop().unwrap_or_default();
            innermost.extend(words.map(Tree::Word));
            match (piece.chars().last(), open.last_mut()) {
                (Some('('), _) => open.extend([innermost, Vec::new()]),
                (Some(')'), Some(outer)) => outer.push(Tree::List(innermost)),
                _ => open.push(innermost),
            }
        }
    }
    open.swap_remove(0)
}

impl Book {
    pub fn read(sources: &[Name]) -> Book {
        let all: Vec<Tree> = sources.iter().flat_map(|&text| trees(text)).collect();
        let definitions = |keyword| {
            let lists = all.iter().filter_map(|tree| tree.list().split_first());
            lists.filter_map(move |(first, rest)| (first.name() == keyword).then_some(rest))
        };
        let mut terms: HashMap<_, _> = definitions("decl").map(declaration).collect();
        for words in definitions("extern") {
            let [kind, .., term, method] = words else {
                continue;
            };
            match terms.get_mut(term.name()) {
                Some(term) if kind.name() == "constructor" => term.constructor = method.word(),
                Some(term) if kind.name() == "extractor" => {
                    term.extractor = method.word();
                    term.always_extracts = words[1].name() == "infallible";
                }
                _ => {}
            }
        }
        let macros = definitions("extractor").map(|parts| (parts[0].list()[0].name(), parts));
        let reader = Reader {
            macros: macros.collect(),
            terms: &terms,
        };
        let mut rules: Vec<_> = definitions("rule").map(|rule| reader.rule(rule)).collect();
        rules.sort_by_key(|rule| std::cmp::Reverse(rule.priority));
        for rule in rules {
            terms.entry(rule.term).or_default().rules.push(rule);
        }
        Book(terms)
    }

    pub fn rule(&self, name: &str) -> Option<&Rule> {
        let mut rules = self.0.values().flat_map(|term| &term.rules);
        rules.find(|rule| rule.name == Some(name))
    }
}

fn declaration(parts: &[Tree]) -> (Name, Term) {
    let (flags, rest) = parts.split_at(parts.len() - 3);
    let is = |flag| flags.iter().any(|word| word.name() == flag);
    let term = Term {
        parameters: rest[1].list().iter().map(Tree::name).collect(),
        result: rest[2].name(),
        is_partial: is("partial"),
        is_recursive: is("rec"),
        ..Term::default()
    };
    (rest[0].name(), term)
}

struct Reader<'a> {
    /// The head and the body of each.
    macros: HashMap<Name, &'a [Tree]>,
    terms: &'a HashMap<Name, Term>,
}

/// What the parameters of a macro stand for.
type Arguments = [(Name, Pattern)];

impl Reader<'_> {
    fn rule(&self, parts: &[Tree]) -> Rule {
        let words: Vec<_> = parts.iter().map_while(Tree::word).collect();
        let [left, guards @ .., result] = &parts[words.len()..] else {
            unreachable!("a rule has two sides");
        };
        let (term, patterns) = (left.list()[0].name(), &left.list()[1..]);
        Rule {
            name: (words.iter().copied()).find(|word| word.parse::<i64>().is_err()),
            priority: words.iter().find_map(|w| w.parse().ok()).unwrap_or(0),
            term,
            head: patterns.iter().find_map(|tree| tree.list().first()?.word()),
            patterns: self.patterns(patterns, &[]),
            guards: guards.iter().map(|tree| self.guard(tree.list())).collect(),
            result: expr(result),
        }
    }

    fn guard(&self, parts: &[Tree]) -> (Pattern, Expr) {
        let value = expr(&parts[parts.len() - 1]);
        let asks = matches!(value, Expr::Call(term, _) if self.terms[term].result == "bool");
        let pattern = match self.patterns(&parts[1..parts.len() - 1], &[]).pop() {
            None | Some(Pattern::Any) if asks => Pattern::Literal(Literal::Truth(true)),
            pattern => pattern.unwrap_or(Pattern::Any),
        };
        (pattern, value)
    }

    fn patterns(&self, trees: &[Tree], arguments: &Arguments) -> Vec<Pattern> {
        let (mut patterns, mut trees) = (Vec::new(), trees.iter());
        while let Some(tree) = trees.next() {
            let pattern = match tree.word() {
                Some("@") => {
                    let named = trees.next().map(|tree| self.pattern(tree, arguments));
                    Pattern::All(patterns.pop().into_iter().chain(named).collect())
                }
                _ => self.pattern(tree, arguments),
            };
            patterns.push(pattern);
        }
        patterns
    }

    fn pattern(&self, tree: &Tree, arguments: &Arguments) -> Pattern {
        let Some((head, inner)) = tree.list().split_first() else {
            let word = tree.name();
            return match arguments.iter().find(|(name, _)| *name == word) {
                Some((_, argument)) => argument.clone(),
                None if word == "_" => Pattern::Any,
                None => literal(word).map_or(Pattern::Variable(word), Pattern::Literal),
            };
        };
        let inner = self.patterns(inner, arguments);
        match self.macros.get(head.name()) {
            Some(definition) => {
                let names = definition[0].list()[1..].iter().map(Tree::name);
                let arguments: Vec<_> = names.zip(inner).collect();
                self.patterns(&definition[1..], &arguments).swap_remove(0)
            }
            None if head.name() == "and" => Pattern::All(inner),
            None => Pattern::Extractor(head.name(), inner),
        }
    }
}

fn expr(tree: &Tree) -> Expr {
    match tree.list() {
        [] => literal(tree.name()).map_or(Expr::Variable(tree.name()), Expr::Literal),
        [Tree::Word("let"), definitions, body] => {
            let define = |tree: &Tree| (tree.list()[0].name(), expr(&tree.list()[2]));
            let definitions = definitions.list().iter().map(define).collect();
            Expr::Let(definitions, Box::new(expr(body)))
        }
        [term, arguments @ ..] => Expr::Call(term.name(), arguments.iter().map(expr).collect()),
    }
}

fn literal(word: Name) -> Option<Literal> {
    Some(match word {
        "true" | "false" => Literal::Truth(word == "true"),
        "$NOTHING" => Literal::Nothing,
        _ if let Some(name) = word.strip_prefix('$') => Literal::Atom(Atom::named(name)),
        _ if word.starts_with(|first: char| first.is_ascii_digit() || first == '-') => {
            let digits = word.trim_start_matches('-').replace('_', "");
            let (radix, skip) = match digits.get(..2) {
                Some("0x") => (16, 2),
                Some("0o") => (8, 2),
                Some("0b") => (2, 2),
                _ => (10, 0),
            };
            let size = u128::from_str_radix(&digits[skip..], radix).expect("ISLE has a number");
            Literal::Number(match word.starts_with('-') {
                true => size.wrapping_neg(),
                false => size,
            })
        }
        _ => return None,
    })
}
