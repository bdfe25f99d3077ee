//! The syntax of the language.

use crate::Result;

/// The binary operators, from the loosest binding to the tightest.
const OPERATORS: [&[&str]; 3] = [
    &["==", "!=", "<", "<=", ">", ">="],
    &["+", "-"],
    &["*", "/", "%"],
];

#[derive(Default)]
pub struct Program<'a> {
    /// Each name with its number of elements.
    pub arrays: Vec<(&'a str, u32)>,
    pub functions: Vec<Function<'a>>,
}

pub struct Function<'a> {
    pub name: &'a str,
    pub params: Vec<&'a str>,
    pub body: Vec<Statement<'a>>,
}

pub enum Statement<'a> {
    Assign(Expr<'a>, Expr<'a>),
    If(Expr<'a>, Vec<Statement<'a>>, Vec<Statement<'a>>),
    While(Expr<'a>, Vec<Statement<'a>>),
    Print(&'a str, Expr<'a>),
    Return(Expr<'a>),
    Evaluate(Expr<'a>),
}

pub enum Expr<'a> {
    Number(i64),
    Variable(&'a str),
    Element(&'a str, Box<Expr<'a>>),
    Call(&'a str, Vec<Expr<'a>>),
    Binary(&'a str, Box<[Expr<'a>; 2]>),
}

pub fn program(text: &str) -> Result<Program<'_>> {
    let mut parser = Parser {
        text,
        rest: text.trim_start_matches('\u{feff}'),
    };
    let mut program = Program::default();
    while !parser.peek().is_empty() {
        if parser.accept("array") {
            let name = parser.name()?;
            parser.expect("[")?;
            program.arrays.push((name, parser.number()?));
            parser.expect("]")?;
            parser.expect(";")?;
        } else {
            parser.expect("fn")?;
            let name = parser.name()?;
            parser.expect("(")?;
            let params = parser.list(Parser::name)?;
            let body = parser.block()?;
            program.functions.push(Function { name, params, body });
        }
    }
    Ok(program)
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    /// The next token, which is empty at the end.
    fn peek(&mut self) -> &'a str {
        self.rest = self.rest.trim_start();
        while self.rest.starts_with('#') {
            self.rest = self
                .rest
                .split_once('\n')
                .map_or("", |(_, rest)| rest.trim_start());
        }
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let length = match self.rest.chars().next() {
            None => 0,
            Some('"') => self.rest[1..].find('"').map_or(1, |end| end + 2),
            Some('=' | '!' | '<' | '>') if self.rest[1..].starts_with('=') => 2,
            Some(c) if is_word(c) => self.rest.find(|c| !is_word(c)).unwrap_or(self.rest.len()),
            Some(c) => c.len_utf8(),
        };
        &self.rest[..length]
    }

    /// Takes the next token if `read` makes something of it.
    fn take<T>(&mut self, read: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        let token = self.peek();
        read(token).inspect(|_| self.rest = &self.rest[token.len()..])
    }

    fn require<T>(&mut self, what: &str, read: impl FnOnce(&'a str) -> Option<T>) -> Result<T> {
        self.take(read).ok_or_else(|| {
            let line = self.text[..self.text.len() - self.rest.len()]
                .split('\n')
                .count();
            format!("{line}: expected {what}, found `{}`", self.peek()).into()
        })
    }

    fn accept(&mut self, wanted: &str) -> bool {
        self.take(|token| (token == wanted).then_some(())).is_some()
    }

    fn expect(&mut self, wanted: &str) -> Result<()> {
        self.require(&format!("`{wanted}`"), |token| {
            (token == wanted).then_some(())
        })
    }

    fn name(&mut self) -> Result<&'a str> {
        self.require("a name", |token| {
            token.starts_with(char::is_alphabetic).then_some(token)
        })
    }

    fn number<T: std::str::FromStr>(&mut self) -> Result<T> {
        self.require("a number", |token| token.parse().ok())
    }

    /// Items with commas between them, up to a closing parenthesis.
    fn list<T>(&mut self, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.accept(")") {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn block(&mut self) -> Result<Vec<Statement<'a>>> {
        self.expect("{")?;
        let mut statements = Vec::new();
        while !self.accept("}") {
            statements.push(self.statement()?);
        }
        Ok(statements)
    }

    fn statement(&mut self) -> Result<Statement<'a>> {
        if self.accept("while") {
            return Ok(Statement::While(self.expr()?, self.block()?));
        }
        if self.accept("if") {
            let (condition, then) = (self.expr()?, self.block()?);
            let otherwise = if self.accept("else") {
                self.block()?
            } else {
                Vec::new()
            };
            return Ok(Statement::If(condition, then, otherwise));
        }
        let statement = if self.accept("return") {
            Statement::Return(self.expr()?)
        } else if self.accept("print") {
            let label = self.require("a string", |token| {
                token.strip_prefix('"')?.strip_suffix('"')
            })?;
            self.expect(",")?;
            Statement::Print(label, self.expr()?)
        } else {
            let expr = self.expr()?;
            if self.accept("=") {
                Statement::Assign(expr, self.expr()?)
            } else {
                Statement::Evaluate(expr)
            }
        };
        self.expect(";")?;
        Ok(statement)
    }

    fn expr(&mut self) -> Result<Expr<'a>> {
        self.binary(&OPERATORS)
    }

    fn binary(&mut self, levels: &[&[&str]]) -> Result<Expr<'a>> {
        let [operators, tighter @ ..] = levels else {
            return self.operand();
        };
        let mut left = self.binary(tighter)?;
        while let Some(operator) = self.take(|token| operators.contains(&token).then_some(token)) {
            left = Expr::Binary(operator, Box::new([left, self.binary(tighter)?]));
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<Expr<'a>> {
        if self.accept("(") {
            let expr = self.expr()?;
            return self.expect(")").map(|()| expr);
        }
        if self.peek().starts_with(|c: char| c.is_ascii_digit()) {
            return self.number().map(Expr::Number);
        }
        let name = self.name()?;
        if self.accept("(") {
            Ok(Expr::Call(name, self.list(Parser::expr)?))
        } else if self.accept("[") {
            let index = Box::new(self.expr()?);
            self.expect("]").map(|()| Expr::Element(name, index))
        } else {
            Ok(Expr::Variable(name))
        }
    }
}
