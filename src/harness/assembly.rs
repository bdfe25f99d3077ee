//! The `; Assembly:` block after a function, which holds its expected listing.

use crate::cli::listing::Listing;
use crate::cli::source::{Comment, Definition, Source};
use anyhow::{Result, anyhow, ensure};

/// A listing as the file holds it. With several targets, each heading names its `cpu`.
pub fn as_comments(listing: &Listing, cpu: Option<&str>) -> Vec<String> {
    let heading = match cpu {
        None => "; Assembly:".to_owned(),
        Some(cpu) => format!("; Assembly for {cpu}:"),
    };
    let lines = listing.lines.iter().map(|line| format!("; {}", line.text));
    [heading].into_iter().chain(lines).collect()
}

fn is_heading(text: &str) -> bool {
    text == "; Assembly:" || text.starts_with("; Assembly for x86_64") && text.ends_with(':')
}

/// The comments that make up the block. Each has a line to itself.
fn block_of<'a>(definition: &'a Definition) -> &'a [Comment<'a>] {
    let (comments, end) = (&definition.comments, definition.last_line());
    let start =
        (comments.iter()).position(|comment| comment.line > end && is_heading(comment.text));
    let comments = &comments[start.unwrap_or(comments.len())..];
    let listed = comments.iter().enumerate().take_while(|&(index, comment)| {
        let is_line = comment.text.starts_with(";   ") || comment.text.starts_with("; .");
        comment.line == comments[0].line + index && (is_line || is_heading(comment.text))
    });
    &comments[..listed.count()]
}

pub fn compare(definition: &Definition, got: &[String]) -> Result<()> {
    let expected: Vec<_> = block_of(definition)
        .iter()
        .map(|comment| comment.text)
        .collect();
    if expected == got {
        return Ok(());
    }
    ensure!(
        !expected.is_empty(),
        "no `; Assembly:` block follows it; --bless writes one"
    );
    let width = expected
        .iter()
        .map(|line| line.len())
        .fold("expected".len(), usize::max);
    let mut table = format!(
        "the code differs; --bless accepts it\n{:width$}   got",
        "expected"
    );
    for row in 0..expected.len().max(got.len()) {
        let (left, right) = (
            expected.get(row).map_or("", |line| line),
            got.get(row).map_or("", |line| line),
        );
        table += &format!(
            "\n{left:width$} {} {right}",
            if left == right { ' ' } else { '|' }
        );
    }
    Err(anyhow!(table))
}

/// The file with each function's block replaced, and every other byte as it was.
pub fn replace(source: &Source, definitions: &[Definition], blocks: &[Vec<String>]) -> Vec<u8> {
    let line_end = if source.text.contains("\r\n") {
        "\r\n"
    } else {
        "\n"
    };
    let lines = source.bytes.split_inclusive(|&byte| byte == b'\n');
    let mut lines: Vec<_> = lines.map(<[u8]>::to_vec).collect();
    for (definition, block) in definitions.iter().zip(blocks).rev() {
        let old = block_of(definition);
        if old.iter().map(|comment| comment.text).eq(block) {
            continue;
        }
        let start = old
            .first()
            .map_or(definition.last_line(), |first| first.line - 1);
        if !lines[start - 1].ends_with(b"\n") {
            lines[start - 1].extend(line_end.bytes());
        }
        let block = block
            .iter()
            .map(|line| format!("{line}{line_end}").into_bytes());
        lines.splice(start..start + old.len(), block);
    }
    lines.concat()
}
