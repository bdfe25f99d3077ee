//! Asks z3 whether a formula holds for all inputs.

use super::formula::{Assignment, Formula};
use super::judge::lock;
use super::term::{Id, Kind};
use crate::meaning::Primitive::{self, *};
use crate::meaning::Rounding;
use anyhow::{Context as _, Result, bail, ensure};
use easy_smt::{Context, ContextBuilder};
use std::fmt::Write;
use std::sync::Mutex;

#[derive(Clone)]
pub enum Answer {
    Holds,
    Fails(Assignment),
    Undecided,
}

/// About how many of its own steps z3 takes in a second.
pub const STEPS_PER_SECOND: u64 = 3_000_000;
/// A limit on work still ends after this many times as long, since z3 does not count all steps.
const PATIENCE: u64 = 20;

/// When z3 gives up a question.
#[derive(Clone, Copy)]
pub enum Limit {
    Seconds(u32),
    /// After the steps of about so many seconds, so that its answer does not depend on the load.
    Work(u32),
}

/// The solvers that no thread is using.
pub struct Solvers {
    idle: Mutex<Vec<Solver>>,
    limit: Limit,
}

impl Solvers {
    pub fn start(limit: Limit) -> Result<Solvers> {
        let idle = Mutex::new(vec![Solver::start(limit)?]);
        Ok(Solvers { idle, limit })
    }

    /// A solver that has failed is not used again.
    pub fn with<T>(&self, work: impl FnOnce(&mut Solver) -> Result<T>) -> Result<T> {
        let idle = lock(&self.idle).pop();
        let mut solver = idle.map_or_else(|| Solver::start(self.limit), Ok)?;
        let result = work(&mut solver)?;
        lock(&self.idle).push(solver);
        Ok(result)
    }
}

pub struct Solver {
    z3: Context,
    limit: Limit,
}

impl Solver {
    fn start(limit: Limit) -> Result<Solver> {
        let z3 = ContextBuilder::new().with_z3_defaults().build();
        let z3 = z3.context("cannot start z3, which `gantry prove` needs on the PATH")?;
        Ok(Solver { z3, limit })
    }

    /// How many steps z3 has taken so far.
    pub fn steps(&mut self) -> Result<u64> {
        self.z3.raw_send(self.z3.atom("(get-info :rlimit)"))?;
        let reply = self.z3.raw_recv()?;
        let count = self.z3.get_list(reply).and_then(<[_]>::last);
        (count.and_then(|&count| self.z3.get_u64(count))).context("z3 does not count its steps")
    }

    pub fn decide(&mut self, formula: &Formula) -> Result<Answer> {
        // Most rewrites only move a costly operation, and hold whatever it computes.
        if formula.uses(is_costly) && matches!(self.ask(formula, true)?, Answer::Holds) {
            return Ok(Answer::Holds);
        }
        let answer = self.ask(formula, false)?;
        if let Answer::Fails(inputs) = &answer {
            ensure!(
                !formula.holds_for(inputs),
                "z3 and the evaluator disagree on {inputs:x?}"
            );
        }
        Ok(answer)
    }

    /// If `opaque`, each costly operation is an arbitrary function of its operands.
    fn ask(&mut self, formula: &Formula, opaque: bool) -> Result<Answer> {
        self.z3.push()?;
        let mut script = Script {
            formula,
            opaque,
            functions: Vec::new(),
        };
        let denial = script.denial();
        let variables = formula
            .variables()
            .map(|(id, width, _)| (format!("t{id}"), vec![], width));
        for (name, params, width) in variables.chain(script.functions) {
            let [params, result] = [params, vec![width]].map(|widths| {
                let sort = |width| self.z3.bit_vec_sort(self.z3.numeral(width));
                widths.into_iter().map(sort).collect::<Vec<_>>()
            });
            self.z3.declare_fun(name, params, result[0])?;
        }
        self.z3.assert(self.z3.atom(denial))?;
        let tactic = match opaque {
            true => "(then simplify ackermannize_bv qfbv)",
            false if formula.uses(is_float) => "qffp",
            false => "qfbv",
        };
        let time = 1000
            * match self.limit {
                Limit::Seconds(seconds) => seconds.into(),
                Limit::Work(seconds) => u64::from(seconds) * PATIENCE,
            };
        let question = format!("(check-sat-using (try-for {tactic} {time}))");
        self.limit_steps(true)?;
        self.z3.raw_send(self.z3.atom(question))?;
        let reply = self.z3.raw_recv()?;
        self.limit_steps(false)?;
        let answer = match self.z3.get_atom(reply) {
            Some("unsat") => Answer::Holds,
            Some("sat") if !opaque => Answer::Fails(self.model(formula)?),
            Some("sat" | "unknown") => Answer::Undecided,
            _ => bail!("z3 answered {}", self.z3.display(reply)),
        };
        self.z3.pop()?;
        Ok(answer)
    }

    /// Only a question may be limited. Any other command that runs out of steps is an error.
    fn limit_steps(&mut self, is_on: bool) -> Result<()> {
        if let Limit::Work(seconds) = self.limit {
            let steps = (u64::from(seconds) * STEPS_PER_SECOND).min(u32::MAX.into());
            (self.z3).set_option(":rlimit", self.z3.numeral(steps * u64::from(is_on)))?;
        }
        Ok(())
    }

    fn model(&mut self, formula: &Formula) -> Result<Assignment> {
        let names = formula
            .variables()
            .map(|(id, ..)| self.z3.atom(format!("t{id}")));
        let values = self.z3.get_value(names.collect())?;
        let values = values.into_iter().map(|(_, value)| self.z3.get_u128(value));
        values
            .collect::<Option<_>>()
            .context("z3 gave a value that is not a number")
    }
}

