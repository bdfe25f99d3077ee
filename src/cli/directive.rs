//! The `; run:`, `; trap:` and `; print:` lines after a function.

use super::jit::Outcome;
use super::source::Definition;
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
                let call = self
                    .text
                    .trim_start_matches("print")
                    .trim_start_matches([':', ' ']);
                let call = if call.starts_with('%') {
                    call
                } else {
                    &format!("{}()", self.func.name)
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
    let mut bytes = [0; 16];
    value.write_to_slice_le(&mut bytes);
    let text = if ty.is_vector() {
        let lanes = bytes[..ty.bytes() as usize].chunks(ty.lane_type().bytes() as usize);
        let lanes =
            lanes.map(|lane| DataValue::read_from_slice_le(lane, ty.lane_type()).to_string());
        format!("[{}]", lanes.collect::<Vec<_>>().join(" "))
    } else {
        value.to_string()
    };
    let (bits, width) = (u128::from_le_bytes(bytes), 2 + 2 * ty.bytes() as usize);
    if with_hex && bits > 9 {
        format!("{text} ({bits:#0width$x})")
    } else {
        text
    }
}

fn parse(text: &str, signature: &Signature) -> Result<Option<(Vec<DataValue>, Expected)>> {
    let command = |text: &str| {
        cranelift_reader::parse_run_command(text, signature).map_err(|e| anyhow!(e.message))
    };
    if let Some(rest) = text.strip_prefix("trap:") {
        let (call, code) = rest
            .split_once("==")
            .context("expected `trap: %f(...) == CODE`")?;
        let code = code_of_trap(code)?;
        let Some(RunCommand::Print(call)) = command(&format!("print: {call}"))? else {
            bail!("expected a call before `==`");
        };
        return Ok(Some((call.args, Expected::Trap(code))));
    }
    // The reader would take a sentence that starts with "run" or "print" for a command.
    let keyword = text.split([':', ';']).next().unwrap_or(text).trim_end();
    if keyword != "run" && keyword != "print" && !text.starts_with("run %") {
        return Ok(None);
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
                *value = DataValue::read_from_slice_le(&[0; 16], result.value_type);
            }
            (call.args, Expected::OtherThan(values))
        }
    }))
}

fn code_of_trap(text: &str) -> Result<TrapCode> {
    let name = text.split(';').next().unwrap_or(text).trim();
    name.parse()
        .map_err(|()| anyhow!("unknown trap code `{name}`"))
}
