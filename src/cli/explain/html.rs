//! Writes the page with a column for each pass. `page.js` does the lighting up.

use super::record::{Pass, Record};
use cranelift_codegen::ir::Inst;
use std::collections::BTreeMap;
use std::fmt::{self, Write};

pub fn write(out: &mut String, file: &str, records: &[Record]) -> fmt::Result {
    let file = escape(file);
    writeln!(
        out,
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">"
    )?;
    writeln!(
        out,
        "<title>{file}</title>\n<style>\n{}</style>\n<h1>{file}</h1>",
        include_str!("page.css")
    )?;
    writeln!(
        out,
        "<p>Click a value or a line to light up <span class=\"lit\">what stems from it</span> in \
         every column, or else <span class=\"folded\">what absorbed it</span>. Click a heading to \
         fold its column.</p>"
    )?;
    for record in records {
        let users = record.users.iter().map(|(inst, users)| {
            (
                inst.as_u32(),
                Vec::from_iter(users.iter().map(|user| user.as_u32())),
            )
        });
        let users = serde_json::json!(BTreeMap::from_iter(users)).to_string();
        writeln!(
            out,
            "<article data-users=\"{}\">\n<h2>{}</h2>",
            escape(&users),
            escape(&record.name)
        )?;
        if let Some(error) = &record.error {
            writeln!(
                out,
                "<p class=\"error\">{}</p>",
                escape(&format!("{error:#}"))
            )?;
        }
        writeln!(out, "<div class=\"passes\">")?;
        for pass in &record.passes {
            write_column(out, pass)?;
        }
        writeln!(out, "</div>\n</article>")?;
    }
    writeln!(
        out,
        "<script>\n{}</script>\n</html>",
        include_str!("page.js")
    )
}

fn write_column(out: &mut String, pass: &Pass) -> fmt::Result {
    writeln!(out, "<section data-family=\"{:?}\">", pass.family)?;
    writeln!(
        out,
        "<h3>{} <small>{}</small></h3>\n<div class=\"body\">",
        pass.name, pass.summary
    )?;
    for line in &pass.lines {
        write_item(out, "line", line.source, &line.text)?;
    }
    for rewrite in &pass.rewrites {
        write_item(
            out,
            "rewrite",
            rewrite.source,
            &Vec::from_iter(rewrite.lines()).join("\n"),
        )?;
    }
    writeln!(out, "</div>\n</section>")
}

fn write_item(out: &mut String, class: &str, source: Option<Inst>, text: &str) -> fmt::Result {
    let source = source.map(|inst| format!(" data-source=\"{}\"", inst.as_u32()));
    writeln!(
        out,
        "<pre class=\"{class}\"{}>{}</pre>",
        source.unwrap_or_default(),
        escape(text)
    )
}

fn escape(text: &str) -> String {
    let replacements = [
        ('&', "&amp;"),
        ('<', "&lt;"),
        ('>', "&gt;"),
        ('"', "&quot;"),
    ];
    replacements
        .iter()
        .fold(text.to_owned(), |text, (character, entity)| {
            text.replace(*character, entity)
        })
}
