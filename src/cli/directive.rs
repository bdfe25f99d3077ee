//! The `; run:`, `; trap:` and `; print:` lines after a function.

use super::jit::Outcome;
use super::panic::in_cranelift;
use super::parser::code_of;
use super::source::Definition;
use super::values::{bits_of, data_value};
use anyhow::{Context as _, Result, anyhow, bail};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{Function, Signature, TrapCode, Type, types};
use cranelift_reader::{Comparison, RunCommand};

/// One call of the enclosing function.
pub struct Directive<'a> {
    pub line: usize,
    /// The line as written, without its semicolon.
    pub text: &'a str,
    pub args: Vec<DataValue>,
    expected: Expected,
    func: &'a Function,
}

enum Expected {
    Values(Vec<DataValue>),
    OtherThan(Vec<DataValue>),
    Trap(TrapCode),
    /// Any results, which are printed.
    Anything,
}

impl<'a> Directive<'a> {
    pub fn all_of(definition: &'a Definition) -> Result<Vec<Directive<'a>>> {
        let signature = &definition.func.signature;
        let mut directives = Vec::new();
        for comment in &definition.comments {
            let text = comment.text.trim_start_matches([';', ' ', '\t']);
            let parsed = parse(text, signature).with_context(|| definition.at(comment.line))?;
            directives.extend(parsed.map(|(args, expected)| Directive {
                line: comment.line,
                text,
                args,
                expected,
                func: &definition.func,
            }));
        }
        Ok(directives)
    }

    /// Judges the outcome of the call. For `; print`, returns the line to print.
    pub fn judge(&self, outcome: &Outcome) -> Result<Option<String>> {
        let same = |got: &[DataValue], expected: &[DataValue]| {
            got.iter().zip(expected).all(|(a, b)| a.bitwise_eq(b))
        };
        match (&self.expected, outcome) {
            (Expected::Values(values), Outcome::Returned(got)) if same(got, values) => Ok(None),
            (Expected::OtherThan(values), Outcome::Returned(got)) if !same(got, values) => Ok(None),
            (Expected::Trap(code), Outcome::Trapped(got)) if got == code => Ok(None),
            (Expected::Anything, Outcome::Returned(got)) => {
                let call = match self.text.find('%') {
                    Some(start) => code_of(&self.text[start..]).trim_end(),
                    None => &format!("{}()", self.func.name),
                };
                Ok(Some(format!("{call} -> {}", self.show(got, false))))
            }
            _ => {
                let got = match outcome {
                    Outcome::Returned(values) => self.show(values, true),
                    _ => outcome.to_string(),
                };
                let expected = match &self.expected {
                    Expected::Values(values) => self.show(values, true),
                    Expected::OtherThan(values) => {
                        format!("anything but {}", self.show(values, true))
                    }
                    Expected::Trap(code) => Outcome::Trapped(*code).to_string(),
                    Expected::Anything => "a return".to_owned(),
                };
                bail!("{}\n     got {got}\nexpected {expected}", self.text)
            }
        }
    }

    /// Writes results as a `; run:` line would, vectors lane by lane.
    fn show(&self, values: &[DataValue], with_hex: bool) -> String {
        let results = values.iter().zip(&self.func.signature.returns);
        let shown: Vec<_> = results
            .map(|(value, result)| show(value, result.value_type, with_hex))
            .collect();
        match &shown[..] {
            [only] => only.clone(),
            _ => format!("[{}]", shown.join(", ")),
        }
    }
}

fn show(value: &DataValue, ty: Type, with_hex: bool) -> String {
    let bits = bits_of(value);
    let text = if ty.is_vector() {
        let lane = |index| data_value(ty.lane_type(), bits >> (index * ty.lane_bits()));
        let lanes = (0..ty.lane_count()).map(|index| lane(index).to_string());
        format!("[{}]", lanes.collect::<Vec<_>>().join(" "))
    } else {
        value.to_string()
    };
    let width = 2 + 2 * ty.bytes() as usize;
    if with_hex && bits > 9 {
        format!("{text} ({bits:#0width$x})")
    } else {
        text
    }
}

fn parse(text: &str, signature: &Signature) -> Result<Option<(Vec<DataValue>, Expected)>> {
    let command = |text: &str| {
        in_cranelift("parser", || {
            cranelift_reader::parse_run_command(text, signature)
        })?
        .map_err(|e| anyhow!(e.message))
    };
    let rest = text.trim_start_matches(char::is_alphabetic);
    let (keyword, rest) = (&text[..text.len() - rest.len()], rest.trim_start());
    // A sentence may start with any of these words. A call without its colon is a slip.
    match (keyword, rest.chars().next()) {
        ("run" | "print", None | Some(':' | ';' | '%')) => {}
        ("trap", Some(':' | '%')) => {
            let (call, code) = (rest
                .strip_prefix(':')
                .and_then(|rest| rest.split_once("==")))
            .context("expected `trap: %f(...) == CODE`")?;
            let code = code_of_trap(code)?;
            let Some(RunCommand::Print(call)) = command(&format!("print: {call}"))? else {
                bail!("expected a call before `==`");
            };
            return Ok(Some((call.args, Expected::Trap(code))));
        }
        _ => return Ok(None),
    }
    Ok(command(text)?.map(|command| match command {
        RunCommand::Print(call) => (call.args, Expected::Anything),
        RunCommand::Run(call, Comparison::Equals, values) => (call.args, Expected::Values(values)),
        RunCommand::Run(call, Comparison::NotEquals, mut values) => {
            // A bare `; run` comes as "not the i8 zero", whatever the result's type.
            if let ([value], [result]) = (&mut values[..], &signature.returns[..])
                && value.ty() == types::I8
                && result.value_type != types::I8
            {
                *value = data_value(result.value_type, 0);
            }
            (call.args, Expected::OtherThan(values))
        }
    }))
}

fn code_of_trap(text: &str) -> Result<TrapCode> {
    let name = code_of(text).trim();
    name.parse()
        .map_err(|()| anyhow!("unknown trap code `{name}`"))
}