fn is_float(primitive: Primitive) -> bool {
    let converts = matches!(primitive, FromFloat | FromSigned | FromUnsigned);
    converts || matches!(primitive, Fadd | Fmul | Fdiv | Fma | Sqrt | Round(_))
}

fn is_costly(primitive: Primitive) -> bool {
    matches!(primitive, Mul | Udiv) || is_float(primitive)
}

/// A formula in SMT-LIB, where every term is a bit vector.
struct Script<'a> {
    formula: &'a Formula,
    opaque: bool,
    /// The name, operand widths and result width of each function to declare.
    functions: Vec<(String, Vec<u32>, u32)>,
}

impl Script<'_> {
    fn denial(&mut self) -> String {
        let (mut text, mut depth) = (String::new(), 0);
        for (id, term) in self.formula.0.iter().enumerate() {
            let value = match &term.kind {
                Kind::Variable(_) => continue,
                Kind::Constant(bits) => format!("(_ bv{bits} {})", term.width),
                Kind::Apply(primitive, args) => self.operation(*primitive, term.width, args),
            };
            let _ = write!(text, "(let ((t{id} {value})) ");
            depth += 1;
        }
        format!(
            "{text}(= t{} #b0){}",
            self.formula.0.len() - 1,
            ")".repeat(depth)
        )
    }

    fn operation(&mut self, primitive: Primitive, width: u32, args: &[Id]) -> String {
        let terms = &self.formula.0;
        let names: Vec<_> = args.iter().map(|arg| format!("t{arg}")).collect();
        let (all, from) = (names.join(" "), terms[args[0]].width);
        let scales = primitive == Mul && matches!(terms[args[1]].kind, Kind::Constant(_));
        if self.opaque && is_costly(primitive) && !scales {
            return self.arbitrary(primitive, width, from, names);
        }
        let truth = |relation| format!("(ite ({relation} {all}) #b1 #b0)");
        let function = match primitive {
            Add => "bvadd",
            Sub => "bvsub",
            Mul => "bvmul",
            Udiv => "bvudiv",
            And => "bvand",
            Or => "bvor",
            Xor => "bvxor",
            Shl => "bvshl",
            Ushr => "bvlshr",
            Sshr => "bvashr",
            Extract(start) => &format!("(_ extract {} {start})", start + width - 1),
            SignExtend => &format!("(_ sign_extend {})", width - from),
            Eq => return truth("="),
            Ult => return truth("bvult"),
            Slt => return truth("bvslt"),
            Select => return format!("(ite (= {} #b1) {} {})", names[0], names[1], names[2]),
            Concat => return format!("(concat {} {})", names[1], names[0]),
            _ => return float_operation(primitive, width, from, &names),
        };
        format!("({function} {all})")
    }

    /// A function of which nothing is known but that it commutes, and what it makes of 0 and ±1.
    fn arbitrary(
        &mut self,
        primitive: Primitive,
        width: u32,
        from: u32,
        mut names: Vec<String>,
    ) -> String {
        let name = format!("|{primitive:?} {from} {width}|");
        let declaration = (name.clone(), vec![from; names.len()], width);
        if !self.functions.contains(&declaration) {
            self.functions.push(declaration);
        }
        if matches!(primitive, Mul | Fadd) {
            let [a, b] = [&names[0], &names[1]];
            let sorted = [(a, b), (b, a)].map(|(x, y)| format!("(ite (bvult {a} {b}) {x} {y})"));
            names.splice(..2, sorted);
        }
        let call = format!("({name} {})", names.join(" "));
        let [zero, one] = [0, 1].map(|number| format!("(_ bv{number} {width})"));
        match (primitive, &names[..]) {
            (Udiv, [a, b]) => format!("(ite (= {b} {one}) {a} {call})"),
            (Mul, [a, b]) => format!(
                "(ite (= {a} {zero}) {a} (ite (= {a} {one}) {b} \
                 (ite (= (bvnot {b}) {zero}) (bvneg {a}) {call})))"
            ),
            _ => call,
        }
    }
}

fn float_operation(primitive: Primitive, width: u32, from: u32, names: &[String]) -> String {
    let layout = |width| if width == 32 { "8 24" } else { "11 53" };
    let function = match primitive {
        Fadd => "fp.add RNE",
        Fmul => "fp.mul RNE",
        Fdiv => "fp.div RNE",
        Fma => "fp.fma RNE",
        Sqrt => "fp.sqrt RNE",
        Round(Rounding::Nearest) => "fp.roundToIntegral RNE",
        Round(Rounding::Down) => "fp.roundToIntegral RTN",
        Round(Rounding::Up) => "fp.roundToIntegral RTP",
        Round(Rounding::TowardsZero) => "fp.roundToIntegral RTZ",
        FromUnsigned => &format!("(_ to_fp_unsigned {}) RNE", layout(width)),
        _ => &format!("(_ to_fp {}) RNE", layout(width)),
    };
    let operands = names.iter().map(|name| match primitive {
        FromSigned | FromUnsigned => name.clone(),
        _ => format!("((_ to_fp {}) {name})", layout(from)),
    });
    let operands = operands.collect::<Vec<_>>().join(" ");
    let nan = if width == 32 {
        "#x7fc00000"
    } else {
        "#x7ff8000000000000"
    };
    format!("(let ((r ({function} {operands}))) (ite (fp.isNaN r) {nan} (fp.to_ieee_bv r)))")
}
