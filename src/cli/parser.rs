//! Cranelift's parser, kept from the text that it panics on or runs out of memory for.

use super::panic::in_cranelift;
use anyhow::anyhow;
use cranelift_codegen::isa::CallConv;
use cranelift_reader::{ParseOptions, TestFile};

/// The parser makes room for every number up to the one that it sees. These are the least
/// that are refused, by prefix. The one for blocks is its own, which it checks too late.
const NUMBER_LIMITS: [(&[&str], u32); 3] = [
    (&["block"], 100_000),
    (&["v"], 1 << 24),
    (&["ss", "dss", "dt", "gv", "sig", "fn", "region"], 1 << 20),
];

/// An error comes with the number of its line.
pub fn parse(text: &str, call_conv: CallConv) -> Result<TestFile<'_>, (usize, anyhow::Error)> {
    for (number, line) in (1..)
        .zip(text.lines())
        .filter(|(_, line)| has_long_number(line))
    {
        if let Some((word, limit)) = excessive_number(line) {
            let error = anyhow!("the number of `{word}` is too large: it must be below {limit}");
            return Err((number, error));
        }
    }
    let attempt = |end: usize| {
        let options = ParseOptions {
            default_calling_convention: call_conv,
            ..ParseOptions::default()
        };
        in_cranelift("parser", || {
            cranelift_reader::parse_test(&text[..end], options)
        })
    };
    match attempt(text.len()) {
        Ok(parsed) => parsed.map_err(|e| (e.location.line_number.max(1), anyhow!(e.message))),
        // A panic has no location, but comes in the last line of the shortest text that has it.
        Err(panic) => {
            let ends: Vec<_> = text.match_indices('\n').map(|(at, _)| at + 1).collect();
            let index = ends.partition_point(|&end| attempt(end).is_ok());
            let line = code_of(text.lines().nth(index).unwrap_or_default()).trim();
            Err((index + 1, panic.context(format!("`{line}`"))))
        }
    }
}

/// A line without its comment.
pub fn code_of(line: &str) -> &str {
    line.split_once(';').map_or(line, |(code, _)| code)
}

/// Whether a letter is followed by as many digits as the least of the limits has.
fn has_long_number(line: &str) -> bool {
    let mut digits = None;
    line.bytes().any(|byte| {
        digits = match byte {
            b'0'..=b'9' => digits.map(|count| count + 1),
            _ => byte.is_ascii_lowercase().then_some(0),
        };
        digits == Some(6)
    })
}

fn excessive_number(line: &str) -> Option<(&str, u32)> {
    let unquoted = code_of(line).split('"').step_by(2);
    let ends_word = |c: char| !c.is_ascii_alphanumeric() && !matches!(c, '_' | '%');
    let words = unquoted.flat_map(|code| code.split(ends_word));
    // No shorter word can reach a limit.
    words.filter(|word| word.len() > 8).find_map(|word| {
        let prefix = word.trim_end_matches(|c: char| c.is_ascii_digit());
        let &(_, limit) = NUMBER_LIMITS.iter().find(|(it, _)| it.contains(&prefix))?;
        let number = word[prefix.len()..].parse::<u32>();
        (!number.is_ok_and(|number| number < limit)).then_some((word, limit))
    })
}
