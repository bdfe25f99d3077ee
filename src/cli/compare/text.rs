//! The listings side by side, and the table of totals.

use super::Pair;
use super::measure::{Figures, Side};
use crate::cli::count;
use anyhow::Result;
use std::io::Write;

fn column(side: &Side, backend: &str) -> Vec<String> {
    match side {
        Side::Compiled { figures, assembly } => {
            let title = format!(
                "{backend}: {} instructions, {} bytes",
                figures.instructions, figures.bytes
            );
            [title]
                .into_iter()
                .chain(assembly.iter().cloned())
                .collect()
        }
        Side::Failed { .. } => vec![format!("{backend}: does not compile")],
    }
}

pub fn write_pair(out: &mut impl Write, pair: &Pair) -> Result<()> {
    writeln!(out, "{} ({})", pair.name, pair.file)?;
    let (left, right) = (column(&pair.stock, "stock"), column(&pair.gantry, "Gantry"));
    let width = left.iter().map(String::len).max().unwrap_or(0);
    for row in 0..left.len().max(right.len()) {
        let [left, right] = [&left, &right].map(|column| column.get(row).map_or("", |line| line));
        writeln!(out, "{}", format!("{left:width$} | {right}").trim_end())?;
    }
    if let Side::Failed { error } = &pair.stock {
        writeln!(out, "stock: {error}")?;
    }
    Ok(writeln!(out)?)
}

pub fn write_totals(
    out: &mut impl Write,
    functions: usize,
    stock: Figures,
    gantry: Figures,
) -> Result<()> {
    let title = count(functions, "function");
    writeln!(
        out,
        "{title:18}{:>11}{:>11}{:>8}",
        "stock", "Gantry", "ratio"
    )?;
    let [stock, gantry] = [stock, gantry].map(|f| {
        [
            f.instructions as f64,
            f.bytes as f64,
            f.spills as f64,
            f.copies as f64,
            f.compile_seconds * 1e3,
        ]
    });
    let rows = [
        ("instructions", 0),
        ("bytes", 0),
        ("spills", 0),
        ("copies", 0),
        ("compile time, ms", 2),
    ];
    for (((name, decimals), stock), gantry) in rows.into_iter().zip(stock).zip(gantry) {
        let ratio = if stock > 0.0 {
            format!("{:.2}", gantry / stock)
        } else {
            "-".to_owned()
        };
        writeln!(
            out,
            "{name:18}{stock:11.decimals$}{gantry:11.decimals$}{ratio:>8}"
        )?;
    }
    if cfg!(debug_assertions) {
        writeln!(
            out,
            "This is a debug build of gantry, so the compile times mean little."
        )?;
    }
    Ok(())
}
